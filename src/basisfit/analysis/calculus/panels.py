"""Functions of one number as Chebyshev series on panels, each halved until its series converges."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from basisfit._errors import BasisfitError
from basisfit._numerics.threads import blocks
from basisfit._types import EPSILON, Floats, Integers
from basisfit.analysis.calculus.features import MOST_PANELS
from basisfit.analysis.calculus.line import Line

_POINTS = 25  # enough for one cycle of a sine to reach rounding error in one panel
_NODES = chebyshev.chebpts2(_POINTS)
# Values at the nodes to Chebyshev coefficients.
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, _POINTS - 1))
_ORDERS = np.arange(_POINTS)
# The mean of Tₖ over [−1, 1] is 1/(1 − k²) for even k, and 0 for odd.
_MEANS = 1 / (1 - _ORDERS[::2] ** 2)
_MOST_HALVINGS = 60  # past a double's 53 bits, a panel has no width left
_CELLS_AT_ONCE = 1 << 19  # 4 MB of values


@dataclass(frozen=True, eq=False)
class Panels:
    """``series`` has shape (panels, orders, functions); ``source`` is the interval each is from."""

    left: Floats
    right: Floats
    series: Floats
    source: Integers

    def integrals(self) -> Floats:
        """Clenshaw–Curtis quadrature, which is exact for a polynomial piece."""
        return (self.right - self.left)[:, None] * (_MEANS @ self.series[:, ::2])

    def turning_points(self) -> Floats:
        """Points, the panels' ends among them, between which every function is monotone."""
        found = [*_just_inside(self.left, self.right), self.left, self.right]
        slopes = chebyshev.chebder(self.series, axis=1)
        sizes = np.abs(slopes)
        for panel, function in np.argwhere(sizes[:, 0] < sizes[:, 1:].sum(1)):
            # The roots are eigenvalues, so a close pair is found as surely as a single one.
            noise = 64 * EPSILON * sizes[panel, :, function].max()
            roots = chebyshev.chebroots(chebyshev.chebtrim(slopes[panel, :, function], noise))
            near = roots.real[(np.abs(roots.real) < 1) & (np.abs(roots.imag) < 0.01)]
            found.append(self.left[panel] + (self.right[panel] - self.left[panel]) * (near + 1) / 2)
        return np.concatenate(found)


def resolve(
    function: Callable[[Floats], Floats],
    line: Line,
    left: Floats,
    right: Floats,
    rounding: Floats,
    tolerance: float = 1e-13,
    most: int = MOST_PANELS,
) -> Iterator[Panels]:
    """Cover the intervals with panels, in no order, cutting ``most`` more at the most.

    ``function`` returns a column for each entry of ``rounding``, its absolute error.
    """
    source, given, crowded = np.arange(len(left)), len(left), False
    at_once = max(_CELLS_AT_ONCE // (_POINTS * max(len(rounding), 16)), 1)
    largest = np.zeros((given, len(rounding)))
    for halvings in range(_MOST_HALVINGS + 1):
        if len(left) > given + most:
            raise BasisfitError(
                f"the curve changes too quickly along {line.column!r} to be followed; "
                "use a shorter range or smoother functions"
            )
        crowded = crowded or len(left) > 16 * given
        settled = np.ones(len(left), dtype=bool)
        for rows in blocks(len(left), at_once):
            a, b = left[rows], right[rows]
            series = _interpolate(function, line, a, b)
            sizes = np.abs(series)
            scale, tail = sizes.sum(1), sizes[:, -4:].max(1)
            # The nodes themselves are rounded, which shows as noise in proportion to the slope.
            jitter = line.grain(np.linspace(a, b, 4).T) / (b - a)
            allowed = tolerance * scale + rounding + 4 * jitter[:, None] * (_ORDERS @ sizes)
            if halvings == 0:
                largest[rows] = scale
            if crowded:  # a faint tail that no halving lowers is noise too
                level = 10 * tail > sizes[:, _POINTS // 2 :].max(1)
                allowed += 1e-6 * np.maximum(scale, largest[source[rows]]) * level
            done = (tail <= allowed).all(1) | (halvings == _MOST_HALVINGS)
            settled[rows] = done
            yield Panels(a[done], b[done], series[done], source[rows][done])
        if settled.all():
            return
        left, right, source = left[~settled], right[~settled], np.tile(source[~settled], 2)
        middle = left + (right - left) / 2
        left, right = np.r_[left, middle], np.r_[middle, right]


def _interpolate(
    function: Callable[[Floats], Floats], line: Line, left: Floats, right: Floats
) -> Floats:
    x = left[:, None] + (right - left)[:, None] * (_NODES + 1) / 2
    x[:, 0], x[:, -1] = _just_inside(left, right)
    with np.errstate(all="ignore"):
        values = function(x.ravel())
        series = _TO_SERIES @ values.reshape(*x.shape, values.shape[1])
    if not np.abs(series).max(initial=0) < 1e300:
        raise BasisfitError(
            f"the curve overflows between {line.column} = {left.min():g} and {right.max():g}; "
            "stay nearer the fitted rows"
        )
    return series


def _just_inside(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """A panel's own side of any jump at its ends."""
    step = EPSILON * (right - left)
    return np.nextafter(left + step, right), np.nextafter(right - step, left)
