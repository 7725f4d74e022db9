"""From the text ``y = ...`` to an `Equation`, once the data's columns are known."""

import difflib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import count

from basisfit._errors import BasisfitError, listing
from basisfit.formula.arithmetic import expression
from basisfit.formula.equation import Equation
from basisfit.formula.expression import Expression, Name
from basisfit.formula.tokens import Tokens

# As difflib measures it: one wrong or swapped letter in four.
_ALIKE = 0.75


@dataclass(frozen=True)
class WrittenEquation:
    """The two sides, with any name on the right still either a column or a parameter."""

    left: Expression
    right: Expression

    def on(
        self, columns: Sequence[str], started: Collection[str], bounded: Collection[str]
    ) -> Equation:
        """Each name that is no column is a parameter, unless it looks like a slip for one."""
        inputs = [name for name in columns if name not in self.left.names]
        equation = Equation.of(self.right, columns, started)
        if "e" in equation.parameters and "e" not in {*started, *bounded} and self._raises_e():
            raise BasisfitError(
                "e would be fitted as a parameter; write exp(x) for e^x. If 'e' is a parameter, "
                "rename it or give it a start"
            )
        for name in equation.parameters:
            if name not in {*started, *bounded} and (meant := self._meant(name, inputs)):
                raise BasisfitError(
                    f"the data has no column {name!r}; did you mean {meant!r}? If {name!r} is a "
                    "parameter, rename it or give it a start"
                )
        if not equation.columns:
            raise BasisfitError(
                f"none of {listing(self.right.names)} is a column, so the equation has no input; "
                f"the data's columns are {listing(columns, 20)}"
            )
        if not equation.parameters:
            raise BasisfitError(
                f"the equation has nothing to fit, as each of {listing(equation.columns)} is a "
                "column; write ~ for a sum of terms, or give the parameters other names"
            )
        return equation

    def _raises_e(self) -> bool:
        powers = (call for call in self.right.calls() if call.function == "^")
        return any(p.arguments[0] == Name("e") and p.arguments[1].names for p in powers)

    def _meant(self, name: str, columns: Sequence[str]) -> str | None:
        """Beside a column that is in use, T or time0 or temp_ref is a name of its own."""
        written = name.casefold()
        for column in columns:
            folded, is_used = column.casefold(), column in self.right.names
            if is_used and (written.startswith(folded) and (written != folded or len(name) < 3)):
                continue
            is_alike = len(name) > 2 and difflib.get_close_matches(written, [folded], 1, _ALIKE)
            if written == folded or (is_alike and written[0] == folded[0]):
                return column
        return None


def parse_equation(text: str, terms: Collection[str]) -> WrittenEquation | None:
    """None unless it has an ``=`` outside all brackets, and no ``~``. It may not call ``terms``."""
    if "=" not in text:
        return None
    tokens, depth = Tokens(text, terms=terms), 0
    if tokens.holds("~"):
        return None
    for ahead in count():
        depth += tokens.sees("(", "[", ahead=ahead) - tokens.sees(")", "]", ahead=ahead)
        if tokens.peek(ahead).kind == "end":
            return None
        if depth == 0 and tokens.sees("=", ahead=ahead):
            break
    left = expression(tokens)
    tokens.expect("=")
    right = expression(tokens)
    tokens.expect_end("an operator")
    if not left.names:
        raise BasisfitError("the left side of an equation is what is predicted, so name its column")
    return WrittenEquation(left, right)
