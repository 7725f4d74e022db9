"""From rows to a bordered summary: by QR, or by a Gram matrix that can vouch for its result."""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from basisfit._numerics.bands import BlockDiagonal
from basisfit._numerics.qr import squared_norms
from basisfit._numerics.threads import blocks, ordered_map
from basisfit._types import Floats, Integers
from basisfit.bases.design import Design, block_length
from basisfit.rows.dataset import Dataset
from basisfit.rows.rows import Rows
from basisfit.rows.survey import Survey
from basisfit.summary.bordered import BorderedSummary
from basisfit.summary.building import Solver, Splitter, each_group, gram_of, gram_shift
from basisfit.summary.gram import MOST_MAGNIFICATION, ZERO_PIVOT, Cholesky, Gram
from basisfit.summary.householder import fill_block
from basisfit.summary.summary import Summary

# Rows times the border's width squared. QR does this much in about 30 ms, and needs no check.
# A row costs it as much for a border of under eight columns as for eight.
_CHEAP_QR = 3e7
# Each block of rows costs a merge of two bands, which this many rows for a function repay.
_ROWS_PER_FUNCTION = 4
# Compiled sums save 30 ns on a row, and each entry of their matrix costs about as much to handle.
_ROWS_PER_ENTRY = 2


def summarise_bordered(
    design: Design,
    dataset: Dataset,
    survey: Survey,
    split: Splitter,
    penalised: Solver | None = None,
) -> list[Summary]:
    """As `summarise_groups`, for a design with wide terms."""
    assert design.wide is not None
    shift = gram_shift(design.border[0], survey.sample.rows)
    # Sparse rows can leave a spline's own Gram matrix as near singular as they like.
    is_costly = survey.length * max(len(shift), 8) ** 2 > _CHEAP_QR
    if is_costly and design.wide.bandwidth == design.wide.length:
        grams = each_group(dataset, split, partial(_gram, design, shift), operator.add)
        whole = _trusted(design, reduce(operator.add, grams), shift, penalised)
        if whole is not None:
            return [whole] if len(grams) == 1 else [g.factorised(design, shift)[0] for g in grams]
    return each_group(dataset, split, partial(by_local_qr, design, shift), Summary.merge)


def by_local_qr(design: Design, shift: Floats, rows: Rows) -> Summary:
    """Summarise rows in memory, with this shift for the border's columns. It is backward stable."""
    wide, width = design.wide, 1 + len(shift)
    assert wide is not None

    def of_block(piece: slice) -> Summary:
        part = rows.take(piece)
        local, border = wide.rows(part.batch), np.empty((len(part), width))
        fill_block(design.border[0], part, shift, border)
        if (precisions := part.precisions) is not None:
            local = local.scaled(np.sqrt(precisions))
            border *= np.sqrt(precisions)[:, None]
        outputs = part.targets.shape[1]
        none = Summary(np.zeros((width, width)), shift, outputs, part.count, part.log_weight)
        return BorderedSummary.of(design, local, border, none)

    length = max(4 * block_length(width), _ROWS_PER_FUNCTION * wide.size)
    return reduce(Summary.merge, ordered_map(of_block, blocks(len(rows), length) or [slice(0)]))


@dataclass(frozen=True, eq=False)
class BorderedGram:
    """Each run's products with itself and with the border's columns, and the border's own."""

    runs: Floats
    cross: Floats
    border: Gram

    def __add__(self, other: BorderedGram) -> BorderedGram:
        return BorderedGram(
            self.runs + other.runs, self.cross + other.cross, self.border + other.border
        )

    def factorised(self, design: Design, shift: Floats) -> tuple[BorderedSummary, Cholesky, Gram]:
        """The summary by Cholesky's method; and D again, with the matrix that it is a root of."""
        length = self.runs.shape[1]
        triangles, cross = np.triu(self.runs), self.cross.copy()
        for j in range(length):
            for part in (cross, triangles[:, :, j:]):
                part[:, j] -= np.einsum("ri,rik->rk", triangles[:, :j, j], part[:, :j])
            pivots = triangles[:, j, j]
            real = pivots > ZERO_PIVOT * self.runs[:, j, j]
            factors = (real / np.sqrt(np.where(real, pivots, 1)))[:, None]
            cross[:, j] *= factors
            triangles[:, j] *= factors
        band = BlockDiagonal(triangles.reshape(-1, length), length)
        cross = cross.reshape(band.size, -1)
        left = replace(self.border, matrix=self.border.matrix - cross.T @ cross)
        corner = Cholesky(left, shift, len(shift) - design.border[0].size)
        return BorderedSummary.assemble(design, band, cross, corner.summary), corner, left


def _gram(design: Design, shift: Floats, rows: Rows) -> BorderedGram:
    wide, border, width = design.wide, design.border[0], 1 + len(shift)
    assert wide is not None
    if wide.length == 1 and len(rows) >= _ROWS_PER_ENTRY * wide.size**2:
        return _from_full_gram(design, shift, rows)
    runs, cross = np.zeros(wide.size * wide.length), np.zeros(wide.size * width)
    outputs = np.arange(1 + border.size, width)
    stored = sum(1 if term.piecewise else term.size for term in border.terms)
    for piece in blocks(len(rows), block_length(stored + len(outputs))):
        part = rows.take(piece)
        local = wide.rows(part.batch)
        weighted = local if part.precisions is None else local.scaled(part.precisions)
        entries = border.entries(part.batch, shift)
        entries.append((outputs, part.targets - shift[border.size :]))
        for function, values in zip(local.columns.T, weighted.values.T, strict=True):
            _add_at(runs, function * wide.length, np.arange(wide.length), values, local.values)
            for columns, own in entries:
                _add_at(cross, function * width, columns, values, own)
    shape = (len(wide.levels), wide.length, -1)
    return BorderedGram(runs.reshape(shape), cross.reshape(shape), gram_of(border, rows, shift))


def _from_full_gram(design: Design, shift: Floats, rows: Rows) -> BorderedGram:
    """For so many rows that compiled sums of moments repay a square matrix of all the levels."""
    assert design.wide is not None
    term, size = design.terms[design.wide.places[0]], design.wide.size
    every_level = Design((term.with_constant() or term, *design.border[0].terms))
    gram = gram_of(every_level, rows, np.r_[np.zeros(size), shift])
    local, border = np.arange(1, 1 + size), np.r_[0, 1 + size : len(gram.matrix)]
    own = replace(
        gram, matrix=gram.matrix[np.ix_(border, border)], squared_scale=gram.squared_scale[border]
    )
    return BorderedGram(
        gram.matrix[local, local, None, None], gram.matrix[local, None][..., border], own
    )


def _add_at(
    totals: Floats, starts: Integers, columns: Integers, factors: Floats, values: Floats
) -> None:
    np.add.at(totals, (starts[:, None] + columns).ravel(), (factors[:, None] * values).ravel())


def _trusted(
    design: Design, gram: BorderedGram, shift: Floats, penalised: Solver | None
) -> Summary | None:
    """The summary, if rounding is magnified little enough in the weights and in the noise."""
    assert design.wide is not None
    summary, corner, left = gram.factorised(design, shift)
    scales, size = gram.border.squared_scale, len(summary.columns)
    # A run that is nearly singular can take more out of the border than there was.
    lost = np.abs(squared_norms(summary.factor) - np.diagonal(left.matrix))
    if (lost > 100 * ZERO_PIVOT * scales).any():
        return None
    if penalised is None:
        solution = corner.solution(design.border[0].layout.redundancy + 1)
        real = summary.band.pivots != 0
        conditions = summary.band.squared_norms[real] / summary.band.pivots[real] ** 2
        if solution is None or conditions.max(initial=0) > MOST_MAGNIFICATION:
            return None
        weights, variances = solution
        residuals = summary.corner.residual_factor(weights)
    else:
        weights, variances = penalised(summary)
        residuals = summary.residual_factor(weights)
        weights, variances = weights[summary.columns], variances[summary.columns]
    subtracted = scales[size:] + scales[:size] @ weights**2
    keeps_noise = (subtracted <= MOST_MAGNIFICATION * squared_norms(residuals)).all()
    return summary if keeps_noise and corner.vouches_for_weights(variances) else None
