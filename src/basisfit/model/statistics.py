"""Standard errors and measures of fit."""

from typing import Any

import numpy as np

from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats
from basisfit.model.state import State
from basisfit.solvers.solve import Setup


def _reported_roots(state: State) -> list[Floats]:
    """Covariance roots of the reported weights at unit noise; NaN for undetermined ones."""
    design, estimate = state.design, state.estimate
    conversion = design.layout.matrix(state.summary.design_shift)[1 - design.intercept :]
    conversion[list(estimate.undetermined)] = np.nan
    unknown = [np.full((len(conversion), 1), np.nan)]
    roots = [conversion @ root for root in estimate.roots if root.size] or unknown
    return roots


def standard_errors(state: State) -> Floats:
    """Shape (weights, outputs)."""
    spreads = [np.sqrt(squared_norms(root.T)) for root in _reported_roots(state)]
    return np.column_stack(spreads) * state.sigma


def covariances(state: State) -> Floats:
    """Of each output's weights, shape (outputs, weights, weights)."""
    unit = np.array([root @ root.T for root in _reported_roots(state)])
    return unit * state.sigma[:, None, None] ** 2


def rank(state: State) -> int:
    """Of Φ, whatever the penalty."""
    if state.penalty is None:
        return round(float(state.estimate.edf[0]))
    return Setup(state.design, state.summary, state.digest.ranges, None).problem.root.shape[1]


def precision(count: float, rss: Floats) -> Floats:
    """β = N/RSS; infinite for an exact fit."""
    with np.errstate(divide="ignore", over="ignore"):
        return count / rss


def log_likelihood(state: State) -> float:
    """Of the rows as the user gave them, and of all outputs jointly."""
    return state.noise.likelihood(state.summary, state.residual_products, state.freedom)


def parameter_count(state: State) -> float:
    """The degrees of freedom of the curves and the noise. As in statsmodels, σ adds none."""
    return float(state.estimate.edf.mean() * state.summary.outputs + state.noise.parameters)


def information_criteria(state: State) -> tuple[float, float]:
    """AIC and BIC."""
    deviance, parameters = -2 * log_likelihood(state), parameter_count(state)
    return deviance + 2 * parameters, deviance + float(np.log(state.summary.count)) * parameters


def r_squared(state: State) -> Floats:
    """About the mean, or about zero for a model that cannot fit a constant."""
    size, (about_zero, about_mean) = (
        state.design.size,
        map(state.summary.sums_of_squares, (False, True)),
    )
    has_constant_column = (about_mean[:size] < 1e-28 * about_zero[:size]).any()
    centred = state.design.layout.spans_constant or has_constant_column
    totals = (about_mean if centred else about_zero)[size:]
    return state.noise.r_squared(1 - state.estimate.rss / np.where(totals > 0, totals, np.nan))


def noise_description(state: State) -> dict[str, Any]:
    """The kind of noise and its parameters, as numbers, strings and lists of them."""
    return {"kind": state.noise.keyword, **state.noise.description(state.sigma)}
