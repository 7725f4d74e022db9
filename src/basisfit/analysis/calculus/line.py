"""A path through the inputs on which one column moves and the others stay."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from basisfit._errors import BasisfitError, listing
from basisfit._types import EPSILON, Floats, Integers
from basisfit.bases.design import Design
from basisfit.formula.variable import Variable
from basisfit.io.batch import Batch, Kind
from basisfit.model.schema import Schema
from basisfit.rows.rows import concatenate


@dataclass(frozen=True, eq=False)
class Line:
    """``column`` moves, as each of ``variables``; the one row of ``held`` has the other inputs."""

    column: str
    variables: tuple[Variable, ...]
    held: Batch

    @property
    def floor(self) -> float:
        """Where a transform such as log ends; −∞ if none does."""
        ends = (variable.inverse(np.array([-np.inf]))[0] for variable in self.variables)
        return float(max(ends, default=-np.inf))

    def at(self, x: Floats) -> Batch:
        """A row for each position."""
        rows = self.held.take(np.zeros(len(x), dtype=int))
        moving = {variable.key: variable.forward(x) for variable in self.variables}
        return replace(rows, loose={**rows.loose, self.column: x, **moving})

    def grain(self, x: Floats) -> Floats:
        """The least step that the column and all its transforms can register."""
        grain = np.abs(x)
        with np.errstate(all="ignore"):
            for variable in self.variables:
                step = np.abs(variable.forward(x) / variable.slope(x))
                grain = np.maximum(grain, np.where(np.isfinite(step), step, 0))
        return EPSILON * grain


def variables_of(design: Design, column: str) -> tuple[Variable, ...]:
    """The forms in which a design uses a column."""
    return tuple(variable for variable in design.variables if variable.column == column)


def moving_column(schema: Schema, design: Design, column: object) -> str:
    """The numeric input that the user means; unnamed, the only one that ``design`` has."""
    numeric = [name for name in schema.input_columns if schema.kinds[name] is not Kind.TEXT]
    if not numeric:
        raise BasisfitError("the model has no numeric input to move along; use predict")
    if column is None:
        choices = [name for name in numeric if variables_of(design, name)] or numeric
        if len(choices) > 1:
            raise BasisfitError(f"say which input is to vary: column is one of {listing(choices)}")
        return choices[0]
    if not isinstance(column, str) or column not in numeric:
        is_text = isinstance(column, str) and column in schema.input_columns
        problem = "is a category" if is_text else "is not a column among the model's inputs"
        raise BasisfitError(f"{column!r} {problem}; column must be one of {listing(numeric)}")
    return column


def held_rows(schema: Schema, design: Design, column: str, at: object) -> tuple[Batch, Integers]:
    """The complete rows of the other inputs, and each given row's place in them (-1: missing)."""
    others = tuple(variable for variable in design.variables if variable.column != column)
    if not others:
        return Batch(1, {}), np.zeros(1, dtype=int)
    narrowed = replace(schema, inputs=others, offered=())
    names = [name for name in schema.input_columns if name in narrowed.input_columns]
    absent = names if at is None else []
    if isinstance(at, Mapping):
        absent = [name for name in names if name not in at]
    if absent:
        raise BasisfitError(
            f"the result depends on {listing(absent)} too; say where, as in "
            f"at={{{absent[0]!r}: ...}} or, on the command line, --at NAME=VALUE"
        )
    if isinstance(at, Mapping):
        length = max((len(at[name]) for name in names if np.ndim(at[name])), default=1)
        at = {name: at[name] if np.ndim(at[name]) else [at[name]] * length for name in names}
    chunks = list(replace(narrowed, offered=tuple(names)).open_inputs(at).chunks())
    if not chunks:
        raise BasisfitError(f"at has no rows; give a value for {listing(names)}")
    complete = np.concatenate([c.spread(np.ones(len(c.rows), dtype=bool), False) for c in chunks])
    places = np.where(complete, np.cumsum(complete) - 1, -1)
    return concatenate([chunk.rows for chunk in chunks]).batch, places
