"""Quadratic penalties: the solution for given λ, and the search for the best."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import lapack

from basisfit._numerics.qr import invert_triangular, squared_norms, triangular_factor
from basisfit._types import Floats
from basisfit.solvers.criteria import Criterion, Scores
from basisfit.solvers.estimate import PenalisedSolution, ScoreCurve
from basisfit.solvers.evidence import STIFF
from basisfit.solvers.least_squares import ReducedProblem
from basisfit.solvers.normal_equations import NormalEquations
from basisfit.solvers.rules import EVIDENCE, Rule
from basisfit.solvers.spectrum import Spectrum

# Two tenfold zooms leave steps of 0.0035 in ln λ, on which a parabola gives λ to six digits.
_ZOOMS, _ZOOM_POINTS = 2, 21
_ZOOM_STEPS = np.linspace(0, 1, _ZOOM_POINTS)  # as shares of the bracket


class Quadratic:
    """P = uᵀSu, whose solution is linear in the targets and so has a covariance."""

    q, is_linear = 2.0, True

    def solve(self, problem: ReducedProblem, lam: Floats) -> list[PenalisedSolution]:
        """Least squares on [AT; I], where u = Tv makes the penalty ‖v‖². It never forms AᵀA."""
        size, outputs = problem.design.shape[1], problem.targets.shape[1]
        if size == 0:
            return [PenalisedSolution(np.zeros((0, outputs)), lam, np.zeros(0), np.zeros((0, 0)))]
        whitening = problem.prior.whitened(lam)
        stacked = np.zeros((len(problem.design) + size, size + outputs), order="F")
        stacked[:-size] = np.hstack([whitening.columns(problem.design), problem.targets])
        stacked[-size:, :size] = np.eye(size)
        factor = triangular_factor(stacked)[:size]
        root = invert_triangular(factor[:, :size])
        v = lapack.dtrtrs(factor[:, :size], factor[:, size:])[0]
        u, freedom = whitening.weights(v), np.maximum(1 - squared_norms(root.T), 0)
        complexity = 2 * float(np.log(np.diagonal(factor)).sum())
        whitened, root = (v, root), whitening.weights(root)
        return [PenalisedSolution(u, lam, freedom, root, squared_norms(v), complexity, whitened)]

    def choose(
        self, problem: ReducedProblem, rule: Rule, criterion: Criterion
    ) -> list[PenalisedSolution]:
        """`solve` at the λ that a rule prefers."""
        lam = np.ones(len(problem.prior.labels))
        if not problem.design.any():  # the rows cannot speak for any bend, so there is none
            return self.solve(problem, lam * STIFF * problem.reach.max(initial=1))
        multiple, converged, curve, edges = 1.0, True, None, np.zeros(1, dtype=int)
        if len(lam) > 1:
            equations = NormalEquations(problem)
            log_lam, converged = criterion.best_of_several(equations)
            lam = np.exp(log_lam)
            edges = np.where(log_lam >= equations.highest, 1, -1 * (log_lam <= equations.lowest))
        if len(lam) == 1 or rule.needs_rows:
            spectrum = Spectrum.of(problem, lam)
            score, grid = partial(criterion.along, problem, spectrum), spectrum.grid()
            scores = score(grid)
            if rule is EVIDENCE and scores.values.argmin() == len(grid) - 1:
                # The fit changes no more down there, but a variance is σ²/λ, however large.
                grid = spectrum.grid(
                    to_rounding=problem.likelihood.residual_df > len(spectrum.squares)
                )
                scores = score(grid)
            multiple = _least(score, grid, scores) if len(lam) == 1 else multiple
            if rule.one_error:
                multiple = max(multiple, grid[scores.first_within_one_error()])
            edge = int(multiple >= grid[0]) - int(multiple <= grid[-1])
            edges = np.full(len(lam), edge) if edge else np.maximum(edges, 0)
            curve = ScoreCurve(grid / multiple, *scores)
        (solution,) = self.solve(problem, lam * multiple)
        return [replace(solution, curve=curve, edges=tuple(edges.tolist()), converged=converged)]

    def trace(
        self, problem: ReducedProblem, lam: Floats, criterion: Criterion, multiples: Floats | None
    ) -> tuple[Floats, Floats, Floats, Scores]:
        """Multiples of λ, if none are given; and u, the edf and the score at each."""
        spectrum = Spectrum.of(problem, lam)
        multiples = np.unique(np.r_[spectrum.grid(), 1])[::-1] if multiples is None else multiples
        u = spectrum.vectors @ spectrum.steps(multiples)
        return multiples, u, spectrum.edf(multiples), criterion.along(problem, spectrum, multiples)


def _least(score: Callable[[Floats], Scores], grid: Floats, scores: Scores) -> float:
    """The best point of a grid, refined by finer ones and then by the vertex of a parabola."""
    least = scores.values.min()
    best = int(np.argmax(scores.values <= least + 1e-13 * abs(least)))  # the smoothest of ties
    if best in (0, len(grid) - 1):
        return float(grid[best])
    for _ in range(_ZOOMS):
        grid = grid[best - 1] * (grid[best + 1] / grid[best - 1]) ** _ZOOM_STEPS
        values = score(grid).values
        best = min(max(int(values.argmin()), 1), _ZOOM_POINTS - 2)
    before, here, after = values[best - 1 : best + 2]
    bend = before - 2 * here + after
    offset = min(max((before - after) / (2 * bend), -1), 1) if bend > 0 else 0.0
    return float(grid[best] * (grid[best + 1] / grid[best]) ** offset)
