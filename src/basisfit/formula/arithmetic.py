"""Plain arithmetic, parsed by recursive descent against the list of functions.

expression = product (("+" | "-") product)*
product    = signed (("*" | "/") signed)*
signed     = ("-" | "+") signed | atom [("^" | "**") signed]
atom       = number | "pi" | name | `quoted name` | "(" expression ")" | function "(" arguments ")"
"""

import math
from collections.abc import Callable, Collection

from basisfit._errors import BasisfitError
from basisfit.formula.dialects import refuse_call
from basisfit.formula.expression import Call, Expression, Name, Number
from basisfit.formula.operations import FUNCTIONS
from basisfit.formula.tokens import Tokens

# Saving a tree takes up to five of Python's 1,000 frames for each level.
MOST_DEPTH = 100
PI = Call("pi", ())
_NUMPY_NAMES = {
    f"arc{name[1:]}": name for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")
}
CALLABLE = ("I", *FUNCTIONS, *_NUMPY_NAMES)


def parse_expression(text: str) -> Expression:
    """The tree of a whole text."""
    tokens = Tokens(text)
    tree = expression(tokens)
    tokens.expect_end("an operator")
    return tree


def expression(tokens: Tokens) -> Expression:
    """Read as much arithmetic as there is."""
    return chain(tokens, ("+", "-"), product)


def product(tokens: Tokens) -> Expression:
    """Read up to the next + or − outside brackets."""
    return chain(tokens, ("*", "/"), signed)


def chain(
    tokens: Tokens,
    signs: Collection[str],
    operand: Callable[[Tokens], Expression],
    first: Expression | None = None,
) -> Expression:
    """Read operands joined by these signs, from left to right; the first may have been read."""
    tree = first or operand(tokens)
    while tokens.sees(*signs):
        tree = _call(tokens.take().text, tree, operand(tokens))
    return tree


def signed(tokens: Tokens) -> Expression:
    """Read one operand, with its sign and its power."""
    if tokens.sees("-", "+"):
        with tokens.nested():
            return -signed(tokens) if tokens.take().text == "-" else signed(tokens)
    base = _atom(tokens)
    if tokens.accept("^") or tokens.accept("**"):
        with tokens.nested():
            return _call("^", base, signed(tokens))
    return base


def _atom(tokens: Tokens) -> Expression:
    if tokens.sees("("):
        with tokens.brackets("(", ")"):
            return expression(tokens)
    if tokens.sees_name_before("("):
        return _function(tokens)
    if tokens.accept("pi", "name"):
        return PI
    if tokens.peek().kind == "number":
        return _finite(Number(float(tokens.take().text)))
    if tokens.peek().kind not in ("name", "quoted"):
        tokens.fail("a column's name")
    return Name(tokens.take().text)


def _function(tokens: Tokens) -> Expression:
    if tokens.peek().text not in CALLABLE:
        refuse_call(tokens, CALLABLE)
    written = tokens.take().text
    name = _NUMPY_NAMES.get(written, written)
    if name == "I":
        return _atom(tokens)
    arguments = [expression(tokens) for _ in tokens.items("(", ")")]
    arity = FUNCTIONS[name].arity
    while arity == 2 and len(arguments) > 2:
        arguments[:2] = [_call(name, *arguments[:2])]
    if len(arguments) != arity:
        wanted = "one value" if arity == 1 else "two values or more"
        raise BasisfitError(f"{name}(...) takes {wanted}, and was given {len(arguments)}")
    return _call(name, *arguments)


def _call(function: str, *arguments: Expression) -> Expression:
    call = Call(function, arguments)
    if call.depth > MOST_DEPTH:
        raise BasisfitError(
            f"an expression chains more than {MOST_DEPTH} operations; compute it as a column"
        )
    return call if call.names else _finite(call)


def _finite(constant: Expression) -> Expression:
    if not math.isfinite(constant.evaluate({})):
        raise BasisfitError(
            f"the constant {constant.text()[:80]} is not a finite number; correct it"
        )
    return constant
