"""Gaussian noise whose width depends on the inputs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.io.batch import Batch
from basisfit.model.noise.base import Noise, scaled_residuals
from basisfit.model.noise.surface import Surface
from basisfit.model.predictive import Predictive
from basisfit.rows.sample import Sample

if TYPE_CHECKING:
    from basisfit.model.state import State

# Far outside the rows the variance of η is unbounded, and so would the tails be.
_FEWEST_DEGREES = 3.0


@storable("varying-noise")
@dataclass(frozen=True, eq=False)
class VaryingNoise(Noise):
    """A row of weight w has variance σ² · exp η(x) / w, where exp η averages 1 over the rows.

    Attributes
    ----------
    log_variance
        η, which is −ln β(x) up to a constant.
    seen
        The least and greatest η among the rows. Elsewhere it may go a little beyond, no further.
    """

    log_variance: Surface
    seen: tuple[float, float]
    keyword = "varying"

    def relative_variance(self, batch: Batch) -> Floats:
        """exp η, shape (rows,)."""
        low, high = self.seen
        return np.exp(np.clip(self.log_variance.values(batch)[:, 0], low - 1, high + 1))

    def considers_every_input(self, state: State) -> bool:
        used = {variable.column for variable in self.log_variance.design.variables}
        return used.issuperset(state.schema.input_columns)

    def standardised(self, state: State, sample: Sample) -> Floats:
        spread = state.sigma * np.sqrt(self.relative_variance(sample.rows.batch))
        return (scaled_residuals(state, sample.rows) / spread)[:, None]

    def description(self, state: State) -> dict[str, Any]:
        least, greatest = (state.sigma[0] * np.exp(np.array(self.seen) / 2)).tolist()
        return {
            "basis": " + ".join(self.log_variance.design.labels) or "1",
            "edf": self.parameters + 1,
            "least_sd": least,
            "greatest_sd": greatest,
        }

    def at(self, batch: Batch) -> Floats:
        return np.column_stack([self.relative_variance(batch), self.log_variance.variances(batch)])

    def distribution(self, state: State, plain: Predictive, at: Floats) -> Predictive:
        relative, doubt = (column.reshape(plain.mean.shape) for column in at.T)
        # The log of a variance estimated on ν degrees of freedom has variance 2/ν.
        degrees = np.maximum(2 / np.maximum(doubt, 2 / state.freedom), _FEWEST_DEGREES)
        sd = np.hypot(state.sigma * np.sqrt(relative), plain.mean_sd)
        return replace(plain, sd=sd, _tails=degrees)
