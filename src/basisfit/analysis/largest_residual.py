"""The worst that the curve does on a row, in the units that the row was measured in."""

from dataclasses import replace

import numpy as np

from basisfit._errors import BasisfitError
from basisfit.model import prediction
from basisfit.model.original import OriginalScale
from basisfit.model.state import LargestResidual, State
from basisfit.rows.computed import plus_offsets
from basisfit.rows.rows import Chunk
from basisfit.rows.sample import Sample


def with_largest_residuals(state: State, sample: Sample | None) -> State:
    """The state as it is saved, which can then report them without its rows."""
    return replace(state, largest_residuals=tuple(largest_residuals(state, sample)))


def largest_residuals(state: State, sample: Sample | None) -> list[LargestResidual]:
    """One for each output, with its transform undone if that can be; without rows, any saved."""
    if sample is None or not state.noise.has_one_curve:
        return list(state.largest_residuals)
    rows, schema = sample.rows, state.schema
    observed = plus_offsets(rows.targets, rows.batch, schema.offsets)
    fitted = prediction.mean(state, [Chunk(rows, len(rows))]).reshape(observed.shape)
    scale = OriginalScale(schema, state.digest.ranges, rows.batch)
    try:
        with np.errstate(all="ignore"):
            residuals, units = scale.undo(observed) - scale.undo(fitted), scale.columns
    except BasisfitError:
        residuals, units = observed - fitted, list(state.outputs)
    positions, sampled = rows.batch.positions, None if sample.is_complete else len(rows)
    return [
        LargestResidual(
            float(residuals[row, k]),
            units[k],
            None if positions is None else int(positions[row]) + 1,
            sampled,
        )
        for k, row in enumerate(np.abs(residuals).argmax(0))
    ]
