"""The Gram matrix of any basis, from blocks of rows that stay in cache."""

import math

import numpy as np

from basisfit._numerics.kernel import kernel, uniform, worth_compiling
from basisfit._numerics.lanes import LANES, TILE, add_tile, aligned_zeros
from basisfit._types import Floats
from basisfit.bases.design import Design, block_length
from basisfit.rows.rows import Rows
from basisfit.summary.gram import Gram
from basisfit.summary.householder import fill_block

# A tile reads up to three cache lines in each row, and so many rows stay in the first-level cache.
_STRIP = 128


def dense_gram(design: Design, rows: Rows, shift: Floats) -> Gram:
    """Evaluate each block, and add its symmetric product."""
    # Tiles spare the copies that BLAS makes, which repays compiling only in a wide or a long job.
    is_large = worth_compiling(rows.batch.total * len(shift) ** 2 // 100**2)
    matrix = (_by_tiles if is_large else _by_blas)(design, rows, shift)
    return Gram(matrix, np.diagonal(matrix).copy())


def _by_blas(design: Design, rows: Rows, shift: Floats) -> Floats:
    width = 1 + len(shift)
    length = block_length(width)
    buffer = np.empty((min(length, len(rows)), width), order="F")
    matrix = np.zeros((width, width))
    for part in rows.pieces(length):
        block = buffer[: len(part)]
        fill_block(design, part, shift, block)
        if (precisions := part.precisions) is not None:
            block *= np.sqrt(precisions)[:, None]
        matrix += block.T @ block
    return matrix


def _by_tiles(design: Design, rows: Rows, shift: Floats) -> Floats:
    width, shift = 1 + len(shift), uniform(shift)
    # Tiles overhang the last column. An odd number of cache lines spreads rows over the cache.
    padded = LANES * (math.ceil((width + TILE) / LANES) | 1)
    strip, totals = aligned_zeros(_STRIP, padded), aligned_zeros(padded, padded)
    for part in rows.pieces(_STRIP * math.ceil(2 * block_length(width) / _STRIP)):
        matrices, precisions = (design.columns(part.batch), part.targets), part.precisions
        by_rows = tuple(m.strides[1] < m.strides[0] for m in matrices)
        sides = tuple(uniform(m if own else m.T) for m, own in zip(matrices, by_rows, strict=True))
        roots = np.ones(len(part)) if precisions is None else np.sqrt(precisions)
        _add_products(roots, sides, by_rows, shift, strip, totals)
    lower = totals[:width, :width]
    return np.where(np.tri(width, dtype=bool), lower, lower.T)


@kernel
def _add_products(
    roots: Floats,
    sides: tuple[Floats, Floats],
    by_rows: tuple[bool, bool],
    shift: Floats,
    strip: Floats,
    totals: Floats,
) -> None:
    """Add the lower triangle of AᵀA, for A = roots · [1 | sides − shift].

    A side that is not ``by_rows`` is transposed.
    """
    for start in range(0, len(roots), _STRIP):
        root = roots[start : start + _STRIP]
        count, width = len(root), 1
        for row in range(count):
            strip[row, 0] = root[row]
        for side in range(2):
            values, origins = sides[side], shift[width - 1 :]
            if by_rows[side]:
                for row in range(count):
                    given, out, factor = values[start + row], strip[row, width:], root[row]
                    for j in range(len(given)):
                        out[j] = (given[j] - origins[j]) * factor
            else:
                for j in range(len(values)):
                    given, column, origin = values[j, start:], strip[:, width + j], origins[j]
                    for row in range(count):
                        column[row] = (given[row] - origin) * root[row]
            width += values.shape[1] if by_rows[side] else len(values)
        filled = strip[:count]
        for i in range(0, width, TILE):
            for j in range(0, min(i + TILE, width), LANES):
                add_tile(totals, filled, i, j)
