"""Continuation and local search for the concave penalties Σ|w|^q, q < 1.

Nearly every support holds a local minimum, so the task is to choose the support. The search walks
down a ladder of λ, which grows supports, and back up, which prunes them and so finds columns that
only help together. At each rung it also starts from the lasso, and adds, drops and swaps columns
while that lowers the objective. Effort is counted in moves, never in time, so results repeat.
"""

import math
from collections.abc import Iterator

import numpy as np

from basisfit._types import Floats, Mask
from basisfit.solvers.sparse.active_set import ActiveSet
from basisfit.solvers.sparse.local_minimum import LocalMinimum, descend
from basisfit.solvers.sparse.moves import ranked_moves
from basisfit.solvers.sparse.path import SparsePath, correlations
from basisfit.solvers.sparse.power import Power, zeroing_lam
from basisfit.solvers.sparse.support import Support

# The relative precision of weights while supports are compared, and in the answer.
ROUGH, EXACT = 1e-3, 1e-12
RELATIVE_TOLERANCE = 1e-8  # of the stationarity check: √ε
LASSO_STARTS = np.geomspace(1, 1e-8, 49)  # shares of the largest λ, six to a decade
LOOK_AHEAD = 9  # of those starts past the best: a decade and a half
MOST_RUNGS = 12  # that lead down to the first λ; each halves it, if so few will do
# Multiples of the smallest λ to which the walk goes on. Supports grow large there, so a problem
# with many columns takes only the first.
OVERSHOOT = np.array([0.3, 0.1, 1e-2, 1e-4])
MANY_COLUMNS = 300  # a judgement: a move costs the cube of the support
# Moves tried at each local minimum, shared among the λ asked for, and their limits at one λ.
PATH_TRIALS, FEWEST_TRIALS, MOST_TRIALS = 400, 2, 16
# Worse neighbours from which the search starts afresh, shared among the λ asked for.
PATH_DETOURS = 16
# The operations that ranking moves may cost, shared among the rungs.
RANKING_BUDGET = 2e10
MOST_ROUNDS = 50  # of moves at one λ; the next rung carries on from there


def local_search_path(design: Floats, target: Floats, lams: Floats, q: float) -> SparsePath:
    """The best local minimum found at each λ."""
    ladder = _ladder(lams, zeroing_lam(design, target, q), design.shape[1])
    penalties = [Power(lam, q) for lam in ladder]
    trials = min(max(PATH_TRIALS // len(lams), FEWEST_TRIALS), MOST_TRIALS)
    efforts = np.where(np.isin(ladder, lams), trials, FEWEST_TRIALS)
    search = _Search(design, target, q, RANKING_BUDGET / len(ladder))

    current = search.restart(np.zeros(design.shape[1]), penalties[0])
    downward = []
    for penalty, effort in zip(penalties, efforts, strict=True):
        current = search.improve(_resume(current, penalty), penalty, effort)
        rival = search.from_lasso(penalty)
        if rival is not None and rival.pattern != current.pattern:
            current = _better(current, search.improve(rival, penalty, effort))
        downward.append((current.weights, current.objective, current.pattern))

    solutions = {}
    for rung in reversed(range(len(ladder))):
        penalty, (weights, objective, pattern) = penalties[rung], downward[rung]
        current = _resume(current, penalty)
        if current.pattern != pattern:
            current = search.improve(current, penalty, efforts[rung])
        best = current
        if current.pattern != pattern and objective < current.objective:
            best = search.restart(weights, penalty)
        if ladder[rung] in lams:
            best = search.detour(best, penalty, PATH_DETOURS // len(lams))
            solutions[ladder[rung]] = _resume(best, penalty, EXACT).weights

    weights = np.array([solutions[lam] for lam in lams])
    edf = np.count_nonzero(weights, axis=1).astype(np.float64)
    return SparsePath(weights, edf, _is_stationary(design, target, weights, lams, q))


def _ladder(lams: Floats, top: float, width: int) -> Floats:
    """The λ asked for, with rungs that lead down to them from `top` and on below them."""
    doublings = math.log2(top) - math.log2(lams.max())
    rungs = min(max(math.ceil(doublings), 0), MOST_RUNGS)
    approach = np.geomspace(top, lams.max(), rungs, endpoint=False)
    below = lams.min() * (OVERSHOOT[:1] if width > MANY_COLUMNS else OVERSHOOT)
    return np.unique(np.concatenate([approach, lams, below]))[::-1]


def _resume(start: LocalMinimum, penalty: Power, tolerance: float = ROUGH) -> LocalMinimum:
    return descend(start.support.copy(), start.weights.copy(), penalty, tolerance)


def _better(incumbent: LocalMinimum, rival: LocalMinimum) -> LocalMinimum:
    return rival if rival.objective < incumbent.objective * (1 - 1e-12) else incumbent


def _ranking_cost(current: LocalMinimum) -> int:
    return len(current.weights) * current.support.size**2


class _LassoStarts:
    """Points of the lasso path, computed only as far down as they are wanted."""

    def __init__(self, design: Floats, target: Floats, q: float) -> None:
        self.design, self.target, self.q = design, target, q
        self.solver = ActiveSet.lasso(design, target)
        self.thresholds = np.abs(target @ design).max() * LASSO_STARTS
        self.weights = [np.zeros(design.shape[1])]
        self.losses, self.sizes = [float(target @ target) / 2], [0.0]

    def best(self, strength: float) -> int:
        """The index of the point with the least ‖b − Aw‖²/2 + strength·Σ|w|^q."""
        while True:
            best = int(np.argmin(np.add(self.losses, np.multiply(strength, self.sizes))))
            known = len(self.weights)
            if known > best + LOOK_AHEAD or known == len(self.thresholds):
                return best
            self.solver.minimise(np.full(self.design.shape[1], self.thresholds[known]))
            self.weights.append(weights := self.solver.weights.copy())
            self.losses.append(np.sum((self.target - self.design @ weights) ** 2) / 2)
            self.sizes.append(np.sum(np.abs(weights) ** self.q))


class _Search:
    """The ways to reach a better local minimum at one λ."""

    def __init__(self, design: Floats, target: Floats, q: float, budget: float) -> None:
        self.design, self.target, self.budget = design, target, budget
        self.lassos = _LassoStarts(design, target, q)
        self.last_lasso = -1

    def restart(self, weights: Floats, penalty: Power) -> LocalMinimum:
        support = Support(self.design, self.target, np.flatnonzero(weights))
        return descend(support, weights.copy(), penalty, ROUGH)

    def from_lasso(self, penalty: Power) -> LocalMinimum | None:
        """Descend from the best point of the lasso path, unless the last rung tried the same."""
        best = self.lassos.best(penalty.strength)
        if best == self.last_lasso:
            return None
        self.last_lasso = best
        return self.restart(self.lassos.weights[best], penalty)

    def detour(self, current: LocalMinimum, penalty: Power, count: int) -> LocalMinimum:
        """Look for a better minimum that lies behind one of `count` worse neighbours."""
        if not count or _ranking_cost(current) * count * MOST_ROUNDS > self.budget:
            return current
        best = current
        for start in _neighbours(current, penalty, count):
            if start.pattern != current.pattern:
                best = _better(best, self.improve(start, penalty, count // 2, current.pattern))
        return best if best is current else self.improve(best, penalty, count)

    def improve(
        self, current: LocalMinimum, penalty: Power, trials: int, barred: bytes = b""
    ) -> LocalMinimum:
        """Take the first neighbour that is better, until none is. Never enter `barred`."""
        budget = self.budget
        for _ in range(MOST_ROUNDS):
            budget -= _ranking_cost(current)
            for rival in _neighbours(current, penalty, trials if budget > 0 else 0):
                if _better(current, rival) is rival and rival.pattern not in (
                    current.pattern,
                    barred,
                ):
                    current = rival
                    break
            else:
                break
        return current


def _neighbours(current: LocalMinimum, penalty: Power, trials: int) -> Iterator[LocalMinimum]:
    """Nearby local minima, the most promising first."""
    if (swept := _coordinate_sweep(current, penalty)) is not None:
        yield swept
    if not trials:
        return
    for leaving, entering, weights in ranked_moves(current, penalty, trials):
        support = current.support.copy()
        if leaving is not None:
            support.drop(leaving)
        if entering is None or support.add(entering):
            yield descend(support, weights, penalty, ROUGH)


def _coordinate_sweep(current: LocalMinimum, penalty: Power) -> LocalMinimum | None:
    """Switch every weight that gains by jumping to or from zero while the others stand still.

    This changes many columns at once, which is what a large problem needs.
    """
    design, curvatures = current.support.design, current.support.norms**2
    moments = np.abs(current.residual @ design + curvatures * current.weights)
    switches = np.flatnonzero(
        (moments > penalty.entry_moment(curvatures)) != (current.weights != 0)
    )
    if not len(switches):
        return None
    support, weights = current.support.copy(), current.weights.copy()
    residual = current.residual.copy()
    for column in switches[np.argsort(-moments[switches] / support.norms[switches])].tolist():
        old, values, curvature = weights[column], design[:, column], curvatures[column]
        new = penalty.proximal(values @ residual + curvature * old, curvature)
        if old and not new:
            support.drop(int(np.argmax(support.columns == column)))
        elif new and not old and not support.add(column):
            continue
        residual -= (new - old) * values
        weights[column] = new
    return descend(support, weights, penalty, ROUGH)


def _is_stationary(design: Floats, target: Floats, weights: Floats, lams: Floats, q: float) -> Mask:
    """Whether aⱼ·r = φ′(wⱼ) on the support. A zero weight is always a local minimum."""
    correlation, error = correlations(design, target, weights)
    zero = weights == 0
    slopes = lams[:, None] * Power(1.0, q).slope(np.where(zero, 1.0, weights))
    balanced = np.abs(correlation - slopes) <= error + RELATIVE_TOLERANCE * np.abs(slopes)
    return np.all(balanced | zero, axis=1)
