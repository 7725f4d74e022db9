"""One pass over the rows and a solution: the step that every batch fit is made of."""

from functools import partial, reduce
from weakref import WeakKeyDictionary

from basisfit._errors import BasisfitError
from basisfit._types import Floats
from basisfit.bases.design import Design
from basisfit.fitting.refinement import refined
from basisfit.fitting.validation import Folds, LeaveOneOut
from basisfit.rows.dataset import Dataset
from basisfit.rows.survey import Ranges, Survey
from basisfit.solvers.estimate import Estimate
from basisfit.solvers.penalties import FOLD_RULES, Penalty
from basisfit.solvers.solve import solve
from basisfit.summary.digest import Digest, digest_groups
from basisfit.summary.summary import Summary

# A summary that had to be solved in order to be trusted need not be solved again.
_SOLVED: WeakKeyDictionary[Summary, Estimate] = WeakKeyDictionary()


def read_rows(
    design: Design, dataset: Dataset, survey: Survey, penalty: Penalty | None
) -> tuple[Digest, list[Digest]]:
    """The digest of all the rows, and of each fold where the penalty's rule wants folds."""
    if penalty is not None and penalty.rule in FOLD_RULES:
        if survey.length < 2:
            raise BasisfitError("cross-validation needs at least two rows; give lam as a number")
        folds = digest_groups(design, dataset, survey, Folds.of(penalty, survey))
        return reduce(Digest.merge, folds), folds
    penalised = None
    if penalty is not None and penalty.exponent_and_mix[0] == 2 and penalty.rule != "loo":
        penalised = partial(_weights_and_root, design, survey.ranges, penalty)
    return digest_groups(design, dataset, survey, penalised=penalised)[0], []


def estimate_from(
    digest: Digest, folds: list[Digest], dataset: Dataset, length: int, penalty: Penalty | None
) -> Estimate:
    """Solve, going back to the ``length`` rows for what needs them."""
    if (known := _SOLVED.pop(digest.summary, None)) is not None:
        return known
    parts = [fold.under(digest.design).summary for fold in folds]
    leave_one_out = LeaveOneOut(digest, dataset)
    estimate = solve(digest.design, digest.summary, digest.ranges, penalty, parts, leave_one_out)
    return refined(digest, estimate, dataset, length) if penalty is None else estimate


def _weights_and_root(
    design: Design, ranges: Ranges, penalty: Penalty, summary: Summary
) -> tuple[Floats, Floats]:
    estimate = _SOLVED[summary] = solve(design, summary, ranges, penalty)
    return estimate.weights, max(estimate.roots, key=lambda root: float((root**2).sum()))
