"""From paths to blocks of UTF-8 lines."""

import codecs
import glob
import gzip
import io
import os
import re
import select
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from typing import IO, Any, NamedTuple

import numpy as np

from basisfit._errors import BasisfitError
from basisfit.io.file import File, option

BLOCK_BYTES = 2**23  # polars parses no faster in larger blocks, and a few are held at once
LONGEST_LINE = 2**24  # 20,000 numbers in full precision take a thirtieth of this
_ARRIVAL_BYTES = 2**21  # a live stream answers within some tens of milliseconds
_GZIP_RATIO = 8  # a high guess, so that a file taken to be small is small
_SHORTEST_CUT = 4096  # no piece this short ends inside a character: it is the whole text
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
            if not (parts := parquet_under(path)):
                example = os.path.join(path, "*.csv")
                raise BasisfitError(
                    f"{path} is a folder; name a file, or a glob such as '{example}'"
                )
            paths += parts
        elif path == "-" or os.path.exists(path):
            paths.append(path)
        elif "\0" not in path and (
            matches := sorted(filter(os.path.isfile, glob.glob(path, recursive=True)))
        ):
            paths += matches
        else:
            problem = "no file matches" if re.search(r"[*?\[]", path) else "there is no file"
            raise BasisfitError(f"{problem} {path[:300]!r}; check the path")
    return paths


def parquet_under(folder: str) -> list[str]:
    """The parts of a table that was saved as a folder, with part.2 before part.10."""
    found = glob.iglob(os.path.join("**", "*.parq*"), root_dir=folder, recursive=True)
    # Writers keep their logs and unfinished parts under names that begin with an underscore.
    kept = [
        os.path.join(folder, name)
        for name in found
        if not re.search(r"(^|[/\\])_[^=]*([/\\]|$)", name)
    ]
    return sorted(
        filter(os.path.isfile, kept), key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(20), p)
    )


class ByteRange(NamedTuple):
    """Bytes ``start`` to ``stop`` of a file, below ``lines`` lines."""

    start: int = 0
    stop: int = sys.maxsize
    lines: int = 0


class Storage:
    """The bytes of one file or pipe, unzipped. A live stream's are given as ``arrivals``.

    A pipe keeps its start, which is all that a peek sees. A pass over a file reads only ``part``.
    ``start`` tells the format, and ``size`` is roughly the number of bytes, or 0 for a pipe.
    """

    def __init__(
        self, path: str, encoding: str | None = None, arrivals: Iterator[bytes] | None = None
    ) -> None:
        self.repeatable, self.live = path != "-" and os.path.isfile(path), arrivals is not None
        self.path = os.path.abspath(path) if self.repeatable else path
        self.label = "standard input" if path == "-" else path
        self.decoder, self.part = Decoder(self.label, encoding), ByteRange()
        self.size, self.zipped, self.ended = 0, False, self.repeatable
        self.start = b""
        if self.repeatable:
            self.start = next(self._read(8, ByteRange()), b"")
            self.size = os.path.getsize(path) * (_GZIP_RATIO if self.zipped else 1)
        else:
            self._rest = arrivals or self._read(BLOCK_BYTES, ByteRange())
            while not (self.live or self.ended or len(self.start) >= 2 * BLOCK_BYTES):
                self.wait()

    @property
    def magic(self) -> bytes:
        return self.start[:8]

    def wait(self) -> None:
        """Add a pipe's next piece to its start."""
        piece = next(self._rest, b"")
        self.start, self.ended = self.start + piece, not piece

    def pieces(self, size: int | None = None, *, peek: bool = False) -> Iterator[bytes]:
        """The bytes, about ``size`` at a time."""
        size = size or BLOCK_BYTES
        if self.repeatable:
            return self._read(size, ByteRange() if peek else self.part)
        kept = (self.start[at : at + size] for at in range(0, len(self.start), size))
        return kept if peek else chain(kept, self._rest)

    def blocks(self, size: int | None = None, *, peek: bool = False) -> Iterator[bytes]:
        """The text, in blocks of whole UTF-8 lines."""
        return self.decoder.blocks(self.pieces(size, peek=peek), complete=self.ended or not peek)

    def _read(self, size: int, part: ByteRange) -> Iterator[bytes]:
        try:
            with ExitStack() as stack:
                stream: Any = (
                    _stdin() if self.path == "-" else stack.enter_context(open(self.path, "rb"))
                )
                self.zipped = stream.peek(2)[:2] == b"\x1f\x8b"
                if self.zipped:
                    stream = stack.enter_context(gzip.open(stream))
                at, extra = part.start, 0
                if at:  # only a plain file is read in parts
                    stream.seek(at)
                while True:
                    if size == BLOCK_BYTES and self.repeatable and not self.zipped:
                        # A piece that ends with a line reaches polars without being copied.
                        stream.seek(at + size)
                        extra = len(stream.readline(size))
                        stream.seek(at)
                    if not (piece := stream.read(min(size + extra, part.stop - at))):
                        return
                    at += len(piece)
                    yield piece
        except (EOFError, zlib.error, gzip.BadGzipFile):
            problem = "is a damaged or cut-off gzip file; fetch it again"
            raise BasisfitError(f"{self.label} {problem}") from None
        except OSError as error:
            raise BasisfitError(f"cannot read {self.label}: {error.strerror or error}") from None


def _stdin() -> IO[bytes]:
    stream: Any = getattr(sys.stdin, "buffer", None)
    if stream is None:
        return io.BufferedReader(io.BytesIO(sys.stdin.read().encode() if sys.stdin else b""))
    return stream if hasattr(stream, "peek") else io.BufferedReader(io.BytesIO(stream.read()))


def arriving(descriptor: int) -> Iterator[bytes]:
    """Wait for some bytes, and take with them whatever else is there already."""
    try:
        while piece := os.read(descriptor, _ARRIVAL_BYTES):
            # Windows cannot poll a pipe.
            while len(piece) < _ARRIVAL_BYTES and os.name == "posix" and _is_ready(descriptor):
                if not (more := os.read(descriptor, _ARRIVAL_BYTES)):
                    yield piece
                    return
                piece += more
            yield piece
    except OSError as error:
        raise BasisfitError(f"cannot read standard input: {error.strerror}") from None


def _is_ready(descriptor: int) -> bool:
    return bool(select.select([descriptor], [], [], 0)[0])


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
            if end := 1 + piece.rfind(b"\n") or 1 + piece.rfind(b"\r", 0, -1):
                lines = b"".join([rest, memoryview(piece)[:end]]) if rest else piece[:end]
                yield _without_lone_returns(lines)
                rest = b""
            rest += piece[end:]
            if len(rest) > LONGEST_LINE:
                raise BasisfitError(
                    f"{self._label} has a line of over {LONGEST_LINE >> 20} MB; if it is a table, "
                    "save it without the column that holds such long cells"
                )
        if complete and (rest := rest.rstrip(b"\x1a\0")):
            yield _without_lone_returns(rest + b"\n")

    def _recode(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            if self.encoding is None and not piece.isascii():
                self.encoding = self._detect(piece)
            if self.encoding is None or codecs.lookup(self.encoding).name == "utf-8":
                yield piece
                continue
            try:
                for text in codecs.iterdecode(chain([piece], pieces), self.encoding, "replace"):
                    yield text.encode(errors="replace")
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
