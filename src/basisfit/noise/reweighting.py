"""Iteratively reweighted least squares: the noise and the curve, each fitted given the other."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from basisfit._types import Floats
from basisfit.bases.design import Design
from basisfit.model.prediction import uncertainty
from basisfit.model.state import State
from basisfit.noise.family import Refitter
from basisfit.rows.dataset import Dataset
from basisfit.rows.rows import Rows
from basisfit.rows.survey import Survey

# A round that moves the fit by under 3% of a standard error, squared, ends the search.
_SETTLED = 1e-3
# Where edf/N is below this, ignoring the leverage changes a variance by as small a share.
_NEGLIGIBLE_LEVERAGE = 2e-3
# Limits on cost, not on accuracy. Passes over all the rows start from the sample's answer.
_SAMPLE_ROUNDS, _MOST_PASSES = 200, 40


@dataclass(frozen=True)
class Stage:
    """Rows to iterate on, and how many rounds they are worth."""

    refitter: Refitter
    dataset: Dataset
    survey: Survey
    rounds: int

    @property
    def sample(self) -> Rows:
        """Rows at hand that stand for these."""
        return self.survey.sample.rows

    def refitted(self, state: State, design: Design, reweight: Callable[[Rows], Rows]) -> State:
        """The fit to the reweighted rows, with λ chosen afresh."""
        return self.refitter.refitted(state, design, self.dataset.map(reweight), self.survey)


def stages(refitter: Refitter) -> list[Stage]:
    """The sample, where rounds are cheap; then all the rows, if there are more."""
    survey, rows = refitter.look.survey, refitter.look.sample
    sampled = replace(survey, lengths=Counter({0: len(rows)}), count=rows.count)
    first = Stage(refitter, Dataset.of(rows), sampled, _SAMPLE_ROUNDS)
    whole = Stage(refitter, refitter.dataset, survey, _MOST_PASSES)
    return [first] if survey.sample.is_complete else [first, whole]


class Reweighter(ABC):
    """A noise while it is being estimated. ``is_degenerate`` says that no more can be learnt."""

    is_degenerate = False

    @abstractmethod
    def __call__(self, rows: Rows) -> Rows:
        """The rows, weighted as the estimate so far has it."""

    @abstractmethod
    def step(self, state: State, stage: Stage, first: bool) -> float:
        """Improve the estimate, given a curve. Returns its move, in squared standard errors."""


def alternate(
    plain: State, start: State, reweighter: Reweighter, refitter: Refitter
) -> tuple[State, bool]:
    """The fit on which the weights and the curve agree, and whether they came to."""
    first, *later = stages(refitter)
    state, _ = _settle(start, reweighter, first)
    # The plain fit chose its sizes in noise that hid detail.
    design, sized = refitter.resized(plain, reweighter(first.sample))
    state = first.refitted(sized, design, reweighter)
    for stage in (first, *later):
        state, settled = _settle(state, reweighter, stage)
    return state, settled


def _settle(state: State, reweighter: Reweighter, stage: Stage) -> tuple[State, bool]:
    for round_ in range(stage.rounds):
        moved = reweighter.step(state, stage, first=round_ == 0)
        before, state = state, stage.refitted(state, state.design, reweighter)
        moved += _movement(before, state, reweighter(stage.sample)) * stage.survey.count
        if reweighter.is_degenerate or moved < _SETTLED:
            return state, True
    return state, False


def _movement(before: State, after: State, rows: Rows) -> float:
    """How far the curve and σ moved, in squared standard errors for each row."""
    change = (after.mean(rows.batch) - before.mean(rows.batch))[:, 0] * rows.root_weights
    total = rows.repeats @ change**2 / rows.count + 2 * (after.sigma[0] - before.sigma[0]) ** 2
    return float(total / max(after.sigma[0] ** 2, 1e-300))


def leverages(state: State, rows: Rows) -> Floats:
    """w · var(curve)/σ² at each row. Among very many rows it is not worth its cost."""
    # A rare level has a high leverage however many rows there are.
    numeric = all(variable.key in state.digest.ranges for variable in state.design.variables)
    if numeric and state.estimate.edf[0] < _NEGLIGIBLE_LEVERAGE * state.summary.count:
        return np.zeros(len(rows))
    return rows.root_weights**2 * uncertainty(state, rows.batch)[0][:, 0]
