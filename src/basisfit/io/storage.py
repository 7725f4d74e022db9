"""From paths to blocks of UTF-8 lines."""

from __future__ import annotations

import codecs
import glob
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import IO, Any

import numpy as np

from basisfit._errors import BasisfitError
from basisfit.io.file import File, option

BLOCK_BYTES = 2**23
_LONGEST_LINE = 2**26
_GZIP_RATIO = 8
_SHORTEST_CUT = 4096
# Strictest first. With more candidates, short Western headers are taken for other alphabets.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]


def expand(file: File) -> list[str]:
    """The paths that a file names, with each glob's matches sorted."""
    given: Any = file.path if isinstance(file.path, list | tuple) else [file.path]
    paths = []
    for path in map(os.fspath, given):
        if re.match(r"[A-Za-z][\w+.-]+://", path):
            raise BasisfitError(f"{path} is a URL; download the file, and give its path")
        if not os.path.exists(path):
            path = os.path.expanduser(path)
        if os.path.isdir(path):
            example = os.path.join(path, "*.csv")
            raise BasisfitError(f"{path} is a folder; name a file, or a glob such as '{example}'")
        if path == "-" or os.path.exists(path):
            paths.append(path)
        elif "\0" not in path and (
            matches := sorted(filter(os.path.isfile, glob.glob(path, recursive=True)))
        ):
            paths += matches
        else:
            problem = "no file matches" if re.search(r"[*?\[]", path) else "there is no file"
            raise BasisfitError(f"{problem} {path[:300]!r}; check the path")
    return paths


class Storage:
    """The bytes of one file or pipe, unzipped.

    Attributes
    ----------
    magic
        The first few bytes, which tell the format.
    size
        Roughly how many bytes there are; 0 for a pipe.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.label = "standard input" if path == "-" else path
        self.repeatable = path != "-" and os.path.isfile(path)
        self.size = 0
        self.zipped = False
        pieces = self._read(BLOCK_BYTES if not self.repeatable else 8)
        first = next(pieces, b"")
        self.magic = first[:8]
        if self.repeatable:
            self.size = os.path.getsize(path) * (_GZIP_RATIO if self.zipped else 1)
        else:
            self._start, self._rest = [first, next(pieces, b"")], pieces

    def pieces(self, size: int | None = None, *, peek: bool = False) -> Iterator[bytes]:
        """The bytes in pieces. A pipe that is peeked at gives only its start, and keeps it."""
        if self.repeatable:
            return self._read(size or BLOCK_BYTES)
        return filter(None, self._start if peek else chain(self._start, self._rest))

    def whole_when_peeked(self) -> bool:
        """Whether a peek reaches the end."""
        return self.repeatable or len(self._start[-1]) < BLOCK_BYTES

    def _read(self, size: int) -> Iterator[bytes]:
        with _file_errors(self.label), ExitStack() as stack:
            stream: Any = (
                _stdin() if self.path == "-" else stack.enter_context(open(self.path, "rb"))
            )
            self.zipped = stream.peek(2)[:2] == b"\x1f\x8b"
            if self.zipped:
                stream = stack.enter_context(gzip.open(stream))
            while piece := stream.read(size):
                yield piece


def _stdin() -> IO[bytes]:
    stream: Any = getattr(sys.stdin, "buffer", None)
    if stream is None:
        return io.BufferedReader(io.BytesIO(sys.stdin.read().encode() if sys.stdin else b""))
    return stream if hasattr(stream, "peek") else io.BufferedReader(io.BytesIO(stream.read()))


@contextmanager
def _file_errors(label: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise BasisfitError(f"{label} is a damaged or cut-off gzip file; fetch it again") from None
    except OSError as error:
        raise BasisfitError(f"cannot read {label}: {error.strerror or error}") from None


class Decoder:
    """Recodes a file's pieces as UTF-8. The encoding stays open for as long as they are ASCII."""

    def __init__(self, label: str, encoding: str | None) -> None:
        self._label, self.encoding = label, encoding

    def blocks(self, pieces: Iterator[bytes], *, complete: bool = True) -> Iterator[bytes]:
        """Whole lines, each ending in LF or CRLF. An incomplete last line can be left out."""
        rest = b""
        for count, piece in enumerate(self._recode(pieces)):
            piece = piece if count else piece.removeprefix(codecs.BOM_UTF8)
            # A final CR may be half of a CRLF.
            end = 1 + (piece.rfind(b"\n") if b"\n" in piece else piece.rfind(b"\r", 0, -1))
            if end:
                yield _without_lone_returns(b"".join([rest, memoryview(piece)[:end]]))
                rest = b""
            rest += piece[end:]
            if len(rest) > _LONGEST_LINE:
                raise BasisfitError(f"{self._label} has no line ends; is it a table?")
        if complete and (rest := rest.rstrip(b"\x1a\0")):
            yield _without_lone_returns(rest + b"\n")

    def _recode(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        decoder = None
        for piece in pieces:
            if self.encoding is None and not piece.isascii():
                self.encoding = self._detect(piece)
            if self.encoding is None or codecs.lookup(self.encoding).name == "utf-8":
                yield piece
                continue
            decoder = decoder or codecs.getincrementaldecoder(self.encoding)("replace")
            try:
                yield decoder.decode(piece).encode(errors="replace")
            except UnicodeError as error:
                raise BasisfitError(f"{self._label}: {error}; set {option('encoding')}") from None

    def _detect(self, piece: bytes) -> str:
        from charset_normalizer import from_bytes

        end = len(piece)
        while end > _SHORTEST_CUT and piece[end - 1] > 127:  # never end inside a character
            end -= 4
        matches = from_bytes(piece[:end], cp_isolation=_ENCODINGS, threshold=10.0)
        if not matches:
            raise BasisfitError(
                f"{self._label} is not text in UTF-8, UTF-16 or Windows-1252; if it is a table, "
                f"set {option('encoding')}"
            )
        return min((match.encoding for match in matches), key=_ENCODINGS.index)


def _without_lone_returns(block: bytes) -> bytes:
    if b"\r" not in block:
        return block
    codes = np.frombuffer(block, np.uint8)
    if block.endswith(b"\n") and not ((codes[:-1] == 13) & (codes[1:] != 10)).any():
        return block
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
