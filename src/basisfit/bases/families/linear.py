"""The constant, and a column as it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.bases.basis import Family
from basisfit.bases.families.categorical import Categorical
from basisfit.bases.families.polynomial import PolynomialTerm
from basisfit.bases.term import Identity, OneInputTerm, Term
from basisfit.formula.variable import Variable
from basisfit.formula.writer import WeightedSum, Writer
from basisfit.io.batch import Batch, Kind
from basisfit.rows.survey import Look, Ranges, Survey


class Constant(Family):
    """The function φ(x) = 1 as an ordinary term, which a penalty treats like any other.

    It has an effect with ``intercept=False`` only: otherwise the intercept stands for it.

    Examples
    --------
    >>> import basisfit as bf
    >>> basis = bf.Constant() + bf.Linear()
    >>> bf.fit(basis, [-1, 1], [2, 4], intercept=False, penalty=bf.Ridge(2)).coef
    array([1.5, 0.5])
    """

    keyword = "constant"
    takes_all_columns = False
    follows_rows = True

    def __init__(self) -> None:
        super().__init__()

    def __repr__(self) -> str:
        return "1"

    def bind(self, inputs: Sequence[Variable], kinds: Mapping[str, Kind]) -> list[Family]:
        return [self]

    def freeze(self, look: Look) -> Term:
        return ConstantTerm()


class Linear(Family):
    """Each column as it is, φ(x) = x. A text column becomes `Categorical`.

    Parameters
    ----------
    *columns : str
        With none, every input.

    Examples
    --------
    >>> import basisfit as bf
    >>> bf.fit(bf.Linear(), [0, 1, 2], [1, 3, 5]).coef
    array([1., 2.])
    """

    keyword = "linear"
    one_column_at_a_time = True
    takes_text = True
    takes_the_rest = True
    is_specified = follows_rows = True

    def __repr__(self) -> str:
        if len(self.variables) > 1:
            return f"({' + '.join(variable.as_term() for variable in self.variables)})"
        return self.variables[0].as_term() if self.variables else "."

    def bind(self, inputs: Sequence[Variable], kinds: Mapping[str, Kind]) -> list[Family]:
        return [
            Categorical(*one.variables) if one.variables[0].kind(kinds) is Kind.TEXT else one
            for one in super().bind(inputs, kinds)
        ]

    def freeze(self, look: Look) -> Term:
        return LinearTerm(self.variables[0])


@storable("constant")
@dataclass(frozen=True)
class ConstantTerm(Term):
    """The function 1."""

    sums_to_one = True
    variables = ()
    size = 1
    label = "1"
    names = ("1",)

    def evaluate(self, batch: Batch) -> Floats:
        return np.ones((batch.length, 1))

    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        return np.zeros((batch.length, 1))

    def written(self, out: Writer) -> WeightedSum:
        return lambda w: w(0)

    def with_constant(self) -> Term:
        return self


@storable("linear")
@dataclass(frozen=True)
class LinearTerm(OneInputTerm):
    """One variable."""

    variable: Variable
    size = 1
    is_column = has_units = True

    @property
    def label(self) -> str:
        return self.variable.as_term(str)

    @property
    def names(self) -> tuple[str, ...]:
        return (self.label,)

    @property
    def identities(self) -> list[Identity]:
        return [frozenset({(self.variable, 1)})]

    def evaluate(self, batch: Batch) -> Floats:
        return self.values(batch)[:, None]

    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        return np.ones((batch.length, 1))

    def written(self, out: Writer) -> WeightedSum:
        return out.affine(self.variables, np.zeros(1), np.eye(1))

    def rounding(self, ranges: Ranges) -> Floats:
        return np.zeros(1)  # only relative to its size, which the summary knows

    def as_factor(self, survey: Survey) -> Term:
        # A product cannot be shifted afterwards, so the offset is taken out first.
        return PolynomialTerm((self.variable,), 1, (survey.ranges[self.variable.key],))
