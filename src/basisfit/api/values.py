"""The numbers that a user reads off a fit."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from basisfit._errors import Note
from basisfit._types import Floats
from basisfit.analysis.checks import Origin
from basisfit.model import prediction, statistics
from basisfit.model.state import State
from basisfit.rows.sample import Sample


@dataclass(frozen=True, eq=False, repr=False)
class FitValues:
    """The properties of `Fit`. With several outputs, what belongs to one gains a last axis."""

    _state: State
    _sample: Sample | None = field(default=None)
    _origin: Origin = field(default_factory=Origin)

    @property
    def formula(self) -> str:
        """The model, written as a formula."""
        return self._state.schema.formula

    @property
    def outputs(self) -> tuple[str, ...]:
        """What is predicted, and so the scale of every result, such as ``("log(price)",)``."""
        return self._state.outputs

    @property
    def names(self) -> tuple[str, ...]:
        """A name for each weight, the intercept first."""
        return self._state.design.names

    @property
    def coef(self) -> Floats:
        """The weights in the user's units, shape (M,) or (M, outputs)."""
        return self._per_output(self._state.estimate.coef)

    @property
    def parameters(self) -> dict[str, float]:
        """The value of each name that an equation, ``start`` or ``bounds`` left to the fit."""
        own = self._state.design.parameters
        return {name: float(self.coef[self.names.index(name)]) for name in own}

    @property
    def constraints(self) -> dict[str, bool]:
        """Each shape, point and bound, and whether it binds: whether the fit differs for it."""
        return dict(self._state.estimate.binding)

    @cached_property
    def stderr(self) -> Floats:
        """Their standard errors; NaN for a weight that the rows do not determine."""
        return self._per_output(statistics.standard_errors(self._state))

    @cached_property
    def covariance(self) -> Floats:
        """σ²(ΦᵀΦ + penalty)⁻¹, shape (M, M) or (M, M, outputs)."""
        return self._per_output(np.moveaxis(statistics.covariances(self._state), 0, -1))

    @property
    def n(self) -> int | float:
        """The number of rows used, repeats included."""
        count = self._state.summary.count
        return int(count) if count.is_integer() else count

    @cached_property
    def rank(self) -> int:
        """The rank of Φ."""
        return statistics.rank(self._state)

    @property
    def edf(self) -> float | Floats:
        """Effective degrees of freedom, the intercept included; by output if they differ."""
        return _shared_or_each(self._state.estimate.edf)

    @property
    def term_edf(self) -> dict[str, float | Floats]:
        """The effective degrees of freedom of each penalised term."""
        return {term: _shared_or_each(edf) for term, edf in self._state.estimate.term_edf.items()}

    @property
    def lam(self) -> dict[str, float | Floats]:
        """The λ of each penalised term; by output if each has its own."""
        return {term: _shared_or_each(lam) for term, lam in self._state.estimate.lam.items()}

    @property
    def group_sd(self) -> dict[str, float | Floats]:
        """The standard deviation between the levels of each `Random` term, σ/√λ."""
        deviations = statistics.group_deviations(self._state)
        return {term: self._per_output(sd) for term, sd in deviations.items()}

    @property
    def rss(self) -> float | Floats:
        """The weighted residual sum of squares."""
        return self._per_output(self._state.estimate.rss)

    @property
    def beta(self) -> float | Floats:
        """The maximum-likelihood precision of the noise, N/RSS."""
        return self._per_output(statistics.precision(self.n, self._state.estimate.rss))

    @property
    def shared_beta(self) -> float:
        """One precision for all K outputs, NK/ΣRSS."""
        return float(statistics.precision(self.n, self._state.estimate.rss.mean(keepdims=True))[0])

    @property
    def sigma(self) -> float | Floats:
        """The standard deviation of the noise, √(RSS/(N − edf)).

        After ``sigma=`` it is the geometric mean of the stated uncertainties.
        """
        return self._per_output(self._state.noise_sd)

    @property
    def chi2(self) -> float | None:
        """Σ ((t − mean)/σ)² for a fit that was given ``sigma=``, and else None."""
        return None if (test := self._state.chi_square) is None else test.statistic

    @property
    def chi2_p(self) -> float | None:
        """The chance of a larger `chi2`, on N − edf degrees of freedom, if all is as stated."""
        return None if (test := self._state.chi_square) is None else test.p

    @property
    def noise(self) -> dict[str, Any]:
        """The model of the noise: its ``"kind"``, and what was estimated of it."""
        return statistics.noise_description(self._state)

    @property
    def noise_covariance(self) -> Floats:
        """The maximum-likelihood covariance of the outputs' noise, shape (outputs, outputs)."""
        return self._state.residual_products / self.n

    @cached_property
    def log_likelihood(self) -> float:
        """ln p(t | w, β); with several outputs, jointly under `noise_covariance`."""
        return statistics.log_likelihood(self._state)

    @property
    def aic(self) -> float:
        """−2 ln p + 2 · edf."""
        return statistics.information_criteria(self._state)[0]

    @property
    def bic(self) -> float:
        """−2 ln p + ln N · edf."""
        return statistics.information_criteria(self._state)[1]

    @property
    def r2(self) -> float | Floats:
        """1 − RSS/TSS. TSS is about zero if the model cannot fit a constant."""
        return self._per_output(statistics.r_squared(self._state))

    @property
    def notes(self) -> tuple[Note, ...]:
        """What the user should know, each with a ``code`` and a ``message``."""
        return self._state.all_notes

    def _per_output(self, values: Floats) -> Any:
        shaped = prediction.shaped(self._state, values).view()
        shaped.setflags(write=False)
        return shaped if shaped.ndim else float(shaped)


def _shared_or_each(values: Floats) -> float | Floats:
    return float(values[0]) if len(values) == 1 else values.copy()
