"""In text that is set out in columns, tell which column a word stands in."""

import re
from collections.abc import Sequence

from basisfit.io.cells.spelling import is_missing

# Where each column begins and ends on a line.
Spans = tuple[tuple[int, int], ...]

_FEWEST_ROWS = 3  # two rows often line up by chance
_PHRASE, _WORD = re.compile(r"\S+(?: \S+)*"), re.compile(r"\S+")


def column_spans(lines: Sequence[tuple[str, list[str]]]) -> Spans:
    """The spans of the columns in these lines and their cells; none unless they line up."""
    extents = []
    for text, cells in lines:
        text, end = text.expandtabs(), 0
        extents.append([(at := text.find(cell, end), end := at + len(cell)) for cell in cells])
    spans = [(min(c)[0], max(end for _, end in c)) for c in zip(*extents, strict=True)]
    apart = all(spans[at - 1][1] < spans[at][0] for at in range(1, len(spans)))
    return tuple(spans) if apart and len(lines) >= _FEWEST_ROWS else ()


def aligned_cells(text: str, spans: Spans) -> list[str] | None:
    """What stands in each column, if every word stands in just one."""

    def under(words: re.Match[str]) -> list[int]:
        return [at for at, (a, b) in enumerate(spans) if words.start() < b and a < words.end()]

    text, cells = text.expandtabs(), [""] * len(spans)
    for phrase in _PHRASE.finditer(text):
        for words in [phrase] if len(under(phrase)) == 1 else _WORD.finditer(text, *phrase.span()):
            places = under(words)
            if len(places) == 1 and not cells[places[0]]:
                cells[places[0]] = words[0].strip('"')
            elif not is_missing(words[0]):  # a run of stars may fill several columns
                return None
    return cells if any(cells) else None
