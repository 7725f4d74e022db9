"""A table in a spreadsheet."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from basisfit._errors import BasisfitError, listing
from basisfit.io.cells.spelling import Exact
from basisfit.io.file import File, option
from basisfit.io.files.grid import Chunk, Grid
from basisfit.io.files.layout import HEAD_ROWS, Layout, Row, find_layout
from basisfit.io.files.sheet_errors import remarks_on_errors
from basisfit.io.files.storage import Storage
from basisfit.io.labels import number_text
from basisfit.io.naming import Request

# A time of day or a duration is stored as a moment after this one.
_DAY_ZERO = datetime(1899, 12, 31)


class WorkbookGrid(Grid):
    """The sheet that was asked for, or else the only one that holds the wanted table."""

    line_word = "row"

    def __init__(self, storage: Storage, file: File, request: Request) -> None:
        import fastexcel

        content = b"".join(storage.pieces())
        try:
            book = fastexcel.read_excel(content)
            sheets = {
                name: _rows(book, name)[file.skip or 0 :]
                for name in _sheet_names(book.sheet_names, file.sheet, storage.label)
            }
        except fastexcel.FastExcelError as error:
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
        self._rows = sheets[name]
        label = f"sheet {name!r} of {storage.label}"
        super().__init__(label, layouts[name], self._rows[:HEAD_ROWS], "", request)
        self.remarks |= remarks_on_errors(content, name)
        if len(sheets) > 1:
            self.remarks["sheet"] = f"sheet {name!r} was read; {option('sheet')} chooses another"

    def chunks(
        self, places: Sequence[int], floats: Mapping[int, str], *, peek: bool = False
    ) -> Iterator[Chunk]:
        body = self.body()
        yield Chunk.of(body.vet(row for row in self._rows if row.line > self.layout.start), places)
        body.close()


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


def _rows(book: Any, name: str) -> list[Row]:
    """Every cell as text.

    fastexcel gives a column one type and rounds numbers that it turns to text, so the sheet is
    read three ways: only stored numbers and booleans survive as "boolean".
    """
    texts, floats, stored = (
        book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
        for dtype in ("string", "float", "boolean")
    )
    columns = []
    for text, number, is_stored in zip(texts, floats, stored, strict=True):
        cells = [
            (cell or "").strip()
            if flag is None or value is None or cell in ("true", "false")
            else Exact(number_text(value))
            for cell, value, flag in zip(
                text.to_list(), number.to_list(), is_stored.to_list(), strict=True
            )
        ]
        if text.str.starts_with("1899-12-31 ").any():
            cells = list(map(_as_clock, cells))
        columns.append([cell[:10] if cell[10:] == " 00:00:00" else cell for cell in cells])
    return [Row(at, list(cells), at) for at, cells in enumerate(zip(*columns, strict=True), 1)]


def _as_clock(cell: str) -> str:
    if not cell.startswith(("1899-12-31 ", "1900-0")):
        return cell
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        return cell
    return f"{(moment - _DAY_ZERO).days * 24 + moment.hour}{cell[13:]}"
