"""Our spelling of what those who know R, mgcv, lme4 or patsy are likely to write."""

import difflib
import re
from collections.abc import Collection
from itertools import cycle
from typing import NoReturn

from basisfit._errors import BasisfitError, listing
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
    "interaction": "write a * b for two categories, or random(b, within=a) for their groups",
    "Q": "put backticks round an awkward name, as in `flow (l/s)`",
    "scale": "columns need no scaling; for a penalty, use standardize=True",
}
# The options that have one of ours, and the bases of mgcv that are one.
_KEPT = {"k": "size", "df": "size", "by": "by", "degree": "degree", "reference": "reference"}
_BASES = {"cc": ", period=...", "cp": ", period=...", "ad": ", adaptive=True"}

OPTION_SPELLINGS = {
    "k": "write size= for the number of functions, or leave it to be chosen",
    "df": "write size= for the number of functions, or leave it to be chosen",
    "bs": "a spline is always a penalised B-spline; for bs='cc' write period=, for bs='re' "
    "random(g), and for bs='ad' adaptive=True",
    "sp": "give λ with the penalty, as in Smooth(0.1) or --lam 0.1",
    "fx": "turn smoothing off with penalty=None or --penalty none",
    "ref": "write reference=",
    "raw": "leave it out, as the weights are always those of the raw powers",
}


def refuse_call(tokens: Tokens, known: Collection[str]) -> NoReturn:
    """Refuse the call that comes next, whose name is not among those known here."""
    name = tokens.take().text
    close = difflib.get_close_matches(name.lower().rpartition(".")[2], [*known, *tokens.terms], 1)
    if name in tokens.terms:
        hint = (
            "it is a term of its own, and cannot be part of a target or of arithmetic. To have it "
            "beside parameters, write ~ in place of = and give each a start"
        )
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
    for argument in filter(None, tokens.arguments()):
        if named := re.fullmatch(r"([\w.]+)\s*=(.*)", argument, re.DOTALL):
            options[named[1]] = named[2].strip()
        elif named := re.fullmatch(r"Treatment\((?:reference\s*=)?(.*)\)", argument):
            options["reference"] = named[1].strip()
        elif argument.isdecimal():
            options["df"] = argument
        else:
            columns.append(argument)
    columns, basis = columns or ["x"], options.get("bs", "").strip("'\"")
    if basis == "re" and columns[1:]:
        return (
            "write random(g, x) for a slope, with the group first, or random(inner, within=outer)"
        )
    if basis == "re":
        return f"write random({columns[0]})"
    if basis == "fs" and columns[1:]:
        return f"write spline({columns[0]}) * cat({columns[-1]}), for curves that share one λ"
    extras = [_BASES.get(basis, "")] * len(columns)
    for name in filter(_KEPT.__contains__, options):
        listed = re.fullmatch(r"c\((.*)\)", options[name])
        values = cycle(listed[1].split(",") if listed else [options[name]])
        extras = [f"{extra}, {_KEPT[name]}={next(values).strip()}" for extra in extras]
    said = {*_KEPT, *["bs"] * (basis in _BASES)}
    remarks = [OPTION_SPELLINGS[name] for name in options if name in OPTION_SPELLINGS.keys() - said]
    ours = sign.join(form.format(a + b) for a, b in zip(columns, extras, strict=True))
    return "; ".join([f"write {ours}", *remarks])
