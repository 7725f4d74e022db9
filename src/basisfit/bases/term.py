"""What a frozen basis can do. A new family overrides `evaluate`, `derivative` and little else."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from decimal import Context, Decimal

import numpy as np

from basisfit._numerics.double_double import DoubleDouble
from basisfit._plain import to_plain
from basisfit._types import EPSILON, Floats, Integers
from basisfit.bases.options import is_flat
from basisfit.formula.variable import Variable
from basisfit.io.batch import Batch
from basisfit.rows.survey import Ranges, Survey

# Working weights hold 32 digits at best, so 60 lose none however their conversion cancels.
EXTENDED = Context(prec=60)

# Entries (user's function, working function, coefficient); index 0 is the constant function.
Conversion = list[tuple[int, int, Decimal]]

# A function as a product of (factor, power): equal identities are the same function.
Identity = frozenset[tuple[Hashable, int]]


@dataclass(frozen=True)
class PenaltyBlock:
    """The penalty ‖root · w‖² on a term's working weights. It has a λ of its own."""

    root: Floats
    margin: str = ""


class Term(ABC):
    """A fixed set of functions of some variables.

    A term has two faces that span the same functions, given a constant: the *working* basis,
    which is well conditioned, and the *user's* basis, whose weights are reported. They are the
    same unless `conversion` says otherwise.

    Attributes
    ----------
    sums_to_one
        Whether the functions add up to the constant, which an intercept would then repeat.
    """

    sums_to_one = False

    @property
    @abstractmethod
    def variables(self) -> tuple[Variable, ...]:
        """The inputs."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of functions."""

    @property
    @abstractmethod
    def label(self) -> str:
        """A short name, such as ``spline(x)``."""

    @abstractmethod
    def evaluate(self, batch: Batch) -> Floats:
        """The working basis, shape (rows, size). It may be a view: never write to it."""

    @abstractmethod
    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        """The working basis differentiated by one of `variables`."""

    @property
    def names(self) -> tuple[str, ...]:
        """A name for each of the user's functions."""
        return tuple(f"{self.label}[{index}]" for index in range(self.size))

    @property
    def identities(self) -> list[Identity]:
        """What each function is, so that a product does not repeat another term."""
        definition = repr(self.definition)
        return [frozenset({((definition, index), 1)}) for index in range(self.size)]

    @property
    def definition(self) -> object:
        """A value that is equal for equal terms."""
        return to_plain(self)

    @property
    def domains(self) -> dict[Variable, tuple[float, float]]:
        """Where the functions were laid out, for those that cannot follow data beyond it."""
        return {}

    def evaluate_user(self, batch: Batch) -> Floats:
        """The user's basis."""
        return self.evaluate(batch)

    def evaluate_extended(self, batch: Batch) -> DoubleDouble:
        """The working basis without rounding, where the family can do that."""
        return DoubleDouble.of(self.evaluate(batch))

    def combine(self, batch: Batch, weights: Floats, shift: Floats) -> Floats:
        """``(evaluate(batch) − shift) @ weights``, by the family's quickest route."""
        return (self.evaluate(batch) - shift) @ weights

    def conversion(self) -> Conversion | None:
        """Each working function as a sum of the user's; None where they are the same."""
        return None

    def penalty_blocks(self) -> list[PenaltyBlock]:
        """The penalties that smoothing applies; none for a term that it leaves alone."""
        return []

    def metric(self) -> Floats:
        """In a product, how another factor's roughness is added up over these functions."""
        return np.eye(self.size + (not self.sums_to_one))

    def rounding(self, ranges: Ranges) -> Floats:
        """How far rounding alone can move each function's value."""
        return np.full(self.size, 8 * EPSILON)

    def is_flat(self, ranges: Ranges) -> bool:
        """Whether all its variables are constant to rounding, and so all its functions too."""
        return all(v.key in ranges and is_flat(*ranges[v.key]) for v in self.variables)

    def covering(self, survey: Survey) -> Term:
        """This term, widened for further rows where that keeps all it can express."""
        return self

    def united(self, other: Term) -> Term | None:
        """A term that can stand for both, or None if they are different bases."""
        same = type(other) is type(self) and other.definition == self.definition
        return self if same else None

    def express(self, other: Term) -> Floats:
        """E with ``other.evaluate = [1, self.evaluate] @ E`` on the rows this term has seen.

        ``other`` is what `covering` or `united` returned, or a smaller term of the same kind.
        """
        return np.eye(self.size + 1)[:, 1:]

    def as_factor(self, survey: Survey) -> Term:
        """The form that this term takes inside a product."""
        return self


class OneInputTerm(Term):
    """A term of a single variable."""

    variable: Variable

    @property
    def variables(self) -> tuple[Variable, ...]:
        return (self.variable,)

    def values(self, batch: Batch) -> Floats:
        """The variable in each row."""
        return np.asarray(batch[self.variable.key])


class PiecewiseTerm(OneInputTerm):
    """A term that is a few polynomials on each segment of its variable, and zero elsewhere.

    In segment s, with local coordinate u, function ``columns[s, k]`` is Σₚ ``pieces[s, p, k]`` uᵖ.
    """

    @property
    @abstractmethod
    def columns(self) -> Integers:
        """The functions that are non-zero in each segment."""

    @property
    @abstractmethod
    def pieces(self) -> Floats:
        """Their coefficients, shape (segments, powers, functions)."""

    @abstractmethod
    def locate(self, batch: Batch) -> tuple[Integers, Floats]:
        """Each row's segment and local coordinate."""


class JointTerm(Term):
    """A term of one or more variables taken together."""

    inputs: tuple[Variable, ...]

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.inputs

    @property
    def arguments(self) -> str:
        """The variables, as in a call."""
        return ", ".join(variable.label for variable in self.inputs)

    def points(self, batch: Batch) -> Floats:
        """The variables in each row, shape (rows, variables)."""
        return batch.matrix([variable.key for variable in self.inputs])
