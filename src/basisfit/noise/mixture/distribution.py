"""Several curves, each with its own noise, and a chance of each that depends on the inputs."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.io.batch import Batch
from basisfit.model.noise import CurveSet
from basisfit.model.predictive import Predictive
from basisfit.model.schema import Schema
from basisfit.noise.family import ScoredNoise, normal_scores
from basisfit.noise.mixture.plateau import Plateau, log_normal
from basisfit.noise.surface import Surface
from basisfit.rows.sample import Sample

# Enough to halve a bracket past the 53 bits of a float.
_BISECTIONS = 64
# A limit on cost: the climb to a mode is slow only where two curves nearly merge.
_MOST_CLIMBS = 2_000
# A curve less likely than this at a row has no mode there: it is under one row in fifty.
_FAINTEST = 0.02
# In ln σ, so a factor of 20 either way. Unbounded, a width would close in on a single row.
_WIDTH_RANGE = 3.0


def log_sum_exp(values: Floats) -> Floats:
    """ln Σ exp over the last axis."""
    top = np.maximum(values.max(-1), -1e300)
    return top + np.log(np.exp(values - top[..., None]).sum(-1))


def softmax(values: Floats) -> Floats:
    """exp, scaled to add up to one over the last axis."""
    return np.exp(values - log_sum_exp(values)[..., None])


def bounded_stretch(log_widths: Floats) -> Floats:
    """σₖ(x)/σₖ from its log, which the fit and the prediction must bound alike."""
    return np.exp(np.clip(log_widths, -_WIDTH_RANGE, _WIDTH_RANGE))


@storable("mixture-noise")
@dataclass(frozen=True, eq=False)
class MixtureNoise(ScoredNoise):
    """p(t | x) = Σₖ πₖ(x) · f(t − μₖ(x)), where f is a `Plateau` of variance σₖ(x)²/w.

    Attributes
    ----------
    gates
        π is their softmax, and ``shares`` are the πₖ averaged over the rows.
    widths
        ln(σₖ(x)/``sds``), where that is not zero. ``spreads`` are the σₖ's root mean squares.
    """

    curves: Surface
    gates: Surface
    sds: Floats
    shares: Floats
    widths: Surface | None = None
    spreads: Floats | None = None
    flatness: float = 0.0
    keyword = "mixture"
    has_one_curve = False
    remark = "The weights and sigma above are the single least-squares curve's, not the mixture's."

    def law(self, sigma: str, weighted: bool) -> str:
        variance = ("σₖ²" if self.widths is None else "σₖ(x)²") + "/weight" * weighted
        shape = "Gaussian"
        if self.flatness:
            shape = f"uniform ({self.flatness:.0%} of its variance) plus Gaussian"
        return (
            f"Σₖ πₖ(x) · f(μₖ(x), {variance}), for k = 1 to {len(self.sds)}, where f(mean, "
            f"variance) is {shape}"
        )

    def remedies(self, schema: Schema) -> dict[str, bool]:
        return {"multimodal": True}

    def branches(self, found: Predictive) -> CurveSet:
        assert isinstance(found, MixturePredictive)
        return CurveSet(found.component_means, found.component_weights, found.component_sds)

    def _sds(self, batch: Batch) -> Floats:
        if self.widths is None:
            return np.tile(self.sds, (batch.length, 1))
        return self.sds * bounded_stretch(self.widths.values(batch))

    def mean(self, batch: Batch) -> Floats:
        return (softmax(self.gates.values(batch)) * self.curves.values(batch)).sum(1, keepdims=True)

    def standardised(self, sample: Sample, z: Floats) -> Floats:
        rows, unit = sample.rows, Plateau.of(np.ones(1), self.flatness)
        errors = (rows.targets - self.curves.values(rows.batch)) * rows.root_weights[:, None]
        z, chances = errors / self._sds(rows.batch), softmax(self.gates.values(rows.batch))
        return normal_scores(*((chances * unit.below(side)).sum(1) for side in (z, -z)))[:, None]

    def description(self, sigma: Floats) -> dict[str, Any]:
        return {
            "components": len(self.sds),
            "shares": self.shares.tolist(),
            "sds": (self.sds if self.spreads is None else self.spreads).tolist(),
            "widths": "constant" if self.widths is None else "varying",
            "flatness": self.flatness,
        }

    def at(self, batch: Batch) -> Floats:
        means, chances = self.curves.values(batch), softmax(self.gates.values(batch))
        doubts = self.curves.variances(batch)
        # The mean moves with logit k by πₖ (μₖ − mean).
        slopes = chances * (means - (chances * means).sum(1, keepdims=True))
        mean_doubt = chances**2 * doubts + self.gates.variances(batch, slopes) / len(self.sds)
        own = Plateau.of(self._sds(batch), self.flatness)
        if self.widths is not None:  # an uncertain width blurs the edges
            doubts += own.half**2 * np.minimum(self.widths.variances(batch), 1)
        return np.stack([means, chances, own.half, own.blur**2 + doubts, mean_doubt], axis=1)

    def distribution(self, plain: Predictive, sigma: Floats, at: Floats) -> Predictive:
        means, chances, halves, blurs, mean_doubt = at.transpose(1, 0, 2)
        variances = halves**2 / 3 + blurs
        scatter = variances + (means - plain.mean.reshape(-1, 1)) ** 2
        known = {one.name: getattr(plain, one.name) for one in fields(plain)}
        known["sd"] = np.sqrt((chances * scatter).sum(1)).reshape(plain.mean.shape)
        known["mean_sd"] = np.sqrt(mean_doubt.sum(1)).reshape(plain.mean.shape)
        return MixturePredictive(
            **known,
            component_means=means,
            component_weights=chances,
            component_sds=np.sqrt(variances),
            _errors=Plateau(halves, np.sqrt(blurs)),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class MixturePredictive(Predictive):
    """Σₖ πₖ · f(t | μₖ, sₖ²) at each row. `Fit.predictive` returns it for ``noise="mixture"``.

    f is the Gaussian, unless ``fit.noise["flatness"]`` says that its top is flat.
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
    _errors: Plateau = field(repr=False)

    @cached_property
    def modes(self) -> list[Floats]:
        """For each row, the peaks of the density, ascending. Curves under 2% likely start none.

        A flat top has no one peak, so here each curve counts as the Gaussian of its sd.
        """
        means, variances = self.component_means, self.component_sds**2
        peaks, moving = means.copy(), np.arange(len(means))
        narrowest = self.component_sds.min(1)
        # At a peak, t is the average of the μₖ weighted by πₖ N(t | μₖ, sₖ²) / sₖ².
        for _ in range(_MOST_CLIMBS):
            errors, own = means[moving, None] - peaks[moving, :, None], variances[moving, None]
            log_shares = self._log_weights[moving, None] + log_normal(errors, own) - np.log(own)
            steps = (softmax(log_shares) * errors).sum(-1)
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

    def _shifted(self, offset: Floats) -> Self:
        return replace(
            super()._shifted(offset), component_means=self.component_means + offset[:, None]
        )

    def _quantile(self, q: float) -> Floats:
        from scipy.special import ndtri

        own = self.component_means + self._errors.blur * ndtri(q)
        low, high = (own - self._errors.half).min(1), (own + self._errors.half).max(1)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            each = self._errors.below(middle[:, None] - self.component_means)
            below = (self.component_weights * each).sum(1) < q
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return high.reshape(self.mean.shape)

    def _logpdf(self, t: Floats) -> Floats:
        def shaped(values: Floats) -> Floats:
            return values.reshape(*self.mean.shape, self.component_means.shape[1])

        noise = Plateau(shaped(self._errors.half), shaped(self._errors.blur))
        densities = noise.log_density(t[..., None] - shaped(self.component_means))
        return log_sum_exp(shaped(self._log_weights) + densities)

    def _sample(self, size: int, generator: np.random.Generator) -> Floats:
        rows = np.arange(len(self.mean))
        edges = self.component_weights.cumsum(1)[:, :-1]
        chosen = (generator.random((size, len(rows), 1)) > edges).sum(-1)
        noise = self._errors.blur[rows, chosen] * generator.standard_normal(chosen.shape)
        noise += self._errors.half[rows, chosen] * generator.uniform(-1, 1, chosen.shape)
        return (self.component_means[rows, chosen] + noise).reshape(size, *self.mean.shape)
