"""The rows that are examined, and each output's residuals on them."""

from dataclasses import dataclass

import numpy as np

from basisfit._numerics.hashing import scramble
from basisfit._types import EPSILON, Floats, Integers
from basisfit.data.rows import Rows
from basisfit.data.sample import RUN, Sample
from basisfit.model.state import State

# An effect that is large enough to report is plain in this many rows.
_MOST_ROWS = 4096
_WORST_KEPT = 8
# A fit whose residuals are under this share of the target's spread is exact.
_EXACT = 1e-6


@dataclass(frozen=True)
class Residuals:
    """One output's residuals.

    Attributes
    ----------
    values
        In units of their root mean square, which is ``unit`` on the scale of √w · t.
    targets
        √w · t in the same units, less the summary's shift where an intercept absorbs that.
    positions
        Of the rows among all; neighbours differ by one.
    """

    output: int
    rows: Rows
    positions: Integers
    values: Floats
    targets: Floats
    unit: float

    @property
    def root_weights(self) -> Floats:
        """√w. Repeats of a row do not make its own noise any smaller."""
        return _root_weights(self.rows)


def all_residuals(state: State, sample: Sample) -> Floats:
    """√w · (t − mean), or what the noise model makes of that; shape (rows, outputs)."""
    if state.noise is not None:
        return state.noise.standardised(state, sample)
    rows = sample.rows
    plain = rows.targets - state.mean(rows.batch)
    return plain if rows.weights is None else plain * np.sqrt(rows.weights)[:, None]


def residuals_of(state: State, sample: Sample, values: Floats, output: int) -> Residuals | None:
    """A bounded number of this output's ``values``; None where the fit is exact."""
    kept = np.flatnonzero(np.isfinite(values))
    kept = kept[_bounded(sample.positions[kept], values[kept])]
    if not len(kept):
        return None
    positions = sample.positions[kept]
    if (repeats := _repeats(sample.rows.take(kept).counts, values[kept])) is not None:
        kept, positions = kept[repeats], 2 * np.arange(len(repeats))  # their order is lost
    rows, values = sample.rows.take(kept), values[kept]
    targets, roots = rows.targets[:, output], _root_weights(rows)
    size, grain = _root_mean_square(values), 0.0
    if state.noise is None:
        spread = _root_mean_square(roots * (targets - np.median(targets)))
        grain = _EXACT * spread + 16 * EPSILON * _root_mean_square(roots * targets)
    if size <= grain:
        return None
    # Rounded targets lie in bands, which would pass for branches: blur them by one step.
    steps = roots * _rounding_step(state, targets, output) * (state.noise is None)
    blur = np.maximum(steps, grain) * (uniform(len(targets), 1) - 0.5)
    targets = roots * (targets - state.summary.target_shift[output] * state.design.intercept)
    return Residuals(output, rows, positions, (values + blur) / size, (targets + blur) / size, size)


def _root_weights(rows: Rows) -> Floats:
    return np.ones(len(rows)) if rows.weights is None else np.sqrt(rows.weights)


def uniform(length: int, salt: int) -> Floats:
    """Numbers in [0, 1) that look random and are the same every time."""
    return scramble(np.arange(length), salt) / 2.0**31


def _root_mean_square(values: Floats) -> float:
    largest = float(np.abs(values).max())
    return largest * float(np.sqrt(np.mean((values / largest) ** 2))) if largest else 0.0


def _bounded(positions: Integers, values: Floats) -> Integers:
    """Whole runs drawn by lot, and the worst rows, which a draw would be likely to miss."""
    if len(values) <= _MOST_ROWS:
        return np.arange(len(values))
    drawn = scramble(positions // RUN, 101) < 2.0**31 * _MOST_ROWS / len(values)
    drawn[np.argpartition(np.abs(values), -_WORST_KEPT)[-_WORST_KEPT:]] = True
    return np.flatnonzero(drawn)


def _repeats(counts: Floats | None, values: Floats) -> Integers | None:
    """The rows of a table of frequencies written out, for its counts hold the noise's shape.

    None for counts that do not fall as residuals grow; each such row is examined once.
    """
    if counts is None:
        return None
    ranks = np.argsort(np.argsort(np.abs(values)))
    score = (counts - counts.mean()) * (ranks - ranks.mean())
    if score.sum() >= -3 * np.sqrt(score @ score):
        return None
    ends = np.cumsum(counts)
    length = int(np.clip(ends[-1], len(counts), _MOST_ROWS))
    return np.searchsorted(ends, (np.arange(length) + 0.5) * ends[-1] / length)


def _rounding_step(state: State, targets: Floats, output: int) -> Floats | float:
    """The spacing of the column's recorded values, on the target's scale; 0 without repeats."""
    levels = np.unique(targets)
    if not 2 < len(levels) < 0.95 * len(targets):
        return 0.0
    variable = state.schema.targets[output]
    step = float(np.diff(variable.inverse(levels)).min())
    if not variable.transforms:
        return step
    column = variable.inverse(targets)
    return np.nan_to_num(variable.forward(column + step) - targets, posinf=0.0)
