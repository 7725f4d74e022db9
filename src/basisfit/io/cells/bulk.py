"""Convert a long polars column of text: the usual cells at once, the rest by their reader."""

from __future__ import annotations

import re

import numpy as np

from basisfit._types import Floats
from basisfit.io.batch import Column, Labels
from basisfit.io.cells.kinds import Reader
from basisfit.io.cells.readers import DateReader, Locate, NumberReader
from basisfit.io.cells.spelling import ZONED
from basisfit.io.cells.text import TextReader
from basisfit.io.dates import array_to_days
from basisfit.io.engine import pl
from basisfit.io.labels import label_series

_FIRST_ROWS = 200  # read one by one, in about a millisecond
_DATE = re.compile(
    r"(?P<first>\d+)(?P<mark>[-/.])\d\d?(?P=mark)\d+"
    r"(?:(?P<gap>[T ])\d\d?:\d\d(?P<seconds>:\d\d(\.\d+)?)?(?P<zone>Z|[+-]\d\d:?\d\d)?)?"
)
_YEAR_1000 = -354_285  # in days since 1970


def convert_cells(reader: Reader, series: Labels | pl.Series, locate: Locate) -> Column:
    """What ``reader.convert`` gives for these cells, which polars may have parsed already."""
    if isinstance(series, Labels):
        return reader.convert(series, locate)
    if isinstance(reader, TextReader):
        return reader.convert(label_series(series), locate)
    if isinstance(reader, NumberReader) and series.dtype.is_float():
        return reader.without_markers(series.to_numpy())
    # The first rows settle the convention, and prove the shortcut.
    first = reader.convert(label_series(series[:_FIRST_ROWS]), locate)
    values = (
        _numbers(reader, series) if isinstance(reader, NumberReader) else _dates(reader, series)
    )
    if values is None or ((own := values[:_FIRST_ROWS]) < first).any() or (own > first).any():
        return reader.convert(label_series(series), locate)
    left = np.isnan(values) & series.is_not_null().to_numpy()
    if reader.context.markers:
        left |= series.is_in(reader.context.markers).fill_null(False).to_numpy()
    if len(rows := np.flatnonzero(left)):
        values[rows] = reader.convert(label_series(series[rows]), lambda row: locate(rows[row]))
    return reader.without_markers(values) if isinstance(reader, NumberReader) else values


def _numbers(reader: NumberReader, series: pl.Series) -> Floats | None:
    if reader.unit:
        return None
    cells = pl.first()
    if reader.viable != {"."}:
        cells = pl.when(~cells.str.contains(".", literal=True)).then(cells)
    if reader.viable == {","}:
        cells = cells.str.replace(",", ".", literal=True)
    numbers = series.to_frame().lazy().select(cells.cast(pl.Float64, strict=False)).collect()
    return numbers.to_series().to_numpy(writable=True)


def _dates(reader: DateReader, series: pl.Series) -> Floats | None:
    match = next(filter(None, map(_DATE.fullmatch, series.drop_nulls()[:_FIRST_ROWS])), None)
    if match is None or (match["gap"] and bool(match["zone"]) != (reader.unit == ZONED)):
        return None
    if len(match["first"]) == 4:
        order = "ymd"
    elif len(reader.viable) == 1:
        (order,) = reader.viable
    else:
        return None
    pattern = match["mark"].join("%Y" if letter == "y" else f"%{letter}" for letter in order)
    if match["gap"]:
        pattern += match["gap"] + ("%H:%M:%S%.f" if match["seconds"] else "%H:%M")
        pattern += "%#z" if match["zone"] else ""
    moments = pl.first().str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    days = array_to_days(series.to_frame().lazy().select(moments).collect().to_series().to_numpy())
    days[days < _YEAR_1000] = np.nan  # %Y also accepts a two-digit year
    return days
