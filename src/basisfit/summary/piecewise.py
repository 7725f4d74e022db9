"""The Gram matrix where some terms are piecewise polynomials: splines and categories.

Each row adds a few powers of its local coordinate to the totals of its own segment, so the cost
does not grow with the number of functions, and nothing is sorted. The totals become entries of
the Gram matrix at the end, through each segment's polynomial coefficients.
"""

import itertools

import numpy as np

from basisfit._numerics.kernel import kernel, uniform, worth_compiling
from basisfit._numerics.threads import blocks
from basisfit._types import Floats, Integers
from basisfit.bases.design import Design, block_length
from basisfit.bases.term import PiecewiseTerm
from basisfit.data.rows import Rows
from basisfit.summary.gram import Gram
from basisfit.summary.householder import fill_block

_LONGEST_BLOCK = 16_384


def piecewise_gram(design: Design, rows: Rows, shift: Floats) -> Gram:
    """The piecewise terms' columns must be unshifted."""
    places = np.arange(1 + len(shift))
    parts = [
        (term, places[1:][columns])
        for term, columns in zip(design.terms, design.slices, strict=True)
        if isinstance(term, PiecewiseTerm) and term.size
    ]
    terms = [term for term, _ in parts]
    dense = np.setdiff1d(places, np.concatenate([places[:0], *(own for _, own in parts)]))
    others = Design(tuple(term for term in design.terms if not isinstance(term, PiecewiseTerm)))
    totals = _Totals(terms, len(dense))
    length = min(block_length(len(dense)), _LONGEST_BLOCK)
    for piece in blocks(len(rows), length):
        part = rows.take(piece)
        block = np.empty((len(dense), len(part)))
        fill_block(others, part, shift[dense[1:] - 1], block.T)
        totals.add(part, block)

    matrix, squared_scale = np.zeros((len(places), len(places))), np.zeros(len(places))
    matrix[np.ix_(dense, dense)] = totals.dense
    squared_scale[dense] = np.diagonal(totals.dense)
    for (term, own), powers, crosses in zip(parts, totals.powers, totals.crosses, strict=True):
        pieces, columns = term.pieces, own[term.columns]
        order = np.arange(pieces.shape[1])
        hankel = powers[:, order[:, None] + order]
        local = pieces.transpose(0, 2, 1) @ hankel @ pieces
        np.add.at(matrix, (columns[:, :, None], columns[:, None, :]), local)
        moments = np.concatenate([powers[None, :, : len(order)], crosses])
        _add_both_ways(
            matrix, columns, dense[:, None, None], (moments[:, :, None] @ pieces)[:, :, 0]
        )
        sizes = np.sqrt(np.abs(powers[:, ::2]))[:, None] @ np.abs(pieces)
        np.add.at(squared_scale, columns, sizes[:, 0] ** 2)
    for (a, b), moments in totals.pairs.items():
        local = terms[a].pieces.transpose(0, 2, 1)[:, None] @ moments @ terms[b].pieces
        first, second = parts[a][1][terms[a].columns], parts[b][1][terms[b].columns]
        _add_both_ways(matrix, first[:, None, :, None], second[None, :, None, :], local)
    return Gram(matrix, squared_scale)


def _add_both_ways(matrix: Floats, first: Integers, second: Integers, values: Floats) -> None:
    np.add.at(matrix, (first, second), values)
    np.add.at(matrix, (second, first), values)


class _Totals:
    """Weighted sums, by segment, of uᵖ, of uᵖ times each dense column, and of uᵖvᵠ for pairs."""

    def __init__(self, terms: list[PiecewiseTerm], dense: int) -> None:
        self._terms = terms
        shapes = [term.pieces.shape[:2] for term in terms]
        self.dense = np.zeros((dense, dense))
        self.powers = [np.zeros((segments, 2 * order - 1)) for segments, order in shapes]
        self.crosses = [np.zeros((dense - 1, *shape)) for shape in shapes]
        self.pairs = {
            (a, b): np.zeros((shapes[a][0], shapes[b][0], shapes[a][1], shapes[b][1]))
            for a, b in itertools.combinations(range(len(terms)), 2)
        }

    def add(self, rows: Rows, block: Floats) -> None:
        """``block`` holds the dense columns, the constant first, one to a row."""
        precisions = rows.precisions
        weighted = block if precisions is None else block * precisions
        if len(block) == 2:  # BLAS is slow at so thin a product
            self.dense += [[row @ column for column in block] for row in weighted]
        else:
            self.dense += weighted @ block.T
        located = [term.locate(rows.batch) for term in self._terms]
        if not worth_compiling(rows.batch.total) and not self.pairs:
            for (segments, u), *totals in zip(located, self.powers, self.crosses, strict=True):
                _count_moments(segments, u, weighted, *totals)
            return
        located = [(uniform(np.asarray(s, dtype=np.int32)), uniform(u)) for s, u in located]
        for (segments, u), powers, crosses in zip(located, self.powers, self.crosses, strict=True):
            _add_moments(segments, u, weighted, powers, crosses)
        for (a, b), moments in self.pairs.items():
            _add_pair_moments(*located[a], *located[b], weighted[0], moments)


def _count_moments(
    segments: Integers, u: Floats, weighted: Floats, powers: Floats, crosses: Floats
) -> None:
    """`_add_moments` in NumPy, for rows too few to be worth compiling for."""
    for values, totals in zip(weighted, [powers, *crosses], strict=True):
        for power in range(totals.shape[1]):
            totals[:, power] += np.bincount(segments, values, len(totals))
            values = values * u


@kernel
def _add_moments(
    segments: Integers, u: Floats, weighted: Floats, powers: Floats, crosses: Floats
) -> None:
    weights = weighted[0]
    if crosses.shape[2] != 4:
        for column in range(len(weighted)):
            totals = powers if column == 0 else crosses[column - 1]
            for i in range(len(u)):
                s, value = np.uint32(segments[i]), weighted[column, i]
                for p in range(totals.shape[1]):
                    totals[s, p] += value
                    value *= u[i]
        return
    # Cubics are the usual case, and are several times quicker with loops of known length.
    flat = powers.reshape(-1)
    for i in range(len(u)):
        at, value, v = np.uint64(7 * segments[i]), weights[i], u[i]
        for p in range(7):
            flat[at + np.uint64(p)] += value
            value *= v
    for column in range(len(crosses)):
        flat, values = crosses[column].reshape(-1), weighted[column + 1]
        for i in range(len(u)):
            at, value, v = np.uint64(4 * segments[i]), values[i], u[i]
            for p in range(4):
                flat[at + np.uint64(p)] += value
                value *= v


@kernel
def _add_pair_moments(
    first: Integers, u: Floats, second: Integers, v: Floats, weights: Floats, moments: Floats
) -> None:
    _, stride, first_order, second_order = moments.shape
    flat = moments.reshape(-1)
    if first_order == 4 and second_order == 4:
        for i in range(len(u)):
            at = np.uint64(16 * (first[i] * stride + second[i]))
            value, a, b = weights[i], u[i], v[i]
            powers = (1.0, b, b * b, b * b * b)
            for p in range(4):
                for q in range(4):
                    flat[at + np.uint64(4 * p + q)] += value * powers[q]
                value *= a
        return
    for i in range(len(u)):
        at, outer = (first[i] * stride + second[i]) * first_order * second_order, weights[i]
        for _ in range(first_order):
            value = outer
            for _ in range(second_order):
                flat[np.uint64(at)] += value
                at, value = at + 1, value * v[i]
            outer *= u[i]
