"""One step of iterative refinement in double-double, which recovers the last digits.

The step solves ΦᵀΦ δ = Φᵀr with the factor already at hand. Only r and Φᵀr need the extra
precision, and they are computed from the original x.
"""

from dataclasses import replace

import numpy as np

from basisfit._numerics.double_double import DoubleDouble
from basisfit._numerics.qr import squared_norms
from basisfit._numerics.threads import blocks
from basisfit._types import EPSILON, Floats
from basisfit.rows.dataset import Dataset
from basisfit.solvers.estimate import Estimate
from basisfit.summary.digest import Digest

# In cells of Φ times outputs, at some 100 ns each: always worth refining, and worth a second
_SMALL, _AFFORDABLE = 100_000, 10_000_000
# where the condition number is above this, and so five digits or more were lost.
_ILL_CONDITIONED = 1e5
# The relative error in a reported value that is not worth a pass: its fourteenth digit.
_NEGLIGIBLE = 1e-13
# What evaluating a column and factorising it leave in it, as a share of its norm.
_ROUNDING = 4 * EPSILON
# Double-double makes a dozen temporaries of a block, which at this size all stay in cache.
_BLOCK_CELLS = 1 << 15


def refined(digest: Digest, estimate: Estimate, dataset: Dataset, length: int) -> Estimate:
    """The maximum-likelihood estimate improved, if that is cheap enough and converges."""
    if digest.design.wide:  # every cell of its Φ would be worked on, though nearly all are zero
        return estimate
    if any(estimate.binding.values()):  # the step would lead back to the free minimum
        return estimate
    design, summary, root = digest.design, digest.summary, estimate.covariances[0].dense_root()
    cells = length * summary.width * summary.outputs
    if not dataset.in_memory or cells > _AFFORDABLE:
        return estimate
    if cells > _SMALL:
        if squared_norms(summary.design) @ squared_norms(root.T) <= _ILL_CONDITIONED**2:
            return estimate
    elif _is_accurate(digest, estimate, root):
        return estimate
    gradient, rss = DoubleDouble.of(np.zeros_like(estimate.weights)), np.zeros(summary.outputs)
    for chunk in dataset.chunks():
        for piece in blocks(len(chunk.rows), max(_BLOCK_CELLS // estimate.weights.size, 16)):
            rows = chunk.rows.take(piece)
            matrix = design.evaluate_extended(rows.batch, summary.design_shift)[:, :, None]
            targets = DoubleDouble.of(rows.targets) - summary.target_shift
            residuals = weighted = targets - (matrix * estimate.weights).sum(1)
            if rows.precisions is not None:
                weighted = residuals * rows.precisions[:, None]
            gradient = gradient + (matrix * weighted[:, None]).sum(0)
            rss += (weighted.high * residuals.high).sum(0)
    explained = root.T @ gradient.high
    step = root @ explained
    if not _converges(summary.design, root, step, explained):
        return estimate
    weights = DoubleDouble.of(estimate.weights) + step
    coef = design.layout.convert_exactly(weights, summary.design_shift, summary.target_shift)
    rss = np.maximum(rss - squared_norms(explained), 0)
    return replace(estimate, weights=weights.high, coef=design.layout.named(coef), rss=rss)


def _is_accurate(digest: Digest, estimate: Estimate, root: Floats) -> bool:
    """Whether rounding is too slight to matter to σ or to any reported weight.

    To first order, errors δΦ and δt move the residuals r by δt − δΦw at most, and the weights by
    Φ⁺(δt − δΦw) + (ΦᵀΦ)⁻¹δΦᵀr. The sum of those norms is taken, as if no errors cancelled.
    """
    summary = digest.summary
    if estimate.undetermined or not digest.design.layout.is_representable:
        return False
    # In units of `_ROUNDING`, until the comparison.
    errors, width = summary.magnitudes, summary.width
    columns, residuals = errors[:width], np.sqrt(estimate.rss)
    moved = errors[width:] + columns @ np.abs(estimate.weights)
    tilted = residuals * (columns @ np.hypot.reduce(root, axis=1))
    gains = np.hypot.reduce(digest.reporting @ root, axis=1, keepdims=True)
    bounds, allowed = gains * (moved + tilted), _NEGLIGIBLE / _ROUNDING
    is_slight = (bounds < allowed * np.abs(estimate.coef)) & (moved < allowed * residuals)
    return np.count_nonzero(is_slight) == bounds.size


def _converges(design: Floats, root: Floats, step: Floats, explained: Floats) -> bool:
    """A factor too inaccurate to refine with fails to reproduce the step from its own image."""
    again = root.T @ (design.T @ (design @ step))
    return bool((squared_norms(again - explained) <= 0.01 * squared_norms(explained)).all())
