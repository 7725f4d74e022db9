"""Sizes and knots for the terms that leave them open, chosen by evidence on the sample."""

from dataclasses import replace

import numpy as np
from scipy.linalg import LinAlgError, eigh

from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats
from basisfit.bases.basis import Family
from basisfit.bases.design import Design
from basisfit.bases.freezing import Plan, freeze
from basisfit.bases.term import PiecewiseTerm, Term
from basisfit.data.rows import Rows
from basisfit.data.survey import Look
from basisfit.solvers.penalties import Smooth
from basisfit.solvers.solve import solve
from basisfit.solvers.spectrum import Spectrum
from basisfit.summary.building import gram_of
from basisfit.summary.householder import by_householder

_MOST_OUTPUTS = 32
_ALWAYS_TRIED = 62
_PATIENCE = 2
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
    outputs = look.sample.targets.shape[1]
    sample = replace(look.sample, targets=look.sample.targets[:, :: -(-outputs // _MOST_OUTPUTS)])
    quiet, chosen = replace(look, notes=[]), list(planned)
    for _ in range(2):
        pilot = freeze(chosen, quiet, intercept) if len(planned) > 1 else None
        partial = _partial_residuals(pilot, sample, look) if pilot else [sample.targets]
        for place, own in ladders.items():
            chosen[place] = (_best(own, quiet, replace(sample, targets=partial[place]), smoothed),)
        # Detail that the pilot missed looked like noise to the other terms, so they choose again.
        sizes = {place: chosen[place][0].freeze(quiet).size for place in ladders if pilot}
        if len(sizes) < 2 or not (
            pilot and any(s > 2 * pilot.terms[p].size for p, s in sizes.items())
        ):
            break
    for place in ladders:
        chosen[place] = (chosen[place][0].refined(rows / len(sample)),)
    return chosen


def _partial_residuals(design: Design, sample: Rows, look: Look) -> list[Floats]:
    summary = by_householder(design, sample)
    weights = solve(design, summary, look.survey.ranges, Smooth()).weights
    shift = summary.design_shift
    residuals = sample.targets - design.combine(sample.batch, weights, shift, summary.target_shift)
    return [
        residuals + term.combine(sample.batch, weights[1:][columns], shift[columns])
        if term.roughness()
        else residuals
        for term, columns in zip(design.terms, design.slices, strict=True)
    ]


def _best(ladders: list[list[Family]], look: Look, rows: Rows, smoothed: bool) -> Family:
    centred = rows.targets - np.average(rows.targets, axis=0, weights=rows.precisions)
    rows = replace(rows, targets=centred)
    best, least = ladders[0][0], np.inf
    for ladder in ladders:
        own_least, since_gain = np.inf, 0
        for family in ladder:
            term = family.freeze(look)
            spectrum = _spectrum(term, rows)
            if spectrum is None:
                continue
            score = _score(spectrum, rows.count, smoothed)
            since_gain = 0 if score < own_least - 1e-6 else since_gain + 1
            own_least = min(own_least, score)
            if score < least - 1e-6:
                best, least = family, score
            settled = since_gain >= _PATIENCE and term.size >= _ALWAYS_TRIED
            if settled and not _has_finer_structure(term, rows, spectrum):
                break
    return best


def _has_finer_structure(term: Term, rows: Rows, spectrum: Spectrum) -> bool:
    """Whether neighbouring rows differ by clearly less than this term leaves unexplained."""
    order = np.argsort(np.asarray(rows.batch[term.variables[0].key]), kind="stable")
    variances = np.ones(len(rows)) if rows.weights is None else 1 / rows.weights[order]
    steps = np.diff(rows.targets[order], axis=0) ** 2 / (variances[1:] + variances[:-1])[:, None]
    unexplained = spectrum.beyond / max(spectrum.spare - len(spectrum.squares), 1)
    return bool((steps.mean(0) < unexplained * (1 - 3 / np.sqrt(len(rows)))).any())


def _score(spectrum: Spectrum, count: float, smoothed: bool) -> float:
    if smoothed:
        return float(spectrum.evidence(spectrum.grid(step=0.5)).min())
    edf = count - spectrum.spare + len(spectrum.squares)
    return bic(count, spectrum.beyond + spectrum.floor, edf)


def bic(count: float, rss: Floats, edf: float) -> float:
    """The Bayesian information criterion per output, made stricter as the rows run out."""
    if count - edf <= 1:
        return np.inf
    return float(count * np.log(rss).mean() + np.log(count) * edf * count / (count - edf - 1))


def _spectrum(term: Term, rows: Rows) -> Spectrum | None:
    """From the Gram matrix, whose eight digits are plenty to compare sizes by."""
    design, outputs = Design((term,)), rows.targets.shape[1]
    if isinstance(term, PiecewiseTerm) and len(rows) * term.size**2 > _CHEAP_DENSE_WORK:
        gram = gram_of(design, rows, np.zeros(term.size + outputs)).matrix
    else:
        block = np.hstack([design.evaluate(rows.batch), rows.targets])
        gram = block.T @ (block if rows.precisions is None else block * rows.precisions[:, None])
    functions = slice(int(term.sums_to_one), 1 + term.size)
    information, moments = gram[functions, functions], gram[functions, -outputs:]
    root = np.zeros((0, len(information)))
    for roughness in term.roughness():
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
    totals = np.diagonal(gram)[-outputs:]
    return Spectrum(
        squares=shares[penalised] / costs[penalised],
        rotated=rotated[penalised],
        beyond=np.maximum(totals - squared_norms(rotated), 0),
        floor=1e-12 * totals + 1e-300,
        spare=rows.count - int((~penalised).sum()),
        moves=vectors[:, penalised],
    )
