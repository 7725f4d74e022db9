"""Find the table among a file's first rows: its header, its columns and where its data starts."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from basisfit.io.cells import spelling
from basisfit.io.cells.spelling import is_missing
from basisfit.io.naming import ColumnRequest

HEAD_ROWS = 1000
_JUDGED_ROWS = 40
_JUDGED_COLUMNS = 60
_UNIT = re.compile(
    r"|[(\[].*[)\]]|-+|%|°.?|[kMGmµμunc]?(m|s|g|V|A|Hz|Pa|N|J|W|K|l|L|mol|bar)([/^·*²³].*)?"
    r"|1/.+|pp[mb]v?|min|h|sec|days?|years?|deg.?|units?|USD|EUR|[$€£]"
)

is_value = lru_cache(maxsize=4096)(spelling.is_value)


class Row(NamedTuple):
    """Cells, and the lines (from 1) on which they begin and end."""

    line: int
    cells: list[str]
    last_line: int


class Merit(NamedTuple):
    """How well one way of splitting a file makes a table, with the weightiest test first."""

    found: bool  # the header holds the wanted names
    regular: bool  # most rows are as wide as the header
    headed: bool
    share_of_values: float
    several_columns: bool


@dataclass(frozen=True)
class Layout:
    """Where a table lies.

    Attributes
    ----------
    header
        The names as written, or None.
    width
        The number of cells in a row.
    start
        The number of lines before the data.
    numeric
        The positions of the columns of numbers or dates.
    above, units
        The rows left out above the table, and between its header and its data.
    """

    header: Row | None
    width: int
    start: int
    numeric: tuple[int, ...]
    merit: Merit
    above: Sequence[Row]
    units: Sequence[Row]


def fold(name: str) -> str:
    """The form in which two spellings of a name agree."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_layout(
    rows: Sequence[Row], request: ColumnRequest, header: bool | None, *, spaced: bool = False
) -> Layout | None:
    """The table in these rows, if they hold anything. ``spaced`` cells were split at spaces."""
    rows = [row for row in rows if any(row.cells)]
    if not rows:
        return None
    width, numeric = _profile(rows)
    first = next((at for at, row in enumerate(rows) if _is_data(row.cells, numeric)), None)
    if first is not None and spaced and len(rows[first].cells) != width:
        first = next((at for at, row in enumerate(rows) if _fits(row, width, numeric)), first)
    titles = [_as_header(row, width, spaced, request) for row in rows]
    at = None if header is False else _named_row(titles, request, first)
    found = at is not None
    if at is None and header is not False:
        at = _likely_header(titles, first, width, numeric)
        if at is None and header:
            at = first or 0
    units: list[Row] = []
    if at is None:
        while first and _is_gap(rows[first - 1].cells, width, numeric):
            first -= 1
        above, body = rows[: first or 0], rows[first or 0 :]
        start = body[0].line - 1
    else:
        above, body = rows[:at], rows[at + 1 :]
        if body and (at > (first or 0) or len(titles[at].cells) != width):
            numeric = _profile(body)[1]
        width = len(titles[at].cells)
        numeric = tuple(place for place in numeric if place < width)
        while body and len(units) < 3 and _is_annotation(body[0].cells, numeric):
            units.append(body.pop(0))
        start = (units or [rows[at]])[-1].last_line
    judged = [row.cells for row in body[:_JUDGED_ROWS]]
    filled = _filled_width(titles[at].cells) if at is not None else width
    even = [cells for cells in judged if len(cells) >= filled and not any(cells[width:])]
    cells = [cell for each in even for cell in each[:_JUDGED_COLUMNS] if cell]
    share = round(sum(map(is_value, cells)) / max(1, len(cells)), 1)
    regular = 2 * len(even) >= len(judged) and (width > 1 or share > 0 or not judged)
    regular &= at is not None or len(above) <= len(body)
    merit = Merit(found, regular, at is not None and share > 0, share, width > 1)
    return Layout(None if at is None else titles[at], width, start, numeric, merit, above, units)


def _filled_width(cells: list[str]) -> int:
    return max(place for place, cell in enumerate(cells, 1) if cell or place == 1)


def _profile(rows: Sequence[Row]) -> tuple[int, tuple[int, ...]]:
    """The usual width of the rows that hold values, and the columns in which they do."""
    spread = [row.cells for row in rows[:: 1 + len(rows) // _JUDGED_ROWS]]
    valued = [cells for cells in spread if any(map(is_value, cells[:_JUDGED_COLUMNS]))]
    # Ties go to the later rows, since details of an export come first.
    width = Counter(map(len, reversed(valued or spread))).most_common(1)[0][0]
    numeric = []
    usual = [cells[:_JUDGED_COLUMNS] for cells in valued if len(cells) == width]
    for place, column in enumerate(zip(*usual, strict=True)):
        known = [cell for cell in column if not is_missing(cell)]
        if known and 2 * sum(map(is_value, known)) >= len(known):
            numeric.append(place)
    return width, tuple(numeric)


def _numeric_cells(cells: list[str], numeric: Sequence[int]) -> list[str]:
    return [cells[at] for at in numeric if at < len(cells) and not is_missing(cells[at])]


def _is_data(cells: list[str], numeric: Sequence[int]) -> bool:
    known = _numeric_cells(cells, numeric)
    return bool(known) and all(map(is_value, known)) and not cells[0].startswith("# ")


def _is_gap(cells: list[str], width: int, numeric: Sequence[int]) -> bool:
    """Whether a row of data has no value, and says so in every column of numbers."""
    marked = len(cells) == width and all(cells[at] for at in numeric)
    return marked and not _numeric_cells(cells, numeric)


def _fits(row: Row, width: int, numeric: Sequence[int]) -> bool:
    return len(row.cells) == width and _is_data(row.cells, numeric)


def _is_annotation(cells: list[str], numeric: Sequence[int]) -> bool:
    """Whether a row under the header gives units or types, as no damaged row of data would."""
    if len(cells) > 1 and set(cells) <= {"-", ""}:
        return True
    known = _numeric_cells(cells, numeric)
    if not known or any(map(is_value, known)):
        return False
    if len(numeric) == 1:
        return bool(_UNIT.fullmatch(known[0]))
    return all(_UNIT.fullmatch(cell) or not re.search(r"(^|[\s<>~])\d", cell) for cell in known)


def _as_header(row: Row, width: int, spaced: bool, request: ColumnRequest) -> Row:
    """A row without the comment sign or label that may precede a header's names."""
    first = row.cells[0]
    if spaced and len(row.cells) == width + 1 and (first in ("#", "%", "//") or first[-1:] == ":"):
        return row._replace(cells=row.cells[1:])
    if re.match(r"#+ *(?!of )\w", first) and fold(first) not in map(fold, request.wanted):
        return row._replace(cells=[first.lstrip("# "), *row.cells[1:]])
    return row


def _named_row(rows: Sequence[Row], request: ColumnRequest, first: int | None) -> int | None:
    """The row that holds the wanted names: of several, the nearest above the data."""
    wanted = set(map(fold, request.wanted))
    if not wanted:
        return None
    probe, best = max((word for name in wanted for word in name.split()), key=len, default=""), None
    for at, row in enumerate(rows):
        if best is not None and (first is None or at >= first):
            break
        if probe in fold(" ".join(row.cells)) and wanted <= set(map(fold, row.cells)):
            best = at
    return best


def _likely_header(
    rows: Sequence[Row], first: int | None, width: int, numeric: Sequence[int]
) -> int | None:
    """The header where no name points to it: the nearest full row of words above the data."""
    if first is None:
        return next((at for at, row in enumerate(rows) if len(row.cells) == width), 0)
    # The first name may be blank, over row labels, and rows may end in a separator.
    needed = [place for place in numeric if place or len(numeric) == 1]
    used = _filled_width(rows[first].cells)
    full = [
        at
        for at, row in enumerate(rows[:first])
        if len(row.cells) >= used
        and _filled_width(row.cells) <= width + 1
        and all(place < len(row.cells) and row.cells[place] for place in needed)
        and _numeric_cells(row.cells, numeric)
    ]
    words = [at for at in full if not any(map(is_value, _numeric_cells(rows[at].cells, numeric)))]
    if not words:
        # Names may be numbers, as wavelengths are; a narrower header shows that rows are ragged.
        last = rows[first - 1].cells if first else []
        return (
            first - 1
            if first - 1 in full or (len(last) > 1 and not any(map(is_missing, last)))
            else None
        )
    at = words[-1]
    while at - 1 in words and _are_units(rows[at].cells):
        at -= 1
    return at


def _are_units(cells: list[str]) -> bool:
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) >= len(cells)
