"""A quadratic penalty uᵀSu with S = Σⱼ λⱼSⱼ, which is also a Gaussian prior of precision S/σ².

Most blocks Sⱼ are diagonal in the directions u. Those that overlap and do not commute cannot be,
and are kept whole.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from basisfit._numerics.qr import invert_triangular
from basisfit._types import Floats, Integers


@dataclass(frozen=True, eq=False)
class Coupling:
    """Blocks that share the directions at ``places``: Σᵢ λ[owners[i]] · (rows[i] · u)²."""

    places: slice
    rows: Floats
    owners: Integers


@dataclass(frozen=True, eq=False)
class Prior:
    """The blocks Sⱼ, with the name and the diagonal of each. Their sum is positive definite."""

    labels: tuple[str, ...]
    diagonals: Floats
    couplings: tuple[Coupling, ...] = ()

    def matrix(self, lam: Floats) -> Floats:
        """S; ``lam`` may have leading axes."""
        matrix = (lam @ self.diagonals)[..., None] * np.eye(self.diagonals.shape[1])
        for one in self.couplings:
            matrix[..., one.places, one.places] = one.rows.T * lam[..., None, one.owners] @ one.rows
        return matrix

    def products(self, left: Floats, right: Floats) -> Floats:
        """tr(leftᵀ Sⱼ right) for each j."""
        products = self.diagonals @ (left * right).sum(1)
        for one in self.couplings:
            by_row = ((one.rows @ left[one.places]) * (one.rows @ right[one.places])).sum(1)
            products[one.owners] = np.bincount(one.owners, by_row)[one.owners]
        return products

    def whitened(self, lam: Floats) -> Whitening:
        """The coordinates in which the penalty with these λ is a plain sum of squares."""
        return Whitening(self, lam)


class Whitening:
    """T with TᵀST = I, so that u = Tv makes the penalty ‖v‖², however far apart the λ are.

    Block j's part of that is Σᵢ shares[j, i] · contrasts(v)ᵢ².
    """

    def __init__(self, prior: Prior, lam: Floats) -> None:
        parts = lam[:, None] * prior.diagonals
        self._scales, shares = 1 / np.sqrt(parts.sum(0)), [parts / parts.sum(0)]
        self._coupled: list[tuple[slice, Floats, Floats]] = []
        for one in prior.couplings:
            contrasts, factor, order = graded_qr(one.rows * np.sqrt(lam[one.owners, None]))
            inverse = invert_triangular(factor)[np.argsort(order)]
            self._coupled.append((one.places, inverse, contrasts))
            shares[0][:, one.places] = 0
            shares.append(np.eye(len(lam))[:, one.owners])
        self.shares = np.hstack(shares)

    def columns(self, matrix: Floats) -> Floats:
        """matrix · T."""
        product = matrix * self._scales
        for places, inverse, _ in self._coupled:
            product[:, places] = matrix[:, places] @ inverse
        return product

    def weights(self, v: Floats) -> Floats:
        """T · v."""
        product = self._scales[:, None] * v
        for places, inverse, _ in self._coupled:
            product[places] = inverse @ v[places]
        return product

    def contrasts(self, v: Floats) -> Floats:
        """The combinations of v whose squares the blocks share."""
        coupled = [contrasts @ v[places] for places, _, contrasts in self._coupled]
        return np.vstack([v, *coupled]) if coupled else v


def graded_qr(matrix: Floats) -> tuple[Floats, Floats, Integers]:
    """Q, R and p with ``matrix[:, p] = QR``, accurate in each row however their sizes differ.

    That takes the rows in descending size, and pivoting among the columns.
    """
    order = np.argsort(-np.abs(matrix).max(1, initial=0))
    q, r, pivots = qr(matrix[order], mode="economic", pivoting=True, check_finite=False)
    return q[np.argsort(order)], r, pivots
