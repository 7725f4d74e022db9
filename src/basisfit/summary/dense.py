"""The Gram matrix of any basis, from blocks of rows that stay in cache."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from basisfit._numerics.kernel import kernel, uniform, worth_compiling
from basisfit._numerics.lanes import LANES, TILE, add_tile, aligned_zeros, prefetch
from basisfit._types import Floats, Integers
from basisfit.bases.design import Design, block_length
from basisfit.io.batch import Batch
from basisfit.rows.rows import Rows
from basisfit.summary.gram import Gram
from basisfit.summary.householder import fill_block

# A tile reads up to three cache lines in each row, and so many rows stay in the first-level cache.
_STRIP = 128
# So many columns of a strip, 264 kB, stay in the second-level cache while all the others pass.
_PANEL = 11 * math.lcm(TILE, LANES)


def dense_gram(design: Design, rows: Rows, shift: Floats) -> Gram:
    """Evaluate each block, and add its symmetric product."""
    if _is_large(rows, shift):
        parts = rows.pieces(_STRIP * math.ceil(2 * block_length(1 + len(shift)) / _STRIP))
        blocks = ((design.columns(part.batch), np.arange(len(part)), part) for part in parts)
        matrix = _by_tiles(blocks, shift, prefetching=design.is_plain)
    else:
        matrix = _by_blas(design, rows, shift)
    return Gram(matrix, np.diagonal(matrix).copy())


def gram_in_place(design: Design, shift: Floats, rows: Rows, places: Integers) -> Gram | None:
    """Of the rows at these places, where Φ is the user's array and they need not be copied out."""
    if not (design.is_plain and _is_large(rows, shift)):
        return None
    if (sheet := rows.sheet_of([term.variables[0].key for term in design.terms])) is None:
        return None
    rest = replace(rows, batch=Batch(len(rows), {})).take(places)
    matrix = _by_tiles([(sheet, places, rest)], shift, prefetching=True)
    return Gram(matrix, np.diagonal(matrix).copy(), rest.count, rest.log_weight)


def _is_large(rows: Rows, shift: Floats) -> bool:
    """Tiles spare the copies that BLAS makes, which repays compiling only in a wide or long job."""
    return worth_compiling(rows.batch.total * len(shift) ** 2 // 100**2)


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


def _by_tiles(
    parts: Iterable[tuple[Floats, Integers, Rows]], shift: Floats, prefetching: bool
) -> Floats:
    """A part is a matrix, the places of Φ's rows in it, and their targets and weights.

    ``prefetching`` repays only for a matrix that was not just computed, and so is not in cache.
    """
    width, shift = 1 + len(shift), uniform(shift)
    # Tiles overhang the last column. An odd number of cache lines spreads rows over the cache.
    padded = LANES * (math.ceil((width + TILE) / LANES) | 1)
    strip, totals = aligned_zeros(_STRIP, padded), aligned_zeros(padded, padded)
    for columns, places, part in parts:
        matrices, precisions = (columns, part.targets), part.precisions
        by_rows = tuple(m.strides[1] < m.strides[0] for m in matrices)
        picks = uniform(places), uniform(np.arange(len(part)))
        sides = tuple(uniform(m if own else m.T) for m, own in zip(matrices, by_rows, strict=True))
        roots = np.ones(len(part)) if precisions is None else np.sqrt(precisions)
        _add_products(
            roots, sides, picks, by_rows, prefetching and by_rows[0], shift, strip, totals
        )
    lower = totals[:width, :width]
    return np.where(np.tri(width, dtype=bool), lower, lower.T)


@kernel
def _add_products(
    roots: Floats,
    sides: tuple[Floats, Floats],
    picks: tuple[Integers, Integers],
    by_rows: tuple[bool, bool],
    prefetching: bool,
    shift: Floats,
    strip: Floats,
    totals: Floats,
) -> None:
    """Add the lower triangle of AᵀA, for A = roots · [1 | sides − shift].

    A side's rows are those at its ``picks``. One that is not ``by_rows`` is transposed.
    """
    for start in range(0, len(roots), _STRIP):
        root = roots[start : start + _STRIP]
        count, width = len(root), 1
        for row in range(count):
            strip[row, 0] = root[row]
        for side in range(2):
            values, picked, origins = sides[side], picks[side][start:], shift[width - 1 :]
            if by_rows[side]:
                for row in range(count):
                    given, out, factor = values[picked[row]], strip[row, width:], root[row]
                    for j in range(len(given)):
                        out[j] = (given[j] - origins[j]) * factor
            else:
                for j in range(len(values)):
                    given, column, origin = values[j], strip[:, width + j], origins[j]
                    for row in range(count):
                        column[row] = (given[np.uintp(picked[row])] - origin) * root[row]
            width += values.shape[1] if by_rows[side] else len(values)
        filled, later = strip[:count], picks[0][start + count : start + 2 * count]
        fetched, length = 0, sides[0].shape[1]
        for left in range(0, width, _PANEL):
            for i in range(left, width, TILE):
                for j in range(left, min(i + TILE, width, left + _PANEL), LANES):
                    add_tile(totals, filled, i, j)
                    if prefetching and fetched < len(later):  # the next strip arrives meanwhile
                        for k in range(0, length, LANES):
                            prefetch(sides[0], later[fetched] * length + k)
                        fetched += 1
