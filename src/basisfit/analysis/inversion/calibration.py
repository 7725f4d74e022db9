"""Many readings at once: the one x that gives each, and its uncertainty."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._numerics.threads import blocks
from basisfit._types import Floats, Integers
from basisfit.analysis.calculus.landmarks import end_of
from basisfit.analysis.inversion.band import FiellerBand
from basisfit.analysis.inversion.readings import Readings
from basisfit.analysis.inversion.section import Section
from basisfit.model.state import State
from basisfit.model.table import Table

# Past the standards, the curve is followed for this share of its own range: a blank lies within it
# if there are five even steps or more. Where a reading's noise is wider, for this many sd.
_SHARE_PAST, _SD_PAST = 0.25, 4
# Towards a pole, as of log(x) at 0, it stops at this share of the distance; a judgement.
_NEAREST_POLE = 1e-6
_MOST_ROOTS_AT_ONCE = 1 << 21  # 16 MB for each array


def calibrate(state: State, readings: Readings, repeats: float, level: float) -> Table:
    """A row for each reading, in order."""
    columns = solved(state, readings, repeats, level)
    return Table(columns, [*remarks(columns), *assumptions(state, repeats, readings.original)])


def solved(state: State, readings: Readings, repeats: float, level: float) -> dict[str, np.ndarray]:
    """The columns of `calibrate`."""
    columns = unsolved(readings.values)
    for rows, at in readings.groups():
        section = Section.of(state, readings.column, at, "calibrate")
        values = readings.values[rows]
        if readings.original:
            with np.errstate(all="ignore"):
                values = section.on_model_scale(values)
        for name, found in _on_section(FiellerBand(section, level, repeats), values).items():
            columns[name][rows] = found
    return columns


def unsolved(readings: Floats) -> dict[str, np.ndarray]:
    """The columns of the result, before any reading has a solution."""
    count = len(readings)
    return {
        "reading": readings,
        **{name: np.full(count, np.nan) for name in ("x", "sd", "lower", "upper")},
        "extrapolated": np.zeros(count, dtype=bool),
        "solutions": np.zeros(count, dtype=int),
    }


def remarks(columns: dict[str, np.ndarray]) -> Iterator[str]:
    """Why some rows have no x."""
    if none := np.sum((columns["solutions"] == 0) & ~np.isnan(columns["reading"])):
        yield f"{none:,} reading(s) have no x: the curve gives none at or near the standards"
    if several := np.sum(columns["solutions"] > 1):
        yield (
            f"{several:,} reading(s) have no x, as the curve gives each more than once; invert "
            "lists a reading's solutions, and spline(x, shape=...) allows only one"
        )


def assumptions(state: State, repeats: float, original: bool = True) -> Iterator[str]:
    """What a reader must know of the readings' scale, and of the intervals."""
    if (target := state.schema.targets[0]).is_computed and not original:
        yield f"readings are taken as {target.label}; original takes them untransformed"
    if state.why_no_intervals:
        yield state.why_no_intervals
    elif state.schema.is_weighted:
        yield f"intervals are for a reading of weight {repeats:g}; repeats sets that"
    elif state.schema.sigma:
        yield (
            f"intervals are for a reading with sigma {state.noise_sd[0] / math.sqrt(repeats):.4g}, "
            "from that typical of the standards; repeats divides its square"
        )


def _on_section(band: FiellerBand, readings: Floats) -> dict[str, np.ndarray]:
    levels, places = np.unique(readings, return_inverse=True)
    columns, values = unsolved(levels), band.section.outline[1]
    first, last = np.searchsorted(levels, [-np.finfo(float).max, np.inf])
    passes = np.abs(np.diff(values)).sum() / (np.ptp(values) or 1) + 1  # over a typical level
    for piece in blocks(last - first, max(int(_MOST_ROOTS_AT_ONCE / passes), 1)):
        _fill(band, {name: column[first:last][piece] for name, column in columns.items()})
    return {name: column[places] for name, column in columns.items() if name != "reading"}


def _fill(band: FiellerBand, columns: dict[str, np.ndarray]) -> None:
    """Solve for readings that are finite and ascending."""
    section, levels, x = band.section, columns["reading"], columns["x"]
    counts = columns["solutions"]
    which, roots = section.roots(levels)
    x[which], counts[:] = roots, np.bincount(which, minlength=len(levels))
    unreached = np.flatnonzero(counts == 0)
    for direction in (-1, 1) if len(unreached) else ():
        which, roots = _past_the_standards(band, levels[unreached], direction)
        x[unreached[which]] = roots
        counts[unreached[which]] += 1
    x[counts > 1] = np.nan
    if len(single := np.flatnonzero(counts == 1)):
        roots = x[single]
        found = section.predictive(roots)
        with np.errstate(divide="ignore", invalid="ignore"):
            columns["sd"][single] = band.sd(found) / np.abs(section.slope(roots))
        columns["lower"][single], columns["upper"][single] = band.around(levels, single, roots)
        columns["extrapolated"][single] = found.extrapolated


def _past_the_standards(
    band: FiellerBand, levels: Floats, direction: int
) -> tuple[Integers, Floats]:
    """The roots a little way past one end: within the range's length, and before any turn."""
    section, none = band.section, (np.zeros(0, dtype=int), np.zeros(0))
    edge = section.high if direction > 0 else section.low
    last = section.predictive(np.array([edge]))
    allowed = np.fmax(_SHARE_PAST * np.ptp(section.outline[1]), _SD_PAST * band.sd(last))
    near = np.flatnonzero(np.abs(levels - last.mean.item()) <= allowed)
    room = abs(end_of(section.line, section.low, section.high, direction) - edge)
    stop = edge + direction * min(section.high - section.low, room * (1 - _NEAREST_POLE))
    if not len(near) or stop == edge:
        return none
    outer = replace(section, low=min(edge, stop), high=max(edge, stop))
    try:
        turns = outer.outline[0][outer.turns()[0]]
    except BasisfitError:  # the curve is not defined there
        return none
    which, roots = outer.roots(levels[near])
    kept = np.abs(roots - edge) <= np.abs(turns - edge).min(initial=np.inf)
    return near[which[kept]], roots[kept]
