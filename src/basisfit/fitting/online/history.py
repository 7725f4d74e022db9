"""The learning curve, in bounded memory."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from basisfit._plain import storable
from basisfit._types import Floats

_STRETCHES = 256  # enough points for a smooth line, in a few kilobytes


@storable("history")
@dataclass(frozen=True, eq=False)
class History:
    """Squared one-step errors, summed over stretches whose length doubles as they fill up."""

    sums: Floats = field(default_factory=lambda: np.zeros(_STRETCHES))
    length: int = 1
    n: int = 0

    @property
    def is_sound(self) -> bool:
        """Whether the parts agree, as they may not in a file."""
        return self.sums.shape == (_STRETCHES,) and 0 < self.n <= _STRETCHES * self.length

    def extended(self, targets: Floats, predictions: Floats) -> History:
        """With these rows, each of shape (rows, outputs). Outputs are averaged."""
        sums, length, n = self.sums.copy(), self.length, self.n + len(targets)
        while n > _STRETCHES * length:
            sums, length = np.r_[sums[::2] + sums[1::2], np.zeros(_STRETCHES // 2)], 2 * length
        for stretch in range(self.n // length, (n - 1) // length + 1):
            own = slice(max(stretch * length - self.n, 0), (stretch + 1) * length - self.n)
            errors = targets[own] - predictions[own]
            sums[stretch] += np.vdot(errors, errors) / errors.shape[1]
        return History(sums, length, n)

    def curve(self) -> tuple[Floats, Floats]:
        """The number of rows at the end of each stretch, and its root mean squared error."""
        starts = np.arange(0.0, self.n, self.length)
        ends = np.minimum(starts + self.length, self.n)
        return ends, np.sqrt(self.sums[: len(ends)] / (ends - starts))
