"""Options of a family that hold parameters: a knot, a centre, a width or a period to be found."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

from basisfit._errors import BasisfitError
from basisfit.formula.expression import Expression, Name, as_expression
from basisfit.formula.parameter import Parameter, parameters_in
from basisfit.formula.variable import Variable

# The period that ``period="auto"`` stands for, until each is given a name of its own.
AUTOMATIC = Parameter(1.0, "'auto'")


class Searched(float):
    """The present value of an option that is an expression of parameters, such as ``m + 2``.

    A family takes it as the number that it is, which is 1 until the search begins.
    """

    expression: Expression
    is_length = False

    @staticmethod
    def of(expression: Expression, value: float = 1.0, is_length: bool = False) -> Searched:
        """A length must be above 0."""
        if not (0 if is_length else -math.inf) < value < math.inf:
            raise BasisfitError(f"{expression.text()} cannot be {value:g} where it is used")
        option = Searched(value)
        option.expression, option.is_length = expression, is_length
        return option

    def __repr__(self) -> str:
        return AUTOMATIC.name if self.expression == AUTOMATIC else self.expression.text()


def searched_in(option: object) -> Iterator[Searched]:
    """Those in an option's value, however deep in its lists."""
    if isinstance(option, Searched):
        yield option
    elif isinstance(option, tuple):
        for item in option:
            yield from searched_in(item)


def is_searched(*options: object) -> bool:
    """Whether any of these holds a parameter."""
    return next(searched_in(options), None) is not None


def option_at(option: Any, values: Mapping[str, Expression | float]) -> Any:
    """An option or a variable, with the parameters in it at these values."""
    if isinstance(option, Variable) and parameters_in(option.expression):
        return Variable(option.expression.substitute(values))
    if isinstance(option, Searched):
        expression = option.expression.substitute(values)
        return Searched.of(expression, float(expression.evaluate({})), option.is_length)
    return tuple(option_at(item, values) for item in option) if type(option) is tuple else option


def tree_of(option: object) -> Expression:
    """A numeric option as an expression; 1 if it is left open, or given as a duration."""
    if isinstance(option, Searched):
        return option.expression
    return as_expression(option if isinstance(option, float) else 1)


def waves(variable: Variable, period: object) -> list[Expression]:
    """The `Family.shapes` of functions that repeat."""
    return [(2 * math.pi * variable.expression / tree_of(period)).apply("sin")]


def with_names(tree: Expression) -> Expression:
    """The tree with its parameters as plain names, by which it can be differentiated."""
    return tree.substitute({name: Name(name) for name in parameters_in(tree)})
