"""The fitted curve along one column, and all the places where it takes a value."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from basisfit._errors import BasisfitError, listing
from basisfit._types import EPSILON, Floats, Mask
from basisfit.analysis.calculus.features import MOST_PANELS, cuts
from basisfit.analysis.calculus.landmarks import require_passable
from basisfit.analysis.calculus.line import Line, held_rows, moving_column, variables_of
from basisfit.analysis.calculus.panels import resolve
from basisfit.analysis.calculus.parts import require_one_curve
from basisfit.model import prediction
from basisfit.model.original import OriginalScale
from basisfit.model.predictive import Predictive
from basisfit.model.state import State
from basisfit.rows.computed import plus_offsets
from basisfit.rows.rows import Chunk, Rows

_POINTS_AT_ONCE = 256  # so many cost hardly more than one, beside NumPy's overhead
_NEAR = 2.0**-26  # √ε, the usual relative step for a slope by differences
_MOST_BITS = 100  # about twice a double's 53, for a root far nearer 0 than its bracket


@dataclass(frozen=True, eq=False)
class Section:
    """A model of one output on a line, whose column was fitted from ``low`` to ``high``."""

    state: State
    line: Line
    low: float
    high: float

    @classmethod
    def of(cls, state: State, column: str | None, at: object) -> Section:
        """Check the user's choice of column and of the other inputs."""
        require_one_curve(state, "invert")
        schema, design = state.schema, state.design
        if state.summary.outputs > 1:
            outputs = listing(target.label for target in schema.targets)
            raise BasisfitError(f"invert needs one output, not {outputs}; fit that one on its own")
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

    def roots(self, value: float) -> Floats:
        """Ascending. A stretch on which the curve stays at the value counts once."""
        x, gaps = self.outline[0], self.outline[1] - value
        signs = np.sign(gaps) * (np.abs(gaps) > self.rounding)
        near = np.flatnonzero(signs == 0)
        runs = np.split(near, np.flatnonzero(np.diff(near) > 1) + 1) if len(near) else []
        touching = [x[run[np.abs(gaps[run]).argmin()]] for run in runs]
        starts = np.flatnonzero(signs[:-1] * signs[1:] < 0)

        def is_short(x: Floats) -> Mask:
            return (self.mean(x) - value) * np.resize(signs[starts], len(x)) > 0

        before, after = narrow(is_short, x[starts], x[starts + 1])
        nearer = np.abs(self.mean(before) - value) < np.abs(self.mean(after) - value)
        crossing = np.where(nearer, before, after)[~self._jumps(before, after)]
        return np.sort(np.r_[touching, crossing])

    def _jumps(self, before: Floats, after: Floats) -> Mask:
        """A jump is no higher for being measured more widely, as a steep slope would be."""
        grain = self.line.grain(np.column_stack([before, before * (1 + _NEAR)]))
        margin = 16 * np.maximum(grain, after - before)
        wider = np.maximum(before - margin, self.low), np.minimum(after + margin, self.high)
        rise = np.abs(self.mean(after) - self.mean(before))
        wider_rise = np.abs(self.mean(wider[1]) - self.mean(wider[0]))
        visible = max(1e-7 * float(np.ptp(self.outline[1])), 16 * self.rounding)
        return (rise > visible) & (2 * rise > wider_rise)


def narrow(holds: Callable[[Floats], Mask], yes: Floats, no: Floats) -> tuple[Floats, Floats]:
    """Close in on where ``holds`` turns false between each pair of points.

    A call costs far more than a point, so each step cuts a pair into many parts. ``holds`` gets
    the first cut of every pair, then the second, and so on.
    """
    pairs = np.arange(len(yes))
    bits = max(int(np.log2(_POINTS_AT_ONCE / max(len(yes), 1))), 1)
    shares = np.arange(1, 2**bits)[:, None] / 2**bits
    for _ in range(_MOST_BITS // bits):
        if (np.nextafter(yes, no) == no).all():
            break
        inner = yes + (no - yes) * shares
        held = np.vstack([holds(inner.ravel()).reshape(inner.shape), np.zeros(len(yes), bool)])
        points, first = np.vstack([yes, inner, no]), held.argmin(0)
        yes, no = points[first, pairs], points[first + 1, pairs]
    return yes, no
