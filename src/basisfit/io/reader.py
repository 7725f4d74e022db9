"""The one reader: find a file's dialect, then turn its blocks into columns of cells.

A whole file, a live stream and a worker's part differ only in the blocks that `Storage` gives.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._numerics.threads import map_ahead
from basisfit._types import Integers
from basisfit.io.batch import Labels
from basisfit.io.cells.spelling import MISSING_WORDS
from basisfit.io.engine import pl
from basisfit.io.file import File, option
from basisfit.io.formats.delimited import find_separator
from basisfit.io.formats.splitting import lines_of, split_regular, split_rows
from basisfit.io.formats.workbook import WORKBOOK_SIGNATURES, find_sheet
from basisfit.io.labels import label_texts
from basisfit.io.naming import ColumnRequest
from basisfit.io.storage import BLOCK_BYTES, LONGEST_LINE, Storage
from basisfit.io.table.body import Body
from basisfit.io.table.dialect import Dialect, Remarks, find_dialect
from basisfit.io.table.layout import HEAD_ROWS, Row

BULK_BYTES = 2**16  # a shorter block is split sooner than polars is imported
_TAIL_LINES = 50  # room for totals and a footer, which must be judged row by row


@dataclass(frozen=True)
class Cells:
    """Some columns of consecutive rows of data, and the line of each row."""

    columns: Sequence[Labels | pl.Series]
    lines: range | Integers
    dialect: Dialect

    def locate(self, row: int) -> str:
        """Name one of these rows for a message."""
        return self.dialect.place(int(self.lines[row]))


class FileTable:
    """The table in one file. ``head`` holds its first rows of data."""

    def __init__(
        self, storage: Storage, file: File, request: ColumnRequest, remarks: Remarks
    ) -> None:
        self._storage, self._file, self._remarks = storage, file, remarks
        self._sheet: list[Row] = []
        if storage.magic.startswith(WORKBOOK_SIGNATURES):
            label, layout, sheet = find_sheet(storage, file, request, remarks)
            separator, self._sheet = "", [row for row in sheet if row.line > layout.start]
            rows = self._sheet[:HEAD_ROWS]
        elif file.sheet is not None:
            raise BasisfitError(f"{storage.label} is not a workbook; leave out {option('sheet')}")
        else:
            label, (separator, layout, lines) = (
                storage.label,
                find_separator(storage, file, request),
            )
            rows = _before_fault(split_rows(lines, layout.start, separator, str))
        self.dialect = find_dialect(label, separator, layout, rows, request, remarks)
        self.head = _before_fault(Body(self.dialect, {}).vet(rows))

    def cells(self, marks: Mapping[int, str | None], *, peek: bool = False) -> Iterator[Cells]:
        """The columns that `Dialect.marks` describes. A peek leaves a pipe unread."""
        missing = MISSING_WORDS if self._file.na is None else ()
        storage, dialect = self._storage, replace(self.dialect, marks=marks, missing=missing)
        body = Body(dialect, self._remarks)
        if self._sheet:
            yield from _gathered(body.vet(self._sheet), dialect)
        elif dialect.separator:
            above = 0 if peek else storage.part.lines
            blocks = _without_lines(storage.blocks(peek=peek), dialect.layout.start - above)
            above = max(above, dialect.layout.start)
            parts = ((block, False) for block in blocks) if storage.live else _with_tail(blocks)
            # A peek is given up halfway, and a pool left to the garbage collector can deadlock.
            is_brief = peek or storage.live or 0 < storage.size < BLOCK_BYTES
            yield from read_blocks(parts, dialect, body, above, threads=not is_brief)
        body.close()
        if self._file.encoding is None and storage.decoder.encoding == "cp1252":
            self._remarks["encoding"] = (
                f"text was read as Windows-1252; if letters look wrong, set {option('encoding')}"
            )


def read_blocks(
    blocks: Iterator[tuple[bytes, bool]], dialect: Dialect, body: Body, above: int, *, threads: bool
) -> Iterator[Cells]:
    """Turn blocks that follow ``above`` lines into columns. Each says if it is the file's tail."""

    def split(part: tuple[bytes, bool]) -> tuple[bytes, list[pl.Series] | None]:
        block, is_tail = part
        return block, None if is_tail or len(block) < BULK_BYTES else split_regular(block, dialect)

    def more() -> list[str]:
        return lines_of(next(parts, [b""])[0])

    parts = map_ahead(split, blocks) if threads else map(split, blocks)
    for block, columns in parts:
        if columns and not body.waiting:
            count = len(columns[0])
            yield Cells(columns[: len(dialect.marks)], range(above + 1, above + count + 1), dialect)
            above += count
        else:
            lines = lines_of(block)
            rows = split_rows(lines, above, dialect.separator, dialect.place, more)
            yield from _gathered(body.vet(rows), dialect)
            above += len(lines)


def _gathered(rows: Iterable[Row], dialect: Dialect) -> Iterator[Cells]:
    """These rows as columns. Those above a malformed one come before its error."""
    lines: list[int] = []
    columns: dict[int, list[str]] = {place: [] for place in dialect.marks}
    try:
        for row in rows:
            lines.append(row.line)
            for place, column in columns.items():
                column.append(row.cells[place])
    finally:
        if lines:
            run = range(lines[0], lines[-1] + 1)
            numbers = run if len(run) == len(lines) else np.array(lines, dtype=np.int64)
            yield Cells([*map(label_texts, columns.values())], numbers, dialect)


def _before_fault(rows: Iterable[Row]) -> list[Row]:
    """The head may end inside a quoted cell, and a real fault is met again in the pass."""
    sound: list[Row] = []
    with suppress(BasisfitError):
        sound.extend(rows)
    return sound


def _without_lines(blocks: Iterator[bytes], count: int) -> Iterator[bytes]:
    for block in blocks:
        start = 0
        while count > 0 and start < len(block):
            start, count = block.index(b"\n", start) + 1, count - 1
        if start < len(block):
            yield block[start:]


def _with_tail(blocks: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Each block, and whether it is the last lines."""
    last = next(blocks, b"")
    for block in blocks:
        if len(block) < BULK_BYTES and len(last) < LONGEST_LINE:
            last += block
        else:
            yield last, False
            last = block
    cut = len(last)
    for _ in range(_TAIL_LINES):
        cut = last.rfind(b"\n", 0, max(0, cut - 1)) + 1
    if cut:
        yield last[:cut], False
    yield last[cut:], True
