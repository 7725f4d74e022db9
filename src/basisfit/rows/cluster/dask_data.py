"""Dask arrays and frames as sources of rows."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError
from basisfit.io.batch import Batch, Kind, Labels
from basisfit.io.naming import ColumnRequest
from basisfit.rows.cluster.partitioned import Opener, Partitioned, as_task, is_dask, require_plain
from basisfit.rows.memory.columns import as_array, library_of
from basisfit.rows.memory.table import MemorySource


class DaskSource(Partitioned):
    """A collection's partitions, with the same rows of any ``y``, weights or counts beside each."""

    def __init__(
        self, data: Any, request: ColumnRequest, extra: Mapping[str, object] | None = None
    ) -> None:
        given = {
            key: _sliceable(value) for key, value in (extra or {}).items() if value is not None
        }
        blanks = {key: blank_of(value) for key, value in given.items()}
        self._request, self._blank = request, MemorySource(blank_of(data), request, blanks)
        self.names, self.named = self._blank.names, self._blank.named
        self.extras = self._blank.extras
        self._used = [*(self.names if request.others else request.wanted)]
        self._used += [name for names in self.extras.values() for name in names]

        # Dask reads less for fewer columns, but dropping one could free a name that y then takes.
        kept = [name for name in getattr(data, "columns", ()) if name in self._used]
        if (
            kept
            and not request.others
            and MemorySource(blank_of(data)[kept], request, blanks).extras == self.extras
        ):
            data = data[kept]
        self.parts = _paired(data, given)
        self._textual = _text_columns(data, self._blank, given)
        self._kinds: dict[str, Kind] = {}

    def kind(self, name: str) -> Kind:
        if name not in self._textual or self._request.wanted.get(name):
            return self._blank.kind(name)
        if name not in self._kinds:
            asked = [
                n for n in self._textual if n in self._used and not self._request.wanted.get(n)
            ]
            self._infer(list(dict.fromkeys([name, *asked])))
        return self._kinds[name]

    def _infer(self, names: list[str]) -> None:
        """Text may spell numbers or dates. Every partition is asked, and all must agree."""
        import dask

        look = dask.delayed(partial(_kinds_in, self._request, names), pure=False)
        lengths, found = zip(*dask.compute(*map(look, self.parts)), strict=True)
        for number, each in enumerate(found):
            if isinstance(each, BasisfitError):  # asked again, now that its row can be named
                raise look(self.parts[number], sum(lengths[:number])).compute()[1]
        for name in names:
            kinds = {each[name] for each in found if name in each}
            if len(kinds) > 1:
                raise BasisfitError(
                    f"column {name!r} holds {' in one partition and '.join(sorted(kinds))} values "
                    f"in another; correct or convert it, or write cat({name}) for categories"
                )
            self._kinds[name] = kinds.pop() if kinds else Kind.NUMBER

    def opener(self, names: Sequence[str]) -> Opener:
        wanted = {**self._request.wanted, **{name: self.kind(name) for name in names}}
        return partial(Partition, replace(self._request, wanted=wanted))


class Partition(MemorySource):
    """One partition in a worker's memory, as ``(rows, extra columns)``."""

    def __init__(
        self, request: ColumnRequest, part: tuple[Any, dict[str, Any]], offset: int
    ) -> None:
        rows, extra = part
        for key, values in extra.items():
            indexed = hasattr(rows, "iloc") and hasattr(values, "iloc")
            if indexed and not values.index.equals(rows.index):
                raise BasisfitError(
                    f"{key} and the data have different indexes; make {key} a column of the data "
                    f"and pass its name, or pair the rows by position with {key}.values"
                )
        if isinstance(rows, np.ndarray) and rows.ndim == 1:
            rows = rows[:, None]  # or a short one might be taken for a single row
        super().__init__(rows, request, extra, offset)

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        for batch in super().batches(names):
            require_plain(self.notes)
            yield batch


def blank_of(data: Any) -> Any:
    """The same columns with no rows."""
    if not is_dask(data):
        return data.iloc[:0] if hasattr(data, "iloc") else data[:0]
    if not hasattr(data, "chunks"):
        return data._meta
    if data.ndim not in (1, 2) or np.isnan(data.shape[1:]).any():
        raise BasisfitError(
            f"a Dask array must have shape (rows,) or (rows, columns), not {data.shape}; reshape "
            "it, or call compute_chunk_sizes() if the number of columns is unknown"
        )
    return np.empty((0, *data.shape[1:]), data.dtype)


def whole_rows(data: Any) -> Any:
    """The collection with no partition cut between its columns."""
    return data.rechunk({1: -1}) if len(getattr(data, "numblocks", ())) == 2 else data


def _sliceable(values: Any) -> Any:
    if is_dask(values) or library_of(values) in ("pandas", "polars"):
        return values
    array = as_array(values)
    return array.reshape(1) if array.ndim == 0 else array


def _text_columns(data: Any, blank: MemorySource, given: Mapping[str, Any]) -> list[str]:
    """The columns whose type does not say what they hold."""
    found = []
    for names, values in [(blank.names, data), *((blank.extras[k], v) for k, v in given.items())]:
        if hasattr(values, "dtypes") and values.ndim == 2:
            own = [str(label) for label in values.columns]
            types = dict(zip(own if set(own) <= set(names) else names, values.dtypes, strict=False))
        else:
            width = values.shape[1] if len(values.shape) == 2 else 1
            types = dict.fromkeys(names[:width], getattr(values, "dtype", None))
        found += [name for name, dtype in types.items() if _is_text(dtype)]
    return found


def _is_text(dtype: Any) -> bool:
    return getattr(dtype, "kind", None) in ("O", "U", "S", "T") and dtype.name != "category"


def _kinds_in(
    request: ColumnRequest, names: list[str], part: Any, offset: int = 0
) -> tuple[int, dict[str, Kind] | BasisfitError]:
    """A partition's length, and the kind of each column that has a value in it."""
    kinds = {}
    try:
        table = Partition(request, part, offset)
        for batch in table.batches(names):
            for name in names:
                column = batch[name]
                if (column.codes >= 0 if isinstance(column, Labels) else ~np.isnan(column)).any():
                    kinds[name] = table.kind(name)
    except BasisfitError as error:
        return len(part[0]), BasisfitError(str(error))
    return len(part[0]), kinds


def _paired(data: Any, given: Mapping[str, Any]) -> list[Any]:
    import dask

    pair = dask.delayed(_pair, pure=False)
    blocks = _blocks(data)
    if not given:
        return [pair(block, ()) for block in blocks]
    # Optimised apart, two columns of one frame would each come from a shuffle of their own.
    optimise = not _shuffled(blocks)
    blocks = blocks if optimise else _blocks(data, optimise)
    lazy = {key: _blocks(values, optimise) for key, values in given.items() if is_dask(values)}
    own, *theirs = dask.compute(
        _lengths(data, blocks), *(_lengths(given[key], lazy[key]) for key in lazy)
    )
    bounds, lengths = [0, *accumulate(own)], dict(zip(lazy, theirs, strict=True))
    columns = []
    for key, values in given.items():
        total = sum(lengths[key]) if key in lazy else len(values)
        if total != bounds[-1]:
            raise BasisfitError(
                f"{key} has {total} rows and the data has {bounds[-1]}; give one for each row"
            )
        if _shuffled(blocks) != _shuffled(lazy.get(key, [])):
            raise BasisfitError(
                f"{key} cannot be paired with the data, as a shuffle leaves rows in no fixed "
                f"order; make {key} a column and pass its name, or persist() the frame first"
            )
        if key in lazy:
            starts = [0, *accumulate(lengths[key])]
            columns.append([_span(lazy[key], starts, *span) for span in pairwise(bounds)])
        else:
            rows = getattr(values, "iloc", values)
            columns.append([as_task(rows[start:stop], key) for start, stop in pairwise(bounds)])
    return [pair(block, tuple(given), *own) for block, *own in zip(blocks, *columns, strict=True)]


def _pair(rows: Any, keys: tuple[str, ...], *columns: Any) -> tuple[Any, dict[str, Any]]:
    return rows, dict(zip(keys, columns, strict=True))


def _blocks(data: Any, optimise: bool = True) -> list[Any]:
    blocks = whole_rows(data).to_delayed(optimize_graph=optimise)
    return list(blocks.ravel()) if isinstance(blocks, np.ndarray) else blocks


def _shuffled(blocks: list[Any]) -> set[Any]:
    """The tasks that gather rows in no fixed order: those that wait for a shuffle's barrier."""
    from dask.optimization import cull

    _, needs = cull(dict(blocks[0].dask) if blocks else {}, [block.key for block in blocks])
    return {task for task in needs if any("barrier-" in str(key) for key in needs[task])}


def _lengths(data: Any, blocks: list[Any]) -> list[Any]:
    """Each partition's number of rows, or a task that counts them."""
    known = data.chunks[0] if hasattr(data, "chunks") else [np.nan] * len(blocks)
    import dask

    count = dask.delayed(len, pure=False)
    return [count(b) if np.isnan(n) else int(n) for b, n in zip(blocks, known, strict=True)]


def _span(blocks: list[Any], starts: list[int], start: int, stop: int) -> Any:
    """A task for rows ``start`` to ``stop`` of blocks that begin at ``starts``."""
    first = min(bisect_right(starts, start), len(blocks)) - 1
    last = max(bisect_left(starts, stop), first + 1)
    if (starts[first], starts[first + 1]) == (start, stop):
        return blocks[first]
    cuts = [(max(start - before, 0), stop - before) for before in starts[first:last]]
    import dask

    return dask.delayed(_cut_and_join, pure=False)(cuts, *blocks[first:last])


def _cut_and_join(cuts: list[tuple[int, int]], *blocks: Any) -> Any:
    pieces = [getattr(b, "iloc", b)[slice(*cut)] for b, cut in zip(blocks, cuts, strict=True)]
    if hasattr(pieces[0], "iloc"):
        import pandas as pd

        return pd.concat(pieces)
    return (np.ma if any(map(np.ma.isMaskedArray, pieces)) else np).concatenate(pieces)
