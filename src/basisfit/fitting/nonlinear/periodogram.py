"""The frequencies that stand out in unevenly spaced rows."""

import numpy as np

from basisfit._types import Floats, Integers

# Frequencies for each width of a peak, so that the nearest is within a sixteenth of a cycle.
_OVERSAMPLING = 8
# Cells of the FFT for each frequency, which moves no row by over a sixteenth of a cycle.
_CELLS_EACH = 4
# An FFT of 32 MB and a tenth of a second.
_MOST_FREQUENCIES = 1 << 20
# Rows that come in bursts resolve what the gaps inside a burst do. One gap in ten is that short.
_SHORT_GAP = 0.1
# Uneven rows resolve more still. This is 100 times Nyquist's limit for their mean gap, as long as
# the FFT takes a hundredth of a second.
_CYCLES_A_ROW, _MOST_CYCLES = 50, 15_000
# An alias with this share of the true line's power is easily taken for it in noise.
_IN_STEP = 0.9
# A judgement: enough for the aliases of a few lines.
_PEAKS = 24
# A judgement: the strongest line of a wave is seldom a higher harmonic than this.
_HARMONICS = 4


def _shortest_period(x: Floats) -> float:
    """The least that is looked for: Nyquist's limit on even rows, and far less on uneven ones."""
    places = np.unique(x) - x.min()
    if len(places) < 2:
        return np.inf
    span, gap = places[-1], np.quantile(np.diff(places), _SHORT_GAP, method="lower")
    low, high = 0.5 / gap, min(_CYCLES_A_ROW * len(places), _MOST_CYCLES) / span
    if high <= low or abs(np.exp(2j * np.pi * places / gap).mean()) ** 2 > _IN_STEP:
        return float(2 * gap)
    # Where the rows are all in step with some frequency, half of it mirrors all that lie above.
    spacing = 1 / (_OVERSAMPLING * span)
    window = _power(places, np.ones(len(places)), low, spacing, int((high - low) / spacing) + 1)
    mirrors = np.flatnonzero(window > _IN_STEP * len(places) ** 2)
    return float(2 / (low + spacing * mirrors[0]) if mirrors.size else 1 / high)


def strong_frequencies(x: Floats, residuals: Floats, low: float, high: float) -> Floats:
    """Fundamentals from ``low`` to ``high`` that the power |Σ r·exp(−2πifx)|² suggests.

    They are in cycles for a unit of x, the likeliest first.
    """
    span, resolved = np.ptp(x), 1 / _shortest_period(x)
    high = high if np.isfinite(high) else max(resolved, 2 * low)
    width = max(high, min(_HARMONICS * high, resolved)) - low
    # Too many cycles are looked at more coarsely, and then only the slower ones.
    spacing = np.clip(width / _MOST_FREQUENCIES, 1 / (_OVERSAMPLING * span), 1 / (2 * span))
    spacing = min(spacing, (high - low) / _OVERSAMPLING)
    frequencies = low + spacing * np.arange(min(int(width / spacing) + 1, _MOST_FREQUENCIES))
    power = _power(x - x.min(), residuals, low, spacing, len(frequencies))
    # A wave that is far from a sine may show only when its harmonics are added up.
    orders = np.arange(1, _HARMONICS + 1)
    together = np.interp(np.outer(orders, frequencies), frequencies, power, right=0).sum(0)
    lines, waves = (frequencies[_peaks(each)] for each in (power, together * (frequencies <= high)))
    # Less than a cycle or two makes no peak where it should.
    slow = np.arange(1, 9) / (4 * span)
    found = np.r_[np.outer(lines[:6], 1 / orders).ravel(), waves, slow, lines[6:]]
    return found[(found > 0) & (found >= low) & (found <= high)]


def is_harmonic_of(x: Floats, period: float, longer: float) -> bool:
    """Whether these rows see the period as an overtone of the longer one, if only by an alias."""
    turns = 2j * np.pi * (x - x[0])
    overtones = np.outer(np.arange(2, 2 * _HARMONICS) / longer, turns)
    steps = [np.exp(overtones + sign * turns / period).mean(1) for sign in (1, -1)]
    return bool(np.abs(steps).max() ** 2 > _IN_STEP / 2)


def aliased_power(x: Floats, curve: Floats, roots: Floats, period: float, harmonics: int) -> float:
    """The sum of squares of √w times a curve that is owed to harmonics too fast for the rows."""
    resolved = max(int(period / _shortest_period(x) + 0.01), 1)
    if resolved >= harmonics:
        return 0.0
    angles = np.outer(2 * np.pi * (x - x[0]) / period, np.arange(resolved + 1))
    waves = np.hstack([np.cos(angles), np.sin(angles)]) * roots[:, None]
    left = curve - waves @ np.linalg.lstsq(waves, curve)[0]
    return float(left @ left)


def _power(x: Floats, residuals: Floats, first: float, spacing: float, count: int) -> Floats:
    """At first + k·spacing, by one FFT of the rows rounded to a fine grid."""
    cells, middle = 1 << (count * _CELLS_EACH - 1).bit_length(), count // 2
    # Measured from the middle frequency, the rest need a grid half as fine.
    turned = residuals * np.exp(-2j * np.pi * (first + middle * spacing) * x)
    grid = np.zeros(cells, dtype=np.complex64)
    np.add.at(grid, np.rint(x * spacing * cells).astype(int) % cells, turned / np.abs(turned).max())
    return np.abs(np.fft.fft(grid)[np.arange(count) - middle]) ** 2


def _peaks(power: Floats) -> Integers:
    padded = np.r_[0, power, 0]
    tops = np.flatnonzero((power > padded[:-2]) & (power >= padded[2:]))
    return tops[np.argsort(-power[tops])[:_PEAKS]]
