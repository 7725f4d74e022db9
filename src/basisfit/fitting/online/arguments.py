"""From the arguments of `Online.update` to complete rows."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError
from basisfit.bases.basis import families_of
from basisfit.bases.formula import Formula
from basisfit.io.batch import Batch, Kind
from basisfit.model.schema import Schema
from basisfit.rows.cleaning import RowError, clean
from basisfit.rows.computed import columns_of
from basisfit.rows.dataset import SourceDataset
from basisfit.rows.memory.shapes import is_cell
from basisfit.rows.rows import Chunk, Rows

_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})
_EXACT = 2.0**53  # float64 holds every integer up to this


def complete_chunks(dataset: SourceDataset, most: int | None = None) -> Iterator[Chunk]:
    """The rows in order. An incomplete one is refused: it has no prediction to return.

    ``most`` takes only so many from each batch.
    """
    source, roles = dataset.source, replace(dataset.roles, missing="error")
    try:
        batches = (b.take(slice(most)) if most else b for b in source.batches(roles.columns))
        yield from (chunk for chunk in clean(batches, roles) if len(chunk.rows))
    except RowError as error:
        column, row, problem = error.args
        raise BasisfitError(
            f"column {column!r}, {source.locate(row)}: {problem.partition(';')[0]}; "
            "correct it, or leave the row out"
        ) from None


def unchecked_chunks(dataset: SourceDataset) -> Iterator[Chunk]:
    """Plain columns for a loop that itself stops at NaN, which halves the passes over memory."""
    position, roles = 0, dataset.roles
    for batch in dataset.source.batches(roles.columns):
        rows = Rows(batch, roles.target_values(batch))
        if batch.length:
            yield Chunk(rows, batch.length, position=position)
        position += batch.length


def as_tables(x: Any, y: Any, model: Formula | Schema) -> tuple[object, object]:
    """Give a lone row, whose values would be taken for a column, the shape of a table."""
    if isinstance(model, Schema):
        several_inputs = len(model.offered) > 1
    else:
        named = columns_of(v for f in families_of(model.basis) for v in f.variables)
        several_inputs = len(named) > 1
    has_values = y is not None and not isinstance(y[0] if _is_flat(y) else y, str)
    if _is_flat(x) and not isinstance(x[0], str):
        if several_inputs or (has_values and is_cell(y) and not isinstance(model, Schema)):
            x, one_row = _as_row(x), True
        else:
            one_row = len(x) == 1
    elif isinstance(x, list) and x and _is_flat(x[0]):
        one_row = len(x) == 1
    else:
        values = x.values() if isinstance(x, Mapping) else [x]
        one_row = all(map(is_cell, values)) or getattr(x, "shape", ())[:1] == (1,)
    return x, _as_row(y) if one_row and has_values and _is_flat(y) and len(y) > 1 else y


def _is_flat(values: object) -> bool:
    if isinstance(values, np.ndarray):
        return values.ndim == 1 and values.size > 0 and values.dtype.names is None
    return isinstance(values, list | tuple) and len(values) > 0 and is_cell(values[0])


def _as_row(values: Any) -> object:
    return values[None] if isinstance(values, np.ndarray) else [list(values)]


class RowReader:
    """A short cut for one row of ordinary numbers. Anything else is left to the general reader."""

    def __init__(self, schema: Schema) -> None:
        roles = self._roles = schema.roles
        self._inputs, self._offered = schema.input_columns, schema.offered
        self._targets = schema.target_columns
        self._transformed = roles.transformed
        keys = [*self._inputs, *self._targets, *(v.key for v in self._transformed)]
        self._places = {key: place for place, key in enumerate(keys)}
        self._applies = len(self._places) == len(keys) and all(
            schema.kinds[column] is Kind.NUMBER for column in roles.columns
        )

    def read(self, x: Any, y: Any) -> Chunk | None:
        """The row, if that is plainly what this is."""
        if not self._applies:
            return None
        if type(x) is dict:
            inputs = [x.get(name) for name in self._inputs]
            targets = [x.get(name) for name in self._targets] if y is None else _cells(y)
        elif self._inputs == self._offered:
            inputs, targets = _cells(x, len(self._inputs)), _cells(y)
        else:
            return None
        cells: list[Any] = inputs + targets
        if len(inputs) != len(self._inputs) or len(targets) != len(self._targets):
            return None
        if not (_NUMBERS.issuperset(map(type, cells)) and all(abs(c) < _EXACT for c in cells)):
            return None
        cells = list(map(float, cells))
        for variable in self._transformed:
            cells.append(float(variable.evaluate(dict(zip(self._places, cells, strict=False)))))
            if not math.isfinite(cells[-1]):
                return None
        batch = Batch(1, {}, np.array([cells]), self._places)
        ranges = dict(zip(self._places, zip(cells, cells, strict=True), strict=True))
        return Chunk(Rows(batch, self._roles.target_values(batch)), 1, ranges=ranges)


def _cells(values: Any, most: int = 5_000) -> list[Any]:
    if type(values) is np.ndarray:
        is_row = values.dtype.kind in "fi" and values.ndim and values.shape[:-1] in ((), (1,))
        return values.ravel().tolist() if is_row and values.size <= most else []
    return list(values[: most + 1]) if type(values) in (list, tuple) else [values]
