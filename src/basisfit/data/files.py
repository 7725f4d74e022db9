"""A source over files."""

from __future__ import annotations

from basisfit.data.file import File
from basisfit.data.naming import Request
from basisfit.data.source import Source
from basisfit.data.table import Table


def open_files(file: File, request: Request) -> Source:
    """Open a path or a glob."""
    import sys

    import polars as pl

    path = str(file.path)
    if path.endswith(".parquet"):
        return Table(pl.read_parquet(path), request)
    source = sys.stdin.buffer.read() if path == "-" else path
    return Table(pl.read_csv(source, infer_schema_length=None), request)
