"""Parquet files in runs of row groups, which workers read."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from basisfit._errors import BasisfitError
from basisfit.io.engine import pl, polars_errors
from basisfit.io.file import File
from basisfit.io.naming import ColumnRequest
from basisfit.io.storage import Storage, expand
from basisfit.rows.cluster.dask_data import Partition
from basisfit.rows.cluster.file_parts import Shared
from basisfit.rows.cluster.partitioned import Opener, Partitioned, as_task
from basisfit.rows.files.parquet import scan_parquet
from basisfit.rows.source import Relay, Source

PART_ROWS = 2**21  # 16 MB a column: long beside a task's overhead, small beside a worker's memory


class ParquetParts(Relay, Partitioned):
    """The rows of ``local``, which is these files opened on the client."""

    def __init__(self, local: Source, file: File) -> None:
        super().__init__(local)
        self.parts = []
        for storage in map(Storage, expand(file)):
            if storage.zipped or not storage.repeatable:
                raise BasisfitError(f"workers cannot share {storage.label}; save it, unzipped")
            shared = Shared.of(storage.path)
            self.parts += [as_task((shared, *run), "part") for run in _runs(storage)]

    def opener(self, names: Sequence[str]) -> Opener:
        return partial(_open_run, ColumnRequest({name: self.kind(name) for name in names}))


def _runs(storage: Storage) -> list[tuple[int, int]]:
    """The first row and the length of each part; a file with no rows has one, which is empty."""
    import pyarrow as pa
    from pyarrow.parquet import read_metadata

    try:
        metadata = read_metadata(storage.path)
    except (pa.ArrowException, OSError) as error:
        raise BasisfitError(f"cannot read {storage.label}: {error}") from None
    runs = [(0, 0)]
    for number in range(metadata.num_row_groups):
        (start, length), rows = runs[-1], metadata.row_group(number).num_rows
        if length and length + rows > PART_ROWS:
            runs.append((start + length, rows))
        else:
            runs[-1] = (start, length + rows)
    return runs


def _open_run(request: ColumnRequest, part: tuple[Shared, int, int], offset: int) -> Source:
    shared, start, length = part
    shared.require()
    query = scan_parquet(Storage(shared.path), request).query
    with polars_errors(shared.path):
        names = query.collect_schema().names()
        columns = [pl.nth(names.index(name)).alias(name) for name in request.wanted]
        frame = query.slice(start, length).select(columns).collect()
    return Partition(request, (frame, {}), offset)
