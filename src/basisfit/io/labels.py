"""Turn cells into ``Labels``."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, count, repeat
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from basisfit._numerics.threads import blocks
from basisfit._types import Integers
from basisfit.io.batch import Column, Labels

if TYPE_CHECKING:
    import polars as pl


def relabel(codes: Integers, texts: Sequence[str | None]) -> Labels:
    """Label row i with ``texts[codes[i]]``, merging equal texts; None and "" are missing."""
    levels = tuple(dict.fromkeys(filter(None, texts)))
    if len(levels) < len(texts):
        places: dict[str | None, int] = dict(zip(levels, count()))
        moves = map(places.get, [*texts, None], repeat(-1))
        codes = np.fromiter(moves, np.int32, len(texts) + 1)[codes]
    return Labels(codes, levels)


def factorize(cells: Sequence[Any]) -> tuple[Integers, list[Any]]:
    """Codes, and the distinct cells in order of appearance."""
    places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
    return np.fromiter(map(places.__getitem__, cells), np.int32, len(cells)), list(places)


def label_texts(cells: Sequence[str | None]) -> Labels:
    """Label a list of strings."""
    return relabel(*factorize(cells))


def join_columns(columns: Sequence[Column]) -> Column:
    """Stack columns of numbers, or of labels whose levels may differ."""
    if len(columns) == 1:
        return columns[0]
    if not (parts := [column for column in columns if isinstance(column, Labels)]):
        return np.concatenate([np.asarray(column) for column in columns])
    starts = accumulate((len(part.levels) for part in parts), initial=0)
    codes = [
        np.where(part.codes < 0, -1, part.codes + np.int32(start))
        for part, start in zip(parts, starts, strict=False)
    ]
    return relabel(np.concatenate(codes), [level for part in parts for level in part.levels])


def without_unused(labels: Labels) -> Labels:
    """Drop the levels that no row has."""
    used = np.zeros(len(labels.levels) + 1, dtype=bool)
    used[labels.codes] = True
    return relabel(
        labels.codes, [text if used[at] else None for at, text in enumerate(labels.levels)]
    )


def label_strings(values: NDArray[np.str_]) -> Labels:
    """Label an array of fixed-width strings, making a Python string only of each different one."""
    characters = np.ascontiguousarray(values).view(np.uint32).reshape(len(values), -1)
    multipliers = np.random.default_rng(0).integers(1 << 63, size=characters.shape[1])
    hashes = np.einsum("ij,j->i", characters, multipliers)
    distinct, codes = np.unique(hashes, return_inverse=True)
    examples = np.empty(len(distinct), dtype=np.intp)
    examples[codes] = np.arange(len(values))
    levels = values[examples]
    if all((levels[codes[rows]] == values[rows]).all() for rows in blocks(len(values), 1 << 14)):
        return relabel(codes, levels.tolist())
    return label_texts(values.tolist())  # two strings share a hash


def label_series(series: pl.Series) -> Labels:
    """Label a polars column of strings or categories."""
    import polars as pl

    if series.dtype == pl.Categorical:
        # Its codes point into a list that all columns share, which may be far longer.
        distinct = series.unique(maintain_order=True).drop_nulls()
        shared = distinct.to_physical().to_numpy()
        moves = np.full(int(shared.max(initial=0)) + 2, -1, dtype=np.int32)
        moves[shared] = np.arange(len(shared))
        codes = series.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        return relabel(moves[codes], distinct.to_list())
    if not isinstance(series.dtype, pl.Enum):
        series = series.cast(pl.String)
        series = series.cast(pl.Enum(series.unique(maintain_order=True).drop_nulls()))
    assert isinstance(series.dtype, pl.Enum)
    codes = series.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
    return relabel(codes, series.dtype.categories.to_list())


def label_numbers(values: NDArray[Any]) -> Labels:
    """Label numbers by their shortest text."""
    is_whole = values.dtype.kind in "iu" and len(values) > 0
    if is_whole and 0 <= values.min() <= values.max() < 2 * len(values):  # counted, and not sorted
        present = np.bincount(values.astype(np.intp, copy=False)) > 0
        codes = (np.cumsum(present, dtype=np.int32) - 1)[values]
        return Labels(codes, tuple(map(str, np.flatnonzero(present).tolist())))
    distinct, codes = np.unique(values, return_inverse=True)
    return relabel(codes, [number_text(value) for value in distinct])


def number_text(value: Any) -> str | None:
    """The shortest text of a number in its own precision, without ".0"; None for NaN."""
    if value != value:
        return None
    if isinstance(value, float | np.floating) and value.is_integer() and -1e16 < value < 1e16:
        return str(int(value))
    return str(value)
