"""The active-set method for the lasso (Osborne, Presnell and Turlach, 2000).

Given the support and its signs, the lasso is least squares with a linear term. The method adds
the column that most violates |aⱼ·r| ≤ tⱼ, and walks towards the new solution, dropping weights
that reach zero on the way. Each step lowers the objective, so ties cannot make it cycle.
"""

import math

import numpy as np

from basisfit._types import EPSILON, Floats
from basisfit.solvers.sparse.path import column_norms
from basisfit.solvers.sparse.support import Support

# The rounding error of aⱼ·r, as a share of ‖aⱼ‖‖r‖.
ROUNDING = 32 * EPSILON
STEPS_PER_COLUMN = 50


class ActiveSet:
    """A minimiser of ‖b − Aw‖²/2 + Σ tⱼ|wⱼ| that resumes from its last answer as t changes."""

    def __init__(self, support: Support, weights: Floats, norms: Floats) -> None:
        self.support = support
        self.weights = weights
        self.signs = np.sign(weights)
        self._inverse_norms = 1 / np.where(norms > 0, norms, np.inf)

    @classmethod
    def lasso(cls, design: Floats, target: Floats) -> "ActiveSet":
        support = Support(design, target)
        return cls(support, np.zeros(design.shape[1]), support.norms)

    @classmethod
    def with_ridge(
        cls, design: Floats, target: Floats, ridge: Floats, start: Floats
    ) -> "ActiveSet":
        """Add Σ (ridgeⱼ·wⱼ)²/2 to the objective, as extra rows of A."""
        used = np.flatnonzero(start)
        rows = np.diag(ridge)
        # The rows of the starting support go first, to serve as its pivots.
        stacked = np.vstack([rows[used], design, rows[start == 0]])
        padded = np.zeros(len(stacked))
        padded[len(used) : len(used) + len(target)] = target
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
            column = int(excess.argmax())
            if excess[column] <= ROUNDING * math.sqrt(residual.dot(residual)):
                return True
            self.signs[column] = math.copysign(1.0, correlation[column])
            if support.add(column) or self._exchange(column, thresholds):
                residual = self._refit(thresholds)
            if self.weights[column]:
                refused.clear()
            else:
                # In exact arithmetic a violating column stays, so this violation was rounding.
                refused.append(column)
        return False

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
            newcomer_fails = current[-1] == 0 and agreement[-1] <= 0
            if newcomer_fails or math.isinf(support.move_until_zero(self.weights, goal - current)):
                self.weights[columns[-1]] = 0.0
                support.drop(support.size - 1)

    def _exchange(self, column: int, thresholds: Floats) -> bool:
        """Bring in a column that the support spans, holding Aw fixed until another leaves."""
        support, sign = self.support, self.signs[column]
        step = -sign * support.solve(support.rotated[: support.size, column])
        # Shares that are only rounding must not decide which column leaves.
        shares = np.abs(step) * support.norms[support.columns]
        step[shares <= ROUNDING * shares.sum()] = 0.0
        saving = -step @ (self.signs * thresholds)[support.columns]
        if saving <= thresholds[column]:
            return False
        length = support.move_until_zero(self.weights, step)
        if support.add(column):
            self.weights[column] = sign * length
        return True
