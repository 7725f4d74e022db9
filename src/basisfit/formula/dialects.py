"""Our spelling of what those who know R, mgcv, lme4 or patsy are likely to write."""

import difflib
from collections.abc import Collection
from typing import NoReturn

from basisfit._errors import BasisfitError, listing
from basisfit.formula.expression import quoted_name
from basisfit.formula.tokens import Tokens

# For each set of names: what to write for one column, and the sign that joins several.
_CALLS = {
    ("s", "te", "ti", "t2", "bs", "ns", "cr", "rcs", "lo", "pspline"): ("spline({})", " * "),
    ("cc",): ("spline({}, period=...)", " * "),
    ("factor", "as.factor", "ordered", "C"): ("cat({})", " + "),
    ("cbind",): ("{}", " + "),
}
_SPELLINGS = {name: spelling for names, spelling in _CALLS.items() for name in names}
_OTHER_CALLS = {
    "c": "write a list in square brackets, as in knots=[1, 2]",
    "pow": "write a power as x^2",
    "pmin": "write min(a, b)",
    "pmax": "write max(a, b)",
    "relevel": "write cat(g, reference='b')",
    "Q": "put backticks round an awkward name, as in `flow (l/s)`",
    "scale": "columns need no scaling; for a penalty, use standardize=True",
}

OPTION_SPELLINGS = {
    "k": "write size= for the number of functions, or leave it to be chosen",
    "df": "write size= for the number of functions, or leave it to be chosen",
    "bs": "a spline is always a penalised B-spline; for bs='cc' write period=, for bs='re' "
    "random(g), and for bs='ad' adaptive=True",
    "sp": "give λ with the penalty, as in Smooth(0.1) or --lam 0.1",
    "fx": "turn smoothing off with penalty=None or --penalty none",
    "raw": "leave it out, as the weights are always those of the raw powers",
}


def refuse_call(tokens: Tokens, known: Collection[str]) -> NoReturn:
    """Refuse the call that comes next, whose name is not among those known here."""
    name = tokens.take().text
    close = difflib.get_close_matches(name.lower().rpartition(".")[2], [*known, *tokens.terms], 1)
    if name in tokens.terms:
        hint = "it is a term of its own, and cannot be part of a target or of arithmetic"
    elif name in _SPELLINGS:
        hint = _translated(tokens, *_SPELLINGS[name])
    elif name in _OTHER_CALLS:
        hint = _OTHER_CALLS[name]
    else:
        hint = f"did you mean {close[0]}?" if close else f"choose from {listing(known, 99)}"
    raise BasisfitError(f"{tokens.subject} cannot use {name}(...) here; {hint}")


def _translated(tokens: Tokens, form: str, sign: str) -> str:
    """Advice in the user's own columns, from the bracket that comes next."""
    columns, options = [], {}
    for place in range(1, tokens.bracket_length()):
        token = tokens.peek(place)
        if token.kind in ("name", "quoted") and tokens.sees("(", ",", ahead=place - 1):
            if tokens.sees("=", ahead=place + 1):
                options[token.text] = tokens.peek(place + 2).text.strip("'\"")
            elif tokens.sees(",", ")", ahead=place + 1):
                columns.append(quoted_name(token.text))
    if options.get("bs") == "re":
        return f"write random({', '.join(columns[::-1]) or 'g'})"
    kept = {"k": "size", "df": "size", "by": "by", "degree": "degree"}
    extra = "".join(f", {kept[name]}={value}" for name, value in options.items() if name in kept)
    remarks = [OPTION_SPELLINGS[name] for name in options if name in OPTION_SPELLINGS.keys() - kept]
    ours = sign.join(form.format(column + extra) for column in columns or ["x"])
    return "; ".join([f"write {ours}", *remarks])
