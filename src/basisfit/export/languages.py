"""How C, Python and JavaScript spell the same program."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np

from basisfit._errors import BasisfitError
from basisfit.formula.operations import FUNCTIONS


def _library(prefix: str) -> dict[str, str]:
    """The calls, in a library that has the names of C's, or nearly."""
    calls = {name: f"{name}({', '.join(['{}'] * f.arity)})" for name, f in FUNCTIONS.items()}
    calls |= {"ln": "log({})", "^": "pow({}, {})", "sign": "copysign(1.0, {})"}
    return {name: prefix + call for name, call in calls.items()}


@dataclass(frozen=True, kw_only=True)
class Syntax:
    """Templates for `str.format`. A line's indentation is added as it is written.

    Attributes
    ----------
    functions, helpers
        The text of a call, and the definition of each function that the language lacks.
    one, several
        The function of one output and of several.
    """

    comment: str
    imports: str
    functions: dict[str, str]
    helpers: dict[str, str]
    string: Callable[[str], str]
    name: Callable[[str], str] = str
    number: Callable[[float], str] = repr
    number_argument: str = "{}"
    text_argument: str = "{}"
    no_arguments: str = ""
    numbers: str
    texts: str
    let: str
    let_index: str
    start_total: str
    add_to_total: str
    loop: str
    end_loop: str
    unless_finite: str
    unless_found: str
    unless_missing: str
    or_empty: str
    nan: str
    one: str
    several: str
    give_one: str
    give_several: Callable[[list[str]], str]
    between: str = "\n\n"
    ending: str = ""


def _c_string(text: str) -> str:
    if "\0" in text:
        raise BasisfitError(f"a C string cannot hold the level {text!r}; rename that level")
    data = text.encode("utf-8", "surrogatepass")
    plain = (chr(b) if 32 <= b < 127 and chr(b) not in '"\\?' else f"\\{b:03o}" for b in data)
    return f'"{"".join(plain)}"'


C = Syntax(
    comment="//",
    imports="#include <math.h>\n#include <string.h>",
    functions={
        **_library(""),
        "min": "fmin({}, {})",
        "abs": "fabs({})",
        "max": "fmax({}, {})",
    },
    helpers={
        "square": "static double bf_square(double x) { return x * x; }",
        "wrap": """static double bf_wrap(double x, double period) {
    double rest = fmod(x, period);
    return rest < 0 ? rest + period : rest;
}""",
        "chebyshev": """static double bf_chebyshev(double u, double degree) {
    double before = u, last = 1;
    for (int k = 0; k < degree; k++) {
        double next = 2 * u * last - before;
        before = last;
        last = next;
    }
    return last;
}""",
        "locate": """static int bf_locate(const double *starts, int count, double x) {
    int low = 0, high = count;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        if (starts[middle] <= x) low = middle; else high = middle;
    }
    return low;
}""",
        "find_number": """static int bf_find_number(const double *levels, int count, double x) {
    while (count-- > 0 && levels[count] != x) {}
    return count;
}""",
        "find_text": """static int bf_find_text(const char *const *levels, int count,
                        const char *x) {
    while (count-- > 0 && !(x && strcmp(levels[count], x) == 0)) {}
    return count;
}""",
    },
    string=_c_string,
    name=str.lower,  # macros have the upper case
    number_argument="double {}",
    text_argument="const char *{}",
    no_arguments="void",
    numbers="static const double {}[] = {{\n{}\n}};",
    texts="static const char *const {}[] = {{\n{}\n}};",
    let="const double {} = {};",
    let_index="const int {} = {};",
    start_total="double {} = 0.0;",
    add_to_total="{} += {};",
    loop="for (int {0} = 0; {0} < {1}; {0}++) {{",
    end_loop="}",
    unless_finite="if (!isfinite({})) {{ {} }}",
    unless_found="if ({} < 0) {{ {} }}",
    unless_missing="(isnan({0}) ? {2} : {1})",
    or_empty='({0} ? {0} : "")',
    nan="NAN",
    one="double {name}({arguments}) {{\n{body}\n}}",
    several="void {name}({before_last}double out[{count}]) {{\n{body}\n}}",
    give_one="return {};",
    give_several=lambda values: (
        "".join(f"out[{k}] = {value}; " for k, value in enumerate(values)) + "return;"
    ),
)


def _in_float(text: str) -> str:
    """C with no double left in it, which a processor without one would have to emulate."""
    return re.sub(r"\b(fmod|\d\.0)\b", r"\1f", text.replace("double", "float"))


def _float_literal(value: float) -> str:
    with np.errstate(over="ignore"):
        return f"{np.float32(value)!s}f"


C_SINGLE = replace(
    C,
    **{f.name: _in_float(t) for f in fields(C) if isinstance(t := getattr(C, f.name), str)},  # type: ignore[arg-type]
    functions={name: _in_float(call).replace("(", "f(", 1) for name, call in C.functions.items()},
    helpers={name: _in_float(text) for name, text in C.helpers.items()},
    number=_float_literal,
)

PYTHON = Syntax(
    comment="#",
    imports="import bisect as bf_bisect\nimport math",
    functions={
        **_library("math."),
        "min": "min({}, {})",
        "abs": "abs({})",
        "max": "max({}, {})",
    },
    helpers={
        "square": "def bf_square(x):\n    return x * x",
        "wrap": "def bf_wrap(x, period):\n    return x % period",
        "chebyshev": """def bf_chebyshev(u, degree):
    before, last = u, 1.0
    for _ in range(int(degree)):
        before, last = last, 2 * u * last - before
    return last""",
        "locate": """def bf_locate(starts, count, x):
    return bf_bisect.bisect_right(starts, x, 1, count) - 1""",
        "find_number": """def bf_find_number(levels, count, x):
    return levels.index(float(x)) if float(x) in levels else -1""",
        "find_text": """def bf_find_text(levels, count, x):
    return levels.index(str(x)) if str(x) in levels else -1""",
    },
    string=ascii,
    numbers="{} = [\n{}\n]",
    texts="{} = [\n{}\n]",
    let="{} = {}",
    let_index="{} = {}",
    start_total="{} = 0.0",
    add_to_total="{} += {}",
    loop="for {} in range({}):",
    end_loop="",
    unless_finite="if not math.isfinite({}):\n    {}",
    unless_found="if {} < 0:\n    {}",
    unless_missing="({2} if {0} is None or {0} != {0} else {1})",
    or_empty='("" if {0} is None or {0} != {0} else {0})',
    nan="math.nan",
    one="def {name}({arguments}):\n{body}",
    several="def {name}({arguments}):\n{body}",
    give_one="return {}",
    give_several=lambda values: f"return {', '.join(values)}",
    between="\n\n\n",
)

JAVASCRIPT = Syntax(
    comment="//",
    imports="",
    functions={**_library("Math."), "sign": "Math.sign({})"},
    helpers={
        "square": "function bf_square(x) { return x * x; }",
        "wrap": """function bf_wrap(x, period) {
    const rest = x % period;
    return rest < 0 ? rest + period : rest;
}""",
        "chebyshev": """function bf_chebyshev(u, degree) {
    let before = u, last = 1;
    for (let k = 0; k < degree; k++) [before, last] = [last, 2 * u * last - before];
    return last;
}""",
        "locate": """function bf_locate(starts, count, x) {
    let low = 0, high = count;
    while (high - low > 1) {
        const middle = (low + high) >> 1;
        if (starts[middle] <= x) low = middle; else high = middle;
    }
    return low;
}""",
        "find_number": "function bf_find_number(levels, count, x) { return levels.indexOf(x); }",
        "find_text": "function bf_find_text(levels, count, x) { return levels.indexOf(`${x}`); }",
    },
    string=lambda text: json.dumps(text).replace("<", "\\u003c"),  # it may sit in a <script>
    numbers="const {} = [\n{}\n];",
    texts="const {} = [\n{}\n];",
    let="const {} = {};",
    let_index="const {} = {};",
    start_total="let {} = 0.0;",
    add_to_total="{} += {};",
    loop="for (let {0} = 0; {0} < {1}; {0}++) {{",
    end_loop="}",
    unless_finite="if (!Number.isFinite({})) {}",
    unless_found="if ({} < 0) {}",
    unless_missing="(Number.isNaN({0} ?? NaN) ? {2} : {1})",
    or_empty='(Number.isNaN({0} ?? NaN) ? "" : {0})',
    nan="NaN",
    one="function {name}({arguments}) {{\n{body}\n}}",
    several="function {name}({arguments}) {{\n{body}\n}}",
    give_one="return {};",
    give_several=lambda values: f"return [{', '.join(values)}];",
    ending='if (typeof module !== "undefined") module.exports = {{ {name} }};',
)
