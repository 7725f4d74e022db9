"""``basisfit invert``."""

import math
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from basisfit._errors import BasisfitError, listing
from basisfit.analysis.inversion import Solution
from basisfit.analysis.inversion.section import Section
from basisfit.analysis.inversion.solutions import solve
from basisfit.cli.console import print_json, say
from basisfit.cli.models import load_state
from basisfit.cli.options import Json, Level, Model
from basisfit.io.batch import Kind
from basisfit.io.dates import iso_dates
from basisfit.model.schema import Schema


def invert(
    model: Model,
    value: Annotated[float, Argument(help="The reading.")],
    column: Annotated[str | None, Option(help="The input to solve for, if there is doubt.")] = None,
    at: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Another input; may be repeated.")
    ] = None,
    level: Level = 0.95,
    repeats: Annotated[float, Option(help="How many readings the value is the mean of.")] = 1,
    original: Annotated[
        bool, Option("--original", help="The reading is not yet transformed as the target is.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Find every x in the fitted range that gives a reading, each with its interval."""
    state = load_state(model)
    held = _held(at or [], state.schema)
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
    if solutions and state.why_no_intervals:
        say(f"note: {state.why_no_intervals}")
    elif solutions and state.schema.is_weighted:
        say(f"note: intervals are for a reading of weight {repeats:g}; --repeats sets that")
    if as_json:
        about = {"column": name, "value": value, "scale": scale, "level": level}
        records = [_record(solution, is_date) for solution in solutions]
        print_json({**about, "range": [reach.min(), reach.max()], "solutions": records})
    elif solutions:
        print("\n".join(_line(solution, name, level, is_date) for solution in solutions))
    else:
        low, high = (
            _shown(x, section.high - section.low, is_date) for x in (section.low, section.high)
        )
        jumps = " and jumps over it" * bool(reach.min() < value < reach.max())
        print(
            f"no solution for {scale} = {value:.10g}: with {name} from {low} to {high}, "
            f"the curve runs from {reach.min():.10g} to {reach.max():.10g}{jumps}"
        )


def _held(pairs: list[str], schema: Schema) -> dict[str, Any] | None:
    held: dict[str, Any] = {}
    for pair in pairs:
        # A name may itself hold "=".
        names = [name for name in schema.input_columns if pair.startswith(f"{name}=")]
        if not names or (name := max(names, key=len)) in held:
            raise BasisfitError(
                f"--at {pair}: write NAME=VALUE, once for each of the other inputs; "
                f"the model has {listing(schema.input_columns)}"
            )
        held[name] = pair[len(name) + 1 :]
        if schema.kinds[name] is Kind.NUMBER:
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
