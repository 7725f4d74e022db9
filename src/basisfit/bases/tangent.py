"""How a curve moves with the parameters inside its terms, as a term of its own."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from basisfit._limits import LARGEST_MAGNITUDE
from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.bases.design import Design
from basisfit.bases.term import Categories, Term
from basisfit.formula.expression import Number
from basisfit.formula.variable import Variable
from basisfit.formula.writer import WeightedSum, Writer
from basisfit.io.batch import Batch
from basisfit.rows.computed import columns_of, with_computed
from basisfit.rows.survey import Ranges


def functions_of(term: Term, batch: Batch) -> Floats:
    """The term's functions and then its offset, computed afresh from the columns."""
    batch = with_computed(batch, term.variables)
    offset = sum((np.asarray(batch[v.key]) for v in term.offsets), np.zeros(batch.length))
    return np.column_stack([term.evaluate(batch), offset])


def _slopes_of(term: Term, batch: Batch, column: str) -> Floats:
    batch = with_computed(batch, term.variables)
    moving = (v.derivative(batch, column) for v in term.offsets if column in v.columns)
    slopes = Design((term,)).derivative(batch, column)[:, 1:]
    return np.column_stack([slopes, sum(moving, np.zeros(batch.length))])


@storable("central-difference")
@dataclass(frozen=True, eq=False)
class CentralDifference:
    """The term at ``place`` in the design, with one parameter a little higher and a little lower.

    Any family can so have a parameter, with no derivative of its own. ``weights`` are the term's,
    with a 1 for its offset, over the distance between the two values. ``mean`` is that of the
    derivative over a sample of the rows.
    """

    parameter: str
    place: int
    higher: Term
    lower: Term
    weights: Floats
    mean: float = 0.0

    def of(self, functions: Callable[[Term], Floats]) -> Floats:
        """The derivative of the weighted sum of these."""
        return (functions(self.higher) - functions(self.lower)) @ self.weights


@storable("tangent")
@dataclass(frozen=True, eq=False)
class TangentTerm(Term):
    """∂f/∂θ for each parameter θ at its value.

    Its weights are steps from those values: zero in a finished fit, but uncertain like any other.
    ``blur`` is how far each function can be trusted.
    """

    values: dict[str, float]
    differences: tuple[CentralDifference, ...]
    blur: Floats
    is_shown = False

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        inputs = (variable for each in self.differences for variable in each.higher.variables)
        return tuple(map(Variable, columns_of(inputs)))

    @property
    def size(self) -> int:
        return len(self.values)

    @property
    def label(self) -> str:
        return f"parameters({', '.join(self.values)})"

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.values)

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.names

    @property
    def searched(self) -> Mapping[str, float]:
        return self.values

    @property
    def categories(self) -> Categories:
        return {v: c for each in self.differences for v, c in each.higher.categories.items()}

    def held(self) -> Term:
        return replace(self, blur=np.full(self.size, LARGEST_MAGNITUDE))

    @cached_property
    def computed(self) -> tuple[Variable, ...]:
        numbers = {name: Number(value) for name, value in self.values.items()}
        inputs = (v for each in self.differences for v in each.higher.variables if v.is_computed)
        return tuple({Variable(v.expression.substitute(numbers)): None for v in inputs})

    def breakpoints(self, variable: Variable, ends: Batch) -> Floats:
        terms = (term for each in self.differences for term in (each.higher, each.lower))
        factors = (factor for term in terms for factor in term.factorised())
        own = (f for f in factors if f.variables == (variable,) and not f.periods)
        return np.concatenate([[], *(factor.breakpoints(variable, ends) for factor in own)])

    def share_of(self, place: int) -> tuple[Term, Floats] | None:
        own, rest = tuple(d for d in self.differences if d.place == place), np.zeros(self.size)
        for each in self.differences:
            rest[self.names.index(each.parameter)] += each.mean * (each.place != place)
        return (replace(self, differences=own), rest) if own else None

    def slopes_of(self, place: int, quantity: Callable[[Term], Floats]) -> Floats | float:
        units, slopes = np.eye(self.size), []
        for each in self.differences:
            if each.place == place:
                slope = (quantity(each.higher) - quantity(each.lower)) * each.weights[-1]
                slopes.append(np.outer(slope, units[self.names.index(each.parameter)]))
        return sum(slopes, 0.0)

    def evaluate(self, batch: Batch) -> Floats:
        return self._columns(batch, lambda term: functions_of(term, batch))

    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        return self._columns(batch, lambda term: _slopes_of(term, batch, variable.column))

    def combine(self, batch: Batch, weights: Floats, shift: Floats) -> Floats:
        if weights.any():
            return super().combine(batch, weights, shift)
        return np.zeros((batch.length, weights.shape[1]))

    def written(self, out: Writer) -> WeightedSum:
        return lambda w: out.add([])

    def rounding(self, ranges: Ranges) -> Floats:
        return self.blur

    def _columns(self, batch: Batch, functions: Callable[[Term], Floats]) -> Floats:
        columns = np.zeros((self.size, batch.length))
        with np.errstate(invalid="ignore"):
            for each in self.differences:
                columns[self.names.index(each.parameter)] += each.of(functions)
        return columns.T
