"""A mixture along one input: its density and its branches, never the mean between them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from basisfit.report.plots import marks
from basisfit.report.plots.marks import ACCENT, CURVE
from basisfit.report.plots.quantity import Quantity
from basisfit.report.plots.scene import Input

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLUMNS, _HEIGHTS = 300, 240  # cells of about three pixels in a plot's image
# A branch is not drawn where fewer rows than this follow it: nothing holds it there.
_LEAST_SHARE = 0.03


def branches(quantity: Quantity, axis: Input, ax: Axes) -> None:
    """Shade p(t | x), and draw each branch as thick as its share of the rows."""
    from matplotlib.colors import LinearSegmentedColormap
    from matplotlib.patches import Patch

    scene, grid = quantity.scene, axis.grid(_COLUMNS)
    found = quantity.at(scene.batch({axis.name: grid}))
    means, shares, sds = scene.state.noise.branches(found)
    present = shares >= _LEAST_SHARE
    reach = np.r_[(means - 3 * sds)[present], (means + 3 * sds)[present]]
    if quantity.observed is not None:
        reach = np.r_[reach, quantity.observed]
    heights = np.linspace(reach.min(), reach.max(), _HEIGHTS)
    density = np.exp([found.logpdf(height) for height in heights])
    x = marks.coordinates(axis, grid)
    shades = LinearSegmentedColormap.from_list("density", [(CURVE, 0), (CURVE, 0.55)])
    ax.pcolormesh(x, heights, np.sqrt(density), cmap=shades, vmin=0, rasterized=True, zorder=1)
    for mean, share, there in zip(means.T, shares.T, present.T, strict=True):
        if axis.levels:
            ax.scatter(x[there], mean[there], 60 * share[there], ACCENT, marker="D", zorder=3)
        else:
            _tapered(ax, x, np.where(there, mean, np.nan), 0.6 + 2.4 * share)
    entries: list[tuple[Any, str]] = [
        (ax.plot([], [], color=ACCENT, linewidth=2)[0], "branches, by share"),
        (Patch(color=CURVE, alpha=0.4, linewidth=0), "density"),
    ]
    if quantity.observed is not None and scene.sample is not None:
        positions = axis.positions(scene.sample.rows.batch)
        marks.dots(ax, marks.coordinates(axis, positions), quantity.observed)
        marks.caption(ax, scene.sampling)
        entries.insert(0, (marks.swatch(), quantity.rows_name))
    marks.scale(ax, axis)
    marks.label(ax, marks.axis_name(axis), quantity.name)
    marks.legend(ax, entries)


def _tapered(ax: Axes, x: Any, y: np.ndarray, widths: np.ndarray) -> None:
    from matplotlib.collections import LineCollection

    points = np.column_stack([ax.convert_xunits(x), y])
    pieces = np.stack([points[:-1], points[1:]], axis=1)
    whole = np.isfinite(pieces).all((1, 2))
    lines = LineCollection(list(pieces[whole]), linewidths=widths[1:][whole], colors=ACCENT)
    lines.set(capstyle="round", zorder=3)
    ax.add_collection(lines, autolim=False)
