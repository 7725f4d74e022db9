"""What a solution has to tell the user."""

from collections.abc import Iterator, Sequence

import numpy as np

from basisfit._errors import Note, listing
from basisfit.bases.design import Design
from basisfit.solvers.directions import Directions, spreads
from basisfit.solvers.estimate import PenalisedSolution
from basisfit.solvers.least_squares import ReducedProblem
from basisfit.summary.summary import Summary

# Fewer residual degrees of freedom than this cannot estimate the noise.
LEAST_FREEDOM = 1e-3
# Spreads this far apart put 2,500 times the ridge on one column as on the other.
_UNLIKE_SCALES = 50


def about_columns(
    design: Design, directions: Directions, problem: ReducedProblem
) -> Iterator[Note]:
    """Columns that were dropped, and weights that the rows do not determine."""
    reported = design.layout.reported
    dropped, loose = directions.dropped[reported], problem.undetermined[design.intercept :]
    if not (dropped.any() or loose.any()):
        return
    names = np.array(design.names[design.intercept :], dtype=object)
    owners = np.repeat(range(len(design.terms)), [term.size for term in design.terms])[reported]
    unpenalised = directions.penalised.size == 0
    for place in np.unique(owners[dropped | loose]):
        own = owners == place
        if design.terms[place].is_penalised and not dropped[own].all():
            sparse = loose.any() and own[loose].all() and problem.count > design.size
            if unpenalised and ((dropped & own).any() or sparse):
                yield Note(
                    "gap",
                    f"{design.labels[place]} has functions with too few rows under them, so the "
                    "curve is arbitrary there; let penalty='auto' bridge the gap, or lower size",
                )
                loose = loose & (not sparse)
            dropped = dropped & ~own
    if dropped.any():
        yield Note(
            "constant",
            f"{listing(names[dropped])}: {'constant' if design.intercept else 'zero'} in these "
            "rows, to rounding, and so given weight 0; leave out of the model",
        )
    if loose.any():
        yield Note(
            "collinear",
            f"the rows cannot tell the weights of {listing(names[loose])} apart, so the shortest "
            "solution is given, with no standard errors; drop a term or add a penalty",
        )


def about_freedom(problem: ReducedProblem, edf: float) -> Iterator[Note]:
    """A fit that leaves nothing to estimate the noise from."""
    count = problem.count
    if count - edf < LEAST_FREEDOM and problem.likelihood.variance is None:
        yield Note(
            "interpolates",
            f"the fit passes through all {count:g} rows, so the noise cannot be estimated and "
            "there are no intervals; use fewer functions, or a penalty such as Ridge(1)",
        )


def about_search(problem: ReducedProblem, solutions: Sequence[PenalisedSolution]) -> Iterator[Note]:
    """A search for λ or for the weights that did not end well."""
    if not all(solution.converged for solution in solutions):
        yield Note(
            "not-converged",
            "the search stopped before it could verify a minimum; try standardize=True, "
            "a fixed λ or a smaller basis",
        )
    # With rows to spare, plain least squares at the bottom of the range is an answer.
    crowded = problem.rank + problem.design.shape[1] > 0.9 * problem.count
    if any(-1 in s.edges and (crowded or s.root is None) for s in solutions):
        yield Note(
            "lambda-at-edge",
            "λ is at the bottom of its range, where the fit follows every row; unless the data "
            "is free of noise, give λ as a number or try another rule",
        )


def about_scales(design: Design, summary: Summary, directions: Directions) -> Iterator[Note]:
    """Columns whose units decide how much of a penalty on the weights they bear."""
    owners = directions.penalised_owners
    has_units = [design.terms[place].has_units for place in owners]
    sizes = spreads(design, summary, directions.penalised[:, has_units])
    if sizes.size and sizes.max() > _UNLIKE_SCALES * sizes.min():
        small, large = (
            design.labels[owners[has_units][i]] for i in (sizes.argmin(), sizes.argmax())
        )
        which = f"of {small!r}" if small == large else f"{small!r} and {large!r}"
        yield Note(
            "unlike-scales",
            f"the columns {which} differ in spread from {sizes.min():.3g} to {sizes.max():.3g}, so "
            "the penalty falls mostly on the small one; standardize=True treats them alike",
        )
