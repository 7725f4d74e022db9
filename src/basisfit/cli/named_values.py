"""The options ``--start``, ``--bounds`` and ``--through``."""

import re
from typing import Annotated

from typer import Option

from basisfit._errors import BasisfitError
from basisfit.fitting.named_values import checked_bounds, checked_start

Start = Annotated[
    list[str] | None, Option(help="A first value for a parameter, as tau=5; may be repeated.")
]
Bounds = Annotated[
    list[str] | None,
    Option(help="Limits on a weight or parameter, as a=0:5 or a=0: ; may be repeated."),
]


def stated_start(options: list[str] | None) -> dict[str, float]:
    """From ``tau=5``, or several as ``m=3,s=0.5``."""
    return checked_start(_by_name("--start", "tau=5", options))


def stated_bounds(options: list[str] | None) -> dict[str, tuple[float, float]]:
    """From ``a=0:5`` or ``a=0:``. A comma may part the ends instead, as times of day need."""
    pairs = {}
    for name, text in _by_name("--bounds", "a=0:5, or a=0: for no upper limit", options).items():
        ends = text.split("," if "," in text else ":")
        if len(ends) != 2:
            raise BasisfitError(f"--bounds {name}={text}: write LOW:HIGH; either may be left out")
        pairs[name] = [end.strip() or None for end in ends]
    return checked_bounds(pairs)


def stated_points(options: list[str] | None) -> tuple[dict[str, str], ...]:
    """From ``x=0,y=0``, once for each point."""
    return tuple(_by_name("--through", "x=0,y=0", [text]) for text in options or ())


def _by_name(option: str, example: str, options: list[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in (pair for text in options or () for pair in re.split(r",(?=[^,=]+=)", text)):
        name, _, value = map(str.strip, pair.rpartition("="))
        if not name or name in found:
            raise BasisfitError(f"{option} {pair}: write each name once, as in {example}")
        found[name] = value
    return found
