"""Functions of the inputs that a noise model fits for itself."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np

from basisfit._errors import BasisfitError, listing
from basisfit._numerics.qr import squared_norms
from basisfit._numerics.threads import blocks
from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.bases.basis import Basis, Family, families_of
from basisfit.bases.design import Design, block_length
from basisfit.bases.families.categorical import Categorical
from basisfit.bases.families.curve import Curve
from basisfit.bases.families.linear import Linear
from basisfit.bases.families.spline import Spline
from basisfit.bases.freezing import freeze, plan
from basisfit.formula.variable import Variable
from basisfit.io.batch import Batch, Kind
from basisfit.model.schema import Schema
from basisfit.model.state import State
from basisfit.rows.survey import Look

# A variance from fewer rows than this is uncertain by more than half.
_ROWS_PER_FUNCTION = 8
# A limit on cost: the basis is solved for in every round.
_MOST_FUNCTIONS = 120


@storable("surface")
@dataclass(frozen=True, eq=False)
class Surface:
    """[1 | Φ − shift] · weights, with a column of weights and a covariance root per function."""

    design: Design
    shift: Floats
    weights: Floats
    roots: tuple[Floats, ...] = ()

    @classmethod
    def of(cls, state: State, *roots: Floats) -> Self:
        """The curve of a fit."""
        weights = state.estimate.weights.copy()
        weights[0] += state.summary.target_shift
        return cls(state.design, state.summary.design_shift, weights, roots)

    def toward(self, end: Self, share: float) -> Self:
        """The functions this share of the way to others of the same design."""
        weights = self.weights.copy()
        weights[0] += (end.shift - self.shift) @ weights[1:]
        return replace(end, weights=weights + share * (end.weights - weights))

    def values(self, batch: Batch) -> Floats:
        """Shape (rows, functions)."""
        return self.design.combine(batch, self.weights, self.shift, np.zeros(1))

    def variances(self, batch: Batch, slopes: Floats | None = None) -> Floats:
        """Of each function; with ``slopes``, of Σₖ slopesₖ · functionₖ under a joint covariance."""
        found = np.empty((batch.length, len(self.roots) if slopes is None else 1))
        for rows in blocks(batch.length, block_length(self.weights.size)):
            matrix = self.design.evaluate(batch.take(rows), self.shift)
            parts = np.array([matrix @ root for root in self.roots])
            if slopes is not None:
                parts = np.einsum("kij,ik->ij", parts, slopes[rows])[None]
            found[rows] = squared_norms(parts.T)
        return found


def default_design(plain: State, look: Look, largest: int) -> Design:
    """A spline of each input, as large as the rows allow; a line or a category where not."""
    # A random term's levels are too many for a function each, and a prediction may lack them.
    groups = {v for term in plain.design.terms if term.is_random for v in term.categories}
    inputs, kinds = [v for v in plain.schema.inputs if v not in groups], plain.schema.kinds
    budget = min(look.survey.count / _ROWS_PER_FUNCTION, _MOST_FUNCTIONS)
    size = min(int(budget / max(len(inputs), 1)), largest)
    families: list[Family] = []
    for variable in inputs:
        has_gaps = not set(variable.columns).isdisjoint(plain.schema.gaps)
        if variable.kind(kinds) is Kind.TEXT:
            families += [Categorical(variable)] * (not has_gaps)  # which knows no new level
            continue
        if has_gaps:
            families.append(Curve(variable, size=max(size - 1, 1)))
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


def given_design(basis: Basis, schema: Schema, look: Look) -> Design:
    """The user's basis for the noise, which can use only what the model reads."""
    readable = {*schema.inputs, *map(Variable, schema.input_columns)}
    for family in families_of(basis):
        for variable in family.variables:
            if variable not in readable:
                inputs = listing(v.label for v in schema.inputs) or "none"
                raise BasisfitError(
                    f"the noise's basis uses {variable.label!r}, which is not an input of the "
                    f"model (those are {inputs}); add it to the formula, or use one of those"
                )
    planned = plan(basis, schema.inputs, schema.kinds, intercept=True)
    for family in chain(*planned):  # now with the columns of those that named none
        for variable in family.variables:
            if not (family.takes_gaps or set(variable.columns).isdisjoint(schema.gaps)):
                raise BasisfitError(
                    f"the model takes rows that lack {variable.label!r}, and the noise's "
                    f"{family!r} cannot; use curve() of a number there"
                )
            if variable in family.categories and schema.kinds[variable.column] is not Kind.TEXT:
                raise BasisfitError(
                    f"the noise's basis takes {variable.label!r} as a category, but the model "
                    "takes it as a number; treat it the same way in both"
                )
    return freeze(planned, replace(look, notes=[]), intercept=True)
