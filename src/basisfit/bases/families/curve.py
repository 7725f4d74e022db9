"""A curve in one column and the interplay of two, for columns that nobody has looked at."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._limits import MOST_FUNCTIONS
from basisfit._plain import storable
from basisfit._types import Floats, Integers
from basisfit.bases import options
from basisfit.bases.basis import Family
from basisfit.bases.families.axes import (
    AxesTerm,
    NumberAxis,
    Tabulated,
    is_category,
    level_contrasts,
    waves,
    with_outliers,
)
from basisfit.bases.term import PenaltyBlock, Term
from basisfit.formula.variable import Variable
from basisfit.formula.writer import WeightedSum, Weights, Writer
from basisfit.io.batch import Batch
from basisfit.rows.survey import Look

# How many of a curve's functions each λ reaches to. Steps of about four in frequency let the
# evidence tell a smooth curve from a rough one, with few λ to estimate.
BANDS = {"line": 1, "broad": 7, "fine": 31, "finest": MOST_FUNCTIONS}
_MARGINS = (*BANDS, "outside")
# A wave's prior sd falls as this power of its frequency: between a random walk's 1 and a cubic
# smoothing spline's 2.
_DECAY = 1.5
# Two knots for each keep the table of a curve's values under 5 MB.
_MOST_WAVES = 500
# A gap is expected to matter as much as half the range of the line.
_GAP_HEIGHT = 0.5


class Curve(Family):
    """A broken line for a column as it comes: skewed, with outliers, or of a few values.

    f(x) = w₀·x + Σₖ wₖ sin(πku), joined by straight pieces. u runs from 0 to 1 over the rows, and
    spreads a skewed column half way to its ranks. The line, the broad waves and the fine ones each
    have a λ, so the evidence can make the curve level, straight, smooth or rough. Past the rows
    it goes on a little, by up to half their range, and then stays level. A row that lacks x, or
    whose x is several ranges away, gets the curve's average, and a shift if such rows were fitted.

    Parameters
    ----------
    *columns : str
        A term for each. With none, every input.
    size : int, default 31
        The most functions. With 1 it is a straight line.

    Examples
    --------
    >>> import basisfit as bf
    >>> line = bf.fit(bf.Curve(size=1), [0, 1, 2], [1, 3, 5], penalty=None)
    >>> line.predict([2.5, 5, 1e9, float("nan")]).round(9)
    array([6., 7., 3., 3.])
    """

    keyword = "curve"
    one_column_at_a_time = is_scattered = takes_gaps = True
    defaults = {"size": BANDS["fine"]}  # noqa: RUF012

    def __init__(self, *columns: str | Variable, size: int = BANDS["fine"]) -> None:
        super().__init__(*columns)
        self.size = options.whole_number("curve", "size", size, 1, _MOST_WAVES)

    def freeze(self, look: Look) -> Term:
        given = weighted_waves(self.variables[0], look, self.size)
        axis = with_outliers(given, look).with_gaps(look, _GAP_HEIGHT)
        bands = np.searchsorted(list(BANDS.values()), range(axis.size), "right")
        bands[given.size :] = _MARGINS.index("outside")
        return CurveTerm((axis,), bands)

    def freeze_as_factor(self, look: Look, factors: int) -> Term:
        raise BasisfitError(f"{self!r} cannot be multiplied; write pair(a, b) for two columns")


class Pair(Family):
    """What two columns do together, besides what each does alone.

    f(a, b) = Σⱼₖ wⱼₖ φⱼ(a) ψₖ(b), where φ and ψ average zero over the rows. For a number they are
    those of a `Curve`, and for a category contrasts of its levels. One λ shrinks all the weights,
    and a level that is rare or was never seen adds nothing.

    Parameters
    ----------
    *columns : str
        Two, of numbers or text.
    size : int or (int, int), default 7
        The most functions of each. A category tells that many levels, and one more, apart.

    Examples
    --------
    >>> import basisfit as bf
    >>> rows = {"x": [0, 1, 0, 1], "g": ["a", "a", "b", "b"], "y": [1, -1, -1, 1]}
    >>> fit = bf.fit("y ~ pair(x, g)", rows, penalty=None)
    >>> fit.predict({"x": [1, 1], "g": ["b", "new"]}).round(9) + 0
    array([1., 0.])
    """

    keyword = "pair"
    takes_text = is_scattered = takes_gaps = True
    defaults = {"size": BANDS["broad"]}  # noqa: RUF012

    def __init__(
        self, *columns: str | Variable, size: int | tuple[int, int] = BANDS["broad"]
    ) -> None:
        super().__init__(*columns)
        given = list(size) if isinstance(size, list | tuple) else [size, size]
        if len(columns) != 2 or len(given) != 2:
            raise BasisfitError("pair takes two columns, and one size or two: pair(a, b, size=5)")
        first, second = (options.whole_number("pair", "size", n, 1, _MOST_WAVES) for n in given)
        self.size = first if first == second else (first, second)

    def freeze(self, look: Look) -> Term:
        sizes = self.size if isinstance(self.size, tuple) else (self.size, self.size)
        axes = tuple(factor_of(v, look, n) for v, n in zip(self.variables, sizes, strict=True))
        return CurveTerm(axes, np.zeros(axes[0].size * axes[1].size, dtype=np.intp))

    def freeze_as_factor(self, look: Look, factors: int) -> Term:
        raise BasisfitError(f"{self!r} cannot be multiplied; add it as a term of its own")


def factor_of(variable: Variable, look: Look, most: int) -> Tabulated:
    """A column's functions, each scaled to its prior sd."""
    if is_category(variable, look):
        return level_contrasts(variable, look, most)
    return weighted_waves(variable, look, most).with_gaps(look, _GAP_HEIGHT)


def weighted_waves(variable: Variable, look: Look, most: int) -> NumberAxis:
    """A number's functions, but for that of its gaps."""
    axis = waves(variable, look, most)
    return axis.with_table(axis.table * np.arange(1, 1 + axis.size) ** -_DECAY)


@storable("curve-term")
@dataclass(frozen=True, eq=False)
class CurveTerm(AxesTerm):
    """Each product of one function from every axis, under a ridge for each of the ``bands``."""

    axes: tuple[Tabulated, ...]
    bands: Integers

    @property
    def label(self) -> str:
        return f"{'pair' if self.axes[1:] else 'curve'}({self.arguments})"

    @cached_property
    def size(self) -> int:
        return math.prod(axis.size for axis in self.axes)

    @property
    def size_option(self) -> str:
        return "" if self.axes[1:] else f"size={np.sum(self.bands < len(BANDS))}"

    def evaluate(self, batch: Batch) -> Floats:
        return reduce(row_products, (axis.evaluate(batch) for axis in self.axes))

    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        parts = (a.derivative if a.variable == variable else a.evaluate for a in self.axes)
        return reduce(row_products, (part(batch) for part in parts))

    def written(self, out: Writer) -> WeightedSum:
        first, *inner = [axis.written(out) for axis in self.axes]
        shape = [axis.size for axis in self.axes]
        return lambda w: first(Weights(out, w.table.reshape(shape), inner))

    def penalty_blocks(self) -> list[PenaltyBlock]:
        rows = np.eye(self.size)
        return [PenaltyBlock(rows[self.bands == k], _MARGINS[k]) for k in np.unique(self.bands)]


def row_products(first: Floats, second: Floats) -> Floats:
    """Each column of one times each of the other, the second changing fastest."""
    columns = np.ascontiguousarray(first.T)[:, None] * np.ascontiguousarray(second.T)
    return columns.reshape(first.shape[1] * second.shape[1], len(first)).T
