"""What a solution has to tell the user."""

from collections.abc import Iterator, Sequence

import numpy as np

from basisfit._errors import Note, listing
from basisfit.bases.design import Design
from basisfit.bases.linear import LinearTerm
from basisfit.bases.polynomial import PolynomialTerm
from basisfit.solvers.directions import Directions, spreads
from basisfit.solvers.estimate import Solution
from basisfit.solvers.least_squares import Problem
from basisfit.solvers.penalties import Penalty, Smooth
from basisfit.summary.summary import Summary

# Fewer residual degrees of freedom than this cannot estimate the noise.
LEAST_FREEDOM = 1e-3
_UNLIKE_SCALES = 50


def about_columns(design: Design, directions: Directions, problem: Problem) -> Iterator[Note]:
    """Columns that were dropped, and weights that the rows do not determine."""
    reported = design.layout.reported
    dropped, loose = directions.dropped[reported], problem.undetermined[1:]
    if not (dropped.any() or loose.any()):
        return
    names = np.array(design.names[design.intercept :], dtype=object)
    owners = np.repeat(range(len(design.terms)), [term.size for term in design.terms])[reported]
    unpenalised = directions.penalised.size == 0
    for place in np.unique(owners[dropped | loose]):
        own = owners == place
        if design.terms[place].penalty_blocks() and not dropped[own].all():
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


def about_freedom(count: float, edf: float) -> Iterator[Note]:
    """A fit that leaves nothing to estimate the noise from."""
    if count - edf < LEAST_FREEDOM:
        yield Note(
            "interpolates",
            f"the fit passes through all {count:g} rows, so the noise cannot be estimated and "
            "there are no intervals; use fewer functions, or a penalty such as Ridge(1)",
        )


def about_penalty(
    design: Design,
    summary: Summary,
    directions: Directions,
    penalty: Penalty | None,
    solutions: Sequence[Solution],
) -> Iterator[Note]:
    """How the search for λ and for the weights went."""
    if penalty is None:
        return
    smooth = isinstance(penalty, Smooth)
    if smooth and not directions.labels:
        yield Note(
            "unpenalised", "Smooth found no spline, Gaussian, sigmoid or tanh term to smooth"
        )
    if not all(solution.converged for solution in solutions):
        yield Note(
            "not-converged",
            "the search stopped before it could verify a minimum; try standardize=True, "
            "a fixed λ or a smaller basis",
        )
    if penalty.exponent_and_mix[0] < 1:
        yield Note("local-minimum", "with q below 1 the minimum found may be only a local one")
    # A straight line at the top of the range, or plain least squares at the bottom, is an answer.
    crowded = directions.penalised.shape[1] + directions.free.shape[1] + 1 > 0.9 * summary.count
    if any(s.edge < 0 and (crowded or s.root is None) for s in solutions):
        yield Note(
            "lambda-at-edge",
            "λ is at the bottom of its range, where the fit follows every row; unless the data "
            "is free of noise, give λ as a number or try another rule",
        )
    if not smooth and any(solution.edge > 0 for solution in solutions):
        yield Note(
            "lambda-at-edge",
            "λ is at the top of its range, where nothing is left of the weights: these terms do "
            "not predict the target; try other terms, or standardize=True",
        )
    if not smooth and not getattr(penalty, "standardize", False):
        yield from _about_scales(design, summary, directions)


def _about_scales(design: Design, summary: Summary, directions: Directions) -> Iterator[Note]:
    owners = directions.penalised_owners
    has_units = [isinstance(design.terms[place], LinearTerm | PolynomialTerm) for place in owners]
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
