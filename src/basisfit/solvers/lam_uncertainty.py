"""How much wider the weights' posterior is because λ was estimated from the same rows.

Each smooth term's λ is integrated out with the others held, under a prior that is uniform in the
term's degrees of freedom. A first-order correction would add nothing where λ is infinite, which
is where a band is most too narrow: the rows could not tell a gentle curve from a line.
"""

from collections.abc import Iterator

import numpy as np

from basisfit._types import Floats, Mask
from basisfit.bases.design import Design
from basisfit.solvers.directions import Directions
from basisfit.solvers.evidence import Likelihood
from basisfit.solvers.penalties import Penalty
from basisfit.solvers.rules import EVIDENCE

# A term that spends more than this knows λ to a quarter, which widens its band by under 1%.
_SURE_FREEDOM = 30.0
# In ln λ: under twice the least standard deviation of the posterior, so sums are good to 1e-4.
_STEP = 0.35
# In ln λ beyond the last direction's information, where the prior has fallen to 1e-5.
_REACH = 12.0
# Information below this share of the penalty is rounding in one less a squared singular value.
_NO_INFORMATION = 1e-13


def uncertain_groups(design: Design, penalty: Penalty, directions: Directions) -> Iterator[Mask]:
    """The directions of each smooth term's λ from the evidence, or of several that overlap."""
    charged, owners = directions.prior.diagonals > 0, directions.penalised_owners
    if charged.size and penalty.rule is EVIDENCE and not penalty.on_weights:
        leaders = (charged @ charged.T).argmax(1)[charged.argmax(0)]
        for leader in np.unique(leaders):
            if not design.terms[owners[leaders == leader][0]].is_random:
                yield leaders == leader


def widening(
    groups: list[Mask], v: Floats, root: Floats, penalised_rss: Floats, likelihood: Likelihood
) -> Floats:
    """W, for which root · W is a root of the covariance with λ unknown; empty if it is no wider.

    ``v`` and ``root`` are the solution and its covariance's root where the penalty is ‖v‖².
    """
    if likelihood.residual_df <= 0:
        return np.zeros((0, 0))
    parts = [
        _added(v[own], root[own], penalised_rss, likelihood)
        for own in groups
        if own.sum() - (root[own] ** 2).sum() < _SURE_FREEDOM
    ]
    if not parts:
        return np.zeros((0, 0))
    added = np.vstack(parts)
    return np.linalg.cholesky(np.eye(root.shape[1]) + added.T @ added).astype(float)


def _added(v: Floats, root: Floats, penalised_rss: Floats, likelihood: Likelihood) -> Floats:
    """Rows whose Gram matrix one λ adds to the identity, the covariance of the root's columns.

    Along a singular vector with variance k, a multiple t of λ divides both the solution and its
    variance by 1 − k + tk.
    """
    left, spreads, axes = np.linalg.svd(root, full_matrices=False)
    kept = np.minimum(spreads**2, 1)
    seen = 1 - kept > _NO_INFORMATION
    if not seen.any() or not kept.all():
        return axes[:0]
    kept[~seen] = 1
    estimates, information = left.T @ v * seen[:, None], np.log((1 - kept[seen]) / kept[seen])
    steps = np.arange(
        (information.min() - _REACH) // _STEP, (max(information.max(), 0) + _REACH) // _STEP
    )
    multiples = np.exp(_STEP * steps)[:, None]
    gains = 1 / (1 - kept + multiples * kept)
    taken = multiples * kept * gains  # the share of each direction's freedom

    # Rounding must not let a curve through every row reach a sum of squares of zero.
    rss = penalised_rss + (multiples - 1) * gains @ estimates**2
    misfit = likelihood.misfit(np.maximum(rss, 10 * _NO_INFORMATION * penalised_rss)).sum(1)
    deviances = misfit - v.shape[1] * np.log(multiples * gains).sum(1)
    chances = np.exp((deviances.min() - deviances) / 2) * ((taken * gains) @ (1 - kept))
    chances /= chances.sum()

    variance = likelihood.variance or penalised_rss / likelihood.residual_df
    sizes = estimates / np.sqrt(kept[:, None] * variance)
    moves = gains - 1
    added = (chances * moves.T) @ moves * (sizes @ sizes.T) / v.shape[1]
    values, vectors = np.linalg.eigh(added + np.diag(np.maximum(chances @ moves, 0)))
    return (vectors * np.sqrt(np.maximum(values, 0))).T @ axes
