"""From a source's batches to usable rows: transforms, missing values, infinities and weights."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._numerics.ranges import column_ranges, range_of
from basisfit._numerics.threads import blocks
from basisfit._types import Floats, Mask
from basisfit.io.batch import Batch, Labels
from basisfit.io.labels import label_numbers
from basisfit.rows.computed import Computable, columns_of, plus_offsets, with_computed
from basisfit.rows.rows import Chunk, Rows
from basisfit.rows.uncertainties import Uncertainties, with_uncertainties

# Rows that must be copied are copied this many cells at a time.
COPIED_CELLS = 1 << 21


class RowError(BasisfitError):
    """A bad cell, as ``(column, zero-based row, problem)``; the source knows the row's name."""

    def located(self, locate: Callable[[int], str]) -> BasisfitError:
        """The error as the user sees it."""
        column, row, problem = self.args
        return BasisfitError(f"column {column!r}, {locate(row)}: {problem}")


@dataclass(frozen=True)
class Roles:
    """What each column of a source is for. Only the noise reads those that are ``auxiliary``.

    A row is complete without its ``gaps``: there a number stays NaN, and text gets a level.
    """

    inputs: tuple[Computable, ...]
    targets: tuple[Computable, ...] = ()
    weights: str | None = None
    counts: str | None = None
    missing: str = "drop"
    categories: tuple[str, ...] = ()
    sigma: Uncertainties = field(default_factory=dict)
    auxiliary: tuple[str, ...] = ()
    offsets: tuple[Computable, ...] = ()
    gaps: tuple[str, ...] = ()

    @cached_property
    def multipliers(self) -> tuple[str, ...]:
        """The columns of weights and counts."""
        return tuple(name for name in (self.weights, self.counts) if name is not None)

    @cached_property
    def sigma_columns(self) -> tuple[str, ...]:
        """The columns of standard uncertainties."""
        return tuple(name for name in self.sigma.values() if isinstance(name, str))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """Every column to be read."""
        others = self.multipliers + self.sigma_columns + self.auxiliary
        return tuple(dict.fromkeys(columns_of(self.inputs + self.targets) + others))

    def target_values(self, batch: Batch) -> Floats:
        """What the weights are to fit: the targets less the offsets, shape (rows, outputs)."""
        return plus_offsets(batch.matrix([v.key for v in self.targets]), batch, self.offsets, -1)

    @cached_property
    def transformed(self) -> tuple[Computable, ...]:
        """The variables that are computed from columns."""
        return tuple(dict.fromkeys(v for v in self.inputs + self.targets if v.is_computed))


def clean(batches: Iterator[Batch], roles: Roles, partition: int = 0) -> Iterator[Chunk]:
    """Yield the usable rows of each batch; a batch without faults is not copied."""
    first_row = position = 0
    for batch in batches:
        for chunk in _chunks(_labelled(batch, roles), roles, first_row):
            if roles.transformed:
                chunk = replace(chunk, log_jacobian=float(np.sum(log_jacobians(chunk.rows, roles))))
            if partition or first_row:
                chunk = replace(chunk, partition=partition, position=position, first_row=first_row)
            yield chunk
            position, first_row = position + len(chunk.rows), first_row + chunk.offered


def log_jacobians(rows: Rows, roles: Roles) -> Floats | float:
    """Each row's part of `Chunk.log_jacobian`."""
    total: Floats | float = 0.0
    for target in (target for target in roles.targets if target.is_computed):
        inputs = columns_of(roles.inputs)
        measured = next((name for name in target.columns if name not in inputs), target.columns[0])
        with np.errstate(all="ignore"):  # sqrt has no slope at 0
            total += np.log(np.abs(target.derivative(rows.batch, measured))) * rows.repeats
    return total


def _labelled(batch: Batch, roles: Roles) -> Batch:
    """Numbers that are to be categories become labels, and so do the gaps in text."""
    if not (roles.categories or roles.gaps):
        return batch
    present = {name: batch[name] for name in roles.categories if name in roles.columns}
    labels = {name: label_numbers(c) for name, c in present.items() if not isinstance(c, Labels)}
    for name in set(roles.gaps).intersection(roles.columns):
        if isinstance(column := labels.get(name, batch[name]), Labels):
            labels[name] = column.filled()
    if not labels:
        return batch
    places = {name: place for name, place in batch.places.items() if name not in labels}
    return replace(batch, loose={**batch.loose, **labels}, places=places)


def _chunks(batch: Batch, roles: Roles, first_row: int) -> Iterator[Chunk]:
    targets = [variable.key for variable in roles.targets]
    views_only = not roles.transformed and (
        len(targets) <= 1 or all(name in batch.places for name in targets)
    )
    if views_only and (chunk := _if_faultless(batch, roles)):
        yield chunk
        return
    for piece in blocks(batch.length, max(COPIED_CELLS // max(len(roles.columns), 1), 64)):
        part = with_computed(batch.take(piece), roles.transformed)
        yield _if_faultless(part, roles) or _usable(part, roles, first_row + piece.start)


def _ranges(batch: Batch, roles: Roles) -> dict[str, tuple[float, float]]:
    if batch.length == 0:
        return {}
    names = [*roles.columns, *(variable.key for variable in roles.transformed)]
    ranges = {}
    if batch.sheet is not None and 4 * len(names) > batch.sheet.shape[1]:
        lowest, highest = column_ranges(batch.sheet).tolist()
        places = ((name, batch.places[name]) for name in names if name in batch.places)
        ranges = {name: (lowest[place], highest[place]) for name, place in places}
    for name in names:
        if name not in ranges and not isinstance(column := batch[name], Labels):
            ranges[name] = range_of(column)
    return ranges


def _ranges_between_gaps(batch: Batch, roles: Roles) -> dict[str, tuple[float, float]]:
    """A variable that has no value in any of these rows has no range."""
    ranges = _ranges(batch, roles)
    for key in [key for key, (low, _) in ranges.items() if np.isnan(low)]:
        values = np.asarray(batch[key])
        ranges[key] = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    return {key: ends for key, ends in ranges.items() if not np.isnan(ends[0])}


def _if_faultless(batch: Batch, roles: Roles) -> Chunk | None:
    """Ranges are wanted anyway, and any NaN, infinity or zero weight shows in them."""
    if batch.length == 0:
        return None
    ranges = _ranges(batch, roles)
    labels = (batch[name] for name in roles.columns if name not in ranges)
    if (
        all(map(math.isfinite, chain(*ranges.values())))
        and all(ranges[name][0] > 0 for name in roles.multipliers + roles.sigma_columns)
        and all(column.codes.min() >= 0 for column in labels if isinstance(column, Labels))
    ):
        rows = _rows(batch, roles)
        if not (roles.sigma and _lacks_weight(rows).any()):
            return Chunk(rows, batch.length, ranges=ranges)
    return None


def _rows(batch: Batch, roles: Roles) -> Rows:
    weights = None if roles.weights is None else np.asarray(batch[roles.weights])
    counts = None if roles.counts is None else np.asarray(batch[roles.counts])
    if roles.sigma:
        batch, weights = with_uncertainties(batch, roles.sigma, roles.targets[0])
    return Rows(batch, roles.target_values(batch), weights, counts)


def _lacks_weight(rows: Rows) -> Mask:
    return ~np.isfinite(rows.root_weights) | (rows.root_weights == 0)


def _usable(batch: Batch, roles: Roles, first_row: int) -> Chunk:
    def refuse(bad: Mask, name: str, problem: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            values = batch[name]
            value = np.nan if isinstance(values, Labels) else values[row]
            raise RowError(name, first_row + row, problem.format(value=value))

    exists = np.ones(batch.length, dtype=bool)
    for name in roles.multipliers:
        values: Floats = np.asarray(batch[name])
        refuse(values < 0, name, "{value:g} is negative; weights and counts must be 0 or more")
        exists &= values != 0
    complete = exists.copy()
    for name in roles.columns:
        column = batch[name]
        if isinstance(column, Labels):
            absent = column.codes < 0
        else:
            absent = np.isnan(column)
            problem = "the value is infinite; correct it, or empty the cell to leave the row out"
            refuse(np.isinf(column) & exists, name, problem)
        if name in roles.gaps:
            continue
        if roles.missing == "error":
            problem = "the value is missing; fill it in, or use missing='drop' to leave the row out"
            refuse(absent & exists, name, problem)
        complete &= ~absent
    for variable in roles.transformed:
        is_given = complete & ~np.isnan(batch.matrix(variable.columns)).any(1)
        if (bad := ~np.isfinite(np.asarray(batch[variable.key])) & is_given).any():
            row = int(bad.argmax())
            cells = {name: np.asarray(batch[name])[row] for name in variable.columns}
            name, needs = variable.fault(cells)
            others = ", ".join(f"{n} = {value:g}" for n, value in cells.items() if n != name)
            beside = f" (with {others})" * bool(others)
            problem = f"{cells[name]:g}{beside} cannot be transformed, as {needs}"
            raise RowError(name, first_row + row, f"{problem}; correct or empty the cell")
    for uncertain, stated in roles.sigma.items():
        if isinstance(stated, str):  # an input may be exact in some rows, and a target may not
            values, is_target = np.asarray(batch[stated]), uncertain not in columns_of(roles.inputs)
            problem = "{value:g} cannot be a standard uncertainty; give one above 0, or empty the "
            bad = (values < 0) | ((values == 0) & is_target)
            refuse(bad & exists, stated, problem + "cell to leave the row out")
    if roles.sigma:
        problem = (
            "at {value:g} the target's uncertainty is 0 or infinite; correct or empty the cell"
        )
        refuse(_lacks_weight(_rows(batch, roles)) & complete, roles.targets[0].columns[0], problem)
    kept = np.flatnonzero(complete)
    usable = batch.take(kept)
    missing = int(exists.sum()) - len(kept)
    ranges = _ranges_between_gaps(usable, roles)
    return Chunk(_rows(usable, roles), batch.length, kept, missing, ranges=ranges, stretch=batch)
