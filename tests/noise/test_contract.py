"""What every model of the noise must do."""

import json
import pickle

import numpy as np
import pytest

import basisfit as bf
from basisfit.rows import sample

FORMULA = "y ~ spline(x, size=10)"
KINDS = ["varying", "student", "ar1", "mixture(2)"]
KINDS += ["varying + ar1", "student + varying", "student + ar1"]
NEW = {"x": np.linspace(0.02, 0.98, 9)}


def draw(kind, n=300, seed=0):
    """Rows whose noise is of this kind."""
    rng = np.random.default_rng(seed)
    x, e = np.linspace(0, 1, n), rng.standard_normal(n)
    tails, branches = rng.standard_t(3, n), rng.choice([-5, 5], n)
    e = tails if "student" in kind else e + branches * ("mixture" in kind)
    if "ar1" in kind:
        for i in range(1, n):
            e[i] = 0.6 * e[i - 1] + 0.8 * e[i]
    return {"x": x, "y": np.sin(2 * np.pi * x) + 0.1 * e * (0.3 + 2 * x) ** ("varying" in kind)}


@pytest.fixture(scope="module", params=KINDS)
def case(request):
    data = draw(request.param)
    return request.param, data, bf.fit(FORMULA, data, noise=request.param)


def bounds(fit, new=NEW):
    p = fit.predictive(new)
    return np.array([*p.interval(0.9), *p.mean_interval(0.9)])


def test_saving_and_pickling_change_nothing(case, tmp_path):
    _, _, fit = case
    fit.save(tmp_path / "model.json")
    for copy in (bf.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        np.testing.assert_allclose(bounds(copy), bounds(fit), rtol=1e-12)
        assert (copy.noise, copy.aic, copy.r2) == (fit.noise, fit.aic, fit.r2)
    assert json.loads(json.dumps(fit.noise, allow_nan=False)) == fit.noise


def test_units_change_nothing_else(case):
    kind, data, fit = case
    other = bf.fit(FORMULA, {"x": 1e6 * data["x"], "y": 1e-6 * (data["y"] + 1e3)}, noise=kind)
    back = bounds(other, {"x": 1e6 * NEW["x"]}) * 1e6 - 1e3
    np.testing.assert_allclose(back, bounds(fit), atol=2e-3)
    assert other.log_likelihood - fit.log_likelihood == pytest.approx(300 * np.log(1e6), abs=0.1)


def test_row_order_changes_nothing(case):
    kind, data, fit = case
    order = np.random.default_rng(1).permutation(300)
    other = bf.fit(FORMULA, {name: column[order] for name, column in data.items()}, noise=kind)
    np.testing.assert_allclose(bounds(other), bounds(fit), atol=2e-3)


def test_weights_are_relative_precisions(case):
    kind, data, fit = case
    other = bf.fit(FORMULA, data, noise=kind, weights=np.full(300, 400.0))
    np.testing.assert_allclose(bounds(other)[2:], bounds(fit)[2:], atol=2e-3)
    assert other.sigma == pytest.approx(20 * fit.sigma, rel=2e-3)
    assert other.log_likelihood == pytest.approx(fit.log_likelihood, abs=0.1)


@pytest.mark.parametrize("kind", ["varying", "student", "mixture(2)"])
def test_counts_are_repeats(kind):
    data, counts = draw(kind, 150), 1 + np.arange(150) % 3
    repeated = {name: np.repeat(column, counts) for name, column in data.items()}
    first = bf.fit(FORMULA, data, noise=kind, counts=counts, penalty=None)
    second = bf.fit(FORMULA, repeated, noise=kind, penalty=None)
    np.testing.assert_allclose(bounds(first), bounds(second), atol=2e-3)


def test_passes_over_a_file_agree_with_rows_at_hand(case, tmp_path, monkeypatch):
    kind, data, fit = case
    monkeypatch.setattr(sample, "_capacity", lambda rows: 200)
    monkeypatch.setattr("basisfit.noise.ar1.series._MOST_SORTED_CELLS", 0)
    monkeypatch.setattr("basisfit.rows.files.text.HELD_BYTES", 0)
    for part, rows in enumerate(np.array_split(np.column_stack([*data.values()]), 3)):
        np.savetxt(tmp_path / f"{part}.csv", rows, delimiter=",", header="x,y", comments="")
    other = bf.fit(FORMULA, str(tmp_path / "*.csv"), noise=kind)
    np.testing.assert_allclose(other.predict(NEW), fit.predict(NEW), atol=0.01)
    assert other.log_likelihood == pytest.approx(fit.log_likelihood, abs=2)


def test_quantiles_density_and_draws_are_of_one_distribution(case):
    p = case[2].predictive({"x": [0.3]})
    t = np.linspace(p.quantile(0.1)[0], p.quantile(0.8)[0], 4001)
    assert np.trapezoid(np.exp(p.logpdf(t)), t) == pytest.approx(0.7, abs=1e-5)
    assert (p.sample(20_000, seed=0) < t[-1]).mean() == pytest.approx(0.8, abs=0.01)


def test_a_missing_input_gives_nan_in_its_row_alone(case):
    p = case[2].predictive({"x": [0.3, np.nan]})
    for values in (p.mean, p.sd, p.quantile(0.9), p.logpdf(0.5), p.sample(1, seed=0)[0]):
        assert np.isnan(values).tolist() == [False, True]


def test_standardised_residuals_are_white_and_normal(case):
    fit = case[2]
    z = fit._state.standardised(fit._sample)[:, 0]
    assert np.quantile(z, [0.1, 0.5, 0.9]) == pytest.approx([-1.28, 0, 1.28], abs=0.25)
    assert abs(np.corrcoef(z[1:], z[:-1])[0, 1]) < 0.15
    assert z[:150].std() == pytest.approx(z[150:].std(), rel=0.25)


def test_the_right_noise_has_the_better_aic_and_a_true_r2(case):
    _, data, fit = case
    assert fit.aic < bf.fit(FORMULA, data).aic - 10
    assert fit.r2 == pytest.approx(
        1 - np.mean((data["y"] - fit.predict(data)) ** 2) / data["y"].var()
    )
    assert fit.notes == ()


def test_merging_is_refused(case):
    with pytest.raises(bf.BasisfitError, match="cannot be updated or merged"):
        bf.merge(case[2], case[2])


@pytest.mark.parametrize("kind", KINDS)
def test_what_cannot_be_fitted_is_refused(kind):
    data = draw(kind, 40)
    data["z"] = 1 + 2 * data["x"]
    for message, formula, rows, penalty in [
        ("only once", "y ~ x", iter([data]), None),
        ("one output", "y + z ~ x", data, None),
        ("uncertainty", "y ~ x", data, bf.Lasso(1)),
        ("no noise", "z ~ x", data, None),
        ("degrees of freedom", "y ~ x", {"x": [1, 2, 3], "y": [1, 3, 2]}, None),
    ]:
        with pytest.raises(bf.BasisfitError, match=message):
            bf.fit(formula, rows, noise=kind, penalty=penalty)


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        ("laplace", "noise must be"),
        (None, "noise must be"),
        ("student(3)", "no option"),
        ("ar1 + ar1", "once each"),
        ("mixture + ar1", "not possible"),
        ("student +", "noise must be"),
        ("mixture(0)", "from 1 to"),
        ("ar1(when)", "'when' to be a numeric or date input"),
        ("varying(spline(z))", "'z', which is not an input"),
        ("varying(cat(x))", "as a category"),
        ("varying(y ~ x)", "terms alone"),
    ],
)
def test_a_bad_option_is_named(noise, message):
    with pytest.raises(bf.BasisfitError, match=message):
        bf.fit("y ~ x", draw("ar1", 40), noise=noise)


@pytest.mark.parametrize("kind", ["varying", "student", "mixture(2)"])
def test_running_out_of_rounds_is_a_note(kind, monkeypatch):
    monkeypatch.setattr("basisfit.noise.reweighting._SAMPLE_ROUNDS", 1)
    monkeypatch.setattr("basisfit.noise.mixture.search._MOST_ROUNDS", 1)
    with pytest.warns(bf.BasisfitWarning, match="not-converged"):
        bf.fit(FORMULA, draw(kind, 100), noise=kind)
