"""Inputs on which fitting tools are known to go wrong, on every path that rows can take."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import basisfit as bf

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")

ON_ONE_COLUMN = ["x", "poly(x, 3)", "spline(x, size=6)", "fourier(x, harmonics=2)"]
ON_ONE_COLUMN += [f"{family}(x, size=4)" for family in ("gaussian", "sigmoid", "tanh")]
ON_ONE_COLUMN += ["pca(x, size=1)", "mds(x, size=1)"]


@pytest.fixture(params=["whole", "batches", "one-shot"])
def fit(request, either_path):
    """`bf.fit` of a formula to a dict of columns, fed in one of several ways."""

    def fitted(formula, columns, **options):
        columns = {name: np.asarray(values) for name, values in columns.items()}
        if request.param == "whole":
            return bf.fit(formula, columns, **options)
        starts = range(0, len(columns["y"]), 3)
        batches = [{name: c[start : start + 3] for name, c in columns.items()} for start in starts]
        return bf.fit(formula, iter(batches) if request.param == "one-shot" else batches, **options)

    return fitted


def codes(fit):
    return [note.code for note in fit.notes]


def test_large_offset(fit):
    k = np.arange(8.0)
    x = 1.8e9 + 60 * k
    found = fit("y ~ poly(x, 2)", {"x": x, "y": 5 + 2 * k + k**2 / 4})
    assert_allclose(found.predict(x[[0, -1]]), [5, 31.25], rtol=1e-13)
    report = " ".join(str(found).split())
    assert "lose the fit" in report
    assert "u = x - 1800000210, it is 15.0625 + 0.0625 u + 6.94444444444e-05 u^2" in report


@pytest.mark.parametrize("term", ON_ONE_COLUMN)
@pytest.mark.parametrize("penalty", ["auto", None])
def test_neither_offset_nor_units_change_the_curve(fit, term, penalty):
    k = np.arange(24.0)
    y = np.sin(k / 4) + 0.3 * np.sin(k**2)
    plain = fit(f"y ~ {term}", {"x": k, "y": y}, penalty=penalty).predictive(k)
    for x, scale, shift in [(1.8e9 + 64 * k, 1, 0), (1e-20 * k, 1e12, 0), (1e20 * k, 1, 1e6)]:
        moved = fit(f"y ~ {term}", {"x": x, "y": shift + scale * y}, penalty=penalty).predictive(x)
        assert_allclose((moved.mean - shift) / scale, plain.mean, atol=1e-6)
        assert_allclose(moved.sd / scale, plain.sd, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_columns_of_unlike_size(fit, dtype):
    a, b = np.array([1, 5, 2, 8, 3, 9, 4, 7], dtype), np.array([0, 1, 1, 0, 1, 0, 0, 1], dtype)
    found = fit("y ~ a + b", {"a": a * 2**24, "b": b, "y": a + 10 * b})
    assert_allclose(found.coef[1:], [2.0**-24, 10], rtol=1e-12)


@pytest.mark.parametrize("term", ON_ONE_COLUMN)
@pytest.mark.parametrize("penalty", ["auto", None, bf.Ridge(1e-30)])
def test_a_column_constant_but_for_rounding_adds_nothing(fit, term, penalty):
    k = np.arange(10.0)
    rows = {"k": k, "x": np.tile([0.1 + 0.2, 0.3], 5), "y": 1 + 2 * k + np.tile([0.5, -0.5], 5)}
    found = fit(f"y ~ k + {term}", rows, penalty=penalty)
    assert_allclose(found.predict({"k": 4.5, "x": 0.31}), 10, rtol=1e-9)
    assert_allclose(found.coef[1], 1.969697, rtol=1e-6)
    assert {"constant", "basis-reduced"} & set(codes(found))


def test_a_tiny_column_is_real(fit):
    k = np.arange(10.0)
    found = fit("y ~ x", {"x": 1e-20 * k, "y": 1 + 2 * k + np.tile([0.5, -0.5], 5)})
    assert_allclose(found.coef[1], 1.969697e20, rtol=1e-6)


@pytest.mark.parametrize(("start", "step"), [(0, 1), (0, 0.1), (1.2e6, 0.1)])
def test_a_harmonic_that_vanishes_at_the_samples(fit, start, step):
    k = np.arange(48.0)
    rows = {"x": start + step * k, "y": 5 + np.cos(2 * np.pi * k / 12) + 0.1 * np.sin(k**2)}
    found = fit(f"y ~ fourier(x, period={12 * step!r}, harmonics=6)", rows)
    assert (found.coef[-1], codes(found)) == (0, ["constant"])
    assert_allclose(found.predict([start + step / 2]), 5.953476, atol=1e-6)


def test_collinear_columns(fit):
    c = np.arange(0.0, 30, 5)
    rows = {"c": c, "f": 1.8 * c + 32, "y": 3 + 2 * c + np.array([1, -1, 0, 0, -1, 1])}
    found = fit("y ~ c + f", rows)
    assert (found.rank, codes(found)) == (2, ["collinear"])
    assert "'c', 'f'" in found.notes[0].message
    assert_allclose(found.sigma, 1)
    assert_allclose(found.coef[1:], 2 * np.array([1, 1.8]) / (1 + 1.8**2))
    assert not np.isfinite(found.stderr[1:]).any()
    assert found.predictive({"c": [10, 10], "f": [50, 60]}).extrapolated.tolist() == [False, True]


@pytest.mark.parametrize("term", ["poly(x, 5)", "spline(x, size=8)", "gaussian(x, size=7)"])
def test_more_weights_than_rows(fit, term):
    x, y = np.array([0.0, 1, 2]), np.array([1.0, 3, 2])
    found = fit(f"y ~ {term}", {"x": x, "y": y}, penalty=None)
    design = found.design(x)[:, 1:]
    shortest = np.linalg.pinv(design - design.mean(0), rcond=1e-12) @ y
    assert_allclose(found.coef[1:], shortest, atol=1e-10)
    assert_allclose(found.predict(x), y)
    assert "noise cannot be estimated" in found.notes[-1].message
    assert "penalty" in found.notes[-1].message
    with pytest.raises(bf.BasisfitError, match="no residual degrees of freedom"):
        found.predictive(x).interval()


def test_dates(fit):
    days = np.datetime64("2024-03-01", "ns") + np.arange(6) * np.timedelta64(1, "D")
    days[5] = np.datetime64("NaT")
    found = fit("y ~ day", {"day": days, "y": 10 + 2 * np.arange(6)})
    assert (found.n, codes(found)) == (5, ["missing"])
    assert_allclose(found.coef[1], 2)
    assert_allclose(found.predict({"day": [np.datetime64("2024-03-11", "s")]}), 30)
    assert "per day" in str(found)


def test_unsorted_repeated_x(fit):
    x = np.array([4, 0, 2, 1, 3, 5, 0, 3, 5, 1, 4, 2])
    rows = {"x": x, "y": np.abs(x - 2) + np.repeat([0.5, -0.5], 6)}
    found = fit("y ~ spline(x, degree=1, knots=[2])", rows, penalty=None)
    assert_allclose(found.predict([0, 2, 5]), [2, 0, 3], atol=1e-12)


def test_a_gap_under_the_knots(fit):
    x = np.r_[np.linspace(0, 2, 12), np.linspace(8, 10, 12)]
    formula, rows = "y ~ spline(x, knots=[3, 4, 5, 6, 7])", {"x": x, "y": 1 + 2 * x}
    plain, smoothed = fit(formula, rows, penalty=None), fit(formula, rows)
    assert (codes(plain), codes(smoothed)) == (["gap"], [])
    assert_allclose(plain.predict([1, 9]), [3, 19])
    assert plain.predictive([1, 5, 9]).extrapolated.tolist() == [False, True, False]
    assert_allclose(smoothed.predict([1, 5, 9]), [3, 11, 19])


@pytest.mark.parametrize("rule", ["evidence", "gcv", "loo", "cv"])
def test_units_and_automatic_lambda(either_path, rule):
    k = np.arange(60.0)
    x, truth = k / 59, np.sin(2 * np.pi * k / 59)
    y, penalty = truth + 0.3 * np.sin(k**2), bf.Smooth(rule)
    curve = bf.fit(bf.Spline(), x, y, penalty=penalty).predict(x)
    assert np.sqrt(np.mean((curve - truth) ** 2)) < 0.065
    for a, b in [(1e-6, 1), (1e6, 1), (1, 1e-6), (1, 1e6)]:
        rescaled = bf.fit(bf.Spline(), a * x, b * y, penalty=penalty).predict(a * x) / b
        assert_allclose(rescaled, curve, atol=1e-7)


@pytest.mark.parametrize(
    ("option", "errors"),
    [("weights", [0.672781209, 0.271844660]), ("counts", [0.475728155, 0.192223203])],
)
def test_zero_weights(fit, option, errors):
    rows = {"x": range(8), "y": [1, 2, 4, 4, 7, 99, 99, np.inf], "w": [1, 2, 1, 3, 1, 0, 0, 0]}
    found = fit("y ~ x", rows, **{option: "w"})
    assert_allclose(found.coef, [0.776699029, 1.281553398], rtol=1e-8)
    assert_allclose(found.stderr, errors, rtol=1e-8)
    assert found.predictive([4, 5]).extrapolated.tolist() == [False, True]


def test_missing_values(fit):
    rows = {"x": [0, np.nan, 2, 3, 4, 5], "y": [1, 3, 5, 7, np.nan, 11]}
    found = fit("y ~ x", rows)
    assert_allclose(found.coef, [1, 2])
    assert found.notes[0].message.startswith("2 rows")
    with pytest.raises(bf.BasisfitError, match=r"column 'x', .*row 2.*missing"):
        fit("y ~ x", rows, missing="error")


@pytest.mark.parametrize(
    ("penalty", "coef"), [(bf.Ridge(1), [100, 3.2, 2.4]), (bf.Lasso(1), [100, 3.875, 2.875])]
)
def test_the_meaning_of_lambda(fit, penalty, coef):
    a, b = np.array([[-1, -1, 1, 1], [-1, 1, -1, 1]])
    rows = {"a": a, "b": b, "y": 100 + 4 * a + 3 * b}
    assert_allclose(fit("y ~ a + b", rows, penalty=penalty).coef, coef)


@pytest.mark.parametrize("terms", ["poly(x, 3)", "x + square + cube"])
def test_lasso_on_correlated_columns(fit, terms):
    x = np.linspace(1, 2, 21)
    rows = {"x": x, "square": x**2, "cube": x**3, "y": x**2}
    found = fit(f"y ~ {terms}", rows, penalty=bf.Lasso(2e-4))
    assert_allclose(found.coef, [0.000334513274, 0, 0.999542553307, 0.000194501492], rtol=2e-8)


@pytest.mark.parametrize("unit", [1e-130, 1e130])
def test_weights_that_take_squares_out_of_range_are_refused(fit, unit, rng):
    x, y, w = rng.uniform(1, 2, (3, 40))
    with pytest.raises(bf.BasisfitError, match="rescale the weights"):
        fit("y ~ x", {"x": x, "y": y * unit, "w": w * unit}, weights="w")
    scaled = fit("y ~ x", {"x": x, "y": y * unit, "w": w / unit}, weights="w")
    variances = np.polyfit(x, y, 1, w=np.sqrt(w), cov=True)[1].diagonal()
    assert_allclose(scaled.stderr / unit, np.sqrt(variances[::-1]), rtol=1e-9)
