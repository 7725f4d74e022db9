"""Delimited text read as it arrives, with no waiting for more than the next line."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from basisfit._errors import BasisfitError
from basisfit.io.batch import Batch, Kind, Labels
from basisfit.io.cells.bulk import convert_cells
from basisfit.io.cells.spelling import is_value
from basisfit.io.file import File, option
from basisfit.io.labels import without_unused
from basisfit.io.naming import ColumnRequest
from basisfit.io.reader import Cells
from basisfit.io.storage import Storage
from basisfit.io.table.layout import HEAD_ROWS
from basisfit.rows.files.text import FileSource
from basisfit.rows.source import Source


def open_live(pieces: Iterator[bytes], file: File, request: ColumnRequest) -> FileSource | None:
    """Wait for the first row of data, which settles the dialect. Empty input gives None."""
    storage = Storage("-", file.encoding, pieces)
    while True:
        storage.wait()
        if storage.magic.startswith((b"\x1f", b"PK\x03\x04", b"PAR1")):
            raise BasisfitError(f"{storage.label} is not plain text; pipe it in as CSV")
        is_final = storage.ended or storage.start.count(b"\n") > HEAD_ROWS + (file.skip or 0)
        try:
            source = FileSource([storage], file, request)
            if source.first.head or is_final:
                return source
        except BasisfitError:
            if storage.ended and not storage.start.strip():
                return None
            if is_final:
                raise


def stretches(source: FileSource) -> Iterator[Stretch]:
    """The rows, as many at a time as have arrived."""
    request, table = source.request, source.first
    marks = {
        place: source.reader(name).plain_mark if request.others or name in request.wanted else None
        for name, place in table.dialect.places.items()
    }
    return (Stretch(source, cells) for cells in table.cells(marks))


class Stretch(Source):
    """Consecutive rows of a live table. Their cells are converted when they are asked for."""

    in_memory = True

    def __init__(self, source: FileSource, cells: Cells) -> None:
        self._source, self._cells, self.names = source, cells, source.names

    def __len__(self) -> int:
        return len(self._cells.lines)

    def __getitem__(self, rows: slice) -> Stretch:
        cells = self._cells
        cut = [without_unused(c[rows]) if isinstance(c, Labels) else c[rows] for c in cells.columns]
        return Stretch(self._source, replace(cells, columns=cut, lines=cells.lines[rows]))

    def kind(self, name: str) -> Kind:
        return self._source.kind(name)

    def locate(self, row: int) -> str:
        return self._cells.locate(row)

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        columns = {}
        for name in names:
            reader, cells = self._source.reader(name), self._cells.columns[self.names.index(name)]
            with np.errstate(invalid="ignore"):  # an infinite cell is refused later, by name
                values = columns[name] = convert_cells(reader, cells, self.locate)
            # A column taken for categories on its first cell may be numbers, and that cell a fault.
            if isinstance(values, Labels) and self._source.request.wanted.get(name) is None:
                for level in filter(is_value, values.levels):
                    problem = (
                        f"is a number, but other cells are words; correct them, list them in "
                        f"{option('na')}, or write cat({name}) for categories"
                    )
                    raise reader.context.fault(values, level, self.locate, problem)
        yield Batch(len(self), columns)
