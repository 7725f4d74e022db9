"""``basisfit export``."""

import csv
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from basisfit._errors import BasisfitError
from basisfit.cli.console import say
from basisfit.cli.models import load_state
from basisfit.cli.options import Model, require_distinct
from basisfit.export import ExportOptions
from basisfit.export import export as written
from basisfit.export.spreadsheet import cell
from basisfit.io.batch import Kind
from basisfit.model.file import replacing

_CHOICES = "c, python, javascript or excel"
_BY_SUFFIX = {".c": "c", ".h": "c", ".py": "python", ".js": "javascript"}


def export(
    model: Model,
    language: Annotated[
        str | None, Argument(help=f"{_CHOICES}. By default, as the suffix of -o says.")
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Write to this file.")] = None,
    original: Annotated[bool, Option("--original", help="Undo a transform of the target.")] = False,
    name: Annotated[str, Option(help="The function's name.")] = "predict",
    precision: Annotated[str, Option(help="double, or for C single.")] = "double",
    arguments: Annotated[
        str | None, Option(help="The inputs in the order wanted, as in volts,temp.")
    ] = None,
) -> None:
    """Write source code, or a spreadsheet formula, that predicts without basisfit."""
    require_distinct([output], [model])
    language = language or (_BY_SUFFIX.get(output.suffix.lower()) if output else None)
    if language is None:
        raise BasisfitError(f"name a language after the model: {_CHOICES}")
    state = load_state(model)
    order = None if arguments is None else next(csv.reader([arguments], skipinitialspace=True), [])
    options = ExportOptions(original, name, precision, order)
    text, schema = written(state, language, options), state.schema
    with replacing(output) if output else nullcontext(sys.stdout.buffer) as stream:
        stream.write(text.removesuffix("\n").encode() + b"\n")
        stream.flush()
    if text.startswith("="):  # a formula has no header to say this in
        for place, column in enumerate(options.columns(schema)):
            days = ", as its date less DATE(1970,1,1)" * (schema.kinds[column] is Kind.DATE)
            say(f"note: {cell(place)} is to hold {column!r}{days}")
        if len(schema.targets) > 1:
            labels = ", ".join(target.label for target in schema.targets)
            say(f"note: fill the formula to the right, for {labels} in turn")
    for line in text.splitlines() if output else ():
        if line.startswith("// Worst error"):
            say(f"note: single precision: w{line.removeprefix('// W')}")
    for target in schema.targets:
        if target.is_computed and not original:
            say(f"note: the result is on the scale of {target.label}; --original undoes that")
