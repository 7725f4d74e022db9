"""The formula language, parsed by recursive descent. Nothing is run as code.

formula  = variable ("+" variable)* "~" sum
sum      = product ("+" product | "-" "1")*
product  = factor ("*" factor)*
factor   = "0" | "1" | "." | "(" sum ")" | keyword "(" arguments ")" | variable
variable = name | `quoted name` | transform "(" variable ")"
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from basisfit._errors import BasisfitError, listing
from basisfit._limits import require_few_functions
from basisfit.formula.arithmetic import refuse_call
from basisfit.formula.expression import Expression, Name
from basisfit.formula.tokens import Tokens
from basisfit.formula.variable import TRANSFORMS


@dataclass(frozen=True)
class TermCall:
    """One factor of a term, such as ``spline(x, size=5)``.

    A value is an `Expression`, a number, a quoted word, None or a list of values. The keyword of
    the constant is ``1``; that of a bare variable, and of the dot, is ``.``.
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
    return _ModelParser(Tokens(text), keywords).model()


class _ModelParser:
    def __init__(self, tokens: Tokens, keywords: Collection[str]) -> None:
        self._tokens, self._keywords = tokens, keywords
        self._intercept = True

    def model(self) -> ModelTree:
        tokens, targets = self._tokens, []
        if tokens.holds("~") and not tokens.accept("~"):
            targets.append(self._variable())
            while tokens.accept("+"):
                targets.append(self._variable())
            tokens.expect("~")
        products = self._sum()
        tokens.expect_end("+ or *")
        return ModelTree(tuple(targets), products, self._intercept)

    def _sum(self) -> Products:
        tokens, products = self._tokens, []
        while True:
            if tokens.accept("-"):
                if not tokens.accept("1", "number"):
                    tokens.fail("1", "terms cannot be subtracted, so list the ones you want")
                self._intercept = False
            elif tokens.accept("0", "number"):
                self._intercept = False
            else:
                products.extend(self._product())
                require_few_functions(len(products), "the formula")
            if not tokens.accept("+") and not tokens.sees("-"):
                return products

    def _product(self) -> Products:
        products, factors = self._factor(), 1
        while self._tokens.accept("*"):
            others, factors = self._factor(), factors + 1
            require_few_functions(max(len(products) * len(others), 2**factors), "the product")
            products = [left + right for left in products for right in others]
        return products

    def _factor(self) -> Products:
        tokens = self._tokens
        if tokens.sees("("):
            with tokens.brackets("(", ")"):
                return self._sum()
        if tokens.accept("1", "number"):
            return [(TermCall("1"),)]
        if tokens.accept("."):
            return [(TermCall("."),)]
        if tokens.sees_name_before("(") and tokens.peek().text in self._keywords:
            return [(self._call(tokens.take().text),)]
        return [(TermCall(".", (self._variable(),)),)]

    def _call(self, keyword: str) -> TermCall:
        tokens, arguments, options = self._tokens, [], []
        for _ in tokens.items("(", ")"):
            if tokens.sees_name_before("="):
                name = tokens.take().text
                tokens.expect("=")
                options.append((name, self._value()))
            elif tokens.peek().kind in ("name", "quoted"):
                arguments.append(self._variable())
            elif not tokens.accept("."):
                arguments.append(self._value())
        return TermCall(keyword, tuple(arguments), tuple(options))

    def _variable(self) -> Expression:
        tokens = self._tokens
        if tokens.sees_name_before("("):
            name = tokens.take().text
            if name not in TRANSFORMS and name in self._keywords:
                raise BasisfitError(
                    f"the formula cannot use {name}(...) here; it is a term of its own, and only "
                    f"{listing(TRANSFORMS)} go inside one"
                )
            if name not in TRANSFORMS:
                refuse_call(name, [*self._keywords, *TRANSFORMS])
            with tokens.brackets("(", ")"):
                return self._variable().apply(name)
        if tokens.peek().kind not in ("name", "quoted"):
            tokens.fail("a column's name")
        return Name(tokens.take().text)

    def _value(self) -> Any:
        tokens = self._tokens
        for opening, closing in ("()", "[]"):
            if tokens.sees(opening):
                return [self._value() for _ in tokens.items(opening, closing)]
        sign = -1 if tokens.accept("-") else 1
        token = tokens.peek()
        if token.kind == "number":
            whole = tokens.take().text.isdecimal() and len(token.text) < 19
            return sign * (int(token.text) if whole else float(token.text))
        if sign < 0 or token.kind not in ("text", "name"):
            tokens.fail("a number, a quoted word or a list", "values are not computed")
        tokens.take()
        if token.kind == "text":
            return token.text[1:-1]
        return None if token.text == "None" else Name(token.text)
