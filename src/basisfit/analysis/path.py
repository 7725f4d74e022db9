"""A fitted model's weights as λ varies."""

from basisfit._errors import BasisfitError
from basisfit._numerics.threads import single_threaded_blas
from basisfit.model.state import State
from basisfit.solvers.path import Path, trace
from basisfit.solvers.solve import Setup


def lam_path(state: State, output: int | None) -> Path:
    """Of one output, if it is given by position."""
    outputs = state.summary.outputs
    if output is not None and output not in range(outputs):
        raise BasisfitError(f"output must be from 0 to {outputs - 1}, not {output!r}")
    with single_threaded_blas():
        setup = Setup(state.design, state.summary, state.digest.ranges, state.penalty)
        return trace(setup, state.estimate, output)
