"""The value inside an `Online`, which is also exactly what its file holds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from basisfit._errors import Note
from basisfit._numerics.threads import single_threaded_blas
from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.fitting.online.descent import Descent
from basisfit.fitting.online.history import History
from basisfit.fitting.online.recursion import Recursion
from basisfit.model.schema import Schema
from basisfit.model.soundness import typical_row
from basisfit.model.state import State
from basisfit.noise.constant import ConstantNoise
from basisfit.rows.computed import plus_offsets
from basisfit.rows.rows import Chunk
from basisfit.rows.survey import Ranges, merge_ranges, require_ordinary_magnitudes
from basisfit.solvers.solve import solve
from basisfit.summary.digest import Digest


@storable("online")
@dataclass(frozen=True, eq=False)
class Progress:
    """A learner after some rows. It is never changed, so a call that fails leaves no trace."""

    schema: Schema
    memory: Recursion | Descent
    notes: tuple[Note, ...] = ()
    ranges: Ranges = field(default_factory=dict)
    history: History = field(default_factory=History)

    def after(self, chunk: Chunk) -> tuple[Progress, Floats]:
        """The learner after these rows, and its prediction of each from before it."""
        ranges = self.ranges
        if not _within(chunk.ranges, ranges):
            ranges = merge_ranges(ranges, chunk.ranges)
            require_ordinary_magnitudes(ranges)
        with np.errstate(all="ignore"):  # each rule checks its own result
            memory, predictions = self.memory.learn(chunk, self.ranges)
            history = self.history.extended(chunk.rows.targets, predictions)
        predictions = plus_offsets(predictions, chunk.rows.batch, self.schema.offsets)
        return Progress(self.schema, memory, self.notes, ranges, history), predictions

    @cached_property
    def least_squares(self) -> State:
        """What RLS knows, solved as a batch fit is."""
        assert isinstance(self.memory, Recursion)
        design, summary = self.memory.design, self.memory.summary
        with single_threaded_blas():
            estimate = solve(design, summary, self.ranges, None)
        digest = Digest(design, summary, self.ranges)
        return State(self.schema, digest, None, estimate, noise=ConstantNoise())

    @property
    def coef(self) -> Floats:
        """Shape (names, outputs)."""
        if isinstance(self.memory, Descent):
            return self.memory.weights.T
        return self.least_squares.estimate.coef

    @property
    def curve(self) -> Descent | Recursion | State:
        """Whichever gives the ``mean`` at a batch."""
        memory = self.memory
        return memory if isinstance(memory, Descent) or memory.is_determined else self.least_squares

    def outside_domains(self) -> Iterator[tuple[str, Note]]:
        """A note for each term that some row has fallen outside, with the term's label."""
        design = self.memory.design
        for term, label in zip(design.terms, design.labels, strict=True):
            for variable, (start, end) in term.domains.items():
                low, high = self.ranges[variable.key]
                if low < start or high > end:
                    message = (
                        f"{variable.label!r} has run from {low:g} to {high:g}, but {label} is "
                        f"laid out from {start:g} to {end:g} and cannot bend beyond; start a "
                        "learner with a domain= that covers every row"
                    )
                    yield label, Note("outside-domain", message)


def _within(inner: Ranges, outer: Ranges) -> bool:
    for key, (low, high) in inner.items():
        known = outer.get(key)
        if known is None or low < known[0] or high > known[1]:
            return False
    return True


def verify(progress: Progress) -> None:
    """Raise unless a learner read from a file hangs together, as its loops check no bounds."""
    memory, schema = progress.memory, progress.schema
    if not (
        memory.is_sound
        and progress.history.is_sound
        and memory.n == progress.history.n
        and set(memory.design.variables) <= set(schema.inputs)
        and progress.coef.shape == (len(memory.design.names), len(schema.targets))
    ):
        raise ValueError("its parts do not agree")
    with np.errstate(all="ignore"):
        progress.curve.mean(typical_row(memory.design, progress.ranges))
