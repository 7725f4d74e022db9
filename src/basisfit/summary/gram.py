"""A summary from the Gram matrix of the columns, and the check that says whether to trust it.

A Gram matrix is cheap but squares the condition number. Each entry carries an error of a few ε
times the ``scale`` of its row and column, from which the errors of the results follow.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack, solve_triangular

from basisfit._numerics.qr import invert_triangular, squared_norms, triangular_factor
from basisfit._types import Floats, Integers
from basisfit.summary.summary import Summary

# Rounding errors may be magnified this much, which leaves nine or ten digits at the worst.
MOST_MAGNIFICATION = 4e6
# Rows are shared among threads this many at a time, or fewer where each is costly.
TASK_ROWS = 1 << 18
ZERO_PIVOT = 3e-14  # about 100 ε: what rounding leaves of a dependent column of norm 1
# A factor whose reciprocal condition number is above this has full rank, and needs no pivoting.
_CLEAR_OF_ZERO = 1e-4


@dataclass(frozen=True, eq=False)
class Gram:
    """AᵀA for A = √w · [1 | Φ − shift | T − shift], with the squared scale of each column."""

    matrix: Floats
    squared_scale: Floats
    count: float = 0.0
    log_weight: float = 0.0

    def __add__(self, other: Gram) -> Gram:
        return replace(self, matrix=self.matrix.copy()).absorb(other)

    def absorb(self, other: Gram) -> Gram:
        """The sum, written over this one's matrix."""
        np.add(self.matrix, other.matrix, out=self.matrix)
        scale, count = self.squared_scale + other.squared_scale, self.count + other.count
        return Gram(self.matrix, scale, count, self.log_weight + other.log_weight)


class Cholesky:
    """The Cholesky factorisation of a `Gram`, and what it says of its own accuracy."""

    def __init__(self, gram: Gram, shift: Floats, outputs: int) -> None:
        self._gram, self._shift, self._outputs = gram, shift, outputs
        self._width = width = len(gram.matrix) - outputs
        self._scale = np.sqrt(np.where(gram.squared_scale > 0, gram.squared_scale, 1))
        scaled = gram.matrix[:width] / np.outer(self._scale[:width], self._scale)
        self._design, is_singular = lapack.dpotrf(scaled[:width, :width])
        self._leading = self._design
        self._pivots: Integers = np.arange(width)
        if is_singular or not lapack.dtrcon(self._design)[0] > _CLEAR_OF_ZERO:
            self._design, self._pivots = _pivoted_cholesky(scaled[:width, :width], ZERO_PIVOT)
            self._leading = self._design[:, self._pivots]
        self._targets = solve_triangular(self._leading, scaled[self._pivots, width:], trans="T")

    @cached_property
    def summary(self) -> Summary:
        """The factor, put back in the order of the columns."""
        width, gram = self._width, self._gram
        upper = np.hstack([self._design, self._targets]) * self._scale
        if self._leading is self._design:
            factor = np.zeros(gram.matrix.shape)
            factor[:width] = upper
        else:
            factor = triangular_factor(upper)
        factor[width:, width:] = self._residual_factor()
        return Summary(factor, self._shift, self._outputs, gram.count, gram.log_weight)

    def _residual_factor(self) -> Floats:
        """Of what the design leaves of the targets."""
        width, scale = self._width, self._scale[self._width :]
        explained = self._targets * scale

        def unexplained() -> Floats:
            squares = explained.T @ explained
            return np.subtract(self._gram.matrix[width:, width:], squares, out=squares)

        # Being symmetric, it is its own transpose, which LAPACK can take without a copy.
        lower, is_singular = lapack.dpotrf(unexplained().T, lower=True, overwrite_a=True)
        if not is_singular:
            return lower.T
        scaled = unexplained() / np.outer(scale, scale)
        return triangular_factor(_pivoted_cholesky(scaled, 0.0)[0]) * scale

    def solution(self, redundancy: int) -> tuple[Floats, Floats] | None:
        """Least-squares working weights and their variances.

        None unless the only dependent columns are the empty ones and ``redundancy`` more.
        """
        empty = int((self._gram.squared_scale[: self._width] == 0).sum())
        if len(self._pivots) != self._width - empty - redundancy:
            return None
        root = np.zeros((self._width, len(self._pivots)))
        root[self._pivots] = invert_triangular(self._leading) / self._scale[self._pivots, None]
        return root @ self._targets * self._scale[self._width :], squared_norms(root.T)

    def vouches_for_weights(self, variances: Floats) -> bool:
        """Whether weights with these variances at unit noise are well enough determined."""
        magnification = variances @ self._gram.squared_scale[: self._width]
        return bool(magnification <= MOST_MAGNIFICATION)

    def vouches_for_noise(self, weights: Floats) -> bool:
        """Whether enough of each target is left by these weights to survive the subtraction."""
        scales = self._gram.squared_scale
        subtracted = scales[self._width :] + scales[: self._width] @ weights**2
        summary = self.summary
        left = summary.least_rss + squared_norms(summary.targets - summary.design @ weights)
        return bool((subtracted <= MOST_MAGNIFICATION * left).all())


def _pivoted_cholesky(matrix: Floats, tolerance: float) -> tuple[Floats, Integers]:
    """F, of as many rows as the rank, with FᵀF the matrix; and the columns that it pivoted on."""
    packed, order, rank, _ = lapack.dpstrf(matrix, tol=tolerance)
    factor = np.zeros((rank, len(matrix)))
    factor[:, order - 1] = np.triu(packed[:rank])
    return factor, order[:rank] - 1
