"""Options of a family that hold parameters: a knot, a centre, a width or a period to be found."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

from basisfit._errors import BasisfitError
from basisfit.formula.expression import Expression, Name, as_expression
from basisfit.formula.parameter import parameters_in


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
        return self.expression.text()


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


def option_at(option: Any, values: Mapping[str, float]) -> Any:
    """An option's value, with the parameters in it at these values."""
    if isinstance(option, Searched):
        expression = option.expression.substitute(values)
        return Searched.of(expression, float(expression.evaluate({})), option.is_length)
    return tuple(option_at(item, values) for item in option) if type(option) is tuple else option


def tree_of(option: float) -> Expression:
    """A numeric option as an expression."""
    return option.expression if isinstance(option, Searched) else as_expression(option)


def with_names(tree: Expression) -> Expression:
    """The tree with its parameters as plain names, by which it can be differentiated."""
    return tree.substitute({name: Name(name) for name in parameters_in(tree)})
