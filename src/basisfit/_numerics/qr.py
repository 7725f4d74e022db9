"""Triangular factors: the one operation behind summaries, their merging and their solution."""

import numpy as np
from scipy.linalg import lapack

from basisfit._types import Floats


def triangular_factor(matrix: Floats) -> Floats:
    """The square R of ``matrix = QR``, with a non-negative diagonal. May overwrite ``matrix``."""
    rows, columns = matrix.shape
    factor = np.zeros((columns, columns))
    if matrix.size:
        packed = lapack.dgeqrf(matrix, lwork=64 * columns, overwrite_a=True)[0]
        places = np.arange(columns)  # R lies above LAPACK's reflectors
        is_upper = places[:rows, None] <= places
        np.copyto(factor[:rows], _signed(packed[:columns]), where=is_upper)
    return factor


def merge_factors(first: Floats, second: Floats) -> Floats:
    """The R of one triangular factor stacked on another."""
    size = len(first)
    return _signed(lapack.dtpqrt(size, min(size, 16 if size < 256 else 32), first, second)[0])


def _signed(factor: Floats) -> Floats:
    """With each row's sign set by its diagonal."""
    return np.multiply(factor, np.copysign(1.0, factor.diagonal())[:, None], order="C")


def invert_triangular(factor: Floats) -> Floats:
    """The inverse of a non-singular upper triangular matrix."""
    return lapack.dtrtri(factor)[0] if factor.size else factor


def squared_norms(matrix: Floats) -> Floats:
    """The sum of squares down each column."""
    return np.einsum("i...,i...->...", matrix, matrix)


def times(matrix: Floats, stack: Floats) -> Floats:
    """``matrix @ stack`` in one product, where NumPy would make one for each matrix of a stack."""
    if stack.ndim == 2:
        return matrix @ stack
    return np.tensordot(stack, matrix, (1, 1)).swapaxes(1, 2)
