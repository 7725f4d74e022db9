"""The noise as neighbouring rows show it, which needs no fitted curve."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from basisfit._types import Floats
from basisfit.analysis.checks.axes import Axis, Role, with_role
from basisfit.analysis.checks.residuals import Residuals
from basisfit.analysis.checks.span import typical

_STENCIL = 5  # the points of a fourth difference
_MINOR = 0.25  # noise of this sd is a sixteenth of the residuals' variance


def less_neighbours(axis: Axis, values: Floats) -> Floats:
    """Each value less the median of the two on either side of it along the axis."""
    windows = sliding_window_view(np.pad(values[axis.order], 2, mode="reflect"), 5)
    local = np.empty(len(values))
    local[axis.order] = windows[:, 2] - np.median(windows[:, [0, 1, 3, 4]], axis=1)
    return local


def noiseless_along(axes: list[Axis], residuals: Residuals) -> Axis | None:
    """The only numeric input, if noise is a minor part of the residuals along it."""
    numbers = with_role(axes, Role.NUMBER)
    if len(numbers) != 1 or numbers[0].distinct < len(residuals.values):
        return None
    return numbers[0] if scatter(numbers[0], residuals) < _MINOR else None


def scatter(axis: Axis, residuals: Residuals) -> float:
    """The noise's standard deviation, from fourth divided differences, which ignore a cubic."""

    def windows(values: Floats) -> Floats:
        return sliding_window_view(values[axis.order], _STENCIL).T

    places, roots = windows(axis.centred), residuals.root_weights
    gaps = places[:, None] - places + np.eye(_STENCIL)[..., None]
    stencils = 1 / (np.where(gaps == 0, 1e-17, gaps).prod(1) * windows(roots / roots.max()))
    stencils /= np.linalg.norm(stencils, axis=0)
    return min(
        typical((stencils * windows(t)).sum(0)) for t in (residuals.targets, residuals.values)
    )
