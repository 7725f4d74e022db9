import numpy as np
import pytest
from scipy.stats import norm

import basisfit as bf


def branches(rng, n):
    x = rng.random(n)
    return x, np.sin(2 * np.pi * x) + rng.choice([-0.5, 0.5], n) + 0.05 * rng.standard_normal(n)


@pytest.fixture(scope="module")
def fit():
    return bf.fit(bf.Spline(), *branches(np.random.default_rng(0), 600), noise="mixture")


def test_two_branches_are_found(fit):
    assert fit.noise["components"] == 2
    assert fit.noise["sds"] == pytest.approx([0.05, 0.05], rel=0.15)
    p = fit.predictive([0.25, 0.5])
    assert np.array(p.modes) == pytest.approx(np.array([[0.5, 1.5], [-0.5, 0.5]]), abs=0.03)
    assert p.mean == pytest.approx((p.component_weights * p.component_means).sum(1))
    assert fit.predict([0.25, 0.5]) == pytest.approx(p.mean)
    assert p.sd == pytest.approx([0.5, 0.5], abs=0.02)


def test_fresh_rows_are_nearly_as_likely_as_under_the_truth(fit):
    x, y = branches(np.random.default_rng(1), 4000)
    p, e = fit.predictive(x), y - np.sin(2 * np.pi * x)
    truth = np.log((norm.pdf(e, 0.5, 0.05) + norm.pdf(e, -0.5, 0.05)) / 2)
    assert abs(truth.mean() - p.logpdf(y).mean()) < 0.1
    for q in (0.05, 0.3, 0.9):
        assert (y < p.quantile(q)).mean() == pytest.approx(q, abs=0.04)


def test_the_design_is_not_offered_as_a_way_to_predict(fit):
    with pytest.raises(bf.BasisfitError, match="not design @ coef"):
        fit.design([0.5])


def test_an_inverse_function_has_three_branches_in_the_middle_and_one_at_the_ends():
    rng = np.random.default_rng(0)
    t = rng.random(600)
    x = t + 0.3 * np.sin(2 * np.pi * t) + rng.uniform(-0.1, 0.1, 600)
    modes = bf.fit(bf.Spline(), x, t, noise="mixture").predictive([0.1, 0.5, 0.9]).modes
    assert modes[1] == pytest.approx([0.22, 0.49, 0.77], abs=0.04)
    assert len(modes[0]) == len(modes[2]) == 1


def test_lines_that_cross_are_told_apart():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 300)
    y = rng.choice([-1, 2], 300) * x + 0.1 * rng.standard_normal(300)
    means = bf.fit(bf.Linear(), x, y, noise="mixture").predictive([0, 1]).component_means
    assert np.sort(means[1] - means[0]) == pytest.approx([-1, 2], abs=0.05)


def test_one_curve_is_least_squares():
    rng = np.random.default_rng(0)
    x = rng.random(200)
    y = x + rng.standard_normal(200)
    fit = bf.fit(bf.Linear(), x, y, noise="mixture")
    line, squares = np.polyfit(x, y, 1, full=True)[:2]
    assert fit.noise["components"] == 1
    assert fit.predict([0, 1]) == pytest.approx(np.polyval(line, [0, 1]))
    assert fit.aic == pytest.approx(200 * (np.log(2 * np.pi * squares[0] / 200) + 1) + 4, abs=0.05)
