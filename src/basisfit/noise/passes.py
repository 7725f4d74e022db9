"""What the noise models share: weighted passes over the rows, and the score of the result."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from basisfit._errors import Note
from basisfit._types import Floats
from basisfit.bases.design import Design
from basisfit.bases.freezing import PlannedLook
from basisfit.fitting.estimation import read_rows
from basisfit.fitting.validation import LeaveOneOut
from basisfit.model.noise import Noise
from basisfit.model.prediction import uncertainty
from basisfit.model.state import State
from basisfit.rows.dataset import Dataset
from basisfit.rows.rows import Chunk, Rows
from basisfit.rows.survey import Survey
from basisfit.solvers.solve import solve

Refit = Callable[[State, Dataset, PlannedLook], State]
Reweighting = Callable[[Rows], Rows]

# A round that moves the fit by less than this many squared standard errors ends the search.
SETTLED = 1e-3
_NEGLIGIBLE_LEVERAGE = 2e-3
_SAMPLE_ROUNDS = 200
_MOST_PASSES = 40


@dataclass(frozen=True)
class Stage:
    """Rows to iterate on, and how many rounds they are worth."""

    dataset: Dataset
    survey: Survey
    rounds: int

    @property
    def sample(self) -> Rows:
        """Rows at hand that stand for these."""
        return self.survey.sample.rows

    def refitted(self, state: State, design: Design, reweight: Reweighting) -> State:
        """The fit to the reweighted rows, with λ chosen afresh."""
        dataset = self.dataset.map(reweight)
        digest, folds = read_rows(design, dataset, self.survey, state.penalty)
        parts, leave_one_out = [fold.summary for fold in folds], LeaveOneOut(digest, dataset)
        estimate = solve(design, digest.summary, digest.ranges, state.penalty, parts, leave_one_out)
        return replace(state, digest=digest, estimate=estimate)

    def movement(self, before: State, after: State, reweight: Reweighting) -> float:
        """How far the curve and σ moved, in squared standard errors."""
        rows = reweight(self.sample)
        change = (after.mean(rows.batch) - before.mean(rows.batch))[:, 0]
        curve = precisions(rows) @ change**2 / rows.count
        total = (curve + 2 * (after.sigma[0] - before.sigma[0]) ** 2) * self.survey.count
        return float(total / max(after.sigma[0] ** 2, 1e-300))


def stages(dataset: Dataset, look: PlannedLook) -> list[Stage]:
    """The sample, where rounds are cheap; then all the rows, if there are more."""
    survey, rows = look.survey, look.sample
    sampled = replace(survey, lengths=Counter({0: len(rows)}), count=rows.count)
    first = Stage(Dataset.of(rows), sampled, _SAMPLE_ROUNDS)
    return [first] if survey.sample.is_complete else [first, Stage(dataset, survey, _MOST_PASSES)]


def weights(rows: Rows) -> Floats:
    """Each row's weight."""
    return np.ones(len(rows)) if rows.weights is None else rows.weights


def counts(rows: Rows) -> Floats:
    """Each row's repeats."""
    return np.ones(len(rows)) if rows.counts is None else rows.counts


def precisions(rows: Rows) -> Floats:
    """Weight times repeats."""
    return weights(rows) * counts(rows)


def reweighted(rows: Rows, factors: Floats) -> Rows:
    """The rows with their weights multiplied."""
    return replace(rows, weights=weights(rows) * factors)


def leverages(state: State, rows: Rows) -> Floats:
    """w · var(curve)/σ² at each row. Among very many rows it is not worth its cost."""
    # A rare level has a high leverage however many rows there are.
    numeric = all(variable.key in state.digest.ranges for variable in state.design.variables)
    if numeric and state.estimate.edf[0] < _NEGLIGIBLE_LEVERAGE * state.summary.count:
        return np.zeros(len(rows))
    return weights(rows) * uncertainty(state, rows.batch)[0][:, 0]


def unsettled(keyword: str, remedy: str) -> Note:
    """The note for a search that ran out of rounds."""
    return Note(
        "not-converged",
        f"the fit of noise={keyword!r} was still moving when its rounds ran out; {remedy}",
    )


def finished(
    plain: State,
    state: State,
    noise: Noise,
    dataset: Dataset,
    log_density: Callable[[Rows], Floats] | None = None,
    notes: tuple[Note, ...] = (),
) -> State:
    """The state with its noise, scored in one last pass.

    Without ``log_density`` the noise is Gaussian, and the state's summary holds its likelihood.
    """
    state = replace(state, noise=noise, notes=(*plain.notes, *notes))

    def sums(chunk: Chunk) -> Floats:
        rows = chunk.rows
        squares = precisions(rows) @ (rows.targets - state.mean(rows.batch))[:, 0] ** 2
        return np.array([squares, counts(rows) @ log_density(rows) if log_density else 0])

    found = dataset.reduce(sums, operator.add)
    assert found is not None
    rss, likelihood = found
    if log_density is None:
        count = state.summary.count
        per_row = np.log(2 * np.pi * state.estimate.rss[0] / count) + 1
        likelihood = (state.summary.log_weight - count * per_row) / 2
    total = plain.summary.sums_of_squares(plain.design.layout.spans_constant)[-1]
    scored = replace(noise, log_likelihood=float(likelihood), r2=float(1 - rss / total))
    return replace(state, noise=scored)
