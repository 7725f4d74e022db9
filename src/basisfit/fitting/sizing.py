"""Sizes and knots for the terms that leave them open, chosen by evidence on the sample."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, eigh

from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats
from basisfit.bases.basis import Family
from basisfit.bases.bspline import SplineTerm
from basisfit.bases.design import Design
from basisfit.bases.freezing import Plan, freeze
from basisfit.bases.term import PiecewiseTerm, Term
from basisfit.formula.variable import Variable
from basisfit.rows.rows import Rows
from basisfit.rows.survey import Look
from basisfit.solvers.penalties import Smooth
from basisfit.solvers.solve import solve
from basisfit.solvers.spectrum import Spectrum
from basisfit.summary.building import gram_of
from basisfit.summary.dense import dense_gram
from basisfit.summary.gram import Cholesky
from basisfit.summary.householder import typical_values

_FEW_OUTPUTS = 8
_LARGE = 62
_PATIENCE = 2
# Differences in −2 ln evidence.
_WORTH_GROWING = 0.5
_WORTH_ROOM = 50.0
_MOST_USED = 0.85
_WORTH_REPEATING = float(np.log(1.5))
_CHEAP_DENSE_WORK = 4e6


def choose_sizes(planned: Plan, look: Look, intercept: bool, smoothed: bool, rows: float) -> Plan:
    """Settle each open size, for a fit of about this many ``rows``.

    Each term is judged on its partial residuals: the target, less the other terms' pilot fit.
    """
    ladders = {
        place: found
        for place, factors in enumerate(planned)
        if len(factors) == 1 and (found := factors[0].ladders(look))
    }
    if not ladders:
        return planned
    sample, quiet, chosen = look.sample, replace(look, notes=[]), list(planned)
    for _ in range(2):
        partial, unexplained = [sample.targets], -np.inf
        if len(planned) > 1:
            partial, unexplained = _pilot(freeze(chosen, quiet, intercept), sample, look)
        trials = {
            place: _best(own, quiet, replace(sample, targets=partial[place]), smoothed)
            for place, own in ladders.items()
        }
        for place, trial in trials.items():
            chosen[place] = (trial.family,)
        # Detail that the pilot missed looked like noise to the other terms, so they choose again.
        gain = unexplained - min(trial.scores.mean() for trial in trials.values()) / sample.count
        if len(trials) == 1 or gain < _WORTH_REPEATING:
            break
    for place in ladders:
        chosen[place] = (chosen[place][0].refined(look, rows / len(sample)),)
    return chosen


def _pilot(design: Design, sample: Rows, look: Look) -> tuple[list[Floats], float]:
    """Each term's partial residuals, and the mean log RSS of the fit that they come from."""
    shift = typical_values(design, sample)  # a pilot needs no more than a Gram matrix's digits
    gram = replace(dense_gram(design, sample, shift), count=sample.count)
    summary = Cholesky(gram, shift, sample.targets.shape[1]).summary
    estimate = solve(design, summary, look.survey.ranges, Smooth())
    weights, shift = estimate.weights, summary.design_shift
    residuals = sample.targets - design.combine(sample.batch, weights, shift, summary.target_shift)
    partial = [
        residuals + term.combine(sample.batch, weights[1:][columns], shift[columns])
        if term.penalty_blocks()
        else residuals
        for term, columns in zip(design.terms, design.slices, strict=True)
    ]
    return partial, float(np.log(estimate.rss + 1e-300).mean())


class _Trial(NamedTuple):
    family: Family
    scores: Floats  # by output; lower is better
    used: float  # the share of its functions' freedom that the fit spends
    variance: Floats  # of the noise, by output


def _best(ladders: list[list[Family]], look: Look, rows: Rows, smoothed: bool) -> _Trial:
    rows = replace(rows, targets=_less_free_part(ladders[0][0].freeze(look), rows))
    climbs = [_climb(ladder, look, rows, smoothed) for ladder in ladders]
    trials = min(climbs, key=lambda trials: trials[0].scores.mean())
    if not smoothed:
        return trials[0]
    # The evidence favours a basis so tight that its bias escapes the bands, so leave some room.
    roomier = [t for t in trials[1:3] if t.scores.mean() < trials[0].scores.mean() + _WORTH_ROOM]
    candidates = roomier or trials[:1]
    return next((trial for trial in candidates if trial.used <= _MOST_USED), candidates[-1])


def _less_free_part(term: Term, rows: Rows) -> Floats:
    """The targets without what every size fits alike, which could swamp the rest in rounding."""
    centred = rows.targets - np.average(rows.targets, axis=0, weights=rows.precisions)
    if not (isinstance(term, SplineTerm) and term.degree and not term.periodic):
        return centred
    x = term.values(rows.batch) - np.average(term.values(rows.batch), weights=rows.precisions)
    weighted = x if rows.precisions is None else x * rows.precisions
    return centred - np.outer(x, weighted @ centred / (weighted @ x or 1))


def _climb(ladder: list[Family], look: Look, rows: Rows, smoothed: bool) -> list[_Trial]:
    """The best size on a ladder, followed by the larger ones that were tried."""
    trials = [_Trial(ladder[0], np.full(1, np.inf), 1.0, np.full(1, np.inf))]
    # Any one output may ask for more, so among many each has to make a stronger case.
    chance = 2 * np.log(rows.targets.shape[1])
    neighbours = _neighbour_variance(rows, ladder[0].variables[0])
    for family in ladder:
        term = family.freeze(look)
        spectrum = _spectrum(term, rows)
        if spectrum is None:
            continue
        trial = _trial(family, spectrum, rows.count, term.size, smoothed)
        better = (trial.scores < trials[0].scores - _WORTH_GROWING - 2 * chance).any()
        trials = [trial] if better else [*trials, trial]
        # A fast oscillation gains nothing until the basis can follow it, but neighbouring rows
        # give it away: they differ by less than the fit leaves unexplained.
        margin = ((3 if term.size >= _LARGE else 0.5) + np.sqrt(chance)) / np.sqrt(len(rows))
        finer = (neighbours < (1 - margin) * trials[0].variance).any()
        if len(trials) > _PATIENCE and term.size >= min(_LARGE, len(rows) / 10) and not finer:
            break
    return trials


def _neighbour_variance(rows: Rows, variable: Variable) -> Floats:
    """The variance of the noise, judged from the steps between rows that are next in x."""
    order = np.argsort(np.asarray(rows.batch[variable.key]))
    variances = np.ones(len(rows)) if rows.weights is None else 1 / rows.weights[order]
    steps = np.diff(rows.targets[order], axis=0) ** 2 / (variances[1:] + variances[:-1])[:, None]
    return steps.sum(0) / max(rows.count - 1, 1)


def _trial(family: Family, spectrum: Spectrum, count: float, size: int, smoothed: bool) -> _Trial:
    free = count - spectrum.spare
    if smoothed:
        grid = spectrum.grid(step=0.5)
        evidence = spectrum.evidence_by_output(grid)
        best = evidence.argmin(0)
        scores, edf = evidence.min(0), free + spectrum.edf(grid[best])
        rss = (spectrum.left_over(grid[best]) ** 2 * spectrum.rotated.T**2).sum(1) + spectrum.beyond
    else:
        rank, rss = free + len(spectrum.squares), spectrum.beyond
        scores = bic(count, rss + spectrum.floor, rank if rank > size - 0.5 else count)
        edf = np.full(1, rank)
    return _Trial(family, scores, edf.max() / size, rss / np.maximum(count - edf, 1))


def bic(count: float, rss: Floats, edf: float) -> Floats:
    """Each output's Bayesian information criterion, made stricter as the rows run out."""
    cost = np.log(count) * edf * count / (count - edf - 1) if count - edf > 1 else np.inf
    return count * np.log(rss) + cost


def _spectrum(term: Term, rows: Rows) -> Spectrum | None:
    """From the Gram matrix, whose eight digits are plenty to compare sizes by."""
    design, outputs = Design((term,)), rows.targets.shape[1]
    weighted = rows.targets if rows.precisions is None else rows.targets * rows.precisions[:, None]
    large = len(rows) * term.size**2 > _CHEAP_DENSE_WORK
    if isinstance(term, PiecewiseTerm) and large and outputs <= _FEW_OUTPUTS:
        gram = gram_of(design, rows, np.zeros(term.size + outputs)).matrix[:-outputs]
        information, moments = gram[:, :-outputs], gram[:, -outputs:]
    else:
        block = design.evaluate(rows.batch)
        moments = block.T @ weighted
        if rows.precisions is not None:
            block *= np.sqrt(rows.precisions)[:, None]
        information = block.T @ block
    first = int(term.sums_to_one)
    information, moments = information[first:, first:], moments[first:]
    root = np.zeros((0, len(information)))
    for roughness in term.penalty_blocks():
        root = np.pad(roughness.root, ((0, 0), (len(information) - term.size, 0)))
    penalty = root.T @ root
    balance = np.trace(information) / max(np.trace(penalty), 1)
    try:
        shares, vectors = eigh(information, information + balance * penalty, check_finite=False)
    except LinAlgError:
        return None
    seen = shares > 1e-12
    shares, vectors = shares[seen], vectors[:, seen]
    rotated, costs = vectors.T @ moments / np.sqrt(shares)[:, None], squared_norms(root @ vectors)
    penalised = balance * costs > 1e-11
    totals = (weighted * rows.targets).sum(0)
    return Spectrum(
        squares=shares[penalised] / costs[penalised],
        rotated=rotated[penalised],
        beyond=np.maximum(totals - squared_norms(rotated), 0),
        floor=1e-12 * totals + 1e-300,
        spare=rows.count - int((~penalised).sum()),
        moves=vectors[:, penalised],
    )
