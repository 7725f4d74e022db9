"""How much of the fit each term is."""

import numpy as np

from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats
from basisfit.model import statistics
from basisfit.model.readable import readable
from basisfit.model.state import State


def spreads(state: State, output: int) -> Floats:
    """For each shown term, the sum of squares of its values about their mean over the rows."""
    summary, weights = state.summary, state.estimate.weights[1:, output]
    about_mean, found = summary.sums_of_squares(centred=True), np.empty(len(state.design.shown))
    for place, columns in enumerate(state.design.slices[: len(found)]):
        if columns.stop - columns.start == 1:
            found[place] = about_mean[columns.start] * weights[columns.start] ** 2
        else:
            own = np.zeros((summary.width, 1))
            own[1:][columns, 0] = weights[columns]
            own[0] = -summary.offsets[columns] @ weights[columns]
            found[place] = squared_norms(summary.image(own))[0]
    return found


def shares(state: State, output: int) -> Floats:
    """R², divided among the shown terms by their `spreads`.

    Terms that cannot be read get only what they add to the others.
    """
    if not state.noise.has_one_curve:
        return np.full(len(state.design.shown), np.nan)
    explained, plain = max(statistics.r_squared(state)[output], 0), readable(state)
    if plain is state:
        own = spreads(state, output)
        return explained * own / (own.sum() or 1)
    is_read = np.array([term.is_readable for term in state.design.shown])
    found = np.zeros(len(is_read))
    found[is_read] = shares(plain, output)
    found[~is_read] = max(explained - found.sum(), 0) / sum(~is_read)
    return found
