"""The penalised solution of a bordered factor, and its derivatives in each λ.

The penalty's rows are rotated into the band by QR, so a stiff λ costs no digits there. That
leaves a Schur complement on the border, which is dense and small.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.sparse import csr_array

from basisfit._numerics.bands import Band, BlockDiagonal
from basisfit._numerics.local_rows import LocalRows, in_full
from basisfit._numerics.qr import invert_triangular, squared_norms, triangular_factor
from basisfit._types import Floats, Integers
from basisfit.solvers.evidence import Derivatives, Equations, Likelihood, Posterior
from basisfit.solvers.prior import Prior
from basisfit.summary.gram import MOST_MAGNIFICATION

# Pooling the levels costs about one solution of the six that a search takes, so it must leave few.
_MOST_POOLED = 0.25


@dataclass(frozen=True, eq=False)
class LocalPrior:
    """Σᵢ λ[owners[i]] · (rows[i] · b)², for independent rows and local weights b.

    ``terms`` has the term of each λ. The λ of one term never share a run. Where each row has a
    run to itself, it may stand for ``repeats`` of them that are alike and meet no border.
    """

    rows: LocalRows
    owners: Integers
    labels: tuple[str, ...]
    terms: Integers
    repeats: Floats | float = 1.0

    def summed(self, by_row: Floats) -> Floats:
        """For each λ, the sum over its rows."""
        return np.bincount(self.owners, by_row * self.repeats, len(self.labels)).astype(float)


@dataclass(eq=False)
class BorderedEquations(Equations):
    """Minimise ‖[[B, C], [0, D]] · (b, u, −I)‖² under a prior on b and one on the last part of u.

    The λ of ``local`` come before those of ``prior``.

    Attributes
    ----------
    cross, corner
        C and D: the ``free`` directions' columns, the penalised ones', and then the targets'.
        C is sparse where two wide groupings are crossed.
    floor
        For each output, the sum of squares that rounding alone would leave.
    """

    band: Band
    cross: Floats | csr_array
    corner: Floats
    free: int
    local: LocalPrior
    prior: Prior
    likelihood: Likelihood
    floor: Floats
    lowest: Floats
    middle: Floats
    highest: Floats
    _latest: BorderedPosterior | None = field(default=None, init=False)
    # From half of each function's freedom, even the quickest wave that they can follow is seen.
    starts = np.zeros(1)
    resolution = 1e-5  # which leaves a standard deviation five digits

    @property
    def size(self) -> int:
        """The length of u."""
        return self.cross.shape[1] - len(self.floor)

    @cached_property
    def corner_gram(self) -> Floats:
        """DᵀD."""
        return self.corner.T @ self.corner

    def output(self, index: int) -> BorderedEquations:
        """The equations of one output alone."""
        columns = np.r_[: self.size, self.size + index]
        cross, corner = self.cross[:, columns], self.corner[:, columns]
        return replace(self, cross=cross, corner=corner, floor=self.floor[[index]])

    def pooled(self) -> BorderedEquations:
        """Smaller equations with the same evidence, for the search, or else these.

        Random intercepts with the same number of rows can be rotated among themselves. That
        leaves a triangle of C for each such number, and levels that meet no border.
        """
        band, local, cross = self.band, self.local, self.cross
        is_ridge = band.length == len(local.labels) == 1 and len(local.rows) == band.size
        if not (is_ridge and isinstance(cross, np.ndarray) and (local.rows.values == 1).all()):
            return self
        pivots, members, counts = np.unique(band.pivots, return_inverse=True, return_counts=True)
        if np.minimum(counts, cross.shape[1]).sum() > _MOST_POOLED * band.size:
            return self
        parts, repeats = [], []
        for levels in np.split(np.argsort(members, kind="stable"), counts.cumsum()[:-1]):
            triangle = triangular_factor(cross[levels])[: len(levels)]
            parts.append(np.pad(triangle, ((0, 1), (0, 0))))
            repeats += [1] * len(triangle) + [len(levels) - len(triangle)]
        values, places = pivots.repeat(list(map(len, parts)))[:, None], np.arange(len(repeats))
        ridge = LocalRows(places, np.ones_like(values))
        local = replace(local, rows=ridge, owners=0 * places, repeats=np.array(repeats, float))
        return replace(self, band=BlockDiagonal(values, 1), cross=np.vstack(parts), local=local)

    def at(self, log_lam: Floats) -> BorderedPosterior:
        if self._latest is None or not np.array_equal(self._latest.log_lam, log_lam):
            self._latest = None  # so that it is freed first
            self._latest = BorderedPosterior(self, log_lam)
        return self._latest

    def solution(self, log_lam: Floats) -> BorderedPosterior:
        """`at`, with nine digits or more."""
        posterior = self.at(log_lam)
        if posterior.magnification <= MOST_MAGNIFICATION:
            return posterior
        return BorderedPosterior(self, log_lam, by_qr=True)


class BorderedPosterior(Posterior):
    """The penalised factor [[B, C], [0, R]] and its solution, where u = Tv makes u's penalty ‖v‖².

    R comes from Cholesky's method, unless that fails or ``by_qr`` is set.

    Attributes
    ----------
    local, border
        The weights b and u, with a column for each output.
    penalty
        The local prior's rows, times their √λ.
    """

    def __init__(self, equations: BorderedEquations, log_lam: Floats, by_qr: bool = False) -> None:
        prior, size, self.log_lam = equations.local, equations.size, log_lam
        self._prior, self._free = prior, equations.free
        self._whitening = equations.prior.whitened(np.exp(log_lam[len(prior.labels) :]))
        self.penalty = prior.rows.scaled(np.exp(log_lam[prior.owners] / 2))
        self.band, cross, moved = equations.band, equations.cross, equations.cross[:0]
        if len(prior.rows):
            self.band, cross, moved = self.band.with_prior(self.penalty, cross)

        gram = equations.corner_gram + in_full(moved.T @ moved)
        factor = None if by_qr else self._by_cholesky(gram, size)
        if factor is None:
            rows = self._whitened(np.vstack([equations.corner, in_full(moved)]), size)
            identity = np.eye(size, rows.shape[1])[self._free :]
            factor = triangular_factor(np.vstack([rows, identity]))[:size]
        self._factor, self.cross = factor[:, :size], cross[:, :size]
        self._v = solve_triangular(self._factor, factor[:, size:], check_finite=False)
        self.border = self._unwhitened(self._v)

        both = np.vstack([self.border, -np.eye(len(equations.floor))])
        self.local = -self.band.solve(cross @ both)
        self.rss = squared_norms(equations.band.matrix @ self.local + equations.cross @ both)
        self.rss += squared_norms(equations.corner @ both)
        self.contrasts = self.penalty.matrix(self.band.size) @ self.local
        charged = squared_norms(self.contrasts) + squared_norms(self._v[self._free :])
        self.penalised_rss = self.rss + charged + equations.floor
        logs = np.log(np.abs(self.band.pivots)) * prior.repeats
        logs = np.r_[logs, np.log(np.abs(np.diagonal(self._factor)))]
        self.complexity = float(2 * logs.sum() - prior.summed(log_lam[prior.owners]).sum())

    def _whitened(self, matrix: Floats, size: int) -> Floats:
        """matrix · T, where any columns past ``size`` are the targets'."""
        penalised = self._whitening.columns(matrix[:, self._free : size])
        return np.hstack([matrix[:, : self._free], penalised, matrix[:, size:]])

    def _unwhitened(self, v: Floats) -> Floats:
        return np.vstack([v[: self._free], self._whitening.weights(v[self._free :])])

    def _by_cholesky(self, gram: Floats, size: int) -> Floats | None:
        gram = self._whitened(self._whitened(gram, size).T, size)
        penalised = np.arange(self._free, size)
        gram[penalised, penalised] += 1
        factor, failed = lapack.dpotrf(gram[:size, :size])
        if failed:
            return None
        targets = solve_triangular(factor, gram[:size, size:], trans="T", check_finite=False)
        return np.hstack([factor, targets])

    @cached_property
    def _inverse(self) -> Floats:
        return invert_triangular(self._factor)

    @cached_property
    def root(self) -> Floats:
        """A root of the covariance of u."""
        return self._unwhitened(self._inverse)

    @property
    def whitened(self) -> tuple[Floats, Floats]:
        """The penalised part of v, and a root of its covariance."""
        return self._v[self._free :], self._inverse[self._free :, self._free :]

    @property
    def magnification(self) -> float:
        """How much Cholesky's method magnifies rounding."""
        return float(squared_norms(self._inverse.T) @ squared_norms(self._factor))

    @cached_property
    def row_freedom(self) -> Floats:
        """The degrees of freedom left to each row of the local prior: one less its leverage."""
        rows = self.penalty.matrix(self.band.size)
        through_border = self.band.solved_rows(rows, self.cross) @ self.root
        return 1 - self.band.variances(rows) - squared_norms(through_border.T)

    @property
    def border_freedom(self) -> Floats:
        """The degrees of freedom spent in each penalised direction of the border."""
        return np.maximum(1 - squared_norms(self._inverse[self._free :].T), 0)

    @cached_property
    def freedom(self) -> Floats:
        """The degrees of freedom that each λ controls."""
        shares, contrasts = self._whitening.shares, self._whitening.contrasts
        after = squared_norms(contrasts(self._inverse[self._free :]).T)
        border = shares @ (squared_norms(self._contrasts.T) - after)
        return np.r_[self._prior.summed(self.row_freedom), border]

    @cached_property
    def _contrasts(self) -> Floats:
        """The border's, as a matrix."""
        return self._whitening.contrasts(np.eye(len(self._v) - self._free))

    def derivatives(self) -> Derivatives:
        shares, contrasts = self._whitening.shares, self._whitening.contrasts
        slopes, curvatures = [], []
        for local, border in zip(self.contrasts.T, contrasts(self._v[self._free :]).T, strict=True):
            slopes.append(np.r_[self._prior.summed(local**2), shares @ border**2])
            forces = (shares * border) @ self._contrasts
            curvatures.append(np.diag(slopes[-1]) - 2 * self._responses(local, forces))
        return Derivatives(np.stack(slopes, -1), np.stack(curvatures, -1), -self.freedom, None)

    def _responses(self, contrasts: Floats, border_forces: Floats) -> Floats:
        """gⱼᵀ H⁻¹ gₖ for gⱼ = λⱼSⱼw, given one output's local contrasts and the border's g."""
        prior, band = self._prior, self.band
        count, rows = len(prior.labels), self.penalty.matrix(band.size)
        # The λ of one term act on different runs, so a single solution serves for all of them.
        halves = csr_array((count, band.size))
        for term in np.unique(prior.terms):
            own = prior.terms[prior.owners] == term
            half = band.solve((contrasts * own @ rows)[:, None], transposed=True)[:, 0]
            by_run = np.zeros(band.size // band.length, dtype=np.intp)
            by_run[prior.rows.starts[own] // band.length] = prior.owners[own]
            places = (by_run.repeat(band.length), np.arange(band.size))
            halves += csr_array((half, places), halves.shape)
        forces = np.vstack(
            [
                -self._whitened(in_full(halves @ self.cross), len(self._factor)),
                np.pad(border_forces, ((0, 0), (self._free, 0))),
            ]
        )
        images = forces @ self._inverse
        responses = images @ images.T
        responses[:count, :count] += (halves @ halves.T).toarray()
        return responses
