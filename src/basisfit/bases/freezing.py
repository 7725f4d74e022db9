"""From a specified basis to a frozen design."""

import itertools
from collections.abc import Mapping, Sequence

from basisfit._errors import BasisfitError
from basisfit._limits import require_few_functions
from basisfit.bases.basis import Basis, Family
from basisfit.bases.design import Design
from basisfit.bases.families.categorical import with_shared_references
from basisfit.bases.layout import WeightLayout
from basisfit.bases.product import ProductTerm
from basisfit.bases.term import Term
from basisfit.formula.variable import Variable
from basisfit.io.batch import Kind
from basisfit.rows.survey import Look

# One entry for each term to come: its factors, each with its columns filled in.
Plan = list[tuple[Family, ...]]


def plan(
    basis: Basis, inputs: Sequence[Variable], kinds: Mapping[str, Kind], intercept: bool
) -> Plan:
    """List the terms, giving ``inputs`` to each family that names no column."""
    planned: dict[object, tuple[Family, ...]] = {}
    for product in basis.products:
        choices = [family.bind(inputs, kinds) for family in product]
        count = 1
        for choice in choices:
            count *= len(choice)
            require_few_functions(count + len(planned), "the model")
        for chosen in itertools.product(*choices):
            factors = tuple(f for f in chosen if f.variables) or chosen[:1]
            if factors[0].variables or not intercept:
                planned.setdefault(tuple(sorted(family.identity for family in factors)), factors)
    return list(planned.values())


def freeze(planned: Plan, look: Look, intercept: bool) -> Design:
    """Freeze each term; one whose size is open gets a serviceable default."""
    terms: list[Term] = []
    size = 0
    for factors in planned:
        terms.append(freeze_term(factors, look))
        size += 0 if terms[-1].is_wide else terms[-1].size
        require_few_functions(size, "the model")
    terms = with_shared_references(terms)
    if not intercept:
        _stand_in_for_intercept(terms)
        if not any(term.size for term in terms):
            raise BasisfitError("the model has no term and no intercept; add one or the other")
    return Design(tuple(terms), intercept)


def freeze_term(factors: tuple[Family, ...], look: Look) -> Term:
    """One entry of a plan."""
    if len(factors) == 1:
        return factors[0].freeze(look)
    smooth = sum(factor.is_smooth for factor in factors)
    return ProductTerm(tuple(factor.freeze_as_factor(look, smooth) for factor in factors))


def _stand_in_for_intercept(terms: list[Term]) -> None:
    """With no intercept for a reference level, the simplest term that can gives it a function."""
    for term in sorted(terms, key=lambda term: (bool(term.variables), len(term.factorised()) > 1)):
        if term.needs_prior and WeightLayout(terms, intercept=False).spans_constant:
            continue  # the layout could not tell that a trend's constant repeats a spline's
        if whole := term.with_constant():
            terms[terms.index(term)] = whole
            return
