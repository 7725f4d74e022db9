"""Fieller's interval: the stretch around a root on which the prediction band holds the reading."""

import math
import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Floats, Integers
from basisfit.analysis.calculus.features import MOST_PANELS
from basisfit.analysis.calculus.landmarks import end_of
from basisfit.analysis.inversion.roots import crossings, levels_within, subdivided
from basisfit.analysis.inversion.section import Section
from basisfit.model.predictive import Predictive, probability

# The band's outline only brackets its crossings, which are then found on the band itself:
_TOLERANCE = 1e-9
# to this share of its width, which is far less than any use of it needs.
_NEAR_ENOUGH = 1e-9
# A stretch still open after this many knots or cycles past the rows is called unbounded.
_MOST_PANELS_OUTSIDE = 1000
# Distances from the rows, squaring at first, to reach 10³⁸ ranges in a dozen steps.
_GROWTH = 2.0 ** np.array([0.01, 2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128])

# Ascending or descending points, and the band's two edges at them.
_Outline = tuple[Floats, Floats]


@dataclass(frozen=True, eq=False)
class FiellerBand:
    """Where the mean of ``repeats`` readings falls with probability ``level``."""

    section: Section
    level: float
    repeats: float

    def __post_init__(self) -> None:
        probability("level", self.level)
        repeats, noise = self.repeats, self.section.state.noise
        if not isinstance(repeats, numbers.Real) or not float(repeats) > 0:
            raise BasisfitError(f"repeats must be a number of readings above 0, not {repeats!r}")
        if repeats != 1 and not noise.averages_out:
            raise BasisfitError(
                f"with noise={noise.keyword!r} the mean of several readings does not narrow like "
                "that of independent Gaussian ones; leave repeats at 1, for a reading of weight 1"
            )

    def sd(self, found: Predictive) -> Floats:
        """The standard uncertainty of the mean reading less the curve."""
        return self._averaged(found.sd, found.mean_sd).ravel()

    def around(self, levels: Floats, which: Integers, roots: Floats) -> tuple[Floats, Floats]:
        """The lower and upper end of the stretch around each root of ``levels[which]``."""
        if self.section.state.why_no_intervals or not len(roots):
            return np.full(len(roots), np.nan), np.full(len(roots), np.nan)
        low, high = min(self.section.low, roots.min()), max(self.section.high, roots.max())
        fitted = self._outline(low, high, MOST_PANELS, len(roots))
        x, edges = fitted
        cells = np.clip(np.searchsorted(x, roots, "right") - 1, 0, max(len(x) - 2, 0))
        lower = self._ends((x[::-1], edges[::-1]), levels, which, len(x) - 2 - cells, -1)
        upper = self._ends(fitted, levels, which, cells, 1)
        return np.minimum(lower, roots), np.maximum(upper, roots)

    def _averaged(self, whole: Floats, curve: Floats) -> Floats:
        """Repeats shrink the noise's part of a width, and not the curve's."""
        if self.repeats == 1:
            return whole
        return np.sqrt(curve**2 + np.maximum(whole**2 - curve**2, 0) / self.repeats)

    def _edge(self, found: Predictive, side: int) -> Floats:
        """The band's lower (−1) or upper (+1) edge."""
        edge = found.quantile((1 + side * self.level) / 2)
        if self.repeats != 1:
            curve = found.mean_interval(self.level)[side > 0] - found.mean
            edge = found.mean + side * self._averaged(edge - found.mean, curve)
        return edge.ravel() + side * self.section.rounding

    def _edges(self, x: Floats) -> Floats:
        found = self.section.predictive(x)
        return np.column_stack([self._edge(found, -1), self._edge(found, 1)])

    def _rising_edge(self, side: int, x: Floats) -> Floats:
        """An edge, signed so that the band lets go of a reading as the edge rises past it."""
        return -side * self._edge(self.section.predictive(x), side)

    def _outline(self, low: float, high: float, most: int, roots: int) -> _Outline:
        x = self.section.turning_points(self._edges, 2, low, high, _TOLERANCE, most)
        x = subdivided(x, roots)
        return x, self._edges(x)

    def _ends(
        self, fitted: _Outline, levels: Floats, which: Integers, starts: Integers, direction: int
    ) -> Floats:
        """From each root's cell on, in one direction, to where the band lets go of its reading."""
        section, ends = self.section, self._exits(fitted, levels, which, starts, direction)
        if len(left := np.flatnonzero(np.isnan(ends))):
            end = end_of(section.line, section.low, section.high, direction)
            for outline in self._outward(fitted[0][-1], end, direction):
                ends[left] = self._exits(outline, levels, which[left], 0 * left, direction)
                if not len(left := left[np.isnan(ends[left])]):
                    break
            ends[left] = end
        return ends

    def _exits(
        self, outline: _Outline, levels: Floats, which: Integers, starts: Integers, direction: int
    ) -> Floats:
        """The first such place from each starting cell on; NaN where the outline has none."""
        (x, edges), nearest = outline, np.full(len(which), np.nan)
        tolerance = max(_NEAR_ENOUGH * np.diff(edges).min(), self.section.rounding / 4)
        for side, edge in zip((-1, 1), edges.T, strict=True):
            values, sought = -side * edge, (-side * levels)[::-side]
            below = np.searchsorted(sought, values)
            if not (np.diff(below) > 0).any():  # it rises past no reading
                continue
            own = which if side < 0 else len(levels) - 1 - which
            cells = _next_cells(values, sought, own, starts, self.section.rounding)
            rows = np.flatnonzero(cells < len(x) - 1)
            function = partial(self._rising_edge, side)
            found, _ = crossings(function, (x, values), cells[rows], sought[own[rows]], tolerance)
            nearest[rows] = np.fmin(nearest[rows], direction * found)
        return direction * nearest

    def _outward(self, edge: float, end: float, direction: int) -> Iterator[_Outline]:
        """Outlines from an edge of the fitted range towards the line's end, ever longer."""
        span, start = self.section.high - self.section.low or abs(edge) or 1.0, edge
        for growth in _GROWTH:
            stop = edge + direction * span * (growth - 1) / 8
            if math.isfinite(end):
                stop = (min if direction > 0 else max)(stop, end + (edge - end) / growth)
            try:
                x, edges = self._outline(
                    min(start, stop), max(start, stop), _MOST_PANELS_OUTSIDE, 0
                )
            except BasisfitError:  # it overflows, never stops repeating, or is not defined there
                return
            yield x[::direction], edges[::direction]
            start = stop


def _next_cells(
    values: Floats, levels: Floats, which: Integers, starts: Integers, rounding: float
) -> Integers:
    """The first cell from each start on where the values rise past its level; or one past all."""
    count, highest = len(values), np.maximum.accumulate(values)
    if (highest - values).max() <= rounding:  # they only rise, and so pass each level once
        only = np.searchsorted(highest, levels[which], "right") - 1
        return np.where(only < np.maximum(starts, 0), count, only)
    cells, passed = levels_within(values[:-1], values[1:], levels)
    # One number orders the crossings by level, and then along the outline.
    keys = np.r_[np.sort(passed * count + cells), len(levels) * count]
    origins, counts = which * count, np.bincount(passed, minlength=len(levels))
    cells = keys[(np.cumsum(counts) - counts)[which]] - origins  # each level's first
    behind = np.flatnonzero(cells < starts)
    following = np.searchsorted(keys, origins[behind] + starts[behind])
    cells[behind] = keys[following] - origins[behind]
    return cells
