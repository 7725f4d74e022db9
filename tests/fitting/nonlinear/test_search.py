"""The search finds the best optimum without a start, and is honest where it cannot."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

import basisfit as bf
from basisfit.formula.arithmetic import parse_expression
from basisfit.formula.equation import Equation

pytestmark = pytest.mark.filterwarnings("error::basisfit.BasisfitWarning")

X = np.r_[0, np.sort(np.random.default_rng(1).uniform(0, 1, 119))]
DECAY = {"time": X, "y": 3 * np.exp(-5 * X) + np.random.default_rng(2).normal(0, 0.02, len(X))}


# Each true value comes with the power of x's unit that it has.
@pytest.mark.parametrize("unit", [1e-9, 1e7])
@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("exp(-k*x)", {"k": (4, -1)}),
        ("a*exp(-x/u) + b*exp(-x/v)", {"a": (1, 0), "u": (0.03, 1), "b": (2, 0), "v": (0.4, 1)}),
        ("a*exp(-(x - m)^2/(2*s^2))", {"a": (1, 0), "m": (0.83, 1), "s": (0.02, 1)}),
        ("a/(1 + (x/m)^h)", {"a": (1, 0), "m": (0.1, 1), "h": (0.7, 0)}),
        ("a/(1 + exp(b - k*x))", {"a": (1, 0), "b": (9, 0), "k": (30, -1)}),
        ("a*sin(w*x + p)", {"a": (1, 0), "w": (700, -1), "p": (-2, 0)}),
        ("a*exp(-E/(1.38e-23*x))", {"a": (5, 0), "E": (1e-23, 1)}),
    ],
)
def test_no_start_is_as_good_as_starting_at_the_truth(text, truth, unit, rng):
    tree, values = parse_expression(text), [value * unit**power for value, power in truth.values()]

    def curve(x, *multiples):
        return tree.evaluate(
            {"x": x, **dict(zip(truth, np.multiply(multiples, values), strict=True))}
        )

    y = curve(X * unit, *np.ones(len(values))) + rng.normal(0, 0.03, len(X))
    best = curve_fit(curve, X * unit, y, np.ones(len(values)), xtol=1e-14, ftol=1e-14)[0]
    assert_allclose(bf.fit(f"y = {text}", {"x": X * unit, "y": y}).coef, best * values, 1e-5)


@pytest.mark.parametrize("start", [-5000, 1e6, 0])
def test_a_start_that_overflows_or_leads_nowhere_is_set_aside(start):
    best = curve_fit(lambda x, a, k: a * np.exp(-k * x), X, DECAY["y"], [3, 5])[0]
    assert_allclose(bf.fit("y = a*exp(-k*time)", DECAY, start={"k": start}).coef, best, 1e-6)


def test_a_peak_too_faint_for_the_sample_is_found_in_the_whole(rng):
    x = rng.uniform(0, 1, 300_000)
    y = 0.12 * np.exp(-(((x - 0.6) / 0.01) ** 2)) + rng.normal(0, 1, len(x))
    fit = bf.fit("y = a*exp(-((x - m)/0.01)^2)", {"x": x, "y": y})
    assert (np.abs(fit.coef - [0.12, 0.6]) < 4 * fit.stderr).all()


def two_peaks(second):
    x = np.linspace(0, 1, 101)
    y = np.exp(-((x - 0.3) ** 2) / 0.002) + second * np.exp(-((x - 0.7) ** 2) / 0.002)
    return "y = a*exp(-(x - m)^2/0.002)", {"x": x, "y": y}


def test_a_start_picks_its_peak_and_a_better_one_is_named():
    with pytest.warns(bf.BasisfitWarning, match="clearly better at m = 0.7"):
        fit = bf.fit(*two_peaks(2), start={"m": 0.32})
    assert fit.parameters == pytest.approx({"a": 1, "m": 0.3})


def test_an_optimum_that_is_nearly_as_good_is_named():
    with pytest.warns(bf.BasisfitWarning, match="another optimum, at m = 0.3"):
        assert bf.fit(*two_peaks(1.005)).parameters["m"] == pytest.approx(0.7)


def test_a_bound_on_a_weight_steers_the_scan():
    fit = bf.fit(*two_peaks(-2), bounds={"a": (0, None)})
    assert fit.parameters == pytest.approx({"a": 1, "m": 0.3})


@pytest.mark.parametrize("text", ["a*b*exp(-time/tau)", "a*exp(b - time/tau)"])
@pytest.mark.parametrize("repeats", [1, 150])
def test_parameters_that_cannot_be_separated_have_no_error(text, repeats, rng):
    rows = {name: np.tile(values, repeats) for name, values in DECAY.items()}
    rows["y"] += rng.normal(0, 0.1, len(rows["y"]))
    with pytest.warns(bf.BasisfitWarning, match="cannot tell 'a', 'b' apart"):
        fit = bf.fit(f"y = {text}", rows)
    plain = bf.fit("y = a*exp(-time/tau)", rows)
    assert np.isnan(fit.stderr[:2]).all()
    assert_allclose([fit.coef[2], fit.stderr[2]], [plain.coef[1], plain.stderr[1]], 1e-5)
    assert_allclose(fit.predict(X), plain.predict(X), 1e-5)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X, 0 * X + 2, "do not determine .*'tau'"),
        (X, X, "cannot tell .*'tau'|without reaching a minimum"),
        (X + 2000, DECAY["y"], r"without reaching a minimum.*\(t - 2020\)"),
    ],
    ids=["flat", "straight", "a weight past floating point"],
)
def test_no_minimum_gives_a_warning(x, y, message):
    with pytest.warns(bf.BasisfitWarning) as caught:
        fit = bf.fit("y = a*exp(-x/tau) + c", {"x": x, "y": y})
    assert np.isfinite(fit.predict(x)).all()
    with pytest.raises(bf.BasisfitWarning, match=message):
        raise caught[0].message


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("y = a*exp(-tme/tau)", {}, "no column 'tme'; did you mean 'time'"),
        ("y = a*exp(-time/tau) + b*Time", {}, "did you mean 'time'"),
        ("y = a*exp(-t/tau)", {}, "no input; the data's columns are 'time', 'y'"),
        ("y = a*y + time", {}, "both a target and an input"),
        ("y = a*spline(time)", {}, r"spline\(\.\.\.\)"),
        ("y = exp(-time/u)*sin(w*time + p)", {}, r"start=\{'u': \.\.\., 'w': \.\.\., 'p'"),
        ("y = a*log(time - 1)^b", {}, "column 'time', row 1: .*needs values above 0"),
        ("y = a*log(time - 1) + b", {}, "column 'time', row 1: .*needs values above 0"),
        ("y = a*sqrt(time - 1) + exp(-time/b)", {}, "column 'time', row 1: .*needs values of 0"),
        ("y ~ a*exp(-time/tau)", {}, "no column 'a'.*write an equation with ="),
        ("log(y - c) = a - time/tau", {}, "no column 'c'.*move it to the right side"),
        (lambda time, a: a * time, {}, "write its curve as an equation"),
        ("y = a^time", {"bounds": {"b": (0, 1)}}, "no parameter 'b'; its parameters are 'a'"),
        ("y = a*e^(-time/4)", {}, r"write exp\(x\) for e\^x"),
        ("y = a^time", {"start": {"b": 1}}, "'b', which is not a parameter.*are 'a'"),
        ("y ~ time", {"start": {"b": 1}}, "'b', which is not a parameter"),
        ("y = a^time", {"start": {"time": 1}}, "'time' is a column"),
        ("y = a^time", {"start": [1]}, "start goes by name"),
        ("y = a^time", {"start": {"a": np.nan}}, "'a' takes a number"),
        ("y = a^time", {"start": {"a": 3}, "bounds": {"a": (0, 1)}}, "within its bounds"),
        ("y = a^time", {"bounds": {"a": (1, 0)}}, "give low first"),
        ("y = a^time", {"noise": "mixture"}, "cannot take noise='mixture'"),
        ("y = a^time", {"penalty": bf.Ridge(1)}, "cannot take Ridge"),
        ("y ~ exp(-time/tau)", {}, "no column 'tau'.*start"),
        ("y ~ spline(time, knots=[c])", {}, "'c'.*start"),
    ],
)
def test_mistakes_name_their_cause(model, options, message):
    with pytest.raises(bf.BasisfitError, match=message):
        bf.fit(model, DECAY, **options)


@pytest.mark.parametrize("model", ["y = a^time", "y ~ fourier(time, period='auto')"])
def test_an_online_learner_refuses(model):
    with pytest.raises(bf.BasisfitError, match="parameters to search for"):
        bf.Online(model).update(DECAY)


@pytest.mark.parametrize(
    ("text", "started", "weights"),
    [
        ("lo + (hi - lo)/(1 + (x/m)^h)", [], ("lo", "hi")),
        ("a*(1 + b*x + c*x^2)", [], ("b", "c")),
        ("a*(x - b)", ["a"], ("b",)),
        ("a*x + abs(b) + c^2", [], ("a",)),
        ("exp(-k*x)", [], ()),
        ("a*0*b*x", [], ("a",)),
    ],
)
def test_as_much_as_possible_is_solved_and_not_searched(text, started, weights):
    assert Equation.of(parse_expression(text), ["x"], started).weights == weights
