"""Upper triangular factors with a few bands, whose every operation is linear in their size.

The columns fall into runs of one length that no row straddles: a run for each level of a
category, say. Where a row may fill its whole run, the factor is block diagonal and the runs are
worked on side by side. Otherwise the windows of the rows overlap, and LAPACK takes a panel of
columns at a time, or a compiled loop one. No step squares the condition number.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from basisfit._numerics.band_loops import fill_roots, is_long, rotate_in, window_variances
from basisfit._numerics.kernel import uniform
from basisfit._numerics.local_rows import LocalRows, triangularise
from basisfit._numerics.qr import squared_norms, triangular_factor
from basisfit._numerics.threads import blocks
from basisfit._plain import storable
from basisfit._types import Floats

# Columns to a LAPACK call: fewer spend the time in Python, and more on the zeros outside the band.
_PANEL = 32
# Dense temporaries are kept to about this many numbers, 8 MB.
_CELLS = 1 << 20
# Up to this many columns in a window and its border, rotations beat LAPACK's panels.
_WIDEST_ROTATED = 24


@dataclass(frozen=True, eq=False)
class Band(ABC):
    """The triangular B, as `LocalRows` whose windows are pulled back inside runs of ``length``."""

    values: Floats
    length: int

    @staticmethod
    def reduce(
        rows: LocalRows, border: Floats, size: int, length: int
    ) -> tuple[Band, Floats, Floats]:
        """B, C and E such that [[B, C], [0, E]] has the Gram matrix of [rows | border].

        May overwrite ``border``.
        """
        kind = BlockDiagonal if rows.bandwidth == length else Staircase
        return kind._reduce(rows, border, size, length)

    @staticmethod
    def of(values: Floats, length: int) -> Band:
        """The band with these windows."""
        return (BlockDiagonal if values.shape[1] == length else Staircase)(values, length)

    @property
    def size(self) -> int:
        """The number of rows, and of columns."""
        return len(self.values)

    @property
    def bandwidth(self) -> int:
        """The number of diagonals, the main one included."""
        return self.values.shape[1]

    @cached_property
    def rows(self) -> LocalRows:
        """Each row, with the column at which its window starts."""
        places = np.arange(self.size)
        overhang = np.maximum(places % self.length + self.bandwidth - self.length, 0)
        return LocalRows(places - overhang, self.values)

    @cached_property
    def matrix(self) -> csr_array:
        """B as a sparse matrix."""
        return self.rows.matrix(self.size)

    @property
    def pivots(self) -> Floats:
        """The main diagonal."""
        places = np.arange(self.size)
        return self.values[places, places - self.rows.starts]

    @property
    def squared_norms(self) -> Floats:
        """The sum of squares down each column."""
        return self.matrix.power(2).sum(0)

    def with_prior(self, prior: LocalRows, cross: Floats) -> tuple[Band, Floats, Floats]:
        """`reduce` for [[B, cross], [prior, 0]]."""
        border = np.vstack([cross, np.zeros((len(prior), cross.shape[1]))])
        return self._reduce(LocalRows.stacked([self.rows, prior]), border, self.size, self.length)

    def solved_rows(self, rows: csr_array, right: Floats) -> Floats:
        """rows · B⁻¹ · right."""
        return rows @ self.solve(right)

    @staticmethod
    @abstractmethod
    def _reduce(
        rows: LocalRows, border: Floats, size: int, length: int
    ) -> tuple[Band, Floats, Floats]: ...

    @abstractmethod
    def solve(self, right: Floats, transposed: bool = False) -> Floats:
        """B⁻¹ · right, or B⁻ᵀ · right."""

    @abstractmethod
    def variances(self, functionals: csr_array) -> Floats:
        """f (BᵀB)⁻¹ fᵀ for each row f."""


@storable("block-diagonal")
@dataclass(frozen=True, eq=False)
class BlockDiagonal(Band):
    """A full triangle for each run. A border that is sparse stays so."""

    @staticmethod
    def _reduce(
        rows: LocalRows, border: Floats, size: int, length: int
    ) -> tuple[Band, Floats, Floats]:
        triangles, cross = triangularise(rows.starts // length, size // length, rows.values, border)
        band = BlockDiagonal(triangles.reshape(size, length), length)
        return band, cross.reshape(size, border.shape[1]), border

    def with_prior(self, prior: LocalRows, cross: Floats) -> tuple[Band, Floats, Floats]:
        # The rotations are found on an identity, and applied to the wide border once.
        length, count = self.length, self.size // self.length
        band, kept, moved = super().with_prior(prior, np.tile(np.eye(length), (count, 1)))
        runs = np.r_[self.rows.starts, prior.starts] // length
        moved = triangularise(runs, count, moved, moved[:, :0])[0].reshape(self.size, length)
        kept, moved = (BlockDiagonal(part, length).matrix @ cross for part in (kept, moved))
        return band, kept, moved

    @cached_property
    def _inverse(self) -> csr_array:
        triangles = self.values.reshape(-1, self.length, self.length)
        inverse = np.tile(np.eye(self.length), (len(triangles), 1, 1))
        for j in reversed(range(self.length)):
            inverse[:, j] -= np.einsum("ri,rik->rk", triangles[:, j, j + 1 :], inverse[:, j + 1 :])
            inverse[:, j] /= triangles[:, j, j, None]
        return BlockDiagonal(inverse.reshape(self.values.shape), self.length).matrix

    def solve(self, right: Floats, transposed: bool = False) -> Floats:
        return (self._inverse.T if transposed else self._inverse) @ right

    def solved_rows(self, rows: csr_array, right: Floats) -> Floats:
        return (rows @ self._inverse) @ right

    def variances(self, functionals: csr_array) -> Floats:
        return (functionals @ self._inverse).power(2).sum(1)


@storable("staircase")
@dataclass(frozen=True, eq=False)
class Staircase(Band):
    """Runs that are longer than the bandwidth, as for a spline."""

    @staticmethod
    def _reduce(
        rows: LocalRows, border: Floats, size: int, length: int
    ) -> tuple[Band, Floats, Floats]:
        bandwidth, wide = rows.bandwidth, border.shape[1]
        set_aside = border[:0]
        if len(rows) > 2 * bandwidth * size:  # rows that share a window reduce to a triangle
            triangles, cross = triangularise(rows.starts, size, rows.values, border)
            rows = LocalRows(np.arange(size).repeat(bandwidth), triangles.reshape(-1, bandwidth))
            set_aside, border = border, cross.reshape(len(rows), wide)
        is_rotated = is_long(size) and bandwidth + wide <= _WIDEST_ROTATED
        diagonals, cross, corner = (_by_rotations if is_rotated else _by_panels)(rows, border, size)
        values = LocalRows(np.arange(size), diagonals).windowed(bandwidth, length).values
        return Staircase(values, length), cross, np.vstack([set_aside, corner])

    @cached_property
    def _diagonals(self) -> Floats:
        """Entry (i, d) is B[i, i + d]."""
        overhang = np.arange(self.size) - self.rows.starts
        padded = np.pad(self.values, ((0, 0), (0, self.bandwidth)))
        return np.take_along_axis(padded, overhang[:, None] + np.arange(self.bandwidth), axis=1)

    def solve(self, right: Floats, transposed: bool = False) -> Floats:
        if not right.size:
            return right
        # LAPACK's lower band storage of Bᵀ is these same numbers.
        trans = "N" if transposed else "T"
        return lapack.dtbtrs(self._diagonals.T, right, uplo="L", trans=trans)[0]

    @cached_property
    def _is_compiled(self) -> bool:
        return is_long(self.size) and self.bandwidth <= _WIDEST_ROTATED // 4

    @cached_property
    def _panel_roots(self) -> Floats:
        """For each panel, a root of (BᵀB)⁻¹ on its columns and those that its windows reach.

        This is Takahashi's recurrence for the band of the inverse, from the last panel back. It
        is run on square roots, or a stiff penalty's differences would cancel to nothing.
        """
        if self._is_compiled:
            roots = np.zeros((self.size, self.bandwidth, self.bandwidth))
            fill_roots(self._diagonals, roots)
            return roots
        reach, panels = self.bandwidth - 1, -(-self.size // _PANEL)
        padded = np.zeros((panels * _PANEL, self.bandwidth))
        padded[: self.size], padded[self.size :, 0] = self._diagonals, 1
        diagonals = padded.reshape(panels, _PANEL, self.bandwidth)
        roots = np.tile(np.eye(_PANEL + reach), (panels, 1, 1))
        for j in reversed(range(_PANEL)):
            later = roots[:, j + 1 : j + self.bandwidth]
            roots[:, j] -= np.einsum("pd,pdk->pk", diagonals[:, j, 1:], later)
            roots[:, j] /= diagonals[:, j, :1]
        following, upper = np.eye(reach), np.triu(np.ones((reach, reach)))
        for root in roots[::-1] if reach else ():
            root[:, _PANEL:] = root[:, _PANEL:] @ following
            following = (lapack.dgeqrf(root[:reach].T)[0][:reach] * upper).T
        return roots

    def variances(self, functionals: csr_array) -> Floats:
        if not self._is_compiled:
            return self._by_pieces(functionals)
        variances = np.empty(functionals.shape[0])
        ends, columns = (part.astype(np.intp) for part in (functionals.indptr, functionals.indices))
        window_variances(ends, columns, uniform(functionals.data), self._panel_roots, variances)
        if len(rest := np.flatnonzero(variances < 0)):
            variances[rest] = self._by_pieces(functionals[rest])
        return variances

    def _by_pieces(self, functionals: csr_array) -> Floats:
        # Runs are independent, so a functional's variance is the sum over its piece in each.
        entries = functionals.sorted_indices().tocoo()
        row, column, value = (part[entries.data != 0] for part in (*entries.coords, entries.data))
        begins = np.ones(len(row), dtype=bool)
        begins[1:] = (np.diff(row) != 0) | (np.diff(column // self.length) != 0)
        piece = np.cumsum(begins) - 1
        too_long = np.unique(row[column - column[begins][piece] >= self.bandwidth])

        roots = self._panel_roots
        panel = column[begins][piece] // (roots.shape[1] - self.bandwidth + 1)
        local = ~np.isin(row, too_long)
        places = (piece[local], (column + panel * (self.bandwidth - 1))[local])
        shape = (int(begins.sum()), roots.shape[0] * roots.shape[1])
        pieces, stacked = csr_array((value[local], places), shape), roots.reshape(shape[1], -1)
        by_piece = [
            squared_norms((pieces[some] @ stacked).T) for some in blocks(shape[0], _CELLS // _PANEL)
        ]
        variances = np.zeros(functionals.shape[0])
        np.add.at(variances, row[begins], np.concatenate([[], *by_piece]))
        for some in blocks(len(too_long), max(_CELLS // self.size, 1)):
            dense = functionals[too_long[some]].toarray()
            variances[too_long[some]] = squared_norms(self.solve(dense.T, transposed=True))
        return variances


def _by_rotations(rows: LocalRows, border: Floats, size: int) -> tuple[Floats, Floats, Floats]:
    """As `_by_panels`, a row at a time."""
    order, bandwidth = np.argsort(rows.starts, kind="stable"), rows.bandwidth
    both = np.hstack([rows.values, border]).take(order, axis=0)
    factor = np.zeros((size, both.shape[1]))
    rotate_in(rows.starts[order].astype(np.intp), both, bandwidth, factor)
    corner = triangular_factor(both[:, bandwidth:])
    return factor[:, :bandwidth], factor[:, bandwidth:].copy(), corner


def _by_panels(rows: LocalRows, border: Floats, size: int) -> tuple[Floats, Floats, Floats]:
    """The QR of [rows | border]: the diagonals of B, then C, and the triangle below C.

    Each panel's rows are folded into a triangle that starts empty, so a reflection mixes only
    rows that reach its column, and the band stays exact even where a column is zero.
    """
    reach, wide = rows.bandwidth - 1, border.shape[1]
    span, panels = _PANEL + reach, -(-size // _PANEL)
    order = np.argsort(rows.starts, kind="stable")
    starts = rows.starts[order]
    dense = np.zeros((len(rows), span + wide))
    places = (starts % _PANEL)[:, None] + np.arange(rows.bandwidth)
    np.put_along_axis(dense, places, rows.values[order], axis=1)
    dense[:, span:] = border[order]
    ends = np.searchsorted(starts, np.arange(panels + 1) * _PANEL).tolist()

    finished = np.empty((panels, _PANEL, span + wide))
    triangle = np.zeros((span + wide, span + wide), order="F")
    for panel in range(panels):
        own = dense[ends[panel] : ends[panel + 1]]
        if len(own):
            triangle = lapack.dtpqrt(0, 8, triangle, own, overwrite_a=True)[0]
        finished[panel] = triangle[:_PANEL]
        triangle[:_PANEL] = 0
        triangle[:reach, :reach] = triangle[_PANEL:span, _PANEL:span]
        triangle[:reach, span:] = triangle[_PANEL:span, span:]
        triangle[_PANEL:span] = 0
    along = np.arange(_PANEL)[:, None]
    diagonals = finished[:, along, along + np.arange(rows.bandwidth)].reshape(-1, rows.bandwidth)
    cross = finished[:, :, span:].reshape(panels * _PANEL, wide)
    return diagonals[:size], cross[:size].copy(), triangle[span:, span:]
