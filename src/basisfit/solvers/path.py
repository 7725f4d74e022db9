"""The solution as λ varies."""

from dataclasses import dataclass

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Floats
from basisfit.solvers.criteria import gcv
from basisfit.solvers.estimate import Estimate
from basisfit.solvers.shrinkage import gcv_scores, lam_grid, paths
from basisfit.solvers.solve import Setup
from basisfit.solvers.sparse import lasso_bends
from basisfit.solvers.spectrum import Spectrum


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


def trace(setup: Setup, estimate: Estimate, output: int | None) -> Path:
    """The path through an estimate; of one output if each has its own λ."""
    penalty, problem = setup.penalty, setup.problem
    if penalty is None or not estimate.lam:
        raise BasisfitError("this fit has no λ, so it has no path; fit it with a penalty")
    lam = np.array(list(estimate.lam.values()))[: len(problem.diagonals)]
    if lam.shape[1] > 1 and output is None:
        raise BasisfitError("each output has its own λ; say which path you want with output=")
    which = output if output is not None and lam.shape[1] > 1 else 0
    if lam.shape[1] > 1:
        problem = problem.output(which)
    lam, rule = lam[:, which], penalty.rule or "gcv"
    curve = estimate.curves[which] if estimate.curves else None

    if penalty.exponent_and_mix[0] == 2:
        spectrum = Spectrum.of(problem, lam)
        multiples = curve.multiples if curve else np.unique(np.r_[spectrum.grid(), 1])[::-1]
        weights = problem.base + spectrum.moves @ spectrum.steps(multiples)
        edf, steps = spectrum.edf(multiples), None
        score = gcv(problem, spectrum.rss(multiples), edf[:, None])
        if rule == "evidence":
            score = spectrum.evidence(multiples)
    else:
        lams = curve.multiples * lam if curve else np.r_[lam_grid(problem, penalty), lam]
        if curve is None and penalty.exponent_and_mix == (1, 1):
            lams = np.r_[lams, lasso_bends(problem.design, problem.targets[:, 0])]
        lams = np.unique(lams[lams > 0])[::-1]
        multiples, found = lams / lam, paths(problem, penalty, lams)
        steps = np.stack([path.weights for path in found], axis=-1)
        weights, edf = problem.base + problem.moves @ steps, np.mean([p.edf for p in found], 0)
        score = gcv_scores(problem, found).values

    converted = setup.design.layout.matrix(setup.summary.design_shift) @ weights
    converted[:, 0] += setup.summary.target_shift[problem.outputs]
    coef = converted[:, 1 - setup.design.intercept :]
    if steps is not None:
        coef = np.array(list(map(setup.reported, converted, steps)))
    if output is not None and coef.shape[2] > 1:
        coef = coef[:, :, output, None]
    return Path(
        lam=multiples * lam[0],
        coef=coef[:, :, 0] if coef.shape[2] == 1 else coef,
        edf=edf + problem.root.shape[1],
        score=curve.scores if curve else score,
        score_error=curve.errors if curve else None,
        rule=rule,
        chosen=float(lam[0]),
    )
