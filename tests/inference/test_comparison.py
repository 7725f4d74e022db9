"""`compare`, against statsmodels and the densities of scipy."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import basisfit as bf


@pytest.fixture
def rows(rng):
    x, k = rng.uniform(1, 3, 60), np.tile([1, 2, 4], 20)
    y = np.exp(0.5 * x + rng.normal(0, 0.2, 60))
    return pd.DataFrame({"x": x, "z": rng.normal(size=60), "k": k, "n": 5 - k, "y": y})


def compared(rows, *formulas, **options):
    return bf.compare(*(bf.fit(formula, rows, **options) for formula in formulas))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (("1", "x + z"), ("1", "x + z")),
        (("x", "poly(x, 3)"), ("x", "x + I(x**2) + I(x**3)")),
        (("poly(x, 2)", "x + x^2 + z"), ("x + I(x**2)", "x + I(x**2) + z")),
        (("x + k", "x * cat(k)"), ("x + k", "x * C(k)")),
        (("0 + x", "x"), ("0 + x", "x")),
    ],
)
def test_nested_fits_have_the_f_test_in_either_order(rows, ours, theirs):
    small, large = (smf.ols(f"y ~ {terms}", rows).fit() for terms in theirs)
    for order in (1, -1):
        table = compared(rows, *[f"y ~ {terms}" for terms in ours[::order]])
        assert_allclose([table["statistic"][1], table["p"][1]], large.compare_f_test(small)[:2])
        assert_allclose(table["aic"], [small.aic, large.aic][::order])


def test_an_offset_tests_a_slope(rows):
    expected = smf.ols("y ~ x", rows).fit().t_test("x = 1.4").pvalue
    assert compared(rows, "y ~ offset(1.4*x)", "y ~ x")["p"][1] == pytest.approx(expected)


@pytest.mark.parametrize("terms", [("x", "z + k"), ("log(x)", "poly(x, 4)"), ("x", "x")])
def test_fits_that_are_not_nested_have_no_p(rows, terms):
    table = compared(rows, *(f"y ~ {one}" for one in terms))
    assert np.isnan(table["p"]).all()
    assert table.remarks[0].startswith("No p in row 2")


def test_a_transformed_target_is_scored_on_the_scale_of_its_column(rows, tmp_path):
    logged = bf.fit("log(y) ~ x", rows[:20], counts="n").update(rows[20:])
    logged.save(tmp_path / "model.json")
    table = bf.compare(bf.fit("y ~ x", rows, counts="n"), bf.load(tmp_path / "model.json"))
    density = stats.lognorm(logged.beta**-0.5, scale=np.exp(logged.predict(rows)))
    assert table["aic"][1] == pytest.approx(4 - 2 * rows.n @ density.logpdf(rows.y))
    assert np.isnan(table["p"][1])


def test_a_transform_with_no_density_is_refused(rows):
    rows.loc[0, "y"] = 0
    with pytest.raises(bf.BasisfitError, match="0 or infinite"):
        compared(rows, "y ~ x", "sqrt(y) ~ x")


def test_fits_of_different_rows_are_refused(rows):
    whole, middle = bf.fit("y ~ x", rows), (rows.y - rows.y.median()).abs().idxmin()
    changed = rows.assign(y=rows.y + 0.01 * (rows.index == middle))
    gappy = rows.assign(z=rows.z.where(rows.index > 0))
    for other, reason in [
        (bf.fit("y ~ x + z", gappy), r"60 and 59 \(0 and 1 were incomplete\)"),
        (bf.fit("z ~ x", rows), "runs from"),
        (bf.fit("log(y) ~ x", rows.assign(y=2 * rows.y)), "runs from"),
        (bf.fit("y ~ x", changed), "the mean or the spread"),
    ]:
        with pytest.raises(bf.BasisfitError, match=f"different rows.*{reason}"):
            bf.compare(whole, other)


def test_each_row_says_how_it_was_fitted(rows):
    robust = bf.fit("y ~ x + z", rows, noise="student")
    shrunk = bf.fit("y ~ z", rows, penalty=bf.Ridge(1))
    table = bf.compare(bf.fit("y ~ x + random(k)", rows), robust, shrunk)
    assert table["model"][1] == "y ~ x + z, noise=student"
    assert "penalty=Ridge(" in table["model"][2]
    assert "the same levels" in table.remarks[0]


def test_curves_of_different_sizes_are_told_how_to_get_a_p(rng):
    x, g = rng.random(200), np.tile(["a", "b"], 100)
    rows = {"x": x, "g": g, "y": np.sin(6 * x) + x * (g == "a") + rng.normal(0, 0.1, 200)}
    each = bf.fit("y ~ spline(x, size=9, by=g)", rows)
    assert "one size=" in str(bf.compare(bf.fit("y ~ spline(x, size=8)", rows), each))
    assert bf.compare(bf.fit("y ~ spline(x, size=9)", rows), each)["p"][1] < 1e-10
