"""The term that ``y = ...`` makes: one function for each parameter, ∂f/∂parameter."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from basisfit._limits import LARGEST_MAGNITUDE
from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.bases.term import Term
from basisfit.formula.equation import Equation
from basisfit.formula.expression import ONE, ZERO, Call, Expression, Name
from basisfit.formula.parameter import as_parameters
from basisfit.formula.variable import Variable
from basisfit.formula.writer import WeightedSum, Writer
from basisfit.io.batch import Batch
from basisfit.rows.survey import Ranges


@storable("equation-term")
@dataclass(frozen=True, eq=False)
class EquationTerm(Term):
    """An equation, linearised about ``values``.

    For a weight the function is its φⱼ. For a searched parameter it is the curve's slope, whose
    own weight is a step from that value: zero in a finished fit, but uncertain like any other.
    ``blur`` is how far such a slope can be trusted.
    """

    equation: Equation
    values: dict[str, float] = field(default_factory=dict)
    blur: dict[str, float] = field(default_factory=dict)
    has_units = True

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        # A function that no parameter moves is among them, to have a row outside its domain named.
        settled = (f for f in self.equation.functions[:-1] if self._is_settled(f))
        columns = map(Variable, self.equation.columns)
        return tuple(dict.fromkeys([*columns, *map(Variable, settled), *self.offsets]))

    def _is_settled(self, function: Expression) -> bool:
        return bool(function.names) and set(function.names) <= set(self.equation.columns)

    @cached_property
    def offsets(self) -> tuple[Variable, ...]:
        weightless = self.equation.functions[-1]
        if weightless == ZERO:
            return ()
        if set(weightless.names).isdisjoint(self.equation.columns):  # a variable needs a column
            weightless += Call("*", (ZERO, Name(self.equation.columns[0])))
        return (self._fixed(weightless),)

    @cached_property
    def computed(self) -> tuple[Variable, ...]:
        return tuple(map(self._fixed, self.equation.functions[:-1]))

    @property
    def size(self) -> int:
        return len(self.names)

    @property
    def label(self) -> str:
        return self.equation.expression.text(str)

    @property
    def names(self) -> tuple[str, ...]:
        return self.equation.parameters

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.names

    @property
    def searched(self) -> Mapping[str, float]:
        return {name: self.values[name] for name in self.equation.searched}

    def held(self) -> Term:
        return replace(self, blur=dict.fromkeys(self.blur, LARGEST_MAGNITUDE))

    def evaluate(self, batch: Batch) -> Floats:
        return self._columns(batch, self.names)

    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        if variable.is_computed:  # the functions are written in the columns themselves
            return np.zeros((batch.length, self.size))
        return self._columns(batch, self.names, variable.column)

    def combine(self, batch: Batch, weights: Floats, shift: Floats) -> Floats:
        used = np.flatnonzero(weights.any(1))
        functions = self._columns(batch, tuple(self.names[j] for j in used))
        return (functions - shift[used]) @ weights[used]

    def written(self, out: Writer) -> WeightedSum:
        places = map(self.names.index, self.equation.weights)
        functions = dict(zip(places, self.computed, strict=True))
        values = {j: out.variable(v) for j, v in functions.items() if v.expression != ONE}
        return lambda w: out.add([w(j) * values[j] if j in values else w(j) for j in functions])

    def rounding(self, ranges: Ranges) -> Floats:
        return np.array([self.blur.get(name, 0.0) for name in self.names])

    def is_flat(self, ranges: Ranges) -> bool:
        return False

    def _fixed(self, tree: Expression) -> Variable:
        return Variable(tree.substitute(as_parameters(self.searched)))

    def _columns(self, batch: Batch, names: tuple[str, ...], along: str | None = None) -> Floats:
        values: dict[str, Any] = {name: batch[name] for name in self.equation.columns}
        columns = np.empty((len(names), batch.length))
        found = self.equation.jacobian(values | self.values, names, along)
        for column, function in zip(columns, found.values(), strict=True):
            column[:] = function
        return columns.T
