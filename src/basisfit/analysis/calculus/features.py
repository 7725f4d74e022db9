"""Where to cut a line so that no knot, bump or cycle can hide inside a piece."""

import math
from collections.abc import Iterable

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Floats
from basisfit.analysis.calculus.landmarks import landmarks, positions
from basisfit.analysis.calculus.line import Line
from basisfit.bases.term import Term

# A bound on time and memory, by judgement: this many pieces take some seconds to integrate.
MOST_PANELS = 500_000
_PROBES = 65  # by judgement, enough to find about how far a variable goes between the ends
_DOUBLINGS = 100  # the last piece then holds far less of any finite integral than rounding does


def cuts(
    terms: Iterable[Term], line: Line, low: float, high: float, most: int = MOST_PANELS
) -> Floats:
    """Ascending positions from ``low`` to ``high``; refused if repetition needs over ``most``."""
    found = [np.array([low, high])]
    rows = line.at(np.linspace(low, high, _PROBES))
    for factor in (factor for term in terms for factor in term.factorised()):
        for variable in set(factor.variables).intersection(line.variables):
            along = np.asarray(rows[variable.key])
            ends = rows.take(np.argsort(along)[np.r_[0, np.sum(~np.isnan(along)) - 1]])
            values = factor.breakpoints(variable, ends)
            if period := factor.periods.get(variable):
                pattern = values if len(values) else np.array([0, period])
                values = _repeated(factor, pattern, np.asarray(ends[variable.key]), most)
            if len(values):
                found.append(positions(line, variable.expression, values, low, high))
    for place in landmarks(line, low, high):
        # A logarithm, a root or a peak is as smooth over each doubling as over the last.
        top = math.frexp(max(high - place, place - low))[1]
        gap = max(low - place, place - high)
        distances = 2.0 ** np.arange(math.frexp(gap)[1] if gap > 0 else top - _DOUBLINGS, top)
        found += [place - distances, place + distances, np.array([place])]
    places = np.unique(np.concatenate(found))
    return places[(places >= low) & (places <= high)]


def _repeated(term: Term, pattern: Floats, ends: Floats, most: int) -> Floats:
    period = pattern[-1] - pattern[0]
    first, last = np.floor((ends - pattern[0]) / period)
    if (last - first) * (len(pattern) - 1) > most:
        raise BasisfitError(
            f"{term.label} has {last - first:.3g} cycles in this range, too many to follow one "
            "by one; use a shorter range"
        )
    return (pattern[:-1] + period * np.arange(first, last + 1)[:, None]).ravel()
