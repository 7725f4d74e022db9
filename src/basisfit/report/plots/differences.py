"""What ``by=`` is fitted to find: how far the levels' curves differ, or how a slope varies."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from basisfit._errors import BasisfitError
from basisfit.analysis.calculus.difference import moments_between, student
from basisfit.analysis.calculus.parts import require_one_curve
from basisfit.bases.term import Term
from basisfit.report.plots import marks
from basisfit.report.plots.canvas import MOST_PANELS, Drawing, Panel, first_outputs
from basisfit.report.plots.curves import MOST_GROUPS, Entries, curve_with_bands
from basisfit.report.plots.quantity import LEVEL, Quantity
from basisfit.report.plots.scene import Input, Scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Of a number's range: short beside any bend, and long enough to leave a slope twelve digits.
_STEP = 1e-4


def difference_drawing(scene: Scene) -> Drawing:
    """Each level's curve less the first's, wherever a term crosses a number with a category."""
    require_one_curve(scene.state, "subtract from itself")
    terms = [term for term in scene.state.design.shown if _axes(scene, term)]
    if not terms:
        raise BasisfitError(
            "the difference plot needs a curve for each level, as from spline(x, by=g) or x * g; "
            "use kind='terms', or fit.difference for numbers"
        )
    outputs, remark = first_outputs(len(scene.state.outputs), max(MOST_PANELS // len(terms), 1))
    panels = [panel for k in outputs for term in terms for panel in by_panels(scene, k, term)]
    return Drawing(panels[:MOST_PANELS], remark)


def by_panels(scene: Scene, output: int, term: Term) -> list[Panel]:
    """The term's panel of differences, if it has one."""
    return [partial(_differences, scene, output, *axes) for axes in _axes(scene, term)]


def _axes(scene: Scene, term: Term) -> list[tuple[Input, Input]]:
    """The number along which the curves run, and what they are by; or nothing."""
    inputs = scene.inputs_of(term)
    if len(inputs) != 2 or term.is_random:
        return []
    axis, by = sorted(inputs, key=lambda one: bool(one.levels))
    is_slope = term.by is not None and not (term.by.is_computed or by.levels)
    return [(axis, by)] * (not axis.levels and (is_slope or len(by.levels) > 1))


def _differences(scene: Scene, output: int, axis: Input, by: Input, ax: Axes) -> None:
    state, grid = scene.state, axis.grid(scene.points(axis))
    names = by.levels[1:MOST_GROUPS] or (f"slope in {by.name}",)
    quantity = replace(Quantity.whole(scene, output), observed=None, is_term=True)
    # A category steps from its first level to each other, and a number a little from its median.
    start, step = (0, 1) if by.levels else (scene.typical[by.name], _STEP * (by.high - by.low))
    base, *others = (
        scene.batch({axis.name: grid, by.name: np.full(len(grid), start + step * float(count))})
        for count in range(len(names) + 1)
    )
    entries: Entries = []
    for name, batch, colour in zip(names, others, marks.COLOURS[bool(by.levels) :], strict=False):
        moments = moments_between(state, batch, base)
        moments = moments._replace(outside=moments.outside & (not axis.folded))
        found = student(state, moments, "{}", step)
        drawn = curve_with_bands(ax, quantity, marks.coordinates(axis, grid), found, colour, True)
        entries.append((drawn[0][0], f"{name} − {by.levels[0]}" if by.levels else name))
    if not state.why_no_intervals:
        entries.append((drawn[-1][0], f"{LEVEL:.0%} at each point"))
    if len(by.levels) > MOST_GROUPS:
        marks.caption(ax, f"the first {MOST_GROUPS} of {len(by.levels):,} levels")
    ax.axhline(0, color=marks.ROWS, linewidth=0.8, zorder=2)
    marks.scale(ax, axis)
    what = f"difference in {quantity.name}" if by.levels else f"{quantity.name} per {by.name}"
    marks.label(ax, marks.axis_name(axis), what)
    marks.legend(ax, entries, by.name * bool(by.levels))
