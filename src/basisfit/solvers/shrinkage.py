"""Penalties that are not quadratic: the solution for a given λ, and the search along a path."""

from dataclasses import dataclass, replace

import numpy as np

from basisfit._numerics.kernel import worth_compiling
from basisfit._types import Floats
from basisfit.solvers.criteria import Criterion, Scores
from basisfit.solvers.estimate import PenalisedSolution, ScoreCurve
from basisfit.solvers.least_squares import ReducedProblem
from basisfit.solvers.rules import Rule
from basisfit.solvers.sparse import SparsePath, elastic_net_path, largest_lam, lasso_bends, lq_path

# glmnet's grid is 100 points over four decades. It is widened while the score still falls,
_POINTS, _DECADES = 100, (4, 8, 14)
# which means by more than half a per cent over the last tenth of the grid.
_STILL_FALLING = 0.995
# With fewer columns, or on a path other than the compiled sweep, threads mostly wait for the GIL.
THREADED_WIDTH = 128


@dataclass(frozen=True)
class Shrinkage:
    """P = mix · Σ|u|^q + (1 − mix) · Σu²."""

    q: float
    mix: float = 1.0
    is_linear = False

    def path(self, problem: ReducedProblem, lams: Floats) -> tuple[Floats, Floats]:
        """The solutions at descending λ (λ, directions, outputs), and their edf (λ, outputs)."""
        found = self._paths(problem, lams)
        return np.dstack([p.weights for p in found]), np.column_stack([p.edf for p in found])

    def grid(self, problem: ReducedProblem, decades: int = _DECADES[0]) -> Floats:
        """Descending λ, from where nothing is left of the weights."""
        top = max(largest_lam(problem.design, t, self.q, self.mix) for t in problem.targets.T)
        # A higher power loosens its hold over proportionally more decades.
        return (top or 1.0) * np.logspace(0, -min(decades * max(self.q - 1, 1), 200), _POINTS)

    def solve(self, problem: ReducedProblem, lam: Floats) -> list[PenalisedSolution]:
        """A solution for each output."""
        solutions = []
        for path in self._paths(problem, lam):
            support, converged = path.weights[0] != 0, bool(path.converged[0])
            freedom = support * path.edf[0] / max(support.sum(), 1)
            solutions.append(PenalisedSolution(path.weights.T, lam, freedom, converged=converged))
        return solutions

    def choose(
        self, problem: ReducedProblem, rule: Rule, criterion: Criterion
    ) -> list[PenalisedSolution]:
        """`solve` at the λ that a rule prefers."""
        is_swept = self.q == self.mix == 1 and worth_compiling(int(problem.count) // 2)
        threads = is_swept and len(problem.design) >= THREADED_WIDTH
        for decades in _DECADES:
            lams = self.grid(problem, decades)
            scores = criterion.along_path(problem, self.path, lams, threads)
            best = int(scores.values.argmin())
            falling = scores.values[-1] < _STILL_FALLING * scores.values[-_POINTS // 10]
            edge = -int(best == len(lams) - 1 and falling)
            if not edge:
                break
        best = scores.first_within_one_error() if rule.one_error else best
        curve, edges = ScoreCurve(lams / lams[best], *scores), (edge or int(best == 0),)
        return [replace(s, curve=curve, edges=edges) for s in self.solve(problem, lams[best, None])]

    def trace(
        self, problem: ReducedProblem, lam: Floats, criterion: Criterion, multiples: Floats | None
    ) -> tuple[Floats, Floats, Floats, Scores]:
        """Multiples of λ, if none are given; and u, the edf and the score at each."""
        if multiples is None:
            is_lasso = self.q == self.mix == 1
            bends = lasso_bends(problem.design, problem.targets[:, 0]) if is_lasso else lam
            lams = np.r_[self.grid(problem), lam, bends]
            multiples = np.unique(lams[lams > 0])[::-1] / lam
        found = self.path(problem, multiples * lam)
        scores = criterion.along_path(problem, lambda *_: found, multiples * lam)
        return multiples, found[0], found[1].mean(1), scores

    def _paths(self, problem: ReducedProblem, lams: Floats) -> list[SparsePath]:
        if self.q == 1:
            # A single λ is the answer itself, and has the method that loses the fewest digits.
            compiled = len(lams) > 1 and worth_compiling(int(problem.count))
            design, targets = problem.design, problem.targets.T
            return [elastic_net_path(design, t, lams, self.mix, compiled) for t in targets]
        return [lq_path(problem.design, target, lams, self.q) for target in problem.targets.T]
