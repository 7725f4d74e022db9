"""How basisfit tells its user that something is wrong, or worth knowing."""

from collections.abc import Iterable
from dataclasses import dataclass


class BasisfitError(ValueError):
    """Input that cannot be used. The message names the cause and the way out.

    Examples
    --------
    >>> import basisfit as bf
    >>> try:
    ...     bf.Spline("x", size=2)
    ... except bf.BasisfitError as error:
    ...     print(error)
    spline: size must be a whole number of at least 4, not 2
    """


class BasisfitWarning(UserWarning):
    """Issued for each note that threatens the result of a fit."""


@dataclass(frozen=True)
class Note:
    """Something the user should know about a fit.

    Attributes
    ----------
    code : str
        A stable name for programs to test, such as ``"collinear"``.
    message : str
        What was found, and the remedy.

    Examples
    --------
    >>> import basisfit as bf
    >>> fit = bf.fit("y ~ x", {"x": [0, 1, 2, None], "y": [1, 3, 5, 7]})
    >>> [note.code for note in fit.notes]
    ['missing']
    """

    code: str
    message: str

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names for a message."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def printable(text: str) -> str:
    """The user's text with control characters escaped, so that it cannot drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
