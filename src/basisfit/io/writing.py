"""Write columns as CSV."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import BinaryIO

import numpy as np

from basisfit._types import Mask
from basisfit.io.batch import Column, Labels
from basisfit.io.dates import iso_dates
from basisfit.io.engine import pl

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def write_csv(
    stream: BinaryIO, columns: Mapping[str, Column | Mask], dates: Collection[str], header: bool
) -> None:
    """Append rows in full precision, with empty cells for NaN and ISO text for ``dates``."""
    if header:
        stream.write((",".join(map(_cell, columns)) + "\n").encode())
    frame: dict[str, pl.Series] = {}
    for name, column in columns.items():
        if isinstance(column, Labels):
            levels = pl.Series([*map(_cell, column.levels), None], dtype=pl.String)
            series = levels.gather(column.codes.astype(np.int64))
        elif name in dates:
            series = pl.Series(iso_dates(np.asarray(column, dtype=np.float64)), dtype=pl.String)
        else:
            series = pl.Series(column, nan_to_null=True)
        frame[str(len(frame))] = series
    # A lone empty cell would be a blank line, which readers skip.
    missing = '""' if len(frame) == 1 else ""
    text = pl.DataFrame(frame).write_csv(
        include_header=False, quote_style="never", null_value=missing
    )
    stream.write(text.encode())


def _cell(text: str) -> str:
    """Quote text, and defuse with an apostrophe what a spreadsheet would run."""
    if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text):
        text = "'" + text
    # Semicolons and tabs split cells in some locales, which would expose a formula after them.
    if re.search(r'[",;\t\r\n]', text):
        return '"' + text.replace('"', '""') + '"'
    return text
