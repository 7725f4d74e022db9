"""A source over a polars query."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from basisfit._errors import BasisfitError
from basisfit.io.batch import Batch, Kind
from basisfit.io.naming import ColumnRequest, require_columns
from basisfit.rows.memory.table import CELLS_PER_BATCH, MemorySource
from basisfit.rows.source import Source

_SAMPLE_ROWS = 10_000


@contextmanager
def polars_errors(owner: str) -> Iterator[None]:
    """Report a failure inside polars as our own error."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise BasisfitError(f"cannot read {owner}: {reason}") from None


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
        require_columns(request.wanted, self.names)

    def kind(self, name: str) -> Kind:
        if name not in self._kinds:
            require_columns([name], self.names)
            sample = pl.DataFrame(schema={name: self._schema[name]})
            if self._schema[name] == pl.String:
                with polars_errors(self._label):
                    sample = self._query.select(name).head(_SAMPLE_ROWS).collect()
            self._kinds[name] = MemorySource(
                sample, ColumnRequest({name: self._wanted.get(name)})
            ).kind(name)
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
