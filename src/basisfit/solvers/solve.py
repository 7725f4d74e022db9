"""The one way from a summary and a penalty to an estimate."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from basisfit._types import Floats
from basisfit.bases.design import Design
from basisfit.rows.survey import Ranges
from basisfit.solvers import notes
from basisfit.solvers.bordered.estimation import BorderedProblem
from basisfit.solvers.constrained import ConstrainedProblem
from basisfit.solvers.covariance import DenseCovariance
from basisfit.solvers.criteria import Criterion
from basisfit.solvers.estimate import Estimate, PenalisedSolution
from basisfit.solvers.full_rank import full_rank_estimate
from basisfit.solvers.lam_uncertainty import uncertain_groups, widening
from basisfit.solvers.objective import Objective
from basisfit.solvers.penalties import NO_PENALTY, Penalty
from basisfit.summary.bordered import BorderedSummary
from basisfit.summary.summary import Summary


def solve(
    design: Design,
    summary: Summary,
    ranges: Ranges,
    penalty: Penalty | None,
    *,
    variance: float | None = None,
    parts: Sequence[Summary] = (),
    leave_one_out: Criterion | None = None,
    constrained: bool = True,
) -> Estimate:
    """Estimate the weights and λ, under the design's constraints unless ``constrained`` is False.

    ``variance`` is the known variance of the noise in a row of weight 1, or None to estimate it.
    A rule that needs folds is given their summaries as ``parts``, and ``"loo"`` its criterion.
    """
    penalty = NO_PENALTY if penalty is None or penalty.lam == 0 else penalty

    def free(penalty: Penalty) -> Estimate:
        if isinstance(summary, BorderedSummary) and penalty.keeps_bands:
            return BorderedProblem(design, summary, ranges, penalty, variance).estimate()
        if penalty is NO_PENALTY and (
            plain := full_rank_estimate(design, summary, ranges, variance)
        ):
            return plain
        objective = Objective(design, summary, ranges, penalty, variance)
        solutions = objective.solutions(parts, leave_one_out)
        return _estimate(objective, solutions).widened(_widenings(objective, solutions))

    if not (constrained and design.is_constrained):
        return free(penalty)
    return ConstrainedProblem(design, summary, variance).estimate(penalty, free)


def _widenings(objective: Objective, solutions: list[PenalisedSolution]) -> list[Floats]:
    if objective.design.is_rough:  # whose many λ are found too loosely to have a curvature
        return []
    groups = list(uncertain_groups(objective.design, objective.penalty, objective.directions))
    problem, found = objective.reduced, []
    for k, solution in enumerate(solutions if groups else []):
        own = problem.output(k) if solutions[1:] else problem
        assert solution.whitened is not None
        penalised_rss = own.rss(solution.u) + solution.penalty + own.floor
        found.append(widening(groups, *solution.whitened, penalised_rss, own.likelihood))
    return found


def _estimate(objective: Objective, solutions: list[PenalisedSolution]) -> Estimate:
    design, summary, problem = objective.design, objective.summary, objective.reduced
    directions, penalty = objective.directions, objective.penalty
    u = np.concatenate([solution.u for solution in solutions], axis=1)
    weights = problem.weights(u)
    converted = design.layout.convert(weights, summary.design_shift, summary.target_shift)

    freedom = np.array([solution.freedom for solution in solutions])
    edf = problem.rank + freedom.sum(1)
    owners, terms = directions.penalised_owners, len(design.terms)
    by_term = np.array([np.bincount(owners, own, terms) for own in freedom], dtype=float).T
    by_term += np.bincount(directions.free_owners, minlength=terms)[:, None]
    term_edf = {design.labels[place]: by_term[place] for place in np.unique(owners).tolist()}
    each = solutions[:1] if penalty.shared else solutions
    lams = np.array([solution.lam for solution in each]).T
    labels = tuple(term_edf) if penalty.on_weights else directions.prior.labels
    infinite = [all(s.edges and s.edges[j] > 0 for s in each) for j in range(len(lams))]
    if penalty.on_weights:  # whose one λ is every term's
        lams, infinite = lams.repeat(len(labels), axis=0), infinite * len(labels)

    infinite_lam, count = tuple(compress(labels, infinite)), summary.count
    at_bottom = any(-1 in solution.edges for solution in solutions)
    least_lam = [
        label for s in each for label, edge in zip(labels, s.edges, strict=False) if edge < 0
    ]
    unknowns = problem.rank + len(u) if penalty.solver.is_linear else count

    undetermined = problem.undetermined.copy()
    undetermined[design.intercept :] |= directions.dropped[design.layout.reported]
    return Estimate(
        weights=weights,
        coef=directions.coef(design, converted, u),
        covariances=tuple(
            DenseCovariance(np.concatenate([problem.root, problem.moves @ solution.root], axis=1))
            for solution in solutions
            if solution.root is not None
        ),
        rss=problem.rss(u),
        edf=edf,
        null=problem.null,
        null_tolerance=problem.null_tolerance,
        undetermined=tuple(undetermined.nonzero()[0].tolist()),
        lam=dict(zip(labels, lams, strict=True)),
        infinite_lam=infinite_lam,
        term_edf=term_edf,
        curves=tuple(s.curve for s in each if s.curve is not None and penalty.rule.needs_rows),
        notes=(
            *notes.about_columns(design, directions, problem.undetermined, count, u.size > 0),
            *notes.about_search(all(s.converged for s in solutions), at_bottom, unknowns, count),
            *notes.about_variances(design, infinite_lam, least_lam),
            *penalty.notes(design, summary, directions, any(infinite)),
            *notes.about_freedom(count, float(edf.max()), objective.variance),
        ),
    )
