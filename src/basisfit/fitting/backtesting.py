"""Forecasts of rows that are known, each from a fit of only the rows before some cutoff."""

import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError, Note, listing
from basisfit._types import Floats
from basisfit.bases import options
from basisfit.fitting.method import Method
from basisfit.fitting.pipeline import fit_request
from basisfit.fitting.request import Request
from basisfit.io.batch import Kind
from basisfit.io.dates import SECONDS_PER_DAY
from basisfit.model.ahead import Cautions, shown_time, stretch
from basisfit.model.prediction import predictive
from basisfit.model.state import State
from basisfit.rows.computed import plus_offsets
from basisfit.rows.dataset import SourceDataset
from basisfit.rows.levels import LevelRows, LevelSource, gathered
from basisfit.rows.rows import Rows, concatenate
from basisfit.rows.source import Source

# Fewer leave a straight line nothing to estimate the noise from.
_FEWEST_TIMES = 4
# In horizons. A row this near a cutoff is at it, but for the rounding of dates.
_ROUNDING = 1e-9
_YEAR = 365.0  # in whole days, so that a cutoff keeps its time of day


@dataclass(frozen=True, eq=False)
class Forecasts:
    """One entry for each row that was forecast, from each cutoff that reaches it."""

    cutoffs: Floats
    times: Floats
    observed: Floats
    mean: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True, eq=False)
class Replay:
    """A model's forecasts, and the whole series in order of time.

    ``periods`` are those of the model's seasons, and ``original`` says that a transform of the
    target has been undone.
    """

    time: str
    is_date: bool
    target: str
    original: bool
    horizon: float
    level: float
    times: Floats
    values: Floats
    forecasts: Forecasts
    periods: tuple[float, ...]
    notes: tuple[Note, ...]


def replay(
    request: Request,
    source: Source,
    method: Method,
    horizon: object,
    cutoffs: object,
    time: str | None,
    level: float,
    original: bool,
) -> Replay:
    """Fit afresh at each cutoff, so that no choice of knots or λ sees a later row."""
    schema, time = request.schema, _time_column(request, time)
    if len(schema.targets) > 1:
        raise BasisfitError("a backtest is of one target; give each its own")
    if source.kind(time) is Kind.TEXT:
        raise BasisfitError(f"column {time!r} holds text; the time must be dates or numbers")
    is_date, target = source.kind(time) is Kind.DATE, schema.targets[0]
    original = original and target.is_computed
    rows, known = _in_order(request, source, time)
    times = np.asarray(rows.batch[time])
    if horizon is None:
        horizon = _usual_horizon(times, is_date)
    reach = stretch("horizon", horizon, time, is_date)
    values = plus_offsets(known.targets, known.batch, schema.offsets)[:, 0]

    parts, notes = [], dict[str, Note]()
    for cutoff in _cutoffs(cutoffs, times, reach, is_date):
        start, stop = np.searchsorted(times, cutoff + reach * np.array([_ROUNDING, 1 + _ROUNDING]))
        split = replace(rows, spans={"before": slice(start), "after": slice(start, stop)})
        before, after = (LevelSource(source, split, span) for span in split.spans)
        try:
            state = fit_request(request, before, method).state
            cautions = Cautions(state, time)
            chunks = list(map(cautions.see, state.schema.open_inputs(after).chunks()))
            if not chunks or start == stop:
                raise BasisfitError("no row follows within the horizon; choose other cutoffs")
            found = predictive(state, chunks)
            lower, upper = found.interval(level, original=original)
        except BasisfitError as error:
            raise BasisfitError(f"at the cutoff {shown_time(cutoff, is_date)}, {error}") from None
        mean = found.quantile(0.5, original=True) if original else found.mean
        if original:
            values = np.asarray(rows.batch[schema.target_columns[0]])
        own = [times[start:stop], values[start:stop], *map(np.ravel, (mean, lower, upper))]
        parts.append([np.full(stop - start, cutoff), *own])
        notes |= {note.code: note for note in (*cautions.notes, *state.all_notes)}
    if left_out := rows.offered - len(times):
        notes["missing"] = Note("missing", f"{left_out:,} incomplete row(s) were left out")
    return Replay(
        time,
        is_date,
        schema.target_columns[0] if original else target.label,
        original,
        reach,
        level,
        times,
        values,
        Forecasts(*np.hstack(parts)),
        _periods(state, time),
        tuple(dict.fromkeys([*source.notes, *notes.values()])),
    )


def _time_column(request: Request, time: str | None) -> str:
    trends = {f.variables[0].column for factors in request.plan for f in factors if f.forecasts}
    candidates = [time] if time else sorted(trends) or request.schema.time_columns
    if len(candidates) != 1:
        among = f" (it could be {listing(candidates)})" * bool(candidates)
        raise BasisfitError(f"the model does not show which column is the time{among}; give time")
    return candidates[0]


def _in_order(request: Request, source: Source, time: str) -> tuple[LevelRows, Rows]:
    """The usable rows in order of time: as they were read, and as a fit would see them."""
    roles = request.schema.roles
    batch = gathered(source, list(dict.fromkeys([*roles.columns, time])))
    every = LevelRows(batch, {"": slice(None)}, np.arange(batch.length), batch.length)
    chunks = list(SourceDataset(LevelSource(source, every, ""), roles).chunks())
    usable = [chunk.spread(np.ones(len(chunk.rows), dtype=bool), False) for chunk in chunks]
    places = np.flatnonzero(np.concatenate([[], *usable]))
    times = np.asarray(batch[time])[places]
    order = np.argsort(times, kind="stable")[: np.isfinite(times).sum()]
    if not len(order):
        raise BasisfitError("there is no complete row to test on; look for an empty column")
    rows = LevelRows(batch.take(places[order]), {}, places[order], batch.length)
    return rows, concatenate([chunk.rows for chunk in chunks]).take(order)


def _cutoffs(given: Any, times: Floats, horizon: float, is_date: bool) -> Floats:
    """A count gives cutoffs one horizon apart, of which the last forecasts to the last row."""
    if isinstance(given, numbers.Real):
        count = options.whole_number("backtest", "cutoffs", given, 1)
        cutoffs = times[-1] - horizon * np.arange(count, 0, -1)
    else:
        listed = given if options.is_list(given) else [given]
        cutoffs = np.unique(options.positions("backtest", "cutoffs", listed))
    if not len(cutoffs):
        raise BasisfitError("cutoffs is empty; give a count, or at least one time")
    if len(np.unique(times[times <= cutoffs[0]])) < _FEWEST_TIMES:
        first, last, cutoff = (shown_time(t, is_date) for t in (*times[[0, -1]], cutoffs[0]))
        raise BasisfitError(
            f"the cutoff {cutoff} leaves too little to fit, as the rows run from {first} to "
            f"{last}; shorten the horizon, or give fewer or later cutoffs"
        )
    return cutoffs


def _usual_horizon(times: Floats, is_date: bool) -> float:
    """An eighth of the span in whole steps, so four cutoffs test the later half; a year at most."""
    gaps = np.diff(np.unique(times))
    gap = float(np.median(gaps)) if len(gaps) else 1.0
    horizon = float(f"{gap * max((times[-1] - times[0]) / 8 // gap, 1):.12g}")
    if is_date:  # in whole days, or else seconds
        horizon = horizon // 1 or round(horizon * SECONDS_PER_DAY) / SECONDS_PER_DAY or horizon
    return min(horizon, _YEAR) if is_date and 2 * gap < _YEAR else horizon


def _periods(state: State, time: str) -> tuple[float, ...]:
    found: set[float] = set()
    for term in state.design.factors:
        if [variable.key for variable in term.variables] == [time]:
            found |= {*term.periods.values(), *term.seasons}
    return tuple(sorted(found))
