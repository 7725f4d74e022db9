"""Which phases of a season the rows have seen. The summary tells, so it holds after a merge."""

import numpy as np

from basisfit._numerics.qr import squared_norms, triangular_factor
from basisfit._types import Floats, Integers, Mask
from basisfit.bases.term import Term
from basisfit.io.batch import Batch
from basisfit.summary.digest import Digest
from basisfit.summary.summary import Summary

# No fitted row has a leverage above 1. The rest is room for months of unlike length.
_UNSEEN_LEVERAGE = 4.0
# In rows. A direction that the rows do not reach at all is taken to have this much of one.
_LEAST_INFORMATION = 1e-6
# Rows half a wave apart see its one phase over four times as well as the other, even by the month.
_LOPSIDED = 4.0


class Phases:
    """A phase is unseen where a cycle's waves, fitted alone and unsmoothed, would be unknown."""

    def __init__(self, digest: Digest) -> None:
        design, summary = digest.design, digest.summary
        self._cycles: list[tuple[Term, Integers, Floats, Floats]] = []
        for term, columns in zip(design.terms, design.slices, strict=True):
            for own in term.seasons.values():
                own = _short_of_nyquist(summary, 1 + columns.start, own)
                places = np.r_[0, 1 + columns.start + own]
                _, values, axes = np.linalg.svd(_image(summary, places), full_matrices=False)
                root = axes.T / np.sqrt(values**2 + _LEAST_INFORMATION)
                shift = summary.design_shift[columns][own]
                # No wave exceeds 1, which spares a cycle that is well covered any work by row.
                if (1 + ((1 + abs(shift)) ** 2).sum()) > _UNSEEN_LEVERAGE * values[-1] ** 2:
                    self._cycles.append((term, own, shift, root))

    def unseen(self, batch: Batch) -> Mask:
        """Whether each row is at such a phase of some cycle."""
        unseen = np.zeros(batch.length, dtype=bool)
        for term, own, shift, root in self._cycles:
            whitened = root[0] + (term.evaluate(batch)[:, own] - shift) @ root[1:]
            unseen |= squared_norms(whitened.T) > _UNSEEN_LEVERAGE
        return unseen


def _image(summary: Summary, places: Integers) -> Floats:
    """Stand-ins for some columns of [1 | Φ], as if the rows had a mean weight of 1."""
    picked = np.equal.outer(np.arange(summary.width), places) * 1.0
    return summary.image(picked) * np.sqrt(summary.count / summary.total_weight)


def _short_of_nyquist(summary: Summary, start: int, own: Integers) -> Integers:
    """Without a highest wave that has two rows to a cycle: between such rows is no gap."""
    pair = triangular_factor(_image(summary, np.r_[0, start + own[-2:]]))[1:, 1:]
    values = np.linalg.svd(pair, compute_uv=False)
    return own[:-2] if len(own) > 2 and values[0] > _LOPSIDED * values[-1] else own
