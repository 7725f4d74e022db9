import numpy as np
import pytest
from scipy.interpolate import BSpline

import basisfit as bf

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")

FORMULAS = [
    "y ~ a + b",
    "y ~ 0 + a + b",
    "y ~ poly(a, 4)",
    "y ~ 0 + poly(a, 2)",
    "y ~ poly(a, b, degree=2)",
    "y ~ a * b + a",
    "y ~ g + a",
    "y ~ 0 + g * a",
    "y ~ spline(a, size=6, domain=(0, 1)) + spline(b, size=5, domain=(0, 1))",
    "y ~ 0 + spline(a, size=6, domain=(0, 1))",
    "y ~ fourier(a, period=1, harmonics=2)",
    "y + z ~ gaussian(a, size=4, domain=(0, 1))",
    "log(z) ~ sqrt(a)",
]


def table(n=80):
    rng = np.random.default_rng(0)
    a, b, noise = rng.uniform(size=(3, n))
    b[:5] = b[0]
    g = np.resize(["m", "m", "z", "m", "z", "z", "m", "c"], n)
    return {"a": a, "b": b, "g": g, "y": np.sin(4 * a) + b + noise, "z": 2 + a - noise}


def rows(data, which):
    return {name: column[which] for name, column in data.items()}


def rms(errors):
    return np.sqrt(np.mean(errors**2))


@pytest.mark.parametrize("formula", FORMULAS)
def test_equals_the_batch_fit_from_the_first_row_on(formula):
    data, learner = table(), bf.Online(formula)
    for n in (1, 2, 4, 8, 80) if "0 +" not in formula else (80,):
        learner.update(rows(data, slice(learner.n, n)))
        fit = bf.fit(formula, rows(data, slice(n)), penalty=None)
        assert learner.names == fit.names
        np.testing.assert_allclose(learner.coef, fit.coef, rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(learner.predict(data), fit.predict(data), atol=1e-10)
    np.testing.assert_allclose(
        learner.predictive(data).interval(), fit.predictive(data).interval(), atol=1e-9
    )


@pytest.mark.parametrize("rule", [bf.RLS(), bf.RLS(0.9), bf.LMS(), bf.NLMS(decay=0.1)])
@pytest.mark.parametrize("formula", FORMULAS)
def test_row_by_row_with_a_save_midway_equals_one_call(formula, rule, tmp_path):
    data, whole, learner = table(40), bf.Online(formula, rule), bf.Online(formula, rule)
    expected, found = whole.update(data), []
    for i in range(40):
        found.append(learner.update(rows(data, i)))
        if i in (0, 20):
            learner.save(tmp_path / "learner.json")
            learner = bf.load(tmp_path / "learner.json")
    np.testing.assert_allclose(np.concatenate(found), expected, rtol=1e-7, atol=1e-7)
    np.testing.assert_allclose(learner.coef, whole.coef, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("formula", [f for f in FORMULAS if " g " not in f])
def test_update_returns_what_predict_gave_just_before(formula):
    data, learner = table(), bf.Online(formula)
    learner.update(rows(data, 0))
    for i in range(1, 16):
        before = learner.predict(rows(data, i))
        np.testing.assert_allclose(learner.update(rows(data, i)), before, rtol=1e-6, atol=1e-6)


def test_with_no_intercept_too_few_rows_give_the_shortest_weights():
    x, y = np.random.default_rng(0).uniform(size=(2, 5)), [3.0, 4.0]
    learner = bf.Online(bf.Linear(), intercept=False)
    learner.update(x, y)
    np.testing.assert_allclose(learner.coef, np.linalg.pinv(x) @ y)


def test_forgetting_is_exponentially_weighted_least_squares():
    data, learner = table(500), bf.Online("y ~ poly(a, 3)", bf.RLS(0.98))
    learner.update(data)
    expected = np.polyfit(data["a"], data["y"], 3, w=np.sqrt(0.98 ** np.arange(499, -1, -1)))
    np.testing.assert_allclose(learner.coef, expected[::-1], rtol=1e-9)


def test_a_spline_on_sorted_rows_predicts_as_least_squares_on_those_before():
    x = np.linspace(0, 1, 3000)
    y = np.sin(6 * x) + np.random.default_rng(0).normal(0, 0.1, 3000)
    found = bf.Online(bf.Spline(size=10, domain=(0, 1))).update(x, y)
    design = BSpline.design_matrix(x, np.arange(-3, 11) / 7, 3).toarray()
    for n in (700, 1500, 2999):
        assert found[n] == pytest.approx(design[n] @ np.linalg.lstsq(design[:n], y[:n])[0])


def test_a_polynomial_at_a_large_offset_from_single_rows():
    learner = bf.Online(bf.Polynomial(2))
    for k in range(8):
        learner.update(1.8e9 + 60 * k, 5 + 2 * k + k**2 / 4)
    np.testing.assert_allclose(learner.predict([1.8e9, 1.8e9 + 420]), [5, 31.25], rtol=1e-12)


def test_a_forgetful_polynomial_follows_a_clock_far_beyond_its_memory():
    k = np.arange(30_000.0)
    y, learner = np.sin(k / 50), bf.Online(bf.Polynomial(4), bf.RLS(0.9))
    learner.update(1.8e9 + k, y)
    local = np.polyfit(k[-600:] - 30_000, y[-600:], 4, w=np.sqrt(0.9 ** k[599::-1]))
    assert learner.predict(1.8e9 + 30_000) == pytest.approx(local[-1], abs=1e-8)


@pytest.mark.parametrize(
    "degree", [1, pytest.param(3, marks=pytest.mark.xfail(reason="the floor stays too high"))]
)
def test_a_wild_input_is_forgotten(degree):
    x = np.random.default_rng(0).uniform(size=9000)
    y = np.where(np.arange(9000) < 4000, x, 1 - 2 * x)
    x[500] = 1e6
    learner = bf.Online(bf.Polynomial(degree), bf.RLS(0.95))
    learner.update(x, y)
    np.testing.assert_allclose(learner.predict([0, 1]), [1, -1], atol=1e-6)


def test_start_up_has_no_hidden_ridge():
    k, learner = np.arange(10.0), bf.Online(bf.Linear())
    learner.update(k / 1000, 1 + 2 * k)
    np.testing.assert_allclose(learner.coef, [1, 2000], rtol=1e-12)


def test_no_wind_up_while_the_input_rests():
    learner = bf.Online(bf.Linear(), bf.RLS(0.9))
    for x in (np.arange(10.0), np.zeros(8000), np.arange(10.0)):
        learner.update(x, 1 + 2 * x)
        np.testing.assert_allclose(learner.coef, [1, 2], rtol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_a_stream_that_dwells(seed):
    rng = np.random.default_rng(seed)
    x = np.r_[rng.uniform(0, 1, 5000), rng.uniform(0.1, 0.12, 50_000), rng.uniform(0, 1, 5000)]
    y = np.sin(2 * np.pi * (x + np.arange(60_000) / 20_000)) + rng.normal(0, 0.1, 60_000)
    basis = bf.Gaussian(size=9, width=0.1, domain=(0, 1))
    errors = y - bf.Online(basis, bf.RLS(0.99)).update(x, y)
    assert rms(errors[5000:55_000]) <= 0.11
    assert rms(errors[-2000:]) <= 0.11
    assert rms(errors[55_000:55_200]) <= 0.3


def test_intervals_cover_under_forgetting():
    rng = np.random.default_rng(1)
    learner, covered = bf.Online(bf.Polynomial(2), bf.RLS(0.95)), []
    for _ in range(100):
        x = rng.uniform(size=50)
        y = x**2 + rng.normal(size=50)
        if learner.n:
            lower, upper = learner.predictive(x).interval(0.9)
            covered.append((lower < y) & (y < upper))
        learner.update(x, y)
    assert np.mean(covered) == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("intercept", [True, False])
def test_rows_that_earlier_ones_leave_open_are_predicted_by_the_shortest_weights(intercept):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(9, 8)) * 10.0 ** np.arange(-2, 2, 0.5), rng.normal(size=(9, 2))
    x[:4, 0], x[:, 3] = 0.1, 2 * x[:, 1]
    found = bf.Online(bf.Linear(), intercept=intercept).update(x, y)
    for n in range(1, 9):
        centre, level = intercept * x[:n].mean(0), intercept * y[:n].mean(0)
        weights = np.linalg.lstsq(x[:n] - centre, y[:n] - level, rcond=1e-12)[0]
        np.testing.assert_allclose(found[n], level + (x[n] - centre) @ weights, rtol=1e-8)
