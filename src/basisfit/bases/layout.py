"""How a design's working weights relate to the weights that are reported.

Terms can overlap through no fault of the user: a spline or a full set of indicators contains
the intercept, and a product contains its factors. Both kinds of overlap are removed here.
A function that merely repeats another is *pinned* at zero and not reported. A sum of functions
that repeats something is *constrained* to zero, and all its weights are reported.
"""

import itertools
from collections.abc import Sequence
from decimal import Decimal, localcontext
from functools import cached_property
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._numerics.double_double import DoubleDouble
from basisfit._types import Floats, Integers
from basisfit.bases.product import kronecker, product_identities
from basisfit.bases.term import EXTENDED, Conversion, Identity, Term

# A function of the other factors, times the variation in some factors that sum to one.
_Component = tuple[Identity, frozenset[str]]
_CONSTANT: _Component = (frozenset(), frozenset())

_decimals: Any = np.frompyfunc(Decimal, 1, 1)


class WeightLayout:
    """The map from working weights to the user's, and the constraints on them.

    Attributes
    ----------
    reported
        The columns of Φ that are not pinned, in the order of their weights.
    constraints
        By the term's position: a matrix C, with C · (its working weights) = 0.
    carrier
        With no intercept: the position of the term that stands in for it, if any, and which of
        its functions add up to one.
    """

    def __init__(self, terms: Sequence[Term], intercept: bool) -> None:
        self._terms, self._intercept = terms, intercept
        self._starts = [0, *itertools.accumulate(term.size for term in terms)]
        self._original = np.arange(self._starts[-1])
        self.constraints: dict[int, Floats] = {}
        self.carrier: tuple[int, Floats] | None = None
        self._seen = {_CONSTANT} if intercept else set()
        self._first_column: dict[Identity, int] = {}
        has_product = any(term.factorised()[1:] for term in terms)
        for place in sorted(range(len(terms)), key=lambda place: terms[place].precedence):
            term = terms[place]
            factors = term.factorised()
            spanning = any(factor.sums_to_one for factor in factors)
            if spanning:
                self._constrain(place, factors)
            if has_product and not (spanning and len(factors) > 1):
                self._pin(place, repeats=len(factors) > 1)
        self.reported: Integers = np.flatnonzero(self._original == np.arange(self._starts[-1]))

    def _pin(self, place: int, repeats: bool) -> None:
        for column, identity in enumerate(self._terms[place].identities, self._starts[place]):
            first = self._first_column.setdefault(identity, column)
            self._seen.add((identity, frozenset()))
            if repeats:
                self._original[column] = first

    def _constrain(self, place: int, factors: Sequence[Term]) -> None:
        spanning = [factor for factor in factors if factor.sums_to_one]
        others = [factor for factor in factors if not factor.sums_to_one]
        slots = itertools.product(*(np.eye(factor.size + 1) for factor in others))
        rows = []
        for identity, units in zip(product_identities(others), slots, strict=True):
            for varies in itertools.product([False, True], repeat=len(spanning)):
                labels = frozenset(f.label for f in itertools.compress(spanning, varies))
                # A lone term that repeats another is the user's doing, and gets a note instead.
                if (identity, labels) in self._seen and not (len(factors) == 1 and labels):
                    rows.append(_component(factors, varies, units))
                elif (identity, labels) == _CONSTANT:
                    self.carrier = place, _component(factors, varies, units)[0]
                self._seen.add((identity, labels))
        if rows:
            self.constraints[place] = np.vstack(rows)

    @property
    def spans_constant(self) -> bool:
        """Whether the model can fit a constant, by its intercept or otherwise."""
        return _CONSTANT in self._seen

    @cached_property
    def redundancy(self) -> int:
        """How many columns of [1 | Φ] the others determine, whatever the rows."""
        ranks = sum(int(np.linalg.matrix_rank(rows)) for rows in self.constraints.values())
        unconstrained = self.spans_constant and not self._intercept
        return len(self._original) - len(self.reported) + ranks + unconstrained

    @cached_property
    def _entries(self) -> tuple[Integers, Conversion]:
        """The columns that are reported as they are, and the conversion of all the rest."""
        row_of = (np.searchsorted(self.reported, self._original) + 1).tolist()
        direct: list[int] = []
        entries: Conversion = []
        for term, start in zip(self._terms, self._starts, strict=False):
            conversion = term.conversion()
            if conversion is None:
                direct.extend(range(start, start + term.size))
            for row, column, value in conversion or ():
                if column:
                    entries.append((row and row_of[start + row - 1], start + column, value))
        return np.intersect1d(direct, self.reported).astype(int), entries

    def matrix(self, shift: Floats) -> Floats:
        """U, which takes working weights to (the constant's weight, the other reported weights).

        The target's own shift is still to be added to the first.
        """
        direct, entries = self._entries
        matrix = np.zeros((1 + len(self.reported), 1 + len(shift)))
        matrix[0] = np.r_[1, -shift]
        matrix[np.searchsorted(self.reported, direct) + 1, direct + 1] = 1
        for row, column, value in entries:
            matrix[row, column] += float(value)
        if not np.abs(matrix).max() < 1e150:
            raise BasisfitError(
                "the weights of these powers are beyond floating point; lower the degree, or "
                "centre and rescale the column"
            )
        return matrix

    def convert(self, weights: DoubleDouble, shift: Floats, target_shift: Floats) -> Floats:
        """`matrix` times the weights, with no digits lost to cancellation."""
        direct, entries = self._entries
        converted = np.full((1 + len(self.reported), len(target_shift)), Decimal(0))
        with localcontext(EXTENDED):
            exact = _decimals(weights.high) + _decimals(weights.low)
            converted[0] = _decimals(target_shift) + _decimals(np.r_[1, -shift]) @ exact
            converted[np.searchsorted(self.reported, direct) + 1] = exact[direct + 1]
            for row, column, value in entries:
                converted[row] += exact[column] * value
        return converted.astype(float)

    def named(self, converted: Floats) -> Floats:
        """A row for each name. With no intercept, the constant's goes to whatever carries it."""
        if self.carrier is None:
            return converted[1 - self._intercept :]
        place, ones = self.carrier
        named = converted[1:].copy()
        named[np.searchsorted(self.reported, self._starts[place] + ones.nonzero()[0])] += converted[
            0
        ]
        return named


def _component(factors: Sequence[Term], varies: Sequence[bool], units: Sequence[Floats]) -> Floats:
    """Rows that pick one component out of a term's grid of weights."""
    varying, unit = iter(varies), iter(units)
    parts = []
    for factor in factors:
        if not factor.sums_to_one:
            parts.append(next(unit)[None])
        elif next(varying):
            parts.append(np.diff(np.eye(factor.size), axis=0))
        else:
            parts.append(np.ones((1, factor.size)))
    return kronecker(parts)
