"""A formula's text as tokens, read one by one, with errors that say where it goes wrong."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple, NoReturn

from basisfit._errors import BasisfitError
from basisfit._limits import MOST_FORMULA_CHARACTERS, MOST_FORMULA_NESTING
from basisfit.formula.bars import random_terms

_TOKEN = re.compile(
    r"""\s*(?: (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
             | (?P<name>[^\W\d][\w.]*)
             | `(?P<quoted>(?:[^`]|``)+)`
             | (?P<text>'[^']*'|"[^"]*")
             | (?P<symbol>\*\*|[<>=!]=|&&|\|\||\S) )""",
    re.VERBOSE,
)
_IN_ARITHMETIC = "a term takes no power or divisor; write poly(x, 2), or arithmetic as in I(x^2/3)"
# By the symbol that was not expected in a formula.
_HINTS = {
    **dict.fromkeys(["^", "**", "/"], _IN_ARITHMETIC),
    ":": "an interaction is a * b, so write {before} * {after}, which holds each alone too; "
    "the bare product of two numbers is I({before}*{after})",
    "=": "write one ~ between the target and its terms, or one = in an equation",
}
_AWKWARD = "put backticks round a name with spaces or symbols, as in `flow (l/s)`"


class Token(NamedTuple):
    """A number, name, quoted name, text or symbol, or the end; and where it starts."""

    kind: str
    text: str
    at: int


class Tokens:
    """A cursor over the tokens of a text, which messages call ``subject``.

    ``terms`` are the keywords of the families, where the text is a model's formula.
    """

    def __init__(
        self, text: str, subject: str = "the formula", terms: Collection[str] = ()
    ) -> None:
        if len(text) > MOST_FORMULA_CHARACTERS:
            raise BasisfitError(
                f"{subject} has {len(text):,} characters, and the limit is "
                f"{MOST_FORMULA_CHARACTERS:,}; write . for all the other columns"
            )
        self._text, self.subject, self.terms = text, subject, terms
        found = ((match, str(match.lastgroup)) for match in _TOKEN.finditer(text.rstrip()))
        self._tokens = [
            Token(
                kind,
                match[kind].replace("``", "`") if kind == "quoted" else match[kind],
                match.start(kind),
            )
            for match, kind in found
        ]
        self._tokens.append(Token("end", "", len(text)))
        self._next = self._depth = 0

    def holds(self, symbol: str) -> bool:
        """Whether this symbol occurs anywhere."""
        return any(token[:2] == ("symbol", symbol) for token in self._tokens)

    def peek(self, ahead: int = 0) -> Token:
        """A token that is still to be read."""
        return self._tokens[min(self._next + ahead, len(self._tokens) - 1)]

    def sees(self, *symbols: str, ahead: int = 0) -> bool:
        """Whether that token is one of these symbols."""
        token = self.peek(ahead)
        return token.kind == "symbol" and token.text in symbols

    def sees_name_before(self, symbol: str) -> bool:
        """Whether a call or an option begins here."""
        return self.peek().kind == "name" and self.sees(symbol, ahead=1)

    def bracket_length(self) -> int:
        """The number of tokens from the bracket that comes next to its partner, or to the end."""
        length, depth = 1, 1
        while depth and self.peek(length).kind != "end":
            depth += self.sees("(", ahead=length) - self.sees(")", ahead=length)
            length += 1
        return length

    def arguments(self) -> list[str]:
        """The text of each item in the bracket that comes next, which is left unread."""
        cuts, depth = [self.peek().at], 0
        for ahead in range(self.bracket_length()):
            depth += self.sees("(", "[", ahead=ahead) - self.sees(")", "]", ahead=ahead)
            if depth == 0 or (depth == 1 and self.sees(",", ahead=ahead)):
                cuts.append(self.peek(ahead).at)
        return [self._text[start + 1 : end].strip() for start, end in pairwise(cuts)]

    def take(self) -> Token:
        """Read the next token."""
        token = self.peek()
        self._next += 1
        return token

    def accept(self, text: str, kind: str = "symbol") -> bool:
        """Read the next token if it is this one."""
        found = self.peek()[:2] == (kind, text)
        self._next += found
        return found

    def expect(self, symbol: str) -> None:
        """Read a symbol that must come next."""
        if not self.accept(symbol):
            self.fail(symbol)

    def expect_end(self, alternative: str) -> None:
        """Refuse anything more, saying what could have continued the text."""
        if self.peek().kind != "end":
            self.fail(alternative)

    def items(self, opening: str, closing: str) -> Iterator[None]:
        """Yield once before each item of a bracketed list."""
        with self.brackets(opening, closing):
            while not self.sees(closing):
                yield
                if not self.accept(","):
                    break

    @contextmanager
    def brackets(self, opening: str, closing: str) -> Iterator[None]:
        """Read these before and after the block."""
        self.expect(opening)
        with self.nested():
            yield
        self.expect(closing)

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Count a level of the parser's recursion, to stop well before Python's own limit."""
        self._depth += 1
        if self._depth > MOST_FORMULA_NESTING:
            raise BasisfitError(
                f"{self.subject} nests brackets past the limit of {MOST_FORMULA_NESTING}; "
                "flatten it"
            )
        yield
        self._depth -= 1

    def fail(self, expected: str, hint: str = _AWKWARD) -> NoReturn:
        """Refuse the next token."""
        token = self.peek()
        before = self._text[max(token.at - 40, 0) : token.at].strip()
        if token.kind == "end":
            raise BasisfitError(f"{self.subject} ends after {before!r}, where it needs {expected}")
        if self.terms and self.sees("|", "||"):
            after = self._text[token.at + len(token.text) :]
            hint = random_terms(self._text[: token.at], token.text, after)
        elif self.terms and self.sees(*_HINTS):
            near = (self.peek(ahead).text[:40] for ahead in (-1, 1))
            hint = _HINTS[token.text].format(**dict(zip(("before", "after"), near, strict=True)))
        raise BasisfitError(
            f"{self.subject} has {token.text[:40]!r} at character {token.at + 1}, after "
            f"{before!r}, where it needs {expected}; {hint}"
        )
