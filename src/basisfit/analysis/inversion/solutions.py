"""The question that `Fit.invert` is asked, and its answer."""

import numbers
import sys
from dataclasses import dataclass

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Floats
from basisfit.analysis.inversion.band import FiellerBand
from basisfit.analysis.inversion.section import Section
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
    reading, band = _reading(section, value, original), FiellerBand(section, level, repeats)
    which, x = section.roots(reading)
    if len(x := np.sort(x)) == 0:
        return ()
    lower, upper = band.around(reading, which, x)
    columns = (x, lower, upper, section.predictive(x).extrapolated)
    return tuple(map(Solution, *(values.tolist() for values in columns)))


def _reading(section: Section, value: object, original: bool) -> Floats:
    if not isinstance(value, numbers.Real) or not abs(value) <= sys.float_info.max:  # type: ignore[operator]
        raise BasisfitError(f"the reading must be one finite number, not {value!r}")
    target, reading = section.state.schema.targets[0], np.array([float(value)])
    if original and not np.isfinite(reading := section.on_model_scale(reading)).all():
        raise BasisfitError(f"{target.label} does not exist at {value}; check the reading")
    return reading
