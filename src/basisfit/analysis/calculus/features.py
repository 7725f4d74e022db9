"""Where to cut a line so that no knot, bump or cycle can hide inside a piece."""

import math
from collections.abc import Iterable

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Floats
from basisfit.analysis.calculus.line import Line
from basisfit.bases.term import Term

# A bound on time and memory, by judgement: this many pieces take some seconds to integrate.
MOST_PANELS = 500_000


def cuts(
    terms: Iterable[Term], line: Line, low: float, high: float, most: int = MOST_PANELS
) -> Floats:
    """Ascending positions from ``low`` to ``high``; refused if repetition needs over ``most``."""
    found = [np.array([low, high])]
    ends = line.at(found[0])
    for factor in (factor for term in terms for factor in term.factorised()):
        for variable in set(factor.variables).intersection(line.variables):
            values = factor.breakpoints(variable, ends)
            if period := factor.periods.get(variable):
                pattern = values if len(values) else np.array([0, period])
                values = _repeated(factor, pattern, np.asarray(ends[variable.key]), most)
            found.append(variable.inverse(values))
    if math.isfinite(floor := line.floor) and high > floor:
        # A logarithm or a root is as smooth over each doubling as over the last.
        top = math.log2(high - floor)
        bottom = math.log2(low - floor) if low > floor else top - 100
        found.append(floor + 2.0 ** np.arange(math.floor(bottom), top))
    positions = np.unique(np.concatenate(found))
    return positions[(positions >= low) & (positions <= high)]


def _repeated(term: Term, pattern: Floats, ends: Floats, most: int) -> Floats:
    period = pattern[-1] - pattern[0]
    first, last = np.floor((ends - pattern[0]) / period)
    if (last - first) * (len(pattern) - 1) > most:
        raise BasisfitError(
            f"{term.label} has {last - first:.3g} cycles in this range, too many to follow one "
            "by one; use a shorter range"
        )
    return (pattern[:-1] + period * np.arange(first, last + 1)[:, None]).ravel()
