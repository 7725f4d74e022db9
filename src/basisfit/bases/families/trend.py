"""A level and a slope that wander, so that a band widens past the last row."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import solve_triangular

from basisfit._errors import BasisfitError
from basisfit._numerics.local_rows import sparse_rows
from basisfit._plain import storable
from basisfit._types import Floats, Integers
from basisfit.bases import options
from basisfit.bases.basis import Family
from basisfit.bases.families.bspline import SplineTerm
from basisfit.bases.remainder import ProcessRemainder
from basisfit.bases.term import OneInputTerm, PenaltyBlock, Term
from basisfit.formula.variable import Variable
from basisfit.formula.writer import WeightedSum, Writer
from basisfit.io.batch import Batch
from basisfit.rows.survey import Look, Ranges

# With fewer rows to an interval, the curve could pass through them all and leave no noise.
_ROWS_PER_INTERVAL = 1.5
# A short series must spare about this many rows for a season, or else have four to an interval.
_SPARED_ROWS, _SHORT_ROWS_PER_INTERVAL = 16, 4
# More gain little in backtests, and the time of a fit grows as their cube.
_INTERVALS, _MOST_INTERVALS = 256, 2000
# Chosen by backtests. The slope fades over this share of the rows' span, and the wobble over this
# many intervals.
_SLOPE_MEMORY, _WOBBLE_MEMORY = 0.5, 1.0
# The level and the slope are smoother than the wobble, and take functions at only so many knots.
_LEVEL_KNOTS, _SLOPE_KNOTS = 32, 12
# Outside the rows, each knot is √2 times as far as the last, until every slope has long faded.
_FARTHEST_IN_SPANS = 16
# One in this many outer knots has functions too, which carry the doubt into sums and differences.
_OUTER_STRIDE = 3


class Trend(Family):
    """The course of a series through time, for forecasts.

    It is the sum of a straight line, a slope that wanders and fades, a level that takes a random
    walk, and a short-lived wobble. The evidence gives each its variance, and so decides how far
    the recent course is carried on, and how fast the band widens.

    Parameters
    ----------
    *columns : str
        Dates or numbers. A term for each.
    size : int, default 256
        The most intervals into which the rows' span is cut. The curve is straight in each.

    Examples
    --------
    >>> import basisfit as bf
    >>> fit = bf.fit(bf.Trend(), range(12), [0, 2, 1, 3, 5, 4, 6, 8, 7, 9, 11, 10])
    >>> ahead = fit.predictive([12, 24])
    >>> ahead.mean.round(), bool(ahead.sd[0] < ahead.sd[1])
    (array([12., 23.]), True)
    """

    keyword = "trend"
    one_column_at_a_time = forecasts = True
    how_to_specify = "a spline with domain= in its place"

    def __init__(self, *columns: str | Variable, size: int | None = None) -> None:
        super().__init__(*columns)
        if size is not None:
            size = options.whole_number("trend", "size", size, 2, _MOST_INTERVALS)
        self.size = size

    def freeze(self, look: Look) -> Term:
        variable = self.variables[0]
        low, high = options.roomy(*look.span(variable))
        times = len(look.distinct_points([variable]))
        most = max((times - _SPARED_ROWS) / _ROWS_PER_INTERVAL, times / _SHORT_ROWS_PER_INTERVAL, 1)
        step = 2.0 ** math.ceil(math.log2((high - low) / most))
        spacing = min(usual_spacing(look, variable), high - low)
        return TrendTerm(variable, low, high, step, self.size or _INTERVALS, spacing)

    def freeze_as_factor(self, look: Look, factors: int) -> Term:
        raise BasisfitError(
            f"{self!r} cannot be multiplied; fit with by= for a trend in each group, or model "
            "log(y) for a season that grows with the level"
        )


def usual_spacing(look: Look, variable: Variable) -> float:
    """The usual distance between neighbouring times, or infinity if there is only one."""
    gaps = np.diff(look.distinct_points([variable])[:, 0])
    # The lower quartile passes over weekends and outages. A sample holds fewer true neighbours.
    share = 0.25 * len(look.sample) / look.survey.length
    return float(np.quantile(gaps, share, method="lower")) if len(gaps) else math.inf


class _AtKnots(NamedTuple):
    """A Gaussian process at the knots: its functions, and the variance that they leave out."""

    values: Floats
    remainder: Floats
    variogram: Callable[[Floats], Floats] | None = None


@storable("trend")
@dataclass(frozen=True, eq=False)
class TrendTerm(OneInputTerm):
    """Four Gaussian processes for rows from ``low`` to ``high``, each straight between knots.

    Among the rows the knots are the multiples of a power of two, ``finest`` or whatever leaves at
    most ``intervals``. A longer span thus has only knots that a shorter one had, or that lie
    outside it, which is why any two trends merge. ``has_constant`` stands in for an intercept.
    """

    variable: Variable
    low: float
    high: float
    finest: float
    intervals: int
    spacing: float = 0.0
    has_constant: bool = False
    keyword = "trend"
    is_penalised = needs_prior = True

    @cached_property
    def _step(self) -> float:
        least = 2.0 ** math.ceil(math.log2((self.high - self.low) / self.intervals))
        return max(self.finest, least)

    @cached_property
    def _inner(self) -> Floats:
        """The knots among the rows."""
        first, last = math.floor(self.low / self._step), math.ceil(self.high / self._step)
        return (first + np.arange(last - first + 1.0)) * self._step

    @cached_property
    def _outer(self) -> Floats:
        """How many steps each further knot lies outside those, on either side."""
        doublings = math.log2(_FARTHEST_IN_SPANS * len(self._inner))
        return np.unique(np.rint(2 ** np.arange(0, doublings, 0.5)))

    @cached_property
    def _hats(self) -> SplineTerm:
        inner, outer = self._inner, self._outer * self._step
        knots = np.r_[inner[0] - outer[::-1], inner, inner[-1] + outer]
        return SplineTerm(self.variable, 1, knots, evenly_spaced=False)

    @cached_property
    def _parts(self) -> dict[str, _AtKnots]:
        """Time is in spans from the last inner knot, at which every process is zero."""
        count, first = len(self._inner) - 1, len(self._outer)
        times = (self._hats.breaks - self._inner[-1]) / (count * self._step)
        away = np.arange(_OUTER_STRIDE, first + 1, _OUTER_STRIDE)

        def spread(most: int) -> Integers:
            # Closer together towards the end, where a forecast starts.
            back = np.ceil(count * np.linspace(0, 1, most + 1)[1:] ** 1.5).astype(int)
            return np.r_[first + count - np.unique(back), first + count + away, first - away]

        def slope(h: Floats) -> Floats:
            return 2 * _SLOPE_MEMORY * (h + _SLOPE_MEMORY * np.expm1(-h / _SLOPE_MEMORY))

        def wobble(h: Floats) -> Floats:
            return -2 * np.expm1(-h * count / _WOBBLE_MEMORY)

        return {
            "line": _AtKnots(times[:, None], np.zeros(len(times))),
            "slope": _process(slope, times, spread(_SLOPE_KNOTS)),
            "level": _process(lambda h: h, times, spread(_LEVEL_KNOTS)),
            "wobble": _process(wobble, times, first + np.arange(count)),
        }

    @cached_property
    def _table(self) -> Floats:
        """Each function at each knot."""
        constant = np.ones((self._hats.size, int(self.has_constant)))
        return np.hstack([*(part.values for part in self._parts.values()), constant])

    @property
    def size(self) -> int:
        return self._table.shape[1]

    @property
    def size_option(self) -> str:
        return f"size={self.intervals}"

    def breakpoints(self, variable: Variable, ends: Batch) -> Floats:
        return self._hats.breaks

    def evaluate(self, batch: Batch) -> Floats:
        return sparse_rows(*self._hats.entries(batch), self._hats.size) @ self._table

    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        return self._hats.local_rows(batch, variable).matrix(self._hats.size) @ self._table

    def combine(self, batch: Batch, weights: Floats, shift: Floats) -> Floats:
        at_knots = self._table @ weights - shift @ weights
        return self._hats.combine(batch, at_knots, np.zeros(len(at_knots)))

    def written(self, out: Writer) -> WeightedSum:
        curve = self._hats.written(out)
        return lambda w: curve(w.mapped(lambda table: np.tensordot(self._table, table, 1)))

    def penalty_blocks(self) -> list[PenaltyBlock]:
        ends = np.cumsum([part.values.shape[1] for part in self._parts.values()])
        return list(map(PenaltyBlock, np.split(np.eye(self.size), ends), self._parts))

    @cached_property
    def remainders(self) -> Mapping[str, ProcessRemainder]:
        knots, ends = self._hats.breaks, (self._inner[0], self._inner[-1])
        outside = (knots < ends[0]) | (knots > ends[1])
        return {
            name: ProcessRemainder(
                self.variable,
                partial(_in_spans, part.variogram, ends[1] - ends[0]),
                self._hats.entries,
                part.values,
                part.remainder * outside,
                ends,
                self._step,
            )
            for name, part in self._parts.items()
            if part.variogram
        }

    def with_constant(self) -> Term:
        return replace(self, has_constant=True)

    def covering(self, ranges: Ranges, levels: Mapping[str, Collection[str]]) -> Term:
        low, high = ranges[self.variable.key]
        if self.low <= low and high <= self.high:
            return self
        return replace(self, low=min(low, self.low), high=max(high, self.high))

    def united(self, other: Term) -> Term | None:
        if not isinstance(other, TrendTerm):
            return None
        low, high = min(self.low, other.low), max(self.high, other.high)
        finest, intervals = max(self.finest, other.finest), min(self.intervals, other.intervals)
        return replace(self, low=low, high=high, finest=finest, intervals=intervals)

    def express(self, other: Self) -> Floats:
        # With the constant, the wobble's functions can take any values at the inner knots.
        theirs = other.evaluate(Batch(len(self._inner), {self.variable.key: self._inner}))
        wobble = self._parts["wobble"].values[len(self._outer) :][: len(self._inner) - 1]
        expression = np.zeros((1 + self.size, other.size))
        start = 1 + self.size - self.has_constant - len(wobble)
        expression[0] = theirs[-1]
        expression[start : start + len(wobble)] = np.linalg.solve(wobble, theirs[:-1] - theirs[-1])
        return expression


def _process(variogram: Callable[[Floats], Floats], times: Floats, chosen: Integers) -> _AtKnots:
    """Functions with independent weights, whose sum is the process at the ``chosen`` times.

    ``variogram`` is the variance of its change over a distance. Elsewhere the sum is its mean.
    """
    variances = variogram(np.abs(times))
    apart = variogram(np.abs(times[chosen, None] - times))
    covariances = (variances[chosen, None] + variances - apart) / 2
    root = np.linalg.cholesky(covariances[:, chosen])
    values = solve_triangular(root, covariances, lower=True, check_finite=False).T
    values[np.abs(values) < 1e-10] = 0  # rounding, where a process has no memory
    return _AtKnots(values, np.maximum(variances - (values**2).sum(1), 0), variogram)


def _in_spans(variogram: Callable[[Floats], Floats], span: float, distance: Floats) -> Floats:
    return variogram(distance / span)
