"""The columns that cannot help a model, and those that help it suspiciously much."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from basisfit._errors import Note, listing
from basisfit.bases.curve import BANDS, factor_of
from basisfit.bases.options import is_flat
from basisfit.fitting.auto.residuals import Leftover
from basisfit.formula.variable import Variable
from basisfit.io.batch import MISSING_LEVEL, Column, Labels
from basisfit.io.labels import join_columns
from basisfit.rows.dataset import Dataset
from basisfit.rows.survey import Look

# Identifiers are told from the first rows, so that their levels are never all held in memory.
_FIRST_ROWS = 50_000
# Text is an identifier if it has this many levels to a row: then few rows share theirs.
_DISTINCT = 0.9
# A number that never repeats may be a time or a dose, so only its name can mark it.
_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(p?id|key|index|idx|row|rownames?|no)|unnamed.*)|.*[a-z]I[dD]"
)
# A column gives the target away if it alone leaves less than this share of the variance.
_GIVEN_AWAY = 0.01
# With fewer rows, a curve through all of them is no surprise.
_FEWEST_ROWS = 30


def identifiers(columns: Sequence[Variable], dataset: Dataset) -> list[Variable]:
    """Those that name the rows: text that hardly repeats, and serial numbers called so."""
    parts, count = [], 0
    for chunk in dataset.chunks():
        parts.append(chunk.rows.batch.take(slice(_FIRST_ROWS)))
        if (count := count + len(chunk.rows)) >= _FIRST_ROWS:
            break
    if not count:
        return []
    return [c for c in columns if _names_rows(c, join_columns([part[c.key] for part in parts]))]


def _names_rows(column: Variable, values: Column) -> bool:
    if isinstance(values, Labels):
        gap = values.levels.index(MISSING_LEVEL) if MISSING_LEVEL in values.levels else -1
        codes = values.codes[values.codes != gap]
        return len(np.unique(codes)) > _DISTINCT * len(codes) > len(values) / 2
    is_serial = (values % 1 == 0).all() and len(np.unique(values)) == len(values)
    return bool(is_serial and _IDENTIFIER.fullmatch(column.label))


def is_constant(column: Variable, look: Look) -> bool:
    """Whether every row of the sample has the same value, or none."""
    values = look.sample.batch[column.key]
    if isinstance(values, Labels):
        return bool(np.ptp(values.codes) == 0)
    gaps = np.isnan(values)
    return bool(gaps.all() or (not gaps.any() and is_flat(values.min(), values.max())))


def about_columns(identifying: Sequence[Variable], constant: Sequence[Variable]) -> Iterator[Note]:
    """What was set aside before the search."""
    for columns, reason in ((identifying, "differ in nearly every row"), (constant, "never vary")):
        if columns:
            names = listing(column.label for column in columns)
            yield Note("set-aside", f"auto() did not use the columns that {reason}: {names}")


def leaks(
    columns: Sequence[Variable], target: Variable, residuals: Leftover, look: Look
) -> Iterator[Note]:
    """A note for each column that all but gives the target away. ``residuals`` are of them all."""
    rows, roots = look.sample, residuals.roots
    centred = roots * (rows.targets[:, 0] - np.average(rows.targets[:, 0], weights=roots**2))
    total, alone = centred @ centred, replace(residuals, values=centred)
    if len(rows) < _FEWEST_ROWS or residuals.values @ residuals.values >= _GIVEN_AWAY * total:
        return
    for column in columns:
        functions = factor_of(column, look, BANDS["fine"]).evaluate(rows.batch)
        left = centred - alone.trial(functions - np.average(functions, 0, roots**2)).fitted
        if left @ left < _GIVEN_AWAY * total:
            yield Note(
                "leak",
                f"{column.label!r} alone explains {1 - left @ left / total:.2%} of the variance of "
                f"{target.label}; if it is computed from the target, or known only after it, "
                "leave it out by naming the other columns, as in auto(a, b)",
            )
