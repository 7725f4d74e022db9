"""A source read once and kept in a temporary file, for several fits to share."""

import pickle
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

from basisfit._errors import Note
from basisfit.io.batch import Batch, Kind
from basisfit.rows.source import Source

_MOST_BYTES_IN_MEMORY = 1 << 26  # a judgement: 64 MB is small beside any machine's memory


@contextmanager
def spooled(source: Source, names: Sequence[str]) -> Iterator[Source]:
    """These columns of the source, as often as they are wanted, for one reading of it."""
    if source.in_memory or source.distributed:
        yield source
        return
    with tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY) as file:
        yield _Spool(source, names, file)


class _Spool(Source):
    def __init__(self, source: Source, names: Sequence[str], file: IO[bytes]) -> None:
        self._source, self._file = source, file
        self.names, self.named, self.extras = source.names, source.named, source.extras
        self._starts = []
        for batch in source.batches(names):
            self._starts.append(file.tell())
            pickle.dump(batch, file, pickle.HIGHEST_PROTOCOL)

    def kind(self, name: str) -> Kind:
        return self._source.kind(name)

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        for start in self._starts:
            self._file.seek(start)
            batch: Batch = pickle.load(self._file)  # nameless, and written by this process alone
            loose = {name: batch.loose[name] for name in names if name in batch.loose}
            yield Batch(batch.length, loose, batch.sheet, batch.places)

    @property
    def notes(self) -> tuple[Note, ...]:
        return self._source.notes

    def locate(self, row: int) -> str:
        return self._source.locate(row)
