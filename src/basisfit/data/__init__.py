"""Sources of rows: arrays, tables, files and streams."""
