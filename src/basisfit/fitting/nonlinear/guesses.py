"""Values for a parameter that the rows make plausible, in whatever units they come.

A parameter matters where it balances what it is added to, as m does in x − m, or where it brings
a function's argument near 1, as τ does in exp(−t/τ). So a guess takes a row at random, gives the
nearest such place above the parameter a value that matters there, and solves back down the tree.
Inside a sine or cosine, a frequency comes from the periodogram. The draws are seeded.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from basisfit._types import Floats
from basisfit.fitting.nonlinear.descent import Box
from basisfit.fitting.nonlinear.periodogram import strong_frequencies
from basisfit.formula.expression import Call, Expression, Name

# From a parameter up to the root: each call above it, and which argument leads to the parameter.
Path = list[tuple[Call, int]]

_SUMS, _WAVES = ("+", "-", "min", "max"), ("sin", "cos")
_TRANSPARENT = ("*", "/", "negative", "sqrt", "abs")
# The scale, in decades, of the logistic law of a factor: nine in ten lie within 1/200 and 200.
_SPREAD = 0.8
# A draw may be out of bounds, or have no solution, so this many are made for each that is wanted.
_ATTEMPTS = 4
_RESULT = "\0result"


@dataclass(frozen=True, eq=False)
class Clues:
    """What guesses are made from.

    Attributes
    ----------
    shapes
        Expressions that show how the parameters enter the model.
    columns, residuals
        The rows at hand, and what is still to be explained in each, times its weight.
    """

    names: Sequence[str]
    shapes: Sequence[Expression]
    box: Box
    columns: Mapping[str, Floats]
    residuals: Floats

    def guesses(self, known: Floats, count: int) -> Floats:
        """Up to ``count`` different points, which vary where ``known`` is NaN."""
        draw = _Draw(self, count)
        draw.values |= {n: v for n, v in zip(self.names, known, strict=True) if not np.isnan(v)}
        while missing := [name for name in self.names if name not in draw.values]:
            # One may have no scale until another has a value, as a width has none without a centre.
            options = ((name, draw.suggested(name)) for name in missing)
            name, found = next((o for o in options if o[1] is not None), (missing[0], None))
            draw.values[name] = draw.within_bounds(name, found)
        points = [np.broadcast_to(draw.values[name], count) for name in self.names]
        return np.unique(np.column_stack(points), axis=0)


class _Draw:
    """Many guesses side by side, each with a row of its own."""

    def __init__(self, clues: Clues, count: int) -> None:
        self._clues, self._count, self._rng = clues, count, np.random.default_rng(0)
        self.values: dict[str, Any] = {}

    def suggested(self, name: str) -> Floats | None:
        """Shape (attempts, guesses), not all finite; None if no place gives it a scale yet."""
        paths = [path for shape in self._clues.shapes for path in _paths(shape, name)]
        waves = [found for path in paths if (found := self._from_wave(name, path)) is not None]
        if waves:
            return self._rng.choice(np.concatenate(waves), (_ATTEMPTS, self._count))
        solved = [found for path in paths if (found := self._solved(path)) is not None]
        if not solved:
            return None
        return np.take_along_axis(np.array(solved), self._picks(len(solved))[None], 0)[0]

    def within_bounds(self, name: str, suggested: Floats | None) -> Floats:
        """The first attempt that is allowed; or else, and for some anyway, one from the bounds."""
        place = self._clues.names.index(name)
        low, high = self._clues.box.low[place], self._clues.box.high[place]
        attempts = self._signs() * self._factors() if suggested is None else suggested
        allowed = np.isfinite(attempts) & (attempts >= low) & (attempts <= high)
        values = np.take_along_axis(attempts, allowed.argmax(0)[None], 0)[0]
        even, lacking = self._rng.random(self._count), ~allowed.any(0)
        if np.isfinite(high - low):
            spread = low * (high / low) ** even if low * high > 0 else low + (high - low) * even
            return np.where(lacking | (self._rng.random(self._count) < 0.25), spread, values)
        if not lacking.all():
            return np.where(lacking, self._rng.choice(values[~lacking], self._count), values)
        sizes = np.where(np.isfinite(values), np.abs(values), self._factors()[0])
        return low + sizes if np.isfinite(low) else high - sizes if np.isfinite(high) else sizes

    def _solved(self, path: Path) -> Floats | None:
        """Give the nearest place that has a scale a value, and solve down to the parameter."""
        values = self.values | self._random_rows()
        for height, (call, place) in enumerate(path):
            if call.function in _SUMS and _leads_to_wave(path[height:]):
                continue
            if (wanted := self._wanted(call, place, values)) is not None:
                break
        else:
            return None
        for call, place in reversed(path[:height]):
            others = call.arguments[:place] + call.arguments[place + 1 :]
            if all(set(other.names) <= values.keys() for other in others):
                inverses = call.operation.inverses
                if inverses is not None:
                    undone = inverses(Name(_RESULT), *call.arguments)[place]
                    wanted = undone.evaluate(values | {_RESULT: wanted})
            elif call.function not in _SUMS:
                return None
        return wanted

    def _wanted(self, call: Call, place: int, values: dict[str, Any]) -> Floats | None:
        """Values that matter for one argument of a call; None if it takes its scale from above."""
        other = call.arguments[place - 1]
        is_known = set(other.names) <= values.keys()
        if call.function in _SUMS:
            return self._balancing(call, other.evaluate(values)) if is_known else None
        if call.function in _WAVES:
            return self._rng.uniform(-np.pi, np.pi, (_ATTEMPTS, self._count))
        if call.function == "^" and place == 0:
            varies = is_known and not self._clues.columns.keys().isdisjoint(other.names)
            return (
                np.exp(self._signs() * self._factors() / other.evaluate(values)) if varies else None
            )
        return None if call.function in _TRANSPARENT else self._signs() * self._factors()

    def _balancing(self, call: Call, other: Any) -> Floats:
        """What cancels the other argument in some row, or past either end, or is of its size."""
        cancels = np.broadcast_to(
            -other if call.function == "+" else other, (_ATTEMPTS, self._count)
        )
        of_its_size = self._signs() * self._factors() * np.where(cancels == 0, 1, cancels)
        finite = cancels[np.isfinite(cancels)]
        if not finite.size or np.ptp(finite) == 0:
            return of_its_size
        low, high, signs = finite.min(), finite.max(), self._signs()
        past = np.where(signs > 0, high, low) + signs * (high - low) * self._factors()
        # Between the rows too, most often near one.
        near = cancels + self._signs() * (high - low) * self._factors() / 200
        return np.choose(self._picks(6), [near, near, near, near, past, of_its_size])

    def _from_wave(self, name: str, path: Path) -> Floats | None:
        """If some angle is c(x)·θᵏ and a phase: the θ at which c has a strong frequency."""
        angle = next((call.arguments[0] for call, _ in path if call.function in _WAVES), None)
        if angle is None:
            return None
        clues = self._clues
        others = dict.fromkeys(clues.names, 1.0) | {
            other: value for other, value in self.values.items() if np.ndim(value) == 0
        }
        slope = angle.derivative(name)
        at_one, at_two = (slope.evaluate({**others, **clues.columns, name: v}) for v in (1.0, 2.0))
        if not (np.isfinite(at_one).all() and np.ptp(at_one) > 0):
            return None
        power = 1 + np.log2(np.ptp(at_two) / np.ptp(at_one))
        if not 0.1 < abs(power) < 10:
            return None
        place = clues.names.index(name)
        ends = np.array([clues.box.low[place], clues.box.high[place]])
        sign = 1.0 if ends[1] > 0 else -1.0
        low, high = np.sort(np.maximum(sign * ends, 0) ** power)
        cycles = at_one / (2 * np.pi * power)
        residuals = _less_a_line(cycles, clues.residuals)
        if not (low < high and residuals.any()):
            return None
        found = strong_frequencies(cycles, residuals, low, high)
        return sign * found ** (1 / power) if found.size else None

    def _random_rows(self) -> dict[str, Floats]:
        """Half are taken evenly, and half where the residuals are large, as under a peak."""
        squares = np.square(self._clues.residuals / (np.abs(self._clues.residuals).max() or 1))
        chances = squares + (squares.mean() or 1)
        rows = self._rng.choice(len(chances), (_ATTEMPTS, self._count), p=chances / chances.sum())
        return {name: column[rows] for name, column in self._clues.columns.items()}

    def _picks(self, choices: int) -> Any:
        return self._rng.integers(choices, size=(_ATTEMPTS, self._count))

    def _signs(self) -> Floats:
        return 2.0 * self._picks(2) - 1

    def _factors(self) -> Floats:
        return 10 ** self._rng.logistic(0, _SPREAD, (_ATTEMPTS, self._count))


def _paths(tree: Expression, name: str) -> Iterator[Path]:
    """One for each place where the name stands."""
    if tree == Name(name):
        yield []
    elif isinstance(tree, Call):
        for place, part in enumerate(tree.arguments):
            yield from ([*path, (tree, place)] for path in _paths(part, name))


def _leads_to_wave(path: Path) -> bool:
    """Whether it is a phase, which one turn covers whatever it is added to."""
    return next((c.function for c, _ in path if c.function not in _SUMS), None) in _WAVES


def _less_a_line(x: Floats, values: Floats) -> Floats:
    x, values = (x - x.mean()) / np.ptp(x), values - values.mean()
    return values - x * (x @ values) / (x @ x)
