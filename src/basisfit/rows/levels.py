"""Rows held in memory, and split by the values of some columns."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from basisfit._errors import Note
from basisfit._types import Integers
from basisfit.io.batch import Batch, Kind, Labels
from basisfit.io.labels import join_columns, label_numbers, label_texts
from basisfit.rows.source import Relay, Source


def gathered(source: Source, names: Sequence[str]) -> Batch:
    """These columns of every row, from one reading."""
    # A stream's producer may reuse its buffers for the next batch.
    parts = source.reduce(names, partial(_kept, names, not source.in_memory), operator.add)
    if not parts:
        is_text = {name: source.kind(name) is Kind.TEXT for name in names}
        return Batch(0, {n: label_texts([]) if is_text[n] else np.zeros(0) for n in names})
    batch = joined(parts, names)
    return replace(batch, positions=None) if source.distributed else batch


def joined(parts: Sequence[Batch], names: Sequence[str]) -> Batch:
    """These columns of several batches, as one."""
    columns = {name: join_columns([part[name] for part in parts]) for name in names}
    known = [part.positions for part in parts if part.positions is not None]
    positions = np.concatenate(known) if known else None
    return Batch(sum(part.length for part in parts), columns, positions=positions)


def _kept(names: Sequence[str], copied: bool, batches: Iterator[Batch], _: int) -> list[Batch]:
    own = (Batch(b.length, {n: b[n] for n in names}, positions=b.positions) for b in batches)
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


@dataclass(frozen=True, eq=False)
class LevelRows:
    """The rows that have a level, each level's together and in their own order.

    Attributes
    ----------
    spans
        Where each level's rows are in ``batch``, ascending.
    positions, offered
        Where each row stood among those read, and how many those were.
    """

    batch: Batch
    spans: dict[str, slice]
    positions: Integers
    offered: int

    @classmethod
    def read(cls, source: Source, by: str, names: Sequence[str]) -> LevelRows:
        """Read these columns once."""
        return cls.split(gathered(source, list(dict.fromkeys([*names, by]))), by, names)

    @classmethod
    def split(cls, batch: Batch, by: str, names: Sequence[str], first: int = 0) -> LevelRows:
        """Sort rows that come after the ``first`` so many of their source."""
        labels = column if isinstance(column := batch[by], Labels) else label_numbers(column)
        # NumPy sorts 16 bits by radix, several times as fast.
        keys = (labels.codes + 1).astype(np.min_scalar_type(len(labels.levels)))
        ends = np.cumsum(np.bincount(keys, minlength=len(labels.levels) + 1))
        positions = np.argsort(keys, kind="stable")[ends[0] :]
        bounds = (ends - ends[0]).tolist()
        runs = zip(labels.levels, bounds, bounds[1:], strict=False)
        spans = {level: slice(start, stop) for level, start, stop in runs if start < stop}
        numbers = first + positions if batch.positions is None else batch.positions[positions]
        kept = Batch(len(positions), {n: batch[n][positions] for n in names}, positions=numbers)
        return cls(kept, spans, positions, batch.length)

    @property
    def without_level(self) -> tuple[int, int]:
        """How many rows have none, and where the first of them stood."""
        if not (count := self.offered - self.batch.length):
            return 0, 0
        return count, int(np.setdiff1d(np.arange(self.offered), self.positions)[0])

    def of(self, level: str) -> Batch:
        """One level's rows."""
        return replace(self.batch.take(self.spans[level]), cut_from=0)


class OneLevel(Relay):
    """One level's rows, as a source of their own. Messages keep the whole's row numbers."""

    def __init__(self, whole: Source) -> None:
        super().__init__(whole)
        self.extras = {key: names for key, names in whole.extras.items() if key != "by"}

    @property
    def notes(self) -> tuple[Note, ...]:
        """None, as those of the reading belong to all the levels."""
        return ()


class LevelSource(OneLevel):
    """A level of rows that are held in memory."""

    in_memory = True

    def __init__(self, whole: Source, rows: LevelRows, level: str) -> None:
        super().__init__(whole)
        self.positions, self._batch = rows.positions[rows.spans[level]], rows.of(level)

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        yield replace(self._batch, loose={name: self._batch[name] for name in names})

    def locate(self, row: int) -> str:
        return self.whole.locate(int(self.positions[row]))
