"""The Gram matrix of one polynomial or one Fourier series, from O(M) sums per row.

A product of two members of either family is a sum of two more:
TᵢTⱼ = (Tᵢ₊ⱼ + Tᵢ₋ⱼ)/2, and likewise for cosines and sines.
"""

import math
from collections.abc import Callable

import numpy as np

from basisfit._numerics.kernel import kernel, uniform
from basisfit._types import Floats
from basisfit.rows.rows import Rows

# Rows whose temporary arrays, of 256 kB each, stay in the second-level cache.
_BLOCK = 32_768
# Rows whose few working vectors, of 4 kB each, stay in the first-level cache.
_STRIP = 512
# Taylor's series of cos x and of sin(x)/x in x², highest power first.
_TAYLOR = tuple(
    ((-1) ** n / math.factorial(2 * n), (-1) ** n / math.factorial(2 * n + 1))
    for n in range(11, -1, -1)
)


def chebyshev_gram(
    key: str, centre: float, scale: float, degree: int, rows: Rows, target_shift: Floats
) -> Floats:
    """Of Tₖ((x − centre) · scale), where x has this key."""
    outputs = len(target_shift)
    count = 2 * (degree // 2 + 1)
    products, crosses = np.zeros((count, 2)), np.zeros((count, outputs))
    squares = _add_sums(
        _chebyshev_sums, key, (centre, scale), rows, target_shift, products, crosses
    )
    products, crosses = products[: degree + 1], crosses[: degree + 1]
    # Σ w Tₖ for k up to twice the degree, from Σ w Tₖ² and Σ w TₖTₖ₋₁.
    sums = np.empty(2 * degree + 1)
    sums[0::2] = 2 * products[:, 0] - products[0, 0]
    sums[1::2] = 2 * products[1:, 1] - products[1, 1]
    i, j = np.indices((degree + 1, degree + 1))
    return np.block([[(sums[i + j] + sums[abs(i - j)]) / 2, crosses], [crosses.T, squares]])


def fourier_gram(
    key: str, period: tuple[float, float], harmonics: int, rows: Rows, target_shift: Floats
) -> Floats:
    """Of cos jθ and sin jθ, for θ = 2πx/period. The period is given as a coarse and a fine part."""
    outputs = len(target_shift)
    products, crosses = np.zeros((harmonics + 1, 2, 2)), np.zeros((harmonics + 1, 2, outputs))
    squares = _add_sums(_wave_sums, key, period, rows, target_shift, products, crosses)
    # Σ w cos kθ and Σ w sin kθ for k up to twice the harmonics. At k = 0, products are of −θ and 0.
    sums = (2 * products - products[0]).reshape(-1, 2)[1:]
    i, j = np.indices((harmonics + 1, harmonics + 1))
    (cosines, sines), plus, minus = sums.T, i + j, abs(i - j)
    pairs = np.empty((harmonics + 1, 2, harmonics + 1, 2))
    pairs[:, 0, :, 0] = (cosines[minus] + cosines[plus]) / 2
    pairs[:, 1, :, 1] = (cosines[minus] - cosines[plus]) / 2
    pairs[:, 1, :, 0] = (sines[plus] + np.sign(i - j) * sines[minus]) / 2
    pairs[:, 0, :, 1] = pairs[:, 1, :, 0].T
    count = 2 * harmonics + 2
    kept = np.arange(count) != 1  # all but sin 0
    functions = pairs.reshape(count, count)[np.ix_(kept, kept)]
    products = crosses.reshape(count, outputs)[kept]
    return np.block([[functions, products], [products.T, squares]])


def _add_sums(
    sums: Callable[..., float],
    key: str,
    axis: tuple[float, float],
    rows: Rows,
    shift: Floats,
    *totals: Floats,
) -> Floats:
    """Run one of the kernels below on all the rows. Returns TᵀWT."""
    outputs = len(shift)
    squares = np.zeros((outputs, outputs))
    # One output needs no NumPy between calls, so one call frees the GIL for all the rows.
    for part in rows.pieces(max(len(rows), 1) if outputs == 1 else _BLOCK):
        x, precisions = uniform(np.asarray(part.batch[key])), part.precisions
        weights = uniform(np.empty(0) if precisions is None else precisions)
        targets = uniform(part.targets.T)
        square = sums(x, *axis, weights, targets, uniform(shift), *totals)
        if outputs == 1:
            squares += square
        else:
            shifted = targets - shift[:, None]
            squares += (shifted if precisions is None else shifted * precisions) @ shifted.T
    return squares


@kernel
def _chebyshev_sums(
    x: Floats,
    centre: float,
    scale: float,
    weights: Floats,
    targets: Floats,
    shift: Floats,
    products: Floats,
    crosses: Floats,
) -> float:
    """Two degrees at a time, each overwriting the one two below it. Returns Σ w (T − shift)²."""
    weighted, total = np.empty((len(targets), _STRIP)), 0.0
    twice, even, odd = np.empty(_STRIP), np.empty(_STRIP), np.empty(_STRIP)
    for start in range(0, len(x), _STRIP):
        count = min(_STRIP, len(x) - start)
        xs, w, t = x[start : start + count], weights[start : start + count], weighted[0]
        for output in range(len(targets)):
            given, origin, square = targets[output, start : start + count], shift[output], 0.0
            for i in range(count):
                value = given[i] - origin
                weighted[output, i] = w[i] * value if len(w) else value
                square += weighted[output, i] * value
            total += square
        for i in range(count):  # T₋₂ and T₋₁, from which the recurrence gives T₀ = 1
            u = (xs[i] - centre) * scale
            twice[i], even[i], odd[i] = 2 * u, 2 * u * u - 1, u
        for k in range(0, len(products), 2):
            square = before = cross = next_square = next_before = next_cross = 0.0
            for i in range(count):
                last = odd[i]
                value = twice[i] * last - even[i]
                following = twice[i] * value - last
                even[i], odd[i] = value, following
                own, next_own = (w[i] * value, w[i] * following) if len(w) else (value, following)
                square, next_square = square + own * value, next_square + next_own * following
                before, next_before = before + own * last, next_before + own * following
                cross, next_cross = cross + t[i] * value, next_cross + t[i] * following
            products[k, 0] += square
            products[k, 1] += before
            products[k + 1, 0] += next_square
            products[k + 1, 1] += next_before
            crosses[k, 0] += cross
            crosses[k + 1, 0] += next_cross
            for output in range(1, len(weighted)):
                other, cross, next_cross = weighted[output], 0.0, 0.0
                for i in range(count):
                    cross, next_cross = cross + other[i] * even[i], next_cross + other[i] * odd[i]
                crosses[k, output] += cross
                crosses[k + 1, output] += next_cross
    return total


@kernel
def _wave_sums(
    x: Floats,
    coarse: float,
    fine: float,
    weights: Floats,
    targets: Floats,
    shift: Floats,
    products: Floats,
    crosses: Floats,
) -> float:
    """``products[k]`` adds up w cos kθ times the cosine and sine of (k − 1)θ, and of kθ."""
    weighted, total = np.empty((len(targets), _STRIP)), 0.0
    step_cos, step_sin = np.empty(_STRIP), np.empty(_STRIP)
    cos, sin, turns, rest = np.empty(_STRIP), np.empty(_STRIP), np.empty(_STRIP), np.empty(_STRIP)
    frequency = 1 / (coarse + fine)
    for start in range(0, len(x), _STRIP):
        count = min(_STRIP, len(x) - start)
        xs, w, t = x[start:], weights[start:], weighted[0]
        for output in range(len(targets)):
            given, origin, square = targets[output, start:], shift[output], 0.0
            for i in range(count):
                value = given[i] - origin
                weighted[output, i] = w[i] * value if len(w) else value
                square += weighted[output, i] * value
            total += square
        for i in range(count):  # in a loop of its own, or the two parts would be added up first
            turns[i] = np.rint(xs[i] * frequency)
            rest[i] = xs[i] - turns[i] * coarse
        for i in range(count):
            half = (rest[i] - turns[i] * fine) * (np.pi * frequency)
            rest[i], cos[i], sin[i] = half if abs(half) < 2 else 2.0, 0.0, 0.0
        for even, odd in _TAYLOR:  # at half the angle: these vectorise, and libm does not
            for i in range(count):
                cos[i], sin[i] = cos[i] * rest[i] ** 2 + even, sin[i] * rest[i] ** 2 + odd
        for i in range(count):
            c, s = cos[i], sin[i] * rest[i]
            step_cos[i], step_sin[i] = (c - s) * (c + s), 2 * c * s
            cos[i], sin[i] = step_cos[i], -step_sin[i]
        for k in range(len(crosses)):
            square = product = cos_before = sin_before = cross_cos = cross_sin = 0.0
            for i in range(count):
                c = cos[i] * step_cos[i] - sin[i] * step_sin[i]
                s = sin[i] * step_cos[i] + cos[i] * step_sin[i]
                own = w[i] * c if len(weights) else c
                square, product = square + own * c, product + own * s
                cos_before, sin_before = cos_before + own * cos[i], sin_before + own * sin[i]
                cross_cos, cross_sin = cross_cos + t[i] * c, cross_sin + t[i] * s
                cos[i], sin[i] = c, s
            products[k, 0, 0] += cos_before
            products[k, 0, 1] += sin_before
            products[k, 1, 0] += square
            products[k, 1, 1] += product
            crosses[k, 0, 0] += cross_cos
            crosses[k, 1, 0] += cross_sin
            for output in range(1, len(weighted)):
                other, cross_cos, cross_sin = weighted[output], 0.0, 0.0
                for i in range(count):
                    cross_cos += other[i] * cos[i]
                    cross_sin += other[i] * sin[i]
                crosses[k, 0, output] += cross_cos
                crosses[k, 1, output] += cross_sin
    return total
