"""Freeze a basis on a learner's first rows, which may be just one."""

import copy

import numpy as np

from basisfit._errors import BasisfitError, Note
from basisfit.bases.basis import Family
from basisfit.bases.categorical import Categorical
from basisfit.bases.centred import CentredFamily
from basisfit.bases.design import Design
from basisfit.bases.fourier import Fourier
from basisfit.bases.freezing import Plan, freeze
from basisfit.bases.function import Function
from basisfit.bases.linear import Constant
from basisfit.bases.polynomial import Polynomial
from basisfit.bases.spline import Spline
from basisfit.data.dataset import Dataset
from basisfit.data.rows import Chunk
from basisfit.data.survey import Look, survey
from basisfit.fitting.request import Request

# Nothing smooths an online learner, and it cannot wait for the rows to choose a size.
_SIZE, _SIZE_IN_A_PRODUCT = 10, 5


def needs_rows(request: Request) -> bool:
    """Whether some term takes its layout from the first rows."""
    return any(_needs_rows(family) for factors in _sized(request.plan) for family in factors)


def first_row(chunk: Chunk) -> Chunk:
    """The first row alone, on which a basis freezes alike however the rows are cut into calls."""
    row = chunk.rows.take(slice(1))
    values = {key: float(np.asarray(row.batch[key])[0]) for key in chunk.ranges}
    return Chunk(row, 1, ranges={key: (value, value) for key, value in values.items()})


def first_design(request: Request, dataset: Dataset) -> tuple[Design, tuple[Note, ...]]:
    """The design laid out on these rows, and any notes about it."""
    look, plan = Look(survey(dataset), request.schema.kinds, dataset), _sized(request.plan)
    for family in (family for factors in plan for family in factors if _needs_rows(family)):
        _require_enough_rows(family, look)
    return freeze(plan, look, request.intercept), tuple(look.notes)


def _sized(plan: Plan) -> Plan:
    return [tuple(_with_size(family, len(factors) > 1) for family in factors) for factors in plan]


def _with_size(family: Family, in_product: bool) -> Family:
    if isinstance(family, Polynomial) and family.degree == "auto":
        raise BasisfitError(f"{family!r}: an online learner cannot compare degrees; give one")
    if not isinstance(family, Spline | CentredFamily) or family.size is not None:
        return family
    is_spline = isinstance(family, Spline)
    if isinstance(getattr(family, "knots" if is_spline else "centers"), tuple):
        return family
    sized = copy.copy(family)
    sized.size = max(_SIZE_IN_A_PRODUCT if in_product else _SIZE, getattr(family, "degree", 0) + 1)
    return sized


def _needs_rows(family: Family) -> bool:
    follows_rows = isinstance(family, Constant | Polynomial | Categorical | Function)
    return not (follows_rows or family.is_specified)


def _require_enough_rows(family: Family, look: Look) -> None:
    found = len(look.distinct_points(family.variables))
    needed = max(getattr(family, "size", None) or 0, 3) + 1
    if found >= needed:
        return
    batch = f"start the learner on a batch of {needed} or more different rows that cover the range"
    remedy = batch
    if isinstance(family, Fourier):
        remedy = f"give period=, or {batch}"
    elif isinstance(family, Spline | CentredFamily):
        knots = " and uniform knots" * (getattr(family, "knots", None) == "quantile")
        remedy = f"give domain=(low, high){knots}, or {batch}"
    raise BasisfitError(
        f"{family!r} cannot be laid out on {found} row{'s' * (found > 1)}, as the range of the "
        f"rows to come is unknown; {remedy}"
    )
