"""Rows that are zero but for a few neighbouring columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array, csr_array

from basisfit._plain import storable
from basisfit._types import Floats, Integers

# Rows that multiply the weights. They are sparse where most weights belong to other rows' levels.
Functionals = Floats | csr_array


@dataclass(frozen=True, eq=False)
class LocalRows:
    """Row i holds ``values[i]`` from column ``starts[i]`` on, and zeros elsewhere."""

    starts: Integers
    values: Floats

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def bandwidth(self) -> int:
        """How many neighbouring columns a row may fill."""
        return self.values.shape[1]

    @property
    def columns(self) -> Integers:
        """The column of each of ``values``."""
        return self.starts[:, None] + np.arange(self.bandwidth)

    @staticmethod
    def stacked(parts: Sequence[LocalRows]) -> LocalRows:
        """The rows of all the parts, which have one bandwidth."""
        starts = np.concatenate([part.starts for part in parts])
        return LocalRows(starts, np.concatenate([part.values for part in parts]))

    def scaled(self, factors: Floats | float) -> LocalRows:
        """Each row times its factor."""
        return LocalRows(self.starts, self.values * np.reshape(factors, (-1, 1)))

    def matrix(self, size: int) -> csr_array:
        """As a sparse matrix of ``size`` columns."""
        return sparse_rows(self.columns, self.values, size)

    def windowed(self, bandwidth: int, length: int) -> LocalRows:
        """The same rows in windows of ``bandwidth`` that stay within runs of ``length`` columns.

        Whatever a row holds past the end of its run must be zero.
        """
        overhang = np.maximum(self.starts % length + bandwidth - length, 0)
        values = np.zeros((len(self), 2 * bandwidth))
        places = overhang[:, None] + np.arange(self.bandwidth)
        np.put_along_axis(values, places, self.values, axis=1)
        return LocalRows(self.starts - overhang, values[:, :bandwidth].copy())


def in_full(matrix: Floats | csr_array) -> Floats:
    """The matrix with its zeros, if it was sparse."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def sparse_rows(columns: Integers, values: Floats, size: int) -> csr_array:
    """The matrix of ``size`` columns whose row i holds ``values[i]`` at ``columns[i]``."""
    ends = np.arange(len(values) + 1) * values.shape[1]
    return csr_array((values.ravel(), columns.ravel(), ends), shape=(len(values), size))


def triangularise(
    groups: Integers, count: int, local: Floats, border: Floats
) -> tuple[Floats, Floats]:
    """The QR of each group's rows of ``local``, all at once, by modified Gram–Schmidt.

    Returns each of the ``count`` groups' triangle and the rows of Qᵀ · ``border`` beside it, and
    overwrites ``border`` with what the local columns do not explain.
    """
    rows, width = local.shape
    local, ends = local.copy(), np.arange(rows + 1)
    triangles, cross = np.zeros((count, width, width)), np.empty((count, width, border.shape[1]))
    for j in range(width):
        triangles[:, j, j] = norms = np.sqrt(np.bincount(groups, local[:, j] ** 2, count))
        unit = local[:, j] / np.where(norms > 0, norms, 1)[groups]
        projection = csc_array((unit, groups, ends), shape=(count, rows))
        for rest, coefficients in (
            (local[:, j + 1 :], triangles[:, j, j + 1 :]),
            (border, cross[:, j]),
        ):
            coefficients[:] = projection @ rest
            rest -= projection.T @ coefficients
    return triangles, cross


@storable("sparse-matrix")
@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """A matrix in the form that a model file holds: the place and value of each entry."""

    shape: tuple[int, int]
    rows: Integers
    columns: Integers
    values: Floats

    @staticmethod
    def of(matrix: csr_array) -> SparseMatrix:
        """The entries of a sparse matrix."""
        entries = matrix.tocoo()
        return SparseMatrix(entries.shape, entries.row, entries.col, entries.data)

    @cached_property
    def matrix(self) -> csr_array:
        """The form to compute with."""
        return csr_array((self.values, (self.rows, self.columns)), self.shape)


def stored(matrix: Floats | csr_array) -> Floats | SparseMatrix:
    """A matrix in the form that a model file holds."""
    return matrix if isinstance(matrix, np.ndarray) else SparseMatrix.of(matrix)
