"""Gaussian bumps in one compiled loop. NumPy's exp vectorises only where there is AVX-512."""

import math

import numpy as np

from basisfit._numerics.kernel import kernel
from basisfit._types import Floats

# Taylor's series of 2⁻ˣ. Within ±½ the rest is below ε.
_SERIES = tuple((-math.log(2)) ** power / math.factorial(power) for power in range(13))
# In these units, a bump is 2 to the power of minus the squared distance.
_UNIT = math.sqrt(math.log(4))
# From this many centres, the inner loop is better run over them, as they stay in cache.
_LONG_ROW = 128


def compiled_bumps(points: Floats, centres: Floats, lowest: float) -> Floats:
    """exp(−½‖point − centre‖²), shape (points, centres).

    It is 0 where the exponent is below ``lowest``, which must be above −700.
    """
    axes = points.shape[1]
    by_axis, middles = (np.zeros((axes + -axes % 4, len(own))) for own in (points, centres))
    by_axis[:axes], middles[:axes] = points.T / _UNIT, centres.T / _UNIT
    by_rows = len(centres) >= _LONG_ROW
    inner, outer = (middles, by_axis) if by_rows else (by_axis, middles)
    values = np.empty((outer.shape[1], inner.shape[1]))
    _bumps(inner, outer, -lowest / math.log(2), values)
    return values if by_rows else values.T


@kernel
def _bumps(points: Floats, centres: Floats, reach: float, values: Floats) -> None:
    """Axes come in fours, which spares most of the loads and stores of the sums."""
    for j in range(len(values)):
        own = values[j]
        for k in range(0, len(points), 4):
            centre = (centres[k, j], centres[k + 1, j], centres[k + 2, j], centres[k + 3, j])
            for i in range(len(own)):
                square = own[i] if k else 0.0
                for axis in range(4):
                    square += (points[k + axis, i] - centre[axis]) ** 2
                own[i] = square
        for i in range(len(own)):
            square, c = own[i], _SERIES
            halvings = np.rint(square)
            x = square - halvings
            # Estrin's scheme: short chains overlap in the processor, as Horner's long one cannot.
            low = c[0] + c[1] * x + x**2 * (c[2] + c[3] * x)
            middle = c[4] + c[5] * x + x**2 * (c[6] + c[7] * x)
            high = c[8] + c[9] * x + x**2 * (c[10] + c[11] * x + c[12] * x**2)
            # Added to 2⁵², a whole number lies in the last bits, and a shift makes it an exponent.
            bits = np.float64(2.0**52 + 1023 - halvings).view(np.int64) << 52
            value = (low + x**4 * (middle + x**4 * high)) * np.int64(bits).view(np.float64)
            own[i] = 0.0 if square > reach else value
