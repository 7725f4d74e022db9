"""A λ for each bend of one curve, which changes along it only where the evidence pays for that.

The λᵢ minimise the deviance (−2 ln evidence) plus κ Σ c · ln(1 + |ln λᵢ₊₁ − ln λᵢ| / c). That is
nearly the total variation of ln λ, which is the same whatever the spacing of the knots.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from basisfit._numerics.bands import Band
from basisfit._numerics.local_rows import LocalRows
from basisfit._numerics.qr import squared_norms, triangular_factor
from basisfit._numerics.taut_string import fused_rates
from basisfit._types import Floats
from basisfit.solvers.bordered.equations import BorderedEquations, BorderedPosterior, LocalPrior
from basisfit.solvers.bordered.estimation import local_range
from basisfit.solvers.evidence import Likelihood, maximise_evidence
from basisfit.solvers.prior import Prior

# κ and c, from trials on jumps, cusps and chirps, whose errors move by a tenth for κ from 1 to 2.
# Less lets spikes of noise survive, and more blunts the jumps.
_CHANGE_COST, _LEAP = 1.5, 8.0
# In ln λ above its typical value, which leaves each function about a fifth of its freedom.
_START = 3.0
# In trials the fit had stopped moving once a round gained less than this, after about 15 rounds.
_SETTLED, _MOST_ROUNDS = 0.2, 60
# For each bend. The λ of a very long, straight stretch creep up without moving the curve.
_SETTLED_EACH = 5e-5
# While jumps are still being told from noise, a round may lose ground that the next ones regain.
_SETBACKS = 3
# Noise is taken as at least 1e-6 of the targets' spread, below which λ would chase rounding.
_LEAST_NOISE = 1e-12
# In ln λ: a search for one λ ends within a tenth of a unit of deviance, even at 1,000 edf.
_RESOLUTION = 0.02


@dataclass(frozen=True, eq=False)
class Smoothing:
    """The solution for a λ at each bend. Its ``score`` is the deviance plus the cost of changes."""

    lam: Floats
    posterior: BorderedPosterior
    score: float
    residual_df: float

    @property
    def variance(self) -> Floats:
        """Of the noise, for each output."""
        return self.posterior.penalised_rss / self.residual_df

    @property
    def freedom(self) -> Floats:
        """The degrees of freedom that each bend spends."""
        return np.maximum(self.posterior.row_freedom, 0)

    @property
    def edf(self) -> float:
        """Those of all the bends, and two for the line."""
        return float(self.freedom.sum()) + 2

    @property
    def weights(self) -> Floats:
        """With a column for each output."""
        return self.posterior.local

    @property
    def roughness(self) -> Floats:
        """λᵢ · bendᵢ²/σ², which is `freedom` on average where λᵢ is right."""
        return (self.posterior.contrasts**2 / self.variance).mean(1)


class CurveProblem:
    """Minimise ‖targets − rows · w‖² + Σ λᵢ (bendᵢ · w)², for rows that determine a straight line.

    ``count`` observations are behind the rows, and ``unseen`` is a sum of squares beyond them.
    """

    def __init__(
        self,
        rows: LocalRows,
        targets: Floats,
        bends: LocalRows,
        count: float,
        unseen: Floats | float = 0.0,
    ) -> None:
        size = len(bends) + 2
        bandwidth = max(rows.bandwidth, bends.bandwidth)
        rows, self._bends = (part.windowed(bandwidth, size) for part in (rows, bends))
        band, cross, left = Band.reduce(rows, targets.copy(), size, size)
        owners = np.zeros(len(bends), dtype=np.intp)
        prior = LocalPrior(self._bends, owners, ("",), owners[:1])
        floor = unseen + _LEAST_NOISE * squared_norms(targets) + 1e-300
        self._equations = BorderedEquations(
            band,
            cross,
            triangular_factor(left),
            0,
            prior,
            Prior((), np.zeros((0, 0))),
            Likelihood(max(count - 2, 1)),
            floor,
            *local_range(band, prior),
        )
        self._equations.resolution = _RESOLUTION

    def at(self, lam: Floats) -> Smoothing:
        """With these λ."""
        equations, log_lam = self._equations, np.log(lam)
        prior = replace(equations.local, rows=self._bends.scaled(np.sqrt(lam)))
        posterior = replace(equations, local=prior).at(np.zeros(1))
        changes = _CHANGE_COST * _LEAP * np.log1p(np.abs(np.diff(log_lam)) / _LEAP).sum()
        score = equations.deviance(posterior) - log_lam.sum() + changes
        return Smoothing(lam, posterior, score, equations.likelihood.residual_df)

    def gain(self, smoothing: Smoothing) -> float:
        """How far its score is below a straight line's, which can be compared between bases."""
        return self._straight - smoothing.score

    @cached_property
    def _straight(self) -> float:
        return self._equations.deviance(self._equations.at(self._equations.highest))

    @cached_property
    def uniform(self) -> Smoothing:
        """With the one λ that has most evidence."""
        return self.at(np.exp(maximise_evidence(self._equations)[0]).repeat(len(self._bends)))

    @cached_property
    def adaptive(self) -> Smoothing:
        """By MacKay's update λ = freedom/bend², with neighbours pooled as the cost requires.

        It starts loose, since a stiff curve shows no sign of a narrow peak.
        """
        equations = self._equations
        limits = np.exp([equations.lowest[0], equations.highest[0]])
        best = found = self.at(np.exp(equations.middle + _START).repeat(len(self._bends)))
        setbacks, settled = 0, max(_SETTLED, _SETTLED_EACH * len(self._bends))
        for _ in range(_MOST_ROUNDS):
            costs = _CHANGE_COST / (1 + np.abs(np.diff(np.log(found.lam))) / _LEAP)
            rates = fused_rates(found.freedom, found.roughness / found.lam + 1e-300, costs)
            found = self.at(np.clip(rates, *limits))
            gain, best = best.score - found.score, min(best, found, key=lambda one: one.score)
            setbacks = setbacks + 1 if gain < settled else 0
            if abs(gain) < settled or setbacks > _SETBACKS:
                break
        return best
