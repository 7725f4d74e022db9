"""Rows too far from the curve for any noise that is roughly Gaussian."""

import math
from dataclasses import dataclass

import numpy as np

from basisfit._types import Floats, Mask
from basisfit.analysis.checks.span import typical
from basisfit.analysis.checks.tails import log_f_tail

_FAR = 3.5  # in sd: Iglewicz and Hoaglin's cutoff for a robust z score
_LEAST_SHARE = 0.12  # of the RSS: less inflates σ by under 7%
# Tails up to those of Student's t with this many degrees of freedom do no harm.
_TOLERATED = 20


@dataclass(frozen=True)
class Outliers:
    """Which rows are ``far``, the farthest distance, and their share of the sum of squares."""

    far: Mask
    farthest: float
    share: float

    def __str__(self) -> str:
        count = int(self.far.sum())
        lie, hold = ("lies", "holds") if count == 1 else ("lie up to", "hold")
        return (
            f"{count} of {len(self.far)} rows examined {lie} {self.farthest:.0f} standard "
            f"deviations from the curve, and {hold} {self.share:.0%} of the squared error; "
            "correct what is mistaken, or use noise='student'"
        )


def outliers(values: Floats, freedom: int, log_level: float) -> Outliers | None:
    """Whether, for some k, the k farthest rows are too many to be as far as they are."""
    centred = values - np.median(values)
    distances = np.abs(centred) / _widths(centred)
    far = distances > _FAR
    share = float(np.sum(centred[far] ** 2) / max(float(centred @ centred), 1e-300))
    if share < _LEAST_SHARE:
        return None
    ranked, k = np.sort(distances[far])[::-1], 1
    degrees = min(0.6 * freedom, _TOLERATED)
    while k <= len(ranked):
        # P(k rows this far) ≤ (np)ᵏ/k!
        log_expected = math.log(len(values)) + log_f_tail(ranked[k - 1] ** 2, 1, degrees)
        if k * log_expected - math.lgamma(k + 1) < log_level - math.log(2 * k):
            return Outliers(far, float(ranked[0]), share)
        k += 1 + k // 3
    return None


def _widths(centred: Floats) -> Floats:
    """The standard deviation of the bulk; on the long side of skewed noise, that side's own."""
    width = typical(centred)
    for _ in range(2):
        bulk = centred[np.abs(centred) <= _FAR * width]
        width = max(math.sqrt(bulk @ bulk / len(bulk)), 1e-12)
    above = max(width, math.sqrt(np.mean(bulk[bulk >= 0] ** 2))) if bulk.max() > 0 else width
    below = max(width, math.sqrt(np.mean(bulk[bulk <= 0] ** 2))) if bulk.min() < 0 else width
    return np.where(centred > 0, above, below)
