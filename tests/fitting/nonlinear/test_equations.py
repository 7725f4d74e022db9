"""Equations agree with certified values and with scipy, and are fits like any other."""

import json
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import least_squares

import basisfit as bf

pytestmark = pytest.mark.filterwarnings("error::basisfit.BasisfitWarning")

DECAY = "y = a*exp(-t/tau) + c"
T = np.linspace(0, 20, 80)


def decay(t, a, tau, c):
    return a * np.exp(-t / tau) + c


def jacobian(t, a, tau, c):
    return np.column_stack([np.exp(-t / tau), a * t / tau**2 * np.exp(-t / tau), np.ones_like(t)])


def reference(rows, whiten=lambda values: values, **options):
    """scipy's parameters and their covariance at unit noise."""
    t, y = rows["t"], rows["y"]
    found = least_squares(
        lambda p: whiten(decay(t, *p) - y),
        options.pop("start", [3, 4, 1]),
        lambda p: whiten(jacobian(t, *p).T).T,
        **dict.fromkeys(["xtol", "ftol", "gtol"], 1e-15),
        **options,
    )
    return found.x, np.linalg.inv(found.jac.T @ found.jac), 2 * found.cost / (len(t) - 3)


@pytest.fixture(scope="module")
def rows():
    return {"t": T, "y": decay(T, 3, 4, 1) + np.random.default_rng(0).normal(0, 0.05, len(T))}


@pytest.fixture(scope="module")
def fit(rows):
    return bf.fit(DECAY, rows)


@pytest.mark.parametrize("start", ["start1", "start2"])
def test_nist_has_eight_digits_from_both_starts(public_data, start):
    folder = public_data / "nist-nonlinear"
    for name, case in json.loads((folder / "certified.json").read_text()).items():
        given = {f"b{j}": value for j, value in enumerate(case[start], 1)}
        fit = bf.fit(f"{case['response']} = {case['model']}", folder / f"{name}.csv", start=given)
        # Like components may swap.
        own, theirs = np.argsort(fit.coef), np.argsort(case["certified"])
        assert_allclose(fit.coef[own], np.take(case["certified"], theirs), 1e-8, err_msg=name)
        digits = 1e-2 if name == "Lanczos1" else 1e-6  # whose residuals are at rounding
        assert_allclose(fit.stderr[own], np.take(case["stderr"], theirs), digits, err_msg=name)


def test_errors_and_bands_include_the_time_constant(rows, fit):
    values, unit, variance = reference(rows)
    assert (fit.formula, fit.names, fit.edf) == (DECAY, ("a", "tau", "c"), 3)
    assert fit.parameters == pytest.approx(dict(zip(fit.names, values, strict=True)), 1e-8)
    assert_allclose(fit.covariance, variance * unit, 1e-7)
    new = np.array([0.5, 7, 40])
    slopes = jacobian(new, *values)
    assert_allclose(fit.predict(new), decay(new, *values), 1e-9)
    assert_allclose(fit.predictive(new).mean_sd ** 2, np.diag(slopes @ unit @ slopes.T) * variance)
    assert_allclose(fit.coefficients()["estimate"], values, 1e-8)


def test_calculus_follows_the_delta_method(fit):
    a, tau, c = fit.coef
    fade = np.exp(-5 / tau)
    for found, value, slopes in [
        (fit.derivative([5]), -a / tau * fade, [-fade / tau, a * fade * (tau - 5) / tau**3, 0]),
        (
            fit.integral(0, 5),
            a * tau * (1 - fade) + 5 * c,
            [tau * (1 - fade), a * (1 - fade - 5 / tau * fade), 5],
        ),
    ]:
        assert_allclose(
            [found.mean[0], found.sd[0] ** 2], [value, slopes @ fit.covariance @ slopes]
        )
    assert_allclose(fit.calibrate([2.0])["x"], tau * np.log(a / (2 - c)))


def test_a_narrow_peak_cannot_hide_from_an_integral():
    x = np.r_[0, np.linspace(612.2, 612.4, 50), 1000]
    rows = {"x": x, "y": 2 * np.exp(-((x - 612.3) ** 2) / (2 * 0.01**2))}
    fit = bf.fit("y = a*exp(-(x - m)^2/(2*s^2))", rows, start={"m": 612.31, "s": 0.02})
    assert_allclose(fit.integral(0, 1000).mean, 2 * 0.01 * np.sqrt(2 * np.pi), 1e-8)


@pytest.mark.parametrize("text", [DECAY, "y = exp(k - t/tau) + c^2"])
def test_it_saves_exports_and_plots(rows, fit, text, tmp_path):
    found = bf.fit(text, rows, start={"tau": 3})
    assert_allclose([found.rss, found.r2], [fit.rss, 1 - fit.rss / (rows["y"].var() * len(T))])
    found.save(tmp_path / "fit.json")
    loaded, namespace = bf.load(tmp_path / "fit.json"), {}
    assert (loaded.parameters, repr(loaded)) == (found.parameters, repr(found))
    assert_allclose(loaded.predictive(T).sd, fit.predictive(T).sd, 1e-7)
    exec(loaded.export("python"), namespace)
    assert namespace["predict"](3.0) == pytest.approx(decay(3, *fit.coef))
    t, curve = found.plot().lines[0].get_xydata().T
    plt.close("all")
    assert_allclose(curve, decay(t, *fit.coef), 1e-8)
    assert found.check() == ()


def test_checks_see_a_missing_component(rows):
    (finding, *_) = bf.fit(DECAY, {"t": T, "y": rows["y"] + 2 * np.exp(-T / 0.4)}).check()
    assert "the model lacks something" in finding.message


def test_weights_and_known_uncertainties(rows):
    sigma = 0.03 + T / 400
    values, unit, variance = reference(rows, lambda values: values / sigma)
    for options, scale in ({"sigma": sigma}, 1), ({"weights": 7 / sigma**2}, variance):
        fit = bf.fit(DECAY, rows, **options)
        assert_allclose(fit.coef, values, 1e-8)
        assert_allclose(fit.covariance, scale * unit, 1e-6)


def test_correlated_noise_gives_generalised_least_squares(rng):
    t, noise = np.linspace(0, 20, 200), rng.normal(0, 0.05, 200)
    for i in range(1, 200):
        noise[i] = 0.7 * noise[i - 1] + np.sqrt(1 - 0.7**2) * noise[i]
    rows = {"t": t, "y": decay(t, 3, 4, 1) + noise}
    fit = bf.fit(DECAY, rows, noise="ar1")
    lags = np.abs(np.subtract.outer(range(200), range(200)))
    root = np.linalg.inv(np.linalg.cholesky(fit.noise["rho"] ** lags))
    values, unit, variance = reference(rows, lambda values: values @ root.T)
    assert np.abs((fit.coef - values) / fit.stderr).max() < 0.02
    assert_allclose(fit.stderr, np.sqrt(variance * np.diag(unit)), 0.01)


def test_student_noise_is_not_led_by_outliers(rows, fit):
    y = rows["y"] + 300 * (np.arange(len(T)) % 16 == 0)
    robust = bf.fit(DECAY, {"t": T, "y": y}, noise="student")
    assert np.abs((robust.coef - fit.coef) / fit.stderr).max() < 1.5


@pytest.mark.parametrize(("name", "low", "high"), [("tau", 1, 3.9), ("c", 1.03, 2)])
def test_a_bound_holds_and_warns(rows, name, low, high):
    ends = np.array([(low, high) if each == name else (0, 9) for each in ("a", "tau", "c")]).T
    with pytest.warns(bf.BasisfitWarning, match=f"'{name}' ended on its bound"):
        fit = bf.fit(DECAY, rows, bounds={name: (low, high)})
    assert_allclose(fit.coef, reference(rows, bounds=ends, start=ends.mean(0))[0], 1e-7)


def test_a_point_to_pass_through(rows):
    fit = bf.fit(DECAY, rows, through=[{"t": 2, "y": 2.83}])
    same = bf.fit("y = a*(exp(-t/tau) - exp(-2/tau)) + 2.83", rows)
    assert_allclose(fit.predict([2]), 2.83, 1e-12)
    assert_allclose([fit.coef[:2], fit.stderr[:2]], [same.coef, same.stderr], 1e-5)


def test_a_point_can_settle_the_only_parameter(rows):
    fit = bf.fit("y = 3*exp(-t/tau) + 1", rows, through=[{"t": 2, "y": 2.83}])
    assert_allclose(fit.coef, -2 / np.log(1.83 / 3), 1e-9)


def test_a_letter_that_is_also_the_column_of_sigma_is_pointed_out(rows):
    with pytest.warns(bf.BasisfitWarning, match="'s' in the equation is the data's column"):
        bf.fit("y = a*exp(-t/(80*s)) + c", {**rows, "s": np.full(len(T), 0.05)}, sigma="s")


@pytest.mark.parametrize("model", [DECAY, "y = a*sqrt(t) + b/(t + 1) + c*t", "y ~ 0 + exp(-t)"])
def test_an_export_has_no_constant_of_rounding(rows, model):
    source = bf.fit(model, rows).export("python")
    assert not re.search(r"e-1\d|\+ 0\.0$", source, re.MULTILINE)


def test_a_function_that_no_parameter_moves_keeps_its_calculus(rows):
    fit = bf.fit("y = a*log(t + 1) + b*t^2 + c", rows)
    a, b, c = np.linalg.lstsq(np.c_[np.log(T + 1), T**2, T**0], rows["y"], rcond=None)[0]
    assert_allclose(fit.derivative([3]).mean, a / 4 + 6 * b)
    assert_allclose(fit.integral(0, 1).mean, a * (2 * np.log(2) - 1) + b / 3 + c)
    assert_allclose(fit.calibrate([a * np.log(2) + b + c])["x"], 1)
    with pytest.raises(bf.BasisfitError, match="column 't', row 2"):
        fit.predict([1, -3])


def test_compare_tests_an_equation_against_its_special_case(rows, fit):
    sloped = bf.fit("y = a*exp(-t/tau) + c + d*t", rows)
    f = (fit.rss - sloped.rss) / sloped.sigma**2
    assert bf.compare(fit, sloped)["p"][1] == pytest.approx(stats.f.sf(f, 1, len(T) - 4))
    # With b = 0 the rate k means nothing, so F does not have that law.
    unseen = bf.fit(
        "y = a*exp(-t/tau) + c + b*sin(k*t)", rows, start={"tau": 4}, bounds={"k": (1, 1.3)}
    )
    assert np.isnan(bf.compare(fit, unseen)["p"][1])


def test_rows_past_the_sample_count_in_any_batches(rng):
    t = rng.uniform(0, 20, 40_000)
    rows = {"t": t, "y": decay(t, 3, 4, 1) + rng.normal(0, 0.5, len(t))}
    values, unit, variance = reference(rows)
    stream = ({name: v[i : i + 7000] for name, v in rows.items()} for i in range(0, len(t), 7000))
    for fit in bf.fit(DECAY, rows), bf.fit(DECAY, stream):
        assert np.abs((fit.coef - values) / fit.stderr).max() < 2e-4
        assert_allclose(fit.covariance, variance * unit, 1e-5)


def test_a_domain_is_kept_in_rows_that_the_sample_lacks(rng):
    x = np.r_[rng.uniform(1, 2, 20_000), 0.7, rng.uniform(1, 2, 20_000)]
    y = np.log(np.maximum(x - 0.9, 0.01)) + rng.normal(0, 0.01, len(x))
    assert bf.fit("y = a*log(x - c) + b", {"x": x, "y": y}).parameters["c"] < 0.7


def test_an_equation_that_is_linear_is_an_ordinary_fit(rows):
    first, second = ({name: v[k::2] for name, v in rows.items()} for k in (0, 1))
    fit = bf.fit("y = a + b*t + c*t^2", first, start={"a": 100}).update(second)
    assert_allclose(fit.coef, np.polyfit(T, rows["y"], 2)[::-1])


def test_each_level_has_its_own_parameters(rows):
    both = {"t": np.r_[T, 2 * T], "y": np.tile(rows["y"], 2), "g": np.repeat(["p", "q"], len(T))}
    fits, values = bf.fit(DECAY, both, by="g"), reference(rows)[0]
    assert_allclose([fits["p"].coef, fits["q"].coef], [values, values * [1, 2, 1]], 1e-8)


def test_an_input_may_be_an_index_or_lie_in_partitions(rows, fit):
    frame = pd.DataFrame(rows)
    partitioned = pytest.importorskip("dask.dataframe").from_pandas(frame, 3)
    for data in frame.set_index("t"), partitioned:
        assert_allclose(bf.fit(DECAY, data).coef, fit.coef, 1e-9)


def test_update_and_merge_refuse(rows, fit):
    for attempt in lambda: fit.update(rows), lambda: bf.merge(fit, fit):
        with pytest.raises(bf.BasisfitError, match="functions depend on 'tau'"):
            attempt()
