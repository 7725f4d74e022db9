"""``degree="auto"``: every lower degree is a part of the highest one's summary."""

from dataclasses import replace

import numpy as np

from basisfit.bases.freezing import Plan
from basisfit.bases.polynomial import Polynomial, PolynomialTerm
from basisfit.fitting.sizing import bic
from basisfit.model.state import DegreeComparison
from basisfit.solvers.penalties import Smooth
from basisfit.solvers.solve import Setup, solve
from basisfit.summary.digest import Digest


def choose_degrees(planned: Plan, digest: Digest) -> tuple[Digest, tuple[DegreeComparison, ...]]:
    """Lower each automatic polynomial to its best degree by BIC, the other terms smoothed."""
    comparisons = []
    for place, (family, *_) in enumerate(planned):
        term = digest.design.terms[place]
        if (
            isinstance(family, Polynomial)
            and isinstance(term, PolynomialTerm)
            and family.degree == "auto"
        ):
            count = digest.summary.count
            floor = 100 * Setup(digest.design, digest.summary, digest.ranges, None).problem.floor
            trials, sigmas, scores = [], [], []
            for degree in range(term.degree + 1):
                terms = list(digest.design.terms)
                terms[place] = replace(term, degree=degree)
                trials.append(trial := digest.under(digest.design.with_terms(terms)))
                estimate = solve(trial.design, trial.summary, trial.ranges, Smooth())
                edf = float(estimate.edf[0])
                sigmas.append(np.sqrt(estimate.rss.mean() / max(count - edf, 1)))
                scores.append(
                    bic(count, estimate.rss + floor, edf).mean() if trial.design.names else np.inf
                )
            best = int(np.argmin(scores)) if np.isfinite(scores).any() else term.degree
            digest = trials[best]
            label = f"poly({term.arguments})"
            above_best = np.array(scores) - (scores[best] if np.isfinite(scores[best]) else 0)
            comparisons.append(DegreeComparison(label, np.array(sigmas), above_best))
    return digest, tuple(comparisons)
