"""Scores of a quadratic penalty's λ. Lower is better."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from basisfit._types import Floats
from basisfit.solvers.evidence import NormalEquations
from basisfit.solvers.least_squares import Problem
from basisfit.solvers.spectrum import Spectrum
from basisfit.summary.summary import Summary


@dataclass(frozen=True)
class Scores:
    """A criterion along a path, with its standard error where it has one."""

    values: Floats
    errors: Floats | None = None


class Criterion(ABC):
    """An estimate of the mean squared error on new rows."""

    @abstractmethod
    def along(self, problem: Problem, lam: Floats, spectrum: Spectrum, multiples: Floats) -> Scores:
        """The score at multiples of ``lam``, whose `Spectrum` is given."""

    @abstractmethod
    def with_slopes(self, equations: NormalEquations, log_lam: Floats) -> tuple[float, Floats]:
        """The score and its gradient in ln λ; infinite where the equations are singular."""


def gcv(problem: Problem, rss: Floats, edf: Floats | float) -> Floats:
    """N · RSS / (N − edf)², given each output's RSS and the edf of the penalised part."""
    left = np.maximum(problem.spare - edf, 1e-9)
    return problem.count * ((rss + problem.floor) / left**2) @ problem.importance


class GeneralisedCrossValidation(Criterion):
    """Leave-one-out with every leverage replaced by their mean."""

    def along(self, problem: Problem, lam: Floats, spectrum: Spectrum, multiples: Floats) -> Scores:
        return Scores(gcv(problem, spectrum.rss(multiples), spectrum.edf(multiples)[:, None]))

    def with_slopes(self, equations: NormalEquations, log_lam: Floats) -> tuple[float, Floats]:
        problem, solution = equations.problem, equations.solve(log_lam)
        if solution is None:
            return np.inf, np.zeros_like(log_lam)
        inverse, diagonal, u = solution.inverse, solution.diagonal, solution.u
        edf = float(len(diagonal) - diagonal @ np.diagonal(inverse))
        rss = problem.rss(u)
        score = float(gcv(problem, rss, edf))
        rss_slopes = 2 * (u * (inverse @ (diagonal[:, None] * u))) @ problem.importance
        edf_slopes = inverse**2 @ diagonal - np.diagonal(inverse)
        relative = rss_slopes / ((rss + problem.floor) @ problem.importance)
        relative += 2 * edf_slopes / max(problem.spare - edf, 1e-9)
        return score, score * (solution.parts @ relative)


@dataclass(frozen=True, eq=False)
class Fold:
    """The problem without some rows, and the summary of those rows under the same shift."""

    training: Problem
    held_out: Summary

    def residuals(self, weights: Floats) -> Floats:
        """Stand-ins for the held-out residuals; ``weights`` may have a leading axis."""
        return self.held_out.targets[:, self.training.outputs] - self.held_out.design @ weights

    def squared_error(self, weights: Floats) -> Floats:
        """The held-out sum of squares of each output."""
        return (self.residuals(weights) ** 2).sum(-2) + self.held_out.beyond[self.training.outputs]

    def output(self, index: int) -> "Fold":
        """The fold of one output alone."""
        return Fold(self.training.output(index), self.held_out)


def pooled(folds: Sequence[Fold], errors: Floats) -> Scores:
    """The mean squared error and its standard error, from sums of squares (folds, λ)."""
    counts = np.array([fold.held_out.count for fold in folds])
    mean = errors.sum(0) / counts.sum()
    variance = np.average((errors / counts[:, None] - mean) ** 2, axis=0, weights=counts)
    return Scores(mean, np.sqrt(variance / (len(folds) - 1)))


class KFold(Criterion):
    """The error on each fold of the fit to all the others."""

    def __init__(self, folds: Sequence[Fold]) -> None:
        self._folds = folds
        self._spectra: tuple[Floats, list[Spectrum]] | None = None
        self._equations: list[NormalEquations] = []

    def along(self, problem: Problem, lam: Floats, spectrum: Spectrum, multiples: Floats) -> Scores:
        if self._spectra is None or self._spectra[0] is not lam:
            self._spectra = lam, [Spectrum.of(fold.training, lam) for fold in self._folds]
        errors = [
            [
                fold.squared_error(
                    fold.training.base + own.moves @ own.steps(multiples[j : j + 1])[0]
                )
                for j in range(len(multiples))
            ]
            for fold, own in zip(self._folds, self._spectra[1], strict=True)
        ]
        return pooled(self._folds, (np.array(errors) + problem.floor) @ problem.importance)

    def with_slopes(self, equations: NormalEquations, log_lam: Floats) -> tuple[float, Floats]:
        self._equations = self._equations or [NormalEquations(f.training) for f in self._folds]
        problem = equations.problem
        score, slopes = float(problem.floor @ problem.importance), np.zeros_like(log_lam)
        for fold, own in zip(self._folds, self._equations, strict=True):
            solution = own.solve(log_lam)
            if solution is None:
                return np.inf, slopes
            weights = fold.training.base + fold.training.moves @ solution.u
            score += float(fold.squared_error(weights) @ problem.importance)
            pull = fold.training.moves.T @ (fold.held_out.design.T @ fold.residuals(weights))
            slopes += (
                2 * solution.parts @ (solution.u * (solution.inverse @ pull)) @ problem.importance
            )
        return score / problem.count, slopes / problem.count
