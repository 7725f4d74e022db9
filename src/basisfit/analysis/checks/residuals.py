"""The rows that are examined, and each output's residuals on them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from basisfit._numerics.hashing import scramble
from basisfit._types import EPSILON, Floats, Integers
from basisfit.model.state import State
from basisfit.rows.rows import Rows
from basisfit.rows.sample import RUN, Sample

# An effect that is large enough to report is plain in this many rows.
_AMPLE_ROWS = 2048
_NOTABLE_SHARE = 0.01  # a row with this share of the RSS matters on its own; a judgement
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

    def take(self, rows: Integers) -> Residuals:
        """Those of some rows."""
        parts = self.positions[rows], self.values[rows], self.targets[rows]
        return Residuals(self.output, self.rows.take(rows), *parts, self.unit)

    @property
    def root_weights(self) -> Floats:
        """√w. Repeats of a row do not make its own noise any smaller."""
        return self.rows.root_weights


def all_residuals(state: State, sample: Sample) -> Floats:
    """√w · (t − mean), or what the noise model makes of that; shape (rows, outputs)."""
    return state.residuals(sample.rows) if state.noise.is_white else state.standardised(sample)


def residuals_of(state: State, sample: Sample, values: Floats, output: int) -> Residuals | None:
    """A bounded number of this output's ``values``; None where the fit is exact."""
    kept = np.flatnonzero(np.isfinite(values))
    kept = kept[_bounded(state, sample.positions[kept], values[kept])]
    if not len(kept):
        return None
    positions = sample.positions[kept]
    if (repeats := _repeats(sample.rows.take(kept), output, values[kept])) is not None:
        kept, positions = kept[repeats], 2 * np.arange(len(repeats))  # their order is lost
    rows, values = sample.rows.take(kept), values[kept]
    targets, roots = rows.targets[:, output], rows.root_weights
    size, grain = _root_mean_square(values), 0.0
    if state.noise.is_white:
        spread = _root_mean_square(roots * (targets - np.median(targets)))
        grain = _EXACT * spread + 16 * EPSILON * _root_mean_square(roots * targets)
    if size <= grain:
        return None
    # Rounded targets lie in bands, which would pass for branches: blur them by one step.
    steps = roots * _rounding_step(state, targets, output) * state.noise.is_white
    blur = np.maximum(steps, grain) * (uniform(len(targets), 1) - 0.5)
    targets = roots * (targets - state.summary.target_shift[output] * state.design.intercept)
    return Residuals(output, rows, positions, (values + blur) / size, (targets + blur) / size, size)


def uniform(length: int, salt: int) -> Floats:
    """Numbers in [0, 1) that look random and are the same every time."""
    return scramble(np.arange(length), salt) / 2.0**31


def _root_mean_square(values: Floats) -> float:
    largest = float(np.abs(values).max())
    return largest * float(np.sqrt(np.mean((values / largest) ** 2))) if largest else 0.0


def _bounded(state: State, positions: Integers, values: Floats) -> Integers:
    """Whole runs drawn by lot, and any row that is so far out that it matters on its own."""
    busy = len(state.design.variables) * state.summary.outputs > 3
    ample = max(_AMPLE_ROWS >> busy, 4 * state.estimate.edf.max())
    if state.design.wide:  # whose span is cubic in the rows, whatever the edf
        ample = _AMPLE_ROWS // 2
    if len(values) <= 1.5 * ample:
        return np.arange(len(values))
    drawn = scramble(positions // RUN, 101) < 2.0**31 * ample / len(values)
    far = np.abs(values) > _root_mean_square(values) * np.sqrt(_NOTABLE_SHARE * len(values))
    return np.flatnonzero(drawn | far)


def _repeats(rows: Rows, output: int, values: Floats) -> Integers | None:
    """The rows of a table of frequencies written out, for its counts hold the noise's shape.

    None unless targets recur and counts fall as residuals grow; then each row is examined once.
    """
    counts = rows.counts
    if counts is None or len(np.unique(rows.targets[:, output])) > 0.7 * len(rows):
        return None
    ranks = np.argsort(np.argsort(np.abs(values)))
    score = (counts - counts.mean()) * (ranks - ranks.mean())
    if score.sum() >= -3 * np.sqrt(score @ score):
        return None
    ends = np.cumsum(counts)
    length = int(np.clip(ends[-1], len(counts), max(_AMPLE_ROWS, len(counts))))
    return np.searchsorted(ends, (np.arange(length) + 0.5) * ends[-1] / length)


def _rounding_step(state: State, targets: Floats, output: int) -> Floats | float:
    """The spacing of the column's recorded values, on the target's scale; 0 without repeats."""
    levels, variable = np.unique(targets), state.schema.targets[output]
    if not 2 < len(levels) < 0.95 * len(targets) or not variable.is_invertible:
        return 0.0
    step = float(np.abs(np.diff(variable.inverse(levels))).min())
    if not variable.is_computed:
        return step
    column = variable.inverse(targets)
    return np.nan_to_num(np.abs(variable.forward(column + step) - targets), posinf=0.0)
