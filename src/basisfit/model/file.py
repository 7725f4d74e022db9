"""Model files: versioned JSON with a checksum, written atomically."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from basisfit._errors import BasisfitError
from basisfit._plain import from_plain, to_plain, upgraded

FORMAT = "basisfit"
VERSION = 2

Content = TypeVar("Content")
FilePath = str | os.PathLike[str]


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
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe stays one
            with open(path, "wb") as file:
                yield file
            return
        with open(draft, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except OSError as error:
        raise BasisfitError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _canonical(plain: object) -> str:
    return json.dumps(plain, separators=(",", ":"), allow_nan=False)


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
