"""A table in delimited or aligned text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from basisfit._errors import BasisfitError
from basisfit._numerics.threads import map_ahead
from basisfit.io.cells.spelling import MISSING_WORDS
from basisfit.io.file import File, option
from basisfit.io.formats.splitting import (
    SPACED,
    SPACES,
    STAMP,
    STAMPS,
    lines_of,
    split_line,
    split_regular,
    split_rows,
)
from basisfit.io.naming import ColumnRequest
from basisfit.io.storage import Decoder, Storage
from basisfit.io.table.grid import Chunk, Grid
from basisfit.io.table.layout import HEAD_ROWS, Layout, Row, find_layout

if TYPE_CHECKING:
    import polars as pl

# A shorter block is split sooner than polars is imported.
BULK_BYTES = 2**16
_HEAD_BYTES = 2**18
_TAIL_LINES = 50
_SEPARATORS = ("\t", ";", ",", "|", *SPACED)


class DelimitedGrid(Grid):
    """Text whose separator is the one that best splits it into the wanted table."""

    def __init__(self, storage: Storage, file: File, request: ColumnRequest) -> None:
        self._storage, self._decoder = storage, Decoder(storage.label, file.encoding)
        self._detects_encoding = file.encoding is None
        self._missing = sorted(MISSING_WORDS) if file.na is None else []
        skip = file.skip or 0
        lines = self._first_lines(skip)
        separators: Sequence[str] = _SEPARATORS
        if lines and (declared := re.fullmatch(r'"?sep=(.)"?', lines[0])):
            separators, lines[0] = [declared[1]], ""
        if file.separator:
            separators = SPACED if file.separator == SPACES else [file.separator]
        separator, layout = _best_layout(lines, skip, separators, file, request, storage.label)
        if layout.header and _has_row_names(lines[layout.start - skip :], separator, layout):
            at = layout.header.line - skip - 1
            lines[at] = f'""{separator[0]}{lines[at]}'
            separator, layout = _best_layout(lines, skip, [separator], file, request, storage.label)
        self.label, self.shows_label = storage.label, False
        rows: list[Row] = []
        # These lines may end inside a quoted cell. A real fault is met again in the pass.
        with suppress(BasisfitError):
            below = lines[layout.start - skip :]
            rows.extend(split_rows(below, layout.start, separator, list, self.place))
        header = lines[layout.header.line - skip - 1] if layout.header else ""
        self._header_text = header.strip().encode()
        super().__init__(storage.label, layout, rows, separator, request)
        self._bulk_width = len(self.head[-1].cells) if self.head else self.width

    def _first_lines(self, skip: int) -> list[str]:
        lines: list[str] = []
        size = 0
        for block in self._blocks(_HEAD_BYTES, peek=True):
            more = lines_of(block)
            lines += more[skip : skip + HEAD_ROWS]
            skip, size = max(0, skip - len(more)), size + len(block)
            if len(lines) >= HEAD_ROWS or (len(lines) > 20 and size > 4 * _HEAD_BYTES):
                break
        start = "".join(lines[:20])
        if len(re.findall(r"[\x00-\x08\x0e-\x19]", start)) > 0.05 * len(start):
            raise BasisfitError(
                f"{self._storage.label} is not a table in text, Parquet or a workbook; save it "
                f"as CSV, or set {option('encoding')}"
            )
        return lines[:HEAD_ROWS]

    def _blocks(self, size: int | None, *, peek: bool) -> Iterator[bytes]:
        complete = not peek or self._storage.whole_when_peeked()
        return self._decoder.blocks(self._storage.pieces(size, peek=peek), complete=complete)

    def chunks(
        self, places: Sequence[int], floats: Mapping[int, str], *, peek: bool = False
    ) -> Iterator[Chunk]:
        body, done = self.body(), self.layout.start
        parts = _with_tail_apart(without_lines(self._blocks(None, peek=peek), done))

        def split(part: tuple[bytes, bool]) -> tuple[bytes, list[pl.Series]]:
            block, is_tail = part
            return block, [] if is_tail else self.in_bulk(block, places, floats)

        blocks = map(split, parts) if peek else map_ahead(split, parts)
        for block, columns in blocks:
            if columns and not body.waiting:
                count = len(columns[0])
                yield Chunk(columns[: len(places)], range(done + 1, done + count + 1))
                done += count
                continue
            lines = lines_of(block)
            rows = split_rows(
                lines, done, self.separator, lambda: lines_of(next(blocks, [b""])[0]), self.place
            )
            yield Chunk.of(body.vet(rows), places)
            done += len(lines)
        body.close()
        if self._detects_encoding and self._decoder.encoding == "cp1252":
            self.remarks["encoding"] = (
                f"text was read as Windows-1252; if letters look wrong, set {option('encoding')}"
            )

    def in_bulk(
        self, block: bytes, places: Sequence[int], floats: Mapping[int, str]
    ) -> list[pl.Series]:
        """The columns of a block in which no row needs to be judged, or nothing."""
        if len(block) < BULK_BYTES:
            return []
        for mark in (b"#", b"//"):
            if mark[:1] in block and (block.startswith(mark) or b"\n" + mark in block):
                return []
        header = self._header_text
        if header and all(code in block for code in set(header[:20])) and header in block:
            return []
        # Cells past the last column must be empty, so they are read too.
        spare = list(range(self.width, self._bulk_width))
        columns = split_regular(
            block, self.separator, self._bulk_width, [*places, *spare], floats, self._missing
        )
        if not columns or any(column.count() for column in columns[len(places) :][: len(spare)]):
            return []
        return columns


def _best_layout(
    lines: list[str],
    skip: int,
    separators: Sequence[str],
    file: File,
    request: ColumnRequest,
    label: str,
) -> tuple[str, Layout]:
    text = "\n".join(lines)
    layouts: dict[str, Layout] = {}
    for separator in separators:
        spaced = separator in SPACED
        if separator == STAMPS:
            if not re.search(STAMP, text):
                continue
        # The first separator stands for all that are absent: it reads a single column.
        elif layouts and separator not in text and not (spaced and "\t" in text):
            continue
        # Spaces may lie inside cells, so they never overrule what tabs or semicolons split well.
        if spaced and any(
            each.merit.regular and each.width > 1 and (each.merit.found or mark in "\t;")
            for mark, each in layouts.items()
        ):
            break
        rows = _loose_rows(lines, skip, separator)
        if layout := find_layout(rows, request, file.header, spaced=spaced):
            layouts[separator] = layout
            if separator == STAMPS and layout.header is None and layout.merit.share_of_values == 1:
                break
    if not layouts:
        below = f" below line {skip}" if skip else ""
        raise BasisfitError(f"{label} is empty{below}; check that it was saved in full")
    # Commas in the names separate columns, even if those below could be decimal ones.
    lone = layouts.get(_SEPARATORS[0])
    title = lone.header.cells[0] if lone and lone.header and lone.width == 1 else ""
    if lone and "," in title and "," in layouts and not lone.merit.found:
        del layouts[_SEPARATORS[0]]
    return max(layouts.items(), key=lambda pair: pair[1].merit)


def _has_row_names(lines: list[str], separator: str, layout: Layout) -> bool:
    """Whether each row begins, as R writes it, with a quoted label that the header omits."""
    rows = [(line, split_line(line, separator)) for line in lines[:20] if line]
    return bool(rows) and all(
        line[0] == '"'
        and len(cells) == layout.width + 1
        and line.count('"') < 2 * len(cells)
        and cells[0].isdigit()
        and cells[-1]
        for line, cells in rows
    )


def _loose_rows(lines: list[str], before: int, separator: str) -> list[Row]:
    """Rows in which a stray quote, as in a title or under a wrong separator, is no fault."""
    rows: list[Row] = []
    done = 0
    while done < len(lines):
        try:
            rows.extend(split_rows(lines[done:], before + done, separator, list, str))
            break
        except BasisfitError:
            done = rows[-1].last_line - before + 1 if rows else 1
            rows.append(Row(before + done, split_line(lines[done - 1], separator), before + done))
    return rows


def without_lines(blocks: Iterator[bytes], count: int) -> Iterator[bytes]:
    for block in blocks:
        start = 0
        while count and start < len(block):
            start, count = block.index(b"\n", start) + 1, count - 1
        if start < len(block):
            yield block[start:]


def _with_tail_apart(blocks: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Each block, and whether it is the last lines, where totals and footers lie."""
    last = next(blocks, b"")
    for block in blocks:
        if len(block) < BULK_BYTES and len(last) < 2**24:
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
