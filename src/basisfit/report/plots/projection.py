"""The "projection" plot: t, its projection on the span of the basis, and the residual."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from basisfit._types import Floats
from basisfit.analysis.geometry import geometry
from basisfit.report.plots import marks
from basisfit.report.plots.canvas import MOST_PANELS, Drawing, first_outputs
from basisfit.report.plots.marks import ACCENT, COLOURS, CURVE, ROWS
from basisfit.report.plots.scene import Scene
from basisfit.rows.dataset import Dataset
from basisfit.rows.rows import Chunk

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Where a unit step into the page lands on it.
_DEPTH = np.array([0.35, 0.3])


def projection_drawing(scene: Scene) -> Drawing:
    """For each output, the plane through t and its projection, to scale."""
    state, rows = scene.state, scene.require_sample("projection").rows
    chunk = Chunk(rows, len(rows), ranges=state.digest.ranges)
    projection = geometry(state, Dataset([chunk])).projection.reshape(rows.targets.shape)
    vectors = np.array([rows.targets, projection, state.mean(rows.batch)])
    precisions = np.ones(len(rows)) if rows.precisions is None else rows.precisions
    # The mean lies in the span, and is often so long that it would hide the angle.
    centred = state.design.layout.spans_constant and state.design.size > 0
    if centred:
        vectors = vectors - np.average(rows.targets, axis=0, weights=precisions)
    vectors = vectors * np.sqrt(precisions)[:, None]
    outputs, remark = first_outputs(len(scene.state.outputs), MOST_PANELS)
    names = [marks.plain(scene.state.outputs[k], 16) + " − mean" * centred for k in outputs]
    return Drawing([partial(_triangle, scene, names[k], vectors[..., k]) for k in outputs], remark)


def _triangle(scene: Scene, name: str, vectors: Floats, ax: Axes) -> None:
    target, projection, fitted = vectors
    length, across, up = map(float, map(np.linalg.norm, (target, projection, target - projection)))
    unit = length or 1.0
    foot, tip = np.array([across, 0]) / unit, np.array([across, up]) / unit
    corners = [(-0.1, 0) - _DEPTH / 2, (1.1, 0) - _DEPTH / 2, (1.1, 0) + _DEPTH / 2]
    corners.append((-0.1, 0) + _DEPTH / 2)
    (span,) = ax.fill(*np.transpose(corners), color=CURVE, alpha=0.12, linewidth=0)
    (drop,) = ax.plot(*np.transpose([foot, tip]), color=ACCENT, linewidth=2, linestyle="--")
    side = min(0.05, foot[0] / 3, tip[1] / 3)
    ax.plot(foot[0] - [side, side, 0], [0, side, side], color=ROWS, linewidth=0.8)
    entries = [
        (_arrow(ax, tip, ROWS), f"{name}: {length:.4g}"),
        (_arrow(ax, foot, CURVE), f"projection: {across:.4g}"),
        (drop, f"residual: {up:.4g}"),
    ]
    # A penalised fit lies in the span too, but away from the foot of the perpendicular.
    if unit / 100 < np.linalg.norm(fitted - projection) < unit and scene.state.noise.has_one_curve:
        direction = projection / (across or 1)
        aside = np.linalg.norm(fitted - (fitted @ direction) * direction)
        end = ((fitted @ direction, 0) - aside * _DEPTH) / unit
        entries.append((_arrow(ax, end, COLOURS[2]), "this fit"))
    entries.append((span, "span of the basis"))
    angle = np.degrees(np.arctan2(up, across))
    marks.caption(ax, f"angle {angle:.3g}°; lengths to scale")
    marks.caption(ax, scene.sampling)
    ax.set(xlim=(-0.35, 1.35), ylim=(-0.2, max(tip[1] + 0.1, 0.85)), aspect="equal")
    ax.set_axis_off()
    marks.legend(ax, entries)


def _arrow(ax: Axes, end: Floats, colour: str) -> Any:
    head = {"arrowstyle": "-|>", "color": colour, "shrinkA": 0, "shrinkB": 0, "mutation_scale": 16}
    ax.annotate("", (end[0], end[1]), (0, 0), arrowprops=head)
    return ax.plot([0, end[0]], [0, end[1]], color=colour, linewidth=1.8, solid_capstyle="butt")[0]
