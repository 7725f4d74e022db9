"""The solution as λ varies."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Floats
from basisfit.solvers.estimate import Estimate
from basisfit.solvers.objective import Objective
from basisfit.solvers.rules import GIVEN


@dataclass(frozen=True, eq=False)
class Path:
    """Weights, degrees of freedom and score at descending λ. `Fit.path` returns it.

    Attributes
    ----------
    lam : ndarray, shape (points,)
        With several λ this is the first term's, and the others keep their ratios to it.
    coef : ndarray, shape (points, weights) or (points, weights, outputs)
    edf : ndarray, shape (points,)
    score : ndarray, shape (points,)
        Lower is better: −2 ln evidence up to a constant, or an estimated mean squared error.
    score_error : ndarray or None
        The standard error of a K-fold score.
    rule : str
        What ``score`` is: the rule that chose λ, or ``"gcv"`` where λ was given.
    chosen : float
        The fit's own value of ``lam``.
    """

    lam: Floats
    coef: Floats
    edf: Floats
    score: Floats
    score_error: Floats | None
    rule: str
    chosen: float
    _weights: Floats = field(default_factory=lambda: np.zeros(0), repr=False)  # the working ones


def trace(objective: Objective, estimate: Estimate, output: int | None) -> Path:
    """The path through an estimate; of one output if each has its own λ."""
    design, summary, problem = objective.design, objective.summary, objective.reduced
    if not estimate.lam:
        raise BasisfitError("this fit has no λ, so it has no path; fit it with a penalty")
    lam, which = np.array(list(estimate.lam.values()))[: len(problem.prior.labels)], 0
    if lam.shape[1] > 1:
        if output is None:
            raise BasisfitError("each output has its own λ; say which path you want with output=")
        problem, which = problem.output(output), output
    lam, rule = lam[:, which], objective.penalty.rule
    curve = estimate.curves[which] if estimate.curves else None
    criterion = (GIVEN if rule.needs_rows else rule).criterion([], None)
    multiples, u, edf, scores = objective.penalty.solver.trace(
        problem, lam, criterion, curve.multiples if curve else None
    )
    weights = problem.weights(u)
    working = weights.copy()
    weights[:, 0] += summary.target_shift[problem.outputs]
    converted = design.layout.matrix(summary.design_shift) @ weights
    coef = np.array(list(map(partial(objective.directions.coef, design), converted, u)))
    if output is not None and coef.shape[2] > 1:
        coef, working = coef[:, :, output, None], working[:, :, output, None]
    return Path(
        lam=multiples * lam[0],
        coef=coef[:, :, 0] if coef.shape[2] == 1 else coef,
        edf=edf + problem.rank,
        score=curve.scores if curve else scores.values,
        score_error=curve.errors if curve else None,
        rule="gcv" if rule.is_given else rule.name,
        chosen=float(lam[0]),
        _weights=working,
    )
