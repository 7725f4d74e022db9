"""The worst that the curve does on a row, in the units that the row was measured in."""

from typing import NamedTuple

import numpy as np

from basisfit._errors import BasisfitError
from basisfit.model import prediction
from basisfit.model.original import OriginalScale
from basisfit.model.state import State
from basisfit.rows.computed import plus_offsets
from basisfit.rows.rows import Chunk
from basisfit.rows.sample import Sample


class LargestResidual(NamedTuple):
    """Observed less fitted, in the ``units`` of a column or a target.

    ``row`` counts the data's rows from 1. ``sampled`` is how many were seen, if that is not all.
    """

    value: float
    units: str
    row: int | None
    sampled: int | None

    def __str__(self) -> str:
        row = f", at row {self.row}" * (self.row is not None)
        sampled = f", among {self.sampled:,} sampled rows" if self.sampled else ""
        return f"largest residual {self.value:.4g} in {self.units}{row}{sampled}"


def largest_residuals(state: State, sample: Sample | None) -> list[LargestResidual]:
    """One for each output, with its transform undone if that can be; none without rows."""
    if sample is None or not state.noise.has_one_curve:
        return []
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
