"""Small fits keep thirteen digits, whether or not that takes a pass in double-double."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import basisfit as bf
from basisfit.bases.design import Design


def exact_fit(x, y, degree):
    with mpmath.workdps(250):
        powers = mpmath.matrix([[mpmath.mpf(v) ** k for k in range(degree + 1)] for v in x])
        targets = mpmath.matrix(y.tolist())
        coef = mpmath.lu_solve(powers.T * powers, powers.T * targets)
        sigma = mpmath.norm(targets - powers * coef) / mpmath.sqrt(len(x) - degree - 1)
        return [float(value) for value in coef], float(sigma)


def curve(noise, origin=0):
    rng = np.random.default_rng(0)
    x = rng.random(60)
    return x + origin, 1 + np.sin(6 * x) + rng.normal(0, noise, 60)


@pytest.mark.parametrize("degree", [1, 3, 10])
@pytest.mark.parametrize("noise", [1, 0.1, 1e-9])
@pytest.mark.parametrize("origin", [0, -0.5, 1000])
def test_thirteen_digits(degree, noise, origin):
    x, y = curve(noise, origin)
    fit, (coef, sigma) = bf.fit(bf.Polynomial(degree=degree), x, y), exact_fit(x, y, degree)
    assert_allclose([*fit.coef, fit.sigma], [*coef, sigma], rtol=1e-13)


def test_a_weight_that_is_tiny_beside_the_others_keeps_its_digits():
    x, y = curve(0.1)
    y -= exact_fit(x, y, 3)[0][0] - 1e-9
    assert_allclose(bf.fit(bf.Polynomial(degree=3), x, y).coef, exact_fit(x, y, 3)[0], rtol=1e-13)


def test_an_ordinary_fit_is_spared_the_pass(monkeypatch):
    monkeypatch.delattr(Design, "evaluate_extended")
    x, y = curve(0.1)
    assert_allclose(bf.fit(bf.Polynomial(degree=3), x, y).coef, exact_fit(x, y, 3)[0], rtol=1e-13)
