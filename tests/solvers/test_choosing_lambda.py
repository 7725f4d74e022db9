"""Each rule's λ is the minimum of its score, computed here the slow way."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import KFold, cross_val_score

import basisfit as bf

pytestmark = pytest.mark.usefixtures("either_path")

TWO_SPLINES = "y ~ spline(a, size=8) + spline(b, size=7)"


@pytest.fixture
def rows(rng):
    a, b, w = rng.uniform([0, 0, 0.5], [1, 1, 2], (60, 3)).T
    return {
        "a": a,
        "b": b,
        "w": w,
        "y": np.sin(6 * a) + 4 * (b - 0.5) ** 2 + rng.normal(0, 0.2, 60),
    }


@pytest.fixture
def regression(rng):
    x = rng.normal(size=(60, 12))
    return x, x[:, :3] @ [1, -0.5, 0.3] + rng.normal(size=60)


def slow_score(rule, design, y, weights, lams):
    """The score of two P-splines with these λ, from dense matrices and by refitting."""
    penalty = np.zeros((16, 16))
    for lam, columns in zip(lams, (slice(1, 9), slice(9, 16)), strict=True):
        bends = np.diff(np.eye(columns.stop - columns.start), 2, axis=0)
        penalty[columns, columns] = lam * bends.T @ bends
    kept = np.setdiff1d(range(16), [1, 9])  # any constraint will do beside an intercept
    design, y = design[:, kept] * np.sqrt(weights)[:, None], y * np.sqrt(weights)
    penalty = penalty[np.ix_(kept, kept)]

    def solve(used):
        return np.linalg.solve(design[used].T @ design[used] + penalty, design[used].T @ y[used])

    information, coef = design.T @ design + penalty, solve(slice(None))
    rss = np.sum((y - design @ coef) ** 2)
    if rule == "evidence":
        determinants = np.linalg.slogdet(information)[1] - np.log(lams) @ [6, 5]
        return (60 - 3) * np.log(rss + coef @ penalty @ coef) + determinants
    if rule == "gcv":
        return 60 * rss / (60 - np.trace(np.linalg.solve(information, design.T @ design))) ** 2
    folds = KFold(60 if rule == "loo" else 10).split(y)
    return sum(np.sum((y[out] - design[out] @ solve(used)) ** 2) for used, out in folds) / 60


@pytest.mark.parametrize("rule", ["evidence", "gcv", "loo", "cv"])
def test_several_lambdas_are_a_joint_minimum(rows, rule):
    fit = bf.fit(TWO_SPLINES, rows, weights="w", penalty=bf.Smooth(rule, contiguous=True))
    lams = np.array(list(fit.lam.values()))

    def score(factors):
        return slow_score(rule, fit.design(rows), rows["y"], rows["w"], lams * factors)

    for factors in ([1.02, 1], [0.98, 1], [1, 1.02], [1, 0.98]):
        assert score(factors) > score([1, 1])
    path = fit.path()
    near = np.argsort(np.abs(np.log(path.lam / path.chosen)))[:5]
    slow = np.array([score(lam / path.chosen) for lam in path.lam[near]])
    constant = path.score[near[0]] - slow[0] if rule == "evidence" else 0
    assert_allclose(path.score[near] - constant, slow, rtol=1e-8)
    assert_allclose(sum(fit.term_edf.values()) + 1, fit.edf)
    again = bf.fit(TWO_SPLINES, rows, weights="w", penalty=bf.Smooth(fit.lam))
    assert_allclose(again.coef, fit.coef)


@pytest.mark.parametrize(("rule", "folds"), [("loo", 60), ("cv", 10)])
def test_ridge_scores_equal_refitting(regression, rule, folds):
    path = bf.fit(bf.Linear(), *regression, penalty=bf.Ridge(rule, contiguous=True)).path()
    best = path.score.argmin()
    for point in (best - 4, best + 4):
        peer = Ridge(path.lam[point])
        errors = -cross_val_score(
            peer, *regression, cv=KFold(folds), scoring="neg_mean_squared_error"
        )
        assert_allclose(path.score[point], errors.mean())
        assert_allclose(path.coef[point, 1:], peer.fit(*regression).coef_)
    assert path.lam[best + 1] < path.chosen < path.lam[best - 1]


def test_lasso_folds_and_the_one_standard_error_rule(regression):
    best, cautious = (
        bf.fit(bf.Linear(), *regression, penalty=bf.Lasso(rule, contiguous=True)).path()
        for rule in ("cv", "cv1se")
    )
    peer = Lasso(best.chosen / 120, tol=1e-12)
    errors = -cross_val_score(peer, *regression, cv=KFold(10), scoring="neg_mean_squared_error")
    assert_allclose(best.score.min(), errors.mean())
    allowed = errors.mean() + errors.std(ddof=1) / np.sqrt(10)
    assert_allclose(cautious.chosen, best.lam[best.score <= allowed].max())


@pytest.mark.parametrize(
    "make", [bf.Ridge, bf.Lasso, bf.ElasticNet, lambda *a, **k: bf.Lq(1.5, *a, **k)]
)
def test_standardizing_equals_scaling_the_columns(regression, make):
    x, y = regression
    x = x * np.geomspace(1e-3, 1e3, 12)
    scaled = bf.fit(bf.Linear(), x / x.std(0), y, penalty=make(20))
    standardized = bf.fit(bf.Linear(), x, y, penalty=make(20, standardize=True))
    assert_allclose(standardized.coef[1:] * x.std(0), scaled.coef[1:], atol=1e-8)
    assert standardized.notes == ()
    assert [n.code for n in bf.fit(bf.Linear(), x, y, penalty=make(20)).notes] == ["unlike-scales"]


def test_a_lambda_at_the_edge_is_noted_only_where_it_matters():
    x = np.linspace(-1, 1, 40)
    with pytest.warns(bf.BasisfitWarning, match="lambda-at-edge"):
        bf.fit(bf.Linear(), x, x**2, penalty=bf.Ridge())
    straight = bf.fit(bf.Spline(), x, x + 0.1 * (-1) ** np.arange(40))
    assert straight.notes == ()
    assert_allclose(straight.edf, 2, atol=1e-3)


def test_there_is_no_interval_after_a_lasso(regression):
    predicted = bf.fit(bf.Linear(), *regression, penalty=bf.Lasso(5)).predictive(regression[0])
    assert np.isfinite(predicted.mean).all()
    with pytest.raises(bf.BasisfitError, match="no interval is valid after Lasso"):
        predicted.interval()


@pytest.mark.parametrize(
    "make",
    [
        lambda: bf.Ridge(-1),
        lambda: bf.Ridge(np.nan),
        lambda: bf.Ridge("aic"),
        lambda: bf.Lasso("evidence"),
        lambda: bf.Lq(0, 1),
        lambda: bf.ElasticNet(1, mix=2),
        lambda: bf.Smooth("cv", folds=1),
    ],
)
def test_bad_options_are_refused(make):
    with pytest.raises(bf.BasisfitError, match="must be"):
        make()
