"""From an optimum of the sample to the fit of all the rows, by Gauss–Newton.

Each round is an ordinary fit of the model linearised about a point, with whatever penalty, noise
and constraints were asked for. The weights of the slopes ∂f/∂θ are the step to the next point.
When it vanishes, that fit's covariance is the joint one of the weights and the parameters.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from basisfit._numerics.double_double import DoubleDouble
from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats
from basisfit.bases.design import Design
from basisfit.bases.freezing import Plan
from basisfit.bases.tangent import functions_of
from basisfit.fitting.nonlinear.background import background_of
from basisfit.fitting.nonlinear.descent import Linearisation, Optimum
from basisfit.fitting.nonlinear.models import ParametricModel
from basisfit.fitting.nonlinear.projection import Projection
from basisfit.model.state import State
from basisfit.rows.rows import Rows
from basisfit.rows.sample import Sample

# Given the linearised terms, and the point that they are linearised about.
LinearFit = Callable[[Plan, Floats], tuple[State, Sample]]

# Two or three are usual, and about fifteen where the step must be halved down to a kink.
_MOST_ROUNDS = 50
# In squared standard errors: a step of 10⁻⁴ of one ends the search. A λ, a model of the noise or
# a kink leaves the optimum itself unclear by more, and then a hundredth does.
_SETTLED, _ROUGHLY_SETTLED = 1e-8, 1e-4
# A step cut to a thousandth that still does not lead towards the linear fit never will.
_MOST_HALVINGS = 10


@dataclass(frozen=True)
class Settled:
    """A fit at its parameters' optimum. It ``is_as_sketched`` if the sample showed it exactly."""

    state: State
    sample: Sample
    converged: bool
    is_as_sketched: bool = False


def settle(model: ParametricModel, rows: Rows, optimum: Optimum, fit: LinearFit) -> Settled:
    """Follow an optimum of the sample ``rows`` to that of the whole fit."""
    at, share, last = optimum.at, 1.0, None
    for _ in range(_MOST_ROUNDS):
        linear, sample = fit(model.linearised(rows.batch, at.point, at.weights), at.point)
        state, step, distance = _without_step(linear)
        if last is None and (_agree(state, at) or not optimum.is_sound):
            return Settled(state, sample, optimum.converged, _agree(state, at))
        heading = optimum.at.slopes @ step
        if last is not None:
            # A step that undoes the last was too long, by Aitken's extrapolation.
            repeated = heading @ last / (last @ last or 1)
            share = min(share / (1 - min(repeated, 0.2)), 1) if abs(repeated) > 0.1 else share
            is_exact = state.penalty is None and state.noise.is_white and not model.has_kinks
            if share**2 * distance <= (_SETTLED if is_exact else _ROUGHLY_SETTLED):
                return Settled(state, sample, converged=True)
        if (after := _stepped(model, rows, linear, at.point, share * step, distance)) is None:
            break
        at, last = after, heading
    return Settled(state, sample, converged=False)


def _agree(state: State, at: Linearisation) -> bool:
    """Whether the sum of squares is the same: that of the same rows, weighted alike."""
    rss = float(state.estimate.rss[0])
    rounding = 100 * at.rounding * np.sqrt(len(at.residuals))
    is_plain = state.penalty is None and state.noise.is_white
    return is_plain and abs(np.sqrt(rss) - np.sqrt(at.rss)) <= 1e-9 * np.sqrt(rss) + rounding


def _without_step(linear: State) -> tuple[State, Floats, float]:
    """The fit given that the step is zero; the step; and its length in squared standard errors."""
    design, summary, estimate = linear.design, linear.summary, linear.estimate
    names = [name for term in design.terms for name in term.names]
    places = [len(names) - names[::-1].index(name) for name in design.searched]
    # In unit columns. Moving the weights along `null` costs nothing, and along `root` the least.
    sizes = np.sqrt(np.r_[summary.total_weight, summary.sums_of_squares(False)[: design.size]])
    sizes = np.where(sizes > 0, sizes, 1)[:, None]
    weights, root = estimate.weights * sizes, estimate.covariances[0].dense_root() * sizes
    if estimate.null.size:
        null = np.linalg.qr(estimate.null * sizes)[0]
        left, values, right = np.linalg.svd(null[places], full_matrices=False)
        undo = null @ (right.T / np.where(values > 1e-6, values, np.inf)) @ left.T
        weights, root = weights - undo @ weights[places], root - undo @ root[places]
    step = (weights / sizes)[places, 0]
    weights = (weights - root @ np.linalg.lstsq(root[places], weights[places], 1e-12)[0]) / sizes
    weights[places] = 0

    before, after = summary.residual_factor(estimate.weights), summary.residual_factor(weights)
    coef = design.layout.convert(
        DoubleDouble.of(weights), summary.design_shift, summary.target_shift
    )
    coef = coef[1 - design.intercept :]
    for name, value in design.searched.items():
        coef[design.names.index(name)] = value
    rss = np.maximum(estimate.rss + squared_norms(after) - squared_norms(before), 0)
    state = replace(linear, estimate=replace(estimate, weights=weights, coef=coef, rss=rss))
    noise = np.nan_to_num(linear.sigma[0] ** 2) + 1e-20 * summary.sums_of_squares(False)[-1]
    return state, step, float(squared_norms(after - before)[0] / (noise or 1))


def _stepped(
    model: ParametricModel, rows: Rows, linear: State, point: Floats, step: Floats, distance: float
) -> Linearisation | None:
    """The next point, with the weights that come nearest there to the linear fit's curve."""
    design, weights = linear.design, linear.estimate.weights[1:, 0]
    curve = sum(
        functions_of(term, rows.batch) @ np.r_[weights[columns], 1]
        for place, (term, columns) in enumerate(zip(design.terms, design.slices, strict=True))
        if place not in model.background
    )
    rows = replace(rows, targets=np.reshape(curve, (-1, 1)))
    projection = Projection(model, rows, background_of(Design((), design.intercept), 0, rows))
    # Within a standard error the linearisation is trusted.
    most = projection.profile(point[None])[0] if distance > 1 else np.inf
    for halvings in range(_MOST_HALVINGS):
        at = projection.linearise(model.box.clipped(point + step / 2**halvings))
        if at is not None and at.rss <= most:
            return at
    return None
