"""The question that `Fit.invert` is asked, and its answer."""

import numbers
import sys
from dataclasses import dataclass

import numpy as np

from basisfit._errors import BasisfitError
from basisfit.analysis.inversion.band import FiellerBand
from basisfit.analysis.inversion.section import Section
from basisfit.model.predictive import probability
from basisfit.model.state import State


@dataclass(frozen=True)
class Solution:
    """An input at which the fitted curve gives the reading. `Fit.invert` returns these.

    Dates are days since 1970-01-01 UTC.

    Attributes
    ----------
    x : float
    lower, upper : float
        The ends of the stretch around ``x`` on which the prediction band holds the reading.
        They are infinite where it never ends, and NaN where the fit has no valid interval.
    extrapolated : bool
        Whether another input is outside the fitted range, or the rows left the curve open here.

    Examples
    --------
    >>> import basisfit as bf
    >>> (found,) = bf.fit(bf.Linear(), [0, 1, 2, 3], [0.1, 0.9, 2.1, 2.9]).invert(1.5)
    >>> round(found.x, 2), round(found.lower, 2), round(found.upper, 2)
    (1.5, 0.84, 2.16)
    """

    x: float
    lower: float
    upper: float
    extrapolated: bool = False


def invert(
    state: State,
    value: float,
    column: str | None,
    at: object,
    level: float,
    repeats: float,
    original: bool,
) -> tuple[Solution, ...]:
    """The solutions in the fitted range, ascending."""
    return solve(Section.of(state, column, at), value, level, repeats, original)


def solve(
    section: Section, value: float, level: float, repeats: float, original: bool
) -> tuple[Solution, ...]:
    """`invert` on a section that is already chosen."""
    state = section.state
    reading = _reading(section, value, original)
    band = FiellerBand(section, reading, probability("level", level), _repeats(state, repeats))
    x = section.roots(reading)
    if len(x) == 0:
        return ()
    lower, upper = np.full((2, len(x)), np.nan) if state.why_no_intervals else band.around(x)
    columns = (x, lower, upper, section.predictive(x).extrapolated)
    return tuple(map(Solution, *(values.tolist() for values in columns)))


def _reading(section: Section, value: object, original: bool) -> float:
    if not isinstance(value, numbers.Real) or not abs(value) <= sys.float_info.max:  # type: ignore[operator]
        raise BasisfitError(f"the reading must be one finite number, not {value!r}")
    target, reading = section.state.schema.targets[0], np.array([float(value)])
    if original and not np.isfinite(reading := section.on_model_scale(reading)).all():
        raise BasisfitError(f"{target.label} does not exist at {value}; check the reading")
    return float(reading[0])


def _repeats(state: State, repeats: object) -> float:
    if not isinstance(repeats, numbers.Real) or not float(repeats) > 0:
        raise BasisfitError(f"repeats must be a number of readings above 0, not {repeats!r}")
    if repeats != 1 and not state.noise.averages_out:
        raise BasisfitError(
            f"with noise={state.noise.keyword!r} the mean of several readings does not narrow "
            "like that of independent Gaussian ones; leave repeats at 1, for a reading of weight 1"
        )
    return float(repeats)
