"""The block of Gaussians for what is left: a width for each input, by evidence.

The search takes some of the rows and fewer bumps than the fit will have. The other terms stay in
it, as part of the noise's covariance V = I + AAᵀ.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve, cholesky

from basisfit._numerics.qr import invert_triangular
from basisfit._types import Floats, Integers
from basisfit.bases.families.gaussian import Gaussian
from basisfit.bases.families.placement import some_of
from basisfit.bases.families.process import bumps, standard_axis
from basisfit.fitting.auto.effects import CLEAR_GAIN
from basisfit.fitting.auto.residuals import Leftover
from basisfit.formula.variable import Variable
from basisfit.rows.survey import Look

# Limits on the cost of the search: its rows, and those times its bumps squared.
_ROWS, _WORK = 2_500, 1.1e8
# With fewer rows to each bump, the widths would be chosen to pass through them.
_ROWS_PER_BUMP = 2
# It ends at this many evaluations, or when two steps gain less than this in −2 ln evidence.
_MOST_STEPS, _LEVEL = 25, 1.0
# In standard deviations.
_NARROWEST, _WIDEST = 0.03, 100.0
# An input is left out if its width is above this, and a tenth of the block's sd over σ/√N.
_IDLE_WIDTH, _IDLE_RATIO = 15.0, 10.0
# The prior sd of each ln width, which keeps many widths from fitting the noise.
_WIDTH_SD = 1.0
# From a block that leaves no noise, to one that does nothing.
_LOG_LAM = (-18.0, 8.0)
# Keeps the kernel's matrix positive where bumps nearly coincide.
_JITTER = 1e-7
# The fit has five bumps for each degree of freedom that it is expected to use, within limits.
_LEAST_SIZE, _SIZE_PER_EDF = 50, 5
# Its most bumps lie in this range: one for so many rows, until rows times bumps squared is so much.
_MOST_SIZES, _ROWS_PER_FITTED_BUMP, _FIT_WORK = (800, 1_500), 4, 3e10
# There is no search unless so many bumps, at the typical width or a third of it, gain this much.
_GLANCE, _HINT = 120, 3.0
# What each width must gain, as in AIC.
_PRICE = 2.0


def gaussian_block(
    columns: Sequence[Variable], residuals: Leftover, after_pairs: Leftover, look: Look
) -> Gaussian | None:
    """The block, if it gains more than its widths could by chance, and adds to the pairs.

    The widths suit all that the curves leave, which serves the joint fit better than the rest.
    """
    if len(columns) < 2:
        return None
    rows = some_of(np.arange(len(look.sample)), _ROWS)
    coordinates = [standard_axis(column, look).evaluate(look.sample.batch) for column in columns]
    size = min(int(np.sqrt(_WORK / len(rows))), len(rows) // _ROWS_PER_BUMP)
    share = len(rows) / len(look.sample)  # of a gain, that these rows can show
    glance = _BlockEvidence(coordinates, after_pairs, rows, min(size, _GLANCE))
    if all(glance.best_gain(glance.typical + shift) < _HINT * share for shift in (0, -1)):
        return None
    evidence = _BlockEvidence(coordinates, residuals, rows, size)
    start = np.r_[evidence.typical, 0.0]
    bounds = [np.log([_NARROWEST, _WIDEST])] * len(columns) + [_LOG_LAM]
    options = {"maxfun": _MOST_STEPS, "maxiter": _MOST_STEPS}
    deviances = [np.inf, np.inf]

    from scipy.optimize import minimize  # a fifth of a second, which no other fit need wait

    def stop_when_level(intermediate_result: Any) -> None:
        deviances.append(intermediate_result.fun)
        if deviances[-3] - deviances[-1] < max(_LEVEL, -0.01 * deviances[-1]):
            raise StopIteration

    found = minimize(
        evidence,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options=options,
        callback=stop_when_level,
    )
    widths = np.exp(found.x[:-1])
    reach = np.exp(-found.x[-1] / 2) * np.sqrt(look.survey.count) / _IDLE_RATIO
    used = np.flatnonzero(widths < np.clip(reach, _IDLE_WIDTH, _WIDEST / 2))
    if len(used) < 2 or -found.fun < 2 * CLEAR_GAIN + _PRICE * len(used):
        return None
    if after_pairs is not residuals:
        gain = _BlockEvidence(coordinates, after_pairs, rows, size).best_gain(found.x[:-1])
        if gain < 2 * CLEAR_GAIN * share:
            return None
    size = _size_for_all(evidence.edf, size, len(rows), look.survey.length)
    rounded = [float(f"{width:.2g}") for width in widths[used]]
    return Gaussian(*(columns[j] for j in used.tolist()), size=size, width=rounded, kernel=True)


def _size_for_all(edf: float, bumps: int, seen: int, length: int) -> int:
    """The bumps for ``length`` rows, from the freedom that so many used on those ``seen``.

    The nearer the search came to using all of its bumps, the more it understates what is needed.
    """
    wanted = _SIZE_PER_EDF * edf * bumps / max(bumps - edf, 1) * np.sqrt(length / seen)
    most = np.clip(min(length / _ROWS_PER_FITTED_BUMP, np.sqrt(_FIT_WORK / length)), *_MOST_SIZES)
    return int(max(round(min(wanted, most, length + 5), -1), _LEAST_SIZE))


class _BlockEvidence:
    """The change that the block makes to −2 ln evidence, and its slopes, in ln widths and ln λ."""

    def __init__(
        self, coordinates: Sequence[Floats], residuals: Leftover, rows: Integers, size: int
    ) -> None:
        self._points = np.hstack([own[rows] for own in coordinates])
        self._owners = np.repeat(range(len(coordinates)), [own.shape[1] for own in coordinates])
        self._centres = some_of(np.unique(self._points, axis=0), size)
        self._roots = residuals.roots[rows] / np.sqrt(np.mean(residuals.roots[rows] ** 2))
        self._count = residuals.count * len(rows) / len(residuals.values)
        self.typical = np.full(len(coordinates), np.log(len(coordinates)) / 2)
        self.edf = 0.0

        # V^(−½) = I − U·diag(shrink)·Uᵀ, in the directions where the other terms have freedom.
        prior = np.column_stack([residuals.prior[rows], 1e2 * self._roots])
        squares, axes = np.linalg.eigh(prior.T @ prior)
        squares, axes = squares[squares > 0.5], axes[:, squares > 0.5]
        self._explained = prior @ (axes / np.sqrt(1 + squares))
        target = (residuals.values + residuals.fitted)[rows]
        self._target = target - self._explained @ (target @ self._explained)
        self._floor = residuals.floor
        self._total = abs(target @ self._target) + self._floor

    def best_gain(self, log_widths: Floats) -> float:
        """The fall in the deviance at these widths, and the best λ."""
        scales = np.exp(-log_widths[self._owners])
        centres = self._centres * scales
        functions = bumps(self._points * scales, centres) * self._roots[:, None]
        functions = functions @ _whitening(bumps(centres, centres))
        shared = self._explained.T @ functions
        squares, axes = np.linalg.eigh(functions.T @ functions - shared.T @ shared)
        lam, squares = np.exp(np.arange(*_LOG_LAM))[:, None], np.maximum(squares, 0)
        explained = ((self._target @ functions @ axes) ** 2 / (squares + lam)).sum(1)
        misfit = self._count * np.log(
            np.maximum(self._total - explained, self._floor) / self._total
        )
        return float(-(misfit + np.log1p(squares / lam).sum(1)).min())

    def __call__(self, logs: Floats) -> tuple[float, Floats]:
        scales, lam = np.exp(-logs[self._owners]), np.exp(logs[-1])
        points, centres = self._points * scales, self._centres * scales
        at_rows, at_centres = bumps(points, centres), bumps(centres, centres)
        weighted = at_rows * self._roots[:, None]
        identity = np.eye(len(centres))
        whitening = _whitening(at_centres)
        functions = blas.dtrmm(1.0, whitening, weighted, side=1)
        shared = self._explained.T @ functions
        precision = functions.T @ functions - shared.T @ shared + lam * identity
        factor = cho_factor(precision)
        covariance, moments = cho_solve(factor, identity), self._target @ functions
        weights = covariance @ moments
        left = max(self._total - moments @ weights, self._floor)
        complexity = 2 * np.log(np.diagonal(factor[0]) / np.sqrt(lam)).sum()
        self.edf = len(centres) - lam * np.trace(covariance)

        # The deviance's slope in each bump's squared distance, at the rows and at the centres.
        rate = self._count / left
        errors = self._target - functions @ weights + self._explained @ (shared @ weights)
        back = covariance @ whitening.T
        by_row = back.T @ functions.T - (shared @ back).T @ self._explained.T
        by_row -= np.outer(rate * whitening @ weights, errors)
        by_row *= (weighted * at_rows).T
        inner = lam * (rate * np.outer(weights, weights) + covariance) - identity
        by_centre = whitening @ inner @ whitening.T * at_centres**2
        slopes = 2 * _spread(by_row, centres, points) + _spread(by_centre, centres, centres)

        strays = (logs[:-1] - self.typical) / _WIDTH_SD
        deviance = self._count * np.log(left / self._total) + complexity + strays @ strays
        by_width = np.bincount(self._owners, slopes, len(strays)) + 2 * strays / _WIDTH_SD
        return deviance, np.r_[by_width, np.trace(inner)]


def _whitening(kernel: Floats) -> Floats:
    return invert_triangular(cholesky(kernel + _JITTER * np.eye(len(kernel))))


def _spread(weights: Floats, first: Floats, second: Floats) -> Floats:
    """Σᵢₖ weightsᵢₖ (firstᵢ − secondₖ)², along each coordinate."""
    crossed = (first * (weights @ second)).sum(0)
    return weights.sum(1) @ first**2 + weights.sum(0) @ second**2 - 2 * crossed
