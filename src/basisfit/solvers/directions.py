"""The directions in which working weights may move, split into free and penalised ones.

Penalised directions are chosen so that every penalty is diagonal in them: P(u) = Σᵢ dᵢ |uᵢ|^q.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space

from basisfit._numerics.qr import squared_norms
from basisfit._types import EPSILON, Floats, Integers, Mask
from basisfit.bases.design import Design, distinct
from basisfit.bases.term import PenaltyBlock
from basisfit.rows.survey import Ranges
from basisfit.summary.summary import Summary


@dataclass(frozen=True, eq=False)
class Directions:
    """Columns of ``free`` and ``penalised`` are changes to the weights of Φ's columns.

    Attributes
    ----------
    diagonals, labels
        For each λ, the dᵢ that it multiplies, and its name.
    free_owners, penalised_owners
        The position of the term that each direction belongs to.
    dropped, idle
        The functions held at zero because they are constant, or zero, to rounding: their places
        among the columns of Φ, and their directions.
    noise
        For each column of Φ, the norm that rounding alone could give it.
    """

    free: Floats
    penalised: Floats
    diagonals: Floats
    labels: tuple[str, ...]
    free_owners: Integers
    penalised_owners: Integers
    dropped: Mask
    idle: Floats
    noise: Floats


def _flat_columns(design: Design, summary: Summary, ranges: Ranges) -> tuple[Mask, Floats]:
    norms = np.sqrt(summary.sums_of_squares(centred=design.intercept)[: design.size])
    magnitudes = np.sqrt(summary.sums_of_squares(centred=False)[: design.size])
    noise = 2 * EPSILON * magnitudes + design.rounding(ranges) * summary.factor[0, 0]
    flat = norms <= noise
    for term, columns in zip(design.terms, design.slices, strict=True):
        if design.intercept and term.is_flat(ranges):
            flat[columns] = True
        elif flat[columns].any() and term.conversion() is not None:
            flat[columns] = False  # a flat working function need not be a flat power
    return flat, noise + 64 * EPSILON * norms


def term_directions(design: Design, summary: Summary, ranges: Ranges, smooth: bool) -> Directions:
    """For maximum likelihood, or with ``smooth`` for each term's own roughness penalties."""
    dropped, noise = _flat_columns(design, summary, ranges)
    usable = np.zeros(design.size, dtype=bool)
    usable[design.layout.reported] = True
    dropped &= usable
    axes = np.eye(design.size)
    if not smooth and not design.layout.constraints:  # no term needs work of its own
        kept, owners = usable & ~dropped, _owners(design)
        free_and_none = axes[:, kept], axes[:, :0], axes[:0, :0], ()
        return Directions(
            *free_and_none, owners[kept], owners[:0], dropped, axes[:, dropped], noise
        )
    free, penalised, diagonals, labels = [], [], [], []
    for place, (term, columns) in enumerate(zip(design.terms, design.slices, strict=True)):
        roughness = term.penalty_blocks() if smooth else []
        if roughness and not dropped[columns].all():
            dropped[columns] = False  # the penalty decides where there are no rows
        block = np.eye(term.size)[:, usable[columns] & ~dropped[columns]]
        if place in design.layout.constraints and block.size:
            block = block @ null_space(design.layout.constraints[place] @ block)
        rough = block[:, :0]
        if roughness and block.size:
            block, rough, own = _diagonalised(block, roughness)
            if rough.size:
                diagonals.append(own)
                label, several = design.labels[place], len(roughness) > 1
                labels += [f"{label}: {one.margin}" if several else label for one in roughness]
        free.append(block)
        penalised.append(rough)
    free_owners, penalised_owners = (
        np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts] or 0)
        for parts in (free, penalised)
    )
    return Directions(
        _block_diagonal(free),
        _block_diagonal(penalised),
        _block_diagonal(diagonals),
        distinct(labels),
        free_owners,
        penalised_owners,
        dropped,
        axes[:, dropped],
        noise,
    )


def weight_directions(
    design: Design, summary: Summary, ranges: Ranges, standardize: bool
) -> tuple[Directions, Integers, Floats]:
    """For a penalty on the reported weights: direction i moves one of them by ``scales[i]``.

    Also returns which reported weight (the intercept apart) that is, and the scales.
    """
    flat, noise = _flat_columns(design, summary, ranges)
    reported = design.layout.reported
    conversion = design.layout.matrix(summary.design_shift)
    square = conversion[1:, reported + 1]
    moves = np.zeros((design.size, len(reported)))
    is_identity = np.count_nonzero(square) == len(square) and (np.diagonal(square) == 1).all()
    moves[reported] = square if is_identity else _inverse(square)
    spread, dropped = spreads(design, summary, moves), np.zeros(design.size, dtype=bool)
    # A power or a product can be flat though none of the working functions in it is.
    dropped[reported] = flat[reported] | (spread * summary.factor[0, 0] <= noise @ np.abs(moves))
    kept = np.flatnonzero(~dropped[reported])
    penalised, scales = moves[:, kept], 1 / spread[kept] if standardize else np.ones(len(kept))
    owners = _owners(design)
    directions = Directions(
        penalised[:, :0],
        penalised * scales,
        np.ones((1, len(kept))),
        ("",),
        owners[:0],
        owners[reported[kept]],
        dropped,
        moves[:, dropped[reported]],
        noise,
    )
    return directions, kept, scales


def spreads(design: Design, summary: Summary, directions: Floats) -> Floats:
    """The standard deviation of the function in each direction; its RMS without an intercept."""
    squares = squared_norms(summary.design[1:, 1:] @ directions) / summary.total_weight
    if not design.intercept:
        origin = design.layout.matrix(summary.design_shift)[0, 1:]
        squares += ((summary.offsets[: design.size] - origin) @ directions) ** 2
    return np.sqrt(squares)


def _owners(design: Design) -> Integers:
    return np.repeat(np.arange(len(design.terms)), [term.size for term in design.terms] or 0)


def _inverse(conversion: Floats) -> Floats:
    """It is triangular in some order, with rows of very unlike size."""
    diagonal = np.diagonal(conversion)
    return np.linalg.inv(conversion / diagonal[:, None]) / diagonal


def _diagonalised(block: Floats, roughness: list[PenaltyBlock]) -> tuple[Floats, Floats, Floats]:
    """Split a term's directions into those that cost nothing and those that do."""
    roots = [one.root @ block for one in roughness]
    _, values, axes = np.linalg.svd(np.vstack(roots))
    rank = int((values > 1e-11 * max(np.abs(one.root).max() for one in roughness)).sum())
    whitened = axes[:rank].T / values[:rank]
    if len(roots) > 1:
        # The penalties now sum to the identity and commute, so a generic mixture of them has
        # the eigenvectors of each.
        parts = [root @ whitened for root in roots]
        mixture = sum(np.pi**-j * part.T @ part for j, part in enumerate(parts))
        whitened = whitened @ np.linalg.eigh(mixture)[1]
    diagonals = np.array([squared_norms(root @ whitened) for root in roots])
    return block @ axes[rank:].T, block @ whitened, np.where(diagonals > 1e-14, diagonals, 0)


def _block_diagonal(parts: list[Floats]) -> Floats:
    matrix = np.zeros((sum(len(part) for part in parts), sum(part.shape[1] for part in parts)))
    row = column = 0
    for part in parts:
        matrix[row : row + len(part), column : column + part.shape[1]] = part
        row, column = row + len(part), column + part.shape[1]
    return matrix
