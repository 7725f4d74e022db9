"""What the terms chosen so far leave of the sample, and the quick trial of one more on it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats
from basisfit.solvers.evidence import Likelihood
from basisfit.solvers.spectrum import Spectrum

# The relative rounding of a Gram matrix's eigenvalues, with room for long sums.
_ROUNDING = 1e-12


class BlockFit(NamedTuple):
    """A block of functions fitted to the residuals, under a ridge chosen by evidence.

    ``gain`` is the fall in −2 ln evidence. ``fitted`` and ``prior`` are as in `Leftover`.
    """

    gain: float
    fitted: Floats
    prior: Floats


@dataclass(frozen=True)
class Leftover:
    """Every array has a row for each row of the sample, already multiplied by ``roots``.

    Attributes
    ----------
    roots, count
        The root of each row's precision, and the number of observations.
    floor
        A residual sum of squares that only rounding would leave.
    fitted, prior
        The chosen terms' part of the target, and a root of its prior covariance over σ².
    strengths
        For each term that was given: its sum of squares over σ², less its degrees of freedom.
    """

    values: Floats
    roots: Floats
    count: float
    floor: float
    fitted: Floats
    prior: Floats
    strengths: tuple[float, ...]

    @property
    def is_exact(self) -> bool:
        """Whether nothing is left to explain."""
        return bool(self.values @ self.values <= self.floor)

    def after(self, trial: BlockFit) -> Leftover:
        """With that block among the terms."""
        prior = np.hstack([self.prior, trial.prior])
        values, fitted = self.values - trial.fitted, self.fitted + trial.fitted
        return replace(self, values=values, fitted=fitted, prior=prior)

    def trial(self, functions: Floats) -> BlockFit:
        """Fit these functions of the rows, whose weights all have the same prior.

        Where the noise is larger at the rows that decide the weights, the evidence overstates the
        gain by that ratio, so it is divided out.
        """
        design = functions * self.roots[:, None]
        squares, axes = np.linalg.eigh(design.T @ design)
        real = squares > _ROUNDING * squares.max(initial=0)
        squares, axes, total = squares[real], axes[:, real], self.values @ self.values
        rotated = self.values @ design @ axes / np.sqrt(squares)
        spectrum = Spectrum(
            lam=np.ones(1),
            squares=squares,
            rotated=rotated[:, None],
            least_rss=np.array([max(total - rotated @ rotated, 0)]),
            floor=np.array([self.floor]),
            likelihood=Likelihood(self.count - 1),
            vectors=axes,
        )
        grid = spectrum.grid(step=0.5)
        deviances = spectrum.deviances(grid)[:, 0]
        lam, gain = grid[deviances.argmin()], deviances[0] - deviances.min()
        if gain < 1:
            return BlockFit(gain, 0 * self.values, design[:, :0])
        smoother = design @ (axes / np.sqrt(squares + lam))
        fitted, leverage = smoother @ (self.values @ smoother), squared_norms(smoother.T)
        held_out = ((self.values - fitted) / np.maximum(1 - leverage, _ROUNDING)) ** 2
        ratio = np.average(held_out, weights=leverage) / (held_out.mean() + self.floor / self.count)
        return BlockFit(gain / max(ratio, 1), fitted, smoother * np.sqrt(1 + squares / lam))
