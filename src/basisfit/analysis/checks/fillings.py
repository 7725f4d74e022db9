"""The terms that might supply a curve that the basis lacks, the simplest first."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from basisfit.analysis.checks.axes import Axis, Role
from basisfit.analysis.checks.fault import Gap
from basisfit.analysis.checks.recipe import Product, Recipe, is_line
from basisfit.bases.basis import Family
from basisfit.bases.families.categorical import Categorical
from basisfit.bases.families.curve import Pair
from basisfit.bases.families.fourier import Fourier
from basisfit.bases.families.linear import Linear
from basisfit.bases.families.polynomial import Polynomial
from basisfit.bases.families.season import CALENDAR, Season
from basisfit.bases.families.spline import Spline
from basisfit.bases.families.trend import Trend
from basisfit.formula.variable import Variable
from basisfit.model.state import State

_CALENDAR = {text: days for days, text in CALENDAR.items()}
_STRAIGHT = {Linear.keyword, Categorical.keyword}
_OVERTONES = 6  # of a cycle of the calendar: all that monthly rows can show of a year
_LARGEST_PAIR = 16  # functions of each input, and so 256 in all
_MOST_CURVES = 12  # levels that get a curve each; by judgement, more get a slope
_FEWEST_REPEATS = 5  # by judgement, fewer waves are more likely a curve than a cycle
_GROWTH = 3  # of a size that was too small: smoothing makes a generous one harmless


def fillings(recipe: Recipe, state: State, gap: Gap) -> Iterator[Recipe]:
    """The recipe with each in turn."""
    if len(gap.axes) == 1 and gap.period is None and gap.axes[0].role is Role.NUMBER:
        recipe = _without_products(recipe, gap.axes[0].input)
    terms, variables = recipe.terms or (), {axis.input for axis in gap.axes}
    own = [p for p in terms if {v for family in p for v in family.variables} == variables]
    own = [p for p in own if not (p[0].is_random or p[0].offsets or p[0].parameters)]
    if len(gap.axes) > 1:
        yield from _products(recipe, gap, own)
        return
    axis, families = gap.axes[0], [product[0] for product in own]
    cycles = [f for f in families if f.keyword == Season.keyword or _option(f, "period")]
    if axis.role is Role.PHASE:
        for family in (f for f in families if _has_phase(f, axis)):
            now = _option(family, "harmonics")
            for more in (2 * now + 1, now + 2, now + 1):  # few phases may allow few
                yield recipe.with_terms([(family.with_options(harmonics=more),)], [(family,)])
        return
    replaced = [family for family in families if family not in cycles][-1:]
    finer = _curves(replaced[0] if replaced else Linear(axis.input), state, gap)
    if cycles and axis.is_date and all(is_line((family,)) for family in replaced):
        finer = chain([Trend(axis.input)], finer)
    curves = [recipe.with_terms([(new,)], [(old,) for old in replaced]) for new in finer]
    if gap.period is None:
        yield from curves
        return
    waves = [recipe.with_terms([(f,)]) for f in _cycles(axis, gap.period) if f not in families]
    is_cycle = axis.is_date or np.ptp(axis.values) > _FEWEST_REPEATS * gap.period
    yield from waves + curves if is_cycle else curves[:1] + waves


def _option(family: Family, name: str) -> Any:
    return vars(family).get(name)


def _has_phase(family: Family, phase: Axis) -> bool:
    period = _option(family, "period")
    days = _CALENDAR.get(period, period)
    is_other = isinstance(days, float | int) and not np.isclose(days, phase.period)
    return family.keyword == Fourier.keyword and not is_other


def _cycles(axis: Axis, period: float) -> Iterator[Family]:
    """With a round period that the rows cannot tell from the estimate, and with the estimate."""
    doubt = period**2 / np.ptp(axis.values) / 4  # a quarter of a cycle over the whole range
    if axis.is_date:
        for text, days in _CALENDAR.items():
            if np.abs(days / np.arange(1, _OVERTONES + 1) - period).min() < doubt:
                yield Season(axis.input, text)
        yield Fourier(axis.input, period=f"{period:.6g}d")
        return
    *rounded, estimate = (float(f"{period:.{digits}g}") for digits in (2, 3, 6))
    for value in [*[v for v in rounded if abs(v - period) < doubt / 4][:1], estimate]:
        yield Fourier(axis.input, period=value)


def _curves(family: Family, state: State, gap: Gap) -> Iterator[Family]:
    """Along one input, with more detail than this one. A size, once raised, is never given up."""
    axis, spline = gap.axes[0], Spline(gap.axes[0].input)
    size = max((t.size for t in state.design.terms if t.variables == (axis.input,)), default=0)
    larger = min(_GROWTH * max(size, 10), axis.distinct)
    if axis.distinct < spline.least_size:
        yield Polynomial(axis.input, degree=2)
        return
    if family.keyword == Trend.keyword:  # which must stay one, to forecast
        yield from [family.with_options(size=larger)] * (larger > (_option(family, "size") or 0))
        return
    degree = _option(family, "degree")
    if family.keyword == Polynomial.keyword and isinstance(degree, int) and not gap.is_sharp:
        yield family.with_options(degree=degree + 1)
    spline = spline.with_options(shape=family.shape, adaptive=family.adaptive or None)
    was_raised = _option(family, "knots") == "quantile" and _option(family, "size")
    yield from [spline] * (family != spline and not was_raised)
    yield from [spline.with_options(adaptive=True)] * (gap.is_sharp and not family.adaptive)
    yield from [spline.with_options(size=larger, knots="quantile")] * (larger > size + 1)


def _products(recipe: Recipe, gap: Gap, own: list[Product]) -> Iterator[Recipe]:
    """Of two inputs. A product holds each of them alone too, so it takes their terms' place."""
    first, second = sorted(gap.axes, key=lambda axis: axis.role is Role.CATEGORY)
    alone = [
        [p for p in recipe.terms or () if not p[1:] and p[0].variables == (axis.input,)]
        for axis in (first, second)
    ]
    paired = [product for product in own if product[0].keyword == Pair.keyword]
    if not paired and len(alone[0]) == len(alone[1]) == 1:
        (one,), (other,) = alone[0][0], alone[1][0]
        if gap.is_plain and {one.keyword, other.keyword} <= _STRAIGHT:
            yield recipe.with_terms([(one, other)], [(one,), (other,)])
        is_curve = one.keyword == Spline.keyword and second.role is Role.CATEGORY
        if is_curve and second.distinct <= _MOST_CURVES:
            by = second.input if is_line((other,)) else other
            yield recipe.with_terms([(Spline(first.input, by=by),)], [(one,), (other,)])
    size = np.max([_option(product[0], "size") for product in paired], initial=0)
    if not paired:
        yield recipe.with_terms([(Pair(first.input, second.input),)])
    elif size < _LARGEST_PAIR:
        yield recipe.with_terms([(Pair(first.input, second.input, size=_LARGEST_PAIR),)], paired)


def _without_products(recipe: Recipe, variable: Variable) -> Recipe:
    """With pairs for the straight products of an input, which would repeat part of its curve."""
    for product in recipe.terms or ():
        inputs = [v for family in product for v in family.variables]
        is_straight = {family.keyword for family in product} <= _STRAIGHT
        if is_straight and len(product) == len(inputs) == 2 and variable in inputs:
            recipe = recipe.with_terms([product[:1], product[1:], (Pair(*inputs),)], [product])
    return recipe
