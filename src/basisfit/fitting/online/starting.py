"""Freeze a basis on a learner's first rows, which may be just one."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Floats
from basisfit.bases.basis import Family
from basisfit.bases.freezing import Plan, freeze
from basisfit.fitting.online.arguments import complete_chunks
from basisfit.fitting.online.descent import Descent
from basisfit.fitting.online.progress import Progress
from basisfit.fitting.online.recursion import Recursion
from basisfit.fitting.online.rules import RLS, Rule
from basisfit.fitting.request import Request
from basisfit.rows.dataset import Dataset, SourceDataset
from basisfit.rows.rows import Chunk
from basisfit.rows.survey import Look, survey

# Nothing smooths an online learner, and it cannot wait for the rows to choose a size.
_SIZE, _SIZE_IN_A_PRODUCT = 10, 5


def begin(
    request: Request, dataset: SourceDataset, rule: Rule, coef: Floats | None
) -> tuple[Progress | None, Iterable[Chunk] | None]:
    """A learner that is ready for these rows, if there are any.

    Rows that can be read only once are handed back too.
    """
    plan, once = _sized(request.plan), not dataset.repeatable
    families = [family for factors in plan for family in factors]
    # Given weights are in the order of a batch fit, which has seen every level.
    in_order = coef is not None and any(family.categories for family in families)
    chunks = complete_chunks(dataset, None if once else 1)
    if (first := next(chunks, None)) is None:
        return None, None
    row = _first_row(first)
    seen = Dataset([row])  # so the basis is the same however the rows are cut
    if in_order or any(map(_needs_rows, families)):
        seen = Dataset([first]) if once else dataset
    look = Look(survey(seen), request.schema.kinds, seen)
    for family in filter(_needs_rows, families):
        _require_enough_rows(family, look)
    design, outputs = freeze(plan, look, request.intercept), len(request.schema.targets)
    if design.is_constrained:
        raise BasisfitError(
            "a learner moves its weights row by row, and cannot keep a shape; drop shape=, or use "
            "fit and update"
        )
    memory = (
        Recursion.begin(rule, design, outputs)
        if isinstance(rule, RLS)
        else Descent.begin(rule, design, outputs, coef)
    )
    progress = Progress(request.schema, memory, tuple(look.notes), row.ranges)
    return progress, chain([first], chunks) if once else None


def _first_row(chunk: Chunk) -> Chunk:
    row = chunk.rows.take(slice(1))
    values = {key: float(np.asarray(row.batch[key])[0]) for key in chunk.ranges}
    return Chunk(row, 1, ranges={key: (value, value) for key, value in values.items()})


def _sized(plan: Plan) -> Plan:
    return [tuple(_with_size(family, len(factors) > 1) for family in factors) for factors in plan]


def _with_size(family: Family, in_product: bool) -> Family:
    if family.is_random:
        raise BasisfitError(
            f"{family!r}: an online learner cannot estimate a variance between groups; use cat(), "
            "or fit and update"
        )
    if family.adaptive or family.forecasts:
        raise BasisfitError(f"{family!r}: an online learner has one λ; use fit and update")
    if family.chooses_degree:
        raise BasisfitError(f"{family!r}: an online learner cannot compare degrees; give one")
    return family.with_default_size(_SIZE_IN_A_PRODUCT if in_product else _SIZE)


def _needs_rows(family: Family) -> bool:
    return not (family.follows_rows or family.is_specified)


def _require_enough_rows(family: Family, look: Look) -> None:
    found = len(look.distinct_points(family.variables))
    needed = max(getattr(family, "size", None) or 0, 3) + 1
    if found >= needed:
        return
    remedy = f"start the learner on a batch of {needed} or more different rows that cover the range"
    if family.how_to_specify:
        remedy = f"give {family.how_to_specify}, or {remedy}"
    raise BasisfitError(
        f"{family!r} cannot be laid out on {found} row{'s' * (found > 1)}, as the range of the "
        f"rows to come is unknown; {remedy}"
    )
