"""The least and greatest value of each column, at the speed of memory."""

import numpy as np

from basisfit._numerics.kernel import kernel, uniform, worth_compiling
from basisfit._numerics.threads import blocks, ordered_map
from basisfit._types import Floats

# 1 MB, which a core's L2 cache keeps between the search for minima and that for maxima.
_CACHED_CELLS = 1 << 17
# Scanned in some microseconds, so that the fixed cost of each call is what counts.
_FEW_CELLS = 1 << 13
# 32 MB takes some milliseconds to scan, far longer than it takes to hand a thread the task.
_TASK_CELLS = 1 << 22
# A row this long hides the fixed cost that NumPy pays for each row of a reduction.
_FOLDED_WIDTH = 1024
# Narrower rows are viewed several as one, for the compiled loop to vectorise.
_VECTORISED_WIDTH = 128


def range_of(column: Floats) -> tuple[float, float]:
    """The least and greatest value; NaN if it holds one."""
    if len(column) <= _FEW_CELLS:
        return column.item(column.argmin()), column.item(column.argmax())
    (low,), (high,) = column_ranges(column[:, None]).tolist()
    return low, high


def column_ranges(matrix: Floats) -> Floats:
    """Minima in row 0 and maxima in row 1; NaN for a column that holds one."""
    if matrix.size <= _FEW_CELLS:
        return np.array([matrix.min(0), matrix.max(0)])
    tasks = blocks(len(matrix), max(_TASK_CELLS // matrix.shape[1], 1))
    is_large = matrix.flags.c_contiguous and worth_compiling(matrix.size // 10)
    scan = _by_rows if is_large else _by_blocks
    return _overall(list(ordered_map(lambda task: scan(matrix[task]), tasks)))


def _by_rows(matrix: Floats) -> Floats:
    width = matrix.shape[1]
    fold = max(_VECTORISED_WIDTH // width, 1)
    whole = len(matrix) - len(matrix) % fold
    ranges = np.tile(matrix[0], (2, fold))
    _widen(uniform(matrix[:whole]).reshape(-1, fold * width), *ranges)
    extremes = np.vstack([ranges.reshape(-1, width), matrix[whole:]])
    return np.array([extremes.min(0), extremes.max(0)])


@kernel
def _widen(matrix: Floats, lowest: Floats, highest: Floats) -> None:
    """Reads four stretches side by side, which memory delivers much faster than one."""
    quarter, last, has_nan = (len(matrix) + 3) // 4, len(matrix) - 1, False
    for i in range(quarter):
        a, b = matrix[i], matrix[min(i + quarter, last)]
        c, d = matrix[min(i + 2 * quarter, last)], matrix[min(i + 3 * quarter, last)]
        for j in range(len(a)):
            low, high = lowest[j], highest[j]
            for value in (a[j], b[j], c[j], d[j]):
                low, high = value if value < low else low, value if value > high else high
                has_nan |= value != value
            lowest[j], highest[j] = low, high
    for i in range(len(matrix) if has_nan else 0):
        for j in range(len(lowest)):
            if matrix[i, j] != matrix[i, j]:
                lowest[j] = highest[j] = np.nan


def _by_blocks(matrix: Floats) -> Floats:
    width = matrix.shape[1]
    # NumPy reduces a narrow row-major array slowly, so several rows are viewed as one.
    fold = max(_FOLDED_WIDTH // width, 1) if matrix.flags.c_contiguous and width > 1 else 1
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
