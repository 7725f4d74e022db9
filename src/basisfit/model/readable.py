"""A model as its readable terms alone would have it."""

from dataclasses import replace
from weakref import WeakKeyDictionary

from basisfit.model.state import State
from basisfit.solvers.penalties import Smooth
from basisfit.solvers.solve import solve

_SOLVED: WeakKeyDictionary[State, State] = WeakKeyDictionary()


def readable(state: State) -> State:
    """The model solved afresh without any term that cannot be read; itself, if it has none.

    Such a term can stand in for all the others, which would leave their curves meaningless.
    """
    design = state.design
    places = [place for place, term in enumerate(design.terms) if term.is_readable]
    is_plain = state.is_smoothed and not (design.searched or design.is_constrained)
    if len(places) in (0, len(design.terms)) or not is_plain:
        return state
    if state not in _SOLVED:
        digest, variance = state.digest.select(places), state.noise.known_variance
        estimate = solve(digest.design, digest.summary, digest.ranges, Smooth(), variance=variance)
        _SOLVED[state] = replace(state, digest=digest, estimate=estimate)
    return _SOLVED[state]
