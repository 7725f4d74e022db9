"""The tail of the F distribution, which gives those of t and χ² too, without importing scipy."""

import math


def log_f_tail(ratio: float, numerator: float, denominator: float) -> float:
    """ln P(F > ratio), for these degrees of freedom."""
    if ratio <= 0:
        return 0.0
    # P = I_x(a, b), the regularised incomplete beta function.
    a, b = denominator / 2, numerator / 2
    x = denominator / (denominator + numerator * ratio)
    if x < (a + 1) / (a + b + 2):
        return _log_incomplete_beta(x, a, b)
    return math.log1p(-math.exp(_log_incomplete_beta(1 - x, b, a))) if x < 1 else 0.0


def log_normal_tails(square: float) -> float:
    """ln P(z² > square) for a standard normal z."""
    return math.log(max(math.erfc(math.sqrt(max(square, 0) / 2)), 1e-300))


def _log_incomplete_beta(x: float, a: float, b: float) -> float:
    """By the continued fraction 1/(1 + d₁/(1 + d₂/…)), evaluated forward (Lentz)."""
    fraction, upper, lower = 1.0, 1.0, 0.0
    for step in range(1, 400):
        m = step // 2
        d = -(a + m) * (a + b + m) if step % 2 else m * (b - m)
        d *= x / ((a + step - 1) * (a + step))
        upper, lower = 1 + d / upper, 1 / (1 + d * lower)
        fraction *= upper * lower
        if abs(upper * lower - 1) < 1e-6:
            break
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return a * math.log(x) + b * math.log1p(-x) - math.log(a * fraction) - log_beta
