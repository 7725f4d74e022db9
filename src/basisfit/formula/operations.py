"""Every operator and function that an expression can hold: its value, slopes and inverse."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

# How tightly written text holds together, in the usual order of arithmetic.
SUM, PRODUCT, NEGATION, POWER, ATOM = range(5)


@dataclass(frozen=True)
class Operation:
    """One function of ``arity`` arguments.

    Attributes
    ----------
    evaluate
        On arrays.
    slopes
        From the expressions of the result and of the arguments, the derivative by each argument.
    inverses
        From the same, each argument's principal value in terms of the result and the others.
    landmarks
        From the arguments, expressions that are 0 at a pole, kink, peak or end of its domain.
    needs
        The arguments that it accepts, to follow its name in a message.
    is_steep
        Whether a slope is infinite somewhere that the value is finite.
    """

    evaluate: Callable[..., Any]
    slopes: Callable[..., list[Any]]
    inverses: Callable[..., list[Any]] | None = None
    landmarks: Callable[..., list[Any]] = lambda *arguments: list(arguments)
    needs: str = "smaller values"
    arity: int = 1
    binding: int = ATOM
    is_steep: bool = False


def _function(
    evaluate: Callable[..., Any],
    slope: Callable[[Any, Any], Any],
    inverse: Callable[[Any], Any] | None = None,
    **others: Any,
) -> Operation:
    inverses = None if inverse is None else lambda y, x: [inverse(y)]
    return Operation(evaluate, lambda y, x: [slope(y, x)], inverses, **others)


def _choice(evaluate: Callable[..., Any], direction: int) -> Operation:
    def slopes(y: Any, a: Any, b: Any) -> list[Any]:
        lead = direction * (a - b).apply("sign")
        return [(1 + lead) / 2, (1 - lead) / 2]

    return Operation(evaluate, slopes, landmarks=lambda a, b: [a - b], arity=2)


def _scale(factor: Any, value: Any) -> Any:
    product = factor * value
    return np.where(factor == 0, 0.0, product) if np.isnan(product).any() else product


def _nowhere(*arguments: Any) -> list[Any]:
    return []


def _units(x: Any) -> list[Any]:
    return [x - 1, x + 1]


def _power(base: Any, exponent: Any) -> Any:
    return np.asarray(base) ** exponent  # the operator has quick ways to square and to invert


_POSITIVE, _UNIT = "values above 0", "values from -1 to 1"
_LOGARITHM = _function(np.log, lambda y, x: 1 / x, lambda y: y.apply("exp"), needs=_POSITIVE)

OPERATORS = {
    "+": Operation(
        np.add,
        lambda y, a, b: [1, 1],
        lambda y, a, b: [y - b, y - a],
        _nowhere,
        arity=2,
        binding=SUM,
    ),
    "-": Operation(
        np.subtract,
        lambda y, a, b: [1, -1],
        lambda y, a, b: [y + b, a - y],
        _nowhere,
        arity=2,
        binding=SUM,
    ),
    "*": Operation(
        np.multiply,
        lambda y, a, b: [b, a],
        lambda y, a, b: [y / b, y / a],
        _nowhere,
        arity=2,
        binding=PRODUCT,
    ),
    "/": Operation(
        np.divide,
        lambda y, a, b: [1 / b, -y / b],
        # Not simplified, so that with a zero in it there is still a value for each y.
        lambda y, a, b: [y.apply("*", b), a.apply("/", y)],
        lambda a, b: [b],
        needs="a divisor other than 0",
        arity=2,
        binding=PRODUCT,
    ),
    "^": Operation(
        _power,
        lambda y, a, b: [b * a ** (b - 1), y.apply("scale", a.apply("log"))],
        lambda y, a, b: [y.root(b), y.apply("max", 0).apply("log") / a.apply("log")],
        needs="a base above 0, or a whole power of one that is not 0",
        arity=2,
        binding=POWER,
        is_steep=True,
    ),
    "negative": _function(
        np.negative, lambda y, x: -1, lambda y: -y, landmarks=_nowhere, binding=NEGATION
    ),
}

# What a formula may call by name.
FUNCTIONS = {
    "log": _LOGARITHM,
    "ln": _LOGARITHM,
    "log2": _function(np.log2, lambda y, x: 1 / (x * math.log(2)), lambda y: 2**y, needs=_POSITIVE),
    "log10": _function(
        np.log10, lambda y, x: 1 / (x * math.log(10)), lambda y: 10**y, needs=_POSITIVE
    ),
    "log1p": _function(
        np.log1p,
        lambda y, x: 1 / (1 + x),
        lambda y: y.apply("expm1"),
        landmarks=_units,
        needs="values above -1",
    ),
    "sqrt": _function(
        np.sqrt,
        lambda y, x: 0.5 / y,
        lambda y: y.apply("max", 0) ** 2,
        needs="values of 0 or more",
        is_steep=True,
    ),
    "exp": _function(
        np.exp, lambda y, x: y, lambda y: y.apply("max", 0).apply("log"), needs="values below 709"
    ),
    "expm1": _function(
        np.expm1,
        lambda y, x: x.apply("exp"),
        lambda y: y.apply("max", -1).apply("log1p"),
        needs="values below 709",
    ),
    "abs": _function(np.abs, lambda y, x: x.apply("sign"), lambda y: y.apply("max", 0)),
    "min": _choice(np.minimum, -1),
    "max": _choice(np.maximum, 1),
    "sin": _function(np.sin, lambda y, x: x.apply("cos"), lambda y: y.clipped(-1, 1).apply("asin")),
    "cos": _function(
        np.cos, lambda y, x: -x.apply("sin"), lambda y: y.clipped(-1, 1).apply("acos")
    ),
    "tan": _function(
        np.tan,
        lambda y, x: 1 + y**2,
        lambda y: y.apply("atan"),
        landmarks=lambda x: [x.apply("cos")],
    ),
    "asin": _function(
        np.arcsin,
        lambda y, x: ((1 - x) * (1 + x)) ** -0.5,
        lambda y: y.clipped(-math.pi / 2, math.pi / 2).apply("sin"),
        landmarks=_units,
        needs=_UNIT,
    ),
    "acos": _function(
        np.arccos,
        lambda y, x: -(((1 - x) * (1 + x)) ** -0.5),
        lambda y: y.clipped(0, math.pi).apply("cos"),
        landmarks=_units,
        needs=_UNIT,
    ),
    "atan": _function(
        np.arctan,
        lambda y, x: 1 / (1 + x**2),
        lambda y: y.clipped(-math.pi / 2, math.pi / 2).apply("tan"),
    ),
    "sinh": _function(np.sinh, lambda y, x: x.apply("cosh"), lambda y: y.apply("asinh")),
    "cosh": _function(
        np.cosh, lambda y, x: x.apply("sinh"), lambda y: y.apply("max", 1).apply("acosh")
    ),
    "tanh": _function(
        np.tanh, lambda y, x: x.apply("cosh") ** -2, lambda y: y.clipped(-1, 1).apply("atanh")
    ),
    "asinh": _function(np.arcsinh, lambda y, x: (x**2 + 1) ** -0.5, lambda y: y.apply("sinh")),
    "acosh": _function(
        np.arccosh,
        lambda y, x: ((x - 1) * (x + 1)) ** -0.5,
        lambda y: y.apply("max", 0).apply("cosh"),
        landmarks=_units,
        needs="values of 1 or more",
    ),
    "atanh": _function(
        np.arctanh,
        lambda y, x: 1 / ((1 - x) * (1 + x)),
        lambda y: y.apply("tanh"),
        landmarks=_units,
        needs="values between -1 and 1",
    ),
}

OPERATIONS = {
    **OPERATORS,
    **FUNCTIONS,
    "pi": Operation(lambda: math.pi, lambda y: [], arity=0),
    # Only derivatives and inverses hold these. In scale(a, b) = a·b, 0 times infinity is 0.
    "sign": _function(np.sign, lambda y, x: 0),
    "scale": Operation(_scale, lambda y, a, b: [b, a], arity=2),
}
