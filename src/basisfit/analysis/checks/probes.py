"""Regression on ever more of some trial functions, to see whether any structure is there."""

import math
from dataclasses import dataclass

import numpy as np

from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats
from basisfit.analysis.checks.tails import log_f_tail

# Steps of about 1.5, so that few tests, each of which costs power, cover every scale.
_SIZES = (1, 2, 3, 5, 8, 12, 18, 27, 40, 60, 90, 135, 200)
_RIDGE = 1e-9  # far above the rounding of a Gram matrix, and far below any real function


@dataclass(frozen=True)
class Probe:
    """The trial functions, made orthonormal in order, and orthogonal to what is already fitted.

    Attributes
    ----------
    size, log_p
        How many of them give the best evidence, and the chance of that much in pure noise.
    """

    columns: Floats
    size: int
    log_p: float


def sizes_up_to(most: int) -> list[int]:
    """The numbers of functions that are tried."""
    return [size for size in _SIZES if size < most] + [most]


def probe(
    basis: Floats, trials: Floats, values: Floats, log_level: float, discount: float = 1
) -> Probe | None:
    """The F test of each size, for ``values`` orthogonal to ``basis``; None if none passes.

    Each ratio is multiplied by ``discount``, for values that are not independent.
    """
    freedom = len(values) - basis.shape[1]
    overlap, gram = basis.T @ trials, trials.T @ trials
    ridge = _RIDGE * np.diagonal(gram) + 1e-300
    inverse = np.linalg.inv(np.linalg.cholesky(gram - overlap.T @ overlap + np.diag(ridge)))
    # The ridge stands in for a function that adds nothing new; such a one is left out.
    inverse = inverse[inverse**2 @ ridge < 0.01][: freedom // 2]
    total = float(values @ values)
    if not len(inverse) or total == 0:
        return None
    explained = np.cumsum((inverse @ (trials.T @ values)) ** 2)
    sizes = sizes_up_to(len(inverse))
    tails = [_log_tail(explained[size - 1] / total, size, freedom, discount) for size in sizes]
    log_p = min(tails) + math.log(len(sizes))
    if log_p > log_level:
        return None
    columns = (trials - basis @ overlap) @ inverse.T
    return Probe(columns, sizes[int(np.argmin(tails))], log_p)


def _log_tail(share: float, size: int, freedom: int, discount: float) -> float:
    ratio = discount * share / size / (max(1 - share, 1e-12) / (freedom - size))
    return log_f_tail(ratio, size, freedom - size) if (ratio - 1) * math.sqrt(size) > 3 else 0.0


def log_p_if_uneven(basis: Floats, columns: Floats, values: Floats) -> float:
    """The F test again, allowing each row its own variance (Satterthwaite's approximation)."""
    scores = columns.T @ values
    room = np.maximum(1 - squared_norms(basis.T) - squared_norms(columns.T), 0.05)
    variances = (values - columns @ scores) ** 2 / room + 1e-24
    covariance = columns.T @ (columns * variances[:, None])
    trace, squares = float(np.trace(covariance)), float((covariance**2).sum())
    # A squared residual overstates the square of its variance threefold.
    shares = variances * squared_norms(columns.T)
    size = min(trace**2 / (squares - 2 / 3 * float(shares @ shares)), len(scores))
    freedom = min(3 * trace**2 / float(shares @ shares), float(room.sum()))
    return log_f_tail(float(scores @ scores) / trace, size, freedom)
