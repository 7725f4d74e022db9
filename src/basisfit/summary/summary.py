"""Everything that a least-squares fit needs to know about its rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from basisfit._numerics.qr import merge_factors, squared_norms, triangular_factor
from basisfit._plain import storable
from basisfit._types import Floats


@storable("summary")
@dataclass(frozen=True, eq=False)
class Summary:
    """The triangular factor R of √w · [1 | Φ − shift | T − shift], whatever the number of rows.

    Attributes
    ----------
    shift
        Taken off each column of Φ and T, so that a large offset costs no digits.
    outputs
        The number of columns of T.
    count, log_weight
        The number of observations, and Σ ln w over them.
    """

    factor: Floats
    shift: Floats
    outputs: int
    count: float
    log_weight: float = 0.0

    @cached_property
    def width(self) -> int:
        """The number of working weights: one for the constant and one for each function."""
        return len(self.factor) - self.outputs

    @property
    def dense(self) -> Summary:
        """The same rows with all of R in ``factor``, which a `BorderedSummary` has to work for."""
        return self

    @property
    def design(self) -> Floats:
        """The square block of R that stands for [1 | Φ − shift]."""
        return self.dense.factor[: self.width, : self.width]

    @property
    def targets(self) -> Floats:
        """The block of R that stands for T, as far as `design` reaches."""
        return self.dense.factor[: self.width, self.width :]

    @property
    def least_rss(self) -> Floats:
        """For each output, the sum of squares that no weights can reach."""
        return squared_norms(self.dense.factor[self.width :, self.width :])

    @property
    def design_shift(self) -> Floats:
        """The shift of Φ."""
        return self.shift[: self.width - 1]

    @property
    def target_shift(self) -> Floats:
        """The shift of T."""
        return self.shift[self.width - 1 :]

    @property
    def total_weight(self) -> float:
        """Σ w over the observations."""
        return float(self.factor[0, 0] ** 2)

    @property
    def offsets(self) -> Floats:
        """The weighted mean of each column of Φ and T, less its shift."""
        return self.factor[0, 1:] / self.factor[0, 0]

    def sums_of_squares(self, centred: bool) -> Floats:
        """Of each column of Φ and T, about its mean or about zero."""
        return self._sums_of_squares[bool(centred)].copy()

    @cached_property
    def _sums_of_squares(self) -> tuple[Floats, Floats]:
        about_mean = squared_norms(self.factor[1:, 1:])
        return about_mean + (self.factor[0, 1:] + self.factor[0, 0] * self.shift) ** 2, about_mean

    @cached_property
    def magnitudes(self) -> Floats:
        """The norm of each column of R, and for Φ of its shift too: what its rounding goes by."""
        norms = np.hypot.reduce(self.dense.factor)
        norms[1 : self.width] += norms.item(0) * np.abs(self.design_shift)
        return norms

    def image(self, weights: Floats) -> Floats:
        """Columns with the inner products of √w · [1 | Φ − shift] · weights."""
        return self.design @ weights

    @property
    def is_sound(self) -> bool:
        """Whether its parts are finite, and agree in shape."""
        square = self.factor.shape == (1 + len(self.shift),) * 2
        return square and bool(np.isfinite(self.factor).all() and np.isfinite(self.shift).all())

    def residual_factor(self, weights: Floats) -> Floats:
        """A matrix E whose EᵀE is that of the weighted residuals under these working weights."""
        residuals = self.factor[:, self.width :].copy()
        residuals[: self.width] -= self.design @ weights
        return residuals

    def reshifted(self, shift: Floats) -> Summary:
        """The same rows under another shift, which only the constant's row of R feels."""
        if shift is self.shift:
            return self
        factor = self.factor.copy()
        factor[0, 1:] += factor[0, 0] * (self.shift - shift)
        return replace(self, factor=factor, shift=shift)

    def merge(self, other: Summary) -> Summary:
        """The summary of both sets of rows: one small QR."""
        if self.count == 0 or other.count == 0:
            return other if self.count == 0 else self
        # The shift of the heavier part lies nearer the mean, so less is lost to it.
        heavy, light = (self, other) if self.total_weight >= other.total_weight else (other, self)
        count, log_weight = self.count + other.count, self.log_weight + other.log_weight
        return replace(
            heavy._stacked(light.reshifted(heavy.shift)), count=count, log_weight=log_weight
        )

    def _stacked(self, other: Summary) -> Summary:
        return replace(self, factor=merge_factors(self.factor, other.dense.factor))

    def expressed(self, expression: Floats) -> Summary:
        """The summary for other functions, given as ``[1 | Φ] @ expression``."""
        linear = expression[1:, 1:]
        columns = [self.factor[:, :1], self.factor[:, 1 : self.width] @ linear]
        factor = triangular_factor(np.hstack([*columns, self.factor[:, self.width :]]))
        shift = np.r_[expression[0, 1:] + self.design_shift @ linear, self.target_shift]
        return replace(self, factor=factor, shift=shift)
