"""A source over a sequence of tables in memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError, Note
from basisfit.io.batch import Batch, Kind, Labels
from basisfit.io.naming import ColumnRequest
from basisfit.rows.memory.shapes import is_cell, is_table, shape_of
from basisfit.rows.memory.table import MemorySource
from basisfit.rows.source import Source

_ROWS_PER_BATCH = 10_000  # a judgement: enough to hide a batch's fixed cost, in little memory
_ROWS_AHEAD = 100_000  # a judgement: the most held back while a column has shown no value


def is_pair(item: object) -> bool:
    """Whether this is a batch given as (x, y)."""
    return (
        isinstance(item, tuple | list)
        and len(item) == 2
        and not any(map(is_cell, item))
        and (isinstance(item, tuple) or not all(isinstance(part, list) for part in item))
        and not any(isinstance(part, Mapping) and not is_table(part) for part in item)
    )


class Stream(Source):
    """Tables or (x, y) pairs, one after another. The first with rows fixes the names."""

    def __init__(
        self, items: Callable[[], Iterable[Any]], request: ColumnRequest, *, repeatable: bool
    ) -> None:
        self._items, self._request, self.repeatable = items, request, repeatable
        rest = _gather_rows(items())
        first = last = None
        for last in rest:
            if _length(last, request):
                first = last
                break
        if last is None:
            raise BasisfitError("the data has no rows; if it is a generator, it may be used up")
        self._first = _open(last, request, 0)
        self._kinds: dict[str, Kind] = {}
        self._ahead = [] if first is None or repeatable else [first]
        self._unread: Iterator[Any] | None = None if repeatable else rest
        self.names, self.named = self._first.names, self._first.named
        self.extras = self._first.extras

    def kind(self, name: str) -> Kind:
        if name not in self._kinds:
            table = self._first
            if self._request.wanted.get(name) is None and _is_blank(table, name):
                table = next((each for each in self._peek() if not _is_blank(each, name)), table)
            self._kinds[name] = table.kind(name)
        return self._kinds[name]

    def _peek(self) -> Iterator[MemorySource]:
        """The first tables, which stay to be read."""
        done = 0
        for item in _gather_rows(self._items()) if self.repeatable else self._kept():
            if length := _length(item, self._request):
                yield _open(item, self._request, done)
            if (done := done + length) > _ROWS_AHEAD:
                return

    def _kept(self) -> Iterator[Any]:
        if self._unread is None:
            return
        # A generator may fill the same arrays again.
        self._ahead = deepcopy(self._ahead)
        self._first = _open(self._ahead[0], self._request, 0) if self._ahead else self._first
        yield from self._ahead
        for item in self._unread:
            self._ahead.append(deepcopy(item))
            yield item

    @property
    def notes(self) -> tuple[Note, ...]:
        return self._first.notes

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        request = replace(self._request, wanted={name: self.kind(name) for name in names})
        if self.repeatable:
            items = _gather_rows(self._items())
        elif self._unread is None:
            raise BasisfitError("these batches can be read only once; pass them as a list")
        else:
            items, self._ahead, self._unread = chain(self._ahead, self._unread), [], None
        if not self.named:
            apart = set(chain.from_iterable(self.extras.values()))
            request = replace(request, unnamed=[[n for n in self.names if n not in apart]])
        done = 0
        for item in items:
            if not _length(item, request):
                continue
            table = _open(item, request, done)
            yield from table.batches(names)
            done += table.length
            if self.progress:
                self.progress(done)


def _is_blank(table: MemorySource, name: str) -> bool:
    """Whether a column has no cell that could tell what it holds."""
    columns = (batch[name] for batch in table.batches([name]))
    return all(
        (column.codes < 0).all() if isinstance(column, Labels) else np.isnan(column).all()
        for column in columns
    )


def _length(item: Any, request: ColumnRequest) -> int:
    return shape_of(item[0] if is_pair(item) else item, request).length


def _open(item: Any, request: ColumnRequest, offset: int) -> MemorySource:
    try:
        if is_pair(item):
            return MemorySource(item[0], request, {"y": item[1]}, offset)
        return MemorySource(item, request, None, offset)
    except BasisfitError as error:
        if not offset:
            raise
        raise BasisfitError(f"in the batch that starts at row {offset + 1}: {error}") from None


def _gather_rows(items: Iterable[Any]) -> Iterator[Any]:
    """Pass batches through, and gather single rows (as from ``zip``) into batches."""
    rest = iter(items)
    for item in rest:
        if isinstance(item, Mapping):
            is_row = bool(item) and not is_table(item)
        elif isinstance(item, tuple):
            is_row = bool(item) and all(map(is_cell, item))
        else:
            is_row = is_cell(item)
        yield [item, *islice(rest, _ROWS_PER_BATCH - 1)] if is_row else item
