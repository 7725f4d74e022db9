"""Double-double arithmetic against exact fractions."""

from fractions import Fraction

import numpy as np
import pytest

from basisfit._numerics.double_double import DoubleDouble

fractions = np.frompyfunc(Fraction, 1, 1)


def exact(value):
    value = DoubleDouble.of(value)
    return fractions(value.high) + fractions(value.low)


def drawn(rng, shape):
    high = rng.normal(size=shape) * 10.0 ** rng.uniform(-6, 6, shape)
    return DoubleDouble(high, high * rng.uniform(-5e-17, 5e-17, shape))


@pytest.mark.parametrize("is_plain", [False, True])
def test_products_and_differences_keep_thirty_digits(is_plain):
    rng = np.random.default_rng(0)
    a, b = drawn(rng, 200), drawn(rng, 200)
    b.high[:50], b.low[:50] = a.high[:50], 0
    b = b.high if is_plain else b
    assert (abs(exact(a * b) / (exact(a) * exact(b)) - 1) < 1e-30).all()
    error = exact(a - b) - (exact(a) - exact(b))
    assert (abs(error) < 1e-30 * (abs(exact(a)) + abs(exact(b)))).all()


@pytest.mark.parametrize("length", [1, 3, 100, 5000])
@pytest.mark.parametrize("scale", [2.0**-400, 1, 2.0**400])
def test_a_sum_keeps_thirty_digits_of_its_terms_however_they_cancel(length, scale):
    terms = drawn(np.random.default_rng(length), (length, 2)) * scale
    terms.high[-1, 0], terms.low[-1, 0] = -terms.high[:-1, 0].sum(), 0
    values = exact(terms)
    assert (abs(exact(terms.sum(0)) - values.sum(0)) <= 1e-30 * abs(values).sum(0)).all()
