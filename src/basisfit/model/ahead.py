"""Times past the last row: which they are, and what to say of a prediction there."""

import math
import re
from collections.abc import Iterator

import numpy as np

from basisfit._errors import BasisfitError, Note, listing
from basisfit._types import Floats
from basisfit.bases import options
from basisfit.io.batch import Batch, Kind
from basisfit.io.dates import SECONDS_PER_DAY, array_to_days, duration_in_days, iso_dates
from basisfit.model.state import State
from basisfit.rows.rows import Chunk

# A curve of time is far past its rows at this share of their span, or this many knots.
_FAR_SHARE, _FAR_FUNCTIONS = 0.05, 5
_MONTH = 365.25 / 12  # in days, as in a duration
# The steps at which clocks take readings, be it in seconds, minutes or hours.
_CLOCK_STEPS = np.array([1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30]) / SECONDS_PER_DAY
# Hours go up to half a day, and calendars on to a year.
_USUAL_STEPS = np.r_[
    _CLOCK_STEPS, 60 * _CLOCK_STEPS, 3600 * _CLOCK_STEPS[:8], 1, 7, 14, _MONTH * np.r_[1, 3, 6, 12]
]
# The rows' spacing is taken for a usual step within this share, which covers February.
_NEAR = 0.1
_MOST_TIMES = 10_000_000  # about a gigabyte of CSV
_TIME_NAME = re.compile(
    r"(?<![a-z])(time|timestamp|date|year|quarter|month|week|day|hour|minute)s?(?![a-z])", re.I
)


def stretch(option: str, value: object, column: str, is_date: bool) -> float:
    """A length of time in its column's units: a number, or for dates a duration too."""
    length = options.length(option, "its value", value)
    if not isinstance(length, str):
        return length
    if not is_date:
        raise BasisfitError(
            f"{option} is the duration {value!r}, but {column!r} holds numbers, not dates; give "
            "it as a number in that column's units"
        )
    return duration_in_days(length)


def times_ahead(
    state: State, ahead: object, every: object = None, dashes: str = ""
) -> tuple[str, Floats]:
    """The model's one input, and its values after the last row, spaced as the rows are.

    ``dashes`` go before an option's name, for the command line.
    """
    schema = state.schema
    needed = [name for name in schema.input_columns if name not in schema.optional]
    if len(needed) != 1 or needed[0] not in schema.numeric_columns:
        raise BasisfitError(
            f"{dashes}ahead can supply only a time, and this model needs "
            f"{listing(needed) or 'none'}; give the future rows in its place"
        )
    column, is_date = needed[0], schema.kinds[needed[0]] is Kind.DATE
    low, last = state.digest.ranges[column]
    reach = stretch(f"{dashes}ahead", ahead, column, is_date)
    if every is not None:
        step = stretch(f"{dashes}every", every, column, is_date)
    else:
        known = [
            t.spacing for t in state.design.terms if t.spacing and t.variables[0].key == column
        ]
        step = _rounded(min(known or [(last - low) / max(state.summary.count - 1, 1)]), is_date)
    months = round(step / _MONTH)
    months *= is_date and math.isclose(step, months * _MONTH)
    # Twelve months may have 366 days, and are still meant by 365d.
    count = math.floor((reach + bool(months)) / step + 1e-9) if step else 0
    if not 1 <= count <= _MOST_TIMES:
        unit = "; a bare number is of days, unlike 12mo or 5y" * (is_date and reach == ahead)
        raise BasisfitError(
            f"{dashes}ahead holds {count:,} steps of {step:g}{' days' * is_date}; change it, or "
            f"the step with {dashes}every, to give from 1 to {_MOST_TIMES:,}{unit}"
        )
    steps = np.arange(1, count + 1)
    return column, _months_after(last, months * steps) if months else last + step * steps


def shown_time(time: float, is_date: bool) -> str:
    """For a message."""
    return iso_dates(np.array([time]))[0] if is_date else f"{time:.10g}"


def _rounded(step: float, is_date: bool) -> float:
    nearest = _USUAL_STEPS[np.abs(step / _USUAL_STEPS - 1).argmin()]
    return float(nearest if is_date and abs(step / nearest - 1) < _NEAR else f"{step:.6g}")


def _months_after(last: float, months: np.ndarray) -> Floats:
    """The same day of each month, or its last day where ``last`` is the last of its own."""
    day, time = divmod(last, 1)
    month = np.datetime64(int(day), "D").astype("M8[M]") + np.r_[0, months].astype("m8[M]")
    starts, ends = array_to_days(month), array_to_days(month + np.timedelta64(1, "M")) - 1
    days = ends if day == ends[0] else np.minimum(starts + day - starts[0], ends)
    return days[1:] + time


class Cautions:
    """What makes predictions doubtful beyond what their band shows, gathered as the rows pass.

    A column of numbers is a time if it is the one given as ``time``, or is named like one.
    """

    def __init__(self, state: State, time: str | None = None) -> None:
        self._state, self._time = state, time
        self.notes: tuple[Note, ...] = ()

    def see(self, chunk: Chunk) -> Chunk:
        """Look at some rows, and hand them on."""
        found = _cautions(self._state, chunk.rows.batch, self._time)
        self.notes = tuple(dict.fromkeys([*self.notes, *found]))
        return chunk


def _cautions(state: State, batch: Batch, time: str | None) -> Iterator[Note]:
    for term in state.design.factors if batch.length else ():
        for variable in (v for v in term.domains if not v.is_computed):
            is_date, name = state.schema.kinds[variable.key] is Kind.DATE, variable.formula
            if not (is_date or variable.key == time or _TIME_NAME.search(variable.key)):
                continue
            low, last = state.digest.ranges[variable.key]
            far = (last - low) * min(_FAR_SHARE, _FAR_FUNCTIONS / term.size)
            if np.asarray(batch[variable.key]).max() > last + far:
                yield Note(
                    "far-ahead",
                    f"{term.label} is not made to predict far past its last row, of "
                    f"{shown_time(last, is_date)}; for a forecast write trend({name}) in its "
                    f"place, and season({name}{', PERIOD' * (not is_date)}) for what repeats",
                )
    if state.phases.unseen(batch).any():
        yield Note(
            "unseen-phase",
            "some rows are at phases of a season that the fit has not seen, so its value there is "
            "a smooth guess; leave out those rows, or fit some like them",
        )
