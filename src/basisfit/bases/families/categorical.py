"""Indicators of a column's levels."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Self

import numpy as np

from basisfit._errors import BasisfitError, listing
from basisfit._limits import MOST_FUNCTIONS
from basisfit._plain import storable
from basisfit._types import Floats, Integers
from basisfit.bases.basis import Family
from basisfit.bases.options import sorted_levels
from basisfit.bases.term import Categories, Identity, LocalForm, OneInputTerm, PiecewiseTerm, Term
from basisfit.formula.variable import Variable
from basisfit.formula.writer import WeightedSum, Writer
from basisfit.io.batch import Batch, Labels
from basisfit.io.labels import number_text
from basisfit.rows.survey import Look, Survey


class Categorical(Family):
    """An indicator for each level: φⱼ(x) = 1 where x is level j, and 0 elsewhere.

    Levels are sorted. Beside an intercept the reference, by default the first, has no weight, so
    each weight is a difference from it.

    Parameters
    ----------
    *columns : str
        Text, or numbers to be taken as names. With none, every input.
    reference : str or number, optional
        The level that has no weight, here and wherever else the model uses the column.

    Examples
    --------
    >>> import basisfit as bf
    >>> fit = bf.fit(bf.Categorical("g"), {"g": ["a", "a", "b"], "y": [1, 3, 7]}, "y")
    >>> fit.names, fit.coef
    (('Intercept', 'g[b]'), array([2., 5.]))
    """

    keyword = "cat"
    one_column_at_a_time = True
    takes_text = True
    follows_rows = True

    def __init__(self, *columns: str | Variable, reference: str | float | None = None) -> None:
        super().__init__(*columns)
        if not isinstance(reference, str | Real | np.bool_ | None):
            raise BasisfitError(
                f"cat: reference must be one level, as in reference='b', not {reference!r}"
            )
        self.reference = reference if isinstance(reference, str | None) else number_text(reference)
        if any(variable.is_computed for variable in self.variables):
            raise BasisfitError(f"{self!r}: a category takes a column as it is, not transformed")

    @property
    def categories(self) -> tuple[Variable, ...]:
        return self.variables

    def freeze(self, look: Look) -> Term:
        variable = self.variables[0]
        levels = sorted_levels(look.survey.levels[variable.key])
        if self.reference not in (None, *levels):
            raise BasisfitError(
                f"{self!r}: no row that is fitted has that level; choose one of {listing(levels)}"
            )
        term = CategoricalTerm(variable, levels, reference=self.reference)
        return term.with_categories({})


@storable("categorical")
@dataclass(frozen=True)
class CategoricalTerm(OneInputTerm, PiecewiseTerm):
    """Indicators of ``levels``; the first has one only if ``every_level`` is set.

    A ``reference`` stays first, whatever levels come later.
    """

    variable: Variable
    levels: tuple[str, ...]
    every_level: bool = False
    reference: str | None = None

    @property
    def sums_to_one(self) -> bool:  # type: ignore[override]
        return self.every_level

    @property
    def indicated(self) -> tuple[str, ...]:
        """The levels that have a function."""
        return self.levels if self.every_level else self.levels[1:]

    @property
    def size(self) -> int:
        return len(self.indicated)

    @property
    def label(self) -> str:
        return self.variable.label

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"{self.label}[{level}]" for level in self.indicated)

    @property
    def identities(self) -> list[Identity]:
        return [frozenset({((self.variable, level), 1)}) for level in self.indicated]

    @property
    def categories(self) -> Categories:
        return {self.variable: self.levels}

    @cached_property
    def index(self) -> dict[str, int]:
        """The position of each level."""
        return {level: place for place, level in enumerate(self.levels)}

    def positions(self, batch: Batch) -> Integers:
        """Each row's position in ``levels``, or −1 for a level that is not among them."""
        column = batch.loose.get(self.variable.key)
        if not isinstance(column, Labels):
            raise BasisfitError(f"the model needs column {self.label!r} here; add it to the rows")
        # Every block of a batch has the same levels, which may be many more than its rows.
        levels, recode = vars(self).get("_last_recoding", (None, None))
        if levels is not column.levels:
            found = map(self.index.get, column.levels, itertools.repeat(-1))
            recode = np.fromiter(found, np.int32, len(column.levels))
            vars(self)["_last_recoding"] = column.levels, recode
        return recode[column.codes]

    def level_numbers(self, batch: Batch) -> Integers:
        """`positions`, where a level that is not known is an error."""
        numbers = self.positions(batch)
        if len(numbers) and numbers.min() < 0:
            column = batch[self.variable.key]
            assert isinstance(column, Labels)
            raise BasisfitError(
                f"column {self.label!r} holds {column.levels[column.codes[numbers.argmin()]]!r}, "
                f"which the model has not seen; its levels are {listing(self.levels)}"
            )
        return numbers

    @cached_property
    def columns(self) -> Integers:
        return np.maximum(np.arange(len(self.levels)) - (not self.every_level), 0)[:, None]

    @cached_property
    def pieces(self) -> Floats:
        return (np.arange(len(self.levels)) >= (not self.every_level)).astype(float)[:, None, None]

    def locate(self, batch: Batch) -> tuple[Integers, Floats]:
        return self.level_numbers(batch), np.zeros(batch.length)

    def evaluate(self, batch: Batch) -> Floats:
        indicators = np.zeros((len(self.levels), batch.length))
        indicators[self.level_numbers(batch), np.arange(batch.length)] = 1
        return indicators[len(self.levels) - self.size :].T

    def combine(self, batch: Batch, weights: Floats, shift: Floats) -> Floats:
        table = np.zeros((len(self.levels), weights.shape[1]))
        table[len(self.levels) - self.size :] = weights
        return (table - shift @ weights)[self.level_numbers(batch)]

    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        raise BasisfitError(f"{self.label!r} is a category and has no derivative; name a number")

    def written(self, out: Writer) -> WeightedSum:
        level, reference = out.level(self.variable.column, self.levels), int(not self.every_level)
        return lambda w: w.mapped(lambda table: np.insert(table, [0] * reference, 0, axis=0))(level)

    @cached_property
    def local_form(self) -> LocalForm:
        columns = np.arange(self.size - len(self.levels), self.size)[:, None]
        reference = None if self.every_level else 0
        return LocalForm(columns, None, True, None, self, self.levels, reference)

    def require_support(self, survey: Survey) -> None:
        if len(self.levels) >= survey.count > MOST_FUNCTIONS:
            raise BasisfitError(
                f"column {self.label!r} has a different value in each of its {len(self.levels):,} "
                "rows, so it is an identifier and no category; leave it out of the model"
            )

    def metric(self) -> Floats:
        # Charge each level's own curve, not its difference from the reference.
        per_level = np.eye(len(self.levels))
        if not self.every_level:
            per_level[:, 0] = 1
        return per_level

    def with_constant(self) -> Term:
        return replace(self, every_level=True)

    def with_categories(self, categories: Categories) -> Term:
        levels = categories.get(self.variable, self.levels)
        if self.reference in levels:
            levels = tuple(sorted(levels, key=lambda level: level != self.reference))
        return replace(self, levels=levels)

    def express(self, other: Self) -> Floats:
        rows = {level: row for row, level in enumerate(self.indicated, start=1)}
        expression = np.zeros((self.size + 1, other.size))
        for column, level in enumerate(other.indicated):
            if level in rows:
                expression[rows[level], column] = 1
            elif level == self.levels[0]:  # the former reference: one less all the others
                expression[:, column] = -1
                expression[0, column] = 1
        return expression


def with_shared_references(terms: Sequence[Term]) -> list[Term]:
    """Give a reference to every use of its column, so that a product repeats the same functions."""
    chosen: dict[Variable, str] = {}
    for factor in (factor for term in terms for factor in term.factorised()):
        if not isinstance(factor, CategoricalTerm) or factor.reference is None:
            continue
        if chosen.setdefault(factor.variable, factor.reference) != factor.reference:
            raise BasisfitError(f"column {factor.label!r} is given two references; keep one")

    def shared(factor: Term) -> Term:
        if isinstance(factor, CategoricalTerm) and factor.variable in chosen:
            return replace(factor, reference=chosen[factor.variable]).with_categories({})
        return factor

    return [term.with_factors(shared) for term in terms] if chosen else list(terms)
