"""What a solution has to tell the user."""

from collections.abc import Iterator, Sequence

import numpy as np

from basisfit._errors import Note, listing
from basisfit._types import Mask
from basisfit.bases.design import Design
from basisfit.solvers.directions import Directions, spreads
from basisfit.summary.summary import Summary

# Fewer residual degrees of freedom than this cannot estimate the noise.
LEAST_FREEDOM = 1e-3
# Spreads this far apart put 2,500 times the ridge on one column as on the other.
_UNLIKE_SCALES = 50


def about_columns(
    design: Design, directions: Directions, undetermined: Mask, count: float, penalised: bool
) -> Iterator[Note]:
    """Columns that were dropped, and weights that the rows do not determine."""
    reported = design.layout.reported
    dropped, loose = directions.dropped[reported], undetermined[design.intercept :]
    if not np.count_nonzero(dropped | loose):
        return
    names = np.array(design.names[design.intercept :], dtype=object)
    owners = np.repeat(range(len(design.terms)), [term.size for term in design.terms])[reported]
    for place in np.unique(owners[dropped | loose]):
        own = owners == place
        if design.terms[place].is_penalised and not dropped[own].all():
            sparse = loose.any() and own[loose].all() and count > design.size
            if not penalised and ((dropped & own).any() or sparse):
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
            f"the rows cannot tell the weights of {listing(names[loose])} apart, so one of many "
            "equal solutions is given, with no standard errors; drop a term or add a penalty",
        )


def about_freedom(count: float, edf: float, variance: float | None) -> Iterator[Note]:
    """A fit that leaves nothing to estimate the noise from."""
    if count - edf < LEAST_FREEDOM and variance is None:
        yield Note(
            "interpolates",
            f"the fit passes through all {count:g} rows, so the noise cannot be estimated and "
            "there are no intervals; use fewer functions, or a penalty such as Ridge(1)",
        )


def about_search(converged: bool, at_bottom: bool, unknowns: float, count: float) -> Iterator[Note]:
    """A search for λ or for the weights that did not end well."""
    if not converged:
        yield Note(
            "not-converged",
            "the search stopped before it could verify a minimum; try standardize=True, "
            "a fixed λ or a smaller basis",
        )
    # With rows to spare, plain least squares at the bottom of the range is an answer.
    if at_bottom and unknowns > 0.9 * count:
        yield Note(
            "lambda-at-edge",
            "λ is at the bottom of its range, where the fit follows every row; unless the data "
            "is free of noise, give λ as a number or try another rule",
        )


def about_variances(
    design: Design, infinite_lam: Sequence[str], least_lam: Sequence[str]
) -> Iterator[Note]:
    """Random terms whose variance is at either end of its range."""
    if not (infinite_lam or least_lam):
        return
    for term, label in zip(design.terms, design.labels, strict=True):
        if term.is_random and label in least_lam:
            yield Note(
                "lambda-at-edge",
                f"the levels of {label} differ so much more than the noise that their sd, and the "
                "errors that depend on it, are not reliable; make the group a category",
            )
        if term.is_random and label in infinite_lam:
            yield Note(
                "zero-variance",
                f"the variance of {label} is estimated as zero: its levels differ no more than "
                "the rest of the model explains, so the fit is the same without that term",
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
