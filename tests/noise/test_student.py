import numpy as np
import pytest
from scipy import stats

import basisfit as bf

GRID = np.linspace(0, 1, 200)


@pytest.mark.parametrize("size", [5, 1e30])
def test_gross_outliers_cost_little(size):
    rng, errors = np.random.default_rng(0), []
    for _ in range(3):
        x = rng.random(400)
        y = np.sin(4 * np.pi * x) + 0.1 * rng.standard_normal(400)
        y[:20] += size * rng.uniform(0.5, 2, 20)
        robust = bf.fit(bf.Spline(), x, y, noise="student")
        clean = bf.fit(bf.Spline(), x[20:], y[20:])
        errors.append([fit.predict(GRID) - np.sin(4 * np.pi * GRID) for fit in (robust, clean)])
    robust_error, clean_error = np.sqrt(np.mean(np.square(errors), axis=(0, 2)))
    assert robust_error < 1.5 * clean_error


def test_a_constant_agrees_with_scipy_and_with_fisher_information():
    y = 7 + 2 * np.random.default_rng(0).standard_t(3, 4000)
    dof, centre, scale = stats.t.fit(y)
    fit = bf.fit("y ~ 1", {"y": y}, noise="student")
    assert [fit.noise["dof"], fit.coef[0], fit.sigma] == pytest.approx([dof, centre, scale], 5e-3)
    assert fit.log_likelihood == pytest.approx(
        stats.t.logpdf(y, dof, centre, scale).sum(), abs=0.01
    )
    assert fit.stderr[0] == pytest.approx(scale * np.sqrt((dof + 3) / (dof + 1) / 4000), rel=0.03)


def test_an_automatic_degree_is_chosen_without_the_outliers():
    x = np.linspace(-1, 1, 200)
    y = x**3 + 0.02 * np.random.default_rng(0).standard_normal(200)
    y[5::20] += 100
    fit = bf.fit("y ~ poly(x, 'auto')", {"x": x, "y": y}, noise="student")
    assert fit.predict({"x": x}) == pytest.approx(x**3, abs=0.03)


def test_an_exact_line_with_outliers_is_found_and_noted():
    x = np.arange(40.0)
    with pytest.warns(bf.BasisfitWarning, match="noise-at-edge"):
        fit = bf.fit(bf.Linear(), x, 1 + 2 * x + 50 * (x % 13 == 5), noise="student")
    assert fit.coef == pytest.approx([1, 2], abs=1e-6)
