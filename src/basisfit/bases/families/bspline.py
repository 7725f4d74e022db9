"""B-splines on given breakpoints, held as one polynomial piece for each interval."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.polynomial.legendre import leggauss

from basisfit._numerics.kernel import kernel, uniform, worth_compiling
from basisfit._numerics.local_rows import LocalRows
from basisfit._plain import storable, to_plain
from basisfit._types import EPSILON, Floats, Integers, Mask
from basisfit.bases.families.shapes import SHAPES, level_tails, sign_rows
from basisfit.bases.term import (
    WIDE_FROM,
    LocalForm,
    OneInputTerm,
    PenaltyBlock,
    PiecewiseTerm,
    horner,
)
from basisfit.formula.variable import Variable
from basisfit.formula.writer import Code, WeightedSum, Weights, Writer
from basisfit.io.batch import Batch

# With this many, a cell of the lookup grid seldom holds two knots, so one comparison settles it.
_CELLS_PER_INTERVAL = 8
# Twice the top rung of sizes. Up to here the Gram matrix of moments reads many rows far quicker.
LONGEST_DENSE = 800


@storable("spline")
@dataclass(frozen=True, eq=False)
class SplineTerm(OneInputTerm, PiecewiseTerm):
    """B-splines whose pieces join at ``breaks``, the ends of the domain included.

    Past the domain the knots continue at the same spacing if ``evenly_spaced``, wrap round if
    ``periodic``, and otherwise repeat the ends.

    The axis is cut into segments: one below the domain, its intervals, and one above. In segment
    s, u = (x − ``origins[s]``) · ``rates[s]``. The outer pieces are tangents, or level where
    a tangent could take a positive curve below zero. Where the tangents were fitted to rows,
    ``covered`` is the range of all the rows. A wave whose period is ``cycle`` costs next to
    nothing under the penalty, as a line does.
    """

    variable: Variable
    degree: int
    breaks: Floats
    evenly_spaced: bool
    periodic: bool = False
    smoothed: bool = True
    shaped: tuple[str, ...] = ()
    adaptive: bool = False
    stiffness: Floats | None = None
    covered: tuple[float, float] | None = None
    cycle: float | None = None
    keyword = "spline"
    sums_to_one = True
    precedence = 1

    @property
    def size(self) -> int:
        return len(self.breaks) - 1 + (0 if self.periodic else self.degree)

    @property
    def size_option(self) -> str:
        return f"size={self.size}"

    @property
    def free_lines(self) -> tuple[Variable, ...]:
        return self.variables if self.degree and not self.periodic else ()

    @property
    def periods(self) -> dict[Variable, float]:
        return {self.variable: float(np.ptp(self.breaks))} if self.periodic else {}

    @property
    def domains(self) -> dict[Variable, tuple[float, float]]:
        ends = self.covered or (self.breaks[0], self.breaks[-1])
        return {} if self.periodic else {self.variable: ends}

    @property
    def definition(self) -> object:
        return to_plain(replace(self, stiffness=None))  # which, like λ, follows from the rows

    def with_stiffness(self, stiffness: Floats | None) -> "SplineTerm":
        return replace(self, stiffness=stiffness)

    def breakpoints(self, variable: Variable, ends: Batch) -> Floats:
        return self.breaks

    @cached_property
    def knots(self) -> Floats:
        """The whole knot sequence, measured from the start of the domain."""
        breaks, degree = self.breaks - self.breaks[0], self.degree
        steps = np.arange(1, degree + 1)
        if self.periodic:
            below, above = breaks[-1 - steps] - breaks[-1], breaks[-1] + breaks[steps]
        else:
            reach = steps * (breaks[-1] / (len(breaks) - 1) if self.evenly_spaced else 0.0)
            below, above = -reach, breaks[-1] + reach
        return np.concatenate([below[::-1], breaks, above])

    @cached_property
    def origins(self) -> Floats:
        """Where u = 0 in each segment."""
        return np.concatenate([self.breaks[:1], self.breaks])

    @cached_property
    def rates(self) -> Floats:
        """du/dx in each segment."""
        widths = np.diff(self.breaks)
        return 1 / np.where(widths > 0, widths, 1)[self._intervals]

    @cached_property
    def _intervals(self) -> Integers:
        """The interval that each segment is, or continues."""
        count = len(self.breaks) - 1
        return np.concatenate([[0], np.arange(count), [count - 1]])

    @cached_property
    def columns(self) -> Integers:
        return (self._intervals[:, None] + np.arange(self.degree + 1)) % self.size

    @cached_property
    def pieces(self) -> Floats:
        pieces = _cox_de_boor(self.knots, self.degree)[self._intervals]
        top = pieces[-1].copy()
        pieces[[0, -1], 2:] = 0
        pieces[-1, 0], pieces[-1, 1:2] = top.sum(0), np.arange(self.degree + 1) @ top
        pieces[np.array([0, -1])[list(level_tails(self.shaped))], 1:] = 0
        return pieces

    @cached_property
    def _edges(self) -> Floats:
        """Each segment's upper edge."""
        edges = np.append(self.breaks, np.inf)
        edges[-2] = np.nextafter(edges[-2], np.inf)  # the domain includes its upper end
        return edges

    @cached_property
    def _guesses(self) -> Integers:
        """The segment at each point of a fine grid."""
        grid = np.linspace(self.breaks[0], self.breaks[-1], _CELLS_PER_INTERVAL * len(self._edges))
        return np.searchsorted(self._edges, grid, side="right")

    def locate(self, batch: Batch) -> tuple[Integers, Floats]:
        x = self.values(batch)
        if self.periodic:
            start, period = self.breaks[0], self.breaks[-1] - self.breaks[0]
            x = start + np.mod(np.mod(x, period) - np.mod(start, period), period)
        edges = self._edges
        if worth_compiling(batch.total):
            segments, u = np.empty(len(x), dtype=np.int32), np.empty(len(x))
            if self.evenly_spaced and self.degree:
                _locate_evenly(uniform(x), self.origins, self.rates, segments, u)
            else:
                _locate(uniform(x), edges, self._guesses, self.origins, self.rates, segments, u)
            return segments, u
        found = np.searchsorted(edges, x, side="right")
        return found, (x - self.origins[found]) * self.rates[found]

    def _scatter(self, columns: Integers, values: Floats) -> Floats:
        dense = np.zeros((self.size, len(values)))
        dense[columns, np.arange(len(values))[:, None]] = values
        return dense.T

    def evaluate(self, batch: Batch) -> Floats:
        return self._scatter(*self.entries(batch))

    def evaluate_user(self, batch: Batch) -> Floats:
        values = self.evaluate(batch)
        values[np.abs(values) < 4 * EPSILON] = 0  # a piece's value at the knot where it ends
        return values

    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        return self._scatter(*self._slopes(batch))

    def _slopes(self, batch: Batch) -> tuple[Integers, Floats]:
        segments, u = self.locate(batch)
        slopes = np.roll(self.pieces * np.arange(self.degree + 1)[:, None], -1, axis=1)
        return self.columns[segments], horner(slopes, segments, u) * self.rates[segments, None]

    @cached_property
    def local_form(self) -> LocalForm | None:
        if self.periodic:
            return None
        penalty = self._penalty() if self.is_penalised else None
        return LocalForm(np.arange(self.size)[None], self, penalty=penalty)

    @property
    def is_wide(self) -> bool:
        return self.size > (WIDE_FROM if self.adaptive else LONGEST_DENSE) and not self.periodic

    @property
    def bandwidth(self) -> int:
        return self.size if self.periodic else self.degree + 1

    def local_rows(self, batch: Batch, variable: Variable | None = None) -> LocalRows:
        if self.periodic:
            return super().local_rows(batch, variable)
        columns, values = self.entries(batch) if variable is None else self._slopes(batch)
        return LocalRows(columns[:, 0], values)

    def integral(self, variable: Variable, start: Batch, end: Batch) -> tuple[Floats, Mask]:
        if not self.is_wide:  # quadrature is as exact, and quick unless there are many knots
            return super().integral(variable, start, end)
        integrals, powers = np.zeros((start.length, self.size)), np.arange(self.degree + 1)
        edges, (nodes, shares) = np.r_[-np.inf, self.breaks, np.inf], leggauss(len(powers))
        for row, limits in enumerate(zip(self.values(start), self.values(end), strict=True)):
            low, high = np.clip(edges[:-1], *limits), np.clip(edges[1:], *limits)
            x = (low - self.origins)[:, None] + np.outer(high - low, (1 + nodes) / 2)
            moments = shares @ (x * self.rates[:, None])[:, :, None] ** powers
            areas = np.einsum("s,sp,spk->sk", (high - low) / 2, moments, self.pieces)
            integrals[row] = np.bincount(self.columns.ravel(), areas.ravel(), self.size)
        return integrals, np.ones(start.length, dtype=bool)

    def combine(self, batch: Batch, weights: Floats, shift: Floats) -> Floats:
        curve = self.pieces @ weights[self.columns]
        curve[:, 0] -= shift @ weights
        segments, u = self.locate(batch)
        if worth_compiling(batch.total):
            values = np.empty((batch.length, weights.shape[1]))
            _horner_kernel(curve, segments, u, values)
            return values
        return horner(curve, segments, u)

    def written(self, out: Writer) -> WeightedSum:
        x, start, span = out.variable(self.variable), self.breaks[0], np.ptp(self.breaks)
        if self.periodic:
            period = out.exact(span)
            x = out.call("wrap", x, period)
            if phase := np.mod(start, span):
                x = out.call("wrap", x - out.exact(phase), period)
        if self.degree == 0:  # a step must fall on the same side of a knot, so x is not rounded
            rate, t, starts = 1.0, x + start if self.periodic else x, self.origins.copy()
        else:  # in units of the mean interval, even knots are whole numbers
            rate = (len(self.breaks) - 1) / span
            x = x if self.periodic else out.measured_from(x, start)
            t, starts = x * rate, (self.origins - start) * rate
        powers = np.arange(self.degree + 1)[:, None]
        pieces = self.pieces * (self.rates / rate)[:, None, None] ** powers
        # The line below the domain is measured from a step before it, to have its own start.
        starts[0] -= 1
        pieces[0, 0] -= pieces[0, 1:2].sum(0)
        segment, u = out.locate(out.let(t), starts)
        if self.degree:
            u = out.let(u)

        def polynomial(w: Weights) -> Code:
            curve = w.mapped(lambda t: np.einsum("spk,sk...->sp...", pieces, t[self.columns]))
            total = curve(segment, self.degree)
            for power in reversed(range(self.degree)):
                total = total * u + curve(segment, power)
            return total

        return polynomial

    def shape_rows(self) -> list[tuple[str, Floats, bool]]:
        if not self.shaped:
            return []
        pieces = np.zeros((*self.pieces.shape[:2], self.size))
        np.put_along_axis(pieces, self.columns[:, None], self.pieces, axis=2)
        real = np.r_[True, np.diff(self.breaks) > 0, True]  # a repeated knot has an empty interval
        found = []
        for shape in self.shaped:
            order, sign = SHAPES[shape]
            found.append(
                (shape, sign * sign_rows(pieces[real], self.rates[real], order), not order)
            )
        if "positive" in self.shaped and not any(level_tails(self.shaped)):
            found.append(("positive", np.vstack([-pieces[0, 1], pieces[-1, 1]]), False))
        return found

    @property
    def is_penalised(self) -> bool:
        return self.smoothed and (self.periodic or self.size > 2)

    def penalty_blocks(self) -> list[PenaltyBlock]:
        if not self.is_penalised:
            return []
        bends = self._penalty()
        root = np.zeros((len(bends), self.size))
        np.add.at(root, (np.arange(len(bends))[:, None], bends.columns % self.size), bends.values)
        return [PenaltyBlock(root)]

    def local_penalties(self) -> list[LocalRows]:
        if self.periodic or not self.is_penalised:
            return super().local_penalties()
        return [self._penalty()]

    def _penalty(self) -> LocalRows:
        bends = self.bends()
        return bends if self.stiffness is None else bends.scaled(np.sqrt(self.stiffness))

    def bends(self) -> LocalRows:
        """Changes of slope of the control polygon, each times the local spacing.

        The weights of a straight line lie on it at the knot averages, so a line costs nothing.
        On even knots these are plain second differences.
        """
        return self._bends if self.cycle is None else self._less_cycle(self.cycle)

    def _less_cycle(self, period: float) -> LocalRows:
        """Each bend, less what a wave through the two before it would give. The knots are even.

        The first two set the wave's size and phase, and are loose enough to leave those free.
        """
        turn = 2 * np.pi * (self.breaks[1] - self.breaks[0]) / period
        values = np.tile(np.convolve([1, -2, 1], [1, -2 * np.cos(turn), 1]), (self.size - 2, 1))
        values[:2] = np.array([[1, -2, 1, 0, 0], [0, 1, -2, 1, 0]]) * self.size**-1.5
        return LocalRows(np.maximum(np.arange(self.size - 2) - 2, 0), values)

    @cached_property
    def _bends(self) -> LocalRows:
        count = self.size + (2 if self.periodic else 0)
        order, knots = max(self.degree, 1), self.knots
        if self.degree == 0:
            gaps = (knots[2:] - knots[:-2]) / 2
        else:
            gaps = (knots[order + 1 : -1] - knots[1 : -order - 1]) / order
        gaps = np.resize(gaps[: self.size], count - 1)
        before, after = ((gaps[1:] + gaps[:-1]) / (2 * gap) for gap in (gaps[:-1], gaps[1:]))
        return LocalRows(np.arange(count - 2), np.column_stack([before, -before - after, after]))


def _cox_de_boor(knots: Floats, degree: int) -> Floats:
    """The recurrence, run on the coefficients of each interval's polynomials."""
    starts = np.arange(degree, len(knots) - degree - 1)[:, None]
    origins, widths = knots[starts], knots[starts + 1] - knots[starts]
    pieces = np.zeros((len(starts), degree + 1, degree + 1))
    pieces[:, 0, 0] = 1
    for order in range(1, degree + 1):
        upper = starts + np.arange(1, order + 1)
        first, spans = knots[upper - order], knots[upper] - knots[upper - order]
        spans[spans == 0] = 1  # only in the empty interval of a repeated knot
        # Each function hands the share (x − first)/span of itself on to the next.
        lower = pieces[:, :, :order]
        share = lower * ((origins - first) / spans)[:, None]
        share[:, 1:] += lower[:, :-1] * (widths / spans)[:, None]
        pieces[:, :, :order] -= share
        pieces[:, :, 1 : order + 1] += share
    return pieces


@kernel
def _horner_kernel(pieces: Floats, segments: Integers, u: Floats, values: Floats) -> None:
    top = pieces.shape[1] - 1
    for k in range(values.shape[1]):
        for i in range(len(u)):
            s, v = np.uint32(segments[i]), u[i]
            if top == 3:
                upper = pieces[s, 3, k] * v + pieces[s, 2, k]
                total = (upper * v + pieces[s, 1, k]) * v + pieces[s, 0, k]
            else:
                total = 0.0
                for p in range(top, -1, -1):
                    total = total * v + pieces[s, p, k]
            values[i, k] = total


@kernel
def _locate_evenly(
    x: Floats, origins: Floats, rates: Floats, segments: Integers, u: Floats
) -> None:
    """Rounding may pick the neighbouring segment at a knot, where the two pieces agree."""
    start, last = origins[0], len(origins) - 1.0
    per_unit = (last - 1) / (origins[-1] - start)
    for i in range(len(x)):
        segments[i] = np.int32(min(max((x[i] - start) * per_unit + 1, 0.0), last))
    for i in range(len(x)):
        s = np.uint32(segments[i])
        u[i] = (x[i] - origins[s]) * rates[s]


@kernel
def _locate(
    x: Floats,
    edges: Floats,
    guesses: Integers,
    origins: Floats,
    rates: Floats,
    segments: Integers,
    u: Floats,
) -> None:
    """The grid gives a segment that is nearly always right or one short, so few branches miss."""
    start, last = edges[0], len(guesses) - 1.0
    cells_per_unit = last / (edges[-2] - start)
    for i in range(len(x)):
        value = x[i]
        s = np.uint32(guesses[np.uint32(min(max((value - start) * cells_per_unit, 0.0), last))])
        s = np.uint32(s + (value >= edges[s]))
        while value >= edges[s]:
            s = np.uint32(s + 1)
        while s > 0 and value < edges[np.uint32(s - 1)]:
            s = np.uint32(s - 1)
        segments[i] = s
        u[i] = (value - origins[s]) * rates[s]
