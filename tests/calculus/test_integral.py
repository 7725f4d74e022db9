import datetime
import math

import numpy as np
import pytest
from calculus.models import CASES, along, fitted, rows

import basisfit as bf

AT = {"z": 1.7, "g": "a", "k": 6}


def quadrature(function, low, high):
    """Boole's rule, halving each step until that changes nothing. It knows of no knots."""
    edges, total = np.linspace(low, high, 257), 0.0
    left, right = edges[:-1], edges[1:]
    for _ in range(28):
        f = function(np.linspace(left, right, 5).ravel()).reshape(5, -1)
        rough = np.abs([1, -4, 6, -4, 1] @ f) * (right - left) > 1e-11
        total += ([7, 32, 12, 32, 7] @ f / 90 * (right - left))[~rough].sum()
        left, right, middle = left[rough], right[rough], (left + right)[rough] / 2
        left, right = np.r_[left, middle], np.r_[middle, right]
        if not len(left):
            return total
    return total + function(left) @ (right - left)


@pytest.mark.parametrize(("terms", "offset"), CASES)
def test_integrals_match_quadrature(terms, offset):
    fit = fitted(terms, offset)
    lower, upper = offset + np.array([[0.75, 9.5, 4.25], [11.75, 2.5, 4.28125]])
    expected = [
        np.sign(b - a) * quadrature(lambda x: fit.predict(along(x)), min(a, b), max(a, b))
        for a, b in zip(lower, upper, strict=True)
    ]
    found = fit.integral(lower, upper, "x", at=AT)
    # Near 1e6 a jump cannot be placed more finely than 1e-10.
    np.testing.assert_allclose(found.mean, expected, rtol=1e-9 if offset else 1e-11, atol=1e-11)
    assert found.extrapolated.tolist() == [True, False, False]


def exact(terms, x, y, **options):
    return bf.fit(f"y ~ {terms}", {"x": x, "y": y}, penalty=None, **options)


def test_the_sd_is_that_of_the_textbook():
    fit = fitted("poly(x, 3)")
    areas = np.array([(9**k - 2**k) / k for k in (1, 2, 3, 4)])
    found = fit.integral(9, 2)
    assert found.mean[0] == pytest.approx(-areas @ fit.coef, rel=1e-12)
    assert found.sd[0] ** 2 == pytest.approx(areas @ fit.covariance @ areas, rel=1e-9)


def test_a_logarithm_is_followed_over_many_decades():
    x = np.logspace(-12, 12, 30)
    fit, limits = exact("poly(log(x), 2)", x, np.log(x) ** 2), np.array([1e-12, 1e-6, 3.0, 1e15])
    areas = limits * (np.log(limits) ** 2 - 2 * np.log(limits) + 2)
    found = fit.integral(limits[:-1], limits[1:]).mean
    np.testing.assert_allclose(found, np.diff(areas), rtol=1e-12)


def test_a_root_is_integrated_from_zero():
    x = np.arange(6.0)
    assert exact("sqrt(x)", x, np.sqrt(x)).integral(0, 4).mean == pytest.approx(16 / 3, rel=1e-13)


@pytest.mark.parametrize("terms", ["fourier(x, period=4)", "spline(x, size=8, period=4)"])
def test_a_billion_periods_cost_no_more_than_one(terms):
    fit = fitted(terms)
    cycle, rest = (quadrature(fit.predict, 1, end) for end in (5, 2.5))
    assert fit.integral(1, 4e9 + 2.5).mean == pytest.approx(1e9 * cycle + rest, rel=1e-12)


def test_a_product_is_followed_over_thousands_of_periods():
    x = np.linspace(0, 5, 60)
    fit = exact("x*fourier(x, period=1, harmonics=1)", x, x * np.sin(2 * np.pi * x))
    assert fit.integral(0, 2000).mean == pytest.approx(-2000 / (2 * np.pi), rel=1e-10)
    with pytest.raises(bf.BasisfitError, match="cycles"):
        fit.integral(0, 1e12)


@pytest.mark.filterwarnings("ignore:outside-domain")
@pytest.mark.parametrize("product", ["", "*z"])
def test_a_narrow_bump_is_not_missed_in_a_wide_range(product):
    data = {"x": np.linspace(2.99, 3.01, 20), "z": np.arange(20) % 3}
    data["y"] = np.exp(-(((data["x"] - 3) / 0.004) ** 2) / 2)
    terms = f"gaussian(x, centers=[3], width=0.004){product}"
    area = bf.fit(f"y ~ {terms}", data, penalty=None).integral(-50, 70, "x", at={"z": 1}).mean
    assert area == pytest.approx(0.004 * math.sqrt(2 * math.pi), rel=1e-10)


def test_a_spline_runs_straight_beyond_its_domain():
    x = np.arange(5.0)
    fit = exact("spline(x, degree=1, knots=[2])", x, np.abs(x - 2))
    assert fit.integral(-98, 1002).mean == pytest.approx((100**2 + 1000**2) / 2, rel=1e-13)


@pytest.mark.parametrize("terms", ["spline(x, size=8, period=3.7)", "gaussian(x, size=9)"])
def test_a_short_interval_keeps_its_digits_beside_a_long_one(terms):
    fit = fitted(terms)
    found = fit.integral([-1e6, 5, 5], [1e6, 5 + 2.0**-40, 5]).mean
    assert found[1:].tolist() == [
        pytest.approx(fit.predict([5])[0] * 2.0**-40, rel=1e-11, abs=0),
        0,
    ]


def test_a_users_function_is_followed_through_kinks_and_jumps():
    def awkward(x):
        return np.column_stack([np.abs(x - 1.234), x > 2.345, np.sin(300 * x)])

    x = np.linspace(0, 4, 40)
    fit = bf.fit(bf.Function(awkward), x, awkward(x).sum(1))
    area = (1.234**2 + 2.766**2) / 2 + 1.655 + (1 - math.cos(1200)) / 300
    assert fit.integral(0, 4).mean == pytest.approx(area, rel=1e-12)


def test_a_function_in_single_precision_is_not_chased_into_its_noise():
    x = np.linspace(0, 3, 20)
    fit = bf.fit(bf.Function(lambda x: np.sin(x).astype(np.float32)), x, np.sin(x))
    assert fit.integral(0, 3).mean == pytest.approx(1 - math.cos(3), rel=1e-6)


def test_a_terms_integral_is_that_of_its_contribution():
    fit = fitted("spline(x, size=8) + poly(z, 2)")
    area = quadrature(lambda x: fit.contributions(along(x))["spline(x)"].mean, 2, 9)
    assert fit.integral(2, 9, term="spline").mean == pytest.approx(area, rel=1e-10)


def test_each_row_of_at_has_its_own_integral():
    fit, at = fitted("x*z*g + cat(k)"), rows(6, seed=2)
    at["z"][3] = np.nan
    middle = fit.predict({**at, "x": np.full(6, 3.5)})
    np.testing.assert_allclose(fit.integral(2, 5, "x", at=at).mean, 3 * middle)


def test_limits_may_be_dates_of_any_kind():
    days = np.datetime64("2024-03-01") + np.arange(5)
    fit = bf.fit("y ~ t", {"t": days, "y": 10 + 2 * np.arange(5)})
    ends = ["2024-03-02", datetime.date(2024, 3, 3), days[3], None]
    np.testing.assert_allclose(fit.integral(days[0], ends).mean, [11, 24, 39, np.nan])
    np.testing.assert_allclose(fit.integral("2024-03-01", days[:2].astype("M8[ns]")).mean, [0, 11])


def test_each_output_has_the_integral_of_its_own_fit():
    both = fitted("poly(x, 3)", targets="y + w").integral([1, 2], 8)
    alone = fitted("poly(x, 3)", targets="w").integral([1, 2], 8)
    np.testing.assert_allclose([both.mean[:, 1], both.sd[:, 1]], [alone.mean, alone.sd])


@pytest.mark.parametrize(
    ("limits", "at", "message"),
    [
        ((1, np.inf), AT, "finite number"),
        (("2024-01-01", 2), AT, "finite number"),
        ((0, 2), AT, "log2 needs values above 0"),
        (([1, 2], [3, 4, 5]), AT, "2, 3 and 1 rows"),
        ((1, 2), None, "depends on 'z'"),
    ],
)
def test_bad_limits_are_refused(limits, at, message):
    with pytest.raises(bf.BasisfitError, match=message):
        fitted("spline(log2(x), size=8) + log1p(z)").integral(*limits, "x", at=at)
