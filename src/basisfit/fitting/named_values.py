"""The arguments ``start``, ``bounds`` and ``through``, which give values by name."""

import math
import numbers
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from basisfit._errors import BasisfitError
from basisfit.bases.options import is_list
from basisfit.io.dates import duration_in_days, to_days


def checked_start(start: object) -> dict[str, float]:
    """A finite number for each name."""
    values = {n: _number("start", n, v) for n, v in _items("start", start, "{'tau': 5}")}
    for name, value in values.items():
        if math.isinf(value):
            raise BasisfitError(f"start: {name!r} is infinite; give a rough guess at its value")
    return values


def checked_bounds(bounds: object) -> dict[str, tuple[float, float]]:
    """The least and greatest value of each name, infinite where the user gave None."""
    limits = {}
    for name, pair in _items("bounds", bounds, "{'a': (0, None)}"):
        if not is_list(pair) or len(pair) != 2:
            raise BasisfitError(
                f"bounds: {name!r} takes (low, high), with None for no limit, not {pair!r}"
            )
        low, high = (
            unlimited if end is None else _number("bounds", name, end)
            for end, unlimited in zip(pair, (-math.inf, math.inf), strict=True)
        )
        if low > high or low == math.inf or high == -math.inf:
            raise BasisfitError(
                f"bounds: no {name!r} lies from {low:g} to {high:g}; give low first"
            )
        limits[name] = (low, high)
    return limits


def checked_points(through: Any) -> tuple[dict[str, Any], ...]:
    """One value for each name, in each point."""
    if through is None:
        return ()
    points = through if isinstance(through, list | tuple) else [through]
    found = tuple(dict(_items("through", point, "[{'x': 0, 'y': 0}]")) for point in points)
    for name in (name for point in found for name, value in point.items() if is_list(value)):
        raise BasisfitError(f"through: {name!r} takes one value; give a dict for each point")
    return found


def _items(argument: str, given: object, example: str) -> list[tuple[str, Any]]:
    if given is None:
        return []
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise BasisfitError(f"{argument} goes by name, as in {argument}={example}, not {given!r}")
    return list(given.items())


def _number(argument: str, name: str, value: Any) -> float:
    """Dates and durations count in days, as a column of dates does."""
    is_plain = isinstance(value, numbers.Real | str) and not hasattr(value, "astype")
    for read in [float] * is_plain + [to_days, duration_in_days]:
        with suppress(ValueError, TypeError, OverflowError):
            if not math.isnan(number := read(value)):
                return number
    raise BasisfitError(f"{argument}: {name!r} takes a number, a date or a duration, not {value!r}")
