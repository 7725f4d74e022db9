"""Plain arithmetic, parsed by recursive descent against the list of functions.

expression = product (("+" | "-") product)*
product    = signed (("*" | "/") signed)*
signed     = ("-" | "+") signed | atom [("^" | "**") signed]
atom       = number | "pi" | name | `quoted name` | "(" expression ")" | function "(" arguments ")"
"""

import difflib
from collections.abc import Callable, Collection
from typing import NoReturn

from basisfit._errors import BasisfitError, listing
from basisfit.formula.expression import Call, Expression, Name, Number
from basisfit.formula.operations import FUNCTIONS
from basisfit.formula.tokens import Tokens

# Saving a tree takes up to five of Python's 1,000 frames for each level.
MOST_DEPTH = 100
PI = Call("pi", ())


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
    tokens: Tokens, signs: Collection[str], operand: Callable[[Tokens], Expression]
) -> Expression:
    """Read operands joined by these signs, from left to right."""
    tree = operand(tokens)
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
        return Number(float(tokens.take().text))
    if tokens.peek().kind not in ("name", "quoted"):
        tokens.fail("a column's name")
    return Name(tokens.take().text)


def _function(tokens: Tokens) -> Expression:
    name = tokens.take().text
    if name.replace("arc", "a", 1) in FUNCTIONS:  # as numpy spells them
        name = name.replace("arc", "a", 1)
    if name == "I":
        return _atom(tokens)
    if name not in FUNCTIONS:
        refuse_call(name, FUNCTIONS)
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
    return call


def refuse_call(name: str, known: Collection[str]) -> NoReturn:
    """Refuse a function that is not among those known here."""
    close = difflib.get_close_matches(name.lower(), known, 1)
    hint = f"did you mean {close[0]}?" if close else f"choose from {listing(known, 99)}"
    raise BasisfitError(f"the formula cannot use {name}(...) here; {hint}")
