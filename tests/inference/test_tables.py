"""Weights, terms, residuals and differences, against statsmodels, R and closed forms."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import basisfit as bf


@pytest.fixture
def rows(rng):
    x, z, g = rng.uniform(1, 3, 60), rng.normal(size=60), np.tile(list("abc"), 20)
    y = 3 + np.sin(2 * x) + 0.1 * z + 0.2 * (g == "b") + rng.normal(0, 0.3, 60)
    others = {"w": rng.uniform(0.5, 2, 60), "n": rng.integers(1, 4, 60), "v": rng.normal(size=60)}
    return pd.DataFrame({"x": x, "z": z, "g": g, "y": y, **others})


def split_plot(rng):
    """Four blocks, each with a plot for each of three varieties, and three rows in a plot."""
    block, variety, _ = (axis.ravel() for axis in np.indices((4, 3, 3)))
    y = 12 * rng.normal(size=4)[block] + 2 * rng.normal(size=(4, 3))[block, variety]
    names = {"block": np.array(list("abcd"))[block], "variety": np.array(list("pqr"))[variety]}
    return pd.DataFrame({**names, "y": y + rng.normal(size=36)})


def test_coefficients_and_residuals_of_a_weighted_fit(rows):
    fit = bf.fit("y ~ g + x", rows, weights="w")
    theirs, ours = smf.wls("y ~ g + x", rows, weights=rows.w).fit(), fit.coefficients(0.9)
    expected = [theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues]
    assert_allclose(list(ours.values())[1:], [*expected, *theirs.conf_int(0.1).T.to_numpy()])

    whitened = theirs.model.wexog
    leverage, table = np.diag(whitened @ np.linalg.pinv(whitened)), fit.residuals(rows)
    assert_allclose(table["residual"], theirs.resid)
    assert_allclose(table["leverage"], leverage)
    assert_allclose(table["standardized"], theirs.wresid / np.sqrt(theirs.scale * (1 - leverage)))


@pytest.mark.parametrize(
    ("ours", "whole", "reduced"),
    [
        ("z + poly(x, 3)", "z + x + I(x**2) + I(x**3)", "z"),
        ("x + g", "x + g", "x"),
        ("x + g + x*g", "x * g", "x + g"),
        ("z + x*g", "z + x * g", "z"),
        ("x*g + poly(x, 2)", "x * g + I(x**2)", "x * g"),
        ("0 + x + g", "0 + x + g", "0 + x"),
        ("x + spline(x, degree=1, knots=[2])", "x + I(abs(x - 2))", "x"),
    ],
)
@pytest.mark.filterwarnings("ignore:collinear")
def test_an_unpenalised_term_has_the_exact_f(rows, ours, whole, reduced):
    table = bf.fit(f"y ~ {ours}", rows, weights="w", counts="n", penalty=None).terms()
    repeated = rows.loc[rows.index.repeat(rows.n)]
    large, small = (
        smf.wls(f"y ~ {f}", repeated, weights=repeated.w).fit() for f in (whole, reduced)
    )
    assert_allclose([table[c][-1] for c in ("statistic", "p", "edf")], large.compare_f_test(small))


def test_known_sigma_gives_chi_square(rows):
    fit = bf.fit("y ~ x + g", rows, sigma=0.3)
    rise = (smf.ols("y ~ x", rows).fit().ssr - smf.ols("y ~ x + g", rows).fit().ssr) / 0.09
    assert fit.terms()["p"][1] == pytest.approx(stats.chi2.sf(rise, 2))
    assert_allclose(fit.coefficients()["upper"], fit.coef + stats.norm.ppf(0.975) * fit.stderr)


@pytest.mark.parametrize("terms", ["x + g", "spline(x, size=7) + z"])
def test_each_output_has_its_own_rows(rows, terms):
    both = bf.fit(
        f"y + v ~ {terms}", rows, penalty=bf.Smooth(shared=False) if "(" in terms else None
    )
    alone = bf.fit(f"v ~ {terms}", rows)
    for table in (bf.Fit.terms, bf.Fit.coefficients, lambda fit: fit.residuals(rows)):
        ours = table(both).to_pandas().query("output == 'v'").drop(columns="output")
        pd.testing.assert_frame_equal(
            ours.reset_index(drop=True), table(alone).to_pandas(), rtol=1e-4
        )


def test_shares_of_orthogonal_terms_are_their_sums_of_squares(rng):
    plots = split_plot(rng)
    between = [plots.groupby(name).y.transform("mean").var() for name in ("block", "variety")]
    assert_allclose(bf.fit("y ~ block + variety", plots).terms()["share"], between / plots.y.var())


def test_a_split_plot_has_the_classical_tests(rng):
    plots = split_plot(rng)
    block, variety, plot = (
        plots.groupby(by).y.transform("mean") for by in ("block", "variety", ["block", "variety"])
    )
    mean = plots.y.mean()
    between_plots = ((plot - block - variety + mean) ** 2).sum() / 6
    f = (
        np.array([((variety - mean) ** 2).sum() / 2, ((block - mean) ** 2).sum() / 3])
        / between_plots
    )
    fit = bf.fit("y ~ variety + random(block) + random(variety, within=block)", plots)
    assert_allclose(fit.terms()["statistic"][:2], f, rtol=1e-4)
    assert_allclose(fit.terms()["p"][:2], stats.f.sf(f, [2, 3], 6), rtol=1e-3)
    weights = fit.coefficients()
    assert weights["p"][1] == pytest.approx(2 * stats.t.sf(abs(weights["statistic"][1]), 6), 1e-3)


@pytest.mark.parametrize("term", ["g", "random(g)"])
def test_thousands_of_levels_have_the_one_way_anova(rng, term):
    g = np.r_[np.arange(6000), rng.integers(6000, size=9000)]
    y = rng.normal(size=len(g)) + 0.2 * rng.normal(size=6000)[g]
    counts = np.bincount(g)
    within = ((y - (np.bincount(g, y) / counts)[g]) ** 2).sum()
    f = (y.var() * len(y) - within) / 5999 / (within / 9000)
    table = bf.fit(f"y ~ {term}", {"g": np.char.add("g", g.astype(str)), "y": y}).terms()
    assert_allclose([table["statistic"][0], table["p"][0]], [f, stats.f.sf(f, 5999, 9000)], 1e-3)


def test_a_spline_that_is_stiff_is_tested_as_a_line(rows):
    table = bf.fit("y ~ g + spline(z, size=8)", rows, penalty=bf.Smooth(1e12)).terms()
    assert table["p"][1] == pytest.approx(smf.ols("y ~ g + z", rows).fit().pvalues["z"], rel=1e-6)


def test_a_spline_of_noise_is_seldom_rejected(rng):
    # Outputs with a λ each are independent trials, which share one summary.
    x, y = rng.uniform(size=100), rng.normal(size=(100, 800))
    p = bf.fit(bf.Spline(size=10), x, y, penalty=bf.Smooth(shared=False)).terms()["p"]
    assert 0.02 < np.mean(p < 0.05) < 0.08


@pytest.mark.parametrize(
    ("terms", "options", "reason"),
    [
        ("x + z", {"penalty": bf.Lasso(1)}, "shrinks"),
        ("x + z", {"penalty": bf.Ridge(1)}, "shrinks"),
        ("x + z", {"bounds": {"x": (0, None)}}, "binds"),
        ("x + x*g", {}, "same functions"),
        ("poly(x, degree='auto')", {}, "degree was chosen"),
        ("fourier(x, period='auto', harmonics=1)", {}, "searched"),
    ],
)
@pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")
def test_a_p_that_would_not_be_valid_is_left_out_with_the_reason(rows, terms, options, reason):
    fit = bf.fit(f"y ~ {terms}", rows, **options)
    assert np.isnan(fit.terms()["p"][0])
    assert reason in fit.terms().remarks[0]
    assert reason in " ".join(str(fit).split())
    assert reason in fit._repr_html_()


def test_residuals_number_the_rows_and_can_undo_the_target(rows):
    rows.loc[1, "x"] = np.nan
    fit = bf.fit("log(y) ~ x + offset(z/10)", rows)
    table, kept = fit.residuals(rows, original=True), rows.dropna()
    assert table["row"].tolist() == (kept.index + 1).tolist()
    assert_allclose(table["observed"], kept.y)
    assert_allclose(table["residual"], kept.y - np.exp(fit.predict(kept)))


@pytest.mark.parametrize("options", [{"noise": "varying(x)"}, {"sigma": "w"}, {"counts": "n"}])
def test_leverages_add_up_to_the_edf(rows, options):
    fit = bf.fit("y ~ spline(x, size=8)", rows, **options)
    repeats = rows.n if "counts" in options else 1
    assert (fit.residuals(rows)["leverage"] * repeats).sum() == pytest.approx(fit.edf, rel=0.01)


def test_a_difference_is_a_contrast_of_the_weights(rows):
    a, b = pd.DataFrame({"x": [1.5, 9, np.nan], "g": "c"}), pd.DataFrame({"x": [2], "g": "b"})
    found = bf.fit("y ~ g + x + offset(2*x)", rows).difference(a, b)
    theirs = smf.ols("y ~ g + x", rows).fit().t_test([[0, -1, 1, -0.5], [0, -1, 1, 7]])
    assert_allclose(np.transpose(found.interval(0.95))[:2], theirs.conf_int())
    assert np.isnan(found.mean[2])
    assert found.extrapolated.tolist() == [False, True, False]
    with pytest.raises(bf.BasisfitError, match="rows_a has 3 rows and rows_b 60"):
        bf.fit("y ~ x", rows).difference(a, rows)


def test_a_new_level_cancels_in_a_difference_only_with_itself(rng):
    fit = bf.fit("y ~ variety + random(block)", split_plot(rng))
    same = fit.difference({"variety": ["q"]}, {"variety": ["p"]})
    other = fit.difference({"variety": ["q"], "block": ["y"]}, {"variety": ["p"], "block": ["z"]})
    assert same.sd[0] == pytest.approx(fit.stderr[1])
    assert other.sd[0] ** 2 == pytest.approx(
        same.sd[0] ** 2 + 2 * fit.group_sd["random(block)"] ** 2
    )


def test_quantile_takes_a_list(rows):
    found = bf.fit("y ~ x", rows).predictive([1, 2, 3])
    assert_allclose(found.quantile([0.05, 0.95]), found.interval(0.9))
    with pytest.raises(bf.BasisfitError, match="between 0 and 1"):
        found.quantile([0.5, 95])


def test_a_reference_holds_in_products_and_through_an_update(rows):
    formula = "y ~ x + cat(g, reference='c') + x*g"
    early, late = rows[rows.g != "a"], rows[rows.g == "a"]
    theirs = smf.ols("y ~ x * C(g, Treatment('c'))", rows).fit().params.iloc[[0, 3, 1, 2, 4, 5]]
    for fit in (bf.fit(formula, rows), bf.fit(formula, early).update(late)):
        assert fit.names == ("Intercept", "x", "g[a]", "g[b]", "x*g[a]", "x*g[b]")
        assert_allclose(fit.coef, theirs)
    with pytest.raises(bf.BasisfitError, match="choose one of 'a', 'b', 'c'"):
        bf.fit("y ~ cat(g, reference='d')", rows)


def test_the_tests_of_r(public_data):
    answers = json.loads((public_data / "groups/answers.json").read_text())
    fit = bf.fit("len ~ supp + cat(dose)", public_data / "groups/toothgrowth.csv")
    dropped, table = answers["toothgrowth"]["drop1"].values(), fit.coefficients()
    assert_allclose(fit.terms()["p"], [test["p"] for test in dropped])
    intervals = list(answers["toothgrowth"]["confint95"].values())
    assert_allclose(np.c_[table["lower"], table["upper"]], intervals)
    cars = [bf.fit(f"dist ~ poly(speed, {d})", public_data / "groups/cars.csv") for d in (1, 3)]
    assert bf.compare(*cars)["p"][1] == pytest.approx(answers["cars"]["anova"]["p"])


def test_a_difference_between_a_few_groups_has_the_interval_of_their_means(rng):
    subject = np.repeat(np.arange(6), 20)
    y = 3 * rng.normal(size=6)[subject] + rng.normal(size=120)
    rows = {"subject": subject, "arm": np.where(subject < 3, "a", "b"), "y": y}
    fit, means = bf.fit("y ~ arm + random(subject)", rows), y.reshape(6, 20).mean(1)
    gap = fit.difference({"arm": ["b", "a", None]}, {"arm": ["a"]})
    expected = stats.ttest_ind(means[3:], means[:3]).confidence_interval(0.95)
    assert_allclose(gap.interval(0.95), np.c_[expected, [0, 0], [np.nan] * 2], rtol=1e-4)
    assert gap.sample(2, seed=0).shape == (2, 3)


def test_a_table_of_predictions_says_that_it_is_in_logs():
    fit = bf.fit("log(y) ~ t", {"t": [0, 1, 2, 3], "y": [1, 2.1, 3.9, 8]})
    assert "scale of log(y)" in str(fit.forecast(1).table())
    assert "scale of" not in str(fit.forecast(1).table(original=True))


def test_an_r2_near_one_is_not_printed_as_one():
    x, errors = np.arange(4.0), 1e-4 * np.array([1, -1, -1, 1])  # orthogonal to the line
    assert "0.999999992" in str(bf.fit("y ~ x", {"x": x, "y": x + errors}))  # 1 − 4e-8/5
