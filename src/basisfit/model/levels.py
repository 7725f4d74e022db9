"""A fitted model for each level of a column: the value inside `Fits`, and what its file holds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from basisfit._errors import BasisfitError, Note, listing
from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.bases.options import sorted_levels
from basisfit.model import soundness
from basisfit.model.chi_square import ChiSquare
from basisfit.model.schema import Schema
from basisfit.model.state import State
from basisfit.solvers.solve import solve
from basisfit.summary.stack import DigestStack


@storable("state-stack")
@dataclass(frozen=True, eq=False)
class StateStack:
    """Levels whose fits are plain least squares, and differ from ``template`` only in rows."""

    levels: tuple[str, ...]
    template: State
    digests: DigestStack

    def state(self, place: int) -> State:
        """One level's."""
        digest, variance = self.digests.digest(place), self.template.noise.known_variance
        estimate = solve(digest.design, digest.summary, digest.ranges, None, variance=variance)
        return replace(self.template, digest=digest, estimate=estimate)

    @property
    def residual_df(self) -> Floats:
        """N − M for each level."""
        return self.digests.count - len(self.digests.design.names)

    def notes(self) -> Iterator[tuple[str, Note]]:
        """What each level's state would note, without solving for it."""
        for place in np.flatnonzero(self.digests.missing).tolist():
            yield from ((self.levels[place], note) for note in self.digests.digest(place).notes())
        if (variance := self.template.noise.known_variance) is not None:
            tests = map(ChiSquare, (self.digests.rss / variance).tolist(), self.residual_df)
            for level, test in zip(self.levels, tests, strict=True):
                yield from ((level, note) for note in test.notes())


@storable("levels")
@dataclass(frozen=True, eq=False)
class LevelStates:
    """Each level is in ``alone``, in ``stack``, or in ``failed`` with the reason.

    ``notes`` are those of reading the rows.
    """

    by: str
    alone: dict[str, State]
    stack: StateStack | None = None
    failed: dict[str, str] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()

    @cached_property
    def places(self) -> dict[str, int]:
        """Of the levels in the stack."""
        return {level: place for place, level in enumerate(self.stack.levels if self.stack else ())}

    @cached_property
    def levels(self) -> tuple[str, ...]:
        """Those that were fitted, in order."""
        return sorted_levels([*self.alone, *self.places])

    @cached_property
    def schema(self) -> Schema:
        """The columns, which all the levels share."""
        return self.state(self.levels[0]).schema

    def state(self, level: str) -> State:
        """One level's model."""
        if self.stack is not None and level in self.places:
            return self.stack.state(self.places[level])
        if level in self.failed:
            raise BasisfitError(f"{self.by} {level!r} could not be fitted: {self.failed[level]}")
        if level not in self.alone:
            raise BasisfitError(
                f"there is no fit for {self.by} {level!r}; those fitted are {listing(self.levels)}"
            )
        return self.alone[level]

    @cached_property
    def all_notes(self) -> tuple[Note, ...]:
        """Those of the reading, one for any failures, and one for each code that levels have."""
        failures = (
            (level, Note("level-failed", f"there is no fit, as {reason}"))
            for level, reason in self.failed.items()
        )
        own = ((level, note) for level, state in self.alone.items() for note in state.all_notes)
        stacked = self.stack.notes() if self.stack else ()
        return (*self.notes, *self.gathered([*failures, *own, *stacked]))

    def gathered(self, notes: Iterable[tuple[str, Note]]) -> Iterator[Note]:
        """A note for each code, which names its levels and gives the first one's message."""
        by_code: dict[str, dict[str, str]] = defaultdict(dict)
        for level, note in notes:
            by_code[note.code].setdefault(level, note.message)
        for code, messages in by_code.items():
            levels = sorted_levels(messages)
            example = f"; for {levels[0]!r}" * (len(set(messages.values())) > 1)
            yield Note(code, f"for {self.by} {listing(levels)}{example}, {messages[levels[0]]}")

    def verify(self) -> None:
        """Raise unless what was read from a file hangs together."""
        for state in self.alone.values():
            soundness.verify(state)
        if self.stack is not None:
            digests, count = self.stack.digests, len(self.stack.levels)
            soundness.verify(self.stack.state(count - 1))
            coef, _ = digests.take(np.arange(count)).least_squares()
            if len(digests.factor) != count or not np.isfinite(coef).all():
                raise ValueError("its parts do not agree")
        if len(set(self.levels)) != len(self.levels) or not self.levels:
            raise ValueError("its parts do not agree")
