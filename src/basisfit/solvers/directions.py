"""The directions in which working weights may move, split into free and penalised ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space

from basisfit._numerics.qr import squared_norms
from basisfit._types import EPSILON, Floats, Integers, Mask
from basisfit.bases.design import Design, distinct
from basisfit.bases.term import PenaltyBlock, Term
from basisfit.rows.survey import Ranges
from basisfit.solvers.prior import Coupling, Prior
from basisfit.summary.summary import Summary

# The relative rounding that a column picks up in the QR of its rows, with room for long sums.
QR_ROUNDING = 64 * EPSILON
# Below this share of a block's scale, a singular value or an off-diagonal part is rounding. Second
# differences of 5,000 weights reach down to 4e-7.
_NEGLIGIBLE = 1e-11
# The fractional parts of its multiples are as far from each other as any can be.
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True, eq=False)
class Directions:
    """Columns of ``free`` and ``penalised`` are changes to the weights of Φ's columns.

    Attributes
    ----------
    prior
        The penalty in the penalised directions, as a quadratic one.
    free_owners, penalised_owners
        The position of the term that each direction belongs to.
    dropped, idle
        The functions held at zero because they are constant, or zero, to rounding: their places
        among the columns of Φ, and their directions.
    noise
        For each column of Φ, the norm that rounding alone could give it.
    free_constant
        Whether the constant's weight is free: as the intercept, or on behalf of its carrier.
    scales
        Under a penalty on the reported weights, how far each direction moves its own.
    """

    free: Floats
    penalised: Floats
    prior: Prior
    free_owners: Integers
    penalised_owners: Integers
    dropped: Mask
    idle: Floats
    noise: Floats
    free_constant: bool
    scales: Floats | None = None

    def coef(self, design: Design, converted: Floats, u: Floats) -> Floats:
        """The reported weights; those that a penalty set are taken from it, so zeros are exact."""
        named = design.layout.named(converted)
        if self.scales is not None:
            own = named[design.intercept :]
            own[:] = 0
            own[~self.dropped[design.layout.reported]] = self.scales[:, None] * u
        return named


def _flat_columns(design: Design, summary: Summary, ranges: Ranges) -> tuple[Mask, Floats]:
    norms = np.sqrt(summary.sums_of_squares(centred=design.intercept)[: design.size])
    magnitudes = np.sqrt(summary.sums_of_squares(centred=False)[: design.size])
    noise = 2 * EPSILON * magnitudes + design.rounding(ranges) * np.sqrt(summary.total_weight)
    flat = norms <= noise
    has_flat = np.count_nonzero(flat) > 0
    for term, columns in zip(design.terms, design.slices, strict=True):
        if design.intercept and term.is_flat(ranges):
            flat[columns] = True
        elif has_flat and flat[columns].any() and term.conversion() is not None:
            flat[columns] = False  # a flat working function need not be a flat power
    return flat, noise + QR_ROUNDING * norms


def term_directions(
    design: Design,
    summary: Summary,
    ranges: Ranges,
    blocks_of: Callable[[Term], list[PenaltyBlock]],
    places: Sequence[int] | None = None,
) -> Directions:
    """For a quadratic penalty that gives each term some blocks, or none.

    With ``places``, of those terms only, and with rows for their columns only.
    """
    dropped, noise = _flat_columns(design, summary, ranges)
    usable, owner_of = np.zeros(design.size, dtype=bool), _owners(design)
    usable[design.layout.reported] = True
    if places is None:
        places, inside = range(len(design.terms)), np.full(design.size, True)
    else:
        inside = np.isin(owner_of, places)
        usable &= inside
    dropped &= usable
    blocks = [blocks_of(term) if place in places else [] for place, term in enumerate(design.terms)]
    constraints = dict(design.layout.constraints)
    for own, columns in zip(blocks, design.slices, strict=True):
        if own and not dropped[columns].all():
            dropped[columns] = False  # the penalty decides where there are no rows

    # Powers far from their origin give the constant's carrier vast weights, which would cancel.
    # So the constant is fitted as an intercept is, and handed over only in the reported weights.
    carriers = []
    if design.layout.carrier is not None:
        place, ones = design.layout.carrier
        charged = any(
            abs(b.root @ ones).max() > _NEGLIGIBLE * abs(b.root).max() for b in blocks[place]
        )
        if not (charged or dropped[design.slices[place]].any()):
            constraints[place], carriers = np.vstack([*constraints.get(place, ()), ones]), [place]

    axes, kept = np.eye(int(np.count_nonzero(inside))), usable & ~dropped
    free, owners = axes[:, kept[inside]], owner_of[kept]
    penalised, prior, penalised_owners = axes[:, :0], Prior((), axes[:0, :0]), owners[:0]
    if any(place in constraints or blocks[place] for place in places):
        parts = []
        for place, (label, columns) in enumerate(zip(design.labels, design.slices, strict=True)):
            span = np.eye(inside[columns].sum())[:, kept[columns][inside[columns]]]
            if place in constraints and span.size:
                span = span @ null_space(constraints[place] @ span)
            parts.append(_split(span, blocks[place], label))
        frees, penaliseds, priors = zip(*parts, strict=True)
        free, owners = _block_diagonal(frees)
        penalised, penalised_owners = _block_diagonal(penaliseds)
        prior = _joined(priors)
    if carriers:
        owners = np.concatenate([owners, carriers])
    return Directions(
        free,
        penalised,
        prior,
        owners,
        penalised_owners,
        dropped,
        axes[:, dropped[inside]],
        noise,
        design.intercept or bool(carriers),
    )


def weight_directions(
    design: Design, summary: Summary, ranges: Ranges, standardize: bool
) -> Directions:
    """For a penalty on the reported weights: each direction moves one of them."""
    flat, noise = _flat_columns(design, summary, ranges)
    reported = design.layout.reported
    square = design.layout.matrix(summary.design_shift)[1:, reported + 1]
    moves, diagonal = np.zeros((design.size, len(reported))), np.diagonal(square)
    moves[reported] = square
    if np.count_nonzero(square) > len(square) or (diagonal != 1).any():
        # It is triangular in some order, with rows of very unlike size.
        moves[reported] = np.linalg.inv(square / diagonal[:, None]) / diagonal
    spread, dropped = spreads(design, summary, moves), np.zeros(design.size, dtype=bool)
    # A power or a product can be flat though none of the working functions in it is.
    spreadless = spread * np.sqrt(summary.total_weight) <= noise @ np.abs(moves)
    dropped[reported] = flat[reported] | spreadless
    kept, owners = ~dropped[reported], _owners(design)[reported]
    scales = 1 / spread[kept] if standardize else np.ones(kept.sum())
    return Directions(
        free=moves[:, :0],
        penalised=moves[:, kept] * scales,
        prior=Prior(("",), np.ones((1, len(scales)))),
        free_owners=owners[:0],
        penalised_owners=owners[kept],
        dropped=dropped,
        idle=moves[:, ~kept],
        noise=noise,
        free_constant=design.intercept,
        scales=scales,
    )


def spreads(design: Design, summary: Summary, directions: Floats) -> Floats:
    """The standard deviation of the function in each direction; its RMS without an intercept."""
    squares = squared_norms(summary.design[1:, 1:] @ directions) / summary.total_weight
    if not design.intercept:
        origin = design.layout.matrix(summary.design_shift)[0, 1:]
        squares += ((summary.offsets[: design.size] - origin) @ directions) ** 2
    return np.sqrt(squares)


def _owners(design: Design) -> Integers:
    return np.arange(len(design.terms)).repeat([term.size for term in design.terms] or 0)


def _split(span: Floats, blocks: list[PenaltyBlock], label: str) -> tuple[Floats, Floats, Prior]:
    """A term's directions that cost nothing, those that do, and the penalty in the latter."""
    labels, roots, scales = [], [], []
    for block in blocks:
        root, scale = block.root @ span, abs(block.root).max()
        if np.abs(root).max(initial=0) > _NEGLIGIBLE * scale:
            labels.append(f"{label}: {block.margin}" if block.margin and blocks[1:] else label)
            roots.append(root / scale)
            scales.append([scale])
    if not roots:
        return span, span[:, :0], Prior((), np.zeros((0, 0)))
    if all((np.count_nonzero(root, axis=1) <= 1).all() for root in roots):  # diagonal already
        diagonals = np.array(list(map(squared_norms, roots))) * np.square(scales)
        charged = diagonals.any(0)
        return span[:, ~charged], span[:, charged], Prior(tuple(labels), diagonals[:, charged])

    stacked = np.vstack(roots)
    _, values, axes = np.linalg.svd(stacked, full_matrices=len(stacked) < span.shape[1])
    rank = int((values > _NEGLIGIBLE).sum())
    whitened, diagonals, couplings = axes[:rank].T / values[:rank], np.ones((1, rank)), []
    if len(roots) > 1:
        # The blocks now sum to the identity. Where they commute, as two always do, a generic
        # mixture of them has the eigenvectors of each.
        parts = [root @ whitened for root in roots]
        mixture = np.vstack([np.sqrt(j * _GOLDEN_RATIO % 1) * part for j, part in enumerate(parts)])
        rotation = np.linalg.eigh(mixture.T @ mixture)[1]
        whitened, parts = whitened @ rotation, [part @ rotation for part in parts]
        diagonals = np.array(list(map(squared_norms, parts)))
        diagonals[diagonals < QR_ROUNDING] = 0
        if any(np.abs(np.triu(part.T @ part, 1)).max() > _NEGLIGIBLE for part in parts):
            owners = np.repeat(range(len(parts)), list(map(len, parts)))
            couplings.append(
                Coupling(slice(0, rank), np.vstack(parts) * np.take(scales, owners, 0), owners)
            )
    prior = Prior(tuple(labels), diagonals * np.square(scales), tuple(couplings))
    return span @ axes[rank:].T, span @ whitened, prior


def _joined(priors: tuple[Prior, ...]) -> Prior:
    """The penalties of several terms, side by side."""
    couplings, lams, start = [], 0, 0
    for prior in priors:
        end = start + prior.diagonals.shape[1]
        couplings += [Coupling(slice(start, end), c.rows, c.owners + lams) for c in prior.couplings]
        lams, start = lams + len(prior.labels), end
    labels = distinct(label for prior in priors for label in prior.labels)
    return Prior(labels, _block_diagonal([p.diagonals for p in priors])[0], tuple(couplings))


def _block_diagonal(parts: Sequence[Floats]) -> tuple[Floats, Integers]:
    """The matrix, and which part each of its columns comes from."""
    widths = [part.shape[1] for part in parts]
    matrix, row, column = np.zeros((sum(map(len, parts)), sum(widths))), 0, 0
    for part, width in zip(parts, widths, strict=True):
        matrix[row : row + len(part), column : column + width] = part
        row, column = row + len(part), column + width
    return matrix, np.repeat(np.arange(len(parts)), widths)
