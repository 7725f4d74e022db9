"""What a term's functions leave out of a Gaussian process, outside the rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from basisfit._numerics.local_rows import sparse_rows
from basisfit._types import Floats, Integers
from basisfit.formula.variable import Variable
from basisfit.io.batch import Batch

# Gauss's nodes crowd at the ends, so this many follow a memory of a thousandth of the range.
_NODES = 64


@dataclass(frozen=True, eq=False)
class ProcessRemainder:
    """Each method gives a prior variance at λ = 1: the process's, less that of its functions.

    Between the ``ends`` it is zero, as there it has been counted as noise.

    Attributes
    ----------
    variogram
        The variance of the process's change over a distance.
    hats
        For some times, the knots on either side and the share of each.
    values, variances
        At each knot, the functions and the variance that they leave out.
    step
        The distance between the knots among the rows.
    """

    variable: Variable
    variogram: Callable[[Floats], Floats]
    hats: Callable[[Batch], tuple[Integers, Floats]]
    values: Floats
    variances: Floats
    ends: tuple[float, float]
    step: float

    def at(self, batch: Batch) -> Floats:
        """Of the value at each row."""
        knots, shares = self.hats(batch)
        return np.maximum((self.variances[knots] * shares).sum(1), 0)

    def change(self, first: Batch, second: Batch) -> Floats:
        """Of the difference within each pair of rows."""
        return self._outside(self._change, self._times(first), self._times(second))

    def slope(self, batch: Batch, column: str) -> Floats:
        """Of the slope over a step. Over less, that of a random walk has no bound."""
        if column not in self.variable.columns:
            return np.zeros(batch.length)
        times, rate = self._times(batch), self.variable.derivative(batch, column) / self.step
        away = np.sign(times - np.clip(times, *self.ends))
        return self._outside(self._change, times, times + away * self.step) * rate**2

    def mean(self, first: Batch, second: Batch) -> Floats:
        """Of the mean from each row to its partner."""
        return self._outside(self._mean, self._times(first), self._times(second))

    def _times(self, batch: Batch) -> Floats:
        return np.asarray(batch[self.variable.key])

    def _outside(self, variance: Callable[..., Floats], a: Floats, b: Floats) -> Floats:
        """The sum over the stretches of each range before the rows and after them."""
        total, length = np.zeros(len(a)), np.abs(b - a)
        for clip, end in zip((np.minimum, np.maximum), self.ends, strict=True):
            rows = (clip(a, end) != end) | (clip(b, end) != end)
            start, stop, whole = clip(a[rows], end), clip(b[rows], end), length[rows]
            share = np.divide(np.abs(stop - start), whole, out=np.ones(len(whole)), where=whole > 0)
            if rows.any():
                total[rows] += np.maximum(variance(start, stop, end, share), 0)
        return total

    def _change(self, a: Floats, b: Floats, end: float, share: Floats) -> Floats:
        return self.variogram(np.abs(b - a)) - self._spanned(np.c_[a, b], np.array([1, -1]))

    def _mean(self, a: Floats, b: Floats, end: float, share: Floats) -> Floats:
        nodes, weights = np.polynomial.legendre.leggauss(_NODES)
        nodes, weights = (nodes + 1) / 2, weights / 2
        lags = np.outer(b - a, nodes)
        # Var(mean − value at the end) = mean γ(t − end) − ½ mean γ(s − t)
        whole = self.variogram(np.abs(a[:, None] + lags - end)) @ weights
        whole -= self.variogram(np.abs(lags)) @ (weights * (1 - nodes))
        times = np.c_[a[:, None] + lags, np.full(len(a), end)]
        return (whole - self._spanned(times, np.r_[weights, -1])) * share**2

    def _spanned(self, times: Floats, weights: Floats) -> Floats:
        """The functions' variance in a weighted sum over each row of ``times``."""
        knots, shares = self.hats(Batch(times.size, {self.variable.key: times.ravel()}))
        shares = (shares * np.tile(weights, len(times))[:, None]).reshape(len(times), -1)
        return np.square(sparse_rows(knots, shares, len(self.values)) @ self.values).sum(1)
