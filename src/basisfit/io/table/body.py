"""Tell a table's rows of data from the comments, totals and footers among them."""

import re
from collections.abc import Iterable, Iterator

from basisfit._errors import BasisfitError
from basisfit.io.cells.spelling import FOOTNOTES, is_missing, is_value
from basisfit.io.file import option
from basisfit.io.naming import fold
from basisfit.io.table.alignment import aligned_cells
from basisfit.io.table.dialect import Dialect, Remarks
from basisfit.io.table.layout import Row, filled_width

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
_REMARK = re.compile(r" *(##?|//)\s")  # where spaces split cells, its sign is a cell of its own
_LONGEST_FOOTER = 1000  # as many rows as may stand above the table


class Body:
    """Vets rows in order. One that might close the table waits for data to follow it, or none."""

    def __init__(self, dialect: Dialect, remarks: Remarks) -> None:
        self._dialect, self._layout, self._remarks = dialect, dialect.layout, remarks
        header = self._layout.header
        self._names = [fold(name) for name in header.cells[: dialect.width]] if header else []
        self._levels, self._after_gap = set(dialect.levels), False
        self.waiting: list[Row] = []

    def vet(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Yield the rows of data, each with a cell for every column."""
        width, numeric = self._dialect.width, self._layout.numeric
        probe = numeric[0] if numeric and numeric[0] < width else 0
        for row in rows:
            cells = row.cells
            usual = (
                len(cells) == width
                and cells[probe][-1:].isdigit()
                and cells[0][:1].isdigit()
                and not self._repeats_header(row)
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

    def close(self, topic: str = "footer", what: str = "totals or a footer below") -> None:
        """Leave out what is still waiting."""
        if self.waiting:
            more = f" and {len(self.waiting) - 1} more" * (len(self.waiting) > 1)
            first, self.waiting = self._dialect.quote(self.waiting[0]), []
            self._remarks.setdefault(topic, f"{first}{more} left out, as {what} the table")

    def _left_out(self, what: str, row: Row) -> None:
        place = self._dialect.place(row.line)
        self._remarks.setdefault(what, f"{what} the table were left out, from {place} on")

    def _repeats_header(self, row: Row) -> bool:
        names, cells, header = self._names, row.cells, self._layout.header
        if header is None or row.text == header.text != "":
            return header is not None
        return (
            cells[0].lower().lstrip("\ufeff# ")[:1] == names[0][:1]
            and [fold(cell.lstrip("\ufeff# ")) for cell in cells[: len(names)]] == names
        )

    def _is_noise(self, row: Row) -> bool:
        cells = row.cells
        if not any(cells):
            # In a table of one column, a quoted empty cell is a row.
            if self._layout.width == 1 and cells == [""] and self._dialect.separator:
                return False
            self._after_gap = True
        elif cells[0][:1] in "-=_*+|:`~" and self._is_rule(cells):
            pass
        elif self._repeats_header(row):
            self.close("sections", "totals or titles between the parts of")
            self._left_out("repeated headers in", row)
        elif any(cells == units.cells for units in self._layout.units):
            self._left_out("repeated units in", row)
        elif self._is_comment(row):
            self._left_out("comments in", row)
        else:
            return False
        return True

    def _is_comment(self, row: Row) -> bool:
        cells, first, among_numbers = row.cells, row.cells[0], 0 in self._layout.numeric
        if self._dialect.separator[:1] == " " and _REMARK.match(row.text):
            return True
        if first.startswith(("%", ";", "!")):
            return among_numbers and not first[1:2].isdigit()
        return cells == ["#"] or (
            first.startswith(("#", "//"))
            and not is_missing(first)
            and bool(first.strip("#"))  # a spreadsheet writes ##### for a cell too narrow
            and (among_numbers or len(cells) != self._layout.width or first.startswith("# "))
        )

    def _is_rule(self, cells: list[str]) -> bool:
        if self._dialect.separator == "|" and not cells[0] and not cells[-1]:  # Markdown
            return all(re.fullmatch(r":?-{2,}:?", cell) for cell in cells[1:-1])
        return all(_RULE.fullmatch(cell) for cell in cells if cell)

    def _may_close(self, cells: list[str]) -> bool:
        numeric = self._layout.numeric
        if re.fullmatch(r"\(\d+ rows?( affected)?\)", " ".join(cells).strip()):
            return True
        place, first = next(((at, cell) for at, cell in enumerate(cells) if cell), (0, ""))
        is_gap = is_missing(first) and "*" not in first  # a star may begin a footnote
        if not numeric or is_gap or first in self._levels or is_value(first):
            return False
        if re.match(r"[-+.]?\d", first) and not re.search(r" [^\W\d]{4}", first):
            return False  # damaged data, unlike "12 rows"
        apart = self._after_gap or bool(self.waiting)
        if (total := _SUM.fullmatch(first)) and (apart or place in numeric or not total["more"]):
            return True
        if _STATISTIC.fullmatch(first) and (apart or place in numeric):
            return True
        if _SUMMARY.fullmatch(first) and (place in numeric or not self._dialect.uses_labels):
            return True
        if place in numeric and first.isalpha() and len(cells) < self._dialect.width:
            return True
        if place in numeric and apart and not re.search(r"^\W*\w*\W*\d[\d.,]*\W*$", first):
            return True
        if any(is_value(cells[at]) for at in numeric if at < len(cells)):
            return False
        if self._dialect.separator[:1] == " " and not apart:
            values = sum(map(is_value, " ".join(cells).split()))
            if values >= len(numeric) > max(1, sum(map(is_value, cells))):
                return False  # wide numbers have closed the gaps between their columns
        is_short = len(cells) < self._dialect.width or first in FOOTNOTES
        return is_short or (apart if place not in numeric else len(numeric) > 1)

    def _admit(self, row: Row) -> Row:
        dialect, layout, cells, width = self._dialect, self._layout, row.cells, self._dialect.width
        if _SUM.fullmatch(cells[0]) and 0 not in layout.numeric:
            self._levels.add(cells[0])
            remark = f"{dialect.quote(row)} was kept as data; if such rows are totals, delete them"
            self._remarks.setdefault("subtotal", remark)
        if any(cells[width:]):
            # Every row of a spreadsheet runs on as far as a note that stands beside the table.
            is_aside = layout.header and dialect.even_share > 0.9 and len(cells) == layout.width
            if not (is_aside or self._is_flagged(cells)):
                raise self._miscounted(row)
            self._left_out("cells beside", row)
        elif len(cells) < width:
            whole, which = cells + [""] * (width - len(cells)), "last"
            if dialect.separator[:1] == " ":
                lacks_flag = layout.numeric[-1:] == (width - 2,) and len(cells) == width - 1
                if lacks_flag and dialect.even_share and self._holds_values(cells):
                    return row._replace(cells=whole)
                whole, which = aligned_cells(row.text, layout.spans) or [], "blank"
                if not whole:
                    raise self._miscounted(row)
            remark = (
                f"{dialect.place(row.line)} has only {len(cells)} of {width} cells; in such rows "
                f"the {which} columns were taken to be empty"
            )
            self._remarks.setdefault("short", remark)
            return row._replace(cells=whole)
        return row

    def _holds_values(self, cells: list[str]) -> bool:
        return all(_is_cell(cells[at]) for at in self._layout.numeric)

    def _is_flagged(self, cells: list[str]) -> bool:
        """Whether words follow a whole row of spaced values, as "*" or "Provisional" may."""
        dialect, (last, flag) = self._dialect, cells[self._dialect.width - 1 :][:2]
        follows_value = dialect.width - 1 in self._layout.numeric or is_missing(last)
        is_flag = flag in FOOTNOTES or (dialect.even_share > 0 and not _is_cell(flag))
        spaced = dialect.separator[:1] == " "
        return spaced and follows_value and is_flag and self._holds_values(cells)

    def _miscounted(self, row: Row) -> BasisfitError:
        dialect, count, width = self._dialect, filled_width(row.cells), self._dialect.width
        remedy = {
            ",": "put quotes round a cell that holds a comma, even a decimal one",
            " ": "write NA for an empty cell, and put quotes round one that holds a space",
            "": "name the extra column, or clear the cell",
        }.get(dialect.separator[:1], f"correct the row, or set {option('separator')}")
        header = self._layout.header
        if header and dialect.separator[:1] == " " and count == self._layout.usual_width:
            remedy = (
                f"the header, {dialect.quote(header)}, needs one name for each column; correct "
                "it, put quotes round a cell that holds a space, or call the columns x0, x1, ..."
            )
        return BasisfitError(
            f"{dialect.quote(row)} has {count} cell{'s' * (count != 1)}, "
            f"and the table has {width} column{'s' * (width != 1)}; {remedy}"
        )


def _is_cell(text: str) -> bool:
    return is_value(text) or is_missing(text)
