"""Find the table among a file's first rows: its header, its columns and where its data starts."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from basisfit.io.cells.spelling import FOOTNOTES, is_missing, is_value
from basisfit.io.naming import ColumnRequest, fold
from basisfit.io.table.alignment import (
    Bonds,
    Spans,
    aligned_cells,
    bonded_columns,
    column_spans,
    displaced_names,
    torn_names,
)

HEAD_ROWS = 1000  # far more than the longest preamble that we have met, NIST's 60 lines
# A sample this large outvotes a few odd rows, and takes a millisecond to judge.
_JUDGED_ROWS, _JUDGED_COLUMNS = 40, 60
_HEADER_ROWS = 4  # names, then at most units, types and a rule
_COMMENT = re.compile(r" *(#+|%+|//|;|!)(?!\S)")
_UNIT = re.compile(
    r"|[(\[].*[)\]]|-+|%|°.?|[kMGmµμunc]?(m|s|g|V|A|Hz|Pa|N|J|W|K|l|L|mol|bar)([/^·*²³].*)?"
    r"|1/.+|10\^.+|pp[mb]v?|min|h|sec|days?|years?|deg.?|units?|USD|EUR|[$€£]"
    r"|second|[Vv]olt"
)
_FORMAT = re.compile(r"\d+[sdn]")  # a width and a type, as under the header of an RDB file


class Row(NamedTuple):
    """Cells, the lines (from 1) on which they begin and end, and the text of the first."""

    line: int
    cells: list[str]
    last_line: int
    text: str = ""

    def __str__(self) -> str:
        text = ", ".join(filter(None, self.cells))
        return repr(text if len(text) <= 40 else text[:37] + "...")


class Merit(NamedTuple):
    """How well one way of splitting a file makes a table, with the weightiest test first."""

    found: bool  # the header holds the wanted names
    regular: bool  # most rows are as wide as the header
    whole: bool  # no wanted name stands over a part of a cell
    headed: bool
    counted: bool  # names went to columns by their number, and not by their alignment
    share_of_values: float
    several_columns: bool
    rows_kept: int


@dataclass(frozen=True)
class Layout:
    """Where a table lies."""

    header: Row | None  # with one cell for each column
    width: int  # the number of columns
    usual_width: int  # the number of cells in most rows
    start: int  # the number of lines before the data
    numeric: tuple[int, ...]  # the positions of the columns of numbers or dates
    spans: Spans  # where the columns stand on a line, if they are aligned
    merit: Merit
    above: Sequence[Row]  # left out above the table
    units: Sequence[Row]  # left out between the header and the data
    torn: dict[str, str]  # each wanted name that stands over a part of a cell, and such a cell


def find_layout(
    rows: Sequence[Row], request: ColumnRequest, header: bool | None, *, spaced: bool = False
) -> Layout | None:
    """The table in these rows, if they hold anything. ``spaced`` cells were split at spaces."""
    if not (rows := [row for row in rows if any(row.cells)]):
        return None
    usual, numeric = _profile(rows)
    data = (at for at, row in enumerate(rows) if _is_data(row.cells, numeric))
    first = next(data, None)
    if first is not None and not _is_whole(rows[first].cells, usual, numeric):
        whole = next((at for at in data if _is_whole(rows[at].cells, usual, numeric)), first)
        # A lone number among an instrument's settings does not begin the data.
        if spaced or not all(_is_data(row.cells, numeric) for row in rows[first:whole]):
            first = whole
    full = [row for row in rows[first or 0 :] if len(row.cells) == usual]
    sample = [row for row in _spread(full) if _is_data(row.cells, numeric)]
    is_aligned = spaced and usual <= _JUDGED_COLUMNS
    spans = column_spans(lines := [(row.text, row.cells) for row in sample if is_aligned])
    bonds = bonded_columns(lines) if spans else {}
    near = range(max(0, (first or 0) - _HEADER_ROWS), first or 0)
    aligned = {at: c for at in near if (c := _aligned_names(rows[at], spans, bonds, request))}
    titles = [aligned.get(at) or _names(row, full, spaced, request) for at, row in enumerate(rows)]
    at = None if header is False else _named_row(titles, request, first)
    found = at is not None
    if at is None and header is not False:
        at = _likely_header(titles, first, usual, numeric)
        at = (first or 0) if at is None and header else at
    units: list[Row] = []
    if at is None:
        while first and _is_gap(rows[first - 1].cells, usual, numeric):
            first -= 1
        above, body, names = rows[: first or 0], rows[first or 0 :], [""] * usual
        start = body[0].line - 1
    else:
        above, body, names = rows[:at], rows[at + 1 :], titles[at]
        is_plain = names == rows[at].cells and len(names) == usual
        if body and (at > (first or 0) or len(names) != usual):
            usual, numeric = _profile(body)
        numeric = tuple(place for place in numeric if place < len(names))
        while body and len(units) < _HEADER_ROWS - 1 and _is_annotation(body[0].cells, numeric):
            units.append(body.pop(0))
        start = (units or [rows[at]])[-1].last_line
        is_comment = _COMMENT.match(rows[at].text)
        is_plain &= not is_comment and at + len(units) + 1 >= (first or 0)
        is_prose = is_comment and len(names) != usual
        # Only a plain header stands in the way of columns that are asked for by position.
        if not (found or header) and (is_prose or (request.is_positional and not is_plain)):
            return find_layout(rows, request, False, spaced=spaced)
    width, judged = len(names), [row.cells for row in body[:_JUDGED_ROWS]]
    filled = width if at is None else filled_width(names)
    even = [cells for cells in judged if len(cells) >= filled and not any(cells[width:])]
    cells = [cell for each in even for cell in each[:_JUDGED_COLUMNS] if cell]
    share = round(sum(map(is_value, cells)) / max(1, len(cells)), 1)
    regular = 2 * len(even) >= len(judged) and (width > 1 or share > 0 or not judged)
    regular &= at is not None or sum(not _COMMENT.match(row.text) for row in above) <= len(body)
    headed, kept = at is not None and share > 0, len(even) - start * (at is None)
    torn = torn_names(names, bonds) if at in aligned else {}
    torn = {name: cell for name, cell in torn.items() if request.uses(name)}
    merit = Merit(found, regular, not torn, headed, at not in aligned, share, width > 1, kept)
    title = None if at is None else rows[at]._replace(cells=names)
    spans = spans if len(spans) == width else ()
    return Layout(title, width, usual, start, numeric, spans, merit, above, units, torn)


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells up to the last that is not empty."""
    return max(place for place, cell in enumerate(cells, 1) if cell or place == 1)


def counts_rows(cells: list[str]) -> bool:
    """Whether a column only numbers the rows."""
    numbers = list(takewhile(str.isdigit, cells))  # totals or a footer may follow
    if 2 * len(numbers) <= len(cells) or any(map(str.isdigit, cells[len(numbers) :])):
        return False
    return any(numbers == [str(first + row) for row in range(len(numbers))] for first in (0, 1))


def _spread(rows: Sequence[Row]) -> Sequence[Row]:
    return rows[:: 1 + len(rows) // _JUDGED_ROWS]


def _profile(rows: Sequence[Row]) -> tuple[int, tuple[int, ...]]:
    """The usual width of the rows that hold values, and the columns in which they do."""
    plain = [row for row in rows if not _COMMENT.match(row.text) or row.text[:1] == ";"]
    spread = [row.cells for row in _spread(plain or rows)]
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


def _is_whole(cells: list[str], width: int, numeric: Sequence[int]) -> bool:
    """Whether a row has the usual number of cells, but for a flag after its last value."""
    lacks_flag = len(cells) == width - 1 == numeric[-1] + 1
    return lacks_flag or width in (len(cells), len(cells) - (cells[-1] in FOOTNOTES))


def _is_gap(cells: list[str], width: int, numeric: Sequence[int]) -> bool:
    """Whether a row of data has no value, and says so in every column of numbers."""
    marked = len(cells) == width and all(cells[at] for at in numeric)
    return marked and not _numeric_cells(cells, numeric)


def _is_annotation(cells: list[str], numeric: Sequence[int]) -> bool:
    """Whether a row under the header gives units or types, as no damaged row of data would."""
    if len(cells) > 1 and set(cells) <= {"-", ""}:
        return True
    known = _numeric_cells(cells, numeric)
    if not known or any(map(is_value, known)):
        return False
    if len(cells) > 1 and all(map(_FORMAT.fullmatch, cells)):
        return True
    if len(numeric) == 1:
        return bool(_UNIT.fullmatch(known[0]))
    return all(
        _UNIT.fullmatch(cell) or not re.search(r"(^[-+]?|[\s<>~])\d", cell) for cell in known
    )


def _aligned_names(
    row: Row, spans: Spans, bonds: Bonds, request: ColumnRequest
) -> list[str] | None:
    """The words above each column, where a line's words are not simply one to a column."""
    sign = _COMMENT.match(row.text)
    text = " " * sign.end() + row.text[sign.end() :] if sign else row.text
    if not spans or not re.search(r"\S  +\S|^    ", text):
        return None
    names = aligned_cells(text, spans)
    is_counted = len(row.cells) - bool(sign) == len(spans)
    if is_counted and (not names or names[0] or not text.startswith("    ")):
        names = displaced_names(text, spans, bonds, request.uses)
    if names is None or sum(map(bool, names)) < 2:
        return None
    # "temp degC" answers to "temp".
    wanted = set(map(fold, request.wanted)) - set(map(fold, names))
    return [next((w for w in name.split() if fold(w) in wanted), name) for name in names]


def _names(row: Row, data: Sequence[Row], spaced: bool, request: ColumnRequest) -> list[str]:
    """A row as a header: without a comment sign or label, and with a blank over R's row names."""
    (first, *rest), width = row.cells, len(data[0].cells) if data else 0
    if spaced and rest and len(rest) == width and (_COMMENT.fullmatch(first) or first[-1:] == ":"):
        return rest
    if spaced and rest and _COMMENT.fullmatch(first):
        is_index = first == "#" and counts_rows([each.cells[0] for each in data[:_JUDGED_ROWS]])
        return row.cells if is_index and len(row.cells) == width else rest
    if first[:1] in ("#", "%") and fold(first) not in (wanted := set(map(fold, request.wanted))):
        names = [bare if fold(bare := c.lstrip("#% ")) in wanted else c for c in row.cells]
        return [re.sub(r"^#+ *(?!of | )(?=\w)", "", names[0]), *names[1:]]
    if len(row.cells) == width - 1 and all(map(_has_row_name, data[:_JUDGED_ROWS])):
        return ["", *row.cells]
    return row.cells


def _has_row_name(row: Row) -> bool:
    is_quoted = row.text[:1] == '"' and row.text.count('"') < 2 * len(row.cells)
    return is_quoted and row.cells[0].isdigit() and bool(row.cells[-1])


def _named_row(rows: Sequence[list[str]], request: ColumnRequest, first: int | None) -> int | None:
    """The row that holds the wanted names: of several, the nearest above the data."""
    wanted = set(map(fold, request.wanted))
    probe, best = max((word for name in wanted for word in name.split()), key=len, default=""), None
    for at, cells in enumerate(rows if wanted else ()):
        if best is not None and (first is None or at >= first):
            break
        if probe in fold(" ".join(cells)) and wanted <= set(map(fold, cells)):
            best = at
    return best


def _likely_header(
    rows: Sequence[list[str]], first: int | None, width: int, numeric: Sequence[int]
) -> int | None:
    """The header where no name points to it: the nearest full row of words above the data."""
    if first is None:
        return next((at for at, cells in enumerate(rows) if len(cells) == width), 0)
    # The first name may be blank, over row labels, and rows may end in a separator.
    needed = [place for place in numeric if place or len(numeric) == 1]
    full = [
        at
        for at, cells in enumerate(rows[:first])
        if len(cells) >= filled_width(rows[first])
        and filled_width(cells) <= width + 1
        and all(place < len(cells) and cells[place] for place in needed)
        and _numeric_cells(cells, numeric)
    ]
    words = [at for at in full if not any(map(is_value, _numeric_cells(rows[at], numeric)))]
    if not words:
        # Names may be numbers, as wavelengths are; a narrower header shows that rows are ragged.
        last = rows[first - 1] if first else []
        is_header = first - 1 in full or (len(last) > 1 and not any(map(is_missing, last)))
        return first - 1 if is_header else None
    at = words[-1]
    while at - 1 in words and _are_units(rows[at]):
        at -= 1
    return at


def _are_units(cells: list[str]) -> bool:
    return 2 * sum(bool(_UNIT.fullmatch(c) or _FORMAT.fullmatch(c)) for c in cells) >= len(cells)
