"""From a summary and a penalty to an estimate."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np

from basisfit._errors import BasisfitError, listing
from basisfit._numerics.double_double import DoubleDouble
from basisfit._types import Floats
from basisfit.bases.design import Design
from basisfit.rows.survey import Ranges
from basisfit.solvers import notes
from basisfit.solvers.criteria import Criterion, Fold, GeneralisedCrossValidation, KFold
from basisfit.solvers.directions import term_directions, weight_directions
from basisfit.solvers.estimate import Estimate, Solution
from basisfit.solvers.least_squares import Problem, reduce_to_penalised
from basisfit.solvers.penalties import FOLD_RULES, Penalty, Smooth
from basisfit.solvers.quadratic import choose_quadratic, solve_quadratic
from basisfit.solvers.shrinkage import solve_shrunk
from basisfit.summary.summary import Summary


class Setup:
    """A summary arranged for a penalty: its directions, and the problem that they leave."""

    def __init__(
        self, design: Design, summary: Summary, ranges: Ranges, penalty: Penalty | None
    ) -> None:
        self.design, self.summary, self.ranges = design, summary, ranges
        self.penalty = None if penalty is None or penalty.setting == 0 else penalty
        self.on_weights = self.penalty is not None and not isinstance(self.penalty, Smooth)
        if self.on_weights:
            standardize = getattr(penalty, "standardize", False)
            found = weight_directions(design, summary, ranges, standardize)
            self.directions, self._moved, self._scales = found
        else:
            self.directions = term_directions(design, summary, ranges, self.penalty is not None)

    @cached_property
    def problem(self) -> Problem:
        """What is left for the penalty once the free directions are solved for."""
        return reduce_to_penalised(self.design, self.summary, self.directions)

    def reported(self, converted: Floats, u: Floats) -> Floats:
        """The reported weights; those that a penalty set are taken from it, so zeros are exact."""
        if self.on_weights:
            converted[1:] = 0
            converted[1 + self._moved] = self._scales[:, None] * u
        return converted if self.design.intercept else converted[1:]

    def folds(self, parts: Sequence[Summary]) -> list[Fold]:
        """Each part held out in turn."""
        parts = [part.reshifted(self.summary.shift) for part in parts if part.count]
        before = list(accumulate(parts[:-1], Summary.merge))
        after = list(accumulate(parts[:0:-1], Summary.merge))[::-1]
        trainings = [after[0], *map(Summary.merge, before, after[1:]), before[-1]]
        if isinstance(self.penalty, Smooth):
            problems = [reduce_to_penalised(self.design, t, self.directions) for t in trainings]
        else:
            problems = [Setup(self.design, t, self.ranges, self.penalty).problem for t in trainings]
        return list(map(Fold, problems, parts))


def solve(
    design: Design,
    summary: Summary,
    ranges: Ranges,
    penalty: Penalty | None,
    parts: Sequence[Summary] = (),
    leave_one_out: Criterion | None = None,
) -> Estimate:
    """Estimate the weights. K-fold rules need ``parts``, and ``"loo"`` needs its criterion."""
    setup = Setup(design, summary, ranges, penalty)
    problem, rule = setup.problem, penalty and penalty.rule
    folds = setup.folds(parts) if rule in FOLD_RULES else []
    if penalty is None or rule is None or penalty.shared or summary.outputs == 1:
        solutions = _solutions(setup, problem, folds, leave_one_out)
    else:
        solutions = [
            _solutions(setup, problem.output(k), [f.output(k) for f in folds], leave_one_out)[0]
            for k in range(summary.outputs)
        ]
    return _estimate(setup, solutions)


def _solutions(
    setup: Setup, problem: Problem, folds: list[Fold], leave_one_out: Criterion | None
) -> list[Solution]:
    penalty = setup.penalty
    if penalty is None:
        return [solve_quadratic(problem, np.zeros(0))]
    if penalty.exponent_and_mix[0] != 2:
        return solve_shrunk(problem, penalty, folds)
    if penalty.rule is None:
        return [solve_quadratic(problem, _given_lam(penalty, setup.directions.labels))]
    criteria = {"evidence": None, "gcv": GeneralisedCrossValidation(), "loo": leave_one_out}
    criterion = criteria.get(penalty.rule, KFold(folds))
    return [choose_quadratic(problem, criterion, one_error=penalty.rule == "cv1se")]


def _given_lam(penalty: Penalty, labels: tuple[str, ...]) -> Floats:
    if not isinstance(penalty.setting, dict):
        return np.full(len(labels), penalty.setting)
    if penalty.setting.keys() != set(labels):
        raise BasisfitError(
            f"Smooth: lam has the keys {listing(penalty.setting)}, but the smoothed terms are "
            f"{listing(labels)}; give a λ for each of those"
        )
    return np.array([penalty.setting[label] for label in labels])


def _estimate(setup: Setup, solutions: list[Solution]) -> Estimate:
    design, summary, problem = setup.design, setup.summary, setup.problem
    directions, penalty = setup.directions, setup.penalty
    u = np.hstack([solution.u for solution in solutions])
    weights = problem.base + problem.moves @ u
    exact = DoubleDouble.of(weights)
    converted = design.layout.convert(exact, summary.design_shift, summary.target_shift)

    freedom = np.array([solution.freedom for solution in solutions])
    penalised = np.unique(directions.penalised_owners)
    term_edf = {
        design.labels[place]: freedom[:, directions.penalised_owners == place].sum(1)
        + (directions.free_owners == place).sum()
        for place in penalised
    }
    each = solutions if penalty is not None and not penalty.shared else solutions[:1]
    lams = np.array([solution.lam for solution in each]).T
    lam = dict.fromkeys(term_edf, lams[0]) if setup.on_weights else {}
    lam = lam or dict(zip(directions.labels if term_edf else (), lams, strict=False))

    undetermined = problem.undetermined | np.r_[False, directions.dropped[design.layout.reported]]
    roots = [
        np.hstack([problem.root, problem.moves @ s.root]) for s in solutions if s.root is not None
    ]
    edf = problem.root.shape[1] + freedom.sum(1)
    needs_rows = penalty is not None and penalty.rule in ("loo", *FOLD_RULES)
    return Estimate(
        weights=weights,
        coef=setup.reported(converted, u),
        roots=tuple(roots),
        rss=problem.rss(u),
        edf=edf,
        null=problem.null,
        null_tolerance=problem.null_tolerance,
        undetermined=tuple(np.flatnonzero(undetermined[1 - design.intercept :]).tolist()),
        lam=lam,
        term_edf=term_edf,
        curves=tuple(s.curve for s in each if s.curve is not None and needs_rows),
        notes=(
            *notes.about_columns(design, directions, problem),
            *notes.about_penalty(design, summary, directions, penalty, solutions),
            *notes.about_freedom(summary.count, float(edf.max())),
        ),
    )
