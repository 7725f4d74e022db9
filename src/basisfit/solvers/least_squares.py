"""Least squares in the free directions, which leaves a smaller problem for any penalty."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from basisfit._numerics.qr import squared_norms, times
from basisfit._types import EPSILON, Floats, Mask
from basisfit.bases.design import Design
from basisfit.solvers.covariance import Places
from basisfit.solvers.directions import QR_ROUNDING, Directions
from basisfit.solvers.evidence import Likelihood
from basisfit.solvers.prior import Prior
from basisfit.summary.summary import Summary

# Moving one λ by its standard error costs 1, and there are many of them.
_ROUGH_TOLERANCE = 2.0


@dataclass(frozen=True, eq=False)
class ReducedProblem:
    """Minimise ‖targets − design · u‖² + penalty(u); the working weights are base + moves · u.

    Attributes
    ----------
    root
        Of the covariance of ``base`` at unit noise.
    reach
        A λ far above this stops a direction, even one of which ``design`` shows nothing.
    least_rss, floor
        For each output: the residual sum of squares that ``targets`` does not show, and the one
        that rounding alone would leave.
    importance
        What each output's squared error is multiplied by, so that its units do not matter.
    null, null_tolerance, undetermined
        Directions that the rows do not determine, how far a row may lean into each and still be
        like those fitted, and the reported weights that they move.
    outputs
        Which of the summary's outputs these are.
    tolerance
        A gain in −2 ln evidence that is not worth another step of the search for λ.
    """

    base: Floats
    root: Floats
    moves: Floats
    design: Floats
    reach: Floats
    targets: Floats
    prior: Prior
    likelihood: Likelihood
    least_rss: Floats
    floor: Floats
    importance: Floats
    null: Floats
    null_tolerance: Floats
    undetermined: Mask
    outputs: slice
    tolerance: float

    @property
    def rank(self) -> int:
        """Of the free part."""
        return self.root.shape[1]

    @property
    def count(self) -> float:
        """The number of observations."""
        return self.likelihood.residual_df + self.rank

    def weights(self, u: Floats) -> Floats:
        """The working weights; ``u`` may have a leading axis."""
        return self.base + times(self.moves, u)

    def rss(self, u: Floats) -> Floats:
        """The residual sum of squares of each output."""
        return squared_norms(self.targets - self.design @ u) + self.least_rss

    def output(self, index: int) -> ReducedProblem:
        """The problem of one output alone."""
        one = slice(index, index + 1)
        return replace(
            self,
            base=self.base[:, one],
            targets=self.targets[:, one],
            least_rss=self.least_rss[one],
            floor=self.floor[one],
            importance=np.ones(1),
            outputs=one,
        )


def reduce_to_penalised(
    design: Design, summary: Summary, directions: Directions, variance: float | None = None
) -> ReducedProblem:
    """Solve for the free directions by the pseudo-inverse, and project them out of the rest."""
    free, moves, start = with_constant(design, summary, directions)
    factor = summary.design

    # Rank is decided on unit columns, against what rounding could have put in each.
    columns, noise = factor @ free, directions.noise @ np.abs(free[1:])
    norms = np.sqrt(squared_norms(columns))
    columns *= norms > noise  # scaled up, any other column would pass for a real one
    norms = np.maximum(norms, np.maximum(noise, 1e-300))
    free, noise = free / norms, noise / norms + QR_ROUNDING
    span, values, right = np.linalg.svd(columns / norms, full_matrices=False)
    thresholds = np.sqrt(right**2 @ noise**2)
    real, null, null_tolerance = values > thresholds, free[:, :0], thresholds[:0]
    if np.count_nonzero(real) < len(real):
        null, null_tolerance = free @ right[~real].T, np.maximum(thresholds[~real], 1e-11)
        span, values, right = span[:, real], values[real], right[real]
    root = free @ (right.T / values)

    undetermined = np.zeros(design.intercept + len(design.layout.reported), dtype=bool)
    if null.size:
        conversion = design.layout.named(design.layout.matrix(summary.design_shift))
        moved = conversion @ null
        undetermined = squared_norms(moved.T) > 1e-14 * squared_norms((conversion @ free).T)
        # Of all the solutions, take the shortest in the reported weights, the intercept apart.
        conversion, moved = conversion[design.intercept :], moved[design.intercept :]
        lengths = np.maximum(np.sqrt(squared_norms(moved)), 1e-300)
        shorten = (null / lengths) @ np.linalg.pinv(moved / lengths, rcond=1e-14)
        level = np.outer(conversion[:, 0], summary.target_shift) * directions.free_constant
        start, shortest = (
            start - shorten @ (conversion @ start + level),
            shorten @ (conversion @ root),
        )
        # A null direction is null only to rounding, so what it does to the fit is taken back.
        root = root - (shortest - root @ (span.T @ (factor @ shortest)))
    if directions.idle.size:
        idle = np.vstack([-summary.offsets[: design.size] @ directions.idle, directions.idle])
        null = np.hstack([null, idle])
        null_tolerance = np.r_[null_tolerance, directions.noise @ np.abs(directions.idle)]

    targets, remainder, reach = summary.targets - factor @ start, factor @ moves, np.zeros(0)
    fitted = span.T @ targets
    if moves.size:
        # What the free part can fit by itself must not leave its rounding for a penalty to fit.
        absorbed, reach = span.T @ remainder, squared_norms(remainder)
        rounding = (1e3 * EPSILON) ** 2 * reach + (directions.noise @ np.abs(moves[1:])) ** 2
        moves, remainder = moves - root @ absorbed, remainder - span @ absorbed
        remainder[:, squared_norms(remainder) <= rounding] = 0

    floor, importance = output_scales(design, summary)
    total_weight = summary.total_weight
    return ReducedProblem(
        base=start + root @ fitted,
        root=root,
        moves=moves,
        design=remainder,
        reach=reach + total_weight,
        targets=targets - span @ fitted,
        prior=directions.prior,
        likelihood=Likelihood(summary.count - root.shape[1], variance),
        least_rss=summary.least_rss,
        floor=floor,
        importance=importance,
        null=null,
        null_tolerance=100 / math.sqrt(total_weight / summary.count) * null_tolerance,
        undetermined=undetermined,
        outputs=slice(None),
        tolerance=_ROUGH_TOLERANCE * design.is_rough,
    )


def output_scales(design: Design, summary: Summary) -> tuple[Floats, Floats]:
    """The ``floor`` and ``importance`` of `ReducedProblem`."""
    totals = summary.sums_of_squares(centred=design.intercept)[design.size :]
    floor = (2 * EPSILON) ** 2 * summary.sums_of_squares(centred=False)[design.size :]
    floor += (16 * EPSILON) ** 2 * totals + 1e-300
    if len(floor) == 1 or not (varying := totals > 100 * floor).any():
        return floor, np.ones(len(floor))
    return floor, varying * totals[varying.argmax()] / (totals + floor)


def with_constant(
    design: Design, summary: Summary, directions: Directions, columns: Places = slice(None)
) -> tuple[Floats, Floats, Floats]:
    """Extend directions in these ``columns`` to the constant; also give weights to start from."""
    count = 1 + directions.free.shape[1]
    both = np.zeros((1 + len(directions.free), count + directions.penalised.shape[1]))
    both[0, 0], both[1:, 1:count], both[1:, count:] = 1, directions.free, directions.penalised
    if directions.free_constant:  # centre every other direction, to be orthogonal to the constant
        offsets = np.concatenate([[0], summary.offsets[: design.size]])
        both[0, 1:] = -offsets[columns] @ both[:, 1:]
        return both[:, :count], both[:, count:], np.zeros((len(both), summary.outputs))
    # The reported constant must vanish. Solving for the free direction that moves it most
    # keeps the others well conditioned, even for powers far from the origin.
    effects = design.layout.constant_row(summary.design_shift)[columns] @ both
    free = np.zeros((summary.width, count))
    free[columns] = both[:, :count]
    norms = np.sqrt(squared_norms(summary.image(free)))
    pivot = int(np.argmax(np.abs(effects[:count]) / np.maximum(norms, 1e-150)))
    unit = both[:, pivot, None] / effects[pivot]
    both = np.delete(both - unit * effects, pivot, axis=1)
    return both[:, : count - 1], both[:, count - 1 :], -unit * summary.target_shift
