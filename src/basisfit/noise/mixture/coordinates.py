"""The coordinates in which a mixture is fitted, and the step that chooses their λ.

A search takes thousands of small solves, so they use Gram matrices. That is safe because the
coordinates come from the rows' summary, in which the free directions are orthonormal. Each λ
climbs the evidence by the Fellner–Schall update, one step in each round.
"""

import numpy as np

from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats
from basisfit.noise.surface import Surface
from basisfit.rows.rows import Rows
from basisfit.solvers.objective import Objective

_LAMBDA_RANGE = 1e9


class Coordinates:
    """Directions for a design's weights: free ones of unit mean square, then penalised ones."""

    def __init__(self, objective: Objective) -> None:
        problem, self._objective = objective.reduced, objective
        self.base = problem.base
        self.moves = np.hstack([problem.root * np.sqrt(objective.summary.count), problem.moves])
        self.free = np.arange(self.moves.shape[1]) < problem.rank
        self.diagonals = np.zeros(
            (len(problem.prior.diagonals) * (not self.free.all()), len(self.free))
        )
        self.diagonals[:, ~self.free] = problem.prior.diagonals[: len(self.diagonals)]
        information = squared_norms(objective.summary.design @ self.moves) / objective.summary.count
        # The λ at which one row weighs as much as the penalty does, in a typical direction.
        ratios = [information[d > 0] / d[d > 0] for d in self.diagonals]
        self.unit = np.array([max(np.median(r), 1e-9 * r.max(), 1e-300) for r in ratios])

    def matrices(self, rows: Rows) -> tuple[Floats, Floats]:
        """Each direction at the rows, and the target less the free part's least-squares fit."""
        summary = self._objective.summary
        matrix = self._objective.design.evaluate(rows.batch, summary.design_shift)
        targets = rows.targets - summary.target_shift - matrix @ self.base
        return (self.moves.T @ matrix.T).T, targets[:, 0]  # by columns, which broadcast faster

    def surface(self, steps: Floats, roots: Floats, with_base: bool) -> Surface:
        """The functions that lie these steps along, one for each row of ``steps``."""
        summary, weights = self._objective.summary, self.moves @ steps.T
        if with_base:
            weights += self.base
            weights[0] += summary.target_shift
        return Surface(
            self._objective.design, summary.design_shift, weights, tuple(self.moves @ roots)
        )

    def climbed(self, lam: Floats, spent: Floats, squares: Floats) -> Floats:
        """λⱼ times (the freedom that term j spends)/(its penalty), for each row of ``lam``."""
        parts = lam[:, :, None] * self.diagonals
        shares = parts / np.maximum(parts.sum(1, keepdims=True), 1e-300)
        freedom, cost = (shares * spent[:, None]).sum(2), (parts * squares[:, None]).sum(2)
        # A term that has become a straight line is left there, while it can still come back.
        ratio = np.clip(np.maximum(freedom, 0) / np.maximum(cost, 1e-300), 0.01, 100)
        ratio = np.where(freedom < 1e-3, np.minimum(ratio, 1), ratio)
        return np.maximum(lam * ratio, self.unit / _LAMBDA_RANGE)


def penalised_inverses(grams: Floats, penalties: Floats) -> Floats:
    """(G + diag penalty)⁻¹, scaled to a unit diagonal and kept from being singular."""
    identity = np.eye(grams.shape[-1])
    matrices = grams + penalties[..., None] * identity
    scales = 1 / np.sqrt(np.einsum("...ii->...i", matrices))
    outer = scales[..., None] * scales[..., None, :]
    return np.linalg.inv(matrices * outer + 1e-12 * identity) * outer
