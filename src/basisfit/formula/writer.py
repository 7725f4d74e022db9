"""What a term is written with: arithmetic as text, and the operations that a language supplies."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from basisfit._types import Floats
from basisfit.formula.expression import Call, Expression
from basisfit.formula.operations import ATOM, PRODUCT, SUM
from basisfit.formula.variable import Variable
from basisfit.io.labels import number_text

# A loop takes four lines of C, so a sum of up to three is shorter written out.
_MOST_WRITTEN_OUT = 3


@dataclass(frozen=True)
class Code:
    """Source text. ``+ - * /`` join it, in the order written, with the brackets that needs."""

    writer: Writer
    text: str
    binding: int = ATOM

    def bracketed(self, binding: int) -> str:
        """The text, as an operand that must hold together at least this tightly."""
        return self.text if self.binding >= binding else f"({self.text})"

    def _joined(self, sign: str, other: Code | float, binding: int) -> Code:
        right = other if isinstance(other, Code) else self.writer.number(other)
        parts = self.bracketed(binding), sign, right.bracketed(binding + 1)
        return self.writer.code(self.writer.gap.join(parts), binding)

    def __add__(self, other: Code | float) -> Code:
        if not isinstance(other, Code) and other < 0:
            return self._joined("-", -other, SUM)
        return self._joined("+", other, SUM)

    def __sub__(self, other: Code | float) -> Code:
        return self._joined("-", other, SUM)

    def __mul__(self, other: Code | float) -> Code:
        return self._joined("*", other, PRODUCT)

    def __truediv__(self, other: Code | float) -> Code:
        return self._joined("/", other, PRODUCT)


_OPERATORS: dict[str, Callable[..., Code]] = {
    "+": Code.__add__,
    "-": Code.__sub__,
    "*": Code.__mul__,
    "/": Code.__truediv__,
    "negative": lambda x: x.writer.number(-1) * x,
}

# A position along a table's axis: known now, or only when the export runs.
Index = int | Code


class Writer(ABC):
    """One target language. `Term.written` knows nothing else of it."""

    gap = " "

    def code(self, text: str, binding: int = ATOM) -> Code:
        """Wrap text."""
        return Code(self, text, binding)

    @abstractmethod
    def number(self, value: float) -> Code:
        """A constant."""

    def exact(self, value: float) -> Code:
        """A constant whose last digits matter, as an origin's or a period's do."""
        return self.number(value)

    def measured_from(self, x: Code, origin: float) -> Code:
        """x − origin."""
        if origin == 0:
            return x
        return x - self.exact(origin) if origin > 0 else x + self.exact(-origin)

    def measured(self, inputs: Sequence[Variable], origins: Floats) -> list[Code]:
        """Each input less its origin."""
        return list(map(self.measured_from, map(self.variable, inputs), origins))

    def gaps(self, inputs: Sequence[Variable], points: Floats) -> Callable[[Index], list[Code]]:
        """x − points[j] along each input, both taken from the first point to shed any offset."""
        measured = [self.let(x) for x in self.measured(inputs, points[0])]
        axes = list(zip(measured, (points - points[0]).T, strict=True))
        return lambda j: [x - self.pick(along, j) for x, along in axes]

    def affine(self, inputs: Sequence[Variable], origins: Floats, axes: Floats) -> WeightedSum:
        """Of the functions (x − origins) · axes."""
        measured = self.measured(inputs, origins)
        return lambda w: self.add([x * w.times(axes)(i) for i, x in enumerate(measured)])

    def let(self, value: Code) -> Code:
        """A value that will be used more than once."""
        return value

    def variable(self, variable: Variable) -> Code:
        """A numeric input of a term."""
        return self.arithmetic(variable.expression, self.column)

    def arithmetic(self, tree: Expression, named: Callable[[str], Code]) -> Code:
        """An expression, given the code for each of its names."""
        if not tree.names:
            return self.exact(float(tree.evaluate({})))
        if not isinstance(tree, Call):
            return named(tree.names[0])
        parts = [self.arithmetic(part, named) for part in tree.arguments]
        if tree.function in _OPERATORS:
            return _OPERATORS[tree.function](*parts)
        return self.call(tree.function, *parts)

    @abstractmethod
    def column(self, name: str) -> Code:
        """A numeric column. A missing value must give no number."""

    @abstractmethod
    def unless_missing(
        self, variable: Variable, value: Callable[[Code], Code], otherwise: Code
    ) -> Code:
        """An expression of a numeric input, or ``otherwise`` in a row that lacks it."""

    @abstractmethod
    def level(self, column: str, levels: Sequence[str], or_unknown: bool = False) -> Code:
        """The index of a category's value. An unknown one must give no number.

        With ``or_unknown``, the index among the levels with "any other" put before them.
        """

    @abstractmethod
    def call(self, function: str, *arguments: Code) -> Code:
        """A function of expressions, or ^, sign, square, wrap (x mod p) or chebyshev (u, k)."""

    @abstractmethod
    def locate(self, x: Code, starts: Floats) -> tuple[Code, Code]:
        """The index of the last start at or below x (else the first), and x less that start."""

    @abstractmethod
    def entry(self, table: Floats, indices: Sequence[Code]) -> Code:
        """``table[indices]``."""

    @abstractmethod
    def loop(self, count: int, body: Callable[[Index], Code]) -> Code:
        """`total`, over more than a few."""

    def pick(self, table: Floats, index: Index) -> Code:
        """``table[index]``."""
        return self.number(table[index]) if isinstance(index, int) else self.entry(table, [index])

    def add(self, parts: Sequence[Code]) -> Code:
        """The sum."""
        return reduce(Code.__add__, parts) if parts else self.number(0)

    def total(self, count: int, body: Callable[[Index], Code]) -> Code:
        """Σ body(j) for j below ``count``."""
        if count <= _MOST_WRITTEN_OUT:
            return self.add([body(j) for j in range(count)])
        return self.loop(count, body)


@dataclass(frozen=True, eq=False)
class Weights:
    """A term's weights, along the first axis of ``table``.

    In a product, each weight is itself a sum over the ``inner`` factors, whose axes come next.
    The last axes are those that the outer factors have ``chosen`` from at run time.
    """

    out: Writer
    table: Floats
    inner: Sequence[WeightedSum] = ()
    chosen: tuple[Code, ...] = ()

    def mapped(self, change: Callable[[Floats], Floats]) -> Weights:
        """With the first axis replaced by one or more others."""
        return replace(self, table=change(self.table))

    def times(self, matrix: Floats) -> Weights:
        """``matrix @ weights``."""
        return self.mapped(partial(np.tensordot, matrix, axes=1))

    def __call__(self, *indices: Index) -> Code:
        table, chosen = self.table, self.chosen
        for index in indices:
            if isinstance(index, int):
                table = table[index]
            else:
                table, chosen = np.moveaxis(table, 0, -1), (*chosen, index)
        if self.inner:
            return self.inner[0](Weights(self.out, table, self.inner[1:], chosen))
        return self.out.entry(table, chosen) if chosen else self.out.number(float(table))


# Writes Σⱼ wⱼφⱼ(x) for a term's functions, given their weights.
WeightedSum = Callable[[Weights], Code]


def as_numbers(levels: Sequence[str]) -> list[float] | None:
    """The levels of a category that came as numbers, such as those of ``cat(cylinders)``."""
    try:
        values = [float(level) for level in levels]
    except ValueError:
        return None
    pairs = zip(values, levels, strict=True)
    plain = all(abs(v) < 1e15 and len(s) < 16 and number_text(v) == s for v, s in pairs)
    return values if plain else None
