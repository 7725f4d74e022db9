"""Arrays with about 32 digits, each element an unevaluated sum of two floats (Dekker, 1971)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from basisfit._types import EPSILON, Floats

# Veltkamp's constant, which splits a float's 53 bits into halves whose products are exact.
_SPLITTER = 2.0**27 + 1


def _two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _halves(a: Any) -> tuple[Any, Any]:
    scaled = _SPLITTER * a
    upper = scaled - (scaled - a)
    return upper, a - upper


@dataclass(frozen=True)
class DoubleDouble:
    """The values ``high + low``, where ``high`` is the nearest float."""

    high: Floats
    low: Floats

    @staticmethod
    def of(values: Any) -> DoubleDouble:
        """Take floats as exact."""
        if isinstance(values, DoubleDouble):
            return values
        high = np.asarray(values, dtype=float)
        return DoubleDouble(high, np.zeros(high.shape))

    @staticmethod
    def side_by_side(parts: list[DoubleDouble]) -> DoubleDouble:
        """Join columns and matrices that have the same rows, of which there are some."""
        # Each column is contiguous, as NumPy's inner loops are slow along short rows.
        length = len(parts[0].high)
        return DoubleDouble(
            np.concatenate([part.high.T.reshape(-1, length) for part in parts]).T,
            np.concatenate([part.low.T.reshape(-1, length) for part in parts]).T,
        )

    def __getitem__(self, index: Any) -> DoubleDouble:
        return DoubleDouble(self.high[index], self.low[index])

    def __add__(self, other: Any) -> DoubleDouble:
        is_long = isinstance(other, DoubleDouble)
        total, error = _two_sum(self.high, other.high if is_long else other)
        return _normalised(total, error + (self.low + other.low if is_long else self.low))

    def __neg__(self) -> DoubleDouble:
        return DoubleDouble(-self.high, -self.low)

    def __sub__(self, other: Any) -> DoubleDouble:
        return self + -other

    def __mul__(self, other: Any) -> DoubleDouble:
        is_long = isinstance(other, DoubleDouble)
        factor = other.high if is_long else other
        product = self.high * factor
        (a, b), (c, d) = _halves(self.high), _halves(factor)
        error = ((a * c - product) + a * d + b * c) + b * d
        error += self.high * other.low + self.low * factor if is_long else self.low * factor
        return _normalised(product, error)

    def sum(self, axis: int) -> DoubleDouble:
        """Add along an axis, by Rump, Ogita and Oishi's extraction (2008).

        Rounded to the last place of a number far above their sum, the terms add without error.
        What that rounds away is treated likewise, and the rest is too small to matter.
        """
        room = 4 * self.high.shape[axis]
        above = room * np.abs(self.high).max(axis, keepdims=True)
        coarse = (self.high + above) - above
        rest, above = self.high - coarse, room * EPSILON * above
        fine = (rest + above) - above
        total, error = _two_sum(coarse.sum(axis), fine.sum(axis))
        return _normalised(total, error + ((rest - fine) + self.low).sum(axis))


def _normalised(large: Floats, small: Floats) -> DoubleDouble:
    """Their exact sum, where ``large`` has no digit below the last of ``small``."""
    total = large + small
    return DoubleDouble(total, small - (total - large))
