"""What a model asks of a table, and the names that its columns get."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from basisfit._errors import BasisfitError, listing
from basisfit.io.batch import Kind


@dataclass(frozen=True)
class ColumnRequest:
    """The arguments of ``open_source`` that every reader needs."""

    wanted: Mapping[str, Kind | None]
    others: bool = False
    unnamed: Sequence[Sequence[str]] = ()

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


def require_columns(wanted: Iterable[str], names: Sequence[str], owner: str = "the data") -> None:
    """Refuse a column that is absent."""
    present = set(names)
    for name in wanted:
        if name not in present:
            raise absent_column(name, names, owner)


def absent_column(name: str, names: Sequence[str], owner: str) -> BasisfitError:
    """The error for an absent column, with the likeliest misspelling."""
    from difflib import get_close_matches

    folded = {other.casefold(): other for other in names}
    close = get_close_matches(name.casefold(), folded, n=1) or [
        other for other in folded if len(name) > 2 and other.startswith(name.casefold())
    ]
    hint = f"; did you mean {folded[close[0]]!r}?" if close else ""
    present = f"its columns are {listing(names, 20)}" if names else "it has no columns"
    return BasisfitError(f"{owner} has no column {name!r}: {present}{hint}")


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
