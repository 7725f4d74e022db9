"""``degree="auto"``: every lower degree is a part of the highest one's summary."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Floats
from basisfit.bases.freezing import Plan
from basisfit.fitting.sizing.ladder import bic
from basisfit.model.state import DegreeComparison
from basisfit.rows.dataset import Dataset
from basisfit.rows.rows import Chunk
from basisfit.solvers.constrained import ConflictError
from basisfit.solvers.estimate import Estimate
from basisfit.solvers.least_squares import output_scales
from basisfit.solvers.penalties import Smooth
from basisfit.solvers.solve import solve
from basisfit.summary.digest import Digest

# The rows under one degree, and their fit; None where that is too low for the constraints.
_Trial = tuple[Digest, Estimate | None]


def choose_degrees(
    planned: Plan, digest: Digest, dataset: Dataset
) -> tuple[Digest, tuple[DegreeComparison, ...]]:
    """Lower each automatic polynomial to its best degree, the other terms smoothed.

    That is by BIC; or, for one more pass over the rows, the lowest within its tolerance.
    """
    comparisons = []
    for place, (family, *others) in enumerate(planned):
        if others or not family.chooses_degree:
            continue
        trials, count = list(_trials(digest, place)), digest.summary.count
        label = f"{family.keyword}({digest.design.terms[place].arguments})"
        floor = 100 * output_scales(digest.design, digest.summary)[0]
        sigmas, scores = np.full(len(trials), np.nan), np.full(len(trials), np.inf)
        for degree, (trial, estimate) in enumerate(trials):
            if estimate is not None:
                edf, rss = float(estimate.edf[0]), estimate.rss
                sigmas[degree] = np.sqrt(rss.mean() / max(count - edf, 1))
                scores[degree] = (
                    bic(count, rss + floor, edf).mean() if trial.design.names else np.inf
                )
        if family.tolerance is None:
            best = int(np.argmin(scores)) if np.isfinite(scores).any() else -1
            scores -= scores[best] if np.isfinite(scores[best]) else 0
        else:
            scores = _within(label, family.tolerance, trials, dataset)
            best, sigmas = len(scores) - 1, sigmas[: len(scores)]
        digest = trials[best][0]
        comparisons.append(DegreeComparison(label, sigmas, scores, family.tolerance))
    return digest, tuple(comparisons)


def _trials(digest: Digest, place: int) -> Iterator[_Trial]:
    terms = list(digest.design.terms)
    for nested in terms[place].nested():
        terms[place] = nested
        trial = digest.under(digest.design.with_terms(terms))
        try:
            yield trial, solve(trial.design, trial.summary, trial.ranges, Smooth())
        except ConflictError:
            yield trial, None


def _within(label: str, tolerance: float, trials: list[_Trial], dataset: Dataset) -> Floats:
    """The largest error of each degree, up to the first that is within the tolerance."""
    if not dataset.repeatable:
        raise BasisfitError(
            f"{label}: tolerance needs a second pass over the rows, and this source can be read "
            "only once; save it to a file"
        )
    errors = np.asarray(dataset.reduce(partial(_largest_errors, trials), _larger))
    if not (errors <= tolerance).any():
        raise BasisfitError(
            f"{label}: no degree up to {len(errors) - 1} is within {tolerance:g} of every row; the "
            f"nearest is {errors.min():.3g}, at degree {errors.argmin()}; raise tolerance, fit a "
            "shorter range with where=, or use a spline"
        )
    return errors[: np.argmax(errors <= tolerance) + 1]


def _larger(first: Floats, second: Floats) -> Floats:
    return np.maximum(first, second)


def _largest_errors(trials: list[_Trial], chunk: Chunk) -> Floats:
    errors, rows = np.full(len(trials), np.inf), chunk.rows
    for degree, (trial, estimate) in enumerate(trials):
        if estimate is not None and trial.design.names:
            shifts = trial.summary.design_shift, trial.summary.target_shift
            fitted = trial.design.combine(rows.batch, estimate.weights, *shifts)
            errors[degree] = np.abs(rows.targets - fitted).max(initial=0)
    return errors
