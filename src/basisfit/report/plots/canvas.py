"""Panels, and where on a figure they go."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from basisfit._errors import BasisfitError
from basisfit.report.plots.marks import caption

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 12  # four rows of three fill a page
PANEL_SIZE = (4.6, 3.4)  # inches; three abreast fit a laptop screen
ALONE_SIZE = (7.0, 4.3)  # inches; the width of a page of text
_MOST_SQUASHED = 12  # leaves a panel's curve some twenty pixels high

Panel = Callable[["Axes"], None]


@dataclass(frozen=True)
class Drawing:
    """Panels that have yet to be given axes, and a remark on any that were left out.

    Panels that are ``alike`` are there to be compared, and get one vertical scale if they can.
    """

    panels: Sequence[Panel]
    remark: str = ""
    columns: int | None = None
    alike: bool = False

    def on(self, ax: Any) -> Any:
        """Draw on the user's axes, or on a new pyplot figure. Returns the axes, or their array."""
        if ax is not None:
            return self._fill(self._given(ax))
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=self._size, layout="constrained")
        try:
            return self._fill(self._cells(figure))
        except BaseException:
            pyplot.close(figure)
            raise

    def figure(self, size: tuple[float, float] | None = None) -> Figure:
        """Draw on a figure that needs no display, and that pyplot knows nothing of."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=size or self._size, layout="constrained")
        self._fill(self._cells(figure))
        return figure

    @property
    def _size(self) -> tuple[float, float]:
        rows, columns = self._shape
        return (PANEL_SIZE[0] * columns, PANEL_SIZE[1] * rows) if columns > 1 else ALONE_SIZE

    @property
    def _shape(self) -> tuple[int, int]:
        count = len(self.panels)
        columns = self.columns or (2 if count == 4 else min(count, 3))
        return math.ceil(count / columns), columns

    def _cells(self, figure: Any, place: Any = None) -> list[Axes]:
        grid = (figure.add_gridspec if place is None else place.subgridspec)(*self._shape)
        return [figure.add_subplot(grid[cell]) for cell in range(len(self.panels))]

    def _given(self, ax: Any) -> list[Axes]:
        from matplotlib.axes import Axes

        count = len(self.panels)
        axes = list(np.ravel(ax)) if isinstance(ax, list | tuple | np.ndarray) else [ax]
        if not all(isinstance(one, Axes) for one in axes):
            raise BasisfitError(
                f"ax must be matplotlib Axes or a sequence of them, not {type(ax).__name__}"
            )
        if len(axes) >= count:
            return axes[:count]
        place = ax.get_subplotspec() if isinstance(ax, Axes) else None
        # Dividing replaces the axes, which must not throw away what the user drew on them.
        if place is None or ax.has_data():
            raise BasisfitError(
                f"this plot has {count} panel(s); pass that many Axes as ax, "
                "or one empty subplot to divide"
            )
        figure = ax.figure
        ax.remove()
        return self._cells(figure, place)

    def _fill(self, axes: list[Axes]) -> Any:
        explained = set()
        for panel, ax in zip(self.panels, axes, strict=True):
            panel(ax)
            if (legend := ax.get_legend()) is not None:
                entries = tuple(text.get_text() for text in legend.get_texts())
                if entries in explained:
                    legend.remove()
                explained.add(entries)
        if self.alike:
            ends = np.array([ax.get_ylim() for ax in axes])
            if np.ptp(ends) <= _MOST_SQUASHED * np.ptp(ends, axis=1).min():
                for ax in axes:
                    ax.set_ylim(ends.min(), ends.max())
            else:
                caption(axes[0], "each on its own scale")
        caption(axes[0], self.remark)
        return axes[0] if len(axes) == 1 else np.array(axes, dtype=object)


def first_outputs(outputs: int, most: int) -> tuple[range, str]:
    """The outputs that there is room for, and what to say if that is not all."""
    remark = f"the first {most} of {outputs:,} outputs" if outputs > most else ""
    return range(min(outputs, most)), remark
