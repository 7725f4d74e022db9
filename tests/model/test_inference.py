"""Errors, intervals and likelihoods, against statsmodels, SciPy and simulation."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import basisfit as bf


@pytest.mark.parametrize("weighted", [False, True])
def test_everything_equals_statsmodels(rng, weighted, either_path):
    x, new = rng.uniform(0, 3, 25), np.array([-1, 0.5, 2])
    y, weights = np.sin(x) + rng.normal(0, 0.2, 25), rng.uniform(0.2, 3, 25) ** weighted
    ours = bf.fit(bf.Polynomial(degree=2), x, y, weights=weights if weighted else None)
    theirs = sm.WLS(y, np.vander(x, 3, increasing=True), weights).fit()
    assert_allclose(ours.covariance, theirs.cov_params())
    assert_allclose(
        [ours.rss, ours.sigma**2, ours.log_likelihood, ours.aic, ours.bic, ours.r2],
        [theirs.ssr, theirs.scale, theirs.llf, theirs.aic, theirs.bic, theirs.rsquared],
    )
    p, q = (
        ours.predictive(new),
        theirs.get_prediction(np.vander(new, 3, increasing=True), weights=1),
    )
    assert_allclose(np.transpose(p.interval(0.9)), q.conf_int(obs=True, alpha=0.1))
    assert_allclose(np.transpose(p.mean_interval(0.9)), q.conf_int(alpha=0.1))
    assert p.extrapolated.tolist() == [True, False, False]
    student = stats.t(22, q.predicted_mean, q.se_obs)
    assert_allclose(p.quantile(0.2), student.ppf(0.2))
    assert_allclose(p.logpdf([0, 1, 2]), student.logpdf([0, 1, 2]))
    assert stats.kstest(student.cdf(p.sample(3000, seed=0)).ravel(), "uniform").pvalue > 0.01


def test_intervals_and_regions_cover(rng):
    x, runs = np.linspace(0, 1, 8), 4000
    fit = bf.fit(bf.Linear(), x, x[:, None] + rng.normal(size=(8, 500)))
    lower, upper = fit.predictive([1.2]).interval(0.9)
    fresh = 1.2 + rng.normal(size=(runs, 500))
    assert abs(np.mean((lower < fresh) & (fresh < upper)) - 0.9) < 0.015
    mixing, inside = np.array([[1, 0.8], [0, 0.3]]), []
    for _ in range(200):
        region = (
            bf.fit(bf.Linear(), x, rng.normal(size=(8, 2)) @ mixing).predictive([0.9]).region(0.9)
        )
        inside.append(region.contains(rng.normal(size=(200, 2)) @ mixing).mean())
    assert abs(np.mean(inside) - 0.9) < 0.025


def test_a_transformed_target_can_be_predicted_on_its_own_scale(rng):
    x = rng.uniform(size=30)
    fit = bf.fit("log(y) ~ x", {"x": x, "y": np.exp(x + rng.normal(0, 0.1, 30))})
    predicted = fit.predictive(x)
    assert (predicted.scale, fit.outputs) == ("log(y)", ("log(y)",))
    assert_allclose(fit.predict(x, original=True), np.exp(predicted.mean))
    assert_allclose(predicted.interval(original=True), np.exp(predicted.interval()))


def test_prediction_matches_columns_by_name_and_keeps_each_rows_place():
    rows = {"a": [0, 1, 2, 3], "g": list("pqpq"), "y": [0, 11, 2, 13]}
    fit = bf.fit("y ~ a + g", rows)
    new = {"other": ["?"] * 3, "g": ["q", None, "p"], "a": [5, 1, 7]}
    assert_allclose(fit.predict(new), [15, np.nan, 7])
    assert_allclose(fit.predictive(new).mean, [15, np.nan, 7])
    for bad, message in [({"a": [1]}, "'g'"), ({"a": [1], "g": ["r"]}, "'g' holds 'r'")]:
        with pytest.raises(bf.BasisfitError, match=message):
            fit.predict(bad)
    with pytest.raises(bf.BasisfitError, match=r"'a', row 2.*infinite"):
        fit.predict({"a": [1, np.inf], "g": ["p", "p"]})


def test_geometry(rng):
    x, y = rng.normal(size=(20, 3)), rng.normal(size=20)
    geometry = bf.fit(bf.Linear(), x, y, penalty=bf.Ridge(5)).geometry(x, y)
    design = np.column_stack([np.ones(20), x])
    hat = design @ np.linalg.pinv(design)
    assert_allclose(geometry.projection, hat @ y)
    assert_allclose(geometry.residual, y - hat @ y)
    assert_allclose(geometry.leverage, np.diag(hat))
    assert_allclose(np.cos(geometry.angle), np.linalg.norm(hat @ y) / np.linalg.norm(y))
    assert_allclose(geometry.singular_values, np.linalg.svd(design, compute_uv=False))
    assert_allclose(geometry.condition_number, np.linalg.cond(design))
    assert geometry.orthogonality < 1e-14


def test_a_fit_is_immutable():
    fit = bf.fit(bf.Linear(), [0, 1, 2], [1, 3, 6])
    with pytest.raises(AttributeError):
        fit.coef = 0
    with pytest.raises(ValueError, match="read-only"):
        fit.coef[0] = 0


@pytest.mark.parametrize(
    "penalty",
    [
        None,
        bf.Ridge(0.5),
        bf.Lasso(0.5),
        bf.Smooth(shared=False),
        bf.Smooth("loo", shared=False),
        bf.Lasso(shared=False),
    ],
    ids=repr,
)
def test_each_output_equals_its_separate_fit(rng, penalty, either_path):
    x = rng.uniform(size=80)
    targets = np.column_stack([np.sin(9 * x), 100 * x**2]) + rng.normal(0, [0.1, 5], (80, 2))
    joint = bf.fit(bf.Spline(size=9), x, targets, penalty=penalty)
    for k in range(2):
        alone = bf.fit(bf.Spline(size=9), x, targets[:, k], penalty=penalty)
        assert_allclose(joint.coef[:, k], alone.coef, atol=1e-7)
        assert_allclose(joint.stderr[:, k], alone.stderr, rtol=1e-6)
        assert_allclose(joint.predictive(x).sd[:, k], alone.predictive(x).sd, rtol=1e-6)


def test_the_joint_noise_of_several_outputs(rng):
    x = rng.uniform(size=50)
    targets = x[:, None] + rng.normal(size=(50, 3)) @ rng.normal(size=(3, 3))
    fit = bf.fit(bf.Linear(), x, targets)
    residuals = targets - fit.predict(x)
    covariance = residuals.T @ residuals / 50
    assert_allclose(fit.noise_covariance, covariance)
    assert_allclose(fit.beta, 1 / np.diag(covariance))
    assert_allclose(fit.shared_beta, 150 / np.sum(residuals**2))
    assert_allclose(
        fit.log_likelihood, stats.multivariate_normal(cov=covariance).logpdf(residuals).sum()
    )


def test_a_shared_lambda_ignores_each_outputs_units(rng):
    x = rng.uniform(size=80)
    targets = np.column_stack([np.sin(9 * x), x**2]) + rng.normal(0, 0.1, (80, 2))
    for rule in ("evidence", "gcv", "cv"):
        fits = [
            bf.fit(bf.Spline(), x, targets * [1, unit], penalty=bf.Smooth(rule))
            for unit in (1, 1e6)
        ]
        assert_allclose(*(fit.lam["spline(x)"] for fit in fits), rtol=1e-6)
