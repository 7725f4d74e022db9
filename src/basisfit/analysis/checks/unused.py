"""Columns that the model does not use, and by which its rows may be grouped."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Integers
from basisfit.io.batch import Column, Kind, Labels
from basisfit.io.labels import join_columns
from basisfit.model.schema import Schema
from basisfit.rows.rows import Rows
from basisfit.rows.sample import Sample
from basisfit.rows.source import Source

_MOST_READ = 32  # columns, text before numbers: bounds the time to read them
_MOST_MISSING = 0.1  # by judgement, a remedy may cost this share of the rows


def unused_groups(schema: Schema, samples: Sequence[Sample], source: Source) -> list[Sample]:
    """The samples with each column of text or whole numbers that repeats, if it can be read."""
    used = schema.roles.columns
    names = [name for name in source.names if name in schema.offered and name not in used]
    places = [own for sample in samples if (own := sample.rows.batch.positions) is not None]
    if not names or len(places) < len(samples):
        return list(samples)
    wanted = np.unique(np.concatenate(places))
    texts = _of_kind(source, names[: 8 * _MOST_READ], Kind.TEXT)
    names = [*texts, *_of_kind(source, names[: 8 * _MOST_READ], Kind.NUMBER)][:_MOST_READ]
    witness = schema.target_columns[0]
    columns = _read(source, [witness, *names], wanted)
    if not columns:  # one bad column must not hide the others
        columns = _read(source, [witness, *texts[:_MOST_READ]], wanted)
    found = []
    for sample, own in zip(samples, places, strict=True):
        picked = {name: column[np.searchsorted(wanted, own)] for name, column in columns.items()}
        # The data may have changed since it was fitted.
        is_same = picked and np.array_equal(
            np.asarray(picked.pop(witness)), np.asarray(sample.rows.batch[witness])
        )
        groups = {
            name: column
            for name, column in picked.items()
            if is_same and _groups(column, sample.rows)
        }
        found.append(with_columns(sample, groups))
    return found


def with_columns(sample: Sample, columns: Mapping[str, Column]) -> Sample:
    """The sample with these too."""
    batch = replace(sample.rows.batch, loose={**columns, **sample.rows.batch.loose})
    return replace(sample, rows=replace(sample.rows, batch=batch))


def _of_kind(source: Source, names: Sequence[str], kind: Kind) -> list[str]:
    found = []
    for name in names:
        with suppress(BasisfitError, OSError):
            found += [name] * (source.kind(name) is kind)
    return found


def _read(source: Source, names: Sequence[str], wanted: Integers) -> dict[str, Column]:
    parts, start = [], 0
    with suppress(BasisfitError, OSError):
        for batch in source.batches(names):
            places = start + np.arange(batch.length) if batch.positions is None else batch.positions
            parts.append(batch.take(np.flatnonzero(np.isin(places, wanted))))
            start += batch.length
        if sum(part.length for part in parts) == len(wanted):
            return {name: join_columns([part[name] for part in parts]) for name in names}
    return {}


def _groups(column: Column, rows: Rows) -> bool:
    values = (
        np.where(column.codes < 0, np.nan, column.codes) if isinstance(column, Labels) else column
    )
    if any(np.array_equal(values, m) for m in (rows.counts, rows.weights) if m is not None):
        return False
    known = values[np.isfinite(values)]
    if len(known) < (1 - _MOST_MISSING) * len(values) or (known != np.round(known)).any():
        return False
    return 1 < len(np.unique(known)) < 0.9 * len(known)
