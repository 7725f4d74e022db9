"""A QR factorisation of the columns in use, updated as they come and go."""

import copy
import math

import numpy as np
from scipy.linalg import blas, lapack

from basisfit._types import EPSILON, Floats, Integers
from basisfit.solvers.sparse.path import column_norms

# A column with a smaller share of its length outside the span of others depends on them.
DEPENDENT = 16 * EPSILON
# OpenBLAS hands a larger rank-one update to threads, which cost more than they save.
BLOCK_ENTRIES = 8192


class Support:
    """Qᵀ[A | b], with Q orthogonal and such that the chosen columns form a triangle R.

    Q itself is never needed. The first `size` rows are coordinates in the span of the chosen
    columns, and the other rows hold what those columns cannot explain.
    """

    def __init__(self, design: Floats, target: Floats, columns: Integers | None = None) -> None:
        """Start from no columns, or from `columns`, which must be independent."""
        rows, width = design.shape
        self.norms = column_norms(design)
        self.rotated = np.empty((rows, width + 1))
        self.rotated[:, :-1], self.rotated[:, -1] = design, target
        self.size = 0
        self._columns = np.zeros(width, dtype=np.intp)
        self._triangle = np.zeros((min(rows, width),) * 2, order="F")
        if columns is not None and len(columns):
            self._factorise(columns)

    def _factorise(self, columns: Integers) -> None:
        size, work = len(columns), 64 * self.rotated.shape[1]
        packed, scales, _, _ = lapack.dgeqrf(self.rotated[:, columns], lwork=work)
        self.rotated[:] = lapack.dormqr("L", "T", packed, scales, self.rotated, work)[0]
        self.rotated[:, columns] = triangle = np.triu(packed)
        self._triangle[:size, :size] = triangle[:size]
        self._columns[:size], self.size = columns, size

    def copy(self) -> "Support":
        twin = copy.copy(self)
        twin.rotated, twin._columns = self.rotated.copy(), self._columns.copy()
        twin._triangle = self._triangle.copy(order="F")
        return twin

    @property
    def columns(self) -> Integers:
        """The chosen columns, in the order of R. This is a view, which updates overwrite."""
        return self._columns[: self.size]

    @property
    def design(self) -> Floats:
        return self.rotated[:, :-1]

    @property
    def target(self) -> Floats:
        return self.rotated[:, -1]

    def solve(self, right: Floats, transposed: bool = False) -> Floats:
        """R⁻¹·right, or R⁻ᵀ·right."""
        if not self.size:
            return right.copy()
        return lapack.dtrtrs(self._triangle[:, : self.size], right, 0, transposed)[0]

    def inverse(self) -> Floats:
        """R⁻¹."""
        triangle = np.triu(self._triangle[: self.size, : self.size])
        return lapack.dtrtri(triangle)[0] if self.size else triangle

    def tilted_fit(self, slopes: Floats) -> tuple[Floats, Floats]:
        """The w on the chosen columns that minimises ‖b − Aw‖²/2 + slopes·w, and Qᵀ(b − Aw).

        The residual does not come from w, so it stays accurate when large weights cancel.
        """
        residual = self.rotated[:, -1].copy()
        tilt = self.solve(slopes, True)
        weights = self.solve(residual[: self.size] - tilt)
        residual[: self.size] = tilt
        return weights, residual

    def add(self, column: int) -> bool:
        """Append a column by one Householder reflection, unless it depends on the others."""
        size = self.size
        below = self.rotated[size:]
        normal = below[:, column].copy()
        length = math.sqrt(normal.dot(normal))
        if length <= DEPENDENT * self.norms[column]:
            return False
        # Pivoting on the largest entry keeps a heavy ridge row from swamping the data rows.
        pivot = blas.idamax(normal)
        if pivot:
            blas.dswap(below[0], below[pivot])
            normal[0], normal[pivot] = normal[pivot], normal[0]
        diagonal = -math.copysign(length, normal[0])
        normal[0] -= diagonal
        scale, overlaps = 1 / (diagonal * normal.item(0)), normal.dot(below)
        height = max(1, BLOCK_ENTRIES // len(overlaps))
        for top in range(0, len(normal), height):
            block = below[top : top + height].T
            blas.dger(scale, overlaps, normal[top : top + height], 1, 1, block, True, True, True)
        below[:, column] = 0.0
        below[0, column] = diagonal
        self._triangle[: size + 1, size] = self.rotated[: size + 1, column]
        self._columns[size] = column
        self.size += 1
        return True

    def drop(self, position: int) -> None:
        """Remove `columns[position]`, and restore the triangle by Givens rotations."""
        self.size = size = self.size - 1
        self._columns[position:size] = self._columns[position + 1 : size + 1]
        later = self._columns[position:size]
        width = self.rotated.shape[1]
        flat = self.rotated.reshape(-1)
        for row, column in enumerate(later.tolist(), position):
            upper, lower = row * width, (row + 1) * width
            x, y = flat.item(upper + column), flat.item(lower + column)
            length = math.hypot(x, y)
            blas.drot(flat, flat, x / length, y / length, width, upper, 1, lower, 1, True, True)
            flat[lower + column] = 0.0
        self._triangle[:size, position:size] = self.rotated[:size, later]

    def move_until_zero(self, weights: Floats, step: Floats) -> float:
        """Move `weights` along `step` until one reaches zero, and drop that one.

        `weights` has an entry for every column, and `step` for every chosen column. Returns the
        multiple of `step` taken, or infinity, with nothing changed, if no weight shrinks.
        """
        current = weights[self.columns]
        shrinking = np.flatnonzero(np.sign(current) * step < 0)
        if not len(shrinking):
            return math.inf
        lengths = -current[shrinking] / step[shrinking]
        length = float(lengths.min())
        moved = current + length * step
        moved[shrinking[lengths.argmin()]] = 0.0
        spent = np.flatnonzero(np.sign(current) * moved < 0)
        moved[spent] = 0.0
        weights[self.columns] = moved
        for position in np.flatnonzero((moved == 0) & (current != 0))[::-1]:
            self.drop(int(position))
        return length
