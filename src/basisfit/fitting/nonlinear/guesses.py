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

from basisfit._types import Floats, Integers
from basisfit.fitting.nonlinear.descent import Box
from basisfit.fitting.nonlinear.periodogram import strong_frequencies
from basisfit.formula.expression import Call, Expression, Name

# From a parameter up to the root: each call above it, and which argument leads to the parameter.
Ancestry = list[tuple[Call, int]]

_SUMS, _WAVES = ("+", "-", "min", "max"), ("sin", "cos")
_SCALINGS = ("*", "/", "negative", "sqrt", "abs")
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
        The rows at hand, and √w times what is still to be explained in each.
    """

    names: Sequence[str]
    shapes: Sequence[Expression]
    box: Box
    columns: Mapping[str, Floats]
    residuals: Floats

    def guesses(self, known: Floats, count: int) -> Floats:
        """Up to ``count`` different points, which vary where ``known`` is NaN."""
        given = {n: v for n, v in zip(self.names, known, strict=True) if not np.isnan(v)}
        draw = _Draw(self, given, count)
        while missing := [name for name in self.names if name not in draw.values]:
            # One may have no scale until another has a value, as a width has none without a centre.
            options = ((name, draw.suggested(name)) for name in missing)
            name, found = next((o for o in options if o[1] is not None), (missing[0], None))
            draw.values[name] = draw.within_bounds(name, found)
        points = [np.broadcast_to(draw.values[name], count) for name in self.names]
        return np.unique(np.column_stack(points), axis=0)


def is_phase(name: str, shapes: Sequence[Expression]) -> bool:
    """Whether the parameter is only ever added to the angle of a wave."""
    return all(place and _is_phase(place) for shape in shapes for place in _ancestries(shape, name))


def importance(residuals: Floats) -> Floats:
    """Chances for the rows: half spread evenly, and half by the residuals, as under a peak."""
    squares = (residuals / (np.abs(residuals).max() or 1)) ** 2
    chances = squares + (squares.mean() or 1)
    return chances / chances.sum()


class _Draw:
    """Many guesses side by side. Arrays have the shape (attempts, guesses)."""

    def __init__(self, clues: Clues, given: dict[str, float], count: int) -> None:
        self._clues, self._given, self._shape = clues, given, (_ATTEMPTS, count)
        self._rng = np.random.default_rng(0)
        self.values: dict[str, Any] = dict(given)

    def suggested(self, name: str) -> Floats | None:
        """They need not be finite. None if no place gives the parameter a scale yet."""
        places = [found for shape in self._clues.shapes for found in _ancestries(shape, name)]
        if (waves := self._from_waves(name, places)).size:
            # Each gets its turn, and beside an earlier draw the likelier get more.
            turns = np.resize(np.arange(len(waves)), self._shape)
            is_first = len(self.values) == len(self._given)
            return waves[turns if is_first else self._picks(len(waves)) * turns // len(waves)]
        solved = [found for place in places if (found := self._solved(place)) is not None]
        return (
            np.take_along_axis(np.array(solved), self._picks(len(solved))[None], 0)[0]
            if solved
            else None
        )

    def within_bounds(self, name: str, suggested: Floats | None) -> Floats:
        """The first attempt that is allowed; or else, and for the last quarter, from the bounds."""
        low, high = (ends[self._clues.names.index(name)] for ends in self._clues.box)
        attempts, count = self._factors() if suggested is None else suggested, self._shape[1]
        usable = np.isfinite(attempts) & (attempts != 0)
        allowed = usable & (attempts >= low) & (attempts <= high)
        values = np.take_along_axis(attempts, allowed.argmax(0)[None], 0)[0]
        even, lacking = self._rng.random(count), ~allowed.any(0)
        if np.isfinite(high - low):
            spread = low * (high / low) ** even if low * high > 0 else low + (high - low) * even
            return np.where(lacking | (np.arange(count) > 0.75 * count), spread, values)
        if not lacking.all():
            return np.where(lacking, self._rng.choice(values[~lacking], count), values)
        sizes = np.abs(np.where(usable, attempts, self._factors())[0])
        return low + sizes if np.isfinite(low) else high - sizes if np.isfinite(high) else sizes

    def _solved(self, ancestry: Ancestry) -> Floats | None:
        """Give the nearest place that has a scale a value, and solve down to the parameter."""
        clues = self._clues
        rows = self._rng.choice(len(clues.residuals), self._shape, p=importance(clues.residuals))
        values = self.values | {name: column[rows] for name, column in clues.columns.items()}
        # One turn covers a phase, whatever it is added to.
        steps = [step for height, step in enumerate(ancestry) if not _is_phase(ancestry[height:])]
        options = ((height, self._wanted(*step, values)) for height, step in enumerate(steps))
        height, wanted = next((o for o in options if o[1] is not None), (0, None))
        for call, place in reversed(steps[:height]):
            if call.arguments[1:] and not set(call.arguments[place - 1].names) <= values.keys():
                if call.function not in _SUMS:
                    return None
            elif inverses := call.operation.inverses:
                undone = inverses(Name(_RESULT), *call.arguments)[place]
                wanted = undone.evaluate(values | {_RESULT: wanted})
        return wanted

    def _wanted(self, call: Call, place: int, values: dict[str, Any]) -> Floats | None:
        """Values that matter for one argument of a call; None if it takes its scale from above."""
        other = call.arguments[place - 1]
        is_known = set(other.names) <= values.keys()
        if call.function in _SUMS:
            sign = -1 if call.function == "+" else 1
            return self._balancing(sign * other.evaluate(values)) if is_known else None
        if call.function in _WAVES:
            return self._rng.uniform(-np.pi, np.pi, self._shape)
        if call.function == "^" and place == 0:  # a base is a rate if its exponent is an input
            is_rate = is_known and not self._clues.columns.keys().isdisjoint(other.names)
            return np.exp(self._factors() / other.evaluate(values)) if is_rate else None
        return None if call.function in _SCALINGS else self._factors()

    def _balancing(self, cancels: Any) -> Floats:
        """Near what cancels a sum in some row, or past either end of those, or of their size."""
        cancels = np.broadcast_to(cancels, self._shape)
        of_its_size = self._factors() * np.where(cancels == 0, 1, cancels)
        finite = cancels[np.isfinite(cancels)]
        if not finite.size or np.ptp(finite) == 0:
            return of_its_size
        distances = np.ptp(finite) * self._factors()
        near = cancels + distances / 200
        past = np.where(distances > 0, finite.max(), finite.min()) + distances
        return np.choose(self._picks(6), [near, near, near, near, past, of_its_size])

    def _from_waves(self, name: str, places: list[Ancestry]) -> Floats:
        """If some angle is c(x)·θᵏ and a phase: each θ at which c has a strong frequency."""
        clues = self._clues
        values = {**dict.fromkeys(clues.names, 1.0), **self._given, **clues.columns}
        angles = dict.fromkeys(c.arguments[0] for p in places for c, _ in p if c.function in _WAVES)
        carriers = []
        for slope in (angle.derivative(name) for angle in angles):
            at_one, at_two = (slope.evaluate(values | {name: value}) for value in (1.0, 2.0))
            power = 1 + np.log2(np.ptp(at_two) / np.ptp(at_one))
            if 0.1 < abs(power) < 10:
                carriers.append((at_one / (2 * np.pi * power), power))
        if not carriers:
            return np.zeros(0)
        cycles, power = min(carriers, key=lambda carrier: np.ptp(carrier[0]))
        ends = np.array([ends[clues.names.index(name)] for ends in clues.box])
        sign = 1.0 if ends[1] > 0 else -1.0
        low, high = np.sort(np.maximum(sign * ends, 0) ** power)
        residuals = _less_a_line(cycles, clues.residuals)
        if not (low < high and residuals.any()):
            return np.zeros(0)
        return sign * strong_frequencies(cycles, residuals, low, high) ** (1 / power)

    def _picks(self, choices: int) -> Integers:
        return self._rng.integers(choices, size=self._shape)

    def _factors(self) -> Floats:
        """Of either sign."""
        return (2.0 * self._picks(2) - 1) * 10 ** self._rng.logistic(0, _SPREAD, self._shape)


def _ancestries(tree: Expression, name: str) -> Iterator[Ancestry]:
    """One for each place where the name stands."""
    if tree == Name(name):
        yield []
    elif isinstance(tree, Call):
        for place, part in enumerate(tree.arguments):
            yield from ([*below, (tree, place)] for below in _ancestries(part, name))


def _is_phase(ancestry: Ancestry) -> bool:
    """Whether it begins with a sum that is, or is part of, a wave's angle."""
    above = [call.function for call, _ in ancestry if call.function not in _SUMS]
    return ancestry[0][0].function in _SUMS and bool(above) and above[0] in _WAVES


def _less_a_line(x: Floats, values: Floats) -> Floats:
    x, values = (x - x.mean()) / np.ptp(x), values - values.mean()
    return values - x * (x @ values) / (x @ x)
