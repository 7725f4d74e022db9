"""Model files: versioned JSON with a checksum, written atomically."""

import hashlib
import json
import logging
import math
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from basisfit._errors import BasisfitError
from basisfit._plain import from_plain, to_plain, upgraded

FORMAT = "basisfit"
VERSION = 2  # raised by a release that changes a stored class

Content = TypeVar("Content")
FilePath = str | os.PathLike[str]

_held: ContextVar[tuple[Path, ...]] = ContextVar("held", default=())


def write(path: FilePath, content: object) -> None:
    """Save a storable value."""
    body = _canonical(to_plain(content))
    head = f'"format": "{FORMAT}", "version": {VERSION}, "sha256": "{_checksum(body)}"'
    write_atomically(path, f'{{{head},\n"content": {body}}}\n'.encode())


def read(path: FilePath, expected: Any, verify: Callable[[Content], object]) -> Content:
    """Load a value of the expected type. ``verify`` exercises it, and raises if it is unsound."""
    try:
        document = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise BasisfitError(f"cannot read the model {path}: {error.strerror}") from None
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise BasisfitError(
            f"{path} is not a basisfit model, or is damaged; give a file written by save or fit -o"
        )
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise BasisfitError(
            f"{path} has format version {version}, newer than the {VERSION} that this release "
            "reads; upgrade basisfit"
        )
    try:
        plain = document["content"]
        if version not in (1, VERSION) or document["sha256"] != _checksum(_canonical(plain)):
            raise ValueError("it has changed since it was saved")
        content: Content = from_plain(upgraded(plain) if version == 1 else plain, expected)
        verify(content)
    except Exception as error:  # a file can be wrong in any way at all
        reason = str(error).partition("\n")[0][:200]
        raise BasisfitError(f"{path} is damaged ({reason}); restore it, or fit again") from None
    return content


def write_atomically(path: FilePath, content: bytes) -> None:
    """Replace a file in one step, so that a failure at any moment leaves the old one whole."""
    with replacing(path) as file:
        file.write(content)


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A new file that takes the place of ``path`` once the block has ended without an error."""
    # Under the lock one name serves every draft, so none outlives the next write after a crash.
    target, draft = Path(os.path.realpath(path)), _beside(path, "tmp")
    with locked(path), _write_errors(path), ExitStack() as cleanup:
        if _is_device(path):
            yield cleanup.enter_context(open(path, "wb"))
            return
        draft.unlink(missing_ok=True)
        cleanup.callback(draft.unlink, missing_ok=True)
        with open(draft, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)


@contextmanager
def locked(path: FilePath | None) -> Iterator[None]:
    """Be the file's only writer. Whoever reads a model in order to replace it locks it first."""
    with ExitStack() as stack:
        if path is not None and not _is_device(path) and _beside(path, "lock") not in _held.get():
            from portalocker import AlreadyLocked, LockException, TemporaryFileLock

            lock = TemporaryFileLock(_beside(path, "lock"), timeout=math.inf)
            with _write_errors(path), suppress(LockException):  # some network drives have no locks
                try:
                    lock.acquire()
                except AlreadyLocked:
                    logging.getLogger("basisfit").warning("waiting for another writer of %s", path)
                    lock.acquire(fail_when_locked=False)
            stack.callback(lock.release)
            stack.callback(_held.reset, _held.set((*_held.get(), _beside(path, "lock"))))
        yield


def _beside(path: FilePath, suffix: str) -> Path:
    target = Path(os.path.realpath(path))
    return target.parent / f".{target.name[:100]}.{suffix}"


def _is_device(path: FilePath) -> bool:
    """Or a pipe: something to write to, and never to replace."""
    return os.path.exists(path) and not os.path.isfile(path)


@contextmanager
def _write_errors(path: FilePath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BasisfitError(f"cannot write {path}: {error.strerror}") from None


def _canonical(plain: object) -> str:
    return json.dumps(plain, separators=(",", ":"), allow_nan=False)


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
