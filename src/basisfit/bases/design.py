"""The frozen basis of a whole model: its terms side by side."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from basisfit._limits import (
    MOST_CROSS_ENTRIES,
    MOST_FUNCTIONS,
    MOST_LOCAL_FUNCTIONS,
    require_few_functions,
)
from basisfit._numerics.double_double import DoubleDouble
from basisfit._numerics.local_rows import Functionals, sparse_rows
from basisfit._numerics.threads import blocks, run_all
from basisfit._plain import storable
from basisfit._types import Floats, Integers
from basisfit.bases.constraints import Constraints
from basisfit.bases.layout import WeightLayout, too_wide_to_overlap
from basisfit.bases.term import Categories, Term
from basisfit.bases.wide import WideTerms
from basisfit.formula.variable import Variable
from basisfit.io.batch import Batch
from basisfit.rows.survey import Ranges, Survey

# 1 MB of doubles, about a core's second-level cache.
_CACHED_CELLS = 1 << 17
# Enough work, a millisecond or so, that handing it to a thread costs little beside it.
BLOCKS_PER_TASK = 8


def block_length(width: int) -> int:
    """How many rows of this many columns to work on at once, so that they stay in cache."""
    return min(max(_CACHED_CELLS // max(width, 1), 512), 32_768)


@storable("design")
@dataclass(frozen=True, eq=False)
class Design:
    """Terms whose working functions are the columns of Φ.

    Working weights always have a first entry for the constant, whether or not the model has an
    intercept, and apply to shifted columns: the model is v₀ + (φ − shift)·v₁…
    """

    terms: tuple[Term, ...]
    intercept: bool = True
    constraints: Constraints = field(default_factory=Constraints)

    def __post_init__(self) -> None:
        if self.size <= MOST_FUNCTIONS:
            return
        for place in self.wide.others if self.wide else range(len(self.terms)):
            if self.terms[place].size > MOST_FUNCTIONS and self.layout.overlaps(place) > 1:
                raise too_wide_to_overlap(self.terms[place])
        if self.wide is None:
            require_few_functions(self.size, "the model")
            return
        widest = self.terms[self.wide.places[0]].label
        others = sum(self.terms[place].size for place in self.wide.others)
        require_few_functions(self.wide.size, widest, MOST_LOCAL_FUNCTIONS)
        most = min(MOST_FUNCTIONS, MOST_CROSS_ENTRIES // self.wide.size)
        require_few_functions(others, f"beside {widest}, the other terms", most)

    @cached_property
    def size(self) -> int:
        """The number of working functions, the constant apart."""
        return sum(term.size for term in self.terms)

    @cached_property
    def slices(self) -> tuple[slice, ...]:
        """Each term's columns of Φ."""
        ends = [0, *itertools.accumulate(term.size for term in self.terms)]
        return tuple(itertools.starmap(slice, itertools.pairwise(ends)))

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """Each term's label, numbered where two are alike."""
        return distinct(term.label for term in self.terms)

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        """The inputs, in the order of their first use."""
        return tuple(dict.fromkeys(v for term in self.terms for v in term.variables))

    @cached_property
    def offsets(self) -> tuple[Variable, ...]:
        """The known parts of the curve. Rows come with them taken off their targets."""
        return tuple(variable for term in self.terms for variable in term.offsets)

    @cached_property
    def factors(self) -> tuple[Term, ...]:
        """Every term, with products taken apart."""
        return tuple(factor for term in self.terms for factor in term.factorised())

    @cached_property
    def categories(self) -> Categories:
        """The levels of each input that is a category."""
        return {v: levels for term in self.terms for v, levels in term.categories.items()}

    @cached_property
    def shown(self) -> tuple[Term, ...]:
        """The terms that the user wrote. Any other comes after them."""
        return tuple(term for term in self.terms if term.is_shown)

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        """The names that the user's formula gave to numbers."""
        return tuple(name for term in self.terms for name in term.parameters)

    @cached_property
    def searched(self) -> dict[str, float]:
        """The value of each parameter inside a term, about which the model is linearised."""
        return {name: value for term in self.terms for name, value in term.searched.items()}

    @cached_property
    def optional_columns(self) -> tuple[str, ...]:
        """The groups that only random terms read, without which a row is of the population."""
        if not any(term.is_random for term in self.terms):
            return ()
        fixed = {
            c
            for term in self.terms
            if not term.is_random
            for v in term.variables
            for c in v.columns
        }
        return tuple(v.column for v in self.categories if v.column not in fixed)

    @cached_property
    def is_constrained(self) -> bool:
        """Whether it has ``constraints``, or some term a shape."""
        given = self.constraints
        return bool(given.through or given.bounds) or any(f.shaped for f in self.factors)

    @cached_property
    def is_plain(self) -> bool:
        """Whether the functions are just columns."""
        return bool(self.terms) and all(term.is_column for term in self.terms)

    @cached_property
    def is_tabular(self) -> bool:
        """Whether any of its terms is; see `Term`."""
        return any(term.is_tabular for term in self.terms)

    @cached_property
    def is_rough(self) -> bool:
        """Whether any of its terms is; see `Term`."""
        return any(term.is_rough for term in self.terms)

    @cached_property
    def layout(self) -> WeightLayout:
        """How working weights become reported ones."""
        return WeightLayout(self.terms, self.intercept)

    @cached_property
    def wide(self) -> WideTerms | None:
        """The terms that are summarised in a band, if any is wide enough."""
        if not any(term.is_wide for term in self.terms):
            return None
        return WideTerms.choose(self.terms, self.layout)

    @cached_property
    def border(self) -> tuple[Design, Integers]:
        """The design of the terms outside the band, and which columns of [1 | Φ] it has."""
        return self.select(self.wide.others if self.wide else range(len(self.terms)))

    @cached_property
    def row_entries(self) -> int:
        """About how many numbers `functionals` holds for a row."""
        if self.wide is None:
            return 1 + self.size
        border = [4 if term.piecewise else term.size for term in self.border[0].terms]
        return 1 + 2 * self.wide.bandwidth + sum(border)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """A name for each reported weight."""
        own = [name for term in self.terms for name in term.names]
        return distinct(["Intercept"] * self.intercept + [own[j] for j in self.layout.reported])

    @cached_property
    def _runs(self) -> list[tuple[Term | list[str], slice]]:
        """The terms, with neighbouring plain columns gathered to be copied in one go."""
        runs: list[tuple[Term | list[str], slice]] = []
        pairs = zip(self.terms, self.slices, strict=True)
        for plain, group in itertools.groupby(pairs, lambda pair: pair[0].is_column):
            members = list(group)
            if plain:
                keys = [term.variables[0].key for term, _ in members]
                runs.append((keys, slice(members[0][1].start, members[-1][1].stop)))
            else:
                runs.extend(members)
        return runs

    @cached_property
    def _wide_products(self) -> list[WideTerms]:
        """The terms whose `evaluate` would hold every level's functions at every row."""
        places = (p for p, term in enumerate(self.terms) if term.is_wide and not term.piecewise)
        return [WideTerms(self.terms, (place,)) for place in places]

    def fill(self, batch: Batch, shift: Floats, out: Floats) -> None:
        """Write Φ − shift into ``out``."""
        for run, columns in self._runs:
            values = batch.matrix(run) if isinstance(run, list) else run.evaluate(batch)
            np.subtract(values.T, shift[columns, None], out=out[:, columns].T)

    def columns(self, batch: Batch) -> Floats:
        """Φ in any layout. It may be a view of the user's array: never write to it."""
        if len(self._runs) != 1:
            return self.evaluate(batch)[:, 1:]
        run = self._runs[0][0]
        values = batch.matrix(run) if isinstance(run, list) else run.evaluate(batch)
        return np.broadcast_to(values, (batch.length, self.size))  # kernels check no bounds

    def evaluate(self, batch: Batch, shift: Floats | None = None) -> Floats:
        """[1 | Φ − shift], the matrix that working weights multiply."""
        matrix = np.empty((batch.length, 1 + self.size), order="F")
        matrix[:, 0] = 1
        self.fill(batch, np.zeros(self.size) if shift is None else shift, matrix[:, 1:])
        return matrix

    def entries(self, batch: Batch, shift: Floats) -> list[tuple[Integers, Floats]]:
        """`evaluate` as a sum of parts, each its columns (shared, or by row) and its values."""
        parts: list[tuple[Integers, Floats]] = [(np.zeros(1, int), np.ones((batch.length, 1)))]
        for term, own in zip(self.terms, self.slices, strict=True):
            places, moved = np.arange(own.start, own.stop) + 1, shift[own] != 0
            if term.piecewise and term.size:
                columns, values = term.piecewise.entries(batch)
                parts.append((columns + places[0], values))
                if moved.any():
                    parts.append((places[moved], np.tile(-shift[own][moved], (batch.length, 1))))
            else:
                parts.append((places, term.evaluate(batch) - shift[own]))
        return parts

    def functionals(self, batch: Batch, shift: Floats) -> Functionals:
        """`evaluate`, as a sparse matrix where some terms are wide and have no shift."""
        if self.wide is None or np.delete(shift, self.border[1][1:] - 1).any():
            return self.evaluate(batch, shift)
        (border, places), local = self.border, self.wide.rows(batch)
        parts = border.entries(batch, shift[places[1:] - 1])
        columns = np.hstack([np.broadcast_to(places[own], values.shape) for own, values in parts])
        matrix = sparse_rows(columns, np.hstack([values for _, values in parts]), 1 + self.size)
        return matrix + local.matrix(self.wide.size) @ self.wide.functions

    def evaluate_extended(self, batch: Batch, shift: Floats) -> DoubleDouble:
        """`evaluate` in double-double."""
        ones = DoubleDouble.of(np.ones(batch.length))
        parts = [term.evaluate_extended(batch) for term in self.terms]
        return DoubleDouble.side_by_side([ones, *parts]) - np.r_[0, shift]

    def evaluate_user(self, batch: Batch) -> Floats:
        """Φ in the user's basis: one column for each reported weight."""
        parts = [np.ones((batch.length, 1)), *(term.evaluate_user(batch) for term in self.terms)]
        return np.hstack(parts)[
            :, np.r_[[0] * self.intercept, self.layout.reported + 1].astype(int)
        ]

    def derivative(self, batch: Batch, column: str) -> Floats:
        """`evaluate` differentiated by a column of the data, through any transforms of it."""
        matrix = np.zeros((batch.length, 1 + self.size))
        for term, columns in zip(self.terms, self.slices, strict=True):
            for variable in term.variables:
                if column in variable.columns:
                    by_variable = term.derivative(batch, variable)
                    chain = variable.derivative(batch, column)
                    matrix[:, 1:][:, columns] += by_variable * chain[:, None]
        return matrix

    def slope_functionals(self, batch: Batch, column: str) -> Functionals:
        """`derivative`, sparse as `functionals` is, and with NaN where it is not finite."""
        border, places = self.border
        slopes = border.derivative(batch, column)
        slopes[~np.isfinite(slopes)] = np.nan
        if self.wide is None:
            return slopes
        matrix = sparse_rows(np.broadcast_to(places, slopes.shape), slopes, 1 + self.size)
        for variable in {v for place in self.wide.places for v in self.terms[place].variables}:
            if column in variable.columns:
                chain = np.nan_to_num(variable.derivative(batch, column), True, *[np.nan] * 3)
                local = self.wide.rows(batch, variable).scaled(chain)
                matrix += local.matrix(self.wide.size) @ self.wide.functions
        return matrix

    def combine(self, batch: Batch, weights: Floats, shift: Floats, offset: Floats) -> Floats:
        """``evaluate(batch, shift) @ weights + offset``, in blocks and on threads."""
        result = np.empty((batch.length, weights.shape[1]))
        widths = [1 if term.piecewise or term.is_wide else term.size for term in self.terms]
        length = block_length(sum(widths) + weights.shape[1])
        local = {
            id(self.terms[w.places[0]]): (w, w.functions @ weights) for w in self._wide_products
        }

        def work(task: Sequence[slice]) -> None:
            for rows in task:
                block, total = batch.take(rows), result[rows]
                total[:] = weights[0]
                for run, columns in self._runs:
                    own = weights[1:][columns]
                    if isinstance(run, list):
                        total += (block.matrix(run) - shift[columns]) @ own
                    elif id(run) in local:
                        wide, by_function = local[id(run)]
                        total += wide.rows(block).matrix(wide.size) @ by_function
                        total -= shift[columns] @ own
                    else:
                        total += run.combine(block, own, shift[columns])
                total += offset

        pieces = blocks(batch.length, length)
        run_all(work, [pieces[task] for task in blocks(len(pieces), BLOCKS_PER_TASK)])
        return result

    def rounding(self, ranges: Ranges) -> Floats:
        """How far rounding alone can move each column's values."""
        parts = [term.rounding(ranges) for term in self.terms]
        return parts[0] if len(parts) == 1 else np.concatenate([[], *parts])

    def with_terms(self, terms: Iterable[Term]) -> Design:
        """The same design if these are its terms, or else a new one."""
        terms = tuple(terms)
        unchanged = all(new is old for new, old in zip(terms, self.terms, strict=True))
        return self if unchanged else replace(self, terms=terms)

    def with_factors(self, change: Callable[[Term], Term]) -> Design:
        """The design with each of its `factors` changed."""
        return self.with_terms(term.with_factors(change) for term in self.terms)

    def select(self, places: Sequence[int]) -> tuple[Design, Integers]:
        """The design of the terms at these positions, and which columns of [1 | Φ] it has."""
        columns = np.arange(1, 1 + self.size)
        kept = np.concatenate([[0], *(columns[self.slices[place]] for place in places)])
        return replace(self, terms=tuple(self.terms[place] for place in places)), kept

    def covering(self, survey: Survey) -> Design:
        """The design with polynomial ranges and levels widened for further rows."""
        return self.with_factors(lambda term: term.covering(survey.ranges, survey.levels))

    def express(self, other: Design) -> Floats:
        """E with ``other.evaluate = self.evaluate @ E``, unshifted; see `Term.express`."""
        expression = np.zeros((1 + self.size, 1 + other.size))
        expression[0, 0] = 1
        pairs = zip(self.terms, self.slices, other.terms, other.slices, strict=True)
        for own, rows, theirs, columns in pairs:
            block = np.eye(1 + own.size)[:, 1:] if theirs is own else own.express(theirs)
            expression[0, 1:][columns], expression[1:, 1:][rows, columns] = block[0], block[1:]
        return expression


def distinct(names: Iterable[str]) -> tuple[str, ...]:
    """The names, with ``#2``, ``#3`` … after any repeat."""
    seen: Counter[str] = Counter()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return tuple(numbered)
