"""Whatever the text, the result is a finite fit or our own error."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import basisfit as bf

X = np.linspace(1, 2, 12)
ROWS = {"x": X, "{0}": X**2, "g": ["p", "q"] * 6, "y": np.cos(7 * X)}


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("I(" + "-" * 5000 + "x)", "limit of 20"),
        ("x" + "^x" * 5000, "limit of 20"),
        ("log(" * 5000, "limit of 20"),
        ("(" * 50_000, "limit of 20"),
        ("spline(x, knots=" + "[" * 5000, "limit of 20"),
        ("I(x" + " + x" * 5000 + ")", "more than 100 operations"),
        ("x" + "/x" * 5000, "more than 100 operations"),
        ("max(x" + ", x" * 5000 + ")", "more than 100 operations"),
        ("x^" + "9" * 5000, "not a finite number"),
        ("I(x + 9^9^9)", "not a finite number"),
        ("I(x + 1/0)", "not a finite number"),
        ("poly(x, 10^30)", "whole number"),
        ("x^1e300", "row 2"),
        ("gaussian(x, width=1e-200)", "beyond floating point"),
        ("gaussian(x, centers=[10^200])", "beyond floating point"),
        ("spline(x, domain=(0, 1e308))", "beyond floating point"),
        ("spline(x, domain=(0, 1e-320))", "beyond floating point"),
        ("fourier(x, period=1e-320/3)", "beyond floating point"),
        ("spline(x, size=2*x)", r"not 2\*x"),
        ("log(-`{0}`)", r"column '\{0\}', row 1"),
        ("`{0}`:`{a.b}`", r"\{0\} \* \{a.b\}"),
    ],
    ids=lambda text: text[:24],
)
def test_extremes_are_refused_by_name(terms, message):
    with pytest.raises(bf.BasisfitError, match=message):
        bf.fit(f"y ~ {terms}", ROWS)


def test_the_deepest_expression_is_differentiated_saved_and_exported(tmp_path):
    bf.fit("y ~ x" + "/x" * 100, {"x": X, "y": 3 * X**-99}).save(tmp_path / "deep.json")
    fit, namespace = bf.load(tmp_path / "deep.json"), {}
    exec(fit.export("python"), namespace)
    assert namespace["predict"](1.01) == pytest.approx(3 * 1.01**-99)
    assert fit.derivative([1.01]).mean == pytest.approx(-297 * 1.01**-100)


PIECES = st.sampled_from(
    [
        *"+-*/^~(),=[]`'.:|!<&\0²xxxyg012",
        *["1e308", "1e-320", "pi", "I(", "ln(", "max(", "s(", "poly(", "offset(", "k=", "'p'"],
        *[" == ", " not ", " in ", " or "],
    ]
)


@settings(max_examples=300)
@given(st.lists(PIECES, max_size=6).map("".join))
@pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")
def test_any_text_anywhere(text):
    places = [(f"y ~ x{text}", None), (f"y{text} ~ I({text}x)", None), ("y ~ x", f"x{text} > 1")]
    for formula, where in places:
        with contextlib.suppress(bf.BasisfitError):
            assert np.isfinite(bf.fit(formula, ROWS, where=where).predict(ROWS)).all()


@pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")
def test_random_effects_with_no_row_to_spare_are_reported():
    rows = ROWS | {"t": np.arange(12), "h": np.arange(12) // 3}
    fit = bf.fit("y ~ cat(t) + random(h, x) + random(g)", rows)
    assert fit.formula in str(fit)
    assert fit.predictive(rows).mean == pytest.approx(ROWS["y"])


def test_a_basis_of_the_noise_that_names_no_column_is_checked_too():
    with pytest.raises(bf.BasisfitError, match="takes 'x' as a category"):
        bf.fit("y ~ x", ROWS, noise="varying(cat())")


def test_a_parameter_that_divides_zero_is_undetermined():
    with pytest.warns(bf.BasisfitWarning):
        fit = bf.fit("y = a*x + 0/b", ROWS)
    assert fit.parameters["a"] == pytest.approx(X @ ROWS["y"] / (X @ X))


def test_an_equation_that_divides_by_zero_is_refused():
    with pytest.raises(bf.BasisfitError):
        bf.fit("y = b*tau^b/0 + x", ROWS)
