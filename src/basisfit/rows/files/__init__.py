"""Sources over files and pipes."""
