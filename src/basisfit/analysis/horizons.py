"""How good forecasts were, by how far ahead, beside those that repeat the last season."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from basisfit._types import Floats, Mask
from basisfit.bases.families.season import CALENDAR
from basisfit.fitting.backtesting import Forecasts, Replay

# Enough lines to show how the error grows, and few enough that each has some rows.
_BINS = 6
_YEAR, _YEAR_OF_WEEKS = 365.25, 364.0  # the second keeps the day of the week
# A horizon of 365 days is meant as a year.
_NEARLY = 0.99


class Horizons:
    """The scores of a `Replay`, and of the naive forecast of the same rows."""

    def __init__(self, replay: Replay) -> None:
        self.replay = replay
        self._times, groups = np.unique(replay.times, return_inverse=True)
        self._means = np.bincount(groups, replay.values) / np.bincount(groups)
        self._gap = float(np.median(np.diff(self._times)))

    @cached_property
    def lag(self) -> float:
        """Of the model's seasons, or else the calendar's: the longest that the horizon holds.

        Failing that it is the shortest, and with none it is 0.
        """
        replay = self.replay
        known = replay.forecasts.cutoffs[0] - self._times[0]
        calendar = [period for period in CALENDAR if replay.is_date and 2 * self._gap <= period]
        periods = replay.periods or [period for period in calendar if period < known]
        held = [period for period in periods if _NEARLY * period <= replay.horizon]
        period = max(held) if held else min(periods, default=0.0)
        keeps_weekdays = replay.is_date and period == _YEAR and self._gap <= 7
        return _YEAR_OF_WEEKS if keeps_weekdays else period

    @property
    def baseline(self) -> str:
        """What the naive forecast is."""
        if not self.lag:
            return "the last value"
        unit = " days" if self.replay.is_date else ""
        return f"the last season, of {self.lag:g}{unit.removesuffix('s' * (self.lag == 1))}"

    @cached_property
    def naive(self) -> Forecasts:
        """Its band takes each further season to add an error like those before the cutoff."""
        from scipy.special import ndtri

        replay, own, lag = self.replay, self.replay.forecasts, self.lag or self._gap
        mean, sd = np.empty((2, len(own.times)))
        for cutoff in np.unique(own.cutoffs):
            rows = own.cutoffs == cutoff
            known = np.searchsorted(self._times, own.times[rows].min())
            times, means = self._times[:known], self._means[:known]
            seasons = np.ceil((own.times[rows] - times[-1] - self._gap / 2) / lag).clip(1)
            mean[rows] = means[_nearest(times, own.times[rows] - seasons * lag)]
            if not self.lag:
                mean[rows] = means[-1]
            tried = (replay.times <= times[-1]) & (replay.times - lag > times[0] - self._gap / 2)
            earlier = _nearest(times, replay.times[tried] - lag)
            earlier = np.minimum(earlier, np.searchsorted(times, replay.times[tried]) - 1)
            sd[rows] = _rms(replay.values[tried] - means[earlier]) * np.sqrt(seasons)
        reach = ndtri((1 + replay.level) / 2) * sd
        return replace(own, mean=mean, lower=mean - reach, upper=mean + reach)

    def scores(self, rows: Mask | slice = slice(None)) -> dict[str, float]:
        """The number of these rows, and each forecast's RMS error and coverage on them."""
        found: dict[str, float] = {"rows": len(self.naive.times[rows])}
        for prefix, one in [("", self.replay.forecasts), ("naive_", self.naive)]:
            is_inside = (one.lower <= one.observed) & (one.observed <= one.upper)
            found[f"{prefix}rmse"] = _rms((one.observed - one.mean)[rows])
            shares = np.where(np.isnan(one.lower), np.nan, is_inside)[rows]
            found[f"{prefix}coverage"] = float(shares.mean())
        return found

    def by_horizon(self) -> dict[str, list[float]]:
        """`scores` of the rows up to each ``horizon``, and past the one before."""
        own, horizon = self.replay.forecasts, self.replay.horizon
        count = int(np.clip(round(horizon / self._gap), 1, _BINS))
        edges = horizon * np.arange(1, count + 1) / count
        edges = np.minimum(np.ceil(edges), horizon) if horizon >= _BINS else edges
        bins = np.searchsorted(edges[:-1] * (1 + 1e-9), own.times - own.cutoffs)
        lines = [{"horizon": edges[k], **self.scores(bins == k)} for k in np.unique(bins)]
        return {name: [line[name] for line in lines] for name in lines[0]}


def _nearest(times: Floats, wanted: Floats) -> np.ndarray:
    return np.searchsorted((times[1:] + times[:-1]) / 2, wanted)


def _rms(errors: Floats) -> float:
    return math.sqrt(np.mean(errors**2)) if len(errors) else math.nan
