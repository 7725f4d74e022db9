"""A quadratic penalty at every multiple of itself, from one decomposition."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats
from basisfit.solvers.least_squares import Problem

_REACH_ABOVE = 1e7
_REACH_BELOW = 1e-6
_DEEPEST = 1e-26


@dataclass(frozen=True, eq=False)
class Spectrum:
    """In the singular vectors of the design, a multiple t shrinks zᵢ by sᵢ²/(sᵢ² + t).

    Methods take an array of multiples, and put it on the first axis of their result.

    Attributes
    ----------
    squares, rotated
        The sᵢ², and the zᵢ of each output.
    beyond, floor, spare
        As in `Problem`.
    moves
        The change in the working weights for each singular vector.
    """

    squares: Floats
    rotated: Floats
    beyond: Floats
    floor: Floats
    spare: float
    moves: Floats

    @staticmethod
    def of(problem: Problem, lam: Floats) -> Spectrum:
        """For the penalty with these λ."""
        roots = np.sqrt(lam @ problem.diagonals)
        left, values, right = np.linalg.svd(problem.design / roots, full_matrices=False)
        rotated = left.T @ problem.targets
        beyond = problem.beyond + squared_norms(problem.targets - left @ rotated)
        moves = (problem.moves / roots) @ right.T
        return Spectrum(values**2, rotated, beyond, problem.floor, problem.spare, moves)

    def grid(self, step: float = 0.35) -> Floats:
        """Descending multiples, from where the penalty is all to where it is nothing."""
        top = self.squares.max(initial=0) or 1.0
        smallest = self.squares[self.squares > _DEEPEST * top].min(initial=top)
        span = np.log(top * _REACH_ABOVE / (smallest * _REACH_BELOW))
        return top * _REACH_ABOVE * np.exp(-np.arange(0, span, step))

    def left_over(self, multiples: Floats) -> Floats:
        """The share of each zᵢ that stays in the residual."""
        return multiples[:, None] / (self.squares + multiples[:, None])

    def edf(self, multiples: Floats) -> Floats:
        """The degrees of freedom of the penalised part."""
        return (self.squares / (self.squares + multiples[:, None])).sum(1)

    def rss(self, multiples: Floats) -> Floats:
        """The residual sum of squares of each output."""
        return self.left_over(multiples) ** 2 @ self.rotated**2 + self.beyond

    def steps(self, multiples: Floats) -> Floats:
        """How far the solution goes along each of ``moves``: (multiples, vectors, outputs)."""
        gains = np.sqrt(self.squares) / (self.squares + multiples[:, None])
        return gains[:, :, None] * self.rotated

    def evidence(self, multiples: Floats) -> Floats:
        """−2 ln of the restricted marginal likelihood, per output and up to a constant."""
        return self.evidence_by_output(multiples).mean(1)

    def evidence_by_output(self, multiples: Floats) -> Floats:
        """`evidence` of each output alone."""
        penalised_rss = self.left_over(multiples) @ self.rotated**2 + self.beyond + self.floor
        complexity = np.log1p(self.squares / multiples[:, None]).sum(1)
        return max(self.spare, 0) * np.log(penalised_rss) + complexity[:, None]
