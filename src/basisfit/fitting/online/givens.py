"""A triangular factor R = √D · U that takes in one row at a time, and can forget.

This is Gentleman's form of Givens rotations. U is unit upper triangular, and Dⱼ is the
information in column j beyond the columns before it. Forgetting only shrinks D. Where the rows
stop renewing some Dⱼ the gain would grow without bound (wind-up), so at a floor a little
information is put back, centred on the present weights so that none of them moves.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from basisfit._numerics.kernel import uniform
from basisfit._numerics.qr import squared_norms
from basisfit._plain import storable
from basisfit._types import Floats, Integers
from basisfit.fitting.online.rotation import rotate
from basisfit.solvers.prior import graded_qr

# The floor, and what is put back there, as a share of the most information a column has had.
_FLOOR = 1e-3
# What the earlier columns leave of a column is rounding if it is below this share of its norm.
_TOLERANCE = 1e-13
_INFORMATION, _NEGLIGIBLE, _USUAL, _PEAK, _ROUNDING = range(5)


@storable("triangle")
@dataclass(frozen=True, eq=False)
class Triangle:
    """The factor of some rows [regressors | targets].

    Attributes
    ----------
    gauges
        For each column: D; the D that rounding could account for; D with the effect of any one
        row bounded, so that an outlier does not lift the floor; the peak of that; and the
        square of one row's rounding.
    origin
        The regressors at which the constant's own weight is the prediction. NaN stands for a
        column's present mean.
    """

    unit: Floats
    gauges: Floats
    origin: Floats

    @staticmethod
    def of(rows: Floats, origin: Floats, rounding: Floats, weight: float) -> Triangle:
        """Factor rows that stand for observations of this total weight."""
        size = rows.shape[1]
        unit, gauges = np.eye(size), np.zeros((5, size))
        gauges[_NEGLIGIBLE] = _TOLERANCE**2 * squared_norms(rows) + weight * rounding**2
        unused = np.empty((len(rows), size - len(origin)))
        _rotate(uniform(rows), 1.0, False, unit, gauges, unused)
        gauges[_USUAL] = gauges[_PEAK] = gauges[_INFORMATION]
        gauges[_ROUNDING] = rounding**2
        return Triangle(unit, gauges, origin)

    @property
    def regressors(self) -> int:
        """The number of columns before the targets."""
        return len(self.origin)

    def with_floor_of(self, other: Triangle) -> Triangle:
        """Carry the floor over a triangular change of basis, which only rescales each D."""
        if other.unit.shape != self.unit.shape:
            return self
        gauges, known = self.gauges.copy(), other.gauges[_INFORMATION] > 0
        for row in (_USUAL, _PEAK):
            gauges[row, known] *= other.gauges[row, known] / other.gauges[_INFORMATION, known]
        return Triangle(self.unit, gauges, self.origin)

    @property
    def factor(self) -> Floats:
        """R."""
        return np.sqrt(self.gauges[_INFORMATION])[:, None] * self.unit

    @property
    def rank(self) -> int:
        """Of the regressors."""
        return int(np.count_nonzero(self.gauges[_INFORMATION, : self.regressors]))

    def solution(self) -> Floats:
        """The least-squares weights by back-substitution, with 0 for a dependent column."""
        live, solved = _solved(self.unit, self.gauges, self.regressors)
        weights = np.zeros((self.regressors, len(self.unit) - self.regressors))
        weights[live] = solved[:, self.regressors :]
        return weights

    def shortest_solution(self) -> Floats:
        """Of all least-squares weights the shortest, leaving the first, the constant's, aside."""
        live, first = np.flatnonzero(self.gauges[_INFORMATION, : self.regressors]), self.unit[0]
        rows, regressors = self.unit[live[live > 0]], slice(1, self.regressors)
        weights = np.zeros((self.regressors, len(self.unit) - self.regressors))
        if len(rows):
            q, r, order = graded_qr(rows[:, regressors].T)
            weights[1:] = q @ lapack.dtrtrs(r, rows[order, self.regressors :], trans=True)[0]
        weights[0] = first[self.regressors :] - first[regressors] @ weights[1:]
        return weights

    @property
    def is_sound(self) -> bool:
        """Whether the shapes agree, and nothing has overflowed."""
        size = self.gauges.shape[-1]
        agree = self.unit.shape == (size, size) and self.gauges.shape == (5, size)
        return agree and math.isfinite(self.unit.sum() + self.gauges.sum())

    def extended(
        self, rows: Floats, forget: float, predictions: Floats, pause: bool = False
    ) -> tuple[Triangle, int]:
        """The factor with these rows, whose predictions are written to ``predictions``.

        With ``pause`` it stops after a row that raises the rank. Also returns the position of
        that row, or else the number of rows.
        """
        unit, gauges = self.unit.copy(), self.gauges.copy()
        rows, done, opened = uniform(rows), 0, False
        while done < len(rows) and not opened:
            more, opened, low = _rotate(
                rows[done:], forget, pause, unit, gauges, predictions[done:]
            )
            done += more
            if low:
                _put_back(unit, gauges, self.origin)
        return Triangle(unit, gauges, self.origin), done - opened


def _solved(unit: Floats, gauges: Floats, regressors: int) -> tuple[Integers, Floats]:
    """The independent columns, and every column's weights on them: [I | w]."""
    live = np.flatnonzero(gauges[_INFORMATION, :regressors])
    return live, lapack.dtrtrs(unit[live][:, live], unit[live], unitdiag=True)[0]


def _put_back(unit: Floats, gauges: Floats, origin: Floats) -> None:
    """Observe each weight at its present value."""
    live, rows = _solved(unit, gauges, len(origin))
    if live[0] == 0:
        rows[0] = np.where(np.isnan(origin[live]), unit[0, live], origin[live]) @ rows
    rows *= np.sqrt(_FLOOR * gauges[_PEAK, live, None])
    unused = np.empty((len(rows), len(unit) - len(origin)))
    _rotate(uniform(rows), 1.0, False, unit, gauges, unused)


def _rotate(
    rows: Floats, forget: float, pause: bool, unit: Floats, gauges: Floats, predictions: Floats
) -> tuple[int, bool, bool]:
    return rotate(rows, forget, _TOLERANCE, _FLOOR, pause, unit, gauges, predictions)
