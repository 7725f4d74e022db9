"""Minimisers of ‖b − Aw‖²/2 + (λ/2)·P(w) for penalties P that are not quadratic.

A is `design` and b is `target`. There is no intercept, and A may have any shape and rank.
"""

from basisfit.solvers.sparse.elastic_net import elastic_net_path
from basisfit.solvers.sparse.homotopy import lasso_bends
from basisfit.solvers.sparse.lq import largest_lam, lq_path
from basisfit.solvers.sparse.path import SparsePath

__all__ = ["SparsePath", "elastic_net_path", "largest_lam", "lasso_bends", "lq_path"]
