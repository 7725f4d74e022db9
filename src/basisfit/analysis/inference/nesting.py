"""Whether one model is a special case of another, judged without their rows."""

from itertools import islice, product

import numpy as np

from basisfit._types import Floats
from basisfit.bases.design import Design
from basisfit.bases.equation import EquationTerm
from basisfit.bases.term import Term
from basisfit.io.batch import Batch, Column, Labels
from basisfit.model.state import State
from basisfit.rows.computed import columns_of, plus_offsets, with_computed

# What is true of the first few levels of a category is true of the others, which it treats alike.
_PROBED_LEVELS = 12
# With this many probes to spare, no function lies in the span of others by chance.
_EXTRA_PROBES = 50
# More would take seconds.
_MOST_PROBES = 4_000
# A function that others fit to within this share of its size is one of theirs, but for rounding.
_SPANNED = 1e-7


def dropped_places(smaller: State, larger: State) -> list[int]:
    """The positions of the larger model's extra terms, if it has every term of the smaller."""
    own, theirs = smaller.design, larger.design
    if own.intercept != theirs.intercept or {*own.offsets} != {*theirs.offsets}:
        return []
    if not all(any(_is_like(term, other) for other in theirs.terms) for term in own.terms):
        return []
    extra = enumerate(theirs.terms)
    return [place for place, term in extra if not any(_is_like(term, t) for t in own.terms)]


def _is_like(term: Term, other: Term) -> bool:
    """Two smoothed terms of one name are the same, though each fit may have chosen its size."""
    if term.label != other.label:
        return False
    return (term.is_penalised and other.is_penalised) or term.definition == other.definition


def spans(larger: State, smaller: State) -> bool:
    """Whether each function of the smaller model is a sum of the larger's, at random probes."""
    inner, outer = smaller.design, larger.design
    if inner.searched or outer.searched:
        return _is_special_case(smaller, larger)
    own = [t for t in inner.terms if not any(_is_like(t, other) for other in outer.terms)]
    used = {*columns_of(Design(tuple(own)).variables), *columns_of(outer.offsets)}
    theirs = [
        term
        for term in outer.terms
        if not term.is_random and (used & {*columns_of(term.variables)} or not outer.intercept)
    ]
    count = _EXTRA_PROBES + 5 * sum(map(_probed_size, theirs))
    if count > _MOST_PROBES:
        return False
    probes = _probes([smaller, larger], count)
    with np.errstate(all="ignore"):
        wanted, offset = _functions(smaller, own, probes)
        offered, known = _functions(larger, theirs, probes)
    wanted = np.hstack([wanted, offset - known])
    finite = np.isfinite(wanted).all(1) & np.isfinite(offered).all(1)
    wanted, offered = (_unit_columns(matrix[finite]) for matrix in (wanted, offered))
    left = wanted - offered @ np.linalg.lstsq(offered, wanted)[0]
    return bool(finite.any() and (np.linalg.norm(left, axis=0) < _SPANNED).all())


def _is_special_case(smaller: State, larger: State) -> bool:
    """Whether one equation is the other, with each parameter that it lacks at 0 or 1.

    Those must still move the curve there, as the rate of a decay of size 0 does not.
    """
    own, theirs = (next(reversed(state.design.terms), None) for state in (smaller, larger))
    if not (isinstance(own, EquationTerm) and isinstance(theirs, EquationTerm)):
        return False
    extra = [name for name in theirs.names if name not in own.names]
    values = _probes([smaller, larger], _EXTRA_PROBES)
    values |= dict(zip(own.names, smaller.estimate.coef[:, 0], strict=True))
    curve, tree = own.equation.expression.evaluate(values), theirs.equation.expression
    for fixed in islice(product((0.0, 1.0), repeat=len(extra)), _MOST_PROBES) if extra else ():
        at = values | dict(zip(extra, fixed, strict=True))
        if np.allclose(tree.evaluate(at), curve, _SPANNED, 0):
            return all(np.any(tree.derivative(name).evaluate(at)) for name in extra)
    return False


def _probed_size(term: Term) -> int:
    """About how many of its functions the probes meet."""
    shares = [min(_PROBED_LEVELS / len(levels), 1) for levels in term.categories.values()]
    return int(np.ceil(term.size * np.prod(shares)))


def _probes(states: list[State], count: int) -> dict[str, Column]:
    """Rows scattered over the fitted ranges. A category of either has only its levels."""
    generator, columns = np.random.default_rng(0), dict[str, Column]()
    for state in states:
        for name in state.schema.numeric_columns:
            columns[name] = generator.uniform(*state.digest.ranges.get(name, (0, 1)), count)
    for state in states:
        for variable, levels in state.design.categories.items():
            codes = generator.integers(min(len(levels), _PROBED_LEVELS), size=count)
            columns[variable.column] = Labels(codes, levels[:_PROBED_LEVELS])
    return columns


def _functions(state: State, terms: list[Term], probes: dict[str, Column]) -> tuple[Floats, Floats]:
    """The functions that these terms and any intercept span, and the model's offset."""
    columns = dict(probes)
    for name in state.schema.numeric_columns:
        if isinstance(column := columns[name], Labels):
            numbers = np.genfromtxt(column.levels, delimiter="\n", ndmin=1)
            columns[name] = numbers[column.codes]
    count = max(map(len, probes.values()), default=1)
    batch = with_computed(Batch(count, columns), state.design.variables)
    has_constant = state.design.layout.spans_constant
    parts = [(term.evaluate if has_constant else term.evaluate_user)(batch) for term in terms]
    offset = plus_offsets(np.zeros((count, 1)), batch, state.design.offsets)
    return np.hstack([np.full((count, 1), float(has_constant)), *parts]), offset


def _unit_columns(matrix: Floats) -> Floats:
    norms = np.linalg.norm(matrix, axis=0)
    return matrix[:, norms > 0] / norms[norms > 0]
