"""The first look at the rows: their ranges, their levels and a sample, all mergeable."""

from __future__ import annotations

import json
import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress

import numpy as np

from basisfit._errors import BasisfitError, Note
from basisfit._limits import LARGEST_MAGNITUDE, MOST_LEVELS
from basisfit._types import Floats
from basisfit.io.batch import Kind, Labels
from basisfit.rows.computed import Computable
from basisfit.rows.dataset import Dataset
from basisfit.rows.rows import Chunk, Rows
from basisfit.rows.sample import DrawByValue, Sample

Ranges = dict[str, tuple[float, float]]
# The keys of an outer and an inner group; or a level of each.
Pair = tuple[str, str]
_LARGEST_WEIGHTED = 1e150  # its square leaves float64 room for a sum over 1e8 rows


def pair_name(pair: Pair) -> str:
    """The name under which a `Survey` holds a pair, which `json.loads` undoes."""
    return json.dumps(pair)


def merge_ranges(first: Ranges, second: Ranges) -> Ranges:
    """The ranges that cover both."""
    merged = {**first, **second}
    for key in first.keys() & second.keys():
        merged[key] = (min(first[key][0], second[key][0]), max(first[key][1], second[key][1]))
    return merged


@dataclass(frozen=True)
class Survey:
    """What is known of the rows before they are summarised.

    Attributes
    ----------
    ranges, levels
        Exact, by ``Variable.key``. The levels of a nested group are pairs, by `pair_name`.
    lengths
        The number of usable rows in each partition.
    count, missing
        Observations, repeats included, and rows left out as incomplete.
    log_jacobian
        As in `Chunk`.
    """

    ranges: Ranges
    levels: dict[str, frozenset[str]]
    sample: Sample
    lengths: dict[int, int]
    count: float
    missing: int
    log_jacobian: float

    @property
    def length(self) -> int:
        """The number of usable rows."""
        return sum(self.lengths.values())

    @staticmethod
    def of(chunk: Chunk, nests: Sequence[Pair] = ()) -> Survey:
        """Survey one chunk, and the pairs of levels that it has of these nested groups."""
        rows = chunk.rows
        levels = {
            name: _levels_present(name, column)
            for name, column in rows.batch.loose.items()
            if isinstance(column, Labels)
        }
        levels |= {pair_name(nest): _pairs_present(nest, chunk) for nest in nests}
        return Survey(
            chunk.ranges,
            levels,
            Sample.of(chunk),
            {chunk.partition: len(rows)},
            rows.count,
            chunk.missing,
            chunk.log_jacobian,
        )

    def merge(self, later: Survey) -> Survey:
        """The survey of both stretches of rows."""
        levels = {name: found | later.levels[name] for name, found in self.levels.items()}
        for name, found in levels.items():
            _require_few_levels(name, len(found))
        return Survey(
            merge_ranges(self.ranges, later.ranges),
            levels,
            self.sample.merge(later.sample),
            self.lengths | {p: n + self.lengths.get(p, 0) for p, n in later.lengths.items()},
            self.count + later.count,
            self.missing + later.missing,
            self.log_jacobian + later.log_jacobian,
        )


def survey(dataset: Dataset) -> Survey:
    """Look at every row once, and refuse data that cannot be fitted."""
    found = dataset.reduce(Survey.of, Survey.merge)
    if found is None or found.length == 0:
        if found is not None and found.missing:
            raise BasisfitError(
                f"no row is left to fit: all {found.missing:,} have a missing value; "
                "look for an empty column among those that the model uses"
            )
        raise BasisfitError("there are no rows to fit; give at least one whose weight is not 0")
    require_ordinary_magnitudes(found.ranges)
    return found


class Surveyed(Dataset):
    """A local dataset that is surveyed during its first pass, to spare a pass of its own.

    ``begun`` is that first pass, if its start has been looked at already.
    """

    def __init__(self, parent: Dataset, begun: Iterator[Chunk] | None = None) -> None:
        self._parent, self._begun = parent, begun
        self.repeatable, self.in_memory = parent.repeatable, parent.in_memory
        self.survey: Survey | None = None

    def chunks(self) -> Iterator[Chunk]:
        first_pass = self.survey is None
        chunks, self._begun = self._begun or self._parent.chunks(), None
        for chunk in chunks:
            if first_pass:
                require_ordinary_magnitudes(chunk.ranges)
                own = Survey.of(chunk)
                self.survey = own if self.survey is None else self.survey.merge(own)
            yield chunk


def require_ordinary_weights(survey: Survey, variables: Iterable[Computable]) -> None:
    """Refuse weights under which the squares of these variables would overflow or vanish."""
    if (precisions := survey.sample.rows.precisions) is None:
        return
    heaviest = float(precisions.max())
    for key in (variable.key for variable in variables if variable.key in survey.ranges):
        magnitude = max(map(abs, survey.ranges[key])) * math.sqrt(heaviest)
        if magnitude > _LARGEST_WEIGHTED or 0 < magnitude < 1 / _LARGEST_WEIGHTED:
            raise BasisfitError(
                f"under weights that reach {heaviest:g}, the squares of {key.lstrip(chr(0))!r} are "
                "beyond floating point; rescale the weights, or express it in other units"
            )


def require_ordinary_magnitudes(ranges: Ranges) -> None:
    """Refuse columns whose squares would overflow or vanish."""
    for key, (low, high) in ranges.items():
        magnitude = max(abs(low), abs(high))
        if magnitude > LARGEST_MAGNITUDE or 0 < magnitude < 1 / LARGEST_MAGNITUDE:
            raise BasisfitError(
                f"column {key.lstrip(chr(0))!r} reaches {magnitude:g}, whose square is beyond "
                "floating point; express it in other units"
            )


def _levels_present(name: str, column: Labels) -> frozenset[str]:
    present = np.zeros(len(column.levels), dtype=bool)
    present[column.codes] = True
    _require_few_levels(name, int(present.sum()))
    return frozenset(compress(column.levels, present.tolist()))


def _pairs_present(nest: Pair, chunk: Chunk) -> frozenset[str]:
    outer, inner = (chunk.rows.batch[key] for key in nest)
    assert isinstance(outer, Labels)
    assert isinstance(inner, Labels)
    codes = np.unique(outer.codes.astype(np.int64) * len(inner.levels) + inner.codes)
    places = (divmod(code, len(inner.levels)) for code in codes.tolist())
    return frozenset(pair_name((outer.levels[i], inner.levels[j])) for i, j in places)


def _require_few_levels(name: str, count: int) -> None:
    if count > MOST_LEVELS:
        raise BasisfitError(
            f"column {name!r} has at least {count:,} different values, and the limit for a "
            f"category is {MOST_LEVELS:,}; if it is an identifier, leave it out of the model"
        )


@dataclass
class Look:
    """What a basis may ask while it freezes, and where it leaves its notes.

    ``scatter`` has, by key, each input whose replicates sizing found to scatter in batches: the
    variance of a batch over that of a row, and the evidence for it.
    """

    survey: Survey
    kinds: Mapping[str, Kind]
    dataset: Dataset
    notes: list[Note] = field(default_factory=list)
    scatter: dict[str, tuple[float, float]] = field(default_factory=dict)
    _distinct: dict[tuple[str, ...], Floats] = field(default_factory=dict)
    _pairs: dict[Pair, frozenset[str]] = field(default_factory=dict)

    @property
    def sample(self) -> Rows:
        """All the rows where they are few, or else some thousands spread through them."""
        return self.survey.sample.rows

    def resampled_by_value(self) -> Look:
        """The look with a sample that is the same in any order of the rows, for one more pass."""
        if self.survey.sample.is_complete:
            return self
        draw = DrawByValue(self.survey.ranges)
        rows = self.dataset.reduce(draw.of, draw.merge) or self.sample
        sample = replace(self.survey.sample, rows=rows)
        return replace(self, survey=replace(self.survey, sample=sample), _distinct={})

    def pairs(self, nest: Pair) -> frozenset[str]:
        """The `pair_name` of each pair of levels that some row has, for one more pass."""
        if nest not in self._pairs:
            found: frozenset[str] | None
            found = self.dataset.reduce(partial(_pairs_present, nest), operator.or_)
            self._pairs[nest] = found or frozenset()
        return self._pairs[nest]

    def span(self, variable: Computable) -> tuple[float, float]:
        """The least and greatest value."""
        return self.survey.ranges[variable.key]

    def is_date(self, variable: Computable) -> bool:
        """Whether the variable counts days since 1970."""
        return not variable.is_computed and self.kinds[variable.key] is Kind.DATE

    def distinct_points(self, variables: Sequence[Computable]) -> Floats:
        """The sample's different rows, sorted, so that neither order nor repeats matter."""
        keys = tuple(variable.key for variable in variables)
        if keys not in self._distinct:
            points = self.sample.batch.matrix(keys)
            points = points[np.lexsort(points.T[::-1])] if keys[1:] else np.sort(points, axis=0)
            self._distinct[keys] = points[np.r_[True, (points[1:] != points[:-1]).any(1)]]
        return self._distinct[keys]
