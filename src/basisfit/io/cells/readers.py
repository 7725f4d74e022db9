"""Convert one column of numbers or dates, batch after batch, under one convention throughout."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Floats
from basisfit.io.batch import Kind, Labels
from basisfit.io.cells import spelling
from basisfit.io.cells.spelling import Reading, is_missing, read_date, read_number
from basisfit.io.file import File, option
from basisfit.io.labels import number_text

Locate = Callable[[int], str]


@dataclass(frozen=True)
class Context:
    """What a column's reader knows besides the cells before it."""

    name: str
    file: File | None = None  # the user's options; None for text that is in memory
    separator: str = ","  # it hints at the decimal mark
    # To settle an ambiguity: as much of the column as can be read ahead, and a sample of the rest.
    whole_column: Callable[[], Iterable[Labels]] = tuple
    other_cells: Collection[str] = ()
    remarks: dict[str, str] = field(default_factory=dict)  # what was decided, each thing once

    @property
    def markers(self) -> tuple[str, ...]:
        """The user's own words for a missing value."""
        return tuple(self.file.na or ()) if self.file else ()

    def is_missing(self, text: str) -> bool:
        """Whether a cell would be missing, were it among numbers."""
        return is_missing(text.strip()) or text in self.markers

    def remark(self, text: str) -> None:
        """Record a decision."""
        remark = f"column {self.name!r}: {text}"
        self.remarks[remark] = remark

    def fault(self, cells: Labels, text: str, locate: Locate, problem: str) -> BasisfitError:
        """An error at the first row that holds this text."""
        row = int(np.argmax(cells.codes == cells.levels.index(text)))
        shown = text if len(text) <= 60 else text[:57] + "..."
        return BasisfitError(f"column {self.name!r}, {locate(row)}: {shown!r} {problem}")


class ValueReader(ABC):
    """Each cell rules out the conventions that do not allow it, until they agree."""

    conventions: ClassVar[tuple[str, ...]]
    noun: ClassVar[str]
    setting: ClassVar[str]
    read: ClassVar[Callable[[str], Reading | None]]

    def __init__(self, context: Context, kind: Kind, sample: Iterable[str]) -> None:
        self.context, self.kind = context, kind
        self._given = getattr(context.file, self.setting, None)
        self.viable = {self._given} if self._given else set(self.conventions)
        self._witness = ""
        readings = filter(None, (type(self).read(text.strip()) for text in sample))
        units = Counter(reading.unit for reading in readings if reading.unit is not None)
        self.unit = units.most_common(1)[0][0] if units else ""

    @property
    def plain_mark(self) -> str | None:
        """The decimal mark with which an ordinary float parser can be trusted, if there is one."""
        return None

    def convert(self, cells: Labels, locate: Locate) -> Floats:
        """The values of these cells, with NaN for missing ones."""
        meanings = {}
        for text in cells.levels:
            if reading := self._reading(text, cells, locate):
                meanings[text] = reading.values
        unclear = next((text for text in meanings if self._disagree(meanings[text])), None)
        if unclear is not None:
            self._settle(unclear, meanings[unclear], cells, locate)
        choice = min(self.viable)
        values = [meanings[text][choice] if text in meanings else np.nan for text in cells.levels]
        if meanings:
            self._describe(next(iter(meanings)).strip(), choice)
        return np.array([*values, np.nan])[cells.codes]

    def _reading(self, text: str, cells: Labels, locate: Locate) -> Reading | None:
        context = self.context
        bare = text if isinstance(text, spelling.Exact) else text.strip()
        if bare in context.markers:
            return None
        if is_missing(bare):
            if bare and bare not in spelling.MISSING_WORDS:
                context.remark(f"{bare!r} was read as a missing value")
            return None
        reading = type(self).read(bare)
        if reading is None or (reading.unit and not self.unit and self.noun == "number"):
            marker = f", or list it in {option('na')}" if context.file else ""
            problem = (
                f"is not a {self.noun}; correct it, or empty the cell to leave the row out{marker}."
                f" If the column holds categories, write cat({context.name})"
            )
            moment, _, zone = bare.rpartition(" ")
            if ":" in moment and zone.isupper() and read_date(moment):
                problem = f"has an unclear time zone; write {zone} as an offset such as +08:00"
        elif reading.unit not in (None, self.unit):
            problem = (
                f"has {_unit_text(reading.unit)}, where other cells have {_unit_text(self.unit)}; "
                "write them all alike"
            )
        elif self.viable.isdisjoint(reading.values):
            cause = f"{option(self.setting)} {self._given!r}" if self._given else self._witness
            problem = f"is not a {self.noun} if written like {cause}; write them all alike"
            if context.file and not self._given:
                problem += f", or set {option(self.setting)}"
        else:
            if bare[-1] in spelling.FOOTNOTES:
                context.remark(f"the mark {bare[-1]!r} was dropped, and the numbers kept")
            self._narrow(bare, reading)
            return reading
        raise context.fault(cells, text, locate, problem)

    def _narrow(self, text: str, reading: Reading) -> None:
        allowed = self.viable & reading.values.keys()
        if allowed and allowed != self.viable:
            self.viable, self._witness = allowed, repr(text)

    def _disagree(self, values: dict[str, float]) -> bool:
        return len(self.viable) > 1 and len({values[each] for each in self.viable}) > 1

    def _settle(self, text: str, values: dict[str, float], cells: Labels, locate: Locate) -> None:
        choice = self._evident(text)
        if choice is None:
            for more in self.context.whole_column():
                for other in self._evidence(more.levels):
                    if reading := type(self).read(other):
                        self._narrow(other, reading)
                    if len(self.viable) == 1:
                        return
            choice = self._presume(text)
        if choice is None:
            meanings = " or ".join(sorted({self._show(values[each]) for each in self.viable}))
            choices = " or ".join(map(repr, sorted(self.viable)))
            remedy = f"set {option(self.setting)} to {choices}"
            if not self.context.file:
                remedy = f"convert the column to {self.noun}s first"
            raise self.context.fault(cells, text, locate, f"could mean {meanings}; {remedy}")
        self.viable, self._witness = {choice}, repr(text)

    def _evident(self, text: str) -> str | None:
        """A convention so likely that it is not worth reading ahead."""
        return None

    def _evidence(self, texts: Iterable[str]) -> Iterable[str]:
        return texts

    def _shown_elsewhere(self) -> set[str]:
        """The conventions that some cell of another column requires."""
        readings = filter(None, map(type(self).read, self.context.other_cells))
        return {next(iter(reading.values)) for reading in readings if len(reading.values) == 1}

    @abstractmethod
    def _presume(self, text: str) -> str | None:
        """The convention to use where the column does not say, if one is safe."""

    @abstractmethod
    def _describe(self, text: str, choice: str) -> None:
        """Remark on what was decided for cells like this one."""

    @abstractmethod
    def _show(self, value: float) -> str: ...


def _unit_text(unit: str | None) -> str:
    return unit if unit == spelling.ZONED else f"the unit {unit!r}" if unit else "none"


class NumberReader(ValueReader):
    """Numbers, with a decimal point or a decimal comma."""

    conventions, noun, setting, read = spelling.MARKS, "number", "decimal", read_number

    @property
    def plain_mark(self) -> str | None:
        if self.unit:
            return None
        if len(self.viable) == 1:
            return min(self.viable)
        return "." if self.context.separator == "," and not self._commas_elsewhere else None

    @cached_property
    def _commas_elsewhere(self) -> bool:
        """Whether another column shows a decimal comma."""
        return "," in "".join(self.context.other_cells) and "," in self._shown_elsewhere()

    def convert(self, cells: Labels, locate: Locate) -> Floats:
        return self.without_markers(super().convert(cells, locate))

    def without_markers(self, values: Floats) -> Floats:
        """Blank the numbers that the user's markers name, however they are written."""
        for reading in filter(None, map(read_number, self.context.markers)):
            mark = "." if "." in reading.values else ","
            values = np.where(values == reading.values[mark], np.nan, values)
        return values

    def _evident(self, text: str) -> str | None:
        if "." not in text or self.context.separator == ";" or self._commas_elsewhere:
            return None
        return "."

    def _presume(self, text: str) -> str | None:
        shown = self._shown_elsewhere()
        if len(shown) != 1:
            return None
        (mark,) = shown
        role = "the decimal mark" if mark in text else "a thousands separator"
        other = "." if "." in text else ","
        self.context.remark(
            f"{other!r} in {text!r} was read as {role}, to agree with the other columns; "
            f"{option('decimal')} overrules this"
        )
        return mark

    def _describe(self, text: str, choice: str) -> None:
        if self.viable == {","} and not self._given:
            self.context.remark("read with a decimal comma")
        if self.unit == spelling.CLOCK:
            self.context.remark("times were read as hours:minutes:seconds, and converted to days")
        elif self.unit:
            self.context.remark(f"the unit {self.unit!r} was dropped, and the numbers kept")

    def _show(self, value: float) -> str:
        return str(number_text(value))


class DateReader(ValueReader):
    """Dates, with the day or the month first."""

    conventions, noun, setting, read = spelling.ORDERS, "date", "date_order", read_date

    def _evidence(self, texts: Iterable[str]) -> Iterable[str]:
        # Times say nothing of the order, and without them few cells differ.
        return dict.fromkeys(text if ", " in text else text.partition(" ")[0] for text in texts)

    def _presume(self, text: str) -> str | None:
        # Only dashes are usual for a short year first, and dots for a month first are unheard of.
        usual = self.viable - (set() if "-" in text[:3] else {"ymd"})
        usual -= {"mdy"} if "." in text[:3] else set()
        if len(usual) > 1:
            usual &= self._shown_elsewhere()
        return usual.pop() if len(usual) == 1 else None

    def _describe(self, text: str, choice: str) -> None:
        if len(self.viable) == 1 and not self._given:
            order = {"dmy": "day, month, year", "mdy": "month, day, year"}.get(choice)
            self.context.remark(f"dates were read as {order or 'year, month, day'}")
        if not re.search(r"\d{4}", text.partition(":")[0]):
            first = spelling.FIRST_SHORT_YEAR
            self.context.remark(f"two-digit years were read as {first} to {first + 99}")

    def _show(self, value: float) -> str:
        return str(np.datetime64(int(np.floor(value)), "D"))
