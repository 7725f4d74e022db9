"""Each cosine and sine of a Fourier term as one wave, with its errors by the delta method."""

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Floats
from basisfit.analysis.calculus.parts import require_one_curve
from basisfit.model.state import State
from basisfit.model.table import Table


def harmonics(state: State) -> Table:
    """a cos θ + b sin θ = amplitude · cos(θ − phase), with θ = 2πx/period."""
    require_one_curve(state, "split into waves")
    places = [place for place, term in enumerate(state.design.terms) if len(term.waves)]
    if not places:
        raise BasisfitError(
            "the model has no waves of its own; add a term such as fourier(x, period=12), outside "
            "any product"
        )
    parts = [_of_term(state, place, k) for k in range(len(state.outputs)) for place in places]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    meaning = "each wave is amplitude * cos(2 pi x / period - phase), with the phase in radians"
    return Table(columns, [meaning, state.why_no_intervals or ""])


def _of_term(state: State, place: int, output: int) -> dict[str, np.ndarray]:
    design, estimate = state.design, state.estimate
    periods, width = design.terms[place].waves, len(estimate.weights)
    picks = np.eye(2 * len(periods), width, 1 + design.slices[place].start)
    cosines, sines = picks[::2], picks[1::2]
    a, b = (rows @ estimate.weights[:, [output]] for rows in (cosines, sines))
    amplitude = np.hypot(a, b)

    def errors(gradients: Floats) -> Floats:
        errors = state.sigma[output] * np.sqrt(state.leverage(gradients)[:, output])
        if estimate.null.size:
            unit = gradients / np.maximum(np.linalg.norm(gradients, axis=1, keepdims=True), 1e-300)
            errors[(np.abs(unit @ estimate.null) > estimate.null_tolerance).any(1)] = np.nan
        return errors

    moves = [term.slopes_of(place, lambda own: own.waves) for term in design.terms]
    slopes = np.zeros((len(periods), width))
    for columns, own in zip(design.slices, moves, strict=True):
        slopes[:, 1:][:, columns] = own
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            **({"output": np.full(len(a), state.outputs[output])} if state.outputs[1:] else {}),
            "term": np.full(len(a), design.labels[place]),
            "period": periods,
            "period_sd": errors(slopes),
            "amplitude": amplitude[:, 0],
            "amplitude_sd": errors((a * cosines + b * sines) / amplitude),
            "phase": np.arctan2(b, a)[:, 0],
            "phase_sd": errors((a * sines - b * cosines) / amplitude**2),
        }
