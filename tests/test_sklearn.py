"""The scikit-learn estimators keep that library's conventions and give the right numbers."""

import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer, StandardScaler
from sklearn.utils import estimator_checks as checks

import basisfit as bf
from basisfit.sklearn import BasisFeatures, BasisRegressor

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")


def curve(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(rows, 2))
    return X, np.sin(6 * X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=rows)


def frame_with_dates_and_text():
    X, y = curve()
    day = pd.date_range("2020-01-01", periods=len(y))
    return pd.DataFrame({"a": X[:, 0], "day": day, "g": np.where(X[:, 1] > 0.5, "hi", "lo")}), y


@checks.parametrize_with_checks([BasisRegressor(), BasisFeatures()])
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [BasisRegressor(), BasisFeatures()], ids=repr)
def test_column_names_are_checked(estimator):
    checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        checks.check_get_feature_names_out_error,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_global_output_transform_pandas,
        checks.check_set_output_transform_polars,
        checks.check_global_set_output_transform_polars,
    ],
)
def test_feature_names_and_set_output(check):
    check("BasisFeatures", BasisFeatures())


def test_the_default_basis_recovers_an_additive_curve():
    new = curve(seed=1)[0]
    errors = BasisRegressor().fit(*curve(500)).predict(new) - np.sin(6 * new[:, 0]) - new[:, 1]
    assert np.sqrt(np.mean(errors**2)) < 0.03


def test_the_default_basis_bends_only_where_the_rows_allow():
    frame, y = frame_with_dates_and_text()
    frame = frame.assign(flag=frame.index % 2)
    assert BasisRegressor().fit(frame, y).fit_.formula == "y ~ spline(a) + spline(day) + g + flag"
    assert BasisRegressor().fit(frame[:9], y[:9]).fit_.formula == "y ~ a + day + g + flag"


@pytest.mark.parametrize("intercept", [True, False])
def test_weighted_ridge_of_several_outputs_is_scikit_learns(intercept):
    X, y = curve()
    Y, weights = np.c_[y, y**2], np.linspace(0, 3, len(y))
    ours = BasisRegressor(".", penalty=bf.Ridge(2), intercept=intercept).fit(X, Y, weights)
    theirs = linear_model.Ridge(2, fit_intercept=intercept).fit(X, Y, weights)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-12)


def test_return_std_is_that_of_a_new_observation():
    X, y = curve()
    mean, sd = BasisRegressor("x0 + x1").fit(X, y).predict(X, return_std=True)
    expected = sm.OLS(y, sm.add_constant(X)).fit().get_prediction()
    assert_allclose(mean, expected.predicted_mean, atol=1e-12)
    assert_allclose(sd, expected.se_obs)


def test_return_std_is_refused_after_a_lasso():
    X, y = curve()
    with pytest.raises(bf.BasisfitError, match="return_std"):
        BasisRegressor(".", penalty=bf.Lasso(1)).fit(X, y).predict(X, return_std=True)


@pytest.mark.parametrize("penalty", [None, "auto", bf.Ridge("gcv"), bf.Lasso(0.5)], ids=repr)
def test_partial_fit_equals_one_fit(penalty):
    X, y = curve()
    Y, counts = np.c_[y, -(y**2)], np.arange(len(y)) % 4
    basis = bf.Spline("x0", size=8, domain=(0, 1)) + bf.Polynomial("x1", degree=2)
    stepwise = BasisRegressor(basis, penalty=penalty)
    for rows in np.split(np.arange(len(y)), [3, 4, 5, 90]):
        if counts[rows].any():
            stepwise.partial_fit(X[rows], Y[rows], counts[rows])
    whole = BasisRegressor(basis, penalty=penalty).fit(X.repeat(counts, 0), Y.repeat(counts, 0))
    assert_allclose(stepwise.predict(X), whole.predict(X), atol=1e-9)


def test_partial_fit_refuses_at_once_what_it_could_not_continue():
    model = BasisRegressor(".", penalty=bf.Ridge("cv"))
    with pytest.raises(bf.BasisfitError, match="cannot be updated"):
        model.partial_fit(*curve())
    with pytest.raises(NotFittedError):
        model.predict([[0, 0]])
    assert not hasattr(BasisRegressor(noise="student"), "partial_fit")


@pytest.mark.parametrize("kind", [BasisRegressor, BasisFeatures])
def test_a_failed_fit_leaves_the_model_as_it_was(kind):
    frame, y = frame_with_dates_and_text()
    model = kind("poly(a, 2)").fit(frame, y)
    apply = getattr(model, "predict", None) or model.transform
    before = apply(frame)
    with pytest.raises(bf.BasisfitError, match="no column 'a'"):
        model.fit(curve()[0], y)
    assert list(model.feature_names_in_) == ["a", "day", "g"]
    assert_array_equal(apply(frame), before)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_a_frame_keeps_its_dates_and_text(convert):
    frame, y = frame_with_dates_and_text()
    days = (frame.day - pd.Timestamp("1970-01-01")).dt.days
    design = np.c_[frame.a, days, frame.g == "lo"]
    features = BasisFeatures("a + day + g").fit(convert(frame))
    assert_array_equal(features.transform(convert(frame)), design)
    assert list(features.get_feature_names_out()) == ["a", "day", "g[lo]"]
    expected = sm.OLS(y, sm.add_constant(design)).fit().fittedvalues
    assert_allclose(BasisRegressor(".").fit(convert(frame), y).predict(convert(frame)), expected)


def test_a_missing_value_is_refused_or_keeps_its_place():
    frame, y = frame_with_dates_and_text()
    holed = frame.assign(a=frame.a.mask(frame.index == 7))
    with pytest.raises(bf.BasisfitError, match="row 8"):
        BasisRegressor("a").fit(holed, y)
    with pytest.raises(bf.BasisfitError, match="row 8"):
        BasisRegressor("a").fit(frame, y).predict(holed)
    with pytest.raises(bf.BasisfitError, match="row 8"):
        BasisFeatures("a").fit(frame).transform(holed)
    line = np.polyfit(np.delete(frame.a, 7), np.delete(y, 7), 1)
    predicted = BasisRegressor("a", missing="drop").fit(holed, y).predict(holed)
    assert_allclose(predicted, np.polyval(line, holed.a.to_numpy()))


@pytest.mark.parametrize(
    ("basis", "message"), [("y ~ x0", "right side"), (3, "basis must be"), ("x7", "no column")]
)
def test_a_bad_basis_is_explained(basis, message):
    with pytest.raises(bf.BasisfitError, match=message):
        BasisRegressor(basis).fit(*curve())


def test_weights_scaled_to_a_sum_are_warned_of():
    X, y = curve()
    with pytest.warns(bf.BasisfitWarning, match="counts repeats"):
        BasisRegressor(".").fit(X, y, np.full(len(y), 1 / len(y)))


@pytest.mark.parametrize("basis", ["poly(x, 2)", "poly(x0, 2)", bf.Polynomial(degree=2)], ids=repr)
def test_a_lone_column_answers_to_either_name(basis):
    features = BasisFeatures(basis).fit([[1], [2], [3]])
    assert_allclose(features.transform([[4]]), [[4, 16]])
    assert list(features.get_feature_names_out()) == ["x0", "x0^2"]


@pytest.mark.parametrize(
    ("basis", "theirs"),
    [
        (bf.Spline(size=8), SplineTransformer(n_knots=6, extrapolation="linear")),
        (bf.Polynomial(degree=2), PolynomialFeatures(2, include_bias=False)),
    ],
)
def test_features_are_scikit_learns(basis, theirs):
    X, new = curve()[0], 1.2 * curve(seed=1)[0] - 0.1
    assert_allclose(
        BasisFeatures(basis).fit(X).transform(new), theirs.fit(X).transform(new), 0, 1e-12
    )


def test_names_pass_through_a_pipeline():
    frame, y = frame_with_dates_and_text()
    scaled = make_pipeline(StandardScaler(), BasisFeatures(bf.Polynomial(degree=2)))
    columns = ColumnTransformer([("p", scaled, ["a"]), ("c", BasisFeatures("g"), ["g"])])
    assert list(columns.fit(frame, y).get_feature_names_out()) == ["p__a", "p__a^2", "c__g[lo]"]


def test_a_parallel_grid_search_scores_as_scikit_learns_own():
    X, y = curve()
    degrees, lams = [1, 3], [0.01, 10]
    ours = make_pipeline(StandardScaler(), BasisRegressor())
    grid = {
        "basisregressor__basis": [bf.Polynomial(degree=degree) for degree in degrees],
        "basisregressor__penalty": [bf.Ridge(lam) for lam in lams],
    }
    found = GridSearchCV(ours, grid, cv=3, n_jobs=2, error_score="raise").fit(X, y)
    theirs = make_pipeline(StandardScaler(), PolynomialFeatures(), linear_model.Ridge())
    grid = {"polynomialfeatures__degree": degrees, "ridge__alpha": lams}
    expected = GridSearchCV(theirs, grid, cv=3).fit(X, y)
    assert_allclose(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])


def test_a_pickle_predicts_and_learns_on_but_holds_no_rows():
    (X, y), more = curve(2000), curve(seed=1)
    model = BasisRegressor("spline(x0, size=8) + x1").fit(X, y)
    pickled = pickle.dumps(model)
    assert y[100].tobytes() not in pickled
    assert model.fit_.check() == ()  # the original keeps its sample
    restored = pickle.loads(pickled).partial_fit(*more)
    assert_allclose(restored.predict(X), model.partial_fit(*more).predict(X), atol=1e-12)


def fitted_values(rows, seed):
    X, y = curve(rows, seed)
    return BasisRegressor("spline(x0, size=12) + x1").fit(X, y).predict(X)


# The larger takes the compiled path, in several blocks.
SIZES = [500, 300_000]


@pytest.mark.parametrize("rows", SIZES)
def test_two_threads_fit_at_once(rows):
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(fitted_values, [rows] * 4, range(4)))
    for seed, found in enumerate(together):
        assert_array_equal(found, fitted_values(rows, seed))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("rows", SIZES)
def test_a_forked_child_fits(rows):
    expected = fitted_values(rows, 0)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_array_equal(fitted_values(rows, 0), expected)
    )
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['sklearn'] = None; import basisfit.sklearn"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "basisfit[sklearn]" in done.stderr.splitlines()[-1]
