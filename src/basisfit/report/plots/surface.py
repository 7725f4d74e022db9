"""A quantity over two inputs, as filled contours."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from basisfit._types import Floats
from basisfit.io.batch import Batch
from basisfit.report.plots import marks
from basisfit.report.plots.quantity import Quantity
from basisfit.report.plots.scene import Input, Scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SIDE = 64  # contours look smooth, from only 4,096 predictions
_MOST_COLOURED_ROWS = 1_000  # more dots would hide the surface


def mesh(scene: Scene, across: Input, up: Input) -> Batch:
    """A square grid of rows, with ``across`` changing fastest."""
    x, y = np.meshgrid(across.grid(SIDE), up.grid(SIDE))
    return scene.batch({across.name: x.ravel(), up.name: y.ravel()})


def contours(quantity: Quantity, across: Input, up: Input, ax: Axes) -> None:
    """Draw the surface. Rows share its colours, so that one which fits badly stands out."""
    from matplotlib.colors import Normalize
    from matplotlib.ticker import MaxNLocator

    scene = quantity.scene
    heights = quantity.own(quantity.at(mesh(scene, across, up)).mean).reshape(SIDE, SIDE)
    # Corners without rows can run far off, and would take all the colours.
    spanned = heights if quantity.observed is None else quantity.fitted()
    locator = MaxNLocator(12)
    levels = np.asarray(locator.tick_values(*locator.nonsingular(spanned.min(), spanned.max())))
    below, above = heights.min() < levels[0], heights.max() > levels[-1]
    extend = ("neither", "max", "min", "both")[2 * int(below) + int(above)]
    colours: dict[str, Any] = {"cmap": "viridis", "norm": Normalize(levels[0], levels[-1])}
    x, y = (marks.coordinates(axis, axis.grid(SIDE)) for axis in (across, up))
    filled = ax.contourf(x, y, heights, levels, extend=extend, **colours)
    bar = ax.figure.colorbar(filled, ax=ax)
    bar.set_label(marks.plain(quantity.name), **marks.PLAIN)
    if quantity.observed is not None and scene.sample is not None:
        batch = scene.sample.rows.batch
        if (outside := _outside_rows(batch, across, up)).max() > 1:
            ax.contourf(x, y, outside, [1, np.inf], colors="white", alpha=0.6)
            marks.caption(ax, "pale where there are no rows")
        x, y = (marks.coordinates(axis, axis.positions(batch)) for axis in (across, up))
        if batch.length > _MOST_COLOURED_ROWS:
            marks.dots(ax, x, y, "white")
        else:
            outline: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.4, "alpha": 1}
            marks.dots(ax, x, y, quantity.observed, **outline, **colours)
        marks.caption(ax, scene.sampling)
    marks.scale(ax, across)
    marks.scale(ax, up, vertical=True)
    marks.label(ax, marks.axis_name(across), marks.axis_name(up))


def _outside_rows(batch: Batch, across: Input, up: Input) -> Floats:
    """How many cells each point of the mesh lies outside the rows' convex hull."""
    from scipy.spatial import ConvexHull

    cells = np.arange(SIDE)
    rows = np.column_stack(
        [np.interp(a.positions(batch), a.grid(SIDE), cells) for a in (across, up)]
    )
    rows = rows[~np.isnan(rows).any(1)]
    if not len(rows):
        return np.zeros((SIDE, SIDE))
    # Each row as a small triangle, so that even rows on a line have a hull.
    corners = np.concatenate([rows + corner for corner in [(0, 0), (0.1, 0), (0, 0.1)]])
    sides = ConvexHull(corners).equations
    return (np.dstack([*np.meshgrid(cells, cells), np.ones((SIDE, SIDE))]) @ sides.T).max(2)
