"""The report for a terminal."""

import textwrap

from basisfit.model.fit import Fit
from basisfit.report.content import Table, overview, remarks, tables

_WIDTH = 100


def report(fit: Fit, with_notes: bool = True) -> str:
    """The model, its weights, its noise and what the user should know."""
    sections = [
        f"{printable(fit.formula)}\n{overview(fit)}",
        *map(_laid_out, tables(fit)),
        "\n".join(map(paragraph, remarks(fit))),
    ]
    if with_notes and fit.notes:
        sections.append("\n".join(paragraph(f"note {note}") for note in fit.notes))
    return "\n\n".join(sections)


def paragraph(text: str) -> str:
    """Text wrapped, with its later lines indented."""
    return textwrap.fill(printable(text), _WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def printable(text: str) -> str:
    """The user's text with control characters escaped, so that it cannot drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _laid_out(table: Table) -> str:
    rows = [[printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]
    return "\n".join([printable(table.title)] * bool(table.title) + lines)
