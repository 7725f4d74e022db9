import contextlib
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import basisfit as bf
from basisfit.bases.formula import parse

ROWS = {"a": np.arange(1.0, 21), "b c": np.cos(np.arange(20)), "g": ["p", "q"] * 10}
ROWS["y"] = 2 + np.sin(np.arange(20))


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("y ~ 1", ["Intercept"]),
        ("y ~ 0 + a", ["a"]),
        ("y ~ a - 1", ["a"]),
        ("y ~ .", ["Intercept", "a", "b c", "g[q]"]),
        ("y ~ poly(a, 2) + .", ["Intercept", "a", "a^2", "b c", "g[q]"]),
        ("log(y) ~ poly(log(a), 2)", ["Intercept", "log(a)", "log(a)^2"]),
        ("y ~ `b c` + a + a", ["Intercept", "b c", "a"]),
        ("y ~ (a + `b c`) * g", ["Intercept", "g[q]", "a", "a*g[q]", "b c", "b c*g[q]"]),
    ],
)
def test_formulas_name_their_weights(formula, names):
    assert list(bf.fit(formula, ROWS).names) == names


def test_formula_options_equal_the_classs():
    expected = bf.Spline("a", knots=[-1, 2.5e3], degree=2) + bf.Gaussian("a", size=3, domain=(0, 1))
    assert (
        parse("spline(a, knots=[-1, 2.5e3], degree=2) + gaussian(a, size=3, domain=(0, 1),)").basis
        == expected
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a:g", r"a \* b"),
        ("y = a", "write ~"),
        ("y ~ splin(a)", "did you mean spline"),
        ("y ~ spline(a, k=5)", "its options.*'size'"),
        ("y ~ spline(a, 5)", "size=10"),
        ("y ~ spline(a", r"needs \)"),
        ("y ~ b c", "backticks"),
        ("y ~ spline(g)", "'g' holds text"),
        ("g ~ a", "'g' holds text"),
        ("y ~ y", "both a target and an input"),
        ("y ~ nothing", "'nothing'"),
        ("y ~ fourier(a, period='1y')", "holds numbers, not dates"),
        ("y ~ log(`b c`)", r"column 'b c', row 3: .*above 0"),
        ("y ~ 0", "no term"),
        ("y ~ __import__('os')", "cannot use __import__"),
        ("y ~ " + "(" * 30 + "a" + ")" * 30, "limit of 20"),
        ("y ~ a" + " + a" * 30_000, "limit is 100,000"),
        ("y ~ a" + " * a" * 40, "limit is 5,000"),
    ],
    ids=lambda text: text[:30],
)
def test_mistakes_name_their_cause(formula, message):
    with pytest.raises(bf.BasisfitError, match=message):
        bf.fit(formula, ROWS)


@pytest.mark.parametrize(
    "basis",
    [
        bf.Polynomial(degree=30),
        bf.Spline(size=4000),
        bf.Spline("x0", size=3000) * bf.Spline("x1", size=3000),
        bf.Linear() * bf.Linear() * bf.Linear(),
    ],
    ids=repr,
)
def test_huge_bases_are_refused_before_any_large_allocation(rng, basis):
    x, y = rng.normal(size=(100, 50)), rng.normal(size=100)
    bf.fit(bf.Linear(), x, y)
    tracemalloc.start()
    with pytest.raises(bf.BasisfitError, match="limit is 5,000"):
        bf.fit(basis, x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_an_identifier_column_is_refused():
    rows = {"id": np.char.add("row ", np.arange(20_000).astype(str)), "y": np.zeros(20_000)}
    with pytest.raises(bf.BasisfitError, match=r"'id' has a different value in each"):
        bf.fit("y ~ id", rows)


VALUES = [
    "0",
    "1",
    "3",
    "5",
    "-2",
    "0.5",
    "1e999",
    "1e-300",
    "1e300",
    "'auto'",
    "'1y'",
    "'quantile'",
]
VALUES += ["None", "[]", "[2]", "(1, 9)", "[[1, 2], [3]]", "[[1, 2]]", "['x']", "9" * 30, "a"]
OPTIONS = ["size", "degree", "knots", "domain", "period", "centers", "width", "harmonics", "metric"]
COLUMNS = st.sampled_from(["a", "`b c`", "g", "log(a)", "exp(a)", "."])
CALLS = st.builds(
    lambda family, columns, options: f"{family}({', '.join(columns + options)})",
    st.sampled_from(["poly", "spline", "gaussian", "tanh", "fourier", "pca", "mds", "cat"]),
    st.lists(COLUMNS, max_size=2),
    st.lists(
        st.builds("{}={}".format, st.sampled_from(OPTIONS), st.sampled_from(VALUES)), max_size=2
    ),
)
FRAGMENTS = st.sampled_from([*"+*-~(),=[]`'01 ", " + ", " + ", " * "])


@settings(max_examples=400)
@given(
    st.lists(CALLS | CALLS | COLUMNS | FRAGMENTS | st.text(max_size=3), max_size=3),
    st.sampled_from(["", "+", "*"]),
)
@pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")
def test_any_formula_gives_a_finite_fit_or_our_own_error(parts, joint):
    with contextlib.suppress(bf.BasisfitError):
        assert np.isfinite(bf.fit("y ~ " + joint.join(parts), ROWS).predict(ROWS)).all()
