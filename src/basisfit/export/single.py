"""How far an export in single precision is from the model, by doing its arithmetic in float32."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Floats
from basisfit.export.formulas import outputs
from basisfit.formula.operations import OPERATIONS
from basisfit.formula.variable import Variable
from basisfit.formula.writer import Code, Index, Writer, as_numbers
from basisfit.model.state import State

# By trial, the worst error at ten times as many points is within a fifth of that at these.
POINTS = 100_000
_SIGNS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def worst_errors(state: State, original: bool) -> Floats:
    """For each output, over the fitted ranges; with the arguments rounded to float, or not yet."""
    points = _points(state)
    rounded = {name: x.astype(np.float32).astype(float) for name, x in points.items()}
    with np.errstate(all="ignore"):
        single, *doubles = (
            np.array(
                [_values(result) + np.zeros(POINTS) for result in outputs(state, out, original)]
            )
            for out in (
                _Machine(np.float32, points),
                *(_Machine(np.float64, p) for p in (points, rounded)),
            )
        )
        errors = np.where(np.isfinite(doubles), np.abs(single - doubles), 0).max((0, 2))
    if not np.isfinite(errors).all():
        raise BasisfitError(
            "this model's numbers are too large or too small for single precision; export it in "
            "double, or fit it in other units"
        )
    return errors


def _points(state: State) -> dict[str, Floats]:
    """Each column at random over its range, and half of a positive one's over its decades."""
    generator, points = np.random.default_rng(0), {}
    for name in state.schema.input_columns:
        shares = points[name] = generator.random(POINTS)  # for a category, a share of its levels
        if name in state.digest.ranges:
            (low, high), shares[:2] = state.digest.ranges[name], (0, 1)
            points[name] = low + (high - low) * shares
            if low > 0:
                points[name][POINTS // 2 :] = low * (high / low) ** shares[POINTS // 2 :]
    return points


@dataclass(frozen=True)
class _Result(Code):
    """In place of text, what that text would compute at each point."""

    values: Any = None

    def _joined(self, sign: str, other: Code | float, binding: int) -> Code:
        right = other if isinstance(other, Code) else self.writer.number(other)
        return _Result(self.writer, "", values=_SIGNS[sign](self.values, _values(right)))


def _values(code: Code) -> Any:
    assert isinstance(code, _Result)
    return code.values


class _Machine(Writer):
    """Takes each step that a program is written with, in one precision."""

    def __init__(self, real: type, points: dict[str, Floats]) -> None:
        self.real, self.points = real, points

    def _result(self, values: Any) -> Code:
        return _Result(self, "", values=values)

    def number(self, value: Any) -> Code:
        return self._result(self.real(value))

    def column(self, name: str) -> Code:
        return self.number(self.points[name])

    def unless_missing(
        self, variable: Variable, value: Callable[[Code], Code], otherwise: Code
    ) -> Code:
        return value(self.variable(variable))

    def level(self, column: str, levels: Sequence[str], or_unknown: bool = False) -> Code:
        if (numbers := as_numbers(levels)) and len(np.unique(self.real(numbers))) < len(numbers):
            raise BasisfitError(
                f"single precision cannot tell the levels of {column!r} apart; export in double"
            )
        places = np.minimum(self.points[column] * len(levels), len(levels) - 1).astype(int)
        return self._result(places + or_unknown)

    def call(self, function: str, *arguments: Code) -> Code:
        evaluate = _HELPERS.get(function) or OPERATIONS[function].evaluate
        return self.number(evaluate(*map(_values, arguments)))

    def locate(self, x: Code, starts: Floats) -> tuple[Code, Code]:
        index = self._result(np.searchsorted(self.real(starts)[1:], _values(x), "right"))
        return index, x - self.entry(starts, [index])

    def entry(self, table: Floats, indices: Sequence[Code]) -> Code:
        return self.number(table[tuple(map(_values, indices))])

    def loop(self, count: int, body: Callable[[Index], Code]) -> Code:
        total = self.number(0)
        for j in range(count):
            total += body(self._result(j))
        return total


def _chebyshev(u: Any, degree: Any) -> Any:
    before, last = u, np.ones_like(u)
    for _ in range(int(degree)):
        before, last = last, 2 * u * last - before
    return last


_HELPERS: dict[str, Callable[..., Any]] = {
    "square": np.square,
    "wrap": np.mod,
    "chebyshev": _chebyshev,
}
