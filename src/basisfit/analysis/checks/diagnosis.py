"""One output's faults. Each is taken out before the next is looked for, so causes are named.

The order is: missed curves, branches, correlation, uneven width, outliers.
"""

import math
from dataclasses import dataclass

import numpy as np

from basisfit._types import Floats
from basisfit.analysis.checks import advice, correlation
from basisfit.analysis.checks.axes import Axis, Role, axes_of, with_role
from basisfit.analysis.checks.branches import branches
from basisfit.analysis.checks.correlation import Chain
from basisfit.analysis.checks.curve import MissedCurve, curves
from basisfit.analysis.checks.neighbours import less_neighbours, noiseless_along, scatter
from basisfit.analysis.checks.outliers import outliers
from basisfit.analysis.checks.residuals import Residuals
from basisfit.analysis.checks.span import (
    Remainder,
    Span,
    orthonormal,
    remainder,
    span_of,
    typical,
    without_forced_rows,
)
from basisfit.analysis.checks.spread import unevenness
from basisfit.model.state import State

# The chance of a false alarm that each of the five tests is allowed.
_LEVEL = 0.007
_LEAST_FREEDOM = 10  # with fewer, σ itself is uncertain by over a fifth
_MOST_CURVES = 3  # as many remedies as one message can usefully hold
_MOST_VIEWS = 4  # axes searched for branches: each costs time and raises the threshold
# In units of the residuals: a spread of targets beside which a smoother's misfit is a trifle.
_ALL_BUT_EXACT = 200
_LARGE_BASIS = 10  # by judgement, fewer directions cannot chase correlated noise
# A judgement: a correlation and a ratio of widths that together suggest detail missed in one place.
_STRONG, _FAR_LOUDER = 0.45, 2.5
# What is this small beside a missed curve may be only the error of approximating it.
_SWAMPED, _NOISELESS = 0.01, 0.02


@dataclass(frozen=True)
class _Case:
    state: State
    residuals: Residuals
    span: Span
    axes: list[Axis]
    chains: list[Chain]
    log_level: float


def diagnose(state: State, residuals: Residuals, outputs: int) -> dict[str, str]:
    """A message for each code that applies to this one of so many ``outputs``."""
    residuals, span = without_forced_rows(residuals, span_of(state, residuals))
    count, spent = span.basis.shape
    if count - spent < max(_LEAST_FREEDOM, count / (5 if residuals.rows.counts is None else 2)):
        return {}
    axes, screened = axes_of(state, residuals)
    chains = correlation.chains_of(residuals, axes)
    case = _Case(state, residuals, span, axes, chains, math.log(_LEVEL / outputs / screened))

    smooth = noiseless_along(axes, residuals) if state.noise.is_white else None
    if smooth and span.shares is not None and residuals.targets.std() > _ALL_BUT_EXACT:
        return {}
    first = remainder(span.basis, residuals.values)
    missed, left = _missed_curves(case, first)
    total = float(first.clipped @ first.clipped)
    if smooth and scatter(smooth, residuals) < _NOISELESS * typical(first.values):
        found = {"basis-too-small": advice.describe_noiseless(state, smooth)}
    elif left.clipped @ left.clipped < _SWAMPED * total:
        found = {}
    else:
        found = _noise_faults(case, left, missed)
    if "autocorrelated" in found and missed and all(curve.meandering for curve in missed):
        drift = _correlation(case, first, after_curve=False)
        if drift and drift[0].axis is missed[0].shape.axes[0]:
            found["autocorrelated"] = advice.describe_correlation(state, drift[0].axis, drift[1])
            missed = []
    if found.keys() & {"multimodal", "outliers"}:
        missed = [curve for curve in missed if not _was_smoothed_away(case, curve)]
    if missed:
        parts = [advice.describe(state, c.shape, min(c.explained / total, 1)) for c in missed]
        found["basis-too-small"] = ". Also, ".join(parts)
    return found


def _missed_curves(case: _Case, left: Remainder) -> tuple[list[MissedCurve], Remainder]:
    missed: list[MissedCurve] = []
    roots = case.residuals.root_weights
    for _ in range(_MOST_CURVES):
        candidates = curves(left, case.axes, roots / roots.max(), case.log_level)
        rival = correlation.clearest(case.chains, left) if candidates else None
        for curve in candidates[:_MOST_CURVES]:
            chain, chances = rival and rival[0], curve.shape.chances
            if chain and _is_more_noise(case, chain, left, curve):
                continue
            if size := correlation.curve_size(chain, left, curve.probe, chances, case.log_level):
                break
        else:
            break
        if all(curve.shape.axes != known.shape.axes for known in missed):
            missed.append(curve)
        basis = orthonormal(np.hstack([left.basis, curve.probe.columns[:, :size]]))
        left = remainder(basis, case.residuals.values)
        if left.freedom < 2 * _LEAST_FREEDOM:
            break
    return missed, left


def _is_more_noise(case: _Case, chain: Chain, left: Remainder, curve: MissedCurve) -> bool:
    """Whether this is just the next wiggle of correlated noise that a large basis has chased."""
    minor = curve.explained < (0.75 if curve.meandering else 0.5) * (left.clipped @ left.clipped)
    if not (minor and left.basis.shape[1] > _LARGE_BASIS and _is_smoothed(case, curve)):
        return False
    return _chased(case, chain, left) is not None


def _is_smoothed(case: _Case, curve: MissedCurve) -> bool:
    terms = advice.terms_of(case.state, curve.shape)
    return case.span.shares is not None and any(term.is_penalised for term in terms)


def _was_smoothed_away(case: _Case, curve: MissedCurve) -> bool:
    """Whether the curve is lost in noise as wide as the fit took it to be, and so was smoothed."""
    # The residuals have unit variance.
    return _is_smoothed(case, curve) and curve.explained < 2 * curve.probe.size + 20


def _noise_faults(case: _Case, left: Remainder, missed: list[MissedCurve]) -> dict[str, str]:
    if message := _branches(case, left):
        return {"multimodal": message}
    found, values = {}, left.values
    # Whatever is left of a missed curve cancels between neighbours; a fault of the noise stays.
    local = less_neighbours(missed[0].shape.axes[0], values) if missed else None
    if correlated := _correlation(case, left, bool(missed)):
        chain, rho = correlated
        if rho > _STRONG and (detail := _missed_detail(case, chain, left)):
            return {"basis-too-small": detail}
        found["autocorrelated"] = advice.describe_correlation(case.state, chain.axis, rho)
        values = _innovations(chain, rho, values)
    uneven = unevenness(values, left.freedom, case.axes, case.log_level)
    if uneven:
        values = values / uneven.widths(values)
        if local is None or unevenness(local, left.freedom, [uneven.axis], case.log_level):
            found["uneven-noise"] = str(uneven)
    wild = outliers(values, left.freedom, case.log_level)
    if wild and (local is None or outliers(local, left.freedom, case.log_level)):
        found["outliers"] = wild.describe(case.residuals.rows.batch.positions)
    return found


def _missed_detail(case: _Case, chain: Chain, left: Remainder) -> str | None:
    """Residuals that are large and alike in one stretch, and independent elsewhere."""
    values = left.values
    uneven = unevenness(values, left.freedom, with_role(case.axes, Role.NUMBER), case.log_level)
    if uneven is None or uneven.ratio < _FAR_LOUDER:
        return None
    widths = uneven.widths(values)
    if not correlation.is_independent(chain, values, widths <= np.median(widths)):
        return None
    return advice.describe_detail(case.state, uneven.axis, uneven.loud, uneven.ratio)


def _branches(case: _Case, left: Remainder) -> str | None:
    state, residuals = case.state, case.residuals
    if not state.noise.has_one_curve:
        return None
    axes = with_role(case.axes, Role.NUMBER, Role.CATEGORY)[:_MOST_VIEWS]
    views = [(axis, left.values) for axis in axes]
    if len(state.design.variables) == 1 and state.noise.is_white and residuals.rows.weights is None:
        # The mean climbs steeply from branch to branch, which smears them in the residuals.
        views += [(axis, residuals.targets) for axis in axes]
    split = branches(left.values, views, case.log_level)
    if split is None:
        return None
    plain = state.noise.is_white and residuals.rows.weights is None
    apart = f" about {float(f'{split.gap * residuals.unit:.2g}'):g} apart" * plain
    return (
        f"the targets{split.place} fall on separate branches{apart}, with {split.share:.0%} of "
        "the rows on the lower, so the mean runs where few rows lie; use noise='mixture', or "
        "add the input that tells the branches apart"
    )


def _correlation(case: _Case, left: Remainder, after_curve: bool) -> tuple[Chain, float] | None:
    clearest = correlation.clearest(case.chains, left)
    if clearest is None:
        return None
    chain, level = clearest[0], case.log_level - math.log(len(case.chains))
    rho = correlation.correlation(chain, left, level)
    if after_curve:
        return (chain, rho) if rho and correlation.is_rough(chain, left.values) else None
    if rho is None and clearest[1] > 0:
        rho = _chased(case, chain, left)
    return (chain, rho) if rho else None


def _chased(case: _Case, chain: Chain, left: Remainder) -> float | None:
    state, residuals = case.state, case.residuals
    if not state.noise.is_white or len(residuals.rows) < 0.9 * state.summary.count:
        return None
    level = case.log_level - math.log(len(case.chains))
    return correlation.chased_correlation(chain, case.span, residuals.targets, left, level)


def _innovations(chain: Chain, rho: float, values: Floats) -> Floats:
    whitened = values * math.sqrt(1 - rho**2)
    whitened[chain.after] = values[chain.after] - rho * values[chain.before]
    return whitened
