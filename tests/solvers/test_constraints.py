"""Shapes, points and bounds, against other solvers of the same problems."""

import json
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import curve_fit, isotonic_regression, lsq_linear, nnls

import basisfit as bf
from basisfit.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")

RISING = "y ~ spline(x, size=12, domain=(0, 1), shape='increasing')"
ORIGIN = [{"x": 0, "y": 0}]
EVERYWHERE = np.linspace(-2, 3, 5001)
DIFFERENCES = {
    "increasing": (1, 1),
    "decreasing": (1, -1),
    "convex": (2, 1),
    "concave": (2, -1),
    "positive": (0, 1),
}


def sigmoid(x):
    return 1 / (1 + np.exp(-20 * (x - 0.5)))


@pytest.fixture
def rows(rng):
    x, z = rng.uniform(size=(2, 120))
    return {
        "x": x,
        "z": z,
        "g": np.tile(["a", "b", "c"], 40),
        "y": sigmoid(x) + rng.normal(0, 0.1, 120),
    }


def assert_has_shape(curve, shape):
    order, sign = DIFFERENCES[shape]
    assert (sign * np.diff(curve, order)).min() >= -1e-11 * max(np.abs(curve).max(), 1)


@settings(max_examples=60)
@given(
    st.sampled_from(
        [
            *DIFFERENCES,
            "increasing concave",
            "decreasing convex positive",
            "increasing positive",
            "convex positive",
        ]
    ),
    st.integers(1, 5),
    st.sampled_from(
        [
            "",
            "size=9, knots='quantile'",
            "size=25, domain=(-1, 2)",
            "knots=[0.2, 0.7]",
            "size=8, domain=(0.2, 0.8)",
        ]
    ),
    st.sampled_from(["auto", None, bf.Ridge(0.01), bf.Smooth(1e12)]),
    st.sampled_from(["", "0 + "]),
    st.integers(0, 999),
)
def test_a_shape_holds_between_the_rows_and_past_them(shapes, degree, knots, penalty, start, seed):
    rng = np.random.default_rng(seed)
    x = rng.beta(0.5, 2, 40)
    y = np.sin(rng.uniform(0, 12) * x + rng.uniform(0, 7)) + rng.normal(0, 0.1, 40)
    options = ", ".join(filter(None, [f"degree={degree}", knots, f"shape={shapes.split()}"]))
    fit = bf.fit(f"y ~ {start}spline(x, {options})", {"x": x, "y": y}, penalty=penalty)
    for shape in shapes.split():
        assert_has_shape(fit.predict(EVERYWHERE), shape)
    assert_allclose(fit.rss, np.sum((y - fit.predict(x)) ** 2), rtol=1e-6)


def test_rising_steps_are_isotonic_regression(rng):
    x, weights = np.arange(30.0), rng.uniform(0.5, 2, 30)
    y = x / 10 + rng.normal(size=30)
    steps = bf.Spline(degree=0, knots=x[1:] - 0.5, shape="increasing")
    fit, peer = (
        bf.fit(steps, x, y, weights=weights, penalty=None),
        isotonic_regression(y, weights=weights),
    )
    assert_allclose(fit.predict(x), peer.x, atol=1e-12)
    assert_allclose(fit.edf, len(peer.blocks) - 1)
    assert fit.rank == 30


def test_a_smoothed_convex_spline_is_the_bounded_least_squares_fit_of_its_bends(rows):
    formula = "y ~ 0 + spline(x, size=12, shape='convex')"
    fit = bf.fit(formula, rows, penalty=bf.Smooth(0.5))
    sums = np.linalg.matrix_power(np.tri(12), 2)  # from two starts and ten second differences
    design = np.vstack([fit.design(rows) @ sums, np.sqrt(0.5) * np.eye(12)[2:]])
    least = np.r_[-np.inf, -np.inf, np.zeros(10)]
    peer = lsq_linear(design, np.r_[rows["y"], np.zeros(10)], (least, np.inf), "bvls").x
    assert_allclose(fit.coef, sums @ peer, atol=1e-9)
    loose = design[:, np.abs(peer) > 1e-12]
    assert_allclose(fit.edf, np.trace((loose @ np.linalg.pinv(loose))[:120, :120]))


def test_a_curve_that_has_the_shape_is_left_alone():
    """The weights of this cubic do not rise, though it does."""
    x = np.linspace(-1, 1, 50)
    fit = bf.fit(bf.Spline(size=6, shape="increasing"), x, x**3 + x / 50, penalty=None)
    assert np.diff(fit.coef[1:]).min() < 0
    assert fit.constraints == {f"spline({fit._state.schema.input_columns[0]}) increasing": False}
    assert_allclose(fit.predict(x), x**3 + x / 50, atol=1e-12)


def test_a_convex_spline_gets_the_knots_to_turn_a_corner(rng):
    x = rng.uniform(size=150)
    truth = 2 * np.maximum(x - 0.5, 0)
    y = truth + rng.normal(0, 0.01, 150)
    free, held = (
        bf.fit(one, x, y) for one in (bf.Spline(adaptive=False), bf.Spline(shape="convex"))
    )
    assert np.std(held.predict(x) - truth) < np.std(free.predict(x) - truth)
    assert held.notes == ()


def test_a_true_shape_lowers_the_error():
    errors = np.zeros(2)
    for rng in map(np.random.default_rng, range(8)):
        x = rng.uniform(size=100)
        y = sigmoid(x) + rng.normal(0, 0.1, 100)
        for k, shape in enumerate([None, "increasing"]):
            errors[k] += np.sum((bf.fit(bf.Spline(shape=shape), x, y).predict(x) - sigmoid(x)) ** 2)
    assert errors[1] < 0.9 * errors[0]


@pytest.mark.parametrize(
    "formula", ["{}) * g", "{}, by=g)", "{}) + random(g)", "{}) * spline(z, size=5) + g"]
)
def test_a_shape_holds_in_every_group(rows, formula):
    rows["y"] *= np.where(rows["g"] == "b", -1, 1)
    fit = bf.fit("y ~ " + formula.format("spline(x, size=8, shape='increasing'"), rows)
    for level in "abc":
        new = {"x": EVERYWHERE, "g": np.full(5001, level), "z": np.full(5001, 0.3)}
        assert_has_shape(fit.predict(new), "increasing")


@pytest.mark.parametrize("count", [40, 8])
def test_bounds_give_non_negative_least_squares_even_with_few_rows(rng, count):
    x, y = rng.uniform(size=(count, 12)), rng.uniform(size=count)
    fit = bf.fit(bf.Linear(), x, y, intercept=False, bounds={f"x{j}": (0, None) for j in range(12)})
    peer, residual = nnls(x, y)
    assert_allclose(fit.coef, peer, atol=1e-7)
    assert_array_equal(fit.coef == 0, peer == 0)
    assert_allclose([fit.rss, fit.edf], [residual**2, np.count_nonzero(peer)], rtol=1e-6)


@pytest.mark.usefixtures("either_path")
def test_bounds_are_on_the_reported_powers_of_each_output(rows):
    x, y = rows["x"] + 3, np.column_stack([rows["y"], -rows["y"]]) + 100
    fit = bf.fit("poly(x, 2)", {"x": x}, y, bounds={"Intercept": (None, 101), "x^2": (-0.1, 0.1)})
    bounds = [-np.inf, -np.inf, -0.1], [101, np.inf, 0.1]
    for own, target in zip(fit.coef.T, y.T, strict=True):
        assert_allclose(own, lsq_linear(np.vander(x, 3, True), target, bounds, "bvls").x)


@pytest.mark.parametrize(
    "options", [{"through": [{"x": 1, "y": 2}]}, {"bounds": {"Intercept": (2, 2)}}]
)
def test_an_equality_is_the_model_with_one_weight_less(rows, options):
    x = rows["x"] - ("through" in options)
    fit = bf.fit("y ~ poly(x, 2)", rows, **options)
    design, y = np.column_stack([x, x**2]), rows["y"] - 2
    coef, (rss,) = np.linalg.lstsq(design, y)[:2]
    variances = rss / 118 * np.diagonal(design @ np.linalg.inv(design.T @ design) @ design.T)
    predicted = fit.predictive(rows)
    assert_allclose([fit.rss, fit.edf], [rss, 2])
    assert_allclose(predicted.mean, 2 + design @ coef)
    assert_allclose(predicted.mean_sd**2, variances)


def test_a_curve_through_the_origin_has_an_intercept_of_exactly_zero(rows):
    assert bf.fit("y ~ poly(x, 2)", rows, through=ORIGIN).coef[0] == 0


def test_a_point_is_read_as_a_row_is(rows):
    rows |= {"day": np.datetime64("2024-01-01") + np.arange(120), "y": np.exp(rows["y"])}
    point = {"day": "2023-12-01", "g": "b", "x": 2, "z": 0.5}
    fit = bf.fit("log(y) ~ day + g + sqrt(x) + offset(z)", rows, through=[point | {"y": 7}])
    assert_allclose(fit.predict({k: [v] for k, v in point.items()}, original=True), 7)


def test_a_line_bends_to_reach_a_point_off_it(rng):
    x = np.linspace(1, 2, 60)
    rows = {"x": x, "y": 5 + x + 0.05 * (-1) ** np.arange(60)}
    fit = bf.fit("y ~ spline(x, size=14, domain=(0, 2))", rows, through=ORIGIN)
    assert_allclose(fit.predict([0]), 0, atol=1e-9)
    assert_allclose(fit.predict(x), 5 + x, atol=0.05)


def test_the_degree_rises_to_meet_the_points():
    x, points = np.linspace(0, 1, 30), [{"x": x, "y": x**2} for x in (-1, 2, 3)]
    fit = bf.fit("y ~ poly(x, degree='auto')", {"x": x, "y": x**2}, through=points)
    assert_allclose(fit.coef, [0, 0, 1], atol=1e-9)


def test_an_equation_passes_through_its_point(rng):
    t = np.linspace(0, 2, 60)
    y = 3 * np.exp(-t / 0.3) + 0.1 + rng.normal(0, 0.05, 60)
    fit = bf.fit(
        "y = a*exp(-t/tau) + c",
        {"t": t, "y": y},
        through=[{"t": 0, "y": 3.2}],
        bounds={"tau": (0.1, 1)},
    )
    (a, tau), _ = curve_fit(lambda t, a, tau: a * np.exp(-t / tau) + 3.2 - a, t, y, [3, 0.3])
    assert_allclose([fit.parameters["a"], fit.parameters["tau"]], [a, tau], rtol=1e-5)
    assert fit.constraints == {"through t=0, y=3.2": True, "tau >= 0.1": False, "tau <= 1": False}


@pytest.mark.parametrize(
    "options", [{"noise": "student"}, {"noise": "varying"}, {"noise": "ar1"}, {"sigma": 0.1}]
)
def test_noise_models_keep_the_constraints(rows, options):
    fit = bf.fit("y ~ spline(x, shape='increasing')", rows, through=ORIGIN, **options)
    assert_has_shape(fit.predict(EVERYWHERE), "increasing")
    assert_allclose(fit.predict([0]), 0, atol=1e-10)


def test_constraints_survive_a_file_an_update_a_merge_and_an_export(rows, tmp_path):
    formula = RISING.replace("'increasing'", "['increasing', 'positive']")
    options = {"through": [{"x": 1, "y": 1}], "bounds": {"Intercept": (None, 0.49)}}
    parts = [{name: values[start::2] for name, values in rows.items()} for start in (0, 1)]
    whole, first, second = (bf.fit(formula, part, **options) for part in (rows, *parts))
    first.save(tmp_path / "first.json")
    first, expected = bf.load(tmp_path / "first.json"), whole.predict(EVERYWHERE)
    for fit in (first.update(parts[1]), bf.merge(first, second)):
        assert_allclose(fit.predict(EVERYWHERE), expected, atol=1e-6)
    exported = {}
    exec(whole.export("python"), exported)
    assert_allclose(list(map(exported["predict"], EVERYWHERE)), expected, atol=1e-12)
    with pytest.raises(bf.BasisfitError, match="different constraints"):
        bf.merge(first, bf.fit(formula, parts[1]))


def test_only_the_constraints_that_conflict_are_named(rows):
    points = [{"x": 0.2, "y": 0.6}, {"x": 0.7, "y": 0.5}, {"x": 1, "y": 1}]
    named = r"'spline\(x\) increasing', 'through x=0.2, y=0.6', 'through x=0.7, y=0.5' conflict"
    with pytest.raises(bf.BasisfitError, match=f"the constraints {named}"):
        bf.fit(RISING, rows, through=points, bounds={"Intercept": (-9, 9)})


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ 0 + x", {"through": [{"x": 0, "y": 1}]}, "meets the constraint 'through x=0, y=1'"),
        (
            "y ~ x",
            {"through": ORIGIN, "bounds": {"Intercept": (1, 2)}},
            "'Intercept >= 1' conflict",
        ),
        ("y ~ x", {"through": [*ORIGIN, {"x": 0, "y": 1e-6}]}, "conflict"),
        ("y ~ x + z", {"through": ORIGIN}, "each of 'x', 'z', 'y'"),
        ("y ~ x", {"through": [(0, 0)]}, "goes by name"),
        ("y ~ x", {"through": {"x": [0, 1], "y": [0, 1]}}, "takes one value"),
        ("y ~ x", {"through": [{"x": np.nan, "y": 0}]}, "through x=nan"),
        ("y ~ x", {"bounds": {"z": (0, 1)}}, "no weight 'z'"),
        ("y ~ x", {"through": ORIGIN, "penalty": bf.Lasso(1)}, "quadratic penalty"),
        (RISING, {"noise": "mixture"}, "several curves"),
        (RISING + " * z", {}, "product with z"),
        ("y ~ spline(x, shape='monotone')", {}, "one of 'increasing'"),
        ("y ~ spline(x, shape=['convex', 'concave'])", {}, "conflict"),
        ("y ~ spline(x, period=1, shape='convex')", {}, "repeats"),
        ("y ~ spline(x, degree=0, shape='convex')", {}, "steps"),
        ("y ~ spline(x, shape='positive') + g", {}, "positive beside g"),
    ],
)
def test_what_cannot_be_met_is_refused(rows, formula, options, message):
    with pytest.raises(bf.BasisfitError, match=message):
        bf.fit(formula, rows, **options)


def test_rows_that_speak_against_a_constraint_are_noted(rows):
    true, false = (
        bf.fit(bf.Spline(shape=s), rows["x"], rows["y"]) for s in ("increasing", "convex")
    )
    assert true.notes == ()
    assert [note.code for note in false.notes] == ["constraint-contradicted"]


def test_the_graphite_curve_inverts_to_one_value(public_data):
    path = public_data / "lab/graphite-ocp.csv"
    fit = bf.fit("volts ~ spline(stoichiometry, shape='decreasing')", path)
    assert {len(fit.invert(volts)) for volts in np.linspace(0.09, 0.25, 33)} == {1}
    assert fit.sigma < 0.003


def test_the_command_line_takes_and_reports_constraints(rows, tmp_path, monkeypatch, capsys):
    table = np.column_stack([rows["x"], rows["y"]])
    np.savetxt(path := tmp_path / "rows.csv", table, delimiter=",", header="x,y", comments="")
    flags = ["--through", "x=0,y=0", "--through", "x=1,y=1", "--bounds", "Intercept=0:"]
    outputs = []
    for more in (["--json"], ["--report", str(tmp_path / "report.html")]):
        monkeypatch.setattr(sys, "argv", ["basisfit", "fit", str(path), RISING, *flags, *more])
        with pytest.raises(SystemExit, match="0"):
            main()
        outputs.append(capsys.readouterr().out)
    assert json.loads(outputs[0])["constraints"] == {
        "spline(x) increasing": True,
        "through x=0, y=0": True,
        "through x=1, y=1": True,
        "Intercept >= 0": False,
    }
    assert "met without binding: 'Intercept >= 0'" in outputs[1]
    assert "through x=1, y=1" in (tmp_path / "report.html").read_text(encoding="utf-8")
