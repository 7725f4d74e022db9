"""Rows sorted by level into a temporary file, so that each level is read alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from basisfit._types import Integers
from basisfit.io.batch import Batch
from basisfit.rows.cleaning import COPIED_CELLS
from basisfit.rows.levels import LevelRows, OneLevel, joined
from basisfit.rows.source import Source
from basisfit.rows.spool import Tape


class _Piece(NamedTuple):
    """Some rows of a level: where they start in the file, and how many they are."""

    start: int
    length: int


class LevelSpool:
    """These columns of a source, from one reading, in memory that does not grow with its rows.

    Attributes
    ----------
    without_level
        As in `LevelRows`.
    """

    def __init__(self, source: Source, by: str, names: Sequence[str], tape: Tape) -> None:
        self._whole, self._tape, self._width = source, tape, len(names)
        self._pieces: dict[str, list[_Piece]] = {}
        self.without_level, before = (0, 0), 0
        columns = list(dict.fromkeys([*names, by]))
        for batch in _enlarged(source.batches(columns), columns):
            rows = LevelRows.split(batch, by, names, before)
            for level, span in rows.spans.items():
                start = tape.write((rows.of(level), before + rows.positions[span]))
                self._pieces.setdefault(level, []).append(_Piece(start, span.stop - span.start))
            (count, first), (more, row) = self.without_level, rows.without_level
            self.without_level = count + more, first if count else before + row
            before += batch.length

    def sources(self) -> Iterator[tuple[str, Source]]:
        """Each level, with its rows."""
        for level, pieces in self._pieces.items():
            yield level, _SpooledLevel(self._whole, self._tape, pieces, self._width)


class _SpooledLevel(OneLevel):
    def __init__(self, whole: Source, tape: Tape, pieces: list[_Piece], width: int) -> None:
        super().__init__(whole)
        self._tape, self._pieces = tape, pieces
        self.in_memory = sum(piece.length for piece in pieces) * width < COPIED_CELLS

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        return _enlarged((self._load(piece)[0] for piece in self._pieces), names)

    def locate(self, row: int) -> str:
        for piece in self._pieces:
            if row < piece.length:
                break
            row -= piece.length
        return self.whole.locate(int(self._load(piece)[1][row]))

    def _load(self, piece: _Piece) -> tuple[Batch, Integers]:
        return self._tape.read(piece.start)


def _enlarged(batches: Iterator[Batch], names: Sequence[str]) -> Iterator[Batch]:
    """Copies, joined until they are large, as each piece of each level has a fixed cost."""
    parts, length = [], 0
    for batch in batches:
        own = replace(batch, loose={name: batch[name] for name in names}, sheet=None, places={})
        parts.append(own.take(np.arange(batch.length)))
        if (length := length + batch.length) * len(names) >= COPIED_CELLS:
            yield joined(parts, names)
            parts, length = [], 0
    if parts:
        yield joined(parts, names)
