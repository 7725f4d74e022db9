"""Consecutive rows held in memory, in the one form that the rest of the library reads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

from basisfit._types import Floats, Integers


class Kind(StrEnum):
    """What a column holds."""

    NUMBER = "number"
    DATE = "date"
    TEXT = "text"


# The level of an empty cell, in a model that keeps such rows.
MISSING_LEVEL = "(missing)"


@dataclass(frozen=True)
class Labels:
    """A text column: row i holds ``levels[codes[i]]``, or nothing where the code is -1.

    Levels are distinct, but may be unused, and may differ from batch to batch.
    """

    codes: Integers
    levels: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Integers) -> Labels:
        return Labels(self.codes[rows], self.levels)

    def filled(self) -> Labels:
        """With `MISSING_LEVEL` where it holds nothing."""
        if self.codes.min(initial=0) >= 0:
            return self
        levels = self.levels + (MISSING_LEVEL,) * (MISSING_LEVEL not in self.levels)
        return Labels(np.where(self.codes < 0, levels.index(MISSING_LEVEL), self.codes), levels)


# Numbers are float64, dates are float64 days since 1970-01-01 UTC, and NaN is missing.
Column = Floats | Labels


@dataclass(frozen=True)
class Batch:
    """Named columns of one length. They may be views of the user's arrays: never write to them.

    Columns that arrive as one 2-D float64 array stay in ``sheet``, at the positions in
    ``places``, because reading such an array a column at a time is many times slower.
    """

    length: int
    loose: Mapping[str, Column]
    sheet: Floats | None = None
    places: Mapping[str, int] = field(default_factory=dict)
    cut_from: int = 0
    positions: Integers | None = None  # of each row in its source, where some were passed over

    @property
    def total(self) -> int:
        """The length of the batch that this is a slice of: the size of the whole job."""
        return max(self.length, self.cut_from)

    def __getitem__(self, name: str) -> Column:
        if self.sheet is not None and name in self.places:
            return self.sheet[:, self.places[name]]
        return self.loose[name]

    def take(self, rows: slice | Integers) -> Batch:
        """Select rows; a slice copies nothing."""
        length = len(range(self.length)[rows]) if isinstance(rows, slice) else len(rows)
        loose = {name: column[rows] for name, column in self.loose.items()}
        sheet = None if self.sheet is None else self.sheet[rows]
        positions = None if self.positions is None else self.positions[rows]
        cut_from = self.total * isinstance(rows, slice)
        return Batch(length, loose, sheet, self.places, cut_from, positions)

    def standing_at(self, positions: Integers | None) -> Batch:
        """The same rows, with their `positions`."""
        return Batch(self.length, self.loose, self.sheet, self.places, self.cut_from, positions)

    def matrix(self, names: Sequence[str]) -> Floats:
        """Numeric columns side by side: a view where they already lie so."""
        places: list[Any] = list(map(self.places.get, names))
        if self.sheet is not None and None not in places:
            if places and places == list(range(places[0], places[0] + len(places))):
                return self.sheet[:, places[0] : places[-1] + 1]
            return self.sheet[:, places]
        if len(names) == 1:
            return np.asarray(self[names[0]])[:, None]
        return np.array([self[name] for name in names]).reshape(len(names), self.length).T
