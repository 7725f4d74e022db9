"""A source over a polars query."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from basisfit.io.batch import Batch, Kind
from basisfit.io.engine import pl, polars_errors
from basisfit.io.naming import ColumnRequest, require_columns
from basisfit.rows.memory.table import CELLS_PER_BATCH, MemorySource
from basisfit.rows.source import Source

_SAMPLE_ROWS = 10_000  # enough to tell what a text column holds, and read in milliseconds


class LazySource(Source):
    """A LazyFrame, run again for each pass, on just the columns asked for."""

    def __init__(
        self, query: pl.LazyFrame, request: ColumnRequest, label: str = "the LazyFrame"
    ) -> None:
        self._query, self._wanted, self._label = query, request.wanted, label
        self._kinds: dict[str, Kind] = {}
        with polars_errors(self._label):
            self._schema = query.collect_schema()
        self.names = tuple(self._schema)
        require_columns(request.required, self.names)

    def kind(self, name: str) -> Kind:
        if name not in self._kinds:
            require_columns([name], self.names)
            with polars_errors(f"column {name!r} of {self._label}"):
                sample = pl.DataFrame(schema={name: self._schema[name]})
                if self._schema[name] == pl.String:
                    sample = self._query.select(name).head(_SAMPLE_ROWS).collect()
            request = ColumnRequest({name: self._wanted.get(name)})
            self._kinds[name] = MemorySource(sample, request).kind(name)
        return self._kinds[name]

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        request = ColumnRequest({name: self.kind(name) for name in names})
        query = self._query.select(pl.nth([self.names.index(n) for n in request.wanted] or 0))
        rows = min(2**19, max(1024, CELLS_PER_BATCH // max(1, len(names))))
        done = 0
        with polars_errors(self._label):
            for frame in query.collect_batches(chunk_size=rows):
                yield from MemorySource(frame, request, offset=done).batches(names)
                done += frame.height
                if self.progress:
                    self.progress(done)
