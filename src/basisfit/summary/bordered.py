"""The summary of a model with a wide local term, whose size is linear in that term's."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from basisfit._limits import require_dense_size
from basisfit._numerics.bands import Band
from basisfit._numerics.local_rows import LocalRows, SparseMatrix
from basisfit._numerics.qr import squared_norms, triangular_factor
from basisfit._plain import storable
from basisfit._types import Floats, Integers
from basisfit.bases.design import Design
from basisfit.summary.summary import Summary


@storable("bordered-summary")
@dataclass(frozen=True, eq=False)
class BorderedSummary(Summary):
    """R = [[B, C], [0, D]], of the local functions of `Design.wide` and then all other columns.

    ``factor`` is D alone. The wide terms' columns have no shift.

    Attributes
    ----------
    band, cross
        B and C.
    columns
        Which columns of [1 | Φ] the border holds, before the targets.
    functions
        The other columns of [1 | Φ], as sums of the local functions.
    """

    band: Band = field(kw_only=True)
    cross: Floats = field(kw_only=True)
    columns: Integers = field(kw_only=True)
    functions: SparseMatrix = field(kw_only=True)

    @staticmethod
    def of(design: Design, rows: LocalRows, border: Floats, rest: Summary) -> BorderedSummary:
        """Of the rows [rows | border], and more that reach only the border and have ``rest``."""
        assert design.wide is not None
        band, cross, left = Band.reduce(rows, border, design.wide.size, design.wide.length)
        corner = triangular_factor(np.vstack([rest.factor, left]))
        return BorderedSummary.assemble(design, band, cross, replace(rest, factor=corner))

    @staticmethod
    def assemble(design: Design, band: Band, cross: Floats, corner: Summary) -> BorderedSummary:
        """Put B and C above the summary of what they leave of the border."""
        assert design.wide is not None
        columns, shift = design.border[1], np.zeros(design.size + corner.outputs)
        shift[columns[1:] - 1], shift[design.size :] = corner.design_shift, corner.target_shift
        return BorderedSummary(
            corner.factor,
            shift,
            corner.outputs,
            corner.count,
            corner.log_weight,
            band=band,
            cross=cross,
            columns=columns,
            functions=SparseMatrix.of(design.wide.functions),
        )

    @property
    def width(self) -> int:
        return 1 + len(self.shift) - self.outputs

    @property
    def corner(self) -> Summary:
        """D, as the summary of what the local functions leave of the border's columns."""
        shift = self.shift[self._places[1:] - 1]
        return Summary(self.factor, shift, self.outputs, self.count, self.log_weight)

    @cached_property
    def _places(self) -> Integers:
        """Which columns of [1 | Φ | T] the border holds."""
        return np.r_[self.columns, self.width + np.arange(self.outputs)]

    @cached_property
    def dense(self) -> Summary:
        require_dense_size(self.width - 1)
        whole = np.zeros((self.band.size + len(self.factor), self.width + self.outputs), order="F")
        whole[: self.band.size, : self.width] = (self.band.matrix @ self.functions.matrix).toarray()
        whole[:, self._places] = np.vstack([self.cross, self.factor])
        factor = triangular_factor(whole)
        return Summary(factor, self.shift, self.outputs, self.count, self.log_weight)

    @cached_property
    def total_weight(self) -> float:
        return float(squared_norms(self.cross[:, 0]) + self.factor[0, 0] ** 2)

    @cached_property
    def offsets(self) -> Floats:
        sums, constant = np.zeros(self.width + self.outputs), self.cross[:, 0]
        sums[: self.width] = constant @ self.band.matrix @ self.functions.matrix
        sums[self._places] = constant @ self.cross + self.factor[0, 0] * self.factor[0]
        return sums[1:] / self.total_weight

    @cached_property
    def _about_mean(self) -> Floats:
        squares, means = np.zeros(self.width + self.outputs), np.r_[1, self.offsets]
        local = (self.band.matrix @ self.functions.matrix).power(2).sum(0)
        squares[: self.width] = np.maximum(local - self.total_weight * means[: self.width] ** 2, 0)
        squares[self._places] = sum(
            squared_norms(part - np.outer(part[:, 0], means[self._places]))
            for part in (self.cross, self.factor)
        )
        return squares[1:]

    def sums_of_squares(self, centred: bool) -> Floats:
        if centred:
            return self._about_mean
        return self._about_mean + self.total_weight * (self.offsets + self.shift) ** 2

    @property
    def is_sound(self) -> bool:
        parts = (self.band.values, self.cross, self.functions.values)
        agree = self.functions.matrix.shape == (self.band.size, self.width)
        agree &= self.band.bandwidth <= self.band.length <= self.band.size
        agree &= bool(((self.columns >= 0) & (self.columns < self.width)).all())
        agree &= self.cross.shape == (self.band.size, len(self._places))
        return agree and self.corner.is_sound and all(np.isfinite(part).all() for part in parts)

    def expressed(self, expression: Floats) -> Summary:
        return self.dense.expressed(expression)

    def image(self, weights: Floats) -> Floats:
        own, size = weights[self.columns], len(self.columns)
        local = self.band.matrix @ (self.functions.matrix @ weights)
        return np.vstack([local + self.cross[:, :size] @ own, self.factor[:, :size] @ own])

    def residual_factor(self, weights: Floats) -> Floats:
        targets = [part[:, len(self.columns) :] for part in (self.cross, self.factor)]
        return np.vstack(targets) - self.image(weights)

    def reshifted(self, shift: Floats) -> Summary:
        if np.array_equal(shift, self.shift):
            return self
        change = np.r_[0, self.shift - shift]
        if np.delete(change, self._places).any():
            return self.dense.reshifted(shift)
        cross, factor = (
            part + np.outer(part[:, 0], change[self._places]) for part in (self.cross, self.factor)
        )
        return replace(self, factor=factor, cross=cross, shift=shift)

    def _stacked(self, other: Summary) -> Summary:
        if not isinstance(other, BorderedSummary):
            return self.dense._stacked(other)
        rows = LocalRows.stacked([self.band.rows, other.band.rows])
        border = np.vstack([self.cross, other.cross])
        band, cross, left = Band.reduce(rows, border, self.band.size, self.band.length)
        factor = triangular_factor(np.vstack([self.factor, other.factor, left]))
        return replace(self, factor=factor, band=band, cross=cross)
