"""Calibration: every x at which the curve gives a reading, and how far off each x may be."""

from basisfit.analysis.inversion.solutions import Solution, invert

__all__ = ["Solution", "invert"]
