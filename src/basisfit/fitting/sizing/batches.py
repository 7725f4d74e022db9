"""The fit again, where sizing has found that replicates scatter in batches."""

from dataclasses import replace

import numpy as np

from basisfit._errors import Note
from basisfit._numerics.qr import squared_norms
from basisfit.model.state import State
from basisfit.noise.batches import BatchMeans, BatchNoise
from basisfit.noise.constant import ConstantNoise
from basisfit.rows.dataset import Dataset
from basisfit.rows.survey import Look
from basisfit.solvers.objective import Objective
from basisfit.solvers.solve import solve

# The means of all the batches are held, and this many numbers take 160 MB.
_MOST_CELLS = 2e7
# In ln γ: how far the search goes from the sample's estimate, and a step that moves no band by 2%.
_REACH, _RESOLUTION = 4.0, 0.05


def with_batches(state: State, dataset: Dataset, look: Look) -> State:
    """Generalised least squares for the input whose batches scatter most, with γ by REML."""
    if not look.scatter or state.design.searched:
        return state
    from scipy.optimize import minimize_scalar

    design, ranges, penalty = state.design, state.digest.ranges, state.penalty
    key = max(look.scatter, key=lambda key: look.scatter[key][1])
    variable = next(variable for variable in design.variables if variable.key == key)
    batches = len(look.distinct_points([variable])) * look.survey.length / len(look.sample)
    message = f"rows with the same {variable.label} scatter together, as batches do"
    is_plain = state.noise == ConstantNoise() and not (penalty and penalty.rule.needs_rows)
    if not (is_plain and dataset.repeatable) or design.wide or batches * design.size > _MOST_CELLS:
        message += ", so the band is too narrow; fit the mean of each batch instead"
        return replace(state, notes=(*state.notes, Note("batches-ignored", message)))

    means = BatchMeans.of(design, dataset, variable, state.summary.shift)

    def deviance(log_ratio: float) -> float:
        summary = means.summary(np.exp(log_ratio))
        return Objective(design, summary, ranges, penalty).deviance() - summary.log_weight

    bounds = np.log(look.scatter[key][0]) + np.array([-_REACH, _REACH])
    ratio = float(
        np.exp(minimize_scalar(deviance, bounds=bounds, options={"xatol": _RESOLUTION}).x)
    )
    summary = means.summary(ratio)
    estimate = solve(design, summary, ranges, penalty)
    total = state.summary.sums_of_squares(design.layout.spans_constant)[-1]
    rss = squared_norms(state.summary.residual_factor(estimate.weights))[0]
    message += (
        f" ({ratio / (1 + ratio):.0%} of the noise is shared), so the curve and its band rest on "
        f"the {len(means.values):,} batches; to take the rows as independent, give size="
    )
    return replace(
        state,
        digest=replace(state.digest, summary=summary),
        estimate=estimate,
        notes=(*state.notes, Note("batches", message)),
        r2=float(1 - rss / total),
        noise=BatchNoise(variable, ratio),
    )
