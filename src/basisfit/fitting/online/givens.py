"""A triangular factor R = √D · U that takes in one row at a time, and can forget.

This is Gentleman's form of Givens rotations. U is unit upper triangular, and Dⱼ is the
information in column j beyond the columns before it. The weights depend on U alone, so
forgetting only shrinks D, and a floor under D stops wind-up without moving any weight.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from basisfit._numerics.kernel import kernel, uniform
from basisfit._numerics.qr import squared_norms
from basisfit._plain import storable
from basisfit._types import Floats

# Forgetting leaves each column at least this share of the most information it has had.
FLOOR = 1e-3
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
    """

    unit: Floats
    gauges: Floats
    regressors: int

    @staticmethod
    def of(rows: Floats, regressors: int, rounding: Floats, weight: float) -> Triangle:
        """Factor rows that stand for observations of this total weight."""
        size = rows.shape[1]
        unit, gauges = np.eye(size), np.zeros((5, size))
        gauges[_NEGLIGIBLE] = _TOLERANCE**2 * squared_norms(rows) + weight * rounding**2
        unused = np.empty((len(rows), size - regressors))
        _rotate(uniform(rows), 1.0, False, unit, gauges, unused)
        gauges[_USUAL] = gauges[_PEAK] = gauges[_INFORMATION]
        gauges[_ROUNDING] = rounding**2
        return Triangle(unit, gauges, regressors)

    def with_floor_of(self, other: Triangle) -> Triangle:
        """Carry the floor over a triangular change of basis, which only rescales each D."""
        if other.unit.shape != self.unit.shape:
            return self
        gauges, known = self.gauges.copy(), other.gauges[_INFORMATION] > 0
        for row in (_USUAL, _PEAK):
            gauges[row, known] *= other.gauges[row, known] / other.gauges[_INFORMATION, known]
        return Triangle(self.unit, gauges, self.regressors)

    @property
    def factor(self) -> Floats:
        """R."""
        return np.sqrt(self.gauges[_INFORMATION])[:, None] * self.unit

    @property
    def rank(self) -> int:
        """Of the regressors."""
        return int(np.count_nonzero(self.gauges[_INFORMATION, : self.regressors]))

    @property
    def is_sound(self) -> bool:
        """Whether the shapes agree, and nothing has overflowed."""
        size = self.gauges.shape[-1]
        agree = self.unit.shape == (size, size) and self.gauges.shape == (5, size)
        return agree and bool(np.isfinite(self.unit).all() and np.isfinite(self.gauges).all())

    def extended(
        self, rows: Floats, forget: float, predictions: Floats, pause: bool = False
    ) -> tuple[Triangle, int]:
        """The factor with these rows, whose predictions are written to ``predictions``.

        With ``pause`` it stops after a row that raises the rank. Also returns the position of
        that row, or else the number of rows.
        """
        unit, gauges = self.unit.copy(), self.gauges.copy()
        place = _rotate(uniform(rows), forget, pause, unit, gauges, predictions)
        return Triangle(unit, gauges, self.regressors), place


@kernel
def _rotate(
    rows: Floats, forget: float, pause: bool, unit: Floats, gauges: Floats, predictions: Floats
) -> int:
    size, outputs = rows.shape[1], predictions.shape[1]
    regressors = size - outputs
    d, negligible, usual = gauges[_INFORMATION], gauges[_NEGLIGIBLE], gauges[_USUAL]
    peak, rounding = gauges[_PEAK], gauges[_ROUNDING]
    x = np.empty(size)
    for i in range(len(rows)):
        for j in range(size):
            x[j] = rows[i, j]
            d[j] = max(forget * d[j], min(d[j], FLOOR * peak[j]))
        for j in range(regressors):
            negligible[j] = forget * negligible[j] + (_TOLERANCE * x[j]) ** 2 + rounding[j]
        predictions[i] = 0
        weight, opened = 1.0, False  # the weight falls to 1 / (1 + the row's leverage)
        for j in range(size):
            pivot, before = x[j], d[j]
            gain = weight * pivot * pivot
            after = before + gain
            if j < regressors:
                if after <= negligible[j]:
                    continue
                opened |= before == 0
                for k in range(outputs):
                    predictions[i, k] += pivot * unit[j, regressors + k]
                if forget < 1:
                    usual[j] = forget * usual[j] + (min(gain, peak[j]) if peak[j] else gain)
                    peak[j] = max(peak[j], usual[j])
            elif after < 1e-300:
                continue
            else:
                peak[j] = 0  # old residuals are forgotten in full
            cosine, sine = before / after, weight * pivot / after
            d[j], weight = after, weight * cosine
            for k in range(np.uint64(j + 1), np.uint64(size)):
                old, new = unit[j, k], x[k]
                x[k] = new - pivot * old
                unit[j, k] = cosine * old + sine * new
        if opened and pause:
            return i
    return len(rows)
