"""The way back from the scale of a target, such as ``1/T``, to the units of its column."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError, listing
from basisfit._types import Floats
from basisfit.formula.expression import Expression, Name, Values
from basisfit.formula.variable import Variable
from basisfit.model.schema import Schema, measured_columns
from basisfit.rows.survey import Ranges

# An inverse is tried at these shares of the fitted range, and must come back to within this share.
# At a turning point, as of a sine, rounding alone costs half of the 16 digits.
_TRIED_AT, _ROUND_TRIP = np.linspace(0, 1, 64), 1e-6
# The golden section of a range is a value that no formula is likely to treat specially.
_ORDINARY = 0.618


@dataclass(frozen=True, eq=False)
class OriginalScale:
    """Undoes the targets of a model that was fitted on these ranges.

    ``inputs`` has the rows in question, for a target such as ``y/x`` that holds an input.
    """

    schema: Schema
    ranges: Ranges
    inputs: Values

    @cached_property
    def columns(self) -> list[str]:
        """The column that each target measures."""
        return list(map(self._column, self.schema.targets))

    @cached_property
    def inverses(self) -> list[Expression]:
        """Each of those in terms of the inputs and of its target, named by `Variable.key`."""
        return list(map(self._inverse, self.schema.targets, self.columns))

    def undo(self, values: Floats) -> Floats:
        """Values of the targets, shape (rows,) or (rows, outputs), as values of their columns."""
        targets = self.schema.targets
        parts = zip(
            targets, self.inverses, values.reshape(len(values), len(targets)).T, strict=True
        )
        undone = [tree.evaluate({**self._beside(t), t.key: own}) for t, tree, own in parts]
        return np.column_stack(undone).reshape(values.shape)

    def bound(self, own: Floats, opposite: Callable[[], Floats], centre: Floats) -> Floats:
        """An end of an interval undone. Where a target falls, as 1/T does, the ends change places.

        One that lies past a pole, as 1/T = 0 is, stands for no limit at all.
        """
        signs = np.empty((len(own), len(self.columns)))
        for k, (target, column) in enumerate(zip(self.schema.targets, self.columns, strict=True)):
            slope, beside = target.expression.derivative(column), self._beside(target)
            signs[:, k] = np.sign(slope.evaluate({**beside, column: self._ordinary(column)}))
        directions = signs.reshape(own.shape)
        values = np.where(directions < 0, opposite(), own) if (directions < 0).any() else own
        undone, middle = self.undo(values), self.undo(centre)
        side = directions * np.sign(values - centre)
        with np.errstate(invalid="ignore"):
            is_past_pole = side * (middle - undone) > _ROUND_TRIP * np.abs(middle)
        return np.where(is_past_pole, np.copysign(np.inf, side), undone)

    def _beside(self, target: Variable) -> dict[str, Any]:
        return {n: self.inputs[n] for n in target.columns if n in self.schema.input_columns}

    def _ordinary(self, column: str) -> float:
        low, high = self.ranges.get(column, (0.0, 1.0))
        return low + _ORDINARY * (high - low)

    def _column(self, target: Variable) -> str:
        first, *others = measured_columns([target], self.schema.input_columns)
        if others:
            raise _cannot_undo(target, f"it depends on {listing([first, *others])}")
        return first

    def _inverse(self, target: Variable, column: str) -> Expression:
        inverse = target.expression.solved_for(column, Name(target.key))
        if inverse is None:
            raise _cannot_undo(target, f"it has no formula that leads back to {column!r}")
        if target.is_computed and column in self.ranges:
            low, high = self.ranges[column]
            row: dict[str, Any] = {name: self._ordinary(name) for name in target.columns}
            tried = row[column] = low + (high - low) * _TRIED_AT
            errors = inverse.evaluate({**row, target.key: target.evaluate(row)}) - tried
            if (np.abs(errors) > _ROUND_TRIP * max(abs(low), abs(high))).any():
                reason = f"it does not tell {column!r} from {low:g} to {high:g} from other values"
                raise _cannot_undo(target, reason)
        return inverse


def _cannot_undo(target: Variable, reason: str) -> BasisfitError:
    return BasisfitError(
        f"the target {target.label} cannot be undone, as {reason}; leave out original, and work "
        "on the target's scale"
    )
