"""The "fit" and "terms" plots: which picture suits which inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from basisfit._errors import BasisfitError
from basisfit.analysis.inference.shares import spreads
from basisfit.model.readable import readable
from basisfit.report.plots import curves, marks, mixture, surface
from basisfit.report.plots.canvas import MOST_PANELS, Drawing, Panel, first_outputs
from basisfit.report.plots.differences import by_panels
from basisfit.report.plots.groups import random_effects
from basisfit.report.plots.quantity import Quantity
from basisfit.report.plots.scene import Input, Scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def fit_drawing(scene: Scene) -> Drawing:
    """Each output over all its inputs where one picture can hold them, and else the terms."""
    if not scene.state.noise.has_one_curve and scene.inputs:
        return _mixture_drawing(scene)
    if not shows_whole(scene):
        return terms_drawing(scene)
    outputs, remark = first_outputs(len(scene.state.outputs), MOST_PANELS)
    panels = [_panel(Quantity.whole(scene, k), scene.whole_inputs()) for k in outputs]
    if groups := scene.state.design.optional_columns:
        caption = f"the population, and new rows of a new {marks.plain(' and '.join(groups), 30)}"
        panels = [partial(_captioned, caption, panel) for panel in panels]
    return Drawing(panels + _by_panels(scene, outputs), remark)


def shows_whole(scene: Scene) -> bool:
    """Whether the "fit" plot is of the whole model rather than of its terms."""
    inputs = scene.fixed_inputs
    if len(inputs) != 2:
        return len(inputs) == 1 or not scene.inputs
    if any(0 < len(axis.levels) <= curves.MOST_GROUPS for axis in inputs):
        return True
    return any(
        len(scene.inputs_of(term)) == 2 and not term.is_random for term in scene.state.design.shown
    )


def terms_drawing(scene: Scene, differences: bool = True) -> Drawing:
    """A panel for each term of each output; of many terms, those that move the fit most."""
    if readable(scene.state) is not scene.state:
        drawing = terms_drawing(replace(scene, state=readable(scene.state)), differences)
        remark = ", ".join(filter(None, [drawing.remark, "as fitted without the Gaussian block"]))
        return replace(drawing, remark=remark if drawing.remark else f"the terms {remark}")
    terms = scene.state.design.shown
    if not scene.state.noise.has_one_curve:
        raise BasisfitError(
            "this model has several curves, so it has no terms plot; use kind='fit'"
        )
    if not terms:
        raise BasisfitError("this model has no term besides the intercept; use kind='fit'")
    outputs, remark = first_outputs(len(scene.state.outputs), max(MOST_PANELS // len(terms), 1))
    if len(terms) > MOST_PANELS:
        remark = ", ".join(
            filter(None, [f"the {MOST_PANELS} largest of {len(terms):,} terms", remark])
        )
    panels = [
        panel
        for output in outputs
        for place in largest_terms(scene, output)
        for panel in _term_panels(scene, output, place)
    ]
    return Drawing(panels + _by_panels(scene, outputs) * differences, remark)


def _term_panels(scene: Scene, output: int, place: int) -> list[Panel]:
    term = scene.state.design.shown[place]
    if term.is_random:
        return [partial(random_effects, scene, output, place)]
    inputs = scene.inputs_of(term)
    if len(term.seasons) < 2 or term.variables[0].is_computed:
        return [_panel(Quantity.term(scene, output, place), inputs)]
    return [
        _panel(Quantity.term(scene, output, place, own), [inputs[0].folded_into(period)])
        for period, own in term.seasons.items()
    ]


def _by_panels(scene: Scene, outputs: range) -> list[Panel]:
    terms = [term for term in scene.state.design.shown if term.by]
    return [panel for k in outputs for term in terms for panel in by_panels(scene, k, term)][
        :MOST_PANELS
    ]


def largest_terms(scene: Scene, output: int) -> list[int]:
    """The positions of as many terms as there is room for, by their spread over the rows."""
    ranked = np.argsort(-spreads(scene.state, output), kind="stable")[:MOST_PANELS].tolist()
    return ranked if scene.state.design.is_tabular else sorted(ranked)


def _panel(quantity: Quantity, inputs: Sequence[Input]) -> Panel:
    # Numbers first, then categories from the most levels to the fewest.
    ordered = sorted(inputs, key=lambda axis: -(len(axis.levels) or np.inf))
    match ordered:
        case []:
            return partial(curves.constant, quantity)
        case [axis]:
            return partial(curves.along, quantity, axis, None)
        case [axis, groups] if groups.levels:
            return partial(curves.along, quantity, axis, groups)
        case [across, up]:
            return partial(surface.contours, quantity, across, up)
    if quantity.observed is not None:
        return partial(curves.against_fitted, quantity)
    return partial(_captioned, marks.HELD, partial(curves.along, quantity, ordered[0], None))


def _mixture_drawing(scene: Scene) -> Drawing:
    quantity, inputs = Quantity.whole(scene, 0), list(scene.inputs.values())
    if len(inputs) == 1:
        return Drawing([partial(mixture.branches, quantity, inputs[0])])
    # The rows lie at other values of the other inputs, so they do not belong on a section.
    quantity = replace(quantity, observed=None)
    panels = [
        partial(_captioned, marks.HELD, partial(mixture.branches, quantity, axis))
        for axis in inputs
    ]
    remark = f"the first {MOST_PANELS} of {len(inputs):,} inputs" * (len(inputs) > MOST_PANELS)
    return Drawing(panels[:MOST_PANELS], remark)


def _captioned(caption: str, panel: Panel, ax: Axes) -> None:
    panel(ax)
    marks.caption(ax, caption)
