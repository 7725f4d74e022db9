"""Where on a line an expression takes given values, and where it has a kink, a pole or an end."""

import math

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Floats
from basisfit.analysis.calculus.line import Line
from basisfit.formula.expression import Expression, Name

_CELLS = 1024  # by judgement: a hand-written expression turns back far less often than this
_HALVINGS = 60  # more than the 53 bits of a position
# A simple pole, met to rounding, is 10⁹ times as high as at this relative distance from it.
_NEARBY, _POLE_HEIGHT = 1e-7, 1e3


def positions(line: Line, tree: Expression, values: Floats, low: float, high: float) -> Floats:
    """Every place from ``low`` to ``high`` at which it has one of the values, and maybe others."""
    inverse = tree.solved_for(line.column, Name(""))

    def undone(results: Floats) -> Floats:
        held = {name: line.held[name] for name in tree.names if name != line.column}
        return inverse.evaluate({**held, "": results}) if inverse else np.zeros(0)

    if not tree.arguments:
        return values
    grid = np.linspace(low, high, _CELLS + 1)
    along = line.along(tree, grid)
    if inverse and np.allclose(undone(along), grid, 1e-9, 1e-9 * (high - low)):
        return undone(values)
    values = np.sort(values)
    first = np.searchsorted(values, np.minimum(along[:-1], along[1:]))
    counts = np.searchsorted(values, np.maximum(along[:-1], along[1:]), "right") - first
    cells = np.repeat(np.arange(_CELLS), counts)
    sought = values[first[cells] + np.arange(len(cells)) - (np.cumsum(counts) - counts)[cells]]
    left, right, side = grid[cells], grid[cells + 1], np.sign(along[cells] - sought)
    for _ in range(_HALVINGS if len(cells) else 0):
        middle = left + (right - left) / 2
        is_short = side * (line.along(tree, middle) - sought) > 0
        left, right = np.where(is_short, middle, left), np.where(is_short, right, middle)
    return np.r_[right, undone(values)]


def landmarks(line: Line, low: float, high: float) -> Floats:
    """Where a function in some variable is at its pole, kink, peak or the end of its domain."""
    zeros = {tree for variable in line.variables for tree in variable.expression.landmarks()}
    found = [positions(line, z, np.zeros(1), low, high) for z in zeros if line.column in z.names]
    places = np.unique(np.concatenate([[], *found]))
    return places[np.isfinite(places)]


def barriers(line: Line, low: float, high: float) -> dict[float, str]:
    """The landmarks that the line cannot pass, each with the variable that fails there."""
    x = landmarks(line, low, high)
    step = _NEARBY * np.maximum(np.abs(x), _NEARBY)
    found: dict[float, str] = {}
    for variable in line.variables if len(x) else ():
        at, *sides = (np.abs(line.along(variable.expression, x + s * step)) for s in (0, -1, 1))
        beside = np.maximum(*sides)
        fails = np.isnan(beside) | (at / _POLE_HEIGHT > beside)
        found |= dict.fromkeys(x[fails].tolist(), variable.label)
    return found


def require_passable(line: Line, low: Floats, high: Floats) -> None:
    """Refuse stretches with a barrier inside."""
    for place, label in barriers(line, low.min(), high.max()).items():
        if ((low < place) & (place < high)).any():
            raise BasisfitError(
                f"{label} does not exist at {line.column} = {place:g}, so the curve cannot be "
                "followed across that point; stay on one side of it"
            )


def end_of(line: Line, low: float, high: float, direction: int) -> float:
    """How far the line can be followed below ``low`` (direction −1) or above ``high`` (+1)."""
    places = barriers(line, low, high)
    if direction < 0:
        return max((x for x in places if x <= low), default=-math.inf)
    return min((x for x in places if x >= high), default=math.inf)
