"""The "path" plot: what λ does to the curve, or to the weights, and to the score."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from basisfit.analysis.path import lam_path
from basisfit.report.plots import marks
from basisfit.report.plots.canvas import Drawing, Panel, first_outputs
from basisfit.report.plots.effects import largest_terms
from basisfit.report.plots.marks import ACCENT, COLOURS, CURVE, FAINT
from basisfit.report.plots.quantity import Quantity
from basisfit.report.plots.scene import Input, Scene
from basisfit.solvers.estimate import of_output
from basisfit.solvers.path import Path

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_MOST_OUTPUTS = 3  # a row of panels each, which fills a page
_MOST_WEIGHTS = 150  # more lines than this merge into a blot
_NAMED = (COLOURS[0], *COLOURS[2:6])  # all but the colour that marks the chosen λ
# The curves beside the chosen one differ by this factor in λ and this much edf, if any do.
_APART, _APART_EDF = 100, 1.0
_SAME_EDF = 0.05  # a curve that differs by less lies on top of the chosen one
_MARGIN = 300  # the score is drawn to this multiple beyond their λ, past which it tells no more
_SCORES = {
    "evidence": "−2 ln evidence, above its least",
    "gcv": "GCV mean squared error",
    "loo": "leave-one-out mean squared error",
}


def path_drawing(scene: Scene) -> Drawing:
    """Two panels for each output."""
    outputs, remark = first_outputs(len(scene.state.outputs), _MOST_OUTPUTS)
    panels: list[Panel] = []
    for output in outputs:
        path = lam_path(scene.state, output)
        if smoothed := _smoothed_term(scene, output):
            marked = _marked(path)
            first = partial(_curves, scene, output, *smoothed, path, marked)
        else:
            marked, first = {}, partial(_weights, scene, output, path)
        panels += [first, partial(_score, scene, path, marked)]
    return Drawing(panels, remark, columns=2)


def _smoothed_term(scene: Scene, output: int) -> tuple[int, Input] | None:
    """The position of the smoothed term with the most freedom, and a number that it varies with."""
    state, found = scene.state, []
    for place in largest_terms(scene, output) if state.is_smoothed else ():
        term, edf = (
            state.design.terms[place],
            state.estimate.term_edf.get(state.design.labels[place]),
        )
        numbers = [axis for axis in scene.inputs_of(term) if not axis.levels]
        if edf is not None and numbers and not term.is_random:
            found.append((of_output(edf, output), place, numbers[0]))
    return max(found, key=lambda one: one[0])[1:] if found else None


def _marked(path: Path) -> dict[int, str]:
    """The colours of a rougher point of the path, a smoother one, and the chosen one."""
    chosen, marked = _chosen(path), {}
    gains = np.abs(path.edf - path.edf[chosen])
    is_far = np.abs(np.log(path.lam / path.chosen)) >= np.log(_APART)
    for side, colour in [
        (range(chosen, len(gains)), COLOURS[5]),
        (range(chosen, -1, -1), COLOURS[2]),
    ]:
        enough = min(_APART_EDF, gains[side[-1]] / 2)
        point = next((k for k in side if is_far[k] and gains[k] >= enough), side[-1])
        if gains[point] > _SAME_EDF:
            marked[point] = colour
    return marked | {chosen: ACCENT}


def _curves(
    scene: Scene, output: int, place: int, axis: Input, path: Path, marked: dict[int, str], ax: Axes
) -> None:
    """The whole curve where there is one input, and else the term."""
    state, is_whole = scene.state, len(scene.fixed_inputs) == 1 and not axis.folded
    is_whole &= sum(not term.is_random for term in state.design.shown) == 1
    is_section = len(scene.inputs_of(state.design.terms[place])) > 1

    def quantity(of: Scene) -> Quantity:
        return Quantity.whole(of, output) if is_whole else Quantity.term(of, output, place)

    own, grid, entries = quantity(scene), scene.outline(axis, {}), []
    batch, x = scene.batch({axis.name: axis.origin + grid}), marks.coordinates(axis, grid)
    in_view = own.own(own.at(batch).mean)
    if own.observed is not None and scene.sample is not None and not is_section:
        positions, in_view = axis.positions(scene.sample.rows.batch), own.observed
        marks.dots(ax, marks.coordinates(axis, positions), own.observed, "#a0a0a0")
    for point, colour in marked.items():
        weights, is_chosen = state.estimate.weights.copy(), colour == ACCENT
        if not is_chosen:
            weights[:, output] = path._weights[point, :, 0]
        estimate = replace(state.estimate, weights=weights)
        there = quantity(Scene(replace(state, estimate=estimate), None))
        (line,) = ax.plot(x, own.own(there.at(batch).mean), color=colour, zorder=3)
        line.set_linewidth(1.8 if is_chosen else 1.1)
        ratio = path.lam[point] / path.chosen
        name = f"λ {'×' if ratio > 1 else '÷'} {float(f'{max(ratio, 1 / ratio):.2g}'):,g}"
        entries.append((line, f"{'chosen λ' if is_chosen else name}, edf {path.edf[point]:.3g}"))
    marks.keep_in_view(ax, in_view)
    marks.caption(ax, marks.HELD * is_section)
    marks.caption(ax, "every λ in step; edf of the whole model" * (len(state.design.shown) > 1))
    marks.scale(ax, axis)
    marks.label(ax, marks.axis_name(axis), own.name)
    marks.legend(ax, entries)


def _weights(scene: Scene, output: int, path: Path, ax: Axes) -> None:
    first = int(scene.state.design.intercept)
    names, coef = scene.state.design.names[first:], path.coef[:, first:]
    at_chosen = np.abs(coef[_chosen(path)])
    order = np.lexsort((-np.abs(coef).max(0), -at_chosen))
    entries = []
    for rank, j in enumerate(order[:_MOST_WEIGHTS]):
        if rank < len(_NAMED):
            entries.append((ax.plot(path.lam, coef[:, j], color=_NAMED[rank])[0], names[j]))
        else:
            ax.plot(path.lam, coef[:, j], color="#b0b0b0", linewidth=0.7, zorder=1)
    if len(order) > _MOST_WEIGHTS:
        marks.caption(ax, f"the {_MOST_WEIGHTS} largest of {len(order):,} weights")
    # Unpenalised weights can be thousands of times those that the fit settled on.
    if np.abs(coef).max() > 30 * at_chosen.max() > 0:
        ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(at_chosen.max())), linscale=2)
    ax.axhline(0, color=FAINT, linewidth=0.6, zorder=0)
    _lam_axis(scene, path, ax, f"weights in {scene.state.outputs[output]}")
    marks.legend(ax, entries)


def _score(scene: Scene, path: Path, marked: dict[int, str], ax: Axes) -> None:
    ends = path.lam[list(marked)] if marked else path.lam
    near = (path.lam >= ends.min() / _MARGIN) & (path.lam <= ends.max() * _MARGIN)
    for point, colour in marked.items():
        ax.axvline(path.lam[point], color=colour, linewidth=1.2, linestyle="--")
    error = None if path.score_error is None else path.score_error[near]
    path = replace(path, lam=path.lam[near], edf=path.edf[near], score=path.score[near])
    score = np.where(np.isfinite(path.score), path.score, np.nan)
    known = score[np.isfinite(score)]
    if path.rule == "evidence" and len(known):
        score = score - known.min()
        if np.ptp(known) > 100:
            ax.set_yscale("symlog", linthresh=1, linscale=0.5)
    elif len(known) and known.max() > 10 * known.min() > 0:
        ax.set_yscale("log", nonpositive="mask")
    entries = [(ax.plot(path.lam, score, color=CURVE)[0], "score, lower is better")]
    if error is not None:
        lower, upper = score - error, score + error
        band = ax.fill_between(path.lam, lower, upper, color=CURVE, alpha=0.2, linewidth=0)
        entries.append((band, "± one standard error"))  # type: ignore[arg-type]
    name = _SCORES.get(path.rule, "cross-validated mean squared error")
    chosen = _lam_axis(scene, path, ax, name)
    entries.append((chosen, f"λ = {path.chosen:.3g}, edf {path.edf[_chosen(path)]:.3g}"))
    marks.legend(ax, entries)


def _chosen(path: Path) -> int:
    return int(np.abs(path.lam - path.chosen).argmin())


def _lam_axis(scene: Scene, path: Path, ax: Axes, name: str) -> Line2D:
    lams = scene.state.estimate.lam
    differ = len({float(np.ravel(lam)[0]) for lam in lams.values()}) > 1
    first = marks.plain(next(iter(lams)).partition(": ")[0], 22)
    marks.label(ax, f"λ of {first}; the others in step" if differ else "λ", name)
    ax.set_xscale("log")
    return ax.axvline(path.chosen, color=ACCENT, linewidth=1.2, linestyle="--")
