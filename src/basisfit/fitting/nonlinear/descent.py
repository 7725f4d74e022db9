"""Levenberg–Marquardt within bounds, from one point to the nearest optimum."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from basisfit._numerics.qr import squared_norms
from basisfit._types import EPSILON, Floats, Mask

# The first damping, on unit columns, as in Madsen, Nielsen and Tingleff (2004).
_FIRST_DAMPING = 1e-3
# A direction with less than this share of the slopes left after the weights is lost in rounding.
LEAST_SHARE = 1e-9
# A descent that stalls with this share of the sum of squares in sight is stopped by more than the
# error of a difference quotient.
_STALLED = 1e-12


@dataclass(frozen=True, eq=False)
class Linearisation:
    """The sum of squares about a point: after a step δ it is ‖targets − slopes·δ‖² + a constant.

    Attributes
    ----------
    weights, residuals, rss
        With the best weights for this point.
    slopes, targets
        The triangular factor of the Jacobian and the residuals, less what the weights can fit.
    sizes
        The norms of the Jacobian's columns before that.
    variance, rounding
        Of the noise, as estimated here; and the norm that rounding alone gives the residuals.
    """

    point: Floats
    weights: Floats
    residuals: Floats
    rss: float
    slopes: Floats
    targets: Floats
    sizes: Floats
    variance: float
    rounding: float

    @cached_property
    def directions(self) -> Floats:
        """Columns that move the curve by 1 each, at right angles, as far as the rows tell them."""
        sizes = np.where(self.sizes > 0, self.sizes, 1)
        _, values, axes = np.linalg.svd(self.slopes / sizes)
        real = values > LEAST_SHARE
        return (axes[real] / sizes).T / values[real]

    @property
    def is_determined(self) -> bool:
        """Whether the rows tell each parameter from the others, and from the weights."""
        return self.directions.shape[1] == len(self.point)


# None where the model is not finite.
Linearise = Callable[[Floats], Linearisation | None]


class Box(NamedTuple):
    """The least and greatest value of each parameter."""

    low: Floats
    high: Floats

    def clipped(self, points: Floats) -> Floats:
        """The nearest points inside."""
        return np.clip(points, self.low, self.high)

    def holding(self, held: Mask, point: Floats) -> "Box":
        """The box in which only the other parameters can move from this point."""
        return Box(np.where(held, point, self.low), np.where(held, point, self.high))


@dataclass(frozen=True, eq=False)
class Optimum:
    """Where a descent ended: at a minimum if ``converged``; on a slope if ``stalled``."""

    at: Linearisation
    converged: bool
    stalled: bool = False

    @property
    def is_sound(self) -> bool:
        """Whether it is a minimum, and not a place on a plateau or on the way to infinity."""
        return self.converged and self.at.is_determined


class Effort(NamedTuple):
    """Stop when a full step would gain only this share of the sum of squares, or after these."""

    tolerance: float
    steps: int


def descend(
    linearise: Linearise, start: Linearisation, box: Box, effort: Effort, has_kinks: bool
) -> Optimum:
    """Go down from a point. A stall is a minimum at a kink, but not at the edge of a domain."""
    found = _levenberg_marquardt(linearise, start, box, effort)
    if not (found.stalled and has_kinks):
        return found
    # A kink in one parameter, as where a knot meets a row, stops the others too: free them of it.
    for held in np.eye(len(start.point), dtype=bool):
        found = _levenberg_marquardt(linearise, found.at, box.holding(held, found.at.point), effort)
    return Optimum(found.at, converged=True)


def _levenberg_marquardt(
    linearise: Linearise, here: Linearisation, box: Box, effort: Effort
) -> Optimum:
    scales, damping, growth = np.zeros(len(here.point)), _FIRST_DAMPING, 2.0
    gain, tolerance = _full_gain(here, box), effort.tolerance
    for _ in range(effort.steps):
        if gain <= tolerance * here.rss + here.rounding**2:
            return Optimum(here, converged=True)
        scales = np.maximum(scales, np.sqrt(squared_norms(here.slopes)))
        point = box.clipped(here.point + _step(here, _movable(here, box), scales, damping))
        moved = here.slopes @ (point - here.point)
        blur = 4 * here.rounding * np.sqrt(here.rss) + 4 * EPSILON * here.rss
        if moved @ moved <= max(here.rounding**2, 1e-4 * tolerance * here.rss):
            stalled = gain > max(blur, _STALLED * here.rss)
            return Optimum(here, converged=not stalled, stalled=stalled)
        there, promised = linearise(point), moved @ (2 * here.targets - moved)
        if there is None:
            share = 0.0
        elif abs(here.rss - there.rss) > blur or promised > blur:
            share = float((here.rss - there.rss) / promised) if promised > 0 else 0.0
        else:
            # Rounding hides the sum's fall halfway to the last digit, but not the gradient's.
            share = float(_full_gain(there, box) < gain)
        if there is not None and share > 0:
            here, gain = there, _full_gain(there, box)
            damping, growth = damping * max(0.1, 1 - (2 * min(share, 1) - 1) ** 3), 2.0
        else:
            damping, growth = max(damping, EPSILON**2) * growth, 2 * growth
    return Optimum(here, converged=False)


def _movable(here: Linearisation, box: Box) -> Mask:
    """All but the parameters that press against a bound."""
    downhill = here.slopes.T @ here.targets
    return np.where(downhill > 0, here.point < box.high, here.point > box.low) & (here.sizes > 0)


def _full_gain(here: Linearisation, box: Box) -> float:
    """By how much an undamped step would lower the sum of squares."""
    movable = _movable(here, box)
    left, values, _ = np.linalg.svd(here.slopes[:, movable] / here.sizes[movable], False)
    return float(squared_norms(here.targets @ left[:, values > LEAST_SHARE]))


def _step(here: Linearisation, movable: Mask, scales: Floats, damping: float) -> Floats:
    """The δ that minimises ‖targets − slopes·δ‖² + damping·‖scales·δ‖²."""
    movable = movable & (squared_norms(here.slopes) > (LEAST_SHARE * here.sizes) ** 2)
    left, values, axes = np.linalg.svd(here.slopes[:, movable] / scales[movable], False)
    step = np.zeros(len(scales))
    step[movable] = (here.targets @ left * values / (values**2 + damping)) @ axes / scales[movable]
    return step
