"""Iteratively reweighted least squares: the noise and the curve, each fitted given the other."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from basisfit._errors import Note
from basisfit._types import Floats
from basisfit.bases.design import Design, block_length
from basisfit.model.state import State
from basisfit.noise.family import NoiseFamily, Refitter, ScoredNoise, unsettled
from basisfit.rows.dataset import Dataset
from basisfit.rows.rows import Rows
from basisfit.rows.survey import Survey

# A round that moves the fit by under 3% of a standard error, squared, ends the search.
_SETTLED = 1e-3
# Where edf/N is below this, ignoring the leverage changes a variance by as small a share.
_NEGLIGIBLE_LEVERAGE = 2e-3
# Limits on cost, not on accuracy. Passes over all the rows start from the sample's answer.
_SAMPLE_ROUNDS, _MOST_PASSES = 200, 40


Reweighting = Callable[[Rows], Rows]


@dataclass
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

    def refitted(self, state: State, design: Design, reweight: Reweighting) -> State:
        """The fit to the reweighted rows, with λ chosen afresh."""
        return self.refitter.refitted(state, design, self.dataset.map(reweight), self.survey)

    def with_neighbours(
        self, smooth: State, scores: Callable[[Rows], tuple[Rows, Floats]]
    ) -> State:
        """The scoring step for a log variance, with whatever neighbouring rows add to it."""
        return smooth


def _stages(refitter: Refitter) -> list[Stage]:
    """The sample, where rounds are cheap; then all the rows, if there are more."""
    survey, rows = refitter.look.survey, refitter.look.sample
    sampled = replace(survey, lengths=Counter({0: len(rows)}), count=rows.count)
    first = Stage(refitter, Dataset.of(rows), sampled, _SAMPLE_ROUNDS)
    whole = Stage(refitter, refitter.dataset, survey, _MOST_PASSES)
    return [first] if survey.sample.is_complete else [first, whole]


class Outcome(NamedTuple):
    """What a `Reweighter` found. ``likelihood`` is that of some rows, unless they are Gaussian."""

    state: State
    noise: ScoredNoise
    notes: Sequence[Note] = ()
    likelihood: Callable[[Rows], float] | None = None


class Reweighter(ABC):
    """A noise while it is being estimated. ``others`` are the rest of the sum that it is in.

    Attributes
    ----------
    is_degenerate
        Whether no more can be learnt.
    width_information
        What a row tells of its own width, as a share of what a Gaussian one does.
    remedy
        For a search that does not settle.
    """

    is_degenerate, width_information, remedy = False, 1.0, ""

    def __call__(self, rows: Rows) -> Rows:
        """The rows, weighted as the estimate so far has it."""
        return rows

    def start(self, state: State, stage: Stage) -> State:
        """A curve to begin from."""
        return state

    def staged(
        self, state: State, stages: list[Stage], others: Reweighting
    ) -> tuple[State, list[Stage]]:
        """Where to go on from once the design is sized, and on what rows."""
        return state, stages

    def step(self, state: State, stage: Stage, others: "ReweighterSum", first: bool) -> float:
        """Improve the estimate, given a curve. Returns its move, in squared standard errors."""
        return 0.0

    @abstractmethod
    def outcome(self, state: State, stage: Stage, others: Reweighting) -> Outcome:
        """The fitted noise."""


class ReweighterSum(list[Reweighter]):
    """Reweighters that act one after another."""

    def __call__(self, rows: Rows) -> Rows:
        for part in self:
            rows = part(rows)
        return rows

    def without(self, part: Reweighter) -> "ReweighterSum":
        """The others."""
        return ReweighterSum(other for other in self if other is not part)


class Summand(NoiseFamily):
    """A family that can be added to others. ``turn`` orders them: width, correlation, tails."""

    turn: ClassVar[int]

    @abstractmethod
    def reweighter(self, plain: State, refitter: Refitter) -> Reweighter:
        """Its estimate, before the first round."""

    def estimate(self, plain: State, refitter: Refitter) -> State:
        return alternate(self.spelling, [self], plain, refitter, lambda noise: noise)


def alternate(
    spelling: str,
    families: Sequence[Summand],
    plain: State,
    refitter: Refitter,
    joined: Callable[..., ScoredNoise],
) -> State:
    """The fit on which the curve and each part of the noise agree."""
    parts = ReweighterSum(family.reweighter(plain, refitter) for family in families)
    state, stages = plain, _stages(refitter)
    for part in parts:
        state = part.start(state, stages[0])
    _settle(state, parts, stages[0])
    # The plain fit chose its sizes in noise that hid detail.
    design, state = refitter.resized(plain, parts(stages[0].sample))
    state = stages[0].refitted(state, design, parts)
    for part in parts:
        state, stages = part.staged(state, stages, parts.without(part))
    for stage in stages:
        state, settled = _settle(state, parts, stage)

    remedy = ", or ".join(part.remedy for part in parts if part.remedy)
    noises: list[ScoredNoise] = []
    notes = [] if settled else [unsettled(spelling, remedy)]
    for part in parts:
        state, noise, own, likelihood = part.outcome(state, stage, parts.without(part))
        noises, notes = [*noises, noise], [*notes, *own]
    return joined(*noises).attached(state, plain, stage.dataset, notes, likelihood)


def _settle(state: State, parts: ReweighterSum, stage: Stage) -> tuple[State, bool]:
    for round_ in range(stage.rounds):
        moved = sum(
            part.step(state, stage, parts.without(part), not round_) for part in parts[::-1]
        )
        before, state = state, stage.refitted(state, state.design, parts)
        moved += _movement(before, state, parts(stage.sample)) * stage.survey.count
        if moved < _SETTLED or any(part.is_degenerate for part in parts):
            return state, True
    return state, False


def _movement(before: State, after: State, rows: Rows) -> float:
    """How far the curve and σ moved, in squared standard errors for each row."""
    change = rows.whitened(after.mean(rows.batch) - before.mean(rows.batch))[:, 0]
    total = rows.repeats @ change**2 / rows.count + 2 * (after.sigma[0] - before.sigma[0]) ** 2
    return float(total / max(after.sigma[0] ** 2, 1e-300))


def leverages(state: State, rows: Rows) -> Floats:
    """w · var(curve)/σ² at each row. Among very many rows it is not worth its cost."""
    # A rare level has a high leverage however many rows there are.
    numeric = all(variable.key in state.digest.ranges for variable in state.design.variables)
    if numeric and state.estimate.edf[0] < _NEGLIGIBLE_LEVERAGE * state.summary.count:
        return np.zeros(len(rows))
    design, shift, state = state.design, state.summary.design_shift, state.given_lam
    parts = (
        state.leverage(piece.whitened(design.functionals(piece.batch, shift)))[piece.repeats > 0, 0]
        for piece in rows.pieces(block_length(design.row_entries))
    )
    found = np.zeros(len(rows))
    found[rows.repeats > 0] = np.concatenate([[], *parts])
    return found
