"""The posterior covariance of the weights, as an object that need never form the whole matrix."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from basisfit._numerics.local_rows import Functionals
from basisfit._numerics.qr import squared_norms
from basisfit._plain import storable
from basisfit._types import Floats, Integers

Places = slice | Integers


class Covariance(ABC):
    """C, the covariance of one output's working weights when σ = 1.

    A functional is a row that multiplies the weights, such as a row of Φ.
    """

    @abstractmethod
    def variances(self, functionals: Functionals, places: Places = slice(None)) -> Floats:
        """The diagonal of F C Fᵀ, for functionals F of the weights at ``places``."""

    @abstractmethod
    def diagonal(self) -> Floats:
        """The variance of each weight."""

    @abstractmethod
    def times(self, vectors: Floats) -> Floats:
        """C · vectors."""

    @abstractmethod
    def scaled(self, factor: float) -> Covariance:
        """factor · C."""

    @abstractmethod
    def transformed(self, matrix: Floats) -> Covariance:
        """With the last columns of its root, those of the penalised directions, times a matrix."""

    @abstractmethod
    def dense_root(self) -> Floats:
        """L with C = L Lᵀ. Ask for it only where a square matrix of all the weights is small."""

    def between(self, functionals: Floats) -> Floats:
        """F C Fᵀ."""
        return functionals @ self.times(functionals.T)

    def block(self, places: Places) -> Floats:
        """The rows and columns of C at ``places``."""
        positions = np.arange(len(self.diagonal()))
        return self.between((positions[places, None] == positions).astype(float))


@storable("dense-covariance")
@dataclass(frozen=True, eq=False)
class DenseCovariance(Covariance):
    """C = root · rootᵀ, which keeps a variance accurate however its terms cancel."""

    root: Floats

    def variances(self, functionals: Functionals, places: Places = slice(None)) -> Floats:
        return squared_norms((functionals @ self.root[places]).T)

    def diagonal(self) -> Floats:
        return squared_norms(self.root.T)

    def times(self, vectors: Floats) -> Floats:
        return self.root @ (self.root.T @ vectors)

    def scaled(self, factor: float) -> DenseCovariance:
        return DenseCovariance(self.root * np.sqrt(factor))

    def transformed(self, matrix: Floats) -> DenseCovariance:
        return DenseCovariance(times_last(self.root, matrix))

    def dense_root(self) -> Floats:
        return self.root

    def between(self, functionals: Floats) -> Floats:
        images = functionals @ self.root
        return images @ images.T


def times_last(root: Floats, matrix: Floats) -> Floats:
    """The root with as many of its last columns as the matrix has rows multiplied by it."""
    first = root.shape[1] - len(matrix)
    return np.hstack([root[:, :first], root[:, first:] @ matrix])
