"""Derivatives, integrals and parts of the fitted curve: each is linear in the weights."""

from basisfit.model.calculus.integrals import integral
from basisfit.model.calculus.pointwise import contributions, derivative

__all__ = ["contributions", "derivative", "integral"]
