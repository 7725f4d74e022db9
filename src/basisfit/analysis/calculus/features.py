"""Where to cut a line so that no knot, bump or cycle can hide inside a piece."""

import math
from collections.abc import Iterable
from functools import singledispatch

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Floats
from basisfit.analysis.calculus.line import Line
from basisfit.bases.bspline import SplineTerm
from basisfit.bases.centred import CentredTerm
from basisfit.bases.fourier import FourierTerm
from basisfit.bases.function import FunctionTerm
from basisfit.bases.mds import MDSTerm
from basisfit.bases.product import factors_of
from basisfit.bases.term import Term
from basisfit.formula.variable import Variable

MOST_PANELS = 500_000
_DOUBLINGS = np.r_[-(2.0 ** np.arange(7)), 0, 2.0 ** np.arange(7)]
_CUTS_IN_A_FUNCTION = 64


def cuts(
    terms: Iterable[Term], line: Line, low: float, high: float, most: int = MOST_PANELS
) -> Floats:
    """Ascending positions from ``low`` to ``high``; refused if repetition needs over ``most``."""
    found = [np.array([low, high])]
    for term in terms:
        for factor in factors_of(term):
            for variable in set(factor.variables).intersection(line.variables):
                ends = variable.forward(np.array([low, high]))
                found.append(variable.inverse(_features(factor, variable, line, ends, most)))
    if math.isfinite(floor := line.floor) and high > floor:
        # A logarithm or a root is as smooth over each doubling as over the last.
        top = math.log2(high - floor)
        bottom = math.log2(low - floor) if low > floor else top - 100
        found.append(floor + 2.0 ** np.arange(math.floor(bottom), top))
    positions = np.unique(np.concatenate(found))
    return positions[(positions >= low) & (positions <= high)]


@singledispatch
def _features(term: Term, variable: Variable, line: Line, ends: Floats, most: int) -> Floats:
    """Values of the variable. A polynomial has none."""
    return np.zeros(0)


@_features.register
def _(term: SplineTerm, variable: Variable, line: Line, ends: Floats, most: int) -> Floats:
    return _repeated(term, term.breaks, ends, most) if term.periodic else term.breaks


@_features.register
def _(term: FourierTerm, variable: Variable, line: Line, ends: Floats, most: int) -> Floats:
    return _repeated(term, np.array([0, term.period / term.harmonics]), ends, most)


@_features.register
def _(term: CentredTerm, variable: Variable, line: Line, ends: Floats, most: int) -> Floats:
    axis = term.inputs.index(variable)
    centres, width = term.centres[:, axis], term.widths[axis]
    # On a lattice, so that overlapping functions share their cuts.
    nearest = np.unique(np.rint((centres - centres[0]) / width))
    return centres[0] + width * np.unique(nearest[:, None] + _DOUBLINGS)


@_features.register
def _(term: MDSTerm, variable: Variable, line: Line, ends: Floats, most: int) -> Floats:
    axis = term.inputs.index(variable)
    point = np.delete(term.points(line.at(variable.inverse(ends[:1])))[0], axis)
    own, others = term.landmarks[:, axis], np.delete(term.landmarks, axis, axis=1)
    reach = np.abs(others - point).max(1, initial=0)
    return {
        "euclidean": np.zeros(0),
        "cityblock": own,
        "chebyshev": np.r_[own - reach, own + reach],
        "cosine": np.linalg.norm(point) * _DOUBLINGS,
    }[term.metric_name]


@_features.register
def _(term: FunctionTerm, variable: Variable, line: Line, ends: Floats, most: int) -> Floats:
    """Nothing is known of it but the length over which it was fitted."""
    spans = (ends[1] - ends[0]) / term.spans[term.inputs.index(variable)]
    count = math.ceil(_CUTS_IN_A_FUNCTION * min(max(spans, 1), _CUTS_IN_A_FUNCTION))
    return np.linspace(ends[0], ends[1], count + 1)


def _repeated(term: Term, pattern: Floats, ends: Floats, most: int) -> Floats:
    period = pattern[-1] - pattern[0]
    first, last = np.floor((ends - pattern[0]) / period)
    if (last - first) * (len(pattern) - 1) > most:
        raise BasisfitError(
            f"{term.label} has {last - first:.3g} cycles in this range, too many to follow one "
            "by one; use a shorter range"
        )
    return (pattern[:-1] + period * np.arange(first, last + 1)[:, None]).ravel()
