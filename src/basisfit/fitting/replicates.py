"""A sample gathered by the values of one input, and whether rows that share one scatter as one."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from basisfit._numerics.local_rows import LocalRows
from basisfit._types import Floats, Integers
from basisfit.formula.variable import Variable
from basisfit.rows.rows import Rows
from basisfit.solvers.adaptive import CurveProblem

# A judgement: among fewer batches, scatter cannot be told from the shape of the curve.
_FEWEST_BATCHES = 8
# The median of χ² with one degree of freedom.
_MEDIAN_SQUARE = 0.4549
# Scatter that adds less than half to the variance of a batch's mean does little harm.
_NOTABLE = 1.5
# In −2 ln evidence, for a variance that may be zero: chance reaches this once in 150 times.
_CLEAR_SCATTER = 6.0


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
        """Gather the rows, in ascending order of the variable."""
        x, members = np.unique(np.asarray(rows.batch[variable.key]), return_inverse=True)
        precisions = np.ones(len(rows)) if rows.precisions is None else rows.precisions
        totals, examples = np.bincount(members, precisions), np.empty(len(x), dtype=np.intp)
        examples[members] = np.arange(len(rows))
        sums = np.column_stack([np.bincount(members, precisions * t) for t in rows.targets.T])
        means = Rows(rows.batch.take(examples), sums / totals[:, None], totals)
        return Replicates(rows, x, members, means)

    @property
    def within(self) -> Floats:
        """Each output's sum of squares about the means."""
        gaps = self.rows.whitened(self.rows.targets - self.means.targets[self.members])
        return self.rows.repeats @ gaps**2

    def scattered(self, ratio: float) -> Rows:
        """The means, weighted as if each had an error of its own, of ``ratio`` times σ²."""
        return replace(self.means, weights=1 / (self.means.root_weights**-2 + ratio))

    def problem(self, functions: LocalRows, bends: LocalRows, ratio: float = 0.0) -> CurveProblem:
        """Of smoothing the rows, given some functions at each value."""
        means = self.scattered(ratio)
        rows, targets = functions.scaled(means.root_weights), means.whitened(means.targets)
        return CurveProblem(rows, targets, bends, self.rows.count, self.within)

    def scatter(self) -> tuple[float, float]:
        """The variance of a batch's own error over σ², and the evidence for it; zeros if unclear.

        The rival is a curve free to pass through every mean. Most means must stand off the line
        through their neighbours, so that one sharp peak is not taken for scatter.
        """
        batches, totals = len(self.x), self.means.root_weights**2
        repeated = self.rows.count - batches
        if min(batches, repeated) < _FEWEST_BATCHES or self.rows.targets.shape[1] > 1:
            return 0.0, 0.0
        variance, means = self.within[0] / repeated, self.means.targets[:, 0]
        if not variance > 1e-12 * means.var():  # rows that were only copied
            return 0.0, 0.0
        gaps = np.diff(self.x) / np.ptp(self.x)
        slopes = np.column_stack([1 / gaps[:-1], -1 / gaps[:-1] - 1 / gaps[1:], 1 / gaps[1:]])
        bends = LocalRows(np.arange(batches - 2), slopes / np.sqrt(gaps[:-1] + gaps[1:])[:, None])
        squares = (bends.matrix(batches) @ means) ** 2 / (variance * _MEDIAN_SQUARE)
        expected = (bends.values**2 / totals[bends.columns]).sum(1)
        if np.median(squares / expected) < _NOTABLE:
            return 0.0, 0.0
        guess = np.median(squares / (bends.values**2).sum(1))
        ratios = guess * np.array([0, 1 / 4, 1 / 2, 1])
        own = LocalRows(np.arange(batches), np.ones((batches, 1)))
        scores = [
            self.problem(own, bends, ratio).uniform.score + np.log1p(ratio * totals).sum()
            for ratio in ratios
        ]
        gain = scores[0] - min(scores)
        return (ratios[np.argmin(scores)], gain) if gain > _CLEAR_SCATTER else (0.0, 0.0)
