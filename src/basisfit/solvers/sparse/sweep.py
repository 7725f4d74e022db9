"""The lasso along a whole grid of λ in one compiled loop, from the Gram matrix.

It follows the path from bend to bend. That is quick, but neither ties nor nearly dependent
columns are provided for, so its answers are only proposals, which the caller checks.
"""

import math

import numpy as np

from basisfit._numerics.kernel import kernel, uniform
from basisfit._types import Floats

# It gives up at a column with less than this share of its square outside the span of the others.
_LEAST_PIVOT = 1e-6
_BENDS_PER_COLUMN = 8  # a path seldom has more than two, so this only ends a cycle


def proposed_path(design: Floats, target: Floats, thresholds: Floats) -> Floats:
    """Minimisers of ‖b − Aw‖²/2 + t·Σ|w| at descending t; NaN from where it gave up."""
    weights = np.full((len(thresholds), design.shape[1]), np.nan)
    _sweep(uniform(design.T @ design), uniform(target @ design), uniform(thresholds), weights)
    return weights


@kernel
def _sweep(gram: Floats, moments: Floats, thresholds: Floats, weights: Floats) -> None:
    """Between two bends, w = free − t·shrinkage on the support, and Aᵀr = leftover + t·drift."""
    width = len(moments)
    support, signs, lower = np.zeros(width, np.int64), np.zeros(width), np.zeros((width, width))
    explained, tilt, free = np.zeros(width), np.zeros(width), np.zeros(width)
    shrinkage, leftover, drift = np.zeros(width), np.zeros(width), np.zeros(width)
    size = factorised = done = 0
    for _ in range(_BENDS_PER_COLUMN * (width + 1)):
        for i in range(factorised, size):  # the new rows of Cholesky's factor
            column = support[i]
            for k in range(i + 1):
                rest = gram[column, support[k]]
                for m in range(k):
                    rest -= lower[i, m] * lower[k, m]
                if k == i and not rest > _LEAST_PIVOT * gram[column, column]:
                    return
                lower[i, k] = rest / lower[k, k] if k < i else math.sqrt(rest)
            moment, sign = moments[column], signs[column]
            for k in range(i):
                moment, sign = moment - lower[i, k] * explained[k], sign - lower[i, k] * tilt[k]
            explained[i], tilt[i] = moment / lower[i, i], sign / lower[i, i]
        for j in range(width):
            free[j], shrinkage[j], leftover[j], drift[j] = explained[j], tilt[j], moments[j], 0.0
        for i in range(size - 1, -1, -1):
            own, slope, row = free[i] / lower[i, i], shrinkage[i] / lower[i, i], gram[support[i]]
            free[i], shrinkage[i] = own, slope
            for k in range(i):
                free[k] -= own * lower[i, k]
                shrinkage[k] -= slope * lower[i, k]
            for j in range(width):
                leftover[j] -= own * row[j]
                drift[j] += slope * row[j]

        bend, entering, leaving = 0.0, -1, -1
        for j in range(width):
            closing = 1 - math.copysign(1.0, leftover[j]) * drift[j]
            if signs[j] == 0 and closing > 0 and abs(leftover[j]) > bend * closing:
                bend, entering = abs(leftover[j]) / closing, j
        for i in range(size):
            if signs[support[i]] * shrinkage[i] < 0 and free[i] / shrinkage[i] > bend:
                bend, leaving = free[i] / shrinkage[i], i
        # Within rounding of a bend, the weight that is about to enter is still exactly zero.
        while done < len(thresholds) and thresholds[done] >= bend * (1 - 1e-12):
            weights[done] = 0.0
            for i in range(size):
                weights[done, support[i]] = free[i] - thresholds[done] * shrinkage[i]
            done += 1
        if done == len(thresholds):
            return
        if leaving >= 0:
            signs[support[leaving]], size, factorised = 0.0, size - 1, leaving
            for i in range(leaving, size):
                support[i] = support[i + 1]
        elif entering < 0:
            return
        else:
            support[size], signs[entering] = entering, math.copysign(1.0, leftover[entering])
            size, factorised = size + 1, size
