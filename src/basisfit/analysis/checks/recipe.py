"""A model as its user would write it, in parts that a remedy can change."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from basisfit._errors import BasisfitError
from basisfit.bases.basis import Family
from basisfit.bases.families.linear import Linear
from basisfit.bases.formula import parse
from basisfit.formula.variable import Variable
from basisfit.model.state import State
from basisfit.rows.computed import columns_of

Product = tuple[Family, ...]
_NOISES = ("mixture", "student", "varying", "ar1")


@dataclass(frozen=True)
class Recipe:
    """The targets, terms and noise of a model, and the options that it is to do without.

    Attributes
    ----------
    terms
        None for a model that has no formula, as with a Python function among its bases.
    equation
        The whole model, if it is written with ``=``.
    has_dot
        Whether the plain columns may be written as a dot.
    noise
        The text of each part of the noise, by its keyword.
    options
        Other arguments of `fit` to change.
    """

    targets: tuple[str, ...]
    terms: tuple[Product, ...] | None
    intercept: bool = True
    equation: str = ""
    has_dot: bool = False
    noise: Mapping[str, str] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)

    @staticmethod
    def of(state: State) -> Recipe:
        """That of a fit."""
        schema, targets = state.schema, tuple(t.as_term() for t in state.schema.targets)
        recipe = Recipe(targets, None, state.design.intercept, noise=_noise_of(state))
        try:
            formula = parse(schema.formula, state.design.parameters)
        except BasisfitError:
            return recipe
        if formula.equation:
            return replace(recipe, equation=schema.formula)
        products = formula.basis.products
        named = columns_of(v for product in products for f in product for v in f.variables)
        rest = [Variable(name) for name in schema.input_columns if name not in named]
        terms: list[Product] = []
        for first, *others in products:
            if others or not first.one_column_at_a_time or first.by:
                terms.append((first, *others))
            else:
                terms += [(first.on([variable]),) for variable in first.variables or rest]
        has_dot = (Linear(),) in products and len(targets) == 1 and len(rest) > 2
        return replace(recipe, terms=tuple(terms), has_dot=has_dot)

    @property
    def model(self) -> str:
        """The formula; empty if there is none."""
        if self.terms is None:
            return self.equation
        written = [" * ".join(map(repr, product)) for product in self.terms]
        if self.has_dot and "sigma" not in self.options:
            # The dot is every column that no other term names.
            others = (product for product in self.terms if not is_line(product))
            named = columns_of(v for product in others for f in product for v in f.variables)
            lines = [p for p in self.terms if is_line(p) and not p[0].variables[0].is_computed]
            dotted = {repr(p[0]) for p in lines if p[0].variables[0].column not in named}
            written = ["."] * bool(dotted) + [text for text in written if text not in dotted]
        terms = " + ".join(["0"] * (not self.intercept) + written) or "1"
        return f"{' + '.join(self.targets)} ~ {terms}"

    @property
    def noise_text(self) -> str:
        """The value of ``noise=``."""
        return " + ".join(self.noise.values()) or "constant"

    def changes_from(self, old: Recipe) -> dict[str, Any]:
        """The arguments of `fit` that differ."""
        model = {"model": self.model} if self.model != old.model else {}
        noise = {"noise": self.noise_text} if self.noise != old.noise else {}
        return {**model, **noise, **self.options}

    def with_terms(self, added: Iterable[Product], removed: Iterable[Product] = ()) -> Recipe:
        """New terms take the place of the first that is removed, or else come last."""
        terms, removed = list(self.terms or ()), list(removed)
        place = min((terms.index(product) for product in removed), default=len(terms))
        terms = [*terms[:place], *added, *(p for p in terms[place:] if p not in removed)]
        return replace(self, terms=tuple(dict.fromkeys(terms)))

    def with_options(self, **options: Any) -> Recipe:
        """With these arguments of `fit` changed too."""
        return replace(self, options={**self.options, **options})


def is_line(product: Product) -> bool:
    """Whether a term is one input as it is."""
    return len(product) == len(product[0].variables) == 1 and product[0].keyword == Linear.keyword


def ar1_text(state: State, time: str | None, within: str | None) -> str:
    """The shortest spelling. Bare, ``ar1`` follows the only date or number, or else the rows."""
    times = state.schema.time_columns
    is_implied = times == [time] if time else not times
    if is_implied and not within:
        return "ar1"
    names = [Variable(time).formula] if time else []
    return f"ar1({', '.join(names + ([f'within={Variable(within).formula}'] if within else []))})"


def exhausted(state: State) -> dict[str, bool]:
    """The codes that the fit's noise answers, and whether it does so along every input."""
    schema, groups = state.schema, state.design.optional_columns
    inputs = tuple(v for v in schema.inputs if not set(v.columns) & set(groups))
    return state.noise.remedies(replace(schema, inputs=inputs))


def _noise_of(state: State) -> dict[str, str]:
    about, keywords = state.noise.description(state.noise_sd), state.noise.keyword.split(" + ")
    noise = {keyword: keyword for keyword in keywords if keyword in _NOISES}
    if "ar1" in noise:
        time = about["time"] if about["time"] in state.schema.roles.columns else None
        noise["ar1"] = ar1_text(state, time, about.get("within"))
    if "varying" in noise and not exhausted(state)["uneven-noise"]:
        noise["varying"] = f"varying({about['basis']})"
    return noise
