"""What every basis must do."""

import inspect
import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import basisfit as bf

TERMS = [
    "a + b",
    "poly(a, 4)",
    "poly(a, b, degree=3)",
    "poly(log(c), 2)",
    "spline(a, size=8)",
    "spline(a, size=7, degree=2, knots='quantile')",
    "spline(a, size=5, degree=0)",
    "spline(a, knots=[0.5, 0.5, 1.2])",
    "spline(a, size=6, period=1.5)",
    "spline(a, b, size=6) + g",
    "gaussian(a, size=6)",
    "gaussian(a, b, size=9)",
    "sigmoid(a, size=5)",
    "tanh(a, b, size=4)",
    "fourier(a, period=2.5, harmonics=3)",
    "season(a, 1.5, 0.5, harmonics=4)",
    "pca(a, b, c, size=2)",
    "mds(a, b, c, size=2, metric='manhattan')",
    "g",
    "cat(k)",
    "a * b",
    "a + a * g",
    "poly(a, 2) * poly(b, 2) + poly(a, 3)",
    "poly(a, 1) * fourier(a, period=0.7, harmonics=1)",
    "spline(a, size=4) * spline(b, size=5)",
    "spline(a, size=4) + spline(a, size=4) * spline(b, size=4) + spline(b, size=4)",
    "g + spline(a, size=5) * g + spline(b, size=5) * g",
    "b + spline(a, size=5) * b",
    "gaussian(a, size=4) * g",
    "spline(a, size=5, by=g)",
    "cat(k, reference=10) + spline(a, size=5, by=cat(k))",
    "spline(a, size=5, by=log(c))",
]

pytestmark = [
    pytest.mark.parametrize("terms", TERMS),
    pytest.mark.filterwarnings("error::basisfit.BasisfitWarning"),
]


def table(length=300, seed=0):
    rng = np.random.default_rng(seed)
    a, b, c = rng.uniform([0, -1, 1], [2, 1, 3], (length, 3)).T
    g, k = rng.choice(["red", "green", "blue"], length), rng.integers(8, 12, length)
    y = np.sin(3 * a) + a * b + (g == "red") + rng.normal(0, 0.2, length)
    return {"a": a, "b": b, "c": c, "g": g, "k": k, "y": y, "w": rng.integers(1, 4, length)}


def take(rows, which):
    return {name: column[which] for name, column in rows.items()}


@pytest.mark.parametrize("intercept", [True, False])
def test_maximum_likelihood_is_the_projection(terms, intercept, either_path):
    rows = table()
    fit = bf.fit(f"y ~ {terms}", rows, penalty=None, intercept=intercept)
    design = fit.design(rows)
    expected = design @ np.linalg.pinv(design, rcond=1e-11) @ rows["y"]
    assert design.shape[1] == len(set(fit.names)) == len(fit.coef)
    assert fit.rank == np.linalg.matrix_rank(design, rtol=1e-11)
    assert_allclose(fit.predict(rows), expected, atol=1e-9)
    assert_allclose(design @ fit.coef, expected, atol=1e-9)
    assert_allclose(1 / fit.beta, np.mean((rows["y"] - expected) ** 2))
    assert np.abs(design.T @ (rows["y"] - fit.predict(rows))).max() < 1e-7
    variances = np.einsum("ij,jk,ik->i", design, fit.covariance, design)
    assert_allclose(fit.predictive(rows).mean_sd ** 2, variances, rtol=1e-6)
    if intercept:
        assert_allclose(fit.coef[0], rows["y"].mean() - design[:, 1:].mean(0) @ fit.coef[1:])


@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_is_the_textbook_formula(terms, intercept, either_path):
    rows = table()
    fit = bf.fit(f"y ~ {terms}", rows, penalty=bf.Ridge(0.7), intercept=intercept)
    design = fit.design(rows)
    penalty = np.diag([0.0 if name == "Intercept" else 0.7 for name in fit.names])
    inverse = np.linalg.inv(penalty + design.T @ design)
    assert_allclose(fit.coef, inverse @ design.T @ rows["y"], atol=1e-8)
    assert_allclose(fit.predict(rows), design @ fit.coef, atol=1e-9)
    assert_allclose(fit.edf, np.trace(inverse @ design.T @ design))
    assert_allclose(fit.covariance, fit.sigma**2 * inverse, atol=1e-9)


def test_lasso_meets_its_optimality_conditions(terms):
    rows = table()
    fit = bf.fit(f"y ~ {terms}", rows, penalty=bf.Lasso(3))
    slopes = (2 * fit.design(rows).T @ (rows["y"] - fit.predict(rows)) / 3)[1:]
    active = fit.coef[1:] != 0
    assert_allclose(slopes[active], np.sign(fit.coef[1:][active]), atol=1e-7)
    assert np.abs(slopes).max() <= 1 + 1e-7


def test_counts_equal_repeats_in_any_order(terms, either_path):
    rows = table(120)
    repeats = np.random.default_rng(1).permutation(np.repeat(np.arange(120), rows["w"]))
    counted = bf.fit(f"y ~ {terms}", rows, counts="w")
    repeated = bf.fit(f"y ~ {terms}", take(rows, repeats))
    assert counted.n == repeated.n
    assert_allclose(counted.predict(rows), repeated.predict(rows), atol=1e-6)
    assert_allclose(counted.log_likelihood, repeated.log_likelihood, rtol=1e-6)


def test_a_saved_model_predicts_identically(terms, tmp_path):
    fit, new = bf.fit(f"y ~ {terms}", table()), table(40, seed=1)
    fit.save(tmp_path / "model.json")
    for copy in (bf.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert_array_equal(copy.predict(new), fit.predict(new))
        assert_array_equal(copy.predictive(new).interval(), fit.predictive(new).interval())
        assert str(copy) == str(fit)


def test_update_equals_least_squares_on_all_the_rows(terms, either_path):
    rows = table()
    fit = bf.fit(f"y ~ {terms}", take(rows, slice(200)), penalty=None)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "outside-domain")
        for part in (slice(200, 201), slice(0), slice(201, None)):
            fit = fit.update(take(rows, part))
    design = fit.design(rows)
    expected = design @ np.linalg.pinv(design, rcond=1e-11) @ rows["y"]
    assert fit.n == 300
    assert_allclose(fit.predict(rows), expected, atol=1e-9)


def test_the_displayed_formula_gives_the_same_model(terms):
    rows = table(60)
    fit = bf.fit(f"y ~ {terms}", rows, penalty=bf.Ridge(1))
    assert_array_equal(bf.fit(fit.formula, rows, penalty=bf.Ridge(1)).coef, fit.coef)


@pytest.mark.parametrize("intercept", [True, False])
def test_export_and_contributions_give_the_prediction(terms, intercept):
    fit, new = bf.fit(f"y ~ {terms}", table(), intercept=intercept), table(5, seed=1)
    namespace = {}
    exec(fit.export("python"), namespace)
    columns = [new[name].tolist() for name in inspect.signature(namespace["predict"]).parameters]
    assert_allclose(list(map(namespace["predict"], *columns)), fit.predict(new), atol=1e-9)
    parts = fit.contributions(new).values()
    assert_allclose(sum(part.mean for part in parts), fit.predict(new), atol=1e-9)
