"""Results on public data, against values that were certified or computed elsewhere."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import basisfit as bf

pytestmark = pytest.mark.usefixtures("either_path")

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{number}" for number in range(1, 6)]
CO2 = "co2 ~ poly(date, 2) + fourier(date, period='1y', harmonics=3)"
MCYCLE = "accel ~ spline(times, size=20, knots='uniform', domain=(2.3448, 57.6552))"


def digits(found, certified):
    certified = np.array(certified, dtype=float)
    errors = np.abs(found - certified) / np.where(certified == 0, 1, np.abs(certified))
    return -np.log10(max(errors.max(), 1e-15))


def assert_shown(found, shown, decimals):
    assert_allclose(found, shown, rtol=0, atol=0.51 * 10.0**-decimals)


@pytest.mark.parametrize("name", NIST)
def test_nist_to_the_last_possible_digit(public_data, name):
    case = json.loads((public_data / "nist/certified.json").read_text())[name]
    columns, degree = case["columns"], case["degree"]
    terms = f"poly({columns[0]}, {degree})" if len(columns) == 1 else " + ".join(columns)
    formula = f"{case['target']} ~ {int(case['intercept'])} + {terms}"
    fit = bf.fit(formula, public_data / f"nist/{name}.csv")
    assert digits(fit.coef, case["coefficients"]) >= case["digits_possible"]["coefficients"] - 0.5
    assert digits(fit.stderr, case["standard_errors"]) >= 12.5
    assert digits(fit.sigma, case["residual_sd"]) >= 12.5
    assert digits(fit.r2, case["r_squared"]) >= 12.5
    assert fit.notes == ()


def test_bishops_polynomials(public_data):
    path = public_data / "prml_curvefitting.csv"
    assert_shown(bf.fit("t ~ poly(x, 1)", path).coef, [0.82, -1.27], 2)
    assert_shown(bf.fit("t ~ poly(x, 3)", path).coef, [0.31, 7.99, -25.43, 17.37], 2)
    with pytest.warns(bf.BasisfitWarning, match="noise cannot be estimated"):
        ninth = bf.fit("t ~ poly(x, 9)", path)
    table = [0.35, 232.37, -5321.79, 48568.00, -231637.92, 640038.66, -1061794.80, 1042394.73]
    assert_allclose(ninth.coef, [*table, -557680.13, 125200.80], rtol=1e-5, atol=0.01)
    textbook = bf.Constant() + bf.Polynomial("x", degree=9)
    ridge = bf.fit(textbook, path, "t", intercept=False, penalty=bf.Ridge(1))
    assert_shown(ridge.coef, [0.46, -0.34, -0.37, -0.24, -0.12, -0.02, 0.05, 0.11, 0.16, 0.20], 2)
    assert len(bf.fit("t ~ poly(x, degree='auto')", path).coef) == 4


def test_prostate(public_data):
    rows = pd.read_csv(public_data / "prostate.csv")
    training, others = (rows[rows.train == flag].drop(columns="train") for flag in (1, 0))
    fit = bf.fit("lpsa ~ .", training)
    scores = [5.3663, 2.7508, -1.3959, 2.0558, 2.4693, -1.8669, -0.1467, 1.7378]
    assert_shown((fit.coef / fit.stderr)[1:], scores, 4)
    assert_shown(np.mean((fit.predict(others) - others.lpsa) ** 2), 0.521274, 6)


def test_co2(public_data):
    fit = bf.fit(CO2, public_data / "co2.csv")
    rows = pd.read_csv(public_data / "co2.csv", parse_dates=["date"]).dropna()
    assert fit.n == 2225
    assert_shown([fit.sigma, fit.beta], [0.795929, 1.584937], 6)
    assert_shown(fit.predict(rows)[[0, -1]], [316.06489, 372.24597], 5)
    early, later = bf.fit(CO2, rows[rows.date < "1997"]), rows[rows.date >= "1997"]
    error = np.sqrt(np.mean((early.predict(later) - later.co2) ** 2))
    assert_shown([early.n, early.sigma, error], [1964, 0.771621, 1.375604], 6)


@pytest.mark.parametrize(
    ("penalty", "lam", "edf", "sigma", "means"),
    [
        ("auto", 0.22126, 12.0345, 22.6405, [1.518, -114.238, 29.773, 3.976, -7.294]),
        (bf.Smooth("gcv"), 0.35430, 11.1644, 22.6794, [2.047, -112.458, 27.936, 4.275, -6.814]),
    ],
)
def test_mcycle_equals_mgcv(public_data, penalty, lam, edf, sigma, means):
    fit = bf.fit(MCYCLE, public_data / "mcycle.csv", penalty=penalty)
    predicted = fit.predictive([10, 20, 30, 40, 50])
    assert_shown(fit.lam["spline(times)"], lam, 5)
    assert_shown([fit.edf, fit.sigma], [edf, sigma], 4)
    assert_shown(predicted.mean, means, 3)
    if penalty == "auto":  # mgcv's band takes λ as known
        given = bf.fit(MCYCLE, public_data / "mcycle.csv", penalty=bf.Smooth(fit.lam))
        known = given.predictive([10, 20, 30, 40, 50]).mean_sd
        assert_shown(known, [6.859, 5.749, 6.673, 7.318, 10.217], 3)
        assert ((known < predicted.mean_sd) & (predicted.mean_sd < 1.1 * known)).all()


@pytest.fixture
def diabetes(public_data):
    table = np.loadtxt(public_data / "diabetes.csv", delimiter=",", skiprows=1)
    centred = table[:, :-1] - table[:, :-1].mean(0)
    return centred / np.linalg.norm(centred, axis=0), table[:, -1]


@pytest.mark.parametrize(
    ("penalty", "weights"),
    [
        (
            bf.Ridge(1),
            "29.4661 -83.1543 306.3527 201.6277 5.9096 "
            "-29.5155 -152.0403 117.3117 262.9443 111.8790",
        ),
        (bf.Lasso(200), "0 -54.5896 509.8091 222.5164 0 0 -154.6229 0 447.6816 0"),
        (
            bf.ElasticNet(201, mix=200 / 201),
            "0 -10.3504 283.0162 167.2391 0 0 -113.0290 85.4576 244.6182 82.9115",
        ),
        (bf.Lq(0.5, 500), "0 -212.1561 537.1560 318.7912 -118.2093 0 -233.9961 0 545.1674 0"),
    ],
)
def test_diabetes_weights(diabetes, penalty, weights):
    expected = np.array(weights.split(), dtype=float)
    found = bf.fit(bf.Linear(), *diabetes, penalty=penalty).coef[1:]
    assert_shown(found, expected, 4)
    assert ((found == 0) == (expected == 0)).all()


def test_the_lasso_path_passes_through_its_bends(diabetes):
    path = bf.fit(bf.Linear(), *diabetes, penalty=bf.Lasso(200)).path()
    for bend in (1898.8705, 1778.6276, 905.7914, 632.1468, 260.2591, 39.9623, 4.3645, 2.6209):
        assert np.abs(path.lam - bend).min() < 1e-4


def test_linnerud(public_data):
    path = public_data / "linnerud.csv"
    fit = bf.fit("weight + waist + pulse ~ chins + situps + jumps", path)
    assert_shown(fit.coef[:2], [[208.2335, 40.5979, 52.0436], [-0.4750, -0.1369, 0.0011]], 4)
    assert_shown(fit.coef[2:], [[-0.2177, -0.0403, 0.0420], [0.0931, 0.0280, -0.0295]], 4)
    upper = fit.noise_covariance[np.triu_indices(3)]
    assert_shown(upper, [423.9774, 37.1715, -39.4133, 4.4040, -3.4463, 45.6921], 4)
    threshold = fit.predictive(path).region(0.95).threshold
    assert_shown(threshold / (1 + fit.geometry(path).leverage), 11.464761, 6)


def test_diamonds_needs_no_tuning(public_data):
    formula = "log(price) ~ spline(carat) + spline(depth) + cut + color + clarity"
    rows = pd.read_csv(public_data / "diamonds.csv")
    fit = bf.fit(formula, rows)
    dummies = pd.get_dummies(rows[["cut", "color", "clarity"]]).to_numpy(float)
    cubic = np.column_stack([np.vander(np.log(rows.carat), 4), dummies])
    residuals = np.log(rows.price) - cubic @ np.linalg.lstsq(cubic, np.log(rows.price))[0]
    assert [note.code for note in fit.notes] == ["batches"]  # each weight has a price of its own
    assert fit.sigma < residuals.std()
