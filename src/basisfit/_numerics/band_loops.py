"""Compiled loops for a band so long that its panels would spend their time in Python."""

import math

import numpy as np

from basisfit._numerics.kernel import kernel, worth_compiling
from basisfit._types import Floats, Integers

# A search solves a band a hundred times, so each of its columns repays as much as this many rows.
_ROWS_PER_COLUMN = 20


def is_long(size: int) -> bool:
    """Whether a band of so many columns should take the compiled path."""
    return worth_compiling(_ROWS_PER_COLUMN * size)


@kernel
def rotate_in(starts: Integers, rows: Floats, bandwidth: int, factor: Floats) -> None:
    """Givens' QR of rows in order of their ``starts``, each a window followed by a border.

    ``factor`` starts at zero and has the same layout. The rows keep what is left of their borders.
    """
    width = rows.shape[1]
    for i in range(len(starts)):
        for j in range(min(bandwidth, len(factor) - starts[i])):
            place, entry = starts[i] + j, rows[i, j]
            if entry == 0:
                continue
            pivot = factor[place, 0]
            norm = math.sqrt(pivot * pivot + entry * entry)
            if not 1e-150 < norm < 1e150:
                norm = math.hypot(pivot, entry)
            cosine, sine = pivot / norm, entry / norm
            for k in range(j, width):
                column = k - j if k < bandwidth else k
                kept, new = factor[place, column], rows[i, k]
                factor[place, column] = cosine * kept + sine * new
                rows[i, k] = cosine * new - sine * kept


@kernel
def fill_roots(diagonals: Floats, roots: Floats) -> None:
    """For each column, a root of (BᵀB)⁻¹ on the window that starts there. They start at zero."""
    size, bandwidth = diagonals.shape
    later = np.zeros((bandwidth, bandwidth))
    for i in range(size - 1, -1, -1):
        roots[i, 0, 0] = 1 / diagonals[i, 0]
        for j in range(1, bandwidth):
            for k in range(1, bandwidth):
                roots[i, j, k] = later[j - 1, k - 1]
                roots[i, 0, k] -= diagonals[i, j] * later[j - 1, k - 1] / diagonals[i, 0]
        for j in range(bandwidth):
            for k in range(bandwidth):
                later[j, k] = roots[i, j, k]
        # Columns are rotated until it is lower triangular, so that the last can go with its row.
        for j in range(bandwidth - 1):
            for k in range(j + 1, bandwidth):
                if later[j, k] != 0:
                    norm = math.hypot(later[j, j], later[j, k])
                    cosine, sine = later[j, j] / norm, later[j, k] / norm
                    for row in range(j, bandwidth - 1):
                        kept, other = later[row, j], later[row, k]
                        later[row, j] = cosine * kept + sine * other
                        later[row, k] = cosine * other - sine * kept


@kernel
def window_variances(
    ends: Integers, columns: Integers, values: Floats, roots: Floats, variances: Floats
) -> None:
    """From `fill_roots`, for the rows of a CSR matrix; −1 for a row that no window holds."""
    bandwidth = roots.shape[1]
    for row in range(len(variances)):
        first, last = len(roots), -1
        for entry in range(ends[row], ends[row + 1]):
            first, last = min(first, columns[entry]), max(last, columns[entry])
        variances[row] = 0 if last - first < bandwidth else -1
        for k in range(bandwidth if variances[row] == 0 else 0):
            total = 0.0
            for entry in range(ends[row], ends[row + 1]):
                total += values[entry] * roots[first, columns[entry] - first, k]
            variances[row] += total * total
