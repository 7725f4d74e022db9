"""An export as one formula, in the functions that Excel 2007 and LibreOffice share.

A formula has no variables, so a value is written out wherever it is used. A loop becomes
SUMPRODUCT over arrays of constants. Indices count from 1.
"""

import itertools
import re
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Floats
from basisfit.export.formulas import outputs
from basisfit.export.names import quoted
from basisfit.export.options import DEFAULT_NAME, ExportOptions
from basisfit.formula.operations import ATOM, FUNCTIONS, PRODUCT, SUM
from basisfit.formula.variable import Variable
from basisfit.formula.writer import Code, Index, Writer, as_numbers
from basisfit.io.batch import MISSING_LEVEL
from basisfit.model.state import State

# Excel's limit on the length of a formula.
_MOST_CHARACTERS = 8192
# Excel's limit on nested functions.
_MOST_NESTING = 64
# Excel's limit on the values of CHOOSE.
_MOST_CHOICES = 254
# Excel allows a string 255 UTF-16 units, and a character may take two.
_LONGEST_TEXT = 120

_FUNCTIONS = {
    **{name: name.upper() + "({})" for name in (*FUNCTIONS, "sign")},
    "^": "POWER({},{})",
    "min": "MIN({},{})",
    "expm1": "(2*EXP(({0})/2)*SINH(({0})/2))",
    "log": "LN({})",
    "log2": "LOG({},2)",
    "log1p": "IF(ABS({0})<0.5,2*ATANH(({0})/(2+({0}))),LN(1+({0})))",
    "max": "MAX({},{})",
    "wrap": "MOD({},{})",
}
# Tₖ(u) is cos(k acos u) inside [−1, 1], and ±cosh(k acosh |u|) outside.
_CHEBYSHEV = "COS({1}*ACOS(MEDIAN(-1,{0},1)))*COSH({1}*ACOSH(MAX(1,ABS({0}))))"
_LOW_CHEBYSHEV = {"2": "2*{0}^2-1", "3": "4*{0}^3-3*{0}"}


def spreadsheet(state: State, options: ExportOptions) -> str:
    """The formula for a cell in row 2. With several outputs, it is filled to the right."""
    if options.name != DEFAULT_NAME:
        raise BasisfitError("a spreadsheet's formula has no name; leave out name")
    schema, original = state.schema, options.original
    out = _Sheet(options.columns(schema), anchored=state.summary.outputs > 1)
    results = []
    for result, target in zip(outputs(state, out, original), schema.targets, strict=True):
        # N of any text is 0, which makes it a formula's only kind of comment.
        remark = f"+N({_text(f'on the scale of {quoted(target.label)}')})"
        results.append(result.text + remark * (target.is_computed and not original))
    if len(results) > _MOST_CHOICES:
        raise _too_large(f"has more than {_MOST_CHOICES} outputs")
    value = results[0] if len(results) == 1 else f"CHOOSE(COLUMNS($A$1:A$1),{','.join(results)})"
    if out.conditions:
        value = f"IF({'*'.join(out.conditions)},{value},NA())"
    text = out.code(f"={value}").text
    steps = ({"(": 1, ")": -1}.get(c, 0) for c in re.sub(r'"[^"]*"', "", text))
    if max(itertools.accumulate(steps)) > _MOST_NESTING:
        raise _too_large(f"nests more than {_MOST_NESTING} deep")
    return text


def cell(position: int, anchored: bool = False) -> str:
    """Where the input at this position is read from: A2, B2, …"""
    letters, position = "", position + 1
    while position:
        position, letter = divmod(position - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{'$' * anchored}{letters}2"


def _too_large(problem: str) -> BasisfitError:
    return BasisfitError(
        f"this model's formula {problem}, which is beyond Excel's limit; fit fewer functions "
        "(a lower size or degree), or export to 'python', 'javascript' or 'c'"
    )


class _NotElementwise(Exception):
    """A loop's body cannot be applied to whole arrays."""


class _Sheet(Writer):
    gap = ""

    def __init__(self, columns: Sequence[str], anchored: bool) -> None:
        self._cells = {column: cell(place, anchored) for place, column in enumerate(columns)}
        # An empty cell would count as 0, and an unknown level as a whole table.
        self.conditions: dict[str, None] = {}
        self._every: Code | None = None

    def code(self, text: str, binding: int = ATOM) -> Code:
        if len(text.encode("utf-16-le", "surrogatepass")) > 2 * _MOST_CHARACTERS:
            raise _too_large(f"is longer than {_MOST_CHARACTERS:,} characters")
        return super().code(text, binding)

    def number(self, value: float) -> Code:
        return self.code(_digits(value))

    def exact(self, value: float) -> Code:
        rest = value - float(_digits(value))
        return self.number(value) + float(f"{rest:.4g}") if rest else self.number(value)

    def column(self, name: str) -> Code:
        self.conditions[f"ISNUMBER({self._cells[name]})"] = None
        return self.code(self._cells[name])

    def unless_missing(
        self, variable: Variable, value: Callable[[Code], Code], otherwise: Code
    ) -> Code:
        x = self.arithmetic(variable.expression, lambda name: self.code(self._cells[name]))
        present = "*".join(f"ISNUMBER({self._cells[name]})" for name in variable.columns)
        return self.code(f"IF({present},{value(x).text},{otherwise.text})")

    def level(self, column: str, levels: Sequence[str], or_unknown: bool = False) -> Code:
        place = self._cells[column]
        texts = ['""' if level == MISSING_LEVEL else _text(level) for level in levels]
        ranks = _array(np.arange(1.0, len(levels) + 1))
        if (numbers := as_numbers(levels)) is not None:
            index = f"SUMPRODUCT(({self.column(column).text}={_array(numbers)})*{ranks})"
        elif all(re.fullmatch(r'"([^"]|"")*"', text) for text in texts):
            # MATCH would ignore case, and take * and ? for wildcards.
            index = f"SUMPRODUCT(EXACT({place},{{{','.join(texts)}}})*{ranks})"
        else:
            tests = (f"EXACT({place},{text})*{rank}" for rank, text in enumerate(texts, 1))
            index = f"({'+'.join(tests)})"
        if or_unknown:
            return self.code(f"({index}+1)")
        self.conditions[index] = None
        return self.code(index)

    def call(self, function: str, *arguments: Code) -> Code:
        texts, operand = [argument.text for argument in arguments], arguments[0].bracketed(ATOM)
        if function == "square":
            return self.code(f"{operand}^2")
        if function == "chebyshev" and texts[1] in _LOW_CHEBYSHEV:
            return self.code(_LOW_CHEBYSHEV[texts[1]].format(operand), SUM)
        if function == "chebyshev":
            return self.code(_CHEBYSHEV.format(*texts), PRODUCT)
        if function == "max" and self._every is not None:
            raise _NotElementwise
        return self.code(_FUNCTIONS[function].format(*texts))

    def locate(self, x: Code, starts: Floats) -> tuple[Code, Code]:
        last = len(starts) - 2
        if np.abs(starts - np.arange(-1, last + 1)).max() < 2e-13 * last:
            start = self.code(f"MEDIAN(-1,INT({x.text}),{last})")
            return start + 2, x - start
        found = f"MAX({x.text},{_digits(starts[0])}),{_array(starts)}"
        return self.code(f"MATCH({found})"), x - self.code(f"LOOKUP({found})")

    def entry(self, table: Floats, indices: Sequence[Code]) -> Code:
        if any(index is self._every for index in indices):
            if len(indices) > 1:
                raise _NotElementwise
            return self.code(_array(table))
        place = indices[0]
        for index, count in zip(indices[1:], table.shape[1:], strict=True):
            place = (place - 1) * count + index
        return self.code(f"INDEX({_array(table.ravel())},1,{place.text})")

    def loop(self, count: int, body: Callable[[Index], Code]) -> Code:
        if self._every is not None:
            raise _NotElementwise
        self._every = self.code("every")
        try:
            return self.code(f"SUMPRODUCT({body(self._every).text})")
        except _NotElementwise:
            pass
        finally:
            self._every = None
        return reduce(Code.__add__, map(body, range(count)))


def _digits(value: float) -> str:
    """Excel reads 15 significant digits, and nothing much below 1E-307."""
    return f"{value:.15G}" if abs(value) > 1e-300 else "0"


def _array(values: Sequence[float] | Floats) -> str:
    return f"{{{','.join(map(_digits, values))}}}"


def _text(text: str) -> str:
    """One line, in pieces that are short enough."""
    if re.search("[\0\ud800-\udfff\ufffe\uffff]", text):
        raise BasisfitError(f"a spreadsheet cannot hold the level {text!r}; rename that level")
    pieces = re.findall(f"[\x01-\x1f]|[^\x01-\x1f]{{1,{_LONGEST_TEXT}}}", text)
    return "&".join(
        f"CHAR({ord(piece)})" if piece < " " else '"' + piece.replace('"', '""') + '"'
        for piece in pieces
    )
