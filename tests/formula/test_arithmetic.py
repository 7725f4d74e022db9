"""Arithmetic in formulas, against least squares on columns that numpy has computed."""

import mpmath
import numpy as np
import pytest
from export import engines
from numpy.testing import assert_allclose
from scipy import stats

import basisfit as bf
from basisfit.bases.formula import parse

_rng = np.random.default_rng(0)
X, Z, NOISE = _rng.uniform(1, 5, 60), _rng.uniform(1, 2, 60), _rng.normal(0, 0.05, 60)
Y = 2 + 3 / X + X * Z / 5 + NOISE
ROWS = {"x": X, "z": Z, "y": Y, "g": ["p", "q"] * 30}
Q, ONE = np.arange(60) % 2, np.ones(60)
NEW = {"x": np.array([1.5, 2.75, 4.5]), "z": np.array([1.25, 1.5, 1.75])}


def least_squares(target, *columns):
    return np.linalg.lstsq(np.column_stack([ONE, *columns]), target, rcond=None)[0]


@pytest.mark.parametrize(
    ("formula", "target", "columns"),
    [
        ("y ~ 1/x + x^3", Y, {"1/x": 1 / X, "x^3": X**3}),
        ("y ~ I(x*z + 1) + x**-2", Y, {"I(x*z + 1)": X * Z + 1, "x^-2": X**-2}),
        ("1/y ~ ln(x) + ln(x)^3", 1 / Y, {"ln(x)": np.log(X), "ln(x)^3": np.log(X) ** 3}),
        ("y ~ poly(1/x, 2)", Y, {"1/x": 1 / X, "(1/x)^2": X**-2}),
        ("y ~ g * 1/x", Y, {"1/x": 1 / X, "g[q]": Q, "g[q]*1/x": Q / X}),
        ("y - 2*z ~ (x - 3)^2", Y - 2 * Z, {"I((x - 3)^2)": (X - 3) ** 2}),
        ("y/x ~ x + sin(pi*z)", Y / X, {"x": X, "sin(pi*z)": np.sin(np.pi * Z)}),
        ("log(y/z) ~ max(x - 2, 0)", np.log(Y / Z), {"max(x - 2, 0)": np.maximum(X - 2, 0)}),
        ("y ~ I(tanh(x)) + z/(1 + x)", Y, {"I(tanh(x))": np.tanh(X), "z/(1 + x)": Z / (1 + X)}),
        ("y ~ 1/x + offset(x*z/5)", Y - X * Z / 5, {"1/x": 1 / X}),
        ("y ~ offset(z) + offset(-x)", Y - Z + X, {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_weights_names_and_files(formula, target, columns, tmp_path, either_path):
    fit = bf.fit(formula, ROWS)
    assert list(fit.names) == ["Intercept", *columns]
    assert_allclose(fit.coef, least_squares(target, *columns.values()), rtol=1e-8)
    assert parse(fit.formula) == parse(formula)
    fit.save(tmp_path / "model.json")
    assert_allclose(bf.load(tmp_path / "model.json").predict(ROWS), fit.predict(ROWS), rtol=0)


def test_options_may_be_computed():
    assert parse("fourier(x, period=2*pi, harmonics=1 + 1)").basis == bf.Fourier(
        "x", period=2 * np.pi, harmonics=2
    )
    assert parse("spline(x, domain=(-(1 + 1), (2 + 4)/2))").basis == bf.Spline("x", domain=(-2, 3))


def test_a_column_may_be_called_pi_or_like_an_expression():
    rows = ROWS | {"pi": Z, "x/z": X**2}
    assert_allclose(bf.fit("y ~ log(pi)", rows).coef, least_squares(Y, np.log(Z)))
    assert_allclose(bf.fit("y ~ I(`pi`*x)", rows).coef, least_squares(Y, Z * X))
    both = bf.fit("y ~ log(`x/z`) + log(x/z)", rows)
    assert_allclose(both.coef, least_squares(Y, np.log(X**2), np.log(X / Z)))
    with pytest.raises(bf.BasisfitError, match="could be the number or the data's column"):
        bf.fit("y ~ I(pi*x)", rows)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ 1/(x - 2)", r"'x', row 2: 2 .*1/\(x - 2\) needs a divisor other than 0"),
        ("y ~ x/z", r"'z', row 3: 0 .*divisor"),
        ("y ~ spline(sqrt(2.5 - x))", r"'x', row 3: 3 .*sqrt\(2.5 - x\) needs values of 0 or more"),
        ("asin(y) ~ x", r"'y', row 4: 2 .*asin needs values from -1 to 1"),
        ("y ~ offset(ln(z))", r"'z', row 3: 0 .*above 0"),
    ],
)
def test_a_row_outside_a_domain_is_named(formula, message):
    with pytest.raises(bf.BasisfitError, match=message):
        bf.fit(formula, {"x": [1, 2, 3, 4], "z": [1, 1, 0, 1], "y": [0, 1, 0.5, 2]})


def test_calculus_is_along_the_users_column():
    fit = bf.fit("y ~ 1/x + I(x*z) + abs(x - 3) + offset(z*sin(x))", ROWS)
    a, b, c, d = fit.coef

    def curve(x, z):
        return a + b / x + c * x * z + d * abs(x - 3) + z * mpmath.sin(x)

    pairs = list(zip(NEW["x"], NEW["z"], strict=True))
    means = [float(curve(*pair)) for pair in pairs]
    assert_allclose(fit.predict(NEW), means, rtol=1e-12)
    assert_allclose(fit.predictive(NEW).mean, means, rtol=1e-12)
    assert_allclose(sum(part.mean for part in fit.contributions(NEW).values()), means, rtol=1e-12)
    for column, order in [("x", (1, 0)), ("z", (0, 1))]:
        slopes = [float(mpmath.diff(curve, pair, order)) for pair in pairs]
        assert_allclose(fit.derivative(NEW, column).mean, slopes, rtol=1e-11)
    areas = [float(mpmath.quad(lambda x, z=z: curve(x, z), [4.5, 3, 1])) for z in NEW["z"]]
    assert_allclose(fit.integral(4.5, 1, "x", at={"z": NEW["z"]}).mean, areas, rtol=1e-12)
    roots = [found.x for found in fit.invert(means[1], "x", at={"z": 1.5})]
    assert np.isclose(roots, 2.75, rtol=1e-10).any()


@pytest.mark.parametrize("inner", ["1/x", "(x - 3)^2", "sin(3*x)", "x*z"])
def test_a_spline_of_an_expression_integrates_across_its_knots(inner):
    fit = bf.fit(f"y ~ spline({inner}, size=12, degree=1)", ROWS, penalty=None)
    x = np.linspace(1.2, 4.8, 400_001)
    values = fit.predict({"x": x, "z": np.full(len(x), 1.5)})
    area = fit.integral(1.2, 4.8, "x", at={"z": 1.5}).mean
    assert_allclose(area, (values[1:] + values[:-1]).sum() * 3.6 / 800_000, rtol=1e-9)


def test_a_narrow_peak_is_not_stepped_over():
    fit = bf.fit("y ~ 0 + exp(-(x - 3)^2)", {"x": X, "y": 2 * np.exp(-((X - 3) ** 2))})
    assert_allclose(fit.integral(-1e4, 3e4).mean, 2 * np.sqrt(np.pi), rtol=1e-10)


@pytest.mark.parametrize("term", ["1/x", "1/(x^2 - 0.3)", "tan(x/4 - 1.6)", "x + offset(1/x)"])
def test_no_integral_crosses_a_pole(term):
    with pytest.raises(bf.BasisfitError, match="does not exist at x = "):
        bf.fit(f"y ~ {term}", ROWS).integral(-0.7, 2)


TARGETS = {
    "1/y": lambda u, x: 1 / u,
    "y^2": lambda u, x: np.sqrt(u),
    "5 - 2*y": lambda u, x: (5 - u) / 2,
    "-ln(y + 1)": lambda u, x: np.expm1(-u),
    "log(y/(9 - y))": lambda u, x: 9 / (1 + np.exp(-u)),
    "cos(y/3)": lambda u, x: 3 * np.arccos(u),
    "(y - 4)^3": lambda u, x: 4 + np.cbrt(u),
    "y/(x - 0.9)": lambda u, x: u * (x - 0.9),
    "y*(2 - x)": lambda u, x: u / (2 - x),
}


@pytest.mark.parametrize("target", TARGETS)
def test_original_undoes_a_target_and_keeps_intervals_in_order(target):
    fit, x = bf.fit(f"{target} ~ 1/x + I(x*z)", ROWS), NEW["x"]
    found, undo = fit.predictive(NEW), TARGETS[target]
    assert_allclose(fit.predict(NEW, original=True), undo(found.mean, x))
    for interval in (found.interval, found.mean_interval):
        assert_allclose(interval(original=True), np.sort(undo(np.array(interval()), x), axis=0))


def test_an_interval_that_reaches_a_pole_has_no_upper_end():
    fit = bf.fit("1/y ~ x", {"x": [1, 2, 3, 4], "y": 1 / np.array([4.2, 2.8, 2.2, 0.8])})
    found = fit.predictive([4.5])
    assert found.interval()[0] < 0 < found.mean
    assert_allclose(found.interval(original=True), [1 / found.interval()[1], [np.inf]])


@pytest.mark.parametrize("target", ["(y - 4.5)^2", "y + log(y)", "y/z", "sin(y)", "max(y, 4)"])
def test_a_target_that_cannot_be_undone_says_so(target):
    fit = bf.fit(f"I({target}) ~ x", ROWS)
    fit.check()
    for call in (
        lambda: fit.predict(NEW, original=True),
        lambda: fit.predictive(NEW).interval(original=True),
        lambda: fit.export("c", original=True),
    ):
        with pytest.raises(bf.BasisfitError, match="cannot be undone"):
            call()


def test_steinhart_hart_goes_both_ways():
    a, b, c = 1.129148e-3, 2.34125e-4, 8.76741e-8
    ohms = np.geomspace(500, 1e5, 12)
    celsius = 1 / (a + b * np.log(ohms) + c * np.log(ohms) ** 3) - 273.15
    fit = bf.fit("1/(t + 273.15) ~ ln(R) + ln(R)^3", {"R": ohms, "t": celsius})
    assert_allclose(fit.coef, [a, b, c], rtol=1e-9)
    assert_allclose(fit.predict(ohms, original=True), celsius, rtol=1e-10)
    assert_allclose([s.x for s in fit.invert(celsius[4], original=True)], ohms[4], rtol=1e-9)


def test_an_offset_moves_intervals_but_does_not_widen_them():
    line = stats.linregress(X, Y - Z)
    fit = bf.fit("y ~ x + offset(z)", ROWS)
    assert_allclose(fit.stderr, [line.intercept_stderr, line.stderr])
    plain = bf.fit("y ~ x", {"x": X, "y": Y - Z}).predictive(NEW)
    assert_allclose(fit.predictive(NEW).interval(), np.array(plain.interval()) + NEW["z"])
    halves = [{name: v[part] for name, v in ROWS.items()} for part in (slice(30), slice(30, 60))]
    updated = bf.fit("y ~ x + offset(z)", halves[0]).update(halves[1])
    assert_allclose(updated.coef, [line.intercept, line.slope])


@pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")
@pytest.mark.parametrize(
    "options",
    [{"noise": noise} for noise in ("constant", "student", "ar1(x)", "varying(x)", "mixture(2)")]
    + [{"penalty": bf.Lasso(0.1)}],
    ids=str,
)
def test_an_offset_equals_subtraction_under_any_noise(options):
    formula = "y ~ spline(x, size=5)"
    fit = bf.fit(f"{formula} + offset(x)", ROWS | {"y": Y + X}, **options)
    plain = bf.fit(formula, ROWS, **options)
    assert_allclose(fit.predict(NEW), plain.predict(NEW) + NEW["x"], rtol=1e-4)
    if "noise" in options:
        expected = plain.predictive(NEW).quantile(0.9) + NEW["x"]
        assert_allclose(fit.predictive(NEW).quantile(0.9), expected, rtol=1e-4)


def test_an_online_learner_takes_the_users_columns_row_by_row():
    learner = bf.Online("1/y ~ x/z + offset(z/10)")
    for x, z, y in zip(X.tolist(), Z.tolist(), Y.tolist(), strict=True):
        last = learner.update({"x": x, "z": z, "y": y})
    a, b = least_squares(1 / Y - Z / 10, X / Z)
    assert_allclose(learner.coef, [a, b])
    expected = 1 / (a + b * NEW["x"] / NEW["z"] + NEW["z"] / 10)
    assert_allclose(learner.predict(NEW, original=True), expected)
    before = np.polyfit((X / Z)[:-1], (1 / Y - Z / 10)[:-1], 1)
    assert_allclose(last, np.polyval(before, X[-1] / Z[-1]) + Z[-1] / 10)


def test_a_plot_shows_the_rows_as_they_were_measured():
    from matplotlib.figure import Figure

    ax = bf.fit("y ~ 1/x + offset(x/3)", ROWS).plot(ax=Figure().subplots())
    a, b = least_squares(Y - X / 3, 1 / X)
    points = [line.get_xydata() for line in ax.lines] + [c.get_offsets() for c in ax.collections]
    x, y = max(points, key=len).T
    assert_allclose(y, a + b / x + x / 3)
    assert_allclose(np.sort(next(p for p in points if len(p) == 60)[:, 1]), np.sort(Y))
    assert ax.get_xlabel() == "x"


@pytest.mark.parametrize("language", ["python", "javascript", "c", "excel"])
def test_every_function_and_inverse_is_exported(language, tmp_path):
    sums = [
        "sin(x) - cos(x*z) + tan(z/2) + asin(z - 1) + acos(z/2) + atan(x) - -pi",
        "sinh(z) + cosh(z)/tanh(x) + asinh(x) + acosh(x) + atanh(z/3) + expm1(z - x)",
        "abs(2 - x)^z + min(x, 2*z) - max(x, 2, z) - z^2 + log1p(z - 1) + log2(x)/(z*x) + ln(x)",
    ]
    formulas = [f"y ~ spline({text}, size=5) + offset(x - z)" for text in sums]
    fits = [bf.fit(text, ROWS) for text in formulas + [f"{t} ~ 1/x + z" for t in TARGETS]]
    arguments = np.column_stack(list(NEW.values())).tolist()
    jobs = [(fit.export(language, original=True), arguments, 1) for fit in fits]
    for fit, result in zip(fits, getattr(engines, language)(jobs, tmp_path), strict=True):
        expected = fit.predict(NEW, original=True)
        assert_allclose(np.ravel(result), expected, rtol=1e-10, err_msg=fit.formula)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ s(x)", r"write spline\(x\)$"),
        ("y ~ s(x, k=10, by=g)", r"write spline\(x, size=10, by=g\)"),
        ("y ~ s(g, bs='re')", r"write random\(g\)"),
        ("y ~ te(x, z)", r"write spline\(x\) \* spline\(z\)"),
        ("y ~ x + (1|g)", r"write random\(g\)"),
        ("y ~ x + (1 + x || g)", r"random\(g, x\)"),
        ("y ~ (x | g)", r"write random\(g\) \+ random\(g, x\), which are independent"),
        ("y ~ z + (0 + log(x) | g)", r"write random\(g, log\(x\)\)$"),
        ("y ~ (1 | g/k)", r"write random\(g\) \+ random\(k, within=g\)$"),
        ("y ~ (1 | g:k) + x", r"write random\(k, within=g\)$"),
        ("y ~ (1 | g/k/z)", r"random\(inner, within=outer\)$"),
        ("y ~ s(log(x), bs='cc')", r"write spline\(log\(x\), period=...\)$"),
        ("y ~ te(x, z, k=c(4, 6))", r"write spline\(x, size=4\) \* spline\(z, size=6\)$"),
        ("y ~ s(x, g, bs='fs')", r"write spline\(x\) \* cat\(g\)"),
        ("y ~ s(g, x, bs='re')", r"write random\(g, x\)"),
        ("y ~ C(g, Treatment('b'))", r"write cat\(g, reference='b'\)$"),
        ("y ~ factor(g)", r"write cat\(g\)"),
        ("y ~ x:g", r"write x \* g"),
        ("y ~ spline(x, k=5)", "write size="),
        ("y ~ spline(x, bs='cc')", "write period="),
        ("y ~ np.log(x)", "did you mean log"),
        ("cbind(y, z) ~ x", r"write y \+ z"),
        ("y ~ (x + z)^2", r"write I\(\(x \+ z\)\^2\) for the power of the sum, or a \* b"),
        ("y ~ 2*x", r"I\(2\*x"),
        ("y ~ x - z", r"I\(a - b\)"),
        ("y ~ x - 1/z", r"I\(a - b\)"),
        ("y + 273.15 ~ x", r"I\(y \+ 273.15\)"),
        ("y + z - x ~ g", r"in I\(...\)"),
        ("y ~ spline(x)^2", "a term takes no power"),
        ("y ~ log(spline(x))", "a term of its own"),
        ("y ~ g * offset(x)", "cannot be crossed"),
        ("y ~ offset(3)", "one expression of columns"),
        ("y ~ x/g", "'g' holds text"),
        ("x^2 ~ x", "both a target and an input"),
        ("y ~ max(x)", "two values or more"),
    ],
)
def test_a_mistake_is_given_our_spelling(formula, message):
    with pytest.raises(bf.BasisfitError, match=message):
        bf.fit(formula, ROWS)


def test_one_spline_of_two_columns_says_that_it_is_a_sum():
    (note,) = bf.fit("y ~ spline(x, z)", ROWS).notes
    assert "sum spline(x) + spline(z); for a surface write spline(x) * spline(z)" in note.message


def test_extrapolation_is_judged_on_the_users_columns():
    square = bf.fit("y ~ x^2", {"x": [-1, 1, 2, 4], "y": [1, 2, 3, 9]})
    assert square.predictive([-3, 0, 3]).extrapolated.tolist() == [True, False, False]
    assert square.derivative([-3, 0]).extrapolated.tolist() == [True, False]
    product = bf.fit("y ~ I(x*z)", {"x": [1, 2, 4], "z": [4, 3, 1], "y": [1, 2, 4]})
    assert product.predictive({"x": [2, 4], "z": [2.5, 4]}).extrapolated.tolist() == [False, True]


def test_among_several_columns_the_one_at_zero_is_blamed():
    with pytest.raises(bf.BasisfitError, match=r"'z', row 2: 0 \(with x = 5\) cannot"):
        bf.fit("y ~ log(x*z)", {"x": [1, 5, 2], "z": [1, 0, 3], "y": [1, 2, 3]})
