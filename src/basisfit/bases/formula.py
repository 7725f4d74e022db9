"""The formula language, parsed by recursive descent against a whitelist. Nothing is evaluated.

formula  = variable ("+" variable)* "~" sum
sum      = product ("+" product | "-" "1")*
product  = factor ("*" factor)*
factor   = "0" | "1" | "." | "(" sum ")" | family "(" arguments ")" | variable
variable = name | `quoted name` | transform "(" variable ")"
"""

import difflib
import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from basisfit._errors import BasisfitError, listing
from basisfit._limits import MOST_FORMULA_CHARACTERS, MOST_FORMULA_NESTING, require_few_functions
from basisfit.bases.basis import Basis, Family
from basisfit.bases.categorical import Categorical
from basisfit.bases.fourier import Fourier
from basisfit.bases.gaussian import Gaussian
from basisfit.bases.linear import Constant, Linear
from basisfit.bases.mds import MDS
from basisfit.bases.pca import PCA
from basisfit.bases.polynomial import Polynomial
from basisfit.bases.sigmoid import Sigmoid, Tanh
from basisfit.bases.spline import Spline
from basisfit.formula.variable import TRANSFORMS, Variable

FAMILIES: dict[str, type[Family]] = {
    family.keyword: family
    for family in (Polynomial, Spline, Gaussian, Sigmoid, Tanh, Fourier, PCA, MDS, Categorical)
}

_TOKEN = re.compile(
    r"""\s*(?: (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
             | (?P<name>[^\W\d][\w.]*)
             | `(?P<quoted>[^`]+)`
             | (?P<text>'[^']*'|"[^"]*")
             | (?P<symbol>\*\*|\S) )""",
    re.VERBOSE,
)
_HINTS = {
    "^": "for powers write poly(x, 2)",
    "**": "for powers write poly(x, 2)",
    ":": "for an interaction write a * b",
    "=": "write ~ between the target and its terms",
}
_AWKWARD = "put backticks round a name with spaces or symbols, as in `flow (l/s)`"


@dataclass(frozen=True)
class Formula:
    """What a formula says: the targets (none if it has no ``~``), the terms, the intercept."""

    targets: tuple[Variable, ...]
    basis: Basis
    intercept: bool


def parse(text: str) -> Formula:
    """Parse a formula, or raise an error that says where it goes wrong."""
    if len(text) > MOST_FORMULA_CHARACTERS:
        raise BasisfitError(
            f"the formula has {len(text):,} characters, and the limit is "
            f"{MOST_FORMULA_CHARACTERS:,}; write . for all the other columns"
        )
    return _Parser(text).formula()


class _Token(NamedTuple):
    kind: str
    text: str
    at: int


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        matches = _TOKEN.finditer(text.rstrip())
        found = ((match, str(match.lastgroup)) for match in matches)
        self._tokens = [_Token(kind, match[kind], match.start(kind)) for match, kind in found]
        self._tokens += [_Token("end", "", len(text))] * 2
        self._next = self._depth = 0
        self._intercept = True

    def formula(self) -> Formula:
        targets = []
        if any(token[:2] == ("symbol", "~") for token in self._tokens) and not self._accept("~"):
            targets.append(self._variable())
            while self._accept("+"):
                targets.append(self._variable())
            self._expect("~")
        basis = self._sum()
        if self._peek().kind != "end":
            self._fail("+ or *")
        return Formula(tuple(targets), basis, self._intercept)

    def _sum(self) -> Basis:
        products: list[tuple[Family, ...]] = []
        while True:
            if self._accept("-"):
                if not self._accept("1", "number"):
                    self._fail("1", "terms cannot be subtracted, so list the ones you want")
                self._intercept = False
            elif self._accept("0", "number"):
                self._intercept = False
            else:
                products.extend(self._product().products)
                require_few_functions(len(products), "the formula")
            if not self._accept("+") and self._peek()[:2] != ("symbol", "-"):
                return Basis(products)

    def _product(self) -> Basis:
        basis, factors = self._factor(), 1
        while self._accept("*"):
            basis, factors = basis * self._factor(), factors + 1
            require_few_functions(2**factors, "the product")
        return basis

    def _factor(self) -> Basis:
        if self._accept("1", "number"):
            return Constant()
        if self._accept("."):
            return Linear()
        if self._peek()[:2] == ("symbol", "("):
            with self._brackets("(", ")"):
                return self._sum()
        if self._is_call() and self._peek().text in FAMILIES:
            return self._family(FAMILIES[self._take().text])
        return Linear(self._variable())

    def _family(self, family: type[Family]) -> Family:
        columns: list[Any] = []
        options: dict[str, Any] = {}
        parameters = inspect.signature(family).parameters.values()
        known = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
        for _ in self._items("(", ")"):
            if self._peek().kind == "name" and self._peek(1)[:2] == ("symbol", "="):
                name = self._take().text
                if name not in known or name in options:
                    raise BasisfitError(
                        f"{family.keyword} cannot take {name}= here; "
                        f"its options, each once, are: {listing(known) or 'none'}"
                    )
                self._expect("=")
                options[name] = self._value()
            elif self._peek().kind in ("name", "quoted"):
                columns.append(self._variable())
            elif not self._accept("."):
                value = self._value()
                if family is Polynomial and value == "auto":
                    options["degree"] = value
                else:
                    columns.append(value)
        return family(*columns, **options)

    def _variable(self) -> Variable:
        if self._is_call():
            name = self._take().text
            if name not in TRANSFORMS:
                known = [*FAMILIES, *TRANSFORMS]
                close = difflib.get_close_matches(name.lower(), known, 1)
                hint = f"did you mean {close[0]}?" if close else f"choose from {listing(known, 99)}"
                if name in FAMILIES:
                    hint = f"it is a term of its own, and only {listing(TRANSFORMS)} go inside one"
                raise BasisfitError(f"the formula cannot use {name}(...) here; {hint}")
            with self._brackets("(", ")"):
                inner = self._variable()
            return Variable(inner.column, (*inner.transforms, name))
        if self._peek().kind not in ("name", "quoted"):
            self._fail("a column's name")
        return Variable(self._take().text)

    def _value(self) -> Any:
        for opening, closing in ("()", "[]"):
            if self._peek()[:2] == ("symbol", opening):
                return [self._value() for _ in self._items(opening, closing)]
        sign = -1 if self._accept("-") else 1
        token = self._peek()
        if token.kind == "number":
            whole = self._take().text.isdecimal() and len(token.text) < 19
            return sign * (int(token.text) if whole else float(token.text))
        if sign < 0 or token.kind not in ("text", "name"):
            self._fail("a number, a quoted word or a list", "values are not computed")
        self._take()
        if token.kind == "text":
            return token.text[1:-1]
        return None if token.text == "None" else token.text

    def _items(self, opening: str, closing: str) -> Iterator[None]:
        """Yield once before each item of a bracketed list."""
        with self._brackets(opening, closing):
            while self._peek()[:2] != ("symbol", closing):
                yield
                if not self._accept(","):
                    break

    @contextmanager
    def _brackets(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        self._depth += 1
        if self._depth > MOST_FORMULA_NESTING:
            raise BasisfitError(
                f"the formula nests brackets past the limit of {MOST_FORMULA_NESTING}; flatten it"
            )
        yield
        self._depth -= 1
        self._expect(closing)

    def _peek(self, ahead: int = 0) -> _Token:
        return self._tokens[self._next + ahead]

    def _take(self) -> _Token:
        self._next += 1
        return self._tokens[self._next - 1]

    def _is_call(self) -> bool:
        return self._peek().kind == "name" and self._peek(1)[:2] == ("symbol", "(")

    def _accept(self, text: str, kind: str = "symbol") -> bool:
        found = self._peek()[:2] == (kind, text)
        self._next += found
        return found

    def _expect(self, symbol: str) -> None:
        if not self._accept(symbol):
            self._fail(symbol)

    def _fail(self, expected: str, hint: str = _AWKWARD) -> NoReturn:
        token = self._peek()
        before = self._text[max(token.at - 40, 0) : token.at].strip()
        if token.kind == "end":
            raise BasisfitError(f"the formula ends after {before!r}, where it needs {expected}")
        raise BasisfitError(
            f"the formula has {token.text[:40]!r} at character {token.at + 1}, after {before!r}, "
            f"where it needs {expected}; {_HINTS.get(token.text, hint)}"
        )
