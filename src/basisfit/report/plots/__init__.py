"""Plots of a fit. Matplotlib is imported only once something is drawn."""

from __future__ import annotations

import io
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from basisfit._errors import BasisfitError, listing
from basisfit._types import Floats
from basisfit.model.state import State
from basisfit.report.plots import marks
from basisfit.report.plots.canvas import Drawing
from basisfit.report.plots.differences import difference_drawing
from basisfit.report.plots.effects import fit_drawing, terms_drawing
from basisfit.report.plots.functions import basis_drawing
from basisfit.report.plots.path import path_drawing
from basisfit.report.plots.projection import projection_drawing
from basisfit.report.plots.residuals import residuals_drawing
from basisfit.report.plots.scene import Scene
from basisfit.rows.sample import Sample

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["Scene", "learning", "picture", "plot", "rendered"]

_KINDS: dict[str, Callable[[Scene], Drawing]] = {
    "fit": fit_drawing,
    "terms": terms_drawing,
    "difference": difference_drawing,
    "basis": basis_drawing,
    "residuals": residuals_drawing,
    "path": path_drawing,
    "projection": projection_drawing,
}
_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp", "tif", "tiff", "svgz")


def plot(scene: Scene, kind: str, ax: Any) -> Any:
    """Draw one kind of plot. Returns the axes, or an array of them where there are panels."""
    if not isinstance(kind, str) or kind not in _KINDS:
        raise BasisfitError(f"kind must be one of {listing(_KINDS)}, not {kind!r}")
    return _KINDS[kind](scene).on(ax)


def learning(rows: Floats, rmse: Floats, ax: Any) -> Any:
    """Draw an online learner's error on rows that it had not yet learned."""
    if len(rows) == 0:
        raise BasisfitError("the learner has no errors to plot yet; give it rows with update")
    return Drawing([partial(_learning, rows, rmse)]).on(ax)


def picture(
    state: State, sample: Sample | None, suffix: str, partial_residuals: bool = True
) -> bytes:
    """The "fit" plot as the contents of a file with this suffix, such as ``".png"``."""
    return rendered(fit_drawing(Scene(state, sample, partial_residuals)), suffix)


def rendered(drawing: Drawing, suffix: str) -> bytes:
    """Any drawing as the contents of such a file."""
    form = suffix.removeprefix(".").lower()
    if form not in _FORMATS:
        raise BasisfitError(
            f"a plot cannot be written as {suffix!r}; end the file's name in one of "
            + ", ".join(f".{known}" for known in _FORMATS)
        )
    file = io.BytesIO()
    drawing.figure().savefig(file, format=form, dpi=150)
    return file.getvalue()


def _learning(rows: Floats, rmse: Floats, ax: Axes) -> None:
    # Left to the axes' colour cycle, so that several learners can share them.
    ax.plot(rows, rmse, linewidth=1.4, marker="o" if len(rows) < 3 else "")
    lowest, highest = ax.dataLim.intervaly
    if highest > 10 * lowest > 0:
        ax.set_yscale("log")
    marks.label(ax, "rows learned", "RMS error before learning each row")
