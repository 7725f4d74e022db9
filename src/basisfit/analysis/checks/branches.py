"""Targets that lie on several branches: a valley in their histogram at like inputs.

With one mode, flat ones included, no stretch of a histogram is lower than stretches on both
sides of it. The test is of the deepest such valley, in windows of all sizes along each axis.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from basisfit._types import Floats, Integers, Mask
from basisfit.analysis.checks.axes import Axis

_BINS = 24  # by judgement: fine enough for a gap, and a short window still fills them
_VALLEYS = np.array([1, 2, 3, 4, 6, 8, 11, 15, 19])[:, None]  # widths in bins, each ~1.4 the last
_FLANKS = np.array([1, 2, 3, 5, 8, 12])[:, None]  # likewise, up to half of the bins
# A judgement: windows down to a sixteenth of the rows, while they can still show two groups.
_FEWEST_ROWS, _MOST_HALVINGS = 20, 4
_SHALLOWEST = 0.55  # equal Gaussians some 3.2 sd apart dip to this share of their peaks
_LEAST_BRANCH = 0.1  # by judgement, a smaller share of the rows is a matter of outliers
_LEAST_MIXING = 0.6  # branches interleave (1) and a jump does not (0); a little past halfway
# The χ² that one window needs beyond −ln(level). Its valleys overlap, so this is by simulation.
_ALLOWANCE = 6.5
_MOST_TRIED = 12  # bounds the time: valleys are tried from the clearest down


@dataclass(frozen=True)
class Window:
    """Some rows, neighbours along ``axis`` if there is one, and the values to be split."""

    axis: Axis | None
    rows: Integers
    values: Floats


@dataclass(frozen=True)
class Split:
    """Two groups of rows ``gap`` apart, the lower of which holds ``share`` of them."""

    place: str
    gap: float
    share: float


def branches(values: Floats, views: list[tuple[Axis, Floats]], log_level: float) -> Split | None:
    """The clearest split: of all the residuals, or of a window in one of the ``views``."""
    groups: list[tuple[Axis | None, Integers, Floats]] = [
        (None, np.arange(len(values))[None], values),
        *((axis, rows, seen) for axis, seen in views for rows in _windows(axis)),
    ]
    histograms = [_histograms(seen[rows]) for _, rows, seen in groups]
    below, lows, steps = (np.concatenate(parts) for parts in zip(*histograms, strict=True))
    windows = [Window(axis, one, seen) for axis, rows, seen in groups for one in rows]
    rivals = [1 if axis is None else len(rows) * len(views) for axis, rows, _ in groups]
    needed = np.repeat(2 * np.log(rivals), [len(rows) for _, rows, _ in groups])
    place, middle, evidence = _valleys(below)
    margins = evidence - needed[place] - _ALLOWANCE + log_level
    ranked = np.argsort(-margins, kind="stable")[: int((margins > 0).sum())]
    firsts = np.sort(np.unique(place[ranked], return_index=True)[1])
    for valley in ranked[firsts[:_MOST_TRIED]]:
        window = windows[place[valley]]
        upper = window.values > lows[place[valley]] + steps[place[valley]] * middle[valley]
        mixing = min([1.0, *(_mixing(upper, window.rows, axis) for axis, _ in views)])
        # Rows that stay on one side for a while are fewer independent witnesses.
        if mixing > _LEAST_MIXING and margins[valley] > (1 - mixing) * evidence[valley]:
            own, high = window.values[window.rows], upper[window.rows]
            where = f" {window.axis.near(window.rows[len(own) // 2])}" if window.axis else ""
            gap = float(np.median(own[high]) - np.median(own[~high]))
            return Split(where, gap, float(np.mean(~high)))
    return None


def _windows(axis: Axis) -> Iterator[Integers]:
    """Halves, quarters … of the rows in order, each overlapping the next, as rows of an array."""
    count = len(axis.order)
    for halvings in range(1, _MOST_HALVINGS + 1):
        length = count >> halvings
        if length >= _FEWEST_ROWS:
            moves = 3 * (2**halvings - 1)
            starts = np.arange(moves + 1) * (count - length) // moves
            yield axis.order[starts[:, None] + np.arange(length)]


def _histograms(values: Floats) -> tuple[Integers, Floats, Floats]:
    """For each window: the rows below each edge and in all, the first edge, and the bins' width."""
    ordered, (windows, length) = np.sort(values, axis=1), values.shape
    low, high = ordered[:, length // 30], ordered[:, -1 - length // 30]
    step = np.maximum(high - low, 1e-12) / _BINS * (1 + 1e-9)
    bins = np.clip((ordered - low[:, None]) / step[:, None] + 1, 0, _BINS + 1).astype(int)
    bins += (_BINS + 2) * np.arange(windows)[:, None]
    counts = np.bincount(bins.ravel(), minlength=(_BINS + 2) * windows)
    return np.cumsum(counts.reshape(windows, -1), axis=1), low, step


def _valleys(below: Integers) -> tuple[Integers, Floats, Floats]:
    """Each valley's window and middle, and the χ² by which it is under its lower flank."""
    starts, lengths = np.arange(_BINS), below[:, -1:, None]
    ends = np.minimum(starts + _VALLEYS, _BINS)
    under, over = below[:, None, :_BINS], lengths - below[:, ends]
    # A smaller group is a matter of outliers.
    peopled = np.minimum(under, over) >= _LEAST_BRANCH * lengths + 0.6 * np.sqrt(lengths)
    sparse = (lengths - under - over) * _BINS < lengths * (ends - starts)
    window, width, start = np.nonzero(peopled & sparse & (ends < _BINS) & (starts > 0))
    end = ends[width, start]
    valley = below[window, end] - below[window, start]
    left, right = np.maximum(start - _FLANKS, 0), np.minimum(end + _FLANKS, _BINS)
    evidence = np.minimum(
        _contrast(below[window, start] - below[window, left], start - left, valley, end - start),
        _contrast(below[window, right] - below[window, end], right - end, valley, end - start),
    )
    return window, (start + end) / 2, evidence


def _contrast(
    flank: Integers, flank_bins: Integers, valley: Integers, valley_bins: Integers
) -> Floats:
    """The largest binomial deviance of a flank against the valley, if that is clearly lower."""
    high, low = flank / flank_bins, valley / valley_bins
    level = (flank + valley + 1e-12) / (flank_bins + valley_bins)
    deviance = flank * np.log(high / level + 1e-12) + valley * np.log(low / level + 1e-12)
    return 2 * (deviance * (low < _SHALLOWEST * high)).max(axis=0)


def _mixing(upper: Mask, rows: Integers, axis: Axis) -> float:
    """How often neighbours change sides, against chance. Near 0, it is one curve that jumps."""
    inside = np.zeros(len(upper), dtype=bool)
    inside[rows] = True
    sides = upper[axis.order[inside[axis.order]]]
    by_chance = 2 * sides.mean() * (1 - sides.mean())
    return float(np.mean(sides[1:] != sides[:-1]) / by_chance)
