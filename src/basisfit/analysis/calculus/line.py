"""A path through the inputs on which one column moves and the others stay."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from basisfit._errors import BasisfitError, listing
from basisfit._types import EPSILON, Floats, Integers
from basisfit.bases.design import Design
from basisfit.formula.expression import Expression
from basisfit.formula.variable import Variable
from basisfit.io.batch import Batch, Kind
from basisfit.model.schema import Schema
from basisfit.rows.computed import columns_of, with_computed
from basisfit.rows.rows import concatenate


@dataclass(frozen=True, eq=False)
class Line:
    """``column`` moves, as each of ``variables``; the one row of ``held`` has the other inputs."""

    column: str
    variables: tuple[Variable, ...]
    held: Batch

    def at(self, x: Floats) -> Batch:
        """A row for each position."""
        rows = self.held.take(np.zeros(len(x), dtype=int))
        return moved(rows, self.column, x, self.variables)

    def along(self, tree: Expression, x: Floats) -> Floats:
        """An expression of the inputs at each position."""
        return tree.evaluate({n: x if n == self.column else self.held[n] for n in tree.names})

    def grain(self, x: Floats) -> Floats:
        """The least step that the column and all its variables can register, near each row of x.

        Slopes are taken over a whole row, since at one point a variable may stand still.
        """
        grain, widths = np.abs(x).max(1), np.ptp(x, axis=1)
        with np.errstate(all="ignore"):
            for variable in (v for v in self.variables if v.is_computed):
                values = self.along(variable.expression, x)
                step = np.abs(values).max(1) / np.ptp(values, axis=1) * widths
                grain = np.maximum(grain, np.where(np.isfinite(step), step, 0))
        return EPSILON * grain


def moved(rows: Batch, column: str, x: Floats, variables: Iterable[Variable]) -> Batch:
    """The rows with these values in a column, and so in the variables that hold it."""
    places = {name: place for name, place in rows.places.items() if name != column}
    return with_computed(replace(rows, loose={**rows.loose, column: x}, places=places), variables)


def variables_of(design: Design, column: str) -> tuple[Variable, ...]:
    """The forms in which a design uses a column."""
    forms = [*design.variables, *(variable for term in design.terms for variable in term.computed)]
    return tuple(variable for variable in forms if column in variable.columns)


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
    beside = (Variable(n) for n in columns_of(variables_of(design, column)) if n != column)
    others = (*(v for v in design.variables if column not in v.columns), *beside)
    narrowed = replace(schema, inputs=others, offered=())
    names = [name for name in schema.input_columns if name in narrowed.input_columns]
    if at is None or isinstance(at, Mapping):  # a random term's group need not be given
        names = [name for name in names if name not in schema.optional or name in (at or ())]
    if not names:
        return Batch(1, {}), np.zeros(1, dtype=int)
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
