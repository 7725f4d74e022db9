"""Ordinary requests in which an innocent detail could change the answer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import basisfit as bf

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")


@pytest.fixture
def rows(rng):
    a, b, c = rng.uniform(size=(3, 60))
    y, v = np.sin(6 * a) + a * b + rng.normal(0, 0.1, 60), 5 * b + rng.normal(0, 0.1, 60)
    return pd.DataFrame({"a": a, "b": b, "c": c, "k": np.arange(60) % 3, "y": y, "v": v})


@pytest.mark.parametrize("make", [bf.Ridge, bf.Lasso])
@pytest.mark.parametrize(("terms", "without"), [("p * q", "q + p"), ("poly(s, 2)", "s")])
def test_a_flat_power_or_product_is_not_standardized_into_a_signal(rows, make, terms, without):
    rows = rows.assign(p=1.0 * (rows.k == 0), q=1.0 * (rows.k == 1), s=np.sign(rows.k - 0.5))
    penalty = make(0.1, standardize=True)
    fit, expected = (bf.fit(f"y ~ {right}", rows, penalty=penalty) for right in (terms, without))
    assert_allclose(fit.coef, [*expected.coef, 0], atol=1e-10)
    assert [note.code for note in fit.notes] == ["constant"]


@pytest.mark.parametrize("make", [bf.Ridge, bf.Lasso])
def test_a_level_of_one_row_survives_cross_validation(rows, make):
    rows = rows.assign(g=["p"] * 30 + ["q"] * 29 + ["r"])
    assert bf.fit("v ~ b * g", rows, penalty=make("cv", standardize=True)).r2 > 0.98


def test_named_outputs_are_matched_by_name(rows):
    whole = bf.fit("y + v ~ a", rows)
    assert_allclose(bf.fit("y + v ~ a", rows[["a"]], rows[["v", "y"]]).coef, whole.coef)
    assert_allclose(whole.update(rows[["a"]], rows[["v", "y"]]).coef, whole.coef)


@pytest.mark.parametrize("terms", ["poly(x, 3)", "x * b"])
def test_a_polynomial_begun_on_one_row_recovers(rows, terms):
    rows = rows.assign(x=1.8e9 + 60 * rows.a)
    first, rest, whole = (bf.fit(f"y ~ {terms}", part) for part in (rows[:1], rows[1:], rows))
    for fit in (first.update(rows[1:]), bf.merge(first, rest)):
        assert_allclose(fit.predict(rows), whole.predict(rows), atol=1e-9)


def test_a_category_in_one_formula_leaves_the_others_alone(rows):
    formulas = ["y ~ cat(k)", "v ~ .", "v ~ k", "k ~ a"]
    for fit, formula in zip(bf.fit(formulas, rows), formulas, strict=True):
        assert_allclose(fit.predict(rows), bf.fit(formula, rows).predict(rows))


def test_an_array_of_numbers_can_be_categories():
    fit = bf.fit(bf.Categorical(), [9, 9, 10], [1, 3, 7])
    assert fit.names == ("Intercept", "x[10]")
    assert_allclose(fit.predict([10, 9]), [7, 2])


def test_one_wiggly_output_among_many_gets_the_size_it_needs(rng):
    x = rng.uniform(size=1000)
    targets = x[:, None] + rng.normal(0, 0.1, (1000, 40))
    targets[:, 1] += np.sin(60 * x)
    assert_allclose(
        bf.fit(bf.Spline(), x, targets, penalty=bf.Smooth(shared=False)).sigma, 0.1, 0.1
    )


def test_a_steep_trend_does_not_hide_the_curve(rng):
    x = rng.uniform(size=1000)
    fit = bf.fit(bf.Spline(), x, 1e8 * x + np.sin(40 * x) + rng.normal(0, 0.1, 1000))
    assert_allclose(fit.sigma, 0.1, rtol=0.1)


def test_a_constant_model_needs_no_input():
    assert_allclose(bf.fit("y ~ 1", {"y": [1, 2, 6]}).predict({"y": [np.nan, np.nan]}), [3, 3])


@pytest.mark.parametrize("level", [0, 3])
def test_a_constant_output_has_no_say_in_lambda(rows, level):
    alone, joint = (
        bf.fit(f"{left} ~ spline(a, size=12)", rows.assign(z=level), penalty=bf.Smooth("gcv"))
        for left in ("y", "z + y")
    )
    assert_allclose(joint.edf, alone.edf, rtol=1e-5)


@pytest.mark.parametrize("family", ["pca", "mds"])
def test_a_smooth_product_with_scores_ignores_their_units(rows, family):
    formula = f"y ~ spline(a, size=6) * {family}(b, c, size=1)"
    scaled = rows.assign(b=1e5 * rows.b, c=1e5 * rows.c)
    assert_allclose(
        bf.fit(formula, scaled).predict(scaled), bf.fit(formula, rows).predict(rows), atol=1e-6
    )


@pytest.mark.parametrize("others", ["", " + spline(a, size=8)"])
@pytest.mark.parametrize("rule", ["evidence", "gcv"])
def test_a_spline_of_two_values_is_a_line(rows, others, rule):
    rows = rows.assign(s=1.0 * (rows.k == 0))
    penalty, new = bf.Smooth(rule), {"s": [0, 0.5, 1], "a": [0.5] * 3}
    spline, line = (
        bf.fit(f"y ~ {term}{others}", rows, penalty=penalty) for term in ("spline(s)", "s")
    )
    assert_allclose(spline.edf, line.edf, rtol=1e-3)
    assert_allclose(spline.predictive(new).interval(), line.predictive(new).interval(), atol=1e-3)


def test_fits_merge_whatever_the_order_of_their_columns(rows):
    merged = bf.merge(bf.fit("y ~ .", rows[:30]), bf.fit("y ~ .", rows.iloc[30:, ::-1]))
    assert_allclose(merged.coef, bf.fit("y ~ .", rows).coef)


def test_weights_given_as_values_are_asked_for_again(rows):
    fit = bf.fit("y ~ a", rows, weights=1e6 * rows.b.to_numpy())
    for method in (
        fit.update,
        fit.geometry,
        fit.check,
        lambda data: fit.plot(data, kind="residuals"),
    ):
        with pytest.raises(bf.BasisfitError, match="pass weights"):
            method(rows)
    assert_allclose(fit.update(rows, weights=1e6 * rows.b.to_numpy()).coef, fit.coef)


def test_a_column_of_ones_counts_as_an_intercept_in_r2(rows):
    assert_allclose(bf.fit("v ~ 0 + one + b", rows.assign(one=1)).r2, rows.v.corr(rows.b) ** 2)


def test_the_shortest_solution_without_an_intercept(rows):
    expected = np.linalg.pinv(rows[["a", "b", "c"]][:2]) @ rows.y[:2]
    assert_allclose(bf.fit("y ~ 0 + a + b + c", rows[:2]).coef, expected)


def test_a_merged_fit_remembers_weights_whichever_came_first(rows):
    plain, weighted = bf.fit("y ~ a", rows[:20]), bf.fit("y ~ a", rows[20:40], weights="c")
    weights = np.r_[np.ones(20), rows.c[20:]]
    expected = np.polyfit(rows.a, rows.y, 1, w=np.sqrt(weights))[::-1]
    for pair in ((plain, weighted), (weighted, plain)):
        assert_allclose(bf.merge(*pair).update(rows[40:]).coef, expected)


def test_a_noise_model_along_the_wrong_input_does_not_pass_the_check(rng):
    t, z, noise = rng.permutation(400), rng.uniform(size=400), rng.normal(size=400)
    uneven = {"t": t, "z": z, "y": noise * 10**z}
    correlated = {"t": t, "z": z, "y": lfilter([1], [1, -0.8], noise)[t]}
    for data, wrong, right, code in [
        (uneven, "varying(t)", "varying(z)", "uneven-noise"),
        (correlated, "ar1", "ar1(t)", "autocorrelated"),
    ]:
        assert [note.code for note in bf.fit("y ~ t + z", data, noise=wrong).check()] == [code]
        assert bf.fit("y ~ t + z", data, noise=right).check() == ()


def test_a_formula_used_again_follows_the_table_that_it_is_given(rows):
    def names(table, **options):
        return bf.fit("y ~ .", table, **options).names[1:]

    table = rows[["a", "k", "y"]]
    for _ in range(2):
        assert names(table) == ("a", "k")
        assert names(table.assign(k=list("pqr" * 20))) == ("a", "k[q]", "k[r]")
        assert names(table.rename(columns={"k": "j"})) == ("a", "j")
        assert names(table, weights="a") == ("k",)
        assert names(table, weights=table.a.to_numpy()) == ("a", "k")
    gap = table.assign(a=table.a.where(table.index > 0))
    assert bf.fit("y ~ .", gap).n == 59
    with pytest.raises(bf.BasisfitError, match="'a'"):
        names(gap, missing="error")
