"""Gaussian noise that remembers its last value."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from basisfit._errors import BasisfitError, Note, listing
from basisfit._numerics.qr import triangular_factor
from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.bases.design import Design, block_length
from basisfit.io.batch import Kind, Labels
from basisfit.model.schema import Schema
from basisfit.model.state import State
from basisfit.noise.ar1.series import Series, Steps, sampled_steps
from basisfit.noise.ar1.whitening import Whitener
from basisfit.noise.family import Refitter, ScoredNoise, gaussian_law
from basisfit.noise.reweighting import Outcome, Reweighter, Reweighting, Stage, Summand
from basisfit.rows.rows import Rows
from basisfit.rows.sample import Sample
from basisfit.solvers.solve import solve
from basisfit.summary.householder import fill_block

# N(1 − ρ)/(1 + ρ) rows count as independent. A level and a width take two of them.
_FEWEST_INDEPENDENT = 3
# Rows times functions squared, for passes of about a second; but never fewer functions than 60.
_AFFORDABLE_WORK, _ALWAYS_AFFORDABLE = 5e8, 60
# A basis that was cut down grows again while its edf is above this share of its size.
_MOST_USED = 0.6
# Each of Newton's steps squares an error that the classes of gaps leave at about 0.01.
_POLISHING_STEPS = 2
_OPTION = re.compile(r"(.*?)\s*(?:(?:^|,)\s*within\s*=\s*(.+))?", re.DOTALL)
_NLME = re.compile(r"(?:form\s*=)?[\s~]*(?:([\w.]+)\s*)?(?:\||(?:,\s*|^)by\s*=)\s*([\w.]+)")


@storable("ar1-noise")
@dataclass(frozen=True, eq=False)
class AR1Noise(ScoredNoise):
    """√w · ε has variance σ², and correlation ρ^(Δt/step) between rows Δt apart.

    ``time`` is a column, or None for the rows' order. Rows that differ in ``within`` are
    independent. A prediction is not conditioned on the residuals near it, so it has the plain form.
    """

    rho: float
    step: float
    time: str | None
    within: str | None = None
    keyword = "ar1"
    averages_out = False

    def law(self, sigma: str, weighted: bool) -> str:
        return f"{gaussian_law(sigma, weighted)} {self.proviso}"

    @property
    def proviso(self) -> str:
        apart = f"{self.step:.4g} apart in {self.time}" if self.time else "that are neighbours"
        among = f", within each {self.within}" if self.within else ""
        return f"It has correlation {self.rho:.4g} between rows {apart}{among}."

    def description(self, sigma: Floats) -> dict[str, Any]:
        found = {"rho": self.rho, "step": self.step, "time": self.time or "row order"}
        return found | ({"within": self.within} if self.within else {})

    def remedies(self, schema: Schema) -> dict[str, bool]:
        return {"autocorrelated": bool(self.within) or schema.time_columns in ([], [self.time])}

    def standardised(self, sample: Sample, z: Floats) -> Floats:
        steps, order = sampled_steps(sample, self.time, self.within, self.step)
        innovations = np.empty_like(z)
        innovations[order] = replace(steps, weights=None, rho=self.rho).whitened(z[order])
        return innovations


class AR1Family(Summand):
    """The option is ``time, within=group``. Brackets without a time mean the rows' order."""

    keyword, turn = AR1Noise.keyword, 1
    allows_detail = False

    def __init__(self, option: str | None = None) -> None:
        if theirs := _NLME.fullmatch(option or ""):
            time = f"{theirs[1]}, " * (theirs[1] not in (None, "1"))
            raise BasisfitError(
                f"noise='ar1' cannot take {option!r}; write 'ar1({time}within={theirs[2]})'"
            )
        named = _OPTION.fullmatch(option or "")
        assert named is not None
        self.time, self.within = (name.strip("`") if name else None for name in named.groups())
        self.chooses_time = option is None
        if self.within:
            self.columns = tuple(filter(None, [self.time, self.within]))

    def reweighter(self, plain: State, refitter: Refitter) -> "_Correlation":
        if plain.penalty is not None and plain.penalty.rule.needs_rows:
            raise BasisfitError(
                f"lam={plain.penalty.lam!r} takes the rows as independent, which noise='ar1' "
                "denies; use lam='evidence', 'gcv' or a number"
            )
        time, survey = self._time_column(plain.schema, refitter), refitter.look.survey
        low, high = survey.ranges.get(self.within or "", (0, 1))
        if low == high or len(survey.levels.get(self.within or "", ())) == 1:
            raise BasisfitError(
                f"noise='ar1' has within={self.within}, but that column has one value; leave it "
                "out for one series, or name the column that tells the series apart"
            )
        return _Correlation(Series(refitter.dataset, refitter.look, time, self.within), refitter)

    def estimate(self, plain: State, refitter: Refitter) -> State:
        """Alone it has no weights to wait for, so one search does."""
        correlation = self.reweighter(plain, refitter)
        state = correlation.searched(plain, lambda rows: rows)
        return correlation.noise.attached(state, plain, refitter.dataset, correlation.notes())

    def _time_column(self, schema: Schema, refitter: Refitter) -> str | None:
        """The column named, or else the only date or the only number; None for the rows' order."""
        time, numeric = self.time, schema.numeric_columns
        if time and self.within and isinstance(refitter.look.sample.batch[time], Labels):
            raise BasisfitError(
                f"noise='ar1' needs its time {time!r} as numbers or dates, not levels"
            )
        if time and not self.within and time not in numeric:
            raise BasisfitError(
                f"noise='ar1' needs its time {time!r} to be a numeric or date input of the model "
                f"(those are {listing(numeric) or 'none'}); add it to the formula, or write "
                f"'ar1()' for the order of the rows, or 'ar1(within={time})' if it names groups"
            )
        if not self.chooses_time:
            return time
        candidates = schema.time_columns
        if len(candidates) > 1 and schema.kinds[candidates[0]] is Kind.DATE:
            raise BasisfitError(
                f"noise='ar1' cannot tell which of {listing(candidates)} is the time; name it, as "
                f"in 'ar1({candidates[0]})'"
            )
        return candidates[0] if len(candidates) == 1 else None


class _Correlation(Reweighter):
    """ρ, found by one wide search, and then kept up with the weights of any other parts."""

    def __init__(self, series: Series, refitter: Refitter) -> None:
        self.series, self.rho, self._refitter = series, 0.0, refitter

    @property
    def noise(self) -> AR1Noise:
        return AR1Noise(self.rho, self.series.step, self.series.time, self.series.within)

    def whitener(self, state: State, others: Reweighting, for_rho: bool = False) -> Whitener:
        def passes() -> Iterator[Steps]:
            for steps in self.series.steps():
                steps = cast(Steps, others(replace(steps, rho=self.rho)))
                yield steps.trusted if for_rho else steps

        return Whitener(state, passes, self.series.within)

    def searched(self, plain: State, others: Reweighting) -> State:
        """Correlated noise looks like detail, so the plain fit's basis may be far too large."""
        refitter, survey = self._refitter, self._refitter.look.survey
        most = max(_ALWAYS_AFFORDABLE, np.sqrt(_AFFORDABLE_WORK / survey.length))
        smoothed = {t: n for t, n in _sizes(plain.design).items() if t in plain.estimate.term_edf}
        while True:
            capped = {term: most for term, size in smoothed.items() if size > 1.5 * most}
            design, state, self.rho = refitter.with_sizes(plain, capped), plain, 0.0
            if design is not plain.design:
                state = refitter.refitted(plain, design, refitter.dataset, survey)
            whitener = self.whitener(state, others, for_rho=True)
            rho = whitener.searched()
            for _ in range(_POLISHING_STEPS if self.series.within else 0):
                rho = whitener.improved(rho)
            state, self.rho = self.whitener(state, others).fitted(rho), rho
            sizes, spent = _sizes(design), state.estimate.term_edf
            if design is plain.design or all(spent[t][0] < _MOST_USED * sizes[t] for t in capped):
                return state
            most *= 2

    def staged(
        self, state: State, stages: list[Stage], others: Reweighting
    ) -> tuple[State, list[Stage]]:
        return self.searched(state, others), [_SeriesStage(self, stages[-1])]

    def outcome(self, state: State, stage: Stage, others: Reweighting) -> Outcome:
        return Outcome(state, self.noise, self.notes())

    def notes(self) -> list[Note]:
        rho, length = self.rho, self._refitter.look.survey.length
        # Each group is at least one independent row, however near ρ comes to 1.
        if length * (1 - rho) / (1 + rho) >= _FEWEST_INDEPENDENT or self.series.within:
            return []
        message = (
            f"with a correlation of {rho:.6g} the noise wanders like a trend, so σ and the "
            "intervals are poorly known; add a term for the trend, or fit the differences"
        )
        return [Note("noise-at-edge", message)]


class _SeriesStage(Stage):
    """All the rows as steps. Each refit takes ρ a step nearer its best too."""

    def __init__(self, correlation: _Correlation, whole: Stage) -> None:
        series, self._correlation = correlation.series, correlation
        super().__init__(whole.refitter, series.map(self._at_rho), whole.survey, whole.rounds)
        self._sample = sampled_steps(whole.survey.sample, series.time, series.within, series.step)[
            0
        ]

    def _at_rho(self, rows: Rows) -> Rows:
        return replace(cast(Steps, rows), rho=self._correlation.rho)

    @property
    def sample(self) -> Rows:
        return self._at_rho(self._sample)

    def refitted(self, state: State, design: Design, reweight: Reweighting) -> State:
        own = self._correlation
        rho = own.whitener(state, reweight, for_rho=True).improved(own.rho)
        state, own.rho = own.whitener(state, reweight).fitted(rho), rho
        return state

    def with_neighbours(
        self, smooth: State, scores: Callable[[Rows], tuple[Rows, Floats]]
    ) -> State:
        """A width that changes between correlated rows rescales what one inherits from the other.

        With a that inherited part, the innovation is a/2 times the error in ηᵢ − ηᵢ₋₁, plus noise.
        ``scores`` gives the weighted steps with η as their target, and their errors over σ.
        """
        design, summary = smooth.design, smooth.summary
        factor, count = summary.dense.factor, summary.count
        for chunk in self.dataset.chunks():
            for piece in chunk.rows.pieces(block_length(summary.width)):
                rows, errors = scores(piece)
                steps, matrix = cast(Steps, rows).trusted, np.empty((len(rows), len(factor)))
                fill_block(design, steps, summary.shift, matrix)
                matrix = (matrix - np.roll(matrix, 1, 0)) * steps.inherited(errors) / 2
                matrix[:, -1:] += steps.whitened(errors)
                counts = steps.repeats * np.isfinite(steps.gaps)
                # The rows that are in the summary already have variance 2.
                matrix *= np.sqrt(2 * counts)[:, None]
                factor, count = triangular_factor(np.vstack([factor, matrix])), count + counts.sum()
        summary = replace(summary.dense, factor=factor, count=count)
        estimate = solve(design, summary, smooth.digest.ranges, smooth.penalty)
        return replace(smooth, digest=replace(smooth.digest, summary=summary), estimate=estimate)


def _sizes(design: Design) -> dict[str, int]:
    return {label: term.size for label, term in zip(design.labels, design.terms, strict=True)}
