"""Arithmetic as a tree that evaluates, differentiates and prints. It is never run as code."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from basisfit._plain import storable
from basisfit.formula.operations import ATOM, NEGATION, OPERATIONS, POWER, SUM, Operation

_PLAIN_NAME = re.compile(r"[^\W\d]\w*")


class Values(Protocol):
    """An array or a number for each name, as a dict or a batch holds them."""

    def __getitem__(self, name: str, /) -> Any: ...


def quoted_name(name: str) -> str:
    """A name as the parser reads it, with backticks if it is awkward."""
    return name if _PLAIN_NAME.fullmatch(name) and name != "pi" else f"`{name.replace('`', '``')}`"


class Expression(ABC):
    """A node of the tree. Python's operators build further nodes, less any idle 0 or 1."""

    arguments: tuple[Expression, ...]

    @property
    def binding(self) -> int:
        """How tightly its text holds together."""
        return ATOM

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The columns and parameters, in the order of their first use."""
        return tuple(dict.fromkeys(name for part in self.arguments for name in part.names))

    @cached_property
    def depth(self) -> int:
        """The most operations between a leaf and the result."""
        return max((part.depth + 1 for part in self.arguments), default=0)

    def calls(self) -> list[Call]:
        """Every operation in it, each after its arguments."""
        return []

    def evaluate(self, values: Values) -> Any:
        """The value, which is not finite outside a function's domain."""
        with np.errstate(all="ignore"):
            return self._value(values, None)

    @abstractmethod
    def _value(self, values: Values, known: dict[Expression, Any] | None) -> Any: ...

    @abstractmethod
    def text(self, spell: Callable[[str], str] = quoted_name) -> str:
        """As the parser reads it, or with the names spelt in another way."""

    def operand(self, binding: int, spell: Callable[[str], str] = quoted_name) -> str:
        """`text`, where it must hold together at least this tightly."""
        return self.text(spell) if self.binding >= binding else f"({self.text(spell)})"

    def derivative(self, name: str) -> Expression:
        """The partial derivative."""
        return ZERO

    def substitute(self, replacements: Mapping[str, Expression | float]) -> Expression:
        """With something else in the place of each of these names."""
        return self

    def solved_for(self, name: str, result: Expression) -> Expression | None:
        """``name`` in terms of the result and the other names; None if it cannot be isolated.

        Where several values give one result, as with a square or a sine, it is the principal one.
        """
        return None

    def landmarks(self) -> list[Expression]:
        """Expressions that are 0 where some function in it has a pole, kink, peak or end."""
        return [z for call in self.calls() for z in call.operation.landmarks(*call.arguments)]

    def is_linear_in(self, names: Collection[str]) -> bool:
        """Whether it is c + Σ name·cₙ, where no c holds any of these names."""
        return all(set(self.derivative(name).names).isdisjoint(names) for name in names)

    def apply(self, function: str, *others: Expression | float) -> Expression:
        """``function(self, *others)``."""
        return Call(function, (self, *map(as_expression, others)))

    def clipped(self, low: float, high: float) -> Expression:
        """The nearest value from ``low`` to ``high``."""
        return self.apply("max", low).apply("min", high)

    def root(self, power: Expression) -> Expression:
        """What gives this when raised to ``power``: not negative, unless the power is odd."""
        if not power.names and power.evaluate({}) % 2 == 1:
            return self.apply("sign") * self.apply("abs") ** (1 / power)
        return self.apply("max", 0) ** (1 / power)

    def __add__(self, other: Expression | float) -> Expression:
        return _combined("+", self, other)

    def __radd__(self, other: float) -> Expression:
        return _combined("+", other, self)

    def __sub__(self, other: Expression | float) -> Expression:
        return _combined("-", self, other)

    def __rsub__(self, other: float) -> Expression:
        return _combined("-", other, self)

    def __mul__(self, other: Expression | float) -> Expression:
        return _combined("*", self, other)

    def __rmul__(self, other: float) -> Expression:
        return _combined("*", other, self)

    def __truediv__(self, other: Expression | float) -> Expression:
        return _combined("/", self, other)

    def __rtruediv__(self, other: float) -> Expression:
        return _combined("/", other, self)

    def __pow__(self, other: Expression | float) -> Expression:
        return _combined("^", self, other)

    def __rpow__(self, other: float) -> Expression:
        return _combined("^", other, self)

    def __neg__(self) -> Expression:
        return self.apply("negative")


@storable("number")
@dataclass(frozen=True)
class Number(Expression):
    """A constant."""

    value: float
    arguments = ()

    @property
    def binding(self) -> int:
        return NEGATION if self.value < 0 else ATOM

    def _value(self, values: Values, known: dict[Expression, Any] | None) -> Any:
        return self.value

    def text(self, spell: Callable[[str], str] = quoted_name) -> str:
        return repr(self.value).removesuffix(".0")

    def __neg__(self) -> Expression:
        return Number(-self.value)


ZERO, ONE = Number(0.0), Number(1.0)  # the identities of addition and multiplication


@storable("name")
@dataclass(frozen=True)
class Name(Expression):
    """A column or a parameter."""

    name: str
    arguments = ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    def _value(self, values: Values, known: dict[Expression, Any] | None) -> Any:
        return values[self.name]

    def text(self, spell: Callable[[str], str] = quoted_name) -> str:
        return spell(self.name)

    def derivative(self, name: str) -> Expression:
        return ONE if name == self.name else ZERO

    def substitute(self, replacements: Mapping[str, Expression | float]) -> Expression:
        return as_expression(replacements.get(self.name, self))

    def solved_for(self, name: str, result: Expression) -> Expression | None:
        return result if name == self.name else None


@storable("call")
@dataclass(frozen=True)
class Call(Expression):
    """An operator or a function, by its name in `OPERATIONS`."""

    function: str
    arguments: tuple[Expression, ...]

    def __post_init__(self) -> None:
        if self.function not in OPERATIONS or self.operation.arity != len(self.arguments):
            raise ValueError(f"unknown function {self.function!r} of {len(self.arguments)} values")

    @property
    def operation(self) -> Operation:
        """What the function does."""
        return OPERATIONS[self.function]

    @property
    def binding(self) -> int:
        return self.operation.binding

    def calls(self) -> list[Call]:
        return [*(call for part in self.arguments for call in part.calls()), self]

    def _value(self, values: Values, known: dict[Expression, Any] | None) -> Any:
        if known is not None and self in known:
            return known[self]
        value = self.operation.evaluate(*(part._value(values, known) for part in self.arguments))
        if known is not None:
            known[self] = value
        return value

    def text(self, spell: Callable[[str], str] = quoted_name) -> str:
        binding, parts = self.binding, self.arguments
        if binding == ATOM:
            inside = ", ".join(part.text(spell) for part in parts)
            return f"{self.function}({inside})" if parts else self.function
        if binding == NEGATION:
            return f"-{parts[0].operand(POWER, spell)}"
        left, right = (ATOM, NEGATION) if binding == POWER else (binding, binding + 1)
        sign = f" {self.function} " if binding == SUM else self.function
        return parts[0].operand(left, spell) + sign + parts[1].operand(right, spell)

    def derivative(self, name: str) -> Expression:
        if name not in self.names:
            return ZERO
        total: Expression = ZERO
        slopes = self.operation.slopes(self, *self.arguments)
        for part, outer in zip(self.arguments, slopes, strict=True):
            inner = part.derivative(name)
            # Where the argument stands still so does the result, as (x/c)^½ does in c at x = 0.
            is_guarded = self.operation.is_steep and inner.names
            total += inner.apply("scale", outer) if is_guarded else inner * outer
        return total

    def substitute(self, replacements: Mapping[str, Expression | float]) -> Expression:
        return Call(self.function, tuple(part.substitute(replacements) for part in self.arguments))

    def solved_for(self, name: str, result: Expression) -> Expression | None:
        places = [place for place, part in enumerate(self.arguments) if name in part.names]
        if len(places) > 1:
            return self._solved_as_ratio(name, result)
        if not places or self.operation.inverses is None:
            return None
        inner = self.operation.inverses(result, *self.arguments)[places[0]]
        return self.arguments[places[0]].solved_for(name, inner)

    def _solved_as_ratio(self, name: str, result: Expression) -> Expression | None:
        """For (a·x + b)/(c·x + d), as inside a logit, and for a·x + b."""
        top, bottom = self.arguments if self.function == "/" else (self, ONE)
        if not (top.is_linear_in([name]) and bottom.is_linear_in([name])):
            return None
        b, d = top.substitute({name: 0}), bottom.substitute({name: 0})
        return (result * d - b) / (top.derivative(name) - result * bottom.derivative(name))


def as_expression(value: Expression | float) -> Expression:
    """A number as a node."""
    return value if isinstance(value, Expression) else Number(float(value))


def evaluate_all(expressions: Iterable[Expression], values: Values) -> list[Any]:
    """Each one's value. What they have in common, as derivatives do, is computed once."""
    known: dict[Expression, Any] = {}
    with np.errstate(all="ignore"):
        return [expression._value(values, known) for expression in expressions]


def _combined(sign: str, first: Expression | float, second: Expression | float) -> Expression:
    left, right = as_expression(first), as_expression(second)
    call = Call(sign, (left, right))
    if isinstance(left, Number) and isinstance(right, Number):
        return Number(float(call.evaluate({})))
    if right == (ZERO if sign in "+-" else ONE):
        return left
    if (sign, left) in (("+", ZERO), ("*", ONE)):
        return right
    if (sign, left) in (("*", ZERO), ("/", ZERO)) or (sign, right) == ("*", ZERO):
        return ZERO
    return call
