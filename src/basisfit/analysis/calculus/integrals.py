"""The area under the curve, or under one term, along a column."""

from collections.abc import Iterator
from operator import methodcaller

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._numerics.threads import blocks
from basisfit._types import EPSILON, Floats, Integers
from basisfit.analysis.calculus.line import Line, held_rows, moved, moving_column, variables_of
from basisfit.analysis.calculus.parts import Part, distribution, require_one_curve
from basisfit.analysis.calculus.quadrature import Integrand
from basisfit.bases.design import block_length
from basisfit.bases.families.linear import LinearTerm
from basisfit.bases.term import Term
from basisfit.formula.variable import Variable
from basisfit.io.batch import Batch, Kind, Labels
from basisfit.io.dates import array_to_days, to_days
from basisfit.model.predictive import Predictive
from basisfit.model.state import State
from basisfit.rows.computed import columns_of

# 32 MB: the most that the rows of a block may take, however many functions there are.
_MOST_CELLS = 1 << 22


def integral(
    state: State, lower: object, upper: object, column: str | None, at: object, term: str | None
) -> Predictive:
    """∫ from ``lower`` to ``upper``, for each row of the limits and of ``at``."""
    require_one_curve(state, "integrate")
    part = Part.named(state, term)
    column = moving_column(state.schema, part.design, column)
    variables, kind = variables_of(part.design, column), state.schema.kinds[column]
    held, places = held_rows(state.schema, part.design, column, at)
    a, b = _limits("lower", lower, kind), _limits("upper", upper, kind)
    try:
        a, b, places = np.broadcast_arrays(a, b, places)
    except ValueError:
        raise BasisfitError(
            f"lower, upper and at have {len(a)}, {len(b)} and {len(places)} rows; "
            "give each of them one row, or the same number"
        ) from None
    means, leverage = np.full((2, len(a), state.summary.outputs), np.nan)
    outside = np.zeros(len(a), dtype=bool)
    usable = np.flatnonzero(~np.isnan(a) & ~np.isnan(b) & (places >= 0))
    for block in blocks(
        len(usable), min(block_length(len(part.places)), 1 + _MOST_CELLS // len(part.places))
    ):
        rows = usable[block]
        low, high = np.minimum(a[rows], b[rows]), np.maximum(a[rows], b[rows])
        others, length = held.take(places[rows]), (b[rows] - a[rows])[:, None]
        ends = [moved(others, column, limit[rows], variables) for limit in (a, b)]
        for name, end in zip(("lower", "upper"), ends, strict=True):
            _require_defined(name, column, end, variables)
        areas = _areas(part, column, others, low, high)
        # Averages are on the scale of a row, for which "undetermined" is defined.
        averages = np.divide(areas, np.abs(length), out=np.zeros_like(areas), where=length != 0)
        mean, variance, undetermined = part.moments(averages)
        variance = variance + state.unspanned(part.design.terms, methodcaller("mean", *ends))
        means[rows], leverage[rows] = (mean + part.offset) * length, variance * length**2
        for variable in part.design.offsets:
            known = _term_areas(LinearTerm(variable), column, others, low, high, *np.zeros((2, 1)))
            means[rows] += known * np.sign(length)
        outside[rows] = undetermined | part.outside(ends[0]) | part.outside(ends[1])
    return distribution(state, means, leverage, outside, f"integral of {{}} along {column}")


def _areas(part: Part, column: str, others: Batch, low: Floats, high: Floats) -> Floats:
    """The integral of `Part.evaluate`."""
    design, summary = part.design, part.state.summary
    typical = np.sqrt(summary.sums_of_squares(centred=False) / summary.total_weight)
    rounding = (
        design.rounding(part.state.digest.ranges) + 8 * EPSILON * typical[part.places[1:] - 1]
    )
    areas = np.empty((len(low), 1 + design.size))
    areas[:, 0] = part.constant * (high - low)
    for term, columns in zip(design.terms, design.slices, strict=True):
        shift, grain = part.shift[columns], rounding[columns]
        areas[:, 1:][:, columns] = _term_areas(term, column, others, low, high, shift, grain)
    return areas


def _term_areas(
    term: Term,
    column: str,
    others: Batch,
    low: Floats,
    high: Floats,
    shift: Floats,
    rounding: Floats,
) -> Floats:
    moving = tuple(v for v in term.variables + term.computed if column in v.columns)
    if not moving:
        return (term.evaluate(others) - shift) * (high - low)[:, None]
    areas = np.empty((len(low), term.size))
    for rows in _alike(term, column, others) if term.size else ():
        line = Line(column, moving, others.take(rows[:1]))
        areas[rows] = Integrand(term, line, shift, rounding).between(low[rows], high[rows])
    return areas


def _alike(term: Term, column: str, others: Batch) -> Iterator[Integers]:
    """Groups of rows that agree in the term's other inputs."""
    given = {*others.loose, *others.places} - {column}  # a random term's group may be absent
    columns = [others[name] for name in columns_of(term.variables) if name in given]
    values = [c.codes if isinstance(c, Labels) else c for c in columns] or [np.zeros(others.length)]
    groups = np.unique(np.column_stack(values), axis=0, return_inverse=True)[1].ravel()
    order = np.argsort(groups, kind="stable")
    yield from np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


def _require_defined(limit: str, column: str, rows: Batch, variables: tuple[Variable, ...]) -> None:
    for variable in variables:
        if (bad := ~np.isfinite(np.asarray(rows[variable.key]))).any():
            cells = {name: np.asarray(rows[name])[bad][0] for name in variable.columns}
            _, needs = variable.fault(cells)
            raise BasisfitError(f"{limit} cannot be {cells[column]:g}, as {needs}")


def _limits(name: str, given: object, kind: Kind) -> Floats:
    """One limit or many, as numbers; NaN where one is missing."""
    wanted = "date" if kind is Kind.DATE else "number"
    refusal = BasisfitError(f"{name} must be a finite {wanted}, or a list of them")
    try:
        mixed = isinstance(given, list | tuple)
        values = np.atleast_1d(np.asarray(given, dtype=object if mixed else None))
        if given is None or values.ndim > 1 or values.dtype.kind in "cm":
            raise refusal
        if values.dtype.kind == "M":
            if kind is not Kind.DATE:
                raise refusal
            values = array_to_days(values)
        elif values.dtype.kind in "OU":
            read = to_days if kind is Kind.DATE else float
            values = np.array([np.nan if v is None else read(v) for v in values.tolist()])
        limits = values.astype(float)
    except BasisfitError:
        raise
    except (TypeError, ValueError, OverflowError):
        raise refusal from None
    if (np.abs(limits) > 1e150).any():
        raise refusal
    return limits
