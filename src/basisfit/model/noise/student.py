"""Noise with the heavy tails of Student's t."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.model.noise.base import Noise, normal_scores, scaled_residuals
from basisfit.model.predictive import Predictive
from basisfit.rows.sample import Sample

if TYPE_CHECKING:
    from basisfit.model.state import State


@storable("student-noise")
@dataclass(frozen=True, eq=False)
class StudentNoise(Noise):
    """√w · ε/σ follows Student's t with ``dof`` degrees of freedom."""

    dof: float
    keyword = "student"

    def standardised(self, state: State, sample: Sample) -> Floats:
        from scipy.special import stdtr

        z = scaled_residuals(state, sample.rows)[:, None] / np.maximum(state.sigma, 1e-150)
        return normal_scores(stdtr(self.dof, z), stdtr(self.dof, -z))

    def description(self, state: State) -> dict[str, Any]:
        return {"dof": self.dof, "scale": float(state.sigma[0])}

    def distribution(self, state: State, plain: Predictive, at: Floats) -> Predictive:
        # Doubt about σ thickens the tails further; to first order the reciprocals add.
        return replace(plain, _tails=1 / (1 / self.dof + 1 / state.freedom))
