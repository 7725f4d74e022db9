"""A file becomes named columns: its formats, finding the table, and the spelling of cells."""
