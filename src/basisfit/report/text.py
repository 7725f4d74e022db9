"""The report for a terminal."""

import textwrap
from collections.abc import Sequence

from basisfit._errors import Note, printable
from basisfit.analysis.checks import Finding
from basisfit.model.state import State
from basisfit.report.content import TextTable, overview, remarks, tables
from basisfit.rows.sample import Sample

_WIDTH = 100  # fits half of a wide screen


def report(state: State, findings: Sequence[Finding] = (), sample: Sample | None = None) -> str:
    """The model, its weights, its noise and what the user should know."""
    sections = [
        f"{printable(state.schema.formula)}\n{overview(state)}",
        *map(_laid_out, tables(state)),
        "\n".join(map(paragraph, remarks(state, sample))),
    ]
    return "\n\n".join(sections + notices(state.all_notes, findings))


def notices(notes: Sequence[Note], findings: Sequence[Finding]) -> list[str]:
    """A section for each that there are. A remedy has a line to itself, to be pasted whole."""
    checks = []
    for finding in findings:
        evidence, advice = finding.parts
        checks.append(paragraph(f"check {finding.code}: {evidence}{';' * bool(advice)}"))
        checks += [f"  {printable(advice)}"] * bool(advice)
    noted = [paragraph(f"note {note}") for note in notes]
    return ["\n".join(lines) for lines in (noted, checks) if lines]


def paragraph(text: str) -> str:
    """Text wrapped, with its later lines indented."""
    return textwrap.fill(printable(text), _WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def _shortened(cell: str) -> str:
    """A name that lists thousands of columns, as of a spectrum's components, keeps its ends."""
    return cell if len(cell) <= 2 * _WIDTH else f"{cell[:20]} ... {cell[-20:]}"


def _laid_out(table: TextTable) -> str:
    rows = [[_shortened(printable(cell)) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]
    return "\n".join(
        [printable(table.title)] * bool(table.title) + lines + [*map(paragraph, table.remarks)]
    )
