"""``degree="auto"``: every lower degree is a part of the highest one's summary."""

import numpy as np

from basisfit.bases.freezing import Plan
from basisfit.fitting.sizing import bic
from basisfit.model.state import DegreeComparison
from basisfit.solvers.constrained import ConflictError
from basisfit.solvers.least_squares import output_scales
from basisfit.solvers.penalties import Smooth
from basisfit.solvers.solve import solve
from basisfit.summary.digest import Digest


def choose_degrees(planned: Plan, digest: Digest) -> tuple[Digest, tuple[DegreeComparison, ...]]:
    """Lower each automatic polynomial to its best degree by BIC, the other terms smoothed."""
    comparisons = []
    for place, (family, *others) in enumerate(planned):
        if others or not family.chooses_degree:
            continue
        terms, count = list(digest.design.terms), digest.summary.count
        floor = 100 * output_scales(digest.design, digest.summary)[0]
        trials, sigmas, scores = [], [], []
        for nested in terms[place].nested():
            terms[place] = nested
            trials.append(trial := digest.under(digest.design.with_terms(terms)))
            try:
                estimate = solve(trial.design, trial.summary, trial.ranges, Smooth())
            except ConflictError:  # too low a degree for the constraints
                sigmas.append(np.nan)
                scores.append(np.inf)
                continue
            edf, rss = float(estimate.edf[0]), estimate.rss
            sigmas.append(np.sqrt(rss.mean() / max(count - edf, 1)))
            scores.append(bic(count, rss + floor, edf).mean() if trial.design.names else np.inf)
        best = int(np.argmin(scores)) if np.isfinite(scores).any() else -1
        digest, label = trials[best], f"{family.keyword}({terms[place].arguments})"
        above_best = np.array(scores) - (scores[best] if np.isfinite(scores[best]) else 0)
        comparisons.append(DegreeComparison(label, np.array(sigmas), above_best))
    return digest, tuple(comparisons)
