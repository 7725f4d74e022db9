"""The columns that cannot help a model, and those that help it suspiciously much."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from basisfit._errors import BasisfitError, Note, listing
from basisfit._types import Floats
from basisfit.bases.families.curve import BANDS, factor_of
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
# A number that never repeats may be a time or a dose, so only its name can mark it. R leaves
# its row names without a header, and they are read as column1.
_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(p?id|key|index|idx|row|rownames?|no)|unnamed.*)|column1|.*[a-z]I[dD]"
)
# A column gives the target away if it alone leaves less than this share of the variance.
_GIVEN_AWAY = 0.01
# With fewer rows, a curve through all of them is no surprise.
_FEWEST_ROWS = 30
# Of each of a target's two values: among 30 rows, chance parts so many once in 70,000 columns.
_FEWEST_ALIKE = 5


@contextmanager
def explaining_refusals(columns: Sequence[Variable]) -> Iterator[None]:
    """The user did not name these columns, so an error about one says how to do without it."""
    try:
        yield
    except BasisfitError as error:
        for column in columns:
            if str(error).startswith(f"column {column.column!r}"):
                name = column.formula
                message = str(error).replace(f"cat({column.column})", f"auto() + random({name})")
                raise BasisfitError(
                    f"{message}. To leave the column out, write auto(without={name})"
                ) from None
        raise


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
    is_explained = residuals.values @ residuals.values < _GIVEN_AWAY * total
    for column in columns if len(rows) >= _FEWEST_ROWS else ():
        feat = "tells apart the two values" * _parts(rows.batch[column.key], rows.targets[:, 0])
        if is_explained and not feat:
            functions = factor_of(column, look, BANDS["fine"]).evaluate(rows.batch)
            left = centred - alone.trial(functions - np.average(functions, 0, roots**2)).fitted
            share = 1 - left @ left / total
            feat = f"explains {share:.2%} of the variance" * bool(share > 1 - _GIVEN_AWAY)
        if feat:
            yield Note(
                "leak",
                f"{column.label!r} alone {feat} of {target.label}; if either is computed from the "
                f"other, or it is known only afterwards, write auto(without={column.formula})",
            )


def _parts(values: Column, targets: Floats) -> bool:
    """Whether a threshold on a number splits a target of two values, which no curve quite does."""
    if isinstance(values, Labels) or len(np.unique(targets)) != 2:
        return False
    known, is_high = ~np.isnan(values), targets == targets.max()
    low, high = values[known & ~is_high], values[known & is_high]
    if min(len(low), len(high)) < _FEWEST_ALIKE or known.sum() < _FEWEST_ROWS:
        return False
    return bool(low.max() < high.min() or high.max() < low.min())


def about_target(target: Variable, look: Look) -> Iterator[Note]:
    """Least squares on a yes or a no gives chances that can lie outside 0 to 1."""
    values = np.unique(look.sample.targets)
    if len(values) == 2 and len(look.sample) >= _FEWEST_ROWS:
        yield Note(
            "two-values",
            f"{target.label} is either {values[0]:g} or {values[1]:g}: predictions estimate its "
            "mean and can lie outside that range, and intervals for a new row do not hold",
        )
