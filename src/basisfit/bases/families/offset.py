"""A known part of the curve, which has no weight to estimate."""

from dataclasses import dataclass

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.bases.basis import Family
from basisfit.bases.term import OneInputTerm, Term
from basisfit.formula.variable import Variable
from basisfit.formula.writer import WeightedSum, Writer
from basisfit.io.batch import Batch
from basisfit.rows.survey import Look


class Offset(Family):
    """``offset(2*x)``: taken off the targets as the rows are read, and added to each prediction."""

    keyword = "offset"
    is_specified = follows_rows = True

    def __init__(self, *columns: str | Variable) -> None:
        if len(columns) != 1 or not isinstance(columns[0], str | Variable):
            raise BasisfitError(
                "offset takes one expression of columns, as in offset(2*x); take a constant off "
                "the target instead, as in 'y - 5 ~ 0 + x'"
            )
        super().__init__(*columns)

    @property
    def offsets(self) -> tuple[Variable, ...]:
        return self.variables

    def freeze(self, look: Look) -> Term:
        return OffsetTerm(self.variables[0])

    def freeze_as_factor(self, look: Look, factors: int) -> Term:
        raise BasisfitError(
            f"{self!r} has no weight, so it cannot be crossed with *; add it with +"
        )


@storable("offset")
@dataclass(frozen=True)
class OffsetTerm(OneInputTerm):
    """No function at all, and one variable that counts as it is."""

    variable: Variable
    keyword = "offset"
    size = 0

    @property
    def offsets(self) -> tuple[Variable, ...]:
        return (self.variable,)

    def evaluate(self, batch: Batch) -> Floats:
        return np.empty((batch.length, 0))

    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        return self.evaluate(batch)

    def written(self, out: Writer) -> WeightedSum:
        return lambda w: out.number(0)
