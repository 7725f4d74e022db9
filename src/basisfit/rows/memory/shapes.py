"""Find the columns in an array, a dict, a list of records or a frame."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from basisfit._errors import BasisfitError
from basisfit.io.naming import ColumnRequest
from basisfit.rows.memory.columns import CELL_TYPES, as_array, library_of


class Shape(NamedTuple):
    """Columns not yet looked at."""

    length: int
    width: int
    column: Callable[[int], Any]  # by position: a 1-D array, or a pandas or polars series
    names: Sequence[str] | None = None  # None where the data has none
    title: str | None = None  # the name of a lone series
    sheet: NDArray[Any] | None = None  # the whole, where it is a 2-D array of numbers
    indexes: Sequence[Any] = ()  # the pandas indexes that came with the columns


def is_table(data: object) -> bool:
    """Whether this is a dict, a frame or an array of rows, rather than a row or a cell."""
    if isinstance(data, np.ndarray):
        return data.ndim > 1 or (data.ndim == 1 and data.dtype.names is not None)
    if isinstance(data, Mapping):
        return not all(map(is_cell, data.values()))
    return hasattr(data, "columns")


def is_cell(value: object) -> bool:
    """Whether this is a single value."""
    if isinstance(value, np.ndarray):
        return value.ndim == 0
    return isinstance(value, str | bytes) or not hasattr(value, "__len__")


def shape_of(data: Any, request: ColumnRequest) -> Shape:
    """Look at the outside of data in memory."""
    if isinstance(data, Mapping):
        return _mapping_shape(data, request)
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        keys = dict.fromkeys(key for row in data for key in row)
        columns = {key: np.fromiter((row.get(key) for row in data), object) for key in keys}
        return _mapping_shape(columns, request)
    if hasattr(data, "columns"):
        return _pandas_shape(data, request) if library_of(data) == "pandas" else _frame_shape(data)
    if library_of(data) and hasattr(data, "__len__"):
        return _series_shape(data, request)
    return _array_shape(data, request)


def _array_shape(data: Any, request: ColumnRequest) -> Shape:
    if hasattr(data, "toarray"):
        raise BasisfitError("sparse matrices cannot be fitted; pass data.toarray()")
    array = as_array(data)
    if array.ndim == 0 and not isinstance(data, (*CELL_TYPES, complex, np.ndarray)):
        raise BasisfitError(
            f"cannot read rows from {type(data).__name__}; give an array, a dict of columns, "
            "a data frame, a path or an iterable of batches"
        )
    if array.ndim > 2:
        raise BasisfitError(f"the data has shape {array.shape}; reshape it to (rows, columns)")
    if fields := array.dtype.names:
        return _mapping_shape({name: array.reshape(-1)[name] for name in fields}, request)
    if array.ndim < 2:
        widths = [len(names) for names in request.unnamed]
        one_row = array.size > 1 and array.size in widths and widths[0] != 1
        array = array.reshape((1, -1) if one_row else (-1, 1))
    sheet = array if array.dtype.kind in "biuf" else None
    return Shape(len(array), array.shape[1], lambda place: array[:, place], sheet=sheet)


def _series_shape(series: Any, request: ColumnRequest) -> Shape:
    index = getattr(series, "index", None) if library_of(series) == "pandas" else None
    if index is not None and request.wanted and index.dtype.kind == "O":
        labels = set(index[:100_000])
        if all(name in labels for name in request.wanted):  # one row of a frame
            return _mapping_shape(series.to_dict(), request)
    column = _as_column("x", series)
    name = getattr(series, "name", None)
    title = name if isinstance(name, str) and name else None
    indexes = () if index is None else (index,)
    return Shape(len(column), 1, lambda _: column, title=title, indexes=indexes)


def _as_column(name: str, values: Any) -> Any:
    if type(values) is np.ndarray and values.ndim == 1:
        return values
    library = "" if isinstance(values, list) else library_of(values)
    if library == "pandas" and hasattr(values, "factorize"):
        import pandas as pd

        return values if hasattr(values, "array") else pd.Series(values, copy=False)
    if library == "pyarrow" or (library == "polars" and hasattr(values, "dtype")):
        return values
    array = as_array(values)
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        raise BasisfitError(f"column {name!r} has shape {array.shape}; a column must be 1-D")
    return array


def _mapping_shape(data: Mapping[Any, Any], request: ColumnRequest) -> Shape:
    names, values = [str(key) for key in data], list(data.values())
    used = [
        (name, value)
        for name, value in zip(names, values, strict=True)
        if request.others or name in request.wanted
    ] or list(zip(names, values, strict=True))
    sized = [(name, len(value)) for name, value in used if not is_cell(value)]
    first, length = sized[0] if sized else ("", 1 if data else 0)

    def require_length(name: str, count: int) -> None:
        if count != length:
            raise BasisfitError(
                f"column {name!r} has {count} rows and {first!r} has {length}; "
                "give columns of one length"
            )

    def column(place: int) -> Any:
        value = values[place]
        if is_cell(value):
            return np.broadcast_to(as_array(value), (length,))
        require_length(names[place], len(value))
        return _as_column(names[place], value)

    for name, count in sized:
        require_length(name, count)
    indexes = [value.index for _, value in used if hasattr(value, "iloc")]
    return Shape(length, len(names), column, names, indexes=indexes)


def _pandas_shape(frame: Any, request: ColumnRequest) -> Shape:
    labels, index = list(frame.columns), frame.index
    names = [str(label) for label in labels]
    levels = [name for name in index.names if name in request.wanted and name not in names]

    def column(place: int) -> Any:
        if place < len(labels):
            return frame.iloc[:, place]
        return index.get_level_values(levels[place - len(labels)])

    numbered = labels == list(range(len(labels))) and not request.wanted.keys() & {*names, *levels}
    width = len(labels) + len(levels)
    return Shape(len(frame), width, column, None if numbered else names + levels, indexes=(index,))


def _frame_shape(native: Any) -> Shape:
    if library_of(native) == "polars":
        return Shape(native.height, native.width, native.to_series, native.columns)
    import narwhals as nw

    try:
        if library_of(native) == "pyarrow" and not hasattr(native, "to_batches"):
            import pyarrow as pa

            native = pa.table(native)
        frame = nw.from_native(native, eager_only=True)
        names = frame.columns
    except (TypeError, ValueError) as error:
        raise BasisfitError(f"cannot read this {type(native).__name__}: {error}") from None
    column = native.column if library_of(native) == "pyarrow" else None
    return Shape(len(frame), len(names), column or (lambda at: frame[names[at]].to_polars()), names)
