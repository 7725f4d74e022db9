import json

import numpy as np
import pytest
from scipy.optimize import curve_fit
from scipy.stats import f as f_distribution
from typer.testing import CliRunner

import basisfit as bf
from basisfit.cli import app

X = np.linspace(0, 12, 60)
NOISE = np.random.default_rng(0).normal(0, 0.1, 60)
TIGHT = {"xtol": 1e-14, "ftol": 1e-14}


def waves(x, level, first, phase, second, other_phase, period=5):
    angle = 2 * np.pi * x / period
    return level + first * np.cos(angle - phase) + second * np.cos(2 * angle - other_phase)


@pytest.mark.parametrize("period", [5, "'auto'"])
def test_harmonics_agree_with_a_fit_of_amplitudes_and_phases(period):
    truth = [1, 2, 0.5, 0.7, -2] + [5] * (period != 5)
    y = waves(X, *truth) + NOISE
    best, covariance = curve_fit(waves, X, y, truth, **TIGHT)
    errors = np.r_[np.sqrt(np.diag(covariance)), 0]
    table = bf.fit(f"y ~ fourier(x, period={period}, harmonics=2)", {"x": X, "y": y}).harmonics()
    for name, places in (("amplitude", [1, 3]), ("phase", [2, 4])):
        np.testing.assert_allclose(table[name], best[places], rtol=1e-5)
        np.testing.assert_allclose(table[f"{name}_sd"], errors[places], rtol=1e-4)
    np.testing.assert_allclose(table["period_sd"], errors[5] / [1, 2], rtol=1e-4)


def test_a_peak_agrees_with_a_fit_of_its_place_and_height():
    y = 9 - 0.2 * (X - 5) ** 2 + NOISE
    best, covariance = curve_fit(lambda x, p, h, c: h - c * (x - p) ** 2, X, y, [5, 9, 1], **TIGHT)
    (row,) = bf.fit("y ~ poly(x, 2)", {"x": X, "y": y}).extrema().to_records()
    assert row["kind"] == "maximum"
    assert [row["place"], row["value"]] == pytest.approx(best[:2], rel=1e-7)
    errors = np.sqrt(np.diag(covariance))[:2]
    assert [row["place_sd"], row["value_sd"]] == pytest.approx(errors, rel=1e-5)


def test_every_turn_is_found_and_a_corner_has_no_error_of_place():
    table = bf.fit("y ~ fourier(x, period=5)", {"x": X, "y": waves(X, 0, 1, 0, 0, 0)}).extrema()
    assert table["place"] == pytest.approx([2.5, 5, 7.5, 10])
    assert table["kind"].tolist() == ["minimum", "maximum"] * 2
    rows = {"x": X, "y": abs(X - 4) + NOISE}
    corner = bf.fit("y ~ spline(x, degree=1, knots=[4])", rows, penalty=None).extrema()
    assert (corner["place"][0], np.isnan(corner["place_sd"][0])) == (pytest.approx(4), True)
    assert bf.fit("y ~ x", rows).extrema().to_records() == []


@pytest.mark.parametrize("weighted", [False, True])
def test_lack_of_fit_compares_the_curve_with_a_mean_for_each_point(weighted):
    x, w = np.floor(X), 1 + weighted * (np.arange(60) % 3)
    y = x + 0.01 * x**2 + NOISE
    line, means = (
        np.linalg.lstsq(matrix * np.sqrt(w)[:, None], y * np.sqrt(w))[1][0]
        for matrix in (np.vander(x, 2), x[:, None] == np.arange(13))
    )
    statistic = (line - means) / 11 / (means / 47)
    test = bf.fit("y ~ x", {"x": x, "y": y}, weights=w).lack_of_fit()
    assert (test.statistic, test.df) == (pytest.approx(statistic), (11, 47))
    assert test.p == pytest.approx(f_distribution.sf(statistic, 11, 47))


def test_what_cannot_be_answered_is_refused():
    fit = bf.fit("y ~ x", {"x": X, "y": X + NOISE})
    for ask, message in [
        (fit.lack_of_fit, "no pure error"),
        (lambda: fit.lack_of_fit({"x": X // 1, "y": X}), "not the rows that were fitted"),
        (bf.fit("y ~ x", {"x": X // 7, "y": NOISE}).lack_of_fit, "all 2 different points"),
        (fit.harmonics, "no waves"),
    ]:
        with pytest.raises(bf.BasisfitError, match=message):
            ask()


def test_the_commands(tmp_path):
    def run(*words):
        done = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
        return json.loads(done.stdout)

    model, data, x = tmp_path / "model.json", tmp_path / "rows.csv", np.repeat(np.arange(6), 2)
    bf.Table({"x": x, "y": waves(x, 0, 2, 1, 0, 0) + [0.1, -0.1] * 6}).to_csv(data)
    bf.fit("y ~ fourier(x, period=5, harmonics=1)", data).save(model)
    assert run("harmonics", model)["harmonics"][0]["amplitude"] == pytest.approx(2)
    assert run("extrema", model)["extrema"][0]["place"] == pytest.approx(5 / (2 * np.pi))
    assert run("lack-of-fit", model, data)["df"] == [3, 6]
