"""Read cells of text as numbers, dates or labels."""
