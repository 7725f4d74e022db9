"""Rows that lie in partitions on a Dask cluster: work goes to them, and only results return."""

import weakref
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeVar
from uuid import uuid4

from basisfit._errors import BasisfitError, Note
from basisfit._numerics.threads import serial
from basisfit.io.batch import Batch
from basisfit.rows.cleaning import RowError
from basisfit.rows.source import Source

Result = TypeVar("Result")
# Opens one partition on a worker, given the number of rows before it.
Opener = Callable[[Any, int], Source]

_BRANCHES = 4  # a judgement: a shallow tree of merges, with few results on a worker at once


def is_dask(data: object) -> bool:
    """Whether this is a Dask array, frame or series, without importing Dask."""
    return hasattr(data, "__dask_graph__") and hasattr(data, "to_delayed") and hasattr(data, "ndim")


def as_task(value: object, label: str) -> Any:
    """A value as one node of a graph, which Dask neither searches nor hashes."""
    from dask import delayed

    return delayed(value, name=f"{label}-{uuid4().hex}", traverse=False)


class Partitioned(Source):
    """One task for each partition, and a tree of merges that keeps the partitions' order.

    Tasks run on the current Dask client or scheduler, which repeats those that a worker loses.

    Attributes
    ----------
    parts
        For each partition, a task that gives what `opener` opens.
    opened
        None, unless the workers are to keep what they open; then, after a pass, what each kept.
    """

    distributed = True
    parts: Sequence[Any]
    opened: Sequence[Any] | None = None
    _rows: int | None = None

    @abstractmethod
    def opener(self, names: Sequence[str]) -> Opener:
        """What opens a partition for these columns. It is pickled, so it holds no rows."""

    def receive(self, reports: Sequence[Any]) -> None:
        """Hear, after a pass, the ``report`` of each opened partition that has one."""

    def reduce(
        self,
        names: Sequence[str],
        work: Callable[[Iterator[Batch], int], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        from dask import delayed, persist

        job = as_task(_Job(opener=self.opener(names), names=names, work=work, merge=merge), "job")
        run, join = delayed(measure_partition, pure=False), delayed(merge_partitions, pure=False)
        parts, is_opening = self.opened or self.parts, self.opened == ()
        first = delayed(open_partition, pure=False, nout=2) if is_opening else run
        level = [first(job, part, number, 0) for number, part in enumerate(parts)]
        if is_opening:
            level, opened = map(list, zip(*level, strict=True))
        while len(level) > 1:
            groups = (level[at : at + _BRANCHES] for at in range(0, len(level), _BRANCHES))
            level = [join(job, *group) if len(group) > 1 else group[0] for group in groups]
        if is_opening:
            level[0], *self.opened = persist(level[0], *opened)
        outcome: _PartResult = level[0].compute()
        if outcome.failed is not None:
            # Only now is it known how many rows come first, and so which row is at fault.
            again = run(job, self.parts[outcome.failed], outcome.failed, outcome.rows).compute()
            raise again.error or _unsteady()
        if outcome.error is not None:
            raise outcome.error
        if self._rows not in (None, outcome.rows):
            raise _unsteady()
        self._rows = outcome.rows
        self.receive(outcome.reports)
        if self.progress:
            self.progress(outcome.rows)
        return outcome.result

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """Fetch the rows themselves, a partition at a time, for what has no use for `reduce`."""
        from dask import delayed

        fetch, done = delayed(partial(_fetch, self.opener(names), names), pure=False), 0
        for part in self.parts:
            for batch in fetch(part, done).compute():
                done += batch.length
                yield batch


def require_plain(notes: Sequence[Note]) -> None:
    """Refuse text that had to be interpreted, since each partition would decide for itself."""
    if notes:
        raise BasisfitError(
            f"{notes[0].message}; but partitions are read apart and might not agree on that, so "
            "convert the column to numbers or dates first"
        )


def _unsteady() -> BasisfitError:
    return BasisfitError(
        "the rows changed between two passes over them; persist() the collection, or fit a copy "
        "of a file that is still being written"
    )


class _Job(SimpleNamespace):
    """Not a dataclass, which Dask would take apart."""

    opener: Opener
    names: Sequence[str]
    work: Callable[[Iterator[Batch], int], Any]
    merge: Callable[[Any, Any], Any]


@dataclass(frozen=True)
class _PartResult:
    """Of consecutive partitions. An error is a value, so the first in order is the one raised.

    Where partition ``failed`` caused it, ``rows`` counts only the rows before that partition.
    """

    result: Any = None
    rows: int = 0
    reports: tuple[Any, ...] = ()
    error: BasisfitError | None = None
    failed: int | None = None


class _KeptPartition:
    """Stays open on a worker from one pass to the next. A copy sent elsewhere opens afresh."""

    def __init__(self, part: Any) -> None:
        self.part = part
        self.source: Source | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _KeptPartition, (self.part,)

    def __sizeof__(self) -> int:
        """By this Dask judges that a task should come here."""
        return self.source.cached_bytes if self.source else 0


def open_partition(
    job: _Job, part: Any, number: int, offset: int
) -> tuple[_PartResult, _KeptPartition]:
    """The first task for a partition that is to be kept, if there is room for its rows."""
    partition, stack = _KeptPartition(part), ExitStack()
    weakref.finalize(partition, stack.close)

    def opened() -> Source:
        partition.source = source = job.opener(part, offset)
        stack.enter_context(source.rereading())
        return source

    result = _measured(job, opened, number)
    if not (partition.source and partition.source.cached_bytes):
        partition.source = None
        stack.close()
    return result, partition


def measure_partition(job: _Job, part: Any, number: int, offset: int) -> _PartResult:
    """The task for one partition."""
    kept = part if isinstance(part, _KeptPartition) else _KeptPartition(part)
    return _measured(job, lambda: kept.source or job.opener(kept.part, offset), number)


def _measured(job: _Job, opened: Callable[[], Source], number: int) -> _PartResult:
    rows = 0

    def counted(source: Source) -> Iterator[Batch]:
        nonlocal rows
        for batch in source.batches(job.names):
            rows += batch.length
            yield batch

    try:
        with serial():
            source = opened()
            result = job.work(counted(source), number)
    except RowError as error:
        return _PartResult(error=error.located(source.locate), failed=number)
    except BasisfitError as error:
        return _PartResult(error=BasisfitError(str(error)), failed=number)
    report = getattr(source, "report", None)
    return _PartResult(result, rows, () if report is None else (report,))


def merge_partitions(job: _Job, total: _PartResult, *rest: _PartResult) -> _PartResult:
    """The task for one fork of the tree."""
    for later in rest:
        if total.error is not None:
            break
        if later.error is not None:
            return replace(later, rows=total.rows + later.rows)
        try:
            with serial():
                result = job.merge(total.result, later.result)
        except BasisfitError as error:
            return _PartResult(error=BasisfitError(str(error)))
        total = _PartResult(result, total.rows + later.rows, total.reports + later.reports)
    return total


def _fetch(opener: Opener, names: Sequence[str], part: Any, offset: int) -> list[Batch]:
    return list(opener(part, offset).batches(names))
