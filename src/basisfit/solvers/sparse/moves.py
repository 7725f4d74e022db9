"""Add, drop and swap moves on the support of a local minimum, ranked without solving them.

As in stepwise regression, each move refits the weights that stay. Their penalty is replaced by its
tangent, which gives every refit in closed form.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from basisfit._types import Floats
from basisfit.solvers.sparse.local_minimum import LocalMinimum
from basisfit.solvers.sparse.power import Power
from basisfit.solvers.sparse.support import DEPENDENT

# So many of the moves that the tangents favour are ranked again by the true objective.
SHORTLIST = 256


class Move(NamedTuple):
    """A position in the support to drop, a column to add, and the weights to descend from."""

    leaving: int | None
    entering: int | None
    weights: Floats


def ranked_moves(current: LocalMinimum, penalty: Power, count: int) -> Iterator[Move]:
    """The `count` most promising moves, best first."""
    support, size = current.support, current.support.size
    inside = current.weights[support.columns]
    outside = np.flatnonzero((current.weights == 0) & (support.norms > 0))
    slopes, inverse = penalty.slope(inside), support.inverse()

    # The tables have a row for each leaving column and a column for each entering one.
    # The last row and the last column stand for none.
    entering = np.zeros((len(support.target), len(outside) + 1))
    entering[:, :-1] = support.design[:, outside]
    shares = np.zeros((size + 1, len(outside) + 1))  # the regression of aⱼ on the support
    shares[:-1] = inverse @ entering[:size]
    own = np.zeros(size + 1)  # the squared length of aᵢ outside the rest of the support
    own[:-1] = 1 / np.einsum("ij,ij->i", inverse, inverse)
    lost = np.append(inside, 0.0)
    moments = current.residual @ entering + (own * lost)[:, None] * shares
    curvatures = np.einsum("ij,ij->j", entering[size:], entering[size:]) + own[:, None] * shares**2
    possible = (curvatures > (DEPENDENT * np.append(support.norms[outside], 0)) ** 2) & (
        moments != 0
    )
    gained = np.zeros_like(moments)
    gained[possible] = _entering_weights(moments[possible], curvatures[possible], penalty)
    possible[:-1, -1] = True

    # The change in ‖r‖²/2 + slopes·w, and then in the two penalties that have no tangent.
    tilted = (own * lost**2 / 2)[:, None] + gained * (curvatures * gained / 2 - moments)
    tilted += penalty.value(gained)
    estimates = tilted + ((1 - 1 / penalty.q) * np.append(slopes * inside, 0.0))[:, None]
    listed = np.flatnonzero(possible)
    if len(listed) > SHORTLIST:
        listed = listed[np.argpartition(estimates.ravel()[listed], SHORTLIST)[:SHORTLIST]]
    rows, columns = np.divmod(listed, len(outside) + 1)

    # Refit: make way for the entering weight, then cancel what is left of the leaving one.
    new = gained[rows, columns]
    kept = lost - new[:, None] * shares.T[columns]
    each = np.arange(len(rows))
    covariances = np.zeros((size + 1, size + 1))
    covariances[:-1, :-1] = inverse @ inverse.T
    kept -= (kept[each, rows] * own[rows])[:, None] * covariances[rows]
    kept[each, rows] = 0.0
    kept = kept[:, :-1]
    objectives = tilted[rows, columns] - (kept - inside) @ slopes + penalty.value(kept).sum(axis=1)

    for move in np.argsort(objectives)[:count]:
        drops, adds = rows[move] < size, columns[move] < len(outside)
        if np.count_nonzero(kept[move]) != size - drops:
            continue
        weights = np.zeros_like(current.weights)
        weights[support.columns] = kept[move]
        column = int(outside[columns[move]]) if adds else None
        if adds:
            weights[column] = new[move]
        yield Move(int(rows[move]) if drops else None, column, weights)


def _entering_weights(moments: Floats, curvatures: Floats, penalty: Power) -> Floats:
    """Roughly the nonzero minimum of curvature·w²/2 − moment·w + φ(w).

    Where there is none the weight is still kept from zero, since the move may pay once the other
    weights have followed.
    """
    free = sizes = np.abs(moments) / curvatures
    least = (1 - penalty.q) / (2 - penalty.q) * free
    for _ in range(3):
        sizes = np.maximum(free - penalty.slope(sizes) / curvatures, least)
    return np.copysign(sizes, moments)
