"""A term for each column that earns one: a curve of the size that it needs, or shrunk levels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from basisfit._types import Floats, Integers
from basisfit.bases.basis import Family
from basisfit.bases.design import Design
from basisfit.bases.families.axes import is_category
from basisfit.bases.families.curve import BANDS, Curve, factor_of, weighted_waves
from basisfit.bases.families.random import Random
from basisfit.bases.term import Term
from basisfit.fitting.auto.residuals import Leftover
from basisfit.fitting.sizing.ladder import rough_summary
from basisfit.formula.variable import Variable
from basisfit.io.batch import MISSING_LEVEL
from basisfit.rows.survey import Look
from basisfit.solvers.estimate import Estimate
from basisfit.solvers.penalties import Smooth
from basisfit.solvers.solve import solve

# Columns that join at once. Their fit takes about a second, and grows as the cube.
_MOST_JOINING = 80
# With fewer rows for each joining column, the evidence can find λ that fit the noise.
_ROWS_PER_COLUMN = 6
# The first round fits, and later ones take in what that uncovers; a limit on cost.
_ROUNDS = 3
# Past a curve's fine band, each size doubles the last. A wave needs some rows to itself.
_SIZES, _ROWS_PER_WAVE = (BANDS["fine"], 63, 127, 255), 8
# In −2 ln evidence. Noise gains more than this once in about fifty trials of a block.
CLEAR_GAIN = 4.0
# The least gain for which a block stays, even where nearly all the others have earned a place.
_LEAST_GAIN = 0.5
# A block with fewer degrees of freedom than this has none: its λ is on its way to infinity.
_IDLE = 1e-3
# The most levels by which a category is screened; the commonest show whether it matters.
_SCREENED_LEVELS = 50
# Of the target's own sum of squares: a Gram matrix cannot tell a smaller residual from none.
_EXACT = 1e-9

Effects = dict[Variable, Family]


def main_effects(
    given: Sequence[Term], columns: Sequence[Variable], look: Look
) -> tuple[Effects, Leftover]:
    """The columns' terms beside the ``given`` ones, and what they all leave."""
    effects: Effects = {}
    residuals = _fitted(given, effects, 0, look)[1]
    for turn in range(_ROUNDS):
        waiting = [column for column in columns if column not in effects]
        joining = _joining(waiting, residuals, look, is_first=turn == 0)
        finer = _finer(effects, residuals, look)
        if residuals.is_exact or not (joining or finer):
            break
        effects, residuals = _fitted(given, effects | joining | finer, len(columns), look)
        # The detail of a step or a cycle can hide from the broad waves altogether.
        if finer := _finer(dict.fromkeys(set(joining) - set(effects)), residuals, look):
            effects, residuals = _fitted(given, effects | finer, len(columns), look)
    return {column: effects[column] for column in columns if column in effects}, residuals


def _joining(
    waiting: Sequence[Variable], residuals: Leftover, look: Look, is_first: bool
) -> Effects:
    """All the columns if there is room, and else those that do most for the residuals alone."""
    most = int(np.clip(residuals.count / _ROWS_PER_COLUMN, 1, _MOST_JOINING))
    if len(waiting) > most or not is_first:
        gains = {column: _gain_alone(column, residuals, look) for column in waiting}
        ranked = sorted(waiting, key=lambda column: -gains[column])[:most]
        needed = CLEAR_GAIN + 2 * np.log(len(waiting) + 1)
        waiting = [column for column in ranked if gains[column] > needed]
    return {column: _first_term(column, look) for column in waiting}


def _first_term(column: Variable, look: Look) -> Family:
    if is_category(column, look):
        return Random(column, missing=MISSING_LEVEL in look.survey.levels[column.key])
    return Curve(column, size=weighted_waves(column, look, BANDS["broad"]).size)


def _gain_alone(column: Variable, residuals: Leftover, look: Look) -> float:
    size = _SCREENED_LEVELS if is_category(column, look) else BANDS["broad"]
    return residuals.trial(factor_of(column, look, size).evaluate(look.sample.batch)).gain


def _finer(effects: Mapping[Variable, Family | None], residuals: Leftover, look: Look) -> Effects:
    """Larger curves, where the residuals hold waves that the present ones lack."""
    finer: Effects = {}
    for column in sorted(effects, key=repr):
        if is_category(column, look):
            continue
        start = max(getattr(effects[column], "size", 0), BANDS["broad"])
        for size in (size for size in _SIZES if size > start):
            if size > max(len(look.sample) / _ROWS_PER_WAVE, BANDS["fine"]):
                break
            axis = weighted_waves(column, look, size)
            if axis.size <= start:
                break
            trial = residuals.trial(
                axis.with_table(axis.table[:, start:]).evaluate(look.sample.batch)
            )
            if trial.gain < CLEAR_GAIN * (1 + (size > BANDS["fine"])):
                break
            finer[column], start = Curve(column, size=axis.size), size
            residuals = replace(residuals, values=residuals.values - trial.fitted)
    return finer


def _fitted(
    given: Sequence[Term], effects: Effects, rivals: int, look: Look
) -> tuple[Effects, Leftover]:
    """Fit the terms together, and keep the blocks that earn a place among so many ``rivals``."""
    rows = look.sample
    design = Design((*given, *(family.freeze(look) for family in effects.values())))
    summary = rough_summary(design, rows)
    estimate = solve(design, summary, look.survey.ranges, Smooth(), constrained=False)
    floor = _EXACT * float(summary.sums_of_squares(centred=True)[-1]) + 1e-300
    if estimate.rss[0] < floor:  # where the evidence would follow the rounding
        least = floor / rows.count
        estimate = solve(
            design, summary, look.survey.ranges, Smooth(), variance=least, constrained=False
        )
    variance = (estimate.rss[0] + floor) / max(rows.count - estimate.edf[0], 1)
    blocks = _blocks(design, estimate, len(given))
    weights, kept = _pruned(estimate, blocks, variance, 2 * (rivals - len(effects)))

    chosen: Effects = {}
    for place, (column, family) in enumerate(effects.items(), len(given)):
        own = design.slices[place]
        used = [int(b[-1]) - own.start for b, _ in kept if own.start < b[0] <= own.stop]
        if design.terms[place].is_wide and estimate.term_edf[design.labels[place]][0] > 1:
            chosen[column] = family
        elif used:
            size = getattr(family, "size", 0)  # any function past these is that of the gaps
            last = max((count for count in used if count <= size), default=1)
            chosen[column] = family if family.is_random else Curve(column, size=last)

    roots = np.ones(len(rows)) if rows.precisions is None else np.sqrt(rows.precisions)
    curve = design.combine(rows.batch, weights[:, None], summary.design_shift, summary.target_shift)
    places = np.concatenate([np.zeros(0, dtype=int), *(block for block, _ in kept)])
    deviations = np.concatenate([[], *(np.full(len(block), lam**-0.5) for block, lam in kept)])
    narrow, columns = design.select([p for p, t in enumerate(design.terms) if not t.is_wide])
    functions = narrow.evaluate(rows.batch)[:, np.searchsorted(columns, places)]
    functions -= np.average(functions, axis=0, weights=roots**2) if places.size else 0
    functions *= roots[:, None]
    values, fitted = (rows.targets - curve)[:, 0] * roots, functions @ weights[places]
    strengths = []
    for term, label, own in zip(given, design.labels, design.slices, strict=False):
        part = term.combine(rows.batch, weights[1:][own, None], np.zeros(term.size))[:, 0]
        squares = roots**2 @ (part - np.average(part, weights=roots**2)) ** 2
        strengths.append(squares / variance - estimate.term_edf.get(label, [term.size])[0])
    prior = functions * deviations
    return chosen, Leftover(values, roots, rows.count, floor, fitted, prior, tuple(strengths))


def _blocks(design: Design, estimate: Estimate, first: int) -> list[tuple[Integers, float]]:
    """The working weights and the λ of each ridge of the narrow terms, from the ``first`` on."""
    blocks = []
    for place in range(first, len(design.terms)):
        term, label = design.terms[place], design.labels[place]
        own = [] if term.is_wide else term.penalty_blocks()
        for block in own:
            key = f"{label}: {block.margin}" if own[1:] else label
            if key in estimate.lam:
                places = 1 + design.slices[place].start + np.flatnonzero(block.root.any(0))
                blocks.append((places, float(estimate.lam[key][0])))
    return blocks


def _pruned(
    estimate: Estimate, blocks: list[tuple[Integers, float]], variance: float, absent: int
) -> tuple[Floats, list[tuple[Integers, float]]]:
    """Drop the weakest block while it gains less than the odds against a block being real.

    By the Savage–Dickey ratio, one of posterior N(w, σ²C) gains wᵀC⁻¹w/σ² + ln|λC|. The odds are
    the ratio of the blocks that are out, ``absent`` ones included, to those that are in.
    """
    weights, (posterior,) = estimate.weights[:, 0].copy(), estimate.covariances
    diagonal = posterior.diagonal()
    kept = [(b, lam) for b, lam in blocks if len(b) - lam * diagonal[b].sum() > _IDLE]
    places = np.concatenate([np.zeros(1, dtype=int), *(block for block, _ in kept)])
    covariance = posterior.times((np.arange(len(weights))[:, None] == places).astype(float))

    def own(block: Integers) -> Floats:
        return covariance[np.ix_(block, np.searchsorted(places, block))]

    def gain(block: Integers, lam: float) -> float:
        square, w = own(block), weights[block]
        return w @ np.linalg.solve(square, w) / variance + np.linalg.slogdet(lam * square)[1]

    while kept:
        gains = [gain(*block) for block in kept]
        odds = (absent + len(blocks) - len(kept) + 1) / len(kept)
        if min(gains) > max(2 * np.log(odds), 0) + _LEAST_GAIN:
            break
        block = kept.pop(int(np.argmin(gains)))[0]
        lifted = np.linalg.solve(own(block), covariance[:, np.searchsorted(places, block)].T).T
        weights -= lifted @ weights[block]
        covariance -= lifted @ covariance[block]
    return weights, kept
