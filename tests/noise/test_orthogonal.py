"""Uncertain inputs, against York's published line and a search over every true x."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

import basisfit as bf

SIGMA = {"y": "uy", "x": "ux"}


def measured(curve, weights, n=25):
    rng, x = np.random.default_rng(3), np.linspace(0.4, 4, n)
    ux, uy = rng.uniform(0.05, 0.15, (2, n))
    ux[0] = 0
    y = curve(x, *weights) + uy * rng.standard_normal(n)
    return {"x": x + ux * rng.standard_normal(n), "y": y, "ux": ux, "uy": uy}


def test_a_line_is_yorks(public_data):
    answers = json.loads((public_data / "lab/answers.json").read_text())["york"]
    fit = bf.fit("y ~ x", public_data / "lab/pearson-york.csv", sigma={"y": "sy", "x": "sx"})
    keys = ["intercept", "slope", "se_intercept", "se_slope", "chi2", "p"]
    found = [*fit.coef, *fit.stderr, fit.chi2, fit.chi2_p]
    assert_allclose(found, [answers[key] for key in keys], rtol=1e-9)


@pytest.mark.parametrize(
    ("formula", "curve", "weights"),
    [
        ("y ~ poly(x, 2)", lambda x, a, b, c: a + b * x + c * x**2, [1, 2, 0.7]),
        ("y ~ log(x) + offset(x^2)", lambda x, a, b: a + b * np.log(x) + x**2, [1, 2]),
        ("y = a*exp(-x/tau) + c", lambda x, a, tau, c: a * np.exp(-x / tau) + c, [9, 1.2, 1]),
    ],
)
def test_a_curve_minimises_the_orthogonal_distance(formula, curve, weights, tmp_path):
    rows, size = measured(curve, weights), len(weights)

    def distances(point):
        errors = rows["y"] - curve(rows["x"] + rows["ux"] * point[size:], *point[:size])
        return np.r_[errors / rows["uy"], point[size:]]

    best = least_squares(
        distances, np.r_[weights, np.zeros(25)], "cs", xtol=1e-15, ftol=None, gtol=None
    )
    bf.fit(formula, rows, sigma=SIGMA).save(tmp_path / "model.json")
    fit = bf.load(tmp_path / "model.json")
    assert_allclose(fit.coef, best.x[:size], rtol=1e-6)
    assert_allclose(fit.stderr**2, np.diag(np.linalg.inv(best.jac.T @ best.jac))[:size], rtol=1e-5)
    assert_allclose(fit.chi2, 2 * best.cost)
    assert fit.check(rows) == ()


def test_equal_uncertainties_give_the_principal_plane():
    rng = np.random.default_rng(1)
    a, b = rng.uniform(0, 9, (2, 50))
    points = np.column_stack([a, b, 2 * a - b]) + 0.3 * rng.standard_normal((50, 3))
    fit = bf.fit(
        "y ~ a + b", dict(zip("aby", points.T, strict=True)), sigma=dict.fromkeys("aby", 0.3)
    )
    normal = np.linalg.svd(points - points.mean(0))[2][-1]
    assert_allclose(fit.coef[1:], -normal[:2] / normal[2])


def test_it_draws_both_bars_and_refuses_to_be_updated():
    rows = measured(lambda x: x, [], n=4)
    fit = bf.fit("y ~ x", rows, sigma=SIGMA)
    _, across = (one for one in fit.plot().collections if hasattr(one, "get_segments"))
    assert_allclose(np.ptp(np.array(across.get_segments())[:, :, 0], axis=1), 2 * rows["ux"])
    plt.close("all")
    with pytest.raises(bf.BasisfitError, match="uncertain input in sigma cannot be updated"):
        fit.update(rows)
    with pytest.raises(bf.BasisfitError, match="'x' is in the target too"):
        bf.fit("y/x ~ x", rows, sigma=SIGMA)
