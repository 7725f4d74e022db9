"""Derivatives, integrals and parts of the fitted curve: each is linear in the weights."""

from basisfit.analysis.calculus.difference import difference
from basisfit.analysis.calculus.integrals import integral
from basisfit.analysis.calculus.pointwise import contributions, derivative

__all__ = ["contributions", "derivative", "difference", "integral"]
