"""What ``by=`` makes of a curve: one for each level of a group, or one that multiplies a number."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from basisfit._errors import BasisfitError, Note
from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.bases.families.categorical import Categorical
from basisfit.bases.product import ProductTerm, kronecker
from basisfit.bases.term import LocalForm, PenaltyBlock, Term
from basisfit.formula.variable import Variable
from basisfit.formula.writer import WeightedSum, Writer
from basisfit.io.batch import Batch, Labels
from basisfit.rows.rows import Rows
from basisfit.rows.survey import Look, Ranges

# The size is chosen on this many levels. Each costs a search, and the largest show the most detail.
_LEVELS_SIZED = 8
# A judgement: a column of at most this many whole numbers may well be the codes of groups.
_FEW_CODES = 12


def crossed(curve: Term, by: Variable, look: Look) -> Term:
    """The term for a curve ``by`` a category or a number."""
    if by.key in look.survey.levels:
        _require_groups(_label(curve, by.label), by, look)
        return LevelCurves((Categorical(by).freeze(look), curve))
    if curve.shaped:
        raise BasisfitError(
            f"{curve.label} cannot keep its shape when it multiplies the number {by.label}; drop "
            f"shape=, or write by=cat({by.formula}) for a curve at each of its values"
        )
    values = look.distinct_points([by])[:, 0]
    if 1 < len(values) <= _FEW_CODES and not (values % 1).any() and not by.is_computed:
        message = (
            f"{by.label!r} holds numbers, so it multiplies one curve; if they name groups, write "
            f"by=cat({by.formula}) for a curve in each"
        )
        look.notes.append(Note("by-number", message))
    return ScaledCurve(curve, by)


def _require_groups(label: str, by: Variable, look: Look) -> None:
    levels = look.survey.levels[by.key]
    if len(levels) == 1 and look.dataset.repeatable:  # a stream may bring more
        raise BasisfitError(
            f"{label} needs several groups, but column {by.label!r} holds only {min(levels)!r}; "
            "leave by= out, or add rows of other groups"
        )
    if len(levels) >= look.survey.count:
        raise BasisfitError(
            f"{label} has no rows for its curves, because column {by.label!r} has a different "
            "level in every row; name a column whose levels repeat"
        )


def curve_rows(by: Variable, rows: Rows) -> list[Rows]:
    """Rows to which one plain curve can be fitted, so as to choose the size of them all."""
    column = rows.batch[by.key]
    if isinstance(column, Labels):
        counts = np.bincount(column.codes)
        largest = np.argsort(-counts, kind="stable")[: min(_LEVELS_SIZED, np.count_nonzero(counts))]
        return [rows.take(np.flatnonzero(column.codes == code)) for code in largest]
    if not column.any():
        return [rows]
    # Σ (t − z·f)² = Σ z² (t/z − f)², to which a row with z all but 0 adds nothing.
    kept = np.flatnonzero(np.abs(column) > 1e-6 * np.abs(column).max())
    rows, z = rows.take(kept), column[kept]
    return [replace(rows, targets=rows.targets / z[:, None]).reweighted(z**2)]


@storable("level-curves")
@dataclass(frozen=True, eq=False)
class LevelCurves(ProductTerm):
    """The product of a category and a curve, in which each level's curve has a λ of its own."""

    @property
    def by(self) -> Variable:  # type: ignore[override]
        return self.factors[0].variables[0]

    @property
    def label(self) -> str:
        return _label(self.factors[1], self.by.label)

    @property
    def size_option(self) -> str:
        return self.factors[1].size_option

    def penalty_blocks(self) -> list[PenaltyBlock]:
        group, curve = self.factors
        (levels,) = group.categories.values()
        return [
            PenaltyBlock(kronecker([row[None], own.root]), level)
            for own in curve.penalty_blocks()
            for row, level in zip(group.metric(), levels, strict=True)
        ]

    @cached_property
    def local_form(self) -> LocalForm | None:
        form = ProductTerm(self.factors).local_form
        return form and replace(form, lam_by_level=True)


@storable("scaled-curve")
@dataclass(frozen=True, eq=False)
class ScaledCurve(Term):
    """z · φⱼ(x): the curve is the slope in z, which varies along x."""

    curve: Term
    by: Variable = field()

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(dict.fromkeys([*self.curve.variables, self.by]))

    @property
    def size(self) -> int:
        return self.curve.size

    @property
    def label(self) -> str:
        return _label(self.curve, self.by.label)

    @property
    def size_option(self) -> str:
        return self.curve.size_option

    @property
    def periods(self) -> Mapping[Variable, float]:
        periods = self.curve.periods.items()
        return {v: period for v, period in periods if {*v.columns}.isdisjoint(self.by.columns)}

    @property
    def domains(self) -> Mapping[Variable, tuple[float, float]]:
        return self.curve.domains

    def breakpoints(self, variable: Variable, ends: Batch) -> Floats:
        is_own = variable in self.curve.variables
        return self.curve.breakpoints(variable, ends) if is_own else np.zeros(0)

    def evaluate(self, batch: Batch) -> Floats:
        return self._times_by(batch, self.curve.evaluate(batch))

    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        slopes = self.curve.evaluate(batch) * (variable == self.by)
        if variable in self.curve.variables:
            slopes += self._times_by(batch, self.curve.derivative(batch, variable))
        return slopes

    def combine(self, batch: Batch, weights: Floats, shift: Floats) -> Floats:
        curve = self.curve.combine(batch, weights, 0 * shift)
        return self._times_by(batch, curve) - shift @ weights

    def written(self, out: Writer) -> WeightedSum:
        z, curve = out.variable(self.by), self.curve.written(out)
        return lambda w: z * curve(w)

    def penalty_blocks(self) -> list[PenaltyBlock]:
        return self.curve.penalty_blocks()

    def rounding(self, ranges: Ranges) -> Floats:
        return self.curve.rounding(ranges) * np.abs(ranges[self.by.key]).max()

    def _times_by(self, batch: Batch, values: Floats) -> Floats:
        return values * np.asarray(batch[self.by.key])[:, None]


def _label(curve: Term, by: str) -> str:
    return f"{curve.keyword}({curve.arguments}, by={by})"
