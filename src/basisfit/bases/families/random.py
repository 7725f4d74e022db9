"""Random effects: an intercept or a slope for each level, drawn from one Gaussian."""

from __future__ import annotations

import itertools
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._numerics.local_rows import LocalRows, sparse_rows
from basisfit._plain import storable
from basisfit._types import Floats, Integers
from basisfit.bases.basis import Family
from basisfit.bases.families.categorical import CategoricalTerm
from basisfit.bases.families.linear import LinearTerm
from basisfit.bases.options import sorted_levels
from basisfit.bases.term import Categories, LocalForm, PenaltyBlock, PiecewiseTerm, Term
from basisfit.formula.variable import Variable
from basisfit.formula.writer import WeightedSum, Writer
from basisfit.io.batch import Batch, Kind
from basisfit.rows.survey import Look, Pair, Ranges, Survey, pair_name


class Random(Family):
    """A random intercept, or slope, for each level of a group: bⱼ ~ N(0, s²).

    The functions are the levels' indicators, times x for a slope, under a ridge whose λ = σ²/s² is
    chosen by REML. ``fit.group_sd`` holds s. A level that the fit has not seen, or rows without
    the column, get the population's prediction, with s² added to its variance.

    Parameters
    ----------
    group : str
        Text, or numbers to be taken as names.
    slope : str, optional
        The x of a random slope. An intercept is a term of its own, and independent of it.
    within : str, optional
        An outer group. Each pair of levels that the rows have is then a level of the term.
    missing : bool, default False
        Keeps the rows that have no group, as one more level.

    Examples
    --------
    >>> import basisfit as bf
    >>> rows = {"g": ["a", "a", "b", "b", "c", "c"], "y": [1, 3, 4, 6, 7, 9]}
    >>> fit = bf.fit("y ~ random(g)", rows)
    >>> round(fit.group_sd["random(g)"] ** 2, 4), fit.predict({"g": ["a", "new"]}).round(4)
    (8.0, array([2.3333, 5.    ]))
    """

    keyword = "random"
    takes_text = is_random = True

    def __init__(
        self, *columns: str | Variable, within: str | Variable | None = None, missing: bool = False
    ) -> None:
        if not 1 <= len(columns) <= 2:
            raise BasisfitError(
                "random: name a group, as in random(g), or a group and the x of a slope, as in "
                "random(g, x); each further slope is a term of its own"
            )
        super().__init__(*columns, *[within] * (within is not None))
        self.within = None if within is None else self.variables[-1]
        if not isinstance(missing, bool) or (missing and columns[1:]):
            raise BasisfitError("random: missing is True or False, and is not for a slope")
        self.takes_gaps = missing
        if any(group.is_computed for group in self.categories):
            raise BasisfitError(f"{self!r}: a group is a column as it is, not transformed")

    def __repr__(self) -> str:
        slope = self._slope.formula if self._slope else None
        call = _call([v.formula for v in self.categories], slope)
        return f"{call[:-1]}, missing=True)" if self.takes_gaps else call

    @property
    def categories(self) -> tuple[Variable, ...]:
        return (self.within, self.variables[0]) if self.within else self.variables[:1]

    @property
    def _slope(self) -> Variable | None:
        return self.variables[1] if len(self.variables) > len(self.categories) else None

    def bind(self, inputs: Sequence[Variable], kinds: Mapping[str, Kind]) -> list[Family]:
        bound = super().bind(inputs, kinds)
        if self._slope and self._slope.kind(kinds) is Kind.TEXT:
            group, inner = self.variables[0].formula, self._slope.formula
            raise BasisfitError(
                f"{self!r} is a slope for each level, but column {self._slope.column!r} holds "
                f"text; for a group inside another write random({inner}, within={group})"
            )
        return bound

    def freeze(self, look: Look) -> Term:
        levels = [sorted_levels(look.survey.levels[group.key]) for group in self.categories]
        groups = tuple(map(CategoricalTerm, self.categories, levels, itertools.repeat(True)))
        term = RandomTerm(groups, LinearTerm(self._slope) if self._slope else None)
        return term.with_pairs(look.pairs(term.nest)) if term.nest else term

    def freeze_as_factor(self, look: Look, factors: int) -> Term:
        raise BasisfitError(
            f"{self!r} cannot be multiplied; write random(g, x) for a slope, or "
            "random(inner, within=outer) for a group inside another"
        )


@storable("random")
@dataclass(frozen=True)
class RandomTerm(PiecewiseTerm):
    """An indicator, times any ``slope``, for each level of one group, or for ``pairs`` of two.

    A last segment, on which every function is zero, holds the levels that were never seen.
    """

    groups: tuple[CategoricalTerm, ...]
    slope: LinearTerm | None = None
    pairs: tuple[Pair, ...] = ()
    is_random = is_penalised = True

    @property
    def variables(self) -> tuple[Variable, ...]:
        return (*self.categories, *(self.slope.variables if self.slope else ()))

    @cached_property
    def size(self) -> int:
        return len(self.pairs) if self.nest else self.groups[0].size

    @property
    def nest(self) -> Pair | None:
        """The keys of the outer group and the inner, if there are two."""
        outer, *inner = (group.variable.key for group in self.groups)
        return (outer, inner[0]) if inner else None

    def with_pairs(self, names: Iterable[str]) -> RandomTerm:
        """The term for its own pairs and these, if its groups have their levels, in their order."""
        outer, inner = (group.index for group in self.groups)
        known = {(a, b) for a, b in map(json.loads, names) if a in outer and b in inner}
        pairs = sorted(known.union(self.pairs), key=lambda pair: (outer[pair[0]], inner[pair[1]]))
        return self if tuple(pairs) == self.pairs else replace(self, pairs=tuple(pairs))

    @cached_property
    def _cells(self) -> Integers:
        """Where each function lies in the flattened table of all levels; they ascend."""
        if not self.nest:
            return np.arange(self.size)
        outer, inner = (group.index for group in self.groups)
        return np.array([outer[a] * len(inner) + inner[b] for a, b in self.pairs])

    @property
    def label(self) -> str:
        return _call(
            [group.label for group in self.groups], self.slope.label if self.slope else None
        )

    @cached_property
    def levels(self) -> tuple[str, ...]:
        """The name of each function."""
        return tuple(map("/".join, self.pairs)) if self.nest else self.groups[0].levels

    @property
    def names(self) -> tuple[str, ...]:
        label = self.label
        return tuple(f"{label}[{level}]" for level in self.levels)

    @property
    def categories(self) -> Categories:
        return {group.variable: group.levels for group in self.groups}

    @cached_property
    def columns(self) -> Integers:
        return (np.arange(self.size + 1) % self.size)[:, None]

    @cached_property
    def pieces(self) -> Floats:
        pieces = np.zeros((self.size + 1, 2 if self.slope else 1, 1))
        pieces[:-1, -1] = 1
        return pieces

    def locate(self, batch: Batch) -> tuple[Integers, Floats]:
        numbers = np.zeros(batch.length, dtype=np.intp)
        for group in self.groups:
            inner = group.positions(batch) if group.variable.key in batch.loose else -1
            numbers = np.where(inner < 0, -1, numbers * group.size + inner)
        if self.nest:
            places = np.minimum(np.searchsorted(self._cells, numbers), self.size - 1)
            numbers = np.where(self._cells[places] == numbers, places, -1)
        values = self.slope.values(batch) if self.slope else np.ones(batch.length)
        return np.where(numbers < 0, self.size, numbers), values

    def evaluate(self, batch: Batch) -> Floats:
        return sparse_rows(*self.entries(batch), self.size).toarray()

    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        if variable in self.categories:
            return self.groups[list(self.categories).index(variable)].derivative(batch, variable)
        return replace(self, slope=None).evaluate(batch)

    def combine(self, batch: Batch, weights: Floats, shift: Floats) -> Floats:
        numbers, values = self.locate(batch)
        own = weights.take(numbers, axis=0, mode="clip")
        return own * (values * (numbers < self.size))[:, None] - shift @ weights

    def unseen(self, batch: Batch) -> Floats:
        numbers, values = self.locate(batch)
        return values * (numbers == self.size)

    def written(self, out: Writer) -> WeightedSum:
        shape = [group.size for group in self.groups]
        levels = [out.level(g.variable.column, g.levels, or_unknown=True) for g in self.groups]

        def table(weights: Floats) -> Floats:
            whole = np.zeros(shape)
            whole.flat[self._cells] = weights
            return np.pad(whole, (1, 0))

        if self.slope is None:
            return lambda w: w.mapped(table)(*levels)
        x = out.variable(self.slope.variable)
        return lambda w: x * w.mapped(table)(*levels)

    def penalty_blocks(self) -> list[PenaltyBlock]:
        return [PenaltyBlock(np.eye(self.size))]

    @cached_property
    def local_form(self) -> LocalForm:
        ridge = LocalRows(np.zeros(1, dtype=np.intp), np.ones((1, 1)))
        columns = np.arange(self.size)[:, None]
        return LocalForm(columns, self.slope, self.slope is None, ridge, self, self.levels)

    def rounding(self, ranges: Ranges) -> Floats:
        return np.zeros(self.size)

    def require_support(self, survey: Survey) -> None:
        name, outer = self.groups[-1].label, self.groups[0].label
        if self.groups[-1].size == 1:
            raise BasisfitError(
                f"{self.label} needs several groups, but column {name!r} holds only "
                f"{self.groups[-1].levels[0]!r}; leave the term out, or add rows of other groups"
            )
        if self.size >= survey.count:
            which = f"{name!r} within {outer!r}" if self.nest else f"column {name!r}"
            raise BasisfitError(
                f"{self.label} cannot be told from the noise, because {which} has a different "
                "level in every row; name a column whose levels repeat, or leave the term out"
            )

    def with_categories(self, categories: Categories) -> Term:
        levels = [categories.get(group.variable, group.levels) for group in self.groups]
        groups = tuple(replace(g, levels=own) for g, own in zip(self.groups, levels, strict=True))
        term = replace(self, groups=groups)
        return term.with_pairs(()) if self.nest else term

    def covering(self, ranges: Ranges, levels: Mapping[str, Collection[str]]) -> Term:
        term = super().covering(ranges, levels)
        assert isinstance(term, RandomTerm)
        return term.with_pairs(levels.get(pair_name(self.nest), ())) if self.nest else term

    def united(self, other: Term) -> Term | None:
        if not (self.nest and isinstance(other, RandomTerm)):
            return super().united(other)
        term = Term.united(replace(self, pairs=()), replace(other, pairs=()))
        pairs = map(pair_name, self.pairs + other.pairs)
        return term.with_pairs(pairs) if isinstance(term, RandomTerm) else None

    def express(self, other: Self) -> Floats:
        places = {level: place for place, level in enumerate(other.pairs or other.levels)}
        expression = np.zeros((1 + self.size, other.size))
        for row, level in enumerate(self.pairs or self.levels, start=1):
            if level in places:
                expression[row, places[level]] = 1
        return expression


def nests(terms: Iterable[Term]) -> list[Pair]:
    """The nested groups, whose pairs a `Survey` of further rows must list."""
    return [term.nest for term in terms if isinstance(term, RandomTerm) and term.nest]


def _call(groups: Sequence[str], slope: str | None) -> str:
    within = [f"within={outer}" for outer in groups[:-1]]
    return f"random({', '.join([groups[-1], *filter(None, [slope]), *within])})"
