"""A basis for a table that nobody has described."""

from basisfit.bases.basis import Basis, Family
from basisfit.bases.families.linear import Linear
from basisfit.bases.families.spline import Spline
from basisfit.formula.variable import Variable
from basisfit.io.batch import Kind
from basisfit.rows.survey import Look

_FEWEST_VALUES = 5  # one more than a cubic passes through exactly
_ROWS_PER_SPLINE = 5  # as many as the functions that a bend takes
_MOST_SPLINES = 100  # the search for their λ grows as the cube of this
# Searching for each size costs more than the fit, and gains little once the terms are many.
_MOST_SIZES_SOUGHT = 4
_USUAL_SIZE = 8  # near mgcv's default of 10


def default_basis(inputs: tuple[Variable, ...], look: Look, *, to_be_fitted: bool) -> Basis:
    """A spline in each column that has enough values to bend, and the others as they are.

    A model that is to be fitted stays linear if it has too few rows, or too many columns.
    """
    curved = {
        variable
        for variable in inputs
        if variable.kind(look.kinds) is not Kind.TEXT
        and len(look.distinct_points([variable])) >= _FEWEST_VALUES
    }
    if to_be_fitted and len(curved) > min(look.survey.count / _ROWS_PER_SPLINE, _MOST_SPLINES):
        curved = set()
    size = _USUAL_SIZE if len(curved) > _MOST_SIZES_SOUGHT else None
    terms: list[Family] = [Spline(v, size=size) if v in curved else Linear(v) for v in inputs]
    return Basis([(term,) for term in terms])
