"""The user's text made harmless: as an argument's name, and inside a comment."""

import keyword
import re
import unicodedata
from collections.abc import Iterable

from basisfit.formula.operations import FUNCTIONS

# Every name of an export's own begins so.
PREFIX = "bf_"
# C99 promises to tell names apart by 63 characters, and a prefix or number may be added.
_LONGEST = 60

# One list for all languages, so that an argument has the same name in each.
_RESERVED = """
    alignas alignof asm auto bool case char const constexpr default do double enum extern false
    float goto inline int long nullptr register restrict short signed sizeof static static_assert
    struct switch thread_local true typedef typeof typeof_unqual union unsigned void volatile
    and_eq bitand bitor char8_t char16_t char32_t co_await co_return co_yield compl concept
    const_cast consteval constinit decltype dynamic_cast explicit friend mutable namespace noexcept
    not_eq operator or_eq reinterpret_cast requires static_cast template typeid typename using
    virtual wchar_t xor xor_eq errno i386 linux math_errhandling sun unix
    arguments catch debugger delete eval export extends function implements instanceof interface
    let new null package private protected public super this throw undefined var
    infinity isfinite math nan number out predict range str string none
"""
_CALLED = FUNCTIONS.keys() - {"ln"} | {"copysign", "fabs", "fmax", "fmin", "pow"}
_TAKEN = frozenset([*_RESERVED.split(), *keyword.kwlist, *_CALLED, *(f"{f}f" for f in _CALLED)])
# An argument may hide these, of <math.h> and <string.h>, but a function would clash with them.
_DECLARED = re.compile(
    r"(atan2|atanh|acosh|asinh|cbrt|ceil|drem|erfc?|exp2|fdim|finite|floor|fma|fmod|frexp|[lt]?gamma"
    r"|hypot|i?logb|[jy][01n]|ldexp|l{0,2}r(int|ound)|modf|nearbyint|remainder|trunc)[fl]?"
    r"|main|r?index|is(nan|inf|normal)|signbit|mem(chr|cmp|cpy|move|set)|str(n?(cat|cmp|cpy)|len|tok)"
    r"|module|exports"
)


def is_free(name: str) -> bool:
    """Whether a function may have this name in every language."""
    return identifiers([name])[name] == name and not _DECLARED.fullmatch(name)


def identifiers(columns: Iterable[str]) -> dict[str, str]:
    """A name for each column that is plain ASCII, unreserved, and unique even in lower case."""
    names: dict[str, str] = {}
    used = set()
    for column in columns:
        letters = unicodedata.normalize("NFKD", column).encode("ascii", "ignore").decode()
        stem = re.sub(r"[^A-Za-z0-9]+", "_", letters).strip("_")[:_LONGEST] or "x"
        if stem[0].isdigit() or stem.lower().startswith(PREFIX) or stem.lower() in _TAKEN:
            stem = f"x_{stem}"
        name, count = stem, 1
        while name.lower() in used:
            count += 1
            name = f"{stem}_{count}"
        used.add(name.lower())
        names[column] = name
    return names


def quoted(text: str) -> str:
    """One line of ASCII that ends in a quote, and holds no end of a comment, tag or trigraph."""
    return re.sub(r"(?<=\*)/|(?<=/)\*|(?<=\?)\?|<", lambda m: f"\\x{ord(m[0]):02x}", ascii(text))
