"""Only those rows of a source that meet a condition. Messages keep the source's row numbers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np

from basisfit._errors import BasisfitError, Note
from basisfit._types import Integers, Mask
from basisfit.io.batch import Batch, Kind
from basisfit.rows.cleaning import RowError
from basisfit.rows.source import Relay, Source

Result = TypeVar("Result")


class RowTest(Protocol):
    """A condition on rows. It is pickled, to be tested where the rows are."""

    @property
    def text(self) -> str:
        """As the user wrote it."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads."""

    def holds(self, batch: Batch, kinds: Mapping[str, Kind]) -> Mask:
        """Whether each row meets it."""


@dataclass(frozen=True)
class Subset:
    """Data in any form, of which `open_source` is to give only the rows that pass a test."""

    data: Any
    test: RowTest

    @property
    def path(self) -> Any:
        """That of the data, where it is a file."""
        return self.data.path

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Where the test names an absent column, that is often a value without its quotes."""
        try:
            yield
        except BasisfitError as error:
            if not any(f"no column {name!r}" in str(error) for name in self.test.columns):
                raise
            raise BasisfitError(f"{error} (in a condition, text needs quotes: g == 'A')") from None


class SubsetSource(Relay):
    """The rows of ``whole`` that pass a test."""

    def __init__(self, whole: Source, test: RowTest) -> None:
        super().__init__(whole)
        self.repeatable, self.in_memory = whole.repeatable, whole.in_memory
        self.distributed, self.test = whole.distributed, test
        self._kinds = {name: whole.kind(name) for name in test.columns}
        self._latest = _Sieve(test, self._kinds)

    @property
    def notes(self) -> tuple[Note, ...]:
        return (*self.whole.notes, Note("where", f"rows were chosen by {self.test.text!r}"))

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        sieve = self._latest = _Sieve(self.test, self._kinds)
        yield from sieve.sifted(self.whole.batches(self._reading(names)), names)
        self._require_rows(sieve.passed)

    def locate(self, row: int) -> str:
        sieve = self._latest
        if not sieve.has_at_hand(row) and self.repeatable:
            sieve = _Sieve(self.test, self._kinds)
            for _ in sieve.sifted(self.whole.batches(self.test.columns), ()):
                if sieve.has_at_hand(row):
                    break
        if sieve.has_at_hand(row):
            return self.whole.locate(sieve.position(row))
        return f"row {row + 1} of those that meet the condition"

    def rereading(self) -> AbstractContextManager[None]:
        return self.whole.rereading()

    def reduce(
        self,
        names: Sequence[str],
        work: Callable[[Iterator[Batch], int], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        sifting = partial(_work_on_subset, self.test, self._kinds, names, work)
        try:
            result, passed = self.whole.reduce(self._reading(names), sifting, partial(_both, merge))
        except RowError as error:
            raise error.located(self.whole.locate) from None
        self._require_rows(passed)
        return result

    def _reading(self, names: Sequence[str]) -> list[str]:
        self.whole.progress = self.progress
        return list(dict.fromkeys([*names, *self.test.columns]))

    def _require_rows(self, passed: int) -> None:
        if not passed:
            raise BasisfitError(
                f"no row meets the condition {self.test.text!r}; check its values, in which "
                "capitals and spaces count"
            )


class _Sieve:
    """One pass, which remembers where the rows of its latest batch came from."""

    def __init__(self, test: RowTest, kinds: Mapping[str, Kind]) -> None:
        self._test, self._kinds, self.passed = test, kinds, 0
        self._positions: Integers = np.zeros(0, dtype=int)

    def sifted(self, batches: Iterable[Batch], names: Sequence[str]) -> Iterator[Batch]:
        start = 0
        for batch in batches:
            kept = np.flatnonzero(self._test.holds(batch, self._kinds))
            if len(kept):
                self._positions, self.passed = start + kept, self.passed + len(kept)
                columns = {name: batch[name][kept] for name in names}
                yield Batch(len(kept), columns, positions=self._positions)
            start += batch.length

    def has_at_hand(self, row: int) -> bool:
        return self.passed - len(self._positions) <= row < self.passed

    def position(self, row: int) -> int:
        return int(self._positions[row - self.passed])


def _work_on_subset(
    test: RowTest,
    kinds: Mapping[str, Kind],
    names: Sequence[str],
    work: Callable[[Iterator[Batch], int], Result],
    batches: Iterator[Batch],
    partition: int,
) -> tuple[Result, int]:
    sieve = _Sieve(test, kinds)
    try:
        return work(sieve.sifted(batches, names), partition), sieve.passed
    except RowError as error:
        column, row, problem = error.args
        raise RowError(column, sieve.position(row), problem) from None


def _both(
    merge: Callable[[Result, Result], Result], first: tuple[Result, int], second: tuple[Result, int]
) -> tuple[Result, int]:
    return merge(first[0], second[0]), first[1] + second[1]
