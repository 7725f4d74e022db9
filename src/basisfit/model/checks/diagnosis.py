"""One output's faults. Each is taken out before the next is looked for, so causes are named.

The order is: missed curves, branches, correlation, uneven width, outliers.
"""

import math
from dataclasses import dataclass

import numpy as np

from basisfit._types import Floats
from basisfit.model.checks import advice, correlation
from basisfit.model.checks.axes import Axis, Role, axes_of, with_role
from basisfit.model.checks.branches import branches
from basisfit.model.checks.correlation import Chain
from basisfit.model.checks.curve import Curve, curves
from basisfit.model.checks.outliers import outliers
from basisfit.model.checks.residuals import Residuals
from basisfit.model.checks.span import Remainder, Span, orthonormal, remainder, span_of
from basisfit.model.checks.spread import unevenness
from basisfit.model.state import State

# The chance of a false alarm that each of the five tests is allowed.
_LEVEL = 0.007
_LEAST_FREEDOM = 10
_MOST_CURVES = 3
_MOST_VIEWS = 4
# A remainder this small beside a missed curve may be only the error of approximating it.
_SWAMPED = 0.01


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
    span = span_of(state, residuals)
    if len(span.basis) - span.basis.shape[1] < _LEAST_FREEDOM:
        return {}
    axes, screened = axes_of(state, residuals)
    chains = correlation.chains_of(residuals, axes)
    case = _Case(state, residuals, span, axes, chains, math.log(_LEVEL / outputs / screened))

    first = remainder(span.basis, residuals.values)
    missed, left = _missed_curves(case, first)
    swamped = left.tamed @ left.tamed < _SWAMPED * (first.tamed @ first.tamed)
    found = {} if swamped else _noise_faults(case, left, missed)
    if found.keys() & {"multimodal", "outliers"}:
        missed = [curve for curve in missed if not _was_smoothed_away(case, curve)]
    if missed:
        total = float(first.tamed @ first.tamed)
        parts = [advice.describe(state, c.shape, min(c.explained / total, 1)) for c in missed]
        found["basis-too-small"] = ". Also, ".join(parts)
    return found


def _missed_curves(case: _Case, left: Remainder) -> tuple[list[Curve], Remainder]:
    missed: list[Curve] = []
    roots = case.residuals.root_weights
    for _ in range(_MOST_CURVES):
        candidates = curves(left, case.axes, roots / roots.max(), case.log_level)
        rival = correlation.clearest(case.chains, left) if candidates else None
        for curve in candidates[:_MOST_CURVES]:
            chain, chances = rival and rival[0], curve.shape.chances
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


def _was_smoothed_away(case: _Case, curve: Curve) -> bool:
    """Whether the curve is lost in noise as wide as the fit took it to be, and so was smoothed."""
    terms = advice.terms_of(case.state, curve.shape)
    if case.span.shares is None or not any(term.roughness() for term in terms):
        return False
    return curve.explained < 2 * curve.probe.size + 20  # the residuals have unit variance


def _noise_faults(case: _Case, left: Remainder, missed: list[Curve]) -> dict[str, str]:
    if message := _branches(case, left):
        return {"multimodal": message}
    found, values = {}, left.values
    # Whatever is left of a missed curve cancels between neighbours; a fault of the noise stays.
    local = _local(missed[0].shape.axes[0], values) if missed else None
    if correlated := _correlation(case, left, bool(missed)):
        chain, rho = correlated
        found["autocorrelated"] = _correlation_message(chain, rho)
        values = _innovations(chain, rho, values)
    uneven = unevenness(values, case.axes, case.log_level)
    if uneven:
        values = values / uneven.widths(values)
        if local is None or unevenness(local, [uneven.axis], case.log_level):
            found["uneven-noise"] = str(uneven)
    wild = outliers(values, left.freedom, case.log_level)
    if wild and (local is None or outliers(local, left.freedom, case.log_level)):
        found["outliers"] = str(wild)
    return found


def _local(axis: Axis, values: Floats) -> Floats:
    """Each value less the median of itself and two others on either side along the axis."""
    ordered = np.pad(values[axis.order], 2, mode="reflect")
    windows = np.lib.stride_tricks.sliding_window_view(ordered, 5)
    local = np.empty(len(values))
    local[axis.order] = windows[:, 2] - np.median(windows[:, [0, 1, 3, 4]], axis=1)
    return local


def _branches(case: _Case, left: Remainder) -> str | None:
    state, residuals = case.state, case.residuals
    if state.noise is not None and state.noise.keyword == "mixture":
        return None
    axes = with_role(case.axes, Role.NUMBER, Role.CATEGORY)[:_MOST_VIEWS]
    views = [(axis, left.values) for axis in axes]
    if len(state.design.variables) == 1 and state.noise is None and residuals.rows.weights is None:
        # The mean climbs steeply from branch to branch, which smears them in the residuals.
        views += [(axis, residuals.targets) for axis in axes]
    split = branches(left.values, views, case.log_level)
    if split is None:
        return None
    plain = state.noise is None and residuals.rows.weights is None
    apart = f" about {split.gap * residuals.unit:.2g} apart" * plain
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
    state, residuals = case.state, case.residuals
    whole = len(residuals.rows) == state.summary.count
    if rho is None and clearest[1] > 0 and whole and state.noise is None:
        rho = correlation.chased_correlation(chain, case.span, residuals.targets, left, level)
    return (chain, rho) if rho else None


def _correlation_message(chain: Chain, rho: float) -> str:
    effect = "small, and smoothing follows the noise" if rho > 0 else "large"
    return (
        f"the noise of neighbours {chain.order} has a correlation of about {rho:.2g}, so "
        f"standard errors are too {effect}; use noise='ar1'"
    )


def _innovations(chain: Chain, rho: float, values: Floats) -> Floats:
    whitened = values * math.sqrt(1 - rho**2)
    whitened[chain.after] = values[chain.after] - rho * values[chain.before]
    return whitened
