import json
import math

import numpy as np
import pytest
from scipy.special import ndtri
from typer.testing import CliRunner

import basisfit as bf
from basisfit.cli import app

X = np.linspace(1, 10, 19)
NOISE = 0.05 * np.sin(np.arange(19.0) ** 2)


@pytest.fixture
def din(public_data):
    answers = json.loads((public_data / "lab" / "answers.json").read_text())["din32645"]
    return bf.fit("y ~ x", public_data / "lab" / "din32645.csv"), answers


def curve(terms, y=2 * X + 0.1 * X**2, target="y", **options):
    return bf.fit(f"{target} ~ {terms}", {"x": X, "y": y + NOISE}, **options)


@pytest.mark.parametrize("case", ["one_reading", "mean_of_three"])
def test_the_example_of_din_32645(din, case):
    fit, answer = din[0], din[1][case]
    (row,) = fit.calibrate([answer["mean_reading"]], answer["replicates"]).to_records()
    found = [row[name] for name in ("x", "sd", "lower", "upper")]
    assert found == pytest.approx([answer["x"], answer["u"], *answer["fieller_95"]], rel=1e-9)
    limits, expected = fit.limits(repeats=answer["replicates"]), din[1][f"limits_{case}"]
    assert vars(limits) == pytest.approx({name: expected[name] for name in vars(limits)}, rel=1e-9)


@pytest.mark.parametrize(
    "terms", ["x", "poly(log(x), 3)", "spline(x)", "x + fourier(x, period=3.3)"]
)
@pytest.mark.parametrize("repeats", [1, 4])
def test_many_readings_get_the_solutions_of_invert(terms, repeats):
    fit = curve(terms)
    readings = np.random.default_rng(0).uniform(*fit.predict([1, 10]), 3000)
    table = fit.calibrate(readings, repeats, 0.9)
    np.testing.assert_allclose(fit.predict(table["x"]), readings, rtol=1e-12)
    for row in (0, 1, readings.argmin(), readings.argmax()):
        (one,) = fit.invert(readings[row], level=0.9, repeats=repeats)
        found = [table[name][row] for name in ("x", "lower", "upper")]
        assert found == pytest.approx([one.x, one.lower, one.upper], rel=1e-9)


def test_intervals_on_a_wiggly_falling_curve_end_where_a_fine_grid_says():
    fit = curve("poly(x, 9)", np.sin(3 * X) / 2 - X)
    grid = np.linspace(1, 10, 9001)
    lower, upper = fit.predictive(grid).interval(0.8)
    table = fit.calibrate(np.linspace(-9, -2, 400), level=0.8)
    for row in (row for row in table.to_records() if row["solutions"] == 1):
        outside = np.r_[1, grid[(row["reading"] < lower) | (row["reading"] > upper)], 10]
        after = np.searchsorted(outside, row["x"])
        ends = np.clip([row["lower"], row["upper"]], 1, 10)
        assert ends == pytest.approx(outside[after - 1 : after + 1], abs=0.00101)


def test_the_curve_is_followed_a_little_past_the_standards():
    fit = curve("x", 3 + 2 * X)
    table = fit.calibrate([3, 23.2, 12, 60, np.nan, np.inf])
    expected = (table["reading"][:3] - fit.coef[0]) / fit.coef[1]
    np.testing.assert_allclose(table["x"], [*expected, np.nan, np.nan, np.nan])
    assert table["extrapolated"].tolist() == [True, True, False, False, False, False]
    assert table["solutions"].tolist() == [1, 1, 1, 0, 0, 0]
    assert table["lower"][0] < 0 < table["upper"][0]


def test_it_stops_at_a_turn_and_at_a_pole():
    fit = bf.fit("y ~ poly(x, 2)", {"x": X, "y": 200 - (X - 11) ** 2})
    assert fit.calibrate([198, 199.75, 201])["x"] == pytest.approx(
        [11 - 2**0.5, 10.5, np.nan], nan_ok=True
    )
    fit = bf.fit("y ~ log(x)", {"x": X, "y": np.log(X)})
    assert fit.calibrate(-0.5)["x"] == pytest.approx([math.exp(-0.5)])


def test_an_ambiguous_reading_has_a_count_and_no_x():
    table = bf.fit("y ~ poly(x, 2)", {"x": X, "y": (X - 4) ** 2}).calibrate([4, 25])
    assert table["solutions"].tolist() == [2, 1]
    assert table["x"] == pytest.approx([np.nan, 9], nan_ok=True)
    assert "more than once" in repr(table)


def test_known_uncertainties_give_normal_intervals():
    fit = curve("x", 2 * X, sigma=0.05)
    (row,) = fit.calibrate(11, repeats=2).to_records()
    slope, spread = fit.coef[1], ((X - 5.5) ** 2).sum()
    sd = 0.05 / slope * math.sqrt(1 / 2 + 1 / 19 + (row["x"] - 5.5) ** 2 / spread)
    assert row["sd"] == pytest.approx(sd)
    assert row["upper"] - row["lower"] == pytest.approx(2 * ndtri(0.975) * sd, rel=1e-4)
    blank = 0.05 / slope * math.sqrt(1 + 1 / 19 + 5.5**2 / spread)
    assert fit.limits().detection == pytest.approx(2 * ndtri(0.99) * blank)


def test_the_targets_own_column_is_in_its_own_units():
    fit = bf.fit("log(y) ~ x", {"x": X, "y": 2**X})
    for table in fit.calibrate({"y": [8, -1]}), fit.calibrate([8, -1], original=True):
        assert table["x"] == pytest.approx([3, np.nan], nan_ok=True)
    assert fit.calibrate([math.log(8)])["x"] == pytest.approx([3])


def test_other_inputs_come_from_at_or_from_beside_the_readings():
    rows = {"x": X[:18], "t": X[:18] ** 2 % 3, "g": ["a", "b"] * 9}
    fit = bf.fit("y ~ x + t + g", {**rows, "y": 2 * rows["x"] + rows["t"] + [0, 5] * 9})
    beside = {"t": [1, 2, 1, None], "g": ["a", "b", "b", "a"]}
    for table in fit.calibrate({"y": [11] * 4, **beside}), fit.calibrate([11] * 4, at=beside):
        assert table["x"] == pytest.approx([5, 2, 2.5, np.nan], nan_ok=True)
    assert fit.calibrate({"y": [11], "t": [1]}, at={"g": "b"})["x"] == pytest.approx([2.5])


@pytest.mark.parametrize(
    ("readings", "options", "message"),
    [
        ({"a": [1], "b": [2]}, {}, "which of 'a', 'b'"),
        ({"y": ["low", "high"]}, {}, "must be numbers"),
        ([1], {"level": 95}, "between 0 and 1"),
        ([1], {"repeats": 0}, "above 0"),
        ([1], {"at": {"x": 1}, "column": "x"}, "being solved for"),
    ],
)
def test_bad_readings_are_refused(readings, options, message):
    with pytest.raises(bf.BasisfitError, match=message):
        curve("x").calibrate(readings, **options)


def test_limits_need_a_blank_and_may_not_be_reached():
    with pytest.raises(bf.BasisfitError, match="from x = 0"):
        curve("log(x)").limits()
    assert curve("x", 0.01 * X).limits().quantification == math.inf
    rising, falling = (bf.fit("y ~ x", {"x": X, "y": s * (X + NOISE)}).limits() for s in (1, -1))
    assert (falling.detection, falling.quantification) == pytest.approx(
        (rising.detection, rising.quantification)
    )


def test_the_commands(tmp_path):
    def run(*words):
        return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout

    model, readings = tmp_path / "model.json", tmp_path / "readings.csv"
    bf.fit("y ~ x", {"x": X, "y": 3 + 2 * X}).save(model)
    readings.write_text("sample,y\nA,9\nB,\nblank,3.5\n")
    header, *lines = run("invert", model, "--data", readings).splitlines()
    assert header == "reading,x,sd,lower,upper,extrapolated,solutions"
    assert [float(line.split(",")[1] or "nan") for line in lines] == pytest.approx(
        [3, np.nan, 0.25], nan_ok=True
    )
    found = json.loads(run("invert", model, "--data", readings, "--json"))["readings"]
    assert [row["extrapolated"] for row in found] == [False, False, True]
    named = run("invert", model, "--data", readings, "--keep", "sample").splitlines()
    ids = ["sample", "A", "B", "blank"]
    assert named == [f"{name},{line}" for name, line in zip(ids, [header, *lines], strict=True)]
    readings.write_text("vial,mV\n007,9\n")
    assert "\n007,9.0," in run("invert", model, "--data", readings, "--keep", "vial")
    assert run("invert", model, 3.5).startswith("x = 0.25 ")
    assert json.loads(run("limits", model, "--json"))["critical_reading"] == pytest.approx(3)


@pytest.mark.parametrize(
    "terms", ["poly(x, 3)", "spline(x)", "x + max(x - 4.321, 0)", "sqrt(x - 1)"]
)
def test_a_great_many_readings_get_what_each_would_alone(terms):
    fit, x = curve(terms), np.linspace(1, 10, 60_001)
    readings = fit.predict(x)
    many, few = fit.calibrate(readings), fit.calibrate(readings[1::1499])
    np.testing.assert_allclose(many["x"], x, atol=1e-10)
    for name in ("sd", "lower", "upper"):
        np.testing.assert_allclose(many[name][1::1499], few[name], rtol=1e-7)


def test_a_file_of_readings_may_spell_its_names_in_another_case(tmp_path):
    temp = np.arange(19) % 4
    fit = bf.fit("y ~ x + temp", {"x": X, "temp": temp, "y": 2 * X + 3 * temp})
    (path := tmp_path / "readings.csv").write_text("Sample,TEMP,Y\n7,1,11\n8,2,18\n")
    assert fit.calibrate(path)["x"] == pytest.approx([4, 6])
