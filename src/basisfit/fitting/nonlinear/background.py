"""The terms that hold no parameter, as something to project out while the parameters are sought."""

import numpy as np

from basisfit._types import Floats
from basisfit.bases.design import Design
from basisfit.fitting.nonlinear.projection import Background
from basisfit.rows.rows import Rows

# Measured, these leave a cubic spline of 40 functions about 2, 5, 14 and 30 degrees of freedom.
# A baseline that is too stiff hides a peak, and one too supple absorbs it.
_LAMBDAS = (1e5, 1e3, 1e1, 1e-1)
# Of unit columns. Terms overlap exactly or not at all, so any small value serves.
_DEPENDENT = 1e-10


def stiffnesses(design: Design, smoothed: bool) -> tuple[float, ...]:
    """The values of λ at which the search is worth making."""
    return _LAMBDAS if smoothed and any(term.is_penalised for term in design.terms) else (0.0,)


def background_of(design: Design, lam: float, rows: Rows) -> Background:
    """With each penalty at ``lam`` times the weight of the rows under its term."""
    matrix = design.evaluate(rows.batch)
    if design.intercept:
        matrix[:, 1:] -= matrix[:, 1:].mean(0)
    else:
        # A working polynomial holds a constant, so keep just the sums in which that cancels.
        constants = design.layout.constant_row(np.zeros(design.size))
        pivot = np.abs(constants).argmax()
        matrix -= np.outer(matrix[:, pivot], constants / constants[pivot])
    if rows.precisions is not None:
        matrix *= np.sqrt(rows.precisions)[:, None]
    penalty = _penalty_rows(design, matrix) if lam else matrix[:0]
    norms = np.linalg.norm(np.vstack([matrix, penalty]), axis=0)
    stacked = np.vstack([matrix, np.sqrt(lam) * penalty])[:, norms > 0] / norms[norms > 0]
    span, values, _ = np.linalg.svd(stacked, full_matrices=False)
    span, values = span[:, values > _DEPENDENT], values[values > _DEPENDENT]
    edf = float((span[: len(rows)] ** 2).sum())
    if not lam:
        return Background(span, edf)
    # The restricted likelihood is (n − p)·ln RSS + ln|ΦᵀΦ + λS| − ln|λS|, up to a constant.
    rank = np.linalg.matrix_rank(penalty)
    complexity = 2 * np.log(values).sum() - rank * np.log(lam)
    return Background(span, edf, np.exp(complexity / max(rows.count - len(values) + rank, 1)))


def _penalty_rows(design: Design, matrix: Floats) -> Floats:
    parts = []
    for term, columns in zip(design.terms, design.slices, strict=True):
        for block in term.penalty_blocks():
            part = np.zeros((len(block.root), matrix.shape[1]))
            weight = np.linalg.norm(matrix[:, 1:][:, columns]) / np.linalg.norm(block.root)
            part[:, 1:][:, columns] = block.root * weight
            parts.append(part)
    return np.vstack(parts)
