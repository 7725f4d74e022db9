"""The noise about each curve of a mixture, where it is not a Gaussian of one width.

Its log width is a smoothed function of the inputs, in the gates' coordinates, and its top may be
flat. Both the curves and the widths then move by Newton steps whose curvature is the average of
the observed and the expected: the first is nil on a flat top, and the second overshoots an edge.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from basisfit._types import Floats
from basisfit.noise.mixture.coordinates import Coordinates, penalised_inverses
from basisfit.noise.mixture.distribution import bounded_stretch
from basisfit.noise.mixture.plateau import Plateau


@dataclass(frozen=True)
class NoiseShape:
    """``widths`` has the steps of ln(σₖ(x)/σₖ) for each curve, and ``flatness`` is shared.

    Widths that are to stay constant step only along ``level``, the constant function.
    """

    widths: Floats
    lam: Floats
    inverses: Floats
    flatness: float = 0.0
    edf: float = 0.0
    level: Floats | None = None

    @staticmethod
    def plain(coordinates: Coordinates, curves: int) -> NoiseShape:
        """Gaussians of constant width, to start from."""
        size, lam = len(coordinates.free), np.tile(100 * coordinates.unit, (curves, 1))
        return NoiseShape(np.zeros((curves, size)), lam, np.zeros((curves, size, size)), edf=curves)

    def stretch(self, directions: Floats) -> Floats:
        """σₖ(x)/σₖ, shape (rows, curves)."""
        return bounded_stretch((self.widths @ directions.T).T)

    def newton(self, z: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """At errors in sds, the score and the curvature for the centre, then for the log width."""
        observed, expected = _derivatives(z, self.flatness), _information(self.flatness)
        score, curvature, width_score, width_curvature = observed
        return (
            score,
            (curvature + expected[0]) / 2,
            width_score,
            (width_curvature + expected[1]) / 2,
        )

    def improved(self, coordinates: Coordinates, grams: Floats, scores: Floats) -> NoiseShape:
        """A step for the widths and for their λ. A free direction has a prior of unit size."""
        penalty = self.lam @ coordinates.diagonals + coordinates.free
        if (level := self.level) is not None:
            information = (grams @ level + penalty * level) @ level
            steps = (scores - penalty * self.widths) @ level / information
            return replace(self, widths=self.widths + np.outer(steps, level), edf=len(steps))
        inverses = penalised_inverses(grams, penalty)
        widths = self.widths + np.einsum("kij,kj->ki", inverses, scores - penalty * self.widths)
        spent = 1 - penalty * np.einsum("kii->ki", inverses)
        lam = coordinates.climbed(self.lam, spent, widths**2)
        return replace(self, widths=widths, lam=lam, inverses=inverses, edf=float(spent.sum()))


def _derivatives(z: Floats, flatness: float) -> tuple[Floats, Floats, Floats, Floats]:
    first, second = Plateau.of(np.ones(1), flatness).slopes(z)
    return first, second, z * first - 1, z * first + z**2 * second


@cache
def _information(flatness: float) -> tuple[float, float]:
    """The expected curvatures, by the trapezium rule."""
    z = np.linspace(-8, 8, 1601)
    density = np.exp(Plateau.of(np.ones(1), flatness).log_density(z))
    _, centre, _, width = _derivatives(z, flatness)
    return float(np.average(centre, weights=density)), float(np.average(width, weights=density))
