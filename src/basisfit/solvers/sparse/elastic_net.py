"""The lasso and the elastic net along a sequence of λ."""

import math

import numpy as np

from basisfit._types import Floats, Mask
from basisfit.solvers.sparse.active_set import ActiveSet
from basisfit.solvers.sparse.path import SparsePath, correlations
from basisfit.solvers.sparse.sweep import proposed_path

RELATIVE_TOLERANCE = 1e-10  # of the optimality check: a million ε, for an exact method


def elastic_net_path(
    design: Floats, target: Floats, lams: Floats, mix: float, compiled: bool = False
) -> SparsePath:
    """Minimise ‖b − Aw‖²/2 + (λ/2)(mix·Σ|w| + (1 − mix)·Σw²) at each λ > 0, largest first.

    `mix` is in (0, 1], and 1 is the lasso. Where the lasso has many solutions, the one returned
    uses independent columns. With `compiled`, a quicker way to the lasso is tried first.

    Examples
    --------
    >>> elastic_net_path(np.eye(2), np.array([3.0, 1.0]), np.array([4.0, 1.0]), 1.0).weights
    array([[1. , 0. ],
           [2.5, 0.5]])
    """
    lams = np.asarray(lams, dtype=np.float64)
    width = design.shape[1]
    thresholds, ridges = lams * mix / 2, lams * (1 - mix)
    weights, edf = np.zeros((len(lams), width)), np.zeros(len(lams))
    finished = np.ones(len(lams), dtype=bool)
    if mix == 1 and compiled:
        proposed = proposed_path(design, target, thresholds)
        if _is_optimal(design, target, proposed, thresholds[:, None], ridges[:, None]).all():
            return SparsePath(proposed, (proposed != 0).sum(1, dtype=float), finished)
    if mix == 1:
        # The matrix does not depend on λ, so one factorisation serves the whole path.
        solver = ActiveSet.lasso(design, target)
        for index, threshold in enumerate(thresholds):
            finished[index] = solver.minimise(np.full(width, threshold))
            weights[index], edf[index] = solver.weights, solver.support.size
    else:
        start = np.zeros(width)
        for index, (threshold, ridge) in enumerate(zip(thresholds, ridges, strict=True)):
            start, edf[index], finished[index] = _solve(design, target, threshold, ridge, start)
            weights[index] = start
    optimal = _is_optimal(design, target, weights, thresholds[:, None], ridges[:, None])
    return SparsePath(weights, edf, finished & optimal)


def _solve(
    design: Floats, target: Floats, threshold: float, ridge: float, start: Floats
) -> tuple[Floats, float, bool]:
    """The weights, edf and success at one λ.

    The ridge changes the matrix, so each λ needs a new factorisation. It covers a working set
    of likely columns, which grows until no column outside it could enter.
    """
    weights, edf, finished = start.copy(), 0.0, True
    working = np.zeros(len(start), dtype=bool)
    while True:
        correlation, error = correlations(design, target, weights)
        reach = np.abs(correlation) + error
        if not np.any(((reach > threshold) | (weights != 0)) & ~working):
            return weights, edf, finished
        working |= (reach > 0.9 * threshold) | (weights != 0)
        ones = np.ones(np.count_nonzero(working))
        root = math.sqrt(ridge)
        solver = ActiveSet.with_ridge(design[:, working], target, root * ones, weights[working])
        finished = solver.minimise(threshold * ones)
        weights[working] = solver.weights
        # With RᵀR = AᵀA + ρI on the support, tr A(RᵀR)⁻¹Aᵀ = size − ρ‖R⁻¹‖².
        edf = max(0.0, solver.support.size - float(np.sum((root * solver.support.inverse()) ** 2)))


def _is_optimal(
    design: Floats, target: Floats, weights: Floats, thresholds: Floats, ridges: Floats
) -> Mask:
    """Whether aⱼ·r − ρwⱼ is t·sign(wⱼ) on the support, and at most t in size off it."""
    correlation, error = correlations(design, target, weights)
    gap = np.abs(correlation - ridges * weights - thresholds * np.sign(weights))
    allowed = error + thresholds * (RELATIVE_TOLERANCE + (weights == 0))
    return np.all(gap <= allowed, axis=1)
