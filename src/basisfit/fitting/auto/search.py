"""From a request that holds `auto()` to one of ordinary terms, chosen on a sample of the rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from basisfit._errors import BasisfitError, Note
from basisfit.bases.basis import Basis, Family
from basisfit.bases.families.auto import Auto
from basisfit.bases.families.axes import gaps_in
from basisfit.bases.families.linear import Constant
from basisfit.bases.families.season import Season
from basisfit.bases.families.trend import Trend
from basisfit.bases.freezing import Plan, freeze_term
from basisfit.fitting.auto.columns import (
    about_columns,
    about_target,
    explaining_refusals,
    identifiers,
    is_constant,
    leaks,
)
from basisfit.fitting.auto.effects import CLEAR_GAIN, main_effects
from basisfit.fitting.auto.pairs import interactions
from basisfit.fitting.auto.widths import gaussian_block
from basisfit.fitting.method import Method
from basisfit.fitting.request import Request, formula_text
from basisfit.fitting.sizing.ladder import as_sampled
from basisfit.formula.variable import Variable
from basisfit.rows.computed import columns_of
from basisfit.rows.dataset import dataset_for
from basisfit.rows.source import Source
from basisfit.rows.survey import Look, survey
from basisfit.solvers.penalties import Smooth

# Where several dates have a trend, each has this many intervals; a limit on cost.
_SHARED_INTERVALS = 32
# A trend and seasons have dozens of functions. With fewer rows to each date, it gets a curve.
_ROWS_PER_DATE = 60
# The columns that may act together, those with a term first: with fewer rows to each, their widths
# would fit the noise, and more than so many cost too much.
_ROWS_PER_JOINT, _MOST_JOINT = 10, 64


def with_found_terms(request: Request, source: Source, method: Method) -> Request:
    """The request that the formula of the chosen terms would have made."""
    auto, place = _only_auto(request, method)
    given = request.plan[:place] + request.plan[place + 1 :]
    taken = columns_of(v for factors in given for family in factors for v in family.variables)
    columns = [v for v in auto.variables if auto.is_named(v) or v.column not in taken]
    tell = source.stage or (lambda text: None)

    tell("drawing a sample")
    with explaining_refusals([column for column in columns if not auto.is_named(column)]):
        identifying = identifiers(columns, dataset_for(source, request.schema.roles))
        columns = [column for column in columns if column not in identifying]
        schema = request.with_plan([*given, (auto.on(columns),)]).schema
        dataset = dataset_for(source, schema.roles)
        look = as_sampled(Look(survey(dataset), schema.kinds, dataset).resampled_by_value())
    constant = [column for column in columns if is_constant(column, look)]
    columns = [column for column in columns if column not in constant]

    found, notes = _chosen(auto.on(columns), given, schema.targets[0], look, tell)
    tell("fitting all the rows")
    planned = [*given[:place], *((family,) for family in found), *given[place:]]
    notes = [*about_columns(identifying, constant), *about_target(schema.targets[0], look), *notes]
    return _restated(request.with_plan(planned), notes)


def _chosen(
    auto: Auto, given: Plan, target: Variable, look: Look, tell: Callable[[str], None]
) -> tuple[list[Family], list[Note]]:
    tell("choosing curves")
    dates = [v for v in auto.variables if look.is_date(v) and not gaps_in(v, look).any()]
    dates *= len(look.sample) >= _ROWS_PER_DATE * len(dates)
    columns = [column for column in auto.variables if column not in dates]
    size = _SHARED_INTERVALS if dates[1:] else None
    timed = [family for date in dates for family in (Trend(date, size=size), Season(date))]
    terms = [freeze_term(factors, look) for factors in [*((one,) for one in timed), *given]]
    effects, left = main_effects(terms, columns, look)
    found: list[Family] = [
        one for one, gain in zip(timed, left.strengths, strict=False) if gain > CLEAR_GAIN
    ]
    found += effects.values()
    notes = list(leaks(list(effects), target, left, look))
    room = int(min(left.count / _ROWS_PER_JOINT, _MOST_JOINT))
    # Where most columns cannot join, those without a term would do so only for coming first.
    idle = [column for column in columns if column not in effects] * (len(columns) <= 2 * room)
    joint = [*effects, *idle][:room] * (not left.is_exact)
    columns, after_pairs = [column for column in columns if column in joint], left
    if auto.pairs:
        tell("choosing pairs")
        pairs, after_pairs = interactions(columns, left, look)
        found += pairs
    if auto.gaussian:
        tell("choosing the Gaussians' widths")
        found += filter(None, [gaussian_block(columns, left, after_pairs, look)])
    if not found:
        message = f"auto() found no column that predicts {target.label} better than chance would"
        notes.append(Note("nothing-found", message))
    return found, notes


def _only_auto(request: Request, method: Method) -> tuple[Auto, int]:
    """The term to replace and its place in the plan, if the request is one that can be met."""
    (auto, place), *others = (
        (family, place)
        for place, factors in enumerate(request.plan)
        for family in factors
        if isinstance(family, Auto)
    )
    if others or request.plan[place][1:]:
        raise BasisfitError("auto() finds its own products; write it once, as a term of its own")
    if request.schema.targets[1:]:
        raise BasisfitError("auto() is for one output; give a list of formulas, one for each")
    if request.searched:
        raise BasisfitError(
            "auto() cannot stand beside a parameter that is searched for; write in its value"
        )
    if not (method.penalty == "auto" or isinstance(method.penalty, Smooth)):
        raise BasisfitError("auto() shrinks each of its terms by evidence; leave the penalty out")
    return auto, place


def _restated(request: Request, notes: Sequence[Note]) -> Request:
    """With the text of its plan for a formula, and no trace of the columns that it passed over."""
    schema = request.schema
    used = columns_of(schema.inputs + schema.targets)
    schema = replace(
        schema,
        formula=formula_text(
            schema.targets, Basis(request.plan or [(Constant(),)]), request.intercept
        ),
        kinds={name: kind for name, kind in schema.kinds.items() if name in used},
    )
    return replace(request, schema=schema, notes=(*request.notes, *notes))
