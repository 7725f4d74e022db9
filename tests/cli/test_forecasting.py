"""``basisfit backtest``, and ``predict --ahead``."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import basisfit as bf


def rows_at(times):
    return pd.DataFrame(
        {"t": times, "y": np.random.default_rng(0).normal(size=len(times)).cumsum()}
    )


@pytest.mark.parametrize(
    ("freq", "ahead", "count"),
    [
        ("10min", "1h", 6),
        ("h", "2d", 48),
        ("D", "365d", 365),
        ("W", "1y", 52),
        ("MS", "365d", 12),
        ("ME", "2y", 24),
        ("QS", "1y", 4),
        ("YE", "5y", 5),
    ],
)
def test_ahead_goes_on_as_the_rows_are_spaced(run, freq, ahead, count):
    times = pd.date_range("2001-01-01", periods=38 + count, freq=freq)
    fit = bf.fit("y ~ trend(t)", rows_at(times[:38].delete(range(5, 20)).repeat(2)))
    fit.save("m.json")
    status, out, _ = run("predict", "m.json", "--ahead", ahead)
    table = pd.read_csv(io.StringIO(out), parse_dates=["t"])
    assert status == 0
    assert_array_equal(table.t, times[38:])
    assert_allclose(table["mean"], fit.predict({"t": times[38:]}))


def test_ahead_takes_numbers_a_step_and_levels(run):
    rows = rows_at(np.r_[0:10, 5:15] / 10).assign(g=["a"] * 10 + ["b"] * 10)
    bf.fit("y ~ t", rows, by="g").save("m.json")
    table = pd.read_csv(io.StringIO(run("predict", "m.json", "--ahead", "0.2")[1]))
    assert list(table.g) == ["a", "a", "b", "b"]
    assert_allclose(table.t, [1, 1.1, 1.5, 1.6])
    out = run("predict", "m.json", "--ahead", "2", "--every", "2")[1]
    assert_allclose(pd.read_csv(io.StringIO(out)).t, [2.9, 3.4])


def test_ahead_advises_trend_and_refuses_what_it_cannot_supply(run):
    rows = rows_at(pd.date_range("2001", periods=40)).assign(x=np.arange(40) % 3)
    bf.fit("y ~ spline(t, size=6)", rows).save("m.json")
    assert "trend(t)" in run("predict", "m.json", "--ahead", "30d")[2]
    assert "0 steps" in run("predict", "m.json", "--ahead", "1h")[2]
    assert "either a file" in run("predict", "m.json")[2]
    bf.fit("y ~ t + x", rows).save("m.json")
    status, _, error = run("predict", "m.json", "--ahead", "30d")
    assert (status, "needs 't', 'x'" in error) == (1, True)


def test_a_forecast_is_drawn_and_a_failure_writes_nothing(run):
    bf.fit("log(y) ~ trend(t)", rows_at(range(1990, 2020)).eval("y = exp(y)")).save("m.json")
    call = "predict", "m.json", "--ahead", "3", "--original", "--level", "0.8", "-o", "f.csv"
    assert (run(*call, "--plot", "f.txt")[0], Path("f.csv").exists()) == (1, False)
    assert run(*call, "--plot", "f.svg")[0] == 0
    assert "80% of new rows" in Path("f.svg").read_text("utf-8")
    assert list(pd.read_csv("f.csv").t) == [2020, 2021, 2022]
    assert "give --ahead" in run("predict", "m.json", "f.csv", "--plot", "f.svg")[2]


def test_version_and_short_help(run):
    assert run("--version")[:2] == (0, f"basisfit {bf.__version__}\n")
    assert run("predict", "-h")[:2] == run("predict", "--help")[:2]


def test_the_manual_lists_every_command(run):
    page = (Path(__file__).parents[2] / "docs/command-line.md").read_text("utf-8")
    commands = [line.split()[0] for line in run("--help")[1].split("Commands:\n")[1].splitlines()]
    assert "fit" in commands
    assert [name for name in commands if f"`{name} " not in page] == []


def test_backtest_prints_draws_and_writes(run):
    rows_at(pd.date_range("2001", periods=60)).to_csv("rows.csv", index=False)
    call = "backtest", "rows.csv", "y ~ t", "--horizon", "7d", "--cutoffs", "2001-02-01,2001-02-10"
    expected = bf.backtest("y ~ t", "rows.csv", horizon=7, cutoffs=["2001-02-01", "2001-02-10"])
    assert run(*call, "--plot", "b.png", "-o", "b.csv")[:2] == (0, f"{expected}\n")
    assert Path("b.png").read_bytes().startswith(b"\x89PNG")
    assert_allclose(pd.read_csv("b.csv")["upper"], expected["upper"])
    assert json.loads(run(*call, "--json")[1])["rmse"] == expected.scores["rmse"]


def test_backtest_takes_starts_and_bounds(run):
    t = np.arange(40.0)
    pd.DataFrame({"t": t, "y": 3 * np.cos(2 * t)}).to_csv("rows.csv", index=False)
    call = "backtest", "rows.csv", "y = a*cos(w*t)", "--start", "w=2.01", "--horizon", "4", "--json"
    assert json.loads(run(*call)[1])["rmse"] < 1e-6
    rows = json.loads(run(*call, "--bounds", "a=0:1", "--bounds", "w=1.9999999:2.01")[1])
    for row in rows["forecasts"]:
        assert row["mean"] == pytest.approx(np.cos(2 * row["t"]), abs=0.05)
