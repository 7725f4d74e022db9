import numpy as np
import pytest
from calculus.models import CASES, along, fitted, rows

import basisfit as bf


@pytest.mark.parametrize(("terms", "offset"), CASES)
def test_slopes_match_finite_differences(terms, offset):
    fit, step = fitted(terms, offset), 2.0**-17
    x = offset + np.array([0.40625, 1.09375, 2.71875, 5.28125, 8.15625, 12.53125])
    rise = fit.predict(along(x + step)) - fit.predict(along(x - step))
    found = fit.derivative(along(x), "x").mean
    np.testing.assert_allclose(found, rise / (2 * step), rtol=1e-6, atol=1e-7)


def test_the_sd_is_that_of_the_textbook_with_no_noise_in_it():
    data, x = rows(), np.array([2.0, 7.0, 14.0])
    design = np.vander(np.log(data["x"]), 3, increasing=True)
    weights, (rss,), *_ = np.linalg.lstsq(design, data["y"])
    slopes = np.column_stack([0 * x, 1 / x, 2 * np.log(x) / x])
    covariance = rss / (len(design) - 3) * np.linalg.inv(design.T @ design)
    found = fitted("poly(log(x), 2)").derivative(x)
    np.testing.assert_allclose(found.mean, slopes @ weights)
    np.testing.assert_allclose(found.sd**2, np.diag(slopes @ covariance @ slopes.T))
    np.testing.assert_allclose(found.interval(), found.mean_interval())
    assert found.extrapolated.tolist() == [False, False, True]


def test_the_co2_trend_has_its_reference_slope(public_data, tmp_path):
    header, *lines = (public_data / "co2.csv").read_text().splitlines()
    early = tmp_path / "early.csv"
    early.write_text("\n".join([header, *(line for line in lines if line < "1997")]))
    formula = "co2 ~ poly(date, 2) + fourier(date, period='1y', harmonics=3)"
    fit = bf.fit(formula, early)
    assert fit.n == 1964
    slope = fit.derivative({"date": ["1990-01-01"]}, term="poly")
    assert 365.25 * slope.mean[0] == pytest.approx(1.6167, abs=5e-5)
    assert 365.25 * slope.sd[0] == pytest.approx(0.0041, abs=5e-5)


def test_a_slope_on_dates_is_per_day():
    days = np.datetime64("2024-03-01") + np.arange(5)
    fit = bf.fit("y ~ t", {"t": days, "y": 10 + 2 * np.arange(5)})
    assert fit.derivative({"t": days.astype("M8[ns]")}).mean == pytest.approx(2)


def test_terms_go_by_label_or_by_an_unambiguous_short_form():
    fit, new = fitted("poly(x, 2) + poly(z, 3) + fourier(x, period=6)"), along([3.0, 4.0])
    trend = fit.coef[1] + 2 * fit.coef[2] * new["x"]
    for name in ("poly(x, 2)", "poly(x,2)", "poly(x)"):
        np.testing.assert_allclose(fit.derivative(new, term=name).mean, trend)
    season = fit.derivative(new, term="fourier").mean
    np.testing.assert_allclose(trend + season, fit.derivative(new, "x").mean)
    assert fit.derivative(new, "x", term="poly(z)").mean.tolist() == [0, 0]
    with pytest.raises(bf.BasisfitError, match=r"could mean 'poly\(x, 2\)', 'poly\(z, 3\)'"):
        fit.derivative(new, term="poly")
    with pytest.raises(bf.BasisfitError, match="no term 'pol'"):
        fit.derivative(new, term="pol")


@pytest.mark.parametrize(
    ("column", "message"), [(None, "which input"), ("g", "category"), ("w", "not a column")]
)
def test_the_column_must_be_one_numeric_input(column, message):
    with pytest.raises(bf.BasisfitError, match=message):
        fitted("x + z + g").derivative(along(2.0), column)


def test_each_output_has_the_slope_of_its_own_fit():
    both = fitted("poly(x, 3)", targets="y + w").derivative([2.0, np.nan, 5.0])
    alone = fitted("poly(x, 3)", targets="w").derivative([2.0, np.nan, 5.0])
    np.testing.assert_allclose(both.mean[:, 1], alone.mean)
    np.testing.assert_allclose(both.sd[:, 1], alone.sd)
    assert np.isnan(both.mean).tolist() == [[False] * 2, [True] * 2, [False] * 2]


def test_a_slope_that_the_rows_leave_open_is_flagged():
    c = np.arange(6.0) * 5e9
    with pytest.warns(bf.BasisfitWarning, match="collinear"):
        fit = bf.fit("y ~ c + f", {"c": c, "f": 1.8 * c + 32, "y": [1, 2, 4, 4, 6, 7]})
    assert fit.derivative({"c": c, "f": 1.8 * c + 32}, "c").extrapolated.all()


@pytest.mark.parametrize(("terms", "offset"), CASES)
def test_contributions_add_up_to_the_prediction(terms, offset):
    fit, new = fitted(terms, offset), rows(9, offset, seed=1)
    parts = fit.contributions(new)
    assert ("Intercept" in parts) != terms.startswith("0 +")
    total = sum(part.mean for part in parts.values())
    np.testing.assert_allclose(total, fit.predict(new), rtol=1e-9, atol=1e-9)


def test_contributions_are_centred_over_the_weighted_rows():
    data = rows()
    fit = bf.fit("y ~ x + spline(z, size=6) + g", data, weights="k")
    parts = fit.contributions(data)
    assert list(parts) == ["Intercept", "x", "spline(z)", "g"]
    np.testing.assert_allclose(parts["Intercept"].mean, np.average(data["y"], weights=data["k"]))
    np.testing.assert_allclose(parts["Intercept"].sd, fit.sigma / np.sqrt(data["k"].sum()))
    assert np.average(parts["spline(z)"].mean, weights=data["k"]) == pytest.approx(0, abs=1e-13)
    centred = data["x"] - np.average(data["x"], weights=data["k"])
    np.testing.assert_allclose(parts["x"].mean, fit.coef[1] * centred)
    np.testing.assert_allclose(parts["x"].sd, fit.stderr[1] * np.abs(centred))


def test_a_mixture_is_refused_everywhere():
    k = np.arange(200)
    fit = bf.fit(bf.Linear(), k / 200, k / 200 + (-1.0) ** k + np.sin(k**2) / 20, noise="mixture")
    calls = [(fit.derivative, [0.5]), (fit.contributions, [0.5]), (fit.invert, 0.5)]
    for method, *arguments in [*calls, (fit.integral, 0, 1), (fit.export, "c")]:
        with pytest.raises(bf.BasisfitError, match="mixture has a curve for each branch"):
            method(*arguments)
