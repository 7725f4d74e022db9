"""The penalty Σ|w|^q for every q > 0: which solver takes it, and where its λ should start."""

import math

import numpy as np

from basisfit._types import Floats
from basisfit.solvers.sparse.elastic_net import elastic_net_path
from basisfit.solvers.sparse.local_search import local_search_path
from basisfit.solvers.sparse.newton import newton_path
from basisfit.solvers.sparse.path import SparsePath, column_norms
from basisfit.solvers.sparse.power import zeroing_lam

# For q > 1, the share of the best one-column fit that a column may keep at the largest λ.
NEAR_NOTHING = 1e-3
LOG_RANGE = 690.0  # ln 1e300, within floating point


def lq_path(design: Floats, target: Floats, lams: Floats, q: float) -> SparsePath:
    """Minimise ‖b − Aw‖²/2 + (λ/2) Σ|w|^q at each λ > 0, largest first.

    For q < 1 the problem is not convex, and each solution is the best local minimum found.

    Examples
    --------
    >>> lq_path(np.eye(2), np.array([4.25, 0.5]), np.array([2.0]), 0.5).weights.round(9)
    array([[4., 0.]])
    """
    lams = np.asarray(lams, dtype=np.float64)
    if q == 1 or not len(lams) or not np.any(target @ design):
        return elastic_net_path(design, target, lams, 1.0)
    solve = newton_path if q > 1 else local_search_path
    return solve(design, target, lams, q)


def largest_lam(design: Floats, target: Floats, q: float, mix: float = 1.0) -> float:
    """The top of a useful grid of λ; `mix` is the elastic net's, with q = 1.

    For q ≤ 1 every weight is zero there, and for q > 1 nearly so. Weights fall like
    λ^(−1/(q − 1)), so a grid for large q must span q − 1 times the decades of one for ridge.
    If b is orthogonal to every column, all λ give zero weights, and the answer is 1.
    """
    correlation = np.abs(target @ design)
    used = correlation > 0
    if not used.any():
        return 1.0
    if q <= 1:
        return zeroing_lam(design, target, q) / mix
    correlation, norms = correlation[used], column_norms(design)[used]
    weights = NEAR_NOTHING * np.max(correlation / norms) / norms
    # |aⱼ·b| = (λ/2) q wⱼ^(q − 1), in logarithms because the power may overflow.
    logs = np.log(2 * correlation / q) - (q - 1) * np.log(weights)
    return math.exp(np.clip(logs.max(), -LOG_RANGE, LOG_RANGE))
