"""A random term's levels in order of their effects, each with its interval."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import eye_array

from basisfit.analysis.calculus.parts import Part, distribution
from basisfit.model.statistics import group_deviations
from basisfit.report.plots import marks
from basisfit.report.plots.quantity import LEVEL
from basisfit.report.plots.scene import Input, Scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LEVELS = 200  # two pixels of a panel for each
_MOST_NAMED = 20  # as many as an axis has ticks; every other name of a ranking would say nothing


def random_effects(scene: Scene, output: int, position: int, ax: Axes) -> None:
    """Of many levels, those at evenly spaced ranks."""
    state, part = scene.state, Part.term(scene.state, position)
    term, label = state.design.terms[position], state.design.labels[position]
    order = np.argsort(state.estimate.weights[part.places[1:], output], kind="stable")
    ranks = np.linspace(0, term.size - 1, min(term.size, _MOST_LEVELS)).round().astype(int)
    units = eye_array(1 + term.size, format="csr")[1 + order[ranks]]
    means, leverage, outside = part.moments(units)
    # Few levels leave their population's mean in doubt, which would hide how clearly they differ.
    is_few = 1 < term.size <= _MOST_NAMED
    if is_few:
        leverage = part.moments(units.toarray() - units.mean(0))[1]
    found = distribution(state, means, leverage, outside, "{}")
    mean, sd = found.mean.reshape(len(ranks), -1)[:, output], group_deviations(state)[label][output]

    ax.axhline(0, color=marks.ROWS, linewidth=0.8)
    size = float(np.clip(120 / len(ranks), 2, 5))
    ax.plot(ranks, mean, "o", color=marks.CURVE, markersize=size)
    captions = [f"sd {sd:.4g}", f"{len(ranks)} of {term.size:,} levels" * (len(ranks) < term.size)]
    if not state.why_no_intervals:
        lower, upper = (
            end.reshape(len(ranks), -1)[:, output] for end in found.mean_interval(LEVEL)
        )
        ax.vlines(ranks, lower, upper, marks.CURVE, linewidth=size / 3, alpha=0.5)
        captions.append(f"{LEVEL:.0%} intervals{' beside their mean' * is_few}")
    groups = marks.plain("/".join(variable.label for variable in term.categories), 30)
    if term.size <= _MOST_NAMED and term.local_form:
        marks.scale(ax, Input.of_levels(groups, tuple(term.local_form.levels[j] for j in order)))
    marks.caption(ax, ", ".join(filter(None, captions)))
    marks.label(ax, f"{groups}, by rank", f"{marks.plain(label, 30)} in {state.outputs[output]}")
