"""Knots, centres, widths, periods and names in expressions, as parameters of a formula."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import basisfit as bf
from basisfit.formula.arithmetic import parse_expression

pytestmark = pytest.mark.filterwarnings("error::basisfit.BasisfitWarning")

X = np.sort(np.random.default_rng(3).uniform(0, 10, 90))


@pytest.mark.parametrize("options", [{"bounds": {"c": (-1, 1)}}, {"start": {"c": 0}}])
def test_the_breakpoint_of_stagnant_water(public_data, options):
    answer = json.loads((public_data / "lab" / "answers.json").read_text())["stagnant"]
    fit = bf.fit("y ~ spline(x, degree=1, knots=[c])", public_data / "lab/stagnant.csv", **options)
    expected = [answer[key] for key in ("breakpoint", "se_breakpoint", "rss")]
    assert_allclose([fit.parameters["c"], fit.stderr[-1], fit.rss], expected, 1e-7)
    slopes = fit.derivative([-1, 1])
    assert_allclose(slopes.sd, [answer["se_slope_left"], answer["se_slope_right"]], 1e-6)
    assert "another optimum, at c = 0.008478" in fit.notes[0].message


# An equation's derivatives are exact, and are tested against scipy and NIST.
@pytest.mark.parametrize(
    ("terms", "equation", "start"),
    [
        ("exp(-x/p)", "a + b*exp(-x/p)", {"p": 3}),
        ("offset(x^p)", "a + x^p", {"p": 0.5}),
        ("poly(log(x + p), 2)", "a + b*log(x + p) + 3*c*log(x + p)^2", {"p": 0.3}),
        ("spline(x, degree=2, knots=[p])", "a + b*x + c*x^2 + 2*d*max(x - p, 0)^2", {"p": 6}),
        ("sigmoid(x, centers=[p], width=q)", "a + b/(1 + exp((p - x)/q))", {"p": 4, "q": 0.6}),
        (
            "gaussian(x, centers=[p, p + 2], width=q)",
            "a + b*exp(-((x - p)/q)^2/2) + c*exp(-((x - p - 2)/q)^2/2)",
            {"p": 4, "q": 0.6},
        ),
        ("fourier(x, period=1/p, harmonics=1)", "a + b*cos(2*pi*p*x) + c*sin(2*pi*p*x)", {"p": 2}),
    ],
)
def test_a_formula_is_the_equation_that_it_stands_for(terms, equation, start, rng, tmp_path):
    tree = parse_expression(equation)
    y = tree.evaluate(dict.fromkeys("abcd", 1) | start | {"x": X}) + rng.normal(0, 0.03, len(X))
    rows, rough = {"x": X, "y": y}, {name: 1.01 * value for name, value in start.items()}
    bf.fit(f"y ~ {terms}", rows, start=rough).save(tmp_path / "fit.json")
    fit, same = bf.load(tmp_path / "fit.json"), bf.fit(f"y = {equation}", rows, start=rough)
    assert fit.parameters == pytest.approx({name: same.parameters[name] for name in start}, 1e-8)
    for ask in bf.Fit.predictive, bf.Fit.derivative, lambda fit, _: fit.integral(1, 8):
        found, expected = ask(fit, X), ask(same, X)
        assert_allclose([found.mean, found.sd], [expected.mean, expected.sd], 1e-6, 1e-7)
    exec(fit.export("python"), namespace := {})
    assert namespace["predict"](3.0) == pytest.approx(same.predict([3])[0])
    assert fit.r2 == pytest.approx(1 - same.rss / (len(y) * y.var()))


def test_a_knot_is_as_good_as_the_best_of_a_fine_grid(rng):
    y = np.abs(X - 6) + rng.normal(0, 1, len(X))
    fit = bf.fit("y ~ spline(x, degree=1, knots=[c])", {"x": X, "y": y}, bounds={"c": (1, 9)})
    designs = (np.column_stack([X**0, X, np.abs(X - c)]) for c in np.linspace(1, 9, 800))
    assert fit.rss <= min(np.linalg.lstsq(design, y)[1][0] for design in designs)


def test_a_period_shorter_than_the_mean_gap_whose_second_harmonic_is_stronger(rng):
    t = 2_450_000 + rng.uniform(0, 400, 80)
    y = 0.4 * np.sin(2 * np.pi * t / 0.57) + np.cos(4 * np.pi * t / 0.57) + rng.normal(0, 0.1, 80)
    fit = bf.fit("y ~ fourier(t, period='auto', harmonics=2)", {"t": t, "y": y})
    assert abs(fit.parameters["period"] - 0.57) < 3 * fit.stderr[-1] < 1e-4
    # A term's band holds its period's error, without which its phase here would be unknown.
    parts = fit.contributions({"t": t})
    assert list(parts) == ["Intercept", "fourier(t)"]
    assert (parts["fourier(t)"].sd < 0.06).all()


@pytest.mark.parametrize(("period", "overtone"), [(7, 0), (7, 2), (12, 0)])
def test_neither_a_multiple_nor_an_alias_is_taken_for_the_period(period, overtone, rng):
    days = np.arange(150)
    angles = 2 * np.pi * days / period
    y = np.sin(angles + 1) + overtone * np.cos(2 * angles) + rng.normal(0, 0.2, len(days))
    fit = bf.fit(bf.Fourier(period="auto"), np.datetime64("2024-01-01") + days, y)
    assert abs(fit.parameters["period"] - period) < 4 * fit.stderr[-1]


def test_each_automatic_period_is_its_own(rng):
    rows = {"u": X, "v": rng.uniform(0, 500, len(X))}
    y = np.sin(2 * np.pi * X / 3) + np.sin(2 * np.pi * rows["v"] / 40) + rng.normal(0, 0.05, len(X))
    fit = bf.fit(bf.Fourier(period="auto", harmonics=1), rows, y)
    assert fit.parameters == pytest.approx({"period": 3, "period_2": 40}, 0.01)


def test_a_peak_on_a_smoothed_baseline(rng):
    x = np.linspace(0, 100, 300)
    y = 3 * np.sin(x / 15) + np.exp(-((x - 62) ** 2) / (2 * 1.5**2)) + rng.normal(0, 0.05, len(x))
    formula = "y ~ gaussian(x, centers=[m], width=s) + spline(x)"
    fit = bf.fit(formula, {"x": x, "y": y}, start={"m": 60, "s": 3})
    places = [fit.names.index(name) for name in ("gaussian(x)[0]", "m", "s")]
    assert list(fit.lam) == ["spline(x)"]
    assert (np.abs(fit.coef[places] - [1, 62, 1.5]) < 3 * fit.stderr[places]).all()
    assert (fit.stderr[places] < 0.06).all()


def test_groups_share_a_time_constant(rng):
    second = np.arange(len(X)) % 2
    y = (2 + second) * np.exp(-X / 3) + rng.normal(0, 0.02, len(X))
    rows = {"x": X, "z": second, "g": np.array(["a", "b"])[second], "y": y}
    fit = bf.fit("y ~ exp(-x/tau) * g", rows, bounds={"tau": (0, None)})
    same = bf.fit("y = (a + b*z)*exp(-x/tau) + c + d*z", rows)
    assert_allclose([fit.coef[-1], fit.stderr[-1]], [same.coef[2], same.stderr[2]], 1e-7)
