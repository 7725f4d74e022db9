"""The rules for λ that need the rows: dealing them into folds, and leaving each out in turn."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from basisfit._numerics.hashing import scramble
from basisfit._numerics.qr import squared_norms
from basisfit._numerics.threads import blocks, ordered_map
from basisfit._types import Floats, Integers
from basisfit.bases.design import block_length
from basisfit.rows.dataset import Dataset
from basisfit.rows.rows import Chunk, Rows
from basisfit.rows.survey import Survey
from basisfit.solvers.criteria import PredictionError, Scores
from basisfit.solvers.least_squares import ReducedProblem
from basisfit.solvers.normal_equations import CholeskyPosterior, NormalEquations
from basisfit.solvers.penalties import Penalty
from basisfit.solvers.spectrum import Spectrum
from basisfit.summary.digest import Digest

# 1 − h is a difference from one, so below this it is mostly rounding.
_LEAST_COMPLEMENT = 1e-9


@dataclass(frozen=True)
class Folds:
    """Deals rows into folds by their position alone, so that chunking makes no difference."""

    count: int
    contiguous: bool
    starts: dict[int, int]
    length: int

    @staticmethod
    def of(penalty: Penalty, survey: Survey) -> "Folds":
        """For the surveyed rows."""
        partitions = sorted(survey.lengths)
        starts = accumulate((survey.lengths[p] for p in partitions), initial=0)
        offsets = dict(zip(partitions, starts, strict=False))
        return Folds(penalty.folds, penalty.contiguous, offsets, survey.length)

    def __call__(self, chunk: Chunk) -> list[Integers | None]:
        start = self.starts.get(chunk.partition, 0) + chunk.position
        length, count = len(chunk.rows), self.count
        if self.contiguous:
            folds = np.arange(start, start + length) * count // self.length
            return [np.flatnonzero(folds == fold) for fold in range(count)]
        # Each run of K rows gives one to every fold, starting at a scrambled one.
        runs = np.arange(start // count, -(-(start + length) // count))
        firsts, turns = runs * count - start, scramble(runs, 0) % count
        dealt = (firsts + ((fold - np.arange(count)) % count)[turns] for fold in range(count))
        return [own[own.searchsorted(0) : own.searchsorted(length)] for own in dealt]


class LeaveOneOut(PredictionError):
    """Exact: without row i its residual would be eᵢ/(1 − hᵢ). Of repeats, one is left out."""

    def __init__(self, digest: Digest, dataset: Dataset) -> None:
        self._design, self._summary, self._dataset = digest.design, digest.summary, dataset

    def along(self, problem: ReducedProblem, spectrum: Spectrum, multiples: Floats) -> Scores:
        moves = problem.moves @ spectrum.vectors
        steps, gains = spectrum.steps(multiples), 1 / (spectrum.squares[:, None] + multiples)

        def errors(matrix: Floats, residuals: Floats, complement: Floats, rows: Rows) -> Floats:
            scores = matrix @ moves
            complement = np.maximum(
                complement[:, None] - _weights(rows)[:, None] * (scores**2 @ gains),
                _LEAST_COMPLEMENT,
            )
            total = np.zeros(len(multiples))
            for k, importance in enumerate(problem.importance):
                left_out = (residuals[:, k, None] - scores @ steps[:, :, k].T) / complement
                total += importance * (_precisions(rows) @ left_out**2)
            return total

        return Scores(
            self._mean(problem, errors) + problem.floor @ problem.importance / problem.count
        )

    def with_slopes(self, equations: NormalEquations, log_lam: Floats) -> tuple[float, Floats]:
        problem, posterior = equations.problem, CholeskyPosterior(equations, np.exp(log_lam))
        inverse, u = posterior.inverse, posterior.u

        def error_and_slopes(
            matrix: Floats, residuals: Floats, complement: Floats, rows: Rows
        ) -> Floats:
            penalised, weights = matrix @ problem.moves, _weights(rows)
            gains = penalised @ inverse
            complement = np.maximum(
                complement - weights * (gains * penalised).sum(1), _LEAST_COMPLEMENT
            )
            left_out = (residuals - penalised @ u) / complement[:, None]
            scaled = left_out * problem.importance * (_precisions(rows) / complement)[:, None]
            own = (scaled * left_out).sum(1)
            # With gᵢ = H⁻¹aᵢ, raising λⱼ raises eᵢ by gᵢᵀSⱼu, and lowers hᵢ by wᵢ gᵢᵀSⱼgᵢ.
            slopes = posterior.products(gains.T @ scaled, u)
            slopes -= posterior.products(gains.T * (own * weights), gains.T)
            return np.r_[own @ complement, 2 * slopes]

        found = self._mean(problem, error_and_slopes)
        return float(found[0] + problem.floor @ problem.importance / problem.count), found[1:]

    def _mean(
        self, problem: ReducedProblem, measure: Callable[[Floats, Floats, Floats, Rows], Floats]
    ) -> Floats:
        """One pass. ``measure`` gets a block's design, and the free part's residuals and 1 − h."""
        design, shift = self._design, self._summary.design_shift
        target_shift = self._summary.target_shift

        def of_block(rows: Rows) -> Floats:
            matrix = design.evaluate(rows.batch, shift)
            residuals = (rows.targets - target_shift)[:, problem.outputs] - matrix @ problem.base
            complement = 1 - _weights(rows) * squared_norms((matrix @ problem.root).T)
            return measure(matrix, residuals, complement, rows)

        def of_chunk(chunk: Chunk) -> Floats:
            pieces = blocks(len(chunk.rows), block_length(design.size + 100))
            return sum(
                ordered_map(lambda piece: of_block(chunk.rows.take(piece)), pieces), np.zeros(1)
            )

        total = self._dataset.reduce(of_chunk, operator.add)
        assert total is not None
        return total / problem.count


def _weights(rows: Rows) -> Floats:
    return np.ones(len(rows)) if rows.weights is None else rows.weights


def _precisions(rows: Rows) -> Floats:
    return np.ones(len(rows)) if rows.precisions is None else rows.precisions
