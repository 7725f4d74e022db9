"""Default centres and widths. None depends on the order of the rows or a column's units."""

import numpy as np

from basisfit._numerics.hashing import scramble
from basisfit._types import Floats

# Ten points for each centre at the largest automatic size, 400.
_CLUSTERED_POINTS = 4_096
# Centres need only cover the rows, which the first few steps achieve; k-means need not converge.
_LLOYD_STEPS = 6


def fill_box(box: Floats, size: int) -> Floats:
    """Points spread evenly over a box: a grid if the size allows, else a Kronecker sequence."""
    dimensions = len(box)
    side = round(size ** (1 / dimensions))
    if side**dimensions == size and size > 1:
        axes = np.meshgrid(*(np.linspace(low, high, side) for low, high in box), indexing="ij")
        return np.column_stack([axis.ravel() for axis in axes])
    ratio = 2.0
    for _ in range(40):  # the root of r^(d+1) = r + 1, which generalises the golden ratio
        ratio = (1 + ratio) ** (1 / (dimensions + 1))
    unit = (0.5 + np.outer(np.arange(size), ratio ** -np.arange(1.0, dimensions + 1))) % 1
    return box[:, 0] + unit * (box[:, 1] - box[:, 0])


def some_of(points: np.ndarray, count: int) -> np.ndarray:
    """At most ``count`` of the points, picked as if at random but always alike."""
    return points[np.sort(np.argsort(scramble(np.arange(len(points)), 0))[:count])]


def cluster_centres(points: Floats, size: int) -> Floats:
    """`k_means` on the standardised points."""
    if len(points) <= size:
        return points
    points = some_of(points, max(_CLUSTERED_POINTS, 2 * size))
    mean, spread = points.mean(0), points.std(0)
    spread[spread == 0] = 1
    return mean + k_means((points - mean) / spread, size) * spread


def k_means(points: Floats, size: int) -> Floats:
    """The centres of up to ``size`` clusters, after a few of Lloyd's steps."""
    points = some_of(points, max(_CLUSTERED_POINTS, 6 * size))
    centres = some_of(points, size)
    for _ in range(_LLOYD_STEPS * (len(points) > size)):
        nearest = (points @ centres.T - (centres**2).sum(1) / 2).argmax(1)
        members = np.bincount(nearest, minlength=size)[:, None]
        sums = np.column_stack([np.bincount(nearest, axis, size) for axis in points.T])
        centres = np.where(members > 0, sums / np.maximum(members, 1), centres)
    return centres


def typical_spacing(centres: Floats, fallback: Floats) -> Floats:
    """The distance between neighbouring centres, in the units of each input."""
    centres = np.unique(centres, axis=0)
    if len(centres) == 1:
        return fallback
    if centres.shape[1] == 1:
        return np.ptp(centres, axis=0) / (len(centres) - 1)
    spread = np.where(np.ptp(centres, axis=0) > 0, centres.std(0), fallback)
    scaled = (centres - centres.mean(0)) / spread
    norms = (scaled**2).sum(1)
    squared = norms[:, None] + norms - 2 * scaled @ scaled.T
    np.fill_diagonal(squared, np.inf)
    return spread * np.sqrt(np.maximum(squared.min(1), 0)).mean()
