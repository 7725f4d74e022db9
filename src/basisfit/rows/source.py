"""What every source of rows provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from types import MappingProxyType
from typing import TypeVar

from basisfit._errors import Note
from basisfit.io.batch import Batch, Kind

Result = TypeVar("Result")


class Source(ABC):
    """A table that is read a batch at a time."""

    names: tuple[str, ...]  # in order; one that was asked for bears the spelling it was asked by
    named: bool = True  # False where the names are ours (x, x0, ...) because the data had none
    repeatable: bool = True  # whether `batches` may be called more than once
    in_memory: bool = False  # whether a further pass costs no input or output
    distributed: bool = False  # whether the rows lie elsewhere, and are reached by `reduce`
    # The names given to columns that came apart from the table, such as {"y": ("y",)}.
    extras: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    progress: Callable[[int], None] | None = None  # hears of the rows streamed so far in a pass
    stage: Callable[[str], None] | None = None  # hears what a long search is doing

    @abstractmethod
    def kind(self, name: str) -> Kind:
        """What the column holds; the same in every batch."""

    @abstractmethod
    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """Yield these columns of every row, in order, in batches of bounded size."""

    @property
    def notes(self) -> tuple[Note, ...]:
        """What had to be decided to read the rows; complete after one pass."""
        return ()

    def locate(self, row: int) -> str:
        """Name, for a message, the row that ``batches`` yields at this zero-based position."""
        return f"row {row + 1}"

    def rereading(self) -> AbstractContextManager[None]:
        """Several passes are made inside this, so what is slow to read may be kept till its end."""
        return nullcontext()

    @property
    def cached_bytes(self) -> int:
        """How much it keeps on disk, while `rereading`."""
        return 0

    def reduce(
        self,
        names: Sequence[str],
        work: Callable[[Iterator[Batch], int], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        """Run ``work(batches, partition number)`` on each partition, and merge the results.

        A local source is one partition. A distributed one sends ``work`` to its rows.
        """
        return work(self.batches(names), 0)


class Relay(Source):
    """A source that answers as ``whole`` does, wherever a subclass does not answer for itself."""

    def __init__(self, whole: Source) -> None:
        self.whole, self.names = whole, whole.names
        self.named, self.extras = whole.named, whole.extras

    def kind(self, name: str) -> Kind:
        return self.whole.kind(name)

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        return self.whole.batches(names)

    @property
    def notes(self) -> tuple[Note, ...]:
        return self.whole.notes

    def locate(self, row: int) -> str:
        return self.whole.locate(row)
