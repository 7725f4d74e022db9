"""A source over the cells of one or more files."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from basisfit._errors import BasisfitError, Note
from basisfit._types import Floats, Integers
from basisfit.io.batch import Batch, Column, Kind, Labels
from basisfit.io.cells.kinds import Reader, choose_reader
from basisfit.io.cells.readers import Context, Locate, NumberReader
from basisfit.io.cells.spelling import Exact
from basisfit.io.cells.text import TextReader
from basisfit.io.file import File, option
from basisfit.io.formats.delimited import DelimitedGrid
from basisfit.io.formats.workbook import WorkbookGrid
from basisfit.io.labels import join_labels, label_series, label_texts, without_unused
from basisfit.io.naming import ColumnRequest, absent_column, require_columns
from basisfit.io.storage import Storage, expand
from basisfit.io.table.grid import Chunk, Grid
from basisfit.rows.memory.table import CELLS_PER_BATCH
from basisfit.rows.source import Source

if TYPE_CHECKING:
    import polars as pl

HELD_BYTES = 2**25
ROWS_PER_BATCH = 2**18
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MOST_NOTES = 20
_SETTLING_ROWS = 200
_EVIDENCE_CELLS = 2000
_MOST_LINES_KEPT = 2**22


def open_files(file: File, request: ColumnRequest) -> Source:
    """Open what a path, a glob or a list of them names. The content tells the format."""
    storages = [Storage(path) for path in expand(file)]
    parquet = [storage.magic.startswith(b"PAR1") for storage in storages]
    if not any(parquet):
        return FileSource(storages, file, request)
    if not all(parquet):
        other = storages[parquet.index(False)].label
        raise BasisfitError(f"{other} is not Parquet, as the other files are; give one format")
    from basisfit.rows.files.parquet import open_parquet

    return open_parquet(storages, request)


class FileSource(Source):
    """Text files and workbooks. The first names the columns, which the rest must also have."""

    def __init__(self, storages: Sequence[Storage], file: File, request: ColumnRequest) -> None:
        self._storages, self._file, self._request = storages, file, request
        self._readers: dict[str, Reader] = {}
        self._remarks: dict[str, None] = {}
        self._held: dict[str, Column] = {}
        self._spans: list[tuple[int, Callable[[int], str], range | Integers | None]] = []
        self._used_up = False
        self._first = self._open(storages[0], request)
        self.names = tuple(self._first.places)
        self.named = self._first.layout.header is not None
        self.repeatable = all(storage.repeatable for storage in storages)
        self.in_memory = self.repeatable and sum(each.size for each in storages) < HELD_BYTES
        self._require(self._first, request.wanted)

    def _open(self, storage: Storage, request: ColumnRequest) -> Grid:
        is_workbook = storage.magic.startswith(_WORKBOOKS)
        if self._file.sheet is not None and not is_workbook:
            raise BasisfitError(f"{storage.label} is not a workbook; leave out {option('sheet')}")
        grid = (WorkbookGrid if is_workbook else DelimitedGrid)(storage, self._file, request)
        grid.shows_label = len(self._storages) > 1
        return grid

    def _require(self, grid: Grid, names: Iterable[str]) -> None:
        for name in names:
            if name not in grid.places:
                error = absent_column(name, list(grid.places), grid.label)
                if grid.layout.header is None:
                    raise BasisfitError(
                        f"{error} (no header was found; if there is one, set {option('header')})"
                    )
                raise error

    def _grids(self, names: Sequence[str]) -> Iterator[Grid]:
        yield self._first
        request = replace(self._request, wanted=dict.fromkeys([*self._request.wanted, *names]))
        if not self.named:
            request = replace(request, unnamed=[self.names])
        for storage in self._storages[1:]:
            grid = self._open(storage, request)
            self._require(grid, names)
            yield grid

    def kind(self, name: str) -> Kind:
        return self._reader(name).kind

    def _reader(self, name: str) -> Reader:
        if name not in self._readers:
            require_columns([name], self.names, self._first.label)
            grid, kind = self._first, self._request.wanted.get(name)
            whole, others = partial(self._whole_column, name), partial(self._other_cells, name)
            context = Context(name, self._file, grid.separator, whole, others, self._remarks)

            def is_known(cells: Labels) -> bool:
                return not all(map(context.is_missing, cells.levels))

            head = sample = label_texts([row.cells[grid.places[name]] for row in grid.head])
            if not is_known(head):
                sample = next(filter(is_known, whole()), head)
            reader = choose_reader(sample, kind, context)
            # The first cells usually settle the decimal mark, which lets polars parse the rest.
            first = without_unused(head[:_SETTLING_ROWS])
            if not isinstance(reader, TextReader):
                reader.convert(first, lambda row: grid.place(grid.head[row].line))
            self._readers[name] = reader
        return self._readers[name]

    def _whole_column(self, name: str) -> Iterator[Labels]:
        for grid in self._grids([name]):
            for chunk in grid.chunks([grid.places[name]], {}, peek=True):
                (cells,) = chunk.columns
                yield cells if isinstance(cells, Labels) else label_series(cells)

    def _other_cells(self, name: str) -> set[str]:
        grid = self._first
        places = [place for place in grid.layout.numeric if place != grid.places[name]]
        rows = grid.head[:: 1 + len(grid.head) * len(places) // _EVIDENCE_CELLS]
        cells = (row.cells[place] for row in rows for place in places if place < grid.width)
        return {cell for cell in cells if not isinstance(cell, Exact)}

    @property
    def notes(self) -> tuple[Note, ...]:
        texts = [*dict.fromkeys([*self._first.remarks.values(), *self._remarks])]
        if len(texts) > _MOST_NOTES:
            texts[_MOST_NOTES:] = [f"and {len(texts) - _MOST_NOTES} more remarks on reading"]
        return tuple(Note("reading", text) for text in texts)

    def locate(self, row: int) -> str:
        at = bisect_right(self._spans, row, key=lambda span: span[0]) - 1
        if at >= 0:
            first, place, lines = self._spans[at]
            if lines is not None and row - first < len(lines):
                return place(int(lines[row - first]))
        return f"row {row + 1} of the data"

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        names = list(dict.fromkeys(names))
        if self.in_memory:
            yield from self._held_batch(names)
            return
        if self._used_up:
            raise BasisfitError("a pipe can be read only once; save the rows to a file first")
        for name in names:
            self._reader(name)
        self._used_up = not self.repeatable
        enough = min(ROWS_PER_BATCH, CELLS_PER_BATCH // max(1, len(names)))
        waiting: list[Batch] = []
        # A batch is held back until the next is large, so that none is a sliver.
        for batch in self._without_totals(self._read(names), names):
            if sum(each.length for each in waiting) >= enough and 16 * batch.length >= enough:
                yield _join(waiting, names)
                waiting = []
            waiting.append(batch)
            if sum(each.length for each in waiting) >= 8 * enough:
                yield _join(waiting, names)
                waiting = []
        if waiting:
            yield _join(waiting, names)

    def _held_batch(self, names: list[str]) -> Iterator[Batch]:
        unread = [name for name in names or self.names[:1] if name not in self._held]
        if unread:
            (whole,) = self._without_totals(iter([_join([*self._read(unread)], unread)]), unread)
            self._held |= whole.loose
        length = len(next(iter(self._held.values())))
        yield Batch(length, {name: self._held[name] for name in names})

    def _read(self, names: list[str]) -> Iterator[Batch]:
        readers = [self._reader(name) for name in names]
        done, lines_kept, spans = 0, 0, []
        for grid in self._grids(names):
            places = [grid.places[name] for name in names]
            floats = {
                place: mark
                for place, reader in zip(places, readers, strict=True)
                if isinstance(reader, NumberReader) and (mark := reader.plain_mark)
            }
            for chunk in grid.chunks(places, floats):
                if not (count := len(chunk.lines)):
                    continue
                lines_kept += 0 if isinstance(chunk.lines, range) else count
                is_kept = isinstance(chunk.lines, range) or lines_kept <= _MOST_LINES_KEPT
                spans.append((done, grid.namer(), chunk.lines if is_kept else None))
                self._spans = max(self._spans, spans, key=len)
                locate = partial(_locate_in, grid, chunk)
                columns = map(partial(convert_cells, locate=locate), readers, chunk.columns)
                yield Batch(count, dict(zip(names, columns, strict=True)))
                done += count
                if self.progress:
                    self.progress(done)
            if grid is not self._first:
                self._remarks |= dict.fromkeys(grid.remarks.values())
        if not done:
            raise BasisfitError(f"{self._first.label} has a header, but no rows of data")

    def _without_totals(self, batches: Iterator[Batch], names: list[str]) -> Iterator[Batch]:
        """Pass the batches on, and refuse a last row that holds the sums of the others."""
        names = [name for name in names if self.kind(name) is Kind.NUMBER]
        sums, count, last = np.zeros(len(names)), 0, []
        for batch in batches:
            count += batch.length
            if len(names) > 1:
                last = [np.asarray(batch[name]) for name in names]
                with np.errstate(all="ignore"):
                    sums += [np.nansum(c) if np.isnan(total := c.sum()) else total for c in last]
            yield batch
        if count >= 8 and last and all(map(_ends_in_sum, last, sums)):
            raise BasisfitError(
                f"{self.locate(count - 1)} holds the sums of the rows above it; "
                "delete it, or write Total in its first cell"
            )


def _ends_in_sum(column: Floats, total: float) -> bool:
    last = float(column[-1])
    return abs(float(total) - 2 * last) < 1e-6 * abs(last) and last not in column[:-1]


def _locate_in(grid: Grid, chunk: Chunk, row: int) -> str:
    return grid.place(int(chunk.lines[row]))


def convert_cells(reader: Reader, cells: Labels | pl.Series, locate: Locate) -> Column:
    if isinstance(cells, Labels):
        return reader.convert(cells, locate)
    if isinstance(reader, NumberReader) and cells.dtype.is_float():
        return reader.without_markers(cells.to_numpy())
    from basisfit.io.cells.bulk import convert_series

    return convert_series(reader, cells, locate)


def _join(batches: Sequence[Batch], names: Sequence[str]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    columns: dict[str, Column] = {}
    for name in names:
        parts = [batch[name] for batch in batches]
        labels = [part for part in parts if isinstance(part, Labels)]
        columns[name] = join_labels(labels) if labels else np.concatenate([*map(np.asarray, parts)])
    return Batch(sum(batch.length for batch in batches), columns)
