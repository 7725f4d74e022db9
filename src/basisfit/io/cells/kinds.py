"""Decide what a column of text holds, and so which reader converts it."""

import re

import numpy as np

from basisfit._errors import BasisfitError
from basisfit.io.batch import Kind, Labels
from basisfit.io.cells.readers import Context, DateReader, NumberReader
from basisfit.io.cells.spelling import FOOTNOTES, is_value, read_date, read_number
from basisfit.io.cells.text import TextReader
from basisfit.io.file import option

Reader = NumberReader | DateReader | TextReader

_SAMPLE_LEVELS = 200  # enough to find a majority, in about a millisecond
_FEW_LEVELS = 20  # labels written like numbers, such as 1st or 5mg, seldom come in more kinds
# Such a cell is meant as a date, even if its zone or its ending cannot be read.
_MOMENT = re.compile(r"\d+[-/.]\d+[-/.]\d+[ T]\d+:\d")
_COULD_BE_VALUE = re.compile(r"(?i)\W*(\d|true|false|inf|[a-z]{1,9}\W*([a-z]{3,9}\W+)?\d)")
# A number in quotes or with a bound, a decimal, a time, a year beside more, or a day of a month.
_NEARLY_VALUE = re.compile(
    r"(?i)^[^\w#]+\d[\d.,]*\W*$|^\W*\d+[.,:]\d|^\d{3,}[a-z]+$|^\d.*\b(19|20)\d\d\b"
    r"|^(19|20)\d\d\W|^\d\d?[-/. ]+(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"|^(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\w*\W+\d|^\d\d?/\d\d?\b"
)


def choose_reader(cells: Labels, kind: Kind | None, context: Context) -> Reader:
    """The reader for a column of which these cells are a sample."""
    sample = [text for text in cells.levels[:: _stride(cells)] if _COULD_BE_VALUE.match(text)]
    # Stars are missing among numbers, but on their own they are a rating.
    words = (text for text in cells.levels if "*" in text or not context.is_missing(text))
    if kind is None and not sample and any(words):
        return TextReader(context, inferred=True, numeric=False)
    counts = _count_cells(cells, context)
    # A few cells like 1st or 5mg are labels; many different ones are measurements.
    numbers = [
        text
        for text in counts
        if read_number(text) and (kind or len(counts) > _FEW_LEVELS or is_value(text))
    ]
    if kind is None and _are_numbered_labels(numbers):
        numbers = []
    if kind is Kind.TEXT:
        return TextReader(context, inferred=False, numeric=len(numbers) == len(counts))
    if kind is Kind.NUMBER:
        return NumberReader(context, kind, counts)
    if _are_compact_dates(list(counts), kind, context):
        return DateReader(context, Kind.DATE, counts)
    dates = [
        text for text in counts if _MOMENT.match(text) or (not text.isdigit() and read_date(text))
    ]
    if kind is Kind.DATE:
        if dates or not numbers or any(re.search(r"(?i)[a-df-z:]", text) for text in numbers):
            return DateReader(context, kind, counts)
        _allow_day_counts(numbers, context)
        return NumberReader(context, kind, counts)
    # A stray word must be an error, so half of the rows or of the distinct cells is enough.
    values = {*numbers, *dates}
    rows = sum(counts[text] for text in values)
    if 2 * len(values) <= len(counts) and 2 * rows < sum(counts.values()):
        _query_categories(counts, values, context)
        return TextReader(context, inferred=True, numeric=False)
    if dates and len(dates) >= len(numbers):
        return DateReader(context, Kind.DATE, counts)
    if context.name.casefold() == "date" and _are_all(r"\d{5}([.,]\d+)?", numbers):
        context.remark(
            "it holds numbers, not dates; if they are a spreadsheet's serial days, format them "
            "as dates and save the file again"
        )
    return NumberReader(context, Kind.NUMBER, counts)


def _are_numbered_labels(texts: list[str]) -> bool:
    """Whether these are ratings such as 3*, or each number has its own word, as in "2 Outdoor"."""
    words = {text.partition(" ")[2] for text in texts}
    if len(words) == len(texts) > 1 and _are_all(r"\d+\.? [^\W\d]{2,}", texts):
        return True
    return len(texts) <= _FEW_LEVELS and _are_all(rf"\d[{FOOTNOTES}]", texts)


def _query_categories(counts: dict[str, int], values: set[str], context: Context) -> None:
    """Numbers or dates in a spelling that we cannot read must not pass for categories."""
    unread = [text for text in counts if text not in values and _NEARLY_VALUE.search(text)]
    if not unread or 2 * (len(unread) + len(values)) <= len(counts):
        return
    remedy = "write numbers like 1234.5 and dates like 2024-03-31"
    if len(counts) > _FEW_LEVELS and 2 * len(counts) > sum(counts.values()):
        raise BasisfitError(
            f"column {context.name!r}: cells like {unread[0][:60]!r} cannot be read as numbers or "
            f"dates; {remedy}, or write cat({context.name}) for categories"
        )
    context.remark(f"cells like {unread[0][:60]!r} were read as categories; if wrong, {remedy}")


def _are_all(pattern: str, texts: list[str]) -> bool:
    return bool(texts) and all(re.fullmatch(pattern, text) for text in texts)


def _stride(cells: Labels) -> int:
    return 1 + len(cells.levels) // _SAMPLE_LEVELS


def _count_cells(cells: Labels, context: Context) -> dict[str, int]:
    """The number of rows with each of a sample of the cells that are not missing."""
    sample = range(0, len(cells.levels), _stride(cells))
    rows = np.bincount(cells.codes[:100_000].astype(np.intp) + 1, minlength=len(cells.levels) + 1)
    counts = {cells.levels[code].strip(): max(1, int(rows[code + 1])) for code in sample}
    return {text: count for text, count in counts.items() if not context.is_missing(text)}


def _are_compact_dates(texts: list[str], kind: Kind | None, context: Context) -> bool:
    """Whether numbers like 20240403 are dates."""
    if not _are_all(r"(1[89]|2[01])\d{6}", texts):
        return False
    file = context.file
    if kind is Kind.DATE or (file and file.date_order == "ymd"):
        return True
    if file is None or file.decimal or len(texts) < 3 or not all(map(read_date, texts)):
        return False
    context.remark(
        f"cells like {texts[0]} were read as dates; set {option('decimal')} to keep them numbers"
    )
    return True


def _allow_day_counts(texts: list[str], context: Context) -> None:
    if _are_all(r"(1[89]|2[01])\d\d", texts):
        raise BasisfitError(
            f"column {context.name!r} needs dates, and {texts[0]} could be a year or a count of "
            f"days; write dates like {texts[0]}-01-01"
        )
    context.remark("the model needs dates, so its numbers were read as days since 1970-01-01")
