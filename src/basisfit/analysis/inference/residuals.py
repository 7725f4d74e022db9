"""Each row's residual and leverage."""

import numpy as np

from basisfit._errors import BasisfitError
from basisfit.analysis.inference.tables import stacked
from basisfit.model import prediction
from basisfit.model.state import State
from basisfit.model.table import Table
from basisfit.rows.computed import plus_offsets
from basisfit.rows.dataset import Dataset
from basisfit.rows.rows import Chunk, concatenate
from basisfit.rows.sample import Sample

# Within this of 1, a leverage says that the curve must pass through the row, whatever its target.
_FORCED = 1e-10


def residuals(state: State, dataset: Dataset, original: bool) -> Table:
    """See `Fit.residuals`."""
    parts, numbers, start = [], [], 0
    for chunk in dataset.chunks():
        every = np.arange(len(chunk.rows))
        parts.append(chunk.rows.take(every))  # a stream may reuse its buffers
        if (positions := chunk.rows.batch.positions) is None:
            positions = start + (every if chunk.kept is None else chunk.kept)
        numbers.append(positions + 1)
        start += chunk.offered
    if not sum(map(len, parts)):
        raise BasisfitError("the data has no complete row, so there are no residuals")
    rows, schema = concatenate(parts), state.schema
    found = prediction.predictive(state, [Chunk(rows, len(rows))])
    fitted, sd, mean_sd = (v.reshape(len(rows), -1) for v in (found.mean, found.sd, found.mean_sd))
    observed = plus_offsets(rows.targets, rows.batch, schema.offsets)
    if original:
        fitted, observed = found._undone(fitted), found._undone(observed)

    leverage = prediction.uncertainty(state.given_lam, rows.batch)[0]
    leverage *= rows.root_weights[:, None] ** 2
    standardized = state.standardised(Sample(rows, np.arange(len(rows))))
    remarks = []
    if not (state.estimate.covariances and state.noise.has_one_curve):
        leverage = np.full_like(leverage, np.nan)
        remarks.append("The fit is not linear in the targets, so a row has no leverage.")
    elif state.noise.is_white:
        standardized /= np.sqrt(np.where(leverage < 1 - _FORCED, 1 - leverage, np.nan))
    else:  # the noise may have a width of its own in each row
        leverage *= state.noise_sd**2 / (sd**2 - mean_sd**2)
    columns = {"observed": observed, "fitted": fitted, "residual": observed - fitted}
    columns |= {"standardized": np.where(state.sigma > 0, standardized, np.nan)}
    columns |= {"leverage": leverage}
    tables = [
        Table({"row": np.concatenate(numbers), **{n: v[:, k] for n, v in columns.items()}}, remarks)
        for k in range(len(state.outputs))
    ]
    return stacked(state, tables)
