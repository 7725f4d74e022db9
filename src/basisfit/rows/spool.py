"""A source read once and kept in a temporary file, for several fits to share."""

import pickle
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

from basisfit.io.batch import Batch
from basisfit.rows.source import Relay, Source

_MOST_BYTES_IN_MEMORY = 1 << 26  # a judgement: 64 MB is small beside any machine's memory


@contextmanager
def spooled(source: Source, names: Sequence[str]) -> Iterator[Source]:
    """These columns of the source, as often as they are wanted, for one reading of it."""
    if source.in_memory or source.distributed:
        yield source
        return
    with tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY) as file:
        yield _Spool(source, names, file)


class _Spool(Relay):
    def __init__(self, source: Source, names: Sequence[str], file: IO[bytes]) -> None:
        super().__init__(source)
        self._file = file
        self._starts = []
        for batch in source.batches(names):
            self._starts.append(file.tell())
            pickle.dump(batch, file, pickle.HIGHEST_PROTOCOL)

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        for start in self._starts:
            self._file.seek(start)
            batch: Batch = pickle.load(self._file)  # nameless, and written by this process alone
            loose = {name: batch.loose[name] for name in names if name in batch.loose}
            yield Batch(batch.length, loose, batch.sheet, batch.places)
