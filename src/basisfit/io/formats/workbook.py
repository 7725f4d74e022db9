"""A table in a spreadsheet."""

import io
from datetime import date, datetime, time, timedelta
from typing import Any

from basisfit._errors import BasisfitError, listing
from basisfit.io.cells.spelling import Exact
from basisfit.io.file import File, option
from basisfit.io.formats.sheet_errors import negative_numbers, remarks_on_errors
from basisfit.io.labels import number_text
from basisfit.io.naming import ColumnRequest
from basisfit.io.storage import Storage
from basisfit.io.table.layout import HEAD_ROWS, Layout, Row, find_layout

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# A time of day that has run past midnight is a date early in the 1900 or the 1904 calendar.
_DAY_ZERO = {1900: datetime(1899, 12, 31), 1904: datetime(1904, 1, 1)}


def find_sheet(
    storage: Storage, file: File, request: ColumnRequest, remarks: dict[str, str]
) -> tuple[str, Layout, list[Row]]:
    """The label, layout and rows of the sheet asked for, or of the only one with the table."""
    from python_calamine import CalamineError, load_workbook

    content = b"".join(storage.pieces())
    try:
        book = load_workbook(io.BytesIO(content))
        sheets = {
            name: _rows(book, content, name)[file.skip or 0 :]
            for name in _sheet_names(book.sheet_names, file.sheet, storage.label)
        }
    except CalamineError as error:
        reason = str(error).partition("\n")[0]
        raise BasisfitError(
            f"cannot read {storage.label} as a workbook ({reason}); if it is a zip archive, "
            "unpack it, or else save it again as xlsx or CSV"
        ) from None
    layouts = {
        name: layout
        for name, rows in sheets.items()
        if (layout := find_layout(rows[:HEAD_ROWS], request, file.header))
    }
    name = _only_table(layouts, storage.label)
    remarks |= remarks_on_errors(content, name)
    if len(sheets) > 1:
        remarks["sheet"] = f"sheet {name!r} was read; {option('sheet')} chooses another"
    return f"sheet {name!r} of {storage.label}", layouts[name], sheets[name]


def _sheet_names(names: list[str], choice: str | int | None, label: str) -> list[str]:
    if choice is None:
        return names
    for name in names:
        if isinstance(choice, str) and name.casefold() == choice.casefold():
            return [name]
    if str(choice).isdecimal() and 1 <= int(choice) <= len(names):
        return [names[int(choice) - 1]]
    raise BasisfitError(
        f"{label} has no sheet {choice!r}; its sheets, counted from 1, are {listing(names)}"
    )


def _only_table(layouts: dict[str, Layout], label: str) -> str:
    if not layouts:
        raise BasisfitError(f"{label} is empty; check that it was saved in full")
    merits = {
        name: (layout.merit.found, bool(layout.numeric), layout.merit.found or layout.width > 1)
        for name, layout in layouts.items()
    }
    best = [name for name in merits if merits[name] == max(merits.values())]
    if len(best) > 1:
        raise BasisfitError(
            f"the table in {label} could be on any of the sheets {listing(best)}; "
            f"choose one with {option('sheet')}"
        )
    return best[0]


def _rows(book: Any, content: bytes, name: str) -> list[Row]:
    """Every cell as text. Times of day and durations are written as a clock's."""
    cells = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
    clocks = {at for row in cells for at, cell in enumerate(row) if type(cell) is time}
    for row, at, days in negative_numbers(content, name) if clocks else ():
        if type(cells[row][at]) is time:  # calamine wraps these around midnight
            cells[row][at] = timedelta(float(days))
    return [
        Row(line, [_text(cell, at in clocks) for at, cell in enumerate(row)], line)
        for line, row in enumerate(cells, 1)
    ]


def _text(cell: Any, among_times: bool) -> str:
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float | int):
        return Exact(number_text(cell))
    if among_times and isinstance(cell, date) and cell.year in _DAY_ZERO:
        cell = datetime.fromisoformat(str(cell)) - _DAY_ZERO[cell.year]
    return str(cell).removesuffix(" 00:00:00")
