"""The summary of the same rows for another design: wider, smaller, or in another order."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from basisfit._numerics.local_rows import LocalRows
from basisfit._numerics.qr import squared_norms, triangular_factor
from basisfit._types import Floats
from basisfit.bases.design import Design
from basisfit.bases.wide import WideTerms
from basisfit.summary.bordered import BorderedSummary
from basisfit.summary.summary import Summary

# Less than this share of a column is rounding, even in a factor from a Gram matrix of 9 digits.
_DEPENDENT = 1e-9


def rearranged(summary: Summary, old: Design, new: Design, sources: Sequence[int]) -> Summary:
    """For ``new``, whose term i can be expressed by the old term at ``sources[i]``.

    The result is bordered if ``new`` has wide terms, whatever the summary was.
    """
    wanted = {sources[place] for place in new.wide.places} if new.wide else set()
    if isinstance(summary, BorderedSummary):
        assert old.wide is not None
        kept = set(old.wide.places) & set(sources)
        if wanted and kept == wanted:
            rows = summary.band.rows
            return _bordered(old, old.wide, rows, summary.cross, summary.corner, new, sources)
        if kept:
            summary = summary.dense
        else:
            factor = triangular_factor(np.vstack([summary.cross, summary.factor]))
            sources = [old.wide.others.index(source) for source in sources]
            return rearranged(replace(summary.corner, factor=factor), old.border[0], new, sources)
    if not wanted:
        return summary.expressed(_expression(old, new, sources))
    wide = WideTerms(old.terms, tuple(sorted(wanted)))
    return _bordered(old, wide, *_split(summary, old, wide), new, sources)


def _expression(old: Design, new: Design, sources: Sequence[int]) -> Floats:
    selected, columns = old.select(sources)
    expression = np.zeros((1 + old.size, 1 + new.size))
    expression[columns] = selected.express(new)
    return expression


def _bordered(
    old: Design,
    wide: WideTerms,
    rows: LocalRows,
    cross: Floats,
    corner: Summary,
    new: Design,
    sources: Sequence[int],
) -> Summary:
    assert new.wide is not None
    origins = [wide.others.index(sources[place]) for place in new.wide.others]
    expression = _expression(old.select(wide.others)[0], new.border[0], origins)
    functions, targets = cross[:, 1 : corner.width], cross[:, corner.width :]
    border = np.hstack([cross[:, :1], functions @ expression[1:, 1:], targets])
    rows = wide.expressed(rows, new.wide, sources)
    return BorderedSummary.of(new, rows, border, corner.expressed(expression))


def _split(summary: Summary, design: Design, wide: WideTerms) -> tuple[LocalRows, Floats, Summary]:
    """B, C and D of a dense summary, by Gram–Schmidt on just the columns that can overlap."""
    shift = summary.shift.copy()
    for place, (term, own) in enumerate(zip(design.terms, design.slices, strict=True)):
        shift[own] *= not (place in wide.places or term.piecewise)
    factor = summary.reshifted(shift).factor
    places = np.r_[design.select(wide.others)[1], np.arange(summary.width, len(factor))]
    local, border = wide.lift.T @ factor[:, : summary.width].T, factor[:, places]
    scales = abs(wide.lift.T) @ np.sqrt(squared_norms(factor[:, : summary.width]))
    diagonals, cross = np.zeros((wide.size, wide.bandwidth)), np.zeros((wide.size, len(places)))
    for j in range(wide.size):
        if (norm := np.linalg.norm(local[j])) > _DEPENDENT * scales[j]:
            reach, unit = min(wide.bandwidth, wide.length - j % wide.length), local[j] / norm
            diagonals[j, :reach], cross[j] = local[j : j + reach] @ unit, unit @ border
            local[j : j + reach] -= np.outer(diagonals[j, :reach], unit)
            border -= np.outer(unit, cross[j])
    rows = LocalRows(np.arange(wide.size), diagonals).windowed(wide.bandwidth, wide.length)
    corner = replace(summary, factor=triangular_factor(border), shift=shift[places[1:] - 1])
    return rows, cross, corner
