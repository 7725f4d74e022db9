"""The noise about each curve of a mixture, where it is not a Gaussian of one width.

Its log width is a smoothed function of the inputs, in the gates' coordinates, and its top may be
flat. Both the curves and the widths then move by Newton steps whose curvature is the average of
the observed and the expected: the first is nil on a flat top, and the second overshoots an edge.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from basisfit._types import Floats
from basisfit.noise.mixture.distribution import bounded_stretch
from basisfit.noise.mixture.plateau import Plateau
from basisfit.solvers.stepping import Iterate, Stepper


@dataclass(frozen=True)
class NoiseShape:
    """``widths`` has the steps of ln(σₖ(x)/σₖ) for each curve, and ``flatness`` is shared.

    Widths that are to stay constant step only along ``level``, the constant function.
    """

    widths: Iterate
    flatness: float = 0.0
    level: Floats | None = None

    def stretch(self, directions: Floats) -> Floats:
        """σₖ(x)/σₖ, shape (rows, curves)."""
        return bounded_stretch((self.widths.steps @ directions.T).T)

    def newton(self, z: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """At errors in sds, the score and the curvature for the centre, then for the log width."""
        score, curvature, width_score, width_curvature = _derivatives(z, self.flatness)
        centre, width = _information(self.flatness)
        return score, (curvature + centre) / 2, width_score, (width_curvature + width) / 2

    def improved(self, stepper: Stepper, grams: Floats, scores: Floats) -> Self:
        """A step for the widths and for their λ. A free direction has a prior of unit size."""
        old, level = self.widths, self.level
        if level is None:
            return replace(self, widths=stepper.climbed(stepper.stepped(old, grams, scores, 1.0)))
        lengths = (scores - old.steps) @ level / ((grams @ level + level) @ level)
        return replace(self, widths=old._replace(steps=old.steps + np.outer(lengths, level)))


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
