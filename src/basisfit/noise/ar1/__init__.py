"""Gaussian noise that remembers its last value."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError, Note
from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.model.schema import Schema
from basisfit.model.state import State
from basisfit.noise.ar1.series import Series, time_column
from basisfit.noise.ar1.whitening import carried, generalised_fit
from basisfit.noise.family import NoiseFamily, Refitter, ScoredNoise
from basisfit.rows.sample import Sample

# N(1 − ρ)/(1 + ρ) rows count as independent. A level and a width take two of them.
_FEWEST_INDEPENDENT = 3
# Rows times functions squared, for passes of about a second; but never fewer functions than 60.
_AFFORDABLE_WORK, _ALWAYS_AFFORDABLE = 5e8, 60
# A basis that was cut down grows again while its edf is above this share of its size.
_MOST_USED = 0.6


@storable("ar1-noise")
@dataclass(frozen=True, eq=False)
class AR1Noise(ScoredNoise):
    """√w · ε has variance σ², and correlation ρ^(Δt/step) between rows Δt apart.

    ``time`` is a column, or None for the rows' order. A prediction is not conditioned on the
    residuals near it, so its distribution has the plain form.
    """

    rho: float
    step: float
    time: str | None
    keyword = "ar1"
    averages_out = False

    def law(self, sigma: str, weighted: bool) -> str:
        apart = f"{self.step:.4g} apart in {self.time}" if self.time else "that are neighbours"
        return (
            f"ε is Gaussian, with standard deviation {sigma}{'/√weight' * weighted}, and "
            f"correlation {self.rho:.4g} between rows {apart}."
        )

    def description(self, sigma: Floats) -> dict[str, Any]:
        return {"rho": self.rho, "step": self.step, "time": self.time or "row order"}

    def remedies(self, schema: Schema) -> dict[str, bool]:
        return {"autocorrelated": schema.time_columns in ([], [self.time])}

    def standardised(self, sample: Sample, z: Floats) -> Floats:
        times = sample.positions if self.time is None else sample.rows.batch[self.time]
        order = np.argsort(times := np.asarray(times, float), kind="stable")
        # The process is Markov, so the last sampled row is all that matters however far back.
        steps = np.diff(times[order], prepend=-np.inf) / self.step
        correlation, fresh = carried(self.rho, np.where(steps > 0, steps, np.nan)[:, None])
        innovations = np.empty_like(z)
        innovations[order] = (z[order] - correlation * np.roll(z[order], 1)) / np.sqrt(fresh)
        return innovations


class AR1Family(NoiseFamily):
    """The option names the time column. Empty brackets mean the rows' order."""

    keyword = AR1Noise.keyword

    def __init__(self, option: str | None = None) -> None:
        self.time = option and option.strip("`")

    def estimate(self, plain: State, refitter: Refitter) -> State:
        if plain.penalty is not None and plain.penalty.rule.needs_rows:
            raise BasisfitError(
                f"lam={plain.penalty.lam!r} takes the rows as independent, which noise='ar1' "
                "denies; use lam='evidence', 'gcv' or a number"
            )
        time = None if self.time == "" else time_column(plain.schema, self.time)
        series = Series(refitter.dataset, refitter.look, time)
        state, rho = _with_affordable_basis(plain, refitter, series)
        notes = []
        if refitter.look.survey.length * (1 - rho) / (1 + rho) < _FEWEST_INDEPENDENT:
            message = (
                f"with a correlation of {rho:.6g} the noise wanders like a trend, so σ and the "
                "intervals are poorly known; add a term for the trend, or fit the differences"
            )
            notes.append(Note("noise-at-edge", message))
        return AR1Noise(rho, series.step, time).attached(state, plain, refitter.dataset, notes)


def _with_affordable_basis(plain: State, refitter: Refitter, series: Series) -> tuple[State, float]:
    """Correlated noise looks like detail, so the plain fit's basis may be far too large."""
    survey, smoothed = refitter.look.survey, plain.estimate.term_edf
    most = max(_ALWAYS_AFFORDABLE, np.sqrt(_AFFORDABLE_WORK / survey.length))
    while True:
        capped = {
            t: most for t, size in _sizes(plain).items() if size > 1.5 * most and t in smoothed
        }
        design = refitter.with_sizes(plain, capped)
        if design is plain.design:
            return generalised_fit(plain, series)
        start = refitter.refitted(plain, design, refitter.dataset, survey)
        state, rho = generalised_fit(start, series)
        if all(state.estimate.term_edf[t][0] < _MOST_USED * _sizes(state)[t] for t in capped):
            return state, rho
        most *= 2


def _sizes(state: State) -> dict[str, int]:
    design = state.design
    return {label: term.size for label, term in zip(design.labels, design.terms, strict=True)}
