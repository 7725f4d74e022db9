"""Tensor products of frozen terms."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from decimal import Decimal, localcontext
from functools import cached_property, reduce
from typing import Self

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._limits import MOST_FUNCTIONS, MOST_LOCAL_FUNCTIONS, require_few_functions
from basisfit._numerics.local_rows import LocalRows
from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.bases.term import (
    EXTENDED,
    Categories,
    Conversion,
    Identity,
    LocalForm,
    PenaltyBlock,
    Term,
)
from basisfit.formula.variable import Variable
from basisfit.formula.writer import WeightedSum, Weights, Writer
from basisfit.io.batch import Batch
from basisfit.rows.survey import Ranges


@storable("product")
@dataclass(frozen=True, eq=False)
class ProductTerm(Term):
    """Every product of one function from each factor, the last factor changing fastest.

    A factor that does not sum to one takes part with the constant put before its functions,
    so the product spans each factor alone too. The product of constants only is left out.
    """

    factors: tuple[Term, ...]

    def __post_init__(self) -> None:
        if self.categories:
            require_few_functions(self.size, self.label, MOST_LOCAL_FUNCTIONS)
        if self.size > MOST_FUNCTIONS and self.local_form is None:
            require_few_functions(self.size, self.label)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The number of functions with which each factor takes part."""
        return tuple(factor.size + (not factor.sums_to_one) for factor in self.factors)

    @cached_property
    def skipped(self) -> int:
        """1 if the first product is the bare constant, and so not among the functions."""
        return int(not any(factor.sums_to_one for factor in self.factors))

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(dict.fromkeys(v for factor in self.factors for v in factor.variables))

    @property
    def size(self) -> int:
        return math.prod(self.shape) - self.skipped

    @property
    def label(self) -> str:
        return "*".join(factor.label for factor in self.factors)

    @property
    def names(self) -> tuple[str, ...]:
        lists = [[""] * (not f.sums_to_one) + list(f.names) for f in self.factors]
        names = ("*".join(filter(None, parts)) for parts in itertools.product(*lists))
        return tuple(names)[self.skipped :]

    @property
    def identities(self) -> list[Identity]:
        return product_identities(self.factors)[self.skipped :]

    @property
    def definition(self) -> object:
        return [factor.definition for factor in self.factors]

    @property
    def precedence(self) -> int:
        return len(self.factors)

    def factorised(self) -> tuple[Term, ...]:
        return self.factors

    def with_factors(self, change: Callable[[Term], Term]) -> Term:
        return self._of([change(factor) for factor in self.factors])

    @property
    def categories(self) -> Categories:
        return {v: levels for factor in self.factors for v, levels in factor.categories.items()}

    @property
    def periods(self) -> dict[Variable, float]:
        uses = Counter(name for f in self.factors for v in f.variables for name in v.columns)
        periods = (pair for factor in self.factors for pair in factor.periods.items())
        return {v: period for v, period in periods if all(uses[name] == 1 for name in v.columns)}

    @property
    def domains(self) -> dict[Variable, tuple[float, float]]:
        return {v: domain for factor in self.factors for v, domain in factor.domains.items()}

    def _multiply(self, blocks: Iterable[Floats], constants: Iterable[float]) -> Floats:
        """The row-wise Kronecker product, given what stands for each factor's constant."""
        product = None
        for factor, block, constant in zip(self.factors, blocks, constants, strict=True):
            functions = block.T
            if not factor.sums_to_one:
                functions = np.vstack([np.full(len(block), constant), functions])
            if product is not None:
                count = len(product) * len(functions)
                functions = (product[:, None] * functions).reshape(count, len(block))
            product = functions
        assert product is not None
        return product[self.skipped :].T

    def evaluate(self, batch: Batch) -> Floats:
        return self._multiply((f.evaluate(batch) for f in self.factors), [1] * len(self.factors))

    def evaluate_user(self, batch: Batch) -> Floats:
        blocks = (factor.evaluate_user(batch) for factor in self.factors)
        return self._multiply(blocks, [1] * len(self.factors))

    def combine(self, batch: Batch, weights: Floats, shift: Floats) -> Floats:
        form = self.local_form if self.is_wide else None
        if form is None or form.curve is None or form.grouping is None:
            return super().combine(batch, weights, shift)
        # Each row meets its own level's weights alone. Column −1 is the constant, which has none.
        runs = np.pad(weights, ((0, 1), (0, 0)))[form.columns]
        if form.reference is not None:
            runs[np.arange(len(runs)) != form.reference] += runs[form.reference]
        ones = np.ones((batch.length, int(form.with_constant)))
        functions = np.hstack([ones, form.curve.evaluate(batch)])
        own = runs[form.grouping.locate(batch)[0]]
        return np.einsum("ij,ijk->ik", functions, own) - shift @ weights

    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        values = [factor.evaluate(batch) for factor in self.factors]
        total = np.zeros((batch.length, self.size))
        for place, factor in enumerate(self.factors):
            if variable in factor.variables:
                blocks = [*values[:place], factor.derivative(batch, variable), *values[place + 1 :]]
                total += self._multiply(blocks, [other != place for other in range(len(values))])
        return total

    def written(self, out: Writer) -> WeightedSum:
        first, *inner = [_written_factor(factor, out) for factor in self.factors]
        padding = np.zeros(self.skipped)
        return lambda w: first(Weights(out, np.r_[padding, w.table].reshape(self.shape), inner))

    def conversion(self) -> Conversion | None:
        own = [factor.conversion() for factor in self.factors]
        if not any(own):
            return None
        entries = [(0, 0, Decimal(1))]
        with localcontext(EXTENDED):
            for count, factor in zip(self.shape, own, strict=True):
                factor = factor or [(j, j, Decimal(1)) for j in range(count)]
                entries = [
                    (row * count + i, column * count + j, value * weight)
                    for row, column, value in entries
                    for i, j, weight in factor
                ]
        first = 1 - self.skipped
        return [(row + first, column + first, value) for row, column, value in entries]

    @property
    def is_penalised(self) -> bool:
        return any(factor.is_penalised for factor in self.factors)

    def penalty_blocks(self) -> list[PenaltyBlock]:
        """Each smooth factor's penalty, along every line through the grid of weights."""
        penalties = []
        for place, factor in enumerate(self.factors):
            for own in factor.penalty_blocks():
                roots = [other.metric() for other in self.factors]
                roots[place] = np.pad(own.root, ((0, 0), (self.shape[place] - factor.size, 0)))
                penalties.append(PenaltyBlock(kronecker(roots)[:, self.skipped :], factor.label))
        return penalties

    def magnitudes(self, ranges: Ranges) -> Floats:
        own = [np.r_[[1.0] * (not f.sums_to_one), f.magnitudes(ranges)] for f in self.factors]
        return kronecker(own)[self.skipped :]

    @cached_property
    def local_form(self) -> LocalForm | None:
        """A run of the other factors' products for each level of the largest category."""
        place = int(np.argmax([bool(factor.categories) * factor.size for factor in self.factors]))
        group, others = self.factors[place], self.factors[:place] + self.factors[place + 1 :]
        if not group.categories or group.local_form is None or group.local_form.curve:
            return None
        curve = ProductTerm(others) if others[1:] else others[0]
        penalties = curve.local_penalties() if curve.size <= MOST_FUNCTIONS else []
        if penalties[1:] or curve.size > MOST_FUNCTIONS:
            return None
        with_constant = not any(factor.sums_to_one for factor in others)
        grid = np.moveaxis(np.arange(-self.skipped, self.size).reshape(self.shape), place, 0)
        return replace(
            group.local_form,
            columns=grid.reshape(len(grid), -1),
            curve=curve,
            with_constant=with_constant,
            penalty=next((LocalRows(p.starts + with_constant, p.values) for p in penalties), None),
        )

    def shape_rows(self) -> list[tuple[str, Floats, bool]]:
        """Each factor's shape, at every level or B-spline of the others."""
        found = []
        for factor in self.factors:
            for shape, rows, is_level in factor.shape_rows():
                parts = [rows if f is factor else _extremes(f, factor) for f in self.factors]
                shape += f" in {factor.arguments}" * (
                    len(self.variables) > len(self.categories) + 1
                )
                found.append((shape, kronecker(parts), is_level))
        return found

    def rounding(self, ranges: Ranges) -> Floats:
        own = [np.r_[[0.0] * (not f.sums_to_one), f.rounding(ranges)] for f in self.factors]
        return reduce(np.add.outer, own).ravel()[self.skipped :]

    def with_constant(self) -> Term | None:
        for place, factor in enumerate(self.factors):
            if whole := factor.with_constant():
                return self._of([*self.factors[:place], whole, *self.factors[place + 1 :]])
        return None

    def united(self, other: Term) -> Term | None:
        if len(other.factorised()) != len(self.factors):
            return None
        united = [a.united(b) for a, b in zip(self.factors, other.factorised(), strict=True)]
        return None if None in united else self._of([term for term in united if term])

    def _of(self, factors: list[Term]) -> Term:
        unchanged = all(new is old for new, old in zip(factors, self.factors, strict=True))
        return self if unchanged else replace(self, factors=tuple(factors))

    def express(self, other: Self) -> Floats:
        maps = []
        for own, theirs in zip(self.factors, other.factors, strict=True):
            expression = own.express(theirs)
            constant = np.eye(own.size + 1)[:, :1]
            maps.append(expression[1:] if own.sums_to_one else np.hstack([constant, expression]))
        whole = kronecker(maps)
        return whole[:, 1:] if self.skipped else np.pad(whole, ((1, 0), (0, 0)))


def _written_factor(factor: Term, out: Writer) -> WeightedSum:
    own = factor.written(out)
    return own if factor.sums_to_one else lambda w: w(0) + own(w.mapped(lambda table: table[1:]))


def _extremes(factor: Term, shaped: Term) -> Floats:
    """Rows of which a factor's part in a product is always a weighted mean."""
    if factor.sums_to_one:
        return np.eye(factor.size)
    if not factor.categories:
        raise BasisfitError(
            f"{shaped.label} cannot keep its shape in a product with {factor.label}, which has no "
            "bound; multiply it only by categories and splines"
        )
    return np.maximum(np.eye(factor.size + 1), np.eye(1, factor.size + 1))


def kronecker(matrices: Iterable[Floats]) -> Floats:
    """The matrix that acts on a grid of weights as each of these does along its own axis."""
    return reduce(lambda left, right: np.asarray(np.kron(left, right), dtype=float), matrices)


def product_identities(factors: Iterable[Term]) -> list[Identity]:
    """What each product of the factors' functions is, the bare constant included."""
    lists: list[list[Identity]] = [
        [frozenset()] * (not f.sums_to_one) + f.identities for f in factors
    ]
    identities = []
    for parts in itertools.product(*lists):
        powers: Counter[Hashable] = Counter()
        for part in parts:
            powers.update(dict(part))
        identities.append(frozenset(powers.items()))
    return identities
