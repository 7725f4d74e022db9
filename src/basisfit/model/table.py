"""The table in which every analysis gives its results."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from basisfit._errors import BasisfitError, listing, printable
from basisfit.io.batch import Column, Kind, Labels
from basisfit.io.dates import array_to_days, iso_dates
from basisfit.io.engine import pl
from basisfit.io.writing import write_csv

_MOST_ROWS = 60  # a tall terminal of lines
_DIGITS = 6  # as pandas prints


class Table(Mapping[str, np.ndarray]):
    """Named columns of one length. It maps each name to an array, as a dict does.

    A cell with no value holds NaN, and is empty in print and in CSV.

    Parameters
    ----------
    columns : mapping
        Numbers, booleans, text or ``datetime64``.
    remarks : iterable of str, optional
        What a reader must know, such as why a cell is empty. They print beneath the rows.

    Examples
    --------
    >>> import basisfit as bf
    >>> table = bf.Table({"name": ["a", "bc"], "value": [1.5, 20.0]})
    >>> table["value"]
    array([ 1.5, 20. ])
    >>> table
    name  value
    a       1.5
    bc       20
    """

    def __init__(self, columns: Mapping[str, ArrayLike], remarks: Iterable[str] = ()) -> None:
        self._columns = {name: np.asarray(values) for name, values in columns.items()}
        self.remarks = tuple(dict.fromkeys(filter(None, remarks)))
        shapes = {values.shape for values in self._columns.values()}
        if len(shapes) > 1 or any(len(shape) != 1 for shape in shapes):
            raise BasisfitError(f"a table needs columns of one length, not {listing(shapes)}")

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._columns:
            raise KeyError(f"no column {name!r}; the table has {listing(self, most=20)}")
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Table) and self.to_records() == other.to_records()

    def to_pandas(self) -> Any:
        """The table as a ``pandas.DataFrame``.

        Examples
        --------
        >>> import basisfit as bf
        >>> bf.Table({"x": [1.0, 2.0]}).to_pandas().shape
        (2, 1)
        """
        import pandas

        return pandas.DataFrame(self._columns)

    def to_polars(self) -> Any:
        """The table as a ``polars.DataFrame``, with null in the empty cells.

        Examples
        --------
        >>> import basisfit as bf
        >>> bf.Table({"x": [1.0, 2.0]}).to_polars().shape
        (2, 1)
        """
        columns = {name: v.tolist() if _is_text(v) else v for name, v in self.items()}
        return pl.DataFrame(columns, nan_to_null=True)

    def to_records(self) -> list[dict[str, Any]]:
        """A dict for each row, fit for JSON: dates are text, and an empty cell is None.

        Examples
        --------
        >>> import basisfit as bf
        >>> bf.Table({"x": [1.0, float("nan")]}).to_records()
        [{'x': 1.0}, {'x': None}]
        """
        return [
            dict(zip(self, row, strict=True))
            for row in zip(*map(_values, self.values()), strict=True)
        ]

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write every digit. Text that a spreadsheet would run gains a leading apostrophe.

        Parameters
        ----------
        path : str or path

        Examples
        --------
        >>> import basisfit as bf, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     bf.Table({"x": [1.0, 2.0]}).to_csv(f"{folder}/x.csv")
        """
        try:
            Path(path).write_bytes(as_csv(self))
        except OSError as error:
            raise BasisfitError(f"cannot write {os.fspath(path)}: {error.strerror}") from None

    def __repr__(self) -> str:
        rows = self._printed()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        sides = [str.ljust if _is_text(values) else str.rjust for values in self.values()]
        lines = [
            "  ".join(side(c, width) for side, c, width in zip(sides, row, widths, strict=True))
            for row in rows
        ]
        return "\n".join([*map(str.rstrip, lines), *map(printable, self._footnotes())])

    def _repr_html_(self) -> str:
        header, *rows = (
            "".join(f"<{tag}>{html_text(cell)}</{tag}>" for cell in row)
            for place, row in enumerate(self._printed())
            for tag in ["td" if place else "th"]
        )
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        footnotes = "".join(f"<p>{html_text(line)}</p>" for line in self._footnotes())
        return f"<table><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>{footnotes}"

    def _height(self) -> int:
        return max(map(len, self.values()), default=0)

    def _printed(self) -> list[list[str]]:
        """The header, and then the first rows."""
        rows = zip(*(_values(values[:_MOST_ROWS]) for values in self.values()), strict=True)
        return [list(map(_cell, row)) for row in (tuple(self), *rows)]

    def _footnotes(self) -> list[str]:
        hidden = self._height() - _MOST_ROWS
        return [f"and {hidden:,} more rows"] * (hidden > 0) + list(self.remarks)


def as_csv(table: Table, header: bool = True) -> bytes:
    """The table as the bytes of a CSV file."""
    columns: dict[str, Any] = {}
    for name, values in table.items():
        if _is_text(values) or values.dtype.kind == "M":
            cells = ["" if cell is None else str(cell) for cell in _values(values)]
            columns[name] = Labels(np.arange(len(cells)), tuple(cells))
        else:
            columns[name] = values
    stream = io.BytesIO()
    write_csv(stream, columns, (), header)
    return stream.getvalue()


def as_array(column: Column, kind: Kind) -> np.ndarray:
    """A column of a batch in the form that a table holds: text, dates or numbers."""
    if isinstance(column, Labels):
        return np.array([*column.levels, None], dtype=object)[column.codes]
    return np.array(iso_dates(column), dtype="datetime64[us]") if kind is Kind.DATE else column


def html_text(text: str) -> str:
    """A user's text, which stays text in a page or a notebook."""
    # In an element of its own, a dollar sign cannot start a notebook's MathJax.
    return escape(printable(text)).replace("$", "<span>$</span>")


def _is_text(values: np.ndarray) -> bool:
    return values.dtype.kind in "OUT"


def _values(values: np.ndarray) -> list[Any]:
    if values.dtype.kind == "M":
        return [text or None for text in iso_dates(array_to_days(values))]
    return [None if cell != cell else cell for cell in values.tolist()]  # only NaN differs so


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value + 0.0:.{_DIGITS}g}"
    return "" if value is None else printable(str(value))
