"""The shortest step that meets linear inequalities (Lawson and Hanson's least-distance problem)."""

from typing import NamedTuple

import numpy as np

from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats, Mask

# A direction that is below this share of the terms that cancel in it is their rounding.
_NEGLIGIBLE = 1e-12
# A step this many times longer than any one inequality asks for is taken to be infinite. The
# longest real ones, which bend a spline whose λ is at the top of its range, are 1e5 times.
_ENDLESS = 1e9
# Of the non-negative least squares, for each inequality. It needs one or two.
_MOST_STEPS = 100


class ShortestStep(NamedTuple):
    """The step, or None if there is none; and the inequalities that hold it, or that conflict.

    ``barred`` has the steps of unit length that those inequalities keep the rows from making.
    """

    step: Floats | None
    binding: Mask
    barred: Floats


def shortest_step(
    functionals: Floats, needs: Floats, rounding: Floats, root: Floats, exact: Mask
) -> ShortestStep:
    """root · z for the least ‖z‖ with functionals · root · z ≥ needs, or = where ``exact``.

    Few inequalities bind, so each is taken up only once a step has broken it.
    """
    step, barred = np.zeros(len(root)), root[:, :0]
    watched, binding = exact.copy(), exact.copy()
    broken = exact | (needs > rounding)
    while broken.any():
        watched |= broken
        normals, lengths = unit_normals(functionals[watched], root)
        wanted, margin, both = needs[watched] / lengths, rounding[watched] / lengths, exact[watched]
        multipliers, exists = _multipliers(
            np.vstack([normals, -normals[both]]), np.r_[wanted - margin, -(wanted + margin)[both]]
        )
        forces = multipliers[: len(both)]
        forces[both] += multipliers[len(both) :]
        if not exists:
            binding[watched] = forces > forces.max() / _ENDLESS
            return ShortestStep(None, binding, barred)
        binding[watched] = held = (forces > 0) | both
        # The step is found again from the binding rows, and corrected once, to meet them exactly.
        left, values, right = truncated_svd(normals[held])
        barred, step = root @ right.T, np.zeros(len(root))
        for _ in range(2):
            missing = (needs[binding] - functionals[binding] @ step) / lengths[held]
            step += barred @ (missing @ left / values)
        broken = ~watched & (needs - functionals @ step > rounding)
    return ShortestStep(step, binding, barred)


def unit_normals(functionals: Floats, root: Floats) -> tuple[Floats, Floats]:
    """The rows of functionals · root at unit length, or zero if no step moves them; and lengths."""
    normals = functionals @ root
    lengths = np.sqrt(squared_norms(normals.T))
    fixed = lengths <= _NEGLIGIBLE * (np.abs(functionals) @ np.sqrt(squared_norms(root.T)))
    normals[fixed], lengths[fixed] = 0, 1
    return normals / lengths[:, None], lengths


def truncated_svd(normals: Floats) -> tuple[Floats, Floats, Floats]:
    """Of rows of unit length, without the directions that are rounding."""
    left, values, right = np.linalg.svd(normals, full_matrices=False)
    real = values > _NEGLIGIBLE
    return left[:, real], values[real], right[real]


def _multipliers(normals: Floats, needs: Floats) -> tuple[Floats, bool]:
    """Lagrange's, up to a factor; or with no solution, weights under which the rows say 0 ≥ 1."""
    from scipy.optimize import nnls

    scale, last = needs.max(), np.eye(1, normals.shape[1] + 1, normals.shape[1])[0]
    if scale <= 0:
        return np.zeros(len(needs)), True
    for _ in range(2):  # the residual is 1/√(1 + ‖z‖²), and is accurate once ‖z‖ is near 1
        system = np.vstack([normals.T, needs / scale])
        multipliers = nnls(system, last, maxiter=_MOST_STEPS * len(needs))[0]
        residual = np.linalg.norm(system @ multipliers - last)
        if residual > 0.01 or residual < 1 / _ENDLESS:
            break
        scale /= residual
    return multipliers, bool(residual > 0.01)
