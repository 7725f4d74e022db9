"""Tell a table's rows of data from the comments, totals and footers among them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

from basisfit._errors import BasisfitError
from basisfit.io.cells.spelling import is_missing
from basisfit.io.file import option
from basisfit.io.table.layout import Layout, Row, fold, is_value

_SUM = re.compile(
    r"((grand|sub)[ -]?)?"
    r"(totals?|sum|summe|gesamt|totale|totaal|somme|suma|合计|合計|итого)(:|(?P<more> .*))?",
    re.IGNORECASE,
)
_STATISTIC = re.compile(
    r"(mean|average|avg|median|min|max|minimum|maximum|count|n|sd|std|stdev):?", re.IGNORECASE
)
_SUMMARY = re.compile(r"(all|overall|mean|average|avg|median|mittelwert|moyenne):?", re.IGNORECASE)
_RULE = re.compile(r"[-=_*+|: ]{4,}|[=*]{3}|(```|~~~)\w*")
_LONGEST_FOOTER = 1000


class Body:
    """Vets rows in order. One that might close the table waits until data follows it, or none does.

    ``width`` reaches to the last column in use. ``remark(topic, text)`` hears of rows left out.
    ``levels`` are first cells known to be data, and ``uses_labels`` says that the model reads them.
    ``padded_width`` is that of a spreadsheet whose rows all run on past the table, so that notes
    may stand beside it.
    """

    def __init__(
        self,
        layout: Layout,
        width: int,
        separator: str,
        place: Callable[[int], str],
        remark: Callable[[str, str], None],
    ) -> None:
        self._layout, self._width, self._separator = layout, width, separator
        self._place, self._remark = place, remark
        self._names = [fold(name) for name in layout.header.cells[:width]] if layout.header else []
        self._after_gap = False
        self.waiting: list[Row] = []
        self.levels: set[str] = set()
        self.uses_labels = True
        self.padded_width = 0

    def vet(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Yield the rows of data, each with at least ``width`` cells."""
        width, numeric = self._width, self._layout.numeric
        probe = numeric[0] if numeric and numeric[0] < width else 0
        for row in rows:
            cells = row.cells
            usual = (
                len(cells) == width
                and cells[probe][-1:].isdigit()
                and cells[0][:1].isdigit()
                and not self._repeats_header(cells)
            )
            if not usual:
                if self._is_noise(row):
                    continue
                if self._may_close(cells) and len(self.waiting) < _LONGEST_FOOTER:
                    self.waiting.append(row)
                    continue
            if self.waiting:
                yield from map(self._admit, self.waiting)
                self.waiting = []
            self._after_gap = False
            yield row if usual else self._admit(row)

    def close(self) -> None:
        """Leave out what is still waiting at the end."""
        self._drop_waiting("footer", "totals or a footer below the table")

    def _drop_waiting(self, topic: str, what: str) -> None:
        if self.waiting:
            first, more = self.waiting[0], len(self.waiting) - 1
            self._remark(
                topic,
                f"{self._place(first.line)} ({excerpt(first)}){f' and {more} more' * bool(more)} "
                f"left out, as {what}",
            )
            self.waiting = []

    def _repeats_header(self, cells: list[str]) -> bool:
        names = self._names
        return (
            bool(names)
            and cells[0].lower().lstrip("\ufeff# ")[:1] == names[0][:1]
            and [fold(cell.lstrip("\ufeff# ")) for cell in cells[: self._width]] == names
        )

    def _is_noise(self, row: Row) -> bool:
        cells = row.cells
        if not any(cells):
            # In a table of one column, a quoted empty cell is a row.
            if self._layout.width == 1 and cells == [""] and self._separator:
                return False
            self._after_gap = True
            return True
        first = cells[0]
        if first[:1] in "-=_*+|:`~" and self._is_rule(cells):
            return True
        if self._repeats_header(cells):
            self._drop_waiting("sections", "totals or titles between the parts of the table")
            what = "repeated headers"
        elif any(cells == units.cells for units in self._layout.units):
            what = "repeated units"
        elif self._is_comment(cells):
            what = "comments"
        else:
            return False
        self._remark(what, f"{what} in the table were left out, from {self._place(row.line)} on")
        return True

    def _is_comment(self, cells: list[str]) -> bool:
        first, among_numbers = cells[0], 0 in self._layout.numeric
        if first.startswith(("%", ";", "!")):
            return among_numbers and not first[1:2].isdigit()
        return cells == ["#"] or (
            first.startswith(("#", "//"))
            and not is_missing(first)
            and bool(first.strip("#"))  # a spreadsheet writes ##### for a cell too narrow
            and (among_numbers or len(cells) != self._layout.width or first.startswith("# "))
        )

    def _is_rule(self, cells: list[str]) -> bool:
        if self._separator == "|" and not cells[0] and not cells[-1]:  # Markdown
            return all(re.fullmatch(r":?-{2,}:?", cell) for cell in cells[1:-1])
        return all(_RULE.fullmatch(cell) for cell in cells if cell)

    def _may_close(self, cells: list[str]) -> bool:
        numeric = self._layout.numeric
        if re.fullmatch(r"\(\d+ rows?( affected)?\)", " ".join(cells).strip()):
            return True
        place, first = next(((at, cell) for at, cell in enumerate(cells) if cell), (0, ""))
        if not numeric or is_missing(first) or first in self.levels or is_value(first):
            return False
        if re.match(r"[-+.]?\d", first) and not re.search(r" [^\W\d]{4}", first):
            return False  # damaged data, unlike "12 rows"
        apart = self._after_gap or bool(self.waiting)
        if (total := _SUM.fullmatch(first)) and (apart or place in numeric or not total["more"]):
            return True
        if _STATISTIC.fullmatch(first) and (apart or place in numeric):
            return True
        if _SUMMARY.fullmatch(first) and (place in numeric or not self.uses_labels):
            return True
        if place in numeric and apart and not re.search(r"^\W*\w*\W*\d[\d.,]*\W*$", first):
            return True
        if any(is_value(cells[at]) for at in numeric if at < len(cells)):
            return False
        return len(cells) < self._width or (apart if place not in numeric else len(numeric) > 1)

    def _admit(self, row: Row) -> Row:
        cells, width = row.cells, self._width
        if cells[0] and _SUM.fullmatch(cells[0]) and 0 not in self._layout.numeric:
            self.levels.add(cells[0])
            self._remark(
                "subtotal",
                f"{self._place(row.line)} ({excerpt(row)}) was kept as data; "
                "if such rows are totals, delete them",
            )
        spaced = self._separator.startswith(" ")
        if any(cells[width:]) and len(cells) == self.padded_width:
            self._remark(
                "aside", f"cells beside the table were left out, from {self._place(row.line)} on"
            )
        elif any(cells[width:]) or (spaced and len(cells) < width):
            count = max(place for place, cell in enumerate(cells, 1) if cell)
            remedy = {
                ",": "put quotes round a cell that holds a comma, even a decimal one",
                " ": "write NA for an empty cell, and put quotes round one that holds a space",
                "": "name the extra column, or clear the cell",
            }.get(self._separator[:1], f"correct the row, or set {option('separator')}")
            raise BasisfitError(
                f"{self._place(row.line)} ({excerpt(row)}) has {count} cell{'s' * (count != 1)}, "
                f"and the table has {width} column{'s' * (width != 1)}; {remedy}"
            )
        if len(cells) < width:
            self._remark(
                "short",
                f"{self._place(row.line)} has only {len(cells)} of {width} cells; in such rows "
                "the last columns were taken to be empty",
            )
            return row._replace(cells=cells + [""] * (width - len(cells)))
        return row


def excerpt(row: Row) -> str:
    """The start of a row, for a message."""
    text = ", ".join(filter(None, row.cells))
    return repr(text if len(text) <= 40 else text[:37] + "...")
