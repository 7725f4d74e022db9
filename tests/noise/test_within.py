"""Correlation within groups, against nlme and dense generalised least squares."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import basisfit as bf


def panel(groups, length=6, seed=0):
    """Uneven times, with the groups interleaved."""
    rng = np.random.default_rng(seed)
    t, e = rng.uniform(0.3, 2, (length, groups)).cumsum(0), rng.standard_normal((length, groups))
    for i in range(1, length):
        phi = 0.6 ** (t[i] - t[i - 1])
        e[i] = phi * e[i - 1] + np.sqrt(1 - phi**2) * e[i]
    x, g = rng.standard_normal(t.shape), np.tile(np.arange(groups), length)
    y = 1 + x + e + rng.standard_normal(groups)
    return {"g": g, "t": t.ravel(), "x": x.ravel(), "y": y.ravel()}


def dense_reml(rows, times, random):
    """ρ for a unit of time, σ, and the fixed weights with their errors."""
    groups = rows["g"].max() + 1
    t, x, y = (values.reshape(-1, groups).T for values in (times, rows["x"], rows["y"]))
    both, freedom = np.stack([np.ones_like(x), x, y], axis=-1), x.size - 2

    def solved(point):
        covariance = point[0] ** np.abs(t[:, None] - t[:, :, None]) + random * point[1]
        products = (both.swapaxes(1, 2) @ np.linalg.solve(covariance, both)).sum(0)
        inverse = np.linalg.inv(products[:2, :2])
        coef = inverse @ products[:2, 2]
        variance = (products[2, 2] - coef @ products[:2, 2]) / freedom
        volumes = np.linalg.slogdet(covariance)[1].sum() - np.linalg.slogdet(inverse)[1]
        found = [point[0], variance**0.5, *coef, *np.sqrt(variance * np.diag(inverse))]
        return freedom * np.log(variance) + volumes, found

    options = {"method": "Nelder-Mead", "bounds": [(0.01, 0.99), (0, 9)], "tol": 1e-8}
    return solved(optimize.minimize(lambda point: solved(point)[0], [0.5, 1], **options).x)[1]


def found(fit):
    return [fit.noise["rho"] ** (1 / fit.noise["step"]), fit.sigma, *fit.coef[:2], *fit.stderr[:2]]


def test_sitka_agrees_with_nlme(public_data):
    answer = json.loads((public_data / "groups/answers.json").read_text())["sitka"]["ar1"]
    fit = bf.fit("size ~ Time + treat", public_data / "groups/sitka.csv", noise="ar1(within=tree)")
    assert_allclose(fit.coef, list(answer["coef"].values()), rtol=1e-5)
    assert_allclose(fit.stderr, list(answer["se"].values()), rtol=1e-5)
    assert_allclose([fit.noise["rho"], fit.sigma], [answer["rho"], answer["sigma"]], rtol=1e-5)


@pytest.mark.parametrize("time", ["", "t, "])
@pytest.mark.parametrize(("groups", "random"), [(30, False), (30, True), (300, True)])
def test_uneven_times_and_random_effects_agree_with_dense_reml(time, groups, random):
    rows = panel(groups)
    fit = bf.fit("y ~ x" + " + random(g)" * random, rows, noise=f"ar1({time}within=g)")
    times = rows["t"] if time else np.arange(6 * groups) // groups
    assert_allclose(found(fit), dense_reml(rows, times, random), rtol=1e-4)
    assert hasattr(fit._state.summary, "band") == (groups == 300)


@pytest.mark.parametrize(
    "noise", ["ar1(t, within=g)", "ar1(within=g)", "student + ar1(t, within=g)"]
)
def test_groups_carry_on_from_one_file_to_the_next(noise, tmp_path, monkeypatch):
    rows = panel(30)
    whole = bf.fit("y ~ x", rows, noise=noise)
    monkeypatch.setattr("basisfit.noise.ar1.series._MOST_SORTED_CELLS", 0)
    monkeypatch.setattr("basisfit.rows.files.text.HELD_BYTES", 0)
    for part, lines in enumerate(np.array_split(np.column_stack([*rows.values()]), 4)):
        np.savetxt(
            tmp_path / f"{part}.csv", lines, "g%d,%.17g,%.17g,%.17g", header="g,t,x,y", comments=""
        )
    bf.fit("y ~ x", tmp_path / "*.csv", noise=noise).save(tmp_path / "model.json")
    fit = bf.load(tmp_path / "model.json")
    assert_allclose(found(fit), found(whole), rtol=5e-3 if "student" in noise else 1e-5)
    assert_allclose(fit.predict({"x": [1]}), fit.coef.sum())
    assert fit.noise["within"] == "g"


def test_residuals_are_whitened_within_each_group():
    fit = bf.fit("y ~ x", panel(200), noise="ar1(within=g)")
    z = fit._state.standardised(fit._sample).reshape(6, 200)
    assert abs(np.mean(z[1:] * z[:-1])) < 0.15
    assert z.std() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"g": np.zeros(60)}, "has one value"),
        ({"g": ["a"] * 60}, "has one value"),
        ({"g": np.arange(60)}, "each row has its own 'g'"),
        ({"t": np.arange(60) // 20}, "'t' repeat within 'g'"),
        ({"t": ["early", "late"] * 30}, "as numbers or dates"),
    ],
)
def test_groups_that_are_no_series_are_refused(change, message):
    with pytest.raises(bf.BasisfitError, match=message):
        bf.fit("y ~ x", panel(10) | change, noise="ar1(t, within=g)")


@pytest.mark.parametrize(
    ("theirs", "ours"), [("form = ~ 1 | g", "within=g"), ("t|g", "t, within=g"), ("g", "within=g")]
)
def test_the_spelling_of_nlme_is_given_ours(theirs, ours):
    with pytest.raises(bf.BasisfitError, match=rf"'ar1\({ours}\)'"):
        bf.fit("y ~ x", panel(10), noise=f"ar1({theirs})")
