"""Fieller's interval: the stretch around a root on which the prediction band holds the reading."""

import math
from dataclasses import dataclass

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Floats, Mask
from basisfit.analysis.calculus.features import MOST_PANELS
from basisfit.analysis.calculus.landmarks import end_of
from basisfit.analysis.inversion.section import Section, narrow

# The band's outline only brackets its crossings, which are then found on the band itself.
_TOLERANCE = 1e-9
# A stretch still open after this many knots or cycles beyond the rows is called unbounded.
_MOST_PANELS_OUTSIDE = 1000
# Distances from the rows, squaring at first, to reach 10³⁸ ranges in a dozen steps.
_GROWTH = 2.0 ** np.array([0.01, 1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128])


@dataclass(frozen=True, eq=False)
class FiellerBand:
    """Where the mean of ``repeats`` readings falls with probability ``level``."""

    section: Section
    reading: float
    level: float
    repeats: float

    def around(self, roots: Floats) -> tuple[Floats, Floats]:
        """The lower and upper end of each root's stretch."""
        section = self.section
        x = np.union1d(self._outline(section.low, section.high, MOST_PANELS), roots)
        places, held = np.searchsorted(x, roots), self._holds(x)
        held[places] = True
        lower = self._ends(x[::-1], held[::-1], len(x) - 1 - places, -1)
        return lower, self._ends(x, held, places, 1)

    def _outline(self, low: float, high: float, most: int) -> Floats:
        return self.section.turning_points(self._limits, 2, low, high, _TOLERANCE, most)

    def _limits(self, x: Floats) -> Floats:
        """The band's two edges, less the reading."""
        predictive = self.section.predictive(x)
        limits = np.column_stack(predictive.interval(self.level))
        if self.repeats != 1:
            # Repeats shrink the noise's part of the variance, and not the curve's.
            mean = predictive.mean.reshape(-1, 1)
            curve = (np.column_stack(predictive.mean_interval(self.level)) - mean) ** 2
            noise = np.maximum((limits - mean) ** 2 - curve, 0)
            limits = mean + np.sqrt(curve + noise / self.repeats) * [-1, 1]
        return limits - self.reading

    def _holds(self, x: Floats) -> Mask:
        below, above = self._limits(x).T
        return (below <= self.section.rounding) & (above >= -self.section.rounding)

    def _ends(self, x: Floats, held: Mask, places: np.ndarray, direction: int) -> Floats:
        """From each place, on along ``x`` to where the band lets go of the reading."""
        exits = np.flatnonzero(~held)
        following = np.searchsorted(exits, places)
        closed = following < len(exits)
        ends = np.full(len(places), np.nan if closed.all() else self._outward(x[-1], direction))
        first = exits[following[closed]]
        ends[closed] = narrow(self._holds, x[first - 1], x[first])[0]
        return ends

    def _outward(self, edge: float, direction: int) -> float:
        """Follow a stretch that is open at an edge of the fitted range, in ever longer steps."""
        section, start = self.section, edge
        end = end_of(section.line, section.low, section.high, direction)
        span = section.high - section.low or abs(edge) or 1.0
        for growth in _GROWTH:
            stop = edge + direction * span * (growth - 1) / 8
            if math.isfinite(end):
                stop = (min if direction > 0 else max)(stop, end + (edge - end) / growth)
            low, high = sorted((start, stop))
            try:
                x = self._outline(low, high, _MOST_PANELS_OUTSIDE)
            except BasisfitError:  # it overflows, never stops repeating, or is not defined there
                break
            x = x[::direction]
            if len(exits := np.flatnonzero(~self._holds(x[1:]))):
                return float(narrow(self._holds, x[exits[:1]], x[exits[:1] + 1])[0][0])
            start = stop
        return end
