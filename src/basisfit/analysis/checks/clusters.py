"""Residuals that are alike within the levels of a column, in their mean or in their slope."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from basisfit._types import Floats, Integers
from basisfit.analysis.checks.axes import Axis
from basisfit.analysis.checks.curve import LEAST_SHARE
from basisfit.analysis.checks.fault import Fault
from basisfit.analysis.checks.residuals import Residuals
from basisfit.analysis.checks.span import Remainder, typical
from basisfit.analysis.checks.tails import log_f_tail

_LEAST_FREEDOM = 10  # within the groups: with fewer, their own scatter is barely known
_ON_A_LINE = 0.7  # by judgement, of the groups' scatter: their column is then a quantity
_STRAIGHT = 3  # the variance of slopes over that of bends, which AR(1) noise seldom reaches
_FEWEST_BORDERS = 3  # between runs of a level; fewer cannot tell a jump from a drift


@dataclass(frozen=True)
class Clusters:
    """A function for each level of ``group``, and the ``share`` of the variance that they hold.

    ``functions`` are orthonormal: a level's indicator, or its centred ``slope``.
    """

    group: Axis
    slope: Axis | None
    functions: csr_array
    share: float
    log_p: float

    def fault(self, left: Remainder) -> Fault:
        """In words, with what its remedy needs to know."""
        name, size = self.group.label, f"({self.share:.0%} of their variance)"
        what = f"cluster by {name}"
        if self.slope:
            what = f"have a slope in {self.slope.label} for each {name}"
        evidence = f"the residuals {what} {size}, so standard errors take them for independent"
        return Fault(evidence, group=self.group, slope=self.slope, is_ordered=self._on_a_line(left))

    def _on_a_line(self, left: Remainder) -> bool:
        if self.group.levels or self.slope:
            return False
        x = self.group.centred - self.group.centred.mean()
        x = x - left.basis @ (left.basis.T @ x)
        between = self.share * (left.clipped @ left.clipped)
        return bool((x @ left.clipped) ** 2 > _ON_A_LINE * between * (x @ x))


def clusters(
    left: Remainder, residuals: Residuals, views: list[tuple[Axis, Axis | None]], log_level: float
) -> Clusters | None:
    """Of these groups, each with any slope, the clearest that is large enough to matter."""
    level = log_level - math.log(max(len(views), 1))
    found = [one for one in _tested(left, residuals, views) if one.log_p < level]
    return min(found, key=lambda one: one.log_p, default=None)


def _tested(
    left: Remainder, residuals: Residuals, views: list[tuple[Axis, Axis | None]]
) -> Iterator[Clusters]:
    """Analysis of variance, on the degrees of freedom that the fit has left to each part."""
    values = left.clipped
    total = float(values @ values)
    for group, slope in views:
        powers = _powers(group.places, residuals.root_weights, slope)
        functions = powers[slope is not None]
        size = float((functions.data**2).sum() - np.sum((functions @ left.basis) ** 2))
        freedom = left.freedom - size
        if size < 0.5 or freedom < _LEAST_FREEDOM:
            continue
        scores = functions @ values
        between = float(scores @ scores)
        noise = max(total - between, 1e-300) / freedom
        share = (between - size * noise) / total * left.freedom / freedom
        if share < LEAST_SHARE:
            continue
        # Groups that are merely noisier than others have larger means too, and count as fewer.
        rest = values - functions.T @ scores
        sizes = np.bincount(group.places)
        own = (functions.multiply(functions) @ rest**2 * sizes + noise) / sizes
        evenness = min(own.mean() ** 2 / np.mean(own**2) * (1 + 2 * np.mean(1 / sizes)), 1)
        ratio = between / size / max(noise, float(own.mean()))
        if slope:
            is_correlation = _wanders(powers[2], values, between / size, noise)
        else:
            is_correlation = _drifts(group.places, values, rest, residuals.positions)
        if not is_correlation:
            log_p = log_f_tail(ratio, max(size * evenness, 1), freedom)
            yield Clusters(group, slope, functions, min(share, 1), log_p)


def _powers(members: Integers, roots: Floats, slope: Axis | None) -> list[csr_array]:
    """For each level, orthonormal: a constant, and with a ``slope`` a line and a parabola."""
    found: list[Floats] = []
    for power in range(3 if slope else 1):
        values = roots / roots.max() * (slope.centred**power if slope else 1)
        for lower in found:
            values = values - lower * np.bincount(members, lower * values)[members]
        found.append(values / np.sqrt(np.bincount(members, values**2) + 1e-20)[members])
    return [csr_array((values, (members, np.arange(len(members))))) for values in found]


def _wanders(parabolas: csr_array, values: Floats, slopes: float, noise: float) -> bool:
    """Whether the levels bend nearly as much as they slope, as correlated noise does."""
    size = float((parabolas.data**2).sum())
    bends = float(np.sum((parabolas @ values) ** 2)) / max(size, 1)
    return bends > noise * (1 + math.sqrt(2 / max(size, 1))) and slopes < _STRAIGHT * bends


def _drifts(members: Integers, values: Floats, rest: Floats, positions: Integers) -> bool:
    """Whether the levels are only stretches of one correlated series, as months are.

    Neighbours are then alike inside a level, and no less so from one level to the next.
    """
    adjacent = np.flatnonzero(np.diff(positions) == 1)
    is_inside = members[adjacent] == members[adjacent + 1]
    inside, borders = adjacent[is_inside], adjacent[~is_inside]
    if len(inside) <= len(borders) or len(inside) < _LEAST_FREEDOM:
        return False
    alike = rest[inside] @ rest[inside + 1] / max(rest[inside] @ rest[inside], 1e-300)
    if alike + len(borders) / len(inside) < 2 / math.sqrt(len(inside)):
        return False
    if len(borders) < _FEWEST_BORDERS:
        return bool(alike > 3 / math.sqrt(len(inside)))
    steps = np.diff(values)
    usual = max(float(np.mean(steps[inside] ** 2)), typical(steps[inside]) ** 2)
    jumps = float(np.mean(steps[borders] ** 2))
    return log_f_tail(jumps / usual, len(borders), len(inside)) > math.log(0.002)
