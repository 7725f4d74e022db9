"""What a fit minimises, arranged for the solvers."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from functools import cached_property, reduce
from itertools import accumulate

import numpy as np

from basisfit._numerics.threads import ordered_map
from basisfit.bases.design import Design
from basisfit.rows.survey import Ranges
from basisfit.solvers.criteria import Criterion, Fold
from basisfit.solvers.estimate import PenalisedSolution
from basisfit.solvers.least_squares import ReducedProblem, reduce_to_penalised
from basisfit.solvers.penalties import NO_PENALTY, Penalty
from basisfit.solvers.prior import graded_qr
from basisfit.solvers.shrinkage import THREADED_WIDTH
from basisfit.summary.summary import Summary


class Objective:
    """RSS/2 + (λ/2) · P(w) over the weights of a design, for the rows in a summary.

    ``variance`` is that of the noise in a row of weight 1, where it is known.
    """

    def __init__(
        self,
        design: Design,
        summary: Summary,
        ranges: Ranges,
        penalty: Penalty | None = None,
        variance: float | None = None,
    ) -> None:
        self.design, self.ranges, self.variance = design, ranges, variance
        self.summary = summary = summary.dense
        self.penalty = NO_PENALTY if penalty is None or penalty.lam == 0 else penalty
        self.directions = self.penalty.directions(design, summary, ranges)

    @cached_property
    def reduced(self) -> ReducedProblem:
        """What is left for the penalty once the free directions are solved for."""
        return reduce_to_penalised(self.design, self.summary, self.directions, self.variance)

    def on(self, summary: Summary) -> Objective:
        """The same objective for other rows, or the same rows weighted otherwise."""
        if self.penalty.scales_by_rows:
            return Objective(self.design, summary, self.ranges, self.penalty, self.variance)
        other = copy(self)
        other.summary = summary.dense
        vars(other).pop("reduced", None)
        return other

    def solutions(
        self, parts: Sequence[Summary] = (), leave_one_out: Criterion | None = None
    ) -> list[PenalisedSolution]:
        """The minimum in the penalised directions: for all outputs at once, or for each."""
        penalty, problem, rule = self.penalty, self.reduced, self.penalty.rule
        folds = self._folds(parts) if rule.needs_folds else []
        if rule.is_given or penalty.shared:
            return penalty.minimise(problem, rule.criterion(folds, leave_one_out))
        solutions = []
        for k in range(self.summary.outputs):
            criterion = rule.criterion([fold.output(k) for fold in folds], leave_one_out)
            solutions += penalty.minimise(problem.output(k), criterion)
        return solutions

    def deviance(self) -> float:
        """−2 ln of the restricted likelihood at the minimum, for a quadratic penalty and shared λ.

        It leaves out what depends on the design alone, and the Σ ln w of the rows' weights.
        """
        problem, (solution,) = self.reduced, self.solutions()
        penalised_rss = problem.rss(solution.u) + solution.penalty + problem.floor
        # The free weights add ln|ΦᵀΦ|, and their covariance's root is the inverse of its root.
        root = problem.root if self.directions.free_constant else problem.root[1:]
        free = -2 * np.log(np.abs(np.diagonal(graded_qr(root)[1]))).sum()
        return float(problem.likelihood.misfit(penalised_rss).mean() + solution.complexity + free)

    def _folds(self, parts: Sequence[Summary]) -> list[Fold]:
        """Each part held out in turn."""
        parts = [part.reshifted(self.summary.shift) for part in parts if part.count]
        before = list(accumulate(parts[:-1], Summary.merge))
        after = list(accumulate(parts[:0:-1], Summary.merge))[::-1]

        def fold(k: int) -> Fold:
            others = reduce(Summary.merge, [*before[k - 1 : k], *after[k : k + 1]])
            own = self.on(others)
            # Not through `reduced`, whose lock Python 3.11 shares between all objectives.
            problem = reduce_to_penalised(own.design, own.summary, own.directions, own.variance)
            return Fold(problem, parts[k])

        each = ordered_map if self.summary.width >= THREADED_WIDTH else map
        return list(each(fold, range(len(parts))))
