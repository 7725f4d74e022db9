"""Plain least squares by back-substitution, where no rank has to be decided."""

import numpy as np
from scipy.linalg import lapack

from basisfit._types import EPSILON
from basisfit.bases.design import Design
from basisfit.rows.survey import Ranges
from basisfit.solvers.covariance import DenseCovariance
from basisfit.solvers.directions import QR_ROUNDING
from basisfit.solvers.estimate import Estimate
from basisfit.solvers.notes import about_freedom
from basisfit.summary.summary import Summary

# Square each column's rounding over its distance from the span of the others, and add. Below 1,
# `reduce_to_penalised` finds full rank; this leaves a hundredfold margin in the distances.
_CLEAR_OF_ROUNDING = 1e-4
_ROUNDING = 2 * EPSILON + QR_ROUNDING  # of evaluating a column, and of factorising it


def full_rank_estimate(
    design: Design, summary: Summary, ranges: Ranges, variance: float | None
) -> Estimate | None:
    """w = R⁻¹Qᵀt; or None unless every working weight is free, and clearly determined."""
    layout = design.layout
    is_free = design.intercept and not layout.constraints and len(layout.reported) == design.size
    if not is_free or any(term.is_flat(ranges) for term in design.terms):
        return None
    factor, sizes = summary.design, summary.magnitudes
    # No less than the ``noise`` of `Directions`.
    noise = _ROUNDING * sizes[1 : summary.width] + sizes.item(0) * design.rounding(ranges)
    root, is_singular = lapack.dtrtri(factor)
    shares = root[1:].T * noise
    if is_singular or not np.vdot(shares, shares) < _CLEAR_OF_ROUNDING:
        return None
    weights = lapack.dtrtrs(factor, summary.targets)[0]
    return Estimate(
        weights=weights,
        coef=layout.convert(weights, summary.design_shift, summary.target_shift),
        covariances=(DenseCovariance(root),),
        rss=summary.least_rss,
        edf=np.array([float(len(root))]),
        notes=tuple(about_freedom(summary.count, len(root), variance)),
    )
