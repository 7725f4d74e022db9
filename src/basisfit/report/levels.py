"""The fits of many levels: as text, as HTML, and as a panel each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from basisfit._errors import printable
from basisfit.analysis.checks import Finding
from basisfit.analysis.levels import overview
from basisfit.model.levels import LevelStates
from basisfit.model.table import html_text
from basisfit.report.plots import marks
from basisfit.report.plots.canvas import MOST_PANELS, Drawing, Panel
from basisfit.report.plots.effects import fit_drawing
from basisfit.report.plots.scene import Scene
from basisfit.report.text import notices
from basisfit.rows.sample import Sample

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def levels_report(states: LevelStates, findings: Sequence[Finding] = ()) -> str:
    """The model, a row for each level, and what the user should know."""
    sections = [printable(_heading(states)), repr(overview(states))]
    return "\n\n".join(sections + notices(states.all_notes, findings))


def levels_fragment(states: LevelStates) -> str:
    """The same, for a notebook."""
    notes = "".join(f"<p>{html_text(str(note))}</p>" for note in states.all_notes)
    return f"<p>{html_text(_heading(states))}</p>{overview(states)._repr_html_()}{notes}"


def levels_drawing(states: LevelStates, sample_of: Callable[[str], Sample | None]) -> Drawing:
    """The first panel of each level's own plot, for as many as fit on a page."""
    panels: list[Panel] = []
    for level in states.levels[:MOST_PANELS]:
        own = fit_drawing(Scene(states.state(level), sample_of(level))).panels[0]
        panels.append(partial(_titled, marks.plain(f"{states.by} {level}", 30), own))
    count = len(states.levels)
    remark = f"the first {MOST_PANELS} of {count:,}" * (count > MOST_PANELS)
    return Drawing(panels, remark, alike=True)


def _heading(states: LevelStates) -> str:
    return f"{states.schema.formula}, for each {states.by} ({len(states.levels):,} fitted)"


def _titled(title: str, panel: Panel, ax: Axes) -> None:
    panel(ax)
    ax.set_title(title, loc="left", size="medium", **marks.PLAIN)
