"""Standard errors and measures of fit."""

from typing import Any

import numpy as np

from basisfit._limits import require_dense_size
from basisfit._types import Floats
from basisfit.model.state import State
from basisfit.solvers.solve import solve


def standard_errors(state: State) -> Floats:
    """Shape (weights, outputs)."""
    errors = np.sqrt(state.leverage(state.digest.reporting)) * state.sigma
    if undetermined := state.estimate.undetermined:
        errors[list(undetermined)] = np.nan
    return errors


def covariances(state: State) -> Floats:
    """Of each output's weights, shape (outputs, weights, weights)."""
    require_dense_size(state.design.size)
    functionals = state.digest.reporting
    dense = functionals if isinstance(functionals, np.ndarray) else functionals.toarray()
    known = np.ones((len(dense), 1))
    known.put(state.estimate.undetermined, np.nan)
    unit = [covariance.between(dense) for covariance in state.estimate.covariances]
    return np.array(unit or [np.nan * known]) * known * known.T * state.sigma[:, None, None] ** 2


def rank(state: State) -> int:
    """Of Φ, whatever the penalty and constraints."""
    estimate = state.estimate
    if state.penalty is not None or estimate.binding:
        estimate = solve(state.design, state.summary, state.digest.ranges, None, constrained=False)
    return round(float(estimate.edf[0]))


def group_deviations(state: State) -> dict[str, Floats]:
    """The standard deviation σ/√λ of each random term's weights, for each output."""
    estimate = state.estimate
    return {
        label: state.sigma / np.sqrt(estimate.lam[label]) * (label not in estimate.infinite_lam)
        for label, term in zip(state.design.labels, state.design.terms, strict=True)
        if term.is_random and label in estimate.lam
    }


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


def fits_constant(state: State) -> bool:
    """Whether the model's functions can add up to a constant."""
    size = state.design.size
    about_zero, about_mean = map(state.summary.sums_of_squares, (False, True))
    has_constant_column = (about_mean[:size] < 1e-28 * about_zero[:size]).any()
    return bool(state.design.layout.spans_constant or has_constant_column)


def r_squared(state: State) -> Floats:
    """About the mean, or about zero for a model that cannot fit a constant."""
    if state.r2 is not None:
        return np.array([state.r2])
    totals = state.summary.sums_of_squares(fits_constant(state))[state.design.size :]
    return state.noise.r_squared(1 - state.estimate.rss / np.where(totals > 0, totals, np.nan))


def noise_description(state: State) -> dict[str, Any]:
    """The kind of noise and its parameters, as numbers, strings and lists of them."""
    return {"kind": state.noise.keyword, **state.noise.description(state.noise_sd)}
