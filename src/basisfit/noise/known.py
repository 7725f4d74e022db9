"""Gaussian noise whose width the user has stated for each row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.model.noise import Noise
from basisfit.model.state import State
from basisfit.noise.family import NoiseFamily, Refitter
from basisfit.rows.rows import Rows
from basisfit.rows.uncertainties import sigma_key
from basisfit.summary.summary import Summary


@storable("known-noise")
@dataclass(frozen=True)
class KnownNoise(Noise):
    """Each row has the weight 1/σ², so √w · ε is standard normal and nothing is estimated."""

    keyword = "known"
    is_white = True
    known_variance = 1.0
    remark = "Errors follow from the stated uncertainties, and sigma is their geometric mean."
    sd_remark = "sd and intervals are for a new observation with the fitted rows' typical sigma"

    def law(self, sigma: str, weighted: bool) -> str:
        return f"ε is Gaussian, with the standard deviation stated for its row, typically {sigma}."

    def description(self, sigma: Floats) -> dict[str, Any]:
        return {"typical_sd": float(sigma[0])}

    def likelihood(self, summary: Summary, products: Floats, freedom: Floats) -> float:
        return float(summary.log_weight - summary.count * np.log(2 * np.pi) - products[0, 0]) / 2

    def typical_variance(self, summary: Summary) -> float:
        """The geometric mean of the rows' σ², which a summary holds however it was merged."""
        return float(np.exp(-summary.log_weight / summary.count))

    def error_bars(self, rows: Rows, column: str) -> tuple[Floats | None, Floats | None]:
        across = rows.batch.loose.get(sigma_key(column))
        upward = None if rows.weights is None else 1 / rows.root_weights
        return None if across is None else np.asarray(across), upward


class KnownFamily(NoiseFamily):
    """What ``sigma=`` asks for. The rows come with their weights, so the plain fit is the fit."""

    keyword = KnownNoise.keyword
    rereads_rows = False
    known_variance = KnownNoise.known_variance

    def estimate(self, plain: State, refitter: Refitter) -> State:
        return replace(plain, noise=KnownNoise())
