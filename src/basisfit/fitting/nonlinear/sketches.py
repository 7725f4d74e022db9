"""A bounded set of rows that stands for all of them while the parameters are sought."""

import operator
from collections.abc import Iterable

import numpy as np

from basisfit._types import Floats
from basisfit.formula.variable import Variable
from basisfit.io.batch import Batch, Kind
from basisfit.rows.computed import with_computed
from basisfit.rows.rows import Chunk, Rows, concatenate
from basisfit.rows.survey import Look

# As many as a scan takes without thinning them.
_BINS = 2000
# The tuning constant of Cauchy's weights for 95% efficiency, 2.385, over the median of |z|, 0.6745.
_CAUCHY_WIDTH = 3.5


def sample_with_extremes(look: Look) -> Rows:
    """A function that is finite in the first and last row of each input is so in nearly all."""
    if look.survey.sample.is_complete:
        return look.sample
    names = [name for name, kind in look.kinds.items() if kind is not Kind.TEXT]

    def extremes(*parts: Rows) -> Rows:
        rows = concatenate(parts)
        columns = [np.asarray(rows.batch[name]) for name in names if len(rows)]
        ends = [end for column in columns for end in (column.argmin(), column.argmax())]
        return rows.take(np.unique(np.array(ends, dtype=int)))

    found = look.dataset.reduce(lambda chunk: extremes(chunk.rows), extremes)
    return concatenate([look.sample, found or look.sample])


def binned(look: Look, column: str, variables: Iterable[Variable]) -> Rows:
    """The means of all the rows in narrow bins of their only input, each with its bin's weight.

    A curve that is smooth across a bin fits these as it does the rows, however faint it is.
    """
    low, high = look.survey.ranges[column]
    quantiles = np.quantile(np.asarray(look.sample.batch[column]), np.arange(1, _BINS) / _BINS)
    edges = np.unique([np.nextafter(low, high), *quantiles, high])  # the ends stay as they are

    def sums(chunk: Chunk) -> Floats:
        rows, x = chunk.rows, np.asarray(chunk.rows.batch[column])
        bins, weights = np.searchsorted(edges, x, "right"), rows.repeats * rows.root_weights**2
        values = 1, x - low, rows.targets[:, 0]
        return np.array([np.bincount(bins, weights * v, len(edges) + 1) for v in values])

    totals = np.asarray(look.dataset.reduce(sums, operator.add))
    weights, x, targets = totals[:, totals[0] > 0]
    batch = with_computed(Batch(len(x), {column: low + x / weights}), variables)
    return Rows(batch, (targets / weights)[:, None], weights)


def outliers_discounted(rows: Rows, residuals: Floats) -> Rows:
    """Weighted as under Cauchy's law."""
    scale = _CAUCHY_WIDTH * np.median(np.abs(residuals[residuals != 0])) if residuals.any() else 1
    return rows.reweighted(1 / (1 + np.minimum(np.abs(residuals) / scale, 1e70) ** 2))
