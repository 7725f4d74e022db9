"""The changes that might remove a fault, the likeliest first.

Each only adds to the model: a term grows, a part joins the noise, a plain target is transformed,
a constraint is dropped. A mixture replaces the noise, and nothing replaces a mixture. So following
one remedy after another never leads back.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from basisfit.analysis.checks.axes import Axis, Role
from basisfit.analysis.checks.diagnosis import Diagnosis
from basisfit.analysis.checks.fault import Fault, Gap
from basisfit.analysis.checks.recipe import Product, Recipe, ar1_text, is_line
from basisfit.bases.basis import Family
from basisfit.bases.categorical import Categorical
from basisfit.bases.fourier import Fourier
from basisfit.bases.linear import Linear
from basisfit.bases.polynomial import Polynomial
from basisfit.bases.random import Random
from basisfit.bases.spline import Spline
from basisfit.formula.variable import Variable
from basisfit.model.state import State

_FEWEST_RANDOM = 4  # levels: by judgement, fewer say too little of a variance
_PLAIN_GAIN = 0.2  # in −2 ln p for each row: as if σ fell by a tenth
_ANSWERS = {"multimodal": "mixture", "outliers": "student", "uneven-noise": "varying"}
_CALENDAR = {"1y": 365.25, "7d": 7.0, "1d": 1.0}
_MARGIN = 5  # functions of each input in a surface: a bend or two, at 25 in all
_MOST_CURVES = 12  # levels that get a curve each; by judgement, more get a slope


def candidates(recipe: Recipe, found: Diagnosis, code: str) -> Iterator[Recipe]:
    """For the fault with this code in a fit of the recipe."""
    fault = found.faults[code]
    if recipe.terms is not None and code != "clustered":
        yield from (replace(recipe, targets=(scale,)) for scale in found.scales)
    if code == "basis-too-small":
        yield from _for_curves(recipe, found, fault)
    elif code == "clustered":
        yield from _for_clusters(recipe, found, fault)
    else:
        yield from _for_noise(recipe, found, code)


def is_certain(recipe: Recipe, old: Recipe, found: Diagnosis, code: str) -> bool:
    """Whether the change needs no trial: it adds the very noise that answers the fault.

    Such a fit is the slowest of all, and only an unusual model can refuse it.
    """
    design, keyword = found.state.design, _ANSWERS.get(code)
    is_usual = not (
        design.wide or design.searched or design.is_constrained or design.optional_columns
    )
    return is_usual and keyword in recipe.noise and recipe.noise != old.noise


def is_scale_at_fault(found: Diagnosis, code: str) -> bool:
    """Whether the noise so plainly grows with the target that any remedy starts by a transform."""
    symptoms = {"uneven-noise", "outliers"}
    is_plain = max(found.scales.values(), default=0) > _PLAIN_GAIN
    return is_plain and code in (*symptoms, "basis-too-small") and bool(symptoms & {*found.faults})


def _for_noise(recipe: Recipe, found: Diagnosis, code: str) -> Iterator[Recipe]:
    chain = found.faults[code].chain
    if code == "multimodal":
        alone = replace(_unconstrained(recipe, found.state), noise={})
        yield _with_noise(alone, found, mixture="mixture")
    elif chain is None:
        yield _with_noise(recipe, found, **{_ANSWERS[code]: _ANSWERS[code]})
    else:
        time = chain.axis.variable.columns[0] if chain.axis and chain.axis.variable else None
        within = chain.within.label if chain.within else None
        if not chain.is_tied:
            yield _with_noise(recipe, found, ar1=ar1_text(found.state, time, within))
        if chain.follows_rows:
            yield _with_noise(recipe, found, ar1=ar1_text(found.state, None, within))
        if chain.axis:
            yield from _for_curves(recipe, found, Fault("", (Gap((chain.axis,)),)))


def _with_noise(recipe: Recipe, found: Diagnosis, **parts: str) -> Recipe:
    """A model of the noise describes one output, and estimates what ``sigma`` would state."""
    if "mixture" in recipe.noise or (len(recipe.targets) > 1 and recipe.terms is None):
        return recipe
    if found.state.schema.sigma:
        recipe = recipe.with_options(sigma=None)
    if not found.state.estimate.covariances:
        recipe = recipe.with_options(penalty="auto")
    return replace(recipe, targets=(recipe.targets[found.output],), noise={**recipe.noise, **parts})


def _for_clusters(recipe: Recipe, found: Diagnosis, fault: Fault) -> Iterator[Recipe]:
    assert fault.group is not None
    group, slope = Variable(fault.group.label), fault.slope and fault.slope.variable
    if recipe.terms is not None:
        effect = Random(group, slope) if slope else Random(group)
        fixed = (Linear if fault.group.levels else Categorical)(group)
        random = recipe.with_terms([(effect,)])
        plain = recipe.with_terms([(Linear(slope), fixed) if slope else (fixed,)])
        if fault.is_ordered:
            yield recipe.with_terms([(Linear(group),)])
        yield from [random, plain] if fault.group.distinct >= _FEWEST_RANDOM else [plain, random]
        yield random.with_options(penalty="auto")
    else:
        yield _with_noise(recipe, found, ar1=ar1_text(found.state, None, fault.group.label))
        yield _as_splines(recipe, found.state).with_terms([(Random(group),)])


def _for_curves(recipe: Recipe, found: Diagnosis, fault: Fault) -> Iterator[Recipe]:
    state = found.state
    if not fault.gaps:
        yield _unconstrained(recipe, state)
        return
    if recipe.terms is None:
        if recipe.equation and not any(gap.is_sharp for gap in fault.gaps):
            taken = (*state.design.parameters, *state.schema.columns)
            name = next(n for k in count() if (n := f"c{k or ''}") not in taken)
            yield replace(recipe, equation=f"{recipe.equation} + {name}")
        yield _as_splines(recipe, state)
        return
    for choice in range(3):  # all the gaps at once, each by its first way, then its second …
        changed = recipe
        for gap in fault.gaps:
            ways = list(_fillings(changed, state, gap)) or [changed]
            changed = ways[min(choice, len(ways) - 1)]
        yield changed
        if state.penalty is not None and choice == 0:
            yield changed.with_options(penalty="auto")
    yield _unconstrained(recipe, state)


def _as_splines(recipe: Recipe, state: State) -> Recipe:
    """In place of a model whose terms cannot be changed, one that will show what it lacks."""
    kinds = state.schema.kinds
    columns = [(name, name in state.schema.numeric_columns) for name in state.schema.input_columns]
    terms = tuple(
        ((Spline if is_number else Linear)(name),) for name, is_number in columns if name in kinds
    )
    return replace(recipe, terms=terms, intercept=True, equation="").with_options(
        start=None, bounds=None
    )


def _unconstrained(recipe: Recipe, state: State) -> Recipe:
    if recipe.terms is not None:
        terms = tuple(
            tuple(f.with_options(shape=None) if f.shape else f for f in product)
            for product in recipe.terms
        )
        recipe = replace(recipe, terms=terms)
    return recipe.with_options(through=None, bounds=None)


def _fillings(recipe: Recipe, state: State, gap: Gap) -> Iterator[Recipe]:
    variables = {axis.variable for axis in gap.axes}
    own = [p for p in recipe.terms or () if {v for f in p for v in f.variables} == variables]
    lines = [p for p in recipe.terms or () if is_line(p) and p[0].variables[0] in variables]
    axis = gap.axes[0]
    assert axis.variable is not None
    cycles = [p for p in own if p[0].keyword == Fourier.keyword and not p[1:]]
    curves = [p for p in own if p not in cycles and not (p[0].is_random or p[0].offsets)]
    if len(gap.axes) > 1:
        yield from _joint(recipe, gap, [p for p in curves if p[1:] or p[0].by], lines)
    elif gap.period is not None:
        for period in _periods(axis, gap.period):
            yield recipe.with_terms([(Fourier(axis.variable, period=period),)])
    elif axis.role is Role.PHASE:
        for product in cycles:
            if _period_of(product[0], axis):
                harmonics = vars(product[0])["harmonics"]
                for more in (2 * harmonics + 1, 2 * harmonics, harmonics + 1):
                    yield recipe.with_terms([(product[0].with_options(harmonics=more),)], [product])
    if len(gap.axes) == 1 and axis.role is not Role.PHASE:
        replaced = [p for p in curves if not (p[0].parameters or vars(p[0]).get("period"))][-1:]
        for family in _larger(replaced[0][0] if replaced else None, state, gap):
            yield recipe.with_terms([(family,)], replaced)


def _period_of(family: Family, phase: Axis) -> bool:
    """Whether this is the cycle whose phase it is."""
    period = vars(family)["period"]
    days = _CALENDAR.get(period, period)
    return not isinstance(days, float | int) or bool(np.isclose(days, phase.period))


def _periods(axis: Axis, period: float) -> list[float | str]:
    """A round period that the rows cannot tell from the estimate, and then the estimate."""
    doubt = period**2 / np.ptp(axis.values) / 4  # a quarter of a cycle over the whole range
    rounded: list[float | str] = [float(f"{period:.{digits}g}") for digits in (2, 3, 6)]
    if axis.is_date:
        named = [text for text, days in _CALENDAR.items() if abs(days - period) < doubt]
        return [*named[:1], f"{period:.6g}d"]
    near = [value for value in rounded[:2] if abs(float(value) - period) < doubt / 4]
    return [int(p) if float(p).is_integer() else p for p in (*near[:1], rounded[-1])]


def _larger(family: Family | None, state: State, gap: Gap) -> Iterator[Family]:
    """Curves along one input with more detail than this one, or than a line."""
    axis = gap.axes[0]
    assert axis.variable is not None
    spline, degree = Spline(axis.variable), vars(family).get("degree") if family else None
    if axis.distinct < spline.least_size:
        yield Polynomial(axis.variable, degree=2)
        return
    if family and family.keyword == Polynomial.keyword and isinstance(degree, int):
        yield from [family.with_options(degree=degree + 1)] * (not gap.is_sharp)
    if family and family.shape:
        spline = spline.with_options(shape=family.shape)
    if not (family and family.adaptive):
        # A size that was raised on advice is not given up again for an open one.
        yield from [spline] * (
            family != spline and not (family and vars(family).get("knots") == "quantile")
        )
    sizes = [t.size for t in state.design.terms if t.variables == (axis.variable,)]
    size = min(max(3 * max(sizes, default=0), 30), axis.distinct)
    if family and family.adaptive and vars(family)["size"] and size <= vars(family)["size"]:
        return
    if not (family and family.adaptive) and gap.is_sharp:
        yield spline.with_options(adaptive=True)
    if size > max(sizes, default=0) + 1:
        yield spline.with_options(size=size, knots="quantile", adaptive=family and family.adaptive)


def _joint(
    recipe: Recipe, gap: Gap, present: list[Product], lines: list[Product]
) -> Iterator[Recipe]:
    """Products of two inputs that bend more than any ``present`` ones."""
    first, second = sorted(gap.axes, key=lambda axis: axis.role is Role.CATEGORY)
    assert first.variable is not None
    sizes = [vars(f).get("size") or 0 for product in present for f in product]
    size = max(_MARGIN, 3 * max(sizes, default=0) // 2)

    def factor(axis: Axis, bends: bool) -> Family:
        assert axis.variable is not None
        if axis.role is Role.CATEGORY:
            return next(
                (
                    f
                    for p in recipe.terms or ()
                    for f in p
                    if f.keyword == Categorical.keyword and f.variables == (axis.variable,)
                ),
                Linear(axis.variable),
            )
        if bends and axis.distinct > 3:
            return Spline(axis.variable, size=min(size, axis.distinct))
        return Linear(axis.variable)

    straight, bent = ((factor(first, b), factor(second, b)) for b in (False, True))
    if gap.is_plain and not present:
        yield recipe.with_terms([straight], lines)
    if first.role is Role.NUMBER and second.role is Role.CATEGORY and bent != straight:
        curves = Spline(
            first.variable,
            by=second.variable
            if factor(second, False).keyword == Linear.keyword
            else factor(second, False),
        )
        if (curves,) not in present and second.distinct <= _MOST_CURVES:
            yield recipe.with_terms([(curves,)], [*lines, *present])
        if any(product[0].by for product in present):
            return
    yield recipe.with_terms([bent], [*lines, *present])
