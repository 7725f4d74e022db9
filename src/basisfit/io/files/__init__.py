"""Find the table in a file, and read it."""
