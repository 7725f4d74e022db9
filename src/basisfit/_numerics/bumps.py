"""Gaussian bumps in one compiled loop. NumPy's exp vectorises only where there is AVX-512."""

import math

import numpy as np

from basisfit._numerics.kernel import kernel
from basisfit._types import Floats

# Taylor's series of 2⁻ˣ. Within ±½ the rest is below ε.
_SERIES = tuple((-math.log(2)) ** power / math.factorial(power) for power in range(13))


def compiled_bumps(points: Floats, centres: Floats, widths: Floats, lowest: float) -> Floats:
    """exp(−½‖(point − centre)/widths‖²), shape (points, centres), in Fortran order.

    It is 0 where the exponent is below ``lowest``, which must be above −700.
    """
    axes = len(widths)
    by_axis, middles, rates = (
        np.zeros((axes + -axes % 4, length)) for length in (len(points), len(centres), 1)
    )
    by_axis[:axes], middles[:axes] = points.T, centres.T
    rates[:axes, 0] = 1 / (widths * math.sqrt(math.log(4)))  # so that a bump is 2^−‖gap · rates‖²
    values = np.empty((len(centres), len(points)))
    _bumps(by_axis, middles, rates[:, 0], -lowest / math.log(2), values)
    return values.T


@kernel
def _bumps(points: Floats, centres: Floats, rates: Floats, reach: float, values: Floats) -> None:
    """Axes come in fours, which spares most of the loads and stores of the sums."""
    for j in range(len(values)):
        own = values[j]
        for k in range(0, len(rates), 4):
            centre = (centres[k, j], centres[k + 1, j], centres[k + 2, j], centres[k + 3, j])
            rate = (rates[k], rates[k + 1], rates[k + 2], rates[k + 3])
            for i in range(len(own)):
                square = own[i] if k else 0.0
                for axis in range(4):
                    square += ((points[k + axis, i] - centre[axis]) * rate[axis]) ** 2
                own[i] = square
        for i in range(len(own)):
            square = own[i]
            halvings = np.rint(square)
            rest = square - halvings
            even, odd = _SERIES[12], 0.0  # two short chains overlap, as one long cannot
            for power in range(10, -1, -2):
                even = even * (rest * rest) + _SERIES[power]
                odd = _SERIES[11] if power == 10 else odd * (rest * rest) + _SERIES[power + 1]
            # Added to 2⁵², a whole number lies in the last bits, and a shift makes it an exponent.
            bits = np.float64(2.0**52 + 1023 - halvings).view(np.int64) << 52
            value = (even + odd * rest) * np.int64(bits).view(np.float64)
            own[i] = 0.0 if square > reach else value
