"""Trends, seasons and backtests."""

import inspect
import json
import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import trapezoid
from scipy.stats import norm

import basisfit as bf

MODEL = "y ~ trend(ds) + season(ds)"
pytestmark = pytest.mark.filterwarnings("error::basisfit.BasisfitWarning")


def days_of(dates):
    return (pd.DatetimeIndex(dates) - pd.Timestamp("1970")) / pd.Timedelta("1D")


def pattern(dates):
    t = np.asarray(days_of(dates))
    return 3 * np.sin(2 * np.pi * t / 365.25) + np.cos(2 * np.pi * t / 7) + 0.002 * (t - 18000)


def series(periods=120, freq="MS", seed=0, walk=0.3, start="2010-01-01"):
    rng, dates = np.random.default_rng(seed), pd.date_range(start, periods=periods, freq=freq)
    t = np.asarray(days_of(dates))
    y = 3 * np.sin(2 * np.pi * t / 365.25) + rng.normal(0, walk, periods).cumsum()
    return pd.DataFrame({"ds": dates, "y": y + rng.normal(0, 0.3, periods)})


def test_a_trend_is_the_gaussian_process_that_it_describes():
    rng, t = np.random.default_rng(0), np.arange(0.0, 17).repeat(3)
    y = rng.normal(0, 1, 17).cumsum().repeat(3) + rng.normal(0, 0.3, len(t))
    # Each time on a knot, as the evenly spaced extra rows of no weight make them 1 apart.
    extra = np.linspace(0, 16, 50)
    rows = {
        "t": np.r_[t, extra],
        "y": np.r_[y, 0 * extra],
        "w": np.r_[t * 0 + 1, extra * 0 + 1e-14],
    }
    fit = bf.fit("y ~ trend(t, size=16)", rows, weights="w", penalty=bf.Smooth(0.5))
    new = np.array([17.0, 20, 32, 80, -4])

    def kernel(a, b):
        def variogram(distance):
            h = abs(distance) / 16
            return h**2 + (h - (1 - np.exp(-2 * h)) / 2) + h + 2 * (1 - np.exp(-abs(distance)))

        return (variogram(a[:, None]) + variogram(b) - variogram(a[:, None] - b)) + 1e7

    cross = kernel(new, t)
    gains = np.linalg.solve(kernel(t, t) + np.eye(len(t)), cross.T).T
    found = fit.predictive({"t": new})
    assert_allclose(found.mean, gains @ y, atol=0.02)
    variances = np.diag(kernel(new, new) - gains @ cross.T)
    assert_allclose(found.mean_sd / fit.sigma, np.sqrt(variances), rtol=0.01)

    def sd(times, weights):
        cross = weights @ kernel(times, t)
        explained = cross @ np.linalg.solve(kernel(t, t) + np.eye(len(t)), cross)
        return fit.sigma * np.sqrt(weights @ kernel(times, times) @ weights - explained)

    for a, b in [(18, 17), (22, 20), (61, 60), (20, 3), (80, 32), (-4, -2), (-4, 20)]:
        expected = sd(np.array([a, b]), np.array([1, -1]))
        assert_allclose(fit.difference({"t": [a]}, {"t": [b]}).sd, expected, rtol=0.03)
    for a, b in [(16, 18), (20, 23), (12, 20), (16, 80), (-3, 0)]:
        middles = np.linspace(a, b, 801)[1::2]
        expected = sd(middles, np.full(400, (b - a) / 400))
        assert_allclose(fit.integral(a, b).sd, expected, rtol=0.05)
    expected = sd(np.array([41, 40]), np.array([1, -1]))
    assert_allclose(fit.derivative({"t": [40]}).sd, expected, rtol=0.03)


def test_bands_widen_as_a_random_walk_does_and_cover():
    inside, growth = [], []
    for seed in range(12):
        rows = series(132, seed=seed)
        found = bf.fit(MODEL, rows[:108]).predictive(rows[108:])
        lower, upper = found.interval()
        inside.append((lower <= rows.y[108:]) & (rows.y[108:] <= upper))
        growth.append(found.sd[-1])
        assert found.sd[0] < found.sd[11] < found.sd[23]
    assert 0.87 < np.mean(inside) <= 0.995
    # The fit cannot know that there is no drift, so its band is wider than that of the walk alone.
    assert 1 < np.median(growth) / (0.3 * np.sqrt(24 + 1)) < 1.7


def test_gaps_uneven_rows_and_other_terms(rng):
    dates = pd.Timestamp("2015") + pd.to_timedelta(np.sort(rng.uniform(0, 1500, 900)), "D")
    rows = pd.DataFrame({"ds": dates, "heat": rng.normal(size=900), "off": rng.random(900) < 0.1})
    truth = pattern(dates) + 0.5 * rows.heat - 2 * rows.off
    rows["y"] = truth + rng.normal(0, 0.2, 900)
    fitted = rows[:750].drop(range(300, 380))
    fit = bf.fit("y ~ trend(ds, size=40) + season(ds, '1y', '7d') + heat + off", fitted)
    assert np.abs(fit.predict(rows) - truth).max() < 0.35


@pytest.mark.parametrize(
    ("freq", "periods", "expected"),
    [
        ("h", 100, {1}),
        ("h", 400, {1, 7}),
        ("D", 60, {7}),
        ("D", 600, {7, 365.25}),
        ("W", 110, {365.25}),
        ("MS", 20, {365.25}),
        ("ME", 40, {365.25}),
        ("QS", 16, {365.25}),
    ],
)
def test_the_seasons_are_those_that_the_rows_support(freq, periods, expected):
    rows = series(2 * periods, freq)
    fit = bf.fit("y ~ trend(ds, size=20) + season(ds)", rows[:periods])
    assert {1, 7, 365.25}.intersection(fit.harmonics()["period"]) == expected
    assert np.isfinite(fit.predictive(rows[periods:]).interval()).all()


def test_yearly_rows_have_no_season_and_are_told_so():
    fit = bf.fit(MODEL, rows := series(30, "YS"))
    assert [note.code for note in fit.notes] == ["no-season"]
    assert_allclose(fit.predict(rows), bf.fit("y ~ trend(ds)", rows).predict(rows))


def test_unseen_phases_are_sane_and_flagged_until_rows_arrive(rng):
    dates = pd.date_range("2020-01-06", periods=140)
    rows = pd.DataFrame({"ds": dates, "y": np.cos(2 * np.pi * days_of(dates) / 7)})
    rows["y"] += rng.normal(0, 0.1, 140)
    weekend = np.asarray(dates.day_of_week >= 5)
    with pytest.warns(bf.BasisfitWarning, match="unseen-phase"):
        fit = bf.fit("y ~ season(ds)", rows[~weekend])
    with pytest.warns(bf.BasisfitWarning, match="unseen-phase"):
        found = fit.predictive(rows)
    assert_array_equal(found.extrapolated, weekend)
    assert (np.abs(found.mean - rows.y) < 4 * found.sd).all()
    assert found.sd[weekend].min() > found.sd[~weekend].max()
    with warnings.catch_warnings(action="ignore"):
        whole = fit.update(rows[weekend])
    assert not whole.predictive(rows).extrapolated.any()


def test_the_middle_of_a_month_is_no_unseen_phase():
    fit = bf.fit(MODEL, series())
    assert not fit.predictive({"ds": pd.date_range("2012", "2013")}).extrapolated.any()


@pytest.mark.parametrize("intercept", [True, False])
def test_update_and_merge_equal_one_fit(intercept):
    rows, model = series(300), "y ~ trend(ds, size=32) + season(ds)"
    first, second, whole = (
        bf.fit(model, part, intercept=intercept) for part in (rows[:70], rows[70:280], rows[:280])
    )
    expected = whole.predictive(rows)
    for joined in (first.update(rows[70:280]), second.update(rows[:70]), bf.merge(first, second)):
        assert_allclose(joined.predictive(rows).interval(), expected.interval(), atol=1e-3)


@pytest.mark.parametrize("rows", [series(600, "D"), series(30, "YS")])
def test_saving_and_export_keep_the_forecast(rows, tmp_path):
    fit = bf.fit("y ~ trend(ds, size=20) + season(ds)", rows)
    new = {"ds": pd.to_datetime(["1900-01-01", "2010-05-05", "2012-01-01", "2200-01-01"])}
    fit.save(tmp_path / "model.json")
    copy = bf.load(tmp_path / "model.json")
    assert_array_equal(copy.predictive(new).interval(), fit.predictive(new).interval())
    exec(fit.export("python"), namespace := {})
    assert list(inspect.signature(namespace["predict"]).parameters) == ["ds"]
    exported = [namespace["predict"](day) for day in days_of(new["ds"])]
    assert_allclose(exported, fit.predict(new), atol=1e-8)


def test_slopes_and_areas_are_those_of_the_prediction():
    rows = series().assign(t=np.arange(120.0))
    fit, t = bf.fit("y ~ trend(t) + season(t, 12, 5)", rows), np.array([30.3, 119.2, 140.7])
    slopes = (fit.predict(t + 1e-5) - fit.predict(t - 1e-5)) / 2e-5
    assert_allclose(fit.derivative(t).mean, slopes, atol=1e-6)
    area, grid = fit.integral(120, 150), np.linspace(120, 150, 6001)
    assert area.mean == pytest.approx(trapezoid(fit.predict(grid), grid), abs=1e-3)
    # The mean of a random walk over a time has a third of the variance of its end.
    assert area.mean_sd / 30 == pytest.approx(fit.predictive([150]).mean_sd[0] / 3**0.5, rel=0.2)


def test_a_spline_of_time_far_past_its_rows_advises_trend():
    fit = bf.fit("y ~ spline(ds, size=10)", series())
    fit.predict({"ds": ["2020-01-01"]})
    for method in (fit.predict, fit.predictive):
        with pytest.warns(bf.BasisfitWarning, match=r"far-ahead: spline\(ds\).* trend\(ds\)"):
            method({"ds": ["2021-01-01"]})


def test_numbers_are_a_time_if_so_named_or_so_used():
    rows = series().assign(fiscal_year=range(120), runtimes=range(120))
    with pytest.warns(bf.BasisfitWarning, match=r"of 119; .* trend\(fiscal_year\)"):
        bf.fit("y ~ spline(fiscal_year, size=10)", rows).predict([150])
    fit = bf.fit("y ~ spline(runtimes, size=10)", rows)
    fit.predict([150])
    with pytest.warns(bf.BasisfitWarning, match="far-ahead"):
        fit.forecast(30)
    assert "far-ahead" in str(bf.backtest("y ~ spline(runtimes, size=10)", rows))


def test_a_forecast_lists_its_dates_and_is_drawn():
    rows = series()
    fit, dates = bf.fit(MODEL, rows), pd.date_range("2020-01-01", periods=12, freq="MS")
    table, expected = fit.forecast("1y").table(), fit.predictive({"ds": dates})
    assert_array_equal(table["ds"], dates)
    assert_allclose(table["upper"], expected.interval()[1])
    ax = fit.plot(ahead="1y", ax=Figure().subplots())
    assert_array_equal(ax.lines[1].get_xdata()[1:], dates)
    assert_allclose(ax.lines[1].get_ydata()[1:], expected.mean)
    assert_allclose(ax.collections[0].get_offsets()[-35:, 1], rows.y[-35:])
    assert ax.collections[1].get_paths()[0].vertices[:, 1].max() == pytest.approx(
        max(table["upper"])
    )
    with pytest.raises(bf.BasisfitError, match=r"^ahead holds 0 steps.*12mo"):
        fit.forecast(12)


@pytest.mark.parametrize(
    ("times", "horizon"),
    [
        (pd.date_range("2000", periods=161, freq="MS"), 365),
        (pd.date_range("2000", periods=161, freq="6h"), 5),
        (pd.date_range("2000", periods=43, freq="YS"), 5 * 365),
        (np.arange(1960, 2003), 5),
    ],
)
def test_the_default_horizon_suits_the_rows(times, horizon):
    tested = bf.backtest("y ~ t", {"t": times, "y": np.sin(np.arange(len(times)))})
    assert tested.by_horizon()["horizon"][-1] == horizon
    assert f"forecasts {horizon} " in str(tested)


def test_months_written_as_numbers_are_not_advised_a_period():
    rows = series().eval("ds = ds.dt.year * 100 + ds.dt.month")
    with pytest.raises(bf.BasisfitError, match="write them like 2024-01"):
        bf.fit(MODEL, rows)


def test_a_backtest_of_a_few_steps_has_a_line_for_each():
    tested = bf.backtest("y ~ t", {"t": range(40), "y": np.sin(np.arange(40))}, horizon=5)
    assert list(tested.by_horizon()["horizon"]) == [1, 2, 3, 4, 5]


def test_days_since_1970_are_mentioned_only_where_a_weight_is_per_day():
    assert "per day" in str(bf.fit("y ~ ds + season(ds)", series()))
    assert "per day" not in str(bf.fit(MODEL, series()))


def test_a_difference_names_the_input_that_it_lacks():
    fit = bf.fit("y ~ ds + g", series().assign(g=["a", "b"] * 60))
    with pytest.raises(bf.BasisfitError, match="one has no 'ds'; give each"):
        fit.difference({"g": "a"}, {"g": "b"})


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("y ~ season(t)", {}, "needs a period"),
        ("y ~ season(t, '1y')", {}, "holds numbers"),
        ("y ~ season(t, -1)", {}, "positive"),
        ("y ~ trend(t) * ds", {}, "cannot be multiplied"),
        ("y ~ trend(t)", {"penalty": None}, "own prior"),
    ],
)
def test_what_makes_no_sense_is_refused(model, options, message):
    with pytest.raises(bf.BasisfitError, match=message):
        bf.fit(model, series().assign(t=range(120)), **options)


def test_an_online_learner_refuses_a_trend():
    with pytest.raises(bf.BasisfitError, match="use fit and update"):
        bf.Online("y ~ trend(ds)").update(series())


def test_a_backtest_fits_only_the_rows_up_to_each_cutoff():
    rows = series()
    found = bf.backtest("y ~ ds", rows.sample(frac=1, random_state=0), cutoffs=["2016-01-01"])
    assert list(found) == ["cutoff", "ds", "observed", "mean", "lower", "upper"]
    before, after = rows[:73], rows[73:84]  # 2017-01-01 is 366 days on
    line = np.polynomial.Polynomial.fit(days_of(before.ds), before.y, 1)
    assert_array_equal(found["ds"], after.ds)
    assert_array_equal(found["observed"], after.y)
    assert_allclose(found["mean"], line(np.asarray(days_of(after.ds))))
    changes = rows.y.diff(12)[73:84]
    assert found.scores["naive_rmse"] == pytest.approx(np.sqrt(np.mean(changes**2)))


def test_a_backtest_scores_itself_and_the_last_season():
    rows = series().assign(t=range(120))
    found = bf.backtest("y ~ trend(t) + season(t, 12)", rows, horizon=24, cutoffs=2, level=0.8)
    assert_array_equal(np.unique(found["cutoff"]), [71, 95])
    y = rows.y.to_numpy()
    errors = y[72:] - np.r_[y[60:72], y[60:72], y[84:96], y[84:96]]
    sds = [np.sqrt(k * np.mean((y[12:n] - y[: n - 12]) ** 2)) for n in (72, 96) for k in (1, 2)]
    assert found.scores == pytest.approx(
        {
            "rows": 48,
            "rmse": np.sqrt(np.mean((y[72:] - found["mean"]) ** 2)),
            "coverage": np.mean((found["lower"] <= y[72:]) & (y[72:] <= found["upper"])),
            "naive_rmse": np.sqrt(np.mean(errors**2)),
            "naive_coverage": np.mean(np.abs(errors) <= norm.ppf(0.9) * np.repeat(sds, 12)),
        }
    )
    table = found.by_horizon()
    assert_array_equal(table["horizon"], [4, 8, 12, 16, 20, 24])
    assert_allclose(table["naive_rmse"], np.sqrt((errors.reshape(2, 6, 4) ** 2).mean((0, 2))))
    assert str(table) == str(found)
    assert_allclose(found.plot()[1].lines[1].get_ydata(), table["naive_rmse"])


def test_a_backtest_leaves_out_incomplete_rows_and_undoes_a_transform():
    rows = series().assign(y=lambda rows: np.exp(rows.y / 5))
    rows.loc[[3, 115], "y"] = np.nan
    logs = bf.backtest("log(y) ~ ds + offset(ds/1e4)", rows, cutoffs=1)
    undone = bf.backtest("log(y) ~ ds + offset(ds/1e4)", rows, cutoffs=1, original=True)
    assert_array_equal(undone["observed"], rows.y[108:].dropna())
    assert_allclose(np.exp(logs["observed"]), undone["observed"])
    assert_allclose(np.exp(logs["mean"]), undone["median"])
    assert "2 incomplete" in str(undone)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (MODEL, {"cutoffs": 10}, "shorten the horizon"),
        (MODEL, {"cutoffs": ["2030-01-01"]}, "2030-01-01, no row follows"),
        (MODEL, {"cutoffs": 0}, "at least 1"),
        (MODEL, {"horizon": -3}, "positive"),
        ("y ~ trend(t)", {"horizon": "1y"}, "holds numbers"),
        ("y ~ 1", {}, "give time"),
        ("y ~ t", {"time": "when"}, "no column 'when'"),
    ],
)
def test_a_backtest_that_cannot_run_says_why(model, options, message):
    with pytest.raises(bf.BasisfitError, match=message):
        bf.backtest(model, series().assign(t=range(120)), **options)


def test_real_series_are_forecast_better_than_by_prophet(public_data):
    ratios, coverages = [], []
    for name, known in json.loads((public_data / "series/forecasts.json").read_text()).items():
        options = {"horizon": known["horizon_days"], "cutoffs": known["cutoffs"]}
        scores = bf.backtest(MODEL, public_data / f"series/{name}.csv", **options).scores
        assert scores["rows"] == sum(known["n_test"])
        assert scores["naive_rmse"] == pytest.approx(known["naive"]["rmse"], rel=0.02)
        ratios.append(scores["rmse"] / known["prophet"]["rmse"])
        coverages.append(scores["coverage"])
    assert np.exp(np.log(ratios).mean()) <= 0.85
    assert max(ratios) <= 1.2
    assert 0.9 <= np.mean(coverages) <= 0.98


def test_a_backtest_gives_every_note_on_reading_its_file(tmp_path):
    rows = "".join(f"{t},{t + t % 3}\n" for t in range(20))
    (path := tmp_path / "rows.csv").write_text(f"Run 7\nt,y\n{rows}Total,209\n")
    notes = bf.backtest("y ~ t", path, horizon=2, cutoffs=2).notes
    above, below = (note.message for note in notes if note.code == "reading")
    assert "Run 7" in above
    assert "Total" in below
