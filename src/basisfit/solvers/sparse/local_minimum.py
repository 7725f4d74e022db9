"""Descent to a local minimum of ‖b − Aw‖²/2 + Σφ(wⱼ) for a concave φ (q < 1)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from basisfit._types import Floats
from basisfit.solvers.sparse.power import Power
from basisfit.solvers.sparse.support import Support

MOST_STEPS = 200  # Newton needs a handful, so this only ends a failure
# Newton's method takes over once the tangents stop converging faster than this.
SLOW_RATE = 0.05


@dataclass(frozen=True)
class LocalMinimum:
    """Weights, the factorisation of their support, and the rotated residual there."""

    support: Support
    weights: Floats
    residual: Floats
    objective: float

    @property
    def pattern(self) -> bytes:
        """The signs of the weights, which tell local minima apart."""
        return np.sign(self.weights).astype(np.int8).tobytes()


def descend(support: Support, weights: Floats, penalty: Power, tolerance: float) -> LocalMinimum:
    """Go downhill from `weights`, dropping those that reach zero. Updates both arguments.

    While no sign changes, φ lies below its tangent, so the least-squares fit with the tangent in
    its place lowers the objective (the local linear approximation of Zou and Li, 2008).
    """
    change, steps = math.inf, 0
    while True:  # Every pass drops a column or counts a step.
        columns = support.columns
        current = weights[columns]
        goal, residual = support.tilted_fit(penalty.slope(current))
        if not support.size:
            break
        ratios = goal / current
        least = ratios.min()
        if least <= 0:
            support.move_until_zero(weights, goal - current)
            change = math.inf
            continue
        previous, change = change, max(ratios.max() - 1, 1 - least)
        weights[columns], steps = goal, steps + 1
        if change <= tolerance or steps == MOST_STEPS or previous <= change < 1e-7:
            break
        if change > SLOW_RATE * previous:
            weights[columns] = _accelerated(support, current, goal, penalty)
    objective = residual.dot(residual) / 2 + penalty.value(goal).sum()
    return LocalMinimum(support, weights, residual, float(objective))


def _accelerated(support: Support, current: Floats, goal: Floats, penalty: Power) -> Floats:
    """The Newton point if the Hessian is positive and no weight halves, or else `goal`."""
    # The Hessian is RᵀR − D² with D² = −φ″. With C = DR⁻¹, Woodbury's identity turns the
    # tangent step s into the Newton step D⁻¹(I − CCᵀ)⁻¹Ds.
    root = penalty.root_curvature(current)
    coupling = root[:, None] * support.inverse()
    system = np.eye(len(root)) - coupling @ coupling.T
    _, scaled, indefinite = lapack.dposv(system, root * (goal - current))
    if indefinite:
        return goal
    newton = current + scaled / root
    return newton if np.abs(newton / current - 1).max() < 0.5 else goal
