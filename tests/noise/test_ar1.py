import numpy as np
import pytest
from scipy import optimize, stats
from scipy.signal import lfilter

import basisfit as bf


def red_noise(rng, n, rho):
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.standard_normal(n + 200))[200:]


def test_the_correlation_is_recovered_and_the_bands_cover():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 400)
    truth, rhos, covered = np.sin(2 * np.pi * x), [], []
    for _ in range(12):
        fit = bf.fit(bf.Spline(size=15), x, truth + 0.3 * red_noise(rng, 400, 0.7), noise="ar1")
        lower, upper = fit.predictive(x).mean_interval(0.95)
        rhos.append(fit.noise["rho"])
        covered.append((lower < truth) & (truth < upper))
    assert np.mean(rhos) == pytest.approx(0.7, abs=0.04)
    assert np.mean(covered) > 0.9


@pytest.mark.parametrize("rho", [0.8, -0.5])
def test_gaps_and_weights_agree_with_dense_generalised_least_squares(rho):
    rng = np.random.default_rng(1)
    t = np.flatnonzero(rng.random(150) < 0.75)
    weights = rng.uniform(0.5, 2, len(t))
    y = 0.1 * t + red_noise(rng, 150, rho)[t] / np.sqrt(weights)
    design = np.column_stack([np.ones(len(t)), t])

    def dense(rho):
        covariance = rho ** np.abs(t - t[:, None]) / np.sqrt(weights * weights[:, None])
        information = design.T @ np.linalg.solve(covariance, design)
        coef = np.linalg.solve(information, design.T @ np.linalg.solve(covariance, y))
        rss = (y - design @ coef) @ np.linalg.solve(covariance, y - design @ coef)
        volumes = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1]
        return (len(t) - 2) * np.log(rss) + volumes, coef, rss, information, covariance

    fit = bf.fit("y ~ t", {"t": t, "y": y}, weights=weights, noise="ar1(t)")
    best = optimize.minimize_scalar(lambda rho: dense(rho)[0], bounds=(-0.99, 0.99)).x
    assert fit.noise["rho"] == pytest.approx(best, abs=2e-3)
    _, coef, rss, information, covariance = dense(fit.noise["rho"])
    assert fit.coef == pytest.approx(coef)
    assert fit.covariance == pytest.approx(np.linalg.inv(information) * rss / (len(t) - 2))
    law = stats.multivariate_normal(design @ coef, covariance * rss / len(t))
    assert fit.log_likelihood == pytest.approx(law.logpdf(y))


def test_in_row_order_a_missing_row_is_a_gap():
    rng, t = np.random.default_rng(2), np.arange(200.0)
    y = np.where(rng.random(200) < 0.3, np.nan, red_noise(rng, 200, 0.7))
    by_row, by_time = (bf.fit("y ~ t", {"t": t, "y": y}, noise=n) for n in ("ar1()", "ar1"))
    assert (by_row.noise["time"], by_time.noise["time"]) == ("row order", "t")
    assert by_row.stderr == pytest.approx(by_time.stderr)


def test_a_count_repeats_the_series():
    x, y = np.arange(200.0), red_noise(np.random.default_rng(3), 200, 0.6)
    once, often = (bf.fit(bf.Linear(), x, y, noise="ar1", counts=[c] * 200) for c in (1, 4))
    assert often.stderr == pytest.approx(once.stderr / 2, rel=0.06)


def test_times_that_repeat_or_cannot_be_sorted_are_refused(tmp_path, monkeypatch):
    rng = np.random.default_rng(4)
    y = rng.standard_normal(50)
    with pytest.raises(bf.BasisfitError, match="'t' repeat"):
        bf.fit("y ~ t", {"t": np.arange(50) // 2, "y": y}, noise="ar1")
    monkeypatch.setattr("basisfit.noise.ar1.series._MOST_SORTED_CELLS", 0)
    monkeypatch.setattr("basisfit.rows.files.text.HELD_BYTES", 0)
    path = tmp_path / "shuffled.csv"
    np.savetxt(path, np.c_[rng.permutation(50), y], delimiter=",", header="t,y", comments="")
    with pytest.raises(bf.BasisfitError, match="sort the data"):
        bf.fit("y ~ t", path, noise="ar1")


def test_co2_is_smoothed_more_than_by_the_plain_fit(public_data):
    formula = "co2 ~ spline(date, size=100) + fourier(date, period='1y', harmonics=3)"
    plain, fit = (bf.fit(formula, public_data / "co2.csv", noise=n) for n in ("constant", "ar1"))
    assert fit.edf < 0.75 * plain.edf
    assert (fit.noise["time"], fit.noise["step"]) == ("date", 7)


def test_white_noise_at_random_times_is_left_alone():
    rng = np.random.default_rng(5)
    t, y = rng.random(300), rng.standard_normal(300)
    fit = bf.fit(bf.Linear(), t, y, noise="ar1")
    coef, covariance = np.polyfit(t, y, 1, cov=True)
    assert fit.coef == pytest.approx(coef[::-1], abs=0.01)
    assert fit.stderr == pytest.approx(np.sqrt(np.diag(covariance))[::-1], rel=0.02)


def test_a_basis_cut_down_for_speed_grows_until_it_holds_the_curve(monkeypatch):
    monkeypatch.setattr("basisfit.noise.ar1._AFFORDABLE_WORK", 0)
    monkeypatch.setattr("basisfit.noise.ar1._ALWAYS_AFFORDABLE", 8)
    x = np.linspace(0, 1, 300)
    truth = np.sin(4 * np.pi * x)
    y = truth + 0.03 * red_noise(np.random.default_rng(6), 300, 0.6)
    fit = bf.fit(bf.Spline(), x, y, noise="ar1")
    assert fit.predict(x) == pytest.approx(truth, abs=0.06)
    assert fit.noise["rho"] == pytest.approx(0.6, abs=0.15)
