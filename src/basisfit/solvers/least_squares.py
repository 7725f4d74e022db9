"""Least squares in the free directions, which leaves a smaller problem for any penalty."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from basisfit._numerics.qr import squared_norms
from basisfit._types import EPSILON, Floats, Mask
from basisfit.bases.design import Design
from basisfit.solvers.directions import Directions
from basisfit.summary.summary import Summary


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise ‖targets − design · u‖² + penalty(u); the working weights are base + moves · u.

    Attributes
    ----------
    root
        Of the covariance of ``base`` at unit noise. Its width is the rank of the free part.
    reach
        A λ far above this stops a direction, even one of which ``design`` shows nothing.
    beyond
        For each output, the residual sum of squares that ``targets`` does not show.
    floor
        For each output, the residual sum of squares that rounding alone would leave.
    importance
        What each output's squared error is multiplied by, so that its units do not matter.
    null, null_tolerance, undetermined
        Directions that the rows do not determine, how far a row may lean into each and still be
        like those fitted, and the reported weights (after the constant's) that they move.
    outputs
        Which of the summary's outputs these are.
    """

    base: Floats
    root: Floats
    moves: Floats
    design: Floats
    reach: Floats
    targets: Floats
    diagonals: Floats
    beyond: Floats
    floor: Floats
    importance: Floats
    count: float
    null: Floats
    null_tolerance: Floats
    undetermined: Mask
    outputs: slice

    @property
    def spare(self) -> float:
        """The observations left over by the free part."""
        return self.count - self.root.shape[1]

    def rss(self, u: Floats) -> Floats:
        """The residual sum of squares of each output."""
        return squared_norms(self.targets - self.design @ u) + self.beyond

    def output(self, index: int) -> Problem:
        """The problem of one output alone."""
        one = slice(index, index + 1)
        return replace(
            self,
            base=self.base[:, one],
            targets=self.targets[:, one],
            beyond=self.beyond[one],
            floor=self.floor[one],
            importance=np.ones(1),
            outputs=one,
        )


def reduce_to_penalised(design: Design, summary: Summary, directions: Directions) -> Problem:
    """Solve for the free directions by the pseudo-inverse, and project them out of the rest."""
    conversion = design.layout.matrix(summary.design_shift)
    free, moves, start = _with_constant(design.intercept, summary, directions, conversion[0])

    # Rank is decided on unit columns, against what rounding could have put in each.
    columns = summary.design @ free
    noise = directions.noise @ np.abs(free[1:])
    norms = np.maximum(np.sqrt(squared_norms(columns)), np.maximum(noise, 1e-300))
    free, noise = free / norms, noise / norms + 64 * EPSILON
    left, values, right = np.linalg.svd(columns / norms, full_matrices=False)
    thresholds = np.sqrt(right**2 @ noise**2)
    real = values > thresholds
    span, root, null = left[:, real], free @ (right[real].T / values[real]), free @ right[~real].T

    undetermined = np.zeros(len(conversion), dtype=bool)
    if null.size:
        reported = conversion @ null
        undetermined = squared_norms(reported.T) > 1e-14 * squared_norms((conversion @ free).T)
        # Of all the solutions, take the shortest in the reported weights, the intercept apart.
        lengths = np.maximum(np.sqrt(squared_norms(reported[1:])), 1e-300)
        shorten = (null / lengths) @ np.linalg.pinv(reported[1:] / lengths, rcond=1e-14)
        root, start = (part - shorten @ (conversion[1:] @ part) for part in (root, start))

    targets, penalised = summary.targets - summary.design @ start, summary.design @ moves
    fitted, absorbed = span.T @ targets, span.T @ penalised
    totals = summary.sums_of_squares(centred=design.intercept)[design.size :]
    floor = (2 * EPSILON) ** 2 * summary.sums_of_squares(centred=False)[design.size :]
    floor += (16 * EPSILON) ** 2 * totals + 1e-300

    varying = totals > 100 * floor
    importance = (
        varying * totals[varying.argmax()] / (totals + floor) if varying.any() else floor**0
    )

    # What the free part can fit by itself must not leave its rounding for a penalty to fit.
    remainder, reach = penalised - span @ absorbed, squared_norms(penalised)
    rounding = (1e3 * EPSILON) ** 2 * reach + (directions.noise @ np.abs(moves[1:])) ** 2
    remainder[:, squared_norms(remainder) <= rounding] = 0

    idle = np.vstack([-summary.offsets[: design.size] @ directions.idle, directions.idle])
    per_row = 100 / np.sqrt(summary.total_weight / summary.count)
    tolerance = np.r_[np.maximum(thresholds[~real], 1e-11), directions.noise @ np.abs(idle[1:])]
    return Problem(
        base=start + root @ fitted,
        root=root,
        moves=moves - root @ absorbed,
        design=remainder,
        reach=reach + summary.total_weight,
        targets=targets - span @ fitted,
        diagonals=directions.diagonals,
        beyond=summary.beyond,
        floor=floor,
        importance=importance,
        count=summary.count,
        null=np.hstack([null, idle]),
        null_tolerance=per_row * tolerance,
        undetermined=undetermined,
        outputs=slice(None),
    )


def _with_constant(
    intercept: bool, summary: Summary, directions: Directions, origin: Floats
) -> tuple[Floats, Floats, Floats]:
    """Extend the directions to the constant's weight; also give weights to start from.

    ``origin`` · weights is the reported constant, less the target's shift.
    """
    both = np.pad(np.hstack([directions.free, directions.penalised]), ((1, 0), (1, 0)))
    both[0, 0], count = 1, 1 + directions.free.shape[1]
    start = np.zeros((summary.width, summary.outputs))
    if intercept:  # centre every other direction, which makes it orthogonal to the constant
        both[0, 1:] = -summary.offsets[: summary.width - 1] @ both[1:, 1:]
        return both[:, :count], both[:, count:], start
    # The reported constant must vanish. Solving for the free direction that moves it most
    # keeps the others well conditioned, even for powers far from the origin.
    effects = origin @ both
    norms = np.sqrt(squared_norms(summary.design @ both[:, :count]))
    pivot = int(np.argmax(np.abs(effects[:count]) / np.maximum(norms, 1e-150)))
    unit = both[:, pivot, None] / effects[pivot]
    both = np.delete(both - unit * effects, pivot, axis=1)
    return both[:, : count - 1], both[:, count - 1 :], -unit * summary.target_shift
