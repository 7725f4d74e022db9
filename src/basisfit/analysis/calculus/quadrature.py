"""The integral of each of a term's functions along a line, between many pairs of limits."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from basisfit._types import Floats, Integers
from basisfit.analysis.calculus.features import cuts
from basisfit.analysis.calculus.landmarks import require_passable
from basisfit.analysis.calculus.line import Line
from basisfit.analysis.calculus.panels import resolve
from basisfit.bases.term import Term
from basisfit.formula.variable import Variable


@dataclass(frozen=True, eq=False)
class Integrand:
    """``term.evaluate − shift`` along a line; its values are good to ``rounding``."""

    term: Term
    line: Line
    shift: Floats
    rounding: Floats

    def between(self, low: Floats, high: Floats) -> Floats:
        """The integrals from each ``low`` up to its ``high``, shape (rows, functions)."""
        term, line = self.term, self.line
        if line.variables != (Variable(line.column),):
            require_passable(line, low, high)
            return self._by_panels(low, high)
        (variable,) = line.variables
        integrals, done = term.integral(variable, line.at(low), line.at(high))
        integrals = integrals - np.outer(high - low, self.shift)
        if not done.all():
            period = term.periods.get(variable)
            numerically = partial(self._by_periods, period) if period else self._by_panels
            integrals[~done] = numerically(low[~done], high[~done])
        return integrals

    def _by_periods(self, period: float, low: Floats, high: Floats) -> Floats:
        whole, rest = np.divmod(high - low, period)
        start = np.fmod(low, period)
        parts = self._by_panels(np.r_[0, start], np.r_[period * whole.any(), start + rest])
        # Moving the limits rounds them, which must not change a short interval's length.
        moved = (start + rest) - start
        stretch = np.divide(rest, moved, out=np.ones_like(rest), where=moved > 0)
        return whole[:, None] * parts[0] + parts[1:] * stretch[:, None]

    def _by_panels(self, low: Floats, high: Floats) -> Floats:
        """Cut at every limit and every feature, so that rows share the pieces they overlap in."""
        edges = np.unique(np.r_[cuts([self.term], self.line, low.min(), high.max()), low, high])
        first, last = np.searchsorted(edges, low), np.searchsorted(edges, high)
        opened, closed = (np.bincount(ends, minlength=len(edges)) for ends in (first, last))
        used = np.flatnonzero(np.cumsum(opened - closed))
        pieces = np.zeros((len(edges), self.term.size))
        for panels in resolve(self._at, self.line, edges[used], edges[used + 1], self.rounding):
            np.add.at(pieces, used[panels.source], panels.integrals())
        return _range_sums(pieces, first, last)

    def _at(self, x: Floats) -> Floats:
        return self.term.evaluate(self.line.at(x)) - self.shift


def _range_sums(pieces: Floats, first: Integers, last: Integers) -> Floats:
    """``pieces[first:last].sum(0)`` for each row, by a tree: cumulative sums would cancel."""
    totals = np.zeros((len(first), pieces.shape[1]))
    while (first < last).any():
        odd = (first < last) & (first % 2 == 1)
        totals[odd] += pieces[first[odd]]
        first = first + odd
        odd = (first < last) & (last % 2 == 1)
        totals[odd] += pieces[last[odd] - 1]
        first, last = first // 2, (last - odd) // 2
        pieces = pieces[:-1:2] + pieces[1::2]
    return totals
