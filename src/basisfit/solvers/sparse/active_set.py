"""The active-set method for the lasso (Osborne, Presnell and Turlach, 2000).

Given the support and its signs, the lasso is least squares with a linear term. The method adds
the columns that most violate |aⱼ·r| ≤ tⱼ, and walks towards the new solution, dropping weights
that reach zero on the way. Each step lowers the objective, so ties cannot make it cycle.
"""

import math

import numpy as np

from basisfit._types import EPSILON, Floats
from basisfit.solvers.sparse.path import column_norms
from basisfit.solvers.sparse.support import Support

# The rounding error of aⱼ·r, as a share of ‖aⱼ‖‖r‖.
ROUNDING = 32 * EPSILON
STEPS_PER_COLUMN = 50  # a column seldom enters more than twice, so this only ends a failure
MOST_AT_ONCE = 16  # in a larger batch, most of the columns would have to leave again


class ActiveSet:
    """A minimiser of ‖b − Aw‖²/2 + Σ tⱼ|wⱼ| that resumes from its last answer as t changes."""

    def __init__(self, support: Support, weights: Floats, norms: Floats) -> None:
        self.support = support
        self.weights = weights
        self.signs = np.sign(weights)
        self._batch = 1
        self._inverse_norms = 1 / np.where(norms > 0, norms, np.inf)

    @classmethod
    def lasso(cls, design: Floats, target: Floats) -> "ActiveSet":
        support = Support(design, target)
        return cls(support, np.zeros(design.shape[1]), support.norms)

    @classmethod
    def with_ridge(
        cls,
        design: Floats,
        target: Floats,
        ridge: Floats,
        start: Floats,
        centre: Floats | float = 0.0,
    ) -> "ActiveSet":
        """Add Σ ridgeⱼ²(wⱼ − centreⱼ)²/2 to the objective, as extra rows of A."""
        used = np.flatnonzero(start)
        rows, values = np.diag(ridge), ridge * centre
        # The rows of the starting support go first, to serve as its pivots.
        stacked = np.vstack([rows[used], design, rows[start == 0]])
        padded = np.concatenate([values[used], target, values[start == 0]])
        return cls(Support(stacked, padded, used), start.copy(), column_norms(design))

    def minimise(self, thresholds: Floats) -> bool:
        """Bring `weights` to the minimum for t = `thresholds`. False if the steps ran out."""
        support = self.support
        residual = self._refit(thresholds)
        refused: list[int] = []
        for _ in range(STEPS_PER_COLUMN * (len(thresholds) + 1)):
            if support.size == len(thresholds):
                return True
            correlation = residual.dot(support.rotated)[:-1]
            excess = (np.abs(correlation) - thresholds) * self._inverse_norms
            excess[support.columns] = 0.0
            if refused:
                excess[refused] = 0.0
            entering = self._worst(excess, ROUNDING * math.sqrt(residual.dot(residual)))
            if not entering:
                return True
            expected_size = support.size + len(entering)
            for column in entering:
                self.signs[column] = math.copysign(1.0, correlation.item(column))
                if not support.add(column) and len(entering) == 1:
                    self._exchange(column, thresholds)
            residual = self._refit(thresholds)
            # Admit more columns at a time for as long as none has to leave.
            self._batch = min(self._batch + 1, MOST_AT_ONCE) if support.size == expected_size else 1
            if any(self.weights.item(column) for column in entering):
                refused.clear()
            elif len(entering) == 1:
                # In exact arithmetic a violating column stays, so this violation was rounding.
                refused += entering
        return False

    def _worst(self, excess: Floats, tolerance: float) -> list[int]:
        """The next batch of columns to enter, the worst violation first. Overwrites `excess`."""
        columns: list[int] = []
        while len(columns) < self._batch and excess.item(column := excess.argmax()) > tolerance:
            columns.append(int(column))
            excess[column] = 0.0
        return columns

    def _refit(self, thresholds: Floats) -> Floats:
        """Minimise over the support without changing a sign. Returns the rotated residual."""
        support = self.support
        while True:  # Every pass but the last drops a column.
            columns = support.columns
            signs = self.signs[columns]
            goal, residual = support.tilted_fit(signs * thresholds[columns])
            agreement = goal * signs
            if not support.size or agreement[agreement.argmin()] > 0:
                self.weights[columns] = goal
                return residual
            current = self.weights[columns]
            failed_newcomers = np.flatnonzero((current == 0) & (agreement <= 0))
            if len(failed_newcomers):
                support.drop(int(failed_newcomers[-1]))
            elif math.isinf(support.move_until_zero(self.weights, goal - current)):
                return residual  # Only after overflow, which the caller's check then reports.

    def _exchange(self, column: int, thresholds: Floats) -> None:
        """Bring in a column that the support spans, holding Aw fixed until another leaves."""
        support, sign = self.support, self.signs[column]
        step = -sign * support.solve(support.rotated[: support.size, column])
        # Shares that are only rounding must not decide which column leaves.
        shares = np.abs(step) * support.norms[support.columns]
        step[shares <= ROUNDING * shares.sum()] = 0.0
        saving = -step @ (self.signs * thresholds)[support.columns]
        if saving > thresholds[column]:
            length = support.move_until_zero(self.weights, step)
            if support.add(column):
                self.weights[column] = sign * length
