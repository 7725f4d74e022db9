"""What there is to draw: a model, its inputs as axes, and perhaps some of its rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Floats
from basisfit.analysis.calculus.features import cuts
from basisfit.analysis.calculus.line import Line, variables_of
from basisfit.bases.families.axes import core
from basisfit.bases.families.categorical import CategoricalTerm
from basisfit.bases.options import roomy
from basisfit.bases.term import Term
from basisfit.formula.expression import Name
from basisfit.formula.variable import Variable
from basisfit.io.batch import Batch, Column, Kind, Labels
from basisfit.model import prediction
from basisfit.model.predictive import Predictive
from basisfit.model.state import State
from basisfit.rows.computed import columns_of, plus_offsets, with_computed
from basisfit.rows.rows import Chunk, Rows
from basisfit.rows.sample import Sample

_LOGARITHMS = ("log", "ln", "log2", "log10")
_FEWEST_POINTS, _MOST_POINTS = 400, 8_000  # one to three pixels, and eight to one
_MOST_CYCLES = 50  # at a dozen pixels each, more run together into a block of colour
_CROWDED = 0.03  # of an axis: some twenty pixels, where half the rows cannot be told apart
# So many points between two knots come within 1% of the top of a lone cubic B-spline.
_PROBES = 6
_VISIBLE = 1e-3  # of the curve's height: under a pixel


@dataclass(frozen=True)
class Input:
    """A column as an axis, in its own units. A category's positions are its levels' numbers.

    A ``folded`` axis is one period long, and every row is wrapped into it. The curve is drawn for
    the period that starts at ``origin``. A logarithmic axis from 0 is straight up to ``least``.
    """

    name: str
    low: float
    high: float
    category: CategoricalTerm | None = None
    is_date: bool = False
    is_log: bool = False
    folded: bool = False
    origin: float = 0.0
    least: float = 0.0

    @property
    def levels(self) -> tuple[str, ...]:
        """A category's levels; none for a number."""
        return self.category.levels if self.category else ()

    def first_levels(self, count: int) -> Input:
        """A category's axis as far as this many levels; a number's as it is."""
        return Input.of_levels(self.name, self.levels[:count]) if self.category else self

    @staticmethod
    def of_levels(name: str, levels: tuple[str, ...]) -> Input:
        """A category's axis."""
        return Input(name, 0, len(levels) - 1, CategoricalTerm(Variable(name), levels))

    def folded_into(self, period: float) -> Input:
        """The axis of one period, from amid the rows, where doubt of its length counts least."""
        origin = period * ((self.low + self.high) / 2 // period)
        return Input(self.name, 0, period, is_date=self.is_date, folded=True, origin=origin)

    def grid(self, points: int) -> Floats:
        """Positions from end to end, evenly spaced as drawn."""
        if self.category:
            return np.arange(self.high + 1)
        if self.least:
            straight = np.linspace(0, self.least, points // 8, endpoint=False)
            return np.r_[straight, np.geomspace(self.least, self.high, points - len(straight))]
        return (np.geomspace if self.is_log else np.linspace)(self.low, self.high, points)

    def positions(self, batch: Batch) -> Floats:
        """Where each row lies along the axis; NaN for one that is not on it."""
        if self.category:
            return self.category.level_numbers(batch).astype(float)
        values = np.asarray(batch[self.name])
        if self.folded:
            return values % self.high
        return np.where((values < self.low) | (values > self.high), np.nan, values)


@dataclass(frozen=True, eq=False)
class Scene:
    """A fit, and a bounded sample of rows if there is one."""

    state: State
    sample: Sample | None
    partial_residuals: bool = True

    @property
    def sampling(self) -> str:
        """What to say of the rows if they are not all there."""
        if self.sample is None or self.sample.is_complete:
            return ""
        return f"sample of {len(self.sample.rows):,} rows, about 1 in {2**self.sample.thinning:,}"

    def require_sample(self, kind: str) -> Sample:
        """The rows, for a plot that has no meaning without them."""
        if self.sample is None:
            raise BasisfitError(
                f"the {kind} plot needs rows, and a loaded, merged or updated fit keeps none; "
                f"pass them, as in plot(data, kind={kind!r})"
            )
        return self.sample

    @cached_property
    def residuals(self) -> Floats | None:
        """Target less curve in each row of the sample, shape (rows, outputs)."""
        if self.sample is None:
            return None
        return self.sample.rows.targets - self.state.mean(self.sample.rows.batch)

    @cached_property
    def inputs(self) -> dict[str, Input]:
        """Each column that the basis uses, reaching over the fitted rows and those shown."""
        design = self.state.design
        categories = {v.column: own for v, own in design.categories.items()}
        return {
            name: Input.of_levels(name, categories[name])
            if name in categories
            else self._numeric(name)
            for name in columns_of(design.variables)
        }

    @property
    def fixed_inputs(self) -> list[Input]:
        """The inputs that the population's curve has: all but the groups of random terms."""
        groups = self.state.design.optional_columns
        return [axis for name, axis in self.inputs.items() if name not in groups]

    def _numeric(self, name: str) -> Input:
        state = self.state
        uses = [variable for variable in state.design.variables if name in variable.columns]
        ranges = state.digest.ranges
        ends = np.array(ranges.get(name) or uses[0].inverse(np.array(ranges[uses[0].key])))
        if self.sample is not None:
            ends = np.r_[ends, np.asarray(self.sample.rows.batch[name])]
        ends, counts = np.unique(ends[~np.isnan(ends)], return_counts=True)
        if state.design.is_tabular and self.sample is not None:  # whose terms set outliers apart
            ends = ends[core(ends, counts.astype(float))]
        low, high = float(ends[0]), float(ends[-1])
        if not any(variable.is_computed for variable in uses):
            low, high = roomy(low, high)
        is_date = state.schema.kinds[name] is Kind.DATE
        if not is_date and low >= 0 and (least := self._least_dose(name, high)):
            return Input(name, low, high, is_log=True, least=least * (low == 0))
        is_log = all(_is_logarithmic(variable, name) for variable in uses)
        return Input(name, low, high, is_date=is_date, is_log=is_log and high > 10 * low)

    def _least_dose(self, name: str, high: float) -> float:
        """The least positive value, where an equation's rows come in decades; or else 0."""
        if self.sample is None or not any(t.computed or t.offsets for t in self._searched):
            return 0.0
        values = np.unique(np.asarray(self.sample.rows.batch[name]))
        values = values[values > 0]
        is_crowded = len(values) > 3 and np.median(values) < _CROWDED * high
        return float(values[0]) if is_crowded and high > 300 * values[0] else 0.0

    @property
    def _searched(self) -> list[Term]:
        return [term for term in self.state.design.terms if term.searched]

    def whole_inputs(self) -> list[Input]:
        """The `fixed_inputs`; the only one folded, if the whole curve repeats too often to see."""
        match self.fixed_inputs:
            case [axis]:
                periods = {_period(term, axis) for term in self.state.design.shown}
                period = periods.pop() if len(periods) == 1 else None
                if period and axis.high - axis.low > _MOST_CYCLES * period:
                    return [axis.folded_into(period)]
        return self.fixed_inputs

    def inputs_of(self, term: Term) -> list[Input]:
        """A term's columns. One that repeats many times is folded into a single period."""
        inputs = [self.inputs[name] for name in columns_of(term.variables)]
        for place, axis in enumerate(inputs):
            period = _period(term, axis)
            if period and axis.high - axis.low > 2 * period:
                inputs[place] = axis.folded_into(period)
        return inputs

    def points(self, axis: Input) -> int:
        """How fine a grid must be to follow the quickest function along this axis."""
        bends = [0.0]
        for factor in self.state.design.factors:
            if (
                axis.name in columns_of(factor.variables)
                and not factor.is_random
                and factor.is_readable
            ):
                period = _period(factor, axis)
                bends.append(factor.size * ((axis.high - axis.low) / period if period else 1))
                bends += [
                    len(own) * (axis.high - axis.low) / p for p, own in factor.seasons.items()
                ]
        needed = self._points_by_trial(axis) if self._searched and not axis.category else 0
        return int(np.clip(max(10 * max(bends), needed), _FEWEST_POINTS, _MOST_POINTS))

    def _points_by_trial(self, axis: Input) -> float:
        """For a curve whose size says nothing of its bends. A chord misses by h²f″/8."""
        batch = self.batch({axis.name: axis.origin + axis.grid(_MOST_POINTS)})
        with np.errstate(all="ignore"):
            curve = plus_offsets(self.state.mean(batch), batch, self.state.schema.offsets)[:, 0]
            miss = np.abs(np.diff(curve, 2)).max() / 8 / np.ptp(curve)
        return float(np.nan_to_num(_MOST_POINTS * np.sqrt(miss / _VISIBLE)))

    def outline(self, axis: Input, held: Mapping[str, float]) -> Floats:
        """An even grid, and the top or bottom of whatever is narrow enough to hide in its cells."""
        grid, design = axis.grid(self.points(axis)), self.state.design
        if axis.category or axis.folded:
            return grid

        def rows(x: Floats) -> Batch:
            return self.batch({axis.name: x} | {k: np.full(len(x), v) for k, v in held.items()})

        line = Line(axis.name, variables_of(design, axis.name), rows(grid[:1]))
        edges = cuts((f for f in design.factors if not f.periods), line, axis.low, axis.high)
        inside = edges[:-1, None] + np.outer(np.diff(edges), np.arange(_PROBES) / _PROBES)
        x = np.union1d(grid, inside)
        cells, places = np.searchsorted(grid, x, "right"), np.searchsorted(x, grid)
        kept = [grid]
        for curve in self.state.mean(rows(x)).T:
            gaps = np.abs(curve - np.interp(x, grid, curve[places]))
            hidden = np.isin(cells, cells[gaps > _VISIBLE * np.ptp(curve)])
            order = np.lexsort((curve, cells))
            lowest, highest = order[places], order[np.r_[places[1:], len(x)] - 1]
            kept += [x[ends[hidden[ends]]] for ends in (lowest, highest)]
        return np.unique(np.concatenate(kept))

    @cached_property
    def typical(self) -> dict[str, float]:
        """Where to hold each input while another varies: its median, or its commonest level."""
        typical = {}
        for name, axis in self.inputs.items():
            seen = axis.grid(3) if self.sample is None else axis.positions(self.sample.rows.batch)
            middle = np.bincount(seen.astype(int)).argmax() if axis.category else np.nanmedian(seen)
            typical[name] = float(middle)
        return typical

    def batch(self, positions: Mapping[str, Floats]) -> Batch:
        """Rows at these positions of some inputs, with the others at their typical ones.

        A random term's group has no typical level, so such rows are of its population.
        """
        length = len(next(iter(positions.values()), [0]))
        columns: dict[str, Column] = {}
        for name, axis in self.inputs.items():
            if name in self.state.design.optional_columns and name not in positions:
                continue
            values = positions[name] if name in positions else np.full(length, self.typical[name])
            is_text = axis.category is not None
            columns[name] = Labels(values.astype(np.int32), axis.levels) if is_text else values
        return with_computed(Batch(length, columns), self.state.design.variables)

    def predictive(self, batch: Batch) -> Predictive:
        """The model's distribution at each row. Without a group, the mean is the population's."""
        state, rows = self.state, Rows(batch, np.empty((batch.length, 0)))
        found = prediction.predictive(state, [Chunk(rows, batch.length)])
        if not state.design.optional_columns:
            return found
        between = prediction.shaped(state, state.sigma**2 * state.unseen_leverage(batch))
        return replace(found, mean_sd=np.sqrt(np.maximum(found.mean_sd**2 - between, 0)))


def _is_logarithmic(variable: Variable, column: str) -> bool:
    return any(Name(column).apply(log) in variable.expression.calls() for log in _LOGARITHMS)


def _period(term: Term, axis: Input) -> float | None:
    return term.periods.get(Variable(axis.name))
