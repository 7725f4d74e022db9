"""What a model asks of a table, and the names that its columns get."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from basisfit._errors import BasisfitError, listing
from basisfit.io.batch import Kind


@dataclass(frozen=True)
class ColumnRequest:
    """The arguments of ``open_source`` that every reader needs."""

    wanted: Mapping[str, Kind | None]
    others: bool = False
    unnamed: Sequence[Sequence[str]] = ()
    fitted: Sequence[str] = ()
    optional: Collection[str] = ()

    @property
    def required(self) -> list[str]:
        """The wanted columns that the data must have."""
        return [name for name in self.wanted if name not in self.optional]

    @property
    def is_positional(self) -> bool:
        """Whether columns are asked for by the names that they have where there is no header."""
        return bool(self.wanted) and all(re.fullmatch(r"x\d*|y", name) for name in self.wanted)

    def uses(self, name: str) -> bool:
        """Whether a column of this name would be read."""
        return self.others or not self.wanted or fold(name) in map(fold, self.wanted)

    def places_for(self, width: int, filled: Sequence[int]) -> dict[str, int]:
        """Name the columns of a file without a header. Empty ones count in the numbering."""
        own = {f"x{place}": place for place in range(width)}
        fitted, extent = tuple(self.fitted), filled[-1] + 1
        widths = {len(names): names for names in reversed(self.unnamed)}
        if fitted and own.keys() >= {*fitted} and own[fitted[-1]] + 1 >= extent:
            rival = dict(zip(widths.get(extent, ()), range(extent), strict=False))
            if any(rival.get(name, at) != at for name, at in own.items() if name in self.wanted):
                raise BasisfitError(
                    "the file has no header, and its empty last column may or may not be one "
                    f"of those that were fitted; add a header with {listing(self.wanted)}"
                )
            return {name: own[name] for name in fitted}
        if fitted == ("x", "y") and len(filled) == 2:
            return dict(zip(fitted, filled, strict=True))
        if extent in widths:
            return dict(zip(widths[extent], range(extent), strict=True))
        if self.unnamed or (self.names_for(len(filled))[0] == "x" and not own.keys() & self.wanted):
            return dict(zip(self.names_for(len(filled)), filled, strict=True))
        shown = set(filled)
        return {name: at for name, at in own.items() if at in shown or name in self.wanted}

    def names_for(self, width: int, *, has_target: bool = False) -> tuple[str, ...]:
        """Name the columns of data that has no names."""
        for names in self.unnamed:
            if len(names) == width:
                return tuple(names)
        if self.unnamed:
            needed = self.unnamed[0]
            raise BasisfitError(
                f"the data has {width} unnamed column{'s' * (width != 1)}, and the model needs "
                f"{len(needed)} ({listing(needed)}); give them in that order, or by name"
            )
        if width == 2 and not has_target and "y" in self.wanted and {*self.wanted} <= {"x", "y"}:
            return ("x", "y")
        return ("x",) if width == 1 else tuple(f"x{place}" for place in range(width))


def require_columns(
    wanted: Iterable[str], names: Collection[str], owner: str = "the data", hint: str = ""
) -> None:
    """Refuse a column that is absent, and suggest the likeliest spelling."""
    known = names if isinstance(names, Mapping) else set(names)
    if (name := next((name for name in wanted if name not in known), None)) is None:
        return
    folded = {other.casefold(): other for other in names}
    close = get_close_matches(name.casefold(), folded, n=1) or [
        other for other in folded if len(name) > 2 and other.startswith(name.casefold())
    ]
    guess = f"; did you mean {folded[close[0]]!r}?" if close else ""
    present = f"its columns are {listing(names, 20)}" if names else "it has no columns"
    raise BasisfitError(f"{owner} has no column {name!r}: {present}{guess}{hint}")


def fold(name: str) -> str:
    """The form in which two spellings of a name agree."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def respell(names: Sequence[str], request: ColumnRequest, owner: str) -> list[str]:
    """Give a column the spelling it was asked by, where the two differ only in case or spacing."""
    names = list(names)
    for wanted in request.wanted.keys() - set(names):
        alike = [
            place
            for place, name in enumerate(names)
            if fold(name) == fold(wanted) and name not in request.wanted
        ]
        if len(alike) > 1:
            raise BasisfitError(
                f"{wanted!r} could be column {names[alike[0]]!r} or {names[alike[1]]!r} of "
                f"{owner}; spell it exactly, or rename one"
            )
        if alike:
            names[alike[0]] = wanted
    return names


def unused_name(name: str, taken: Collection[str]) -> str:
    """The name itself, or the first of name_2, name_3, ... that is free."""
    choice, count = name, 1
    while choice in taken:
        count += 1
        choice = f"{name}_{count}"
    return choice


def distinct_names(names: Sequence[str], request: ColumnRequest, owner: str) -> tuple[str, ...]:
    """Number repeated names, unless the model would have to choose between them."""
    taken = set(names)
    if len(taken) == len(names):
        return tuple(names)
    chosen: dict[str, None] = {}
    for place, name in enumerate(names):
        if name in chosen:
            if name in request.wanted or request.others:
                raise BasisfitError(
                    f"{owner} has two columns named {name!r} (columns {names.index(name) + 1} "
                    f"and {place + 1}); rename one"
                )
            name = unused_name(name, taken)
            taken.add(name)
        chosen[name] = None
    return tuple(chosen)
