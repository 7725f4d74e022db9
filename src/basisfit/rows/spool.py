"""Batches kept in a temporary file, so that their source need be read only once."""

import pickle
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from basisfit.io.batch import Batch
from basisfit.rows.source import Relay, Source

_MOST_BYTES_IN_MEMORY = 1 << 26  # a judgement: 64 MB is small beside any machine's memory
# In all of a process's caches. Much more would fall out of the system's own cache of files, and
# a disk may be slower than parsing.
MOST_CACHED_BYTES = 1 << 31
_SHARE_OF_FREE_SPACE = 0.25  # a judgement: the temporary folder is shared, and may be in memory
_MOST_CACHES = 100  # each is an open file, and macOS allows a process 256

_cached_bytes: dict[int, int] = {}


class _Tape:
    """Batches written to a file one after another."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self._starts = file, list[int]()

    def write(self, batch: Batch) -> None:
        self._starts.append(self.file.tell())
        pickle.dump(batch, self.file, pickle.HIGHEST_PROTOCOL)

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        for start in self._starts:
            self.file.seek(start)
            batch: Batch = pickle.load(self.file)  # nameless, and written by this process alone
            loose = {name: batch.loose[name] for name in names if name in batch.loose}
            yield Batch(batch.length, loose, batch.sheet, batch.places)


@contextmanager
def spooled(source: Source, names: Sequence[str]) -> Iterator[Source]:
    """These columns of the source, as often as they are wanted, for one reading of it."""
    if source.in_memory or source.distributed:
        yield source
        return
    with tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY) as file:
        yield _Spool(source, names, _Tape(file))


class _Spool(Relay):
    def __init__(self, source: Source, names: Sequence[str], tape: _Tape) -> None:
        super().__init__(source)
        self._tape = tape
        for batch in source.batches(names):
            tape.write(batch)

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        return self._tape.batches(names)


class PassCache:
    """The batches of a first pass, for those after it. Without room, each pass reads afresh."""

    def __init__(self) -> None:
        self._tape: _Tape | None = None
        self._names: set[str] | None = None  # once a pass has been kept to its end
        self._is_fresh = True

    @property
    def size(self) -> int:
        """The bytes that it holds."""
        return _cached_bytes.get(id(self), 0)

    def batches(
        self, names: Sequence[str], read: Callable[[Sequence[str]], Iterator[Batch]]
    ) -> Iterator[Batch]:
        """What ``read(names)`` yields."""
        if self._tape and self._names is not None and self._names.issuperset(names):
            return self._tape.batches(names)
        is_first, self._is_fresh = self._is_fresh, False
        return self._kept(read(names), names) if is_first else read(names)

    def _kept(self, batches: Iterator[Batch], names: Sequence[str]) -> Iterator[Batch]:
        room = 0.0
        with suppress(OSError):
            free = shutil.disk_usage(tempfile.gettempdir()).free
            room = min(_SHARE_OF_FREE_SPACE * free, MOST_CACHED_BYTES)
            if len(_cached_bytes) < _MOST_CACHES:
                self._tape = _Tape(tempfile.TemporaryFile())  # noqa: SIM115  (until `close`)
        for batch in batches:
            if self._tape and not self._takes(self._tape, batch, room):
                self.close()
            yield batch
        self._names = set(names)

    def _takes(self, tape: _Tape, batch: Batch, room: float) -> bool:
        try:
            tape.write(batch)
            tape.file.flush()
        except OSError:
            return False
        _cached_bytes[id(self)] = tape.file.tell()
        return sum(_cached_bytes.copy().values()) <= room

    def close(self) -> None:
        """Give the space back."""
        tape, self._tape, self._is_fresh = self._tape, None, False
        _cached_bytes.pop(id(self), None)
        if tape:
            with suppress(OSError):  # a full disk refuses what is still in the buffer
                tape.file.close()
