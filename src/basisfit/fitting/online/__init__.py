"""Learning a row at a time."""
