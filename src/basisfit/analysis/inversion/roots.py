"""Where a function takes each of many levels, given points between which it is monotone."""

from collections.abc import Callable

import numpy as np

from basisfit._types import Floats, Integers

Function = Callable[[Floats], Floats]

# A smooth function's root is found in fewer steps. After them, every other step is a halving.
_SECANT_STEPS = 8
# With those halvings, about twice a double's 53 bits: for a root far nearer 0 than its bracket.
_MOST_STEPS = 200
# In a cell of 1/4096 of the range a chord is right to 8 digits, and one more step gives the rest.
_MOST_CELLS, _LEVELS_IN_A_CELL = 4096, 8


def subdivided(x: Floats, levels: int) -> Floats:
    """The points, and as many between them as will save work on this many levels."""
    parts = min(levels // _LEVELS_IN_A_CELL, _MOST_CELLS) // len(x)
    if parts < 2:
        return x
    return np.union1d(x, x[:-1, None] + np.diff(x)[:, None] * np.arange(parts) / parts)


def levels_within(lows: Floats, highs: Floats, levels: Floats) -> tuple[Integers, Integers]:
    """Every pair of an interval [low, high) and one of the ascending levels that lies in it."""
    first = np.searchsorted(levels, lows)
    counts = np.maximum(np.searchsorted(levels, highs) - first, 0)
    skipped = np.repeat(first - (np.cumsum(counts) - counts), counts)
    return np.repeat(np.arange(len(lows)), counts), np.arange(len(skipped)) + skipped


def crossings(
    function: Function,
    outline: tuple[Floats, Floats],
    cells: Integers,
    levels: Floats,
    tolerance: float,
) -> tuple[Floats, Floats]:
    """Close in on each level in its cell of the outline, by Anderson and Björck's false position.

    Returns the nearest points at which the function is at most, and above, the level. They are
    one point, improved by a last secant step, where it came within ``tolerance``.
    """
    points, values = outline
    a, b = points[cells], points[cells + 1]
    gap_a, gap_b = values[cells] - levels, values[cells + 1] - levels
    below, above, places = np.empty(len(a)), np.empty(len(a)), np.arange(len(a))
    for step in range(_MOST_STEPS):
        if not len(places):
            break
        with np.errstate(all="ignore"):
            halves = step > _SECANT_STEPS and step % 2
            x = b + (a - b) * (0.5 if halves else gap_b / (gap_b - gap_a))
            stuck = np.flatnonzero(~(np.sign(x - a) * np.sign(b - x) > 0))
            ends = np.where(
                np.abs(x[stuck] - a[stuck]) < np.abs(x[stuck] - b[stuck]), *_both(a, b, stuck)
            )
            x[stuck] = np.nextafter(*ends)
            gap = function(x) - levels
            done = np.abs(gap) <= tolerance
            secant = x - gap * (x - b) / (gap - gap_b)
            inside = (secant - a) * (b - secant) >= 0
            below[places] = above[places] = np.where(inside, secant, x)
            if done.all():
                break
            # With no number left between its ends, a bracket holds a jump or a very steep slope.
            shut = stuck[(x[stuck] == ends[1]) & ~done[stuck]]
            shut = np.flatnonzero(~done) if step == _MOST_STEPS - 1 else shut
            below[places[shut]], above[places[shut]] = np.where(gap_b[shut] > 0, *_both(a, b, shut))
            done[shut] = True
            passed, damping = (gap > 0) != (gap_b > 0), 1 - gap / gap_b
            gap_a = np.where(passed, gap_b, gap_a * np.where(damping > 0, damping, 0.5))
        a, b, gap_b = np.where(passed, b, a), x, gap
        if done.any():
            kept = np.flatnonzero(~done)
            a, b, gap_a, gap_b, levels, places = (
                each[kept] for each in (a, b, gap_a, gap_b, levels, places)
            )
    return below, above


def _both(a: Floats, b: Floats, rows: Integers) -> tuple[Floats, Floats]:
    """These rows of a and b, in each order."""
    pair = np.array([a[rows], b[rows]])
    return pair, pair[::-1]
