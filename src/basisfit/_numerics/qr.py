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
        factor[:rows] = packed[:columns]
    return _upper_part(factor)


def merge_factors(first: Floats, second: Floats) -> Floats:
    """The R of one triangular factor stacked on another."""
    size = len(first)
    return _upper_part(lapack.dtpqrt(size, min(size, 32), first, second)[0])


def _upper_part(packed: Floats) -> Floats:
    """R from beneath LAPACK's reflectors, with each row's sign set by its diagonal."""
    places = np.arange(len(packed))
    factor = np.where(places[:, None] <= places, packed, 0.0)
    factor[factor.diagonal() < 0] *= -1
    return factor


def invert_triangular(factor: Floats) -> Floats:
    """The inverse of a non-singular upper triangular matrix."""
    return lapack.dtrtri(factor)[0] if factor.size else factor


def squared_norms(matrix: Floats) -> Floats:
    """The sum of squares down each column."""
    return np.einsum("i...,i...->...", matrix, matrix)
