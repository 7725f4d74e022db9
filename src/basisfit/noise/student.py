"""Student's t noise, by EM: a row z scales from the curve gets the weight (ν + 1)/(ν + z²).

z² includes the curve's own variance at the row. That makes σ² = RSS/(N − edf) as in any other
fit, and stops a flexible curve from passing through most rows and calling the rest outliers.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from basisfit._errors import Note
from basisfit._plain import storable
from basisfit._types import EPSILON, Floats
from basisfit.model.predictive import Predictive
from basisfit.model.schema import Schema
from basisfit.model.state import State
from basisfit.noise.family import Refitter, ScoredNoise, normal_scores
from basisfit.noise.reweighting import (
    Outcome,
    Reweighter,
    ReweighterSum,
    Reweighting,
    Stage,
    Summand,
    leverages,
)
from basisfit.rows.rows import Rows
from basisfit.rows.sample import Sample

# Gross outliers would take ν to 1 or less, where the weights waste 40% of the good rows.
# At 200 the t is all but Gaussian.
_DOF_RANGE = (2.0, 200.0)
# A row this many scales out has no influence left, and further out would cost the others digits.
_FARTHEST = 1e6


@storable("student-noise")
@dataclass(frozen=True, eq=False)
class StudentNoise(ScoredNoise):
    """√w · ε/σ follows Student's t with ``dof`` degrees of freedom."""

    dof: float
    keyword = "student"
    averages_out = False
    sd_remark = "sd is the scale of Student's t, which is less than its standard deviation"

    def law(self, sigma: str, weighted: bool) -> str:
        scale = sigma + "/√weight" * weighted
        return f"ε follows Student's t with {self.dof:.3g} degrees of freedom, and scale {scale}."

    def description(self, sigma: Floats) -> dict[str, Any]:
        return {"dof": self.dof, "scale": float(sigma[0])}

    def remedies(self, schema: Schema) -> dict[str, bool]:
        return {"outliers": True}

    def standardised(self, sample: Sample, z: Floats) -> Floats:
        from scipy.special import stdtr

        return normal_scores(stdtr(self.dof, z), stdtr(self.dof, -z))

    def distribution(self, plain: Predictive, sigma: Floats, at: Floats) -> Predictive:
        # Doubt about σ thickens the tails further; to first order the reciprocals add.
        return replace(plain, _tails=1 / (1 / self.dof + 1 / plain._degrees))


class StudentFamily(Summand):
    """The degrees of freedom are always estimated."""

    keyword, turn = StudentNoise.keyword, 2
    resists_outliers = True

    def reweighter(self, plain: State, refitter: Refitter) -> Reweighter:
        return _TWeights(plain, refitter.look.sample)


class _TWeights(Reweighter):
    """The weight of each row, given a curve and the scale and degrees of freedom about it."""

    remedy = "give λ as a number, or lower size"

    def __init__(self, plain: State, sample: Rows) -> None:
        targets, repeats = sample.targets[:, 0], sample.repeats
        self._centre = _median(targets, repeats)
        distances = np.abs(targets - self._centre)
        off = distances > 0
        self._spread = _median(distances[off], repeats[off]) if off.any() else plain.sigma[0]
        rounding = 1e-10 * self._spread + 64 * EPSILON * abs(self._centre)
        self._least = rounding * _median(sample.root_weights, repeats)

    def start(self, state: State, stage: Stage) -> State:
        return stage.refitted(state, state.design, self._about_the_median)

    def _about_the_median(self, rows: Rows) -> Rows:
        """A start that no outlier can drag far."""
        rows = _brought_near(rows, self._centre, self._spread)
        z = (rows.targets[:, 0] - self._centre) / self._spread
        return rows.reweighted(1 / (1 + (z / 5) ** 2))

    def __call__(self, rows: Rows) -> Rows:
        curve, scales = self._state.mean(rows.batch), self.scale / rows.root_weights[:, None]
        rows = _brought_near(rows, curve, scales)
        squares = (rows.whitened(rows.targets - curve)[:, 0] / self.scale) ** 2
        squares += (self._state.sigma / self.scale) ** 2 * leverages(self._state, rows)
        return rows.discounted((self.dof + 1) / (self.dof + squares))

    def step(self, state: State, stage: Stage, others: ReweighterSum, first: bool) -> float:
        self._state, sample = state, others(stage.sample)
        # The sample settles ν. After that, each pass gives a better σ than the sample could.
        if first or stage.survey.length == len(sample):
            squares = self._expected_squares(sample)
            self.scale, self.dof = _scale_and_dof(squares, sample.repeats, self._least)
        else:
            self.scale = max(float(state.sigma[0]), self._least)
        self.width_information = self.dof / (self.dof + 3)
        self.is_degenerate = self.scale <= 2 * self._least
        return 0.0  # the scale is σ, whose move is counted with the curve's

    def outcome(self, state: State, stage: Stage, others: Reweighting) -> Outcome:
        message = (
            "most rows lie exactly on the curve, so the noise is estimated as none and the "
            "intervals have no width; if the target is rounded or a count, use noise='constant'"
        )
        noise = StudentNoise(self.dof, inflation=self._inflation(others(stage.sample)))
        inflated = state.estimate.covariances[0].scaled(noise.inflation)
        state = replace(state, estimate=replace(state.estimate, covariances=(inflated,)))

        def likelihood(rows: Rows) -> float:
            rows = others(rows)
            densities = _log_t((state.residuals(rows)[:, 0] / self.scale) ** 2, self.dof)
            return float(rows.repeats @ (densities - np.log(self.scale)) + rows.log_weight / 2)

        notes = [Note("noise-at-edge", message)] if self.is_degenerate else []
        return Outcome(state, noise, notes, likelihood)

    def _expected_squares(self, rows: Rows) -> Floats:
        state = self._state
        return state.residuals(rows)[:, 0] ** 2 + state.sigma**2 * leverages(state, rows)

    def _inflation(self, rows: Rows) -> float:
        """E ψ²/(E ψ′)² for ψ = weight · z, by which EM's weights understate the curve's variance.

        It is (ν + 3)/(ν + 1) where the noise truly is Student's.
        """
        squares, dof = self._expected_squares(rows) / self.scale**2, self.dof
        factors = (dof + 1) / (dof + squares)
        slope = np.average(factors * (dof - squares) / (dof + squares), weights=rows.counts)
        variance = np.average(factors * squares * factors, weights=rows.counts)
        return float(max(variance / max(slope, 0.1) ** 2, 1))


def _brought_near(rows: Rows, centre: Floats | float, scale: Floats | float) -> Rows:
    reach = _FARTHEST * scale
    return replace(rows, targets=np.clip(rows.targets, centre - reach, centre + reach))


def _log_t(squares: Floats, dof: float) -> Floats:
    from scipy.special import betaln

    return -(dof + 1) / 2 * np.log1p(squares / dof) - betaln(0.5, dof / 2) - np.log(dof) / 2


def _scale_and_dof(squares: Floats, repeats: Floats, least: float) -> tuple[float, float]:
    """The σ and ν under which these squared residuals are likeliest."""
    from scipy.optimize import minimize
    from scipy.special import digamma

    unit = max(_median(squares, repeats), least**2)
    squares, shares = np.minimum(squares, 1e250 * min(unit, 1)) / unit, repeats / repeats.sum()

    def objective(point: Floats) -> tuple[float, Floats]:
        z2, dof = squares * np.exp(-point[0]), 1 / point[1]
        by_scale = shares @ ((dof + 1) * z2 / (dof + z2)) - 1
        by_dof = digamma((dof + 1) / 2) - digamma(dof / 2) - shares @ np.log1p(z2 / dof)
        slopes = np.array([-by_scale, dof**2 * by_dof + dof * by_scale]) / 2
        return point[0] / 2 - shares @ _log_t(z2, dof), slopes

    # In ln σ² and 1/ν the likelihood is nearly quadratic.
    bounds = [(max(np.log(least**2 / unit), -40), 40), (1 / _DOF_RANGE[1], 1 / _DOF_RANGE[0])]
    options = {"ftol": 1e-14, "gtol": 1e-8}
    found = minimize(objective, [0.5, 0.25], jac=True, bounds=bounds, options=options).x
    return float(np.sqrt(unit) * np.exp(found[0] / 2)), float(1 / found[1])


def _median(values: Floats, repeats: Floats) -> float:
    return float(np.quantile(values, 0.5, weights=repeats, method="inverted_cdf"))
