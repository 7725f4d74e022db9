import mpmath
import numpy as np
import pytest
from scipy.stats import norm

import basisfit as bf
from basisfit.noise.mixture.plateau import Plateau
from basisfit.report.html import _equations


def branches(rng, n):
    x = rng.random(n)
    return x, np.sin(2 * np.pi * x) + rng.choice([-0.5, 0.5], n) + 0.05 * rng.standard_normal(n)


@pytest.fixture(scope="module")
def fit():
    return bf.fit(bf.Spline(), *branches(np.random.default_rng(0), 600), noise="mixture")


def test_two_branches_are_found(fit):
    assert fit.noise["components"] == 2
    assert fit.noise["sds"] == pytest.approx([0.05, 0.05], rel=0.15)
    p = fit.predictive([0.25, 0.5])
    assert np.array(p.modes) == pytest.approx(np.array([[0.5, 1.5], [-0.5, 0.5]]), abs=0.03)
    assert p.mean == pytest.approx((p.component_weights * p.component_means).sum(1))
    assert fit.predict([0.25, 0.5]) == pytest.approx(p.mean)
    assert p.sd == pytest.approx([0.5, 0.5], abs=0.02)


def test_fresh_rows_are_nearly_as_likely_as_under_the_truth(fit):
    x, y = branches(np.random.default_rng(1), 4000)
    p, e = fit.predictive(x), y - np.sin(2 * np.pi * x)
    truth = np.log((norm.pdf(e, 0.5, 0.05) + norm.pdf(e, -0.5, 0.05)) / 2)
    assert abs(truth.mean() - p.logpdf(y).mean()) < 0.1
    for q in (0.05, 0.3, 0.9):
        assert (y < p.quantile(q)).mean() == pytest.approx(q, abs=0.04)


def test_the_design_is_not_offered_as_a_way_to_predict(fit):
    with pytest.raises(bf.BasisfitError, match="not design @ coef"):
        fit.design([0.5])


def folded(t):
    return t + 0.3 * np.sin(2 * np.pi * t)


def inverse_rows(seed, n):
    rng = np.random.default_rng(seed)
    t = rng.random(n)
    return folded(t) + rng.uniform(-0.1, 0.1, n), t


@pytest.fixture(scope="module")
def inverse():
    return bf.fit(bf.Spline(), *inverse_rows(0, 2500), noise="mixture")


def test_an_inverse_function_has_three_branches_in_the_middle_and_one_at_the_ends(inverse):
    for fit in (inverse, bf.fit(bf.Spline(), *inverse_rows(0, 600), noise="mixture")):
        modes = fit.predictive([0.1, 0.5, 0.9]).modes
        assert modes[1] == pytest.approx([0.22, 0.49, 0.77], abs=0.04)
        assert len(modes[0]) == len(modes[2]) == 1


def test_an_inverse_function_is_nearly_as_likely_as_under_the_truth(inverse):
    x, t = inverse_rows(1, 4000)
    # Given x, t is uniform over the values that the function takes to within 0.1 of x.
    images = np.sort(folded(np.linspace(0, 1, 100_000)))
    lengths = (np.searchsorted(images, x + 0.1) - np.searchsorted(images, x - 0.1)) / len(images)
    p = inverse.predictive(x)
    assert abs(-np.log(lengths).mean() - p.logpdf(t).mean()) < 0.1
    for q in (0.05, 0.3, 0.9):
        assert (t < p.quantile(q)).mean() == pytest.approx(q, abs=0.025)


def test_a_shaped_density_agrees_with_its_moments_quantiles_and_samples(inverse):
    assert inverse.noise["flatness"] > 0.9
    p, grid = inverse.predictive([0.1, 0.4, 0.5]), np.linspace(-0.5, 1.5, 4001)
    masses = np.exp([p.logpdf(t) for t in grid]) * (grid[1] - grid[0])
    assert masses.sum(0) == pytest.approx(1, abs=1e-4)
    assert grid @ masses == pytest.approx(p.mean, abs=1e-4)
    assert np.sqrt(grid**2 @ masses - p.mean**2) == pytest.approx(p.sd, rel=0.02)
    for q in (0.01, 0.5, 0.8):
        assert (masses * (grid[:, None] < p.quantile(q))).sum(0) == pytest.approx(q, abs=0.005)
        assert (p.sample(20_000, seed=0) < p.quantile(q)).mean(0) == pytest.approx(q, abs=0.015)


def test_a_shaped_mixture_is_saved_whole_and_passes_its_own_check(inverse, tmp_path):
    inverse.save(tmp_path / "model.json")
    loaded, (x, t) = bf.load(tmp_path / "model.json"), inverse_rows(1, 50)
    assert loaded.noise == inverse.noise
    assert np.array_equal(loaded.predictive(x).logpdf(t), inverse.predictive(x).logpdf(t))
    assert not inverse.check()


def test_gaussian_branches_of_one_width_are_given_no_shape(fit):
    assert (fit.noise["widths"], fit.noise["flatness"]) == ("constant", 0)


def test_each_branch_has_its_own_varying_width():
    rng = np.random.default_rng(0)
    x, upper = rng.random(1500), rng.random(1500) < 0.5
    y = 2.0 * upper + 0.03 * np.exp(2 * np.where(upper, x, 1 - x)) * rng.standard_normal(1500)
    fit = bf.fit(bf.Linear(), x, y, noise="mixture")
    expected = 0.03 * np.exp(2 * np.array([[0.9, 0.1], [0.1, 0.9]]))
    assert fit.predictive([0.1, 0.9]).component_sds == pytest.approx(expected, rel=0.15)
    assert fit.noise["sds"] == pytest.approx([0.03 * np.sqrt(np.expm1(4) / 4)] * 2, rel=0.15)


def test_bounded_noise_is_one_flat_curve_and_not_two_round_ones():
    rng = np.random.default_rng(0)
    x = rng.random(2000)
    fit = bf.fit(bf.Linear(), x, x + rng.uniform(-1, 1, 2000), noise="mixture")
    assert (fit.noise["components"], fit.noise["widths"]) == (1, "constant")
    assert fit.predictive([0.5]).logpdf(0.8) == pytest.approx(np.log(0.5), abs=0.06)


@pytest.mark.parametrize("outlier", [0.8, 5, 15])
@pytest.mark.parametrize("widening", [0, 1])
def test_an_outlier_that_the_search_did_not_see_leaves_the_curve_alone(outlier, widening):
    rng = np.random.default_rng(0)
    x = rng.random(10_000)
    y = np.sin(6 * x) + rng.uniform(-0.3, 0.3, 10_000) * (1 - widening * x / 1.2)
    y[5000] += outlier
    fit = bf.fit(bf.Spline(), x, y, noise="mixture")
    assert np.abs(fit.predict(x) - np.sin(6 * x)).max() < 0.07
    assert fit.log_likelihood > bf.fit(bf.Spline(), x, y).log_likelihood - 1


def test_no_rows_still_get_a_mixture(fit):
    p = fit.predictive([])
    assert (p.modes, p.component_means.shape, p.quantile(0.5).shape) == ([], (0, 2), (0,))


def test_weights_scale_shaped_noise():
    rng = np.random.default_rng(0)
    x, weights = rng.random(1500), rng.choice([1.0, 25.0], 1500)
    y = x + rng.choice([-2, 2], 1500) + rng.uniform(-1, 1, 1500) / np.sqrt(weights)
    noise = bf.fit(bf.Linear(), x, y, weights=weights, noise="mixture").noise
    assert noise["flatness"] > 0.9
    assert noise["sds"] == pytest.approx([3**-0.5] * 2, rel=0.06)


@pytest.mark.parametrize(("half", "blur"), [(1, 0.1), (1, 1), (0.01, 2), (1e-9, 1)])
@pytest.mark.parametrize("error", [0, -0.5, 0.99, -1.3, 1.8])
def test_a_plateau_is_a_uniform_plus_a_gaussian(half, blur, error):
    def average(function, at):
        return mpmath.quad(lambda u: function(at, half * u, blur), mpmath.linspace(-1, 1, 9)) / 2

    def cost(at):
        edges = (mpmath.ncdf(at, side * half, blur) for side in (-1, 1))
        return -mpmath.log((next(edges) - next(edges)) / (2 * half))

    plateau, errors = Plateau(np.array([half]), np.array([blur])), np.array([error])
    with mpmath.workdps(30):
        density, below = (float(average(f, error)) for f in (mpmath.npdf, mpmath.ncdf))
    with mpmath.workdps(90):
        slopes = [float(mpmath.diff(cost, error, order)) for order in (1, 2)]
    assert np.exp(plateau.log_density(errors)) == pytest.approx(density, rel=1e-8, abs=0)
    assert plateau.below(errors) == pytest.approx(below, rel=1e-8, abs=0)
    assert np.ravel(plateau.slopes(errors)) == pytest.approx(slopes, rel=1e-4, abs=1e-5)


def test_lines_that_cross_are_told_apart():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 300)
    y = rng.choice([-1, 2], 300) * x + 0.1 * rng.standard_normal(300)
    means = bf.fit(bf.Linear(), x, y, noise="mixture").predictive([0, 1]).component_means
    assert np.sort(means[1] - means[0]) == pytest.approx([-1, 2], abs=0.05)


def test_one_curve_is_least_squares():
    rng = np.random.default_rng(0)
    x = rng.random(200)
    y = x + rng.standard_normal(200)
    fit = bf.fit(bf.Linear(), x, y, noise="mixture")
    line, squares = np.polyfit(x, y, 1, full=True)[:2]
    assert fit.noise["components"] == 1
    assert fit.predict([0, 1]) == pytest.approx(np.polyval(line, [0, 1]))
    assert fit.aic == pytest.approx(200 * (np.log(2 * np.pi * squares[0] / 200) + 1) + 4, abs=0.05)


def test_the_page_states_the_noise_that_was_fitted():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 600)
    branch = x + np.resize([-2, 2], 600)
    for errors, width, shape in [
        (0.1 * rng.standard_normal(600), "σₖ²", "is Gaussian"),
        ((0.02 + 0.3 * x) * rng.standard_normal(600), "σₖ(x)²", "is Gaussian"),
        (rng.uniform(-0.3, 0.3, 600), "σₖ²", "is uniform"),
    ]:
        fit = bf.fit("y ~ x", {"x": x, "y": branch + errors}, noise="mixture(2)")
        (equation, _) = _equations(fit._state)
        assert f"f(μₖ(x), {width})" in equation
        assert shape in equation
