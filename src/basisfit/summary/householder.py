"""The general way to a summary: Householder QR, a block of rows at a time.

It suits every basis, compiles nothing, and is backward stable.
"""

from functools import reduce

import numpy as np

from basisfit._numerics.qr import merge_factors, triangular_factor
from basisfit._numerics.threads import blocks, ordered_map
from basisfit._types import Floats
from basisfit.bases.design import BLOCKS_PER_TASK, Design, block_length
from basisfit.rows.rows import Rows
from basisfit.summary.summary import Summary

_SHIFT_ROWS = 256  # their mean is within about σ/16 of the true one, which is near enough


def typical_values(design: Design, rows: Rows) -> Floats:
    """A shift for each column of Φ and T: the mean of a few rows from all over."""
    if len(rows) == 0:
        return np.zeros(design.size + rows.targets.shape[1])
    step = -(-len(rows) // _SHIFT_ROWS)
    few = rows.take(np.arange(0, len(rows), step)) if step > 1 else rows
    return _mean(np.concatenate([design.evaluate(few.batch)[:, 1:], few.targets], axis=1), few)


def _mean(values: Floats, rows: Rows) -> Floats:
    """Measured from one of the rows, a constant column's mean is that constant exactly."""
    if (weights := rows.precisions) is None:
        return values[0] + np.add.reduce(values - values[0]) / len(values)
    anchor = values[weights.argmax()]
    return anchor + (weights / weights.sum()) @ (values - anchor)


def fill_block(design: Design, rows: Rows, shift: Floats, out: Floats) -> None:
    """Write [1 | Φ − shift | T − shift] into ``out``."""
    out[:, 0] = 1
    design.fill(rows.batch, shift, out[:, 1 : 1 + design.size])
    # Transposed, so that where the layouts differ NumPy's inner loop runs along the rows.
    np.subtract(rows.targets.T, shift[design.size :, None], out=out[:, 1 + design.size :].T)


def by_householder(design: Design, rows: Rows) -> Summary:
    """Summarise rows in memory."""
    factor, shift = (_at_once if 0 < len(rows) <= _SHIFT_ROWS else _in_blocks)(design, rows)
    return Summary(factor, shift, rows.targets.shape[1], rows.count, rows.log_weight)


def _at_once(design: Design, rows: Rows) -> tuple[Floats, Floats]:
    """Where every row has a part in the shift, the basis need be evaluated only once."""
    block = _block(design, rows, np.zeros(design.size + rows.targets.shape[1]))
    shift = _mean(block[:, 1:], rows)
    block[:, 1:] -= shift
    return _factor(block, rows), shift


def _in_blocks(design: Design, rows: Rows) -> tuple[Floats, Floats]:
    shift = typical_values(design, rows)
    width = 1 + len(shift)
    pieces = blocks(len(rows), max(block_length(width), min(4 * width, 2**23 // width)))

    def task_factor(task: slice) -> Floats:
        parts = map(rows.take, pieces[task])
        return reduce(merge_factors, (_factor(_block(design, p, shift), p) for p in parts))

    factors = ordered_map(task_factor, blocks(len(pieces), BLOCKS_PER_TASK))
    return reduce(merge_factors, factors) if pieces else np.zeros((width, width)), shift


def _block(design: Design, rows: Rows, shift: Floats) -> Floats:
    block = np.empty((len(rows), 1 + len(shift)), order="F")
    fill_block(design, rows, shift, block)
    return block


def _factor(block: Floats, rows: Rows) -> Floats:
    if (precisions := rows.precisions) is not None:
        block *= np.sqrt(precisions)[:, None]
    return triangular_factor(block)
