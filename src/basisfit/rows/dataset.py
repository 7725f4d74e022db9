"""A source together with the roles of its columns: the thing that a fit makes passes over."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from basisfit.io.batch import Batch
from basisfit.rows.cleaning import COPIED_CELLS, Roles, RowError, clean
from basisfit.rows.rows import Chunk, Rows
from basisfit.rows.source import Source

Result = TypeVar("Result")


class Dataset:
    """Usable rows, a chunk at a time. This base class holds its chunks in memory."""

    repeatable = True
    in_memory = True

    def __init__(self, chunks: Iterable[Chunk]) -> None:
        self._chunks = list(chunks)

    @staticmethod
    def of(rows: Rows) -> Dataset:
        """A dataset of rows at hand."""
        return Dataset([Chunk(rows, len(rows))])

    def chunks(self) -> Iterator[Chunk]:
        """Every chunk in order, those without a usable row included."""
        return iter(self._chunks)

    def reduce(
        self, measure: Callable[[Chunk], Result], merge: Callable[[Result, Result], Result]
    ) -> Result | None:
        """Measure each chunk and merge the results in order; None where there is no chunk.

        On a cluster both functions are pickled, and run where the rows are.
        """
        return _fold(self.chunks(), measure, merge)

    def map(self, change: Callable[[Rows], Rows]) -> Dataset:
        """The same rows with other targets or weights, computed afresh on each pass."""
        return _Mapped(self, change)


class SourceDataset(Dataset):
    """Rows that are read and cleaned on each pass, unless keeping them costs next to nothing."""

    def __init__(self, source: Source, roles: Roles) -> None:
        self.source, self.roles = source, roles
        self.repeatable, self.in_memory = source.repeatable, source.in_memory
        self._kept: Chunk | None = None

    def chunks(self) -> Iterator[Chunk]:
        if self._kept is not None:
            yield self._kept
            return
        seen, chunk = 0, None
        try:
            for chunk in clean(self.source.batches(self.roles.columns), self.roles):
                seen += 1
                yield chunk
        except RowError as error:
            raise error.located(self.source.locate) from None
        if self.in_memory and seen == 1:  # views of the user's arrays, or one bounded copy
            self._kept = chunk

    def reduce(
        self, measure: Callable[[Chunk], Result], merge: Callable[[Result, Result], Result]
    ) -> Result | None:
        if self.in_memory:
            return super().reduce(measure, merge)
        work = partial(_fold_partition, self.roles, measure, merge)
        try:
            return self.source.reduce(self.roles.columns, work, partial(_merge_present, merge))
        except RowError as error:
            raise error.located(self.source.locate) from None


class StreamDataset(Dataset):
    """Rows that can be read only once. The first are held back, to freeze the basis on."""

    repeatable = in_memory = False

    def __init__(self, head: list[Chunk], rest: Iterator[Chunk]) -> None:
        self.head, self._rest = Dataset(head), rest

    def chunks(self) -> Iterator[Chunk]:
        yield from self.head.chunks()
        yield from self._rest


def dataset_for(source: Source, roles: Roles) -> Dataset:
    """The rows of a source. A short stream is simply held, so that it loses nothing."""
    dataset = SourceDataset(source, roles)
    if source.repeatable:
        return dataset
    chunks, head, cells = dataset.chunks(), [], 0
    for chunk in chunks:
        # A producer may reuse its buffers for the next batch.
        rows = chunk.rows.take(np.arange(len(chunk.rows)))
        head.append(replace(chunk, rows=rows, stretch=None))
        cells += len(rows) * len(roles.columns) + 100
        if cells > COPIED_CELLS:
            return StreamDataset(head, chunks)
    return Dataset(head)


class _Mapped(Dataset):
    def __init__(self, parent: Dataset, change: Callable[[Rows], Rows]) -> None:
        self._parent, self._change = parent, change
        self.repeatable, self.in_memory = parent.repeatable, parent.in_memory

    def chunks(self) -> Iterator[Chunk]:
        return (_changed(self._change, chunk) for chunk in self._parent.chunks())

    def reduce(
        self, measure: Callable[[Chunk], Result], merge: Callable[[Result, Result], Result]
    ) -> Result | None:
        change = self._change
        return self._parent.reduce(lambda chunk: measure(_changed(change, chunk)), merge)


def _changed(change: Callable[[Rows], Rows], chunk: Chunk) -> Chunk:
    return replace(chunk, rows=change(chunk.rows))


def _merge_present(
    merge: Callable[[Result, Result], Result], first: Result | None, second: Result | None
) -> Result | None:
    if first is None or second is None:
        return second if first is None else first
    return merge(first, second)


def _fold(
    chunks: Iterator[Chunk],
    measure: Callable[[Chunk], Result],
    merge: Callable[[Result, Result], Result],
) -> Result | None:
    total = None
    for chunk in chunks:
        total = _merge_present(merge, total, measure(chunk))
    return total


def _fold_partition(
    roles: Roles,
    measure: Callable[[Chunk], Result],
    merge: Callable[[Result, Result], Result],
    batches: Iterator[Batch],
    partition: int,
) -> Result | None:
    return _fold(clean(batches, roles, partition), measure, merge)
