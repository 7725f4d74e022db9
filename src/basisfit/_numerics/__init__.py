"""QR updates, extended precision, compiled kernels and threads."""
