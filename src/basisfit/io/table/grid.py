"""One table of cells in one file, before any cell is given a meaning."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import TYPE_CHECKING

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Integers
from basisfit.io.batch import Labels
from basisfit.io.labels import label_texts
from basisfit.io.naming import ColumnRequest, distinct_names, unused_name
from basisfit.io.table.body import Body, excerpt
from basisfit.io.table.layout import Layout, Row, fold, is_value

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Chunk:
    """Some columns of consecutive rows, and the line of each row."""

    columns: Sequence[Labels | pl.Series]
    lines: range | Integers

    @classmethod
    def of(cls, rows: Iterable[Row], places: Sequence[int]) -> Chunk:
        """Gather the cells at these positions."""
        lines: list[int] = []
        columns: list[list[str]] = [[] for _ in places]
        for line, cells, _ in rows:
            lines.append(line)
            for column, place in zip(columns, places, strict=True):
                column.append(cells[place])
        if lines and lines[-1] - lines[0] == len(lines) - 1:
            return cls([*map(label_texts, columns)], range(lines[0], lines[-1] + 1))
        return cls([*map(label_texts, columns)], np.array(lines, dtype=np.int64))


class Grid(ABC):
    """A table whose layout has been found.

    Attributes
    ----------
    places
        The position in a row of each column, by name.
    head
        The first rows of data.
    remarks
        What was decided, by topic.
    """

    line_word = "line"

    def __init__(
        self,
        label: str,
        layout: Layout,
        rows: Sequence[Row],
        separator: str,
        request: ColumnRequest,
    ) -> None:
        self.label, self.layout, self.separator = label, layout, separator
        self.remarks: dict[str, str] = {}
        self.shows_label = False
        rows = [row for row in rows if row.line > layout.start]
        self.places = self._name_columns(rows, request)
        if not self.places:
            raise BasisfitError(f"no table was found in {label}; check that it was saved in full")
        self.width = 1 + max(self.places.values())
        even = sum(len(row.cells) == layout.width for row in rows)
        self._padded_width = layout.width if layout.header and even > 0.9 * len(rows) else 0
        # A label that recurs is a level, even if it is "Total".
        firsts = Counter(row.cells[0] for row in rows if row.cells and 0 not in layout.numeric)
        self._levels = {cell for cell, count in firsts.items() if count > 1}
        if len(rows) == 1 and rows[0].cells:  # a lone row is the total of nothing
            self._levels = {rows[0].cells[0]} if 0 not in layout.numeric else set()
        unused = request.wanted and not request.others
        self._uses_labels = not unused or any(self.places.get(name) == 0 for name in request.wanted)
        self.head = list(self.body(lambda topic, text: None).vet(rows))
        if layout.above:
            count = len(layout.above)
            self.remarks["above"] = (
                f"{count} {self.line_word}{'s' * (count != 1)} above the table left out, "
                f"from {excerpt(layout.above[0])} on"
            )
        for row in layout.units:
            self.remarks[f"units {row.line}"] = (
                f"{self.place(row.line)} ({excerpt(row)}) left out, as units under the header"
            )

    @abstractmethod
    def chunks(
        self, places: Sequence[int], floats: Mapping[int, str], *, peek: bool = False
    ) -> Iterator[Chunk]:
        """Yield the cells at these positions.

        Those that ``floats`` gives a decimal mark may come already parsed.
        A peek leaves a pipe unread, and so may stop early.
        """

    def place(self, line: int) -> str:
        """Name a line as the user's editor or spreadsheet does."""
        return self.namer()(line)

    def namer(self) -> Callable[[int], str]:
        """``place``, in a form that does not keep the cells alive."""
        word, suffix = self.line_word, f" of {self.label}" * self.shows_label
        return lambda line: f"{word} {line}{suffix}"

    def body(self, remark: Callable[[str, str], None] | None = None) -> Body:
        """Start a pass over the rows."""
        body = Body(self.layout, self.width, self.separator, self.place, remark or self._remark)
        body.levels, body.padded_width = set(self._levels), self._padded_width
        body.uses_labels = self._uses_labels
        return body

    def _remark(self, topic: str, text: str) -> None:
        self.remarks.setdefault(topic, text)

    def _name_columns(self, rows: Sequence[Row], request: ColumnRequest) -> dict[str, int]:
        def cells(place: int) -> list[str]:
            return [row.cells[place] for row in rows if place < len(row.cells) and row.cells[place]]

        header = self.layout.header
        if header is None:
            places = [place for place in range(self.layout.width) if cells(place)]
            names = request.names_for(len(places))
            shown = ", ".join(names[:4]) + ", ..." * (len(names) > 4)
            self.remarks["header"] = f"no header was found, so the columns are named {shown}"
            return dict(zip(names, places, strict=True))
        if not self.layout.merit.found and any(map(is_value, header.cells)):
            self.remarks["header"] = (
                f"{self.place(header.line)} ({excerpt(header)}) was read as the header; if it is "
                "data, set --no-header (header=False in bf.File)"
            )
        titles = {}
        for place, title in enumerate(header.cells):
            if title:
                titles[place] = title
            elif not (column := cells(place)) or not any(header.cells[place:]):
                continue
            elif place == 0 and _counts_rows(column):
                self.remarks["index"] = "the unnamed first column only numbers the rows: left out"
            else:
                titles[place] = unused_name(f"column{place + 1}", header.cells)
        respelled = respell(list(titles.values()), request, self.label)
        return dict(zip(distinct_names(respelled, request, self.label), titles, strict=True))


def _counts_rows(cells: list[str]) -> bool:
    numbers = list(takewhile(str.isdigit, cells))  # totals or a footer may follow
    if 2 * len(numbers) <= len(cells) or any(map(str.isdigit, cells[len(numbers) :])):
        return False
    return any(numbers == [str(first + row) for row in range(len(numbers))] for first in (0, 1))


def respell(names: Sequence[str], request: ColumnRequest, owner: str) -> list[str]:
    """Give a column the spelling it was asked by, where the two differ only in case or spacing."""
    names = list(names)
    for wanted in request.wanted.keys() - set(names):
        alike = [
            place
            for place, name in enumerate(names)
            if fold(name) == fold(wanted) and name not in request.wanted
        ]
        if len(alike) > 1:
            raise BasisfitError(
                f"{wanted!r} could be column {names[alike[0]]!r} or {names[alike[1]]!r} of "
                f"{owner}; spell it exactly, or rename one"
            )
        if alike:
            names[alike[0]] = wanted
    return names
