"""Stated uncertainties, against closed forms and published values."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import basisfit as bf

RNG = np.random.default_rng(0)
X, U = np.linspace(1, 5, 40), RNG.uniform(0.05, 0.3, 40)
ROWS = {"x": X, "y": 2 + X + U * RNG.standard_normal(40), "u": U}


def part(rows):
    return {name: column[rows] for name, column in ROWS.items()}


@pytest.mark.parametrize(
    "sigma", ["u", U, 0.2, {"y": "u"}], ids=["column", "array", "number", "dict"]
)
def test_errors_are_absolute_and_intervals_normal(sigma, tmp_path):
    u = np.full(40, sigma) if isinstance(sigma, float) else U
    line, covariance = np.polyfit(X, ROWS["y"], 1, w=1 / u, cov="unscaled")
    bf.fit("y ~ x", ROWS, sigma=sigma).save(tmp_path / "model.json")
    fit, z = bf.load(tmp_path / "model.json"), (ROWS["y"] - np.polyval(line, X)) / u
    assert_allclose(fit.coef, line[::-1])
    assert_allclose(fit.covariance, covariance[::-1, ::-1])
    assert_allclose([fit.chi2, fit.chi2_p], [z @ z, stats.chi2.sf(z @ z, 38)])
    assert_allclose(fit.log_likelihood, (stats.norm.logpdf(z) - np.log(u)).sum())
    assert_allclose(fit.sigma, stats.gmean(u))
    found = fit.predictive({"x": [3]})
    law = stats.norm(np.polyval(line, 3), np.sqrt(fit.sigma**2 + [3, 1] @ covariance @ [3, 1]))
    assert_allclose(np.ravel(found.interval(0.9)), law.interval(0.9))
    assert_allclose(found.logpdf(5.2), law.logpdf(5.2))
    assert found.sample(4000, seed=0).std() == pytest.approx(law.std(), rel=0.05)
    assert fit.notes == ()


def test_published_values(public_data):
    answers = json.loads((public_data / "lab/answers.json").read_text())["known_sigma"]
    sigma = np.array(answers["weights"]) ** -0.5
    rows = np.genfromtxt(public_data / "lab/pearson-york.csv", delimiter=",", names=True)
    with pytest.warns(bf.BasisfitWarning, match="2.07 times as large"):
        fit = bf.fit(bf.Linear(), rows["x"], rows["y"], sigma=sigma)
    keys = ["intercept", "slope", "se_intercept", "se_slope", "chi2", "p"]
    assert_allclose([*fit.coef, *fit.stderr, fit.chi2, fit.chi2_p], [answers[k] for k in keys])


def test_uncertainties_that_are_too_large_are_noted():
    with pytest.warns(bf.BasisfitWarning, match="sigma is too large"):
        bf.fit("y ~ x", ROWS, sigma=3 * U)


def test_two_points_give_a_line_with_errors():
    fit = bf.fit(bf.Linear(), [0, 2], [1, 5], sigma=0.1)
    assert_allclose(fit.stderr, [0.1, 0.1 / np.sqrt(2)])
    assert np.isnan(fit.chi2_p)
    assert bf.fit("y ~ x", ROWS).chi2 is None


def test_sigma_is_in_the_units_of_the_measured_column():
    rows = {**ROWS, "y": np.exp(ROWS["y"]), "u": U * np.exp(ROWS["y"])}
    line, covariance = np.polyfit(X, ROWS["y"], 1, w=1 / U, cov="unscaled")
    fit = bf.fit("log(y) ~ .", rows, sigma="u")
    assert_allclose([fit.coef, fit.stderr], [line[::-1], np.sqrt(np.diag(covariance))[::-1]])


@pytest.mark.filterwarnings("ignore:.*chi-square")
def test_lambda_maximises_the_evidence_at_the_known_variance():
    def deviance(log_lam):
        covariance = np.diag(9 * U**2) + np.outer(X, X) / np.exp(log_lam)
        return -stats.multivariate_normal(np.zeros(40), covariance).logpdf(ROWS["y"] - 2)

    fit = bf.fit(
        "y ~ 0 + x", {**ROWS, "y": ROWS["y"] - 2}, sigma=3 * U, penalty=bf.Ridge("evidence")
    )
    best = np.exp(optimize.minimize_scalar(deviance, bounds=(-5, 5)).x)
    assert fit.lam["x"] == pytest.approx(best, rel=1e-3)


def test_update_and_merge_equal_one_fit():
    whole, first, second = (
        bf.fit("y ~ x", part(rows), sigma="u") for rows in (slice(40), slice(15), slice(15, 40))
    )
    apart = bf.fit("y ~ x", part(slice(15)), sigma=U[:15])
    rest = part(slice(15, 40))
    for fit in first.update(rest), bf.merge(first, second), apart.update(rest, sigma=U[15:]):
        assert_allclose(
            [*fit.stderr, fit.chi2, fit.sigma], [*whole.stderr, whole.chi2, whole.sigma]
        )
    plain = bf.fit("y ~ x", rest)
    for message, call in [
        ("need their own", lambda: apart.update(rest)),
        ("need their own", lambda: bf.merge(first, apart).update(rest)),
        ("not weights", lambda: first.update(rest, weights="u")),
        ("that was given sigma", lambda: plain.update(rest, sigma="u")),
        ("to all, or to none", lambda: bf.merge(first, plain)),
    ]:
        with pytest.raises(bf.BasisfitError, match=message):
            call()


@pytest.mark.parametrize("bad", [0, -1, np.inf])
def test_a_bad_uncertainty_names_its_row(bad):
    with pytest.raises(bf.BasisfitError, match="column 'u', row 8"):
        bf.fit("y ~ x", {**ROWS, "u": np.where(np.arange(40) == 7, bad, U)}, sigma="u")


def test_a_missing_uncertainty_is_a_missing_row():
    rows = {**ROWS, "u": np.r_[np.nan, U[1:]]}
    fit = bf.fit("y ~ x", rows, sigma="u")
    assert (fit.n, [note.code for note in fit.notes]) == (39, ["missing"])
    with pytest.raises(bf.BasisfitError, match=r"'u'.*missing"):
        bf.fit("y ~ x", rows, sigma="u", missing="error")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigma": 0}, "above 0"),
        ({"sigma": np.nan}, "above 0"),
        ({"sigma": True}, "above 0"),
        ({"sigma": 1e-200}, "0 or infinite"),
        ({"sigma": U[:5]}, "sigma"),
        ({"sigma": {"z": 1}}, "which column sigma of z"),
        ({"sigma": {"x": 1}}, "of the target too"),
        ({"sigma": "u", "weights": "u"}, "not both"),
        ({"sigma": "u", "noise": "student"}, "states the noise"),
    ],
)
def test_a_bad_request_is_named(options, message):
    with pytest.raises(bf.BasisfitError, match=message):
        bf.fit("y ~ x", ROWS, **options)


def test_the_plot_has_error_bars():
    drawn = bf.fit("y ~ x", ROWS, sigma="u").plot().collections
    (bars,) = (np.array(one.get_segments()) for one in drawn if hasattr(one, "get_segments"))
    assert_allclose(bars[:, :, 1], ROWS["y"][:, None] + np.outer(U, [-1, 1]))
    plt.close("all")
