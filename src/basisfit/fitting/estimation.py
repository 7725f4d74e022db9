"""One pass over the rows and a solution: the step that every batch fit is made of."""

from dataclasses import replace
from functools import partial, reduce

from basisfit._errors import BasisfitError
from basisfit._types import Floats
from basisfit.bases.design import Design
from basisfit.bases.freezing import Plan
from basisfit.fitting.sizing.adapting import adapted
from basisfit.fitting.sizing.degree import choose_degrees
from basisfit.fitting.validation import Folds, LeaveOneOut
from basisfit.model.state import DegreeComparison
from basisfit.rows.dataset import Dataset
from basisfit.rows.survey import Survey
from basisfit.solvers.estimate import Estimate
from basisfit.solvers.penalties import NO_PENALTY, Penalty
from basisfit.solvers.solve import solve
from basisfit.summary.digest import Digest, digest_groups
from basisfit.summary.summary import Summary


def estimate_rows(
    design: Design,
    dataset: Dataset,
    survey: Survey,
    penalty: Penalty | None,
    plan: Plan | None = None,
    variance: float | None = None,
) -> tuple[Digest, Estimate, tuple[DegreeComparison, ...]]:
    """Summarise the rows, settle any degree that the plan leaves open, and solve."""
    rule, folds = (penalty or NO_PENALTY).rule, []
    solver = partial(solve, penalty=penalty, variance=variance)
    solved: dict[Summary, Estimate] = {}  # in order to trust them, which need not be done twice

    def weights_and_variances(summary: Summary) -> tuple[Floats, Floats]:
        estimate = solved[summary] = solver(design, summary, survey.ranges)
        return estimate.weights, max((one.diagonal() for one in estimate.covariances), key=sum)

    if penalty is not None and rule.needs_folds:
        if survey.length < 2:
            raise BasisfitError("cross-validation needs at least two rows; give lam as a number")
        folds = digest_groups(design, dataset, survey, Folds.of(penalty, survey))
        # They share a design and ranges, and the first has the counts of all.
        digest = replace(folds[0], summary=reduce(Summary.merge, (f.summary for f in folds)))
    else:
        helps = penalty is not None and penalty.solver.is_linear and not rule.needs_rows
        (digest,) = digest_groups(
            design, dataset, survey, penalised=weights_and_variances if helps else None
        )
    digest, degrees = choose_degrees(plan or [], digest, dataset)
    digest = adapted(digest, penalty)
    estimate = (digest.design is design and solved.get(digest.summary)) or solver(
        digest.design,
        digest.summary,
        digest.ranges,
        parts=[fold.under(digest.design).summary for fold in folds],
        leave_one_out=LeaveOneOut(digest, dataset),
    )
    return digest, estimate, degrees
