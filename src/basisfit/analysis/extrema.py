"""The peaks and troughs of the fitted curve, with their errors by the delta method."""

import numpy as np

from basisfit._types import Floats
from basisfit.analysis.inversion.section import Section
from basisfit.model.table import Table

# Near ε^⅓, the usual relative step for a central difference.
_STEP = 1e-5


def extrema(section: Section) -> Table:
    """Those inside the fitted range, ascending."""
    state, (x, values) = section.state, section.outline
    firsts, lasts, signs = section.turns()
    runs = zip(firsts, lasts, signs, strict=True)
    places = x[[a + np.argmax(sign * values[a : b + 1]) for a, b, sign in runs]]
    found = section.predictive(places)
    slopes = state.design.derivative(section.line.at(places), section.line.column)
    # f′(x) = 0 there, so an error δ in the slope moves the place by δ/f″, and the value not at all.
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = state.sigma * np.sqrt(state.leverage(slopes)[:, 0]) / _curvature(section, places)
    columns = {
        "place": places,
        "place_sd": errors,
        "value": found.mean.ravel(),
        "value_sd": found.mean_sd.ravel(),
        "kind": np.where(signs > 0, "maximum", "minimum"),
    }
    corners = "a corner has no place_sd, as its place is not that of a zero slope"
    return Table(columns, [state.why_no_intervals or corners * bool(np.isnan(errors).any())])


def _curvature(section: Section, x: Floats) -> Floats:
    """|f″|; NaN at a corner, where the slope changes no more over a longer step."""
    gaps = np.diff(np.r_[section.low, x, section.high])
    step = np.maximum(_STEP * np.minimum(gaps[:-1], gaps[1:]), 16 * np.spacing(np.abs(x)))
    near, far = (section.slope(x + h) - section.slope(x - h) for h in (step, 4 * step))
    return np.where(
        np.abs(far) > 2 * np.abs(near), np.abs(near) / ((x + step) - (x - step)), np.nan
    )
