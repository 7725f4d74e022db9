"""The families that a formula can name, and the step from its tree to them."""

import inspect
from dataclasses import dataclass
from typing import Any

from basisfit._errors import BasisfitError, listing
from basisfit.bases.basis import Basis, Family
from basisfit.bases.categorical import Categorical
from basisfit.bases.fourier import Fourier
from basisfit.bases.gaussian import Gaussian
from basisfit.bases.linear import Constant, Linear
from basisfit.bases.mds import MDS
from basisfit.bases.offset import Offset
from basisfit.bases.pca import PCA
from basisfit.bases.polynomial import Polynomial
from basisfit.bases.random import Random
from basisfit.bases.sigmoid import Sigmoid, Tanh
from basisfit.bases.spline import Spline
from basisfit.formula.dialects import OPTION_SPELLINGS
from basisfit.formula.expression import Expression, Name
from basisfit.formula.syntax import ModelTree, TermCall, parse_model
from basisfit.formula.variable import Variable

FAMILIES: dict[str, type[Family]] = {
    family.keyword: family
    for family in (
        Polynomial,
        Spline,
        Gaussian,
        Sigmoid,
        Tanh,
        Fourier,
        PCA,
        MDS,
        Categorical,
        Random,
        Offset,
    )
}
_CONSTANTS = {"None": None, "True": True, "False": False, "TRUE": True, "FALSE": False}


@dataclass(frozen=True)
class Formula:
    """What a formula says: the targets (none if it has no ``~``), the terms, the intercept."""

    targets: tuple[Variable, ...]
    basis: Basis
    intercept: bool


def parse(text: str) -> Formula:
    """Parse a formula, or raise an error that says where it goes wrong."""
    return from_tree(parse_model(text, FAMILIES))


def from_tree(tree: ModelTree) -> Formula:
    """Make the family that each factor names."""
    basis = Basis([tuple(map(_family, product)) for product in tree.products])
    return Formula(tuple(map(Variable, tree.targets)), basis, tree.intercept)


def _family(call: TermCall) -> Family:
    family = FAMILIES.get(call.keyword) or (Constant if call.keyword == "1" else Linear)
    arguments = list(map(_argument, call.arguments))
    options: dict[str, Any] = {}
    for word, option in family.option_words.items():
        if word in arguments:
            options[option] = arguments.pop(arguments.index(word))
    for name, value in call.options:
        parameters = inspect.signature(family).parameters.values()
        known = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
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
    number = float(value.evaluate({}))
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _option(value: Any) -> Any:
    """A bare word is taken as if it were quoted, unless it is one of Python's constants."""
    if isinstance(value, list):
        return [_option(item) for item in value]
    return _CONSTANTS.get(value.name, value.name) if isinstance(value, Name) else _argument(value)
