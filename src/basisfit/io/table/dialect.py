"""All that is needed to read any block of a table, settled once from its first rows."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from basisfit._errors import BasisfitError
from basisfit.io.cells.spelling import is_value
from basisfit.io.file import option
from basisfit.io.naming import ColumnRequest, distinct_names, respell, unused_name
from basisfit.io.table.layout import Layout, Row, counts_rows

# What had to be decided, each topic once.
Remarks = dict[str, str]


@dataclass(frozen=True)
class Dialect:
    """How one file writes its table."""

    label: str
    separator: str  # "" in a workbook, and spaces where any run of them splits cells
    layout: Layout
    places: dict[str, int]  # the position in a row of each column
    width: int  # the number of cells up to the last column
    levels: frozenset[str]  # first cells that are data, even if they read "Total"
    uses_labels: bool  # whether the model reads the first column
    even_share: float  # of the first rows, those with one cell for each of the layout's columns
    missing: Collection[str] = ()  # words that mean missing in any column
    suffix: str = ""  # follows a line's number in a message
    # The positions to read, each with its decimal mark if it holds plain numbers.
    marks: Mapping[int, str | None] = field(default_factory=dict)

    def place(self, line: int) -> str:
        """Name a line as the user's editor or spreadsheet does."""
        return f"{'line' if self.separator else 'row'} {line}{self.suffix}"

    def quote(self, row: Row) -> str:
        """Name a row, and show its start."""
        return f"{self.place(row.line)} ({row})"


def find_dialect(
    label: str,
    separator: str,
    layout: Layout,
    rows: Sequence[Row],
    request: ColumnRequest,
    remarks: Remarks,
) -> Dialect:
    """The dialect of a table whose first rows below the header are these."""
    word, header, numeric = "line" if separator else "row", layout.header, layout.numeric
    if layout.torn:
        name, cell = min(layout.torn.items())
        raise BasisfitError(
            f"in {label}, {name!r} stands over only a part of {cell!r}, which may be one cell or "
            "two; put quotes round a cell that holds a space, or two spaces between all columns, "
            "or name both columns"
        )
    if header is None:
        filled = [at for at in range(layout.width) if any(any(r.cells[at : at + 1]) for r in rows)]
        places = request.places_for(layout.width, filled) if filled else {}
        shown = ", ".join([*places][:4]) + ", ..." * (len(places) > 4)
        remarks["header"] = f"no header was found, so the columns are named {shown}"
    else:
        places = _named_places(header.cells, rows, request, label, remarks)
        quoted = f"{word} {header.line} ({header}) was read as the header"
        if not layout.merit.counted:
            remarks["header"] = f"{quoted}, and its names given to the columns under them"
        elif not layout.merit.found and any(map(is_value, header.cells)):
            remarks["header"] = (
                f"{quoted}; if it is data, set --no-header (header=False in bf.File)"
            )
    if not places:
        raise BasisfitError(f"no table was found in {label}; check {option('skip')} and the file")
    if count := len(layout.above):
        lines = f"{count} {word}{'s' * (count != 1)}"
        remarks["above"] = f"{lines} above the table left out, from {layout.above[0]} on"
    for row in layout.units:
        remarks[str(row.line)] = f"{word} {row.line} ({row}) left out, as units under the header"
    # A label that recurs is a level, and a lone row is the total of nothing.
    firsts = Counter(row.cells[0] for row in rows if row.cells and 0 not in numeric)
    return Dialect(
        label,
        separator,
        layout,
        places,
        width=1 + max(places.values()) if header else max(filled[-1], *places.values()) + 1,
        levels=frozenset(cell for cell, count in firsts.items() if count > 1 or len(rows) == 1),
        uses_labels=request.others or 0 in map(places.get, request.wanted or places),
        even_share=sum(len(row.cells) == layout.width for row in rows) / max(len(rows), 1),
    )


def _named_places(
    header: list[str], rows: Sequence[Row], request: ColumnRequest, label: str, remarks: Remarks
) -> dict[str, int]:
    def column(place: int) -> list[str]:
        return [row.cells[place] for row in rows if any(row.cells[place : place + 1])]

    def is_copy(first: int, place: int) -> bool:
        pairs = [(r.cells[first], r.cells[place]) for r in rows if len(r.cells) == len(header)]
        pairs = [pair for pair in pairs if any(map(is_value, pair))] or pairs  # and no footer
        return bool(pairs) and all(one == other for one, other in pairs)

    titles: dict[int, str] = {}
    firsts: dict[str, int] = {}
    for place, title in enumerate(header):
        if title:
            first = firsts.setdefault(title, place)
            if first == place or not is_copy(first, place):
                titles[place] = title
        elif any(header[place:]) and (cells := column(place)):
            if place == 0 and counts_rows(cells):
                remarks["index"] = "the unnamed first column only numbers the rows: left out"
            else:
                titles[place] = unused_name(f"column{place + 1}", header)
    names = distinct_names(respell([*titles.values()], request, label), request, label)
    return dict(zip(names, titles, strict=True))
