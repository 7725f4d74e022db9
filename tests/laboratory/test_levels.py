import io
import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

import basisfit as bf
from basisfit.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    unit = rng.permutation(np.repeat([2, 10, 7], [40, 25, 70]))
    x, u = rng.uniform(1, 5, len(unit)), rng.uniform(0.05, 0.2, len(unit))
    y = unit + unit * (1 - np.exp(-x / 2)) + u * rng.normal(size=len(unit))
    frame = pd.DataFrame({"unit": unit, "x": x, "y": y, "u": u, "k": rng.integers(0, 3, len(x))})
    frame.loc[[3, 4], "y"] = np.nan
    return frame


def test_a_cubic_for_each_level_agrees_with_polyfit(rows):
    fits = bf.fit("y ~ poly(x, 3)", rows, by="unit")
    table = fits.coefficients().to_pandas()
    assert list(fits) == list(fits.table()["unit"]) == ["2", "7", "10"]
    for unit, own in rows.dropna().groupby("unit"):
        coef, covariance = np.polyfit(own.x, own.y, 3, cov=True)
        mine = table[table.unit == str(unit)]
        np.testing.assert_allclose(mine.estimate, coef[::-1], rtol=1e-9)
        np.testing.assert_allclose(mine.stderr, np.sqrt(np.diag(covariance))[::-1], rtol=1e-9)
        np.testing.assert_allclose(fits[unit].coef, coef[::-1], rtol=1e-9)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("log(y) ~ x + I(1/x) + offset(x)", {"weights": "u", "counts": "k"}),
        ("y ~ poly(x, 2)", {"sigma": "u"}),
        ("y ~ x + offset(x^2)", {"sigma": "u"}),
        ("1/y ~ ln(x) + ln(x)^3", {"sigma": 0.1}),
        ("y ~ x * u", {}),
        ("y ~ x", {"noise": "ar1(within=k)"}),
        ("y ~ x", {"bounds": {"x": (0, 0.8)}}),
        ("y ~ x", {"sigma": {"y": "u", "x": 0.01}}),
        ("y ~ x", {"noise": "student"}),
        ("y ~ x", {"penalty": bf.Ridge(3)}),
        ("y ~ 0 + x", {}),
        ("y + u ~ x", {}),
        ("y ~ poly(x, 'auto')", {}),
        ("y ~ poly(x, 2)", {"through": [{"x": 0, "y": 1}]}),
        ("y ~ spline(x, shape='increasing')", {"where": "x > 1.5"}),
        ("y = a + b*exp(-x/tau)", {}),
        ("y = a + b*exp(-x/tau)", {"sigma": "u", "bounds": {"tau": (0, 1.5)}}),
        ("y = a + b*exp(-x/tau)", {"through": [{"x": 0, "y": 7}]}),
    ],
)
def test_each_level_has_the_fit_of_its_own_rows(rows, formula, options, tmp_path):
    bf.fit(formula, rows, by="unit", **options).save(tmp_path / "fits.json")
    fits, own = bf.load(tmp_path / "fits.json"), rows[rows.unit == 7]
    alone = bf.fit(formula, own, **options)
    table = fits.coefficients().to_pandas().query("unit == '7'").drop(columns="unit")
    pd.testing.assert_frame_equal(table.reset_index(drop=True), alone.coefficients().to_pandas())
    np.testing.assert_allclose(fits.predict(rows)[rows.unit == 7], alone.predict(own))
    np.testing.assert_allclose(fits.table()["sigma"][fits.table()["unit"] == "7"], alone.sigma)
    assert (fits[7].aic, fits[7].n) == pytest.approx((alone.aic, alone.n))
    assert [n for n in alone.notes if n.code != "where"] == list(fits[7].notes)


def test_a_level_far_from_the_others_loses_no_digits():
    x = np.r_[np.linspace(0, 1, 20), 1e6 + np.linspace(0, 1, 20)]
    rows = {"g": np.repeat(["near", "far"], 20), "x": x, "y": (x % 1e6) ** 3}
    np.testing.assert_allclose(
        bf.fit("y ~ poly(x, 3)", rows, by="g").predict(rows), rows["y"], atol=1e-12
    )


def test_levels_that_cannot_be_fitted_are_reported_and_stop_nothing(rows):
    bad = {"unit": [20, 20, 21, 21, 21, 21, 22, 23, None], "x": [1, 2, 3, 3, 3, 3, 1, -1, 1]}
    data = pd.concat([rows, pd.DataFrame({**bad, "y": [1, 2, 1, 2, 3, 4, None, 1, 1]})])
    with pytest.warns(bf.BasisfitWarning, match="level-failed: for unit '20', '21', '22', '23'"):
        fits = bf.fit("y ~ poly(log(x), 2)", data, by="unit")
    assert list(fits) == ["2", "7", "10"]
    assert "do not determine" in fits.failed["21"]
    assert f"row {len(rows) + 8}" in fits.failed["23"]
    assert "1 row(s) with no unit" in repr(fits)
    assert np.isnan(fits.predict({"unit": [20, 2], "x": [1, 1]})).tolist() == [True, False]
    assert 20 not in fits
    with pytest.raises(KeyError, match="could not be fitted"):
        fits[20]


def test_lines_are_summarised_side_by_side_around_the_levels_with_bad_cells():
    rng = np.random.default_rng(0)
    g, x, y = np.repeat(np.arange(40), 6), rng.uniform(1, 9, 240), rng.normal(size=240)
    x[[0, 17, 20, 239]], y[100] = -1, np.inf
    x[g == 30] = np.exp(1) * (1 + 2e-16 * np.arange(6))  # constant but for rounding
    fits = bf.fit("y ~ log(x)", {"g": g, "x": x, "y": y}, by="g")
    assert not fits._states.alone.keys() - {"30"}
    assert fits.failed.keys() - {"30"} == {"0", "2", "3", "16", "39"}
    assert "row 21" in fits.failed["3"]
    assert 30 not in fits or fits[30].notes
    np.testing.assert_allclose(fits[4].coef[::-1], np.polyfit(np.log(x[g == 4]), y[g == 4], 1))


@pytest.mark.parametrize("cells", [60, 10_000])
def test_levels_of_a_file_are_read_back_in_pieces(rows, tmp_path, monkeypatch, cells):
    monkeypatch.setattr("basisfit.rows.level_spool.COPIED_CELLS", cells)
    rows, model = rows.astype({"unit": "Int64"}), "y = a + b*exp(-x/tau)"
    last = rows.index[rows.unit == 2][-1]
    rows.loc[last, "u"], rows.loc[[50, 90], "unit"] = -1, None
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    once = (rows[start : start + 10] for start in range(0, len(rows), 10))
    expected = bf.fit(model, rows[rows.unit == 7], sigma="u")
    for data, place in (once, f"row {last + 1}"), (path, f"line {last + 2}"):
        fits = bf.fit(model, data, by="unit", sigma="u")
        np.testing.assert_allclose(fits[7].coef, expected.coef, rtol=1e-6)
        assert place in fits.failed["2"]
        assert "2 row(s) with no unit" in repr(fits)
    assert fits[7].check() == expected.check()
    once = (rows[start : start + 10] for start in range(0, len(rows), 10))
    with pytest.raises(bf.BasisfitError, match="'unit', row 51"):
        bf.fit(model, once, by="unit", missing="error")


def test_every_source_gives_the_same_fits(rows, tmp_path):
    import dask.dataframe as dd

    rows.to_csv(tmp_path / "rows.csv", index=False)
    expected = bf.fit("y ~ x", rows, by="unit").coefficients()["estimate"]
    once = (rows[start : start + 50] for start in range(0, len(rows), 50))
    found = [
        bf.fit("y ~ x", d, by="unit")
        for d in (tmp_path / "rows.csv", once, dd.from_pandas(rows, 2))
    ]
    found += [bf.fit(bf.Linear(), rows.x.to_numpy(), rows.y, by=rows.unit.to_numpy())]
    found += bf.fit(["y ~ x", "y ~ ."], rows[["unit", "x", "y"]], by="unit")
    for fits in found:
        np.testing.assert_allclose(fits.coefficients()["estimate"], expected)


def test_readings_are_calibrated_by_their_own_level(rows):
    fits = bf.fit("y ~ poly(x, 2)", rows, by="unit")
    readings = {"unit": [10, 2, 10], "y": [17, 3.5, 18]}
    table = fits.calibrate(readings)
    assert table["unit"].tolist() == ["10", "2", "10"]
    np.testing.assert_allclose(
        fits.predict({"unit": table["unit"], "x": table["x"]}), readings["y"]
    )
    assert fits.calibrate([3.5], at={"unit": 2})["sd"] == pytest.approx(table["sd"][1])


def test_an_update_passes_over_a_level_that_failed_and_says_so(rows):
    early = pd.concat([rows[:60], rows[:1].assign(unit=99)])
    late = pd.concat([rows[60:], rows[:9].assign(unit=99)])
    with pytest.warns(bf.BasisfitWarning, match="new rows of unit '99' were left out"):
        fits = bf.fit("y ~ x", early, by="unit").update(late)
    own = rows.dropna().query("unit == 7")
    np.testing.assert_allclose(fits[7].coef[::-1], np.polyfit(own.x, own.y, 1))
    assert list(fits.failed) == ["99"]


def test_fits_update_merge_and_plot(rows):
    whole, early, late = (bf.fit("y ~ x", d, by="unit") for d in (rows, rows[:60], rows[60:]))
    for fits in early.update(rows[60:]), bf.merge(early, late):
        np.testing.assert_allclose(fits.coefficients()["upper"], whole.coefficients()["upper"])
    axes = whole.plot(ax=Figure().subplots(1, 3))
    assert [ax.get_title("left") for ax in axes] == ["unit 2", "unit 7", "unit 10"]
    assert whole.check()[0].code == "basis-too-small"


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda rows: bf.fit("y ~ x", rows, by="lot"), "no column 'lot'"),
        (lambda rows: bf.fit("y ~ x + cat(unit)", rows, by="unit"), "never changes"),
        (lambda rows: bf.fit("y ~ x + log(unit)", rows, by="unit"), "never changes"),
        (lambda rows: bf.fit("y = a*x*unit", rows, by="unit"), "never changes"),
        (lambda rows: bf.fit("y ~ x", rows, by=["unit", "k"]), "one column"),
        (lambda rows: bf.fit("y ~ x", rows, by="u"), "no level of 'u' could be fitted"),
        (lambda rows: bf.fit("y ~ x", rows, by="k").predict({"k": [5], "x": [1]}), "for k '5'"),
        (lambda rows: bf.fit("y ~ x", rows, by="k").export("c"), r"fits\['0'\].export"),
    ],
)
def test_what_cannot_be_done_is_refused(rows, ask, message):
    with pytest.raises(bf.BasisfitError, match=message):
        ask(rows)


def test_the_commands(rows, tmp_path):
    def run(*words):
        return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout

    data, model, one = (tmp_path / name for name in ("rows.csv", "fits.json", "one.json"))
    rows.to_csv(data, index=False)
    shown = json.loads(run("fit", data, "y ~ x", "--by", "unit", "-o", model, "--json"))
    own = rows.dropna().query("unit == 7")
    slope, level = np.polyfit(own.x, own.y, 1)
    assert shown["levels"][1]["x"] == pytest.approx(slope)
    assert "for each unit (3 fitted)" in run("show", model)
    predicted = pd.read_csv(io.StringIO(run("predict", model, data))).query("unit == 7")
    np.testing.assert_allclose(predicted["mean"], level + slope * predicted.x)
    found = pd.read_csv(io.StringIO(run("invert", model, "--data", data))).query("unit == 7")
    np.testing.assert_allclose(found.x, (found.reading - level) / slope)
    single = json.loads(run("invert", model, 12, "--at", "unit=7", "--json"))
    assert single["solutions"][0]["x"] == pytest.approx((12 - level) / slope)
    run("pick", model, 7, "-o", one)
    assert bf.load(one).coef == pytest.approx([level, slope])
    assert json.loads(run("update", model, data, "--json"))["levels"][1]["n"] == 2 * len(own)
    with pytest.raises(bf.BasisfitError, match="basisfit pick"):
        run("export", model, "c")
