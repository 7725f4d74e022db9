"""Smooth steps: the logistic sigmoid and tanh."""

from dataclasses import dataclass

import numpy as np

from basisfit._plain import storable
from basisfit._types import Floats, Mask
from basisfit.bases.families.centred import CentredFamily, CentredTerm
from basisfit.formula.variable import Variable
from basisfit.formula.writer import WeightedSum, Writer
from basisfit.io.batch import Batch


@storable("sigmoid")
@dataclass(frozen=True, eq=False)
class SigmoidTerm(CentredTerm):
    """σ((x − μⱼ)/s)."""

    keyword = "sigmoid"

    def evaluate(self, batch: Batch) -> Floats:
        offsets = self.scaled_gaps(self.points(batch)[:, 0])
        return 1 / (1 + np.exp(np.clip(-offsets, -300, 300)))

    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        values = self.evaluate(batch)
        return values * (1 - values) / self.widths[0]

    def integral(self, variable: Variable, start: Batch, end: Batch) -> tuple[Floats, Mask]:
        low, high, width = self.points(start), self.points(end), self.widths[0]
        return _areas(self.centres[:, 0], width, low, high), (high - low)[:, 0] > width

    def written(self, out: Writer) -> WeightedSum:
        # σ(a) = (tanh(a/2) + 1)/2, which cannot overflow.
        gaps, width = out.gaps(self.inputs, self.centres), 2 * self.widths[0]
        return lambda w: out.total(
            self.size, lambda j: w(j) * (out.call("tanh", gaps(j)[0] / width) + 1) * 0.5
        )


@storable("tanh")
@dataclass(frozen=True, eq=False)
class TanhTerm(CentredTerm):
    """tanh((x − μⱼ)/s)."""

    keyword = "tanh"

    def evaluate(self, batch: Batch) -> Floats:
        return np.tanh(self.scaled_gaps(self.points(batch)[:, 0]))

    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        return (1 - self.evaluate(batch) ** 2) / self.widths[0]

    def integral(self, variable: Variable, start: Batch, end: Batch) -> tuple[Floats, Mask]:
        low, high, width = self.points(start), self.points(end), self.widths[0]
        sigmoids = _areas(self.centres[:, 0], width / 2, low, high)  # tanh(a) = 2σ(2a) − 1
        return 2 * sigmoids - (high - low), (high - low)[:, 0] > width

    def written(self, out: Writer) -> WeightedSum:
        gaps, width = out.gaps(self.inputs, self.centres), self.widths[0]
        return lambda w: out.total(self.size, lambda j: w(j) * out.call("tanh", gaps(j)[0] / width))


def _areas(centres: Floats, width: float, low: Floats, high: Floats) -> Floats:
    """Under each sigmoid, by ∫σ(a) da = max(a, 0) + ln(1 + e^−|a|)."""
    start, end = (np.log1p(np.exp(-np.abs(x - centres) / width)) for x in (low, high))
    return np.maximum(high, centres) - np.maximum(low, centres) + width * (end - start)


class Sigmoid(CentredFamily):
    """Steps φⱼ(x) = σ((x − μⱼ)/s), where σ(a) = 1/(1 + e⁻ᵃ).

    Parameters
    ----------
    *columns : str
        A term for each. With none, every input.
    size : int, optional
        The number of steps. By default it is chosen from the data.
    centers : list of float, optional
        The μⱼ. By default evenly spaced over ``domain``.
    width : float or str, optional
        s. By default it follows the spacing of the centres.
    domain : (float, float), optional
        By default the range of the data.

    Examples
    --------
    >>> import basisfit as bf
    >>> step = bf.Sigmoid(centers=[1], width=1)
    >>> bf.fit(step, [0, 1, 2], [1, 2, 3], penalty=None).design([1])
    array([[1. , 0.5]])
    """

    keyword = "sigmoid"
    one_column_at_a_time = True
    width_per_spacing = 0.75
    term = SigmoidTerm


class Tanh(CentredFamily):
    """Steps φⱼ(x) = tanh((x − μⱼ)/s), with the options of `Sigmoid`.

    As tanh(a) = 2σ(2a) − 1, at width 2s they span what sigmoids at width s do.

    Examples
    --------
    >>> import basisfit as bf
    >>> step = bf.Tanh(centers=[1], width=2)
    >>> bf.fit(step, [0, 1, 2], [1, 2, 3], penalty=None).design([1])
    array([[1., 0.]])
    """

    keyword = "tanh"
    one_column_at_a_time = True
    width_per_spacing = 2 * Sigmoid.width_per_spacing
    term = TanhTerm
