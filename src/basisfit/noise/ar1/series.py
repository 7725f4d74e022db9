"""Rows in order of time, each beside the one before it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from basisfit._errors import BasisfitError, listing
from basisfit._numerics.threads import blocks
from basisfit._types import Floats
from basisfit.bases.design import Design, block_length
from basisfit.io.batch import Kind
from basisfit.model.schema import Schema
from basisfit.rows.dataset import Dataset
from basisfit.rows.rows import Rows, concatenate
from basisfit.rows.survey import Look
from basisfit.summary.householder import fill_block

# 64 MB of float64. A larger file is not brought into memory to be sorted.
_MOST_SORTED_CELLS = 1 << 23


@dataclass(frozen=True)
class Pairs:
    """√w · [1 | Φ − shift | t − shift] for some rows, and for the row before each.

    The first row of all has an infinite gap.
    """

    rows: Rows
    gaps: Floats
    current: Floats
    previous: Floats


def time_column(schema: Schema, named: str | None) -> str | None:
    """The column named, or else the only date or the only number; None for the rows' order."""
    numeric = [name for name in schema.input_columns if schema.kinds[name] is not Kind.TEXT]
    if named is not None and named not in numeric:
        raise BasisfitError(
            f"noise='ar1' needs its time {named!r} to be a numeric or date input of the model "
            f"(those are {listing(numeric) or 'none'}); add it to the formula, or write 'ar1()' "
            "for the order of the rows"
        )
    dates = [name for name in numeric if schema.kinds[name] is Kind.DATE]
    if named is None and len(dates) > 1:
        raise BasisfitError(
            f"noise='ar1' cannot tell which of {listing(dates)} is the time; name it, as in "
            f"'ar1({dates[0]})'"
        )
    candidates = [named] if named else schema.time_columns
    return candidates[0] if len(candidates) == 1 else None


class Series:
    """A dataset in order of time. Rows are sorted where they fit in memory, and else checked.

    Attributes
    ----------
    step
        The median gap between neighbours.
    """

    def __init__(self, dataset: Dataset, look: Look, time: str | None) -> None:
        self._dataset, self._time, self.step = dataset, time, 1.0
        if time is None:
            return
        sample = look.survey.sample
        small = look.survey.length * (len(look.kinds) + 2) <= _MOST_SORTED_CELLS
        if dataset.in_memory or small:
            parts = [sample.rows] if sample.is_complete else [c.rows for c in dataset.chunks()]
            rows = concatenate([part for part in parts if len(part)])
            times = np.asarray(rows.batch[time])
            if (np.diff(times) < 0).any():
                rows = rows.take(np.argsort(times))
            self._dataset, gaps = Dataset.of(rows), np.diff(np.asarray(rows.batch[time]))
        else:
            gaps = np.diff(np.asarray(sample.rows.batch[time]))[np.diff(sample.positions) == 1]
        self._require_order(gaps)
        self.step = float(np.median(np.abs(gaps)))

    def pairs(self, design: Design, shift: Floats) -> Iterator[Pairs]:
        """One pass, in blocks."""
        width = 1 + len(shift)
        last_row, last_time, last_gap = np.zeros(width), np.zeros(0), np.zeros(0)
        for rows, times in self._timed(max(block_length(width), 8 * width)):
            current = np.empty((len(rows), width), order="F")
            fill_block(design, rows, shift, current)
            current *= rows.root_weights[:, None]
            gaps = np.diff(np.r_[last_time, times])
            self._require_order(np.r_[last_gap, gaps])
            steps = np.r_[[np.inf] * (1 - len(last_time)), np.abs(gaps) / self.step]
            yield Pairs(rows, steps, current, np.vstack([last_row, current[:-1]]))
            last_row, last_time, last_gap = current[-1], times[-1:], np.r_[last_gap, gaps][-1:]

    def _timed(self, length: int) -> Iterator[tuple[Rows, Floats]]:
        offered = 0
        for chunk in self._dataset.chunks():
            if self._time is not None:
                times = np.asarray(chunk.rows.batch[self._time])
            else:  # a row that was left out still takes its turn
                kept = np.arange(chunk.offered) if chunk.kept is None else chunk.kept
                times, offered = kept + float(offered), offered + chunk.offered
            for piece in blocks(len(chunk.rows), length):
                yield chunk.rows.take(piece), times[piece]

    def _require_order(self, gaps: Floats) -> None:
        """The process looks the same backward, so descending times will do."""
        if (gaps == 0).any():
            raise BasisfitError(
                f"noise='ar1' needs one row at each time, but values of {self._time!r} repeat; "
                "average the rows that share a time, fit each series on its own, or write "
                "'ar1()' if the order of the rows is the time"
            )
        if (gaps < 0).any() and (gaps > 0).any():
            raise BasisfitError(
                f"noise='ar1' needs the rows in order of {self._time!r}, and they are too many to "
                "sort here; sort the data by that column"
            )
