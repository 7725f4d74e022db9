"""``basisfit compare``, ``residuals`` and ``difference``: questions put to fits."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from basisfit._errors import BasisfitError
from basisfit.api.fit import Fit
from basisfit.api.fitting import fit as fit_rows
from basisfit.api.questions import compare as compare_fits
from basisfit.cli.console import print_json, say, say_notes
from basisfit.cli.models import load_fit
from basisfit.cli.options import (
    Data,
    Json,
    Level,
    Model,
    Uncertainty,
    reads_data,
    require_distinct,
    stated_sigma,
)
from basisfit.model.file import write_atomically
from basisfit.model.table import Table, as_csv

Written = Annotated[Path | None, Option("--output", "-o", help="Write CSV to this file.")]
Weights = Annotated[str | None, Option(help="The column of relative precisions.")]
Counts = Annotated[str | None, Option(help="The column of repeats.")]


@reads_data
def compare(
    models: Annotated[
        list[str], Argument(help="Model files; or formulas, after a data file or with --data.")
    ],
    data: Annotated[str | None, Option(help="The file to fit the formulas to.")] = None,
    output: Written = None,
    as_json: Json = False,
) -> None:
    """Set fits of the same rows side by side, and test each against the one above."""
    file: Any = data
    if file is None and models[1:] and not _is_formula(models[0]) and _is_formula(models[1]):
        file, *models = models
    require_distinct([output], [*models, getattr(file, "path", file)])
    table = compare_fits(*(_fit_of(model, file) for model in models))
    if output is None and not as_json:
        print(table)
    else:
        _write("compare", table, output, as_json)


def _is_formula(text: str) -> bool:
    return ("~" in text[1:] or "=" in text) and not text.endswith(".json")


def _fit_of(model: str, data: Any) -> Fit:
    if not _is_formula(model):
        return load_fit(Path(model))
    if data is None:
        raise BasisfitError(f"{model!r} is a formula, so give the file to fit it to with --data")
    fitted = fit_rows(model, data)
    say_notes(fitted.notes)
    return fitted


@reads_data
def residuals(
    model: Model,
    data: Data,
    original: Annotated[bool, Option("--original", help="Undo a transform of the target.")] = False,
    sigma: Uncertainty = None,
    weights: Weights = None,
    counts: Counts = None,
    output: Written = None,
    as_json: Json = False,
) -> None:
    """Write CSV: row, observed, fitted, residual, standardized and leverage."""
    file: Any = data
    require_distinct([output], [model, file.path])
    table = load_fit(model).residuals(
        file, original=original, weights=weights, counts=counts, sigma=stated_sigma(sigma)
    )
    _write("residuals", table, output, as_json)


def difference(
    model: Model,
    rows_a: Annotated[str, Argument(help="A file of inputs, or one row such as g=b,x=2.")],
    rows_b: Annotated[str, Argument(help="The same, for what is to be taken off.")],
    level: Level = 0.95,
    output: Written = None,
    as_json: Json = False,
) -> None:
    """Write CSV: the curve at some rows less that at others, with its interval."""
    require_distinct([output], [model, rows_a, rows_b])
    found = load_fit(model).difference(*map(_rows, (rows_a, rows_b)))
    _write("difference", found.table(level), output, as_json)


def _rows(text: str) -> object:
    if "=" not in text or Path(text).exists():
        return text
    pairs = (pair.partition("=") for pair in text.split(","))
    return {name.strip(): [value.strip()] for name, _, value in pairs}


def _write(key: str, table: Table, output: Path | None, as_json: bool) -> None:
    if output is not None:
        write_atomically(output, as_csv(table))
    if as_json:
        print_json({key: table.to_records(), "remarks": table.remarks})
    elif output is None:
        sys.stdout.buffer.write(as_csv(table))
    for remark in table.remarks:
        say(f"note: {remark}")
