"""The changes that might remove a fault, the likeliest first.

Each only adds to the model: a term grows, a part joins the noise, a plain target is transformed,
a constraint is dropped. A mixture replaces the noise, and nothing replaces a mixture. So following
one remedy after another never leads back.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from basisfit.analysis.checks.axes import Axis
from basisfit.analysis.checks.diagnosis import Diagnosis
from basisfit.analysis.checks.fault import Fault, Gap
from basisfit.analysis.checks.fillings import fillings
from basisfit.analysis.checks.recipe import Recipe, ar1_text
from basisfit.bases.families.categorical import Categorical
from basisfit.bases.families.linear import Linear
from basisfit.bases.families.random import Random
from basisfit.bases.families.spline import Spline
from basisfit.formula.variable import Variable
from basisfit.model.state import State

_FEWEST_RANDOM = 4  # levels: by judgement, fewer say too little of a variance
_PLAIN_GAIN = 0.2  # in −2 ln p for each row: as if σ fell by a tenth
_NEAR_ORIGIN = 0.25  # of the range: visits numbered 1 to 5 are left as they are
_OF_SCALE = {"uneven-noise", "outliers"}
_ANSWERS = {"multimodal": "mixture", "outliers": "student", "uneven-noise": "varying"}


def candidates(recipe: Recipe, found: Diagnosis, code: str) -> Iterator[Recipe]:
    """For the fault with this code in a fit of the recipe."""
    fault = found.faults[code]
    is_one_curve = len(fault.gaps) == 1 and fault.gaps[0].period is None
    if recipe.terms is not None and (
        code in _OF_SCALE or is_one_curve or is_scale_at_fault(found, code)
    ):
        yield from (replace(recipe, targets=(scale,)) for scale in list(found.scales)[:1])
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
    is_plain = max(found.scales.values(), default=0) > _PLAIN_GAIN
    return (
        is_plain and code in (*_OF_SCALE, "basis-too-small") and bool(_OF_SCALE & {*found.faults})
    )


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
        if not chain.ties:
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
        effect = Random(group, _from_near_origin(fault.slope)) if fault.slope else Random(group)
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


def _from_near_origin(axis: Axis) -> Variable:
    """Random slopes fan out from 0. If that is far from the rows, take a round number amid them."""
    low, high = float(axis.values.min()), float(axis.values.max())
    if max(low, -high) <= _NEAR_ORIGIN * (high - low):
        return axis.input
    middle = round((low + high) / 2, -math.floor(math.log10((high - low) / 4)))
    tree = axis.input.expression
    return Variable(tree - middle if middle > 0 else tree + -middle)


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
        for gap in sorted(fault.gaps, key=lambda gap: len(gap.axes)):
            ways = list(fillings(changed, state, gap)) or [changed]
            changed = ways[min(choice, len(ways) - 1)]
        yield changed
        if state.penalty is not None and choice == 0:
            yield changed.with_options(penalty="auto")
    yield _unconstrained(recipe, state)


def _as_splines(recipe: Recipe, state: State) -> Recipe:
    """In place of a model whose terms cannot be changed, one that will show what it lacks."""
    numbers, columns = state.schema.numeric_columns, state.schema.input_columns
    terms = tuple((Spline(name) if name in numbers else Linear(name),) for name in columns)
    recipe = replace(recipe, terms=terms, intercept=True, equation="")
    return recipe.with_options(start=None, bounds=None)


def _unconstrained(recipe: Recipe, state: State) -> Recipe:
    if recipe.terms is not None:
        terms = tuple(
            tuple(f.with_options(shape=None) if f.shape else f for f in product)
            for product in recipe.terms
        )
        recipe = replace(recipe, terms=terms)
    return recipe.with_options(through=None, bounds=None)
