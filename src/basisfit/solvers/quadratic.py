"""Quadratic penalties: the solution for given λ, and the search for the best."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from basisfit._numerics.qr import invert_triangular, squared_norms, triangular_factor
from basisfit._types import Floats
from basisfit.solvers.criteria import Criterion, Scores
from basisfit.solvers.estimate import Curve, Solution
from basisfit.solvers.evidence import STIFF, NormalEquations, maximise_evidence
from basisfit.solvers.least_squares import Problem
from basisfit.solvers.spectrum import Spectrum

_ZOOM_POINTS = 21
_ZOOMS = 2


def solve_quadratic(problem: Problem, lam: Floats) -> Solution:
    """Least squares on [A; √D], which never forms AᵀA."""
    diagonal = lam @ problem.diagonals
    size, outputs = len(diagonal), problem.targets.shape[1]
    if size == 0:
        return Solution(np.zeros((0, outputs)), lam, diagonal, np.zeros((0, 0)))
    stacked = np.zeros((len(problem.design) + size, size + outputs), order="F")
    stacked[:-size] = np.hstack([problem.design, problem.targets])
    stacked[-size:, :size] = np.diag(np.sqrt(diagonal))
    factor = triangular_factor(stacked)[:size]
    root = invert_triangular(factor[:, :size])
    u = solve_triangular(factor[:, :size], factor[:, size:], check_finite=False)
    return Solution(u, lam, np.maximum(1 - diagonal * squared_norms(root.T), 0), root)


def choose_quadratic(problem: Problem, criterion: Criterion | None, one_error: bool) -> Solution:
    """The solution at the λ that a criterion prefers; None stands for the evidence.

    With ``one_error``, at the largest multiple of that λ within a standard error of it.
    """
    lam, converged = np.ones(len(problem.diagonals)), True
    if not problem.design.any():  # the rows cannot speak for any bend, so there is none
        return solve_quadratic(problem, lam * STIFF * problem.reach.max(initial=1))
    if len(lam) > 1:
        equations = NormalEquations(problem)
        log_lam, converged = _best_of_several(equations, criterion)
        lam = np.exp(log_lam)
        if criterion is None:  # no curve is kept for the evidence, which can be had again
            edge = -int((log_lam <= equations.lowest).any())
            return replace(solve_quadratic(problem, lam), edge=edge, converged=converged)
    spectrum = Spectrum.of(problem, lam)

    def score(multiples: Floats) -> Scores:
        if criterion is None:
            return Scores(spectrum.evidence(multiples))
        return criterion.along(problem, lam, spectrum, multiples)

    grid = spectrum.grid()
    scores = score(grid)
    best = _least(scores.values)
    multiple = grid[best] if len(lam) == 1 else 1.0
    if len(lam) == 1 and 0 < best < len(grid) - 1:
        multiple = _zoom(score, grid[best - 1], grid[best + 1])
    if one_error and scores.errors is not None:
        within = scores.values <= scores.values[best] + scores.errors[best]
        multiple = max(multiple, grid[within.argmax()])
    edge = int(multiple >= grid[0]) - int(multiple <= grid[-1])
    curve = Curve(grid / multiple, scores.values, scores.errors)
    solution = solve_quadratic(problem, lam * multiple)
    return replace(solution, curve=curve, edge=edge, converged=converged)


def _least(values: Floats) -> int:
    """The first, and so smoothest, of the points that tie for the least within rounding."""
    return int(np.argmax(values <= values.min() + 1e-13 * abs(values.min())))


def _zoom(score: Callable[[Floats], Scores], high: float, low: float) -> float:
    """Finer and finer grids, and then the vertex of a parabola."""
    for _ in range(_ZOOMS):
        grid = np.geomspace(high, low, _ZOOM_POINTS)
        values = score(grid).values
        best = min(max(int(values.argmin()), 1), _ZOOM_POINTS - 2)
        high, low = grid[best - 1], grid[best + 1]
    before, here, after = values[best - 1 : best + 2]
    bend = before - 2 * here + after
    offset = np.clip((before - after) / (2 * bend), -1, 1) if bend > 0 else 0.0
    return float(grid[best] * (low / grid[best]) ** offset)


def _best_of_several(
    equations: NormalEquations, criterion: Criterion | None
) -> tuple[Floats, bool]:
    """Each ln λ, and whether the search settled."""
    problem = equations.problem
    spectrum = Spectrum.of(problem, np.exp(equations.middle))
    grid = spectrum.grid(step=1.0)
    common = np.log(grid[_least(spectrum.evidence(grid))])
    # Far up, the evidence is too flat to show that a term needs less smoothing.
    start = np.minimum(equations.middle + min(common, 3.0), equations.highest)
    start[equations.blind] = equations.highest[equations.blind]
    log_lam, converged = maximise_evidence(equations, start)
    if criterion is None:
        return log_lam, converged

    from scipy.optimize import minimize

    def objective(point: Floats) -> tuple[float, Floats]:
        score, slopes = criterion.with_slopes(equations, point)
        if not np.isfinite(score):
            return 1e300, np.zeros_like(point)
        return problem.count * np.log(score / unit), problem.count * slopes / score

    start = np.minimum(log_lam, equations.middle + 8)
    unit = criterion.with_slopes(equations, start)[0]
    bounds = np.column_stack([np.minimum(equations.lowest, start), equations.highest])
    options = {"gtol": 1e-5, "ftol": 1e-12, "maxiter": 200}
    found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return found.x, found.nit < options["maxiter"]
