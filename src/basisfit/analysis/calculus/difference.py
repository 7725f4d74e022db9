"""The curve at some rows, less the curve at others."""

from collections.abc import Mapping
from dataclasses import replace
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from basisfit._errors import BasisfitError, listing
from basisfit._numerics.threads import blocks
from basisfit._types import Floats, Mask
from basisfit.analysis.calculus.parts import Part, distribution, require_one_curve
from basisfit.analysis.inference.components import VarianceComponents
from basisfit.bases.design import block_length
from basisfit.io.batch import Batch, Kind
from basisfit.model.prediction import shaped
from basisfit.model.predictive import Predictive
from basisfit.model.state import State
from basisfit.model.table import as_array
from basisfit.rows.rows import concatenate


class Moments(NamedTuple):
    """Each difference, its leverage, whether either side is extrapolated, and the df of its t."""

    mean: Floats
    leverage: Floats
    outside: Mask
    freedom: Floats


def difference(state: State, rows_a: object, rows_b: object) -> Predictive:
    """See `Fit.difference`."""
    require_one_curve(state, "subtract from itself")
    (first, in_first), (second, in_second) = _read(state, rows_a), _read(state, rows_b)
    if len(in_first) != len(in_second) and 1 not in (len(in_first), len(in_second)):
        raise BasisfitError(
            f"rows_a has {len(in_first):,} rows and rows_b {len(in_second):,}; give as many of "
            "each, or a single row to set against all the others"
        )
    in_first, in_second = np.broadcast_arrays(in_first, in_second)
    complete = (in_first >= 0) & (in_second >= 0)
    found = moments_between(state, first.take(in_first[complete]), second.take(in_second[complete]))
    mean, leverage = np.full((2, len(complete), state.summary.outputs), np.nan)
    outside, freedom = np.zeros(len(complete), dtype=bool), np.tile(state.freedom, (len(mean), 1))
    mean[complete], leverage[complete], outside[complete], freedom[complete] = found
    return student(state, Moments(mean, leverage, outside, freedom), "difference in {}")


def student(state: State, moments: Moments, label: str, step: float = 1.0) -> Predictive:
    """The distribution of the differences, each divided by ``step``."""
    mean, leverage, outside, freedom = moments
    found = distribution(state, mean / step, leverage / step**2, outside, label)
    is_lower = (freedom < state.freedom).any()
    return replace(found, _freedom=shaped(state, freedom)) if is_lower else found


def moments_between(state: State, first: Batch, second: Batch) -> Moments:
    """Those of the difference in each pair of rows."""
    whole = Part.whole(state)
    components = [VarianceComponents(state, k) for k in range(state.summary.outputs)]
    mean, leverage, freedom = np.empty((3, first.length, state.summary.outputs))
    outside = whole.outside(first) | whole.outside(second)
    for rows in blocks(first.length, block_length(2 * state.design.row_entries)):
        a, b = first.take(rows), second.take(rows)
        contrasts, unseen = whole.evaluate(a) - whole.evaluate(b), _unseen(state, a, b)
        mean[rows], leverage[rows], undetermined = whole.moments(contrasts)
        outside[rows] |= undetermined
        for label, variance in unseen.items():
            leverage[rows] += variance[:, None] / state.estimate.lam[label]
        leverage[rows] += state.unspanned(state.design.terms, methodcaller("change", a, b))
        for k, own in enumerate(components):
            freedom[rows, k] = own.freedom_of_rows(contrasts, unseen, leverage[rows, k])
    return Moments(mean + whole.known(first) - whole.known(second), leverage, outside, freedom)


def _unseen(state: State, first: Batch, second: Batch) -> dict[str, Floats]:
    """For each random term, the variance that new levels add, in units of its own."""
    found = {}
    for label, term in zip(state.design.labels, state.design.terms, strict=True):
        if term.is_random and label in state.estimate.lam:
            # A level that the fit has not seen cancels only if both rows are of that one level.
            own, theirs, is_same = term.unseen(first), term.unseen(second), True
            for group in term.categories:
                is_same &= _levels(first, group.key) == _levels(second, group.key)
            found[label] = np.maximum(own**2 + theirs**2 - 2 * own * theirs * is_same, 0)
    return found


def _levels(batch: Batch, key: str) -> np.ndarray:
    """Rows without the column are all of one unnamed level."""
    return as_array(batch[key], Kind.TEXT) if key in batch.loose else np.full(batch.length, None)


def _read(state: State, rows: object) -> tuple[Batch, np.ndarray]:
    """The complete rows, and each given row's position among them: −1 if it is incomplete."""
    schema = state.schema
    needed = {*schema.input_columns} - {*schema.optional}
    if isinstance(rows, Mapping) and {*rows} - {*schema.optional} < needed:
        raise BasisfitError(
            f"a difference is of two rows, and one has no {listing(sorted(needed - {*rows}))}; "
            "give each a value of every input, or plot a fit with by= to see it all along"
        )
    chunks = list(schema.open_inputs(rows).chunks())
    if not chunks:
        raise BasisfitError("a difference needs rows on both sides, and one side has none")
    places = [chunk.spread(chunk.position + np.arange(len(chunk.rows)), -1) for chunk in chunks]
    return concatenate([chunk.rows for chunk in chunks]).batch, np.concatenate(places)
