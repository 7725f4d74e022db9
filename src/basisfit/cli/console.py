"""Results go to standard output; notes and progress go to standard error."""

import json
import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from basisfit._errors import Note, printable
from basisfit.analysis.checks import Finding
from basisfit.rows.source import Source


def say(message: str) -> None:
    """One line on standard error, with any control characters in the user's text escaped."""
    print(printable(message), file=sys.stderr)


def say_notes(notes: Iterable[Note], prefix: str = "note") -> None:
    """A line for each note."""
    for note in notes:
        say(f"{prefix} {note}")


def print_json(value: Any) -> None:
    """Strict JSON in full precision, where a number that is not finite is null."""
    print(json.dumps(_strict(value), allow_nan=False))


def _strict(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Finding):
        return {"code": value.code, "message": value.message, "remedy": dict(value.remedy)}
    if isinstance(value, Note):
        return {"code": value.code, "message": value.message}
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def progress_of(source: Source, searches: bool = False) -> Iterator[None]:
    """Show the rows being read, if there are many, and any search, if someone is watching."""
    if (source.in_memory and not searches) or not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    rows = "" if source.in_memory else "{task.completed:,.0f} rows read"
    columns = (BarColumn(), rows, TimeElapsedColumn(), "{task.description}")
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=None)
        source.progress = lambda rows: bar.update(task, completed=rows)
        source.stage = lambda text: bar.update(task, description=text, refresh=True)
        yield
