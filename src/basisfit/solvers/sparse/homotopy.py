"""The bends of the lasso path, which is piecewise linear in λ."""

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import EPSILON, Floats
from basisfit.solvers.sparse.active_set import ROUNDING, STEPS_PER_COLUMN, ActiveSet

# Bends closer than this, relatively, count as one.
RESOLUTION = 1e-9


def lasso_bends(design: Floats, target: Floats) -> Floats:
    """The λ at which a weight of the lasso leaves zero or returns to it, in descending order.

    Examples
    --------
    >>> lasso_bends(np.eye(2), np.array([3.0, 1.0]))
    array([6., 2.])
    """
    width = design.shape[1]
    solver = ActiveSet.lasso(design, target)
    noise = (ROUNDING + width * EPSILON) * float(np.linalg.norm(target))
    bends: list[float] = []
    threshold, margin = np.inf, RESOLUTION
    for _ in range(STEPS_PER_COLUMN * (width + 1)):
        event = min(_next_event(solver, noise), threshold)
        if event <= 0:
            return 2 * np.array(bends)
        # Solving just past the bend settles ties, which pivoting on one column at a time does not.
        signs = np.sign(solver.weights)
        threshold = event * (1 - margin)
        solver.minimise(np.full(width, threshold))
        if np.any(signs != np.sign(solver.weights)):
            bends.append(event)
            margin = RESOLUTION
        else:
            margin = min(30 * margin, 0.5)
    raise BasisfitError("the lasso path bends too often to list; give a grid of λ instead")


def _next_event(solver: ActiveSet, noise: float) -> float:
    """The largest t = λ/2 at which the present support stops being optimal, or 0 if none.

    Changes to the fitted values that are smaller than `noise` do not count.
    """
    support = solver.support
    size, signs = support.size, solver.signs[support.columns]
    # On this piece w = least_squares − t·shrinkage, and Aᵀr = leftover + t·drift.
    tilt = support.solve(signs, transposed=True)
    least_squares, shrinkage = support.solve(support.target[:size]), support.solve(tilt)
    outside, residual = support.design[size:], support.target[size:]
    leftover, drift = residual @ outside, tilt @ support.design[:size]

    error = noise * np.linalg.norm(outside, axis=0)
    error += 2 * ROUNDING * support.norms * np.linalg.norm(residual)
    closing = 1 - np.sign(leftover) * drift
    enters = (np.abs(leftover) > error) & (closing > 0)
    leaves = (signs * least_squares < 0) & (signs * shrinkage < 0)
    for position in np.flatnonzero(leaves).tolist():
        row_of_inverse = support.solve(np.eye(1, size, position)[0], transposed=True)
        leaves[position] = abs(least_squares[position]) > noise * np.linalg.norm(row_of_inverse)
    entries = np.abs(leftover[enters]) / closing[enters]
    exits = least_squares[leaves] / shrinkage[leaves]
    return float(max(entries.max(initial=0.0), exits.max(initial=0.0)))
