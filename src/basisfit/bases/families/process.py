"""Bumps under their kernel's penalty: a Gaussian process on a subset of regressors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, cholesky, lapack

from basisfit._numerics.qr import invert_triangular, squared_norms
from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.bases.families.axes import (
    AxesTerm,
    NumberAxis,
    Tabulated,
    inliers,
    is_category,
    level_contrasts,
    position,
)
from basisfit.bases.families.placement import k_means
from basisfit.bases.term import PenaltyBlock, Term
from basisfit.formula.variable import Variable
from basisfit.formula.writer import Code, Index, WeightedSum, Weights, Writer
from basisfit.io.batch import Batch
from basisfit.rows.survey import Look

# A bump is left out if the others match it to this share of its variance. Rounding is then
# magnified by its inverse at most, which leaves the functions eight digits.
REDUNDANT = 1e-7
# Each level that is told apart is a coordinate of every centre.
_MOST_LEVELS = 64
# A label names at most this many columns.
_MOST_NAMED = 4


def standard_axis(variable: Variable, look: Look) -> Tabulated:
    """Coordinates in which two rows differ by √2, as the root of the mean square or by level."""
    if is_category(variable, look):
        return level_contrasts(variable, look, _MOST_LEVELS - 1)
    corners, places = position(*inliers(variable, look), smooth=True)
    axis = NumberAxis.centred(variable, corners, places[:, None], look)
    squares = axis.evaluate(look.sample.batch)[:, 0] ** 2
    spread = np.sqrt(np.average(squares, weights=look.sample.repeats))
    # A column that is nearly always one value would put the others out of every bump's reach.
    return axis.with_table(axis.table / max(spread, 0.1)).with_gaps(look, np.sqrt(2))


def bumps(points: Floats, centres: Floats) -> Floats:
    """1/(1 + s) for s = ½‖point − centre‖², shape (points, centres), in Fortran order.

    That is ∫ exp(−t) exp(−ts) dt, a blend of Gaussians of every width. On real tables it does
    better than any one of them, since it holds both the broad shape and local detail.
    """
    left = np.column_stack([-centres, 1 + squared_norms(centres.T) / 2, np.ones(len(centres))])
    right = np.column_stack([points, np.ones(len(points)), squared_norms(points.T) / 2])
    values = left @ right.T
    return np.reciprocal(values, out=values).T


def process_term(
    variables: Sequence[Variable], widths: Sequence[float], size: int, look: Look
) -> Term:
    """Up to ``size`` bumps, on the centres of clusters of the sample's rows."""
    standard = (standard_axis(variable, look) for variable in variables)
    axes = tuple(a.with_table(a.table / width) for a, width in zip(standard, widths, strict=True))
    points = np.unique(np.hstack([axis.evaluate(look.sample.batch) for axis in axes]), axis=0)
    centres = k_means(points, size)
    _, order, rank, _ = lapack.dpstrf(bumps(centres, centres), tol=REDUNDANT)
    return ProcessTerm(axes, centres[order[:rank] - 1])


@storable("process")
@dataclass(frozen=True, eq=False)
class ProcessTerm(AxesTerm):
    """Bumps k(z) in the coordinates z of the ``axes``, as the functions k(z)·R⁻¹.

    RᵀR = K is the matrix of the bumps at the centres, so a ridge on these functions' weights is
    the penalty aᵀKa on those of the bumps, and their Gram matrix is well enough conditioned.
    """

    axes: tuple[Tabulated, ...]
    centres: Floats
    keyword = "gaussian"
    is_readable = False

    @property
    def arguments(self) -> str:
        return super().arguments if len(self.axes) <= _MOST_NAMED else f"{len(self.axes)} columns"

    @property
    def size(self) -> int:
        return len(self.centres)

    @property
    def size_option(self) -> str:
        return f"size={self.size}"

    @cached_property
    def _whitening(self) -> Floats:
        return invert_triangular(cholesky(bumps(self.centres, self.centres)))

    @cached_property
    def _centres_by_axis(self) -> list[Floats]:
        return np.hsplit(self.centres, np.cumsum([axis.size for axis in self.axes[:-1]], dtype=int))

    def _bumps(self, batch: Batch) -> Floats:
        return bumps(np.hstack([axis.evaluate(batch) for axis in self.axes]), self.centres)

    def evaluate(self, batch: Batch) -> Floats:
        return blas.dtrmm(1.0, self._whitening, self._bumps(batch), side=1, overwrite_b=True)

    def combine(self, batch: Batch, weights: Floats, shift: Floats) -> Floats:
        return self._bumps(batch) @ (self._whitening @ weights) - shift @ weights

    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        place = self.variables.index(variable)
        axis, centres = self.axes[place], self._centres_by_axis[place]
        rates = axis.derivative(batch)
        slopes = rates @ centres.T - (rates * axis.evaluate(batch)).sum(1, keepdims=True)
        return (self._bumps(batch) ** 2 * slopes) @ self._whitening

    def written(self, out: Writer) -> WeightedSum:
        coordinates = []
        for axis in self.axes:
            combination = axis.written(out)
            coordinates += [out.let(combination(Weights(out, unit))) for unit in np.eye(axis.size)]

        def bump(j: Index) -> Code:
            pairs = zip(coordinates, self.centres.T, strict=True)
            squares = [out.call("square", z - out.pick(along, j)) for z, along in pairs]
            return out.number(1) / (out.add(squares) * 0.5 + 1)

        def total(w: Weights) -> Code:
            heights = w.times(self._whitening)
            return out.total(self.size, lambda j: heights(j) * bump(j))

        return total

    def penalty_blocks(self) -> list[PenaltyBlock]:
        return [PenaltyBlock(np.eye(self.size))]
