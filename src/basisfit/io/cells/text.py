"""Convert a file's column of labels."""

import re
import unicodedata
from itertools import filterfalse

from basisfit._errors import BasisfitError
from basisfit.io.batch import Kind, Labels
from basisfit.io.cells import spelling
from basisfit.io.cells.readers import Context, Locate
from basisfit.io.cells.spelling import is_value
from basisfit.io.file import option
from basisfit.io.labels import number_text, relabel

# Labels compared for near twins: a column of more holds identifiers, which are alike by design.
_MOST_COMPARED = 5_000


class TextReader:
    """Labels from a file: trimmed, with accents composed, and with NA as missing."""

    kind, plain_mark = Kind.TEXT, None

    def __init__(self, context: Context, *, inferred: bool, numeric: bool) -> None:
        self.context, self._inferred, self._numeric = context, inferred, numeric
        self._folded: dict[str, str] = {}
        self._tidied: dict[str, str | None] = {}  # every block may repeat thousands of labels
        self._first_word: BasisfitError | None = None
        own = context.file is not None and context.file.na is not None
        self._missing = set(context.markers) if own else spelling.MISSING_WORDS

    def convert(self, cells: Labels, locate: Locate) -> Labels:
        """The labels of these cells."""
        context, tidied = self.context, self._tidied
        for text in filterfalse(tidied.__contains__, cells.levels):
            if "\ufffd" in text:
                problem = f"is not in the encoding of the rest; set {option('encoding')}"
                raise context.fault(cells, text, locate, problem)
            tidied[text] = self._tidy(text)
        labels = relabel(cells.codes, list(map(tidied.__getitem__, cells.levels)))
        if self._inferred and labels.levels:
            self._require_words(labels, locate)
        folded = self._folded
        for text in labels.levels[: _MOST_COMPARED - len(folded)]:
            key = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
            if folded.setdefault(key, text) != text:
                context.remark(f"{folded[key]!r} and {text!r} are alike, but were kept apart")
                break
        return labels

    def _tidy(self, text: str) -> str | None:
        text = unicodedata.normalize("NFC", text.strip(" \t\r\n\0\u00a0"))
        if text in self._missing:
            return None
        if self._numeric and re.fullmatch(r"-?(0|[1-9]\d{0,14})\.\d*", text):
            return number_text(float(text))
        return text

    def _require_words(self, labels: Labels, locate: Locate) -> None:
        """Numbers that begin far below some words are still numbers."""
        sample = labels.levels[:: 1 + len(labels.levels) // 100]
        if self._first_word is None:
            word = next((text for text in labels.levels if not is_value(text)), labels.levels[0])
            problem = (
                f"is not a number, though later cells are; correct it, list it in {option('na')}, "
                f"or write cat({self.context.name}) for categories"
            )
            self._first_word = self.context.fault(labels, word, locate, problem)
        if len(sample) > 20 and 2 * sum(map(is_value, sample)) > len(sample):
            raise self._first_word
