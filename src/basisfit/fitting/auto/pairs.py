"""The pairs of columns that act together: all are screened at once, and the best is tried."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from basisfit._types import Floats
from basisfit.bases.families.axes import is_category
from basisfit.bases.families.curve import BANDS, Pair, factor_of, row_products
from basisfit.fitting.auto.effects import CLEAR_GAIN
from basisfit.fitting.auto.residuals import BlockFit, Leftover
from basisfit.formula.variable import Variable
from basisfit.rows.survey import Look

# Limits on what a reader takes in, and on the cost of the fit.
_MOST_PAIRS, _MOST_FUNCTIONS, _LARGEST_PAIR = 15, 500, 140
# The search ends when this many of the best screened pairs have failed their trial.
_PATIENCE = 5
# Sizes to try for two numbers: a product of lines, smooth surfaces, and detail along either one.
_SMOOTH, _DETAILED = ((1, 1), (3, 3), (7, 7)), ((11, 11), (31, 3), (3, 31))
# The most contrasts of a category.
_MOST_CONTRASTS = 30
# Each function must gain this much, so that of two sizes that do alike the smaller is taken.
_PRICE = 0.002
# A pair must explain this share of the residuals too, or among many rows any would be real.
_LEAST_SHARE = 0.002
# A function is screened only if this much of it is not in the earlier ones of its column.
_INDEPENDENT = 1e-6


def interactions(
    columns: Sequence[Variable], residuals: Leftover, look: Look
) -> tuple[list[Pair], Leftover]:
    """Pairs in the order found, each fitted to what the earlier ones leave."""

    @cache
    def values(column: Variable, size: int) -> Floats:
        return factor_of(column, look, size).evaluate(look.sample.batch)

    if len(columns) < 2:
        return [], residuals
    screen = _Screen([values(column, BANDS["broad"]) for column in columns])
    untried = np.triu(np.ones((len(columns),) * 2, dtype=bool), 1)
    needed = max(CLEAR_GAIN, 2 * np.log(untried.sum()), _LEAST_SHARE * residuals.count)
    pairs: list[Pair] = []
    scores, failures, room = screen.scores(residuals), 0, _MOST_FUNCTIONS
    while untried.any() and len(pairs) < _MOST_PAIRS and failures < _PATIENCE:
        places = np.unravel_index(np.where(untried, scores, -1).argmax(), scores.shape)
        untried[places], (a, b) = False, (columns[int(place)] for place in places)
        best = _best_size(a, b, values, residuals, min(room, _LARGEST_PAIR), look)
        if best is None or best.gain < needed:
            failures += 1
            continue
        pairs.append(best.pair)
        residuals, room = residuals.after(best.attempt), room - best.functions
        scores = screen.scores(residuals)
    return pairs, residuals


class _Sized(NamedTuple):
    gain: float
    pair: Pair
    functions: int
    attempt: BlockFit


def _best_size(
    a: Variable,
    b: Variable,
    values: Callable[[Variable, int], Floats],
    residuals: Leftover,
    room: int,
    look: Look,
) -> _Sized | None:
    """The detailed sizes are tried only if the largest smooth one is the best of those."""
    tried: dict[tuple[int, int], _Sized] = {}
    for wanted in _SMOOTH + _DETAILED:
        if (
            wanted == _DETAILED[0]
            and tried
            and max(tried, key=lambda k: tried[k].gain) != max(tried)
        ):
            break
        m, n = (
            _MOST_CONTRASTS if is_category(c, look) else k
            for c, k in zip((a, b), wanted, strict=True)
        )
        first, second = values(a, m), values(b, n)
        shape = first.shape[1], second.shape[1]
        if shape not in tried and (count := shape[0] * shape[1]) <= room:
            attempt = residuals.trial(row_products(first, second))
            pair = Pair(a, b, size=(min(m, shape[0]), min(n, shape[1])))
            tried[shape] = _Sized(attempt.gain * (1 - _PRICE * count), pair, count, attempt)
    return max(tried.values(), key=lambda sized: sized.gain, default=None)


class _Screen:
    """Score tests of every product of two columns' orthonormal functions, all at once."""

    def __init__(self, functions: Sequence[Floats]) -> None:
        basis = np.zeros((len(functions[0]), len(functions), BANDS["broad"]), dtype=np.float32)
        self._present = np.zeros(basis.shape[1:])
        for place, own in enumerate(functions):
            # A function past the others is that of the gaps, and goes first.
            q, r = np.linalg.qr(np.roll(own, own.shape[1] > BANDS["broad"], 1)[:, : BANDS["broad"]])
            q = q[:, np.abs(np.diagonal(r)) > _INDEPENDENT * np.abs(r).max(initial=0)]
            basis[:, place, : q.shape[1]] = q * np.sqrt(len(q))
            self._present[place, : q.shape[1]] = 1
        self._basis = basis.reshape(len(basis), -1)

    def scores(self, residuals: Leftover) -> Floats:
        """For each two columns, roughly the gain of the best square of their products."""
        weighted = residuals.values * residuals.roots
        scaled = (weighted / (np.abs(weighted).max() or 1)).astype(np.float32)[:, None]
        sums, squares = self._basis.T @ (self._basis * scaled), self._basis**2 * np.abs(scaled)
        tests = (sums**2 / (squares.T @ squares + 1e-20)).reshape(self._present.shape * 2)
        gains = []
        for size in (1, 3, BANDS["broad"]):
            counts = self._present[:, :size].sum(1)
            count = np.maximum(np.outer(counts, counts), 1)
            ratio = np.maximum(tests[:, :size, :, :size].sum((1, 3)) / count, 1)
            gains.append(count * (ratio - 1 - np.log(ratio)))
        return np.max(gains, axis=0)
