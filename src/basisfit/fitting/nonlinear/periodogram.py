"""The frequencies that stand out in unevenly spaced rows."""

import numpy as np

from basisfit._types import Floats

# Frequencies for each width of a peak, so that the nearest is within a twentieth of a cycle.
_OVERSAMPLING = 10
# Cells for each cycle of the highest frequency, which moves no row by over a sixteenth of one.
_CELLS_PER_CYCLE = 8
# 64 MB of cells, and a tenth of a second.
_MOST_CELLS = 1 << 23
# Rows that come in bursts resolve what the gaps inside a burst do. One gap in ten is that short.
_SHORT_GAP = 0.1
# Enough for the aliases of a few lines and of their harmonics.
_PEAKS = 40
# A judgement: by the third harmonic even a sawtooth has shown 83% of its power.
_HARMONICS = 3


def strong_frequencies(x: Floats, residuals: Floats, low: float, high: float) -> Floats:
    """The peaks of the power |Σ r·exp(−2πifx)|², in cycles for a unit of x, between two limits.

    With no upper limit it is half a cycle in a short gap: Nyquist's, if the rows are even.
    """
    places = np.unique(x)
    span = places[-1] - places[0]
    if not np.isfinite(high):
        high = max(0.5 / np.quantile(np.diff(places), _SHORT_GAP, method="lower"), 2 * low)
    cycles = (high - low) * span
    oversampling = min(max(_MOST_CELLS / (_CELLS_PER_CYCLE * cycles), 2), _OVERSAMPLING)
    count = int(min(cycles * oversampling + 2, _MOST_CELLS // _CELLS_PER_CYCLE))
    spacing = min(1 / (oversampling * span), (high - low) / (count - 1))
    power = _power(x - places[0], residuals, low, spacing, count)
    frequencies = low + spacing * np.arange(count)
    # A wave that is far from a sine may show only when its harmonics are added up.
    together = sum(
        np.interp(j * frequencies, frequencies, power, right=0) for j in range(1, _HARMONICS + 1)
    )
    found = frequencies[np.union1d(_peaks(power), _peaks(together))]
    # Less than a cycle or two makes no peak where it should.
    slow = np.arange(1, 9) / (4 * span)
    return np.union1d(found[found > 0], slow[(slow >= low) & (slow <= high)])


def _power(x: Floats, residuals: Floats, first: float, spacing: float, count: int) -> Floats:
    """At first + k·spacing, by one FFT of the rows rounded to a fine grid."""
    cells = 1 << (count * _CELLS_PER_CYCLE // 2).bit_length()
    # Measured from the middle frequency, the rest need a grid half as fine.
    middle = count // 2
    turned = residuals * np.exp(-2j * np.pi * (first + middle * spacing) * x)
    grid = np.zeros(cells, dtype=np.complex64)
    np.add.at(grid, np.rint(x * spacing * cells).astype(int) % cells, turned / np.abs(turned).max())
    return np.abs(np.fft.fft(grid)[np.arange(count) - middle]) ** 2


def _peaks(power: Floats) -> Floats:
    padded = np.r_[0, power, 0]
    tops = np.flatnonzero((power >= padded[:-2]) & (power >= padded[2:]))
    return tops[np.argsort(-power[tops])[:_PEAKS]]
