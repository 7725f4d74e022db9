"""Basis families, their composition, and the formula parser."""
