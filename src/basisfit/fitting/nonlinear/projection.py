"""The sum of squares of rows at hand as a function of the parameters alone.

For each point θ the weights are eliminated by least squares (Golub and Pereyra, 1973), and the
Jacobian is Kaufman's (1975): the curve's slopes, less what the weights can fit. This only finds
where the optimum lies. What is reported comes from the solver, on a summary of all the rows.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from basisfit._limits import LARGEST_MAGNITUDE
from basisfit._numerics.qr import squared_norms, triangular_factor
from basisfit._numerics.threads import blocks
from basisfit._types import EPSILON, Floats, Mask
from basisfit.fitting.nonlinear.descent import Box, Linearisation
from basisfit.io.batch import Batch
from basisfit.rows.rows import Rows

# Rows times points in one evaluation: a few such arrays fit a core's second-level cache.
_CACHED_CELLS = 1 << 15
# Unit columns that are this near to dependent count as dependent: 500 times their rounding.
_LEAST_SINGULAR_VALUE = 1e-13


class Separable(ABC):
    """A curve f₀(x; θ) + Σⱼ wⱼφⱼ(x; θ), with any bounds on the weights w."""

    weight_bounds: Box | None = None

    @abstractmethod
    def functions(self, batch: Batch, points: Floats) -> Floats:
        """Each φⱼ and then f₀, shape (points, weights + 1, rows). They need not be finite."""

    @abstractmethod
    def slopes(self, batch: Batch, point: Floats, weights: Floats) -> Floats:
        """The curve differentiated by each parameter, shape (parameters, rows)."""


@dataclass(frozen=True, eq=False)
class Background:
    """The terms that hold no parameter, at one λ, to be projected out of all else.

    Attributes
    ----------
    span
        Orthonormal columns. Below the rows of the data come those of the penalty.
    edf
        The degrees of freedom that it uses.
    inflation
        What a sum of squares is multiplied by, for the evidence to compare one λ with another.
    """

    span: Floats
    edf: float = 0.0
    inflation: float = 1.0

    def removed(self, values: Floats) -> Floats:
        """What is left of values that run along the last axis."""
        if not self.span.size:
            return values
        rows = values.shape[-1]
        left = -(values @ self.span[:rows]) @ self.span.T
        left[..., :rows] += values
        return left


@dataclass(frozen=True, eq=False)
class Projection:
    """A separable model on some rows."""

    model: Separable
    rows: Rows
    background: Background

    @cached_property
    def roots(self) -> Floats:
        """√w of each row, repeats included."""
        return self.rows.root_weights * np.sqrt(self.rows.repeats)

    def profile(self, points: Floats) -> Floats:
        """The least sum of squares at each point; infinite where the model is not finite."""
        rss = np.full(len(points), np.inf)
        for piece in blocks(len(points), max(_CACHED_CELLS // len(self.rows), 1)):
            columns, norms, usable = self._unit_columns(points[piece])
            left = self.background.removed(columns).transpose(0, 2, 1)
            factors = np.asarray(np.linalg.qr(left, mode="r"))
            weights = self._weights(factors, norms)[0]
            residuals = factors[:, :, -1] - np.einsum("pij,pj->pi", factors[:, :, :-1], weights)
            rss[piece][usable] = squared_norms(residuals.T) * norms[:, -1] ** 2
        return rss

    def linearise(self, point: Floats) -> Linearisation | None:
        """The sum of squares about a point; None where the model is not finite."""
        columns, norms, usable = self._unit_columns(point[None])
        if not usable[0]:
            return None
        left = self.background.removed(columns[0])
        factor = triangular_factor(left.T.copy(order="F"))
        (unit_weights,), (free,) = self._weights(factor[None], norms)
        weights = unit_weights * norms[0, -1] / norms[0, :-1]
        if factor[-1, -1] < _LEAST_SINGULAR_VALUE:
            # In an exact fit a weight that is only rounding must not give its parameters a say.
            spreads = np.linalg.norm(
                np.linalg.pinv(factor[:-1, :-1], _LEAST_SINGULAR_VALUE), axis=1
            )
            weights[np.abs(unit_weights) < 100 * EPSILON * spreads] = 0
        slopes = self.model.slopes(self.rows.batch, point, weights) * self.roots
        sizes = np.sqrt(squared_norms(slopes.T))
        if not sizes.max() < LARGEST_MAGNITUDE:
            return None
        residuals = (left[-1] - unit_weights @ left[:-1]) * norms[0, -1]
        functions = left[:-1][free]
        joint = triangular_factor(
            np.vstack([functions, self.background.removed(slopes), residuals]).T
        )
        # The rows of the factor that dependent functions leave unused belong to the slopes.
        used = len(functions)
        axes, values, _ = np.linalg.svd(joint[:used, :used])
        unused = axes[:, values <= _LEAST_SINGULAR_VALUE].T @ joint[:used, used:]
        rest = triangular_factor(np.vstack([unused, joint[used:, used:]]))
        magnitude = self._target_norm + norms[0, -1] * np.abs(unit_weights).sum()
        rss, rounding = float(residuals @ residuals), EPSILON * magnitude / np.sqrt(len(self.rows))
        freedom = max(self.rows.count - self.background.edf - len(weights) - len(point), 1)
        return Linearisation(
            point=point,
            weights=weights,
            residuals=residuals[: len(self.rows)],
            rss=rss,
            slopes=rest[:-1, :-1],
            targets=rest[:-1, -1],
            sizes=sizes,
            variance=rss / freedom + (100 * rounding) ** 2 + 1e-300,
            rounding=rounding,
        )

    @cached_property
    def _target_norm(self) -> float:
        return float(np.linalg.norm(self.rows.targets[:, 0] * self.roots))

    def _unit_columns(self, points: Floats) -> tuple[Floats, Floats, Mask]:
        """√w · [φ | t − f₀] at unit length, their lengths, and the points that have such."""
        columns = self.model.functions(self.rows.batch, points)
        np.subtract(self.rows.targets[:, 0], columns[:, -1], out=columns[:, -1])
        if self.rows.precisions is not None:
            columns *= self.roots
        norms = np.sqrt(np.einsum("pjn,pjn->pj", columns, columns))
        usable = (norms < LARGEST_MAGNITUDE).all(1)
        if not usable.all():
            columns, norms = columns[usable], norms[usable]
        # A function too small for its weight to be held is as good as zero.
        norms[norms < 1 / LARGEST_MAGNITUDE] = 1
        columns /= norms[:, :, None]
        return columns, norms, usable

    def _weights(self, factors: Floats, norms: Floats) -> tuple[Floats, Mask]:
        """The weights of the unit columns, and which of them are not held at a bound."""
        design, targets = factors[:, :, :-1], factors[:, :, -1]
        weights, free = _least_squares(design, targets), np.ones(norms[:, :-1].shape, dtype=bool)
        if (bounds := self.model.weight_bounds) is None:
            return weights, free
        units = norms[:, :-1] / norms[:, -1:]
        box = Box(bounds.low * units, bounds.high * units)
        while (outside := box.clipped(weights) != weights).any():
            free &= ~outside
            held = box.clipped(weights) * ~free
            rest = targets - np.einsum("pij,pj->pi", design, held)
            weights = np.where(free, _least_squares(design * free[:, None], rest), held)
        return weights, free


def _least_squares(designs: Floats, targets: Floats) -> Floats:
    """The shortest solution of each of a stack of small problems in unit columns."""
    left, values, axes = np.linalg.svd(designs, full_matrices=False)
    inverses = 1 / np.where(values > _LEAST_SINGULAR_VALUE, values, np.inf)
    return np.einsum("pk,pkj->pj", np.einsum("pi,pik->pk", targets, left) * inverses, axes)
