"""A bounded sample of rows that is the same however the rows are chunked.

Rows are sampled in short runs, so that neighbours can be compared. At thinning k, one run
is kept from each aligned group of 2^k: the winner of a knockout between the group's halves.
The winners at k + 1 are therefore among those at k, which is what lets samples merge.
"""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from basisfit._numerics.hashing import scramble
from basisfit._numerics.threads import blocks
from basisfit._types import Integers
from basisfit.io.batch import Labels
from basisfit.rows.rows import Chunk, Rows, concatenate

RUN = 8  # seven pairs of neighbours for every eight rows kept
_MOST_ROWS = 16_384  # shows a correlation of 0.03, and is fitted in milliseconds
_FEWEST_ROWS = 2_048  # five rows for each function of the largest basis that sizing tries
_MOST_CELLS = 1 << 19  # 4 MB, so that a wide sample is cheap to merge and to send
# Far coarser than the rounding in a change of units, and irrational so that no grid lies on edges.
_CELLS_ACROSS = np.pi * 2**20


@dataclass(frozen=True)
class Sample:
    """Copies of some rows, in order, with their positions among all usable rows."""

    rows: Rows
    positions: Integers
    thinning: int = 0

    @property
    def is_complete(self) -> bool:
        """Whether every row is here."""
        return self.thinning == 0

    @staticmethod
    def of(chunk: Chunk) -> Sample:
        """Sample one chunk."""
        start, length = chunk.start, len(chunk.rows)
        # The least that can be enough, as each whole group gives a run: 0 if all the rows fit.
        thinning = (length // (_capacity(chunk.rows) + 3 * RUN)).bit_length()
        if thinning == 0:
            own = np.arange(length)
        else:
            span = RUN << thinning
            groups = np.arange(start // span, (start + length) // span + 1)
            own = (_winners(groups, thinning)[:, None] * RUN + np.arange(RUN)).ravel() - start
            own = own[(own >= 0) & (own < length)]
        rows = chunk.rows.take(own)
        batch = rows.batch.standing_at(chunk.positions_of(own))
        return Sample(replace(rows, batch=batch), own + start, thinning)._bounded()

    def merge(self, later: Sample) -> Sample:
        """The sample of both stretches of rows."""
        thinning = max(self.thinning, later.thinning)
        parts = [self._thinned(thinning), later._thinned(thinning)]
        positions = np.concatenate([part.positions for part in parts])
        return Sample(concatenate([part.rows for part in parts]), positions, thinning)._bounded()

    def _bounded(self) -> Sample:
        sample = self
        while len(sample.rows) > _capacity(self.rows):
            sample = sample._thinned(sample.thinning + 1)
        return sample

    def _thinned(self, thinning: int) -> Sample:
        if thinning == self.thinning:
            return self
        runs = self.positions // RUN
        winners = _winners(runs >> thinning, thinning, down_to=self.thinning)
        kept = np.flatnonzero(winners == runs >> self.thinning)
        return Sample(self.rows.take(kept), self.positions[kept], thinning)


class DrawByValue:
    """The different rows whose levels and places in the ranges hash lowest, repeats counted."""

    def __init__(self, ranges: dict[str, tuple[float, float]]) -> None:
        self._keys = list(ranges)
        self._lows, highs = np.array(list(ranges.values())).T
        self._widths = np.where(highs > self._lows, highs - self._lows, 1)

    def of(self, chunk: Chunk) -> Rows:
        """Draw from one chunk."""
        rows = replace(chunk.rows, counts=chunk.rows.repeats)
        pieces = map(rows.take, blocks(len(rows), 8 * _capacity(rows)))
        return reduce(self.merge, pieces, rows.take(slice(0)))

    def merge(self, first: Rows, second: Rows) -> Rows:
        """Draw from both."""
        rows = concatenate([first, second])
        places = (rows.batch.matrix(self._keys) - self._lows) / self._widths
        places = np.nan_to_num(places, nan=-1)
        cells = (places * _CELLS_ACROSS).astype(np.int64) @ scramble(np.arange(len(self._keys)), 1)
        for name, column in rows.batch.loose.items():
            if isinstance(column, Labels):
                used, codes = np.unique(column.codes, return_inverse=True)
                texts = (ascii((name, column.levels[code])).encode() for code in used)
                cells += scramble(np.fromiter(map(zlib.crc32, texts), np.int64), 2)[codes]
        hashes = scramble(cells, 0) << 32 | scramble(cells, 1)
        _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
        kept = slice(_capacity(rows))
        counts = np.bincount(groups, rows.counts).astype(float)
        return replace(rows.take(firsts[kept]), counts=counts[kept])


def _capacity(rows: Rows) -> int:
    width = len(rows.batch.loose) + len(rows.batch.places)
    return max(min(_MOST_ROWS, _MOST_CELLS // max(width, 1)), _FEWEST_ROWS)


def _winners(groups: Integers, thinning: int, down_to: int = 0) -> Integers:
    for level in range(thinning, down_to, -1):
        groups = 2 * groups + (scramble(groups, level) & 1)
    return groups
