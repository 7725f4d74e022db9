"""Parquet files, whose columns come with names and types."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from basisfit._errors import BasisfitError
from basisfit.io.batch import Batch
from basisfit.io.engine import pl, polars_errors
from basisfit.io.naming import ColumnRequest, require_columns, respell
from basisfit.io.storage import Storage
from basisfit.rows.memory.lazy import LazySource
from basisfit.rows.memory.table import CELLS_PER_BATCH, MemorySource
from basisfit.rows.source import Source


def open_parquet(storages: Sequence[Storage], request: ColumnRequest) -> Source:
    """Hold the files if they are small, and stream them if not."""
    scans = [scan_parquet(storage, request) for storage in storages]
    queries, indexes, folders = zip(*scans, strict=True)
    schemas = [query.collect_schema() for query in queries]
    # A folder that all the files lie in is no column, unless the model names it.
    hidden = {key for key, _ in set.intersection(*(set(each.items()) for each in folders))}
    # Nor is a stored index a predictor, unless nothing else could be.
    if request.others and len(schemas[0].keys() - hidden - indexes[0]) > 1:
        hidden |= indexes[0]
    names = [name for name in schemas[0] if name in request.wanted or name not in hidden]
    used = (
        names
        if request.others
        else [n for n in request.wanted if n in names or n in request.required]
    )
    for storage, schema in zip(storages, schemas, strict=True):
        require_columns(used, schema.names(), storage.label)
        for name in used:
            _require_alike(name, schemas[0][name], schema[name], storage.label)
    shared = [name for name in names if all(name in schema for schema in schemas)]
    label = storages[0].label
    with polars_errors(label):
        picked = [
            query.select(pl.nth([schema.names().index(name) for name in shared]))
            for query, schema in zip(queries, schemas, strict=True)
        ]
        whole = pl.concat(picked, how="vertical_relaxed", parallel=False)
        rows = sum(query.select(pl.len()).collect().item() for query in queries)
    if rows * len(shared) <= CELLS_PER_BATCH:
        # If polars cannot read some column, streaming reads only those that the model asks for.
        with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
            return MemorySource(whole.collect(), request)
    return _CountedSource(whole, request, label, rows)


class _CountedSource(LazySource):
    """After a panic over a damaged file, polars ends a stream early and raises nothing."""

    def __init__(self, query: pl.LazyFrame, request: ColumnRequest, label: str, rows: int) -> None:
        super().__init__(query, request, label)
        self._rows = rows

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        done = 0
        for batch in super().batches(names):
            done += batch.length
            yield batch
        if done < self._rows:
            raise BasisfitError(
                f"cannot read {self._label}: only {done:,} of {self._rows:,} rows could be "
                "decoded, so a file is damaged; restore it, or write it again"
            )


class Scan(NamedTuple):
    """One file. Its columns include a pandas index, and ``folders`` such as ``site=a``."""

    query: pl.LazyFrame
    index_names: set[str]
    folders: dict[str, str | None]


def scan_parquet(storage: Storage, request: ColumnRequest) -> Scan:
    """Read only what a file says of its columns."""
    # Dates are kept in UTC, so it does no harm that polars knows no zone such as +05:30.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    is_plain_file = storage.repeatable and not storage.zipped
    content = storage.path if is_plain_file else b"".join(storage.pieces())
    with polars_errors(storage.label):
        query = pl.scan_parquet(content, glob=False, hive_partitioning=False)
        own = query.collect_schema().names()
        pandas = json.loads(pl.read_parquet_metadata(content).get("pandas", "{}"))
        folders = {
            unquote(key): None if cell == "__HIVE_DEFAULT_PARTITION__" else unquote(cell)
            for key, equals, cell in (part.partition("=") for part in Path(storage.path).parts[:-1])
            if equals and unquote(key) not in own
        }
        query = query.with_columns(pl.lit(v, pl.String).alias(key) for key, v in folders.items())
        names = respell([*own, *folders], request, storage.label)
        query = query.rename(dict(zip([*own, *folders], names, strict=True)))
    return Scan(query, {name for name in own if name in pandas.get("index_columns", ())}, folders)


def _require_alike(name: str, first: pl.DataType, other: pl.DataType, label: str) -> None:
    """Joining the files would turn dates into numbers, or numbers into text."""
    families = {(each.is_numeric(), each.is_temporal()) for each in (first, other)}
    if len(families) > 1 and pl.Null not in (first, other):
        raise BasisfitError(
            f"column {name!r} is {other} in {label}, and {first} in the first file; save them alike"
        )
