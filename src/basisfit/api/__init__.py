"""What users call and receive. Each call hands over to the package that does the work."""
