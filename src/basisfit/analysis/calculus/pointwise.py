"""The slope of the curve, and each term's share of it, at given rows."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from basisfit._numerics.local_rows import Functionals, in_full
from basisfit._numerics.threads import blocks
from basisfit._types import Floats
from basisfit.analysis.calculus.line import moving_column
from basisfit.analysis.calculus.parts import Part, distribution, require_one_curve
from basisfit.bases.design import block_length
from basisfit.io.batch import Batch
from basisfit.model.prediction import FunctionalsAt, joined
from basisfit.model.predictive import Predictive
from basisfit.model.state import State
from basisfit.rows.rows import Chunk


def contributions(state: State, new: object) -> dict[str, Predictive]:
    """The intercept's and each term's part of the prediction at new rows."""
    require_one_curve(state, "split into terms")
    design, chunks = state.design, list(state.schema.open_inputs(new).chunks())
    found = {}
    if design.intercept:
        name = "(Intercept)" if "Intercept" in design.labels else "Intercept"
        found[name] = _level(state, chunks)
    for position, label in enumerate(design.labels[: len(design.shown)]):
        part = Part.term(state, position)
        unseen = partial(state.unseen_leverage, places=[position])
        found[label] = _at_rows(
            part, chunks, part.evaluate, part.known, f"{{}}: {label}", 1, unseen
        )
    return found


def derivative(state: State, new: object, column: str | None, term: str | None) -> Predictive:
    """The slope along a column at new rows, per unit of the column itself."""
    require_one_curve(state, "differentiate")
    part = Part.named(state, term)
    column = moving_column(state.schema, part.design, column)
    # A slope times the column's range is on the scale of a row, as "undetermined" needs.
    low, high = state.digest.ranges[column]

    def slopes(batch: Batch) -> Functionals:
        with np.errstate(invalid="ignore"):  # sqrt has no slope at 0
            return part.design.slope_functionals(batch, column)

    def known(batch: Batch) -> Floats:
        moving = (v for v in part.design.offsets if column in v.columns)
        return sum((v.derivative(batch, column) for v in moving), np.zeros(batch.length))[:, None]

    def unseen(batch: Batch) -> Floats | float:
        return state.unspanned(part.design.terms, lambda remainder: remainder.slope(batch, column))

    chunks, label = state.schema.open_inputs(new).chunks(), f"slope of {{}} along {column}"
    return _at_rows(part, chunks, slopes, known, label, high - low or 1.0, unseen)


def _level(state: State, chunks: Sequence[Chunk]) -> Predictive:
    """What is left when every term is centred: the curve's mean over the fitted rows."""
    whole, summary = Part.whole(state), state.summary
    typical = np.r_[1, summary.offsets[: summary.width - 1]]
    for term, columns in zip(state.design.terms, state.design.slices, strict=True):
        if term.is_random:
            typical[1:][columns] = -summary.design_shift[columns]
    mean, leverage, _ = whole.moments(typical[None])
    ones = joined([chunk.spread(np.ones((len(chunk.rows), 1))) for chunk in chunks], 1)
    inside = np.zeros(len(ones), dtype=bool)
    return distribution(state, ones * (mean + whole.offset), ones * leverage, inside, "{}: mean")


def _at_rows(
    part: Part,
    chunks: Iterable[Chunk],
    functionals: FunctionalsAt,
    known: Callable[[Batch], Floats],
    label: str,
    span: float,
    unseen: Callable[[Batch], Floats | float],
) -> Predictive:
    outputs = part.state.summary.outputs
    means, leverages, flags = [], [], [np.zeros(0, dtype=bool)]
    for chunk in chunks:
        batch = chunk.rows.batch
        mean, leverage = np.empty((2, batch.length, outputs))
        outside = part.outside(batch)
        for rows in blocks(batch.length, block_length(part.design.row_entries)):
            matrix = functionals(batch.take(rows))
            mean[rows], leverage[rows], undetermined = part.moments(matrix, span)
            mean[rows] += in_full(matrix[:, [0]]) * part.offset
            outside[rows] |= undetermined
        means.append(chunk.spread(mean + known(batch)))
        leverages.append(chunk.spread(leverage + unseen(batch)))
        flags.append(chunk.spread(outside, fill=False))
    mean, leverage = joined(means, outputs), joined(leverages, outputs)
    return distribution(part.state, mean, leverage, np.concatenate(flags), label)
