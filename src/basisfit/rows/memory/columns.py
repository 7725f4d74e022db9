"""One column of the user's, in whatever container, read as floats or labels."""

from __future__ import annotations

import json
from collections.abc import Callable
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Complex, Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from basisfit._errors import BasisfitError
from basisfit._types import Floats
from basisfit.io import engine
from basisfit.io.batch import Column, Kind, Labels
from basisfit.io.cells.bulk import convert_cells
from basisfit.io.cells.kinds import choose_reader
from basisfit.io.cells.readers import Context, Locate
from basisfit.io.cells.text import TextReader
from basisfit.io.dates import array_to_days, duration_in_days, iso_dates, period_starts, to_days
from basisfit.io.labels import (
    factorize,
    label_numbers,
    label_series,
    label_strings,
    label_texts,
    number_text,
    relabel,
    without_unused,
)


class Held(NamedTuple):
    """A column ready to be read. ``free`` says that reading it allocates nothing."""

    kind: Kind
    read: Callable[[slice], Column]
    free: bool = False
    remarks: tuple[str, ...] = ()


def library_of(value: object) -> str:
    """The frame library that an object belongs to, or "", without importing any."""
    for ancestor in type(value).__mro__:
        package = ancestor.__module__.partition(".")[0]
        if package in ("pandas", "polars", "pyarrow"):
            return package
    return ""


def as_array(values: Any) -> NDArray[Any]:
    """An array of the values, in which text has not swallowed the numbers beside it."""
    if isinstance(values, np.ndarray):
        return values if np.ma.isMaskedArray(values) else np.asarray(values)
    try:
        if not (isinstance(values, list | tuple) and values and isinstance(values[0], str)):
            array = np.asarray(values)
            if array.dtype.kind not in "US":
                return array
        return np.array(values, dtype=object)
    except (ValueError, TypeError):
        raise BasisfitError("the rows differ in length; give each the same columns") from None


def hold(name: str, values: Any, kind: Kind | None, locate: Locate) -> Held:
    """Prepare a 1-D array or a series to be read as ``kind``, or as what it holds."""
    if isinstance(values, np.ndarray):
        return _hold_array(name, values, kind, locate)
    if library_of(values) == "pandas":
        return _hold_pandas(name, values, kind, locate)
    held_by = _hold_arrow if library_of(values) == "pyarrow" else _hold_polars
    return held_by(name, values, kind, locate)


def to_floats(values: NDArray[Any]) -> Floats:
    """Numbers as float64, with NaN where they are masked."""
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(np.float64), np.nan)
    return values.astype(np.float64, copy=False)


def require_exact(name: str, least: int, most: int) -> None:
    """Refuse integers so large, for their spread, that float64 would blur them together."""
    size = max(-least, most)
    if size > 2**53 and 0 < most - least < size >> 33:
        raise BasisfitError(
            f"column {name!r} holds whole numbers near {size:.3g} that differ by only "
            f"{most - least}, which floating point cannot keep apart; subtract {least} first"
        )


def _whole(kind: Kind, column: Column) -> Held:
    return Held(kind, column.__getitem__, free=True)


def _hold_array(name: str, values: NDArray[Any], kind: Kind | None, locate: Locate) -> Held:
    family = values.dtype.kind
    if family == "c":
        raise BasisfitError(
            f"column {name!r} is complex; fit its real and imaginary parts as two columns"
        )
    masked = isinstance(values, np.ma.MaskedArray)
    if isinstance(values, np.ma.MaskedArray) and (family not in "biuf" or kind is Kind.TEXT):
        hidden = np.ma.getmaskarray(values)
        if family in "mM":
            values = np.where(hidden, np.array("NaT", values.dtype), values.data)
        else:
            cells = [None if hide else cell for cell, hide in zip(values.data, hidden, strict=True)]
            return _hold_objects(name, cells, kind, locate)
    if family in "mM":
        if family == "M" and kind is Kind.NUMBER:
            raise BasisfitError(f"column {name!r} holds dates, where the model needs numbers")
        if kind is Kind.TEXT:
            labels = label_numbers(array_to_days(values))
            if family == "M":
                labels = relabel(labels.codes, [_date_text(float(day)) for day in labels.levels])
            return _whole(kind, labels)
        natural = Kind.DATE if family == "M" else Kind.NUMBER
        return Held(kind or natural, lambda rows: array_to_days(values[rows]))
    if family == "U" and len(values) > _MANY_LEVELS:
        return _hold_text(name, label_strings(values), kind, locate)
    if family not in "biuf":
        return _hold_objects(name, values.tolist(), kind, locate)
    if kind is Kind.TEXT:
        return _whole(kind, label_numbers(values))
    if family in "iu" and values.itemsize == 8:
        known = np.ma.compressed(values) if masked else values
        if len(known):
            require_exact(name, int(known.min()), int(known.max()))
    free = values.dtype == np.float64 and not masked
    return Held(kind or Kind.NUMBER, lambda rows: to_floats(values[rows]), free)


def _hold_objects(name: str, cells: list[Any], kind: Kind | None, locate: Locate) -> Held:
    types = set(map(type, cells))
    absent = {each for each in types if each.__name__ in _ABSENT}
    if absent - {type(None)}:
        cells = [None if type(cell) in absent else cell for cell in cells]
    types -= absent
    for each in types:
        if not issubclass(each, CELL_TYPES):
            row = next(row for row, cell in enumerate(cells) if type(cell) is each)
            what = "complex number" if issubclass(each, Complex) else each.__name__
            raise BasisfitError(
                f"column {name!r}, {locate(row)}: a {what} cannot be fitted; "
                "a cell must be a real number, a date or text"
            )
    if kind is not Kind.TEXT and all(_is_number(each) for each in types):
        try:
            numbers = np.array(cells, dtype=np.float64)
        except (OverflowError, ValueError):
            raise BasisfitError(f"column {name!r} holds a number too large to fit") from None
        if types and all(issubclass(each, Integral) for each in types):
            known = [cell for cell in cells if cell is not None]
            require_exact(name, int(min(known)), int(max(known)))
        return _whole(kind or Kind.NUMBER, numbers)
    if all(issubclass(each, str) for each in types):
        return _hold_text(name, label_texts(cells), kind, locate)
    codes, distinct = factorize(cells)
    return _hold_text(name, relabel(codes, [*map(_cell_text, distinct)]), kind, locate)


_MANY_LEVELS = 20_000  # a judgement: reading fewer in Python does not repay loading polars
_ABSENT = ("NoneType", "NAType", "NaTType", "MaskedConstant")
CELL_TYPES = (str, bytes, Real, Decimal, np.bool_, date, time, timedelta, np.datetime64)


def _is_number(each: type) -> bool:
    return issubclass(each, Real | Decimal | np.bool_) and each is not np.timedelta64


def _date_text(day: float) -> str:
    return iso_dates(np.array([day]))[0]


def _cell_text(cell: Any) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, date):
        return cell.isoformat().removesuffix("T00:00:00")
    if isinstance(cell, np.datetime64):
        return _date_text(to_days(cell))
    if isinstance(cell, timedelta | np.timedelta64):
        return number_text(duration_in_days(cell))
    return number_text(cell)


def _hold_text(name: str, cells: Labels, kind: Kind | None, locate: Locate) -> Held:
    if kind is Kind.TEXT:
        return _whole(kind, cells)
    context = Context(name, whole_column=lambda: [cells])
    reader = choose_reader(cells, kind, context)
    column: Column
    if isinstance(reader, TextReader):
        column = cells
    elif len(cells.levels) > _MANY_LEVELS:
        series = engine.pl.Series([*cells.levels, None]).gather(cells.codes.astype(np.int64))
        column = convert_cells(reader, series, locate)
    else:
        column = reader.convert(without_unused(cells), locate)
    return Held(reader.kind, column.__getitem__, free=True, remarks=tuple(context.remarks))


def _hold_pandas(name: str, series: Any, kind: Kind | None, locate: Locate) -> Held:
    dtype = series.dtype
    if dtype.name == "category":
        levels = [*map(_cell_text, dtype.categories)]
        return _hold_text(name, relabel(series.array.codes, levels), kind or Kind.TEXT, locate)
    if dtype.name.startswith("period"):
        return _hold_array(name, series.array.to_timestamp().to_numpy(), kind, locate)
    if dtype.kind in "OUS":
        try:
            codes, distinct = series.factorize()
        except (TypeError, NotImplementedError):  # cells such as lists, refused by row below
            distinct = [None]
        levels = list(np.asarray(distinct, dtype=object))
        if levels and all(isinstance(level, str) for level in levels):
            return _hold_text(name, relabel(codes, levels), kind, locate)
        return _hold_objects(name, series.tolist(), kind, locate)
    if isinstance(dtype, np.dtype):
        return _hold_array(name, series.to_numpy(), kind, locate)
    if hasattr(dtype, "pyarrow_dtype"):
        return _hold_arrow(name, series.array.__arrow_array__(), kind, locate)
    if dtype.kind == "M":
        return _hold_array(name, series.array.tz_convert(None).to_numpy(), kind, locate)
    if not hasattr(dtype, "numpy_dtype"):
        return _hold_array(name, np.asarray(series), kind, locate)
    filled = series.to_numpy(dtype=dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
    return _hold_array(name, np.ma.array(filled, mask=np.asarray(series.isna())), kind, locate)


def _hold_arrow(name: str, values: Any, kind: Kind | None, locate: Locate) -> Held:
    import polars as pl
    import pyarrow as pa

    # polars takes neither 256-bit decimals nor zones such as +05:30, and drops a period's unit.
    if getattr(values.type, "extension_name", "") == "pandas.period":
        return _hold_pandas(name, values.to_pandas(), kind, locate)
    if pa.types.is_decimal256(values.type):
        values = values.cast(pa.float64())
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp(values.type.unit))
    return _hold_polars(name, pl.Series(values), kind, locate)


def _hold_polars(name: str, series: Any, kind: Kind | None, locate: Locate) -> Held:
    import polars as pl

    dtype = series.dtype
    if isinstance(dtype, pl.Extension) and dtype.ext_name() == "pandas.period":
        frequency = json.loads(dtype.ext_metadata() or "{}")["freq"]
        starts = period_starts(name, series.ext.storage().to_numpy(), frequency)
        return _hold_array(name, starts, kind, locate)
    if dtype in (pl.Categorical, pl.Enum):
        return _hold_text(name, label_series(series), kind or Kind.TEXT, locate)
    if dtype == pl.String:
        return _hold_text(name, label_series(series), kind, locate)
    if dtype in (pl.Date, pl.Datetime, pl.Duration):
        return _hold_array(name, series.to_numpy(), kind, locate)
    if not (dtype.is_numeric() or dtype == pl.Boolean):
        return _hold_objects(name, series.to_list(), kind, locate)
    if kind is Kind.TEXT:
        if dtype.is_integer():
            return _whole(kind, label_series(series))
        if dtype == pl.Boolean:
            return _hold_objects(name, series.to_list(), kind, locate)
        floats = series if dtype.is_float() else series.cast(pl.Float64)
        return _whole(kind, label_numbers(floats.to_numpy()))
    if dtype.is_integer() and series.null_count() < len(series):
        require_exact(name, series.min(), series.max())
    free = dtype == pl.Float64 and series.n_chunks() == 1 and not series.has_nulls()
    return Held(kind or Kind.NUMBER, lambda rows: series[rows].cast(pl.Float64).to_numpy(), free)
