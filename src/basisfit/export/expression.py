"""Arithmetic as text, and the few operations beyond it that a target language must supply."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

from basisfit._types import Floats
from basisfit.io.labels import number_text

SUM, PRODUCT, ATOM = range(3)
_MOST_WRITTEN_OUT = 3


@dataclass(frozen=True)
class Expression:
    """Source text. ``+ - * /`` join it, in the order written, with the brackets that needs."""

    writer: Writer
    text: str
    binding: int = ATOM

    def bracketed(self, binding: int) -> str:
        """The text, as an operand that must hold together at least this tightly."""
        return self.text if self.binding >= binding else f"({self.text})"

    def _joined(self, sign: str, other: Expression | float, binding: int) -> Expression:
        right = other if isinstance(other, Expression) else self.writer.number(other)
        parts = self.bracketed(binding), sign, right.bracketed(binding + 1)
        return self.writer.expression(self.writer.gap.join(parts), binding)

    def __add__(self, other: Expression | float) -> Expression:
        if not isinstance(other, Expression) and other < 0:
            return self._joined("-", -other, SUM)
        return self._joined("+", other, SUM)

    def __sub__(self, other: Expression | float) -> Expression:
        return self._joined("-", other, SUM)

    def __mul__(self, other: Expression | float) -> Expression:
        return self._joined("*", other, PRODUCT)

    def __truediv__(self, other: Expression | float) -> Expression:
        return self._joined("/", other, PRODUCT)


# A position along a table's axis: known now, or only when the export runs.
Index = int | Expression


class Writer(ABC):
    """One target language. The formulas of the families are written against this alone."""

    gap = " "

    def expression(self, text: str, binding: int = ATOM) -> Expression:
        """Wrap text."""
        return Expression(self, text, binding)

    @abstractmethod
    def number(self, value: float) -> Expression:
        """A constant."""

    def exact(self, value: float) -> Expression:
        """A constant whose last digits matter, as an origin's or a period's do."""
        return self.number(value)

    def measured_from(self, x: Expression, origin: float) -> Expression:
        """x − origin."""
        if origin == 0:
            return x
        return x - self.exact(origin) if origin > 0 else x + self.exact(-origin)

    def let(self, value: Expression) -> Expression:
        """A value that will be used more than once."""
        return value

    @abstractmethod
    def variable(self, column: str, transforms: Sequence[str]) -> Expression:
        """A numeric input."""

    @abstractmethod
    def level(self, column: str, levels: Sequence[str]) -> Expression:
        """The index of a category's value. An unknown one must give no number."""

    @abstractmethod
    def call(self, function: str, *arguments: Expression) -> Expression:
        """A transform, or abs, cos, sin, tanh, max, square, wrap (x mod p) or chebyshev (u, k)."""

    @abstractmethod
    def locate(self, x: Expression, starts: Floats) -> tuple[Expression, Expression]:
        """The index of the last start at or below x (else the first), and x less that start."""

    @abstractmethod
    def entry(self, table: Floats, indices: Sequence[Expression]) -> Expression:
        """``table[indices]``."""

    @abstractmethod
    def loop(self, count: int, body: Callable[[Index], Expression]) -> Expression:
        """`total`, over more than a few."""

    def pick(self, table: Floats, index: Index) -> Expression:
        """``table[index]``."""
        return self.number(table[index]) if isinstance(index, int) else self.entry(table, [index])

    def add(self, parts: Sequence[Expression]) -> Expression:
        """The sum."""
        return reduce(Expression.__add__, parts) if parts else self.number(0)

    def total(self, count: int, body: Callable[[Index], Expression]) -> Expression:
        """Σ body(j) for j below ``count``."""
        if count <= _MOST_WRITTEN_OUT:
            return self.add([body(j) for j in range(count)])
        return self.loop(count, body)


def as_numbers(levels: Sequence[str]) -> list[float] | None:
    """The levels of a category that came as numbers, such as those of ``cat(cylinders)``."""
    try:
        values = [float(level) for level in levels]
    except ValueError:
        return None
    pairs = zip(values, levels, strict=True)
    plain = all(abs(v) < 1e15 and len(s) < 16 and number_text(v) == s for v, s in pairs)
    return values if plain else None
