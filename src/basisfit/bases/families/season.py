"""Smoothed patterns that repeat each year, week or day."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce

import numpy as np

from basisfit._errors import BasisfitError, Note
from basisfit._limits import MOST_FUNCTIONS
from basisfit._plain import storable
from basisfit._types import Floats, Integers, Mask
from basisfit.bases import options
from basisfit.bases.basis import Family
from basisfit.bases.families.fourier import FourierTerm
from basisfit.bases.families.trend import usual_spacing
from basisfit.bases.searched import is_searched
from basisfit.bases.term import OneInputTerm, PenaltyBlock, Term
from basisfit.formula.variable import Variable
from basisfit.formula.writer import WeightedSum, Writer
from basisfit.io.batch import Batch
from basisfit.rows.survey import Look, Ranges

CALENDAR = {365.25: "1y", 7.0: "7d", 1.0: "1d"}
# With fewer cycles than this, a season cannot be told from the trend.
_LEAST_CYCLES = 1.5
# Enough for a dip of ten days in a year, or a rush hour in a day.
_HARMONICS = 20
# The first harmonics give the shape and the rest the detail. Each lot has its own λ, and in it the
# prior sd of harmonic j falls as a power of j. Chosen by backtests.
_SHAPE_HARMONICS, _SHAPE_POWER, _DETAIL_POWER = 3, 1.5, 1.0


class Season(Family):
    """A pattern that repeats: cosines and sines, of which the higher are shrunk the more.

    Parameters
    ----------
    column : str, optional
        Dates or numbers. With none, a term for every input.
    period : float, str or a list of them, optional
        In the column's units; for dates, a duration such as ``"1y"`` or ``"7d"``. By default
        each of year, week and day that the rows go through one and a half times.
    harmonics : int, optional
        For each period. By default as many as the rows' spacing can show, up to 20.

    Examples
    --------
    >>> import basisfit as bf
    >>> rows = {"t": range(12), "y": [7.1, 8, 3, 2, 6.9, 8, 3.1, 2, 7, 8, 2.9, 2]}
    >>> bf.fit("y ~ season(t, 4)", rows).predict({"t": [12, 13]}).round(1)
    array([7., 8.])
    """

    keyword = "season"
    one_column_at_a_time = True
    how_to_specify = "period= and harmonics="

    def __init__(
        self,
        column: str | Variable | None = None,
        *periods: float | str,
        period: float | str | Sequence[float | str] | None = None,
        harmonics: int | None = None,
    ) -> None:
        super().__init__(*[column] * (column is not None))
        named = period if options.is_list(period) else [period] * (period is not None)
        given = [options.length("season", "period", one) for one in (*periods, *named)]  # type: ignore[misc]
        if is_searched(*given):
            raise BasisfitError(
                "season: the period must be known; to find one use fourier(x, period='auto')"
            )
        self.period = given[0] if len(given) == 1 else tuple(given) or None
        if harmonics is not None:
            harmonics = options.whole_number(
                "season", "harmonics", harmonics, 1, MOST_FUNCTIONS // 2
            )
        self.harmonics = harmonics

    @property
    def is_specified(self) -> bool:
        return self.period is not None and self.harmonics is not None

    def freeze(self, look: Look) -> Term:
        variable, cycles = self.variables[0], []
        gap = usual_spacing(look, variable)
        for period in self._periods(look):
            # Half as many as there are rows to a period, with room for months of unlike length.
            shown = min(math.floor(period / (2 * gap) + 0.25), _HARMONICS)
            if self.period is not None:
                shown = self.harmonics or shown or self._at_any_spacing(look, period)
            if shown:
                cycles.append(FourierTerm(variable, period, self.harmonics or shown))
                look.notes.extend(self._unseen_phases(look, cycles[-1]))
        if not cycles:
            message = (
                f"{self!r} adds nothing, as the rows are too far apart or cover too short a time "
                "to show a year, a week or a day; leave it out, or give it a period"
            )
            look.notes.append(Note("no-season", message))
        return SeasonTerm(variable, tuple(cycles), look.is_date(variable))

    def _periods(self, look: Look) -> list[float]:
        variable = self.variables[0]
        if self.period is not None:
            given = self.period if isinstance(self.period, tuple) else [self.period]
            return sorted({options.length_along("period", p, variable, look) for p in given})[::-1]
        if not look.is_date(variable):
            years, months = np.divmod(look.distinct_points([variable]), 100)
            if np.isin(years, range(1800, 2200)).all() and np.isin(months, range(1, 13)).all():
                raise BasisfitError(
                    f"{variable.label!r} seems to hold months written like 202401, which as "
                    "numbers jump at each new year; write them like 2024-01"
                )
            raise BasisfitError(
                f"{self!r} needs a period, since {variable.label!r} holds numbers and not dates; "
                f"write season({variable.formula}, 12) for a pattern that repeats every 12"
            )
        low, high = look.span(variable)
        return [period for period in CALENDAR if high - low >= _LEAST_CYCLES * period]

    def _at_any_spacing(self, look: Look, period: float) -> int:
        """Rows that are more than half a period apart can still fall at different phases."""
        return max(min(len(self._phase_gaps(look, period)) // 2, _SHAPE_HARMONICS), 1)

    def _phase_gaps(self, look: Look, period: float) -> Floats:
        phases = np.unique(np.round(look.distinct_points(self.variables)[:, 0] / period, 6) % 1)
        gaps = np.diff(phases, append=phases[0] + 1)
        return gaps[gaps > 1e-5]

    def _unseen_phases(self, look: Look, cycle: FourierTerm) -> list[Note]:
        gaps = self._phase_gaps(look, cycle.period)
        # Evenly spaced rows leave gaps of half the highest wave, which are no cause for a note.
        if gaps.max(initial=0) <= max(0.75 / cycle.harmonics, 0.05):
            return []
        name = _name(cycle.period, look.is_date(cycle.variable))
        message = (
            f"{self!r} has no rows in {gaps.max():.0%} of its period of {name}; predictions "
            "at those phases are a smooth guess, and are flagged as extrapolated"
        )
        return [Note("unseen-phase", message)]


def _name(period: float, is_date: bool) -> str:
    return CALENDAR.get(period, f"{period:g}d") if is_date else f"{period:g}"


@storable("season")
@dataclass(frozen=True)
class SeasonTerm(OneInputTerm):
    """The waves of some ``cycles``, longest first, less those that a shorter cycle has too."""

    variable: Variable
    cycles: tuple[FourierTerm, ...]
    is_date: bool = True
    keyword = "season"

    @cached_property
    def _kept(self) -> list[Integers]:
        """Which of its functions each cycle gives."""
        kept: list[Integers] = []
        for place, cycle in enumerate(self.cycles):
            later = np.concatenate([[], *(other.waves for other in self.cycles[place + 1 :])])
            is_repeat = np.isclose(cycle.waves[:, None], later, rtol=1e-12, atol=0).any(1)
            kept.append(np.flatnonzero(~is_repeat.repeat(2)))
        return kept

    @cached_property
    def seasons(self) -> dict[float, Integers]:
        ends = itertools.pairwise(itertools.accumulate(map(len, self._kept), initial=0))
        return {cycle.period: np.arange(*own) for cycle, own in zip(self.cycles, ends, strict=True)}

    def _joined(self, parts: Sequence[Floats], *leading: int) -> Floats:
        own = (part[..., kept] for part, kept in zip(parts, self._kept, strict=True))
        return np.concatenate([np.zeros((*leading, 0)), *own], axis=-1)

    @property
    def size(self) -> int:
        return sum(map(len, self._kept))

    @property
    def size_option(self) -> str:
        return f"harmonics={max((cycle.harmonics for cycle in self.cycles), default=0)}"

    @property
    def names(self) -> tuple[str, ...]:
        pairs = zip(self.cycles, self._kept, strict=True)
        return tuple(name for cycle, kept in pairs for name in np.take(cycle.names, kept).tolist())

    @property
    def periods(self) -> dict[Variable, float]:
        lengths = [cycle.period for cycle in self.cycles]
        repeats = all((lengths[0] / length).is_integer() for length in lengths)
        return {self.variable: lengths[0]} if lengths and repeats else {}

    @property
    def waves(self) -> Floats:
        return self._joined([cycle.waves.repeat(2) for cycle in self.cycles])[::2]

    def evaluate(self, batch: Batch) -> Floats:
        return self._joined([cycle.evaluate(batch) for cycle in self.cycles], batch.length)

    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        return self._joined([c.derivative(batch, variable) for c in self.cycles], batch.length)

    def integral(self, variable: Variable, start: Batch, end: Batch) -> tuple[Floats, Mask]:
        areas = [cycle.integral(variable, start, end)[0] for cycle in self.cycles]
        is_long = self.values(end) - self.values(start) > self.waves.min(initial=np.inf)
        return self._joined(areas, start.length), is_long

    def breakpoints(self, variable: Variable, ends: Batch) -> Floats:
        return np.array([0, self.waves.min()]) if self.periods else np.zeros(0)

    def written(self, out: Writer) -> WeightedSum:
        sums = []
        for cycle, kept, own in zip(self.cycles, self._kept, self.seasons.values(), strict=True):
            selection = np.zeros((cycle.size, self.size))
            selection[kept, own] = 1
            sums.append((cycle.written(out), partial(np.tensordot, selection, axes=1)))
        if not sums:
            return lambda _: out.exact(0.0)
        return lambda w: reduce(operator.add, (total(w.mapped(own)) for total, own in sums))

    def penalty_blocks(self) -> list[PenaltyBlock]:
        blocks, axes = [], np.eye(self.size)
        for cycle, kept, own in zip(self.cycles, self._kept, self.seasons.values(), strict=True):
            orders, name = kept // 2 + 1.0, _name(cycle.period, self.is_date)
            is_shape = orders <= _SHAPE_HARMONICS
            root = axes[own] * (orders ** np.where(is_shape, _SHAPE_POWER, _DETAIL_POWER))[:, None]
            blocks += [
                PenaltyBlock(root[rows], margin)
                for rows, margin in [(is_shape, name), (~is_shape, f"{name} detail")]
                if rows.any()
            ]
        return blocks

    def rounding(self, ranges: Ranges) -> Floats:
        return self._joined([cycle.rounding(ranges) for cycle in self.cycles])
