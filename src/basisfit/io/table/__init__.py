"""Finding the table among rows of cells: its header, its columns and its rows of data."""
