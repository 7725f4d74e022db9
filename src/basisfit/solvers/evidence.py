"""Several λ at once, by Newton's method on the restricted marginal likelihood (REML).

With D = Σⱼ λⱼdⱼ and H = AᵀA + D, the objective in ρ = ln λ is
ν · ln(RSS + uᵀDu) + ln|H| − ln|D|, where ν counts the observations left by the free part.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from basisfit._types import Floats
from basisfit.solvers.least_squares import Problem

STIFF = 1e8
_MOST_STEPS = 200
_LONGEST_STEP = 4.0
_FLAT = 1e-6


@dataclass(frozen=True)
class NormalSolution:
    """The solution for given λ by Cholesky, which is accurate enough to search with."""

    parts: Floats
    diagonal: Floats
    factor: Floats
    u: Floats

    @property
    def inverse(self) -> Floats:
        """H⁻¹."""
        upper = lapack.dpotri(self.factor)[0]
        return upper + np.triu(upper, 1).T


class NormalEquations:
    """AᵀA and Aᵀb of a problem, and the range of ln λ in which they can be solved."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.gram, self.moments = (
            problem.design.T @ problem.design,
            problem.design.T @ problem.targets,
        )
        # A term that adds nothing to the free part, like a spline of two values, is held stiff.
        information = np.diagonal(self.gram)
        self.blind = problem.diagonals @ information == 0
        ratios = [
            (STIFF * problem.reach if blind else information)[d > 0] / d[d > 0]
            for d, blind in zip(problem.diagonals, self.blind, strict=True)
        ]
        self.middle = np.log([max(np.median(ratio), 1e-9 * ratio.max()) for ratio in ratios])
        self.highest = np.log([STIFF * ratio.max() for ratio in ratios])
        self.highest[self.blind] = self.middle[self.blind]
        self.lowest = self.middle - np.log(1e10)

    def solve(self, log_lam: Floats) -> NormalSolution | None:
        """None where H is singular to rounding."""
        parts = np.exp(log_lam)[:, None] * self.problem.diagonals
        diagonal = parts.sum(0)
        factor, failed = lapack.dpotrf(self.gram + np.diag(diagonal))
        if failed:
            return None
        return NormalSolution(parts, diagonal, factor, lapack.dpotrs(factor, self.moments)[0])


def maximise_evidence(equations: NormalEquations, log_lam: Floats) -> tuple[Floats, bool]:
    """The best ln λ near a start, and whether the search settled."""
    problem = equations.problem
    solution = equations.solve(log_lam)
    if solution is None:
        return log_lam, True  # the fit is all but exact, and the start does as well as any
    value = _objective(problem, solution)
    for _ in range(_MOST_STEPS):
        gradient, hessian = _derivatives(problem, solution)
        at_bound = np.where(gradient > 0, log_lam <= equations.lowest, log_lam >= equations.highest)
        moving = ~at_bound & (np.abs(gradient) > _FLAT)
        if not moving.any():
            return log_lam, True
        curvatures, axes = np.linalg.eigh(hessian[np.ix_(moving, moving)])
        along = axes.T @ gradient[moving] / np.maximum(np.abs(curvatures), _FLAT / 10)
        step = np.zeros_like(log_lam)
        step[moving] = -axes @ np.clip(along, -_LONGEST_STEP, _LONGEST_STEP)
        for _ in range(12):
            trial = np.clip(
                log_lam + step, np.minimum(equations.lowest, log_lam), equations.highest
            )
            found = equations.solve(trial)
            if found is not None and (lower := _objective(problem, found)) < value:
                log_lam, solution, value = trial, found, lower
                break
            step /= 3
        else:  # what remains to be gained is below the objective's own rounding
            return log_lam, True
    return log_lam, False


def _penalised_rss(problem: Problem, solution: NormalSolution) -> Floats:
    return problem.rss(solution.u) + solution.diagonal @ solution.u**2 + problem.floor


def _objective(problem: Problem, solution: NormalSolution) -> float:
    complexity = np.log(np.diagonal(solution.factor) ** 2 / solution.diagonal).sum()
    return float(
        max(problem.spare, 0) * np.log(_penalised_rss(problem, solution)).mean() + complexity
    )


def _derivatives(problem: Problem, solution: NormalSolution) -> tuple[Floats, Floats]:
    parts, inverse = solution.parts, solution.inverse
    scaled = solution.u / np.sqrt(_penalised_rss(problem, solution))
    share = max(problem.spare, 0) / scaled.shape[1]
    slopes, fractions = parts @ scaled**2, parts / solution.diagonal
    gradient = share * slopes.sum(1) + parts @ np.diagonal(inverse) - fractions.sum(1)
    coupling = inverse * (inverse + 2 * share * scaled @ scaled.T)
    hessian = fractions @ fractions.T - parts @ coupling @ parts.T - share * slopes @ slopes.T
    return gradient, hessian + np.diag(gradient)
