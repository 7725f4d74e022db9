"""Noise with a flat top: uniform on ±``half``, plus a Gaussian of sd ``blur``.

A tolerance, a rounding or a bounded error in an input gives this shape. With no half-width it is
the Gaussian.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from basisfit._types import Floats

# A plateau narrower than this share of its blur is a Gaussian, and would lose its digits.
_NARROWEST = 1e-5


def log_normal(errors: Floats, variances: Floats) -> Floats:
    """The log density of a centred Gaussian."""
    return -(errors**2 / variances + np.log(2 * np.pi * variances)) / 2


@dataclass(frozen=True)
class Plateau:
    """The density (Φ((e + half)/blur) − Φ((e − half)/blur)) / (2 half), elementwise."""

    half: Floats
    blur: Floats

    @classmethod
    def of(cls, sds: Floats, flatness: float) -> Self:
        """``flatness`` is the share of the variance that is uniform."""
        return cls(sds * np.sqrt(3 * flatness), sds * np.sqrt(1 - flatness))

    def log_density(self, errors: Floats) -> Floats:
        """ln f."""
        if not self.half.any():
            return log_normal(errors, self.blur**2)
        near, far = self._edges(errors)
        return _log_between(far, near) - np.log(2 * self._reach * self.blur)

    def slopes(self, errors: Floats) -> tuple[Floats, Floats]:
        """The first and second derivatives of −ln f."""
        if not self.half.any():
            return errors / self.blur**2, np.ones_like(errors) / self.blur**2
        near, far = self._edges(errors)
        scale = _log_between(far, near) + np.log(2 * np.pi) / 2
        at_near, at_far = (np.exp(np.clip(-(u**2) / 2 - scale, -300, 30)) for u in (near, far))
        first = at_near - at_far
        second = np.clip(first**2 + near * at_near - far * at_far, 0, 1)
        return np.sign(errors) * first / self.blur, second / self.blur**2

    def below(self, errors: Floats) -> Floats:
        """The distribution function, accurate in the lower tail."""
        from scipy.special import ndtr

        if not self.half.any():
            return ndtr(errors / self.blur)
        near, far = (u * ndtr(u) + np.exp(log_normal(u, np.ones(1))) for u in self._edges(errors))
        tail = np.maximum(near - far, 0) / (2 * self._reach)
        return np.where(errors < 0, tail, 1 - tail)

    @property
    def _reach(self) -> Floats:
        return np.maximum(self.half / self.blur, _NARROWEST)

    def _edges(self, errors: Floats) -> tuple[Floats, Floats]:
        """How far inside the nearer edge each error is, and minus that of the other, in blurs."""
        distance = np.minimum(np.abs(errors) / self.blur, 1e100)
        return self._reach - distance, -self._reach - distance


def _log_between(low: Floats, high: Floats) -> Floats:
    """ln (Φ(high) − Φ(low)), for a negative ``low``."""
    from scipy.special import log_ndtr

    top = log_ndtr(high)
    return top + np.log(-np.expm1(np.minimum(log_ndtr(low) - top, -1e-300)))
