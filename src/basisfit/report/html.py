"""The report as HTML: a page that needs no other file, and a fragment for notebooks."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from html import escape
from importlib.resources import files

import numpy as np

from basisfit._errors import BasisfitError, Note
from basisfit.model import statistics
from basisfit.model.state import State
from basisfit.model.table import html_text as _text
from basisfit.report.content import (
    TextTable,
    is_ranked,
    number,
    overview,
    ranking,
    remarks,
    tables,
    weight_digits,
)
from basisfit.report.plots import effects
from basisfit.report.plots.canvas import ALONE_SIZE, PANEL_SIZE, Drawing
from basisfit.report.plots.path import path_drawing
from basisfit.report.plots.residuals import residuals_drawing
from basisfit.report.plots.scene import Scene
from basisfit.report.text import printable
from basisfit.rows.sample import Sample

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MOST_WRITTEN_OUT = 8  # weights of one term; two lines of the page
_MOST_SUMMANDS = 24  # about six lines of the page
_LONGEST_HEADING = 160  # characters: three lines of the page
_MOST_EQUATIONS = 6  # as many as there are tables of weights


def fragment(state: State, sample: Sample | None = None) -> str:
    """The tables and notes, styled so as to touch nothing around them."""
    return (
        f'<div class="basisfit"><style>{_styles("fragment.css")}</style>'
        f"<p><code>{_text(state.schema.formula)}</code><br>{_text(overview(state))}</p>"
        f"{_numbers(state, sample)}{_notes(state.all_notes)}</div>"
    )


def page(
    state: State, findings: Sequence[Note], sample: Sample | None, partial_residuals: bool = True
) -> str:
    """The whole report. ``findings`` are those of `Fit.check`; ``sample`` has rows to plot."""
    scene = Scene(state, sample, partial_residuals)
    if findings:
        checks = _notes(findings)
    elif scene.sample is None:
        checks = "<p>The residuals were not checked, because no rows were given.</p>"
    else:
        checks = "<p>The checks of the residuals found nothing against this model.</p>"
    if opens_with_shares := is_ranked(state) and len(state.outputs) == 1:
        opening = "What matters", _table(ranking(state, 0))
    else:
        opening = "Equation", "".join(_equations(state))
    numbers = _numbers(state, sample, with_shares=not opens_with_shares)
    sections = [
        opening,
        ("Findings and what to do", checks),
        ("Notes", _notes(state.all_notes)),
        *_pictures(scene),
        ("Weights and noise", numbers + _every_weight(state)),
    ]
    body = "\n".join(f"<h2>{title}</h2>\n{content}" for title, content in sections if content)
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{escape(printable(state.schema.formula[:100]))}</title>
<style>{_styles("fragment.css")}{_styles("page.css")}</style>
</head>
<body><main class="basisfit">
{_heading(state)}
<p class="aside">{_text(overview(state))}</p>
{body}
</main></body>
</html>
"""


def _heading(state: State) -> str:
    formula = f"<code>{_text(state.schema.formula)}</code>"
    if len(state.schema.formula) <= _LONGEST_HEADING:
        return f"<h1>{formula}</h1>"
    title = f"{', '.join(state.outputs)} ~ {len(state.design.shown)} terms"
    return f"<h1><code>{_text(title)}</code></h1><p>{formula}</p>"


def _styles(name: str) -> str:
    return files("basisfit.report").joinpath(name).read_text(encoding="utf-8")


def _notes(notes: Iterable[Note]) -> str:
    return "".join(
        f'<p class="note"><b>{_text(note.code)}</b> {_text(note.message)}</p>' for note in notes
    )


def _numbers(state: State, sample: Sample | None, with_shares: bool = True) -> str:
    return "".join(map(_table, tables(state, with_shares))) + _asides(remarks(state, sample))


def _asides(lines: Iterable[str]) -> str:
    return "".join(f'<p class="aside">{_text(line)}</p>' for line in lines)


def _table(table: TextTable) -> str:
    title = f"<caption>{_text(table.title)}</caption>" if table.title else ""
    header = "".join(f"<th>{_text(cell)}</th>" for cell in table.header)
    rows = "".join(
        f"<tr>{''.join(f'<td>{_text(cell)}</td>' for cell in row)}</tr>" for row in table.rows
    )
    return (
        f'<div class="table"><table>{title}<thead><tr>{header}</tr></thead>'
        f"<tbody>{rows}</tbody></table></div>{_asides(table.remarks)}"
    )


def _every_weight(state: State) -> str:
    """The tables above abridge and round; these do neither."""
    coef, stderr = state.estimate.coef, statistics.standard_errors(state)
    parts = []
    for k, output in enumerate(state.outputs):
        rows = [
            (name, repr(float(coef[j, k])), number(stderr[j, k], 4))
            for j, name in enumerate(state.design.names)
        ]
        parts.append(_table(TextTable(("term", "weight", "std. error"), rows, output)))
    summary = f"<summary>Every weight, in full ({coef.size:,})</summary>"
    return f"<details>{summary}{''.join(parts)}</details>"


def _equations(state: State) -> Iterator[str]:
    """Short terms with their weights, and long ones as sums."""
    design, sigma = state.design, number(state.noise_sd[0], 4)
    law = _text(state.noise.law(sigma, state.schema.is_weighted))
    if not state.noise.has_one_curve:
        yield f'<p class="equation">p({_text(state.outputs[0])} | x) = {law}</p>'
        yield '<p class="aside">The weights below are of one curve, not of each branch.</p>'
        return
    coef = state.estimate.coef
    digits = weight_digits(state)
    places = np.arange(len(design.layout.reported)) + design.intercept
    for k, output in enumerate(state.outputs[:_MOST_EQUATIONS]):
        parts = [number(coef[0, k], digits[k])] if design.intercept else []
        for term, label, columns in zip(design.shown, design.labels, design.slices, strict=False):
            reported = design.layout.reported
            own = places[(reported >= columns.start) & (reported < columns.stop)]
            if term.parameters:
                parts.append(_text(label))
            elif len(own) > _MOST_WRITTEN_OUT or term.is_random or term.by:
                parts.append(f"Σ<sub>j</sub> w<sub>j</sub> · {_text(label)}[j]")
            else:
                used = own[coef[own, k] != 0]
                parts += [
                    f"{number(coef[j, k], digits[k])} · {_text(design.names[j])}" for j in used
                ]
        parts[_MOST_SUMMANDS:] = ["…"] * (len(parts) > _MOST_SUMMANDS)
        first, *rest = [*parts, "ε"]
        signed = [f"− {part[1:]}" if part[0] == "-" else f"+ {part}" for part in rest]
        first = f"−{first[1:]}" if first[0] == "-" else first
        summands = " ".join(f'<span class="summand">{part}</span>' for part in [first, *signed])
        yield f'<p class="equation">{_text(output)} = {summands}</p>'
    if values := [
        f"{n} = {number(coef[design.names.index(n), 0], digits[0])}" for n in design.parameters
    ]:
        yield f'<p class="aside">with {_text(", ".join(values))}</p>'
    if len(state.outputs) == 1 and np.isfinite(state.sigma[0]):
        for label, (sd,) in statistics.group_deviations(state).items():
            law += f" The weights of {_text(label)} are Gaussian, with sd {number(sd, 4)}."
        yield f'<p class="aside">{law}</p>'


def _pictures(scene: Scene) -> Iterator[tuple[str, str]]:
    several = len(scene.state.design.shown) > 1 and scene.state.noise.has_one_curve
    has_path = bool(scene.state.estimate.lam) and not any(scene.state.estimate.binding.values())
    has_path &= scene.state.design.wide is None  # which would take a dense matrix of its levels
    has_path &= not is_ranked(scene.state)
    wanted: list[tuple[str, Callable[[Scene], Drawing], bool]] = [
        ("Fit", effects.fit_drawing, True),
        (
            "Terms",
            partial(effects.terms_drawing, differences=False),  # which the fit has shown
            several and effects.shows_whole(scene),
        ),
        ("Residuals", residuals_drawing, scene.sample is not None),
        (
            "Choice of λ",
            path_drawing,
            has_path and scene.state.noise.has_one_curve,
        ),
    ]
    for title, drawing_of, applies in wanted:
        try:
            if applies:
                yield title, _gallery(title, drawing_of(scene))
        except BasisfitError as error:  # one plot that cannot be had should not cost the page
            yield title, f'<p class="aside">Not drawn: {_text(str(error))}.</p>'


def _gallery(title: str, drawing: Drawing) -> str:
    """An image for each panel, so that they can stack on a narrow screen."""
    size, images = PANEL_SIZE if drawing.panels[1:] else ALONE_SIZE, []
    for panel in drawing.panels:
        figure, file = Drawing([panel]).figure(size), io.BytesIO()
        with warnings.catch_warnings():
            # The names are in the page's text too, where the browser has fonts for them.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure.savefig(file, format="png", dpi=150, metadata={"Software": None})
        source = base64.b64encode(file.getvalue()).decode()
        ax = figure.axes[0]
        description = escape(f"{title}: {ax.get_ylabel()} against {ax.get_xlabel()}")
        images.append(f'<img alt="{description}" src="data:image/png;base64,{source}">')
    remark = f'<p class="aside">Shown: {_text(drawing.remark)}.</p>' if drawing.remark else ""
    return f'<div class="plots">{"".join(images)}</div>{remark}'
