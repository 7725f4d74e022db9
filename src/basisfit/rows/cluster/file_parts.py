"""Text files and workbooks in parts, which workers read with the one reader.

A file is cut only at line ends, and only if each of its lines is a row. Every worker finds the
dialect and the columns' conventions from the head of the first file, as one reader would. What a
part decides after that it reports, and parts that disagree are refused.
"""

from __future__ import annotations

import copy
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError
from basisfit.io.cells.readers import ValueReader
from basisfit.io.file import File, option
from basisfit.io.formats.workbook import WORKBOOK_SIGNATURES
from basisfit.io.naming import ColumnRequest
from basisfit.io.reader import Cells
from basisfit.io.storage import ByteRange, Storage
from basisfit.io.table.dialect import Remarks
from basisfit.rows.cluster.partitioned import Opener, Partitioned, as_task
from basisfit.rows.files.text import FileSource
from basisfit.rows.source import Relay

PART_BYTES = 2**26  # Dask's own largest block for CSV
_SCANNED_BYTES = 2**19  # stay in the cache through the several searches of each block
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
class _Decisions:
    """What one part decided: its remarks, and the conventions that each column still allows."""

    label: str
    remarks: dict[str, Remarks]
    conventions: dict[str, set[str]]
    encoding: str | None


class FileParts(Relay, Partitioned):
    """The rows of a `FileSource`, read by workers."""

    def __init__(self, local: FileSource) -> None:
        import dask

        super().__init__(local)
        self._local = local
        self._shared = [Shared.of(storage.path) for storage in local.storages]
        spans = [_spans(storage, local.file) for storage in local.storages]
        scan = dask.delayed(_count_lines, pure=False)
        tasks = [[scan(f, *s) for s in own] for f, own in zip(self._shared, spans, strict=True)]
        self.parts = []
        for number, (own, counts) in enumerate(zip(spans, *dask.compute(tasks), strict=True)):
            parts = [ByteRange()]
            if counts and None not in counts:
                above = accumulate(counts, initial=0)
                parts = [ByteRange(a, b, lines) for (a, b), lines in zip(own, above, strict=False)]
            self.parts += [as_task((number, *part), "part") for part in parts]

    @contextmanager
    def rereading(self) -> Iterator[None]:
        self.opened = ()
        try:
            yield
        finally:
            self.opened = None

    def opener(self, names: Sequence[str]) -> Opener:
        local = self._local
        if local.in_memory:  # a small file gets a further check, which needs all its rows
            next(local.batches(names))
        return partial(_PartSource, local.storages, self._shared, local.file, local.request)

    def receive(self, reports: Sequence[Any]) -> None:
        for name in reports[0].conventions:
            reader = self._local.reader(name)
            assert isinstance(reader, ValueReader)
            common = set.intersection(*(report.conventions[name] for report in reports))
            # A part that no cell has told otherwise reads its numbers with the likely mark.
            if not common or reader.plain_mark not in {None, *common}:
                raise BasisfitError(
                    f"column {name!r} is not written the same way in every part of the data; "
                    f"write its {reader.noun}s alike, set {option(reader.setting)}, {_ALONE}"
                )
        for label in dict.fromkeys(report.label for report in reports):
            _require_one_table(label, [report for report in reports if report.label == label])
        for report in reports:
            for key, remarks in report.remarks.items():
                known = self._local.remarks.setdefault(key, {})
                known |= remarks | known
        if self._rows == 0:
            raise BasisfitError(f"{reports[0].label} has a header, but no rows of data")


def _require_one_table(label: str, reports: list[_Decisions]) -> None:
    if len({report.encoding for report in reports} - {None}) > 1:
        raise BasisfitError(
            f"parts of {label} seem to differ in encoding; set {option('encoding')}, {_ALONE}"
        )
    # Whether such a row ends the table depends on the rows of other parts.
    kept = any("subtotal" in report.remarks[label] for report in reports[:-1])
    for report in reports:
        if (footer := report.remarks[label].get("footer")) and (kept or report is not reports[-1]):
            row = footer.partition(" left out")[0]
            raise BasisfitError(f"{row} may be data or a total; delete any totals, {_ALONE}")


def _spans(storage: Storage, file: File) -> list[tuple[int, int]]:
    """The bytes of parts of about equal size; nothing for a file that stays whole."""
    plain = '"\n'.encode(file.encoding or "ascii") == b'"\n'
    count = -(-storage.size // PART_BYTES)
    if storage.zipped or storage.magic.startswith(WORKBOOK_SIGNATURES) or count < 2 or not plain:
        return []
    cuts = {0, storage.size}
    with open(storage.path, "rb") as stream:
        for number in range(1, count):
            stream.seek(storage.size * number // count)
            if not stream.readline(PART_BYTES).endswith(b"\n"):
                break
            cuts.add(stream.tell())
    return list(pairwise(sorted(cuts)))


def _count_lines(shared: Shared, start: int, stop: int) -> int | None:
    """None if a line may not be a row: a quoted line end, or a wide encoding."""
    shared.require()
    storage, lines = Storage(shared.path, "utf-8"), 0
    storage.part = ByteRange(start, stop)
    for block in storage.blocks(_SCANNED_BYTES):
        marks = block.translate(None, _NOT_QUOTES_OR_LINE_ENDS) if b'"' in block else b""
        if b"\0" in block or b'"' in marks.replace(b'""', b""):
            return None
        lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
    return lines


class _PartSource(FileSource):
    """One part. It looks ahead through all the files, as one reader would, but reads only this."""

    def __init__(
        self,
        storages: Sequence[Storage],
        shared: Sequence[Shared],
        file: File,
        request: ColumnRequest,
        part: tuple[int, int, int, int],
        offset: int,
    ) -> None:
        shared[0].require()
        shared[part[0]].require()
        storages = copy.deepcopy(storages)
        self._own = storages[part[0]]
        self._own.part = ByteRange(*part[1:])
        super().__init__(storages, file, request)
        self.in_memory, self.offset = False, offset

    def cells(self, names: Sequence[str], storages: Iterable[Storage] = ()) -> Iterator[Cells]:
        return super().cells(names, [self._own])

    @property
    def report(self) -> _Decisions:
        """What this part decided."""
        conventions = {n: r.viable for n, r in self.readers.items() if isinstance(r, ValueReader)}
        return _Decisions(self._own.label, self.remarks, conventions, self._own.decoder.encoding)
