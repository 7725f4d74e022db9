"""How a frozen design follows the rows: new levels, and the working range of a polynomial.

Neither changes what the model can express on the rows that it has already seen.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._limits import MOST_LEVELS
from basisfit.bases.categorical import CategoricalTerm
from basisfit.bases.design import Design
from basisfit.bases.polynomial import PolynomialTerm
from basisfit.bases.product import ProductTerm, factors_of
from basisfit.bases.term import Term
from basisfit.io.batch import Batch, Labels
from basisfit.rows.survey import Ranges


@dataclass(frozen=True)
class Reach:
    """The rows that a design can take as it is, by ``Variable.key``."""

    ranges: Ranges
    levels: dict[str, frozenset[str]]


def _all_factors(design: Design) -> Iterator[Term]:
    """Every term, with products taken apart."""
    for term in design.terms:
        yield from factors_of(term)


def _changed(design: Design, change: Callable[[Term], Term]) -> Design:
    return design.with_terms(
        ProductTerm(tuple(map(change, term.factors)))
        if isinstance(term, ProductTerm)
        else change(term)
        for term in design.terms
    )


@lru_cache(maxsize=64)
def reach_of(design: Design) -> Reach:
    """Its levels, and how far each polynomial stays well conditioned."""
    ranges: Ranges = {}
    levels = {}
    for term in _all_factors(design):
        if isinstance(term, CategoricalTerm):
            levels[term.variable.key] = frozenset(term.levels)
        elif isinstance(term, PolynomialTerm) and term.degree:
            for variable, (low, high) in zip(term.inputs, term.ranges, strict=True):
                margin = (high - low) * 4 / term.degree**2  # Tₖ(1 + 8/k²) < cosh 4
                own = ranges.get(variable.key, (-np.inf, np.inf))
                ranges[variable.key] = max(own[0], low - margin), min(own[1], high + margin)
    return Reach(ranges, levels)


def first_beyond(reach: Reach, batch: Batch) -> int:
    """The position of the first row out of reach, or else the number of rows."""
    if not (reach.ranges or reach.levels):
        return batch.length
    beyond = np.zeros(batch.length, dtype=bool)
    for key, (low, high) in reach.ranges.items():
        values = np.asarray(batch[key])
        beyond |= (values < low) | (values > high)
    for key, known in reach.levels.items():
        column = _labels(batch, key)
        beyond |= np.array([level not in known for level in column.levels])[column.codes]
    first = int(beyond.argmax())
    return first if beyond[first] else batch.length


def with_new_levels(design: Design, batch: Batch) -> Design:
    """The design with any new levels put last, in the order of their arrival."""
    new = {}
    for key, known in reach_of(design).levels.items():
        column = _labels(batch, key)
        if not known.issuperset(column.levels):
            codes, firsts = np.unique(column.codes, return_index=True)
            arrivals = (column.levels[code] for code in codes[firsts.argsort()])
            new[key] = tuple(level for level in arrivals if level not in known)
            if len(known) + len(new[key]) > MOST_LEVELS:
                raise BasisfitError(
                    f"column {key!r} has more than {MOST_LEVELS:,} different values; if it is an "
                    "identifier, leave it out of the model"
                )

    def lengthen(term: Term) -> Term:
        if isinstance(term, CategoricalTerm):
            return replace(term, levels=term.levels + new.get(term.variable.key, ()))
        return term

    return _changed(design, lengthen) if any(new.values()) else design


def with_ranges(design: Design, ranges: Ranges) -> Design:
    """The design with its polynomials worked on these ranges, where one is given."""

    def move(term: Term) -> Term:
        if not isinstance(term, PolynomialTerm):
            return term
        pairs = zip(term.inputs, term.ranges, strict=True)
        return replace(term, ranges=tuple(ranges.get(v.key, own) for v, own in pairs))

    return _changed(design, move) if ranges else design


def _labels(batch: Batch, key: str) -> Labels:
    column = batch[key]
    assert isinstance(column, Labels)
    return column
