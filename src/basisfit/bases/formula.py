"""The families that a formula can name, and the step from its tree to them."""

import inspect
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from typing import Any

from basisfit._errors import BasisfitError, listing
from basisfit.bases.basis import Basis, Family, families_of
from basisfit.bases.families.auto import Auto
from basisfit.bases.families.categorical import Categorical
from basisfit.bases.families.curve import Curve, Pair
from basisfit.bases.families.fourier import Fourier
from basisfit.bases.families.gaussian import Gaussian
from basisfit.bases.families.linear import Constant, Linear
from basisfit.bases.families.mds import MDS
from basisfit.bases.families.offset import Offset
from basisfit.bases.families.pca import PCA
from basisfit.bases.families.polynomial import Polynomial
from basisfit.bases.families.random import Random
from basisfit.bases.families.season import Season
from basisfit.bases.families.sigmoid import Sigmoid, Tanh
from basisfit.bases.families.spline import Spline
from basisfit.bases.families.trend import Trend
from basisfit.bases.searched import Searched
from basisfit.formula.dialects import OPTION_SPELLINGS
from basisfit.formula.equating import WrittenEquation, parse_equation
from basisfit.formula.expression import Expression, Name
from basisfit.formula.parameter import as_parameters, parameters_in
from basisfit.formula.syntax import ModelTree, TermCall, parse_model
from basisfit.formula.variable import Variable
from basisfit.rows.computed import columns_of

FAMILIES: dict[str, type[Family]] = {
    family.keyword: family
    for family in (
        Polynomial,
        Spline,
        Gaussian,
        Sigmoid,
        Tanh,
        Fourier,
        Trend,
        Season,
        PCA,
        MDS,
        Categorical,
        Random,
        Offset,
        Curve,
        Pair,
        Auto,
    )
}
_CONSTANTS = {"None": None, "True": True, "False": False, "TRUE": True, "FALSE": False}


@dataclass(frozen=True)
class Formula:
    """What a formula says: the targets (none if it has no ``~``), the terms, the intercept.

    An ``equation`` has no terms until the data shows which of its names are columns. ``started``
    and ``bounded`` are the names that the caller gave values for. ``matched`` is where a fit
    leaves what it made of its table's columns, as a loop over many small samples repeats them.
    """

    targets: tuple[Variable, ...]
    basis: Basis
    intercept: bool
    equation: WrittenEquation | None = None
    started: tuple[str, ...] = ()
    bounded: tuple[str, ...] = ()
    matched: dict[Hashable, Any] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @cached_property
    def families(self) -> list[Family]:
        """Every factor of every term."""
        return families_of(self.basis)

    @cached_property
    def input_columns(self) -> tuple[str, ...]:
        """The columns that its terms name."""
        return columns_of(v for family in self.families for v in family.variables)

    @cached_property
    def numeric_columns(self) -> tuple[str, ...]:
        """Those that some term uses other than as a category."""
        return columns_of(v for f in self.families for v in f.variables if v not in f.categories)

    @cached_property
    def category_columns(self) -> set[str]:
        """Those that are used as categories, and in no other way."""
        named = {v.column for family in self.families for v in family.categories}
        return named.difference(self.numeric_columns)

    @cached_property
    def takes_all_columns(self) -> bool:
        """Whether some term leaves its columns for the data to supply."""
        return any(family.takes_all_columns for family in self.families)

    def may_use(self, name: str) -> bool:
        """Whether a column of this name could be read."""
        return self.takes_all_columns or name in self.input_columns + columns_of(self.targets)


def parse(text: str, parameters: Collection[str] = ()) -> Formula:
    """Parse a formula in which these names are parameters, or say where it goes wrong."""
    return _parsed(text, tuple(parameters), tuple(FAMILIES))


@lru_cache(maxsize=16)  # a loop over many small samples repeats its formula
def _parsed(text: str, parameters: tuple[str, ...], keywords: tuple[str, ...]) -> Formula:
    if equation := parse_equation(text, keywords):
        return Formula((Variable(equation.left),), Basis([]), False, equation)
    return from_tree(_with_parameters(parse_model(text, keywords), parameters))


def _with_parameters(tree: ModelTree, names: Collection[str]) -> ModelTree:
    """A name that is a whole variable stays a column: a bound on it is on its weight."""
    whole = [value for product in tree.products for call in product for value in call.arguments]
    parameters = as_parameters({name: 1 for name in names if Name(name) not in whole})

    def marked(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(marked, value))
        return value.substitute(parameters) if isinstance(value, Expression) else value

    products = [
        tuple(TermCall(c.keyword, marked(c.arguments), marked(c.options)) for c in product)
        for product in tree.products
    ]
    return replace(tree, products=products)


def from_tree(tree: ModelTree) -> Formula:
    """Make the family that each factor names."""
    basis = Basis([tuple(map(_family, product)) for product in tree.products])
    return Formula(tuple(map(Variable, tree.targets)), basis, tree.intercept)


@cache
def _options_of(family: Callable[..., Family]) -> tuple[str, ...]:
    parameters = inspect.signature(family).parameters.values()
    return tuple(p.name for p in parameters if p.kind is p.KEYWORD_ONLY)


def _family(call: TermCall) -> Family:
    family = FAMILIES.get(call.keyword) or (Constant if call.keyword == "1" else Linear)
    arguments = list(map(_argument, call.arguments))
    options: dict[str, Any] = {}
    for word, option in family.option_words.items():
        if word in arguments:
            options[option] = arguments.pop(arguments.index(word))
    for name, value in call.options:
        known = _options_of(family)
        if name not in known or name in options:
            advice = f"{OPTION_SPELLINGS[name]}; " if name in OPTION_SPELLINGS else ""
            raise BasisfitError(
                f"{family.keyword} cannot take {name}= here; {advice}"
                f"its options, each once, are: {listing(known) or 'none'}"
            )
        options[name] = _option(value)
    return family(*arguments, **options)


def _argument(value: Any) -> Any:
    """An expression of columns is a variable, and a constant one is its value."""
    if not isinstance(value, Expression):
        return value
    if value.names:
        return Variable(value)
    if parameters_in(value):
        return Searched.of(value)
    number = float(value.evaluate({}))
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _option(value: Any) -> Any:
    """A bare word is taken as if it were quoted, unless it is one of Python's constants."""
    if isinstance(value, TermCall):
        return _family(value)
    if isinstance(value, list):
        return [_option(item) for item in value]
    return _CONSTANTS.get(value.name, value.name) if isinstance(value, Name) else _argument(value)
