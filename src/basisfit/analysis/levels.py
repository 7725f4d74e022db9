"""The answers of many levels' fits, in one table."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from basisfit._errors import BasisfitError, listing
from basisfit._types import Floats, Integers
from basisfit.analysis import inference
from basisfit.analysis.inference.tables import weight_columns
from basisfit.analysis.inversion import calibration
from basisfit.analysis.inversion.readings import Readings
from basisfit.io.batch import Batch, Kind, Labels
from basisfit.io.labels import label_numbers
from basisfit.model import prediction, statistics
from basisfit.model.levels import LevelStates, StateStack
from basisfit.model.predictive import probability
from basisfit.model.state import State
from basisfit.model.table import Table, as_array
from basisfit.rows.levels import LevelRows, LevelSource, grouped
from basisfit.rows.opening import open_source
from basisfit.rows.source import Source

Columns = Mapping[str, np.ndarray]


def coefficients(states: LevelStates, level: float) -> Table:
    """Each level's `coefficients`, one after another."""
    tables = {name: inference.coefficients(state, level) for name, state in states.alone.items()}
    parts = [_labelled(states.by, name, table) for name, table in tables.items()]
    if (stack := states.stack) is not None:
        coef, stderr, _ = _solved(stack)
        names = np.array(stack.digests.design.names, dtype=object)
        is_known = stack.template.noise.known_variance is not None
        freedom = np.repeat(np.where(is_known, np.inf, stack.residual_df), len(names))
        columns = weight_columns(
            np.tile(names, len(coef)),
            coef.ravel(),
            stderr.ravel(),
            freedom,
            probability("level", level),
        )
        parts.append(_labelled(states.by, np.repeat(_text(stack.levels), len(names)), columns))
    return _in_order(states, parts, [r for table in tables.values() for r in table.remarks])


def overview(states: LevelStates) -> Table:
    """A row for each level: n, σ, and the weights with their errors, or the edf of a smooth fit."""
    parts = [_labelled(states.by, name, _overview(state)) for name, state in states.alone.items()]
    if (stack := states.stack) is not None:
        coef, stderr, sigma = _solved(stack)
        digests, columns = stack.digests, {"n": stack.digests.count, "sigma": sigma}
        if (variance := stack.template.noise.known_variance) is not None:
            columns["sigma"] = sigma * np.exp(-digests.log_weight / digests.count / 2)
            columns["chi2"] = digests.rss / variance
        columns |= _side_by_side(digests.design.names, coef.T, stderr.T)
        parts.append(_labelled(states.by, _text(stack.levels), columns))
    return _in_order(states, parts, [])


def of_each(states: LevelStates, ask: Callable[[State], Table]) -> Table:
    """Each level's answer, one after another."""
    tables = {level: ask(states.state(level)) for level in states.levels}
    parts = [_labelled(states.by, level, table) for level, table in tables.items()]
    return _in_order(states, parts, [r for table in tables.values() for r in table.remarks])


def open_levels(
    states: LevelStates,
    data: object,
    names: Sequence[str],
    extra: Mapping[str, object] | None = None,
) -> tuple[Source, LevelRows]:
    """These columns of further rows, by level. A level that no fit was tried for is refused."""
    wanted = {name: states.schema.kinds.get(name) for name in names} | {states.by: Kind.TEXT}
    source = open_source(data, wanted, extra=extra, fitted=states.schema.columns)
    rows = LevelRows.read(source, states.by, names)
    _require_known(states, list(rows.spans))
    return source, rows


def means(states: LevelStates, data: object, original: bool) -> Floats:
    """Each row's prediction by its level's fit; NaN where it has none."""
    source, rows = open_levels(states, data, states.schema.input_columns)
    found = np.full((rows.offered, len(states.schema.targets)), np.nan)
    for state, own in _fitted(states, source, rows):
        values = prediction.mean(state, state.schema.open_inputs(own).chunks(), original)
        found[own.positions] = values.reshape(len(values), -1)
    return found if states.schema.matrix else found[:, 0]


def predictions(states: LevelStates, data: object, level: float, original: bool) -> Table:
    """The table of ``basisfit predict``, after a column of levels."""
    schema = states.schema
    source, rows = open_levels(states, data, [states.by, *schema.input_columns])
    given = {n: as_array(c, schema.kinds.get(n, Kind.NUMBER)) for n, c in rows.batch.loose.items()}
    columns = _scattered({}, rows.offered, rows.positions, given)
    for state, own in _fitted(states, source, rows):
        found = prediction.predictive(state, state.schema.open_inputs(own).chunks())
        results = found._beside(dict.fromkeys(given), level, original)
        _scattered(
            columns, rows.offered, own.positions, {n: results[n] for n in results if n not in given}
        )
    return Table(columns, _about_failed(states, list(rows.spans)))


def calibrate(states: LevelStates, readings: Readings, repeats: float, level: float) -> Table:
    """Each reading by its level's fit."""
    at, beside = dict(readings.at), dict(readings.beside)
    labels = beside.pop(states.by, None)
    if labels is None:
        labels = Labels(np.zeros(len(readings.values), dtype=int), (level_name(at.pop(states.by)),))
    labels = labels if isinstance(labels, Labels) else label_numbers(labels)
    names = as_array(labels, Kind.TEXT)
    groups = {names[rows[0]]: rows for rows in grouped(Batch(len(names), {"": labels}), [""])}
    _require_known(states, list(groups))
    readings = Readings(readings.values, readings.original, readings.column, at, beside)
    columns, assumed = calibration.unsolved(readings.values), []
    for name, rows in groups.items():
        if name not in states.failed:
            state = states.state(name)
            _scattered(
                columns,
                len(names),
                rows,
                calibration.solved(state, readings.take(rows), repeats, level),
            )
            assumed.append(list(calibration.assumptions(state, repeats, readings.original)))
    remarks = [*_about_failed(states, list(groups)), *calibration.remarks(columns)]
    remarks += (
        [remark for remark in assumed[0] if all(remark in own for own in assumed)]
        if assumed
        else []
    )
    return Table(_labelled(states.by, names, columns), remarks)


def level_name(level: object) -> str:
    """A level as it is kept: 7 and 7.0 are ``"7"``."""
    is_number = isinstance(level, float | np.floating)
    return "".join(label_numbers(np.array([level])).levels) if is_number else str(level)


def _fitted(
    states: LevelStates, source: Source, rows: LevelRows
) -> Iterator[tuple[State, LevelSource]]:
    for level in (level for level in rows.spans if level not in states.failed):
        yield states.state(level), LevelSource(source, rows, level)


def _require_known(states: LevelStates, levels: list[str]) -> None:
    known = {*states.levels, *states.failed}
    if unknown := [level for level in levels if level not in known]:
        raise BasisfitError(
            f"there is no fit for {states.by} {listing(unknown)}; leave those rows out, or fit "
            f"them and merge (the fits are of {listing(states.levels)})"
        )


def _about_failed(states: LevelStates, levels: list[str]) -> list[str]:
    failed = [level for level in levels if level in states.failed]
    return [f"{states.by} {listing(failed)} could not be fitted, and has no results"] * bool(failed)


def _solved(stack: StateStack) -> tuple[Floats, Floats, Floats]:
    """Each level's weights, their standard errors, and the σ of a row of weight 1."""
    (coef, unit), variance = stack.digests.least_squares(), stack.template.noise.known_variance
    variances = stack.digests.rss / stack.residual_df if variance is None else variance
    sigma = np.broadcast_to(np.sqrt(variances), len(coef))
    return coef, unit * sigma[:, None], sigma


def _overview(state: State) -> Columns:
    columns = {"output": _text(state.outputs)} if state.outputs[1:] else {}
    columns |= {"n": np.full(len(state.outputs), state.summary.count), "sigma": state.noise_sd}
    if state.chi_square is not None:
        columns["chi2"] = np.array([state.chi_square.statistic])
    if state.is_smoothed:
        return columns | {"edf": np.broadcast_to(state.estimate.edf, len(state.outputs))}
    errors = statistics.standard_errors(state)
    return columns | _side_by_side(state.design.names, state.estimate.coef, errors)


def _side_by_side(names: Sequence[str], coef: Floats, stderr: Floats) -> dict[str, Floats]:
    columns: dict[str, Floats] = {}
    for name, weights, errors in zip(names, coef, stderr, strict=True):
        key = f"{name} (weight)" if name in ("output", "n", "sigma", "chi2") else name
        columns |= {key: weights, f"stderr({name})": errors}
    return columns


def _text(names: Sequence[str]) -> np.ndarray:
    return np.array(names, dtype=object)


def _labelled(by: str, levels: str | np.ndarray, columns: Columns) -> Columns:
    """The columns, after one of levels."""
    length = len(next(iter(columns.values())))
    first = np.broadcast_to(np.array(levels, dtype=object), length)
    return {f"{by} (level)" if by in columns else by: first, **columns}


def _in_order(states: LevelStates, parts: list[Columns], remarks: list[str]) -> Table:
    """The parts' rows by level. One that lacks a column has empty cells there."""
    ranks = {level: rank for rank, level in enumerate(states.levels)}
    own = [[ranks[level] for level in next(iter(part.values())).tolist()] for part in parts]
    places = np.argsort(np.argsort(np.concatenate(own), kind="stable"))
    columns: dict[str, np.ndarray] = {}
    for part, rows in zip(parts, np.split(places, np.cumsum(list(map(len, own)))), strict=False):
        _scattered(columns, len(places), rows, part)
    return Table(columns, [*_about_failed(states, list(states.failed)), *remarks])


def _scattered(
    columns: dict[str, np.ndarray], length: int, rows: Integers, part: Columns
) -> dict[str, np.ndarray]:
    """Put a part's values in these rows, starting any new column empty."""
    for name, values in part.items():
        if name not in columns:
            kind = object if values.dtype.kind in "OUT" else values.dtype
            columns[name] = np.full(length, 0 if values.dtype.kind in "bi" else None, kind)
        columns[name][rows] = values
    return columns
