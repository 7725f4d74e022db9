"""Powers of one or more columns, computed as Chebyshev polynomials on their ranges."""

from __future__ import annotations

import itertools
import math
import numbers
from dataclasses import dataclass, replace
from decimal import Decimal, localcontext
from functools import cached_property, partial, reduce
from typing import Self

import numpy as np
from numpy.polynomial import chebyshev

from basisfit._errors import BasisfitError
from basisfit._limits import MOST_POLYNOMIAL_DEGREE, require_few_functions
from basisfit._numerics.double_double import DoubleDouble
from basisfit._plain import storable
from basisfit._types import EPSILON, Floats, Integers
from basisfit.bases.basis import Family
from basisfit.bases.families.series import chebyshev_gram
from basisfit.bases.options import is_flat, roomy, whole_number
from basisfit.bases.term import EXTENDED, Conversion, Identity, JointTerm, SeriesGram, Term
from basisfit.formula.operations import ATOM
from basisfit.formula.variable import Variable
from basisfit.formula.writer import Code, Index, WeightedSum, Weights, Writer
from basisfit.io.batch import Batch
from basisfit.rows.survey import Look, Ranges

# A judgement: reference tables stop near here (type E thermocouples use 13), and splines go on.
_HIGHEST_AUTOMATIC_DEGREE = 15
# Twice that for one polynomial in place of such a table's several, where a tolerance asks for it.
_HIGHEST_WITH_TOLERANCE = 30
# Every lower degree is solved too, and at this size that takes a fraction of a second.
_MOST_AUTOMATIC_FUNCTIONS = 300
_ONE = Decimal(1)


class Polynomial(Family):
    """Powers φⱼ(x) = xʲ for j = 1 … degree; in several columns, products up to that total degree.

    The weights are those of the powers themselves, but they are found, and predictions are
    made, in Chebyshev polynomials, so a large offset or a high degree costs no accuracy.

    Parameters
    ----------
    *columns : str
        With none, every input. A number after the columns is the degree.
    degree : int or "auto", default 3
        ``"auto"`` compares the degrees up to 15 by BIC, and the report shows the comparison.
    tolerance : float, optional
        With it, ``"auto"`` is the lowest degree, up to 30, that misses no row by more than this.

    Examples
    --------
    >>> import basisfit as bf
    >>> bf.fit(bf.Polynomial(degree=2), [0, 1, 2, 3], [1, 6, 17, 34]).coef
    array([1., 2., 3.])
    """

    keyword = "poly"
    follows_rows = True
    option_words = {"auto": "degree"}  # noqa: RUF012

    def __init__(
        self,
        *columns: str | Variable | int,
        degree: int | str | None = None,
        tolerance: float | None = None,
    ) -> None:
        if columns and not isinstance(columns[-1], str | Variable):
            if degree is not None:
                raise BasisfitError("poly: the degree is given twice; keep degree= alone")
            degree, columns = columns[-1], columns[:-1]
        super().__init__(*columns)
        self.degree: int | str = "auto"
        if degree is None and tolerance is None:
            degree = 3
        if not (degree is None or (isinstance(degree, str) and degree == "auto")):
            self.degree = whole_number("poly", "degree", degree, 0, MOST_POLYNOMIAL_DEGREE)
        if tolerance is not None:
            if not self.chooses_degree:
                raise BasisfitError("poly: tolerance chooses the degree; write degree='auto'")
            if not isinstance(tolerance, numbers.Real) or not 0 < tolerance < math.inf:
                raise BasisfitError(f"poly: tolerance must be a number above 0, not {tolerance!r}")
            self.tolerance = float(tolerance)

    @property
    def chooses_degree(self) -> bool:
        return self.degree == "auto"

    def freeze(self, look: Look) -> Term:
        degree = self.degree if isinstance(self.degree, int) else self._highest_degree(look)
        ranges = tuple(map(look.span, self.variables))
        return PolynomialTerm(self.variables, degree, ranges)

    def freeze_as_factor(self, look: Look, factors: int) -> Term:
        if self.chooses_degree:
            raise BasisfitError(f"{self!r} cannot choose its degree inside a product; give one")
        return self.freeze(look)

    def _highest_degree(self, look: Look) -> int:
        distinct = len(look.distinct_points(self.variables))
        room = min(distinct, look.survey.count * 2 // 3, _MOST_AUTOMATIC_FUNCTIONS)
        highest = _HIGHEST_WITH_TOLERANCE if self.tolerance else _HIGHEST_AUTOMATIC_DEGREE
        degrees = range(1, highest + 1)
        return max((d for d in degrees if math.comb(len(self.variables) + d, d) <= room), default=1)


@storable("polynomial")
@dataclass(frozen=True)
class PolynomialTerm(JointTerm):
    """Products of Tₖ(u), where u maps each input's range onto [−1, 1], by ascending degree."""

    inputs: tuple[Variable, ...]
    degree: int
    ranges: tuple[tuple[float, float], ...]
    keyword = "poly"
    has_units = True

    def __post_init__(self) -> None:
        require_few_functions(self.size, f"poly of degree {self.degree}")

    @property
    def size(self) -> int:
        return math.comb(len(self.inputs) + self.degree, self.degree) - 1

    @property
    def label(self) -> str:
        plain = self.size == 1
        return self.arguments if plain else f"poly({self.arguments}, {self.degree})"

    @property
    def size_option(self) -> str:
        return f"degree={self.degree}" if self.size > 1 else ""

    def nested(self) -> list[Term]:
        return [replace(self, degree=degree) for degree in range(self.degree + 1)]

    @property
    def centres(self) -> list[float]:
        """With `scales`: u = (x − centre) · scale."""
        return [(low + high) / 2 for low, high in self.ranges]

    @property
    def scales(self) -> list[float]:
        """See `centres`."""
        return [2 / (high - low) for low, high in itertools.starmap(roomy, self.ranges)]

    @cached_property
    def powers(self) -> Integers:
        """The power of each input in each function, shape (size, inputs)."""
        width = len(self.inputs)
        if width == 1:
            return np.arange(1, self.degree + 1)[:, None]
        powers = [
            np.bincount(chosen, minlength=width)
            for total in range(1, self.degree + 1)
            for chosen in itertools.combinations_with_replacement(range(width), total)
        ]
        return np.array(powers, dtype=int).reshape(-1, width)

    @cached_property
    def _factors(self) -> list[tuple[tuple[int, int], ...]]:
        """For each function, its (input, power) pairs."""
        return [tuple((i, k) for i, k in enumerate(row) if k) for row in self.powers.tolist()]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(
            "*".join(_power_name(self.inputs[i], k) for i, k in factors)
            for factors in self._factors
        )

    @property
    def identities(self) -> list[Identity]:
        return [frozenset((self.inputs[i], k) for i, k in factors) for factors in self._factors]

    def _tables(self, batch: Batch) -> list[Floats]:
        """T₀ … T_degree of each input, each of shape (degree + 1, rows)."""
        axes = zip(self.inputs, self.centres, self.scales, strict=True)
        return [_chebyshev((np.asarray(batch[v.key]) - c) * s, self.degree) for v, c, s in axes]

    def _products(self, tables: list[Floats]) -> Floats:
        if len(tables) == 1:
            return tables[0][1:].T
        factors = (table[powers] for table, powers in zip(tables, self.powers.T, strict=True))
        return reduce(np.multiply, factors).T

    def evaluate(self, batch: Batch) -> Floats:
        return self._products(self._tables(batch))

    def evaluate_user(self, batch: Batch) -> Floats:
        exponents = np.arange(self.degree + 1)[:, None]
        return self._products([x**exponents for x in self.points(batch).T])

    def evaluate_extended(self, batch: Batch) -> DoubleDouble:
        factors = []
        for i, x in enumerate(self.points(batch).T):
            u = (DoubleDouble.of(x) - self.centres[i]) * self.scales[i]
            twice = DoubleDouble(2 * u.high, 2 * u.low)
            table = [DoubleDouble.of(np.ones(len(x))), u]
            for _ in range(1, self.degree):
                table.append(twice * table[-1] - table[-2])
            factors.append(DoubleDouble.side_by_side(table)[:, self.powers[:, i]])
        return reduce(DoubleDouble.__mul__, factors)

    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        tables, i = self._tables(batch), self.inputs.index(variable)
        slopes = chebyshev.chebder(np.eye(self.degree + 1), scl=self.scales[i])
        tables[i] = slopes.T @ tables[i][: len(slopes)]
        return self._products(tables)

    @property
    def series_gram(self) -> SeriesGram | None:
        if len(self.inputs) > 1 or not self.degree:
            return None
        key = self.inputs[0].key
        return partial(chebyshev_gram, key, self.centres[0], self.scales[0], self.degree)

    def written(self, out: Writer) -> WeightedSum:
        axes = zip(out.measured(self.inputs, np.array(self.centres)), self.scales, strict=True)
        scaled = [out.let(x * scale) for x, scale in axes]

        def function(w: Weights, j: Index) -> Code:
            product = w(j)
            for u, powers in zip(scaled, self.powers.T, strict=True):
                if not isinstance(j, int) or powers[j] > 1:
                    product *= out.call("chebyshev", u, out.pick(powers.astype(float), j))
                elif powers[j]:
                    product *= u
            return product

        return lambda w: out.total(self.size, partial(function, w))

    def magnitudes(self, ranges: Ranges) -> Floats:
        return np.prod(np.abs(self.ranges).max(1) ** self.powers, axis=1)

    def remark(self, weights: Floats, constant: float | None) -> str:
        """Far from the origin, powers cancel so heavily that even 17 digits may lose the curve."""
        reach = np.abs(self.centres) * self.scales + 1
        cancellation = np.abs(weights) @ np.prod((2 * reach) ** self.powers, axis=1)
        if reach.max() < 3 or cancellation <= 1e4 * np.abs(weights).sum():
            return ""
        warning = f"The raw coefficients of {self.label} cancel, so rounded they lose the fit."
        if len(self.inputs) > 1:
            return f"{warning} Use predict or export, or centre the columns."
        powers = chebyshev.cheb2poly(np.r_[constant or 0, weights])
        powers *= self.scales[0] ** np.arange(len(powers))
        digits = np.clip(10 + self.degree // 2, 12, 17)  # Tₖ's coefficients add up to (1 + √2)ᵏ/2
        names = ["", " u", *(f" u^{k}" for k in range(2, len(powers)))]
        terms = [f"{power:.{digits}g}{name}" for power, name in zip(powers, names, strict=False)]
        curve = " + ".join(["a constant", *terms[1:]] if constant is None else terms)
        centred = f"with u = {self.arguments} - {self.centres[0]:.17g}, it is {curve}"
        return f"{warning} Centred, {centred}".replace("+ -", "- ")

    def rounding(self, ranges: Ranges) -> Floats:
        return 8 * EPSILON * np.vecdot(self.powers, self.powers)  # |T′ₖ| ≤ k²

    def conversion(self) -> Conversion:
        with localcontext(EXTENDED):
            axes = zip(self.centres, self.scales, strict=True)
            tables = [_in_powers(centre, scale, self.degree) for centre, scale in axes]
            if len(tables) == 1:
                own = enumerate(tables[0][: self.degree + 1])
                return [(j, k, value) for k, row in own for j, value in enumerate(row)]
            index = {factors: row for row, factors in enumerate([(), *self._factors])}
            entries = [(0, 0, _ONE)]
            for column, factors in enumerate(self._factors, start=1):
                choices = ([(i, j, v) for j, v in enumerate(tables[i][k])] for i, k in factors)
                for chosen in itertools.product(*choices):
                    row = index[tuple((i, j) for i, j, _ in chosen if j)]
                    entries.append((row, column, math.prod((v for *_, v in chosen), start=_ONE)))
        return entries

    @property
    def working_ranges(self) -> Ranges:
        return {v.key: span for v, span in zip(self.inputs, self.ranges, strict=True)}

    @property
    def reach(self) -> Ranges:
        spans = self.working_ranges.items() if self.degree else ()
        share = 4 / max(self.degree, 1) ** 2  # Tₖ(1 + 8/k²) < cosh 4
        return {key: (a - (b - a) * share, b + (b - a) * share) for key, (a, b) in spans}

    def with_ranges(self, ranges: Ranges) -> Term:
        return replace(self, ranges=tuple(ranges.get(*own) for own in self.working_ranges.items()))

    def express(self, other: Self) -> Floats:
        if other.ranges == self.ranges:
            return np.eye(self.size + 1)[:, 1 : other.size + 1]
        own = np.vstack([np.zeros(len(self.inputs), dtype=int), self.powers])
        expression = np.ones((self.size + 1, other.size))
        nodes = chebyshev.chebpts1(self.degree + 1)
        for i in range(len(self.inputs)):
            offset = (self.centres[i] - other.centres[i]) * other.scales[i]
            stretch = 0 if is_flat(*self.ranges[i]) else other.scales[i] / self.scales[i]
            theirs = _chebyshev(offset + nodes * stretch, self.degree)
            table = np.triu(np.linalg.solve(_chebyshev(nodes, self.degree).T, theirs.T))
            expression *= table[np.ix_(own[:, i], other.powers[:, i])]
        return expression


def _chebyshev(u: Floats, degree: int) -> Floats:
    table = np.empty((degree + 1, len(u)))
    table[0], table[1:2], twice = 1.0, u, u + u
    for k in range(2, degree + 1):
        row = np.multiply(twice, table[k - 1], out=table[k])
        row -= table[k - 2]
    return table


def _in_powers(centre: float, scale: float, degree: int) -> list[list[Decimal]]:
    """The coefficients of 1, x, x², … in each Tₖ((x − centre) · scale)."""
    slope = Decimal(scale)
    offset, zero = -Decimal(centre) * slope, Decimal(0)
    table = [[_ONE], [offset, slope]]
    for _ in range(1, degree):
        last, before = table[-1], table[-2]
        terms = zip([*last, zero], [zero, *last], [*before, zero, zero], strict=True)
        table.append([2 * (offset * same + slope * lower) - old for same, lower, old in terms])
    return table


def _power_name(variable: Variable, power: int) -> str:
    if power == 1:
        return variable.as_term(str)
    return f"{variable.expression.operand(ATOM, str)}^{power}"
