"""Choose the source for whatever the user passed as data."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError
from basisfit.io.batch import Kind
from basisfit.io.file import File
from basisfit.io.naming import ColumnRequest
from basisfit.io.storage import Storage, expand, parquet_under
from basisfit.rows.cluster.dask_data import DaskSource
from basisfit.rows.cluster.partitioned import is_dask
from basisfit.rows.files.parquet import open_parquet
from basisfit.rows.files.text import FileSource
from basisfit.rows.memory.columns import library_of
from basisfit.rows.memory.lazy import LazySource
from basisfit.rows.memory.shapes import is_table
from basisfit.rows.memory.stream import Stream, is_pair
from basisfit.rows.memory.table import MemorySource
from basisfit.rows.source import Source
from basisfit.rows.subset import Subset, SubsetSource


def open_source(
    data: object,
    wanted: Mapping[str, Kind | None],
    *,
    others: bool = False,
    extra: Mapping[str, object] | None = None,
    unnamed: Sequence[Sequence[str]] = (),
    fitted: Sequence[str] = (),
    optional: Sequence[str] = (),
) -> Source:
    """Open data of any supported form.

    Parameters
    ----------
    data
        An array, a dict of columns, a frame, a path, a glob, a ``File``, an iterable of batches,
        or a Dask array or frame; or a `Subset` of any of these.
    wanted
        The columns that the model names, each with the kind required, or None to infer it.
    others
        Whether the remaining columns will be used too.
    extra
        Columns given apart from a table in memory; ``Source.extras`` reports their names.
    unnamed
        Lists of names for data that has none. The first of the right length is used.
    fitted
        The columns that a model was fitted on, which a file without a header may have again.
    optional
        Those of ``wanted`` that the data need not have.
    """
    if isinstance(data, Subset):
        wanted = {**dict.fromkeys(data.test.columns), **wanted}
        options: dict[str, Any] = {"extra": extra, "unnamed": unnamed, "fitted": fitted}
        options["optional"] = [name for name in optional if name not in data.test.columns]
        with data.explained():
            return SubsetSource(open_source(data.data, wanted, others=others, **options), data.test)
    request = ColumnRequest(wanted, others, unnamed, fitted, optional)
    if isinstance(data, np.ndarray | Mapping):
        return MemorySource(data, request, extra)
    if is_dask(data):
        return DaskSource(data, request, extra)
    file = _as_file(data, request)
    if file is None and not isinstance(data, Source) and not _is_stream(data):
        return MemorySource(data, request, extra)
    for key, value in (extra or {}).items():
        if value is not None:
            raise BasisfitError(
                f"{key} cannot be given as separate values when the rows come from a file or "
                f"in batches; put it in a column of the data, and pass that column's name"
            )
    if isinstance(data, Source):
        return data
    if file is not None:
        return _open_files(file, request)
    return _open_stream(data, request)


def _open_files(file: File, request: ColumnRequest) -> Source:
    """The content tells the format."""
    storages = [Storage(path, file.encoding) for path in expand(file)]
    others = [storage.label for storage in storages if not storage.magic.startswith(b"PAR1")]
    if len(others) == len(storages):
        return FileSource(storages, file, request)
    if others:
        raise BasisfitError(f"{others[0]} is not Parquet, as the other files are; give one format")
    return open_parquet(storages, request)


def frame_labels(data: Any) -> list[object]:
    """The names in a pandas or Dask frame, whose source leaves out some that are not wanted."""
    data = data.data if isinstance(data, Subset) else data
    if not (is_dask(data) or library_of(data) == "pandas") or not hasattr(data, "columns"):
        return []
    return [*data.columns, *getattr(data.index, "names", ())]


def _as_file(data: Any, request: ColumnRequest) -> File | None:
    if isinstance(data, File):
        return data
    if hasattr(data, "readline"):
        raise BasisfitError("cannot read an open file; pass its path, or '-' for standard input")
    paths = data if isinstance(data, list | tuple) else [data]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        return None
    # Strings may also be the values of a model's one column: dates, or levels.
    could_be_cells = paths is data or (
        request.unnamed and {Kind.DATE, Kind.TEXT} & {*request.wanted.values()}
    )
    return File(data) if not could_be_cells or any(map(_looks_like_path, paths)) else None


def _looks_like_path(path: str | os.PathLike[str]) -> bool:
    if not isinstance(path, str) or path == "-" or "://" in path:
        return True
    suffixes = (".csv", ".tsv", ".txt", ".dat", ".gz", ".parquet", ".xlsx", ".xls", "*")
    is_saved = (
        bool(parquet_under(path)) if os.path.isdir(path) else "." in path and os.path.isfile(path)
    )
    return path.lower().endswith(suffixes) or is_saved


def _is_stream(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return bool(data) and (is_table(data[0]) or is_pair(data[0]) or _has_batches(data))
    if library_of(data) == "polars":
        return hasattr(data, "collect_batches")
    if isinstance(data, Iterator):
        return True
    in_memory = isinstance(data, str | bytes | range | set | frozenset) or any(
        hasattr(data, name) for name in ("columns", "__array__", "toarray", "buffer_info")
    )
    return isinstance(data, Iterable) and not in_memory and not _holds_cells(data)


def _has_batches(items: Sequence[Any]) -> bool:
    return isinstance(items[0], Mapping) and any(map(is_table, items[:100]))


def _holds_cells(data: Any) -> bool:
    return isinstance(data, Sequence) and not (data and (is_table(data[0]) or is_pair(data[0])))


def _open_stream(data: Any, request: ColumnRequest) -> Source:
    if library_of(data) == "polars":
        return LazySource(data, request)
    once = isinstance(data, Iterator) or library_of(data) == "pyarrow"
    stream = Stream(lambda: data, request, repeatable=not once)
    stream.in_memory = isinstance(data, list | tuple)
    return stream
