"""A column of a table as it comes, turned into a few bounded functions held in a table.

Skewed numbers are spread out, and far outliers are cut off. A level that is not known counts as
the average one, and so does a missing number, which may have a function of its own besides.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._plain import storable
from basisfit._types import Floats, Mask
from basisfit.bases.families.categorical import CategoricalTerm
from basisfit.bases.options import roomy, sorted_levels
from basisfit.bases.term import Categories, Term
from basisfit.formula.variable import Variable
from basisfit.formula.writer import Code, WeightedSum, Writer
from basisfit.io.batch import Batch, Kind
from basisfit.rows.survey import Look, Ranges

# Values are outliers if they are among this share at one end, and lie this many times the range
# of the rest away from it. A bell-shaped column of a hundred rows seldom has such a gap.
_OUTLYING_SHARE, _OUTLYING_GAP = 0.05, 0.25
# A column is skewed if some value's rank and its place in the range, both from 0 to 1, differ by
# more than this. Normal values reach 0.2, and exponential ones 0.55.
_SKEWED = 0.3
# Pieces of the map that spreads a skewed column. More would copy the noise of the quantiles.
_SPREADING_PIECES = 8
# The logarithms to choose from, nearly straight to steep, and how far they aim toward the ranks.
_RATES, _TOWARD_RANKS = np.geomspace(0.1, 1e3, 17)[:, None], 0.75
# A straight line goes on for this share of the range past each end, which covers where new rows
# of a bell-shaped or exponential column fall. With k functions, each goes on for 1/k of that.
_LINE_REACH = 0.5
# How far a position goes on in the same way: as a curve of five functions does.
_POSITION_REACH = 0.1
# A function stays level for one range past its knots, and has faded at two.
_FADING = (1.0, 2.0)
# Two knots to a half wave draw it to within 30%, and the broad waves far better.
_KNOTS_PER_WAVE, _FEWEST_KNOTS = 2, 48


class Tabulated(ABC):
    """Functions of one variable: the columns of ``table``, which has a row for each place."""

    variable: Variable
    table: Floats

    @abstractmethod
    def evaluate(self, batch: Batch) -> Floats:
        """The functions, shape (rows, functions)."""

    @abstractmethod
    def derivative(self, batch: Batch) -> Floats:
        """Their slopes."""

    @abstractmethod
    def written(self, out: Writer) -> WeightedSum:
        """As `Term.written`."""

    @property
    def size(self) -> int:
        """The number of functions."""
        return self.table.shape[1]

    @property
    def categories(self) -> Categories:
        """As `Term.categories`."""
        return {}

    @property
    def breakpoints(self) -> Floats:
        """Where the functions have kinks."""
        return np.zeros(0)

    def with_table(self, table: Floats) -> Self:
        """Other functions on the same places."""
        return replace(self, table=table)  # type: ignore[type-var]

    def with_gaps(self, look: Look, height: float) -> Self:
        """With a last function that is this much higher where a number is missing, if any is."""
        return self


@storable("number-axis")
@dataclass(frozen=True, eq=False)
class NumberAxis(Tabulated):
    """Straight between the ``knots``, and level outside them.

    The last row of ``table`` comes after those of the knots, and is for a missing value.
    """

    variable: Variable
    knots: Floats
    table: Floats

    @staticmethod
    def centred(variable: Variable, knots: Floats, values: Floats, look: Look) -> NumberAxis:
        """Functions with these values at the knots, less their means over the sample.

        Far outside they fade to 0, since such a value is more likely a slip than a measurement.
        """
        x = np.asarray(look.sample.batch[variable.key])
        places, repeats = np.interp(x, knots, range(len(knots))), look.sample.repeats[~np.isnan(x)]
        along, pieces = np.modf(places[~np.isnan(x)])
        ends = np.r_[pieces, np.ceil(pieces + along)].astype(np.intp)
        shares = np.bincount(ends, np.r_[(1 - along) * repeats, along * repeats], len(knots))
        mean = shares @ values / (shares.sum() or 1)
        margins = np.ptp(knots) * np.array(_FADING)
        knots = np.r_[knots[0] - margins[::-1], knots, knots[-1] + margins]
        table, zero = values - mean, 0 * mean
        return NumberAxis(
            variable, knots, np.vstack([zero, table[0], table, table[-1], zero, zero])
        )

    def with_gaps(self, look: Look, height: float) -> Self:
        share = np.average(gaps_in(self.variable, look), 0, look.sample.repeats)
        if share == 0:
            return self
        indicator = np.arange(len(self.table)) == len(self.knots)
        return self.with_table(np.column_stack([self.table, height * (indicator - share)]))

    def evaluate(self, batch: Batch) -> Floats:
        places = np.interp(np.asarray(batch[self.variable.key]), self.knots, range(len(self.knots)))
        places[np.isnan(places)] = len(self.knots)
        pieces = places.astype(np.intp)
        values = self._rises.take(pieces, axis=0)
        values *= (places - pieces)[:, None]
        values += self.table.take(pieces, axis=0)
        return values

    def derivative(self, batch: Batch) -> Floats:
        pieces = np.searchsorted(self.knots, np.asarray(batch[self.variable.key]), side="right")
        return np.pad(self._slopes, ((1, 1), (0, 0)))[pieces]

    @cached_property
    def _rises(self) -> Floats:
        return np.diff(self.table, axis=0, append=self.table[-1:])

    @property
    def _slopes(self) -> Floats:
        return self._rises[:-2] / np.diff(self.knots)[:, None]

    @property
    def breakpoints(self) -> Floats:
        return self.knots

    def written(self, out: Writer) -> WeightedSum:
        low, high = self.knots[[0, -1]]

        def bounded(x: Code) -> Code:
            x = out.call("min", out.call("max", x, out.exact(low)), out.exact(high))
            return out.measured_from(x, low)

        # A missing value is put on a level piece of its own, before the others.
        x = out.let(out.unless_missing(self.variable, bounded, out.number(low - high)))
        piece, along = out.locate(x, np.r_[low - high, self.knots[:-1] - low])
        heights, slopes = np.roll(self.table, 1, 0)[:-1], np.pad(self._slopes, ((1, 0), (0, 0)))
        along = out.let(along)
        return lambda w: w.times(heights)(piece) + along * w.times(slopes)(piece)


@storable("level-axis")
@dataclass(frozen=True, eq=False)
class LevelAxis(Tabulated):
    """The first row of ``table`` is for any level that is not among those of ``group``."""

    group: CategoricalTerm
    table: Floats

    @property
    def variable(self) -> Variable:  # type: ignore[override]
        return self.group.variable

    @property
    def categories(self) -> Categories:
        return self.group.categories

    def evaluate(self, batch: Batch) -> Floats:
        return self.table.take(self.group.positions(batch) + 1, axis=0)

    def derivative(self, batch: Batch) -> Floats:
        return self.group.derivative(batch, self.variable)

    def written(self, out: Writer) -> WeightedSum:
        level = out.level(self.variable.column, self.group.levels, or_unknown=True)
        return lambda w: w.times(self.table)(level)


class AxesTerm(Term):
    """A shrunk term that sees its columns only through their ``axes``."""

    axes: tuple[Tabulated, ...]
    is_penalised = is_tabular = is_rough = True

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(axis.variable for axis in self.axes)

    @property
    def categories(self) -> Categories:
        return {v: levels for axis in self.axes for v, levels in axis.categories.items()}

    def breakpoints(self, variable: Variable, ends: Batch) -> Floats:
        return self.axes[self.variables.index(variable)].breakpoints

    def is_flat(self, ranges: Ranges) -> bool:
        return False  # its ranges say nothing of its gaps


def gaps_in(variable: Variable, look: Look) -> Mask:
    """The rows of the sample that lack this number or date."""
    return np.isnan(np.asarray(look.sample.batch[variable.key]))


def is_category(variable: Variable, look: Look) -> bool:
    """Whether it holds levels."""
    return variable.kind(look.kinds) is Kind.TEXT


def level_contrasts(variable: Variable, look: Look, most: int) -> LevelAxis:
    """Up to ``most`` functions in which the commonest levels are all √2 apart.

    The other levels, and unknown ones, lie at the average of the rows.
    """
    group = CategoricalTerm(variable, sorted_levels(look.survey.levels[variable.key]), True)
    counts = np.bincount(group.positions(look.sample.batch), look.sample.repeats, group.size)
    common = np.sort(np.argsort(-counts, kind="stable")[: most + 1])
    count = len(common)
    cosines = np.cos(np.outer(np.arange(count) + 0.5, np.arange(1, count)) * np.pi / count)
    table = np.zeros((1 + group.size, count - 1))
    table[1 + common] = cosines - np.average(cosines, axis=0, weights=counts[common])
    return LevelAxis(group, table * np.sqrt(2 / count))


def position(values: Floats, counts: Floats, smooth: bool = False) -> tuple[Floats, Floats]:
    """The corners of a broken line that takes the values to about 0 to 1.

    It is straight, or for a skewed column half way between that and the values' rank. If it must
    be ``smooth`` it is a shifted logarithm, which does not pull crowded values in the middle apart.
    """
    straight = (values - values[0]) / (values[-1] - values[0])
    ranks = np.cumsum(counts) - counts / 2
    ranks = (ranks - ranks[0]) / (ranks[-1] - ranks[0])
    if np.abs(ranks - straight).max() <= _SKEWED:
        reach = np.array([-_POSITION_REACH, 1 + _POSITION_REACH])
        return values[0] + reach * np.ptp(values), reach
    blend = _nearest_logarithm(straight, ranks, counts) if smooth else (ranks + straight) / 2
    ends = np.unique(np.searchsorted(blend, np.linspace(0, 1, _SPREADING_PIECES + 1)))
    return values[ends], blend[ends]


def _nearest_logarithm(straight: Floats, ranks: Floats, counts: Floats) -> Floats:
    """ln(1 + c·distance from either end), from 0 to 1, for the c that comes nearest the ranks."""
    maps = np.vstack([np.log1p(_RATES * straight), -np.log1p(_RATES * (1 - straight))])
    maps = (maps - maps[:, :1]) / np.ptp(maps, axis=1, keepdims=True)
    wanted = straight + _TOWARD_RANKS * (ranks - straight)
    return maps[((maps - wanted) ** 2 @ counts).argmin()]


def waves(variable: Variable, look: Look, most: int) -> NumberAxis:
    """Up to ``most`` functions: the straight line, and then sin(πku) for k = 1, 2, …

    u is the `position`. Where that is not straight, it comes before the sines.
    """
    values, counts = inliers(variable, look)
    corners, spread = position(values, counts)
    knots, count = values, max(_KNOTS_PER_WAVE * most, _FEWEST_KNOTS)
    if len(values) > count:
        even = np.interp(np.linspace(0, 1, count)[1:-1], spread, corners)
        knots = np.unique(np.r_[values[0], even, values[-1]])
    u = np.interp(knots, corners, spread)
    sines = np.sin(np.pi * np.outer(u, np.arange(1, most)))
    bends = np.column_stack([u, sines]) if len(corners) > 2 else sines
    size, span = min(most, len(values) - 1), np.ptp(values)
    table = np.column_stack([(knots - values[0]) / span, bends])[:, :size]
    # Outside, each function follows its chord over the same distance inside.
    reach = _LINE_REACH * span / size
    inside = Batch(2, {variable.key: knots[[0, -1]] + [reach, -reach]})
    below, above = 2 * table[[0, -1]] - NumberAxis(variable, knots, table).evaluate(inside)
    knots = np.r_[knots[0] - reach, knots, knots[-1] + reach]
    return NumberAxis.centred(variable, knots, np.vstack([below, table, above]), look)


def with_outliers(axis: NumberAxis, look: Look) -> NumberAxis:
    """With a ramp from each end of the other rows to the farthest outlier there, if there is one.

    Outliers can then say whether the curve goes on, without bending the rest of it.
    """
    variable, inner = axis.variable, inliers(axis.variable, look)[0][[0, -1]]
    ends = np.array(look.span(variable))
    outlying = np.flatnonzero((ends - inner) * [-1, 1] > 0)
    if not len(outlying):
        return axis
    knots = np.union1d(axis.knots, np.r_[inner[outlying], ends[outlying]])
    ramps = [
        np.clip((knots - inner[k]) / (ends[k] - inner[k]), 0, 1)
        * min(abs(ends[k] - inner[k]) / np.ptp(inner), 1)
        for k in outlying
    ]
    table = np.column_stack([axis.evaluate(Batch(len(knots), {variable.key: knots})), *ramps])
    return NumberAxis(variable, knots, np.pad(table, ((0, 1), (0, 0))))


def inliers(variable: Variable, look: Look) -> tuple[Floats, Floats]:
    """Two or more different values, ascending and without far outliers, and their counts."""
    if variable.key not in look.survey.ranges:
        raise BasisfitError(f"{variable.label!r} is missing in every row; leave it out")
    seen = np.r_[look.sample.batch[variable.key], roomy(*look.span(variable))]
    values, places = np.unique(seen[~np.isnan(seen)], return_inverse=True)
    counts = np.bincount(places, np.r_[look.sample.repeats, 1, 1][~np.isnan(seen)]).astype(float)
    inner = core(values, counts)
    return values[inner], counts[inner]


def core(values: Floats, counts: Floats) -> slice:
    """Those of some different, ascending values that are no outliers."""
    gaps, outer = np.diff(values), int(_OUTLYING_SHARE * len(values))
    low, high, below = outer, len(gaps) - outer, np.cumsum(counts[:-1]) / counts.sum()
    is_cut = (gaps >= _OUTLYING_GAP * (values[high] - values[1:])) & (below <= _OUTLYING_SHARE)
    low = np.flatnonzero(is_cut[:low]).max(initial=-1) + 1
    is_cut = (gaps >= _OUTLYING_GAP * (values[:-1] - values[low])) & (below >= 1 - _OUTLYING_SHARE)
    return slice(low, high + np.flatnonzero(is_cut[high:]).min(initial=outer) + 1)
