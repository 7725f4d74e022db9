"""In text that is set out in columns, tell which column a word stands in."""

import re
from collections.abc import Callable, Sequence

from basisfit.io.cells.spelling import is_missing

# Where each column begins and ends on a line.
Spans = tuple[tuple[int, int], ...]
# The position of each column that may be one with the next, and a cell of the two together.
Bonds = dict[int, str]

_FEWEST_ROWS = 3  # two rows often line up by chance
_PHRASE, _WORD = re.compile(r"\S+(?: \S+)*"), re.compile(r"\S+")
# A label of two words, as "north field" or "plot 7", or a date and its time.
_ONE_CELL = re.compile(r"[^\W\d]\S* ([^\W\d]\S*|\d+)|[\d/.-]{6,10} \d\d?:\d\d\S*")


def column_spans(lines: Sequence[tuple[str, list[str]]]) -> Spans:
    """The spans of the columns in these lines and their cells; none unless they line up."""
    extents = []
    for text, cells in lines:
        text, end = text.expandtabs(), 0
        extents.append([(at := text.find(cell, end), end := at + len(cell)) for cell in cells])
    spans = [(min(c)[0], max(end for _, end in c)) for c in zip(*extents, strict=True)]
    apart = all(spans[at - 1][1] < spans[at][0] for at in range(1, len(spans)))
    return tuple(spans) if apart and len(lines) >= _FEWEST_ROWS else ()


def bonded_columns(lines: Sequence[tuple[str, list[str]]]) -> Bonds:
    """The columns that may be one with the next, which is a single space away in every line."""
    bonds = {}
    for at in range(len(lines[0][1]) - 1):
        pairs = [(" ".join(cells[at : at + 2]), text) for text, cells in lines]
        if all(_ONE_CELL.fullmatch(pair) and pair in text for pair, text in pairs):
            bonds[at] = pairs[0][0]
    return bonds


def torn_names(names: Sequence[str], bonds: Bonds) -> dict[str, str]:
    """The names that stand over only one of two bonded columns, each with a whole cell."""
    return {
        names[at] or names[at + 1]: cell
        for at, cell in bonds.items()
        if bool(names[at]) != bool(names[at + 1])
        and (at or names[0] or not cell.split()[-1].isdigit())  # as R prints a row's name and count
    }


def displaced_names(
    text: str, spans: Spans, bonds: Bonds, is_used: Callable[[str], bool]
) -> list[str] | None:
    """The words over each column, if counting them off would give a used name the wrong cells.

    A space in a name and another in a cell make words and columns equally many by chance.
    """
    words = [(word[0], _under(word, spans)[:1]) for word in _WORD.finditer(text.expandtabs())]
    names = [" ".join(w for w, under in words if under == [at]) for at in range(len(spans))]
    torn = torn_names(names, bonds)
    has_index = not names[0] and 0 not in bonds
    if not 0 < names.count("") == len(torn) + has_index or not words[-1][1]:
        return None  # they do not line up with the columns
    moved = (w for at, (w, _) in enumerate(words) if w in names and names[at] != w)
    return names if any(is_used(name) for name in (*torn, *moved) if " " not in name) else None


def aligned_cells(text: str, spans: Spans) -> list[str] | None:
    """What stands in each column, if every word stands in just one."""
    text, cells = text.expandtabs(), [""] * len(spans)
    for phrase in _PHRASE.finditer(text):
        is_one = len(_under(phrase, spans)) == 1
        for words in [phrase] if is_one else _WORD.finditer(text, *phrase.span()):
            places = _under(words, spans)
            if len(places) == 1 and not cells[places[0]]:
                cells[places[0]] = words[0].strip('"')
            elif not is_missing(words[0]):  # a run of stars may fill several columns
                return None
    return cells if any(cells) else None


def _under(words: re.Match[str], spans: Spans) -> list[int]:
    return [at for at, (a, b) in enumerate(spans) if words.start() < b and a < words.end()]
