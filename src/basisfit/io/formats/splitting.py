"""Split lines of text into cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from basisfit._errors import BasisfitError
from basisfit.io.table.layout import Row

if TYPE_CHECKING:
    import polars as pl

SPACES = " "
GAPS = "  "  # two or more spaces: aligned columns whose cells hold single ones
STAMPS = "   "  # as SPACES, but a date keeps the time that follows it
SPACED = (STAMPS, SPACES, GAPS)
STAMP = r"(\d{1,4}[-/.]\d\d?[-/.]\d{1,4})[ \t](\d\d?:\d\d)"

# A unit in brackets belongs to the name before it.
_CELL = {
    SPACES: re.compile(r'"([^"]*)"|([^\s(\[]\S* [(\[][^\d\s][^\s]*[)\]](?!\S)|\S+)'),
    STAMPS: re.compile(r'"([^"]*)"|([\d/.-]{6,10} \d\d?:\d\d\S*(?: [AP]M\b)?|\S+)'),
    GAPS: re.compile(r'"([^"]*)"|(\S+(?: \S+)*)'),
}


def lines_of(block: bytes) -> list[str]:
    """The lines of a block, without their ends."""
    return block.decode(errors="replace").replace("\r\n", "\n").split("\n")[:-1]


def split_line(line: str, separator: str) -> list[str]:
    """The trimmed cells of one line, on its own."""
    if separator in _CELL:
        return [quoted or bare for quoted, bare in _CELL[separator].findall(line)]
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)] if line.strip() else []
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


def split_rows(
    lines: list[str],
    before: int,
    separator: str,
    more: Callable[[], list[str]],
    place: Callable[[int], str],
) -> Iterator[Row]:
    """The rows in lines that follow ``before`` others.

    A quoted cell that runs past the last line extends ``lines`` with ``more()``.
    """
    at = 0

    def onward() -> Iterator[str]:
        nonlocal at
        while True:
            if at == len(lines):
                lines.extend(more())
            if at == len(lines):
                return
            at += 1
            yield lines[at - 1] + "\n"

    while at < len(lines):
        line, first = lines[at], before + at + 1
        if separator in _CELL or line.count('"') % 2 == 0 or not _opens_quote(line, separator):
            at += 1
            yield Row(first, split_line(line, separator), first)
            continue
        try:
            cells = next(
                csv.reader(onward(), delimiter=separator, skipinitialspace=True, strict=True)
            )
        except csv.Error:
            raise BasisfitError(
                f"{place(first)} opens a quote that is not closed; close it, or remove it"
            ) from None
        yield Row(first, [cell.strip() for cell in cells], before + at)


def _opens_quote(line: str, separator: str) -> bool:
    return not line.startswith("# ") and bool(re.search(rf'(^|{re.escape(separator)}) *"', line))


def split_regular(
    block: bytes,
    separator: str,
    width: int,
    places: Sequence[int],
    floats: Mapping[int, str],
    missing: Sequence[str],
) -> list[pl.Series] | None:
    """Split a block in bulk if each line is one row of ``width`` cells, and none is blank.

    Columns that ``floats`` gives a decimal mark come as numbers, if every cell plainly is one.
    """
    import polars as pl

    if separator in _CELL:
        if separator == GAPS or any(mark in block for mark in (b'"', b"(", b"[")):
            return None
        block = b"\n".join([b"\t".join(line.split()) for line in block.split(b"\n")])
        if separator == STAMPS:
            block = re.sub(STAMP.encode(), rb"\1 \2", block)
        separator = "\t"
    used = sorted(set(places)) or [0]
    # The last column shows whether any row is short.
    chosen = sorted({*used, width - 1})
    # With a decimal comma, polars would still take a point between thousands for a decimal one.
    commas = "," in floats.values() and separator != "," and b"." not in block
    plain = [at for at, mark in floats.items() if (mark == ",") == commas]
    codes = np.frombuffer(block, np.uint8)
    highest = codes.max()  # in a block of plain numbers, this rules out every letter at once
    candidates = {word[0] for word in missing if word.encode()[0] <= highest}
    initials = {letter for letter in candidates if letter.encode() in block}
    for numbers in [plain, []] if plain else [[]]:
        schema = {str(at): pl.Float64 if at in numbers else pl.String for at in range(width)}
        try:
            frame = pl.read_csv(
                block,
                has_header=False,
                separator=separator,
                schema=schema,
                columns=chosen if len(chosen) < width else None,
                null_values=[word for word in missing if word[0] in initials] or None,
                decimal_comma=commas,
                encoding="utf8-lossy",
            )
            break
        except pl.exceptions.PolarsError:
            continue
    else:
        return None
    if frame.height != np.count_nonzero(codes == ord("\n")):
        return None
    # If no row is short, and there is no separator to spare, then no row is long.
    separators = np.count_nonzero(codes == ord(separator))
    is_even = separators == frame.height * (width - 1) and not frame[:, -1].has_nulls()
    frame = frame.select(map(str, used))
    frame = frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    texts = (column for column in frame if column.dtype == pl.String)
    has_quotes = b'"' in block and any(text.str.contains('"', literal=True).any() for text in texts)
    if (has_quotes or not is_even) and not _is_regular(block, separator, width):
        return None
    first = frame.to_series()
    if first.dtype == pl.String and any(first.str.starts_with(4 * mark).any() for mark in "-="):
        return None  # a ruled line
    if all(column.has_nulls() for column in frame):
        empty = frame.select(pl.all_horizontal(pl.all().is_null())).to_series().arg_true()
        lines = block.split(b"\n") if len(empty) else []
        if not all(lines[row].strip(b' \t\r"' + separator.encode()) for row in empty):
            return None
    return [frame[str(place)] for place in places] or [frame.to_series()]


def _is_regular(block: bytes, separator: str, width: int) -> bool:
    """Whether every line has ``width`` cells, judged by the punctuation alone."""
    others = bytes(set(range(256)) - set(f'{separator}"\n'.encode()))
    skeleton = block.translate(None, others).replace(b'""', b"")
    if b'"' not in block or not (b'"' in skeleton or b' "' in block):
        row = (separator * (width - 1) + "\n").encode()
        return skeleton == row * (len(skeleton) // width)
    codes = np.frombuffer(block, np.uint8)
    is_end = codes == ord("\n")
    count = np.count_nonzero(is_end)
    marks = np.flatnonzero(is_end | (codes == ord(separator)))
    quotes = np.flatnonzero(codes == ord('"'))
    # A quote must open at the start of a cell, or be the second of a doubled pair.
    if not np.isin(codes[quotes[::2] - 1], [ord(separator), ord("\n"), ord('"')]).all():
        return False
    marks = marks[np.searchsorted(quotes, marks) % 2 == 0]
    return len(marks) == count * width and bool(is_end[marks[width - 1 :: width]].all())
