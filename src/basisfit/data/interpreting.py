"""Decide what a column of text holds, and convert it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from basisfit._errors import BasisfitError
from basisfit.data.batch import Column, Kind, Labels
from basisfit.data.dates import to_days


def interpret(
    name: str, cells: Labels, kind: Kind | None, locate: Callable[[int], str]
) -> tuple[Kind, Column]:
    """Read a whole column of Python strings."""

    def parses(parse: Callable[[str], float], text: str) -> bool:
        try:
            parse(text)
        except ValueError:
            return False
        return True

    parsers: dict[Kind, Callable[[str], float]] = {Kind.NUMBER: float, Kind.DATE: to_days}
    sample = cells.levels[:200]
    for candidate, parse in parsers.items():
        if kind is None and 2 * sum(parses(parse, text) for text in sample) >= len(sample):
            kind = candidate
    if kind is None or kind is Kind.TEXT:
        return Kind.TEXT, cells
    for code, text in enumerate(cells.levels):
        if not parses(parsers[kind], text):
            row = locate(int(np.argmax(cells.codes == code)))
            raise BasisfitError(f"column {name!r}, {row}: {text!r} is not a {kind}")
    return kind, np.array([*map(parsers[kind], cells.levels), np.nan])[cells.codes]
