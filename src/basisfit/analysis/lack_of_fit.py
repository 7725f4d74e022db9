"""Whether the curve misses the means of repeated rows by more than their own scatter allows."""

import operator
from dataclasses import dataclass
from functools import partial

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Floats
from basisfit.model.state import State
from basisfit.rows.dataset import Dataset
from basisfit.rows.levels import grouped
from basisfit.rows.rows import Chunk, Rows, concatenate
from basisfit.solvers.notes import LEAST_FREEDOM

# The fitted rows give the fit's own sum of squares to far better than this share of it.
_SAME_ROWS = 1e-4


@dataclass(frozen=True)
class LackOfFit:
    """The F test of a curve against pure error. `Fit.lack_of_fit` returns it.

    Attributes
    ----------
    statistic : float
        The mean square of the groups' means about the curve, over that of the rows about them.
    df : tuple of float
        Their degrees of freedom: groups − edf, and rows − groups.
    p : float
        The chance of a larger statistic, if the curve has the right form.

    Examples
    --------
    >>> import basisfit as bf
    >>> bf.fit(bf.Linear(), [0, 0, 1, 1, 2, 2], [0, 2, 6, 8, 6, 8]).lack_of_fit().df
    (1.0, 3.0)
    """

    statistic: float
    df: tuple[float, float]
    p: float


def lack_of_fit(state: State, dataset: Dataset) -> LackOfFit:
    """A group is the rows that agree in every input. ``dataset`` holds the fitted rows."""
    from scipy.special import fdtrc

    if len(state.outputs) > 1 or not state.noise.is_white:
        raise BasisfitError(
            "the test of lack of fit is for one output with independent Gaussian noise; fit one, "
            "with weights= or sigma= in place of noise="
        )
    parts = dataset.reduce(partial(_with_residuals, state), operator.add)
    rows = concatenate(parts) if parts else None
    if rows is None or not _are_the_fitted(state, rows):
        raise BasisfitError("these are not the rows that were fitted; give those, all of them")
    columns = state.schema.input_columns
    groups = grouped(rows.batch, columns) if columns else [np.arange(len(rows))]
    members = np.empty(len(rows), dtype=int)
    members[np.concatenate(groups)] = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    residuals, weights = rows.targets[:, 0], _precisions(rows)
    totals = np.bincount(members, weights)
    means = np.bincount(members, weights * residuals) / totals
    misfit, pure = totals @ means**2, weights @ (residuals - means[members]) ** 2
    df = (len(groups) - float(state.estimate.edf[0]), rows.count - len(groups))
    if df[1] < LEAST_FREEDOM or not pure > 1e-24 * misfit:
        raise BasisfitError(
            "no rows have the same inputs and different targets, so there is no pure error to "
            "test against; measure some points again, or use check"
        )
    if df[0] < LEAST_FREEDOM:
        raise BasisfitError(
            f"the curve can pass through all {len(groups)} different points, so it cannot lack "
            "fit; measure at more points, or use fewer functions"
        )
    statistic = float(misfit / df[0] / (pure / df[1]))
    return LackOfFit(statistic, df, float(fdtrc(*df, statistic)))


def _with_residuals(state: State, chunk: Chunk) -> list[Rows]:
    rows = chunk.rows.take(np.arange(len(chunk.rows)))  # a stream may reuse its buffers
    return [Rows(rows.batch, rows.targets - state.mean(rows.batch), rows.weights, rows.counts)]


def _precisions(rows: Rows) -> Floats:
    return np.ones(len(rows)) if rows.precisions is None else rows.precisions


def _are_the_fitted(state: State, rows: Rows) -> bool:
    summary, squares = state.summary, _precisions(rows) @ rows.targets[:, 0] ** 2
    rounding = 1e-24 * summary.sums_of_squares(centred=False)[-1]
    is_as_many = np.isclose(rows.count, summary.count, 1e-12)
    return bool(is_as_many and np.isclose(squares, state.estimate.rss[0], _SAME_ROWS, rounding))
