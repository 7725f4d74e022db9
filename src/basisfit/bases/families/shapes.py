"""Shapes that a spline can be held to, as inequalities in its weights."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial.polynomial import polyder

from basisfit._errors import BasisfitError, listing
from basisfit._types import Floats
from basisfit.bases.options import is_list

# Which derivative each shape is about, and the sign that it must have.
SHAPES = {
    "increasing": (1, 1),
    "decreasing": (1, -1),
    "convex": (2, 1),
    "concave": (2, -1),
    "positive": (0, 1),
}
_CONFLICTS = {
    ("increasing", "decreasing"): "a constant",
    ("convex", "concave"): "a straight line",
    ("concave", "positive"): "a constant",
}
# A polynomial lies within its control points, which near it as the square of this many parts. So
# the inequalities ask 1/36 as much more than the shape itself as those on the weights would.
_PARTS = 6


def checked_shapes(shape: object, degree: int, periodic: bool) -> tuple[str, ...]:
    """The option ``shape`` in a fixed order, if such a spline can have it."""
    given: Sequence[object] = shape if is_list(shape) else [shape]  # type: ignore[assignment]
    for name in given:
        if not isinstance(name, str) or name not in SHAPES:
            raise BasisfitError(
                f"spline: shape must be one of {listing(SHAPES)}, or a list of them, not {name!r}"
            )
        if periodic and SHAPES[name][0]:
            raise BasisfitError(f"spline: a curve that repeats cannot be {name}; drop one option")
        if SHAPES[name][0] > degree + 1:
            raise BasisfitError(f"spline: steps cannot be {name}; use degree=1 or more")
    for (first, second), only in _CONFLICTS.items():
        if first in given and second in given:
            raise BasisfitError(
                f"spline: the shapes {first!r} and {second!r} conflict, since only {only} is both "
                "for every x; drop one"
            )
    return tuple(name for name in SHAPES if name in given)


def level_tails(shapes: Sequence[str]) -> tuple[bool, bool]:
    """Whether the curve stays level below and above its domain, where a tangent could cross 0."""
    rises, falls = "increasing" in shapes, "decreasing" in shapes
    held = "positive" in shapes and (rises or falls or "convex" not in shapes)
    return held and not falls, held and not rises


def sign_rows(pieces: Floats, rates: Floats, order: int) -> Floats:
    """Rows on a spline's weights that, if none is negative, keep a derivative from being so.

    ``pieces`` (segments, powers, weights) are polynomials in u, which grows by ``rates`` and runs
    from 0 to 1 in every segment but the two tails.
    """
    degree = max(pieces.shape[1] - 1 - order, 0)
    inner = np.arange(1, _PARTS if degree > 1 else 1) / _PARTS
    knots = sliding_window_view(np.r_[[0] * degree, inner, [1] * degree], degree)
    # A control point is the blossom at successive knots, in which uᵖ is their mean product of p.
    blossoms = np.array([np.atleast_1d(np.poly(-window)) for window in knots])
    blossoms /= [math.comb(degree, power) for power in range(degree + 1)]
    rows = np.vstack(blossoms @ polyder(pieces[1:-1], order, axis=1))
    if order:  # where the derivative below jumps at a knot, it must jump upward
        below = polyder(pieces, order - 1, axis=1) * rates[:, None, None] ** (order - 1)
        starts, ends = below[1:, 0], np.vstack([below[:1, 0], below[1:-1].sum(1)])
        jumps = np.abs(starts - ends).sum(1) > 1e-9 * np.abs(starts).sum(1)
        rows = np.vstack([rows, (starts - ends)[jumps]])
    return rows[rows.any(1)]
