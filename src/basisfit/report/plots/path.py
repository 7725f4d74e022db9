"""The "path" plot: the weights and the score as λ varies."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from basisfit.analysis.path import lam_path
from basisfit.report.plots import marks
from basisfit.report.plots.canvas import Drawing, Panel, first_outputs
from basisfit.report.plots.marks import ACCENT, COLOURS, CURVE, FAINT
from basisfit.report.plots.scene import Scene
from basisfit.solvers.path import Path

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_MOST_OUTPUTS = 3  # a row of panels each, which fills a page
_MOST_WEIGHTS = 150  # more lines than this merge into a blot
_NAMED = (COLOURS[0], *COLOURS[2:6])  # all but the colour that marks the chosen λ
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
        panels += [partial(_weights, scene, output, path), partial(_score, scene, path)]
    return Drawing(panels, remark, columns=2)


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


def _score(scene: Scene, path: Path, ax: Axes) -> None:
    score = np.where(np.isfinite(path.score), path.score, np.nan)
    known = score[np.isfinite(score)]
    if path.rule == "evidence" and len(known):
        score = score - known.min()
        if np.ptp(known) > 100:
            ax.set_yscale("symlog", linthresh=1, linscale=0.5)
    elif len(known) and known.max() > 10 * known.min() > 0:
        ax.set_yscale("log", nonpositive="mask")
    entries = [(ax.plot(path.lam, score, color=CURVE)[0], "score")]
    if path.score_error is not None:
        lower, upper = score - path.score_error, score + path.score_error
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
    first = marks.plain(next(iter(lams)), 20)
    marks.label(ax, f"λ of {first}; the others in step" if differ else "λ", name)
    ax.set_xscale("log")
    return ax.axvline(path.chosen, color=ACCENT, linewidth=1.2, linestyle="--")
