"""Scores on the leading principal components."""

from dataclasses import dataclass

import numpy as np

from basisfit._errors import Note
from basisfit._numerics.threads import blocks
from basisfit._plain import storable
from basisfit._types import EPSILON, Floats
from basisfit.bases.basis import Family
from basisfit.bases.options import whole_number
from basisfit.bases.term import JointTerm, Term
from basisfit.formula.variable import Variable
from basisfit.formula.writer import WeightedSum, Writer
from basisfit.io.batch import Batch
from basisfit.rows.dataset import Dataset
from basisfit.rows.rows import Chunk
from basisfit.rows.survey import Look, Ranges


class PCA(Family):
    """Principal scores φⱼ(x) = vⱼᵀ(x − mean), with vⱼ the covariance's leading eigenvectors.

    The columns are centred but not scaled, so they should share their units.

    Parameters
    ----------
    *columns : str
        With none, every input.
    size : int, default 2
        The number of components.

    Examples
    --------
    >>> import basisfit as bf
    >>> fit = bf.fit(bf.PCA(size=1), [[0, 0], [3, 4], [6, 8]], [0, 10, 20])
    >>> fit.coef.round(9)
    array([10.,  2.])
    """

    keyword = "pca"

    def __init__(self, *columns: str | Variable, size: int = 2) -> None:
        super().__init__(*columns)
        self.size = whole_number("pca", "size", size, 1)

    def freeze(self, look: Look) -> Term:
        mean, root = _moments(look, [variable.key for variable in self.variables])
        _, spreads, axes = np.linalg.svd(root, full_matrices=False)
        real = int((spreads > 16 * EPSILON * (spreads[0] + np.abs(mean).max())).sum())
        size = available_components(self, self.size, real, look)
        return PCATerm(self.variables, mean, with_fixed_signs(axes[:size].T), spreads[:size])


def _moments(look: Look, keys: list[str]) -> tuple[Floats, Floats]:
    """The mean, and A with AᵀA the covariance. With few rows, as of spectra, A has few too."""
    shift = look.sample.batch.matrix(keys).mean(0)

    def stacked(first: Floats, second: Floats) -> Floats:
        return np.asarray(np.linalg.qr(np.vstack([first, second]), mode="r"))

    def of_chunk(chunk: Chunk) -> Floats:
        factor = np.zeros((2, len(keys) + 1))  # so that even one row leaves a row for A
        for rows in map(chunk.rows.take, blocks(len(chunk.rows), 4096)):
            block = np.column_stack([np.ones(len(rows)), rows.batch.matrix(keys) - shift])
            if rows.counts is not None:
                block *= np.sqrt(rows.counts)[:, None]
            factor = stacked(factor, block)
        return factor

    whole = Dataset.of(look.sample) if look.survey.sample.is_complete else look.dataset
    factor = whole.reduce(of_chunk, stacked)
    assert factor is not None
    return shift + factor[0, 1:] / factor[0, 0], factor[1:, 1:] / factor[0, 0]


def available_components(family: Family, wanted: int, real: int, look: Look) -> int:
    """No more components than the rows have, with a note where that is fewer than asked."""
    if real < wanted:
        message = f"{family!r} keeps {real} of its components: the rows have no more; lower size"
        look.notes.append(Note("basis-reduced", message))
    return min(wanted, real)


def with_fixed_signs(vectors: Floats) -> Floats:
    """Eigenvectors have no sign of their own, so the largest entry of each is made positive."""
    largest = np.abs(vectors).round(10).argmax(0)
    return vectors * np.sign(vectors[largest, np.arange(vectors.shape[1])])


@storable("pca")
@dataclass(frozen=True, eq=False)
class PCATerm(JointTerm):
    """(x − mean) · axes, with ``axes`` of shape (inputs, size); the scores have ``spreads``."""

    inputs: tuple[Variable, ...]
    mean: Floats
    axes: Floats
    spreads: Floats
    keyword = "pca"

    @property
    def size(self) -> int:
        return self.axes.shape[1]

    def evaluate(self, batch: Batch) -> Floats:
        return (self.points(batch) - self.mean) @ self.axes

    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        return np.tile(self.axes[self.inputs.index(variable)], (batch.length, 1))

    def written(self, out: Writer) -> WeightedSum:
        return out.affine(self.inputs, self.mean, self.axes)

    def metric(self) -> Floats:
        return np.diag(np.r_[1, self.spreads])

    def rounding(self, ranges: Ranges) -> Floats:
        return 4 * EPSILON * np.abs(self.mean) @ np.abs(self.axes)
