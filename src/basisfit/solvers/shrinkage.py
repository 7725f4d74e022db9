"""Penalties that are not quadratic: the solution for a given λ, and the search along a path."""

from collections.abc import Sequence

import numpy as np

from basisfit._types import Floats
from basisfit.solvers.criteria import Fold, Scores, gcv, pooled
from basisfit.solvers.estimate import Curve, Solution
from basisfit.solvers.least_squares import Problem
from basisfit.solvers.penalties import Penalty
from basisfit.solvers.sparse import SparsePath, elastic_net_path, largest_lam, lq_path

_POINTS = 100
_DECADES = (4, 8, 14)
_STILL_FALLING = 0.995


def paths(problem: Problem, penalty: Penalty, lams: Floats) -> list[SparsePath]:
    """Each output's solutions at descending λ."""
    q, mix = penalty.exponent_and_mix
    if q == 1:
        return [elastic_net_path(problem.design, t, lams, mix) for t in problem.targets.T]
    return [lq_path(problem.design, target, lams, q) for target in problem.targets.T]


def lam_grid(problem: Problem, penalty: Penalty, decades: int = _DECADES[0]) -> Floats:
    """Descending λ, from where nothing is left of the weights."""
    q, mix = penalty.exponent_and_mix
    top = max(largest_lam(problem.design, target, q, mix) for target in problem.targets.T)
    # A higher power loosens its hold over proportionally more decades.
    return (top or 1.0) * np.logspace(0, -min(decades * max(q - 1, 1), 200), _POINTS)


def gcv_scores(problem: Problem, found: list[SparsePath]) -> Scores:
    """Generalised cross-validation along the outputs' paths."""
    rss = np.array([problem.rss(u) for u in _stacked(found)])
    return Scores(gcv(problem, rss, np.column_stack([path.edf for path in found])))


def solve_shrunk(problem: Problem, penalty: Penalty, folds: Sequence[Fold]) -> list[Solution]:
    """A solution for each output, at the penalty's λ or the one that its rule chooses."""
    lams, best, curve, edge = np.array([penalty.setting]), 0, None, 0
    if penalty.rule is not None:
        for decades in _DECADES:
            lams = lam_grid(problem, penalty, decades)
            scores = _scores(problem, penalty, folds, lams)
            best = int(scores.values.argmin())
            falling = scores.values[-1] < _STILL_FALLING * scores.values[-10]
            edge = -int(best == len(lams) - 1 and falling)
            if not edge:
                break
        if penalty.rule == "cv1se" and scores.errors is not None:
            best = int(np.argmax(scores.values <= scores.values[best] + scores.errors[best]))
        curve, edge = Curve(lams / lams[best], scores.values, scores.errors), edge or int(best == 0)
    solutions = []
    for path in paths(problem, penalty, lams[best : best + 1]):
        u, support = path.weights[0], path.weights[0] != 0
        freedom = support * path.edf[0] / max(support.sum(), 1)
        lam, converged = lams[best : best + 1], bool(path.converged[0])
        solutions.append(Solution(u[:, None], lam, freedom, None, curve, edge, converged))
    return solutions


def _stacked(found: list[SparsePath]) -> Floats:
    return np.stack([path.weights for path in found], axis=-1)


def _scores(problem: Problem, penalty: Penalty, folds: Sequence[Fold], lams: Floats) -> Scores:
    if penalty.rule == "gcv":
        return gcv_scores(problem, paths(problem, penalty, lams))
    errors = []
    for fold in folds:
        # The same λ per row, since the loss is a sum over fewer of them.
        training = fold.training
        u = _stacked(paths(training, penalty, lams * training.count / problem.count))
        errors.append(fold.squared_error(training.base + training.moves @ u) + problem.floor)
    return pooled(folds, np.array(errors) @ problem.importance)
