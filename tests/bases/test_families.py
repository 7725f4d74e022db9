"""Each family's functions, against their definitions and other libraries."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.decomposition import PCA

import basisfit as bf

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")

X = np.linspace(0, 1, 41) ** 1.5


def functions(basis, x=X, at=None):
    fit = bf.fit(basis, x, np.sin(np.arange(len(x))), penalty=bf.Ridge(1))
    return fit.design(x if at is None else at)[:, 1:]


@pytest.mark.parametrize("degree", range(6))
def test_splines_equal_scipys(degree, either_path):
    steps = np.arange(-degree, 10) / (9 - degree)
    expected = BSpline.design_matrix(X, steps, degree).toarray()
    assert_allclose(functions(bf.Spline(size=9, degree=degree)), expected, atol=1e-13)
    clamped = np.r_[[0] * (degree + 1), 0.1, 0.15, 0.7, [1] * (degree + 1)]
    expected = BSpline.design_matrix(X, clamped, degree).toarray()
    assert_allclose(
        functions(bf.Spline(knots=[0.7, 0.1, 0.15], degree=degree)), expected, atol=1e-13
    )


def test_quantile_knots_are_quantiles():
    given = bf.Spline(knots=np.quantile(X, [0.25, 0.5, 0.75]))
    assert_allclose(functions(bf.Spline(size=7, knots="quantile")), functions(given), atol=1e-13)


def test_a_spline_continues_along_its_tangent(either_path):
    cubic = bf.fit(bf.Spline(size=7), X, X**3 + X, penalty=None)
    assert_allclose(cubic.predict([-2, 0.5, 3]), [-2, 0.625, 10], atol=1e-10)


@pytest.mark.parametrize("knots", ["uniform", "quantile", [0.02, 0.03, 0.5, 0.9]])
@pytest.mark.parametrize("degree", [1, 2, 3, 5])
def test_roughness_never_charges_for_a_straight_line(knots, degree):
    basis = bf.Spline(size=None if isinstance(knots, list) else 9, knots=knots, degree=degree)
    y = np.cos(5 * X)
    stiff = bf.fit(basis, X, y, penalty=bf.Smooth(1e13))
    assert_allclose(stiff.predict(X), np.polyval(np.polyfit(X, y, 1), X), atol=1e-8)


def test_roughness_on_uniform_knots_is_second_differences():
    y = np.cos(5 * X)
    fit = bf.fit(bf.Spline(size=9), X, y, penalty=bf.Smooth(0.3))
    design, differences = fit.design(X)[:, 1:], np.diff(np.eye(9), 2, axis=0)
    weights = np.linalg.solve(design.T @ design + 0.3 * differences.T @ differences, design.T @ y)
    assert_allclose(fit.coef[0] + fit.coef[1:], weights)


def test_a_periodic_spline_repeats_and_is_smoothed_round_the_circle(rng):
    x = rng.uniform(-30, 30, 400)
    y = np.sin(2 * np.pi * x / 7) + rng.normal(0, 0.1, 400)
    fit = bf.fit(bf.Spline(size=10, period=7), x, y, penalty=bf.Smooth(2))
    assert_allclose(fit.predict(x + 7000), fit.predict(x), atol=1e-10)
    design = BSpline.design_matrix(x % 7, np.arange(-3, 14) * 0.7, 3).toarray()
    design = design @ np.eye(10)[np.arange(13) % 10]
    bends = np.roll(np.eye(10), 1, 0) - 2 * np.eye(10) + np.roll(np.eye(10), -1, 0)
    weights = np.linalg.solve(design.T @ design + 2 * bends.T @ bends, design.T @ y)
    assert_allclose(fit.predict(x), design @ weights, atol=1e-10)


def test_a_tensor_product_has_a_lambda_for_each_margin(rng):
    rows = {"a": rng.uniform(size=500), "b": rng.uniform(size=500)}
    rows["y"] = np.sin(6 * rows["a"]) * rows["b"] + rng.normal(0, 0.05, 500)
    fit = bf.fit("y ~ spline(a, size=8) * spline(b, size=6)", rows)
    wiggly, straight = fit.lam.values()
    assert straight > 100 * wiggly
    along_a = np.kron(np.diff(np.eye(8), 2, axis=0), np.eye(6))
    along_b = np.kron(np.eye(8), np.diff(np.eye(6), 2, axis=0))
    stacked = np.vstack([fit.design(rows)[:, 1:], wiggly**0.5 * along_a, straight**0.5 * along_b])
    weights = np.linalg.lstsq(stacked, np.r_[rows["y"], np.zeros(68)])[0]
    assert_allclose(fit.predict(rows), stacked[:500] @ weights, atol=1e-7)


def test_closed_forms():
    centres = np.array([0.0, 0.5, 1.0])
    z = (X[:, None] - centres) / 0.3
    assert_allclose(functions(bf.Gaussian(centers=centres, width=0.3)), np.exp(-(z**2) / 2))
    assert_allclose(functions(bf.Sigmoid(size=3, width=0.3)), expit(z))
    assert_allclose(functions(bf.Tanh(size=3, width=0.3)), np.tanh(z))
    assert_allclose(functions(bf.Polynomial(degree=3)), X[:, None] ** [1, 2, 3])
    waves = [wave(2 * np.pi * j * X / 0.4) for j in (1, 2) for wave in (np.cos, np.sin)]
    assert_allclose(functions(bf.Fourier(period=0.4, harmonics=2)), np.transpose(waves), atol=1e-13)
    assert_allclose(functions(bf.Function(np.sqrt))[:, 0], X**0.5)


@pytest.mark.parametrize("offset", [0, 1e7])
def test_gaussians_in_several_inputs(rng, offset):
    points, centres = offset + rng.normal(size=(30, 3)), offset + rng.normal(size=(5, 3))
    expected = np.exp(-cdist(points, centres, "sqeuclidean") / (2 * 0.8**2))
    assert_allclose(functions(bf.Gaussian(centers=centres, width=0.8), points), expected)


@pytest.mark.parametrize("penalty", [None, "auto"])
def test_tanh_and_sigmoid_give_the_same_fit(penalty):
    y = np.cos(5 * X) + 0.1 * np.sin(np.arange(41) ** 2)
    sigmoid = bf.fit(bf.Sigmoid(size=6, width=0.1), X, y, penalty=penalty)
    tanh = bf.fit(bf.Tanh(size=6, width=0.2), X, y, penalty=penalty)
    assert_allclose(tanh.predict(X), sigmoid.predict(X), atol=1e-7)


@pytest.mark.parametrize(("family", "length"), [(bf.PCA, 80), (bf.PCA, 40_000), (bf.MDS, 80)])
def test_principal_scores_equal_scikit_learns(rng, family, length):
    points, new = (rng.normal(5, [3, 2, 1, 0.5], (rows, 4)) for rows in (length, 7))
    expected = PCA(2).fit(points).transform(new)
    assert_allclose(np.abs(functions(family(size=2), points, new)), np.abs(expected), atol=1e-9)


def test_products_and_categories_are_coded_as_in_statsmodels(rng):
    import statsmodels.formula.api as smf

    rows = {
        "x": 2000 + rng.normal(size=50),
        "g": rng.choice(list("abc"), 50),
        "y": rng.normal(size=50),
    }
    ours, theirs = bf.fit("y ~ x * g", rows), smf.ols("y ~ x * g", pd.DataFrame(rows)).fit()
    assert ours.names == ("Intercept", "g[b]", "g[c]", "x", "x*g[b]", "x*g[c]")
    assert_allclose(ours.coef, theirs.params, rtol=1e-6)
    assert_allclose(ours.stderr, theirs.bse, rtol=1e-6)
    assert bf.fit("y ~ 0 + g", rows).names == ("g[a]", "g[b]", "g[c]")


def test_powers_without_an_intercept_far_from_the_origin():
    import mpmath

    x = 1e6 + np.arange(12.0)
    y = np.cos(np.arange(12.0) / 3)
    with mpmath.workdps(80):
        design = mpmath.matrix([[mpmath.mpf(value) ** k for k in (1, 2, 3)] for value in x])
        weights = mpmath.lu_solve(design.T * design, design.T * mpmath.matrix(y))
        expected = [float(value) for value in design * weights]
    fit = bf.fit("y ~ 0 + poly(x, 3)", {"x": x, "y": y})
    assert_allclose(fit.predict(x), expected, atol=1e-12)
    assert_allclose(fit.coef, [float(weight) for weight in weights], rtol=1e-9)


@pytest.mark.parametrize("degree", [0, 1, 4])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_the_automatic_degree_is_the_true_one(rng, degree, noise):
    x = rng.uniform(-1, 1, 200)
    y = np.polyval(np.ones(degree + 1), x) + rng.normal(0, noise, 200)
    fit = bf.fit(bf.Polynomial(degree="auto"), x, y)
    assert_allclose(fit.coef, np.polyfit(x, y, degree)[::-1], atol=1e-10)
    assert f"{degree} (chosen)" in str(fit)


def test_a_function_cannot_be_saved_and_must_be_finite(tmp_path):
    with pytest.raises(bf.BasisfitError, match="never holds code"):
        bf.fit(bf.Function(np.sqrt), X, X).save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())
    with pytest.raises(bf.BasisfitError, match="not finite at"):
        bf.fit(bf.Function(lambda x: np.where(x > 0.9, np.nan, x)), X, X)


def test_principal_components_of_spectra_need_no_square_matrix():
    rng = np.random.default_rng(0)
    spectra, y = rng.normal(size=(30, 4000)), rng.normal(size=30)
    tracemalloc.start()
    fit = bf.fit(bf.PCA(size=3), spectra, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    scores = PCA(3, svd_solver="full").fit_transform(spectra)
    assert_allclose(np.abs(fit.design(spectra)[:, 1:]), np.abs(scores), atol=1e-9)
    assert peak < 8 * 4000**2 / 4


@pytest.mark.parametrize("terms", ["fourier(day{})", "fourier(day{}) * z"])
def test_a_guessed_period_is_announced(terms):
    rows = {"day": np.arange(70) % 7, "z": np.arange(70), "y": np.sin(np.arange(70) ** 2)}
    with pytest.warns(bf.BasisfitWarning, match="takes the range of the rows, 6, for its period"):
        bf.fit("y ~ " + terms.format(", harmonics=1"), rows)
    assert not bf.fit("y ~ " + terms.format(", period=7"), rows).notes
