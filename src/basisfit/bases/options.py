"""Checks of the options that families share, and the rules for a range and for levels."""

import datetime
import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._limits import LARGEST_MAGNITUDE, MOST_FUNCTIONS
from basisfit._types import EPSILON
from basisfit.bases.searched import AUTOMATIC, Searched
from basisfit.formula.variable import Variable
from basisfit.io.dates import duration_in_days, to_days
from basisfit.rows.survey import Look

Domain = tuple[float, float]


def whole_number(
    owner: str, option: str, value: object, least: int, most: int = MOST_FUNCTIONS
) -> int:
    """A count within bounds."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise BasisfitError(
            f"{owner}: {option} must be a whole number of at least {least}, not {value!r}"
        )
    if int(value) > most:
        raise BasisfitError(f"{owner}: {option} is past the limit of {most:,}; lower it")
    return int(value)


def position(owner: str, option: str, value: Any) -> float:
    """A place on an axis: a finite number, or a date as days since 1970."""
    if isinstance(value, Searched):
        return value
    try:
        days = float(value) if isinstance(value, numbers.Real) else to_days(value)
    except (TypeError, ValueError, OverflowError):
        days = math.nan
    if not math.isfinite(days):
        raise BasisfitError(
            f"{owner}: {option} takes finite numbers or dates, not {value!r}{how_to_search(value)}"
        )
    _require_squarable(owner, option, max(abs(days), 1))
    return days


def how_to_search(value: object) -> str:
    """The end of a message about a word that may have been meant as a parameter."""
    if not (isinstance(value, str) and value.isidentifier()):
        return ""
    return f"; if {value} is a parameter to be found, name it in start= or bounds="


def _require_squarable(owner: str, option: str, size: float) -> None:
    if not 1 / LARGEST_MAGNITUDE <= size <= LARGEST_MAGNITUDE:
        raise BasisfitError(
            f"{owner}: {option} has a size of {size:g}, whose square is beyond floating point; "
            "use other units"
        )


def is_list(value: object) -> bool:
    """Whether the option holds several values."""
    return (
        hasattr(value, "__len__") and not isinstance(value, str) and getattr(value, "ndim", 1) > 0
    )


def positions(owner: str, option: str, values: Any) -> tuple[float, ...]:
    """A list of places on an axis."""
    if not is_list(values):
        raise BasisfitError(f"{owner}: {option} must be a list, not {values!r}")
    return tuple(position(owner, option, value) for value in values)


def interval(owner: str, value: Any) -> Domain | None:
    """The option ``domain``."""
    if value is None:
        return None
    ends = positions(owner, "domain", value)
    if len(ends) != 2 or not 0 < ends[1] - ends[0] < math.inf:
        raise BasisfitError(f"{owner}: domain must be (low, high) with low < high, not {value!r}")
    _require_squarable(owner, "domain", ends[1] - ends[0])
    return ends[0], ends[1]


def length(owner: str, option: str, value: Any) -> float | str:
    """A positive distance along an axis: a number, or for dates a duration such as ``"7d"``."""
    if option == "period" and isinstance(value, str) and value == "auto":
        value = Searched.of(AUTOMATIC)
    if isinstance(value, Searched):
        return Searched.of(value.expression, value, is_length=True)
    if isinstance(value, str):
        try:
            days = duration_in_days(value)
        except BasisfitError as error:
            raise BasisfitError(f"{error}{how_to_search(value)}") from None
    elif isinstance(value, datetime.timedelta | np.timedelta64):
        days = duration_in_days(value)
        value = f"{days!r}d"
    elif isinstance(value, numbers.Real) and not isinstance(value, bool):
        days = value = position(owner, option, value)
    else:
        days = math.nan
    if not 0 < days < math.inf:
        raise BasisfitError(f"{owner}: {option} must be a positive number, not {value!r}")
    _require_squarable(owner, option, days)
    return value


def length_along(option: str, value: float | str, variable: Variable, look: Look) -> float:
    """A checked `length` in the variable's units."""
    if isinstance(value, Searched) and value.expression == AUTOMATIC:
        raise BasisfitError("period='auto' can be found only for the curve itself; give a number")
    if not isinstance(value, str):
        return value
    if not look.is_date(variable):
        raise BasisfitError(
            f"{option}={value!r} is a duration, but {variable.label!r} holds numbers, not dates; "
            f"give the {option} as a number in that column's units{how_to_search(value)}"
        )
    return duration_in_days(value)


def roomy(low: float, high: float) -> Domain:
    """The range, opened up if it is no wider than rounding, so that it can be divided by."""
    margin = (max(abs(low), abs(high)) or 1.0) if is_flat(low, high) else 0.0
    return low - margin, high + margin


def is_flat(low: float, high: float) -> bool:
    """Whether a range is no wider than rounding."""
    return high - low <= 4 * EPSILON * max(abs(low), abs(high))


def sorted_levels(levels: Iterable[str]) -> tuple[str, ...]:
    """Numbers by value, so that 10 follows 9, and then words."""

    def order(level: str) -> float:
        try:
            value = math.inf if level[:1].isalpha() else float(level)
        except ValueError:
            return math.inf
        return value if math.isfinite(value) else math.inf

    ordered = sorted(levels)
    return tuple(sorted(ordered, key=float if all(map(str.isdecimal, ordered)) else order))
