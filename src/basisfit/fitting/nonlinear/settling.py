"""From an optimum of the sample to the fit of all the rows, by Gauss–Newton.

Each round is an ordinary fit of the model linearised about a point, with whatever penalty, noise
and constraints were asked for. The weights of the slopes ∂f/∂θ are the step to the next point.
When it vanishes, that fit's covariance is the joint one of the weights and the parameters.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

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
from basisfit.solvers.constrained import ConflictError
from basisfit.solvers.penalties import Smooth
from basisfit.solvers.solve import solve

# Given the linearised terms, and the point that they are linearised about.
LinearFit = Callable[[Plan, Floats], tuple[State, Sample]]

# Three are usual. This allows for halving a step down to a kink, several times over.
_MOST_ROUNDS = 50
# In squared standard errors: a step of 10⁻⁴ of one ends the search. A λ, a model of the noise or
# a kink leaves the optimum itself unclear by more, and then a hundredth does.
_SETTLED, _ROUGHLY_SETTLED = 1e-8, 1e-4
# The step left over is the error with uncertain inputs, where a round gains only about a digit;
# and it is the miss at a point that no weight can meet.
_FULLY_SETTLED = 1e-13
# A step cut to a thousandth that still does not lead towards the linear fit never will.
_MOST_HALVINGS = 10


@dataclass(frozen=True)
class Settled:
    """A fit at its parameters' optimum. It ``is_as_sketched`` if the sample showed it exactly."""

    state: State
    sample: Sample
    converged: bool
    is_as_sketched: bool = False


def settle(
    model: ParametricModel, rows: Rows, thinning: float, optimum: Optimum, fit: LinearFit
) -> Settled:
    """Follow an optimum of ``rows``, which hold 1/``thinning`` of the weight, to that of all."""
    at, share, last = optimum.at, 1.0, None
    # A step is measured by how far it moves this curve, which leaves out what moves nothing.
    measure, directions = (at.slopes @ at.directions).T @ at.slopes, at.directions
    for _ in range(_MOST_ROUNDS):
        linear, sample = fit(model.linearised(rows.batch, at.point, at.weights), at.point)
        if last is None and (linear.summary.count == rows.count or not optimum.converged):
            state = _without_step(linear)
            if (agree := _agree(state, at)) or not optimum.converged:
                return Settled(state, sample, optimum.converged, agree)
        places = [linear.design.names.index(name) for name in model.names]
        heading = measure @ linear.estimate.coef[places, 0]
        distance = float(heading @ heading) * thinning / optimum.at.variance
        if last is not None:
            # A step that undoes the last was too long, by Aitken's extrapolation.
            repeated = float(heading @ last / (last @ last or 1))
            share = min(share / (1 - min(repeated, 0.2)), 1) if abs(repeated) > 0.1 else share
            if share**2 * distance <= _tolerance(model, linear):
                return Settled(_without_step(linear), sample, converged=True)
        after = _stepped(model, rows, linear, at.point, share * directions @ heading, distance)
        if after is None:
            break
        at, last = after, heading
    return Settled(_without_step(linear), sample, converged=False)


def _tolerance(model: ParametricModel, linear: State) -> float:
    if linear.penalty is not None or model.has_kinks:
        return _ROUGHLY_SETTLED
    if linear.noise.is_white:
        return _FULLY_SETTLED if linear.design.constraints.through else _SETTLED
    return _FULLY_SETTLED if linear.noise.known_variance else _ROUGHLY_SETTLED


def _agree(state: State, at: Linearisation) -> bool:
    """Whether the sum of squares is the same: that of the same rows, weighted alike."""
    if state.penalty is not None or not state.noise.is_white or state.design.constraints.through:
        return False
    own, rounding = np.sqrt(state.estimate.rss[0]), 100 * at.rounding * np.sqrt(len(at.residuals))
    return bool(abs(own - np.sqrt(at.rss)) <= 1e-9 * own + rounding)


def _without_step(linear: State) -> State:
    """The best weights for a step of zero, with the covariance that leaves the step free."""
    design, estimate = linear.design, linear.estimate
    held = design.with_terms(term.held() for term in design.terms)
    if design.is_constrained:  # which a step that costs nothing would be used to meet
        bounds = design.constraints.bounds | dict.fromkeys(design.searched, (0.0, 0.0))
        held = replace(held, constraints=replace(design.constraints, bounds=bounds))
    lam = {label: float(value[0]) for label, value in estimate.lam.items()}
    penalty, variance = Smooth(lam) if lam else None, linear.noise.known_variance
    solved = partial(solve, held, linear.summary, linear.digest.ranges, penalty, variance=variance)
    try:
        found = solved()
    except ConflictError:  # a constraint that only the parameters can meet
        found = solved(constrained=False)
    coef = found.coef.copy()
    for name, value in design.searched.items():
        coef[design.names.index(name)] = value
    return replace(
        linear, estimate=replace(estimate, weights=found.weights, coef=coef, rss=found.rss)
    )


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
