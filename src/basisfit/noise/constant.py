"""One Gaussian of constant width, independent between rows: what least squares assumes."""

from dataclasses import dataclass

import numpy as np

from basisfit._plain import Record, storable, upgrades
from basisfit._types import Floats
from basisfit.model.noise import Noise
from basisfit.model.state import State
from basisfit.noise.family import NoiseFamily, Refitter, gaussian_law
from basisfit.summary.summary import Summary


@storable("constant-noise")
@dataclass(frozen=True)
class ConstantNoise(Noise):
    """A row of weight w has variance σ²/w. Several outputs may be correlated."""

    keyword = "constant"
    is_white = True

    def law(self, sigma: str, weighted: bool) -> str:
        return gaussian_law(sigma, weighted)

    def likelihood(self, summary: Summary, products: Floats, freedom: Floats) -> float:
        """Of all outputs jointly, at the maximum-likelihood covariance of their noise."""
        count, outputs = summary.count, summary.outputs
        sign, log_determinant = np.linalg.slogdet(products / count)
        if sign <= 0 or (outputs > 1 and not freedom.min() >= outputs):
            return np.inf
        per_row = outputs * (np.log(2 * np.pi) + 1) + log_determinant
        return float(outputs * summary.log_weight - count * per_row) / 2


class ConstantFamily(NoiseFamily):
    """The plain fit has it already."""

    keyword = ConstantNoise.keyword
    rereads_rows = False

    def estimate(self, plain: State, refitter: Refitter) -> State:
        return plain

    fit = estimate  # with nothing to check or to guard


@upgrades("state")
def _with_constant_noise(record: Record) -> Record:
    return {**record, "noise": record.get("noise") or {"type": "constant-noise"}}
