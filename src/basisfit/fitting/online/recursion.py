"""RLS: the batch fit's own triangular factor, kept up to date a row at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._numerics.ranges import column_ranges
from basisfit._plain import storable
from basisfit._types import EPSILON, Floats
from basisfit.bases.design import Design, block_length
from basisfit.bases.options import roomy
from basisfit.fitting.online.givens import Triangle
from basisfit.fitting.online.rules import RLS
from basisfit.fitting.online.widening import Reach, first_beyond, reach_of, with_ranges
from basisfit.io.batch import Batch
from basisfit.rows.rows import Chunk, Rows
from basisfit.rows.survey import Ranges, Survey, merge_ranges
from basisfit.solvers.objective import Objective
from basisfit.summary.householder import fill_block
from basisfit.summary.summary import Summary

# Up to this many weights, a row that earlier rows leave open is predicted as `fit` would.
# That costs a factorisation for each such row, so wider models hold open weights at zero.
_MOST_SOLVED_AFRESH = 100
# When it forgets, a polynomial is worked within this many standard deviations of the mean.
_WINDOW = 8
# The share of its working range below which that window is moved to, though no row has left it.
_NARROWEST = 1 / 16

Span = tuple[float, float]


@storable("recursion")
@dataclass(frozen=True, eq=False)
class Recursion:
    """What RLS remembers: the factor of [1 | Φ − shift | T − shift].

    The shift and the polynomials' ranges follow the rows. They move at rows that the sequence
    alone decides, so the way it is cut into calls changes nothing. A model that cannot fit a
    constant has zeros for the first column, and a shift that leaves the constant out.

    Attributes
    ----------
    constant
        The value of each polynomial's input that has had only one so far.
    """

    rule: RLS
    design: Design
    triangle: Triangle
    shift: Floats
    constant: Ranges
    n: int = 0

    @staticmethod
    def begin(rule: RLS, design: Design, outputs: int) -> Recursion:
        """Start from no information."""
        size = 1 + design.size + outputs
        empty = Triangle.of(np.zeros((0, size)), np.ones(1 + design.size), np.zeros(size), 0)
        return Recursion(rule, design, empty, np.zeros(size - 1), {})

    @property
    def is_sound(self) -> bool:
        """Whether the parts agree, as they may not in a file."""
        triangle = self.triangle
        fits = triangle.regressors == 1 + self.design.size <= len(self.shift)
        return fits and triangle.is_sound and self.shift.shape == (len(triangle.unit) - 1,)

    @cached_property
    def summary(self) -> Summary:
        """The rows as the batch solver takes them."""
        factor, rank = self.triangle.factor, self.triangle.rank
        if not self.design.layout.spans_constant:
            factor[0, 0] = np.sqrt(self._weight(self.n))
        # Each row that left the rank alone added one squared residual, since discounted.
        count = rank + self._weight(max(self.n - rank, 0))
        return Summary(factor, self.shift, len(factor) - 1 - self.design.size, count)

    @property
    def is_determined(self) -> bool:
        """Whether the rows settle the curve everywhere."""
        layout = self.design.layout
        return self.triangle.rank == layout.spans_constant + self.design.size - layout.redundancy

    def mean(self, batch: Batch) -> Floats:
        """wᵀφ, shape (rows, outputs), with no SVD. It is the batch fit's if `is_determined`."""
        size = self.design.size
        return self.design.combine(batch, self.triangle.solution(), *np.split(self.shift, [size]))

    def _weight(self, rows: int) -> float:
        forget = self.rule.forget
        return float(rows) if forget == 1 else (1 - forget**rows) / (1 - forget)

    def learn(self, chunk: Chunk, ranges: Ranges) -> tuple[Recursion, Floats]:
        """The memory after these rows, and each one's prediction from before it.

        ``ranges`` are those of all earlier rows.
        """
        memory, rows, count = self, chunk.rows, len(chunk.rows)
        predictions, start, scanned = np.empty(rows.targets.shape), 0, 0

        def ranges_through(more: int) -> Ranges:
            """Of the rows before ``start``, and this many more. Few blocks need them."""
            nonlocal ranges, scanned
            if scanned < start + more:
                ranges = _widened(ranges, rows.take(slice(scanned, start + more)), self.design)
                scanned = start + more
            return ranges

        while start < count:
            stop = min(start + block_length(len(memory.shift)), start + memory._until_due(), count)
            part = rows if stop - start == count else rows.take(slice(start, stop))
            taken = first_beyond(memory._reach(), part.batch) if len(part) else 0
            if not 0 < taken == len(part):
                part = rows.take(slice(start, start + max(taken, 1)))
            if not taken:
                memory = memory._refitted(part, _widened(ranges_through(0), part, self.design))
            memory = memory._with(part, ranges_through, predictions[start : start + len(part)])
            start += len(part)
        if not memory.triangle.is_sound:
            raise BasisfitError(
                "these rows take the basis functions beyond floating point; correct any wild "
                "value, or express the columns in other units"
            )
        return memory, predictions

    def _with(self, rows: Rows, ranges: Callable[[int], Ranges], predictions: Floats) -> Recursion:
        design, forget, count = self.design, self.rule.forget, len(rows)
        block = np.empty((count, 1 + len(self.shift)))
        fill_block(design, rows, self.shift, block)
        block[:, 0] = design.layout.spans_constant
        triangle, done, pause = self.triangle, 0, design.size < _MOST_SOLVED_AFRESH
        while done < count:
            before, rest = triangle, slice(done, None)
            triangle, place = before.extended(block[rest], forget, predictions[rest], pause)
            if (place := done + place) < count and self.n + place:
                lead = slice(done, place)
                before, _ = before.extended(block[lead], forget, predictions[lead])
                if design.is_plain:  # the working weights are the user's own
                    weights = before.shortest_solution()
                else:
                    summary = replace(self, triangle=before, n=self.n + place).summary
                    weights = Objective(design, summary, ranges(place)).reduced.base
                predictions[place] = weights[0] + block[place, 1 : len(weights)] @ weights[1:]
            done = place + 1
        predictions += self.shift[design.size :]
        if not self.n:
            predictions[0] = 0
        return Recursion(self.rule, design, triangle, self.shift, self.constant, self.n + count)

    def _until_due(self) -> int:
        """The rows before the working basis is next refitted, whatever they hold."""
        due = 1 << 2 * (((self.n - 1).bit_length() + 1) // 2) if self.n else 0  # 0, 1, 4, 16, …
        if self.rule.forget < 1 and reach_of(self.design).ranges:
            return min(due - self.n, -self.n % max(int(2 / (1 - self.rule.forget)), 64))
        return due - self.n

    def _reach(self) -> Reach:
        reach = reach_of(self.design)
        return replace(reach, ranges=reach.ranges | self.constant) if self.constant else reach

    def _refitted(self, row: Rows, ranges: Ranges) -> Recursion:
        """The same information, in a working basis that suits the rows so far and this one."""
        spans = {key: self._span(key, row, ranges) for key in reach_of(self.design).ranges}
        design = self.design
        if reach_of(design).levels:
            design = design.covering(Survey.of(Chunk(row, 1, ranges=ranges)))
        design = with_ranges(design, {key: roomy(*span) for key, span in spans.items()})
        constant = {key: span for key, span in spans.items() if roomy(*span) != span}

        factor, shift = self._expressed_in(design)
        if not design.layout.spans_constant:
            shift = np.zeros_like(shift)
            shift[: design.size] = design.layout.matrix(shift[: design.size])[0, 1:]
        elif self.n:
            former, shift = shift, shift + factor[0, 1:] / factor[0, 0]  # the mean
            shift[design.size :] *= design.intercept
            factor[0, 1:] += factor[0, 0] * (former - shift)
        else:
            shift = np.r_[design.evaluate(row.batch)[0, 1:], row.targets[0] * design.intercept]
        rounding = np.zeros(len(factor[0]))
        rounding[1 : 1 + design.size] = design.rounding(ranges)
        rounding[1 : 1 + design.size] += 2 * EPSILON * np.abs(shift[: design.size])
        origin = -shift[: design.size]
        for term, columns in zip(design.terms, design.slices, strict=True):
            if term.is_column:  # its zero may be arbitrarily far from the rows
                origin[columns] = np.nan
        triangle = Triangle.of(factor, np.r_[1, origin], rounding, self._weight(self.n))
        triangle = triangle.with_floor_of(self.triangle)
        return Recursion(self.rule, design, triangle, shift, constant, self.n)

    def _expressed_in(self, design: Design) -> tuple[Floats, Floats]:
        """The factor's rows, and the shift, for another working basis."""
        factor, size = self.triangle.factor, self.design.size
        if design is self.design:
            return factor, self.shift
        # A constant input sits at the centre of any range. The narrowest magnifies no rounding.
        points = {key: _point(*span) for key, span in self.constant.items()}
        expression = with_ranges(self.design, points).express(design)
        linear = expression[1:, 1:]
        rows = np.hstack([factor[:, :1], factor[:, 1 : 1 + size] @ linear, factor[:, 1 + size :]])
        return rows, np.r_[expression[0, 1:] + self.shift[:size] @ linear, self.shift[size:]]

    def _span(self, key: str, row: Rows, ranges: Ranges) -> Span:
        """The stretch of a polynomial's input that holds the remembered rows, and this one."""
        low, high = ranges[key]
        if not self.design.layout.spans_constant:
            return min(low, 0.0), max(high, 0.0)  # the model is pinned there
        if self.rule.forget == 1 or self.n < 2 or key in self.constant:
            return low, high
        value, reach = float(np.asarray(row.batch[key])[0]), reach_of(self.design).ranges[key]
        for term, columns in zip(self.design.terms, self.design.slices, strict=True):
            if term.size and (working := term.working_ranges.get(key)):
                column, summary = columns.start + list(term.working_ranges).index(key), self.summary
                scale = 2 / np.ptp(roomy(*working))
                mean = sum(working) / 2 + (self.shift + summary.offsets)[column] / scale
                variance = summary.sums_of_squares(centred=True)[column] / summary.total_weight
                half = _WINDOW * np.sqrt(variance)
                # Rows that only dwell somewhere may come back, and the floor keeps them a place.
                if reach[0] <= value <= reach[1] and half > _NARROWEST:
                    return working
                start, end = max(low, mean - half / scale), min(high, mean + half / scale)
                span = float(min(start, value)), float(max(end, value))
                return span if roomy(*span) == span else (low, high)
        return low, high


def _point(low: float, high: float) -> Span:
    centre = sum(roomy(low, high)) / 2
    half = max(float(np.spacing(abs(centre))), 1e-200)
    return centre - half, centre + half


def _widened(ranges: Ranges, rows: Rows, design: Design) -> Ranges:
    keys = [variable.key for variable in design.variables if variable.key in ranges]
    if not keys:
        return ranges
    lowest, highest = column_ranges(rows.batch.matrix(keys)).tolist()
    return merge_ranges(ranges, dict(zip(keys, zip(lowest, highest, strict=True), strict=True)))
