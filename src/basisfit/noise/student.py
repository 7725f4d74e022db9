"""Student's t noise, by EM: a row z scales from the curve gets the weight (ν + 1)/(ν + z²).

z² includes the curve's own variance at the row. That makes σ² = RSS/(N − edf) as in any other
fit, and stops a flexible curve from passing through most rows and calling the rest outliers.
"""

from dataclasses import dataclass, replace

import numpy as np

from basisfit._errors import BasisfitError, Note
from basisfit._types import EPSILON, Floats
from basisfit.bases.freezing import PlannedLook
from basisfit.model.noise import StudentNoise
from basisfit.model.noise.base import scaled_residuals
from basisfit.model.state import State
from basisfit.noise import designs, passes
from basisfit.noise.passes import Stage
from basisfit.rows.dataset import Dataset
from basisfit.rows.rows import Rows

# Gross outliers would take ν to 1 or less, where the weights waste 40% of the good rows.
_DOF_RANGE = (2.0, 200.0)
_FARTHEST = 1e6


def fitter(option: str | None) -> passes.Refit:
    """The degrees of freedom are always estimated."""
    if option:
        raise BasisfitError(f"noise='student' takes no option; leave out ({option})")
    return _fit


@dataclass(frozen=True)
class _Weighting:
    """The weight of each row, given a curve and the noise about it."""

    state: State
    scale: float
    dof: float

    def __call__(self, rows: Rows) -> Rows:
        curve = self.state.mean(rows.batch)
        scales = self.scale / np.sqrt(passes.weights(rows))[:, None]
        rows = _brought_near(rows, curve, scales)
        squares = ((rows.targets - curve) / scales)[:, 0] ** 2
        squares += (self.state.sigma / self.scale) ** 2 * passes.leverages(self.state, rows)
        return passes.reweighted(rows, (self.dof + 1) / (self.dof + squares))


def _brought_near(rows: Rows, centre: Floats | float, scale: Floats | float) -> Rows:
    """A row this far out has no pull left, and further out it would cost the others digits."""
    reach = _FARTHEST * scale
    return replace(rows, targets=np.clip(rows.targets, centre - reach, centre + reach))


def _fit(plain: State, dataset: Dataset, look: PlannedLook) -> State:
    first, *later = passes.stages(dataset, look)
    sample = look.sample
    targets, repeats = sample.targets[:, 0], passes.counts(sample)
    centre = _median(targets, repeats)
    distances = np.abs(targets - centre)
    off = distances > 0
    spread = _median(distances[off], repeats[off]) if off.any() else float(plain.sigma[0])
    rounding = 1e-10 * spread + 64 * EPSILON * abs(centre)
    least = rounding * np.sqrt(_median(passes.weights(sample), repeats))

    def tamed(rows: Rows) -> Rows:
        """A start that no outlier can drag far."""
        rows = _brought_near(rows, centre, spread)
        return passes.reweighted(rows, 1 / (1 + ((rows.targets[:, 0] - centre) / spread / 5) ** 2))

    state, weighting, _ = _settle(first.refitted(plain, plain.design, tamed), first, least)
    curve, degrees = designs.resized(plain, look, weighting(sample))
    state = first.refitted(replace(state, degrees=degrees), curve, weighting)
    for stage in (first, *later):
        state, weighting, settled = _settle(state, stage, least)

    notes = [] if settled else [passes.unsettled("student", "give λ as a number, or lower size")]
    if weighting.scale <= 2 * least:
        message = (
            "most rows lie exactly on the curve, so the noise is estimated as none and the "
            "intervals have no width; if the target is rounded or a count, use noise='constant'"
        )
        notes.append(Note("noise-at-edge", message))
    roots = (state.estimate.roots[0] * np.sqrt(_inflation(weighting, sample)),)
    state = replace(state, estimate=replace(state.estimate, roots=roots))

    def log_density(rows: Rows) -> Floats:
        squares = (scaled_residuals(state, rows) / weighting.scale) ** 2
        jacobian = np.log(passes.weights(rows)) / 2 - np.log(weighting.scale)
        return _log_t(squares, weighting.dof) + jacobian

    noise = StudentNoise(weighting.dof)
    return passes.finished(plain, state, noise, dataset, log_density, tuple(notes))


def _settle(state: State, stage: Stage, least: float) -> tuple[State, _Weighting, bool]:
    sample = stage.sample
    for round_ in range(stage.rounds):
        # The sample settles ν. Beyond it, each pass gives a better σ than the sample could.
        if round_ == 0 or stage.survey.length == len(sample):
            squares = _expected_squares(state, sample)
            scale, dof = _scale_and_dof(squares, passes.counts(sample), least)
        else:
            scale = max(float(state.sigma[0]), least)
        weighting = _Weighting(state, scale, dof)
        before, state = state, stage.refitted(state, state.design, weighting)
        if scale <= 2 * least or stage.movement(before, state, weighting) < passes.SETTLED:
            return state, weighting, True
    return state, weighting, False


def _expected_squares(state: State, rows: Rows) -> Floats:
    return scaled_residuals(state, rows) ** 2 + state.sigma**2 * passes.leverages(state, rows)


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
        pull = shares @ ((dof + 1) * z2 / (dof + z2)) - 1
        by_dof = digamma((dof + 1) / 2) - digamma(dof / 2) - shares @ np.log1p(z2 / dof)
        slopes = np.array([-pull, dof**2 * by_dof + dof * pull]) / 2
        return point[0] / 2 - shares @ _log_t(z2, dof), slopes

    # In ln σ² and 1/ν the likelihood is nearly quadratic.
    bounds = [(max(np.log(least**2 / unit), -40), 40), (1 / _DOF_RANGE[1], 1 / _DOF_RANGE[0])]
    options = {"ftol": 1e-14, "gtol": 1e-8}
    found = minimize(objective, [0.5, 0.25], jac=True, bounds=bounds, options=options).x
    return float(np.sqrt(unit) * np.exp(found[0] / 2)), float(1 / found[1])


def _inflation(weighting: _Weighting, rows: Rows) -> float:
    """E ψ²/(E ψ′)² for ψ = weight · z, by which EM's weights understate the curve's variance.

    It is (ν + 3)/(ν + 1) where the noise truly is Student's.
    """
    squares, dof = _expected_squares(weighting.state, rows) / weighting.scale**2, weighting.dof
    factors = (dof + 1) / (dof + squares)
    slope = np.average(factors * (dof - squares) / (dof + squares), weights=rows.counts)
    variance = np.average(factors * squares * factors, weights=rows.counts)
    return float(max(variance / max(slope, 0.1) ** 2, 1))


def _median(values: Floats, repeats: Floats) -> float:
    return float(np.quantile(values, 0.5, weights=repeats, method="inverted_cdf"))
