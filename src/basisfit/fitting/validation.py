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
from basisfit.solvers.criteria import Criterion, Scores
from basisfit.solvers.evidence import NormalEquations
from basisfit.solvers.least_squares import Problem
from basisfit.solvers.penalties import Penalty
from basisfit.solvers.spectrum import Spectrum
from basisfit.summary.digest import Digest

_LEAST_SLACK = 1e-9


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
        positions = np.arange(start, start + len(chunk.rows))
        if self.contiguous:
            folds = positions * self.count // self.length
        else:  # each run of K rows gives one to every fold, starting at a scrambled one
            folds = (positions + scramble(positions // self.count, 0)) % self.count
        return [np.flatnonzero(folds == fold) for fold in range(self.count)]


class LeaveOneOut(Criterion):
    """Exact: without row i its residual would be eᵢ/(1 − hᵢ). Of repeats, one is left out."""

    def __init__(self, digest: Digest, dataset: Dataset) -> None:
        self._design, self._summary, self._dataset = digest.design, digest.summary, dataset

    def along(self, problem: Problem, lam: Floats, spectrum: Spectrum, multiples: Floats) -> Scores:
        steps, gains = spectrum.steps(multiples), 1 / (spectrum.squares[:, None] + multiples)

        def errors(matrix: Floats, residuals: Floats, slack: Floats, rows: Rows) -> Floats:
            scores = matrix @ spectrum.moves
            slack = np.maximum(
                slack[:, None] - _weights(rows)[:, None] * (scores**2 @ gains), _LEAST_SLACK
            )
            total = np.zeros(len(multiples))
            for k, importance in enumerate(problem.importance):
                left_out = (residuals[:, k, None] - scores @ steps[:, :, k].T) / slack
                total += importance * (_precisions(rows) @ left_out**2)
            return total

        return Scores(
            self._mean(problem, errors) + problem.floor @ problem.importance / problem.count
        )

    def with_slopes(self, equations: NormalEquations, log_lam: Floats) -> tuple[float, Floats]:
        problem, solution = equations.problem, equations.solve(log_lam)
        if solution is None:
            return np.inf, np.zeros_like(log_lam)
        inverse, u = solution.inverse, solution.u

        def error_and_slopes(
            matrix: Floats, residuals: Floats, slack: Floats, rows: Rows
        ) -> Floats:
            penalised, weights = matrix @ problem.moves, _weights(rows)
            pulls = penalised @ inverse
            slack = np.maximum(slack - weights * (pulls * penalised).sum(1), _LEAST_SLACK)
            left_out = (residuals - penalised @ u) / slack[:, None]
            scaled = left_out * problem.importance * (_precisions(rows) / slack)[:, None]
            own = (scaled * left_out).sum(1)
            # Raising Dⱼ raises eᵢ by (H⁻¹aᵢ)ⱼ uⱼ, and lowers hᵢ by wᵢ (H⁻¹aᵢ)ⱼ².
            slopes = 2 * (((pulls.T @ scaled) * u).sum(1) - (own * weights) @ pulls**2)
            return np.r_[own @ slack, solution.parts @ slopes]

        found = self._mean(problem, error_and_slopes)
        return float(found[0] + problem.floor @ problem.importance / problem.count), found[1:]

    def _mean(
        self, problem: Problem, measure: Callable[[Floats, Floats, Floats, Rows], Floats]
    ) -> Floats:
        """One pass. ``measure`` gets a block's design, and the free part's residuals and 1 − h."""
        design, shift = self._design, self._summary.design_shift
        target_shift = self._summary.target_shift

        def of_block(rows: Rows) -> Floats:
            matrix = design.evaluate(rows.batch, shift)
            residuals = (rows.targets - target_shift)[:, problem.outputs] - matrix @ problem.base
            slack = 1 - _weights(rows) * squared_norms((matrix @ problem.root).T)
            return measure(matrix, residuals, slack, rows)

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
