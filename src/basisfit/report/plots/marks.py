"""Labels, scales, points and legends, so that every plot looks the same."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from basisfit._types import Floats
from basisfit.report.plots.scene import Input
from basisfit.report.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay apart for the colour-blind.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c8c00")
CURVE, ACCENT, ROWS, FAINT = COLOURS[0], COLOURS[1], "#3b3b3b", "#6e6e6e"

# The user's words are never mathtext or TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}

HELD = "other inputs held at typical values"

_SLANTED: dict[str, Any] = {"rotation": 50, "ha": "right", "rotation_mode": "anchor"}
# By a period in days: its name, and its ticks. Day 0, 1 January 1970, was a Thursday.
_CALENDAR = {
    7.0: ("week", range(7), "Thu Fri Sat Sun Mon Tue Wed"),
    365.25: ("year", (0, 59, 120, 181, 243, 304), "Jan Mar May Jul Sep Nov"),
}
_MOST_TICKS = 20  # as many slanted labels as a panel's width holds
_MOST_VECTOR_POINTS = 500  # more are drawn as an image, which keeps SVG and PDF files small


def plain(text: str, most: int = 48) -> str:
    """The user's text, printable and short enough to leave room for the plot."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def label(ax: Axes, x: str, y: str) -> None:
    """Name both axes, and clear the frame."""
    ax.set_xlabel(plain(x), **PLAIN)
    ax.set_ylabel(plain(y), **PLAIN)
    ax.spines[["top", "right"]].set_visible(False)


def caption(ax: Axes, text: str) -> None:
    """Add a line of small print above the axes."""
    lines = ax.get_title(loc="right").splitlines()
    if text and text not in lines:
        ax.set_title("\n".join([*lines, text]), loc="right", size="small", color=FAINT, **PLAIN)


def legend(ax: Axes, entries: Sequence[tuple[Any, str]], title: str = "") -> None:
    """Explain each mark. Set afterwards, a name survives a leading underscore."""
    if len(entries) + bool(title) < 2:
        return
    handles = [handle for handle, _ in entries]
    box = ax.legend(handles, ["-"] * len(handles), loc="best", fontsize="small", edgecolor="none")
    for text, (_, name) in zip(box.get_texts(), entries, strict=True):
        text.set(text=plain(name, 32), **PLAIN)
    if title:
        box.set_title(plain(title, 32))
        box.get_title().set(size="small", weight="bold", **PLAIN)


def dots(ax: Axes, x: Any, y: Floats, colour: Any = ROWS, crowd: int = 0, **style: Any) -> Any:
    """Rows as points: smaller and fainter the larger the crowd, until they show its density."""
    crowd = max(crowd, len(y), 1)
    size, alpha = np.clip(220 / crowd**0.5, 2.5, 26), np.clip(10 / crowd**0.5, 0.16, 0.8)
    return ax.scatter(
        x,
        y,
        s=size,
        rasterized=crowd > _MOST_VECTOR_POINTS,
        **{"c": colour, "alpha": alpha, "linewidths": 0, "zorder": 2, **style},
    )


def error_bars(
    ax: Axes,
    axis: Input,
    x: Floats,
    y: Floats,
    across: Floats | None,
    upward: Floats | None,
    colour: str,
) -> None:
    """One standard uncertainty each way, unless the rows are so many that bars would hide them."""
    if len(y) > _MOST_VECTOR_POINTS:
        return
    style: dict[str, Any] = {"colors": colour, "linewidth": 0.9, "alpha": 0.7, "zorder": 2}
    if upward is not None:
        ax.vlines(coordinates(axis, x), y - upward, y + upward, **style)
    if across is not None:
        ax.hlines(y, coordinates(axis, x - across), coordinates(axis, x + across), **style)


def swatch(colour: str = ROWS) -> Any:
    """A point for a legend, which stays legible however faint the rows are."""
    from matplotlib.lines import Line2D

    return Line2D([], [], color=colour, marker="o", markersize=4, linestyle="", alpha=0.8)


def coordinates(axis: Input, positions: Floats) -> Any:
    """Positions as matplotlib takes them."""
    if axis.is_date and not axis.folded:
        return np.rint(positions * 86_400e6).astype("datetime64[us]")  # NaN becomes NaT
    return positions * _phase_unit(axis)[0]


def axis_name(axis: Input) -> str:
    """The column's name, and the period if it is folded."""
    if not axis.folded:
        return axis.name
    if axis.is_date and axis.high in _CALENDAR:
        return f"{plain(axis.name, 20)}, through the {_CALENDAR[axis.high][0]}"
    factor, unit = _phase_unit(axis)
    return f"{plain(axis.name, 20)} modulo {axis.high * factor:g}{unit}"


def _phase_unit(axis: Input) -> tuple[float, str]:
    if not axis.is_date:
        return 1, ""
    return (24, " hours") if axis.high <= 2 else (1, " days")


def scale(ax: Axes, axis: Input, vertical: bool = False) -> None:
    """Tick an axis as dates, levels or logarithms, as its column requires."""
    from matplotlib import dates, ticker

    ticked = ax.yaxis if vertical else ax.xaxis
    if axis.levels:
        places = range(0, len(axis.levels), math.ceil(len(axis.levels) / _MOST_TICKS))
        names = [plain(axis.levels[place], 16) for place in places]
        crowded = not vertical and len(names) * max(map(len, names)) > 36
        slant = _SLANTED if crowded else {}
        ticked.set_ticks(list(places), names, **PLAIN, **slant)
        (ax.set_ylim if vertical else ax.set_xlim)(-0.6, axis.high + 0.6)
    elif axis.is_date and not axis.folded:
        locator = dates.AutoDateLocator(minticks=3, maxticks=8)
        ticked.set_major_locator(locator)
        ticked.set_major_formatter(dates.ConciseDateFormatter(locator))
    elif axis.is_date and axis.high in _CALENDAR:
        _, days, words = _CALENDAR[axis.high]
        ticked.set_ticks(days, words.split())
    elif axis.least:
        decade = 10 ** math.floor(math.log10(axis.least))
        (ax.set_yscale if vertical else ax.set_xscale)("symlog", linthresh=decade)
    elif axis.is_log:
        (ax.set_yscale if vertical else ax.set_xscale)("log")
        if axis.high < 100 * axis.low:  # matplotlib's labels for so few decades run together
            ticked.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
            ticked.set_major_formatter("{x:g}")
            ticked.set_minor_formatter("")


def keep_in_view(ax: Axes, values: Floats) -> None:
    """Stop a wild curve or band from squashing these values into a line."""
    low, high = float(np.min(values)), float(np.max(values))
    reach, (bottom, top) = high - low, sorted(ax.dataLim.intervaly)
    if reach > 0 and top - bottom > 4 * reach:
        margin = reach / 10
        ax.set_ylim(max(bottom - margin, low - reach), min(top + margin, high + reach))
