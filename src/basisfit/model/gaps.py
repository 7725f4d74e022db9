"""The doubt in a prediction for a row that lacks a number which every fitted row had."""

import numpy as np

from basisfit._types import Floats
from basisfit.io.batch import Batch, Labels
from basisfit.model.readable import readable
from basisfit.model.state import State


def gap_leverage(state: State, batch: Batch) -> Floats | float:
    """For each curve or pair that falls back on its average: its variance over the rows, over σ².

    Where the fitted rows had such gaps too, a function stands for them, and σ holds their spread.
    """
    if not state.design.is_tabular:
        return 0.0
    # A random term's column may be absent altogether.
    terms = (term for term in state.design.terms if term.is_tabular)
    columns = {variable: batch[variable.key] for term in terms for variable in term.variables}
    gaps = {v: np.isnan(own) for v, own in columns.items() if not isinstance(own, Labels)}
    if not any(map(np.any, gaps.values())):
        return 0.0
    plain = readable(state)
    summary, variances = plain.summary, np.zeros((batch.length, state.summary.outputs))
    for term, own in zip(plain.design.terms, plain.design.slices, strict=True):
        rows = np.flatnonzero(np.any([gaps[v] for v in term.variables if v in gaps], axis=0))
        if term.is_tabular and term.is_readable and rows.size:
            weights = np.zeros_like(plain.estimate.weights)
            weights[1:][own] = plain.estimate.weights[1:][own]
            weights[0] = -summary.offsets[: summary.width - 1] @ weights[1:]
            is_average = ~term.evaluate(batch.take(rows)).any(1)
            variances[rows[is_average]] += (summary.image(weights) ** 2).sum(0)
    return variances / (summary.total_weight * np.where(state.sigma > 0, state.sigma, 1) ** 2)
