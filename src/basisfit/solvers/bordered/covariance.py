"""The covariance of the weights of a bordered problem, kept in factors."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, eye_array

from basisfit._limits import require_dense_size
from basisfit._numerics.bands import Band
from basisfit._numerics.local_rows import Functionals, SparseMatrix
from basisfit._numerics.qr import squared_norms
from basisfit._numerics.threads import blocks
from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.bases.design import block_length
from basisfit.solvers.covariance import Covariance, Places, times_last


@storable("bordered-covariance")
@dataclass(frozen=True, eq=False)
class BorderedCovariance(Covariance):
    """Of the working weights (I − N Gᵀ) · lift · z, where z is the local weights and the border's.

    With the penalised factor [[B, C], [0, D]], the covariance of z is (BᵀB)⁻¹ in its local part,
    plus UUᵀ for U = [−B⁻¹C; I] D⁻¹.

    Attributes
    ----------
    band, cross, root
        B, C and D⁻¹.
    null, gauge
        N and G: directions that change no fitted value, and what each is moved to make zero.
    """

    band: Band
    cross: SparseMatrix | Floats
    root: Floats
    lift: SparseMatrix
    null: Floats
    gauge: Floats

    @cached_property
    def _border_root(self) -> Floats:
        cross = self.cross.matrix if isinstance(self.cross, SparseMatrix) else self.cross
        return np.vstack([self.band.solve(cross) @ -self.root, self.root])

    def _of_unknowns(self, vectors: Floats) -> Floats:
        """The covariance of z, times some vectors."""
        product = self._border_root @ (self._border_root.T @ vectors)
        local = self.band.solve(vectors[: self.band.size], transposed=True)
        product[: self.band.size] += self.band.solve(local)
        return product

    @cached_property
    def _with_gauge(self) -> tuple[Floats, Floats]:
        """The covariance of Gᵀ · lift · z with z, and with itself."""
        gauge = self.lift.matrix.T @ self.gauge
        between = self._of_unknowns(gauge)
        return between, gauge.T @ between

    def variances(self, functionals: Functionals, places: Places = slice(None)) -> Floats:
        functionals = csr_array(functionals)
        lifted = functionals @ self.lift.matrix[places]
        variances = self.band.variances(lifted[:, : self.band.size])
        for rows in blocks(len(variances), 8 * block_length(len(self.root))):
            variances[rows] += squared_norms((lifted[rows] @ self._border_root).T)
        moved, (between, own) = functionals @ self.null[places], self._with_gauge
        return np.maximum(variances + ((moved @ own - 2 * (lifted @ between)) * moved).sum(1), 0)

    def diagonal(self) -> Floats:
        return self.variances(eye_array(len(self.null), format="csr"))

    def times(self, vectors: Floats) -> Floats:
        columns = vectors.reshape(len(vectors), -1)
        columns = self.lift.matrix.T @ (columns - self.gauge @ (self.null.T @ columns))
        return self._as_weights(self._of_unknowns(columns)).reshape(vectors.shape)

    def _as_weights(self, unknowns: Floats) -> Floats:
        weights = self.lift.matrix @ unknowns
        return weights - self.null @ (self.gauge.T @ weights)

    def scaled(self, factor: float) -> BorderedCovariance:
        return replace(self, lift=replace(self.lift, values=self.lift.values * np.sqrt(factor)))

    def transformed(self, matrix: Floats) -> BorderedCovariance:
        return replace(self, root=times_last(self.root, matrix))

    def dense_root(self) -> Floats:
        require_dense_size(len(self.null) - 1)
        local = np.pad(self.band.solve(np.eye(self.band.size)), ((0, len(self.root)), (0, 0)))
        root = self._as_weights(np.hstack([local, self._border_root]))
        return root[:, root.any(0)]
