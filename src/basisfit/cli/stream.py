"""``basisfit stream``: learn from standard input as it arrives."""

import signal
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Exit, Option

from basisfit._errors import BasisfitError, BasisfitWarning
from basisfit.api.loading import load
from basisfit.api.online import Online
from basisfit.cli.console import say
from basisfit.cli.options import WHERE_HELP, require_distinct
from basisfit.cli.streaming import disagreement, reading_request, report_columns
from basisfit.fitting.online.rules import LMS, NLMS, RLS, Rule
from basisfit.formula.condition import Condition, parse_condition
from basisfit.io.file import File
from basisfit.io.storage import arriving
from basisfit.io.writing import write_csv
from basisfit.model.file import locked
from basisfit.rows.files.live import Stretch, open_live, stretches
from basisfit.rows.files.text import FileSource


class RuleName(StrEnum):
    RLS = "rls"
    LMS = "lms"
    NLMS = "nlms"


def stream(
    formula: Annotated[str, Argument(help='Such as "y ~ spline(x, domain=(0, 1))".')],
    rule: Annotated[
        RuleName | None, Option(case_sensitive=False, help="By default rls, or the checkpoint's.")
    ] = None,
    eta: Annotated[float | None, Option(help="The step of lms or nlms.")] = None,
    forget: Annotated[float | None, Option(help="The forgetting of rls, such as 0.99.")] = None,
    checkpoint: Annotated[
        Path | None,
        Option("--checkpoint", "--output", "-o", help="Save here; resume from here if it exists."),
    ] = None,
    every: Annotated[int, Option(min=1, help="The number of rows between checkpoints.")] = 100,
    encoding: Annotated[str | None, Option(help="The text's encoding, such as cp1250.")] = None,
    separator: Annotated[str | None, Option(help="One character, or tab, or space.")] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark: . or ,")] = None,
    date_order: Annotated[str | None, Option(help="How to read 03/04/2024: dmy or mdy.")] = None,
    header: Annotated[bool | None, Option(help="Whether the first row holds the names.")] = None,
    skip: Annotated[int | None, Option(help="The number of lines above the table.")] = None,
    na: Annotated[list[str] | None, Option(help="A cell that means missing, such as -999.")] = None,
    where: Annotated[str | None, Option(help=WHERE_HELP)] = None,
) -> None:
    """Learn from CSV on standard input, printing each row's prediction as it arrives."""
    require_distinct([checkpoint], [])
    options: dict[str, Any] = {"encoding": encoding, "separator": separator, "decimal": decimal}
    file = File("-", date_order=date_order, header=header, skip=skip, na=na or None, **options)
    given = {name: v for name, v in (("eta", eta), ("forget", forget)) if v is not None}
    condition = None if where is None else parse_condition(where)
    with locked(checkpoint):
        run = _Run(_learner(formula, rule, given, checkpoint), checkpoint, every)
        request = reading_request(formula, run.learner, condition.columns if condition else ())
        with run.stoppable():
            try:
                if table := open_live(arriving(0), file, request):
                    run.follow(table, condition)
            finally:
                run.finish()


def _learner(
    formula: str, name: RuleName | None, given: dict[str, float], checkpoint: Path | None
) -> Online:
    if checkpoint is None or not checkpoint.is_file():
        return Online(formula, _rule(name or RuleName.RLS, given))
    learner = load(checkpoint)
    if not isinstance(learner, Online):
        raise BasisfitError(f"{checkpoint} holds a batch fit, not a checkpoint; name another file")
    own = RuleName(type(learner.rule).__name__.lower())
    asked = _rule(name or own, given)
    problem = disagreement(formula, learner)
    if name not in (None, own) or any(getattr(learner.rule, k) != v for k, v in given.items()):
        problem = f"learns by {learner.rule!r}, not {asked!r}"
    if problem:
        raise BasisfitError(
            f"{checkpoint} {problem}; to resume give what it was started with, or else name "
            "another checkpoint"
        )
    say(f"resuming from {checkpoint}, which has learned {learner.n:,} rows")
    return learner


def _rule(name: RuleName, given: dict[str, float]) -> Rule:
    stray, owner = ("eta", "lms or nlms") if name is RuleName.RLS else ("forget", "rls")
    if stray in given:
        raise BasisfitError(f"--{stray} does not apply to {name}; drop it, or use --rule {owner}")
    return {RuleName.RLS: RLS, RuleName.LMS: LMS, RuleName.NLMS: NLMS}[name](**given)


def _runs(stretch: Stretch, condition: Condition) -> list[Stretch]:
    """Each unbroken run of rows that meet the condition."""
    (batch,) = stretch.batches(condition.columns)
    meets = condition.holds(batch, {name: stretch.kind(name) for name in condition.columns})
    ends = np.flatnonzero(np.diff(meets, prepend=False, append=False)).reshape(-1, 2)
    return [stretch[start:stop] for start, stop in ends]


class _Run:
    """Learns, prints and saves. A signal waits for the rows in hand, so all three agree."""

    def __init__(self, learner: Online, checkpoint: Path | None, every: int) -> None:
        self.learner, self._checkpoint, self._every = learner, checkpoint, every
        self._first = self._saved = learner.n
        self._busy, self._signal = False, 0
        self._table: FileSource | None = None
        self._said: set[object] = set()

    @contextmanager
    def stoppable(self) -> Iterator[None]:
        """End on Ctrl-C or SIGTERM with the status that a shell expects."""
        # On import polars takes SIGINT for itself, in a way that cannot interrupt a read.
        import polars  # noqa: F401

        stops = (signal.SIGINT, signal.SIGTERM)
        before = {number: signal.signal(number, self._on_signal) for number in stops}
        try:
            yield
        except _Stopped:
            pass
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
        if self._signal:
            raise Exit(128 + self._signal)

    def _on_signal(self, number: int, frame: object) -> None:
        insists, self._signal = bool(self._signal), number
        if insists or not self._busy:
            raise _Stopped

    def follow(self, table: FileSource, condition: Condition | None) -> None:
        """Learn every row, until the input ends or a signal comes."""
        self._table = table
        for stretch in stretches(table):
            self._busy = True
            # One row alone, so that the basis does not depend on how many happen to be waiting.
            for rows in [stretch] if condition is None else _runs(stretch, condition):
                for part in [rows] if self.learner.n else [rows[:1], rows[1:]]:
                    self._learn(part)
            self._say_new(table.notes)
            if self.learner.n // self._every > self._saved // self._every:
                self._save()
            self._busy = False
            if self._signal:
                return

    def _learn(self, stretch: Stretch) -> None:
        is_first = self.learner.n == self._first
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", BasisfitWarning)
                predictions = self.learner.update(stretch) if len(stretch) else None
        except BasisfitError:
            if len(stretch) == 1:
                raise
            # An update is all or nothing, so halving finds the bad row and keeps those above it.
            self._learn(stretch[: len(stretch) // 2])
            self._learn(stretch[len(stretch) // 2 :])
            return
        if predictions is not None:
            columns, dates = report_columns(self.learner, stretch, predictions)
            write_csv(sys.stdout.buffer, columns, dates, header=is_first)
            sys.stdout.buffer.flush()
        self._say_new(str(each.message) for each in caught if each.category is BasisfitWarning)

    def _say_new(self, notes: Iterable[object]) -> None:
        for note in notes:
            if note not in self._said:
                self._said.add(note)
                say(f"note {note}")

    def _save(self) -> None:
        if self._checkpoint is not None and self.learner.n > self._saved:
            self.learner.save(self._checkpoint)
            self._saved = self.learner.n

    def finish(self) -> None:
        """Save what has been learned, however the run ends."""
        self._busy = True
        self._save()
        self._say_new(self._table.notes if self._table else ())
        if self._checkpoint is not None and self.learner.n:
            say(f"{self._checkpoint} has learned {self.learner.n:,} rows")


class _Stopped(BaseException):
    """A signal to stop."""
