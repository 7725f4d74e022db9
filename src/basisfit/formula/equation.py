"""The right side of ``y = ...``, taken apart as f₀(x; θ) + Σⱼ wⱼφⱼ(x; θ)."""

from __future__ import annotations

import operator
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from basisfit._plain import storable
from basisfit.formula.expression import ZERO, Call, Expression, Name, evaluate_all

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


@storable("equation")
@dataclass(frozen=True)
class Equation:
    """An expression, with its names that are ``weights`` w and those that are ``searched`` θ."""

    expression: Expression
    weights: tuple[str, ...]
    searched: tuple[str, ...]

    @staticmethod
    def of(expression: Expression, columns: Collection[str], started: Collection[str]) -> Equation:
        """Choose the weights that leave the fewest others without a start, and then the most.

        In a·(1 + b·x + c·x²) they can be a, or b and c, but not all three.
        """
        names = [name for name in expression.names if name not in columns]
        holds = {name: expression.derivative(name).names for name in names}
        linear = [name for name in names if name not in holds[name]]
        choices: list[list[str]] = []
        for first in linear:
            choices.append(choice := [first])
            for name in linear:
                # Both ways, as a factor of 0 can vanish from one derivative and stay in another.
                if all(name not in (own, *holds[own]) and own not in holds[name] for own in choice):
                    choice.append(name)
        best = max(choices, key=lambda c: (sum(n not in started for n in c), len(c)), default=[])
        weights, searched = ([n for n in names if (n in best) == kind] for kind in (True, False))
        return Equation(expression, tuple(weights), tuple(searched))

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        """Both kinds, in the order that they are written."""
        return tuple(n for n in self.expression.names if n in self.weights + self.searched)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The other names."""
        return tuple(name for name in self.expression.names if name not in self.parameters)

    @cached_property
    def functions(self) -> tuple[Expression, ...]:
        """Each φⱼ, and then f₀."""
        weightless = _without(self.expression, self.weights)
        return (*map(self.expression.derivative, self.weights), weightless)

    @cached_property
    def _slopes(self) -> list[tuple[str, str | None, Expression]]:
        """Those ∂φⱼ/∂θ that are not zero, each after the names of θ and of the weight."""
        pairs = list(zip([*self.weights, None], self.functions, strict=True))
        return [(n, w, f.derivative(n)) for n in self.searched for w, f in pairs if n in f.names]

    def jacobian(
        self, values: Mapping[str, Any], names: Collection[str], along: str | None = None
    ) -> dict[str, Any]:
        """∂f/∂name for each of these parameters; with ``along``, its slope in that column."""
        own = {w: f for w, f in zip(self.weights, self.functions, strict=False) if w in names}
        slopes = [slope for slope in self._slopes if slope[0] in names]
        trees = [*own.values(), *(tree for _, _, tree in slopes)]
        found = evaluate_all([t.derivative(along) if along else t for t in trees], values)
        columns = dict(zip(own, found, strict=False))
        with np.errstate(all="ignore"):
            for (name, weight, _), slope in zip(slopes, found[len(own) :], strict=True):
                # Where a function has saturated, as 1/(1 + e⁸⁰⁰) has, the chain rule gives ∞/∞.
                if not np.isfinite(np.sum(slope)):
                    slope = np.where(np.isfinite(slope), slope, 0.0)
                part = slope * values[weight] if weight else slope
                columns[name] = columns[name] + part if name in columns else part
        return {name: columns.get(name, 0.0) for name in names}


def _without(tree: Expression, weights: Collection[str]) -> Expression:
    """The tree with each weight at zero, and what they multiply left out."""
    if set(tree.names).isdisjoint(weights):
        return tree
    if isinstance(tree, Name):
        return ZERO
    assert isinstance(tree, Call)
    parts = [_without(part, weights) for part in tree.arguments]
    if tree.function == "negative":
        return ZERO if parts[0] == ZERO else -parts[0]
    if tree.function in _ARITHMETIC:
        return _ARITHMETIC[tree.function](*parts)
    return Call(tree.function, tuple(parts))
