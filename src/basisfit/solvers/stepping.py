"""An `Objective` minimised step by step, for a search that reweights the rows in every round.

EM takes thousands of rounds, so each has one Newton step for the weights, from Gram matrices, and
one Fellner–Schall step up the evidence for λ. Gram matrices are safe here because the directions
come from the rows' summary, in which the free ones are orthonormal.
"""

from typing import NamedTuple

import numpy as np

from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats
from basisfit.solvers.objective import Objective

# Further below its typical value, λ is lost in the rounding of a Gram matrix.
_LAMBDA_RANGE = 1e9


class Iterate(NamedTuple):
    """A stack of fits in a `Stepper`'s directions. ``inverses`` are covariances at unit noise.

    One fit may hold several functions that share their λ, with their steps end to end.
    """

    steps: Floats
    lam: Floats
    inverses: Floats
    edf: Floats


class Stepper:
    """Directions for a design's weights: free ones of unit mean square, then penalised ones."""

    def __init__(self, objective: Objective) -> None:
        self.design, self.summary, problem = objective.design, objective.summary, objective.reduced
        self.base, self._coupled = problem.base, bool(problem.prior.couplings)
        self.moves = np.hstack([problem.root * np.sqrt(self.summary.count), problem.moves])
        self.size = self.moves.shape[1]
        self.free = np.arange(self.size) < problem.rank
        count = len(problem.prior.diagonals) * (not self.free.all())
        blocks = problem.prior.matrix(np.eye(count, len(problem.prior.diagonals)))
        blocks = np.pad(blocks, ((0, 0), (problem.rank, 0), (problem.rank, 0)))
        self._blocks, self._diagonals = (
            blocks.reshape(count, self.size**2),
            blocks.diagonal(0, 1, 2),
        )
        self._ridge = np.diag(self.free * 1.0)
        information = squared_norms(self.summary.design @ self.moves) / self.summary.count
        # The λ at which one row weighs as much as the penalty does, in a typical direction.
        ratios = [information[d > 0] / d[d > 0] for d in self._diagonals]
        self.unit = np.array([max(np.median(r), 1e-9 * r.max(), 1e-300) for r in ratios])

    def start(self, lam: Floats, fits: int, functions: int = 1) -> Iterate:
        """Fits that have taken no step."""
        size = functions * self.size
        zeros = np.zeros((fits, size, size))
        return Iterate(zeros[:, 0], np.tile(lam, (fits, 1)), zeros, np.ones(fits))

    def stepped(
        self, old: Iterate, grams: Floats, scores: Floats, ridge: Floats | float
    ) -> Iterate:
        """Newton's step, from the log-likelihood's derivatives. ``ridge`` holds free directions."""
        penalty = self._penalty(old.lam, ridge)
        if (functions := grams.shape[-1] // self.size) > 1:
            penalty = (np.eye(functions)[:, None, :, None] * penalty[:, None, :, None]).reshape(
                grams.shape
            )
        inverses = _inverses(grams + penalty)
        change = inverses @ (scores[..., None] - penalty @ old.steps[..., None])
        edf = grams.shape[-1] - (inverses * penalty).sum((1, 2))
        return Iterate(old.steps + change[..., 0], old.lam, inverses, edf)

    def climbed(self, fits: Iterate, variances: Floats | float = 1.0) -> Iterate:
        """Each λⱼ times (the freedom that block j spends)/(its penalty over the variance)."""
        lam, steps = fits.lam, fits.steps.reshape(len(fits.lam), -1, self.size)
        functions, after = steps.shape[1], fits.inverses
        if functions > 1:
            after = after.reshape(*steps.shape, functions, -1).trace(0, 1, 3)
        # A block spends tr(Sⱼ S⁻¹) − tr(Sⱼ H⁻¹), times its λ.
        if self._coupled:
            before = self._traces(_inverses(self._penalty(lam, 1.0)))
            cost = self._traces(steps.swapaxes(1, 2) @ steps)
        else:
            before = (1 / (lam @ self._diagonals + self.free)) @ self._diagonals.T
            cost = (steps * steps).sum(1) @ self._diagonals.T
        freedom, cost = lam * (functions * before - self._traces(after)), lam * cost / variances
        # A term that has become a straight line is left there, while it can still come back.
        ratio = np.maximum(freedom / np.maximum(cost, 1e-300), 0.01)
        ratio = np.minimum(ratio, np.where(freedom < 1e-3, 1, 100))
        return fits._replace(lam=np.maximum(lam * ratio, self.unit / _LAMBDA_RANGE))

    def _penalty(self, lam: Floats, ridge: Floats | float) -> Floats:
        return (lam @ self._blocks).reshape(len(lam), self.size, self.size) + ridge * self._ridge

    def _traces(self, matrices: Floats) -> Floats:
        return matrices.reshape(len(matrices), -1) @ self._blocks.T


def _inverses(matrices: Floats) -> Floats:
    """Scaled to a unit diagonal, and kept from being singular."""
    scales = matrices.diagonal(0, 1, 2) ** -0.5
    outer = scales[:, None] * scales[:, :, None]
    scaled = matrices * outer
    scaled.reshape(len(scaled), -1)[:, :: scales.shape[1] + 1] += 1e-12
    return np.linalg.inv(scaled) * outer
