"""Noise whose width changes along some axis."""

import math
from dataclasses import dataclass

import numpy as np

from basisfit._types import Floats, Integers
from basisfit.analysis.checks.axes import Axis, Role
from basisfit.analysis.checks.probes import probe

_LEAST_RATIO = 1.5  # below it, 95% intervals still cover about 90% where the noise is widest
_FINEST = 18  # cosines, by judgement: the noise's width varies more slowly than a curve
# A judgement: enough blocks to follow that many cosines, with rows enough for a quantile in each.
_BLOCKS, _SHORTEST_BLOCK = 24, 8


@dataclass(frozen=True)
class Unevenness:
    """The noise is ``ratio`` times as wide about row ``loud`` as about row ``quiet``.

    Attributes
    ----------
    order
        The rows, so that neighbours have noise of like width.
    """

    axis: Axis
    ratio: float
    quiet: int
    loud: int
    order: Integers

    def __str__(self) -> str:
        return (
            f"the noise is about {self.ratio:.1f} times as wide {self.axis.near(self.loud)} as "
            f"{self.axis.near(self.quiet)}, so intervals are too narrow in one place and too "
            "wide in the other"
        )

    def widths(self, values: Floats) -> Floats:
        """A generous standard deviation for each row: the largest of three blocks about it."""
        blocks = max(min(_BLOCKS, len(values) // _SHORTEST_BLOCK), 1)
        parts = np.array_split(np.abs(values[self.order]), blocks)
        own = np.array([np.sort(part)[int(0.7 * len(part))] for part in parts])
        padded = np.r_[own[0], own, own[-1]]
        largest = np.maximum(own, np.maximum(padded[2:], padded[:-2]))
        widths = np.empty(len(values))
        widths[self.order] = np.repeat(largest, [len(part) for part in parts])
        return np.maximum(widths, 1e-12)


def unevenness(
    values: Floats, freedom: int, axes: list[Axis], log_level: float
) -> Unevenness | None:
    """Regress the ranks of |e| on each axis. Ranks make the test hold for noise of any shape."""
    count, sizes = len(values), np.abs(values)
    ranks = np.empty(count)
    ranks[np.argsort(sizes)] = np.arange(1, count + 1) / (count + 1)
    scores = (-np.log1p(-ranks)) ** 0.9  # about |z|^1.4 for Gaussian noise
    scores -= scores.mean()
    constant, best, least = np.full((count, 1), count**-0.5), None, 0.0
    for axis in axes:
        trials = axis.waves(max(min(_FINEST, count // 12), 2))
        # The sizes of residuals that share their degrees of freedom rise and fall together.
        found = probe(constant, trials, scores, log_level - math.log(len(axes)), freedom / count)
        if found is None or found.log_p > least:
            continue
        columns = found.columns if axis.role is Role.CATEGORY else found.columns[:, : found.size]
        measured = _measured(axis, sizes, columns @ (scores @ columns))
        if measured.ratio >= _LEAST_RATIO:
            best, least = measured, found.log_p
    return best


def _measured(axis: Axis, sizes: Floats, loudness: Floats) -> Unevenness:
    """Compare the loudest sixth of the rows with the quietest, by mean size less the wildest."""
    order = np.argsort(loudness, kind="stable")
    part = max(len(order) // 6, 5)
    low, high = (
        float(np.minimum(own, np.quantile(own, 0.92)).mean())
        for own in (sizes[order[:part]], sizes[order[-part:]])
    )
    along = order if axis.role is Role.CATEGORY else axis.order
    return Unevenness(axis, high / max(low, 1e-12), int(order[0]), int(order[-1]), along)
