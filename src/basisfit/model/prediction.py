"""A fitted model evaluated at new rows, a block at a time."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._numerics.threads import blocks, run_all
from basisfit._types import Floats, Mask
from basisfit.bases.design import block_length
from basisfit.io.batch import Batch
from basisfit.model.gaps import gap_leverage
from basisfit.model.original import OriginalScale
from basisfit.model.predictive import Predictive
from basisfit.model.schema import Schema
from basisfit.model.state import State
from basisfit.rows.computed import columns_of, outside_ranges, plus_offsets
from basisfit.rows.rows import Chunk
from basisfit.rows.survey import Ranges

# Gives, for each row of a batch, what the working weights are to be multiplied by.
FunctionalsAt = Callable[[Batch], Floats]


def shaped(state: State, values: np.ndarray) -> np.ndarray:
    """Drop the last axis, of outputs, for a model of one."""
    return values if state.schema.matrix else values[..., 0]


def joined(parts: list[np.ndarray], width: int) -> np.ndarray:
    """The chunks' results in order, without a copy where there is one chunk."""
    if len(parts) == 1:
        return parts[0]
    return np.concatenate(parts) if parts else np.empty((0, width))


def mean(state: State, chunks: Iterable[Chunk], original: bool = False) -> Floats:
    """The fitted curve, with NaN where an input is missing."""
    return curve_at(state.schema, state.digest.ranges, state.mean, chunks, original)


def curve_at(
    schema: Schema,
    ranges: Ranges,
    weighted: Callable[[Batch], Floats],
    chunks: Iterable[Chunk],
    original: bool,
) -> Floats:
    """`mean`, for any model that gives the ``weighted`` sum of its functions at a batch."""
    parts = []
    for chunk in chunks:
        batch = chunk.rows.batch
        values = plus_offsets(weighted(batch), batch, schema.offsets)
        if original:
            values = OriginalScale(schema, ranges, batch).undo(values)
        parts.append(chunk.spread(values))
    values = joined(parts, len(schema.targets))
    return values if schema.matrix else values[:, 0]


def design_matrix(state: State, chunks: Iterable[Chunk]) -> Floats:
    """Φ in the user's basis."""
    if not state.noise.has_one_curve:
        raise BasisfitError(
            f"a {state.noise.keyword}'s prediction is not design @ coef: coef is the single "
            "least-squares curve, kept for comparison; use predict, or "
            "predictive(...).component_means for each curve"
        )
    parts = [chunk.spread(state.design.evaluate_user(chunk.rows.batch)) for chunk in chunks]
    return joined(parts, len(state.design.names))


def predictive_at(
    state: State, new: object, see: Callable[[Chunk], Chunk] = lambda chunk: chunk
) -> Predictive:
    """`predictive` at a user's rows, which it keeps for its table."""
    dataset, given = state.schema.open_inputs(new), []

    def noted(chunk: Chunk) -> Chunk:
        batch = chunk.stretch or chunk.rows.batch
        # A stream may reuse its buffers, so its rows are copied.
        given.append(batch if dataset.repeatable else batch.take(np.arange(batch.length)))
        return see(chunk)

    return replace(predictive(state, map(noted, dataset.chunks())), _given=tuple(given))


def predictive(state: State, chunks: Iterable[Chunk]) -> Predictive:
    """The distribution of a new observation at each row."""
    outputs = state.summary.outputs
    means, leverages, flags, local, known = [], [], [], [], []
    schema = state.schema
    shared = [name for name in columns_of(schema.targets) if name in schema.input_columns]
    keys = [*shared, *(variable.key for variable in schema.offsets)]
    for chunk in chunks:
        batch = chunk.rows.batch
        leverage, outside = uncertainty(state, batch)
        means.append(chunk.spread(state.mean(batch)))
        leverages.append(chunk.spread(leverage))
        flags.append(chunk.spread(outside, fill=False))
        local.append(chunk.spread(state.noise.at(batch)))
        known.append(chunk.spread(batch.matrix(keys)))
    inputs = Batch(0, dict(zip(keys, joined(known, len(keys)).T, strict=True)))
    leverage = joined(leverages, outputs)
    covariance = None
    if outputs > 1:
        covariance = state.residual_products / np.sqrt(np.outer(state.freedom, state.freedom))
    plain = Predictive(
        mean=shaped(state, joined(means, outputs)),
        sd=shaped(
            state, state.sigma * np.sqrt(state.noise.typical_variance(state.summary) + leverage)
        ),
        mean_sd=shaped(state, state.sigma * np.sqrt(leverage)),
        extrapolated=np.concatenate([np.zeros(0, dtype=bool), *flags]),
        _freedom=state.freedom,
        _targets=state.schema.targets,
        _original=OriginalScale(schema, state.digest.ranges, inputs),
        _why_no_intervals=state.why_no_intervals,
        _noise_covariance=covariance,
    )
    local = local or [state.noise.at(Batch(0, {}))]
    found = state.noise.distribution(plain, state.noise_sd, np.concatenate(local))
    for variable in schema.offsets:
        found = found._shifted(np.asarray(inputs[variable.key]))
    return found


def uncertainty(
    state: State, batch: Batch, functionals: FunctionalsAt | None = None
) -> tuple[Floats, Mask]:
    """Each row's leverage, and whether it is extrapolated. By default, of the curve itself."""
    estimate, shift = state.estimate, state.summary.design_shift
    leverage = np.empty((batch.length, state.summary.outputs))
    outside = np.zeros(batch.length, dtype=bool)

    def work(rows: slice) -> None:
        block = batch.take(rows)
        matrix = functionals(block) if functionals else state.design.functionals(block, shift)
        leverage[rows] = state.leverage(matrix) + (
            0 if functionals else state.unseen_leverage(block) + gap_leverage(state, block)
        )
        if estimate.null.size:
            outside[rows] = (np.abs(matrix @ estimate.null) > estimate.null_tolerance).any(1)
        outside[rows] |= outside_ranges(block, state.design.variables, state.digest.ranges)
        outside[rows] |= state.phases.unseen(block)

    run_all(work, blocks(batch.length, block_length(state.design.row_entries)))
    return leverage, outside
