"""Summarise a dataset by the quickest way that can vouch for its result."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import TypeVar

import numpy as np

from basisfit._numerics.kernel import worth_compiling
from basisfit._numerics.threads import blocks, even_blocks, ordered_map
from basisfit._types import Floats, Integers
from basisfit.bases.design import Design
from basisfit.bases.term import SeriesGram
from basisfit.rows.dataset import Dataset
from basisfit.rows.rows import Chunk, Rows
from basisfit.rows.survey import Survey
from basisfit.summary.dense import dense_gram, gram_in_place
from basisfit.summary.gram import TASK_ROWS, Cholesky, Gram
from basisfit.summary.householder import by_householder, typical_values
from basisfit.summary.piecewise import piecewise_gram
from basisfit.summary.summary import Summary

# Given a summary: the working weights under the model's penalty, and their variances.
Solver = Callable[[Summary], tuple[Floats, Floats]]
# The positions in a chunk (None: all) of a fixed number of groups, each to get its own summary.
Splitter = Callable[[Chunk], list[Integers | None]]

Result = TypeVar("Result")

# 8 MB of doubles: the most that selecting a group's rows copies at once.
_COPIED_CELLS = 1 << 20
# Groups are listed for this many rows at a time, so that the lists do not grow with the rows.
_SPLIT_ROWS = 1 << 19
# Some milliseconds of BLAS, so that a wide basis still gives every thread several tasks.
_TASK_CELLS = 1 << 22
# Weights that nobody reads can do with five digits in place of nine.
_ROUGH_SLACK = 1e4


def whole_chunk(chunk: Chunk) -> list[Integers | None]:
    """The `Splitter` that makes one group of all the rows."""
    return [None]


def summarise_groups(
    design: Design,
    dataset: Dataset,
    survey: Survey,
    split: Splitter,
    penalised: Solver | None = None,
) -> list[Summary]:
    """A summary for each group of rows, from one pass over a dataset that can be read again.

    ``penalised`` lets a Gram matrix pass that only the penalty makes well conditioned.
    """
    width = design.size + survey.sample.rows.targets.shape[1]
    if design.is_rough or worth_compiling(survey.length, width):
        fast = _by_gram(design, dataset, survey.sample.rows, split, penalised)
        if fast is not None:
            return fast
    return each_group(dataset, split, partial(by_householder, design), Summary.merge)


def each_group(
    dataset: Dataset,
    split: Splitter,
    measure: Callable[[Rows], Result],
    merge: Callable[[Result, Result], Result],
    in_place: Callable[[Rows, Integers], Result | None] | None = None,
) -> list[Result]:
    """The measure of each group. ``in_place`` may find it without selecting the group's rows."""

    def of_group(rows: Rows, group: Integers) -> Result:
        if in_place and (found := in_place(rows, group)) is not None:
            return found
        # Selecting rows copies them, so it is done a bounded piece at a time.
        width = len(rows.batch.loose) + len(rows.batch.places) + rows.targets.shape[1]
        pieces = blocks(len(group), max(_COPIED_CELLS // width, 1024)) or [slice(0)]
        parts, total = (rows.take(group[piece]) for piece in pieces), rows.batch.total
        parts = (replace(part, batch=replace(part.batch, cut_from=total)) for part in parts)
        return reduce(merge, map(measure, parts))

    def of_stretch(chunk: Chunk, stretch: slice) -> list[Result]:
        rows = chunk.rows.take(stretch)
        groups = split(replace(chunk, rows=rows, position=chunk.position + stretch.start))
        return list(
            ordered_map(lambda own: measure(rows) if own is None else of_group(rows, own), groups)
        )

    def merge_each(first: list[Result], second: list[Result]) -> list[Result]:
        return list(map(merge, first, second))

    def of_chunk(chunk: Chunk) -> list[Result]:
        if split is whole_chunk:
            return [measure(chunk.rows)]
        stretches = blocks(len(chunk.rows), _SPLIT_ROWS) or [slice(0, 0)]
        return reduce(merge_each, (of_stretch(chunk, stretch) for stretch in stretches))

    found = dataset.reduce(of_chunk, merge_each)
    assert found is not None
    return found


def gram_of(design: Design, rows: Rows, shift: Floats) -> Gram:
    """The Gram matrix of rows in memory, for a shift that `gram_shift` gave."""
    # Beside many more columns that are dense, a piecewise term is as cheap to treat like them.
    local = sum(term.size for term in design.terms if term.piecewise)
    if 8 * local > len(shift) and not design.is_rough:
        gram = piecewise_gram(design, rows, shift)
        return replace(gram, count=rows.count, log_weight=rows.log_weight)
    work: Callable[[Rows], Gram] = partial(dense_gram, design, shift=shift)
    length = min(TASK_ROWS, max(_TASK_CELLS // (1 + len(shift)), 4096))
    if series := _series_gram(design):
        work, length = partial(_by_series, series, shift[design.size :]), TASK_ROWS
    width = 1 + len(shift)
    start = Gram(np.zeros((width, width)), np.zeros(width), rows.count, rows.log_weight)
    grams = ordered_map(lambda piece: work(rows.take(piece)), even_blocks(len(rows), length))
    return reduce(Gram.absorb, grams, start)


def gram_shift(design: Design, sample: Rows) -> Floats:
    """Typical values, except for the columns whose structure a shift would spoil."""
    shift = typical_values(design, sample)
    for term, columns in zip(design.terms, design.slices, strict=True):
        if term.piecewise or _series_gram(design):
            shift[columns] = 0
    return shift


def _series_gram(design: Design) -> SeriesGram | None:
    return design.terms[0].series_gram if len(design.terms) == 1 else None


def _by_series(series: SeriesGram, target_shift: Floats, rows: Rows) -> Gram:
    matrix = series(rows, target_shift)
    squared_scale = np.diagonal(matrix).copy()
    # Each entry of Φ's block is a difference of sums as large as the total weight.
    squared_scale[: -len(target_shift)] = matrix[0, 0]
    return Gram(matrix, squared_scale)


def _by_gram(
    design: Design, dataset: Dataset, sample: Rows, split: Splitter, penalised: Solver | None
) -> list[Summary] | None:
    outputs = sample.targets.shape[1]

    def grams(rows_of: Dataset, shift: Floats) -> list[Gram]:
        measure = partial(gram_of, design, shift=shift)
        in_place = partial(gram_in_place, design, shift)
        return each_group(rows_of, split, measure, operator.add, in_place)

    def trusted_weights(cholesky: Cholesky) -> Floats | None:
        if penalised and design.is_rough:
            weights, variances = penalised(cholesky.summary)
            return weights if cholesky.vouches_for_weights(variances / _ROUGH_SLACK) else None
        solution = cholesky.solution(design.layout.redundancy)
        if penalised and not (solution and cholesky.vouches_for_weights(solution[1])):
            solution = penalised(cholesky.summary)
        return solution[0] if solution and cholesky.vouches_for_weights(solution[1]) else None

    shift = gram_shift(design, sample)
    groups = grams(dataset, shift)
    whole = Cholesky(reduce(operator.add, groups), shift, outputs)
    weights = trusted_weights(whole)
    if weights is None:
        return None
    if whole.vouches_for_noise(weights):
        if len(groups) == 1:
            return [whole.summary]
        return [Cholesky(gram, shift, outputs).summary for gram in groups]

    # The fit is nearly exact, so its residuals are summarised instead, and the fit added back.
    design_shift, target_shift = shift[: design.size], shift[design.size :]

    def less_the_fit(rows: Rows) -> Rows:
        residuals = design.combine(rows.batch, -weights, design_shift, np.zeros(outputs))
        residuals += rows.targets - target_shift
        return replace(rows, targets=residuals)

    residual_shift = np.r_[design_shift, np.zeros(outputs)]
    groups = grams(dataset.map(less_the_fit), residual_shift)
    whole = Cholesky(reduce(operator.add, groups), residual_shift, outputs)
    solution = whole.solution(design.layout.redundancy)
    if solution is None or not whole.vouches_for_noise(solution[0]):
        return None
    summaries = [Cholesky(gram, residual_shift, outputs).summary for gram in groups]
    for summary in summaries:
        summary.targets[:] += summary.design @ weights
    return [replace(summary, shift=shift) for summary in summaries]
