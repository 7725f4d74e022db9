"""Correlation between neighbouring rows, told apart from a curve that was missed or chased.

Both make neighbours alike. They differ in what is left once they are taken out, so the
likelihood decides: that of AR(1) noise, by whitening each row as e − ρ · (the e before).
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from basisfit._types import Floats, Integers, Mask
from basisfit.analysis.checks.axes import Axis, Role, with_role
from basisfit.analysis.checks.probes import Probe, sizes_up_to
from basisfit.analysis.checks.residuals import Residuals
from basisfit.analysis.checks.span import Remainder, Span
from basisfit.analysis.checks.tails import log_normal_tails

# A negative correlation only makes standard errors cautious, so more of it is let pass.
_HARMLESS = (-0.3, 0.15)
_FEWEST_PAIRS = 12  # with fewer, the standard error of ρ is above 0.3
_OUT_OF_ORDER = 0.05  # by judgement, a column that turns back more seldom is sorted
_MOST_TIES = 0.05  # by judgement, an input that repeats more often is no clock
_FEWEST_SERIES = 4  # by judgement, fewer stretches of the rows are phases of one series
_WORTH_A_LOOK = 1.5  # a z far below significance, which only screens for the full test
# Zero comes first in each, as the model to beat.
_CORRELATIONS = np.r_[0, -0.9, -0.7, -0.5, -0.35, -0.2, np.arange(0.1, 0.95, 0.1), 0.95, 0.99]
# A coarser grid, and positive only: smoothing does not chase noise that alternates.
_CHASED_CORRELATIONS = np.array([0, 0.3, 0.5, 0.65, 0.8, 0.9])
# Multiples of λ: half decades near the fit's own, then on to a curve that is all but straight.
_STIFFENINGS = 10 ** np.array([-0.5, 0, 0.5, 1, 1.5, 2, 3, 4, 5, 7])
_WIDEST_REFITTED = 200  # the two grids take 60 Cholesky factors of this size


@dataclass(frozen=True)
class Chain:
    """Pairs of rows that are neighbours along ``axis``, or else in the data.

    Attributes
    ----------
    within
        The group that no pair leaves.
    follows_rows
        Whether this is the order of the data too.
    """

    axis: Axis | None
    before: Integers
    after: Integers
    within: Axis | None = None
    follows_rows: bool = False

    @cached_property
    def starts(self) -> Integers:
        """The first row of each unbroken series."""
        return np.setdiff1d(self.before, self.after)

    @property
    def length(self) -> int:
        """The number of rows that are in some pair."""
        return len(self.after) + len(self.starts)

    @property
    def ties(self) -> float:
        """The share of pairs with one value of the axis. With any, it cannot be their time."""
        values = self.axis.values if self.axis else None
        return 0.0 if values is None else float(np.mean(values[self.before] == values[self.after]))

    @property
    def is_series(self) -> bool:
        """Whether its order is one in which noise could be handed on, and is not mostly by lot."""
        if self.follows_rows or self.within or not self.axis:
            return True
        return self.axis.distinct > (1 - _MOST_TIES) * len(self.axis.values)

    def whitened_grams(self, columns: Floats, correlations: Floats) -> Floats:
        """XᵀX after whitening by each ρ. A first row has no neighbour, and gets √(1 − ρ²)."""
        before, after, rho = columns[self.before], columns[self.after], correlations[:, None, None]
        cross, first = before.T @ after, columns[self.starts].T @ columns[self.starts]
        lagged = before.T @ before - first
        return after.T @ after + first - rho * (cross + cross.T) + rho**2 * lagged


def chains_of(residuals: Residuals, axes: list[Axis], groups: list[Axis]) -> list[Chain]:
    """The order of the rows, and that of each input that may be time; by series, if any."""
    adjacent = np.flatnonzero(np.diff(residuals.positions) == 1)
    rises = np.diff(residuals.rows.targets[:, residuals.output])[adjacent]
    numbers, chains = with_role(axes, Role.NUMBER), []
    # Sorting by the target makes neighbours alike, even if it was done a block at a time.
    in_row_order = min(np.sum(rises > 0), np.sum(rises < 0)) > _OUT_OF_ORDER * np.sum(rises != 0)
    for axis in numbers:
        ties = rises[np.diff(axis.values)[adjacent] == 0]
        if len(ties) >= _FEWEST_PAIRS and _monotone(ties):
            in_row_order = False
    for axis in numbers:
        within = _series_along(axis, groups)
        if not (axis.is_date or len(numbers) == 1 or _evenly_spaced(axis, within)):
            continue
        inside = _inside(within, adjacent, adjacent + 1)[0]
        is_sorted = 2 * len(inside) > len(adjacent) and _monotone(np.diff(axis.values)[inside])
        if is_sorted and in_row_order:
            chains.append(Chain(axis, inside, inside + 1, within, follows_rows=True))
            continue
        order, is_tied = axis.order, axis.distinct < len(axis.order)
        for group in [within] if within else with_role(axes, Role.CATEGORY) * is_tied:
            order = order[np.argsort(group.values[order], kind="stable")]
        chains.append(Chain(axis, *_inside(within, order[:-1], order[1:]), within))
    if in_row_order and not any(chain.follows_rows for chain in chains):
        within = _series_in_rows(adjacent, groups)
        chains.append(Chain(None, *_inside(within, adjacent, adjacent + 1), within, True))
    return [chain for chain in chains if len(chain.after) >= _FEWEST_PAIRS]


def _inside(within: Axis | None, before: Integers, after: Integers) -> tuple[Integers, Integers]:
    kept = within.values[before] == within.values[after] if within else slice(None)
    return before[kept], after[kept]


def _series_along(time: Axis, groups: list[Axis]) -> Axis | None:
    """The coarsest group in which no time repeats, where times do. Else one that is a panel's."""
    count = len(time.values)
    fitting = [
        group
        for group in groups
        if len(np.unique(group.places * time.distinct + time.places)) == count
        and (time.distinct < 0.9 * count or _restarts(time, group))
    ]
    return min(fitting, key=lambda group: group.distinct, default=None)


def _restarts(time: Axis, group: Axis) -> bool:
    """Whether the rows come group by group, each in order of time from an early one."""
    steps, is_inside = np.diff(time.values), np.diff(group.values) == 0
    is_by_group = np.sum(~is_inside) < group.distinct < len(steps) / 2
    return bool(is_by_group and _monotone(steps[is_inside]) and not _monotone(steps))


def _series_in_rows(adjacent: Integers, groups: list[Axis]) -> Axis | None:
    """The finest group whose levels each take up one stretch of the rows."""
    fitting = [
        group
        for group in groups
        if np.count_nonzero(np.diff(group.values)) < group.distinct <= len(adjacent) / 2
        and group.distinct >= _FEWEST_SERIES
    ]
    return max(fitting, key=lambda group: group.distinct, default=None)


def _monotone(steps: Floats) -> bool:
    return bool((steps >= 0).all() or (steps <= 0).all())


def _evenly_spaced(axis: Axis, within: Axis | None) -> bool:
    gaps = np.diff(axis.values[axis.order])
    gaps = gaps[gaps > 0]
    length = len(axis.values) / (within.distinct if within else 1)
    return len(gaps) > max(length / 10, 1) and bool(np.median(gaps) < 1.2 * gaps.min())


def clearest(chains: list[Chain], left: Remainder) -> tuple[Chain, float] | None:
    """The chain whose neighbours are most alike or unlike, with its z; None if none stands out."""
    scored = [(chain, _score(chain, left)) for chain in chains]
    scored = [pair for pair in scored if abs(pair[1]) > _WORTH_A_LOOK]
    return max(scored, key=lambda pair: abs(pair[1]), default=None)


def _score(chain: Chain, left: Remainder) -> float:
    """The lag-1 product against what the projection alone gives, as in Durbin and Watson."""
    values, before, after = left.clipped, left.basis[chain.before], left.basis[chain.after]
    variance = max(float(values @ values) / left.freedom, 1e-300)
    expected = -float(np.vdot(before, after))
    product = float(values[chain.before] @ values[chain.after]) / variance
    spread = math.sqrt(len(before)) * left.freedom / len(values)
    return (product - expected) / spread


def curve_size(
    chain: Chain | None, left: Remainder, curve: Probe, chances: float, log_level: float
) -> int:
    """How many of a curve's functions are worth their place; 0 if correlation explains it."""
    count, spent = len(left.clipped), left.basis.shape[1]
    sizes = np.array([0, *sizes_up_to(curve.columns.shape[1])])
    if chain is None:
        explained = np.r_[0, np.cumsum((left.clipped @ curve.columns) ** 2)][sizes]
        rss = np.maximum(left.clipped @ left.clipped - explained, 1e-300)
        deviance = left.freedom * np.log(rss) + _cost(sizes, count, left.freedom)
        return max(int(sizes[deviance.argmin()]), curve.size)
    columns = np.column_stack([left.basis, curve.columns, left.clipped])
    last = _cholesky(chain.whitened_grams(columns, _CORRELATIONS))[:, -1, spent:]
    rss = np.cumsum(last[:, ::-1] ** 2, axis=1)[:, ::-1][:, sizes]
    freedom = max(chain.length - spent, sizes[-1] + 2)
    deviance = freedom * np.log(rss) + _cost(sizes, count, freedom)
    deviance[:, 1:] += 2 * math.log(chances)
    deviance[1:] += 2 - len(chain.starts) * np.log1p(-(_CORRELATIONS[1:, None] ** 2))
    # Where the noise is correlated anyway, a curve has to prove itself all over again.
    deviance[1:, 1:] -= 2 * log_level
    row, best = np.unravel_index(deviance.argmin(), deviance.shape)
    return max(int(sizes[best]), curve.size if row == 0 else 0)


def _cost(sizes: Integers, count: int, freedom: int) -> Floats:
    """What each function must earn: as in BIC, and more as the rows run out."""
    return sizes * min(math.log(count), 5) * freedom / (freedom - sizes)


def _cholesky(grams: Floats) -> Floats:
    diagonal = np.diagonal(grams, axis1=1, axis2=2)
    jitter = 1e-13 * diagonal + 1e-13 * np.minimum(diagonal.max(1, keepdims=True), 1e-3)
    return np.linalg.cholesky(grams + jitter[:, None] * np.eye(grams.shape[1]))


def _restricted_deviances(chain: Chain, grams: Floats, free: int, correlations: Floats) -> Floats:
    """−2 ln p (REML) of the last column, given the others, of which ``free`` have no prior."""
    logs = 2 * np.log(np.diagonal(_cholesky(grams), axis1=1, axis2=2))
    freedom = chain.length - free
    return (
        freedom * logs[:, -1]
        + logs[:, :-1].sum(1)
        - len(chain.starts) * np.log1p(-(correlations**2))
    )


def correlation(chain: Chain, left: Remainder, log_level: float) -> float | None:
    """ρ, if it is significant and large enough to matter."""
    grams = chain.whitened_grams(np.column_stack([left.basis, left.clipped]), _CORRELATIONS)
    deviances = _restricted_deviances(chain, grams, left.basis.shape[1], _CORRELATIONS)
    return _verdict(deviances, _CORRELATIONS, _inflation(chain, left.clipped), log_level)


def chased_correlation(
    chain: Chain, span: Span, targets: Floats, left: Remainder, log_level: float
) -> float | None:
    """ρ, if a stiffer curve with correlated noise has far more evidence than the fit as it is.

    Smoothing follows correlated noise, and so takes most of the correlation out of the residuals.
    """
    if span.directions is None or span.shares is None or len(span.shares) > _WIDEST_REFITTED:
        return None
    penalised = span.shares < 1 - 1e-9
    penalty = np.diag(np.r_[np.where(penalised, 1 - span.shares, 0), 0])
    rhos, free = _CHASED_CORRELATIONS, int((~penalised).sum())
    grams = chain.whitened_grams(np.column_stack([span.directions, targets]), rhos)
    deviances = [
        _restricted_deviances(chain, grams + factor * penalty, free, rhos)
        - penalised.sum() * math.log(factor)
        for factor in _STIFFENINGS
    ]
    return _verdict(np.min(deviances, axis=0), rhos, _inflation(chain, left.clipped), log_level)


def _verdict(deviances: Floats, rhos: Floats, inflation: float, log_level: float) -> float | None:
    best = int(deviances.argmin())
    significant = log_normal_tails((deviances[0] - deviances[best]) / inflation) < log_level
    if not significant:
        return None
    near = np.argsort(np.abs(rhos - rhos[best]))[:3]
    bend, slope, _ = np.polyfit(rhos[near], deviances[near], 2)
    rho = (
        np.clip(-slope / (2 * bend), rhos[near].min(), rhos[near].max()) if bend > 0 else rhos[best]
    )
    return float(rho) if not _HARMLESS[0] <= rho <= _HARMLESS[1] else None


def _inflation(chain: Chain, values: Floats) -> float:
    """How much noise of uneven width adds to the variance of the lag-1 product."""
    squares = values[chain.after] ** 2
    nearby = np.mean([np.mean(squares[lag:] * squares[:-lag]) for lag in range(3, 8)])
    return max(float(nearby) / max(float(squares.mean()) ** 2, 1e-300), 1.0)


def is_rough(chain: Chain, values: Floats) -> bool:
    """Whether even second differences, which a curve hardly touches, look like AR(1) noise.

    Their lag-1 correlation is −2/3 in independent noise, −1/2 in a random walk, and positive
    in a curve with no noise.
    """
    steps = values[chain.after] - values[chain.before]
    linked = chain.before[1:] == chain.after[:-1]
    bends, kept = np.diff(steps), linked[1:] & linked[:-1]
    if kept.sum() < _FEWEST_PAIRS:
        return False
    limit = 2.5 * np.median(np.abs(bends))
    bends = np.clip(bends, -limit, limit)
    first, second = bends[1:][kept], bends[:-1][kept]
    rho = 2 * (first @ second) / max(first @ first + second @ second, 1e-300)
    return bool(-2 / 3 + 1.3 / math.sqrt(len(first)) < rho < -0.3)


def is_independent(chain: Chain, values: Floats, among: Mask) -> bool:
    """Whether some rows' differences have lag-1 correlation −1/2, not the (ρ − 1)/2 of AR(1)."""
    steps = values[chain.after] - values[chain.before]
    kept = (chain.before[1:] == chain.after[:-1]) & among[chain.before[1:]]
    first, second = steps[1:][kept], steps[:-1][kept]
    enough = len(first) >= 2 * _FEWEST_PAIRS
    return enough and bool(2 * (first @ second) < -0.37 * (first @ first + second @ second))
