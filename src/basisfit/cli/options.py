"""Arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from basisfit._errors import BasisfitError
from basisfit.formula.condition import parse_condition
from basisfit.io.file import File
from basisfit.rows.subset import Subset

Data = Annotated[str, Argument(help="A CSV, xlsx or Parquet file, a quoted glob, or - for stdin.")]
Model = Annotated[Path, Argument(help="A model file, as written by fit -o.")]
Json = Annotated[bool, Option("--json", help="Print JSON in full precision instead.")]
Level = Annotated[float, Option(help="The probability that each interval covers.")]
Original = Annotated[
    bool, Option("--original", help="Undo a transform of the target, giving the median.")
]
SavedAs = Annotated[Path | None, Option("--output", "-o", help="Save the model to this file.")]
WHERE_HELP = "Use only the rows that meet a condition, such as \"site == 'A' and x > 0\"."

_READING: dict[str, tuple[Any, str]] = {
    "sheet": (str, "A workbook's sheet, by name or by position from 1."),
    "encoding": (str, "The file's encoding, such as cp1250."),
    "separator": (str, "One character, or tab, or space."),
    "decimal": (str, "The decimal mark: . or ,"),
    "date_order": (str, "How to read 03/04/2024: dmy, mdy or ymd."),
    "header": (bool, "Whether the table's first row holds the names."),
    "skip": (int, "The number of lines above the table."),
    "na": (list[str], "A cell that means missing, such as -999; may be repeated."),
    "where": (str, WHERE_HELP),
}


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `File`, and hand it ``data`` as a `File` or its `Subset`."""

    @functools.wraps(command)
    def with_file(**arguments: Any) -> None:
        options = {name: arguments.pop(name) for name in _READING}
        options["na"] = options["na"] or None
        where = options.pop("where")
        if arguments["data"] is not None:
            file = File(arguments["data"], **options)
            arguments["data"] = file if where is None else Subset(file, parse_condition(where))
        elif where is not None:
            raise BasisfitError("--where chooses among the rows of a file; give that file too")
        command(**arguments)

    own = inspect.signature(command).parameters.values()
    added = {
        name: Annotated[kind | None, Option(help=text)] for name, (kind, text) in _READING.items()
    }
    keyword = inspect.Parameter.KEYWORD_ONLY
    extra = [inspect.Parameter(n, keyword, default=None, annotation=a) for n, a in added.items()]
    with_file.__signature__ = inspect.Signature([*own, *extra])  # type: ignore[attr-defined]
    with_file.__annotations__ = {**command.__annotations__, **added}
    return with_file


def number_or_word(text: str | None) -> Any:
    """An option that may be either."""
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def require_distinct(outputs: list[Path | None], inputs: list[Any]) -> None:
    """Refuse, before any work, to write over an input, twice to one file, or into no folder."""
    taken = [Path(path).resolve() for path in inputs if isinstance(path, str | Path)]
    for output in filter(None, outputs):
        if output.resolve() in taken:
            raise BasisfitError(
                f"writing {output} would overwrite a file in use; choose another name"
            )
        if not output.parent.is_dir() or output.is_dir():
            raise BasisfitError(f"cannot write {output}: it must be a file in a folder that exists")
        taken.append(output.resolve())


Uncertainty = Annotated[
    list[str] | None,
    Option(
        help="The known standard uncertainty of the target: a column or a number. "
        "With an uncertain input too: y=uy,x=ux."
    ),
]


def stated_sigma(options: list[str] | None) -> str | float | dict[str, str | float] | None:
    """The argument ``sigma=``, from each ``--sigma``."""

    def value(text: str) -> str | float:
        try:
            return float(text)
        except ValueError:
            return text.strip()

    if not options or (len(options) == 1 and "=" not in options[0]):
        return value(options[0]) if options else None
    pairs = [pair.rpartition("=") for option in options for pair in option.split(",")]
    return {column.strip() or "y": value(text) for column, _, text in pairs}
