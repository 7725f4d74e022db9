"""A forecast with its band, after the last stretch of what was fitted."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from basisfit._types import Floats
from basisfit.io.batch import Kind
from basisfit.model import prediction
from basisfit.model.predictive import Predictive
from basisfit.model.table import as_array
from basisfit.report.plots import marks
from basisfit.report.plots.canvas import MOST_PANELS, Drawing, first_outputs
from basisfit.report.plots.curves import Entries
from basisfit.report.plots.quantity import LEVEL, Quantity
from basisfit.report.plots.scene import Input, Scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The past takes three quarters of the axis, or as many steps as show a short forecast's setting.
_PAST, _FEWEST_STEPS = 3, 36
_MOST_POINTS = 8_000  # eight to a pixel


def forecast_drawing(
    scene: Scene, column: str, times: Floats, level: float = LEVEL, original: bool = False
) -> Drawing:
    """A panel for each output. ``times`` are evenly spaced, from a step past the last row."""
    state = scene.state
    low, last = state.digest.ranges[column]
    step = (times[-1] - last) / len(times)
    past = last - step * np.arange(max(_PAST * len(times), _FEWEST_STEPS))[::-1]
    past, thinning = past[past >= low], 1 + len(times) * (1 + _PAST) // _MOST_POINTS
    past, times = past[::-thinning][::-1], times[::-thinning][::-1]
    grid, kind = np.r_[past, times], state.schema.kinds[column]
    found = prediction.predictive_at(state, {column: as_array(grid, kind)})
    axis = Input(column, grid[0], grid[-1], is_date=kind is Kind.DATE)
    outputs, remark = first_outputs(len(state.outputs), MOST_PANELS)
    draw = partial(_forecast, axis, grid, len(past) - 1, found, level, original)
    return Drawing([partial(draw, Quantity.whole(scene, k)) for k in outputs], remark)


def _forecast(
    axis: Input,
    grid: Floats,
    last: int,
    found: Predictive,
    level: float,
    original: bool,
    quantity: Quantity,
    ax: Axes,
) -> None:
    scene, x, entries = quantity.scene, marks.coordinates(axis, grid), Entries()
    curve = quantity.own(found._undone(found.mean) if original else found.mean)
    if scene.sample is not None and quantity.observed is not None and not original:
        positions = axis.positions(scene.sample.rows.batch)
        shown = ~np.isnan(positions)
        marks.dots(ax, marks.coordinates(axis, positions[shown]), quantity.observed[shown])
        marks.caption(ax, scene.sampling)
        entries.append((marks.swatch(), "data"))
    width = float(np.clip(400 / len(grid), 0.6, 1.4))
    for part, colour, name in [
        (slice(last + 1), marks.CURVE, "fit"),
        (slice(last, None), marks.ACCENT, "forecast"),
    ]:
        entries.append((ax.plot(x[part], curve[part], color=colour, linewidth=width)[0], name))
    if not scene.state.why_no_intervals:
        lower, upper = (quantity.own(e)[last:] for e in found.interval(level, original=original))
        band = ax.fill_between(x[last:], lower, upper, color=marks.ACCENT, alpha=0.2, linewidth=0)
        entries.append((band, f"{100 * level:g}% of new rows"))
    marks.scale(ax, axis)
    names = found._original.columns if original and found._original else scene.state.outputs
    marks.label(ax, axis.name, names[quantity.output])
    marks.legend(ax, entries)
