"""The penalty (λ/2)|w|^q on one weight."""

import math

import numpy as np

from basisfit._types import Floats

# Smaller weights count as zero. Near q = 1 the exact ones underflow.
TINY = 1e-280


class Power:
    """φ(w) = (λ/2)|w|^q, elementwise."""

    def __init__(self, lam: float, q: float) -> None:
        self.q, self.strength = q, float(lam) / 2
        # φ = outer·|inner·w|^q, so that a large power cannot overflow where φ itself does not.
        self._outer: float = 1.0 if q > 1 else self.strength
        self._inner: float = self.strength ** (1 / q) if q > 1 else 1.0

    def value(self, weights: Floats) -> Floats:
        return self._outer * (self._inner * np.abs(weights)) ** self.q

    def slope(self, weights: Floats) -> Floats:
        """φ′(w). For q < 1 no weight may be zero."""
        power = (self._inner * np.abs(weights)) ** (self.q - 1)
        return np.copysign(self.q * self._outer * self._inner * power, weights)

    def root_curvature(self, weights: Floats) -> Floats:
        """√|φ″(w)|, which stays in range where φ″ would not."""
        sizes = np.maximum(np.abs(weights), TINY)
        return np.sqrt(abs(self.q - 1) * self.slope(sizes)) / np.sqrt(sizes)

    def proximal(self, moment: float, curvature: float) -> float:
        """The w that minimises curvature·w²/2 − moment·w + φ(w)."""
        q = self.q
        if moment == 0 or (q < 1 and abs(moment) <= self.entry_moment(curvature)):
            return 0.0
        # With w = eˣ·moment/curvature, stationarity reads eˣ + exp(offset + (q − 1)x) = 1. The left
        # side is convex in x, so Newton's method descends to the largest root from above it.
        log_moment = math.log(abs(moment))
        log_free = log_moment - math.log(curvature)
        offset = math.log(q * self.strength) + (q - 1) * log_free - log_moment
        x = min(0.0, -offset / (q - 1)) if q > 1 else 0.0
        for _ in range(100):
            fit, penalty = math.exp(x), math.exp(offset + (q - 1) * x)
            step = (fit + penalty - 1) / (fit + (q - 1) * penalty)
            x -= step
            if step < 1e-14:
                break
        size = math.exp(x + log_free)
        return math.copysign(size, moment) if size > TINY else 0.0

    def entry_moment(self, curvature: Floats | float) -> Floats | float:
        """For q < 1, the moment above which `proximal` jumps away from zero."""
        q = self.q
        scale = (2 - q) / (2 - 2 * q) * (2 * self.strength * (1 - q)) ** (1 / (2 - q))
        return scale * curvature ** ((1 - q) / (2 - q))


def zeroing_lam(design: Floats, target: Floats, q: float) -> float:
    """For q ≤ 1, a λ at which w = 0 is the global minimum; the least such λ if q = 1."""
    moment = float(np.abs(target @ design).max())
    if q == 1:
        return 2 * moment
    if design.shape[0] > design.shape[1]:
        target = target @ np.linalg.qr(design)[0]
    # A fit with b·Aw = s‖b‖² gains at most (s − s²/2)‖b‖², and has Σ|w|^q ≥ (s‖b‖²/moment)^q.
    # `share` is the s with the best ratio of the two. The last factor breaks the tie there.
    total, share = float(target @ target), 2 * (1 - q) / (2 - q)
    return (2 - share) * (share * total) ** (1 - q) * moment**q * (1 + 1e-9)
