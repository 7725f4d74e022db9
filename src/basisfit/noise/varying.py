"""Noise of varying width: the curve and the log variance η(x), fitted in turn.

Given η, the curve is a weighted fit. Given the curve, d = w·e²/(1 − h) is σ² exp η times a χ²
on 1 − h degrees of freedom, which makes a step of Fisher scoring for η a weighted fit too.
Allowing for the leverage h keeps a flexible curve from hiding the noise, as REML does.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from basisfit._errors import BasisfitError, Note
from basisfit._types import Floats
from basisfit.bases.basis import Basis
from basisfit.bases.formula import parse
from basisfit.bases.freezing import PlannedLook
from basisfit.fitting.estimation import read_rows
from basisfit.model.noise import VaryingNoise
from basisfit.model.noise.base import scaled_residuals
from basisfit.model.noise.surface import Surface
from basisfit.model.state import State
from basisfit.noise import designs, passes
from basisfit.noise.passes import Stage
from basisfit.rows.dataset import Dataset
from basisfit.rows.rows import Rows
from basisfit.solvers.penalties import Smooth
from basisfit.solvers.solve import solve

_LARGEST_SPLINE = 20
_LONGEST_STEP = 3.0
# Rows that the curve passes through exactly would take η to −∞.
_LEAST_VARIANCE = 1e-12


def fitter(basis: Basis | str | None) -> passes.Refit:
    """For a basis of η, its text in the formula language, or None for the default."""
    if isinstance(basis, str):
        formula = parse(basis)
        if formula.targets or not formula.intercept:
            raise BasisfitError(
                "noise='varying(...)' takes terms alone, as in 'varying(spline(x))'; "
                "it has no target, and always has an intercept"
            )
        basis = formula.basis
    return partial(_fit, basis)


def _fit(basis: Basis | None, plain: State, dataset: Dataset, look: PlannedLook) -> State:
    if basis is None:
        design = designs.default_design(plain, look, _LARGEST_SPLINE)
    else:
        design = designs.given_design(basis, plain, look)
    level = Surface(design, np.zeros(design.size), np.zeros((1 + design.size, 1)))
    first, *later = passes.stages(dataset, look)

    state, noise, _ = _settle(plain, VaryingNoise(level, (0.0, 0.0)), first)
    reweight = partial(_reweighted, noise)
    curve, degrees = designs.resized(plain, look, reweight(look.sample))
    state = first.refitted(replace(state, degrees=degrees), curve, reweight)
    for stage in (first, *later):
        state, noise, settled = _settle(state, noise, stage)

    notes = [] if settled else [passes.unsettled("varying", "give it a smaller basis")]
    if noise.seen[0] < np.log(100 * _LEAST_VARIANCE):
        message = (
            "the curve passes through some rows exactly, so the noise there is estimated as none "
            "and the intervals have no width; give the noise a smaller basis, as in 'varying(x)'"
        )
        notes.append(Note("noise-at-edge", message))
    return passes.finished(plain, state, noise, dataset, notes=tuple(notes))


def _reweighted(noise: VaryingNoise, rows: Rows) -> Rows:
    return passes.reweighted(rows, 1 / noise.relative_variance(rows.batch))


def _settle(state: State, noise: VaryingNoise, stage: Stage) -> tuple[State, VaryingNoise, bool]:
    sample, share, last_step = stage.sample, 1.0, np.zeros(len(stage.sample))
    for _ in range(stage.rounds):
        current = noise.log_variance
        aim, edf = _scoring_step(state, noise, stage)
        step = _centred(aim.values(sample.batch) - current.values(sample.batch), sample)
        # Scoring overshoots where residuals are far larger than expected, and then turns back.
        turned = step @ last_step < -0.5 * (last_step @ last_step)
        share, last_step = share / 2 if turned else min(1.2 * share, 1), step
        taken = min(share, _LONGEST_STEP / max(np.abs(step).max(), 1e-300))
        noise = _normalised(_between(current, aim, taken), edf, sample)

        reweight = partial(_reweighted, noise)
        before, state = state, stage.refitted(state, state.design, reweight)
        moved = np.mean((taken * step) ** 2) * stage.survey.count / 2
        if moved + stage.movement(before, state, reweight) < passes.SETTLED:
            return state, noise, True
    return state, noise, False


def _scoring_step(state: State, noise: VaryingNoise, stage: Stage) -> tuple[Surface, float]:
    """The smooth of z = η + d/(σ² exp η) − 1, and its degrees of freedom."""

    def working(rows: Rows) -> Rows:
        relative = noise.relative_variance(rows.batch)
        slack = np.maximum(1 - passes.leverages(state, rows) / relative, 1e-6)
        squares = (scaled_residuals(state, rows) / state.sigma) ** 2 / slack + _LEAST_VARIANCE
        targets = np.log(relative) + squares / relative - 1
        return Rows(rows.batch, targets[:, None], None, slack * passes.counts(rows))

    design = noise.log_variance.design
    digest, _ = read_rows(design, stage.dataset.map(working), stage.survey, Smooth())
    summary = digest.summary
    estimate = solve(design, summary, digest.ranges, Smooth())
    weights, edf = estimate.weights.copy(), float(estimate.edf[0])
    weights[0] += summary.target_shift
    # The variance of z is 2 for Gaussian noise, and more for heavier tails.
    dispersion = max(estimate.rss[0] / max(summary.count - edf, 1), 2)
    roots = (estimate.roots[0] * np.sqrt(dispersion),)
    return Surface(design, summary.design_shift, weights, roots), edf


def _centred(values: Floats, sample: Rows) -> Floats:
    """A change of η less its mean, which σ takes up."""
    return values[:, 0] - np.average(values[:, 0], weights=sample.counts)


def _between(start: Surface, end: Surface, share: float) -> Surface:
    weights = start.weights.copy()
    weights[0] += (end.shift - start.shift) @ weights[1:]
    return replace(end, weights=weights + share * (end.weights - weights))


def _normalised(log_variance: Surface, edf: float, sample: Rows) -> VaryingNoise:
    """With exp η averaging 1, so that σ is the root mean square of the noise."""
    values = log_variance.values(sample.batch)[:, 0]
    level = values.max() + np.log(np.average(np.exp(values - values.max()), weights=sample.counts))
    weights = log_variance.weights.copy()
    weights[0] -= level
    seen = float(values.min() - level), float(values.max() - level)
    return VaryingNoise(replace(log_variance, weights=weights), seen, parameters=edf - 1)
