"""The dense solution for given λ by Cholesky, which is quick and accurate enough to search with."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from basisfit._numerics.qr import invert_triangular, squared_norms
from basisfit._types import Floats
from basisfit.solvers.evidence import Derivatives, Equations, Posterior, lam_range
from basisfit.solvers.least_squares import ReducedProblem


class NormalEquations(Equations):
    """(AᵀA + S) u = Aᵀb."""

    def __init__(self, problem: ReducedProblem) -> None:
        self.problem, self.likelihood = problem, problem.likelihood
        self.tolerance = problem.tolerance
        self.gram = problem.design.T @ problem.design
        self.moments = problem.design.T @ problem.targets
        information, diagonals = np.diagonal(self.gram), problem.prior.diagonals
        # A term that adds nothing to the free part, like a spline of two values, is held stiff.
        blind = diagonals @ information == 0
        information = np.where(diagonals[blind].any(0), problem.reach, information)
        self.lowest, self.middle, self.highest = lam_range(information, diagonals)
        self.lowest[blind] = self.middle[blind] = self.highest[blind]

    def at(self, log_lam: Floats) -> CholeskyPosterior | None:
        try:
            return CholeskyPosterior(self, np.exp(log_lam))
        except np.linalg.LinAlgError:
            return None


class CholeskyPosterior(Posterior):
    """Solved where the penalty is ‖v‖², so that H becomes TᵀAᵀAT + I and ln|S| vanishes."""

    def __init__(self, equations: NormalEquations, lam: Floats) -> None:
        problem, self._lam = equations.problem, lam
        self._prior, self._whitening = problem.prior, problem.prior.whitened(lam)
        columns = self._whitening.columns
        precision = columns(columns(equations.gram).T)
        precision.flat[:: len(precision) + 1] += 1
        self._factor, failed = lapack.dpotrf(precision, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError
        self._v = lapack.dpotrs(self._factor, columns(equations.moments.T).T)[0]
        self.u = self._whitening.weights(self._v)
        self.penalised_rss = problem.rss(self.u) + squared_norms(self._v) + problem.floor
        self.complexity = 2 * float(np.log(np.diagonal(self._factor)).sum())

    @cached_property
    def _whitened_inverse(self) -> Floats:
        root = invert_triangular(self._factor)
        return root @ root.T  # quicker than LAPACK's dpotri and a copy of its triangle

    @cached_property
    def inverse(self) -> Floats:
        """H⁻¹."""
        return self._whitening.weights(self._whitening.weights(self._whitened_inverse).T)

    def products(self, left: Floats, right: Floats) -> Floats:
        """tr(leftᵀ λⱼSⱼ right) for each j. As ln λⱼ rises, H⁻¹ moves by −H⁻¹ λⱼSⱼ H⁻¹."""
        return self._lam * self._prior.products(left, right)

    def derivatives(self) -> Derivatives:
        shares, contrasts = self._whitening.shares, self._whitening.contrasts
        v, after = contrasts(self._v), contrasts(contrasts(self._whitened_inverse).T)
        rss_slopes = shares @ v**2
        rss_curvatures = [
            np.diag(slopes) - 2 * (shares * own) @ after @ (shares * own).T
            for slopes, own in zip(rss_slopes.T, v.T, strict=True)
        ]
        prior_variances, prior_squares = np.ones(len(v)), shares
        if self._prior.couplings:  # without which the prior's covariance is the identity
            before = contrasts(contrasts(np.eye(len(self._v))).T)
            prior_variances, prior_squares = np.diagonal(before), shares @ before**2
        slopes = shares @ (np.diagonal(after) - prior_variances)
        curvatures = np.diag(slopes) + (prior_squares - shares @ after**2) @ shares.T
        return Derivatives(rss_slopes, np.stack(rss_curvatures, axis=-1), slopes, curvatures)
