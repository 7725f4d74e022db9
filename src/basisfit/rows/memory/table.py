"""A source over data that is already in memory."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError, Note
from basisfit.io.batch import Batch, Kind
from basisfit.io.naming import ColumnRequest, distinct_names, require_columns, unused_name
from basisfit.rows.memory.columns import Held, hold, require_exact, to_floats
from basisfit.rows.memory.shapes import shape_of
from basisfit.rows.source import Source

CELLS_PER_BATCH = 2**22  # 32 MB of floats, which bounds the memory that converting takes


class MemorySource(Source):
    """Arrays, dicts and frames. A column is not looked at until it is asked for.

    ``offset`` counts the rows before this table, where it is one batch of a stream.
    """

    in_memory = True

    def __init__(
        self,
        data: object,
        request: ColumnRequest,
        extra: Mapping[str, object] | None = None,
        offset: int = 0,
    ) -> None:
        extra = {key: value for key, value in (extra or {}).items() if value is not None}
        self._wanted, self._offset = request.wanted, offset
        self._held: dict[str, Held] = {}
        shape = shape_of(data, request)
        self.length = shape.length
        if shape.names is not None:
            names = distinct_names(shape.names, request, "the data")
        elif shape.title and (
            shape.title in request.wanted or not (request.unnamed or "x" in request.wanted)
        ):
            names = (shape.title,)
        else:
            names = request.names_for(shape.width, has_target="y" in extra)
            self.named = False
        self._homes = {name: (shape, place) for place, name in enumerate(names)}
        self.extras = {key: self._attach(key, value) for key, value in extra.items()}
        self.names = tuple(self._homes)
        require_columns(request.required, self.names)
        shapes = [shape, *(self._homes[names[0]][0] for names in self.extras.values())]
        # A batch keeps one array whole, and the widest gains most by it.
        self._widest = max(shapes, key=lambda each: 1 if each.sheet is None else each.width)
        _require_same_order([index for each in shapes for index in each.indexes])
        for name, kind in request.wanted.items():
            if kind is not None and name in self._homes and not self._in_sheet(name):
                self._column(name)

    def _attach(self, key: str, value: object) -> tuple[str, ...]:
        shape = shape_of(value, ColumnRequest({}))
        if shape.length != self.length:
            raise BasisfitError(
                f"{key} has {shape.length} rows and the data has {self.length}; "
                "give one for each row"
            )
        if shape.width == 0 or (shape.width > 1 and key != "y"):
            raise BasisfitError(f"{key} has {shape.width} columns; give one value for each row")
        if shape.names is not None:
            names = list(shape.names)
        elif shape.width > 1:
            names = [f"{key}{place}" for place in range(shape.width)]
        elif shape.title and shape.title not in self._homes:
            asked_by_key = key in self._wanted and key not in self._homes
            names = [key if asked_by_key else shape.title]
        else:
            names = [key]
        for place, name in enumerate(names):
            names[place] = unused_name(name, self._homes)
            self._homes[names[place]] = (shape, place)
        return tuple(names)

    def _column(self, name: str) -> Held:
        if name not in self._held:
            if name not in self._homes:
                require_columns([name], self.names)
            shape, place = self._homes[name]
            self._held[name] = hold(name, shape.column(place), self._wanted.get(name), self.locate)
        return self._held[name]

    def _in_sheet(self, name: str) -> bool:
        return (
            self._widest.sheet is not None
            and name in self._homes
            and self._homes[name][0] is self._widest
            and self._wanted.get(name) is not Kind.TEXT
        )

    def kind(self, name: str) -> Kind:
        if self._in_sheet(name):
            return self._wanted.get(name) or Kind.NUMBER
        return self._column(name).kind

    @property
    def notes(self) -> tuple[Note, ...]:
        return tuple(Note("reading", text) for held in self._held.values() for text in held.remarks)

    def locate(self, row: int) -> str:
        return f"row {self._offset + row + 1}"

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        places = {name: self._homes[name][1] for name in names if self._in_sheet(name)}
        loose = {name: self._column(name) for name in names if name not in places}
        converted = sum(not held.free for held in loose.values())
        sheet, chosen = self._widest.sheet if places else None, slice(None)
        if sheet is not None and (sheet.dtype != np.float64 or np.ma.isMaskedArray(sheet)):
            first, last = min(places.values()), max(places.values())
            if sheet.dtype.kind in "iu" and sheet.itemsize == 8 and self.length:
                least, most = np.ma.filled(sheet.min(axis=0), 0), np.ma.filled(sheet.max(axis=0), 0)
                for name, place in places.items():
                    require_exact(name, int(least[place]), int(most[place]))
            chosen = slice(first, last + 1)
            places = {name: place - first for name, place in places.items()}
            converted += last + 1 - first
        step = max(1, CELLS_PER_BATCH // converted if converted else self.length)
        for start in range(0, self.length, step):
            rows = slice(start, min(start + step, self.length))
            columns = {name: held.read(rows) for name, held in loose.items()}
            block = None if sheet is None else to_floats(sheet[rows, chosen])
            yield Batch(rows.stop - start, columns, block, places)


def _require_same_order(indexes: Sequence[Any]) -> None:
    """Rows pair by position, which is surely a mistake if their labels are only shuffled."""
    for index in indexes[1:]:
        if not index.equals(indexes[0]) and set(index) == set(indexes[0]):
            raise BasisfitError(
                "two pandas objects have the same index labels in a different order; align them "
                "with .loc[other.index], or pair them by position with .to_numpy()"
            )
