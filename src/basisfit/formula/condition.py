"""A condition on rows, such as ``site == 'A' and 0 < x <= 5``. It is never run as code.

condition  = all ("or" all)*
all        = single ("and" single)*
single     = "not" single | "(" condition ")" | side ["not"] "in" list | side (comparison side)+
side       = arithmetic | 'text'

As in SQL, a comparison with a missing value is neither true nor false, and selects no row.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Floats, Mask
from basisfit.formula.arithmetic import expression
from basisfit.formula.expression import Expression
from basisfit.formula.tokens import Tokens
from basisfit.io.batch import Batch, Kind, Labels
from basisfit.io.dates import to_days

_COMPARISONS = {
    **{"==": operator.eq, "=": operator.eq, "!=": operator.ne},
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
}
# Kleene's logic: with these values "and" is the least, "or" the greatest, and "not" a negation.
_FALSE, _UNKNOWN, _TRUE = -1, 0, 1

Side = Expression | str
Kinds = Mapping[str, Kind]


@dataclass(frozen=True)
class Condition:
    """The text of a condition, its columns and its tree."""

    text: str
    columns: tuple[str, ...]
    tree: _Comparison | _Junction

    def holds(self, batch: Batch, kinds: Kinds) -> Mask:
        """Whether each row meets it."""
        return np.broadcast_to(self.tree.truth(batch, kinds) == _TRUE, batch.length)


def parse_condition(text: object) -> Condition:
    """Parse a condition, or raise an error that says where it goes wrong."""
    if not isinstance(text, str):
        raise BasisfitError(
            f"where must be text such as \"site == 'A'\", not {type(text).__name__}"
        )
    parser = _ConditionParser(Tokens(text, "the condition"))
    tree = parser.any_of()
    parser.tokens.expect_end("'and' or 'or'")
    if not parser.columns:
        raise BasisfitError(f"the condition {text!r} names no column; leave a name out of quotes")
    return Condition(text, tuple(dict.fromkeys(parser.columns)), tree)


@dataclass(frozen=True)
class _Junction:
    join: Callable[[Any, Any], Any]
    parts: tuple[_Comparison | _Junction, ...]
    sign: int = 1

    def truth(self, batch: Batch, kinds: Kinds) -> Any:
        return self.sign * reduce(self.join, (part.truth(batch, kinds) for part in self.parts))


@dataclass(frozen=True)
class _Comparison:
    compare: Callable[[Any, Any], Any]
    sides: tuple[Side, Side]

    def truth(self, batch: Batch, kinds: Kinds) -> Any:
        if all(isinstance(side, str) or _is_text(side, batch) for side in self.sides):
            (left, is_left), (right, is_right) = (_texts(side, batch) for side in self.sides)
            known = is_left & is_right
        else:
            trees = [side for side in self.sides if isinstance(side, Expression)]
            dates = [tree for tree in trees if not tree.arguments and _is_dated(tree, kinds)]
            if dates and not all(tree.names for tree in trees):
                raise BasisfitError(
                    f"column {dates[0].names[0]!r} holds dates, and the condition compares it with "
                    "a number; put a date in quotes, as in '2024-03-01'"
                )
            is_dated = any(_is_dated(tree, kinds) for tree in trees)
            left, right = (_numbers(side, batch, is_dated) for side in self.sides)
            known = ~np.isnan(left) & ~np.isnan(right)
        return np.where(known, np.where(self.compare(left, right), _TRUE, _FALSE), _UNKNOWN)


def _is_text(tree: Expression, batch: Batch) -> bool:
    return not tree.arguments and any(isinstance(batch[name], Labels) for name in tree.names)


def _is_dated(tree: Expression, kinds: Kinds) -> bool:
    return any(kinds[name] is Kind.DATE for name in tree.names)


def _texts(side: Side, batch: Batch) -> tuple[Any, Any]:
    """Each row's text, and whether it has one."""
    if isinstance(side, str):
        return side, True
    labels = batch[side.names[0]]
    assert isinstance(labels, Labels)
    return np.array([*labels.levels, ""], dtype=object)[labels.codes], labels.codes >= 0


def _numbers(side: Side, batch: Batch, is_dated: bool) -> Any:
    if isinstance(side, Expression):
        return side.evaluate({name: _column_numbers(name, batch) for name in side.names})
    return to_days(side) if is_dated else _number(side, "the condition compares numbers with")


def _column_numbers(name: str, batch: Batch) -> Floats:
    """A column that the model takes as a category may still be numbers to the condition."""
    column = batch[name]
    if not isinstance(column, Labels):
        return column
    subject = f"the condition takes column {name!r} as numbers, but it holds"
    return np.array([*(_number(level, subject) for level in column.levels), np.nan])[column.codes]


def _number(text: str, subject: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise BasisfitError(
            f"{subject} the text {text!r}; compare text with text in quotes, as in site == 'A'"
        ) from None


class _ConditionParser:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.columns: list[str] = []

    def any_of(self) -> _Junction:
        return self._joined(np.maximum, self._all_of, "or", "|")

    def _all_of(self) -> _Junction:
        return self._joined(np.minimum, self._single, "and", "&")

    def _joined(self, join: Any, part: Callable[[], _Junction], word: str, sign: str) -> _Junction:
        parts = [part()]
        while self._accept_word(word) or self.tokens.accept(sign) or self.tokens.accept(sign * 2):
            parts.append(part())
        return _Junction(join, tuple(parts))

    def _accept_word(self, word: str) -> bool:
        return self.tokens.accept(word, "name") or self.tokens.accept(word.upper(), "name")

    def _single(self) -> _Junction:
        tokens = self.tokens
        if self._accept_word("not") or tokens.accept("!"):
            with tokens.nested():
                return _Junction(np.minimum, (self._single(),), -1)
        if tokens.sees("(") and not self._brackets_arithmetic():
            with tokens.brackets("(", ")"):
                return self.any_of()
        sides, signs = [self._side()], []
        if (is_negated := self._accept_word("not")) | (is_list := self._accept_word("in")):
            if not is_list:
                tokens.fail("in", "write g not in ['a', 'b']")
            return self._among(sides[0], -1 if is_negated else 1)
        while tokens.sees(*_COMPARISONS):
            signs.append(_COMPARISONS[tokens.take().text])
            sides.append(self._side())
        if not signs:
            tokens.fail("a comparison: ==, !=, <, <=, >, >= or in")
        return _Junction(np.minimum, tuple(map(_Comparison, signs, itertools.pairwise(sides))))

    def _brackets_arithmetic(self) -> bool:
        inside = map(self.tokens.peek, range(self.tokens.bracket_length()))
        return not any(t.kind != "quoted" and t.text in (*_COMPARISONS, "in", "IN") for t in inside)

    def _among(self, side: Side, sign: int) -> _Junction:
        brackets = "()" if self.tokens.sees("(") else "[]"
        choices = [self._side() for _ in self.tokens.items(*brackets)]
        if not choices:
            raise BasisfitError("the condition has an empty list; give at least one value")
        return _Junction(
            np.maximum, tuple(_Comparison(operator.eq, (side, c)) for c in choices), sign
        )

    def _side(self) -> Side:
        if self.tokens.peek().kind == "text":
            return self.tokens.take().text[1:-1]
        tree = expression(self.tokens)
        self.columns += tree.names
        return tree
