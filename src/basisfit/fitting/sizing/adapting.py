"""How stiff each adaptive spline is along its length, found from the summary alone."""

from dataclasses import replace

import numpy as np
from scipy.linalg import cholesky_banded

from basisfit._numerics.bands import Band
from basisfit._numerics.local_rows import LocalRows
from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats
from basisfit.solvers.adaptive import CurveProblem
from basisfit.solvers.penalties import Penalty, Smooth
from basisfit.solvers.solve import solve
from basisfit.summary.bordered import BorderedSummary
from basisfit.summary.digest import Digest

# Of a Gram matrix's largest entry: enough to factorise it where some functions have no rows.
_JITTER = 1e-13
# A second round corrects for the detail that the other terms took for noise in the first.
_ROUNDS_IN_A_SUM = 2
# Rows without noise ask for more, but then rounding in the stiffest bends would outweigh the rows.
_MOST_STIFFNESS = 1e18


def adapted(digest: Digest, penalty: Penalty | None, afresh: bool = False) -> Digest:
    """With a stiffness for each adaptive term that has none, or ``afresh`` for every one.

    It comes from the evidence, whatever sets the term's λ, which then multiplies it.
    """
    terms = list(digest.design.terms)
    places = [j for j, t in enumerate(terms) if t.adaptive and (afresh or t.stiffness is None)]
    if not places or penalty is None or penalty.on_weights or penalty.lam == 0:
        return digest
    for place in places:
        terms[place] = terms[place].with_stiffness(None)
    summary, is_lone = digest.summary, len(terms) == 1
    weights, others = np.zeros((summary.width, summary.outputs)), np.zeros(len(terms))
    for _ in range(1 if is_lone else _ROUNDS_IN_A_SUM):
        if not is_lone:
            design = digest.design.with_terms(terms)
            estimate = solve(design, summary, digest.ranges, Smooth(), constrained=False)
            own = [estimate.term_edf.get(label, np.zeros(1)).mean() for label in design.labels]
            weights, others = estimate.weights, estimate.edf.mean() - np.array(own) - 1
        for place in places:
            term = terms[place]
            if term.is_penalised and not term.is_flat(digest.ranges):
                rows, targets, unseen = _partial_residuals(digest, place, weights)
                count = summary.count - others[place]
                lam = CurveProblem(rows, targets, term.bends(), count, unseen).adaptive.lam
                terms[place] = term.with_stiffness(np.minimum(lam / lam.min(), _MOST_STIFFNESS))
    return replace(digest, design=digest.design.with_terms(terms))


def _partial_residuals(
    digest: Digest, place: int, weights: Floats
) -> tuple[LocalRows, Floats, Floats]:
    """The term's own band, what it has to fit beside the other terms, and the squares left over."""
    design, summary = digest.design, digest.summary
    term, columns = design.terms[place], design.slices[place]
    residuals, own = summary.residual_factor(weights), weights[1:][columns]
    if isinstance(summary, BorderedSummary) and design.wide and place in design.wide.places:
        band = summary.band
        targets, left = residuals[: band.size], squared_norms(residuals[band.size :])
    else:
        unshifted = np.eye(summary.width, term.size, -1 - columns.start)
        unshifted[0] = summary.design_shift[columns]
        functions = summary.image(unshifted)
        gram = functions.T @ functions
        lower = np.array([np.pad(gram.diagonal(d), (0, d)) for d in range(term.bandwidth)])
        lower[0] += _JITTER * gram.max()
        rows = LocalRows(np.arange(term.size), cholesky_banded(lower, lower=True).T)
        band = Band.of(rows.windowed(term.bandwidth, term.size).values, term.size)
        targets = band.solve(functions.T @ residuals[: len(functions)], transposed=True)
        left = np.maximum(squared_norms(residuals) - squared_norms(targets), 0)
    return band.rows, targets + band.matrix @ (own - own.mean(0)), left
