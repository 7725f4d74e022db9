import numpy as np
import pytest

import basisfit as bf


def draw(rng, n):
    x = rng.random(n)
    return {"x": x, "y": np.sin(2 * np.pi * x) + (0.05 + 0.5 * x**2) * rng.standard_normal(n)}


def test_intervals_cover_in_each_third_of_the_range():
    rng = np.random.default_rng(0)
    fit, fresh = bf.fit("y ~ spline(x)", draw(rng, 2000), noise="varying"), draw(rng, 15_000)
    lower, upper = fit.predictive(fresh).interval(0.9)
    inside, third = (lower < fresh["y"]) & (fresh["y"] < upper), (3 * fresh["x"]).astype(int)
    assert np.bincount(third, inside) / np.bincount(third) == pytest.approx([0.9] * 3, abs=0.04)
    # The mean of (0.05 + 0.5 x²)² over [0, 1].
    assert fit.sigma**2 == pytest.approx(0.0025 + 0.05 / 3 + 0.05, rel=0.12)


def test_mcycle_is_quiet_before_the_impact(public_data):
    path = public_data / "mcycle.csv"
    times = np.genfromtxt(path, delimiter=",", names=True)["times"]
    p = bf.fit("accel ~ spline(times)", path, noise="varying").predictive({"times": times})
    half = p.interval(0.95)[1] - p.mean
    assert half[times <= 14].mean() < 10
    assert half[(times > 14) & (times <= 40)].mean() == pytest.approx(49.6, rel=0.15)  # mgcv


@pytest.mark.parametrize("noise", ["varying", "varying(group)", bf.Categorical("group")])
def test_groups_get_their_own_unbiased_variances(noise):
    y = np.random.default_rng(0).standard_normal((2, 12)) * [[1], [30]]
    fit = bf.fit("y ~ group", {"group": np.repeat(["a", "b"], 12), "y": y.ravel()}, noise=noise)
    p = fit.predictive({"group": ["a", "b"]})
    assert p.mean_sd == pytest.approx(y.std(1, ddof=1) / np.sqrt(12), rel=5e-3)
    assert p.sd == pytest.approx(y.std(1, ddof=1) * np.sqrt(13 / 12), rel=5e-3)


def test_a_stretch_without_noise_is_a_note():
    y = np.r_[np.zeros(20), np.random.default_rng(0).standard_normal(20)]
    with pytest.warns(bf.BasisfitWarning, match="noise-at-edge"):
        bf.fit("y ~ group", {"group": np.repeat(["a", "b"], 20), "y": y}, noise="varying")
