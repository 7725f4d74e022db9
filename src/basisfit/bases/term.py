"""What a frozen basis can do. Callers ask a term these questions, and never test its type."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from decimal import Context, Decimal
from typing import ClassVar, Self

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._numerics.double_double import DoubleDouble
from basisfit._numerics.local_rows import LocalRows
from basisfit._plain import to_plain
from basisfit._types import EPSILON, Floats, Integers, Mask
from basisfit.bases.options import is_flat, sorted_levels
from basisfit.bases.remainder import ProcessRemainder
from basisfit.formula.variable import Variable
from basisfit.formula.writer import WeightedSum, Writer
from basisfit.io.batch import Batch
from basisfit.rows.rows import Rows
from basisfit.rows.survey import Ranges, Survey, merge_ranges

# Working weights hold 32 digits at best, so 60 lose none however their conversion cancels.
EXTENDED = Context(prec=60)

# Entries (user's function, working function, coefficient); index 0 is the constant function.
Conversion = list[tuple[int, int, Decimal]]

# A function as a product of (factor, power): equal identities are the same function.
Identity = frozenset[tuple[Hashable, int]]

# The levels of each input that is a category.
Categories = Mapping[Variable, tuple[str, ...]]

# Given rows and the targets' shift: AᵀA for A = √w · [1 | Φ | T − shift].
SeriesGram = Callable[[Rows, Floats], Floats]

# From this size a dense solution takes tens of milliseconds, and a banded one is quicker.
WIDE_FROM = 256


@dataclass(frozen=True, eq=False)
class LocalForm:
    """A term as one run of functions for each level, all the runs being the same ``curve``.

    Attributes
    ----------
    columns
        Which of the term's functions each run is, shape (levels, length); −1 is the constant.
    curve, with_constant
        The functions of a run, and whether the constant comes before them.
    penalty
        Independent rows P, with ‖P · (a run's weights)‖² the penalty.
    grouping, levels
        A term whose segments are the levels, and their names. Without one there is a single run.
    reference
        A level whose ``columns`` are those that all levels share, the others being differences.
    lam_by_level
        Whether each run has a λ of its own, named for its level.
    """

    columns: Integers
    curve: Term | None
    with_constant: bool = False
    penalty: LocalRows | None = None
    grouping: PiecewiseTerm | None = None
    levels: tuple[str, ...] = ("",)
    reference: int | None = None
    lam_by_level: bool = False

    @property
    def length(self) -> int:
        """The number of functions in a run."""
        return self.columns.shape[1]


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

    Only `variables`, `size`, `evaluate` and `derivative` have no default.

    Attributes
    ----------
    keyword
        Its name in a formula, from which its label is made.
    sums_to_one
        Whether the functions add up to the constant, which an intercept would then repeat.
    is_column, has_units
        Whether it is one variable as it is, and whether its weights depend on the inputs' units.
    is_random
        Whether its weights are draws from a population, whose variance is σ²/λ.
    by
        For a term from ``by=``: the group that has a curve each, or the number that it multiplies.
    shaped
        The shapes that it is held to, such as ``"increasing"``.
    adaptive, stiffness
        Whether each of its `bends` has a λ of its own, and each of those over the term's λ.
    is_tabular
        Whether it is one of the many shrunk terms of a table's model, which are reported by their
        shares and pictures, and which fall back on their average where a value is missing.
    is_rough
        Whether its weights and its λ need only a few digits, so that a Gram matrix will do.
    is_readable
        Whether one picture can show what it does.
    needs_prior
        Whether its functions mean nothing without its `penalty_blocks`.
    spacing
        For a term of time: the usual distance between its rows.
    is_shown
        False where it adds nothing to the curve but uncertainty, which other terms `share_of`.
    """

    keyword: ClassVar[str]
    sums_to_one = is_column = has_units = is_random = needs_prior = False
    is_tabular = is_rough = False
    spacing = 0.0
    is_shown = is_readable = True
    adaptive = False
    stiffness: Floats | None = None
    shaped: tuple[str, ...] = ()
    by: Variable | None = None

    @property
    @abstractmethod
    def variables(self) -> tuple[Variable, ...]:
        """The inputs."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of functions."""

    @abstractmethod
    def evaluate(self, batch: Batch) -> Floats:
        """The working basis, shape (rows, size). It may be a view: never write to it."""

    @abstractmethod
    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        """The working basis differentiated by one of `variables`."""

    # What it is called, and what it is made of.

    @property
    def arguments(self) -> str:
        """The variables, as in a call."""
        return ", ".join(variable.label for variable in self.variables)

    @property
    def label(self) -> str:
        """A short name, such as ``spline(x)``."""
        return f"{self.keyword}({self.arguments})"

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
    def precedence(self) -> int:
        """Of two terms that overlap, the one with the lower number keeps what they share."""
        return 0

    @property
    def offsets(self) -> tuple[Variable, ...]:
        """Those of its variables that are part of the curve as they are, with no weight."""
        return ()

    def factorised(self) -> tuple[Term, ...]:
        """The terms that this one is the product of; itself, if it is no product."""
        return (self,)

    def with_factors(self, change: Callable[[Term], Term]) -> Term:
        """The term with each of its factors changed."""
        return change(self)

    # The parameters of a model that is not linear in them.

    @property
    def parameters(self) -> tuple[str, ...]:
        """Those of its `names` that the user's formula gave to numbers."""
        return ()

    @property
    def searched(self) -> Mapping[str, float]:
        """The value of each one whose function is the curve's slope in it, and weight a step."""
        return {}

    def held(self) -> Term:
        """With those functions too blurred to count, so that a solver takes no step."""
        return self

    def share_of(self, place: int) -> tuple[Term, Floats] | None:
        """The part of its functions due to the term at this place, and the mean of the rest."""
        return None

    def slopes_of(self, place: int, quantity: Callable[[Term], Floats]) -> Floats | float:
        """How a quantity of the term at this place moves with each of this one's weights."""
        return 0.0

    # Its inputs as axes, for plots, integrals and checks.

    @property
    def categories(self) -> Categories:
        """The levels of each input that is a category."""
        return {}

    @property
    def periods(self) -> Mapping[Variable, float]:
        """The period of each input along which all the functions repeat."""
        return {}

    @property
    def waves(self) -> Floats:
        """The period of each pair of functions, where they are a cosine and a sine in turn."""
        return np.zeros(0)

    @property
    def seasons(self) -> Mapping[float, Integers]:
        """By period: the waves of each season, which is drawn alone and has its phases watched."""
        return {}

    @property
    def domains(self) -> Mapping[Variable, tuple[float, float]]:
        """Where the functions were laid out, for those that cannot follow data outside it."""
        return {}

    @property
    def computed(self) -> tuple[Variable, ...]:
        """Expressions besides its variables whose poles, kinks and peaks are its own."""
        return ()

    def breakpoints(self, variable: Variable, ends: Batch) -> Floats:
        """Values between which no knot, bump or cycle can hide, on the line through two rows.

        Along an input with a period: one repeat of their pattern, both its ends included.
        """
        return np.zeros(0)

    # Other forms of the functions.

    def points(self, batch: Batch) -> Floats:
        """The variables in each row, shape (rows, variables)."""
        return batch.matrix([variable.key for variable in self.variables])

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

    def integral(self, variable: Variable, start: Batch, end: Batch) -> tuple[Floats, Mask]:
        """The working basis integrated in closed form, and the rows for which that holds.

        The other rows are left to quadrature: those, for one, so short that a difference cancels.
        """
        return np.zeros((start.length, self.size)), np.zeros(start.length, dtype=bool)

    def written(self, out: Writer) -> WeightedSum:
        """For an export: write what does not depend on the weights, and return the rest."""
        raise BasisfitError(
            f"{self.label} is a Python function, which an export cannot hold; "
            "add its values to the data as a column and fit that instead"
        )

    # Quick ways to a summary.

    @property
    def piecewise(self) -> PiecewiseTerm | None:
        """The term as local polynomials, if it is that: its cost is then that of one piece."""
        return None

    @property
    def series_gram(self) -> SeriesGram | None:
        """A way to the Gram matrix in O(size) for a row, for when this is the only term."""
        return None

    # As the band of a bordered summary.

    @property
    def local_form(self) -> LocalForm | None:
        """The term as runs of functions, of which a row meets few; None if it is not that."""
        return None

    @property
    def is_wide(self) -> bool:
        """Whether it is large enough to gain by its `local_form`."""
        return self.size >= WIDE_FROM and self.local_form is not None

    @property
    def bandwidth(self) -> int:
        """How many neighbouring functions a row can meet."""
        return self.size

    def local_rows(self, batch: Batch, variable: Variable | None = None) -> LocalRows:
        """`evaluate`, or `derivative` by a variable, in windows of `bandwidth`."""
        values = self.evaluate(batch) if variable is None else self.derivative(batch, variable)
        return LocalRows(np.zeros(batch.length, dtype=np.intp), values)

    def local_penalties(self) -> list[LocalRows]:
        """Each of `penalty_blocks`, as independent rows."""
        penalties = []
        for block in self.penalty_blocks():
            _, values, axes = np.linalg.svd(block.root, full_matrices=False)
            rows = (values[:, None] * axes)[: np.linalg.matrix_rank(block.root)]
            penalties.append(LocalRows(np.zeros(len(rows), dtype=np.intp), rows))
        return penalties

    # Its prior and its size.

    def unseen(self, batch: Batch) -> Floats:
        """For a random term: at rows of a level that it lacks, what that level's function is."""
        return np.zeros(batch.length)

    @property
    def remainders(self) -> Mapping[str, ProcessRemainder]:
        """By the margin of a block: what the functions leave out of its prior."""
        return {}

    def require_support(self, survey: Survey) -> None:
        """Refuse rows, all of which the survey has seen, from which it cannot be estimated."""
        return None

    def shape_rows(self) -> list[tuple[str, Floats, bool]]:
        """For each shape in `shaped`: its name, and rows R with R · weights ≥ 0.

        The last item says that R gives the term's values, to which the intercept is added.
        """
        return []

    def penalty_blocks(self) -> list[PenaltyBlock]:
        """The penalties that smoothing applies; none for a term that it leaves alone."""
        return []

    @property
    def is_penalised(self) -> bool:
        """Whether it has `penalty_blocks`. A large term answers without building them."""
        return bool(self.penalty_blocks())

    def bends(self) -> LocalRows:
        """For a curve that may be `adaptive`: the rows of its penalty, before any stiffness."""
        raise NotImplementedError

    def with_stiffness(self, stiffness: Floats | None) -> Term:
        """The same functions, with the λ of each of its `bends` multiplied by these."""
        return self

    def metric(self) -> Floats:
        """In a product, how another factor's roughness is added up over these functions."""
        return np.eye(self.size + (not self.sums_to_one))

    @property
    def free_lines(self) -> tuple[Variable, ...]:
        """The inputs in which it holds a straight line that no penalty charges."""
        return ()

    @property
    def size_option(self) -> str:
        """The option to raise for more detail, with its present value, as in ``size=8``."""
        return ""

    def nested(self) -> list[Term]:
        """The terms of its kind that it contains, from the smallest up to itself."""
        return [self]

    # Rounding.

    def magnitudes(self, ranges: Ranges) -> Floats:
        """How large each of the user's functions gets, where they are not the working ones."""
        return np.ones(self.size)

    def remark(self, weights: Floats, constant: float | None) -> str:
        """What a report must add, given its working weights and, if it is alone, the constant."""
        return ""

    def rounding(self, ranges: Ranges) -> Floats:
        """How far rounding alone can move each function's value."""
        return np.full(self.size, 8 * EPSILON)

    def is_flat(self, ranges: Ranges) -> bool:
        """Whether all its variables are constant to rounding, and so all its functions too."""
        return all(v.key in ranges and is_flat(*ranges[v.key]) for v in self.variables)

    # Following further rows.

    @property
    def working_ranges(self) -> Ranges:
        """By key: the inputs that, mapped from these ranges to [−1, 1], are its first functions."""
        return {}

    @property
    def reach(self) -> Ranges:
        """How far each of those inputs may go before the working basis is ill conditioned."""
        return {}

    def with_ranges(self, ranges: Ranges) -> Term:
        """The same functions, worked on these ranges where one is given."""
        return self

    def with_categories(self, categories: Categories) -> Term:
        """The term on these levels, where some are given."""
        return self

    def covering(self, ranges: Ranges, levels: Mapping[str, Collection[str]]) -> Term:
        """This term, with its working ranges and its levels widened to take in these, by key."""
        own = self.working_ranges
        wider = merge_ranges(own, {key: ranges[key] for key in own})
        longer = {
            variable: sorted_levels({*known, *levels[variable.key]})
            for variable, known in self.categories.items()
            if set(levels.get(variable.key, ())).difference(known)
        }
        unchanged = wider == own and not longer
        return self if unchanged else self.with_ranges(wider).with_categories(longer)

    def united(self, other: Term) -> Term | None:
        """A term that can stand for both, or None if they differ in more than ranges and levels."""
        alike = other.with_ranges(self.working_ranges).with_categories(self.categories)
        if type(other) is not type(self) or alike.definition != self.definition:
            return None
        levels = {variable.key: known for variable, known in other.categories.items()}
        return self.covering(other.working_ranges, levels)

    def express(self, other: Self) -> Floats:
        """E with ``other.evaluate = [1, self.evaluate] @ E`` on the rows this term has seen.

        ``other`` is what `covering` or `united` returned, or a smaller term of the same kind.
        """
        return np.eye(self.size + 1)[:, 1:]

    def as_factor(self, survey: Survey) -> Term:
        """The form that this term takes inside a product."""
        return self

    def with_constant(self) -> Term | None:
        """The form in which it stands in for a missing intercept, if it has one."""
        return None


class OneInputTerm(Term):
    """A term of a single variable."""

    variable: Variable

    @property
    def variables(self) -> tuple[Variable, ...]:
        return (self.variable,)

    def values(self, batch: Batch) -> Floats:
        """The variable in each row."""
        return np.asarray(batch[self.variable.key])


class PiecewiseTerm(Term):
    """A term that is a few polynomials on each segment of its inputs, and zero elsewhere.

    In segment s, with local coordinate u, function ``columns[s, k]`` is Σₚ ``pieces[s, p, k]`` uᵖ.
    """

    @property
    def piecewise(self) -> PiecewiseTerm:
        return self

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

    def entries(self, batch: Batch) -> tuple[Integers, Floats]:
        """The functions that may be non-zero in each row, and their values there."""
        segments, u = self.locate(batch)
        return self.columns.take(segments, axis=0), horner(self.pieces, segments, u)


def horner(pieces: Floats, segments: Integers, u: Floats) -> Floats:
    """Σₚ ``pieces[segments, p]`` uᵖ, for each row."""
    values = pieces[:, -1].take(segments, axis=0)
    for power in range(pieces.shape[1] - 2, -1, -1):
        values *= u[:, None]
        values += pieces[:, power].take(segments, axis=0)
    return values


class JointTerm(Term):
    """A term of one or more variables taken together."""

    inputs: tuple[Variable, ...]

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.inputs
