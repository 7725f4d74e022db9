"""What every solver here returns, and how far rounding lets it check its answer."""

from dataclasses import dataclass

import numpy as np

from basisfit._types import EPSILON, Floats, Mask


@dataclass(frozen=True)
class SparsePath:
    """The solutions at a sequence of λ.

    Attributes
    ----------
    weights : array of shape (len(lams), p)
        Zeros are exact.
    edf : array of shape (len(lams),)
        The trace of the hat matrix of the problem linearised on the support, without the
        intercept. For q ≤ 1 it is the size of the support.
    converged : array of shape (len(lams),)
        Whether the optimality conditions hold to rounding. For q < 1 they are local.
    """

    weights: Floats
    edf: Floats
    converged: Mask


def column_norms(matrix: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->j", matrix, matrix))


def correlations(design: Floats, target: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Aᵀ(b − Aw) and a bound on its rounding error, for one w or for each row of several."""
    norms = column_norms(design)
    # The residual is only known to the precision of the terms that cancel in it.
    terms = np.linalg.norm(target) + np.abs(weights) @ norms
    error = (64 + len(norms)) * EPSILON * np.multiply.outer(terms, norms)
    return (target - weights @ design.T) @ design, error
