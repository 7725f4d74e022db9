"""A peak too narrow for the basis, whose rows would pass for outliers or for correlated noise."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from basisfit._types import Floats
from basisfit.analysis.checks.axes import Axis
from basisfit.analysis.checks.correlation import Chain, is_independent
from basisfit.analysis.checks.curve import LEAST_SHARE
from basisfit.analysis.checks.fault import Fault, missed_detail
from basisfit.analysis.checks.span import typical

_NARROWEST = 4  # rows: by judgement, fewer are outliers
_CLEAR = 2.5  # in sd of the noise: one row in eighty is this far by chance
_SURROUNDINGS = 30  # rows on either side: enough to show how wild the noise is just there


def peak(axis: Axis, values: Floats, log_level: float) -> Fault | None:
    """A run of rows far to one side, where the rows about it are seldom far and are independent."""
    order = axis.order
    series = values[order]
    windows = sliding_window_view(series, _NARROWEST)
    heights = np.maximum(windows.min(1), -windows.max(1))
    top = int(heights.argmax())
    series = series * np.sign(series[top])
    noise = typical(np.diff(series)) / math.sqrt(2)
    limit = max(_CLEAR * noise, heights[top] / 3)
    if heights[top] <= limit:
        return None
    low = np.flatnonzero(np.r_[True, series <= limit, True]) - 1
    start, stop = low[low < top].max() + 1, low[low > top].min()
    length, reach = stop - start, max(_SURROUNDINGS, 2 * (stop - start))
    about = np.r_[series[max(start - reach, 0) : start], series[stop : stop + reach]]
    chance = (np.sum(about > limit) + np.sum(about < -limit) / 2 + 1) / (len(about) + 2)
    share = series[start:stop] @ series[start:stop] / (series @ series)
    if (
        (length - 1) * math.log(chance) + math.log(len(series)) > log_level
        or share < LEAST_SHARE
        or len(np.unique(axis.values[order[start:stop]])) < _NARROWEST
    ):
        return None
    elsewhere = np.ones(len(values), dtype=bool)
    elsewhere[order[max(start - length - 2, 0) : stop + length]] = False
    if not is_independent(Chain(axis, order[:-1], order[1:]), values, elsewhere):
        return None
    row = order[start + series[start:stop].argmax()]
    return missed_detail(
        axis,
        f"the curve misses a {'peak' if values[row] > 0 else 'dip'} {axis.near(row)}, where "
        f"{length} rows in a run hold {share:.0%} of the squared error",
    )
