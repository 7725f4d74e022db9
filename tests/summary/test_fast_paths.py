"""The Gram paths equal the general path, and hand over to it when they cannot be trusted."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import make_lsq_spline

import basisfit as bf
from basisfit._numerics import kernel
from basisfit._numerics.bumps import compiled_bumps
from basisfit._numerics.ranges import column_ranges
from basisfit.summary import building

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")

STRUCTURED = [
    "spline(a, size=12)",
    "spline(a, size=9, degree=2, knots='quantile')",
    "spline(a, size=8, period=0.7)",
    "poly(a, 12)",
    "fourier(a, period=0.9, harmonics=7)",
    "spline(a, size=6) + spline(b, size=7)",
    "spline(a, size=6) + poly(b, 2) + fourier(a, period=0.1) + g",
    "a + b",
    "gaussian(a, b, size=6, width=0.2)",
]


def table(length, seed, skew=1.0):
    rng = np.random.default_rng(seed)
    a, b, w = rng.uniform(size=(3, length))
    y, z = np.sin(5 * a) + rng.normal(0, 0.1, length), 1e6 + b + rng.normal(0, 0.1, length)
    return {"a": a**skew, "b": b, "g": rng.choice(list("pqr"), length), "w": w, "y": y, "z": z}


def never_hands_over():
    return mock.patch.object(building, "by_householder", side_effect=AssertionError)


@pytest.mark.parametrize("terms", STRUCTURED)
@given(
    length=st.integers(1, 1200),
    seed=st.integers(0, 99),
    skew=st.sampled_from([1, 1, 8]),
    targets=st.sampled_from(["y", "y + z"]),
    weights=st.sampled_from([None, "w"]),
)
def test_fast_equals_general(terms, length, seed, skew, targets, weights):
    rows, options = table(length, seed, skew), {"penalty": None, "weights": weights}
    general = bf.fit(f"{targets} ~ {terms}", rows, **options)
    with mock.patch.object(kernel, "COMPILE_FROM_ROWS", 0):
        fast = bf.fit(f"{targets} ~ {terms}", rows, **options)
    assert fast.rank == general.rank
    if np.nanmax(np.abs(general.coef[1:]), initial=0) < 1e9 or "poly" in terms:
        assert_allclose(fast.predict(rows), general.predict(rows), atol=1e-7, rtol=1e-13)
        assert_allclose(fast.stderr, general.stderr, rtol=1e-6)


@pytest.mark.parametrize("terms", STRUCTURED)
def test_ordinary_rows_stay_on_the_fast_path_whatever_the_threads(terms, monkeypatch):
    rows, fits = table(280_000, 0), []
    for threads in ("1", "3"):
        monkeypatch.setenv("BASISFIT_THREADS", threads)
        with never_hands_over():
            fits.append(bf.fit(f"y + z ~ {terms}", rows, weights="w", penalty=None))
    assert_array_equal(fits[0].coef, fits[1].coef)
    weighted = rows["w"][:, None] * (np.c_[rows["y"], rows["z"]] - fits[0].predict(rows))
    assert np.abs(fits[0].design(rows).T @ weighted).max() < 1e-3


def test_sparse_tails_stay_on_the_fast_path_when_smoothed(rng, monkeypatch):
    x = rng.lognormal(size=120_000)
    y = np.log1p(x) + rng.normal(0, 0.3, len(x))
    with never_hands_over():
        fast = bf.fit(bf.Spline(size=30), x, y)
    monkeypatch.setattr(kernel, "COMPILE_FROM_ROWS", 10**9)
    general = bf.fit(bf.Spline(size=30), x, y)
    assert_allclose(fast.predict(x), general.predict(x), atol=1e-6)


@pytest.mark.parametrize(
    ("basis", "curve"),
    [
        (bf.Spline(size=20), lambda x: 1 + x - x**3),
        (bf.Polynomial(degree=8), lambda x: 1 + x - x**3),
        (bf.Fourier(period=1), lambda x: 1 + np.sin(2 * np.pi * x)),
        (bf.Linear(), lambda x: 1 + x),
    ],
)
def test_sigma_is_right_when_noise_is_1e_minus_11_of_the_signal(rng, basis, curve):
    x, noise = rng.uniform(size=1_000_000), rng.normal(0, 1e-11, 1_000_000)
    with never_hands_over():
        fit = bf.fit(basis, x, curve(x) + noise, penalty=None)
    assert_allclose(fit.sigma, noise.std(), rtol=1e-4)


def test_the_curve_is_right_when_x_is_tightly_clustered(rng):
    x = np.sort(np.r_[rng.normal(0.5, 1e-4, 1_000_000), np.linspace(0, 1, 40)])
    y, grid = np.sin(6 * x) + rng.normal(0, 0.01, len(x)), np.linspace(0, 1, 50)
    polynomial = bf.fit(bf.Polynomial(degree=10), x, y)
    assert_allclose(
        polynomial.predict(grid), np.polynomial.Chebyshev.fit(x, y, 10)(grid), atol=1e-9
    )
    knots = np.r_[0, 0, 0, np.linspace(0, 1, 8), 1, 1, 1]
    spline = bf.fit(bf.Spline(size=10), x, y, penalty=None)
    assert_allclose(spline.predict(grid), make_lsq_spline(x, y, knots)(grid), atol=1e-9)


@pytest.mark.parametrize("odd", [1e9, -np.inf, np.inf, np.nan])
@pytest.mark.parametrize("row", [0, 50, 77, 399])
def test_compiled_ranges_are_numpys(odd, row, rng, monkeypatch):
    monkeypatch.setattr("basisfit._numerics.kernel.COMPILE_FROM_ROWS", 0)
    monkeypatch.setattr("basisfit._numerics.ranges._TASK_CELLS", 50 * 37)
    monkeypatch.setattr("basisfit._numerics.ranges._by_blocks", None)
    matrix = rng.normal(size=(400, 37))
    matrix[row, [0, 36]] = odd
    assert_array_equal(column_ranges(matrix), [matrix.min(0), matrix.max(0)])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("columns", "outputs"), [(1, 1), (62, 3), (127, 1), (3, 70), (270, 300)])
def test_tiles_give_numpys_least_squares(columns, outputs, order, rng, monkeypatch):
    monkeypatch.setattr(kernel, "COMPILE_FROM_ROWS", 0)
    x, y = (np.asarray(rng.normal(5, 1, (2601, n)), order=order) for n in (columns, outputs))
    weights = rng.uniform(0.5, 2, len(x))
    with never_hands_over():
        fit = bf.fit(bf.Linear(), x, y, weights=weights)
    roots = np.sqrt(weights)[:, None]
    coef, rss, *_ = np.linalg.lstsq(roots * np.c_[np.ones(len(x)), x], roots * y)
    assert_allclose(fit.coef.reshape(coef.shape), coef, atol=1e-11)
    assert_allclose(fit.sigma**2, rss / (len(x) - columns - 1), rtol=1e-11)


@pytest.mark.parametrize(("columns", "outputs"), [(1, 1), (19, 2)])
def test_folds_summed_where_they_lie_equal_those_by_qr(columns, outputs, rng, monkeypatch):
    x, noise = rng.normal(5, 1, (1503, columns)), rng.normal(size=(1503, outputs))
    options = {"weights": rng.uniform(0.5, 2, 1503), "counts": rng.integers(1, 4, 1503)}
    arguments = bf.Linear(), x, 0.2 * x[:, :1] + noise
    by_qr = bf.fit(*arguments, penalty=bf.Ridge("cv"), **options)
    monkeypatch.setattr(kernel, "COMPILE_FROM_ROWS", 0)
    monkeypatch.setattr(building, "gram_of", mock.Mock(side_effect=AssertionError))
    with never_hands_over():
        fit = bf.fit(*arguments, penalty=bf.Ridge("cv"), **options)
    assert_allclose(fit.coef, by_qr.coef, rtol=1e-6)
    assert_allclose(fit.sigma, by_qr.sigma, rtol=1e-8)
    assert fit.n == options["counts"].sum()


@pytest.mark.parametrize(("axes", "size"), [(1, 7), (4, 7), (9, 7), (5, 131)])
def test_compiled_bumps_are_numpys(axes, size, rng):
    points, centres = rng.normal(0, 9, (301, axes)), rng.normal(size=(size, axes))
    points[:3] = [centres[0], [1e200] * axes, [np.nan] * axes]
    with np.errstate(over="ignore"):
        exponents = -0.5 * ((points[:, None] - centres) ** 2).sum(-1)
    found = compiled_bumps(points, centres, -300)
    assert_allclose(found, np.exp(exponents) * (exponents >= -300), rtol=3e-13)
    assert found[0, 0] == 1


def test_compiled_waves_lose_nothing_to_a_large_x(rng):
    x, noise = 1.7e9 + rng.uniform(0, 50, 120_000), rng.normal(size=120_000)
    angles = 2 * np.pi * np.fmod(x, 0.7) / 0.7  # fmod is exact
    waves = np.c_[np.ones(len(x)), *(f(k * angles) for k in (1, 2, 3) for f in (np.cos, np.sin))]
    y = waves.sum(1) + noise
    with never_hands_over():
        fit = bf.fit(bf.Fourier(period=0.7, harmonics=3), x, y)
    assert_allclose(fit.coef, np.linalg.lstsq(waves, y)[0], rtol=1e-12)


@pytest.mark.parametrize("contiguous", [False, True])
def test_folds_do_not_depend_on_how_many_rows_are_dealt_at_once(contiguous, monkeypatch):
    rows, penalty = table(500, 0), bf.Ridge("cv", contiguous=contiguous)
    at_once = bf.fit("y ~ poly(a, 6) + b", rows, penalty=penalty)
    monkeypatch.setattr(building, "_SPLIT_ROWS", 77)
    assert_allclose(bf.fit("y ~ poly(a, 6) + b", rows, penalty=penalty).coef, at_once.coef, 1e-6)
