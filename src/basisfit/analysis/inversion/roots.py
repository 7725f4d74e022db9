"""Where a function takes each of many levels, given points between which it is monotone."""

from collections.abc import Callable

import numpy as np

from basisfit._numerics.threads import blocks, run_all
from basisfit._types import Floats, Integers

Function = Callable[[Floats], Floats]

# A smooth function's root is found in fewer steps. After them, every other step is a halving.
_SECANT_STEPS = 8
# With those halvings, about twice a double's 53 bits: for a root far nearer 0 than its bracket.
_MOST_STEPS = 200
# In a cell of 1/16,384 of the range a chord is right to 9 digits, and a step gives the rest.
_MOST_CELLS, _LEVELS_IN_A_CELL = 1 << 14, 4
# From about this many cells, a secant step shrinks an error by their number.
_FINE = 1000
_LEVELS_AT_ONCE = 1 << 14  # measured: fewer cost more in calls, and more leave the cache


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
    one point where it came near enough for a last secant step to bring it within ``tolerance``.
    """
    (points, values), found = outline, np.empty((2, len(cells)))
    cubics = None
    if len(points) > _FINE:
        tolerance *= len(points)
        if len(cells) > _LEVELS_IN_A_CELL * len(points):
            cubics = _inverse_cubics(function, outline, tolerance)

    def work(rows: slice) -> None:
        own, sought, out = cells[rows], levels[rows], found[:, rows]
        left = np.arange(len(own))
        with np.errstate(all="ignore"):
            if cubics is not None:
                rise, (first, second, third) = sought - values[own], cubics.take(own, axis=1)
                out[:] = points[own] + rise * (first + rise * (second + rise * third))
                left = np.flatnonzero(~np.isfinite(out[0]))
            if len(left):
                ends, rest = (own[left], own[left] + 1), np.empty((2, len(left)))
                gaps = [values[end] - sought[left] for end in ends]
                _close_in(
                    function, sought[left], [*(points[e] for e in ends), *gaps], tolerance, rest
                )
                out[:, left] = rest

    run_all(work, blocks(len(cells), _LEVELS_AT_ONCE))
    return found[0], found[1]


def _inverse_cubics(function: Function, outline: tuple[Floats, Floats], tolerance: float) -> Floats:
    """For each cell, x in powers of the function's rise; NaN where it has a bend, kink or jump."""
    (points, values), thirds = outline, np.array([[1 / 3], [2 / 3]])
    widths, rises = np.diff(points), np.diff(values)
    with np.errstate(all="ignore"):
        # At the share t of a cell's rise, x is at t + t(t − 1)(bend + twist·t) of its width.
        inside = function((points[:-1] + thirds * widths).ravel()).reshape(2, -1)
        near, far = shares = (inside - values[:-1]) / rises
        first, second = (thirds - shares) / (shares * (shares - 1))
        twist = (second - first) / (far - near)
        bend = first - twist * near
        is_smooth = (np.abs(shares - thirds) < 0.03).all(0) & (np.abs(twist * rises) <= tolerance)
        is_smooth &= np.abs(np.log10(np.abs(rises))) < 50  # so that its cube is a normal number
        powers = np.array([1 - bend, (bend - twist) / rises, twist / rises**2])
        return np.where(is_smooth, powers * widths / rises, np.nan)


def _close_in(
    function: Function, levels: Floats, bracket: list[Floats], tolerance: float, out: Floats
) -> None:
    """b is the latest point, and a the last on the other side, whose gap is damped as it ages."""
    (a, b, gap_a, gap_b), places = bracket, np.arange(len(levels))
    for step in range(_MOST_STEPS):
        halves = step > _SECANT_STEPS and step % 2
        x = b + (a - b) * (0.5 if halves else gap_b / (gap_b - gap_a))
        for end, other in ((a, b), (b, a)):
            stuck = np.flatnonzero(x == end)
            x[stuck] = np.nextafter(end[stuck], other[stuck])
        gap = function(x) - levels
        if (done := np.abs(gap) <= tolerance).any():
            secant = x - gap * (x - b) / (gap - gap_b)
            out[0, places] = out[1, places] = np.where((secant > a) != (secant > b), secant, x)
        # With no number left between its ends, a bracket holds a jump or a very steep slope.
        shut = np.flatnonzero(((x == a) | (x == b) | (step == _MOST_STEPS - 1)) & ~done)
        pairs = np.array([a[shut], b[shut]])
        out[:, places[shut]], done[shut] = np.where(gap_b[shut] > 0, pairs, pairs[::-1]), True
        if done.all():
            return
        if done.any():
            kept = np.flatnonzero(~done)
            a, b, x, gap_a, gap_b, gap = (each[kept] for each in (a, b, x, gap_a, gap_b, gap))
            levels, places = levels[kept], places[kept]
        passed, damping = (gap > 0) != (gap_b > 0), 1 - gap / gap_b
        gap_a = np.where(passed, gap_b, gap_a * np.where(damping > 0, damping, 0.5))
        a, b, gap_b = np.where(passed, b, a), x, gap
