"""The scores by which λ is chosen. Lower is better."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from basisfit._numerics.qr import times
from basisfit._numerics.threads import ordered_map
from basisfit._types import Floats
from basisfit.solvers.evidence import maximise_evidence
from basisfit.solvers.least_squares import ReducedProblem
from basisfit.solvers.normal_equations import CholeskyPosterior, NormalEquations
from basisfit.solvers.spectrum import Spectrum
from basisfit.summary.summary import Summary

# A problem's solutions at some λ, shape (λ, directions, outputs), and their edf (λ, outputs).
PathSolver = Callable[[ReducedProblem, Floats], tuple[Floats, Floats]]

# In ln λ above its typical value. Further up a score is too flat to show the way back down.
_HIGHEST_START = 8.0
# On N ln(score), which is on the scale of a deviance: λ then has about five digits.
_SEARCH_OPTIONS = {"gtol": 1e-5, "ftol": 1e-12, "maxiter": 200}


class Scores(NamedTuple):
    """A criterion along a path, with its standard error where it has one."""

    values: Floats
    errors: Floats | None = None

    def first_within_one_error(self) -> int:
        """The first point whose score is within a standard error of the least."""
        best = self.values.argmin()
        allowed = self.values[best] + (0 if self.errors is None else self.errors[best])
        return int(np.argmax(self.values <= allowed))


class Criterion(ABC):
    """A score of a quadratic penalty's λ."""

    @abstractmethod
    def along(self, problem: ReducedProblem, spectrum: Spectrum, multiples: Floats) -> Scores:
        """The score at multiples of the λ that the spectrum is of."""

    @abstractmethod
    def best_of_several(self, equations: NormalEquations) -> tuple[Floats, bool]:
        """Each ln λ at the least score, and whether the search settled."""

    def along_path(
        self, problem: ReducedProblem, solver: PathSolver, lams: Floats, threads: bool = False
    ) -> Scores:
        """The score under a penalty that is not quadratic, where it has one."""
        raise NotImplementedError


class Evidence(Criterion):
    """−2 ln of the restricted marginal likelihood."""

    def along(self, problem: ReducedProblem, spectrum: Spectrum, multiples: Floats) -> Scores:
        return Scores(spectrum.deviances(multiples).mean(1))

    def best_of_several(self, equations: NormalEquations) -> tuple[Floats, bool]:
        return maximise_evidence(equations)


class PredictionError(Criterion):
    """An estimate of the mean squared error on new rows."""

    @abstractmethod
    def with_slopes(self, equations: NormalEquations, log_lam: Floats) -> tuple[float, Floats]:
        """The score and its gradient in ln λ. Raises `LinAlgError` where H is singular."""

    def best_of_several(self, equations: NormalEquations) -> tuple[Floats, bool]:
        from scipy.optimize import minimize

        count = equations.problem.count

        def objective(log_lam: Floats, unit: float = 0.0) -> tuple[float, Floats]:
            try:
                score, slopes = self.with_slopes(equations, log_lam)
            except np.linalg.LinAlgError:
                return 1e300, np.zeros_like(log_lam)
            return count * np.log(score) - unit, count * slopes / score

        start = np.minimum(maximise_evidence(equations)[0], equations.middle + _HIGHEST_START)
        bounds = np.column_stack([np.minimum(equations.lowest, start), equations.highest])
        unit = objective(start)[0]
        found = minimize(
            objective, start, (unit,), jac=True, bounds=bounds, options=_SEARCH_OPTIONS
        )
        return found.x, found.nit < _SEARCH_OPTIONS["maxiter"]


class GeneralisedCrossValidation(PredictionError):
    """N · RSS / (N − edf)², or where σ is known Mallows's (RSS + 2σ² edf) / N."""

    def along(self, problem: ReducedProblem, spectrum: Spectrum, multiples: Floats) -> Scores:
        return Scores(_gcv(problem, spectrum.rss(multiples), spectrum.edf(multiples)[:, None]))

    def along_path(
        self, problem: ReducedProblem, solver: PathSolver, lams: Floats, threads: bool = False
    ) -> Scores:
        steps, edf = solver(problem, lams)
        return Scores(_gcv(problem, np.array([problem.rss(u) for u in steps]), edf))

    def with_slopes(self, equations: NormalEquations, log_lam: Floats) -> tuple[float, Floats]:
        problem, posterior = equations.problem, CholeskyPosterior(equations, np.exp(log_lam))
        inverse, u = posterior.inverse, posterior.u
        influence = inverse @ equations.gram
        descent = inverse @ (equations.moments - equations.gram @ u)
        rss_slopes = 2 * posterior.products(descent, u * problem.importance)
        edf_slopes = -posterior.products(inverse, influence)
        score = float(_gcv(problem, problem.rss(u), np.trace(influence)))
        if (variance := problem.likelihood.variance) is not None:
            edf_slopes *= 2 * variance * problem.importance.sum()
            return score, (rss_slopes + edf_slopes) / problem.count
        left = _residual_df(problem, np.trace(influence))
        return score, problem.count * rss_slopes / left**2 + 2 * score * edf_slopes / left


def _residual_df(problem: ReducedProblem, edf: Floats) -> Floats:
    return np.maximum(problem.likelihood.residual_df - edf, 1e-9)


def _gcv(problem: ReducedProblem, rss: Floats, edf: Floats) -> Floats:
    """Given each output's RSS, and the edf of the penalised part."""
    count, left, variance = problem.count, _residual_df(problem, edf), problem.likelihood.variance
    if variance is not None:
        return (rss + 2 * variance * (count - left)) / count @ problem.importance
    return count * ((rss + problem.floor) / left**2) @ problem.importance


@dataclass(frozen=True, eq=False)
class Fold:
    """The problem without some rows, and the summary of those rows under the same shift."""

    training: ReducedProblem
    held_out: Summary

    def residuals(self, weights: Floats) -> Floats:
        """Stand-ins for the held-out residuals; ``weights`` may have a leading axis."""
        return self.held_out.targets[:, self.training.outputs] - times(
            self.held_out.design, weights
        )

    def squared_error(self, weights: Floats) -> Floats:
        """The held-out sum of squares of each output."""
        least = self.held_out.least_rss[self.training.outputs]
        return (self.residuals(weights) ** 2).sum(-2) + least

    def output(self, index: int) -> "Fold":
        """The fold of one output alone."""
        return Fold(self.training.output(index), self.held_out)


class KFold(PredictionError):
    """The error on each fold of the fit to all the others."""

    def __init__(self, folds: Sequence[Fold]) -> None:
        self._folds = folds
        self._spectra: list[Spectrum] = []
        self._equations: list[NormalEquations] = []

    def along(self, problem: ReducedProblem, spectrum: Spectrum, multiples: Floats) -> Scores:
        if not self._spectra or self._spectra[0].lam is not spectrum.lam:
            self._spectra = [Spectrum.of(fold.training, spectrum.lam) for fold in self._folds]
        errors = []
        for fold, own in zip(self._folds, self._spectra, strict=True):
            base, moves = fold.training.base, fold.training.moves @ own.vectors
            steps = (own.steps(multiple)[0] for multiple in multiples[:, None])
            errors.append([fold.squared_error(base + moves @ step) for step in steps])
        return self._pooled(problem, np.array(errors))

    def along_path(
        self, problem: ReducedProblem, solver: PathSolver, lams: Floats, threads: bool = False
    ) -> Scores:
        def errors(fold: Fold) -> Floats:
            # The same λ per row, since the loss is a sum over fewer of them.
            u = solver(fold.training, lams * fold.training.count / problem.count)[0]
            return fold.squared_error(fold.training.weights(u))

        found = ordered_map(errors, self._folds) if threads else map(errors, self._folds)
        return self._pooled(problem, np.array([*found]))

    def with_slopes(self, equations: NormalEquations, log_lam: Floats) -> tuple[float, Floats]:
        self._equations = self._equations or [NormalEquations(f.training) for f in self._folds]
        problem = equations.problem
        score, slopes = float(problem.floor @ problem.importance), np.zeros_like(log_lam)
        for fold, own in zip(self._folds, self._equations, strict=True):
            posterior = CholeskyPosterior(own, np.exp(log_lam))
            weights = fold.training.weights(posterior.u)
            score += float(fold.squared_error(weights) @ problem.importance)
            moments = fold.training.moves.T @ (fold.held_out.design.T @ fold.residuals(weights))
            descent = posterior.inverse @ moments
            slopes += 2 * posterior.products(descent, posterior.u * problem.importance)
        return score / problem.count, slopes / problem.count

    def _pooled(self, problem: ReducedProblem, squares: Floats) -> Scores:
        """The mean squared error and its standard error, from sums (folds, λ, outputs)."""
        errors = (squares + problem.floor) @ problem.importance
        counts = np.array([fold.held_out.count for fold in self._folds])
        mean = errors.sum(0) / counts.sum()
        variance = np.average((errors / counts[:, None] - mean) ** 2, axis=0, weights=counts)
        return Scores(mean, np.sqrt(variance / (len(counts) - 1)))
