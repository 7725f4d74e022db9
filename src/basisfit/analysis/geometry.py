"""Least squares as the orthogonal projection of t on the span of Φ's columns."""

from dataclasses import dataclass, replace

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._numerics.qr import squared_norms, triangular_factor
from basisfit._numerics.threads import blocks
from basisfit._types import Floats
from basisfit.bases.design import block_length
from basisfit.model.prediction import joined, shaped, uncertainty
from basisfit.model.state import State
from basisfit.noise.constant import ConstantNoise
from basisfit.rows.dataset import Dataset
from basisfit.rows.rows import Chunk
from basisfit.rows.survey import survey
from basisfit.solvers.solve import solve
from basisfit.summary.digest import digest_groups


@dataclass(frozen=True, eq=False)
class Geometry:
    """The projection Φ Φ⁺ t for some rows. `Fit.geometry` returns it.

    With weights, lengths and angles are the weighted ones. Rows left out hold NaN.

    Attributes
    ----------
    projection, residual : ndarray
        They add up to t. Without a penalty, on the fitted rows, the first is the fit.
    orthogonality : float
        The largest cosine between the residual and a column of Φ: zero but for rounding.
    angle : float or ndarray
        Between t and its projection, in radians.
    leverage : ndarray
        The diagonal of Φ Φ⁺. It adds up to the rank.
    singular_values : ndarray
        Of Φ in the user's basis, descending.
    condition_number : float
        The first of those over the last that the rank allows.
    """

    projection: Floats
    residual: Floats
    orthogonality: float
    angle: float | Floats
    leverage: Floats
    singular_values: Floats
    condition_number: float


def geometry(state: State, dataset: Dataset) -> Geometry:
    """Project these rows' targets on the state's basis."""
    dataset = dataset if dataset.repeatable else Dataset(dataset.chunks())
    (digest,) = digest_groups(state.design, dataset, survey(dataset))
    estimate = solve(digest.design, digest.summary, digest.ranges, None, constrained=False)
    projected = replace(
        state, digest=digest, estimate=estimate, penalty=None, noise=ConstantNoise()
    )
    if not state.design.names:
        raise BasisfitError("the model has no basis function to project on")
    projections, residuals, leverages = [], [], []
    width, outputs = len(state.design.names), digest.summary.outputs
    factor = np.zeros((0, width + 2 * outputs))
    for chunk in dataset.chunks():
        rows = chunk.rows
        projection = projected.mean(rows.batch)
        precisions = np.ones(len(rows)) if rows.precisions is None else rows.precisions
        projections.append(chunk.spread(projection))
        residuals.append(chunk.spread(rows.targets - projection))
        leverages.append(
            chunk.spread(uncertainty(projected, rows.batch)[0][:, :1] * precisions[:, None])
        )
        factor = _extended(factor, state, chunk, projection, precisions)

    design, residual, fitted = np.split(factor, [width, width + outputs], axis=1)
    norms = [
        np.maximum(np.sqrt(squared_norms(part)), 1e-150) for part in (design, residual, fitted)
    ]
    values = np.linalg.svd(design, compute_uv=False)
    last = values[max(round(estimate.edf[0]), 1) - 1]
    return Geometry(
        projection=shaped(state, joined(projections, outputs)),
        residual=shaped(state, joined(residuals, outputs)),
        orthogonality=float(np.abs((design / norms[0]).T @ (residual / norms[1])).max()),
        angle=shaped(state, np.arctan2(norms[1], norms[2]))[()],
        leverage=joined(leverages, 1)[:, 0],
        singular_values=values.astype(float),
        condition_number=float(values[0] / last) if last else np.inf,
    )


def _extended(
    factor: Floats, state: State, chunk: Chunk, projection: Floats, precisions: Floats
) -> Floats:
    """The triangular factor of √w · [Φ | residual | projection], with a chunk's rows added."""
    for piece in blocks(len(chunk.rows), block_length(factor.shape[1])):
        rows = chunk.rows.take(piece)
        parts = [state.design.evaluate_user(rows.batch), rows.targets - projection[piece]]
        block = np.hstack([*parts, projection[piece]]) * np.sqrt(precisions[piece, None])
        factor = triangular_factor(np.vstack([factor, block]))
    return factor
