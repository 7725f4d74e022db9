"""Split lines of text into cells: row by row with `csv`, or a regular block at once with polars."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from basisfit._errors import BasisfitError
from basisfit.io.engine import pl
from basisfit.io.storage import LONGEST_LINE
from basisfit.io.table.dialect import Dialect
from basisfit.io.table.layout import Row

SPACES = " "
GAPS = "  "  # two or more spaces: aligned columns whose cells hold single ones
STAMPS = "   "  # as SPACES, but a date keeps the time that follows it
SPACED = (STAMPS, SPACES, GAPS)
STAMP = r"(\d{1,4}[-/.]\d\d?[-/.]\d{1,4})[ \t](\d\d?:\d\d)"

_QUOTED = r'"((?:[^"]|"")*+)"'  # a quote inside quotes is doubled
# A unit in brackets belongs to the name before it.
_CELL = {
    SPACES: re.compile(_QUOTED + r"|([^\s(\[]\S* [(\[][^\d\s][^\s]*[)\]](?!\S)|\S+)"),
    STAMPS: re.compile(_QUOTED + r"|([\d/.-]{6,10} \d\d?:\d\d\S*(?: [AP]M\b)?|\S+)"),
    GAPS: re.compile(_QUOTED + r"|(\S+(?: \S+)*)"),
}


def lines_of(block: bytes) -> list[str]:
    """The lines of a block, without their ends or the zeros that pad a field of fixed length."""
    text = block.decode(errors="replace").replace("\r\n", "\n")
    return (re.sub(r"\0{4,}|\0+(?=\n)", "", text) if "\0" in text else text).split("\n")[:-1]


def split_rows(
    lines: list[str],
    before: int,
    separator: str,
    place: Callable[[int], str] | None = None,
    more: Callable[[], list[str]] = list,
) -> Iterator[Row]:
    """The rows in lines that follow ``before`` others.

    A quoted cell that runs past the last line extends ``lines`` with ``more()``. One that never
    ends is a fault at ``place(line)``, if that is given: in a title, a stray quote is no fault.
    """
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    opens_quote, at = re.compile(rf'(^|{re.escape(separator)}) *"').search, 0

    def onward() -> Iterator[str]:
        nonlocal at
        while True:
            if at >= len(lines):
                lines.extend(more())
            if at >= len(lines):
                return
            at += 1
            yield lines[at - 1] + "\n"

    while at < len(lines):
        line, first = lines[at], at + 1
        cells = None
        if separator in _CELL:
            found = _CELL[separator].findall(line)
            cells, at = [bare or quoted.replace('""', '"') for quoted, bare in found], first
        elif '"' not in line:
            cells, at = line.split(separator) if line.strip() else [], first
        elif line.count('"') % 2 and opens_quote(line) and not line.startswith("# "):
            with suppress(csv.Error):
                rows = csv.reader(onward(), delimiter=separator, skipinitialspace=True, strict=True)
                cells = next(rows)
            if cells is None and place:
                problem = f"opens a quote that is not closed within {LONGEST_LINE >> 20} MB"
                raise BasisfitError(f"{place(before + first)} {problem}; close it, or remove it")
        if cells is None:
            rows = csv.reader([line], delimiter=separator, skipinitialspace=True)
            cells, at = next(rows), first
        yield Row(before + first, [cell.strip() for cell in cells], before + at, line)


def split_regular(block: bytes, dialect: Dialect) -> list[pl.Series] | None:
    """The columns of a block in which each line is one whole row of data, or else None.

    Those that have a decimal mark come as numbers, if every cell plainly is one.
    """
    separator, width = dialect.separator, max(dialect.width, dialect.layout.usual_width)
    text = block
    if separator in SPACED:
        if separator == GAPS or any(mark in block for mark in (b'"', b"(", b"[")):
            return None
        text = b"\n".join([b"\t".join(line.split()) for line in block.split(b"\n")])
        text = re.sub(STAMP.encode(), rb"\1 \2", text) if separator == STAMPS else text
        separator = "\t"
    # The last column shows whether any row is short, and those past the table must be empty.
    used, margin = [*dialect.marks] or [0], range(dialect.width, width)
    frame = _parse(text, separator, width, sorted({*used, *margin, width - 1}), dialect)
    if frame is None or block.startswith((b"\n", b"\r")):
        return None
    if len(dialect.marks) == width and all(c.dtype.is_float() and not c.has_nulls() for c in frame):
        return [frame[str(place)] for place in used]  # nothing but numbers, so nothing to judge
    if b"\0" in block:  # padding, which `lines_of` removes
        return None
    codes = np.frombuffer(text, np.uint8)
    if frame.height != np.count_nonzero(codes == ord("\n")) or _has_prose(text, block, dialect):
        return None
    # If no row is short, and there is no separator left over, then no row is long.
    separators = np.count_nonzero(codes == ord(separator))
    is_even = separators == frame.height * (width - 1) and not frame[:, -1].has_nulls()
    frame = frame.select(map(str, [*used, *margin]))
    frame = frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    texts = [column for column in frame if column.dtype == pl.String]
    has_quotes = b'"' in text and any(
        cells.str.contains('"', literal=True).any() for cells in texts
    )
    if (has_quotes or not is_even) and not _is_regular(text, separator, width):
        return None
    is_ruled = any(cells.str.starts_with(4 * mark).any() for cells in texts[:1] for mark in "-=")
    if is_ruled or any(frame[str(place)].count() for place in margin):
        return None
    if all(column.has_nulls() for column in frame):
        empty = frame.select(pl.all_horizontal(pl.all().is_null())).to_series().arg_true()
        lines = text.split(b"\n") if len(empty) else []
        if not all(lines[row].strip(b' \t\r"' + separator.encode()) for row in empty):
            return None
    return [frame[str(place)] for place in used]


def _parse(
    text: bytes, separator: str, width: int, chosen: list[int], dialect: Dialect
) -> pl.DataFrame | None:
    # With a decimal comma, polars would still take a point between thousands for a decimal one.
    commas = "," in dialect.marks.values() and separator != "," and b"." not in text
    plain = {at for at, mark in dialect.marks.items() if mark == ".,"[commas]}
    # polars takes text that begins "x^" for a zlib stream, so a line is put before it.
    shield = text.startswith(b"x")
    # Each word to look out for slows the parser, so those that cannot be there are left out.
    highest = chr(np.frombuffer(text, np.uint8).max(initial=0))  # among numbers, below any letter
    initials = {word[0] for word in dialect.missing if word[0] <= highest}
    initials = {letter for letter in initials if ord(letter) in text}
    for numbers in [plain, set()] if plain else [plain]:
        with suppress(pl.exceptions.PolarsError):
            return pl.read_csv(
                b"\n" + text if shield else text,
                skip_lines=shield,
                has_header=False,
                separator=separator,
                schema={str(at): pl.Float64 if at in numbers else pl.String for at in range(width)},
                columns=chosen if len(chosen) < width else None,
                null_values=[word for word in dialect.missing if word[0] in initials] or None,
                decimal_comma=commas,
                encoding="utf8-lossy",
            )
    return None


def _has_prose(text: bytes, block: bytes, dialect: Dialect) -> bool:
    """Whether some line may be a comment or the header. Single bytes are found fastest."""
    for mark in (b"#", b"//"):
        if mark[:1] in text and (text.startswith(mark) or b"\n" + mark in text):
            return True
    header = dialect.layout.header.text.strip().encode() if dialect.layout.header else b""
    return bool(header) and all(code in block for code in set(header[:20])) and header in block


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
