"""Cosines and sines of a known period."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from basisfit._errors import Note
from basisfit._limits import MOST_FUNCTIONS
from basisfit._plain import storable
from basisfit._types import EPSILON, Floats, Mask
from basisfit.bases.basis import Family
from basisfit.bases.families.series import fourier_gram
from basisfit.bases.options import length, length_along, roomy, whole_number
from basisfit.bases.searched import waves
from basisfit.bases.term import OneInputTerm, SeriesGram, Term
from basisfit.formula.expression import Expression
from basisfit.formula.variable import Variable
from basisfit.formula.writer import Code, Index, WeightedSum, Weights, Writer
from basisfit.io.batch import Batch
from basisfit.rows.survey import Look, Ranges


class Fourier(Family):
    """The pairs cos(2πjx/period), sin(2πjx/period) for j = 1 … harmonics.

    Parameters
    ----------
    *columns : str
        A term for each. With none, every input.
    period : float or str, optional
        In the column's units. For dates, a duration such as ``"1y"`` (365.25 days), ``"7d"``
        or ``"24h"``; their phase counts from 1970-01-01 UTC. ``"auto"`` finds it.
        By default the data's range,
        with a warning, as that is seldom the true period.
    harmonics : int, default 3

    Examples
    --------
    >>> import basisfit as bf
    >>> bf.fit(bf.Fourier(period=4, harmonics=1), [0, 1, 2, 3], [7, 8, 3, 2]).coef.round(9)
    array([5., 2., 3.])
    """

    keyword = "fourier"
    one_column_at_a_time = True
    how_to_specify = "period="

    def __init__(
        self, *columns: str | Variable, period: float | str | None = None, harmonics: int = 3
    ) -> None:
        super().__init__(*columns)
        self.period = None if period is None else length("fourier", "period", period)
        self.harmonics = whole_number("fourier", "harmonics", harmonics, 1, MOST_FUNCTIONS // 2)

    @property
    def is_specified(self) -> bool:
        return self.period is not None

    @property
    def shapes(self) -> list[Expression]:
        return waves(self.variables[0], self.period)

    def freeze(self, look: Look) -> Term:
        variable = self.variables[0]
        low, high = roomy(*look.span(variable))
        period = length_along("period", self.period or high - low, variable, look)
        if self.period is None:
            unit = " days" * look.is_date(variable)
            message = (
                f"{self!r} takes the range of the rows, {period:g}{unit}, for its period, so its "
                "lowest and highest values count as the same point; give period="
            )
            look.notes.append(Note("period-guessed", message))
        elif high - low > period:  # otherwise the phases not seen lie outside the range
            phases = np.unique(np.round(look.distinct_points([variable])[:, 0] / period % 1, 6))
            gaps = np.diff(phases, append=phases[0] + 1)
            # Nothing holds the highest harmonic in a gap that is wider than half its wave.
            if gaps.max() > max(0.5 / self.harmonics, 2.5 * np.median(gaps)):
                message = (
                    f"{self!r} has no rows in {gaps.max():.0%} of its period, so predictions at "
                    "those phases may be wild; lower harmonics=, or predict only at phases seen"
                )
                look.notes.append(Note("unseen-phase", message))
        return FourierTerm(variable, period, self.harmonics)


@storable("fourier")
@dataclass(frozen=True)
class FourierTerm(OneInputTerm):
    """cos θ, sin θ, cos 2θ, sin 2θ, … with θ = 2πx/period."""

    variable: Variable
    period: float
    harmonics: int
    keyword = "fourier"

    @property
    def size(self) -> int:
        return 2 * self.harmonics

    @property
    def size_option(self) -> str:
        return f"harmonics={self.harmonics}"

    @property
    def periods(self) -> dict[Variable, float]:
        return {self.variable: self.period}

    @property
    def waves(self) -> Floats:
        return self.period / np.arange(1.0, self.harmonics + 1)

    @property
    def series_gram(self) -> SeriesGram:
        return partial(fourier_gram, self.variable.key, self._period_in_parts, self.harmonics)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(
            f"{wave}{j}({self.variable.label}, {self.period:g})"
            for j in range(1, self.harmonics + 1)
            for wave in ("cos", "sin")
        )

    @property
    def _period_in_parts(self) -> tuple[float, float]:
        """Whole periods come off in two exact parts, so that a large x loses nothing."""
        fraction, exponent = math.frexp(self.period)
        coarse = math.ldexp(round(fraction * 2**20), exponent - 20)
        return coarse, self.period - coarse

    def angles(self, batch: Batch) -> Floats:
        """θ in [−π, π]."""
        x, (coarse, fine) = self.values(batch), self._period_in_parts
        turns = np.rint(x * (1 / self.period))
        rest = x - turns * coarse
        rest -= turns * fine
        return np.clip(rest * (2 * np.pi / self.period), -4, 4, out=rest)

    def evaluate(self, batch: Batch) -> Floats:
        angles = self.angles(batch)
        waves = np.empty((self.harmonics, 2, batch.length))
        cosine, sine = np.cos(angles, out=waves[0, 0]), np.sin(angles, out=waves[0, 1])
        for j in range(1, self.harmonics):  # rotate by θ
            np.multiply(waves[j - 1], cosine, out=waves[j])
            waves[j, 0] -= waves[j - 1, 1] * sine
            waves[j, 1] += waves[j - 1, 0] * sine
        return waves.reshape(self.size, batch.length).T

    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        waves = self.evaluate(batch).reshape(batch.length, self.harmonics, 2)
        rates = np.arange(1, self.harmonics + 1) * (2 * np.pi / self.period)
        return (waves[:, :, ::-1] * np.outer(rates, [-1, 1])).reshape(batch.length, self.size)

    def breakpoints(self, variable: Variable, ends: Batch) -> Floats:
        return np.array([0, self.period / self.harmonics])

    def integral(self, variable: Variable, start: Batch, end: Batch) -> tuple[Floats, Mask]:
        # φ″ = −ω²φ, so ∫φ = −φ′/ω².
        rates = np.repeat(np.arange(1, self.harmonics + 1), 2) * (2 * np.pi / self.period)
        areas = (self.derivative(start, variable) - self.derivative(end, variable)) / rates**2
        return areas, self.values(end) - self.values(start) > self.period / 16

    def written(self, out: Writer) -> WeightedSum:
        phase = out.call("wrap", out.variable(self.variable), out.exact(self.period))
        angle = out.let(phase * (2 * np.pi / self.period))

        def harmonic(w: Weights, j: Index) -> Code:
            pairs = w.mapped(lambda table: table.reshape(self.harmonics, 2, *table.shape[1:]))
            turn = out.let(angle * out.pick(np.arange(1.0, self.harmonics + 1), j))
            return pairs(j, 0) * out.call("cos", turn) + pairs(j, 1) * out.call("sin", turn)

        return lambda w: out.total(self.harmonics, partial(harmonic, w))

    def rounding(self, ranges: Ranges) -> Floats:
        turns = 1 + max(map(abs, ranges[self.variable.key])) / self.period
        harmonics: Floats = np.repeat(np.arange(1.0, self.harmonics + 1), 2)
        return harmonics * (4 * np.pi * EPSILON * turns)
