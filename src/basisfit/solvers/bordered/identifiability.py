"""What the rows leave open in a bordered problem, and which of the equal solutions is given."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space

from basisfit._numerics.bands import Band
from basisfit._numerics.local_rows import LocalRows
from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats, Mask
from basisfit.bases.design import Design
from basisfit.summary.summary import Summary

# The share of a column that the others leave, below which it is taken for rounding. A sum over
# the 100,000 rows of one level can be a tenth of this out.
DEPENDENT = 1e-10
# A ridge above the rounding of a pivot, and far enough below `DEPENDENT` to leave that showing.
_REVEALING_RIDGE = 1e-14
# A weight that a null direction of unit size moves by less is determined, as in a dense problem.
_UNMOVED = 1e-7


@dataclass(frozen=True, eq=False)
class HeldColumns:
    """The local functions that repeat those before them, and so are held at zero.

    A level with one row has no slope, say. ``null`` is a single direction for all of them: a
    generic sum, which a row leans into if it leans into any one.
    """

    mask: Mask
    null: Floats

    @staticmethod
    def of(band: Band, prior: LocalRows) -> HeldColumns:
        """Those of a band under a prior of typical size."""
        size, none = band.size, np.zeros((band.size, 0))
        if len(prior) == size:
            return HeldColumns(np.zeros(size, dtype=bool), none)
        # Without a ridge, a pivot of mere rounding would take its row from the later columns.
        scales = np.sqrt(band.squared_norms + prior.matrix(size).power(2).sum(0))
        scales = scales.reshape(-1, band.length).max(1).repeat(band.length)
        ridge = _diagonal_rows(band, np.arange(size), _REVEALING_RIDGE * scales)
        pivots = band.with_prior(LocalRows.stacked([prior, ridge]), none)[0].pivots
        held = HeldColumns(np.abs(pivots) <= DEPENDENT * scales, none)
        if not held.mask.any():
            return held
        rows, amounts = LocalRows.stacked([band.rows, prior]), 2 + np.cos(np.arange(size))
        effect = rows.matrix(size) @ (amounts * held.mask)
        solved, target, _ = held.reduce(band, rows, effect[:, None])
        return HeldColumns(held.mask, (amounts * held.mask)[:, None] - solved.solve(target))

    def without(self, rows: LocalRows) -> LocalRows:
        """The rows with zeros in the held columns."""
        return LocalRows(rows.starts, rows.values * ~self.mask[rows.columns])

    def reduce(self, band: Band, rows: LocalRows, border: Floats) -> tuple[Band, Floats, Floats]:
        """`Band.reduce`, with each held column replaced by a row that makes its weight zero."""
        places = np.flatnonzero(self.mask)
        rows = LocalRows.stacked([self.without(rows), _diagonal_rows(band, places, 1.0)])
        return Band.reduce(rows, np.pad(border, ((0, len(places)), (0, 0))), band.size, band.length)


def _diagonal_rows(band: Band, places: np.ndarray, values: Floats | float) -> LocalRows:
    rows = LocalRows(places, np.ones((len(places), 1))).scaled(values)
    return rows.windowed(band.bandwidth, band.length)


@dataclass(frozen=True, eq=False)
class Gauge:
    """The choice w − N (Gᵀw + level) among working weights w that fit alike.

    Attributes
    ----------
    moves, conditions, level
        N, G, and a row for each column of G.
    null, undetermined
        The directions that the model's layout does not settle, and the reported weights that
        they move.
    """

    moves: Floats
    conditions: Floats
    level: Floats
    null: Floats
    undetermined: Mask

    @staticmethod
    def of(design: Design, summary: Summary, null: Floats, held: Floats) -> Gauge:
        """Meet the layout's constraints on the wide terms, and then take the shortest weights.

        ``null`` and ``held`` change no fitted value, and are scaled as if to change each by 1.
        """
        assert design.wide is not None
        own = [design.layout.conditions(place) for place in design.wide.places]
        conditions = np.vstack(own).T
        effects = conditions.T @ null
        moves, null = null @ np.linalg.pinv(effects), null @ null_space(effects, _UNMOVED)
        loose = np.hstack([null, held - moves @ (conditions.T @ held)])

        conversion = design.layout.named(design.layout.sparse_matrix(summary.design_shift))
        spreads, border = np.ones(summary.width), design.border[1][1:]
        spreads[border] = summary.sums_of_squares(centred=True)[border - 1] / summary.total_weight
        scales = conversion.power(2) @ (1 / np.where(spreads > 0, spreads, 1))
        undetermined = squared_norms((conversion @ loose).T) > _UNMOVED**2 * scales

        conversion = conversion[design.intercept :]
        moved = conversion @ null
        lengths = np.maximum(np.sqrt(squared_norms(moved)), 1e-300)
        shortest, null = (
            (np.linalg.pinv(moved / lengths, rcond=1e-14) @ conversion).T,
            null / lengths,
        )
        level = np.r_[np.zeros(conditions.shape[1]), shortest[0]]
        return Gauge(
            np.hstack([moves - null @ (shortest.T @ moves), null]),
            np.hstack([conditions, shortest]),
            np.outer(level, summary.target_shift),
            loose,
            undetermined,
        )

    def settled(self, weights: Floats) -> Floats:
        """The chosen weights, for all the outputs."""
        return weights - self.moves @ (self.conditions.T @ weights + self.level)
