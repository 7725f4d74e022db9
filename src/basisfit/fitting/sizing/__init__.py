"""Searches for how many functions a term needs, and how stiff they are."""
