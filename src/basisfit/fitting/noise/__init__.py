"""Noise that is not one Gaussian of constant width, fitted by further passes over the rows."""

from collections.abc import Callable

from basisfit._errors import BasisfitError
from basisfit.data.dataset import Dataset
from basisfit.data.source import Source
from basisfit.data.survey import Look
from basisfit.model.state import State

Refit = Callable[[State, Dataset, Look], State]


def noise_fitter(noise: object, source: Source) -> Refit | None:
    """What turns the plain fit into one with this noise; None for constant noise."""
    if noise != "constant":
        raise BasisfitError(f"noise must be 'constant', not {noise!r}")
    return None
