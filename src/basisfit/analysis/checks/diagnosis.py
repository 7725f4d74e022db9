"""One output's faults. Each is taken out before the next is looked for, so causes are named.

The order is: constraints, clusters, missed curves, branches, correlation, uneven width, outliers.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from basisfit._types import Floats, Integers
from basisfit.analysis.checks import correlation
from basisfit.analysis.checks.axes import Axis, Role, axes_of, groups_of, with_role
from basisfit.analysis.checks.branches import branches
from basisfit.analysis.checks.clusters import Clusters, clusters
from basisfit.analysis.checks.correlation import Chain
from basisfit.analysis.checks.curve import LEAST_SHARE, MissedCurve, curves
from basisfit.analysis.checks.fault import Fault, Gap, correlated, missed_curves, missed_detail
from basisfit.analysis.checks.neighbours import less_neighbours, noiseless_along, scatter
from basisfit.analysis.checks.outliers import outliers
from basisfit.analysis.checks.peaks import peak
from basisfit.analysis.checks.recipe import exhausted
from basisfit.analysis.checks.residuals import Residuals, residuals_of
from basisfit.analysis.checks.scale import better_scales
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
from basisfit.analysis.checks.tails import log_f_tail
from basisfit.model.state import State
from basisfit.rows.sample import Sample

# The chance of a false alarm that each test is allowed.
_LEVEL = 0.007
_FEWEST_ROWS = 15  # by judgement, no test here has useful power on fewer
_MOST_CROSSED = 7  # levels of a category, all of which the search for products covers
_MOST_TAKEN_OUT = 300  # directions: the cost of the tests is quadratic in them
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
class Diagnosis:
    """The faults of one output of a fit, by code, less those that its noise already answers.

    Attributes
    ----------
    rivals
        The number of outputs or levels that share the chance of a false alarm.
    scales
        Transforms of the target that would fit better, each with its gain in −2 ln p for a row.
    """

    state: State
    sample: Sample
    output: int
    rivals: int
    faults: dict[str, Fault] = field(default_factory=dict)
    scales: dict[str, float] = field(default_factory=dict)
    residuals: Residuals | None = None

    @property
    def examined(self) -> Integers:
        """The rows of the sample that were looked at."""
        if self.residuals is None or self.sample.rows.counts is not None:
            return np.arange(len(self.sample.rows))
        return np.searchsorted(self.sample.positions, self.residuals.positions)

    @property
    def unused(self) -> list[str]:
        """The columns that were brought in to see whether they group the rows."""
        schema = self.state.schema
        known = set(schema.offered).difference(schema.roles.columns)
        return [name for name in self.sample.rows.batch.loose if name in known]


@dataclass(frozen=True)
class _Case:
    state: State
    residuals: Residuals
    span: Span
    axes: list[Axis]
    groups: list[Axis]
    chains: list[Chain]
    log_level: float


def diagnose(state: State, sample: Sample, values: Floats, output: int, rivals: int) -> Diagnosis:
    """Given that output's residuals on the sample."""
    found = Diagnosis(state, sample, output, rivals)
    if len(sample.rows) < _FEWEST_ROWS or not (own := residuals_of(state, sample, values, output)):
        return found
    residuals, span = without_forced_rows(own, span_of(state, own))
    count, spent = span.basis.shape
    if count - spent < max(_LEAST_FREEDOM, count / (5 if residuals.rows.counts is None else 2)):
        return found
    axes, screened = axes_of(state, residuals)
    groups = groups_of(state, residuals, found.unused)
    chains = correlation.chains_of(
        residuals, axes, [g for g in groups if g.label not in found.unused]
    )
    case = _Case(state, residuals, span, axes, groups, chains, math.log(_LEVEL / rivals / screened))
    answered = exhausted(state)
    if any(degrees.tolerance for degrees in state.degrees):  # a misfit within it was asked for
        answered |= {"basis-too-small": True, "autocorrelated": True}
    if is_yes_or_no := len(np.unique(residuals.rows.targets[:, output])) == 2:
        answered |= dict.fromkeys(("multimodal", "outliers", "uneven-noise"), True)  # by its nature
    first = remainder(span.basis, residuals.values)
    missed, left = _missed_curves(case, first)
    faults = {c: f for c, f in _faults(case, first, missed, left).items() if not answered.get(c)}
    if (alike := faults.get("autocorrelated")) and _is_followed(state, alike.chain):
        del faults["autocorrelated"]
    scales = better_scales(state, residuals, left.basis) if faults and not is_yes_or_no else {}
    return replace(found, faults=faults, scales=scales, residuals=own)


def _is_followed(state: State, chain: Chain | None) -> bool:
    """Whether the fit's noise is correlated in this very order already."""
    about = state.noise.description(state.noise_sd)
    if chain is None or chain.within or "rho" not in about:
        return False
    if about["time"] in state.schema.input_columns:
        return chain.axis is not None and chain.axis.input.columns == (about["time"],)
    return chain.follows_rows


def _faults(
    case: _Case, first: Remainder, missed: list[MissedCurve], left: Remainder
) -> dict[str, Fault]:
    """Given the residuals beside the span, the curves in them, and what those leave."""
    state, residuals, span = case.state, case.residuals, case.span
    if held := _held_back(case):
        return {"basis-too-small": held}
    smooth = noiseless_along(case.axes, residuals) if state.noise.is_white else None
    if smooth and span.shares is not None and residuals.targets.std() > _ALL_BUT_EXACT:
        return {}
    if grouped := _clusters(case, first, left):
        return {**_within(case, grouped), "clustered": grouped.fault(first)}
    total = float(first.clipped @ first.clipped)
    if smooth and scatter(smooth, residuals) < _NOISELESS * typical(first.values):
        evidence = f"the residuals are smooth in {smooth.label}, with no noise"
        found = {"basis-too-small": Fault(evidence, (Gap((smooth,)),))}
    elif left.clipped @ left.clipped < _SWAMPED * total:
        found = {}
    else:
        found = _noise_faults(case, left, missed)
    if found.keys() - {"basis-too-small"}:
        numbers = with_role(case.axes, Role.NUMBER)
        level = case.log_level - math.log(max(len(numbers), 1))
        for narrow in filter(None, (peak(axis, left.values, level) for axis in numbers)):
            return {"basis-too-small": narrow}
    if "autocorrelated" in found and missed and all(curve.meandering for curve in missed):
        drift = _correlation(case, first, after_curve=False)
        if drift and drift[0].axis is missed[0].shape.axes[0]:
            found["autocorrelated"], missed = correlated(*drift), []
    if found.keys() & {"multimodal", "outliers"}:
        missed = [curve for curve in missed if not _was_smoothed_away(case, curve)]
    if missed:
        found["basis-too-small"] = missed_curves(missed, total)
    return found


def _held_back(case: _Case) -> Fault | None:
    """What the fit's own directions would explain of the residuals, but for the constraints."""
    if not case.state.estimate.binding:
        return None
    values, (count, size) = case.residuals.values, case.span.basis.shape
    explained = float(np.sum((values @ case.span.basis) ** 2))
    noise = max(float(values @ values) - explained, 1e-300) / (count - size)
    share = (explained - size * noise) / float(values @ values)
    if (
        share < LEAST_SHARE
        or log_f_tail(explained / size / noise, size, count - size) > case.log_level
    ):
        return None
    return Fault(f"the constraints hold the curve off the rows ({share:.0%} of the squared error)")


def _clusters(case: _Case, first: Remainder, left: Remainder) -> Clusters | None:
    """Clusters that no simple curve explains: ``left`` is ``first`` less the missed curves."""
    state, views = case.state, list[tuple[Axis, Axis | None]]()
    terms = [{v.columns for v in term.variables} for term in state.design.terms]
    random = {v for term in state.design.terms if term.is_random for v in term.categories}
    within = state.noise.description(state.noise_sd).get("within")
    for group in case.groups:
        if group.variable in random or (
            group.variable in state.design.categories and group.distinct > _MOST_CROSSED
        ):
            inputs = with_role(case.axes, Role.NUMBER)
            views += [
                (group, x)
                for x in inputs
                if not any({group.input.columns, x.input.columns} <= t for t in terms)
            ]
        if group.variable not in state.design.categories and group.label != within:
            views.append((group, None))
    found = clusters(first, case.residuals, views, case.log_level)
    if found is None or left is first:
        return found
    is_simple = first.freedom - left.freedom <= max(found.group.distinct / 3, 3)
    return clusters(left, case.residuals, views, case.log_level) if is_simple else found


def _within(case: _Case, found: Clusters) -> dict[str, Fault]:
    """The faults that are left once each level has its own function, if enough rows are."""
    count, spent = case.span.basis.shape
    if spent + found.group.distinct > min(count / 3, _MOST_TAKEN_OUT):
        return {}
    basis = orthonormal(np.hstack([case.span.basis, found.functions.toarray().T]))
    residuals, span = without_forced_rows(case.residuals, Span(basis))
    axes = axes_of(case.state, residuals)[0]
    groups = groups_of(case.state, residuals, [found.group.label])
    chains = correlation.chains_of(residuals, axes, groups)
    left = remainder(span.basis, residuals.values)
    inner = _Case(case.state, residuals, span, axes, groups, chains, case.log_level)
    missed, rest = _missed_curves(inner, left)
    if missed:
        return {"basis-too-small": missed_curves(missed, float(left.clipped @ left.clipped))}
    return {c: f for c, f in _noise_faults(inner, rest, missed).items() if c != "autocorrelated"}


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
    wanted = {axis.variable for axis in curve.shape.axes}
    terms = [term for term in case.state.design.terms if wanted <= set(term.variables)]
    return case.span.shares is not None and any(t.is_penalised and not t.is_random for t in terms)


def _was_smoothed_away(case: _Case, curve: MissedCurve) -> bool:
    """Whether the curve is lost in noise as wide as the fit took it to be, and so was smoothed."""
    # The residuals have unit variance.
    return _is_smoothed(case, curve) and curve.explained < 2 * curve.probe.size + 20


def _noise_faults(case: _Case, left: Remainder, missed: list[MissedCurve]) -> dict[str, Fault]:
    if message := _branches(case, left):
        return {"multimodal": Fault(message)}
    found, values = {}, left.values
    # Whatever is left of a missed curve cancels between neighbours; a fault of the noise stays.
    local = less_neighbours(missed[0].shape.axes[0], values) if missed else None
    if alike := _correlation(case, left, bool(missed)):
        chain, rho = alike
        if rho > _STRONG and (detail := _missed_detail(case, chain, left)):
            return {"basis-too-small": detail}
        found["autocorrelated"] = correlated(chain, rho)
        values = _innovations(chain, rho, values)
    uneven = unevenness(values, left.freedom, case.axes, case.log_level)
    if uneven:
        values = values / uneven.widths(values)
        if local is None or unevenness(local, left.freedom, [uneven.axis], case.log_level):
            found["uneven-noise"] = Fault(str(uneven))
    wild = outliers(values, left.freedom, case.log_level)
    if wild and (local is None or outliers(local, left.freedom, case.log_level)):
        found["outliers"] = Fault(wild.describe(case.residuals.rows.batch.positions))
    return found


def _missed_detail(case: _Case, chain: Chain, left: Remainder) -> Fault | None:
    """Residuals that are large and alike in one stretch, and independent elsewhere."""
    values = left.values
    uneven = unevenness(values, left.freedom, with_role(case.axes, Role.NUMBER), case.log_level)
    if uneven is None or uneven.ratio < _FAR_LOUDER:
        return None
    widths = uneven.widths(values)
    if not correlation.is_independent(chain, values, widths <= np.median(widths)):
        return None
    place, ratio = uneven.axis.near(uneven.loud), f"{uneven.ratio:.0f} times as far as elsewhere"
    return missed_detail(uneven.axis, f"the residuals swing smoothly {place}, {ratio}")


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
        "the rows on the lower, so the mean runs where few rows lie"
    )


def _correlation(case: _Case, left: Remainder, after_curve: bool) -> tuple[Chain, float] | None:
    clearest = correlation.clearest([chain for chain in case.chains if chain.is_series], left)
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
