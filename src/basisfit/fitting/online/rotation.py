"""The compiled loop that rotates rows into a `Triangle`."""

import numpy as np

from basisfit._numerics.kernel import kernel
from basisfit._numerics.lanes import LANES, turn_lanes
from basisfit._types import Floats


@kernel
def rotate(
    rows: Floats,
    forget: float,
    tolerance: float,
    floor: float,
    pause: bool,
    unit: Floats,
    gauges: Floats,
    predictions: Floats,
) -> tuple[int, bool, bool]:
    """Returns the rows taken, and whether it stopped for a rise in rank, or for the floor."""
    size, outputs = rows.shape[1], predictions.shape[1]
    regressors = size - outputs
    d, negligible, usual, peak, rounding = gauges[0], gauges[1], gauges[2], gauges[3], gauges[4]
    # Whole vectors at fixed places pass from one turn to the next without stalling the processor.
    # The padding stays zero, and so does all that lies left of the diagonal.
    width = size + -size % LANES
    padded, x = np.zeros((size, width)), np.zeros(width)
    for j in range(size):
        for k in range(j, size):
            padded[j, k] = unit[j, k]
    taken, opened, low = 0, False, False
    while taken < len(rows) and not (low or (opened and pause)):
        for j in range(size):
            x[j] = rows[taken, j]
            d[j] *= forget
        for j in range(regressors):
            negligible[j] = forget * negligible[j] + (tolerance * x[j]) ** 2 + rounding[j]
        predictions[taken] = 0
        calm, weight = True, 1.0  # the weight falls to 1 / (1 + the row's leverage)
        for j in range(size):
            pivot, before = x[j], d[j]
            gain = weight * pivot * pivot
            after = before + gain
            if after <= (negligible[j] if j < regressors else 1e-300):
                x[j] = 0
                continue
            if j < regressors:
                opened |= before == 0
                for k in range(outputs):
                    predictions[taken, k] += pivot * padded[j, regressors + k]
                if forget < 1:
                    most = max(usual[j], peak[j]) if peak[j] else gain
                    usual[j] = forget * usual[j] + min(gain, most)
                    calm &= 10 * usual[j] > after  # no wild row dominates, here or further up
                    if calm and 2 * usual[j] > after:
                        peak[j] = max(peak[j], usual[j])
            cosine, sine = before / after, weight * pivot / after
            d[j], weight = after, weight * cosine
            for k in range(j - j % LANES, width, LANES):
                turn_lanes(padded, j * width + k, x, k, (-pivot, cosine, sine))
            padded[j, j] = 1
        for j in range(regressors if forget < 1 else 0):
            low |= 0 < d[j] < floor * peak[j]
        taken += 1
    for j in range(size):
        for k in range(j + 1, size):
            unit[j, k] = padded[j, k]
    return taken, opened and pause, low
