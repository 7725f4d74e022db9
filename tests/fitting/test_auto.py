"""`auto()` finds what was put into a table, and nothing else."""

import re
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import basisfit as bf
from basisfit.sklearn import BasisRegressor

pytestmark = pytest.mark.filterwarnings("error::basisfit.BasisfitWarning")
NOISE = 0.3


def table(length=600, seed=0):
    """Two curves, levels, one pair, and a column that does nothing."""
    rng = np.random.default_rng(seed)
    a, idle, c = rng.uniform(-2, 2, (3, length))
    b, g = rng.lognormal(size=length), rng.choice(["x", "y", "z"], length).astype(object)
    y = np.sin(2 * a) + np.log(b) + (g == "x") * (1 + c) + rng.normal(0, NOISE, length)
    return pd.DataFrame({"a": a, "idle": idle, "b": b, "c": c, "g": g, "y": y})


def untidy(length=600, seed=0):
    rows = table(length, seed).assign(id=np.arange(length), one=1.0, empty=np.nan)
    rows["name"] = [f"row {k}" for k in range(length)]
    rows.loc[::11, "a"], rows.loc[::13, "g"], rows.loc[3, "b"] = np.nan, None, 1e9
    return rows


def error(fit, rows):
    return np.sqrt(np.mean((fit.predict(rows) - rows["y"]) ** 2))


def labels(fit):
    return set(fit.terms()["term"])


@pytest.fixture(scope="module")
def found():
    return bf.fit("y ~ auto()", untidy())


def test_the_true_terms_are_found_and_predict_with_honest_intervals():
    fit, new = bf.fit("y ~ auto(gaussian=False)", table()), table(4000, 1)
    assert labels(fit) == {"curve(a)", "curve(b)", "curve(c)", "random(g)", "pair(c, g)"}
    assert error(fit, new) < 1.1 * NOISE
    lower, upper = fit.predictive(new).interval(0.9)
    assert 0.87 < np.mean((lower < new["y"]) & (new["y"] < upper)) < 0.93


def test_only_the_gaussian_block_follows_three_columns_at_once(rng):
    x = rng.uniform(-1, 1, (2500, 4))
    y = 8 * x[:, :3].prod(1) + rng.normal(0, 0.1, len(x))
    new = pd.DataFrame(x[500:]).add_prefix("x").assign(y=y[500:])
    fit = bf.fit(bf.Auto(), x[:500], y[:500])
    assert "gaussian(x0, x1, x2" in fit.formula
    assert error(fit, new) < 0.15
    assert re.search(r"9\d\.\d% lies in the block gaussian", str(fit))


@pytest.mark.parametrize("slopes", [[], [2, -1, 0.5]], ids=["noise", "linear"])
@pytest.mark.parametrize("shape", [(500, 8), (150, 200)], ids=["long", "wide"])
def test_a_simple_truth_is_not_overfitted(slopes, shape, rng):
    length, width = shape
    x, noise = rng.normal(size=(length + 3000, width)), rng.normal(size=length + 3000)
    y = x[:, : len(slopes)] @ slopes + noise
    with nullcontext() if slopes else pytest.warns(bf.BasisfitWarning, match="nothing-found"):
        fit = bf.fit(bf.Auto(), x[:length], y[:length])
    errors = fit.predict(x[length:]) - y[length:]
    assert np.sqrt(np.mean(errors**2) / np.mean(noise[length:] ** 2)) < 1.03


def test_the_block_takes_no_share_from_the_terms_that_can_be_read(rng):
    a, b, c = rng.uniform(-1, 1, (3, 500))
    parts = np.array([3 * a, np.sin(3 * b), 4 * a * b * c, rng.normal(0, 0.1, 500)])
    rows = {"a": a, "b": b, "c": c, "y": parts.sum(0)}
    fit = bf.fit("y ~ curve(a) + curve(b) + gaussian(a, b, c, size=100, kernel=True)", rows)
    assert_allclose(fit.terms()["share"], parts.var(1)[:3] / parts.var(1).sum(), atol=0.03)


def test_the_formula_fits_to_the_same_model(found):
    again, new = bf.fit(found.formula, untidy()), untidy(50, 1)
    assert "auto" not in found.formula
    assert (again.formula, again.n) == (found.formula, 600)
    assert_array_equal(again.predict(new), found.predict(new))


def test_any_order_or_source_of_the_rows_gives_the_same_model(found, tmp_path):
    rows, new = untidy(), untidy(50, 1)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    stream = (rows[start : start + 100] for start in range(0, 600, 100))
    for data in (rows[::-1], tmp_path / "rows.csv", stream):
        fit = bf.fit("y ~ auto()", data)
        assert fit.formula == found.formula
        assert_allclose(fit.predict(new), found.predict(new), atol=1e-3)


def test_an_untidy_table_loses_no_row_and_little_accuracy(found):
    assert found.n == 600
    assert error(found, table(2000, 1)) < 1.25 * NOISE
    identifiers, constants = (note.message for note in found.notes if note.code == "set-aside")
    assert identifiers.endswith("'id', 'name'")
    assert constants.endswith("'one', 'empty'")


def test_any_new_row_gets_a_sane_prediction(found):
    new = table(5, 1)
    new.loc[0, ["a", "b", "c", "g"]] = np.nan
    new.loc[1, "g"], new.loc[2, "c"], new.loc[3, "b"] = "never seen", -1e12, 1e30
    assert np.abs(found.predict(new)).max() < table()["y"].abs().max()


@pytest.mark.parametrize("weights", [None, np.full(1000, 9.0)])
def test_the_band_widens_by_what_a_lacking_number_would_have_told(weights, rng):
    a, b, noise = rng.normal(size=(3, 1000))
    fit = bf.fit("y ~ auto()", {"a": a, "b": b, "y": 3 * a + b + 0.5 * noise}, weights=weights)
    new = fit.predictive({"a": [0, None, 0, None], "b": [0, 0, None, None]})
    assert_allclose(new.mean_sd, np.sqrt([0, 9, 1, 10]), rtol=0.07, atol=0.05)


def test_beside_a_curve_an_absent_group_is_a_new_level():
    fit = bf.fit("y ~ curve(a) + random(g)", table(300))
    absent, new = (fit.predictive({"a": [0.5, None], **g}) for g in ({}, {"g": ["new"] * 2}))
    assert_allclose([absent.mean, absent.sd], [new.mean, new.sd])


def test_a_column_that_was_left_out_is_not_advised():
    findings = bf.fit("y ~ auto(without=g)", table(300)).check()
    assert "clustered" not in {finding.code for finding in findings}


def test_a_name_with_a_backtick_can_be_written_again():
    rows = table(100).rename(columns={"a": "owner`s"})
    fit = bf.fit("y ~ auto()", rows)
    assert "`owner``s`" in fit.formula
    assert_array_equal(bf.fit(fit.formula, rows).predict(rows), fit.predict(rows))


def test_a_gap_can_carry_information(rng):
    x = rng.normal(size=300)
    y = np.where(x > 1, 5, x) + rng.normal(0, 0.1, 300)
    fit = bf.fit("y ~ curve(x, size=1)", {"x": np.where(x > 1, np.nan, x), "y": y})
    assert_allclose(fit.predict({"x": [np.nan, -1, 0]}), [5, -1, 0], atol=0.05)


def test_a_row_is_still_dropped_for_a_term_that_needs_the_value():
    fit = bf.fit("y ~ a + auto(b, g)", untidy())
    assert fit.n == 600 - untidy()["a"].isna().sum()
    with pytest.raises(bf.BasisfitError, match="column 'a', row 1: the value is missing"):
        bf.fit("y ~ auto()", untidy(), missing="error")


def test_named_columns_and_other_terms():
    assert labels(bf.fit("y ~ auto(a, log(b), idle)", table())) == {"curve(a)", "curve(log(b))"}
    beside = bf.fit("y ~ poly(a, 5) + auto(pairs=False, gaussian=False)", table())
    assert labels(beside) == {"poly(a, 5)", "curve(b)", "curve(c)", "random(g)"}


def test_a_date_gets_a_trend_and_seasons_if_they_earn_them(rng):
    day, t = pd.date_range("2020", periods=300, freq="5D"), np.arange(300) * 5
    x, noise = rng.normal(size=(2, 300))
    rows = {"day": day, "x": x, "y": x + noise}
    assert labels(bf.fit("y ~ auto()", rows)) == {"curve(x)"}
    rows["y"] = rows["y"] + t / 200 + 2 * np.sin(2 * np.pi * t / 365.25)
    assert labels(bf.fit("y ~ auto()", rows)) == {"curve(x)", "trend(day)", "season(day)"}


@pytest.mark.parametrize("copy", [lambda y: 2 * y, lambda y: np.exp(y / 3).round(2)])
def test_a_column_that_gives_the_target_away_is_pointed_out(copy):
    rows = table(300)
    with pytest.warns(bf.BasisfitWarning, match="leak: 'k' alone explains"):
        fit = bf.fit("y ~ auto()", rows.assign(k=copy(rows["y"])))
    assert fit.sigma < 0.05


def test_a_column_that_splits_a_yes_from_a_no_is_pointed_out():
    rows = table(200)
    rows = rows.assign(k=rows["y"], y=rows["y"] > 0)
    with pytest.warns(bf.BasisfitWarning) as caught:
        fit = bf.fit("y ~ auto()", rows)
    assert any("'k' alone tells apart" in str(warning.message) for warning in caught)
    assert "two-values" in {note.code for note in fit.notes}
    assert not {"outliers", "uneven-noise", "multimodal"} & {f.code for f in fit.check()}


def test_both_ways_past_a_word_among_numbers_work(tmp_path):
    rows, path = table(100).assign(k=[4, 6, 8, 4, "rotary"] * 20), tmp_path / "rows.csv"
    rows.to_csv(path, index=False)
    with pytest.raises(bf.BasisfitError, match=r"auto\(\) \+ random\(k\).*auto\(without=k\)"):
        bf.fit("y ~ auto()", path)
    assert "random(k)" in labels(bf.fit("y ~ auto() + random(k)", path))
    others = bf.fit("y ~ auto()", rows.drop(columns=["k", "a"]))
    assert bf.fit("y ~ auto(without=(k, a))", path).formula == others.formula


def test_unnamed_row_names_are_no_input(tmp_path):
    rows = table(100).sort_values("y").set_axis(np.arange(100) * 2 + 7)
    rows.to_csv(tmp_path / "rows.csv")
    assert "column1" not in bf.fit("y ~ auto()", tmp_path / "rows.csv").formula


def test_dates_do_not_pass_through_a_few_rows(rng):
    days = np.datetime64("2020-01-01") + rng.integers(0, 2000, (2, 10))
    x, noise = rng.normal(size=(2, 10))
    rows = {"sold": days[0], "built": days[1], "x": x, "y": 5 * x + noise}
    assert labels(bf.fit("y ~ auto()", rows)) == {"curve(x)"}


def test_advice_is_in_the_terms_that_were_asked_for():
    rows = table(300)
    findings = bf.fit("y ~ auto(without=idle)", rows.assign(y=np.exp(rows["y"]))).check()
    models = {finding.remedy.get("model") for finding in findings} - {None}
    assert models == {"log(y) ~ auto(without=idle)"}


def test_a_date_with_gaps_is_drawn(rng):
    days = pd.Series(pd.date_range("2020", periods=100)).mask(np.arange(100) % 9 == 0)
    fit = bf.fit("y ~ auto()", {"day": days, "y": np.arange(100) / 20 + rng.normal(size=100)})
    with np.errstate(invalid="raise"):
        assert fit.plot() is not None
    assert "per day" not in str(fit)


def test_many_rows_are_chosen_on_a_sample_and_all_fitted_here_or_on_dask():
    frames = pytest.importorskip("dask.dataframe")
    rows, new, model = untidy(30_000), table(500, 1), "y ~ auto(gaussian=False)"
    here = bf.fit(model, rows)
    there = bf.fit(model, frames.from_pandas(rows, npartitions=3))
    assert (here.n, there.n, there.formula) == (30_000, 30_000, here.formula)
    assert_allclose(there.predict(new), here.predict(new), atol=1e-3)


def test_it_saves_and_takes_further_rows(found, tmp_path):
    found.save(tmp_path / "model.json")
    loaded, new = bf.load(tmp_path / "model.json"), untidy(50, 1)
    assert_allclose(loaded.predict(new), found.predict(new), atol=1e-9)
    assert loaded.update(new).n == 650


def test_the_regressor_takes_gaps():
    rows, new = untidy(300), untidy(200, 1)
    for columns in (lambda r: r.drop(columns="y"), lambda r: r[["a", "b"]].to_numpy()):
        model = BasisRegressor("auto()").fit(columns(rows), rows["y"])
        assert model.fit_.n == 300
        assert model.score(columns(new), new["y"]) > 0.4


def test_the_noise_can_vary_over_rows_with_gaps():
    fit = bf.fit("y ~ auto(a, b, g)", untidy(300), noise="varying")
    assert np.isfinite(fit.predictive(untidy(30, 1)).sd).all()


def test_the_command_line_ranks_the_terms_and_draws_them(tmp_path):
    untidy(300).to_csv(tmp_path / "rows.csv", index=False)
    command = [sys.executable, "-m", "basisfit", "fit", "rows.csv", "y ~ auto()", "--report=r.html"]
    text = subprocess.check_output(command, cwd=tmp_path, text=True)
    shares = [float(share) for share in re.findall(r"\) +([\d.]+)% +[\d.]+\n", text)]
    assert len(shares) >= 5
    assert shares == sorted(shares, reverse=True)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "Not drawn" not in page
    assert "curve(a) in y against a" in page
    assert "pair(c, g) in y against c" in page


def test_with_a_bump_on_every_row_the_block_is_an_exact_gaussian_process(rng):
    from sklearn.gaussian_process.kernels import RationalQuadratic

    x, new = rng.uniform(size=(60, 2)), rng.uniform(0.1, 0.9, (20, 2))
    y, widths = np.sin(4 * x[:, 0] * x[:, 1]), np.array([0.4, 0.7])
    basis = bf.Gaussian(size=60, width=widths, kernel=True)
    fit = bf.fit(basis, x, y, intercept=False, penalty=bf.Smooth(0.1))
    kernel, z, at = RationalQuadratic(1, 1), x / x.std(0) / widths, new / x.std(0) / widths
    expected = kernel(at, z) @ np.linalg.solve(kernel(z) + 0.1 * np.eye(60), y)
    assert_allclose(fit.predict(new), expected, atol=1e-6)


def test_slopes_are_those_of_the_predictions():
    model = "y ~ curve(a) + pair(a, g) + gaussian(a, c, g, size=30, kernel=True)"
    fit, new = bf.fit(model, untidy(300)), table(20, 1)
    steps = fit.predict(new.assign(a=new["a"] + 1e-6)) - fit.predict(new)
    assert_allclose(fit.derivative(new, "a").mean, steps / 1e-6, atol=1e-3)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("y ~ auto(a) * c", {}, "write it once"),
        ("y ~ auto(a) + auto(c)", {}, "write it once"),
        ("y + c ~ auto()", {}, "one output"),
        ("y ~ auto() - a", {}, r"auto\(without="),
        ("y ~ auto(a, without=b)", {}, "or else those to leave out"),
        ("y ~ auto(without=nil)", {}, "no column 'nil' to leave out"),
        ("y ~ auto(gaussian=3)", {}, "True or False"),
        ("y ~ auto()", {"penalty": bf.Lasso()}, "leave the penalty out"),
        ("y ~ auto()", {"by": "g"}, "leave out by"),
        ("y ~ curve(a)", {"noise": "varying(spline(a))"}, r"use curve\(\)"),
        ("y ~ curve(empty)", {}, "missing in every row"),
        ("y ~ gaussian(a, c, width=(1, 2, 3), kernel=True)", {}, "one for each column"),
    ],
)
def test_what_cannot_be_done_is_refused(model, options, message):
    with pytest.raises(bf.BasisfitError, match=message):
        bf.fit(model, untidy(60), **options)


def test_a_process_does_not_pull_crowded_values_apart():
    x = np.repeat([-5, -2.4, -2.3, -2.2, 0, 20], [10, 40, 40, 40, 10, 10])
    fit = bf.fit("y ~ gaussian(x, size=1, width=3, kernel=True)", {"x": x, "y": x})
    low, before, after = fit.predict({"x": [-5, -2.4, -2.2]})
    assert abs(after - before) < 0.15 * abs(before - low)  # their distances are as 0.08 to 1


def test_a_process_tells_fifty_levels_apart():
    places = np.arange(500) % 50
    rows = {"g": [f"g{place}" for place in places], "y": np.sin(places)}
    fit = bf.fit("y ~ gaussian(g, size=50, width=1, kernel=True)", rows)
    assert_allclose(fit.predict(rows), rows["y"], atol=0.01)
