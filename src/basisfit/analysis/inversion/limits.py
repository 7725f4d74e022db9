"""The least amounts that a calibration can tell from a blank, and can measure: DIN 32645."""

import math
import numbers
from dataclasses import dataclass, replace

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Floats
from basisfit.analysis.calculus.landmarks import end_of
from basisfit.analysis.inversion.band import FiellerBand
from basisfit.analysis.inversion.roots import crossings
from basisfit.analysis.inversion.section import Section
from basisfit.model.predictive import probability

# A poor calibration's limits are sought up to this many times its top standard; a judgement.
_FURTHEST = 4
# Where the relative uncertainty is tried, as shares of that: 12 decades, 5% apart.
_TRIED_AT = np.geomspace(1e-12, 1, 567)


@dataclass(frozen=True)
class Limits:
    """The limits of a calibration, in the units of x. `Fit.limits` returns them.

    One that is not reached by four times the top standard is infinite.

    Attributes
    ----------
    decision : float
        A blank appears to have more than this with probability α.
    detection : float
        This much appears to be below ``decision`` with probability β.
    quantification : float
        The least x whose 1 − α interval is within x/k of it.
    critical_reading : float
        The reading that gives ``decision``, on the model's scale.

    Examples
    --------
    >>> import basisfit as bf
    >>> found = bf.fit(bf.Linear(), [1, 2, 3, 4, 5, 6], [2.1, 3.9, 6, 8.1, 9.9, 12]).limits()
    >>> round(found.decision, 2), round(found.detection, 2), round(found.quantification, 2)
    (0.25, 0.5, 0.84)
    """

    decision: float
    detection: float
    quantification: float
    critical_reading: float


def limits(section: Section, alpha: float, beta: float, k: float, repeats: float) -> Limits:
    """For a line these are the standard's formulas; a curve is inverted in place of the line."""
    from scipy.special import stdtrit

    state, column = section.state, section.line.column
    for name, risk in (("alpha", alpha), ("beta", beta)):
        if probability(name, risk) > 0.5:
            raise BasisfitError(f"{name} is the risk of an error, such as 0.01, and not {risk!r}")
    if not isinstance(k, numbers.Real) or not 0 < k < math.inf:
        raise BasisfitError(f"k must be a number above 0, such as 3 for 33%, not {k!r}")
    if state.why_no_intervals:
        raise BasisfitError(state.why_no_intervals)
    with np.errstate(all="ignore"):
        blank = section.predictive(np.zeros(1))
    top = section.high
    if (
        top <= 0
        or end_of(section.line, section.low, top, -1) > 0
        or not np.isfinite(blank.sd).all()
    ):
        raise BasisfitError(
            f"limits are measured from a blank, so the curve must run from {column} = 0 up to the "
            "standards, and this one does not; fit a line or a polynomial to the lowest standards"
        )
    furthest = min(_FURTHEST * top, (top + end_of(section.line, section.low, top, 1)) / 2)
    section = replace(section, low=0.0, high=furthest)
    band = FiellerBand(section, 1 - alpha, repeats)
    t_alpha, t_beta, t_both = stdtrit(blank._degrees.item(), [1 - alpha, 1 - beta, 1 - alpha / 2])
    step = np.copysign(band.sd(blank), section.mean(np.array([top])) - blank.mean.item())
    critical, detected = blank.mean.ravel() + t_alpha * step, t_beta * step

    def first_root(reading: Floats) -> float:
        return float(section.roots(reading)[1].min(initial=math.inf))

    def precision(x: Floats) -> Floats:
        """x/u(x)."""
        with np.errstate(divide="ignore"):
            return x * np.abs(section.slope(x)) / band.sd(section.predictive(x))

    x, needed = section.high * _TRIED_AT, np.array([k * t_both])
    values = precision(x)
    enough, quantification = np.flatnonzero(values > needed)[:1], math.inf
    if len(enough):
        found = crossings(precision, (x, values), enough - 1, needed, 1e-9)[0] if enough else [0]
        quantification = float(found[0])
    return Limits(
        first_root(critical), first_root(critical + detected), quantification, critical.item()
    )
