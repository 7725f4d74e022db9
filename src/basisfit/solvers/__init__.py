"""Weights and λ from a summary. Nothing here sees a row."""
