"""Batches kept in a temporary file, so that their source need be read only once."""

import pickle
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from basisfit._errors import BasisfitError
from basisfit.io.batch import Batch
from basisfit.rows.source import Relay, Source

_MOST_BYTES_IN_MEMORY = 1 << 26  # a judgement: 64 MB is small beside any machine's memory
# In all of a process's caches. Much more would fall out of the system's own cache of files, and
# a disk may be slower than parsing.
MOST_CACHED_BYTES = 1 << 31
_SHARE_OF_FREE_SPACE = 0.25  # a judgement: the temporary folder is shared, and may be in memory
_MOST_CACHES = 100  # each is an open file, and macOS allows a process 256

_cached_bytes: dict[int, int] = {}


class NoRoomError(BasisfitError):
    """The temporary folder is full, or cannot be written."""


class Tape:
    """Values written one after another to a nameless file, which not even a kill leaves behind."""

    def __init__(self, bytes_in_memory: int = 1) -> None:
        self._file = tempfile.SpooledTemporaryFile(bytes_in_memory)  # noqa: SIM115  (until `close`)
        self.size = 0

    def write(self, value: object) -> int:
        """Add a value, and say where it starts."""
        try:
            pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            raise NoRoomError(
                f"cannot keep the rows in the temporary folder: {error.strerror}; make room "
                "there, or set TMPDIR to another folder"
            ) from None
        start, self.size = self.size, self._file.tell()
        return start

    def read(self, start: int) -> Any:
        """The value that starts here. Nothing is written after the first reading."""
        self._file.seek(start)
        return pickle.load(self._file)  # nameless, and written by this process alone

    def close(self) -> None:
        """Give the space back."""
        with suppress(OSError):  # a full disk refuses what is still in the buffer
            self._file.close()


def _replayed(tape: Tape, starts: Sequence[int], names: Sequence[str]) -> Iterator[Batch]:
    for batch in map(tape.read, starts):
        loose = {name: batch.loose[name] for name in names if name in batch.loose}
        yield Batch(batch.length, loose, batch.sheet, batch.places)


@contextmanager
def spooled(source: Source, names: Sequence[str]) -> Iterator[Source]:
    """These columns of the source, as often as they are wanted: for one reading, given room."""
    with closing(Tape(_MOST_BYTES_IN_MEMORY)) as tape:
        if not (source.in_memory or source.distributed):
            try:
                source = _Spool(source, names, tape)
            except NoRoomError:
                if not source.repeatable:
                    raise
                tape.close()
        yield source


class _Spool(Relay):
    def __init__(self, source: Source, names: Sequence[str], tape: Tape) -> None:
        super().__init__(source)
        self._tape, self._starts = tape, [*map(tape.write, source.batches(names))]

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        return _replayed(self._tape, self._starts, names)


class PassCache:
    """The batches of a first pass, for those after it. Without room, each pass reads afresh."""

    def __init__(self) -> None:
        self._tape: Tape | None = None
        self._starts: list[int] = []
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
            return _replayed(self._tape, self._starts, names)
        is_first, self._is_fresh = self._is_fresh, False
        return self._kept(read(names), names) if is_first else read(names)

    def _kept(self, batches: Iterator[Batch], names: Sequence[str]) -> Iterator[Batch]:
        room = 0.0
        with suppress(OSError):
            free = shutil.disk_usage(tempfile.gettempdir()).free
            room = min(_SHARE_OF_FREE_SPACE * free, MOST_CACHED_BYTES)
            if len(_cached_bytes) < _MOST_CACHES:
                self._tape = Tape()
        for batch in batches:
            if self._tape and not self._takes(self._tape, batch, room):
                self.close()
            yield batch
        self._names = set(names)

    def _takes(self, tape: Tape, batch: Batch, room: float) -> bool:
        try:
            self._starts.append(tape.write(batch))
        except NoRoomError:
            return False
        _cached_bytes[id(self)] = tape.size
        return sum(_cached_bytes.copy().values()) <= room

    def close(self) -> None:
        """Give the space back."""
        tape, self._tape, self._is_fresh = self._tape, None, False
        _cached_bytes.pop(id(self), None)
        if tape:
            tape.close()
