"""Each term with its test, and its share of what the model explains."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from basisfit._errors import listing
from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats
from basisfit.analysis.inference.components import of_output
from basisfit.analysis.inference.significance import (
    FTest,
    TermTests,
)
from basisfit.analysis.inference.tables import coefficients_by_output, stacked
from basisfit.model import statistics
from basisfit.model.readable import readable
from basisfit.model.state import State
from basisfit.model.table import Table


def terms(state: State) -> Table:
    """See `Fit.terms`."""
    weights = coefficients_by_output(state, 0.95, range(len(state.outputs)))
    return stacked(state, [terms_of_output(state, k, own) for k, own in enumerate(weights)])


def terms_of_output(
    state: State, output: int, weights: Table, skipped: Mapping[int, str] = {}
) -> Table:
    """`terms` for one output, given its `coefficients`. ``skipped`` has reasons for no test."""
    design, estimate, tests = state.design, state.estimate, TermTests(state, output)
    places = [place for place, term in enumerate(design.shown) if term.size]
    known = {place: FTest(reason=why) for place, why in skipped.items()} | _by_t(state, weights)
    found = [known.get(place) or tests.of([place]) for place in places]
    edf, untested = [], defaultdict(list)
    for place, test in zip(places, found, strict=True):
        label, rank = design.labels[place], design.terms[place].size - design.layout.overlaps(place)
        unpenalised = rank if np.isnan(test.df) else test.df
        edf.append(of_output(estimate.term_edf.get(label, np.array([unpenalised])), output))
        if test.reason:
            untested[test.reason].append(label)
    columns = {
        "term": np.array([design.labels[place] for place in places], dtype=object),
        "edf": np.array(edf),
        "statistic": np.array([test.statistic for test in found]),
        "p": np.array([test.p for test in found]),
        "share": _shares(state, output, places),
    }
    return Table(columns, [f"No p for {listing(own, 4)}: {why}." for why, own in untested.items()])


def _by_t(state: State, weights: Table) -> dict[int, FTest]:
    """A term of one weight has F = t², which spares a model of many columns a test for each."""
    design = state.design
    if design.searched or len(design.factors) > len(design.terms):
        return {}
    rows = {
        p: design.intercept + own.start
        for p, own in enumerate(design.slices)
        if own.stop == own.start + 1
    }
    t, p = weights["statistic"], weights["p"]
    return {place: FTest(t[j] ** 2, 1, p[j]) for place, j in rows.items() if not np.isnan(p[j])}


def _shares(state: State, output: int, places: Sequence[int]) -> Floats:
    """R², divided among the terms by the variance of each one's values over the rows.

    Terms that cannot be read get only what they add to the others.
    """
    if (plain := readable(state)) is not state:
        is_read = np.array([state.design.terms[place].is_readable for place in places])
        shares = np.zeros(len(places))
        kept = [place for place, term in enumerate(plain.design.terms) if term.size]
        shares[is_read] = _shares(plain, output, kept)
        shares[~is_read] = max(statistics.r_squared(state)[output] - shares.sum(), 0) / sum(
            ~is_read
        )
        return shares
    summary, slices = state.summary, state.design.slices
    weights, spreads = state.estimate.weights[:, output], np.empty(len(places))
    about_mean = summary.sums_of_squares(centred=True)
    for row, columns in enumerate(slices[place] for place in places):
        if columns.stop - columns.start == 1:
            spreads[row] = about_mean[columns.start] * weights[columns.stop] ** 2
        else:
            own = np.zeros((summary.width, 1))
            own[1:][columns, 0] = weights[1:][columns]
            own[0] = -summary.offsets[columns] @ weights[1:][columns]
            spreads[row] = squared_norms(summary.image(own))[0]
    if not state.noise.has_one_curve:
        return np.full(len(places), np.nan)
    return np.maximum(statistics.r_squared(state)[output], 0) * spreads / (spreads.sum() or 1)
