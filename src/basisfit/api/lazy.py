"""Prediction at the rows of a Dask collection, as another collection."""

from functools import partial
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._numerics.threads import serial
from basisfit._types import Floats
from basisfit.io.naming import ColumnRequest
from basisfit.model import prediction
from basisfit.model.original import OriginalScale
from basisfit.model.state import State
from basisfit.rows.cluster.dask_data import Partition, blank_of, whole_rows


def predict_lazily(state: State, new: Any, original: bool) -> Any:
    """A Dask array for an array, and for a frame a series (or a frame of outputs) on its index."""
    schema, blank = state.schema, blank_of(new)
    schema.open_inputs(blank)  # an absent column is refused now, not when the result is computed
    if not hasattr(new, "chunks"):
        # Dask takes a function to need only the columns that it returns, and would shuffle the
        # others apart, in another order. So they all pass through, to be dropped afterwards.
        names = OriginalScale(schema, {}, {}).columns if original else state.outputs
        slots = {f"fitted {name}\n": name for name in names}
        predict = partial(_beside_partition, state, original, list(slots))
        means = new.map_partitions(predict, meta=predict(blank))[list(slots)].rename(columns=slots)
        return means if schema.matrix else means[names[0]]
    new = whole_rows(new if new.ndim == 2 else new[:, None])
    outputs = ((state.summary.outputs,),) * schema.matrix
    return new.map_blocks(
        _AtBlock(state, original),
        chunks=(new.chunks[0], *outputs),
        drop_axis=() if schema.matrix else 1,
        meta=np.empty((0,) * (1 + schema.matrix)),
    )


class _AtBlock:
    def __init__(self, state: State, original: bool) -> None:
        self._state, self._original = state, original

    def __call__(self, rows: np.ndarray, block_info: Any = None) -> Floats:
        offset = block_info[0]["array-location"][0][0]
        if not np.isnan(offset):
            return _mean(self._state, self._original, rows, int(offset))
        try:
            return _mean(self._state, self._original, rows, 0)
        except BasisfitError as error:
            number = block_info[0]["chunk-location"][0]
            raise BasisfitError(f"within .blocks[{number}]: {error}") from None


def _beside_partition(state: State, original: bool, slots: list[str], rows: Any) -> Any:
    try:
        mean = _mean(state, original, rows, 0).reshape(len(rows), len(slots))
    except BasisfitError as error:
        where = f"the partition whose index starts at {rows.index[0]}" if len(rows) else "the data"
        raise BasisfitError(f"within {where}: {error}") from None
    frame = rows if rows.ndim == 2 else rows.to_frame()
    return frame.assign(**dict(zip(slots, mean.T, strict=True)))


def _mean(state: State, original: bool, rows: Any, offset: int) -> Floats:
    schema = state.schema
    wanted = {name: schema.kinds[name] for name in schema.input_columns}
    request = ColumnRequest(
        wanted, unnamed=[schema.offered, schema.input_columns], optional=schema.optional
    )
    with serial():
        source = Partition(request, (rows, {}), offset)
        return prediction.mean(state, schema.open_inputs(source).chunks(), original)
