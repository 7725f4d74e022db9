"""A basis with no size finds one that suits the curve."""

import numpy as np
import pytest

import basisfit as bf


def error(basis, x, truth, noise, rng):
    fit = bf.fit(basis, x, truth + rng.normal(0, noise, len(x)))
    return np.sqrt(np.mean((fit.predict(x) - truth) ** 2)) / noise


@pytest.mark.parametrize("family", [bf.Spline, bf.Gaussian, bf.Sigmoid])
@pytest.mark.parametrize(
    "curve", [lambda x: np.exp(-(((x - 0.4) / 0.02) ** 2)), lambda x: np.sin(40 * np.pi * x)]
)
def test_fine_detail_is_resolved(rng, family, curve):
    x = rng.uniform(size=2000)
    assert error(family(), x, curve(x), 0.1, rng) < 0.3


def test_an_oscillation_too_fast_for_the_first_sizes_is_found(rng):
    x = rng.uniform(size=5000)
    assert error(bf.Spline(), x, np.sin(160 * np.pi * x), 0.2, rng) < 0.4


def test_skewed_x_gets_knots_where_the_rows_are(rng):
    x = rng.lognormal(0, 1.5, 1000)
    ours, even = (
        error(basis, x, np.sin(2 * np.log(x)), 0.2, rng)
        for basis in (bf.Spline(), bf.Spline(size=200))
    )
    assert ours < even / 3


def test_each_additive_term_gets_its_own_size(rng):
    x = rng.uniform(size=(3000, 2))
    fit = bf.fit(bf.Spline(), x, np.sin(60 * x[:, 0]) + x[:, 1] + rng.normal(0, 0.2, 3000))
    assert fit.term_edf["spline(x0)"] > 25
    assert fit.term_edf["spline(x1)"] < 3


def test_thirty_points_on_a_line_are_not_bent(rng):
    x = np.linspace(0, 1, 30)
    edfs = [bf.fit(bf.Spline(), x, x + rng.normal(0, 0.3, 30)).edf for _ in range(40)]
    assert np.median(edfs) < 2.05
    assert np.mean(edfs) < 2.6


def test_bands_cover_the_truth(rng):
    x, inside = np.linspace(0, 1, 150), []
    for _ in range(60):
        fit = bf.fit(bf.Spline(), x, np.sin(7 * x) + rng.normal(0, 0.3, 150))
        lower, upper = fit.predictive(x).mean_interval(0.95)
        inside.append((lower < np.sin(7 * x)) & (np.sin(7 * x) < upper))
    assert 0.92 < np.mean(inside) < 0.985
