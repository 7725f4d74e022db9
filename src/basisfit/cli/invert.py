"""``basisfit invert``."""

import math
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, BadParameter, Option

from basisfit._errors import BasisfitError, listing
from basisfit._numerics.threads import single_threaded_blas
from basisfit.analysis import levels
from basisfit.analysis.inversion import Solution
from basisfit.analysis.inversion.calibration import assumptions, calibrate
from basisfit.analysis.inversion.readings import Readings, read_readings
from basisfit.analysis.inversion.section import Section
from basisfit.analysis.inversion.solutions import solve
from basisfit.api.fit import Fit
from basisfit.api.fits import Fits
from basisfit.cli.console import print_json, say, say_notes
from basisfit.cli.models import load_predictor
from basisfit.cli.options import Json, Level, Model, reads_data, require_distinct
from basisfit.cli.showing import write_table
from basisfit.io.batch import Kind
from basisfit.io.dates import iso_dates
from basisfit.io.naming import unused_name
from basisfit.model.schema import Schema
from basisfit.model.state import State
from basisfit.model.table import Table, as_array

Column = Annotated[str | None, Option(help="The input to solve for, if there is doubt.")]
At = Annotated[
    list[str] | None, Option(metavar="NAME=VALUE", help="Another input; may be repeated.")
]
Repeats = Annotated[float, Option(help="How many readings a value is the mean of.")]


def _reading(text: str) -> float:
    """A mistyped option arrives here too, since a reading may start with a dash."""
    try:
        return float(text)
    except ValueError:
        raise BadParameter(f"{text!r} is neither a number nor an option") from None


@reads_data
def invert(
    model: Model,
    value: Annotated[
        list[float] | None,
        Argument(help="The reading. Several give CSV.", parser=_reading, metavar="VALUE"),
    ] = None,
    data: Annotated[str | None, Option(help="A file of readings, in place of one.")] = None,
    column: Column = None,
    at: At = None,
    level: Level = 0.95,
    repeats: Repeats = 1,
    original: Annotated[
        bool, Option("--original", help="The reading is not yet transformed as the target is.")
    ] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", help="With --data, write the CSV to this file.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column of --data to copy out; may be repeated."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Find every x that gives a reading, or the one x for each reading in a file."""
    file: Any = data
    if bool(value) == (data is not None):
        raise BasisfitError("give a reading after the model, or a file of them with --data")
    if output is not None and (len(value or ()) == 1 or as_json):
        raise BasisfitError("-o writes CSV for a file of readings; give --data, without --json")
    if keep and data is None:
        raise BasisfitError("--keep copies a column from a file of readings; give --data")
    loaded = load_predictor(model)
    schema, by = columns_of(loaded)
    held = held_inputs(at, schema, by)
    if value and not value[1:]:
        state = loaded._state if isinstance(loaded, Fit) else _level_named(loaded, held)
        _one_reading(state, value[0], column, held, level, repeats, original, as_json)
        return
    require_distinct([output], [model, file and file.path])
    readings = read_readings(schema, value or file, column, held, original, by, keep or ())
    with single_threaded_blas():
        if isinstance(loaded, Fit):
            table = calibrate(loaded._state, readings, repeats, level)
        else:
            table = levels.calibrate(loaded._states, readings, repeats, level)
    table = with_dates(table, ["x", "lower", "upper"], schema, readings.column, held)
    kept = {unused_name(name, table): readings.kept[name] for name in readings.kept if name != by}
    table = Table({**kept, **table}, table.remarks)
    say_notes(readings.notes)
    if as_json:
        about = {"column": readings.column, "level": level, "remarks": table.remarks}
        print_json({**about, "readings": table.to_records()})
    else:
        write_table(table, output)


def columns_of(loaded: Fit | Fits) -> tuple[Schema, str | None]:
    """The model's columns, and that of its levels if it has a fit for each."""
    return (
        (loaded._state.schema, None)
        if isinstance(loaded, Fit)
        else (loaded._states.schema, loaded.by)
    )


def _level_named(fits: Fits, held: dict[str, Any] | None) -> State:
    if held is None or fits.by not in held:
        raise BasisfitError(
            f"there is a fit for each {fits.by}; say which, with --at {fits.by}=..."
        )
    return fits._states.state(held.pop(fits.by))


def with_dates(
    table: Table, places: Collection[str], schema: Schema, column: str | None, held: Any
) -> Table:
    """The table with its ``places`` as dates, where the input that moves is a date."""
    free = [column] if column else [n for n in schema.numeric_columns if n not in (held or ())]
    kind = schema.kinds[free[0]] if free else Kind.NUMBER
    return Table({**table, **{name: as_array(table[name], kind) for name in places}}, table.remarks)


def _one_reading(
    state: State,
    value: float,
    column: str | None,
    held: dict[str, Any] | None,
    level: float,
    repeats: float,
    original: bool,
    as_json: bool,
) -> None:
    section = Section.of(state, column, held)
    if held and section.line.column in held:
        raise BasisfitError(f"{section.line.column!r} is being solved for; leave it out of --at")
    solutions = solve(section, value, level, repeats, original)
    name, target = section.line.column, state.schema.targets[0]
    is_date, scale = state.schema.kinds[name] is Kind.DATE, target.label
    reach = section.outline[1]
    if original:
        reach, scale = section.original.undo(reach), section.original.columns[0]
    elif target.is_computed:
        say(f"note: the reading is taken as {scale}; --original takes it untransformed")
    readings = Readings(np.array([value]), original, name, held or {}, {})
    (row,) = calibrate(state, readings, repeats, level).to_records()
    if not solutions and row["x"] is not None:  # a little past the standards
        lower, upper = (math.nan if row[end] is None else row[end] for end in ("lower", "upper"))
        outside = [Solution(row["x"], lower, upper, extrapolated=True)]
    else:
        outside = []
    for assumption in assumptions(state, repeats) if solutions or outside else ():
        say(f"note: {assumption}")
    if as_json:
        about = {"column": name, "value": value, "scale": scale, "level": level}
        found = {"solutions": solutions, "outside": outside}
        records = {key: [_record(one, is_date) for one in some] for key, some in found.items()}
        print_json({**about, "range": [reach.min(), reach.max()], **records, "sd": row["sd"]})
    elif solutions or outside:
        print("\n".join(_line(one, name, level, is_date) for one in solutions or outside))
    else:
        low, high = (
            _shown(x, section.high - section.low, is_date) for x in (section.low, section.high)
        )
        jumps = " and jumps over it" * bool(reach.min() < value < reach.max())
        print(
            f"no solution for {scale} = {value:.10g}: with {name} from {low} to {high}, "
            f"the curve runs from {reach.min():.10g} to {reach.max():.10g}{jumps}"
        )


def held_inputs(
    pairs: list[str] | None, schema: Schema, by: str | None = None
) -> dict[str, Any] | None:
    """The values of ``--at``."""
    held: dict[str, Any] = {}
    inputs = [*schema.input_columns, *filter(None, [by])]
    for pair in pairs or ():
        # A name may itself hold "=".
        names = [name for name in inputs if pair.startswith(f"{name}=")]
        if not names or (name := max(names, key=len)) in held:
            raise BasisfitError(
                f"--at {pair}: write NAME=VALUE, once for each of the other inputs; "
                f"the model has {listing(inputs)}"
            )
        held[name] = pair[len(name) + 1 :]
        if schema.kinds.get(name) is Kind.NUMBER:
            try:
                held[name] = float(held[name])
            except ValueError:
                raise BasisfitError(f"--at {pair}: give a number, such as {name}=2.5") from None
    return held or None


def _record(solution: Solution, is_date: bool) -> dict[str, Any]:
    ends = {"x": solution.x, "lower": solution.lower, "upper": solution.upper}
    shown = {key: (_iso(x) or None) if is_date else x for key, x in ends.items()}
    return {**shown, "extrapolated": solution.extrapolated}


def _line(solution: Solution, name: str, level: float, is_date: bool) -> str:
    ends = (solution.x, solution.lower, solution.upper)
    x, lower, upper = (_shown(end, solution.upper - solution.lower, is_date) for end in ends)
    interval = f"  ({100 * level:g}% interval {lower} to {upper})"
    remark = "  extrapolated" * solution.extrapolated
    return f"{name} = {x}{'' if math.isnan(solution.lower) else interval}{remark}"


def _shown(x: float, width: float, is_date: bool) -> str:
    """With enough digits to tell apart the ends of an interval of this width."""
    if is_date and (text := _iso(x)):
        return text
    digits = 10.0
    if x and math.isfinite(x) and 0 < width < math.inf:
        digits = min(max(4 + math.log10(abs(x)) - math.log10(width), 7), 13)
    return f"{x:.{math.ceil(digits)}g}"


def _iso(days: float) -> str:
    """To the millisecond; empty where there is no such date."""
    return iso_dates(np.round(np.array([days]) * 86_400_000) / 86_400_000)[0]
