"""The default spline on rows that are not smooth, against the curves that made them."""

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import basisfit as bf

pytestmark = pytest.mark.filterwarnings("error::basisfit.BasisfitWarning")

X = np.linspace(0, 100, 1000)


def peak(x, centre=61.37, width=0.3):
    return 1000 * np.exp(-(((x - centre) / width) ** 2) / 2)


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


@pytest.mark.parametrize(
    ("centre", "noise", "offset"), [(61.37, 5, 0), (1.04, 5, 1e9), (33.33, 0, 0)]
)
def test_a_narrow_peak_keeps_its_height(rng, centre, noise, offset):
    y = offset + peak(X, centre) + rng.normal(0, noise, len(X))
    fit = bf.fit("y ~ spline(x)", {"x": X, "y": y})
    assert fit.predict([centre])[0] - offset == pytest.approx(1000, rel=0.02)
    assert rms(fit.predict(X[X > 70]) - offset) < 1  # a line through them has 0.4
    assert isinstance(fit.lam["spline(x)"], float)


def test_a_peak_beside_other_terms_is_read_from_a_file_and_saved(rng, tmp_path):
    z, g = rng.uniform(size=len(X)), rng.choice(["a", "b"], len(X))
    truth = peak(X) + 30 * np.sin(6 * z) + 20 * (g == "a")
    rows = pl.DataFrame({"x": X, "z": z, "g": g, "y": truth + rng.normal(0, 5, len(X))})
    rows.write_csv(tmp_path / "rows.csv")
    bf.fit("y ~ spline(x) + spline(z) + g", tmp_path / "rows.csv").save(tmp_path / "fit.json")
    assert rms(bf.load(tmp_path / "fit.json").predict(rows) - truth) < 1.3


def test_a_peak_between_the_sampled_rows_is_found(rng, monkeypatch):
    monkeypatch.setattr("basisfit.rows.sample._MOST_ROWS", 256)
    monkeypatch.setattr("basisfit.rows.sample._FEWEST_ROWS", 256)
    x = np.linspace(0, 100, 3000)
    y = peak(x, width=0.1) + rng.normal(0, 5, len(x))
    fit = bf.fit("y ~ spline(x)", {"x": x, "y": y})
    assert np.abs(fit._sample.rows.targets).max() < 50
    assert fit.predict([61.37])[0] == pytest.approx(1000, rel=0.02)


def test_adaptive_fits_update_and_merge_to_the_fit_of_all_their_rows(rng):
    rows = pl.DataFrame({"x": X, "y": peak(X, width=1) + rng.normal(0, 5, len(X))})
    formula = "y ~ spline(x, size=300, domain=(0, 100), adaptive=True)"
    whole, first, second = (bf.fit(formula, part) for part in (rows, rows[:400], rows[400:]))
    assert rms(whole.predict(X) - peak(X, width=1)) < 1.2
    for joined in (first.update(rows[400:]), bf.merge(first, second)):
        assert joined.predict(X) == pytest.approx(whole.predict(X), abs=0.01)


def test_jumps_are_followed(rng):
    truth = 10.0 * (X > 30) - 6.0 * (X > 33) + 8.0 * (X > 71)
    assert rms(bf.fit(bf.Spline(), X, truth + rng.normal(size=len(X))).predict(X) - truth) < 0.25


@pytest.mark.parametrize("curve", [np.sqrt, lambda x: 1.0 * (x > 40)])
def test_an_exact_table_keeps_its_intervals(curve):
    x = X[::10]
    assert np.isfinite(bf.fit(bf.Spline(), x, curve(x)).predictive(x).interval(0.95)).all()


@pytest.mark.parametrize("cycles", [100, 200])  # solved as a dense problem, and as a band
def test_a_cycle_that_the_noise_outweighs_is_followed_and_saved(rng, cycles, tmp_path):
    x = rng.uniform(size=4000)
    truth = np.sin(2 * np.pi * cycles * x) + 2 * np.sin(5 * x)
    fit = bf.fit(bf.Spline(), x, truth + rng.normal(size=len(x)))
    lower, upper = fit.predictive(x).mean_interval(0.95)
    assert rms(fit.predict(x) - truth) < 0.1
    assert np.mean((lower < truth) & (truth < upper)) > 0.85
    fit.save(tmp_path / "model.json")
    later = bf.load(tmp_path / "model.json").update(x, truth + rng.normal(size=len(x)))
    assert rms(later.predict(x) - truth) < 0.08


def test_a_cycle_of_too_few_rows_is_reported(rng):
    y = np.sin(2 * np.arange(len(X))) + rng.normal(size=len(X))
    with pytest.warns(bf.BasisfitWarning, match="too-fast.*fourier"):
        bf.fit(bf.Spline(), X, y)


@pytest.mark.parametrize("seed", [0, 4, 7])
def test_correlated_noise_is_no_detail(seed):
    x, noise = np.linspace(0, 1, 300), np.random.default_rng(seed).normal(0, 0.3, 500)
    fit = bf.fit(bf.Spline(), x, np.sin(6 * x) + lfilter([1], [1, -0.7], noise)[200:])
    assert [finding.remedy for finding in fit.check()] == [{"noise": "ar1"}]
    assert len(fit.names) < 2 * len(x) / 3


def test_many_jumps_in_faint_noise_are_followed(rng, either_path):
    x = np.arange(1, 513) / 512
    places = np.array([0.1, 0.13, 0.15, 0.23, 0.25, 0.4, 0.44, 0.65, 0.76, 0.78, 0.81])
    truth = (2 + 2 * np.sign(x[:, None] - places)) @ [4, -5, 3, -4, 5, -4, 2, 4, -3, 2, -4]
    fit = bf.fit(bf.Spline(), x, truth + rng.normal(0, 0.1, len(x)))
    assert rms(fit.predict(x) - truth) < 0.05


@pytest.mark.parametrize(("batches", "each"), [(60, 10), (20, 5), (200, 2)])
def test_batches_count_as_their_means(rng, batches, each):
    x = rng.uniform(size=batches)
    y = (x**2 + rng.normal(0, 0.3, batches))[:, None] + rng.normal(0, 0.1, (batches, each))
    fit = bf.fit(bf.Spline(), x.repeat(each), y.ravel())
    ours, means = fit.predictive(x), bf.fit(bf.Spline(), x, y.mean(1)).predictive(x)
    assert [note.code for note in fit.notes] == ["batches"]
    assert fit.noise["within_sd"] == pytest.approx(y.var(1, ddof=1).mean() ** 0.5, rel=0.01)
    assert ours.mean == pytest.approx(means.mean, abs=0.02)
    assert ours.mean_sd == pytest.approx(means.mean_sd, rel=0.1)


def test_batches_that_cannot_be_allowed_for_are_warned_of(rng):
    x = rng.uniform(size=60).repeat(10)
    y = rng.normal(0, 0.3, 60).repeat(10) + rng.normal(0, 0.1, 600)
    with pytest.warns(bf.BasisfitWarning, match="batches-ignored.*mean of each batch"):
        bf.fit(bf.Spline(), x, y, penalty=bf.Smooth("loo"))


@pytest.mark.parametrize("x", [2.0 ** np.arange(12), np.linspace(0, 200, 40)])
def test_replicates_of_a_steep_curve_are_no_batches(rng, x):
    x = x.repeat(6)
    fit = bf.fit(bf.Spline(), x, x / (x + 20) + rng.normal(0, 0.01, len(x)))
    assert fit.notes == ()
    assert rms(fit.predict(x) - x / (x + 20)) < 0.006


def test_the_mixes_of_concrete_are_not_followed_one_by_one(public_data):
    rows = pl.read_csv(public_data / "tables/concrete.csv", infer_schema_length=None)
    fit = bf.fit("strength ~ spline(cement) + spline(water) + spline(age)", rows)
    assert fit.term_edf["spline(cement)"] < 9
    assert fit.noise["column"] == "cement"
