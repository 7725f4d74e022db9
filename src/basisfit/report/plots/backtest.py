"""A backtest: the forecasts over the series, and their error and coverage by horizon."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from basisfit.analysis.horizons import Horizons
from basisfit.fitting.backtesting import Replay
from basisfit.report.plots import marks
from basisfit.report.plots.canvas import Drawing
from basisfit.report.plots.scene import Input

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def backtest_drawing(horizons: Horizons) -> Drawing:
    """Three panels abreast."""
    scores = [partial(panel, horizons) for panel in (_errors, _coverage)]
    return Drawing([partial(_forecasts, horizons.replay), *scores])


def _forecasts(replay: Replay, ax: Axes) -> None:
    own = replay.forecasts
    axis = Input(
        replay.time, own.cutoffs[0] - replay.horizon, own.times.max(), None, replay.is_date
    )
    shown = (replay.times >= axis.low) & (replay.times <= axis.high)
    marks.dots(ax, marks.coordinates(axis, replay.times[shown]), replay.values[shown])
    for cutoff in np.unique(own.cutoffs):
        rows = own.cutoffs == cutoff
        x = marks.coordinates(axis, own.times[rows])
        band = ax.fill_between(x, own.lower[rows], own.upper[rows], color=marks.CURVE, alpha=0.2)
        band.set_linewidth(0)
        (line,) = ax.plot(x, own.mean[rows], color=marks.CURVE, linewidth=1)
        at = marks.coordinates(axis, np.array([cutoff]))[0]
        rule = ax.axvline(at, color=marks.FAINT, linewidth=0.8, linestyle=":")
    marks.scale(ax, axis)
    marks.label(ax, replay.time, replay.target)
    marks.legend(
        ax, [(line, "forecast"), (band, f"{100 * replay.level:g}% band"), (rule, "cutoff")]
    )


def _errors(horizons: Horizons, ax: Axes) -> None:
    _both(horizons, ax, "rmse", f"RMS error in {horizons.replay.target}")
    ax.set_ylim(0, 1.1 * ax.dataLim.y1 or 1)


def _coverage(horizons: Horizons, ax: Axes) -> None:
    _both(horizons, ax, "coverage", "share of rows inside the band")
    ax.axhline(horizons.replay.level, color=marks.FAINT, linewidth=0.8, linestyle="--")
    ax.set_ylim(0, 1.03)


def _both(horizons: Horizons, ax: Axes, score: str, label: str) -> None:
    table, entries = horizons.by_horizon(), []
    for key, colour, name in [
        (score, marks.CURVE, "the model"),
        (f"naive_{score}", marks.ACCENT, horizons.baseline),
    ]:
        (line,) = ax.plot(table["horizon"], table[key], color=colour, marker="o", markersize=4)
        entries.append((line, name))
    ax.set_xlim(left=0)
    marks.label(
        ax, "days ahead" if horizons.replay.is_date else f"{horizons.replay.time} ahead", label
    )
    marks.legend(ax, entries)
