"""Where a spline's knots go."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError, Note
from basisfit._limits import MOST_LOCAL_FUNCTIONS, MOST_SPLINE_DEGREE
from basisfit._types import Floats
from basisfit.bases import options
from basisfit.bases.basis import Family
from basisfit.bases.families.bspline import LONGEST_DENSE, SplineTerm
from basisfit.bases.families.by import crossed
from basisfit.bases.families.categorical import Categorical
from basisfit.bases.families.linear import Linear
from basisfit.bases.families.shapes import checked_shapes
from basisfit.bases.searched import is_searched, searched_in, waves
from basisfit.bases.sizes import SizedFamily
from basisfit.bases.term import Term
from basisfit.formula.expression import Expression
from basisfit.formula.variable import Variable
from basisfit.io.batch import Kind
from basisfit.rows.survey import Look

# Quantile knots are tried where some quantile lies this share of the range from its even place.
_NOTABLY_UNEVEN = 0.15
# The most functions that a spline gives itself: a round of its search then takes about a second.
FINEST = 100_000
# Each finer size is this many times the last, so that all before it cost half as much as it does.
_FINER, _LEAST_FINE = 3, 64
# Cubic pieces follow a sine to 6% with three knots a cycle, and to 0.4% with five.
_FEWEST_PER_CYCLE, _KNOTS_PER_CYCLE = 3, (5, 12, 30)
# Judgements. A tail is the outermost ten rows, or one in fifty if that is fewer, and it is sparse
# if it takes up this share of the range: a Gaussian's takes a seventh.
_TAIL_ROWS, _ROWS_PER_TAIL_ROW, _SPARSE_TAIL = 10, 50, 0.2


class Spline(SizedFamily):
    """B-splines: polynomial pieces that join smoothly at knots, and run straight past the domain.

    φⱼ(x) = Bⱼ(x), by the Cox–de Boor recurrence. They sum to one, so beside an intercept their
    weights are made to sum to zero. By default they are smoothed, with λ chosen by evidence.

    Parameters
    ----------
    *columns : str
        A term for each. With none, every input.
    size : int, optional
        The number of B-splines. By default it is chosen from the data.
    degree : int, optional
        By default 3, or 1 for an adaptive spline of open size whose rows show jumps or corners.
    knots : "uniform", "quantile" or list of float, optional
        Even spacing, quantiles of the distinct values, or the interior knots themselves. By
        default uniform if ``size`` or ``domain`` is given, or else whichever fits better.
    domain : (float, float), optional
        By default the range of the data. Numbers or dates.
    period : float or str, optional
        Makes the spline repeat, starting from 0 or from the start of ``domain``. ``"auto"``
        finds the period.
    shape : str or list of str, optional
        ``"increasing"``, ``"decreasing"``, ``"convex"``, ``"concave"`` or ``"positive"``. It holds
        for every x, between the rows and past them.
    adaptive : bool, optional
        Whether λ varies along x, to follow a narrow peak or a jump and stay smooth elsewhere. By
        default it does if the size is left open and the rows clearly ask for it.
    by : str or Categorical, optional
        Text, or ``cat(g)``: a curve and a λ for each level, its mean included. A number z: z·f(x).

    Examples
    --------
    >>> import basisfit as bf
    >>> hinge = bf.Spline(degree=1, knots=[2])
    >>> bf.fit(hinge, [0, 1, 2, 3, 4], [2, 1, 0, 1, 2], penalty=None).predict([0.5, 6]).round(9)
    array([1.5, 4. ])
    """

    keyword = "spline"
    one_column_at_a_time = True
    defaults = {"degree": 3}  # noqa: RUF012
    _bending: options.Domain | None = None  # the part of the rows' range that has knots
    _cycle: float | None = None  # a period that the rows showed

    def __init__(
        self,
        *columns: str | Variable,
        size: int | None = None,
        degree: int | None = None,
        knots: str | Sequence[Any] | Floats | None = None,
        domain: Sequence[Any] | None = None,
        period: float | str | None = None,
        shape: str | Sequence[str] | None = None,
        by: str | Variable | Family | None = None,
        adaptive: bool | None = None,
    ) -> None:
        super().__init__(*columns)
        if by is not None:
            self.by = _by(by, self.variables)
            self.variables += self.by.variables
        self._degree_is_open, degree = degree is None, 3 if degree is None else degree
        self.degree = options.whole_number("spline", "degree", degree, 0, MOST_SPLINE_DEGREE)
        if size is not None:
            size = options.whole_number(
                "spline", "size", size, self.degree + 1, MOST_LOCAL_FUNCTIONS
            )
        self.size = size
        self.knots: str | tuple[float, ...] | None
        if knots is None or isinstance(knots, str):
            if knots not in (None, "uniform", "quantile"):
                raise BasisfitError(
                    f"spline: knots must be 'uniform', 'quantile' or a list, not {knots!r}"
                )
            self.knots = knots
        else:
            self.knots = tuple(sorted(options.positions("spline", "knots", knots)))
        self.domain = options.interval("spline", domain)
        self.period = None if period is None else options.length("spline", "period", period)
        held = () if shape is None else checked_shapes(shape, self.degree, period is not None)
        self.shape = held[0] if len(held) == 1 else held or None
        if not isinstance(adaptive, bool | np.bool_ | None):
            raise BasisfitError(f"spline: adaptive must be True or False, not {adaptive!r}")
        if adaptive and (period is not None or by is not None):
            raise BasisfitError("spline: adaptive=True cannot go with period= or by=; drop one")
        self.adaptive = None if adaptive is None else bool(adaptive)

    def __repr__(self) -> str:
        if self.by is None:
            return super().__repr__()
        by = self.by if self.by.categories else self.variables[-1]
        return f"{repr(self.alone).removesuffix(')')}, by={by!r})"

    @property
    def categories(self) -> tuple[Variable, ...]:
        return self.by.categories if self.by else ()

    def bind(self, inputs: Sequence[Variable], kinds: Mapping[str, Kind]) -> list[Family]:
        if self.by is None:
            return super().bind(inputs, kinds)
        self.by.bind(inputs, kinds)  # which refuses arithmetic on text
        return [self.on([*one.variables, self.variables[-1]]) for one in self.alone.bind([], kinds)]

    @property
    def _overlap(self) -> int:
        """How many more functions than intervals there are."""
        return self.degree if self.period is None else 0

    @property
    def is_specified(self) -> bool:
        placed = isinstance(self.knots, tuple) or (bool(self.size) and self.knots != "quantile")
        return placed and not self.by and (self.domain is not None or self.period is not None)

    @property
    def how_to_specify(self) -> str:
        return "domain=(low, high)" + " and uniform knots" * (self.knots == "quantile")

    @property
    def is_open(self) -> bool:
        return self.size is None and not isinstance(self.knots, tuple)

    @property
    def least_size(self) -> int:
        return self.degree + 1

    @property
    def shapes(self) -> list[Expression]:
        variable, knots = self.variables[0], searched_in(self.knots)
        kinks = [(variable.expression - knot.expression).apply("abs") for knot in knots]
        return kinks + (waves(variable, self.period) if self.period else super().shapes)

    def supported_size(self, look: Look) -> int:
        return len(self._distinct(look))

    def freeze(self, look: Look) -> Term:
        variable, (low, high) = self.variables[0], self._domain(look)
        if isinstance(self.knots, tuple):
            breaks = self._given_breaks(self.knots, low, high)
        else:
            size = self.pilot_size(look)
            breaks = np.linspace(low, high, size - self._overlap + 1)
            if self.knots == "quantile":
                breaks = self._quantile_breaks(look, breaks)
            if (np.diff(breaks) <= 0).any():
                raise BasisfitError(
                    f"{self!r}: the range {low!r} to {high!r} is too narrow for that many knots; "
                    "lower size, or subtract the column's offset"
                )
        even = self.knots in (None, "uniform")
        # A knot that is searched for marks a feature, which smoothing would only blunt.
        smoothed = not is_searched(self.knots)
        shaped = (self.shape,) if isinstance(self.shape, str) else self.shape or ()
        curve = SplineTerm(
            variable, self.degree, breaks, even, self.period is not None, smoothed, shaped
        )
        covered = self._bending and look.span(variable)
        curve = replace(curve, adaptive=bool(self.adaptive), covered=covered, cycle=self._cycle)
        return crossed(curve, self.variables[-1], look) if self.by else curve

    def freeze_as_factor(self, look: Look, factors: int) -> Term:
        if self.by:
            raise BasisfitError(
                f"{self!r} cannot be multiplied; write the product without by=, or join the "
                "groups into one column"
            )
        if self.adaptive:
            raise BasisfitError(f"{self!r} cannot be multiplied; drop adaptive=True from a product")
        return super().freeze_as_factor(look, factors)

    def ladders(self, look: Look) -> list[list[Family]]:
        if self.knots is not None or not self.is_open:
            return super().ladders(look)
        values, (low, high) = self._distinct(look), self._domain(look)
        layouts = ["uniform"]
        if self.domain is None and len(values) > 4:
            drift = np.abs(values - np.linspace(low, high, len(values))).max() / (high - low)
            layouts += ["quantile"] * bool(drift > _NOTABLY_UNEVEN)
        return [self.with_options(knots=layout).ladders(look)[0] for layout in layouts]

    @property
    def follows_detail(self) -> bool:
        return not (self.by or self.period or self.shape)

    def finer(self, look: Look, most: int) -> list[Family]:
        assert self.size is not None
        values, (low, high) = self._distinct(look), self._domain(look)
        if self.knots == "quantile" or len(values) < 2:
            intervals = len(values) // _FINER  # with fewer values in each, widths are erratic
        else:  # evenly spaced values each get a knot, even if some are missing
            intervals = round(min((high - low) / np.median(np.diff(values)), 2 * len(values)))
        top, size, sizes = min(intervals + self.degree, most), self.size, []
        while size < top:
            size = max(_FINER * size, _LEAST_FINE)
            sizes.append(size := size if 1.5 * size < top else top)
        return [self.with_size(size) for size in sizes]

    def cornered(self) -> list[Family]:
        assert self.size is not None
        linear = self.with_options(degree=1, size=self.size - self.degree + 1)
        return [linear] * (self._degree_is_open and self.size > self.degree + 1)

    def cycling(self, look: Look, period: float, most: int) -> list[Family]:
        (low, high), values = self._domain(look), len(self._distinct(look))
        cycles = (high - low) / period
        if self.knots == "quantile" or self.degree < 3 or self.adaptive:
            return []
        wanted = (round(knots * cycles) + self.degree for knots in _KNOTS_PER_CYCLE)
        sizes = sorted({min(size, 2 * values // 3, most) for size in wanted})
        least = max(_FEWEST_PER_CYCLE * cycles, self.size or 0)
        return [self.with_options(size=size, _cycle=period) for size in sizes if size >= least]

    def with_straight_tails(self, look: Look) -> list[Family]:
        if self.domain is not None or not self.follows_detail:
            return []
        sample, (low, high) = look.sample, self._domain(look)
        x = np.asarray(sample.batch[self.variables[0].key])
        tail = min(_TAIL_ROWS, sample.count // _ROWS_PER_TAIL_ROW)
        order = np.argsort(x)
        ranks = np.searchsorted(sample.repeats[order].cumsum(), [tail + 1, sample.count - tail])
        first, last = x[order[np.minimum(ranks, len(x) - 1)]].tolist()
        sparse = _SPARSE_TAIL * (high - low)
        bending = first if first - low > sparse else low, last if high - last > sparse else high
        is_usable = bending != (low, high) and not options.is_flat(first, last)
        return [self.with_options(_bending=bending)] * is_usable

    def refined(self, look: Look, ratio: float) -> Family:
        assert self.size is not None
        if self.size <= LONGEST_DENSE or self.supported_size(look) < len(look.sample) / 2:
            return super().refined(look, ratio)
        # The sample may be too thin for detail this fine, and a band makes room cheap.
        return self.with_size(max(min(round(self.size * ratio**0.5), FINEST), self.size))

    def _domain(self, look: Look) -> options.Domain:
        variable = self.variables[0]
        if self.period is not None:
            start = self.domain[0] if self.domain else 0.0
            return start, start + options.length_along("period", self.period, variable, look)
        if given := self.domain or self._bending:
            return given
        reach = [*look.span(variable), *(self.knots if isinstance(self.knots, tuple) else ())]
        return options.roomy(min(reach), max(reach))

    def _distinct(self, look: Look) -> Floats:
        values, (low, high) = look.distinct_points(self.variables[:1])[:, 0], self._domain(look)
        if self.period is not None:
            values = np.unique(low + np.mod(values - low, high - low))
        return values[(values >= low) & (values <= high)]

    def _quantile_breaks(self, look: Look, even: Floats) -> Floats:
        values, fewest = self._distinct(look), self.degree + 1 - self._overlap
        intervals = max(min(len(even) - 1, len(values) - 1), fewest)
        if intervals < len(even) - 1:
            message = (
                f"{self.variables[0].label!r} has only {len(values)} different values, so its "
                f"spline has {intervals + self._overlap} functions; lower size to match"
            )
            look.notes.append(Note("basis-reduced", message))
        if len(values) < 2:
            return np.linspace(even[0], even[-1], intervals + 1)
        ranks = np.linspace(0, len(values) - 1, intervals + 1)[1:-1]
        return np.r_[even[0], np.interp(ranks, np.arange(len(values)), values), even[-1]]

    def _given_breaks(self, knots: tuple[float, ...], low: float, high: float) -> Floats:
        if outside := [knot for knot in knots if not low <= knot <= high]:
            raise BasisfitError(
                f"spline: the knot {outside[0]:g} lies outside the domain ({low:g}, {high:g}); "
                "remove it or widen the domain"
            )
        inside = sorted(knot for knot in knots if low < knot < high)
        size = len(inside) + 1 + self._overlap
        if self.size not in (None, size):
            raise BasisfitError(f"spline: these knots give size {size}; leave size out")
        if size <= self.degree:
            raise BasisfitError(f"spline: a periodic spline needs {self.degree} knots; add some")
        if inside and np.unique(inside, return_counts=True)[1].max() > max(self.degree, 1):
            raise BasisfitError("spline: a knot is repeated more often than the degree; drop one")
        return np.array([low, *inside, high])


def _by(by: object, columns: Sequence[Variable]) -> Family:
    """A family of the one column, which says whether it is to be read as a category."""
    family = Linear(by) if isinstance(by, str | Variable) else by
    is_column = isinstance(family, Linear | Categorical) and len(family.variables) == 1
    if not (is_column and isinstance(family, Family) and columns):
        raise BasisfitError(
            "spline: name the curve's column, and one for by=, as in spline(x, by=g); for groups "
            "that are written as numbers, by=cat(g)"
        )
    return family
