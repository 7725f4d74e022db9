"""Dates as days since 1970-01-01 UTC, and durations as days."""

import math
import re
from datetime import UTC, date, datetime, timedelta
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from basisfit._errors import BasisfitError
from basisfit._types import Floats

SECONDS_PER_DAY = 86_400  # Unix time has no leap seconds
_MICROSECONDS_PER_DAY = SECONDS_PER_DAY * 10**6  # the finest step that a date keeps
_EPOCH = datetime(1970, 1, 1)  # Unix's
_UNITS = {
    spelling: seconds
    for spellings, seconds in [
        ("y yr year years", 365.25 * SECONDS_PER_DAY),
        ("mo month months", 365.25 * SECONDS_PER_DAY / 12),
        ("w week weeks", 7 * SECONDS_PER_DAY),
        ("d day days", SECONDS_PER_DAY),
        ("h hr hour hours", 3600),
        ("min minute minutes", 60),
        ("s sec second seconds", 1),
        ("ms", 1e-3),
    ]
    for spelling in spellings.split()
}


def ticks_to_days(ticks: NDArray[np.int64], per_day: int) -> Floats:
    """Divide in two parts, so that a moment gives the same float in every unit."""
    whole, rest = np.divmod(ticks, per_day)
    return whole + rest / per_day


def array_to_days(values: NDArray[Any]) -> Floats:
    """Convert datetime64 or timedelta64 of any unit; NaT becomes NaN."""
    unit, step = np.datetime_data(values.dtype)
    per_second = {"ms": 10**3, "us": 10**6}.get(unit, 10**9)
    if unit in ("Y", "M", "W", "D", "h", "m", "s", "generic"):
        unit, per_second = "s", 1
    elif per_second == 10**9:
        unit = "ns"
    values = values.astype(f"{values.dtype.kind}8[{unit}]", copy=step != 1)
    days = ticks_to_days(values.view(np.int64), SECONDS_PER_DAY * per_second)
    days[np.isnat(values)] = np.nan
    return days


def _span_in_days(span: timedelta) -> float:
    return span.days + (span.seconds * 10**6 + span.microseconds) / _MICROSECONDS_PER_DAY


def to_days(value: object) -> float:
    """Days since 1970-01-01 UTC. A time without a zone is UTC; a number is already days.

    Examples
    --------
    >>> to_days("1970-01-11T12:00")
    10.5
    """
    if isinstance(value, str):
        text = value.strip()
        try:
            value = datetime.fromisoformat(text + "-01" if len(text) == 7 else text)
        except ValueError:
            raise BasisfitError(
                f"{text!r} is not a date; write it like 2024-03-01 or 2024-03-01T12:30:00"
            ) from None
    if isinstance(value, datetime):
        if value != value:  # pandas' NaT
            return math.nan
        epoch = _EPOCH if value.utcoffset() is None else _EPOCH.replace(tzinfo=UTC)
        return _span_in_days(value - epoch)
    if isinstance(value, date):
        return float((value - _EPOCH.date()).days)
    if isinstance(value, np.datetime64):
        return float(array_to_days(np.array([value]))[0])
    if isinstance(value, Real) and not isinstance(value, np.timedelta64):
        return float(value)
    raise BasisfitError(f"{value!r} is not a date; give an ISO string such as '2024-03-01'")


def duration_in_days(text: str | timedelta | np.timedelta64) -> float:
    """The length in days of "1y" (365.25 days), "1mo", "2w", "7d", "24h", "30min" or "10s".

    Examples
    --------
    >>> duration_in_days("36h")
    1.5
    """
    if isinstance(text, timedelta):
        return _span_in_days(text)
    if isinstance(text, np.timedelta64):
        return float(array_to_days(np.array([text]))[0])
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)? *([a-z]+)", str(text).strip().lower())
    if not match or match[2] not in _UNITS:
        raise BasisfitError(
            f"{text!r} is not a duration; write a number and one of y, mo, w, d, h, min, s, ms, "
            "such as '7d'"
        )
    return float(match[1] or 1) * _UNITS[match[2]] / SECONDS_PER_DAY


def iso_dates(days: Floats) -> list[str]:
    """Write days as ISO dates, with no finer a time than some row needs; NaN becomes "".

    Examples
    --------
    >>> iso_dates(np.array([10.0, np.nan]))
    ['1970-01-11', '']
    """
    days = np.asarray(days, dtype=np.float64)
    known = np.abs(days) < 1e8  # microseconds overflow int64 soon after
    whole, part = np.divmod(np.where(known, days, 0.0), 1.0)
    ticks = whole.astype(np.int64) * _MICROSECONDS_PER_DAY
    ticks += np.rint(part * _MICROSECONDS_PER_DAY).astype(np.int64)
    sizes = {"D": _MICROSECONDS_PER_DAY, "s": 10**6, "ms": 10**3, "us": 1}
    unit = next(unit for unit, size in sizes.items() if not (ticks % size).any())
    moments = (ticks // sizes[unit]).view(f"M8[{unit}]")
    return np.where(known, np.datetime_as_string(moments), "").tolist()


def period_starts(column: str, ordinals: NDArray[Any], frequency: str) -> NDArray[Any]:
    """When pandas' periods begin. They are counted from 1970, in a unit such as M or Q-NOV."""
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    if unit in ("Y", "A", "Q"):
        shift = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC".find(end) // 4 - 11
        unit, ordinals = "M", ordinals * (3 if unit == "Q" else 12) + shift
    elif unit == "W":
        unit, ordinals = "D", ordinals * 7 + "SUN MON TUE WED THU FRI SAT".find(end) // 4 - 10
    elif unit not in ("M", "D", "h", "min", "s", "ms", "us", "ns"):
        raise BasisfitError(f"column {column!r} holds periods of {frequency}; convert it to dates")
    return ordinals.astype(f"datetime64[{unit.removesuffix('in')}]")
