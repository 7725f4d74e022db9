"""One family of functions a file, beside the pieces that they are built from."""
