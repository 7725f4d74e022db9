"""`backtest`, and the table that it gives."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from basisfit._numerics.threads import single_threaded_blas
from basisfit.analysis.horizons import Horizons
from basisfit.api.fitting import Model, Sigma
from basisfit.bases.basis import Basis
from basisfit.fitting.backtesting import replay
from basisfit.fitting.method import Method
from basisfit.fitting.named_values import checked_bounds, checked_points, checked_start
from basisfit.fitting.request import as_formula, open_requests
from basisfit.formula.condition import parse_condition
from basisfit.io.batch import Kind
from basisfit.model.ahead import shown_time
from basisfit.model.predictive import probability
from basisfit.model.table import Table, as_array
from basisfit.noise import noise_family
from basisfit.report.plots.backtest import backtest_drawing
from basisfit.rows.subset import Subset
from basisfit.solvers.penalties import Penalty


class Backtest(Table):
    """The forecasts of `backtest`: ``cutoff``, the time, ``observed, mean, lower, upper``.

    It prints as `by_horizon`. Where a transform was undone, ``median`` stands for ``mean``.

    Attributes
    ----------
    scores : dict
        The columns of `by_horizon`, for all the forecasts together.
    notes : tuple of Note
        Those of the fits, the latest of each kind.

    Examples
    --------
    >>> import basisfit as bf
    >>> rows = {"t": range(8), "y": [0, 1.1, 1.9, 3, 4.1, 4.9, 6, 7]}
    >>> bf.backtest("y ~ t", rows, horizon=2, cutoffs=2)["cutoff"]
    array([3., 3., 5., 5.])
    """

    def __init__(self, horizons: Horizons) -> None:
        self._horizons, done = horizons, horizons.replay
        own, kind = done.forecasts, Kind.DATE if done.is_date else Kind.NUMBER
        results = {"observed": own.observed, "median" if done.original else "mean": own.mean}
        results |= {"lower": own.lower, "upper": own.upper}
        time = f"time_{done.time}" if done.time in ("cutoff", *results) else done.time
        times = {"cutoff": as_array(own.cutoffs, kind), time: as_array(own.times, kind)}
        super().__init__(times | results)
        self.scores, self.notes = horizons.scores(), done.notes

    def by_horizon(self) -> Table:
        """``horizon, rows, rmse, coverage``, and ``naive_rmse, naive_coverage`` beside them.

        A line is of the rows up to its horizon, in days for dates, and past the line above. The
        naive forecast repeats the last season before the cutoff, or with no season the last value.

        Examples
        --------
        >>> import basisfit as bf
        >>> rows = {"t": range(8), "y": [0, 1.1, 1.9, 3, 4.1, 4.9, 6, 7]}
        >>> bf.backtest("y ~ t", rows, horizon=2, cutoffs=1).by_horizon()["naive_rmse"]
        array([1.1, 2.1])
        """
        done, scores = self._horizons.replay, self.scores
        cutoffs = [shown_time(t, done.is_date) for t in np.unique(done.forecasts.cutoffs)]
        unit = "days ahead" if done.is_date else f"ahead in {done.time}"
        remarks = [
            f"forecasts {done.horizon:g} {unit}, from {len(cutoffs)} cutoff(s): "
            + " to ".join(dict.fromkeys([cutoffs[0], cutoffs[-1]])),
            f"in all: rmse {scores['rmse']:.4g} in {done.target}, and the {100 * done.level:g}% "
            f"band covers {scores['coverage']:.1%} of {scores['rows']:,} rows",
            f"naive, repeating {self._horizons.baseline}: rmse {scores['naive_rmse']:.4g}",
            *(f"note {note}" for note in self.notes),
        ]
        return Table(self._horizons.by_horizon(), remarks)

    def plot(self, ax: Any = None) -> Any:
        """Draw the forecasts over the series, and their error and coverage by horizon.

        Parameters
        ----------
        ax : three matplotlib Axes, optional
            By default those of a new figure. They are returned.

        Examples
        --------
        >>> import basisfit as bf
        >>> rows = {"t": range(8), "y": [0, 1.1, 1.9, 3, 4.1, 4.9, 6, 7]}
        >>> len(bf.backtest("y ~ t", rows, horizon=2, cutoffs=2).plot())
        3
        """
        return backtest_drawing(self._horizons).on(ax)

    def __repr__(self) -> str:
        return repr(self.by_horizon())

    def _repr_html_(self) -> str:
        return self.by_horizon()._repr_html_()


def backtest(
    model: Model,
    data: object,
    y: object = None,
    *,
    horizon: object = None,
    cutoffs: int | Sequence[Any] = 4,
    time: str | None = None,
    level: float = 0.95,
    original: bool = False,
    penalty: Penalty | Literal["auto"] | None = "auto",
    noise: str | Basis = "constant",
    sigma: Sigma = None,
    weights: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    where: str | None = None,
    start: Mapping[str, Any] | None = None,
    bounds: Mapping[str, Sequence[Any]] | None = None,
    through: Sequence[Mapping[str, Any]] | None = None,
) -> Backtest:
    """Fit the rows up to each cutoff, and forecast those of the next ``horizon``.

    Parameters
    ----------
    model, data, y, penalty, noise, sigma, weights, counts, where, start, bounds, through
        As for `fit`. The columns that the model uses are held in memory.
    horizon : str or float, optional
        A duration such as ``"365d"``, or a number in the time's units. By default an eighth of the
        rows' span, and for dates with several rows to a year at most 365 days.
    cutoffs : int or list
        The times themselves, or how many: one horizon apart, the last a horizon before the end.
    time : str, optional
        The column of times. By default that of the trend, or else the model's only date.
    level : float
        The probability that each band is meant to cover.
    original : bool
        Undo a transform of the target, so that errors compare with those of other models.

    Examples
    --------
    >>> import basisfit as bf
    >>> rows = {"t": range(8), "y": [0, 1.1, 1.9, 3, 4.1, 4.9, 6, 7]}
    >>> bf.backtest("y ~ t", rows, horizon=2, cutoffs=[5])["mean"].round(2)
    array([5.96, 6.95])
    """
    level = probability("level", level)
    named = checked_start(start), checked_bounds(bounds), checked_points(through)
    method = Method(penalty, noise_family(noise, sigma), *named)
    source, (request,) = open_requests(
        [as_formula(model, True, method.start, method.bounds)],
        data if where is None else Subset(data, parse_condition(where)),
        y,
        weights,
        counts,
        sigma=sigma,
        auxiliary=(*method.noise.columns, *filter(None, [time])),
    )
    with single_threaded_blas():
        done = replay(request, source, method, horizon, cutoffs, time, level, original)
    return Backtest(Horizons(done))
