"""Rows too far from the curve for any noise that is roughly Gaussian."""

import math
from dataclasses import dataclass

import numpy as np

from basisfit._types import Floats, Integers
from basisfit.analysis.checks.span import typical
from basisfit.analysis.checks.tails import log_f_tail

_FAR = 3.5  # in sd: Iglewicz and Hoaglin's cutoff for a robust z score
_LEAST_SHARE = 0.12  # of the RSS: less inflates σ by under 7%
# Tails up to those of Student's t with this many degrees of freedom do no harm.
_TOLERATED = 20
_MOST_NAMED = 12  # rows; about a line of the report


@dataclass(frozen=True)
class Outliers:
    """The rows that are ``far``, farthest first; that distance; and their share of the RSS."""

    far: Integers
    examined: int
    farthest: float
    share: float

    def describe(self, positions: Integers | None) -> str:
        """The finding, given where each row examined stood in the data, if that is known."""
        rows = "" if positions is None else _named(positions[self.far])
        count = len(self.far)
        lie, hold = ("lies", "holds") if count == 1 else ("lie up to", "hold")
        return (
            f"{count} of {self.examined} rows examined {lie} {self.farthest:.0f} standard "
            f"deviations from the curve, and {hold} {self.share:.0%} of the squared error{rows}"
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
            worst = np.argsort(-distances, kind="stable")[: len(ranked)]
            return Outliers(worst, len(values), float(ranked[0]), share)
        k += 1 + k // 3
    return None


def _named(positions: Integers) -> str:
    numbers = list(dict.fromkeys((positions + 1).tolist()))
    rest = f" and {len(numbers) - _MOST_NAMED} nearer" * (len(numbers) > _MOST_NAMED)
    named = ", ".join(map(str, sorted(numbers[:_MOST_NAMED])))
    return f": row{'s' * (len(numbers) > 1)} {named}{rest}"


def _widths(centred: Floats) -> Floats:
    """The standard deviation of the bulk; on the long side of skewed noise, that side's own."""
    width = typical(centred)
    for _ in range(2):
        bulk = centred[np.abs(centred) <= _FAR * width]
        width = max(math.sqrt(bulk @ bulk / len(bulk)), 1e-12)
    above = max(width, math.sqrt(np.mean(bulk[bulk >= 0] ** 2))) if bulk.max() > 0 else width
    below = max(width, math.sqrt(np.mean(bulk[bulk <= 0] ** 2))) if bulk.min() < 0 else width
    return np.where(centred > 0, above, below)
