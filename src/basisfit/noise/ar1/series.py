"""Rows in order of time within their groups, each after the one that it depends on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._numerics.threads import blocks
from basisfit._types import Floats, Integers
from basisfit.io.batch import Labels
from basisfit.rows.dataset import Dataset
from basisfit.rows.rows import Chunk, Rows, concatenate
from basisfit.rows.sample import Sample
from basisfit.rows.survey import Look

# 64 MB of float64. A larger file is not brought into memory to be sorted.
_MOST_SORTED_CELLS = 1 << 23
# A discount below this marks an outlier: 2 to 3 scales out. Distrusting ordinary rows too would
# bias ρ beside a random term, which counts on all of its group's rows.
_OUTLYING = 0.5
_TURN = "\0turn"


def carried(rho: float, steps: Floats) -> tuple[Floats, Floats]:
    """The correlation φ = ρ^steps across each gap, and the share 1 − φ² that is new noise."""
    with np.errstate(divide="ignore"):
        decay = steps * np.log(abs(rho))
    flips = (rho < 0) & (np.round(np.minimum(steps, 1e15)) % 2 == 1)
    return np.where(flips, -1, 1) * np.exp(decay), -np.expm1(2 * decay)


@dataclass(frozen=True, kw_only=True)
class Steps(Rows):
    """Rows whose √w · ε has the correlation ρ^gap with that of the row above.

    A series starts with an infinite gap. A count repeats a row's step from the one before, so a
    row of count 0 is there only to be stepped from. ``discounts`` weight the steps themselves.
    """

    gaps: Floats
    discounts: Floats
    rho: float = 0.0

    @staticmethod
    def of(rows: Rows, gaps: Floats) -> Steps:
        """With no correlation yet."""
        parts = rows.batch, rows.targets, rows.weights, rows.repeats
        return Steps(*parts, gaps=gaps, discounts=np.ones(len(rows)))

    @cached_property
    def _carried(self) -> tuple[Floats, Floats]:
        correlations, fresh = carried(self.rho, self.gaps)
        return correlations, self.discounts / fresh

    @property
    def log_weight(self) -> float:
        return super().log_weight + float(self.repeats @ np.log(self._carried[1]))

    def whitened(self, values: Floats) -> Floats:
        """(rowᵢ − φ · rowᵢ₋₁)/√(1 − φ²), of the weighted rows."""
        return values * (self.root_weights * np.sqrt(self._carried[1]))[:, None] - self.inherited(
            values
        )

    def discounted(self, factors: Floats) -> Steps:
        return replace(self, discounts=self.discounts * factors)

    @property
    def trusted(self) -> Steps:
        """With the step after an outlier counted less: the series snaps back, whatever ρ is."""
        trust = np.where(
            np.isinf(self.gaps), 1, np.minimum(np.roll(self.discounts, 1) / _OUTLYING, 1) ** 2
        )
        return replace(self, counts=self.repeats * trust)

    def inherited(self, values: Floats) -> Floats:
        """What `whitened` takes off each row for the one above it."""
        correlations, precisions = self._carried
        above = np.arange(-1, len(self) - 1)
        return (
            values[above] * (self.root_weights[above] * correlations * np.sqrt(precisions))[:, None]
        )

    def pieces(self, length: int) -> Iterator[Steps]:
        """A block at a time, each but the first led by the last row of the one before."""
        for piece in blocks(len(self), length):
            own = slice(max(piece.start - 1, 0), piece.stop)
            steps = Steps.of(self.take(own), self.gaps[own]).discounted(self.discounts[own])
            is_new = np.arange(own.start, own.start + len(steps)) >= piece.start
            yield replace(steps, counts=steps.repeats * is_new, rho=self.rho)


def _groups(rows: Rows, within: str | None) -> Floats | Integers:
    if within is None:
        return np.zeros(len(rows))
    return column.codes if isinstance(column := rows.batch[within], Labels) else column


def _gaps(times: Floats, groups: Floats | Integers) -> Floats:
    gaps = np.diff(times, prepend=-np.inf)
    gaps[1:][groups[1:] != groups[:-1]] = np.inf
    return gaps


def sampled_steps(
    sample: Sample, time: str | None, within: str | None, step: float
) -> tuple[Steps, Integers]:
    """A sample as series, and the order that makes it so.

    The process is Markov, so the last sampled row is all that matters however far back it lies.
    """
    times = np.asarray(sample.positions if time is None else sample.rows.batch[time], float)
    order = np.lexsort((times, groups := _groups(sample.rows, within)))
    by_turns = within is not None and time is None and sample.is_complete
    gaps = _gaps(np.arange(float(len(order))) if by_turns else times[order], groups[order])
    return Steps.of(sample.rows.take(order), np.where(gaps > 0, gaps / step, np.nan)), order


class Series(Dataset):
    """A dataset as `Steps`. Rows are sorted where they fit in memory, and else checked.

    Groups may be interleaved. ``step`` is the median gap, of the first chunk if there are several.
    """

    def __init__(self, dataset: Dataset, look: Look, time: str | None, within: str | None) -> None:
        self.time, self.within, self.step, self._unpaired = time, within, 1.0, dataset
        small = look.survey.length * (len(look.kinds) + 2) <= _MOST_SORTED_CELLS
        self.in_memory = dataset.in_memory or small
        if self.in_memory and (time or within):
            sample = look.survey.sample
            parts = [sample.rows] if sample.is_complete else [c.rows for c in dataset.chunks()]
            rows = concatenate([part for part in parts if len(part)])
            if time and (np.diff(times := np.asarray(rows.batch[time])) < 0).any():
                rows = rows.take(np.argsort(times))
            self._unpaired = Dataset.of(rows)
        self._held = list(self._paired()) if self.in_memory else None
        finite = (steps.gaps[np.isfinite(steps.gaps)] for steps in self.steps())
        if (gaps := next(filter(len, finite), None)) is None:
            raise BasisfitError(
                f"noise='ar1' needs groups of several rows, but each row has its own {within!r}; "
                "name the column that tells the series apart"
            )
        self.step = float(np.median(gaps)) if time else 1.0

    def steps(self) -> Iterator[Steps]:
        """One pass."""
        return (replace(one, gaps=one.gaps / self.step) for one in self._held or self._paired())

    def chunks(self) -> Iterator[Chunk]:
        return (Chunk(steps, len(steps)) for steps in self.steps())

    def _paired(self) -> Iterator[Steps]:
        last: list[Rows] = []  # of each series so far
        offered, directions = 0.0, set()
        for chunk in self._unpaired.chunks():
            # Without groups or a time, a row that was left out still takes its turn.
            turns = offered + (np.arange(chunk.offered) if chunk.kept is None else chunk.kept)
            rows, offered = chunk.rows, offered + chunk.offered
            if not len(rows):
                continue
            batch = replace(rows.batch, loose={**rows.batch.loose, _TURN: turns.astype(float)})
            rows = concatenate([*last, replace(rows, batch=batch, counts=rows.repeats)])
            if self.within:
                rows = rows.take(np.argsort(_groups(rows, self.within), kind="stable"))
            times = np.asarray(rows.batch[self.time or _TURN])
            if self.within and not self.time:
                times = np.arange(float(len(rows)))
            gaps = _gaps(times, _groups(rows, self.within))
            signs = np.sign(gaps[np.isfinite(gaps)])
            directions |= {sign for sign in (-1, 0, 1) if (signs == sign).any()}
            self._require_order(directions)
            ends = rows.take(np.flatnonzero(np.isinf(np.roll(gaps, -1))))
            last = [replace(ends, counts=np.zeros(len(ends)))]
            yield Steps.of(rows, np.abs(gaps))

    def _require_order(self, directions: set[int]) -> None:
        """The process looks the same backward, so descending times will do."""
        if 0 in directions:
            place = f" within {self.within!r}" if self.within else ""
            raise BasisfitError(
                f"noise='ar1' needs one row at each time, but values of {self.time!r} repeat"
                f"{place}; name the column that tells the series apart, as in 'ar1({self.time}, "
                "within=site)', average the rows that share a time, or write 'ar1()' if the order "
                "of the rows is the time"
            )
        if len(directions) > 1:
            raise BasisfitError(
                f"noise='ar1' needs the rows in order of {self.time!r}, and they are too many to "
                "sort here; sort the data by that column"
            )
