"""Gaussian noise that remembers its last value."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.model.noise.base import Noise, scaled_residuals
from basisfit.rows.sample import Sample

if TYPE_CHECKING:
    from basisfit.model.state import State


def carried(rho: float, steps: Floats) -> tuple[Floats, Floats]:
    """The correlation φ = ρ^steps across each gap, and the share 1 − φ² that is new noise."""
    with np.errstate(divide="ignore"):
        decay = steps * np.log(abs(rho))
    flips = (rho < 0) & (np.round(np.minimum(steps, 1e15)) % 2 == 1)
    return np.where(flips, -1, 1) * np.exp(decay), -np.expm1(2 * decay)


@storable("ar1-noise")
@dataclass(frozen=True, eq=False)
class AR1Noise(Noise):
    """√w · ε has variance σ², and correlation ρ^(Δt/step) between rows Δt apart.

    ``time`` is a column, or None for the rows' order. A prediction is not conditioned on the
    residuals near it, so its distribution has the plain form.
    """

    rho: float
    step: float
    time: str | None
    keyword = "ar1"

    def considers_every_input(self, state: State) -> bool:
        return state.schema.time_columns in ([], [self.time])

    def standardised(self, state: State, sample: Sample) -> Floats:
        rows = sample.rows
        times = np.asarray(sample.positions if self.time is None else rows.batch[self.time], float)
        order = np.argsort(times, kind="stable")
        # The process is Markov, so the last sampled row is all that matters however far back.
        steps = np.diff(times[order], prepend=-np.inf) / self.step
        correlation, fresh = carried(self.rho, np.where(steps > 0, steps, np.nan))
        residuals = scaled_residuals(state, rows)[order] / state.sigma
        innovations = np.empty(len(rows))
        innovations[order] = (residuals - correlation * np.roll(residuals, 1)) / np.sqrt(fresh)
        return innovations[:, None]

    def description(self, state: State) -> dict[str, Any]:
        return {"rho": self.rho, "step": self.step, "time": self.time or "row order"}
