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
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import csr_array

from basisfit._errors import BasisfitError
from basisfit._limits import MOST_FUNCTIONS
from basisfit._numerics.double_double import DoubleDouble
from basisfit._types import Floats, Integers
from basisfit.bases.product import kronecker, product_identities
from basisfit.bases.term import EXTENDED, Conversion, Identity, Term

# A function of the other factors, times the variation in some factors that sum to one.
_Component = tuple[Identity, frozenset[str]]
_CONSTANT: _Component = (frozenset(), frozenset())

_MOST_DENSE = 100  # functions; up to here a product takes less time than making a sparse matrix

Matrix = TypeVar("Matrix", Floats, csr_array)

_ONE = Decimal(1)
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
        self._restricted: set[int] = set()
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
        self.reported: Integers = np.unique(self._original) if has_product else self._original

    def _pin(self, place: int, repeats: bool) -> None:
        for column, identity in enumerate(self._terms[place].identities, self._starts[place]):
            first = self._first_column.setdefault(identity, column)
            self._seen.add((identity, frozenset()))
            if repeats:
                self._original[column] = first

    def _constrain(self, place: int, factors: Sequence[Term]) -> None:
        spanning = [factor for factor in factors if factor.sums_to_one]
        others = [factor for factor in factors if not factor.sums_to_one]
        slots = itertools.product(*(range(factor.size + 1) for factor in others))
        rows = []
        for identity, slot in zip(product_identities(others), slots, strict=True):
            for varies in itertools.product([False, True], repeat=len(spanning)):
                labels = frozenset(f.label for f in itertools.compress(spanning, varies))
                # A lone term that repeats another is the user's doing, and gets a note instead.
                if (identity, labels) in self._seen and not (len(factors) == 1 and labels):
                    rows.append(_component(factors, varies, slot))
                    if any(
                        f.is_penalised for f in [*others, *itertools.compress(spanning, varies)]
                    ):
                        self._restricted.add(place)
                    if len(rows) * rows[0].size > MOST_FUNCTIONS**2:
                        raise too_wide_to_overlap(self._terms[place])
                elif (identity, labels) == _CONSTANT:
                    self.carrier = place, _component(factors, varies, slot)[0]
                self._seen.add((identity, labels))
        if rows:
            self.constraints[place] = np.vstack(rows)

    @property
    def spans_constant(self) -> bool:
        """Whether the model can fit a constant, by its intercept or otherwise."""
        return _CONSTANT in self._seen

    def overlaps(self, place: int) -> int:
        """How many of a term's directions repeat another term, or the intercept."""
        own = np.arange(self._starts[place], self._starts[place + 1])
        return int((self._original[own] != own).sum()) + len(self.constraints.get(place, ()))

    def overlaps_freely(self, place: int) -> bool:
        """Whether its penalty charges none of those, so that removing them changes no fit."""
        is_pinned = self.overlaps(place) > len(self.constraints.get(place, ()))
        return not (place in self._restricted or (is_pinned and self._terms[place].is_penalised))

    @cached_property
    def redundancy(self) -> int:
        """How many columns of [1 | Φ] the others determine, whatever the rows."""
        ranks = sum(int(np.linalg.matrix_rank(rows)) for rows in self.constraints.values())
        unconstrained = self.spans_constant and not self._intercept
        return len(self._original) - len(self.reported) + ranks + unconstrained

    @cached_property
    def _entries(self) -> tuple[list[int], list[int], Conversion]:
        """The rows and columns of the weights that are reported as they are; and all the rest."""
        original = self._original.tolist()
        row_of = (self.reported.searchsorted(self._original) + 1).tolist()
        direct: list[int] = []
        entries: Conversion = [(0, 0, _ONE)]
        for term, start in zip(self._terms, self._starts, strict=False):
            conversion = term.conversion()
            if conversion is None:
                direct += [j for j in range(start, start + term.size) if original[j] == j]
            for row, column, value in conversion or ():
                if column:
                    entries.append((row and row_of[start + row - 1], start + column, value))
        return [row_of[j] for j in direct], [j + 1 for j in direct], entries

    @cached_property
    def _table(self) -> tuple[Integers, Floats] | None:
        """The flat places and values of `matrix` where there is no shift. Repeats add up."""
        rows, columns, converted = self._entries
        entries = [*zip(rows, columns, itertools.repeat(_ONE)), *converted]
        values, width = [float(entry[2]) for entry in entries], 1 + self._starts[-1]
        if not max(map(abs, values)) < 1e150:
            return None
        return np.array([row * width + column for row, column, _ in entries]), np.array(values)

    @property
    def is_representable(self) -> bool:
        """Whether the squares of `matrix` are within floating point."""
        return self._table is not None

    def _cells(self) -> tuple[Integers, Floats]:
        if self._table is None:
            raise BasisfitError(
                "the weights of these powers are beyond floating point; lower the degree, or "
                "centre and rescale the column"
            )
        return self._table

    def matrix(self, shift: Floats) -> Floats:
        """U, which takes working weights to (the constant's weight, the other reported weights).

        The target's own shift is still to be added to the first.
        """
        height, width = 1 + len(self.reported), 1 + len(shift)
        cells: Any = np.bincount(*self._cells(), height * width)
        cells[1:width] -= shift
        return cells.reshape(height, width)

    def sparse_matrix(self, shift: Floats) -> csr_array:
        """`matrix`, for a design that may be wide."""
        shifted, width = np.flatnonzero(shift), 1 + len(shift)
        pairs = zip(self._cells(), (shifted + 1, -shift[shifted]), strict=True)
        places, values = map(np.concatenate, pairs)
        return csr_array((values, np.divmod(places, width)), (1 + len(self.reported), width))

    def constant_row(self, shift: Floats) -> Floats:
        """The first row of `matrix`."""
        (places, values), width = self._cells(), 1 + len(shift)
        row = np.bincount(places % width, values * (places < width), width).astype(float)
        row[1:] -= shift
        return row

    def convert(self, weights: Floats, shift: Floats, target_shift: Floats) -> Floats:
        """`matrix` times the weights. Cancellation costs about what their own rounding does."""
        if self._table is None:
            return self.convert_exactly(DoubleDouble.of(weights), shift, target_shift)
        converted = self.quickest_matrix(shift) @ weights
        converted[0] += target_shift
        return converted

    def convert_exactly(self, weights: DoubleDouble, shift: Floats, target_shift: Floats) -> Floats:
        """`convert` with no digits lost to cancellation, for weights that have them to lose."""
        direct_rows, direct_columns, entries = self._entries
        converted = np.zeros((1 + len(self.reported), len(target_shift)))
        converted[direct_rows] = weights.high[direct_columns]
        converted[0] = target_shift
        shifts = [(0, j, Decimal(-own)) for j, own in enumerate(shift.tolist(), start=1) if own]
        rows, columns, values = zip(*shifts, *entries, strict=True)
        written, read = (np.array(sorted(set(places))) for places in (rows, columns))
        with localcontext(EXTENDED):
            sums = _decimals(converted[written])
            exact = _decimals(weights.high[read]) + _decimals(weights.low[read])
            parts = exact[read.searchsorted(columns)] * np.fromiter(values, object)[:, None]
            np.add.at(sums, written.searchsorted(rows), parts)
        converted[written] = sums
        return converted

    def quickest_matrix(self, shift: Floats) -> Floats | csr_array:
        """`matrix`, in whichever form is quicker to make and to multiply."""
        return self.matrix(shift) if len(shift) <= _MOST_DENSE else self.sparse_matrix(shift)

    def named(self, converted: Matrix) -> Matrix:
        """A row for each name. With no intercept, the constant's goes to whatever carries it."""
        if self.carrier is None:
            return converted[1 - self._intercept :]
        place, ones = self.carrier
        rows = np.searchsorted(self.reported, self._starts[place] + ones.nonzero()[0])
        handed = csr_array((np.ones(len(rows)), (rows, 0 * rows)), (len(self.reported), 1))
        return converted[1:] + handed @ converted[:1]

    def conditions(self, place: int) -> Floats:
        """Rows that take all the working weights to what a term's own must make zero."""
        own = np.arange(self._starts[place], self._starts[place + 1])
        rows = [np.eye(1, len(own), int(j))[0] for j in np.flatnonzero(self._original[own] != own)]
        rows += list(self.constraints.get(place, ()))
        if self.carrier is not None and self.carrier[0] == place:
            rows.append(self.carrier[1])
        padding = (1 + self._starts[place], self._starts[-1] - self._starts[place + 1])
        return np.pad(np.reshape(rows, (len(rows), len(own))), ((0, 0), padding))


def too_wide_to_overlap(product: Term) -> BasisfitError:
    """The refusal of a wide product beside its own factors."""
    return BasisfitError(
        f"{product.label} is too wide to stand beside a term that it contains; leave that term "
        "out, as a product spans each of its factors alone"
    )


def _component(factors: Sequence[Term], varies: Sequence[bool], slot: Sequence[int]) -> Floats:
    """Rows that pick one component out of a term's grid of weights."""
    varying, functions = iter(varies), iter(slot)
    parts = []
    for factor in factors:
        if not factor.sums_to_one:
            parts.append(np.eye(1, factor.size + 1, next(functions)))
        elif next(varying):
            parts.append(np.diff(np.eye(factor.size), axis=0))
        else:
            parts.append(np.ones((1, factor.size)))
    return kronecker(parts)
