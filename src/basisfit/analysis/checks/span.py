"""The directions that a fit has spent, and what is left beside them.

Residuals are small along those directions whatever the noise is like, and any shrinkage shows
there too. Taking them out exactly gives every later test a known distribution.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats
from basisfit.analysis.checks.residuals import Residuals
from basisfit.model.state import State

_SPENT = 0.3  # a direction that smoothing kept less of counts as unused; a judgement
# Past this many columns a projection is slow, and with 20 rows for each edf it removes only 5%.
_WIDE, _AMPLE_ROWS = 128, 20
_MOST_MET = 0.7  # functions for each row: room for a panel of pairs, whose residuals are opposites
_FORCED = 0.97  # a leverage at which a residual keeps under a fifth of the noise's sd
_CLIP = 3.4  # in sd: Gaussian noise passes it in under one row of a thousand
_REFITS = 8  # a cap: the reweighting stops sooner, once weights change by under 5%


@dataclass(frozen=True)
class Span:
    """The fit's directions at the examined rows.

    Attributes
    ----------
    basis
        Orthonormal columns for those that it spent.
    directions, shares
        For a smoothed fit, B with hat matrix BBᵀ, and the share of each column that smoothing
        kept. In these coordinates the penalty is diag(1 − shares).
    leverages
        Of the rows, where the directions are too many for the rows to take them out.
    """

    basis: Floats
    directions: Floats | None = None
    shares: Floats | None = None
    leverages: Floats | None = None


def span_of(state: State, residuals: Residuals) -> Span:
    """The directions spent on this output."""
    estimate, summary, roots = state.estimate, state.summary, residuals.root_weights[:, None]
    if summary.width > _WIDE and summary.count > _AMPLE_ROWS * estimate.edf.max():
        return Span(orthonormal(roots))  # costly to take out, and too few to matter
    if state.design.wide:
        return _span_of_wide(state.given_lam, residuals)
    design = roots * state.design.evaluate(residuals.rows.batch, summary.design_shift)
    smoothed = state.is_smoothed
    if not smoothed and 2 * summary.width <= len(design):
        return Span(orthonormal(design))
    if not estimate.covariances:
        active = estimate.weights[:, residuals.output] != 0
        return Span(orthonormal(np.hstack([roots, design[:, active]])))
    root = estimate.given_lam.covariance(residuals.output).dense_root()
    seen = summary.design @ root
    shares, vectors = np.linalg.eigh(seen.T @ seen)
    directions = design @ (root @ vectors)
    # Counts pull the curve as if their rows were precise, in even the faintest directions.
    least = _SPENT if residuals.rows.counts is None else _SPENT / 30
    basis = orthonormal(np.hstack([roots, directions[:, shares > least]]))
    return Span(basis, directions, np.clip(shares, 0, 1)) if smoothed else Span(basis)


def _span_of_wide(state: State, residuals: Residuals) -> Span:
    """Every function that the examined rows meet, unless few of them share a level."""
    rows, roots = residuals.rows, residuals.root_weights[:, None]
    design = csr_array(state.design.functionals(rows.batch, state.summary.design_shift))
    met = np.unique(design.nonzero()[1])
    if len(met) <= _MOST_MET * len(rows):
        return Span(orthonormal(roots * design[:, met].toarray()))
    leverages = np.nan_to_num(state.leverage(design)[:, residuals.output]) * roots[:, 0] ** 2
    return Span(orthonormal(roots), leverages=leverages)


def without_forced_rows(residuals: Residuals, span: Span) -> tuple[Residuals, Span]:
    """Leave out rows that the fit must pass through, such as the only one of its category."""
    leverages = squared_norms(span.basis.T) if span.leverages is None else span.leverages
    kept = np.flatnonzero(leverages < _FORCED)
    if span.leverages is not None and len(kept):
        residuals = replace(
            residuals, values=residuals.values / np.sqrt(1 - leverages.clip(0, _FORCED))
        )
    if len(kept) in (0, len(span.basis)):
        return residuals, span
    directions = None if span.directions is None else span.directions[kept]
    return residuals.take(kept), Span(orthonormal(span.basis[kept]), directions, span.shares)


def orthonormal(columns: Floats) -> Floats:
    """A basis for the span of some columns, from their Gram matrix."""
    largest = np.maximum(columns.max(0), -columns.min(0))
    columns = columns / np.where(largest > 0, largest, 1)
    squares, vectors = np.linalg.eigh(columns.T @ columns)
    kept = squares > 1e-12 * squares[-1]
    basis = columns @ (vectors[:, kept] / np.sqrt(squares[kept]))
    if squares[kept][0] > 1e-4 * squares[-1]:
        return basis
    # The Gram matrix squared the condition number; a second pass wins the digits back.
    return basis @ np.linalg.inv(np.linalg.cholesky(basis.T @ basis)).T


def beside(basis: Floats, values: Floats) -> Floats:
    """(I − QQᵀ) · values."""
    return values - basis @ (basis.T @ values)


def typical(values: Floats) -> float:
    """A standard deviation about zero that ignores wild values."""
    return max(1.4826 * float(np.median(np.abs(values))), 1e-12)


@dataclass(frozen=True)
class Remainder:
    """What is left beside ``basis`` once wild rows no longer pull on it.

    Attributes
    ----------
    values
        Each divided by its own standard deviation at unit noise.
    clipped
        With wild rows clipped, and exactly orthogonal to the basis.
    """

    basis: Floats
    values: Floats
    clipped: Floats

    @property
    def freedom(self) -> int:
        """The number of rows less the number of directions."""
        return self.basis.shape[0] - self.basis.shape[1]


def remainder(basis: Floats, values: Floats) -> Remainder:
    """Refit by reweighted least squares, with weight (limit/e)² beyond the limit."""
    plain = left = beside(basis, values)
    room = np.maximum(1 - squared_norms(basis.T), 0.02)
    weights = np.ones(len(values))
    for _ in range(_REFITS):
        limit = _CLIP * typical(left / np.sqrt(room)) / np.sqrt(room.mean())
        fresh = (limit / np.maximum(np.abs(left), limit)) ** 2
        if np.abs(fresh / weights - 1).max() < 0.05:
            break
        weights, wild = fresh, np.flatnonzero(fresh < 1)
        # QᵀWQ = I − Qᵀ(I − W)Q and Qᵀe = 0, so only the wild rows take part.
        lost = basis[wild].T * (1 - weights[wild])
        information = (1 + 1e-9) * np.eye(basis.shape[1]) - lost @ basis[wild]
        left = plain + basis @ np.linalg.solve(information, lost @ plain[wild])
    # A residual's variance is 1 − h if its row was fitted, and 1/(1 − h) if it was left out.
    return Remainder(
        basis, left * room ** (0.5 - weights), beside(basis, np.clip(left, -limit, limit))
    )
