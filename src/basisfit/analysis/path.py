"""A fitted model's weights as λ varies."""

from basisfit._errors import BasisfitError
from basisfit._numerics.threads import single_threaded_blas
from basisfit.model.state import State
from basisfit.solvers.objective import Objective
from basisfit.solvers.path import Path, trace


def lam_path(state: State, output: int | None) -> Path:
    """Of one output, if it is given by position."""
    outputs = state.summary.outputs
    if output is not None and output not in range(outputs):
        raise BasisfitError(f"output must be from 0 to {outputs - 1}, not {output!r}")
    if any(state.estimate.binding.values()):
        raise BasisfitError(
            "a path is that of the weights left free, and a constraint binds in this fit; "
            "take the path of the same model without it"
        )
    with single_threaded_blas():
        ranges, variance = state.digest.ranges, state.noise.known_variance
        objective = Objective(state.design, state.summary, ranges, state.penalty, variance)
        return trace(objective, state.estimate, output)
