"""The bases that noise models use: the curve's own sized afresh, and one for the noise itself."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from basisfit._errors import BasisfitError, listing
from basisfit.bases.basis import Basis, Family, families_of
from basisfit.bases.categorical import Categorical
from basisfit.bases.design import Design
from basisfit.bases.freezing import PlannedLook, freeze, plan
from basisfit.bases.linear import Linear
from basisfit.bases.spline import Spline
from basisfit.fitting.degree import choose_degrees
from basisfit.fitting.sizing import choose_sizes
from basisfit.formula.variable import Variable
from basisfit.io.batch import Kind
from basisfit.model.state import DegreeComparison, State
from basisfit.rows.rows import Rows
from basisfit.summary.digest import Digest
from basisfit.summary.householder import by_householder

_ROWS_PER_FUNCTION = 8
_MOST_FUNCTIONS = 120


def resized(
    plain: State, look: PlannedLook, rows: Rows
) -> tuple[Design, tuple[DegreeComparison, ...]]:
    """The curve's design with its open sizes and degrees chosen again, on a reweighted sample.

    The plain fit chose them in noise that hid detail.
    """
    planned, intercept = look.plan, plain.design.intercept
    survey = replace(look.survey, sample=replace(look.survey.sample, rows=rows))
    quiet = replace(look, survey=survey, notes=[])
    sized = choose_sizes(planned, quiet, intercept, plain.penalty is not None, survey.length)
    design = freeze(sized, quiet, intercept)
    if not plain.degrees:
        return design, ()
    digest, degrees = choose_degrees(
        planned, Digest(design, by_householder(design, rows), survey.ranges)
    )
    return digest.design, degrees


def with_sizes(plain: State, look: PlannedLook, wanted: Mapping[str, float]) -> Design:
    """The curve's design, with the least size that gives each named term this many functions.

    Sizes that the user gave are kept.
    """
    planned, terms = look.plan, list(plain.design.terms)
    quiet = replace(look, notes=[])
    for place, (family, *others) in enumerate(planned):
        label = plain.design.labels[place]
        if label in wanted and not others and (ladders := family.ladders(quiet)):
            for rung in ladders[0 if getattr(terms[place], "evenly_spaced", True) else -1]:
                terms[place] = rung.freeze(quiet)
                if terms[place].size >= wanted[label]:
                    break
    return plain.design.with_terms(terms)


def default_design(plain: State, look: PlannedLook, largest: int) -> Design:
    """A spline of each input, as large as the rows allow; a line or a category where not."""
    inputs, kinds = plain.schema.inputs, plain.schema.kinds
    budget = min(look.survey.count / _ROWS_PER_FUNCTION, _MOST_FUNCTIONS)
    size = min(int(budget / max(len(inputs), 1)), largest)
    families: list[Family] = []
    for variable in inputs:
        if kinds[variable.column] is Kind.TEXT:
            families.append(Categorical(variable))
            continue
        values = look.distinct_points([variable])[:, 0]
        if min(size, len(values)) >= 4:
            # Even knots would leave the crowded end of a skewed input with a single piece.
            skewed = np.ptp(np.quantile(values, [0.25, 0.75])) < 0.2 * np.ptp(values)
            knots = "quantile" if skewed else "uniform"
            families.append(Spline(variable, size=min(size, len(values)), knots=knots))
        elif len(values) > 1:
            families.append(Linear(variable))
    return freeze([(family,) for family in families], replace(look, notes=[]), intercept=True)


def given_design(basis: Basis, plain: State, look: PlannedLook) -> Design:
    """The user's basis for the noise, which can use only what the model reads."""
    schema = plain.schema
    readable = {*schema.inputs, *map(Variable, schema.input_columns)}
    for family in families_of(basis):
        for variable in family.variables:
            if variable not in readable:
                inputs = listing(v.label for v in schema.inputs) or "none"
                raise BasisfitError(
                    f"the noise's basis uses {variable.label!r}, which is not an input of the "
                    f"model (those are {inputs}); add it to the formula, or use one of those"
                )
            if isinstance(family, Categorical) and schema.kinds[variable.column] is not Kind.TEXT:
                raise BasisfitError(
                    f"the noise's basis takes {variable.label!r} as a category, but the model "
                    "takes it as a number; treat it the same way in both"
                )
    planned = plan(basis, schema.inputs, schema.kinds, intercept=True)
    return freeze(planned, replace(look, notes=[]), intercept=True)
