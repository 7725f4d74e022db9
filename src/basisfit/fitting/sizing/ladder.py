"""Sizes and knots for the terms that leave them open, chosen by evidence on the sample."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from basisfit._errors import Note
from basisfit._types import Floats
from basisfit.bases.basis import Family
from basisfit.bases.design import Design
from basisfit.bases.families.by import curve_rows
from basisfit.bases.freezing import Plan, freeze, freeze_term
from basisfit.bases.sizes import TOP_RUNG
from basisfit.bases.term import WIDE_FROM, Term
from basisfit.fitting.sizing.detail import (
    FEWEST_VALUES,
    bends_unevenly,
    has_cycle,
    shows_detail,
    with_detail,
)
from basisfit.fitting.sizing.replicates import Replicates
from basisfit.formula.variable import Variable
from basisfit.io.batch import Labels
from basisfit.rows.rows import Rows
from basisfit.rows.survey import Look
from basisfit.solvers.constrained import CLEAR_GAIN
from basisfit.solvers.penalties import Smooth
from basisfit.solvers.solve import solve
from basisfit.solvers.spectrum import Spectrum
from basisfit.summary.bordered_building import by_local_qr
from basisfit.summary.building import gram_of, gram_shift
from basisfit.summary.dense import dense_gram
from basisfit.summary.gram import Cholesky
from basisfit.summary.householder import typical_values
from basisfit.summary.summary import Summary

# The piecewise Gram matrix repays its overhead past this many rows times functions squared,
_CHEAP_DENSE_WORK = 4e6
# unless there are more outputs than this, whose products with each other it also forms.
_FEW_OUTPUTS = 8
# A climb goes on for this many sizes past its best, since the evidence is not smooth in the size,
_PATIENCE = 2
# and at least up to this size, below which a rung costs next to nothing.
_LARGE = 62
# In −2 ln evidence: a gain below the first is a tie, and room is worth a loss below the second.
_WORTH_GROWING, _WORTH_ROOM = 0.5, 50.0
# A fit that spends more than this share of its functions is held back by its basis, not by λ.
_MOST_USED = 0.85
# In ln RSS: a pilot that leaves half as much again as the best term has misled the others.
_WORTH_REPEATING = float(np.log(1.5))
# In −2 ln evidence, for a bend in the tails: chance reaches this about once in 70 times.
_WORTH_BENDING = 6.0
# A limit on cost: four rungs give four times the knots.
_RUNGS_FOR_SHAPE = 4
# A judgement: a swing is missed if it is this share of the variance, and noise a like share of it.
_MISSED = 0.2


def choose_sizes(
    planned: Plan, look: Look, intercept: bool, smoothed: bool, rows: float, finest: int = 0
) -> Plan:
    """Settle each open size, for a fit of about this many ``rows``.

    Each term is judged on its partial residuals: the target, less the other terms' pilot fit.
    A curve may go past its ladder, up to ``finest`` functions, and is looked at for batches.
    """
    ladders = {
        place: found
        for place, factors in enumerate(planned)
        if len(factors) == 1 and (found := factors[0].ladders(look))
    }
    if not ladders:
        return planned
    sample, quiet, chosen = look.sample, as_sampled(look), list(planned)
    for _ in range(2):
        partial, unexplained = [sample.targets], -np.inf
        if len(planned) > 1 or planned[0][0].by:
            partial, unexplained = _pilot(freeze(chosen, quiet, intercept), sample, look)
        trials, gathered = {}, {}
        look.scatter.clear()
        for place, rungs in ladders.items():
            (family,), own = planned[place], replace(sample, targets=partial[place])
            if finest and family.follows_detail:
                replicates = Replicates.of(own, family.variables[0])
                ratio, evidence = replicates.scatter()
                if ratio:
                    look.scatter[family.variables[0].key] = ratio, evidence
                    own = replicates.scattered(ratio)
                else:
                    gathered[place] = replicates
            trials[place] = _largest(rungs, quiet, own, smoothed)
            if smoothed and len(planned) > 1:
                trials[place] = _with_straight_tails(family, trials[place], quiet, own)
            chosen[place] = (trials[place].family,)
        # Detail that the pilot missed looked like noise to the other terms, so they choose again.
        gain = unexplained - min(trial.scores.mean() / trial.rows for trial in trials.values())
        if len(trials) == 1 or gain < _WORTH_REPEATING:
            break
    for place in ladders:
        (family,), own = chosen[place], replace(sample, targets=partial[place])
        detailed = None
        if place in gathered and (family.adaptive or _has_detail(trials[place], gathered[place])):
            most = finest if could_be_banded(chosen, place, quiet) else TOP_RUNG
            family, detailed = with_detail(family, quiet, gathered[place], most), gathered[place]
        if family is trials[place].family and not family.by:
            look.notes += _unfollowed(trials[place], own, detailed)
        if smoothed:
            family = _with_room_for_shape(family, ladders[place], quiet, own)
        chosen[place] = (family.refined(look, rows / len(sample)),)
    return chosen


def could_be_banded(chosen: Plan, place: int, look: Look) -> bool:
    """Whether no other term needs the band, shares this one's input, or has to be held in shape."""
    others = [freeze_term(factors, look) for j, factors in enumerate(chosen) if j != place]
    variable = chosen[place][0].variables[0]
    rivals = (term.is_wide or term.shaped or variable in term.free_lines for term in others)
    overlaps = (variable in term.variables and not term.periods for term in others)
    return not (any(rivals) or any(overlaps)) and sum(term.size for term in others) <= TOP_RUNG


def _pilot(design: Design, sample: Rows, look: Look) -> tuple[list[Floats], float]:
    """Each term's partial residuals, and the mean log RSS of the fit that they come from."""
    summary = rough_summary(design, sample)
    estimate = solve(design, summary, look.survey.ranges, Smooth(), constrained=False)
    weights, shift = estimate.weights, summary.design_shift
    residuals = sample.targets - design.combine(sample.batch, weights, shift, summary.target_shift)
    partial = [
        residuals + term.combine(sample.batch, weights[1:][columns], shift[columns] * (not term.by))
        if term.is_penalised
        else residuals
        for term, columns in zip(design.terms, design.slices, strict=True)
    ]
    return partial, float(np.log(estimate.rss + 1e-300).mean())


def rough_summary(design: Design, sample: Rows) -> Summary:
    """A trial needs no more than a Gram matrix's digits."""
    if design.wide:
        return by_local_qr(design, gram_shift(design.border[0], sample), sample)
    shift = typical_values(design, sample)
    gram = replace(dense_gram(design, sample, shift), count=sample.count)
    return Cholesky(gram, shift, sample.targets.shape[1]).summary


def as_sampled(look: Look) -> Look:
    """For trials: with no notes, and of a wide category only the levels that the sample has."""
    levels = dict(look.survey.levels)
    for key, column in look.sample.batch.loose.items():
        if isinstance(column, Labels) and len(levels[key]) >= WIDE_FROM:
            levels[key] = frozenset(map(column.levels.__getitem__, np.unique(column.codes)))
    return replace(look, survey=replace(look.survey, levels=levels), notes=[])


class _Trial(NamedTuple):
    family: Family
    scores: Floats  # by output; lower is better
    used: float  # the share of its functions' freedom that the fit spends
    variance: Floats  # of the noise, by output
    rows: float = 1.0
    fit: tuple[Term, Spectrum, Floats] | None = None  # and the best λ, if it was smoothed


def _largest(ladders: list[list[Family]], look: Look, rows: Rows, smoothed: bool) -> _Trial:
    """The curves of ``by=`` share their knots, so the one with the most edf sets the size."""
    family = ladders[0][0]
    if not family.by:
        return _best(ladders, look, rows, smoothed)
    trials = []
    for own in curve_rows(family.variables[-1], rows):
        most = max(2 * own.count / 3, family.alone.freeze(look).size)
        fitting = [[f for f in ladder if f.alone.freeze(look).size <= most] for ladder in ladders]
        trials.append(_best(fitting, look, own, smoothed))
    return max(trials, key=lambda trial: trial.used * trial.family.alone.freeze(look).size)


def _best(ladders: list[list[Family]], look: Look, rows: Rows, smoothed: bool) -> _Trial:
    # In order, each row's interval is found several times as fast.
    rows = rows.take(np.argsort(np.asarray(rows.batch[ladders[0][0].variables[0].key])))
    rows = replace(rows, targets=_less_free_part(ladders[0][0].alone.freeze(look), rows))
    climbs = [_climb(ladder, look, rows, smoothed) for ladder in ladders]
    trials = min(climbs, key=lambda trials: trials[0].scores.mean())
    if not smoothed:
        return trials[0]
    # The evidence favours a basis so tight that its bias escapes the bands, so leave some room.
    roomier = [t for t in trials[1:3] if t.scores.mean() < trials[0].scores.mean() + _WORTH_ROOM]
    candidates = roomier or trials[:1]
    return next((trial for trial in candidates if trial.used <= _MOST_USED), candidates[-1])


def _with_straight_tails(family: Family, full: _Trial, look: Look, rows: Rows) -> _Trial:
    """In a sum, a few far rows cannot say which term should bend for them, and each would swing.

    So the tails bend only for more evidence than wild rows elsewhere show chance to offer.
    """
    for trimmed in family.with_straight_tails(look):
        trial = _best(trimmed.ladders(look), look, rows, smoothed=True)
        steps = _squared_steps(rows, family.variables[0])
        wild = np.maximum(steps / (steps.mean(0) + 1e-300) - 2 * np.log(len(rows)), 0).sum(0)
        if (trial.scores < full.scores + _WORTH_BENDING + wild).all():
            return trial
    return full


def _has_detail(trial: _Trial, replicates: Replicates) -> bool:
    """Whether the fit of one output bends more in some places, or has left a pattern behind."""
    if (
        trial.fit is None
        or replicates.rows.targets.shape[1] > 1
        or len(replicates.x) < FEWEST_VALUES
    ):
        return False
    if shows_detail(replicates, _errors(trial, replicates.means)):
        return True
    term, spectrum, lam = trial.fit
    steps, spent = spectrum.steps(lam)[0], 1 - spectrum.left_over(lam)[0]
    bends = term.bends()
    axes = np.einsum("bk,bkv->bv", bends.values, spectrum.vectors[bends.columns])
    may_vary = trial.family.adaptive is not False
    return may_vary and bends_unevenly(axes**2 @ spent, (axes @ steps)[:, 0] ** 2)


def _errors(trial: _Trial, means: Rows) -> Floats:
    assert trial.fit is not None
    term, spectrum, lam = trial.fit
    weights = spectrum.vectors @ spectrum.steps(lam)[0]
    curve = term.combine(means.batch, weights, np.zeros(term.size))
    return means.whitened(_less_free_part(term, means) - curve)[:, 0]


def _unfollowed(trial: _Trial, rows: Rows, detailed: Replicates | None) -> list[Note]:
    """Say if the best size misses a strong cycle, or most of what neighbours show is no noise."""
    variable = trial.family.variables[0]
    is_missed = _neighbour_variance(rows, variable) < _MISSED * trial.variance
    if detailed and trial.fit:
        # A periodogram may show only half of a quick cycle that falls between its frequencies.
        is_missed |= has_cycle(detailed.x, _errors(trial, detailed.means), _MISSED / 2)
    is_missed &= trial.variance > _MISSED * rows.targets.var(0) * np.mean(rows.root_weights**2)
    if not is_missed.any() or len(np.unique(np.asarray(rows.batch[variable.key]))) < len(rows) / 2:
        return []
    message = (
        f"the rows swing along {variable.label} faster than its curve follows; add fourier() "
        "with the period of the cycle, or give a larger size="
    )
    return [Note("too-fast", message)]


def _with_room_for_shape(
    family: Family, ladders: list[list[Family]], look: Look, rows: Rows
) -> Family:
    """A free spline turns a corner by overshooting, and one with a shape needs more knots."""
    if not family.shape or family.by:
        return family
    ladder = next(ladder for ladder in ladders if family in ladder)
    least, misses, variance = np.inf, 0, None
    for larger in ladder[ladder.index(family) :][: 1 + _RUNGS_FOR_SHAPE]:
        design = Design((larger.freeze(look),))
        problem = design, rough_summary(design, rows), look.survey.ranges, Smooth()
        free, held = solve(*problem, constrained=False), solve(*problem)
        if variance is None:
            variance = free.rss / max(rows.count - free.edf[0], 1) + 1e-300
        score, misses = (held.rss / variance + 2 * held.edf).sum(), misses + 1
        if score < least - CLEAR_GAIN:
            family, least, misses = larger, score, 0
        if misses == _PATIENCE or ((held.rss - free.rss) / variance).sum() <= CLEAR_GAIN:
            break
    return family


def _less_free_part(term: Term, rows: Rows) -> Floats:
    """The targets without what every size fits alike, which could swamp the rest in rounding."""
    centred = rows.targets - np.average(rows.targets, axis=0, weights=rows.precisions)
    if not term.free_lines:
        return centred
    x = np.asarray(rows.batch[term.free_lines[0].key])
    x = x - np.average(x, weights=rows.precisions)
    weighted = x if rows.precisions is None else x * rows.precisions
    return centred - np.outer(x, weighted @ centred / (weighted @ x or 1))


def _climb(ladder: list[Family], look: Look, rows: Rows, smoothed: bool) -> list[_Trial]:
    """The best size on a ladder, followed by the larger ones that were tried."""
    trials = [_Trial(ladder[0], np.full(1, np.inf), 1.0, np.full(1, np.inf))]
    # Any one output may ask for more, so among many each has to make a stronger case.
    chance = 2 * np.log(rows.targets.shape[1])
    neighbours = _neighbour_variance(rows, ladder[0].variables[0])
    for family in ladder:
        term = family.alone.freeze(look)
        try:
            trial = _trial(family, term, rows, smoothed)
        except np.linalg.LinAlgError:
            continue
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
    return _squared_steps(rows, variable).sum(0) / max(rows.count - 1, 1)


def _squared_steps(rows: Rows, variable: Variable) -> Floats:
    order = np.argsort(np.asarray(rows.batch[variable.key]))
    variances = np.ones(len(rows)) if rows.weights is None else 1 / rows.weights[order]
    return np.diff(rows.targets[order], axis=0) ** 2 / (variances[1:] + variances[:-1])[:, None]


def _trial(family: Family, term: Term, rows: Rows, smoothed: bool) -> _Trial:
    spectrum = _spectrum(term, rows)
    free, fit = rows.count - spectrum.likelihood.residual_df, None
    if smoothed:
        grid = spectrum.grid(step=0.5)
        deviances = spectrum.deviances(grid)
        best = grid[deviances.argmin(0)]
        scores, edf, fit = deviances.min(0), free + spectrum.edf(best), (term, spectrum, best)
        rss = (spectrum.left_over(best) ** 2 * spectrum.rotated.T**2).sum(1) + spectrum.least_rss
    else:
        rank, rss = free + len(spectrum.squares), spectrum.least_rss
        scores = bic(
            rows.count, rss + spectrum.floor, rank if rank > term.size - 0.5 else rows.count
        )
        edf = np.full(1, rank)
    variance = rss / np.maximum(rows.count - edf, 1)
    return _Trial(family, scores, edf.max() / term.size, variance, rows.count, fit)


def _spectrum(term: Term, rows: Rows) -> Spectrum:
    design, outputs = Design((term,)), rows.targets.shape[1]
    weighted = rows.targets if rows.precisions is None else rows.targets * rows.precisions[:, None]
    if term.piecewise and len(rows) * term.size**2 > _CHEAP_DENSE_WORK and outputs <= _FEW_OUTPUTS:
        both = gram_of(design, rows, np.zeros(term.size + outputs)).matrix[:-outputs]
        gram, moments = both[:, :-outputs], both[:, -outputs:]
    else:
        block = design.evaluate(rows.batch)
        moments = block.T @ weighted
        if rows.precisions is not None:
            block *= np.sqrt(rows.precisions)[:, None]
        gram = block.T @ block
    roots = np.vstack([np.zeros((0, term.size)), *(block.root for block in term.penalty_blocks())])
    own = slice(int(term.sums_to_one), None)  # the constant, unless the term holds it
    root, totals = np.hstack([0 * roots[:, :1], roots])[:, own], (weighted * rows.targets).sum(0)
    return Spectrum.of_gram(gram[own, own], moments[own], totals, root, rows.count)


def bic(count: float, rss: Floats, edf: float) -> Floats:
    """Each output's Bayesian information criterion, made stricter as the rows run out."""
    cost = np.log(count) * edf * count / (count - edf - 1) if count - edf > 1 else np.inf
    return count * np.log(rss) + cost
