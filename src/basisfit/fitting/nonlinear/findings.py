"""What a search for parameters has to tell the user."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from basisfit._errors import Note, listing
from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats
from basisfit.fitting.nonlinear.descent import Linearisation
from basisfit.model import statistics
from basisfit.model.state import State

# The 95% point of χ² with one degree of freedom: a likelihood ratio cannot reject a smaller gap.
_NEARLY_AS_GOOD = 3.84


def spelt(names: Iterable[str], point: Floats) -> str:
    """A point for a message."""
    return ", ".join(f"{name} = {value:.6g}" for name, value in zip(names, point, strict=True))


def is_within_errors(at: Linearisation, point: Floats) -> bool:
    """Whether a point lies in the 95% region about an optimum."""
    return bool(squared_norms(at.slopes @ (point - at.point)) < _NEARLY_AS_GOOD * at.variance)


def _about_rivals(state: State, rivals: Sequence[tuple[float, Floats]]) -> Iterator[Note]:
    """The best other optimum that matters."""
    searched = state.design.searched
    places = [state.design.names.index(name) for name in searched]
    errors = statistics.standard_errors(state)[places, 0]
    found = []
    for excess, point in sorted(rivals, key=lambda rival: rival[0]):
        distances = np.abs(point - list(searched.values())) / errors
        where = spelt(searched, point)
        if excess < -_NEARLY_AS_GOOD:
            message = (
                f"the start led to a local optimum, and the model fits clearly better at {where}; "
                "start there, or leave start out, unless this is the feature that you want"
            )
            found.append(Note("another-optimum", message))
        elif excess < _NEARLY_AS_GOOD and (distances**2 > _NEARLY_AS_GOOD).any():
            message = (
                f"another optimum, at {where}, fits about as well, and the errors do not allow for "
                "it; choose between them with bounds=, or add rows that tell them apart"
            )
            found.append(Note("another-optimum", message))
        elif excess < _NEARLY_AS_GOOD and (distances > 0.1).any():
            message = f"another optimum, at {where}, fits nearly as well; it is within the errors"
            found.append(Note("local-minimum", message))
    yield from sorted(found, key=lambda note: note.code)[:1]


def noted(
    state: State,
    converged: bool,
    rivals: Sequence[tuple[float, Floats]],
    bounds: Mapping[str, tuple[float, float]],
) -> State:
    """The state with notes on how the search ended. A rival comes after its excess in −2 ln p."""
    searched, estimate = state.design.searched, state.estimate
    own = list(_about_rivals(state, rivals))
    point = np.array(list(searched.values()))
    loose = [state.design.names[place] for place in estimate.undetermined]
    if not searched.keys().isdisjoint(loose):
        others = [note for note in estimate.notes if note.code not in ("collinear", "constant")]
        estimate = replace(estimate, notes=tuple(others))
        problem = "cannot tell {} apart" if len(loose) > 1 else "do not determine {}"
        message = (
            f"the rows {problem.format(listing(loose))}: other values fit as well, so there are no "
            "standard errors; write a number for one, or simplify the model"
        )
        own.append(Note("collinear", message))
    if not converged:
        message = (
            f"the search stopped at {spelt(searched, point)} without reaching a minimum, so the "
            "values and errors are not to be trusted; give start= or bounds=, measure each input "
            "from near its rows, as in (t - 2020), or simplify the model"
        )
        own.append(Note("not-converged", message))
    for name in (name for name in state.design.parameters if name in bounds):
        value, (low, high) = estimate.coef[state.design.names.index(name), 0], bounds[name]
        if value in (low, high) and low < high:
            message = (
                f"{name!r} ended on its bound, {value:g}, and the rows would take it further, so "
                "the errors do not hold; widen the bound, unless it is a limit that must hold"
            )
            own.append(Note("on-bound", message))
    return replace(state, estimate=estimate, notes=(*state.notes, *own))
