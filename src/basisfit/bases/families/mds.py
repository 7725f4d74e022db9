"""Classical multidimensional scaling on landmarks, extended to any row by its distances to them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from basisfit._errors import BasisfitError, listing
from basisfit._numerics.threads import blocks
from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.bases.basis import Family
from basisfit.bases.families.centred import DOUBLINGS
from basisfit.bases.families.pca import available_components, with_fixed_signs
from basisfit.bases.families.placement import some_of
from basisfit.bases.options import whole_number
from basisfit.bases.term import JointTerm, Term
from basisfit.formula.variable import Variable
from basisfit.formula.writer import Code, Index, WeightedSum, Weights, Writer
from basisfit.io.batch import Batch
from basisfit.rows.survey import Look, Ranges

# Every row costs a distance to each, and the model file holds them all. This is a judgement.
_MOST_LANDMARKS = 500
_METRICS = ("euclidean", "manhattan", "cityblock", "chebyshev", "cosine")


class MDS(Family):
    """Coordinates that keep the distances between rows: φⱼ(x) = −vⱼᵀ(d²(x) − mean d²) / 2√λⱼ.

    d(x) holds the distances from x to at most 500 landmark rows, and λⱼ, vⱼ are the leading
    eigenpairs of the landmarks' doubly centred −d²/2. The landmarks are saved with the model.

    Parameters
    ----------
    *columns : str
        With none, every input.
    size : int, default 2
        The number of coordinates.
    metric : {"euclidean", "manhattan", "cityblock", "chebyshev", "cosine"}

    Examples
    --------
    >>> import basisfit as bf
    >>> fit = bf.fit(bf.MDS(size=1, metric="manhattan"), [[0, 0], [1, 1], [3, 3]], [0, 1, 3])
    >>> fit.predict([[2, 2]]).round(9)
    array([2.])
    """

    keyword = "mds"
    is_scattered = True
    defaults = {"metric": "euclidean"}  # noqa: RUF012

    def __init__(self, *columns: str | Variable, size: int = 2, metric: str = "euclidean") -> None:
        super().__init__(*columns)
        self.size = whole_number("mds", "size", size, 1)
        if not isinstance(metric, str) or metric not in _METRICS:
            raise BasisfitError(f"mds: metric must be one of {listing(_METRICS)}, not {metric!r}")
        self.metric = metric

    def freeze(self, look: Look) -> Term:
        metric = "cityblock" if self.metric == "manhattan" else self.metric
        landmarks = some_of(look.distinct_points(self.variables), _MOST_LANDMARKS)
        squared = _distances(landmarks, landmarks, metric) ** 2
        mean = squared.mean(0)
        values, vectors = np.linalg.eigh((mean + mean[:, None] - mean.mean() - squared) / 2)
        real = int((values > 1e-12 * np.abs(values).max()).sum())
        size = available_components(self, self.size, real, look)
        leading = with_fixed_signs(vectors[:, ::-1][:, :size])
        axes = (leading - leading.mean(0)) / (-2 * np.sqrt(values[::-1][:size]))
        return MDSTerm(self.variables, metric, landmarks, mean, axes)


@storable("mds")
@dataclass(frozen=True, eq=False)
class MDSTerm(JointTerm):
    """(d²(x) − mean_squared) · axes, with ``axes`` of shape (landmarks, size)."""

    inputs: tuple[Variable, ...]
    metric_name: str
    landmarks: Floats
    mean_squared: Floats
    axes: Floats
    keyword = "mds"

    def __post_init__(self) -> None:
        if self.metric_name not in _METRICS:
            raise ValueError(f"unknown metric {self.metric_name!r}")

    @property
    def size(self) -> int:
        return self.axes.shape[1]

    def evaluate(self, batch: Batch) -> Floats:
        points, scores = self.points(batch), np.empty((batch.length, self.size))
        for rows in blocks(batch.length, 512):
            squared = _distances(points[rows], self.landmarks, self.metric_name) ** 2
            scores[rows] = (squared - self.mean_squared) @ self.axes
        return scores

    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        points, slopes = self.points(batch), np.empty((batch.length, self.size))
        for rows in blocks(batch.length, 512):
            slopes[rows] = (
                self._squared_slopes(points[rows], self.inputs.index(variable)) @ self.axes
            )
        return slopes

    def _squared_slopes(self, points: Floats, axis: int) -> Floats:
        """∂d²/∂x along one input."""
        gaps = points[:, axis, None] - self.landmarks[:, axis]
        distances = _distances(points, self.landmarks, self.metric_name)
        if self.metric_name == "cosine":
            norms = np.linalg.norm(points, axis=1, keepdims=True)
            theirs = self.landmarks[:, axis] / np.linalg.norm(self.landmarks, axis=1)
            return (
                2 * distances * ((1 - distances) * points[:, axis, None] / norms - theirs) / norms
            )
        if self.metric_name == "cityblock":
            return 2 * distances * np.sign(gaps)
        return 2 * gaps * (self.metric_name == "euclidean" or np.abs(gaps) == distances)

    def breakpoints(self, variable: Variable, ends: Batch) -> Floats:
        axis = self.inputs.index(variable)
        point = np.delete(self.points(ends)[0], axis)
        own, others = self.landmarks[:, axis], np.delete(self.landmarks, axis, axis=1)
        reach = np.abs(others - point).max(1, initial=0)
        return {
            "euclidean": np.zeros(0),
            "cityblock": own,
            "chebyshev": np.r_[own - reach, own + reach],
            "cosine": np.linalg.norm(point) * DOUBLINGS,
        }[self.metric_name]

    def written(self, out: Writer) -> WeightedSum:
        if self.metric_name == "euclidean":
            # The axes sum to zero over the landmarks, so ‖x‖² drops out and the scores are linear.
            mean = self.landmarks.mean(0)
            centred = self.landmarks - mean
            linear = out.affine(self.inputs, mean, -2 * centred.T @ self.axes)
            at_mean = ((centred**2).sum(1) - self.mean_squared) @ self.axes
            return lambda w: linear(w) + w.times(at_mean[None])(0)
        distance = self._written_distance(out)

        def share(w: Weights, j: Index) -> Code:
            return w(j) * (out.call("square", distance(j)) - out.pick(self.mean_squared, j))

        return lambda w: out.total(len(self.landmarks), partial(share, w.times(self.axes)))

    def _written_distance(self, out: Writer) -> Callable[[Index], Code]:
        if self.metric_name == "cosine":
            point = [out.variable(variable) for variable in self.inputs]
            norm = out.let(out.call("sqrt", out.add([out.call("square", x) for x in point])))
            units = self.landmarks.T / np.linalg.norm(self.landmarks, axis=1)
            axes = list(zip(point, units, strict=True))
            return lambda j: out.add([x * out.pick(unit, j) for x, unit in axes]) / norm - 1
        gaps = out.gaps(self.inputs, self.landmarks)
        if self.metric_name == "cityblock":
            return lambda j: out.add([out.call("abs", gap) for gap in gaps(j)])
        return lambda j: reduce(partial(out.call, "max"), [out.call("abs", gap) for gap in gaps(j)])

    def metric(self) -> Floats:
        spreads = 0.5 / np.linalg.norm(self.axes, axis=0) / np.sqrt(len(self.landmarks))
        return np.diag(np.r_[1, spreads])

    def rounding(self, ranges: Ranges) -> Floats:
        return np.zeros(self.size)


def _distances(points: Floats, landmarks: Floats, metric: str) -> Floats:
    from scipy.spatial.distance import cdist

    if metric == "cosine" and not points.any(axis=1).all():
        raise BasisfitError("mds: a row of zeros has no cosine distance; use another metric")
    return cdist(points, landmarks, metric)
