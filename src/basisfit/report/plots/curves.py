"""A quantity along one input: a curve with its bands, or a point for each level."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from basisfit._types import Floats
from basisfit.model.predictive import Predictive
from basisfit.report.plots import marks
from basisfit.report.plots.marks import COLOURS, CURVE, ROWS
from basisfit.report.plots.quantity import Quantity
from basisfit.report.plots.scene import Input

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_GROUPS = len(COLOURS)
_LEVEL_WIDTH = 0.7  # of the distance between levels, which leaves a clear gap

Entries = list[tuple[Any, str]]


def along(quantity: Quantity, axis: Input, groups: Input | None, ax: Axes) -> None:
    """Draw the quantity along an axis, in a colour for each of the first levels of ``groups``."""
    scene, names = quantity.scene, groups.levels[:MOST_GROUPS] if groups else ("",)
    entries: Entries = []
    in_view = []
    for group, name in enumerate(names):
        grid = scene.outline(axis, {groups.name: group} if groups else {})
        held = {groups.name: np.full(len(grid), group)} if groups else {}
        found = quantity.at(scene.batch({axis.name: axis.origin + grid, **held}))
        if axis.folded:  # the rows cover every phase, wherever the period drawn happens to lie
            found = replace(found, extrapolated=np.zeros(len(grid), dtype=bool))
        room = _LEVEL_WIDTH / len(names) if axis.levels else 0
        offset = (group - (len(names) - 1) / 2) * room
        colour = COLOURS[group]
        if axis.levels:
            drawn = _levels(ax, quantity, grid + offset, found, colour)
        else:
            x = marks.coordinates(axis, grid)
            drawn = curve_with_bands(ax, quantity, x, found, colour, bool(groups))
        # The first group's bands explain those of all.
        entries.insert(group, (drawn[0][0], name) if groups else drawn[0])
        entries += drawn[1:] * (group == 0)
        if quantity.observed is None or scene.sample is None:
            in_view.append(quantity.own(found.mean))
            continue
        batch = scene.sample.rows.batch
        own = groups.positions(batch) == group if groups else slice(None)
        positions, values = axis.positions(batch)[own], quantity.observed[own]
        positions = positions + offset + room * 0.7 * _jitter(len(values))
        x = marks.coordinates(axis, positions)
        stated = scene.state.noise.error_bars(scene.sample.rows, axis.name)
        across, upward = (None if u is None else u[own] for u in stated)
        marks.error_bars(ax, axis, positions, values, across, upward, colour if groups else ROWS)
        marks.dots(ax, x, values, colour if groups else ROWS, crowd=batch.length)
        in_view.append(values)
    if quantity.observed is not None:
        marks.caption(ax, scene.sampling)
        if not groups:
            entries.insert(0, (marks.swatch(), quantity.rows_name))
    if groups and len(groups.levels) > len(names):
        marks.caption(ax, f"the first {len(names)} of {len(groups.levels):,} levels")
    if quantity.observed is not None and len(seen := np.concatenate(in_view)):
        marks.keep_in_view(ax, seen)
    marks.scale(ax, axis)
    marks.label(ax, marks.axis_name(axis), quantity.name)
    marks.legend(ax, entries, groups.name if groups else "")


def against_fitted(quantity: Quantity, ax: Axes) -> None:
    """For a function of too many inputs to draw: each row's value against the function's."""
    assert quantity.observed is not None
    fitted = quantity.fitted()
    marks.dots(ax, fitted, quantity.observed)
    ends = [fitted.min(), fitted.max()]
    (line,) = ax.plot(ends, ends, color=CURVE, linewidth=1.8, zorder=3)
    marks.label(ax, quantity.name, f"{quantity.name} + residual")
    marks.legend(ax, [(marks.swatch(), quantity.rows_name), (line, "no residual")])
    marks.caption(ax, quantity.scene.sampling)


def constant(quantity: Quantity, ax: Axes) -> None:
    """A model of no input: its one value across the rows."""
    scene, x = quantity.scene, np.array([0.0, quantity.scene.state.summary.count])
    found = quantity.at(scene.batch({"": x}))
    entries = curve_with_bands(ax, quantity, x, found, CURVE, False)
    if quantity.observed is not None:
        marks.dots(ax, np.linspace(0, x[1], len(quantity.observed)), quantity.observed)
        marks.caption(ax, scene.sampling)
        entries.insert(0, (marks.swatch(), quantity.rows_name))
    ax.set_xticks([])
    marks.label(ax, "rows, in order", quantity.name)
    marks.legend(ax, entries)


def curve_with_bands(
    ax: Axes, quantity: Quantity, x: Any, found: Predictive, colour: str, shared: bool
) -> Entries:
    """Draw a line, dashed where it is extrapolated. ``shared`` axes get fainter bands."""
    mean, entries = quantity.own(found.mean), Entries()
    # The ends of the grid are the ends of the data, give or take rounding.
    outside = np.pad(found.extrapolated[1:-1], 1, "edge") if len(x) > 2 else np.zeros(2, bool)
    style: dict[str, Any] = {"color": colour, "linewidth": 1.8 if len(x) < 1000 else 1, "zorder": 3}
    (line,) = ax.plot(x, np.where(outside, np.nan, mean), **style)
    entries.append((line, quantity.curve_name))
    if outside.any():
        joined = np.convolve(outside, np.ones(3), "same") > 0
        (line,) = ax.plot(x, np.where(joined, mean, np.nan), linestyle="--", **style)
        entries.append((line, "extrapolated"))
    for band in reversed(quantity.bands(found)):
        alpha = (0.07 if shared else 0.13) if band.is_noise else 0.3
        area = ax.fill_between(
            x, band.lower, band.upper, color=colour, alpha=alpha, linewidth=0, zorder=1
        )
        entries.append((area, band.name))
    return entries


def _levels(ax: Axes, quantity: Quantity, x: Floats, found: Predictive, colour: str) -> Entries:
    width = float(np.clip(60 / len(x), 1, 7))
    style: dict[str, Any] = {"color": colour, "markeredgecolor": "white", "zorder": 4}
    (points,) = ax.plot(x, quantity.own(found.mean), "D", markersize=max(width, 4), **style)
    entries: Entries = [(points, quantity.curve_name)]
    for band in reversed(quantity.bands(found)):
        look = (2 * width, 0.18, 1) if band.is_noise else (max(width / 2.5, 1), 1, 3)
        bars = ax.vlines(x, band.lower, band.upper, colour)
        bars.set(linewidth=look[0], alpha=look[1], zorder=look[2])
        entries.append((bars, band.name))
    return entries


def _jitter(count: int) -> Floats:
    """Offsets within ±½ that spread evenly, and are the same each time."""
    return (np.arange(count) * (5**0.5 - 1) / 2 + 0.5) % 1 - 0.5
