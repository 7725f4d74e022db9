"""The formula language, parsed by recursive descent. Nothing is run as code.

formula  = [target ("+" target)*] "~" sum
sum      = product ("+" product | "-" "1")*
product  = factor ("*" factor)*
factor   = "0" | "1" | "." | "(" sum ")" | keyword "(" arguments ")" | signed ("/" signed)*

Between terms + adds and * crosses. Everywhere else they are arithmetic, as are / and ^.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from basisfit._errors import BasisfitError
from basisfit._limits import require_few_functions
from basisfit.formula.arithmetic import CALLABLE, PI, chain, expression, product, signed
from basisfit.formula.dialects import refuse_call
from basisfit.formula.expression import Call, Expression, Name
from basisfit.formula.tokens import Tokens

_BINDS_TIGHTER = ("/", "^", "**")
_ENDS_A_VALUE = (",", ")", "]")


@dataclass(frozen=True)
class TermCall:
    """One factor of a term, such as ``spline(x, size=5)``.

    A value is an `Expression`, a number, a quoted word or a list of values. The keyword of the
    constant is ``1``; that of a bare variable, and of the dot, is ``.``.
    """

    keyword: str
    arguments: tuple[Any, ...] = ()
    options: tuple[tuple[str, Any], ...] = ()


Products = list[tuple[TermCall, ...]]


@dataclass(frozen=True)
class ModelTree:
    """The targets (none without a ``~``), the terms multiplied out, and the intercept."""

    targets: tuple[Expression, ...]
    products: Products
    intercept: bool


def parse_model(text: str, keywords: Collection[str]) -> ModelTree:
    """Parse a formula in which these keywords name families of terms."""
    return _ModelParser(Tokens(text, terms=keywords)).model()


class _ModelParser:
    def __init__(self, tokens: Tokens) -> None:
        self._tokens, self._intercept = tokens, True

    def model(self) -> ModelTree:
        tokens, targets = self._tokens, []
        if tokens.holds("~") and not tokens.accept("~"):
            targets = self._targets()
            tokens.expect("~")
        products = self._sum()
        tokens.expect_end("+ or *")
        return ModelTree(tuple(targets), products, self._intercept)

    def _targets(self) -> list[Expression]:
        tokens, trees, signs = self._tokens, [product(self._tokens)], set()
        while tokens.sees("+", "-"):
            signs.add(tokens.peek().text)
            if len(signs) > 1:
                tokens.fail("~", "+ lists several targets, so put a sum and a difference in I(...)")
            if tokens.accept("+"):
                trees.append(product(tokens))
            else:
                trees.append(chain(tokens, ("-",), product, trees.pop()))
        hint = "+ lists several targets, so write a sum as in I(y + 273.15)"
        return [_variable(tree, hint) for tree in trees]

    def _sum(self) -> Products:
        tokens = self._tokens
        products: Products = []
        while True:
            if tokens.accept("-"):
                if not self._accept_alone("1"):
                    hint = "terms cannot be subtracted, and a difference is written I(a - b)"
                    if any(call.keyword == "auto" for calls in products for call in calls):
                        hint = "to leave columns out, write auto(without=(a, b))"
                    tokens.fail("1", hint)
                self._intercept = False
            elif self._accept_alone("0"):
                self._intercept = False
            else:
                products.extend(self._product())
                require_few_functions(len(products), "the formula")
            if not tokens.accept("+") and not tokens.sees("-"):
                return products

    def _accept_alone(self, number: str) -> bool:
        tokens = self._tokens
        return not tokens.sees(*_BINDS_TIGHTER, ahead=1) and tokens.accept(number, "number")

    def _product(self) -> Products:
        products, factors = self._factor(), 1
        while self._tokens.accept("*"):
            others, factors = self._factor(), factors + 1
            require_few_functions(max(len(products) * len(others), 2**factors), "the product")
            products = [left + right for left in products for right in others]
        return products

    def _factor(self) -> Products:
        tokens = self._tokens
        if tokens.sees("(") and not tokens.sees(*_BINDS_TIGHTER, ahead=tokens.bracket_length()):
            with tokens.brackets("(", ")"):
                return self._sum()
        if self._accept_alone("1"):
            return [(TermCall("1"),)]
        if tokens.accept("."):
            return [(TermCall("."),)]
        if tokens.sees_name_before("(") and tokens.peek().text in tokens.terms:
            return [(self._call(tokens.take().text),)]
        if tokens.sees_name_before("(") and tokens.peek().text not in CALLABLE:
            refuse_call(tokens, [*tokens.terms, *CALLABLE])
        if tokens.sees("+"):
            tokens.fail("a column's name")
        is_bracketed, tree = tokens.sees("("), chain(tokens, ("/",), signed)
        if is_bracketed:
            _refuse_crossing_by_power(tree)
        hint = "between terms + adds and * crosses, so put arithmetic in I(...), as in I(2*x + 1)"
        return [(TermCall(".", (_variable(tree, hint),)),)]

    def _call(self, keyword: str) -> TermCall:
        tokens, arguments, options = self._tokens, [], []
        for _ in tokens.items("(", ")"):
            if tokens.sees_name_before("="):
                name = tokens.take().text
                tokens.expect("=")
                is_term = tokens.sees_name_before("(") and tokens.peek().text == "cat"
                options.append((name, self._call(tokens.take().text) if is_term else self._value()))
            elif not tokens.accept("."):
                value = expression(tokens) if tokens.sees("(") else self._value()
                arguments.append(_pi_as_column(value) if isinstance(value, Expression) else value)
        return TermCall(keyword, tuple(arguments), tuple(options))

    def _value(self) -> Any:
        tokens = self._tokens
        if tokens.sees("["):
            return [self._value() for _ in tokens.items("[", "]")]
        if tokens.sees("(") and tokens.sees(*_ENDS_A_VALUE, ahead=tokens.bracket_length()):
            return [self._value() for _ in tokens.items("(", ")")]
        if tokens.peek().kind == "text":
            return tokens.take().text[1:-1]
        signs = int(tokens.sees("-"))
        if tokens.peek(signs).kind != "number" or not tokens.sees(*_ENDS_A_VALUE, ahead=signs + 1):
            return expression(tokens)
        sign, digits = -1 if tokens.accept("-") else 1, tokens.take().text
        return sign * (int(digits) if digits.isdecimal() and len(digits) < 19 else float(digits))


def _variable(tree: Expression, hint: str) -> Expression:
    tree = _pi_as_column(tree)
    if not tree.names:
        raise BasisfitError(f"the formula has {tree.text()} where it needs a column; {hint}")
    return tree


def _pi_as_column(tree: Expression) -> Expression:
    """Where a column is needed and no other is named, pi can only be one."""
    if tree.names or not isinstance(tree, Call):
        return tree
    if tree == PI:
        return Name("pi")
    return Call(tree.function, tuple(map(_pi_as_column, tree.arguments)))


def _refuse_crossing_by_power(tree: Expression) -> None:
    """In R, (a + b)^2 means a * b. Squaring the sum unasked would be a silent surprise."""
    calls = tree.calls()
    if tree.names[1:] and calls[-1].function == "^" and all(c.function == "+" for c in calls[:-1]):
        raise BasisfitError(
            f"{tree.text()} could mean two things; write I({tree.text()}) for the power of the "
            "sum, or a * b for each interaction"
        )
