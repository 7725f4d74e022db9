"""LMS and NLMS: one step down the gradient of each row's squared error."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from basisfit._errors import BasisfitError, listing
from basisfit._numerics.kernel import kernel, uniform
from basisfit._numerics.lanes import LANES, prefetch
from basisfit._numerics.threads import blocks
from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.bases.design import Design, block_length
from basisfit.fitting.online.rules import LMS, NLMS, steps
from basisfit.fitting.online.widening import with_new_levels
from basisfit.io.batch import Batch
from basisfit.rows.rows import Chunk
from basisfit.rows.survey import Ranges

# A step diverges if it enlarges its own row's error, to this many times the largest target.
_DIVERGED = 20.0
# Memory is asked for cells this far ahead, 4 kB, since the processor's own guess stops at a page.
_AHEAD = 512


class Diverged(BasisfitError):
    """A step too long, as ``(zero-based row of the chunk, problem)``."""


@storable("descent")
@dataclass(frozen=True, eq=False)
class Descent:
    """What LMS or NLMS remembers.

    Attributes
    ----------
    weights
        The user's own, shape (outputs, names).
    longest
        max ‖φ‖² over the rows so far.
    largest, start
        For each output, max |t| so far, and the length of the weights that it started from.
    """

    rule: LMS | NLMS
    design: Design
    weights: Floats
    largest: Floats
    start: Floats
    longest: float = 0.0
    n: int = 0

    @staticmethod
    def begin(rule: LMS | NLMS, design: Design, outputs: int, coef: Floats | None) -> Descent:
        """Start from zero, or from the given weights."""
        shape = (len(design.names), outputs)
        coef = np.zeros(shape) if coef is None else coef
        if coef.reshape(len(coef), -1).shape != shape:
            raise BasisfitError(
                f"coef has shape {coef.shape}, but the model has {outputs} output(s) and "
                f"{shape[0]} weights, {listing(design.names)}; give one for each"
            )
        weights = coef.reshape(shape).T.copy()
        return Descent(rule, design, weights, np.zeros(outputs), np.linalg.norm(weights, axis=1))

    @property
    def is_sound(self) -> bool:
        """Whether the parts agree, as they may not in a file."""
        outputs = len(self.weights)
        return (
            self.weights.shape == (outputs, len(self.design.names))
            and self.largest.shape == self.start.shape == (outputs,)
            and bool(np.isfinite(self.weights).all())
        )

    def mean(self, batch: Batch) -> Floats:
        """wᵀφ, shape (rows, outputs)."""
        mean = np.empty((batch.length, len(self.weights)))
        for rows in blocks(batch.length, block_length(self.design.size)):
            mean[rows] = self.design.evaluate_user(batch.take(rows)) @ self.weights.T
        return mean

    def learn(self, chunk: Chunk, ranges: Ranges) -> tuple[Descent, Floats]:
        """The memory after these rows, and each row's prediction from before its step."""
        rule, rows, count = self.rule, chunk.rows, len(chunk.rows)
        design = with_new_levels(self.design, rows.batch)
        weights, largest, longest = self._weights_in(design), self.largest.copy(), self.longest
        damping = rule.eps if isinstance(rule, NLMS) else -1.0
        predictions, functions = np.empty(rows.targets.shape), _functions_of(design)
        for block in blocks(count, 4 * block_length(design.size)):
            part = rows.take(block) if block.stop - block.start < count else rows
            features = uniform(functions(part.batch))
            etas = steps(rule, self.n + block.start, len(part))
            done, longest = _descend(
                *(features, uniform(part.targets), etas, damping, rule.eta is None),
                *(weights, largest, self.start, longest, predictions[block]),
            )
            if done < len(part):
                longest = max(longest, _longest(features[done:]) + design.intercept)
                raise Diverged(block.start + done, _advice(rule, longest))
        learned = Descent(rule, design, weights, largest, self.start, longest, self.n + count)
        return learned, predictions

    def _weights_in(self, design: Design) -> Floats:
        """A copy. A new level's indicator was 0 in every earlier row, so its weight still is."""
        if design is self.design:
            return self.weights.copy()
        places = {name: place for place, name in enumerate(design.names)}
        weights = np.zeros((len(self.weights), len(places)))
        weights[:, [places[name] for name in self.design.names]] = self.weights
        return weights


@lru_cache(maxsize=64)
def _functions_of(design: Design) -> Callable[[Batch], Floats]:
    """The user's functions, the intercept apart. Plain columns of an array are not copied."""
    if design.is_plain:
        keys = [variable.key for variable in design.variables]
        return lambda batch: batch.matrix(keys)
    if len(design.terms) == 1 and len(design.layout.reported) == design.size:
        return design.terms[0].evaluate_user
    return lambda batch: design.evaluate_user(batch)[:, design.intercept :]


def _longest(features: Floats) -> float:
    return float(np.einsum("ij,ij->i", features, features).max())


def _advice(rule: LMS | NLMS, longest: float) -> str:
    if not math.isfinite(longest) or rule.eta is None:
        return "the step is beyond floating point; express the columns in other units, or use RLS"
    if isinstance(rule, NLMS):
        return "NLMS diverges; keep eta below 2, as in eta=0.5"
    return (
        f"LMS diverges with this step; eta={0.5 / longest:.1g} is safe for the rows so far. "
        "Or leave eta out, or use NLMS or RLS, which suit columns of any scale"
    )


@kernel
def _descend(
    features: Floats,
    targets: Floats,
    etas: Floats,
    damping: float,
    automatic: bool,
    weights: Floats,
    largest: Floats,
    start: Floats,
    longest: float,
    predictions: Floats,
) -> tuple[int, float]:
    """Returns the number of rows before any that diverges, and max ‖φ‖². LMS has damping < 0."""
    count, size = features.shape
    intercept, done, longest_before = weights.shape[1] - size, count, longest
    for k in range(len(weights)):
        slopes, constant = weights[k, intercept:], weights[k, 0] if intercept else 0.0
        longest, step = longest_before, 0.0
        for i in range(done):
            # Each row waits for the last one's step, and less so if one loop applies and uses it.
            row, last, mean, square = features[i], features[max(i - 1, 0)], 0.0, float(intercept)
            for j in range(0, size, LANES):
                prefetch(features, i * size + j + _AHEAD)
            for j in range(size):
                slopes[j] = slope = slopes[j] + step * last[j]
                mean += slope * row[j]
                square += row[j] * row[j]
            longest = max(longest, square)
            eta = etas[min(i, len(etas) - 1)]
            if damping >= 0 or automatic:
                divisor = longest if automatic else damping + square
                eta = eta / divisor if divisor > 0 else 0.0
            predictions[i, k] = mean = mean + constant
            error = targets[i, k] - mean
            largest[k] = max(largest[k], abs(targets[i, k]))
            growth = eta * square - 1  # the step multiplies this row's error by −growth
            step = eta * error
            if not abs(step) + square < math.inf or (
                growth > 1
                and abs(error) * growth > _DIVERGED * (largest[k] + start[k] * math.sqrt(longest))
            ):
                done = i
                break
            constant += step if intercept else 0.0
        for j in range(size if done else 0):
            slopes[j] += step * features[done - 1, j]
        if intercept:
            weights[k, 0] = constant
    return done, longest
