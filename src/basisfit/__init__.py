"""Fit curves and surfaces as weighted sums of basis functions."""
