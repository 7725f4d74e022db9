"""Delimited text read as it arrives, with no waiting for more than the next line."""

from __future__ import annotations

import os
import re
import select
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from basisfit._errors import BasisfitError, Note
from basisfit.io.batch import Batch, Column, Kind, Labels
from basisfit.io.cells.kinds import Reader, choose_reader
from basisfit.io.cells.readers import Context, Locate, NumberReader
from basisfit.io.cells.spelling import is_value
from basisfit.io.file import File, option
from basisfit.io.formats.delimited import DelimitedGrid, without_lines
from basisfit.io.formats.splitting import lines_of, split_rows
from basisfit.io.labels import label_texts, without_unused
from basisfit.io.naming import ColumnRequest, require_columns
from basisfit.io.storage import Decoder, Storage
from basisfit.io.table.grid import Chunk
from basisfit.io.table.layout import HEAD_ROWS, Row
from basisfit.rows.files.text import convert_cells
from basisfit.rows.source import Source

_MOST_BYTES = 2**21
_LABEL = "standard input"


def arriving(descriptor: int) -> Iterator[bytes]:
    """Wait for some bytes, and take with them whatever else is there already."""
    try:
        while piece := os.read(descriptor, _MOST_BYTES):
            # Windows cannot poll a pipe.
            while len(piece) < _MOST_BYTES and os.name == "posix" and _is_ready(descriptor):
                if not (more := os.read(descriptor, _MOST_BYTES)):
                    yield piece
                    return
                piece += more
            yield piece
    except OSError as error:
        raise BasisfitError(f"cannot read {_LABEL}: {error.strerror}") from None


def _is_ready(descriptor: int) -> bool:
    return bool(select.select([descriptor], [], [], 0)[0])


class _Head(Storage):
    """The lines so far, already in UTF-8."""

    def __init__(self, text: bytes) -> None:
        self.label, self._text = _LABEL, text

    def pieces(self, size: int | None = None, *, peek: bool = False) -> Iterator[bytes]:
        return iter([self._text])

    def whole_when_peeked(self) -> bool:
        return True


class LiveTable:
    """A table whose layout, and the kind of each column, the first lines to arrive settle."""

    def __init__(self, pieces: Iterator[bytes], file: File, request: ColumnRequest) -> None:
        self._file, self._request = file, request
        self._blocks = Decoder(_LABEL, file.encoding).blocks(pieces)
        self._readers: dict[str, Reader] = {}
        self._remarks: dict[str, None] = {}
        self._head = b""
        self.grid: DelimitedGrid | None = None
        fault = None
        for block in self._blocks:
            if block.startswith((b"\x1f", b"PK\x03\x04", b"PAR1")) and not self._head:
                raise BasisfitError(f"{_LABEL} is not plain text; pipe it in as CSV")
            self._head += block
            try:
                self.grid, fault = self._find_table(), None
            except BasisfitError as error:
                fault = error
            if (self.grid and self.grid.head) or self._head.count(b"\n") > self._patience:
                break
        if fault and self._head.strip():
            raise fault

    @property
    def _patience(self) -> int:
        return HEAD_ROWS + (self._file.skip or 0)

    def _find_table(self) -> DelimitedGrid:
        file, lines = replace(self._file, encoding="utf-8"), self._head.split(b"\n", self._patience)
        count = len(lines) - 1
        while True:  # a malformed row is refused when its turn comes, after those above it
            head = _Head(b"".join(line + b"\n" for line in lines[:count]))
            try:
                grid = DelimitedGrid(head, file, self._request)
                break
            except BasisfitError as error:
                named = re.match(r"line (\d+)", str(error))
                if not named or not 1 < int(named[1]) <= count:
                    raise
                count = int(named[1]) - 1
        require_columns(self._request.wanted, list(grid.places), _LABEL)
        return grid

    @property
    def notes(self) -> tuple[Note, ...]:
        """What has had to be decided so far."""
        texts = [*(self.grid.remarks.values() if self.grid else ()), *self._remarks]
        return tuple(Note("reading", text) for text in texts)

    def stretches(self) -> Iterator[Stretch]:
        """The rows, as many at a time as have arrived. Those above a malformed one come first."""
        if (grid := self.grid) is None:
            return
        body, done, places = grid.body(), grid.layout.start, list(grid.places.values())
        blocks = without_lines(chain([self._head], self._blocks), done)
        for block in blocks:
            if not body.waiting and (columns := grid.in_bulk(block, places, self._floats())):
                count = len(columns[0])
                yield Stretch(
                    self, Chunk(columns[: len(places)], range(done + 1, done + count + 1))
                )
                done += count
                continue
            lines, fault = lines_of(block), None
            rows: list[Row] = []
            split = split_rows(
                lines, done, grid.separator, lambda: lines_of(next(blocks, b"")), grid.place
            )
            try:
                rows.extend(body.vet(split))
            except BasisfitError as error:
                fault = error
            if rows:
                yield Stretch(self, Chunk.of(rows, places))
            if fault:
                raise fault
            done += len(lines)
        body.close()

    def _floats(self) -> dict[int, str]:
        assert self.grid is not None
        return {
            self.grid.places[name]: mark
            for name, reader in self._readers.items()
            if isinstance(reader, NumberReader) and (mark := reader.plain_mark)
        }

    def reader(self, name: str) -> Reader:
        """What converts a column's cells."""
        if name not in self._readers:
            grid = self.grid
            assert grid is not None
            place = grid.places[name]
            head = label_texts([row.cells[place] for row in grid.head])
            others = [at for at in grid.layout.numeric if at != place and at < grid.width]
            cells = {row.cells[at] for row in grid.head[:200] for at in others}
            context = Context(
                name, self._file, grid.separator, lambda: [head], lambda: cells, self._remarks
            )
            self._readers[name] = choose_reader(head, self._request.wanted.get(name), context)
        return self._readers[name]

    def require_words(self, name: str, labels: Labels, locate: Locate) -> None:
        """A column taken for categories on its first cell may be numbers, and that cell a fault."""
        if self._request.wanted.get(name) is None:
            for level in filter(is_value, labels.levels):
                raise self.reader(name).context.fault(
                    labels,
                    level,
                    locate,
                    f"is a number, but other cells are words; correct them, list them in "
                    f"{option('na')}, or write cat({name}) for categories",
                )


@dataclass
class Stretch(Source):
    """Consecutive rows of a live table. Their cells are converted when first asked for."""

    table: LiveTable
    chunk: Chunk
    _columns: dict[str, Column] = field(default_factory=dict)
    in_memory = True

    def __post_init__(self) -> None:
        assert self.table.grid is not None
        self.names = tuple(self.table.grid.places)

    def __len__(self) -> int:
        return len(self.chunk.lines)

    def __getitem__(self, rows: slice) -> Stretch:
        columns = [column[rows] for column in self.chunk.columns]
        columns = [without_unused(c) if isinstance(c, Labels) else c for c in columns]
        return Stretch(self.table, Chunk(columns, self.chunk.lines[rows]))

    def kind(self, name: str) -> Kind:
        return self.table.reader(name).kind

    def locate(self, row: int) -> str:
        return f"line {self.chunk.lines[row]}"

    def column(self, name: str) -> Column:
        """The values of one column."""
        if name not in self._columns:
            reader, cells = self.table.reader(name), self.chunk.columns[self.names.index(name)]
            with np.errstate(invalid="ignore"):  # an infinite cell is refused later, by name
                values = convert_cells(reader, cells, self.locate)
            if isinstance(values, Labels):
                self.table.require_words(name, values, self.locate)
            self._columns[name] = values
        return self._columns[name]

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        yield Batch(len(self), {name: self.column(name) for name in names})
