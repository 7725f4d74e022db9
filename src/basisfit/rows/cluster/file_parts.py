"""Text files and workbooks in parts, which workers read with the ordinary reader.

A file is cut only at line ends, and only if each of its lines is a row. Every worker finds the
table and the columns' conventions from the head of the first file, as one reader would. What a
part decides beyond that it reports, and parts that disagree are refused.
"""

from __future__ import annotations

import copy
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask

from basisfit._errors import BasisfitError, Note
from basisfit.io import storage as stored
from basisfit.io.batch import Batch, Kind
from basisfit.io.cells.kinds import Reader
from basisfit.io.cells.readers import NumberReader, ValueReader
from basisfit.io.file import File, option
from basisfit.io.formats.delimited import DelimitedGrid
from basisfit.io.naming import ColumnRequest
from basisfit.io.storage import Storage
from basisfit.io.table.grid import Grid
from basisfit.rows.cluster.partitioned import Opener, Partitioned, as_task
from basisfit.rows.files.text import FileSource

PART_BYTES = 2**26
_NOT_QUOTES_OR_LINE_ENDS = bytes(set(range(256)) - set(b'"\n'))
_ALONE = "or fit without --workers and --scheduler"


@dataclass(frozen=True)
class Shared:
    """A file as the client sees it, for a worker to check that it sees the same."""

    path: str
    size: int
    checksum: int

    @staticmethod
    def of(path: str) -> Shared:
        """Describe the file by its size and its first bytes."""
        with open(path, "rb") as file:
            return Shared(os.path.abspath(path), os.path.getsize(path), zlib.crc32(file.read(4096)))

    def require(self) -> None:
        """Refuse a file that is absent here, or another."""
        if not (os.access(self.path, os.R_OK) and Shared.of(self.path) == self):
            raise BasisfitError(
                f"a worker does not find the same file at {self.path}; put it where every worker "
                "can read it by that path, and leave it unchanged during the fit"
            )


@dataclass(frozen=True)
class _Part:
    """Bytes ``start`` to ``stop`` of a file (None: to its end), below ``lines`` lines."""

    file: int
    start: int = 0
    stop: int | None = None
    lines: int = 0


@dataclass(frozen=True)
class _Report:
    """What one part decided: remarks on its table and cells, and the conventions it allows."""

    part: _Part
    on_table: dict[str, str]
    on_cells: tuple[str, ...]
    conventions: dict[str, set[str]]
    encoding: str | None


class FileParts(Partitioned):
    """The rows of a `FileSource`, read by workers."""

    def __init__(self, local: FileSource, file: File) -> None:
        self._local, self._file = local, file
        self.names, self.named = local.names, local.named
        self._storages = [copy.copy(storage) for storage in local._storages]
        for storage in self._storages:
            storage.path = os.path.abspath(storage.path)
        self._shared = [Shared.of(storage.path) for storage in self._storages]
        cuts = [_cuts(storage, file) for storage in self._storages]
        scan = dask.delayed(_count_lines, pure=False)
        tasks = [
            [scan(shared, *span) for span in pairwise(own)]
            for shared, own in zip(self._shared, cuts, strict=True)
        ]
        self.parts = []
        for number, (own, counts) in enumerate(zip(cuts, *dask.compute(tasks), strict=True)):
            parts = [_Part(number)]
            if counts and None not in counts:
                spans = zip(own, [*own[1:-1], None], accumulate(counts, initial=0), strict=False)
                parts = [_Part(number, *span) for span in spans]
            self.parts += [as_task(part, "part") for part in parts]
        self._remarks: list[str] = []

    def kind(self, name: str) -> Kind:
        return self._local.kind(name)

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        return self._local.batches(names)

    def locate(self, row: int) -> str:
        return self._local.locate(row)

    @property
    def notes(self) -> tuple[Note, ...]:
        self._local._remarks |= dict.fromkeys(self._remarks)
        return self._local.notes

    def opener(self, names: Sequence[str]) -> Opener:
        if self._local.in_memory:  # a small file gets a further check, which needs all its rows
            next(self._local.batches(names))
        return partial(_PartSource, self._storages, self._shared, self._file, self._local._request)

    def receive(self, reports: Sequence[Any]) -> None:
        for name in reports[0].conventions:
            self._require_one_convention(name, [report.conventions[name] for report in reports])
        self._remarks = []
        by_file: dict[int, list[_Report]] = {}
        for report in reports:
            by_file.setdefault(report.part.file, []).append(report)
        for number, own in by_file.items():
            _require_one_table(self._storages[number].label, own)
            on_table: dict[str, str] = {}
            for report in own:
                for topic, text in report.on_table.items():
                    on_table.setdefault(topic, text)
                self._remarks += report.on_cells
            if number == 0:
                self._local._first.remarks |= on_table
            else:
                self._remarks += on_table.values()
        if self._rows == 0:
            raise BasisfitError(f"{self._storages[0].label} has a header, but no rows of data")

    def _require_one_convention(self, name: str, allowed: list[set[str]]) -> None:
        reader, common = self._local._reader(name), set.intersection(*allowed)
        assert isinstance(reader, ValueReader)
        # A part that no cell has told otherwise reads its numbers with the likely mark.
        likely = reader.plain_mark if isinstance(reader, NumberReader) else None
        if not common or (likely and likely not in common):
            raise BasisfitError(
                f"column {name!r} is not written the same way in every part of the data; write "
                f"its {reader.noun}s alike, set {option(reader.setting)}, {_ALONE}"
            )


def _require_one_table(label: str, reports: list[_Report]) -> None:
    if len({report.encoding for report in reports} - {None}) > 1:
        raise BasisfitError(
            f"parts of {label} seem to differ in encoding; set {option('encoding')}, {_ALONE}"
        )
    # Whether such a row ends the table depends on the rows of other parts.
    kept = any("subtotal" in report.on_table for report in reports[:-1])
    for report in reports:
        if "footer" in report.on_table and (kept or report is not reports[-1]):
            row = report.on_table["footer"].partition(" left out")[0]
            raise BasisfitError(f"{row} may be data or a total; delete any totals, {_ALONE}")


def _cuts(storage: Storage, file: File) -> list[int]:
    """Where parts of about equal size begin, and the end; nothing for a file that stays whole."""
    plain = '"\n'.encode(file.encoding or "ascii") == b'"\n'
    count = -(-storage.size // PART_BYTES)
    if storage.zipped or storage.magic.startswith((b"PK", b"\xd0\xcf")) or count < 2 or not plain:
        return []
    cuts = {0, storage.size}
    with open(storage.path, "rb") as stream:
        for number in range(1, count):
            stream.seek(storage.size * number // count)
            if not stream.readline(PART_BYTES).endswith(b"\n"):
                break
            cuts.add(stream.tell())
    return sorted(cuts)


def _read(path: str, start: int, stop: int | None, size: int) -> Iterator[bytes]:
    with open(path, "rb") as stream:
        stream.seek(start)
        while piece := stream.read(size if stop is None else min(size, stop - stream.tell())):
            yield piece


def _count_lines(shared: Shared, start: int, stop: int) -> int | None:
    """None if a line may not be a row: a quoted line end, a lone CR, or a wide encoding."""
    shared.require()
    lines, rest = 0, b""
    for piece in _read(shared.path, start, stop, stored.BLOCK_BYTES):
        block, end, rest = (rest + piece).rpartition(b"\n")
        block += end
        marks = block.translate(None, _NOT_QUOTES_OR_LINE_ENDS)
        if (
            not end
            or b"\0" in block
            or b'"' in marks.replace(b'""', b"")
            or (b"\r" in block and block.count(b"\r") != block.count(b"\r\n"))
        ):
            return None
        lines += marks.count(b"\n")
    return lines


class _Stretch(Storage):
    """A file that shows all of itself to a peek, and only one part's bytes to a pass."""

    def __init__(self, whole: Storage, part: _Part) -> None:
        vars(self).update(vars(whole))
        self._part, self.padding = part, 0

    def pieces(self, size: int | None = None, *, peek: bool = False) -> Iterator[bytes]:
        part = self._part
        if peek or (part.start, part.stop) == (0, None):
            yield from super().pieces(size, peek=peek)
            return
        if self.padding:
            yield b"\n" * self.padding
        yield from _read(self.path, part.start, part.stop, size or stored.BLOCK_BYTES)


class _PartSource(FileSource):
    """One part. Its cells' readers belong to the whole, so that they look ahead as they would."""

    def __init__(
        self,
        storages: Sequence[Storage],
        shared: Sequence[Shared],
        file: File,
        request: ColumnRequest,
        part: _Part,
        offset: int,
    ) -> None:
        shared[0].require()
        shared[part.file].require()
        self._whole, self._part, self._offset = FileSource(storages, file, request), part, offset
        vars(self).update(vars(self._whole), in_memory=False, _remarks={})
        self._stretch, self._is_read = _Stretch(storages[part.file], part), False

    def _reader(self, name: str) -> Reader:
        return self._whole._reader(name)

    def _grids(self, names: Sequence[str]) -> Iterator[Grid]:
        if self._part.file == 0:
            grid = self._open(self._stretch, self._request)
        else:
            pair = copy.copy(self._whole)
            pair._storages = [self._storages[0], self._stretch]
            _, grid = pair._grids(names)
        # The grid passes over the lines above its table, so blank ones stand in for them.
        self._stretch.padding = min(self._part.lines, grid.layout.start)
        shift, namer = self._part.lines - self._stretch.padding, grid.namer()
        vars(grid)["namer"] = lambda: partial(_shifted, namer, shift)
        self._grid = grid
        yield grid
        self._is_read = True

    def _read(self, names: list[str]) -> Iterator[Batch]:
        try:
            yield from super()._read(names)
        except BasisfitError:
            if not self._is_read:  # one part may well have no rows
                raise

    def locate(self, row: int) -> str:
        place = super().locate(row)
        unplaced = place == f"row {row + 1} of the data"
        return f"row {self._offset + row + 1} of the data" if unplaced else place

    @property
    def report(self) -> _Report:
        """What this part decided."""
        grid, readers = self._grid, self._whole._readers
        conventions = {n: r.viable for n, r in readers.items() if isinstance(r, ValueReader)}
        encoding = grid._decoder.encoding if isinstance(grid, DelimitedGrid) else None
        return _Report(self._part, grid.remarks, tuple(self._whole._remarks), conventions, encoding)


def _shifted(namer: Callable[[int], str], shift: int, line: int) -> str:
    return namer(line + shift)
