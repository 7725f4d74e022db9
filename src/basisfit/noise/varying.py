"""Noise of varying width: the curve and the log variance η(x), fitted in turn.

Given η, the curve is a weighted fit. Given the curve, d = w·e²/(1 − h) is σ² exp η times a χ²
on 1 − h degrees of freedom, which makes a step of Fisher scoring for η a weighted fit too.
Allowing for the leverage h keeps a flexible curve from hiding the noise, as REML does.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError, Note
from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.bases.basis import Basis
from basisfit.bases.design import Design
from basisfit.bases.formula import parse
from basisfit.io.batch import Batch
from basisfit.model.predictive import Predictive
from basisfit.model.schema import Schema
from basisfit.model.state import State
from basisfit.noise.family import Refitter, ScoredNoise, gaussian_law
from basisfit.noise.reweighting import (
    Outcome,
    Reweighter,
    ReweighterSum,
    Reweighting,
    Stage,
    Summand,
    leverages,
)
from basisfit.noise.surface import Surface, default_design, given_design
from basisfit.rows.rows import Rows
from basisfit.rows.sample import Sample
from basisfit.solvers.penalties import Smooth

# Squared residuals are so noisy that they rarely support more functions of one input.
_LARGEST_SPLINE = 20
# In η, so a factor of 20 in the variance. Scoring is linear in a ratio that is exponential in η.
_LONGEST_STEP = 3.0
# Rows that the curve passes through exactly would take η to −∞.
_LEAST_VARIANCE = 1e-12
# Far outside the rows the variance of η is unbounded. A t needs 3 to have a variance itself.
_FEWEST_DEGREES = 3.0


@storable("varying-noise")
@dataclass(frozen=True, eq=False)
class VaryingNoise(ScoredNoise):
    """A row of weight w has variance σ² · exp η(x) / w, where exp η averages 1 over the rows.

    ``log_variance`` is η, and ``seen`` its range among the rows, which it may leave by 1 at most.
    """

    log_variance: Surface
    seen: tuple[float, float]
    keyword = "varying"

    def law(self, sigma: str, weighted: bool) -> str:
        return f"{gaussian_law(sigma, weighted)} {self.proviso}"

    @property
    def proviso(self) -> str:
        return f"Its width is multiplied by exp(η/2), with η fitted to {self._basis}."

    def description(self, sigma: Floats) -> dict[str, Any]:
        least, most = (sigma[0] * np.exp(np.array(self.seen) / 2)).tolist()
        edf = self.parameters + 1
        return {"basis": self._basis, "edf": edf, "least_sd": least, "greatest_sd": most}

    @property
    def _basis(self) -> str:
        return " + ".join(self.log_variance.design.labels) or "1"

    def remedies(self, schema: Schema) -> dict[str, bool]:
        used = {
            name for variable in self.log_variance.design.variables for name in variable.columns
        }
        return {"uneven-noise": used.issuperset(schema.input_columns)}

    def relative_variance(self, batch: Batch) -> Floats:
        low, high = self.seen
        return np.exp(np.clip(self.log_variance.values(batch)[:, 0], low - 1, high + 1))

    def standardised(self, sample: Sample, z: Floats) -> Floats:
        return z / np.sqrt(self.relative_variance(sample.rows.batch))[:, None]

    def at(self, batch: Batch) -> Floats:
        return np.column_stack([self.relative_variance(batch), self.log_variance.variances(batch)])

    def distribution(self, plain: Predictive, sigma: Floats, at: Floats) -> Predictive:
        relative, doubt = (column.reshape(plain.mean.shape) for column in at.T)
        # The log of a variance estimated on ν degrees of freedom has variance 2/ν.
        degrees = np.maximum(2 / np.maximum(doubt, 2 / plain._freedom), _FEWEST_DEGREES)
        return replace(plain, sd=np.hypot(sigma * np.sqrt(relative), plain.mean_sd), _tails=degrees)


class VaryingFamily(Summand):
    """The option is a basis for η, or its text in the formula language."""

    keyword, turn = VaryingNoise.keyword, 0

    def __init__(self, option: Basis | str | None = None) -> None:
        if isinstance(option, str):
            formula = parse(option)
            if formula.targets or not formula.intercept:
                raise BasisfitError(
                    "noise='varying(...)' takes terms alone, as in 'varying(spline(x))'; "
                    "it has no target, and always has an intercept"
                )
            option = formula.basis
        self.basis = option

    def reweighter(self, plain: State, refitter: Refitter) -> Reweighter:
        if self.basis is None:
            return _Scoring(default_design(plain, refitter.look, _LARGEST_SPLINE))
        return _Scoring(given_design(self.basis, plain.schema, refitter.look))


class _Scoring(Reweighter):
    """Fisher scoring for η, from a constant."""

    remedy = "give the varying width a smaller basis"

    def __init__(self, design: Design) -> None:
        level = Surface(design, np.zeros(design.size), np.zeros((1 + design.size, 1)))
        self.noise = VaryingNoise(level, (0.0, 0.0))

    def __call__(self, rows: Rows) -> Rows:
        return rows.reweighted(1 / self.noise.relative_variance(rows.batch))

    def step(self, state: State, stage: Stage, others: ReweighterSum, first: bool) -> float:
        sample, current = stage.sample, self.noise.log_variance
        aim, edf = self._aim(state, stage, others)
        step = (aim.values(sample.batch) - current.values(sample.batch))[:, 0]
        step -= np.average(step, weights=sample.counts)  # σ takes up the mean
        if first:
            self._share, self._last = 1.0, np.zeros(len(sample))
        # Scoring overshoots where residuals are far larger than expected, and then turns back.
        turned = step @ self._last < -0.5 * (self._last @ self._last)
        self._share, self._last = self._share / 2 if turned else min(1.2 * self._share, 1), step
        taken = min(self._share, _LONGEST_STEP / max(np.abs(step).max(), 1e-300))
        self.noise = _normalised(current.toward(aim, taken), edf, sample)
        return float(np.mean((taken * step) ** 2) * stage.survey.count / 2)

    def outcome(self, state: State, stage: Stage, others: Reweighting) -> Outcome:
        message = (
            "the curve passes through some rows exactly, so the noise there is estimated as none "
            "and the intervals have no width; give the noise a smaller basis, as in 'varying(x)'"
        )
        at_edge = self.noise.seen[0] < np.log(100 * _LEAST_VARIANCE)
        return Outcome(state, self.noise, [Note("noise-at-edge", message)] if at_edge else [])

    def _aim(self, state: State, stage: Stage, others: ReweighterSum) -> tuple[Surface, float]:
        """The smooth of z = η + d/(σ² exp η) − 1, and its degrees of freedom."""
        noise, information = self.noise, np.prod([part.width_information for part in others])

        def working(rows: Rows) -> Rows:
            relative = noise.relative_variance(rows.batch)
            weighted = others(rows.reweighted(1 / relative))
            freedom = np.maximum(1 - leverages(state, weighted), 1e-6)
            squares = (state.residuals(weighted)[:, 0] / state.sigma) ** 2 / freedom
            targets = np.log(relative) + (squares + _LEAST_VARIANCE / relative - 1) / information
            return Rows(rows.batch, targets[:, None], None, freedom * rows.repeats)

        design, dataset = noise.log_variance.design, stage.dataset.map(working)
        smooth = replace(state, penalty=Smooth())
        smooth = stage.refitter.refitted(smooth, design, dataset, stage.survey)

        def scores(rows: Rows) -> tuple[Rows, Floats]:
            weighted = others(self(rows))
            errors = (weighted.targets - state.mean(rows.batch)) / state.sigma
            return replace(weighted, targets=noise.log_variance.values(rows.batch)), errors

        smooth = stage.with_neighbours(smooth, scores)
        estimate, edf = smooth.estimate, float(smooth.estimate.edf[0])
        # The variance of z is 2 for Gaussian noise, and more for heavier tails.
        dispersion = max(estimate.rss[0] / max(smooth.summary.count - edf, 1), 2)
        return Surface.of(smooth, estimate.covariances[0].scaled(dispersion).dense_root()), edf


def _normalised(log_variance: Surface, edf: float, sample: Rows) -> VaryingNoise:
    """With exp η averaging 1, so that σ is the root mean square of the noise."""
    values = log_variance.values(sample.batch)[:, 0]
    level = values.max() + np.log(np.average(np.exp(values - values.max()), weights=sample.counts))
    weights = log_variance.weights.copy()
    weights[0] -= level
    seen = float(values.min() - level), float(values.max() - level)
    return VaryingNoise(replace(log_variance, weights=weights), seen, parameters=edf - 1)
