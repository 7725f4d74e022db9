"""A quadratic penalty at every multiple of itself, from one decomposition."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats
from basisfit.solvers.evidence import Likelihood
from basisfit.solvers.least_squares import ReducedProblem

# A grid runs from this times the largest sᵢ², where 1e-7 of a degree of freedom is left,
_REACH_ABOVE = 1e7
# to this times the smallest, where the penalty takes as little,
_REACH_BELOW = 1e-6
# but an sᵢ² below this share of the largest is rounding: (500 ε)².
_DEEPEST = 1e-26
# The relative rounding in an eigenvalue of a Gram matrix: ε for each of up to 5,000 columns.
_GRAM_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Spectrum:
    """In the singular vectors of the design, a multiple t of ``lam`` shrinks zᵢ by sᵢ²/(sᵢ² + t).

    Methods take an array of multiples, and put it on the first axis of their result.

    Attributes
    ----------
    squares, rotated
        The sᵢ², and the zᵢ of each output.
    least_rss, floor, likelihood
        As in `ReducedProblem`.
    vectors
        The change in u for each singular vector.
    """

    lam: Floats
    squares: Floats
    rotated: Floats
    least_rss: Floats
    floor: Floats
    likelihood: Likelihood
    vectors: Floats

    @staticmethod
    def of(problem: ReducedProblem, lam: Floats) -> Spectrum:
        """For the penalty with these λ."""
        whitening = problem.prior.whitened(lam)
        left, values, right = np.linalg.svd(whitening.columns(problem.design), full_matrices=False)
        rotated, vectors = left.T @ problem.targets, whitening.weights(right.T)
        least = problem.least_rss + squared_norms(problem.targets - left @ rotated)
        return Spectrum(lam, values**2, rotated, least, problem.floor, problem.likelihood, vectors)

    @staticmethod
    def of_gram(
        gram: Floats, moments: Floats, totals: Floats, root: Floats, count: float
    ) -> Spectrum:
        """From ΦᵀΦ, ΦᵀT and ΣT², for the penalty ‖root · u‖²; `LinAlgError` if u is undetermined.

        This has only a Gram matrix's eight digits, but takes a third of the time.
        """
        penalty = root.T @ root
        balance = gram.trace() / max(penalty.trace(), 1)
        shares, vectors, failure = lapack.dsygvd(gram, gram + balance * penalty)
        if failure:
            raise np.linalg.LinAlgError
        shares, vectors = shares[shares > _GRAM_ROUNDING], vectors[:, shares > _GRAM_ROUNDING]
        rotated, costs = (
            vectors.T @ moments / np.sqrt(shares)[:, None],
            squared_norms(root @ vectors),
        )
        charged = balance * costs > 10 * _GRAM_ROUNDING
        return Spectrum(
            lam=np.ones(1),
            squares=shares[charged] / costs[charged],
            rotated=rotated[charged],
            least_rss=np.maximum(totals - squared_norms(rotated), 0),
            floor=_GRAM_ROUNDING * totals + 1e-300,
            likelihood=Likelihood(count - int((~charged).sum())),
            vectors=vectors[:, charged] / np.sqrt(costs[charged]),
        )

    def grid(self, step: float = 0.35, to_rounding: bool = False) -> Floats:
        """Descending multiples, from where the penalty is all to where it is nothing."""
        top = self.squares.max(initial=0) or 1.0
        smallest = self.squares[self.squares > _DEEPEST * top].min(initial=top)
        lowest = min(smallest * _REACH_BELOW, top * _DEEPEST / _REACH_BELOW if to_rounding else top)
        span = np.log(top * _REACH_ABOVE / lowest)
        return top * _REACH_ABOVE * np.exp(-np.arange(0, span, step))

    def left_over(self, multiples: Floats) -> Floats:
        """The share of each zᵢ that stays in the residual."""
        return multiples[:, None] / (self.squares + multiples[:, None])

    def edf(self, multiples: Floats) -> Floats:
        """The degrees of freedom of the penalised part."""
        return (self.squares / (self.squares + multiples[:, None])).sum(1)

    def rss(self, multiples: Floats) -> Floats:
        """The residual sum of squares of each output."""
        return self.left_over(multiples) ** 2 @ self.rotated**2 + self.least_rss

    def steps(self, multiples: Floats) -> Floats:
        """How far the solution goes along each of ``vectors``: (multiples, vectors, outputs)."""
        gains = np.sqrt(self.squares) / (self.squares + multiples[:, None])
        return gains[:, :, None] * self.rotated

    def deviances(self, multiples: Floats) -> Floats:
        """−2 ln of the evidence for each output, up to a constant."""
        penalised_rss = self.left_over(multiples) @ self.rotated**2 + self.least_rss
        misfit = self.likelihood.misfit(penalised_rss + self.floor)
        return misfit + np.log1p(self.squares / multiples[:, None]).sum(1, keepdims=True)
