"""The readings that are to be calibrated, from bare values or from a table or file."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError, Note, listing
from basisfit._types import Floats, Integers
from basisfit.io.batch import Batch, Column, Kind
from basisfit.io.naming import ColumnRequest, respell
from basisfit.model.schema import Schema
from basisfit.model.table import as_array
from basisfit.rows.levels import gathered, grouped
from basisfit.rows.opening import open_source


@dataclass(frozen=True)
class Readings:
    """Readings, and what is known of the inputs at which they were taken.

    Attributes
    ----------
    original
        Whether they are in the units of the target's column, and not yet transformed.
    column
        The input to solve for, if there is doubt.
    at, beside
        The other inputs: those with one value for all the readings, and those with one for each.
    kept
        Columns that only say which reading is which.
    """

    values: Floats
    original: bool
    column: str | None
    at: dict[str, Any]
    beside: dict[str, Column]
    notes: tuple[Note, ...] = ()
    kept: dict[str, np.ndarray] = field(default_factory=dict)

    def take(self, rows: Integers) -> Readings:
        """Some of them."""
        beside = {name: column[rows] for name, column in self.beside.items()}
        return replace(self, values=self.values[rows], beside=beside)

    def groups(self) -> Iterator[tuple[Integers | slice, dict[str, Any]]]:
        """The rows that share their other inputs, with those. Rows that lack one are left out."""
        if not self.beside:
            yield slice(None), self.at
            return
        batch = Batch(len(self.values), self.beside)
        for rows in grouped(batch, list(self.beside)):
            own = {n: as_array(c[rows[:1]], Kind.NUMBER)[0] for n, c in self.beside.items()}
            yield rows, self.at | own


def read_readings(
    schema: Schema,
    data: object,
    column: str | None,
    at: object,
    original: bool,
    by: str | None = None,
    keep: Sequence[str] = (),
) -> Readings:
    """Find the readings in the user's data, and beside them any inputs that ``at`` leaves out."""
    if not isinstance(at, Mapping | None):
        raise BasisfitError("at must map the other inputs to their values, as in {'temp': 20}")
    given = dict(at or {})
    each = {name: given.pop(name) for name in list(given) if np.ndim(given[name])}
    labels = [name for name in schema.input_columns if schema.kinds[name] is Kind.TEXT]
    texts = [name for name in (*labels, by) if name is not None and name not in (at or {})]
    data = [data] if isinstance(data, numbers.Real) else data
    apart = [name for name in keep if name not in (*schema.kinds, "reading")]
    wanted = dict.fromkeys([*texts, *apart], Kind.TEXT)
    source = open_source(data, dict.fromkeys(keep) | wanted, others=True, unnamed=[["reading"]])
    free = [name for name in schema.numeric_columns if name not in (at or {})]
    sought = ColumnRequest(
        dict.fromkeys([*keep, *wanted, *free, *schema.target_columns, "reading"])
    )
    spelt = dict(zip(respell(source.names, sought, "the data"), source.names, strict=True))
    if column is None and len(absent := [n for n in free if n not in spelt] or free) == 1:
        (column,) = absent
    others = [*texts, *(name for name in free if name != column and name in spelt)]
    name = _readings_column(schema, [name for name in spelt if name not in others + apart])
    if source.kind(spelt[name]) is Kind.TEXT:
        raise BasisfitError(f"column {name!r} holds text, but readings must be numbers")
    batch = gathered(source, [spelt[one] for one in dict.fromkeys([name, *others, *keep])])
    beside = {other: batch[spelt[other]] for other in others}
    if each:
        kinds = {name: schema.kinds.get(name, Kind.TEXT) for name in each}
        held = gathered(open_source(each, kinds), list(each))
        if held.length != batch.length:
            raise BasisfitError(
                f"at has {held.length:,} rows for {batch.length:,} readings; give each input "
                "one value, or one for each reading"
            )
        beside |= {name: held[name] for name in each}
    if column in given or column in beside:
        raise BasisfitError(f"{column!r} is being solved for; leave it out of at")
    original = original or name in schema.target_columns
    kept = {name: as_array(batch[name], source.kind(name)) for name in keep}
    values = np.array(batch[spelt[name]])
    return Readings(values, original, column, given, beside, source.notes, kept)


def _readings_column(schema: Schema, names: list[str]) -> str:
    for name in (schema.target_columns[0], "reading"):
        if name in names:
            return name
    if len(names) != 1 or names[0] in schema.input_columns:
        raise BasisfitError(
            f"cannot tell which of {listing(names)} holds the readings; name that column "
            f"{schema.target_columns[0]!r} or 'reading'"
        )
    return names[0]
