"""The fitted curve along one column, and all the places where it takes a value."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from basisfit._errors import BasisfitError, listing
from basisfit._numerics.threads import blocks, run_all
from basisfit._types import EPSILON, Floats, Integers, Mask
from basisfit.analysis.calculus.features import MOST_PANELS, cuts
from basisfit.analysis.calculus.landmarks import require_passable
from basisfit.analysis.calculus.line import Line, held_rows, moving_column, variables_of
from basisfit.analysis.calculus.panels import resolve
from basisfit.analysis.calculus.parts import require_one_curve
from basisfit.analysis.inversion.roots import crossings, levels_within, subdivided
from basisfit.bases.design import block_length
from basisfit.model import prediction
from basisfit.model.original import OriginalScale
from basisfit.model.predictive import Predictive
from basisfit.model.state import State
from basisfit.rows.computed import plus_offsets
from basisfit.rows.rows import Chunk, Rows

_NEAR = 2.0**-26  # √ε, the usual relative step for a slope by differences


@dataclass(frozen=True, eq=False)
class Section:
    """A model of one output on a line, whose column was fitted from ``low`` to ``high``."""

    state: State
    line: Line
    low: float
    high: float

    @classmethod
    def of(cls, state: State, column: str | None, at: object, action: str = "invert") -> Section:
        """Check the user's choice of column and of the other inputs."""
        require_one_curve(state, action)
        schema, design = state.schema, state.design
        if state.summary.outputs > 1:
            outputs = listing(target.label for target in schema.targets)
            raise BasisfitError(f"to {action} needs one output, not {outputs}; fit that one alone")
        if column is None and isinstance(at, Mapping):
            numeric = (name for name in schema.input_columns if name in state.digest.ranges)
            free = [name for name in numeric if name not in at]
            column = free[0] if len(free) == 1 else None
        column = moving_column(schema, design, column)
        held, places = held_rows(schema, design, column, at)
        if places.tolist() != [0]:
            raise BasisfitError("at must hold one value, not missing, for each of the other inputs")
        line = Line(column, variables_of(design, column), held)
        low, high = state.digest.ranges[column]
        require_passable(line, np.array([low]), np.array([high]))
        return cls(state, line, low, high)

    def mean(self, x: Floats) -> Floats:
        """The curve."""
        batch = self.line.at(x)
        return plus_offsets(self.state.mean(batch), batch, self.state.schema.offsets)[:, 0]

    def slope(self, x: Floats) -> Floats:
        """Its derivative."""
        design, column, slopes = self.state.design, self.line.column, np.empty(len(x))
        offsets = [variable for variable in design.offsets if column in variable.columns]

        def work(rows: slice) -> None:
            batch = self.line.at(x[rows])
            with np.errstate(invalid="ignore"):  # sqrt has no slope at 0
                slopes[rows] = design.derivative(batch, column) @ self.state.estimate.weights[:, 0]
                slopes[rows] += sum(variable.derivative(batch, column) for variable in offsets)

        run_all(work, blocks(len(x), block_length(design.size)))
        return slopes

    @cached_property
    def original(self) -> OriginalScale:
        """The way back to the units of a reading, which must be the same all along the line."""
        schema = self.state.schema
        if self.line.column in schema.targets[0].columns:
            raise BasisfitError(
                f"the target {schema.targets[0].label} holds {self.line.column!r}, which is being "
                "solved for; leave out original, and give the reading on the target's scale"
            )
        return OriginalScale(schema, self.state.digest.ranges, self.line.held)

    def on_model_scale(self, readings: Floats) -> Floats:
        """Readings of the target's column as values of the target."""
        target, (column,) = self.state.schema.targets[0], self.original.columns
        held = {name: self.line.held[name] for name in target.columns if name != column}
        return target.evaluate({**held, column: readings})

    def predictive(self, x: Floats) -> Predictive:
        """The distribution of a reading."""
        rows = Rows(self.line.at(x), np.empty((len(x), 0)))
        return prediction.predictive(self.state, [Chunk(rows, len(x))])

    @cached_property
    def rounding(self) -> float:
        """How near a value the curve must come to count as reaching it."""
        state, x = self.state, np.linspace(self.low, self.high, 65)
        matrix = state.design.evaluate(self.line.at(x), state.summary.design_shift)
        known = np.abs(self.line.at(x).matrix([v.key for v in state.schema.offsets])).sum(1)
        summed = (np.abs(matrix) @ np.abs(state.estimate.weights)).max() + known.max()
        return float(EPSILON * (128 * summed + 2 * abs(state.summary.target_shift[0])))

    def turning_points(
        self,
        function: Callable[[Floats], Floats],
        columns: int,
        low: float,
        high: float,
        tolerance: float,
        most: int = MOST_PANELS,
    ) -> Floats:
        """Ascending points between which each of the function's columns is monotone."""
        edges = cuts(self.state.design.terms, self.line, low, high, most)
        rounding = np.full(columns, self.rounding)
        panels = resolve(function, self.line, edges[:-1], edges[1:], rounding, tolerance, most)
        return np.unique(np.concatenate([edges, *(some.turning_points() for some in panels)]))

    @cached_property
    def outline(self) -> tuple[Floats, Floats]:
        """Points of the fitted range between which the curve is monotone, and its values there."""
        x = self.turning_points(lambda x: self.mean(x)[:, None], 1, self.low, self.high, 1e-15)
        return x, self.mean(x)

    def turns(self) -> tuple[Integers, Integers, Floats]:
        """The first and last point of the outline in each turn; 1 for a peak, −1 for a trough."""
        steps = np.diff(self.outline[1])
        moves = np.flatnonzero(np.abs(steps) > self.rounding)
        signs = np.sign(steps[moves])
        turning = np.flatnonzero(np.diff(signs))
        return moves[turning] + 1, moves[turning + 1], signs[turning]

    def roots(self, levels: Floats) -> tuple[Integers, Floats]:
        """Each place where the curve has one of these ascending levels, and which one that is.

        They come in no order. A stretch on which the curve stays at a level counts once.
        """
        x, values = self.outline
        if len(finer := subdivided(x, len(levels))) > len(x):
            x, values = finer, self.mean(finer)
        least, greatest = values - self.rounding, np.nextafter(values + self.rounding, np.inf)

        near, touched = levels_within(least, greatest, levels)
        order = np.argsort(touched, kind="stable")
        near, touched = near[order], touched[order]
        starts = (np.diff(near, prepend=-2) != 1) | (np.diff(touched, prepend=-1) != 0)
        nearest = np.lexsort([np.abs(values[near] - levels[touched]), np.cumsum(starts)])[starts]

        lows, highs = np.minimum(greatest[:-1], greatest[1:]), np.maximum(least[:-1], least[1:])
        cells, crossed = levels_within(lows, highs, levels)
        found, above = crossings(self.mean, (x, values), cells, levels[crossed], self.rounding)
        if len(apart := np.flatnonzero(found != above)):
            before, after = np.sort([found[apart], above[apart]], axis=0)
            gaps = [np.abs(self.mean(end) - levels[crossed[apart]]) for end in (before, after)]
            found[apart] = np.where(gaps[0] < gaps[1], before, after)
            jumps = apart[self._jumps(before, after)]
            crossed, found = np.delete(crossed, jumps), np.delete(found, jumps)
        return np.r_[touched[nearest], crossed], np.r_[x[near[nearest]], found]

    def _jumps(self, before: Floats, after: Floats) -> Mask:
        """A jump is no higher for being measured more widely, as a steep slope would be."""
        grain = self.line.grain(np.column_stack([before, before * (1 + _NEAR)]))
        margin = 16 * np.maximum(grain, after - before)
        wider = np.maximum(before - margin, self.low), np.minimum(after + margin, self.high)
        rise = np.abs(self.mean(after) - self.mean(before))
        wider_rise = np.abs(self.mean(wider[1]) - self.mean(wider[0]))
        visible = max(1e-7 * float(np.ptp(self.outline[1])), 16 * self.rounding)
        return (rise > visible) & (2 * rise > wider_rise)
