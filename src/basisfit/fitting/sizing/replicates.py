"""A sample gathered by the values of one input, and whether rows that share one scatter as one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded

from basisfit._numerics.local_rows import LocalRows
from basisfit._types import Floats, Integers
from basisfit.formula.variable import Variable
from basisfit.rows.rows import Rows
from basisfit.solvers.adaptive import CurveProblem

# A judgement: among fewer batches, scatter cannot be told from the shape of the curve.
_FEWEST_BATCHES = 8
# Judgements: peaks and jumps may upset this share of the means' bends, and so many more.
_SHARP_SHARE, _SHARP_BENDS = 0.2, 6
# Of the scatter that those bends suggest, which includes the noise of each mean.
_MULTIPLES = np.array([0, 1 / 4, 1 / 2, 1])
# Scatter that adds less than half to the variance of a batch's mean does little harm.
_NOTABLE = 1.5
# In −2 ln evidence, for a variance that may be zero: chance reaches this once in 150 times.
_CLEAR_SCATTER = 6.0
# Of each bend's variance: enough to factorise their covariance where two values nearly coincide.
_JITTER = 1e-12
# Steps in ln λ. The finer leaves the deviance within a unit, even at some hundreds of edf.
_COARSE, _FINE = 2.0, 0.25


@dataclass(frozen=True, eq=False)
class Replicates:
    """Some ``rows``, of which row i has the ``members[i]``-th value of ``x``.

    ``means`` has one row for each value, whose weight is that of all its rows.
    """

    rows: Rows
    x: Floats
    members: Integers
    means: Rows

    @staticmethod
    def of(rows: Rows, variable: Variable) -> Replicates:
        """Gather the rows, in ascending order of the variable, and centre their targets."""
        rows = replace(rows, targets=rows.targets - rows.targets.mean(0))
        x, members = np.unique(np.asarray(rows.batch[variable.key]), return_inverse=True)
        precisions = np.ones(len(rows)) if rows.precisions is None else rows.precisions
        totals, examples = np.bincount(members, precisions), np.empty(len(x), dtype=np.intp)
        examples[members] = np.arange(len(rows))
        sums = np.column_stack([np.bincount(members, precisions * t) for t in rows.targets.T])
        means = Rows(rows.batch.take(examples), sums / totals[:, None], totals.astype(float))
        return Replicates(rows, x, members, means)

    @property
    def within(self) -> Floats:
        """Each output's sum of squares about the means."""
        gaps = self.rows.whitened(self.rows.targets - self.means.targets[self.members])
        return self.rows.repeats @ gaps**2

    def scattered(self, ratio: float) -> Rows:
        """The means, weighted as if each had an error of its own, of ``ratio`` times σ²."""
        return replace(self.means, weights=1 / (self.means.root_weights**-2 + ratio))

    def problem(self, functions: LocalRows, bends: LocalRows) -> CurveProblem:
        """Of smoothing the rows, given some functions at each value."""
        means = self.means
        rows, targets = functions.scaled(means.root_weights), means.whitened(means.targets)
        return CurveProblem(rows, targets, bends, self.rows.count, self.within)

    def serial_problem(
        self, functions: LocalRows, bends: LocalRows, rho: float
    ) -> tuple[CurveProblem, float]:
        """`problem` where the means have AR(1) noise, and what whitening adds to its deviance.

        The series starts afresh where neighbours share no function, which keeps the band narrow.
        """
        means, width = self.means, functions.bandwidth
        rows, targets = functions.scaled(means.root_weights), means.whitened(means.targets)
        shifts = np.diff(rows.starts, prepend=-width)
        is_linked = shifts < width
        shifts, before = shifts * is_linked, rho * is_linked[:, None]
        own = np.where(is_linked, 1, np.sqrt(1 - rho**2))[:, None]
        values = np.zeros((len(rows), width + shifts.max()))
        np.put_along_axis(values, shifts[:, None] + np.arange(width), own * rows.values, axis=1)
        values[:, :width] -= before * np.roll(rows.values, 1, axis=0)
        targets = own * targets - before * np.roll(targets, 1, axis=0)
        whitened = LocalRows(rows.starts - shifts, values)
        problem = CurveProblem(whitened, targets, bends, self.rows.count, self.within)
        return problem, -2 * float(np.log(own).sum())

    def scatter(self) -> tuple[float, float]:
        """The variance of a batch's own error over σ², and the evidence for it; zeros if unclear.

        The rival is a curve free to pass through every mean. Many means must stand off the line
        through their neighbours, so that one sharp peak is not taken for scatter.
        """
        batches = len(self.x)
        repeated = self.rows.count - batches
        if min(batches, repeated) < _FEWEST_BATCHES or self.rows.targets.shape[1] > 1:
            return 0.0, 0.0
        variance, means = self.within[0] / repeated, self.means.targets[:, 0]
        if not variance > 1e-12 * means.var():  # rows that were only copied
            return 0.0, 0.0
        found = self._scatter_along(self.x, variance)
        if found[0]:  # doses and ages are often spaced by how fast the curve is known to change
            by_rank = self._scatter_along(np.arange(float(batches)), variance)
            found = min(found, by_rank, key=lambda one: one[1])
        return found

    def _scatter_along(self, x: Floats, variance: float) -> tuple[float, float]:
        gaps, totals = np.diff(x) / np.ptp(x), self.means.root_weights**2
        slopes = np.column_stack([1 / gaps[:-1], -1 / gaps[:-1] - 1 / gaps[1:], 1 / gaps[1:]])
        bends = LocalRows(np.arange(len(x) - 2), slopes / np.sqrt(gaps[:-1] + gaps[1:])[:, None])
        squares = (bends.matrix(len(x)) @ self.means.targets[:, 0]) ** 2 / variance
        expected = (bends.values**2 / totals[bends.columns]).sum(1)
        if _mean_square(squares / expected) < _NOTABLE:
            return 0.0, 0.0
        ratios = _mean_square(squares / (bends.values**2).sum(1)) * _MULTIPLES
        scores = [self._deviance(bends, 1 / totals + ratio) for ratio in ratios]
        gain = scores[0] - min(scores)
        return (ratios[np.argmin(scores)], gain) if gain > _CLEAR_SCATTER else (0.0, 0.0)

    def _deviance(self, bends: LocalRows, variances: Floats) -> float:
        """Of means with these variances over σ², about the smoothing spline with most evidence.

        Their bends have the covariance σ²(B · diag(variances) · Bᵀ + I/λ), which is a band.
        """
        matrix = bends.matrix(len(self.x))
        seen, noise = matrix @ self.means.targets[:, 0], (matrix * variances) @ matrix.T
        band = np.array([np.pad(noise.diagonal(d), (0, d)) for d in range(bends.bandwidth)])
        within, freedom = self.within[0], self.rows.count - 2

        def at(log_variance: float) -> float:
            covariance = band.copy()
            covariance[0] += _JITTER * band[0] + np.exp(log_variance)
            root = cholesky_banded(covariance, lower=True, check_finite=False)
            squares = seen @ cho_solve_banded((root, True), seen, check_finite=False)
            return float(2 * np.log(root[0]).sum() + freedom * np.log(within + squares))

        # From a straight line to a curve through every mean, and then finely around the best.
        ends = np.log([variances.min() / len(seen), band[0].max() + seen @ seen * freedom / within])
        best = min(np.arange(ends[0], ends[1], _COARSE), key=at)
        return min(map(at, best + np.arange(_FINE - _COARSE, _COARSE, _FINE)))


def _mean_square(squares: Floats) -> float:
    """From their median, or from a higher quantile if there are enough and that gives more."""
    shares = 0.5, max(1 - _SHARP_SHARE - _SHARP_BENDS / len(squares), 0.5)
    by_chance = [NormalDist().inv_cdf((1 + share) / 2) ** 2 for share in shares]
    return float((np.quantile(squares, shares) / by_chance).max())
