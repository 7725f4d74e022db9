"""Sums of noise recover what each part alone would."""

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

import basisfit as bf

X = np.linspace(0, 1, 3000)
WIDTH = np.exp(2 * X - 1)


def red(innovations, rho=0.7):
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], innovations)


def test_varying_and_ar1_have_the_dense_likelihood():
    x = X[::10]
    y = x + WIDTH[::10] * red(np.random.default_rng(0).standard_normal(300))
    fit = bf.fit(bf.Linear(), x, y, noise="varying(x) + ar1")
    sd = np.geomspace(fit.noise["least_sd"], fit.noise["greatest_sd"], 300) * np.sqrt(298 / 300)
    covariance = np.outer(sd, sd) * fit.noise["rho"] ** (np.abs(x - x[:, None]) / fit.noise["step"])
    law = stats.multivariate_normal(fit.predict(x), covariance)
    assert fit.log_likelihood == pytest.approx(law.logpdf(y))


@pytest.mark.parametrize("noise", ["varying + ar1", "student + varying", "student + ar1"])
def test_each_part_is_recovered(noise):
    rng = np.random.default_rng(1)
    e = rng.standard_t(4, 3000) if "student" in noise else rng.standard_normal(3000)
    e = (red(e) if "ar1" in noise else e) * (WIDTH if "varying" in noise else 1)
    fit = bf.fit(bf.Linear(), X, X + e, noise=noise)
    assert fit.noise["kind"] == noise
    assert fit.noise.get("rho", 0.7) == pytest.approx(0.7, abs=0.04)
    assert fit.noise.get("dof", 4) == pytest.approx(4, abs=1)
    widths = np.exp([-0.6, 0.6]) if "varying" in noise else [1, 1]
    assert fit.predictive([0.2, 0.8]).sd == pytest.approx(widths, rel=0.12)


def test_stray_readings_do_not_hide_the_correlation():
    rng = np.random.default_rng(2)
    y = X + red(rng.standard_normal(3000)) + 40 * (rng.random(3000) < 0.05)
    fit = bf.fit(bf.Linear(), X, y, noise="student + ar1")
    assert fit.noise["rho"] == pytest.approx(0.7, abs=0.05)
    assert fit.coef == pytest.approx([0, 1], abs=0.4)


def test_varying_and_ar1_agree_with_nlme(public_data):
    # gls(size ~ Time + I(Time^2) + treat, corAR1(form = ~ 1 | tree), varExp(form = ~ Time))
    coef = [-0.9490714, 0.04755074, -8.554407e-05, -0.3020335]
    stderr = [0.2756781, 0.002396532, 5.675494e-06, 0.1507071]
    rows, noise = public_data / "groups/sitka.csv", "varying(Time) + ar1(within=tree)"
    fit = bf.fit("size ~ poly(Time, 2) + treat", rows, noise=noise)
    assert np.abs((fit.coef - coef) / stderr).max() < 0.02
    assert fit.stderr == pytest.approx(stderr, rel=2e-3)
    assert fit.noise["rho"] == pytest.approx(0.9708996, abs=1e-4)
