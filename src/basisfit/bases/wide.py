"""The widest local terms of a model, which the band of a bordered summary holds.

Their *local functions* are one run for each level, a reference level included, so that a row
meets only a few neighbouring ones. They span what the terms' working functions do, give or take
the constant.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from basisfit._numerics.local_rows import LocalRows
from basisfit._types import Floats, Integers
from basisfit.bases.layout import WeightLayout
from basisfit.bases.term import LocalForm, Term
from basisfit.formula.variable import Variable
from basisfit.io.batch import Batch

# A row costs the square of its bandwidth in NumPy, which past this BLAS would do as quickly.
_WIDEST_WINDOW = 64
# Each is a dense column as long as the term, and undoing this many takes a second or two.
_MOST_OVERLAPS = 500


@dataclass(frozen=True, eq=False)
class LocalPenalty:
    """λ‖rows · (local weights)‖², for the term at ``place``. The rows are independent."""

    rows: LocalRows
    place: int
    margin: str = ""


@dataclass(frozen=True, eq=False)
class WideTerms:
    """The terms at ``places``: one, or the random terms of one group, with their runs joined."""

    terms: tuple[Term, ...]
    places: tuple[int, ...]

    @staticmethod
    def choose(terms: tuple[Term, ...], layout: WeightLayout) -> WideTerms | None:
        """The widest that are wide enough to gain by it, and share little with any other term."""
        groupings: dict[object, list[int]] = {}
        for place, term in enumerate(terms):
            form = term.local_form if term.is_wide else None
            # An overlap is undone only after the solution.
            is_apart = layout.overlaps(place) <= _MOST_OVERLAPS and layout.overlaps_freely(place)
            if form and is_apart and _bandwidth(form) <= _WIDEST_WINDOW:
                key = tuple(term.categories) if term.is_random else place
                groupings.setdefault(key, []).append(place)
        candidates = [WideTerms(terms, tuple(places)) for places in groupings.values()]
        return max(candidates, key=lambda candidate: candidate.size, default=None)

    @cached_property
    def forms(self) -> list[LocalForm]:
        """Each term's part of a run."""
        return [form for place in self.places if (form := self.terms[place].local_form)]

    @property
    def others(self) -> list[int]:
        """The positions of the terms in the border."""
        return [place for place in range(len(self.terms)) if place not in self.places]

    @property
    def levels(self) -> tuple[str, ...]:
        """The level of each run."""
        return self.forms[0].levels

    @cached_property
    def length(self) -> int:
        """The number of functions in a run."""
        return sum(form.length for form in self.forms)

    @cached_property
    def bandwidth(self) -> int:
        """How many neighbouring functions a row of the data, or of a penalty, can meet."""
        return sum(map(_bandwidth, self.forms))

    @property
    def size(self) -> int:
        """The number of local functions."""
        return len(self.levels) * self.length

    @cached_property
    def owners(self) -> Integers:
        """The position of the term that each local function belongs to."""
        run = np.repeat(self.places, [form.length for form in self.forms])
        return np.tile(run, len(self.levels))

    @cached_property
    def unit(self) -> Floats | None:
        """Local weights that make the constant at no cost in penalty, if there are any."""
        run = _unit(self.forms[0])
        return None if run is None else np.tile(run, len(self.levels))

    def rows(self, batch: Batch, variable: Variable | None = None) -> LocalRows:
        """The local functions, or their derivatives. They vanish at a level that has no run."""
        parts = [_run_rows(form, batch, variable) for form in self.forms]
        rows = LocalRows(parts[0].starts, np.hstack([part.values for part in parts]))
        if rows.bandwidth < self.bandwidth:
            rows = rows.windowed(self.bandwidth, self.length)
        grouping = self.forms[0].grouping
        if grouping is None:
            return rows
        levels = grouping.locate(batch)[0].astype(np.intp)
        known = levels < len(self.levels)
        rows = LocalRows(rows.starts + levels * known * self.length, rows.values)
        return rows if known.all() else rows.scaled(known.astype(float))

    @cached_property
    def penalties(self) -> list[LocalPenalty]:
        """Each has a λ of its own."""
        penalties, offset = [], 0
        for place, form in zip(self.places, self.forms, strict=True):
            if form.penalty is not None:
                run = LocalRows(form.penalty.starts + offset, form.penalty.values)
                run = run.windowed(self.bandwidth, self.length)
                starts = run.starts + self.length * np.arange(len(self.levels))[:, None]
                if form.lam_by_level:
                    penalties += [
                        LocalPenalty(LocalRows(own, run.values), place, level)
                        for own, level in zip(starts, self.levels, strict=True)
                    ]
                else:
                    values = np.tile(run.values, (len(self.levels), 1))
                    penalties.append(LocalPenalty(LocalRows(starts.ravel(), values), place))
            offset += form.length
        return penalties

    @cached_property
    def functions(self) -> csr_array:
        """E, with (local functions) · E the terms' columns of [1 | Φ], and zero in the others."""
        return self._maps[0]

    @cached_property
    def lift(self) -> csr_array:
        """F, with [1 | Φ] · F the local functions: it takes local weights to working ones."""
        return self._maps[1].T.tocsr()

    @cached_property
    def _maps(self) -> tuple[csr_array, csr_array]:
        """E and Fᵀ, which differ only where a reference level has no functions of its own."""
        starts = [1, *(1 + end for end in itertools.accumulate(t.size for t in self.terms))]
        shape = (self.size, starts[-1])
        functions, lift = csr_array(shape), csr_array(shape)
        for place, form in zip(self.places, self.forms, strict=True):
            local = np.flatnonzero(self.owners == place).reshape(len(self.levels), form.length)
            # Where the constant is among the products, it is the first column of [1 | Φ].
            columns = np.where(form.columns < 0, 0, form.columns + starts[place])
            own = csr_array((np.ones(local.size), (local.ravel(), columns.ravel())), shape)
            functions, lift = functions + own, lift + own
            if form.reference is not None:
                others = np.arange(len(self.levels)) != form.reference
                ones = np.ones(local[others].size)
                shared, first = (
                    np.tile(part[form.reference], others.sum()) for part in (columns, local)
                )
                functions += csr_array((ones, (local[others].ravel(), shared)), shape)
                lift -= csr_array((ones, (first, columns[others].ravel())), shape)
        functions.data[functions.indices == 0] = 0  # the border has the constant's column
        functions.eliminate_zeros()
        return functions, lift

    def expressed(self, rows: LocalRows, other: WideTerms, sources: Sequence[int]) -> LocalRows:
        """The same rows in another's local functions, its term i standing for ``sources[i]``."""
        number = {level: place for place, level in enumerate(other.levels)}
        moved = np.array([number[level] for level in self.levels])
        level, offset = np.divmod(rows.starts, self.length)
        starts = moved[level] * other.length + offset
        if self.bandwidth < self.length:  # a long curve's functions never change
            return LocalRows(starts, rows.values)
        owners = self.owners[: self.length]
        origins = [sources[place] for place in other.places]
        kept = np.concatenate([np.flatnonzero(owners == origin) for origin in origins])
        maps = [
            _run_expression(self.forms[self.places.index(origin)], form)
            for origin, form in zip(origins, other.forms, strict=True)
        ]
        return LocalRows(starts, rows.values[:, kept] @ block_diag(*maps))


def _bandwidth(form: LocalForm) -> int:
    if form.curve is None or form.with_constant:
        return form.length
    return max(form.curve.bandwidth, 0 if form.penalty is None else form.penalty.bandwidth)


def _run_rows(form: LocalForm, batch: Batch, variable: Variable | None) -> LocalRows:
    if form.curve is None or not (variable is None or variable in form.curve.variables):
        values = np.zeros((batch.length, _bandwidth(form) - form.with_constant))
        rows = LocalRows(np.zeros(batch.length, dtype=np.intp), values)
    else:
        rows = form.curve.local_rows(batch, variable)
    if not form.with_constant:
        return rows
    constant = np.full((batch.length, 1), float(variable is None))
    return LocalRows(rows.starts, np.hstack([constant, rows.values]))


def _unit(form: LocalForm) -> Floats | None:
    if form.with_constant:
        unit = np.eye(1, form.length)[0]
    elif form.curve and any(factor.sums_to_one for factor in form.curve.factorised()):
        parts = [
            np.ones(factor.size) if factor.sums_to_one else np.eye(1, 1 + factor.size)[0]
            for factor in form.curve.factorised()
        ]
        unit = reduce(np.kron, parts)
    else:
        return None
    if form.penalty is None:
        return unit
    cost = np.abs(form.penalty.matrix(form.length) @ unit).max()
    return unit if math.isclose(1, 1 + cost / np.abs(form.penalty.values).max()) else None


def _run_expression(own: LocalForm, other: LocalForm) -> Floats:
    if own.curve is None or other.curve is None:
        return np.eye(own.length)
    expression = own.curve.express(other.curve)
    if own.with_constant:
        return np.hstack([np.eye(own.length, 1), expression])
    return expression[1:]
