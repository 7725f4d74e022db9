"""Several curves, each with its own noise, and a chance of each that depends on the inputs."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.data.batch import Batch
from basisfit.data.sample import Sample
from basisfit.model.noise.base import Noise, normal_scores
from basisfit.model.noise.surface import Surface
from basisfit.model.predictive import Predictive

if TYPE_CHECKING:
    from basisfit.model.state import State

_BISECTIONS = 64
_MOST_CLIMBS = 2_000
# A curve less likely than this at a row has no mode there.
_FAINTEST = 0.02


def log_sum_exp(values: Floats) -> Floats:
    """ln Σ exp over the last axis."""
    top = np.maximum(values.max(-1), -1e300)
    return top + np.log(np.exp(values - top[..., None]).sum(-1))


def softmax(values: Floats) -> Floats:
    """exp, scaled to add up to one over the last axis."""
    return np.exp(values - log_sum_exp(values)[..., None])


def log_normal(errors: Floats, variances: Floats) -> Floats:
    """The log density of a centred Gaussian."""
    return -(errors**2 / variances + np.log(2 * np.pi * variances)) / 2


@storable("mixture-noise")
@dataclass(frozen=True, eq=False)
class MixtureNoise(Noise):
    """p(t | x) = Σₖ πₖ(x) · N(t | μₖ(x), σₖ²/w), with π the softmax of ``gates``.

    ``shares`` are the πₖ averaged over the rows.
    """

    curves: Surface
    gates: Surface
    sds: Floats
    shares: Floats
    keyword = "mixture"

    def mean(self, batch: Batch) -> Floats:
        return (softmax(self.gates.values(batch)) * self.curves.values(batch)).sum(1, keepdims=True)

    def standardised(self, state: State, sample: Sample) -> Floats:
        from scipy.special import ndtr

        rows = sample.rows
        z = (rows.targets - self.curves.values(rows.batch)) / self.sds
        if rows.weights is not None:
            z *= np.sqrt(rows.weights)[:, None]
        chances = softmax(self.gates.values(rows.batch))
        return normal_scores((chances * ndtr(z)).sum(1), (chances * ndtr(-z)).sum(1))[:, None]

    def description(self, state: State) -> dict[str, Any]:
        return {
            "components": len(self.sds),
            "shares": self.shares.tolist(),
            "sds": self.sds.tolist(),
        }

    def at(self, batch: Batch) -> Floats:
        means, chances = self.curves.values(batch), softmax(self.gates.values(batch))
        doubts = self.curves.variances(batch)
        # The mean moves with logit k by πₖ (μₖ − mean).
        slopes = chances * (means - (chances * means).sum(1, keepdims=True))
        mean_doubt = chances**2 * doubts + self.gates.variances(batch, slopes) / len(self.sds)
        return np.stack([means, chances, self.sds**2 + doubts, mean_doubt], axis=1)

    def distribution(self, state: State, plain: Predictive, at: Floats) -> Predictive:
        means, chances, variances, mean_doubt = at.transpose(1, 0, 2)
        scatter = variances + (means - plain.mean.reshape(-1, 1)) ** 2
        known = {field.name: getattr(plain, field.name) for field in fields(plain)}
        known["sd"] = np.sqrt((chances * scatter).sum(1)).reshape(plain.mean.shape)
        known["mean_sd"] = np.sqrt(mean_doubt.sum(1)).reshape(plain.mean.shape)
        return MixturePredictive(
            **known,
            component_means=means,
            component_weights=chances,
            component_sds=np.sqrt(variances),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class MixturePredictive(Predictive):
    """Σₖ πₖ · N(μₖ, sₖ²) at each row. `Fit.predictive` returns it for ``noise="mixture"``.

    ``mean`` and ``sd`` are those of the whole mixture, and the mean may lie where no data do.

    Attributes
    ----------
    component_means, component_weights, component_sds : ndarray, shape (rows, components)
        μₖ, πₖ and sₖ. Each sₖ includes the uncertainty of its curve.

    Examples
    --------
    >>> import numpy as np, basisfit as bf
    >>> rng, x = np.random.default_rng(0), np.linspace(0, 1, 200)
    >>> y = x + np.resize([-1, 1], 200) + rng.normal(0, 0.05, 200)
    >>> p = bf.fit(bf.Linear(), x, y, noise="mixture(2)").predictive([0.5])
    >>> p.mean.round(1), p.modes[0].round(1)
    (array([0.5]), array([-0.5,  1.5]))
    """

    component_means: Floats
    component_weights: Floats
    component_sds: Floats

    @cached_property
    def modes(self) -> list[Floats]:
        """For each row, the peaks of the density, ascending. Curves under 2% likely start none."""
        means, variances = self.component_means, self.component_sds**2
        peaks, moving = means.copy(), np.arange(len(means))
        narrowest = self.component_sds.min(1)
        # At a peak, t is the average of the μₖ weighted by πₖ N(t | μₖ, sₖ²) / sₖ².
        for _ in range(_MOST_CLIMBS):
            errors, own = means[moving, None] - peaks[moving, :, None], variances[moving, None]
            pulls = self._log_weights[moving, None] + log_normal(errors, own) - np.log(own)
            steps = (softmax(pulls) * errors).sum(-1)
            peaks[moving] += steps
            moving = moving[np.abs(steps).max(1) > 1e-7 * narrowest[moving]]
            if not len(moving):
                break
        found = []
        for row, weights, width in zip(peaks, self.component_weights, narrowest, strict=True):
            row = np.sort(row[weights >= _FAINTEST])
            found.append(row[np.diff(row, prepend=-np.inf) > 0.05 * width])
        return found

    @cached_property
    def _log_weights(self) -> Floats:
        return np.log(np.maximum(self.component_weights, 1e-300))

    def _quantile(self, q: float) -> Floats:
        from scipy.special import ndtr, ndtri

        own = self.component_means + self.component_sds * ndtri(q)
        low, high = own.min(1), own.max(1)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            z = (middle[:, None] - self.component_means) / self.component_sds
            below = (self.component_weights * ndtr(z)).sum(1) < q
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return high.reshape(self.mean.shape)

    def _logpdf(self, t: Floats) -> Floats:
        shape = (*self.mean.shape, self.component_means.shape[1])
        errors = t[..., None] - self.component_means.reshape(shape)
        densities = log_normal(errors, self.component_sds.reshape(shape) ** 2)
        return log_sum_exp(self._log_weights.reshape(shape) + densities)

    def _sample(self, size: int, generator: np.random.Generator) -> Floats:
        rows = np.arange(len(self.mean))
        edges = self.component_weights.cumsum(1)[:, :-1]
        chosen = (generator.random((size, len(rows), 1)) > edges).sum(-1)
        noise = self.component_sds[rows, chosen] * generator.standard_normal(chosen.shape)
        return (self.component_means[rows, chosen] + noise).reshape(size, *self.mean.shape)
