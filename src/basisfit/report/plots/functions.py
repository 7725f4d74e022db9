"""The "basis" plot: the functions φ whose weights are reported."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from basisfit._errors import BasisfitError
from basisfit._types import Floats, Integers
from basisfit.bases.design import Design
from basisfit.bases.term import Term
from basisfit.report.plots import marks, surface
from basisfit.report.plots.canvas import MOST_PANELS, Drawing
from basisfit.report.plots.marks import COLOURS
from basisfit.report.plots.scene import Input, Scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_FUNCTIONS = 100  # more lines than this merge into a blot
_MOST_NAMED = 6  # a longer legend hides the curves
# Functions whose heights differ by more than this cannot be seen on one scale.
_UNLIKE = 30


def basis_drawing(scene: Scene) -> Drawing:
    """A panel for each term."""
    count = len(scene.state.design.shown)
    if not count:
        raise BasisfitError("this model's only basis function is the constant; use kind='fit'")
    remark = f"the first {MOST_PANELS} of {count:,} terms" * (count > MOST_PANELS)
    return Drawing([partial(_term, scene, k) for k in range(min(count, MOST_PANELS))], remark)


def _term(scene: Scene, position: int, ax: Axes) -> None:
    design = scene.state.design
    term, name = design.terms[position], design.labels[position]
    inputs = sorted(scene.inputs_of(term), key=lambda axis: bool(axis.levels))
    shown = _spread(np.arange(term.size))
    if len(shown) < term.size and not term.is_wide:
        marks.caption(ax, f"{len(shown)} of {term.size:,} functions")
    if len(inputs) == 2 and not inputs[1].levels:
        marks.caption(ax, f"{marks.plain(name, 30)}, at 80% of each peak")
        _outlines(ax, scene, term, shown, inputs[0], inputs[1])
        return
    axis = inputs[0]
    grid = axis.grid(scene.points(axis))
    grid = grid[:_MOST_FUNCTIONS] if axis.levels and term.is_wide else grid
    # The basis has no population, so a group is held at a level as any category is.
    held = {other.name: np.full(len(grid), scene.typical[other.name]) for other in inputs[1:]}
    batch = scene.batch({axis.name: grid, **held})
    if term.is_wide:
        matrix = csr_array(Design((term,)).functionals(batch, np.zeros(term.size)))[:, 1:]
        values = matrix[:, _spread(np.unique(matrix.nonzero()[1]))].toarray()
        marks.caption(ax, f"{values.shape[1]} of {term.size:,} functions")
    else:
        values = term.evaluate_user(batch)[:, shown]
    heights = _heights(values)
    if len(heights) and heights.max() > _UNLIKE * heights.min() and not term.is_penalised:
        values = values / heights
        marks.caption(ax, "each scaled to a height of 1")
    style = {"drawstyle": "steps-mid", "marker": "o"} if axis.levels else {}
    x = marks.coordinates(axis, grid)
    lines = [
        ax.plot(x, function, color=COLOURS[k % len(COLOURS)], linewidth=1.4, **style)[0]  # type: ignore[arg-type]
        for k, function in enumerate(values.T)
    ]
    if len(inputs) > 1:
        marks.caption(ax, marks.HELD)
    marks.scale(ax, axis.first_levels(len(grid)))
    marks.label(ax, marks.axis_name(axis), f"functions of {name}")
    if term.size <= _MOST_NAMED and not term.is_penalised:
        marks.legend(ax, list(zip(lines, term.names, strict=True)))


def _spread(functions: Integers) -> Integers:
    """As many as can be shown, evenly through them."""
    places = np.linspace(0, len(functions) - 1, min(len(functions), _MOST_FUNCTIONS))
    return functions[np.unique(places.astype(int))]


def _outlines(
    ax: Axes, scene: Scene, term: Term, shown: np.ndarray, across: Input, up: Input
) -> None:
    values = term.evaluate_user(surface.mesh(scene, across, up))[:, shown]
    x, y = (marks.coordinates(axis, axis.grid(surface.SIDE)) for axis in (across, up))
    for k, function in enumerate((np.abs(values) / _heights(values)).T):
        if function.min() < 0.8 < function.max():
            square = function.reshape(surface.SIDE, surface.SIDE)
            ax.contour(x, y, square, [0.8], colors=COLOURS[k % len(COLOURS)], linewidths=1.2)
    marks.scale(ax, across)
    marks.scale(ax, up, vertical=True)
    marks.label(ax, marks.axis_name(across), marks.axis_name(up))


def _heights(values: Floats) -> Floats:
    heights = np.abs(values).max(0)
    return np.where(heights > 0, heights, heights.max(initial=0) or 1)
