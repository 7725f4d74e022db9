"""The Gram matrix of any basis, from blocks of rows that stay in cache."""

import math

import numpy as np

from basisfit._numerics.kernel import kernel, uniform, worth_compiling
from basisfit._numerics.lanes import LANES, aligned_zeros
from basisfit._types import Floats
from basisfit.bases.design import Design, block_length
from basisfit.rows.rows import Rows
from basisfit.summary.gram import Gram
from basisfit.summary.householder import fill_block

# This many rows of a tile's seven columns are 28 kB, which stay in the first-level cache.
_STRIP = 512
# A strip of this many columns, 250 kB, stays in the second while all the later ones pass by it.
_PANEL = 60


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
    # Tiles overhang the last column. An odd number of cache lines spreads columns over the cache.
    strip, totals = aligned_zeros(width + 3, _STRIP + LANES), np.zeros((width + 3, width + 3))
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
    """Add the lower triangle of AᵀA, for A = roots · [1 | sides − shift], four columns by three.

    A side that is not ``by_rows`` is transposed. A tile's twelve sums and what they multiply
    just fill sixteen vector registers.
    """
    for start in range(0, len(roots), _STRIP):
        root = roots[start : start + _STRIP]
        count, width = len(root), 1
        for row in range(count):
            strip[0, row] = root[row]
        for side in range(2):
            values, out, origins = sides[side], strip[width:], shift[width - 1 :]
            if by_rows[side]:
                for row in range(count):
                    given, factor = values[start + row], root[row]
                    for j in range(len(given)):
                        out[j, row] = (given[j] - origins[j]) * factor
            else:
                for j in range(len(values)):
                    given, origin = values[j, start:], origins[j]
                    for row in range(count):
                        out[j, row] = (given[row] - origin) * root[row]
            width += values.shape[1] if by_rows[side] else len(values)
        for panel in range(0, width, _PANEL):
            for i in range(panel, width, 4):
                for j in range(panel, min(i + 4, width, panel + _PANEL), 3):
                    ax = ay = az = bx = by = bz = cx = cy = cz = dx = dy = dz = 0.0
                    for row in range(count):
                        x, y, z = strip[j, row], strip[j + 1, row], strip[j + 2, row]
                        a = strip[i, row]
                        ax, ay, az = ax + a * x, ay + a * y, az + a * z
                        b = strip[i + 1, row]
                        bx, by, bz = bx + b * x, by + b * y, bz + b * z
                        c = strip[i + 2, row]
                        cx, cy, cz = cx + c * x, cy + c * y, cz + c * z
                        d = strip[i + 3, row]
                        dx, dy, dz = dx + d * x, dy + d * y, dz + d * z
                    tile = ((ax, ay, az), (bx, by, bz), (cx, cy, cz), (dx, dy, dz))
                    for p in range(4):
                        for q in range(3):
                            totals[i + p, j + q] += tile[p][q]
