"""Detail so narrow that it fell between the rows of the sample, on which sizes are chosen."""

import operator
from dataclasses import replace
from functools import partial

import numpy as np

from basisfit._types import Floats
from basisfit.bases.freezing import Plan
from basisfit.bases.sizes import TOP_RUNG
from basisfit.fitting.sizing.detail import shows_detail, with_detail
from basisfit.fitting.sizing.ladder import could_be_banded
from basisfit.fitting.sizing.replicates import Replicates
from basisfit.formula.variable import Variable
from basisfit.io.batch import Batch
from basisfit.model.state import State
from basisfit.rows.rows import Chunk, Rows
from basisfit.rows.survey import Look

# The share of the sample's errors that is set aside, as a few of its rows may lie on the peak.
_SET_ASIDE = 0.002
# Gaussian noise gives 1.025, with a standard deviation of at most 0.03.
_EXCESS = 1.15


def plan_for_all_rows(plan: Plan, state: State, look: Look, finest: int) -> Plan | None:
    """The plan with its one open curve made finer, if means of all the rows ask for that.

    They cost a pass, so are taken only if all the rows fit clearly worse than the sample does.
    """
    if look.survey.sample.is_complete or finest <= TOP_RUNG or state.summary.outputs > 1:
        return None
    curves = [j for j, (f, *rest) in enumerate(plan) if not rest and f.ladders(look)]
    if len(curves) != 1 or not plan[curves[0]][0].follows_detail or not _fits_worse(state, look):
        return None
    (place,), look = curves, replace(look, notes=[])
    if not could_be_banded(plan, place, look):
        return None
    family, term = plan[place][0].ladders(look)[0][-1], state.design.terms[place]
    variable, bins = family.variables[0], min(finest, look.survey.length // 2)
    sums = np.asarray(look.dataset.reduce(partial(_sums, state, variable, bins), operator.add))
    weights, *totals = sums[:, sums[0] > 0]
    x, errors = np.divide(totals, weights)
    batch = Batch(len(x), {variable.key: x + look.span(variable)[0]})
    own = state.estimate.weights[1:][state.design.slices[place]]
    means = Rows(batch, errors[:, None] + term.combine(batch, own, np.zeros(term.size)), weights)
    replicates = Replicates.of(means, variable)
    if not shows_detail(replicates, errors * np.sqrt(weights)):
        return None
    survey = replace(look.survey, sample=replace(look.survey.sample, rows=means))
    found = with_detail(family, Look(survey, look.kinds, look.dataset), replicates, finest)
    return None if found is family else [*plan[:place], (found,), *plan[place + 1 :]]


def _fits_worse(state: State, look: Look) -> bool:
    rows = look.sample
    squares = rows.whitened(rows.targets - state.mean(rows.batch))[:, 0] ** 2
    kept = squares <= np.quantile(squares, 1 - _SET_ASIDE)
    typical = np.average(squares[kept], weights=rows.repeats[kept])
    return bool(state.estimate.rss[0] > _EXCESS * typical * state.summary.count)


def _sums(state: State, variable: Variable, bins: int, chunk: Chunk) -> Floats:
    """In even bins: the weight, and the weighted sums of x above its least and of the errors."""
    rows, (low, high) = chunk.rows, state.digest.ranges[variable.key]
    x = np.asarray(rows.batch[variable.key]) - low
    places = np.minimum(x / (high - low or 1) * bins, bins - 1).astype(np.intp)
    weights, errors = rows.repeats * rows.root_weights**2, rows.targets - state.mean(rows.batch)
    return np.array([np.bincount(places, weights * v, bins) for v in (1, x, errors[:, 0])])
