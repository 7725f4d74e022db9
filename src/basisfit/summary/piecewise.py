"""The Gram matrix where some terms are piecewise polynomials: splines and categories.

Each row adds a few powers of its local coordinate to the totals of its own segment, so the cost
does not grow with the number of functions, and nothing is sorted. The totals become entries of
the Gram matrix at the end, through each segment's polynomial coefficients.
"""

from __future__ import annotations

import itertools
import math
from functools import reduce

import numpy as np

from basisfit._numerics.kernel import uniform, worth_compiling
from basisfit._numerics.lanes import aligned_zeros
from basisfit._numerics.threads import blocks, ordered_map
from basisfit._types import Floats, Integers
from basisfit.bases.design import Design, block_length
from basisfit.bases.term import PiecewiseTerm
from basisfit.io.batch import Batch
from basisfit.rows.rows import Rows
from basisfit.summary.gram import TASK_ROWS, Gram
from basisfit.summary.householder import fill_block
from basisfit.summary.scatter import add_moments, add_pair_moments, weigh_column

# A third of a millisecond for each call, beside which handing over the GIL costs little.
_THIN_ROWS = 1 << 17


def piecewise_gram(design: Design, rows: Rows, shift: Floats) -> Gram:
    """The piecewise terms' columns must be unshifted."""
    places = np.arange(1 + len(shift))
    columns: list[Integers] = []
    terms, is_dense = [], np.ones(len(places), dtype=bool)
    for term, own in zip(design.terms, design.slices, strict=True):
        if (local := term.piecewise) and term.size:
            terms.append(local)
            columns.append(places[1:][own][local.columns])
            is_dense[1:][own] = False
    dense = places[is_dense]
    others = Design(tuple(term for term in design.terms if not term.piecewise))

    dense_shift = shift[dense[1:] - 1]
    is_compiled = len(terms) > 1 or worth_compiling(rows.batch.total)
    # With one target and nothing else, BLAS is slow, and threads would mostly wait for the GIL.
    is_thin = is_compiled and len(dense) == 2
    length = _THIN_ROWS if is_thin and len(terms) == 1 else block_length(len(dense) + 2)

    def task(piece: slice) -> _Totals:
        totals, buffer = _Totals(terms, len(dense)), np.empty(len(dense) * length)
        for part in rows.take(piece).pieces(length):
            weighted = buffer[: len(dense) * len(part)].reshape(len(dense), -1)
            precisions = part.precisions
            if is_thin:
                weights = uniform(np.empty(0) if precisions is None else precisions)
                target = uniform(part.targets[:, 0])
                weigh_column(target, dense_shift[0], weights, weighted, totals.dense)
            else:
                fill_block(others, part, dense_shift, (block := weighted).T)
                weighted = block if precisions is None else block * precisions
                totals.dense += weighted @ block.T
            totals.add(part.batch, weighted, is_compiled)
        return totals

    totals = reduce(
        _Totals.absorb, ordered_map(task, blocks(len(rows), TASK_ROWS) or [slice(0, 0)])
    )
    return _assembled(totals, columns, dense, len(places))


def _assembled(totals: _Totals, columns: list[Integers], dense: Integers, width: int) -> Gram:
    """``columns`` has each piecewise term's places in the matrix, by segment."""
    terms = totals.terms
    within, between = np.zeros((2, width, width))
    squared_scale = np.zeros(width)
    within[np.ix_(dense, dense)] = totals.dense
    squared_scale[dense] = np.diagonal(totals.dense)
    for term, own, powers, crosses in zip(
        terms, columns, totals.powers, totals.crosses, strict=True
    ):
        pieces, order = term.pieces, np.arange(term.pieces.shape[1])
        local = pieces.transpose(0, 2, 1) @ powers[:, order[:, None] + order] @ pieces
        _add_at(within, own[:, :, None], own[:, None, :], local)
        moments = np.concatenate([powers[None, :, order], crosses[:, :, order]])
        _add_at(between, own, dense[:, None, None], (moments[:, :, None] @ pieces)[:, :, 0])
        sizes = np.sqrt(np.abs(powers[:, None, 2 * order])) @ np.abs(pieces)
        np.add.at(squared_scale, own, sizes[:, 0] ** 2)
    for (a, b), moments in totals.pairs.items():
        local = terms[a].pieces.transpose(0, 2, 1)[:, None] @ moments @ terms[b].pieces
        _add_at(between, columns[a][:, None, :, None], columns[b][None, :, None, :], local)
    return Gram(within + between + between.T, squared_scale)


def _add_at(matrix: Floats, rows: Integers, columns: Integers, values: Floats) -> None:
    np.add.at(matrix.reshape(-1), (rows * len(matrix) + columns).ravel(), values.ravel())


class _Totals:
    """Weighted sums, by segment, of uᵖ, of uᵖ times each dense column, and of uᵖvᵠ for pairs."""

    def __init__(self, terms: list[PiecewiseTerm], dense: int) -> None:
        self.terms = terms
        shapes = [term.pieces.shape[:2] for term in terms]
        self.dense = np.zeros((dense, dense))
        self.powers = [aligned_zeros(count, _in_fours(2 * order - 1)) for count, order in shapes]
        self.crosses = [
            aligned_zeros(dense - 1, count, _in_fours(order)) for count, order in shapes
        ]
        self.pairs = {
            (a, b): aligned_zeros(shapes[a][0], shapes[b][0], shapes[a][1], shapes[b][1])
            for a, b in itertools.combinations(range(len(terms)), 2)
        }

    def absorb(self, other: _Totals) -> _Totals:
        """Add the totals of other rows to these."""
        own, theirs = ([t.dense, *t.powers, *t.crosses, *t.pairs.values()] for t in (self, other))
        for total, more in zip(own, theirs, strict=True):
            total += more
        return self

    def add(self, batch: Batch, weighted: Floats, is_compiled: bool) -> None:
        """``weighted`` holds w times the dense columns, the constant first, one to a row."""
        located = [term.locate(batch) for term in self.terms]
        if not is_compiled:
            for (segments, u), *totals in zip(located, self.powers, self.crosses, strict=True):
                _count_moments(segments, u, weighted, *totals)
            return

        located = [(uniform(np.asarray(s, dtype=np.int32)), uniform(u)) for s, u in located]
        for (segments, u), powers, crosses in zip(located, self.powers, self.crosses, strict=True):
            add_moments(segments, u, weighted, powers, crosses)
        for (a, b), moments in self.pairs.items():
            add_pair_moments(*located[a], *located[b], weighted[0], moments)


def _in_fours(powers: int) -> int:
    return 1 if powers == 1 else 4 * math.ceil(powers / 4)


def _count_moments(
    segments: Integers, u: Floats, weighted: Floats, powers: Floats, crosses: Floats
) -> None:
    """`add_moments` in NumPy, for rows too few to be worth compiling for."""
    for values, totals in zip(weighted, [powers, *crosses], strict=True):
        for power in range(totals.shape[1]):
            totals[:, power] += np.bincount(segments, values, len(totals))
            values = values * u
