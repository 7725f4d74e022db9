"""A basis as the user specifies it, before any rows are seen."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

from basisfit._errors import BasisfitError
from basisfit._limits import require_few_functions
from basisfit.bases.searched import option_at, searched_in
from basisfit.bases.term import Term
from basisfit.formula.expression import Expression
from basisfit.formula.parameter import parameters_in
from basisfit.formula.variable import Variable
from basisfit.io.batch import Kind
from basisfit.rows.survey import Look


class Basis:
    """A set of basis functions. Bases add with ``+`` and form tensor products with ``*``.

    ``a * b`` spans every product of a function of ``a`` with one of ``b``, and each of them alone.

    Examples
    --------
    >>> import basisfit as bf
    >>> bf.Linear("c") + bf.Spline("a", size=5) * bf.Spline("b", size=6)
    c + spline(a, size=5) * spline(b, size=6)
    """

    def __init__(self, products: Sequence[tuple[Family, ...]]) -> None:
        self._products = tuple(products)

    @property
    def products(self) -> tuple[tuple[Family, ...], ...]:
        """The basis multiplied out, as a sum of products."""
        return self._products

    def __add__(self, other: Basis) -> Basis:
        if not isinstance(other, Basis):
            return NotImplemented
        return Basis(self.products + other.products)

    def __mul__(self, other: Basis) -> Basis:
        if not isinstance(other, Basis):
            return NotImplemented
        require_few_functions(len(self.products) * len(other.products), "the product")
        return Basis([left + right for left in self.products for right in other.products])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Basis) and other.identity == self.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    @property
    def identity(self) -> str:
        """Text that is equal for equal specifications."""
        return " + ".join(" * ".join(f.identity for f in product) for product in self.products)

    def __repr__(self) -> str:
        return " + ".join(" * ".join(map(repr, product)) for product in self.products)


class Family(Basis, ABC):
    """One kind of function, on some columns or (given none) on all of them.

    Attributes
    ----------
    keyword
        Its name in a formula.
    one_column_at_a_time
        Whether several columns mean a term for each, rather than one joint term.
    takes_text, is_smooth, is_random
        Whether it accepts a text column, whether smoothing applies to it, and as for `Term`.
    takes_gaps
        Whether a row is of use to it without some of its variables.
    finds_terms
        Whether it only stands for the terms that a search of the rows will put in its place.
    takes_the_rest
        Whether in a formula, given no column, it takes only those that no other term names.
    without
        The columns that it passes over in doing so.
    forecasts
        Whether its input is a time, past whose last row it is made to predict.
    follows_rows
        Whether a term frozen on one row can take any later one, as an online learner needs.
    tolerance
        For one that `chooses_degree`: the largest error allowed, if it is not to choose by BIC.
    option_words
        The option that each quoted word sets, where a formula gives it among the columns.
    by
        The column of ``by=``, which is also the last of ``variables``.
    adaptive
        Whether λ is to vary along its input; None leaves that to the rows.
    defaults
        The options that need not be shown while they have these values.
    """

    keyword: ClassVar[str]
    one_column_at_a_time: ClassVar[bool] = False
    takes_text: ClassVar[bool] = False
    is_smooth: ClassVar[bool] = False
    is_random: ClassVar[bool] = False
    takes_the_rest: ClassVar[bool] = False
    takes_gaps = finds_terms = False
    without: tuple[str, ...] = ()
    tolerance: float | None = None
    forecasts: ClassVar[bool] = False
    follows_rows: ClassVar[bool] = False
    option_words: ClassVar[Mapping[str, str]] = {}
    defaults: ClassVar[Mapping[str, object]] = {}
    shape: str | tuple[str, ...] | None = None  # that its terms are held to
    by: Family | None = None
    adaptive: bool | None = None

    def __init__(self, *columns: object) -> None:
        for column in columns:
            if not isinstance(column, str | Variable):
                raise BasisfitError(
                    f"{self.keyword}: {column!r} is not a column's name; give options by name, "
                    "as in size=10 (the columns of an array are called x0, x1, ...)"
                )
        self.variables = tuple(c if isinstance(c, Variable) else Variable(str(c)) for c in columns)

    @property
    def products(self) -> tuple[tuple[Family, ...], ...]:
        return ((self,),)

    @property
    def identity(self) -> str:
        return repr(self)

    @property
    def takes_all_columns(self) -> bool:
        """Whether the columns are left for the data to supply."""
        return not self.variables

    @property
    def categories(self) -> tuple[Variable, ...]:
        """The variables whose values are names, even if they are written as numbers."""
        return ()

    @property
    def groups(self) -> tuple[Variable, ...]:
        """The categories whose levels are draws from a population."""
        return self.categories if self.is_random else ()

    @property
    def offsets(self) -> tuple[Variable, ...]:
        """The variables that are part of the curve as they are, with no weight."""
        return ()

    def __repr__(self) -> str:
        options = [
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if name != "variables" and not name.startswith("_")
            if value is not None and value != self.defaults.get(name)
        ]
        return f"{self.keyword}({', '.join([v.formula for v in self.variables] + options)})"

    def with_options(self, **options: object) -> Self:
        """A copy with some attributes changed, unchecked."""
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **options)
        return changed

    def on(self, variables: Sequence[Variable]) -> Self:
        """The same options on these variables."""
        variables = tuple(variables)
        return self if variables is self.variables else self.with_options(variables=variables)

    @property
    def alone(self) -> Self:
        """The same options without ``by``."""
        return self.with_options(by=None, variables=self.variables[:-1]) if self.by else self

    @property
    def shapes(self) -> list[Expression]:
        """Expressions that hold its parameters as its functions do, to guess at their values."""
        return [variable.expression for variable in self.variables]

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the numbers in its variables and options that are to be estimated."""
        options = (option.expression for option in searched_in(tuple(vars(self).values())))
        trees = [*(variable.expression for variable in self.variables), *options]
        return tuple(dict.fromkeys(name for tree in trees for name in parameters_in(tree)))

    def at(self, values: Mapping[str, Expression | float]) -> Self:
        """With its parameters at these values."""
        return self.with_options(**{k: option_at(v, values) for k, v in vars(self).items()})

    def bind(self, inputs: Sequence[Variable], kinds: Mapping[str, Kind]) -> list[Family]:
        """One family for each term to come, with its columns filled in from ``inputs``."""
        variables = self.variables or tuple(inputs)
        if not variables:
            raise BasisfitError(f"{self.keyword}: the data has no column besides the target")
        for variable in variables:
            text = [name for name in variable.columns if kinds[name] is Kind.TEXT]
            if text and (variable.is_computed or not self.takes_text):
                raise BasisfitError(
                    f"{self.on([variable])!r} needs numbers or dates, but column "
                    f"{text[0]!r} holds text; use it as a category, or correct it"
                )
        if self.one_column_at_a_time:
            return [self.on([variable]) for variable in variables]
        if len(set(variables)) < len(variables):
            raise BasisfitError(f"{self!r} names a column twice; give each once")
        return [self.on(variables)]

    @property
    def is_scattered(self) -> bool:
        """Whether it is built on a few sampled rows, so that another sample would change it."""
        return False

    @property
    def is_specified(self) -> bool:
        """Whether it freezes the same way on any rows."""
        return False

    @property
    def how_to_specify(self) -> str:
        """The options that would make it so, for a message."""
        return ""

    @property
    def chooses_degree(self) -> bool:
        """Whether the fit is to choose among the term's `Term.nested` ones."""
        return False

    @abstractmethod
    def freeze(self, look: Look) -> Term:
        """Fix every range, knot, centre and level, taking what is open from the rows."""

    def freeze_as_factor(self, look: Look, factors: int) -> Term:
        """Freeze as one of a product's smooth ``factors``, whose sizes multiply."""
        return self.freeze(look).as_factor(look.survey)

    def with_default_size(self, size: int) -> Family:
        """With this size, if its own is left open."""
        return self

    def ladders(self, look: Look) -> list[list[Family]]:
        """Where the size is left open: the sizes worth trying, ascending, for each layout."""
        return []

    @property
    def follows_detail(self) -> bool:
        """Whether it is one curve with `Term.bends`, which the next four methods can reshape."""
        return False

    def finer(self, look: Look, most: int) -> list[Family]:
        """Larger sizes than this rung's, of up to ``most`` functions, or one for each value."""
        return []

    def cornered(self) -> list[Family]:
        """The same knots with a curve that can turn sharp corners, if the options allow that."""
        return []

    def cycling(self, look: Look, period: float, most: int) -> list[Family]:
        """Rising sizes, up to ``most``, whose penalty lets a cycle of this period pass."""
        return []

    def with_straight_tails(self, look: Look) -> list[Family]:
        """With no knots among a few far-flung values at either end, if there are any such."""
        return []

    def refined(self, look: Look, ratio: float) -> Family:
        """A rung of `ladders`, chosen on a sample, adjusted for ``ratio`` times as many rows."""
        return self


def families_of(basis: Basis) -> list[Family]:
    """Every factor of every product, in order."""
    return [family for product in basis.products for family in product]
