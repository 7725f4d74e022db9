"""Rows held in memory, and split by the values of some columns."""

import operator
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from basisfit._types import Integers
from basisfit.io.batch import Batch, Kind, Labels
from basisfit.io.labels import join_columns, label_texts
from basisfit.rows.source import Source


def gathered(source: Source, names: Sequence[str]) -> Batch:
    """These columns of every row, from one reading."""
    # A stream's producer may reuse its buffers for the next batch.
    parts = source.reduce(names, partial(_kept, names, not source.in_memory), operator.add)
    if not parts:
        is_text = {name: source.kind(name) is Kind.TEXT for name in names}
        return Batch(0, {n: label_texts([]) if is_text[n] else np.zeros(0) for n in names})
    columns = {name: join_columns([part[name] for part in parts]) for name in names}
    return Batch(sum(part.length for part in parts), columns)


def _kept(names: Sequence[str], copied: bool, batches: Iterator[Batch], _: int) -> list[Batch]:
    own = (Batch(batch.length, {name: batch[name] for name in names}) for batch in batches)
    return [batch.take(np.arange(batch.length)) if copied else batch for batch in own]


def grouped(batch: Batch, names: Sequence[str]) -> list[Integers]:
    """The rows of each different set of values in these columns, but for rows that lack one."""
    columns = (batch[name] for name in names)
    keys = np.array(
        [np.where(c.codes < 0, np.nan, c.codes) if isinstance(c, Labels) else c for c in columns]
    )
    complete = np.flatnonzero(~np.isnan(keys).any(0))
    order = complete[np.lexsort(keys[:, complete])]
    changes = np.flatnonzero(np.diff(keys[:, order]).any(0)) + 1
    return np.split(order, changes) if len(order) else []
