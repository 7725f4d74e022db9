"""Each term with its test, and its share of what the model explains."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from basisfit._errors import listing
from basisfit.analysis.inference.shares import shares
from basisfit.analysis.inference.significance import FTest, TermTests
from basisfit.analysis.inference.tables import coefficients_by_output, stacked
from basisfit.model.state import State
from basisfit.model.table import Table
from basisfit.solvers.estimate import of_output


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
        "share": shares(state, output)[places],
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
