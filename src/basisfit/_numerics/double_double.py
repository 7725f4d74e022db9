"""Arrays with about 32 digits, each element an unevaluated sum of two floats (Dekker, 1971)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from basisfit._types import Floats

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
        return DoubleDouble(high, np.zeros_like(high))

    @staticmethod
    def side_by_side(parts: list[DoubleDouble]) -> DoubleDouble:
        """Join columns and matrices that have the same rows."""
        return DoubleDouble(
            np.column_stack([part.high for part in parts]),
            np.column_stack([part.low for part in parts]),
        )

    def __getitem__(self, index: Any) -> DoubleDouble:
        return DoubleDouble(self.high[index], self.low[index])

    def __add__(self, other: Any) -> DoubleDouble:
        other = DoubleDouble.of(other)
        total, error = _two_sum(self.high, other.high)
        return DoubleDouble(*_two_sum(total, error + (self.low + other.low)))

    def __sub__(self, other: Any) -> DoubleDouble:
        other = DoubleDouble.of(other)
        return self + DoubleDouble(-other.high, -other.low)

    def __mul__(self, other: Any) -> DoubleDouble:
        other = DoubleDouble.of(other)
        product = self.high * other.high
        (a, b), (c, d) = _halves(self.high), _halves(other.high)
        error = ((a * c - product) + a * d + b * c) + b * d
        error += self.high * other.low + self.low * other.high
        return DoubleDouble(*_two_sum(product, error))

    def sum(self, axis: int) -> DoubleDouble:
        """Add along an axis, keeping what each addition rounds away."""
        high = np.moveaxis(self.high, axis, 0)
        low = self.low.sum(axis)
        while len(high) > 1:
            half = len(high) // 2
            total, error = _two_sum(high[:half], high[half : 2 * half])
            low = low + error.sum(0)
            high = np.concatenate([total, high[2 * half :]])
        return DoubleDouble(*_two_sum(high[0], low))
