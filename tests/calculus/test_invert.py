import math

import numpy as np
import pytest
from calculus.models import CASES, along, fitted, rows
from scipy.special import stdtrit

import basisfit as bf

AT = {"z": 1.7, "g": "a", "k": 6}


def exact(terms, x, y):
    return bf.fit(f"y ~ {terms}", {"x": x, "y": y}, penalty=None)


def roots(fit, value, **options):
    return [solution.x for solution in fit.invert(value, **options)]


@pytest.mark.parametrize(("terms", "offset"), [c for c in CASES if "degree=0" not in c[0]][::3])
def test_roots_and_intervals_match_a_fine_grid(terms, offset):
    fit, grid = fitted(terms, offset), offset + np.linspace(1, 11, 2001)
    band = fit.predictive(along(grid))
    value = band.mean.min() + 0.4321 * np.ptp(band.mean)
    crossings = np.flatnonzero(np.diff(band.mean > value))
    lower, upper = band.interval(0.5)
    outside = np.r_[-np.inf, grid[(value < lower) | (value > upper)], np.inf]
    found = fit.invert(value, "x", at=AT, level=0.5)
    assert len(found) == len(crossings) > 0
    for solution, place in zip(found, crossings, strict=True):
        assert grid[place] <= solution.x <= grid[place + 1]
        assert fit.predict(along(solution.x)) == pytest.approx(value, rel=1e-9)
        after = np.searchsorted(outside, solution.x)
        ends = np.clip(
            [[solution.lower, solution.upper], outside[after - 1 : after + 1]], *grid[[0, -1]]
        )
        np.testing.assert_allclose(*(ends - offset), atol=0.00501)


def fieller(x, y, value, repeats=1, level=0.95):
    """The roots of (value − ȳ − b·d)² = t²s²(1/m + 1/n + d²/Sxx), with d = x − x̄."""
    line, spread = np.polyfit(x, y, 1), ((x - x.mean()) ** 2).sum()
    variance = ((y - np.polyval(line, x)) ** 2).sum() / (len(x) - 2)
    k, gap = stdtrit(len(x) - 2, (1 + level) / 2) ** 2 * variance, value - y.mean()
    terms = [line[0] ** 2 - k / spread, -2 * gap * line[0], gap**2 - k / repeats - k / len(x)]
    return np.sort(np.roots(terms)) + x.mean()


@pytest.mark.parametrize(
    ("value", "repeats", "noise"), [(9, 1, 1), (9, 5, 1), (18, 1, 1), (9, 1, 4)]
)
def test_a_line_has_fiellers_interval_even_past_the_rows(value, repeats, noise):
    x = np.arange(10.0)
    y = 1 + 2 * x + noise * np.sin(x**2)
    (found,) = exact("x", x, y).invert(value, repeats=repeats)
    np.testing.assert_allclose([found.lower, found.upper], fieller(x, y, value, repeats), rtol=1e-9)


def test_a_slope_that_may_be_zero_gives_an_unbounded_interval():
    x, y = np.arange(1.0, 7), np.array([0, 1, -1, 1.2, -0.6, 0.7])
    (found,) = exact("x", x, y).invert(y.mean())
    assert (found.lower, found.upper) == (-math.inf, math.inf)
    (found,) = exact("log(x)", x, y).invert(y.mean())
    assert (found.lower, found.upper) == (0, math.inf)


def test_branches_share_an_interval_where_the_band_joins_them():
    x = np.linspace(-2, 2, 41)
    fit = exact("poly(x, 2)", x, x**2 + 0.1 * np.sin(np.arange(41) ** 2))
    left, right = fit.invert(0.1)
    assert left.lower == right.lower < left.x < 0 < right.x < left.upper == right.upper
    left, right = fit.invert(2)
    assert left.upper < -1 < 1 < right.lower


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("terms", ["poly(x, 2)", "poly(x, 6)", "spline(x, size=7)"])
def test_tangents_close_pairs_and_ends_are_found(terms, offset):
    u = np.arange(13) / 4
    fit = exact(terms, offset + u, (u - 1.1) ** 2)
    for value, expected in [
        (0, [1.1]),
        (1e-10, [1.1 - 1e-5, 1.1 + 1e-5]),
        (-1e-10, []),
        (1.1**2, [0, 2.2]),
        (1.9**2, [3]),
        (1.9**2 + 1e-9, []),
    ]:
        assert np.array(roots(fit, value)) - offset == pytest.approx(expected, abs=1e-9)


def test_every_root_of_hundreds_of_cycles_is_found():
    x = np.linspace(0.1, 300.1, 1000)
    fit = exact("fourier(x, period=1, harmonics=2)", x, np.cos(2 * np.pi * x))
    thirds = (np.arange(300)[:, None] + [1 / 3, 2 / 3]).ravel()
    assert roots(fit, -0.5) == pytest.approx(thirds, abs=1e-10)
    assert roots(fit, -1) == pytest.approx(np.arange(300) + 0.5, abs=1e-7)


def test_roots_are_found_in_every_decade():
    x = np.logspace(-30, 30, 40)
    u = np.log10(x)
    fit = exact("poly(log(x), 3)", x, (u + 28) * (u + 27) * (u - 20))
    np.testing.assert_allclose(roots(fit, 0), [1e-28, 1e-27, 1e20], rtol=1e-10)


def test_a_jump_is_no_root_and_a_plateau_is_one():
    fit = exact("spline(x, degree=0, knots=[1.5])", np.arange(4.0), np.array([0, 0, 2, 2.0]))
    assert fit.invert(1) == ()
    (found,) = fit.invert(2)
    assert 1.5 <= found.x <= 3
    assert (found.lower, found.upper) == (1.5, math.inf)


@pytest.mark.parametrize(("terms", "repeats"), [("x", 1), ("poly(log(x), 2)", 3)])
def test_intervals_reach_their_level(terms, repeats):
    rng, x, trials, covered = np.random.default_rng(1), np.linspace(1, 10, 8), 200, 0
    curve = (lambda x: 2 * x) if terms == "x" else (lambda x: 3 * np.log(x) + np.log(x) ** 2)
    for truth in rng.uniform(3, 7, trials):
        fit = exact(terms, x, curve(x) + rng.normal(0, 0.3, len(x)))
        reading = curve(truth) + rng.normal(0, 0.3, repeats).mean()
        found = fit.invert(reading, level=0.8, repeats=repeats)
        covered += any(solution.lower <= truth <= solution.upper for solution in found)
    assert abs(covered / trials - 0.8) < 2.6 * math.sqrt(0.8 * 0.2 / trials)


@pytest.mark.parametrize("noise", ["varying", "student", "ar1"])
def test_the_interval_ends_on_the_band_of_each_noise_model(noise):
    rng, x = np.random.default_rng(0), np.linspace(1, 10, 150)
    y = 2 * x + x * rng.standard_t(4, 150) / 20
    fit = bf.fit("y ~ x", {"x": x, "y": y}, noise=noise)
    (found,) = fit.invert(8)
    lower, upper = fit.predictive([found.lower, found.upper]).interval()
    assert [upper[0], lower[1]] == pytest.approx([8, 8], rel=1e-10)
    if noise != "varying":
        with pytest.raises(bf.BasisfitError, match="leave repeats at 1"):
            fit.invert(8, repeats=2)


def test_a_reading_may_be_on_the_original_scale():
    x = np.arange(5.0)
    fit = bf.fit("log(y) ~ x", {"x": x, "y": 2**x})
    assert roots(fit, 8, original=True) == roots(fit, math.log(8)) == [pytest.approx(3)]
    with pytest.raises(bf.BasisfitError, match="does not exist at -1"):
        fit.invert(-1, original=True)


def test_after_a_lasso_there_is_an_x_but_no_interval():
    fit = bf.fit("y ~ x", rows(), penalty=bf.Lasso(1))
    (found,) = fit.invert(4)
    assert found.x == pytest.approx((4 - fit.coef[0]) / fit.coef[1])
    assert np.isnan([found.lower, found.upper]).all()


def test_the_column_is_the_one_that_at_leaves_free():
    fit = fitted("x + z + g")
    value = fit.predict(along(4.0, z=9))[0]
    (found,) = fit.invert(value, at={"z": 9, "g": "a"})
    assert (found.x, found.extrapolated) == (pytest.approx(4), True)


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (np.nan, {}, "one finite number"),
        ([1, 2], {}, "one finite number"),
        (4, {"level": 95}, "between 0 and 1"),
        (4, {"repeats": 0}, "above 0"),
        (4, {"at": {"z": 1}}, "depends on 'g'"),
        (4, {"at": {"z": [1, 2], "g": "a"}}, "one value"),
        (4, {"at": {"z": 1, "g": "new"}}, "has not seen"),
    ],
)
def test_bad_questions_are_refused(value, options, message):
    with pytest.raises(bf.BasisfitError, match=message):
        fitted("x + z + g").invert(value, "x", **{"at": AT, **options})


def test_several_outputs_are_refused():
    with pytest.raises(bf.BasisfitError, match="one output"):
        fitted("poly(x, 3)", targets="y + w").invert(1)
