"""Find the separator that best splits a text into the wanted table."""

import re
from collections.abc import Sequence

from basisfit._errors import BasisfitError
from basisfit.io.file import File, option
from basisfit.io.formats.splitting import SPACED, SPACES, STAMP, STAMPS, lines_of, split_rows
from basisfit.io.naming import ColumnRequest
from basisfit.io.storage import Storage
from basisfit.io.table.layout import HEAD_ROWS, Layout, find_layout

_HEAD_BYTES = 2**18  # holds HEAD_ROWS lines of ordinary length in one read
_SEPARATORS = ("\t", ";", ",", "|", *SPACED)


def find_separator(
    storage: Storage, file: File, request: ColumnRequest
) -> tuple[str, Layout, list[str]]:
    """The separator, the layout that it gives, and the first lines of data."""
    skip = file.skip or 0
    lines = _first_lines(storage, skip)
    separators: Sequence[str] = _SEPARATORS
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?', lines[0])):
        separators, lines[0] = [declared[1]], ""
    if file.separator:
        separators = SPACED if file.separator == SPACES else [file.separator]
    text = "\n".join(lines)
    layouts: dict[str, Layout] = {}
    for separator in separators:
        spaced = separator in SPACED
        if separator == STAMPS:
            if not re.search(STAMP, text):
                continue
        # The first separator stands for all that are absent: it reads a single column.
        elif layouts and separator not in text and not (spaced and "\t" in text):
            continue
        # Spaces may lie inside cells, so they never overrule what tabs or semicolons split well.
        if spaced and any(
            each.merit.regular and each.width > 1 and (each.merit.found or mark in "\t;|")
            for mark, each in layouts.items()
            if mark not in SPACED
        ):
            break
        rows = list(split_rows(lines, skip, separator))
        if layout := find_layout(rows, request, file.header, spaced=spaced):
            layouts[separator] = layout
            is_bare = layout.header is None and (request.is_positional or not request.wanted)
            if separator == STAMPS and is_bare and layout.merit.share_of_values == 1:
                break
            # Numbers hold no spaces, and a sign may narrow the gap between two to a single one.
            is_named = layout.merit.found and layout.merit.regular and layout.merit.counted
            if (
                separator == SPACES
                and is_named
                and len(layout.numeric) == layout.usual_width == layout.width
            ):
                break
    if not layouts:
        below = f" below line {skip}" if skip else ""
        raise BasisfitError(f"{storage.label} is empty{below}; check that it was saved in full")
    # Commas in the names separate columns, even if those below could be decimal ones.
    lone = layouts.get(_SEPARATORS[0])
    title = lone.header.cells[0] if lone and lone.header and lone.width == 1 else ""
    if lone and "," in title and "," in layouts and not lone.merit.found:
        del layouts[_SEPARATORS[0]]
    separator, layout = max(layouts.items(), key=lambda pair: pair[1].merit)
    return separator, layout, lines[layout.start - skip :]


def _first_lines(storage: Storage, skip: int) -> list[str]:
    lines: list[str] = []
    size = 0
    for block in storage.blocks(_HEAD_BYTES, peek=True):
        more = lines_of(block)
        lines += more[skip : skip + HEAD_ROWS]
        skip, size = max(0, skip - len(more)), size + len(block)
        if len(lines) >= HEAD_ROWS or (len(lines) > 20 and size > 4 * _HEAD_BYTES):
            break
    start = "".join(lines[:20])
    if len(re.findall(r"[\x00-\x08\x0e-\x19]", start)) > 0.05 * len(start):
        raise BasisfitError(
            f"{storage.label} is not a table in text, Parquet or a workbook; save it as CSV, or "
            f"set {option('encoding')}"
        )
    return lines[:HEAD_ROWS]
