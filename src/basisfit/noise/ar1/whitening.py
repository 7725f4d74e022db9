"""ρ by restricted likelihood jointly with λ, and the fit to the whitened rows.

With φ the correlation across a gap, (rowᵢ − φ · rowᵢ₋₁)/√(1 − φ²) has independent noise. One
pass factors [rowᵢ | rowᵢ₋₁] for each class of like gaps, which gives that summary for any ρ.
A second pass whitens with every gap's own φ. A count repeats a row's step from the one before.
"""

from dataclasses import dataclass, replace

import numpy as np

from basisfit._numerics.qr import merge_factors, triangular_factor
from basisfit._types import Floats
from basisfit.model.state import State
from basisfit.noise.ar1.series import Series
from basisfit.solvers.objective import Objective
from basisfit.solvers.solve import solve
from basisfit.summary.summary import Summary

# In artanh ρ. A wiggly curve in white noise and a stiff one in red are often both local optima.
_GRID = np.r_[-4, -2.5, -1.5, -0.75, 0, 0.4, 0.8, 1.2, 1.6, 2, 2.5, 3, 4, 5.5, 7]
# Gaps within a factor √2 share a class, and ρ is chosen as if each had their mean.
_CLASSES_PER_DOUBLING = 2
# From 2⁻³⁰ to 2⁸ steps, which bounds the number of factors that are held.
_CLASS_RANGE = (-60, 16)


def carried(rho: float, steps: Floats) -> tuple[Floats, Floats]:
    """The correlation φ = ρ^steps across each gap, and the share 1 − φ² that is new noise."""
    with np.errstate(divide="ignore"):
        decay = steps * np.log(abs(rho))
    flips = (rho < 0) & (np.round(np.minimum(steps, 1e15)) % 2 == 1)
    return np.where(flips, -1, 1) * np.exp(decay), -np.expm1(2 * decay)


@dataclass
class _LikeGaps:
    """The factor of [rowᵢ | rowᵢ₋₁] over gaps of about one length."""

    factor: Floats
    count: float = 0.0
    total_gap: float = 0.0
    whole_steps: bool = True


def generalised_fit(plain: State, series: Series) -> tuple[State, float]:
    """The fit to the whitened rows, and its ρ."""
    rho = _best_rho(plain, _by_gap(plain, series))
    summary = _whitened(plain, series, rho)
    estimate = solve(plain.design, summary, plain.digest.ranges, plain.penalty)
    return replace(plain, digest=replace(plain.digest, summary=summary), estimate=estimate), rho


def _by_gap(plain: State, series: Series) -> list[_LikeGaps]:
    classes: dict[float, _LikeGaps] = {}
    for pairs in series.pairs(plain.design, plain.summary.shift):
        repeats = pairs.rows.repeats
        both = np.hstack([pairs.current, pairs.previous]) * np.sqrt(repeats)[:, None]
        keys = np.round(_CLASSES_PER_DOUBLING * np.log2(pairs.gaps))
        keys = np.where(np.isinf(keys), keys, np.clip(keys, *_CLASS_RANGE))
        for key in np.unique(keys):
            own = keys == key
            like = classes.setdefault(key, _LikeGaps(both[:0]))
            like.factor = np.vstack([like.factor, both[own]])
            if len(like.factor) > both.shape[1]:
                like.factor = triangular_factor(like.factor)
            like.count += repeats[own].sum()
            like.total_gap += repeats[own] @ pairs.gaps[own]
            if key <= 2 * _CLASSES_PER_DOUBLING:
                off_step = pairs.gaps[own] - np.maximum(np.round(pairs.gaps[own]), 1)
                like.whole_steps &= bool(np.abs(off_step).max() < 0.2)
    return list(classes.values())


def _best_rho(plain: State, classes: list[_LikeGaps]) -> float:
    from scipy.optimize import minimize_scalar

    width, repeats = len(plain.summary.dense.factor), np.array([like.count for like in classes])
    gaps = np.array([like.total_gap for like in classes]) / repeats

    objective = Objective(plain.design, plain.summary, plain.digest.ranges, plain.penalty)

    def deviance(point: float) -> float:
        correlations, fresh = carried(np.tanh(point), gaps)
        parts = [
            (like.factor[:, :width] - phi * like.factor[:, width:]) / np.sqrt(share)
            for like, phi, share in zip(classes, correlations, fresh, strict=True)
        ]
        summary = replace(plain.summary.dense, factor=triangular_factor(np.vstack(parts)))
        return objective.on(summary).deviance() + repeats @ np.log(fresh)

    # Signs can alternate only from one whole step to the next.
    grid = _GRID if all(like.whole_steps for like in classes) else _GRID[_GRID >= 0]
    scores = [deviance(point) for point in grid]
    best = int(np.argmin(scores))
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    found = minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-3})
    return float(np.tanh(found.x if found.fun < scores[best] else grid[best]))


def _whitened(plain: State, series: Series, rho: float) -> Summary:
    factor, log_weight = np.zeros_like(plain.summary.dense.factor), plain.summary.log_weight
    for pairs in series.pairs(plain.design, plain.summary.shift):
        correlations, fresh = carried(rho, pairs.gaps)
        repeats = pairs.rows.repeats
        block = pairs.current - correlations[:, None] * pairs.previous
        factor = merge_factors(factor, triangular_factor(block * np.sqrt(repeats / fresh)[:, None]))
        log_weight -= float(repeats @ np.log(fresh))
    return replace(plain.summary.dense, factor=factor, log_weight=log_weight)
