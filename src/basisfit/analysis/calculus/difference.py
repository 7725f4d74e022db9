"""The curve at some rows, less the curve at others."""

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._numerics.threads import blocks
from basisfit._types import Floats, Mask
from basisfit.analysis.calculus.parts import Part, distribution, require_one_curve
from basisfit.bases.design import block_length
from basisfit.io.batch import Batch, Kind
from basisfit.model.predictive import Predictive
from basisfit.model.state import State
from basisfit.model.table import as_array
from basisfit.rows.rows import concatenate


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
    outside = np.zeros(len(complete), dtype=bool)
    mean[complete], leverage[complete], outside[complete] = found
    return distribution(state, mean, leverage, outside, "difference in {}")


def moments_between(state: State, first: Batch, second: Batch) -> tuple[Floats, Floats, Mask]:
    """The difference in each pair of rows, its leverage, and whether either is extrapolated."""
    whole = Part.whole(state)
    mean, leverage = np.empty((2, first.length, state.summary.outputs))
    outside = whole.outside(first) | whole.outside(second)
    for rows in blocks(first.length, block_length(2 * state.design.row_entries)):
        contrasts = whole.evaluate(first.take(rows)) - whole.evaluate(second.take(rows))
        mean[rows], leverage[rows], undetermined = whole.moments(contrasts)
        outside[rows] |= undetermined
    for label, term in zip(state.design.labels, state.design.terms, strict=True):
        if term.is_random and label in state.estimate.lam:
            # A level that the fit has not seen cancels only if both rows are of that one level.
            own, theirs, is_same = term.unseen(first), term.unseen(second), True
            for group in term.categories:
                is_same &= _levels(first, group.key) == _levels(second, group.key)
            variance = own**2 + theirs**2 - 2 * own * theirs * is_same
            leverage += variance[:, None] / state.estimate.lam[label]
    return mean + whole.known(first) - whole.known(second), leverage, outside


def _levels(batch: Batch, key: str) -> np.ndarray:
    """Rows without the column are all of one unnamed level."""
    return as_array(batch[key], Kind.TEXT) if key in batch.loose else np.full(batch.length, None)


def _read(state: State, rows: object) -> tuple[Batch, np.ndarray]:
    """The complete rows, and each given row's position among them: −1 if it is incomplete."""
    chunks = list(state.schema.open_inputs(rows).chunks())
    if not chunks:
        raise BasisfitError("a difference needs rows on both sides, and one side has none")
    places = [chunk.spread(chunk.position + np.arange(len(chunk.rows)), -1) for chunk in chunks]
    return concatenate([chunk.rows for chunk in chunks]).batch, np.concatenate(places)
