"""The least and greatest value of each column, at the speed of memory."""

import numpy as np

from basisfit._numerics.threads import blocks, ordered_map
from basisfit._types import Floats

_CACHED_CELLS = 1 << 17
_TASK_CELLS = 1 << 22
_VECTOR = 1024


def column_ranges(matrix: Floats) -> Floats:
    """Minima in row 0 and maxima in row 1; NaN for a column that holds one."""
    if matrix.size <= _CACHED_CELLS // 16:
        return np.array([matrix.min(0), matrix.max(0)])
    tasks = blocks(len(matrix), max(_TASK_CELLS // matrix.shape[1], 1))
    return _overall(list(ordered_map(lambda task: _by_blocks(matrix[task]), tasks)))


def _by_blocks(matrix: Floats) -> Floats:
    width = matrix.shape[1]
    # NumPy reduces a narrow row-major array slowly, so several rows are viewed as one.
    fold = max(_VECTOR // width, 1) if matrix.flags.c_contiguous and width > 1 else 1
    found = []
    for rows in blocks(len(matrix), max(_CACHED_CELLS // (width * fold), 1) * fold):
        block = matrix[rows]
        if fold > 1 and len(block) % fold == 0:
            block = block.reshape(-1, width * fold)
        lowest, highest = block.min(0).reshape(-1, width), block.max(0).reshape(-1, width)
        found.append(np.array([lowest.min(0), highest.max(0)]))
    return _overall(found)


def _overall(ranges: list[Floats]) -> Floats:
    stacked = np.array(ranges)
    return np.array([stacked[:, 0].min(0), stacked[:, 1].max(0)])
