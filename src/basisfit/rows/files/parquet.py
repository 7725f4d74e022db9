"""Parquet files, whose columns come with names and types."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from basisfit._errors import BasisfitError
from basisfit.io.naming import ColumnRequest, require_columns, respell
from basisfit.io.storage import Storage
from basisfit.rows.memory.lazy import LazySource, polars_errors
from basisfit.rows.memory.table import CELLS_PER_BATCH, MemorySource
from basisfit.rows.source import Source


def open_parquet(storages: Sequence[Storage], request: ColumnRequest) -> Source:
    """Hold the files if they are small, and stream them if not."""
    queries: list[pl.LazyFrame] = []
    schemas: list[pl.Schema] = []
    rows = 0
    for storage in storages:
        with polars_errors(storage.label):
            if storage.repeatable and not storage.zipped:
                query = pl.scan_parquet(storage.path, glob=False, hive_partitioning=False)
            else:
                query = pl.scan_parquet(b"".join(storage.pieces()))
            written = query.collect_schema().names()
            names = respell(written, request, storage.label)
            query = query.rename(dict(zip(written, names, strict=True)))
            rows += query.select(pl.len()).collect().item()
            queries.append(query)
            schemas.append(query.collect_schema())
        used = list(schemas[0] if request.others else request.wanted)
        require_columns(used, names, storage.label)
        for name in used:
            _require_alike(name, schemas[0][name], schemas[-1][name], storage.label)
    shared = [name for name in schemas[0] if all(name in schema for schema in schemas)]
    label = storages[0].label
    with polars_errors(label):
        picked = [
            query.select(pl.nth([schema.names().index(name) for name in shared]))
            for query, schema in zip(queries, schemas, strict=True)
        ]
        whole = pl.concat(picked, how="vertical_relaxed", parallel=False)
        if rows * len(shared) <= CELLS_PER_BATCH:
            return MemorySource(whole.collect(), request)
    return LazySource(whole, request, label)


def _require_alike(name: str, first: pl.DataType, other: pl.DataType, label: str) -> None:
    """Joining the files would turn dates into numbers, or numbers into text."""
    families = {(each.is_numeric(), each.is_temporal()) for each in (first, other)}
    if len(families) > 1 and pl.Null not in (first, other):
        raise BasisfitError(
            f"column {name!r} is {other} in {label}, and {first} in the first file; save them alike"
        )
