"""How a frozen design follows the rows: new levels, and the working range of a polynomial.

Neither changes what the model can express on the rows that it has already seen.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._limits import MOST_LEVELS
from basisfit.bases.design import Design
from basisfit.io.batch import Batch, Labels
from basisfit.rows.survey import Ranges


@dataclass(frozen=True)
class Reach:
    """The rows that a design can take as it is, by ``Variable.key``."""

    ranges: Ranges
    levels: dict[str, frozenset[str]]


@lru_cache(maxsize=64)
def reach_of(design: Design) -> Reach:
    """Its levels, and how far each polynomial stays well conditioned."""
    ranges: Ranges = {}
    for term in design.factors:
        for key, (low, high) in term.reach.items():
            own = ranges.get(key, (low, high))
            ranges[key] = max(own[0], low), min(own[1], high)
    return Reach(ranges, {v.key: frozenset(levels) for v, levels in design.categories.items()})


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
    if not any(new.values()):
        return design
    longer = {v: levels + new.get(v.key, ()) for v, levels in design.categories.items()}
    return design.with_factors(lambda term: term.with_categories(longer))


def with_ranges(design: Design, ranges: Ranges) -> Design:
    """The design with its polynomials worked on these ranges, where one is given."""
    return design.with_factors(lambda term: term.with_ranges(ranges)) if ranges else design


def _labels(batch: Batch, key: str) -> Labels:
    column = batch[key]
    assert isinstance(column, Labels)
    return column
