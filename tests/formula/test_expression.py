import math

import mpmath
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from basisfit._plain import from_plain, to_plain
from basisfit.formula.arithmetic import parse_expression
from basisfit.formula.expression import Call, Expression, Name, Number, evaluate_all
from basisfit.formula.operations import FUNCTIONS

ORACLES = {
    **{f"{name}(x)": getattr(mpmath, name, None) for name in FUNCTIONS.keys() - {"min", "max"}},
    "log2(x)": lambda x: mpmath.log(x, 2),
    "abs(x)": abs,
    "min(x, 0.5, 1 - x)": lambda x: min(x, 0.5, 1 - x),
    "max(x^2, 0.2)": lambda x: max(x**2, 0.2),
    "arctan(2*x)/pi": lambda x: mpmath.atan(2 * x) / mpmath.pi,
    "-x^2": lambda x: -(x**2),
    "2^-x^2": lambda x: 2 ** -(x**2),
    "x**x": lambda x: x**x,
    "1 - x - 3": lambda x: -2 - x,
    "1/x/3*2": lambda x: 2 / (3 * x),
    "(1 - 4*x)^3": lambda x: (1 - 4 * x) ** 3,
    "I(3/(x + 1) - 2)": lambda x: 3 / (x + 1) - 2,
}
NO_INVERSE = ("min", "max", "x**x")


@pytest.mark.parametrize("text", sorted(ORACLES))
def test_values_slopes_and_inverses_agree_with_mpmath(text):
    tree, oracle = parse_expression(text), ORACLES[text]
    x = np.array([0.3, 0.7]) + text.startswith("acosh")
    value, slope = evaluate_all([tree, tree.derivative("x")], {"x": x})
    np.testing.assert_allclose(value, [float(oracle(v)) for v in x], rtol=1e-14)
    np.testing.assert_allclose(slope, [float(mpmath.diff(oracle, v)) for v in x], rtol=1e-12)
    inverse = tree.solved_for("x", Name("y"))
    if text.startswith(NO_INVERSE):
        assert inverse is None
    else:
        np.testing.assert_allclose(inverse.evaluate({"y": value}), x, rtol=1e-13)


def combined(function, a, b):
    if function == "negative":
        return -a
    return Call(function, (a,) if function == "ln" else (a, b))


LEAVES = st.sampled_from([Name("x"), Name("a b"), Number(2.0), Number(-0.5), Number(1e-20)])
TREES = st.recursive(
    LEAVES,
    lambda trees: st.builds(
        combined, st.sampled_from([*"+-*/^", "max", "ln", "negative"]), trees, trees
    ),
    max_leaves=8,
)


@settings(max_examples=200)
@given(TREES)
def test_a_tree_survives_printing_and_saving(tree):
    assume(all(call.names or np.isfinite(call.evaluate({})) for call in tree.calls()))
    assert parse_expression(tree.text()) == tree
    assert from_plain(to_plain(tree), Expression) == tree


@pytest.mark.parametrize(
    ("names", "expected"),
    [("a", True), ("ac", True), ("b", True), ("ab", False), ("k", False), ("d", False)],
)
def test_linearity_is_joint(names, expected):
    tree = parse_expression("a*(x + b)*exp(-k*x) - c/2 + abs(d)")
    assert tree.is_linear_in(set(names)) is expected


def test_a_power_of_zero_has_finite_slopes_in_its_parameters():
    tree, values = parse_expression("(x/c)^h"), {"x": np.array([0.0, 8.0]), "c": 2.0, "h": 0.5}
    by_c, by_h = evaluate_all([tree.derivative("c"), tree.derivative("h")], values)
    np.testing.assert_allclose([by_c, by_h], [[0, -0.5], [0, 2 * math.log(4)]])
