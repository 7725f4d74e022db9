"""A source over the tables in text files and workbooks."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from basisfit._errors import BasisfitError, Note
from basisfit.io.batch import Batch, Column, Kind, Labels
from basisfit.io.cells.bulk import convert_cells
from basisfit.io.cells.kinds import Reader, choose_reader
from basisfit.io.cells.readers import Context
from basisfit.io.cells.spelling import Exact
from basisfit.io.cells.suspects import Tally
from basisfit.io.file import File, option
from basisfit.io.labels import join_columns, label_series, label_texts, without_unused
from basisfit.io.naming import ColumnRequest, require_columns
from basisfit.io.reader import Cells, FileTable
from basisfit.io.storage import Storage
from basisfit.io.table.dialect import Remarks
from basisfit.rows.memory.table import CELLS_PER_BATCH
from basisfit.rows.source import Source
from basisfit.rows.spool import PassCache

HELD_BYTES = 2**25  # the numbers in this much text take about as much memory as one batch
ROWS_PER_BATCH = 2**18  # enough to give every thread several blocks of rows
_MOST_NOTES = 20  # a screenful
_SETTLING_ROWS = 200  # usually enough to show the decimal mark, so that polars can parse the rest
_EVIDENCE_CELLS = 2000  # of other columns: some milliseconds' reading
_MOST_LINES_KEPT = 2**22  # 32 MB of line numbers; past that, messages count rows instead
_FEWEST_SUMMED = 8  # among fewer rows, one is too often the sum of the others by chance


class FileSource(Source):
    """Text files and workbooks. The first names the columns, which the rest must also have.

    ``remarks`` holds what was decided, by the file's label; under "" for cells, and "?" for codes.
    """

    offset = 0  # the rows above this source, where it is one part

    def __init__(self, storages: Sequence[Storage], file: File, request: ColumnRequest) -> None:
        self.storages, self.file, self.request = storages, file, request
        self.remarks: dict[str, Remarks] = {storages[0].label: {}, "": {}, "?": {}}
        self.readers: dict[str, Reader] = {}
        self._held: dict[str, Column] = {}
        self._spans: list[tuple[int, Cells | None]] = []
        self._used_up = False
        self._cache: PassCache | None = None
        self.first = self._open(storages[0], request)
        self.names = tuple(self.first.dialect.places)
        self.named = self.first.dialect.layout.header is not None
        self.repeatable = all(storage.repeatable for storage in storages)
        self.in_memory = self.repeatable and sum(each.size for each in storages) < HELD_BYTES

    def _open(self, storage: Storage, request: ColumnRequest) -> FileTable:
        table = FileTable(storage, self.file, request, self.remarks.setdefault(storage.label, {}))
        dialect = table.dialect
        if len(self.storages) > 1:
            table.dialect = replace(dialect, suffix=f" of {dialect.label}")
        hint = "" if dialect.layout.header else f" (no header was found; see {option('header')})"
        require_columns(request.required, list(dialect.places), dialect.label, hint)
        return table

    def tables(self, names: Sequence[str], storages: Iterable[Storage]) -> Iterator[FileTable]:
        """The table in each of these files, which must have these columns."""
        request = replace(
            self.request, wanted=dict.fromkeys([*self.request.required, *names]), optional=()
        )
        if not self.named:
            request = replace(request, unnamed=[self.names], fitted=self.names)
        for storage in storages:
            yield self.first if storage is self.storages[0] else self._open(storage, request)

    def kind(self, name: str) -> Kind:
        return self.reader(name).kind

    def reader(self, name: str) -> Reader:
        """What converts a column's cells."""
        if name not in self.readers:
            dialect, whole = self.first.dialect, partial(self._whole_column, name)
            require_columns([name], dialect.places, dialect.label)
            others, remarks = self._evidence, self.remarks[""]
            context = Context(name, self.file, dialect.separator, whole, others, remarks)

            def is_known(cells: Labels) -> bool:
                return not all(map(context.is_missing, cells.levels))

            head = label_texts([row.cells[dialect.places[name]] for row in self.first.head])
            sample = head if is_known(head) else next(filter(is_known, whole()), head)
            self.readers[name] = choose_reader(sample, self.request.wanted.get(name), context)
            if self.readers[name].kind is not Kind.TEXT:
                with suppress(BasisfitError):  # it is met again in the pass, in its turn
                    self.readers[name].convert(without_unused(head[:_SETTLING_ROWS]), str)
        return self.readers[name]

    def _whole_column(self, name: str) -> Iterator[Labels]:
        for table in self.tables([name], self.storages):
            for cells in table.cells({table.dialect.places[name]: None}, peek=True):
                (column,) = cells.columns
                yield column if isinstance(column, Labels) else label_series(column)

    @cached_property
    def _evidence(self) -> set[str]:
        dialect, head = self.first.dialect, self.first.head
        places = [place for place in dialect.layout.numeric if place < dialect.width]
        rows = head[:: 1 + len(head) * len(places) // _EVIDENCE_CELLS]
        cells = (row.cells[place] for row in rows for place in places)
        return {cell for cell in cells if not isinstance(cell, Exact)}

    @property
    def notes(self) -> tuple[Note, ...]:
        found = (text for key, own in self.remarks.items() if key != "?" for text in own.values())
        if len(texts := [*dict.fromkeys(found)]) > _MOST_NOTES:
            texts[_MOST_NOTES:] = [f"and {len(texts) - _MOST_NOTES} more remarks on reading"]
        codes = [Note("missing-code", text) for text in self.remarks["?"].values()]
        return (*(Note("reading", text) for text in texts), *codes[:_MOST_NOTES])

    def locate(self, row: int) -> str:
        at = bisect_right(self._spans, row, key=lambda span: span[0])
        first, cells = self._spans[at - 1] if at else (0, None)
        if cells and row - first < len(cells.lines):
            return cells.locate(row - first)
        return f"row {self.offset + row + 1} of the data"

    @contextmanager
    def rereading(self) -> Iterator[None]:
        if self.in_memory or not self.repeatable:
            yield
            return
        with closing(PassCache()) as self._cache:
            yield

    @property
    def cached_bytes(self) -> int:
        return self._cache.size if self._cache else 0

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        names = list(dict.fromkeys(names))
        if self.in_memory:
            if unread := [name for name in names or self.names[:1] if name not in self._held]:
                self._held |= _join([*self._read(unread)], unread).loose
            yield Batch(len(next(iter(self._held.values()))), {n: self._held[n] for n in names})
            return
        if self._used_up:
            raise BasisfitError("a pipe can be read only once; save the rows to a file first")
        self._used_up, done = not self.repeatable, 0
        read = self._gathered
        for batch in self._cache.batches(names, read) if self._cache else read(names):
            yield batch
            done += batch.length
            if self.progress:
                self.progress(done)

    def _gathered(self, names: Sequence[str]) -> Iterator[Batch]:
        enough = min(ROWS_PER_BATCH, CELLS_PER_BATCH // max(1, len(names)))
        waiting: list[Batch] = []
        # A batch is held back until the next is large, so that none is a sliver.
        for batch in self._read(names):
            length = sum(each.length for each in waiting)
            if length >= (enough if 16 * batch.length >= enough else 8 * enough):
                yield _join(waiting, names)
                waiting = []
            waiting.append(batch)
        if waiting:
            yield _join(waiting, names)

    def cells(self, names: Sequence[str], storages: Iterable[Storage] = ()) -> Iterator[Cells]:
        """These columns of every file, or of some, not yet converted."""
        marks = {name: self.reader(name).plain_mark for name in names}
        count = 0
        for table in self.tables(names, storages or self.storages):
            for cells in table.cells({table.dialect.places[n]: marks[n] for n in names}):
                count += 1
                yield cells
        if not (count or storages):
            raise BasisfitError(f"{self.first.dialect.label} has a header, but no rows of data")

    def _read(self, names: Sequence[str]) -> Iterator[Batch]:
        tallies = {name: Tally() for name in names if self.kind(name) is Kind.NUMBER}
        done, lines_kept, spans = 0, 0, []
        for cells in self.cells(names):
            is_run = isinstance(cells.lines, range)
            lines_kept += 0 if is_run else len(cells.lines)
            is_kept = is_run or lines_kept <= _MOST_LINES_KEPT
            spans.append((done, replace(cells, columns=()) if is_kept else None))
            self._spans = max(self._spans, spans, key=len)
            columns = {
                name: convert_cells(self.reader(name), column, cells.locate)
                for name, column in zip(names, cells.columns, strict=True)
            }
            for name, tally in tallies.items():
                tally.add(np.asarray(columns[name]), cells.locate)
            yield Batch(len(cells.lines), columns)
            done += len(cells.lines)
        for name, tally in tallies.items():
            self.remarks["?"] |= tally.warnings(name)
        if (
            done >= _FEWEST_SUMMED
            and len(tallies) > 1
            and all(map(Tally.ends_in_sum, tallies.values()))
        ):
            raise BasisfitError(
                f"{self.locate(done - 1)} holds the sums of the rows above it; "
                "delete it, or write Total in its first cell"
            )


def _join(batches: Sequence[Batch], names: Sequence[str]) -> Batch:
    columns = {name: join_columns([batch[name] for batch in batches]) for name in names}
    return Batch(sum(batch.length for batch in batches), columns)
