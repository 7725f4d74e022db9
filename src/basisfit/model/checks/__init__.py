"""What the residuals say against the model."""

import numpy as np

from basisfit._errors import Note
from basisfit.data.sample import Sample
from basisfit.model.state import State


def check(state: State, sample: Sample) -> tuple[Note, ...]:
    """The faults that the sampled rows show, each with its remedy."""
    rows = sample.rows
    if state.noise is not None or rows.weights is not None or len(rows) < 30:
        return ()
    residuals = np.abs(rows.targets - state.mean(rows.batch))
    width = 1.4826 * np.median(residuals, axis=0) + 1e-10 * np.abs(rows.targets).max(0)
    far = int((residuals > 8 * width).any(1).sum())
    message = f"{far} rows lie over 8 standard deviations from the curve; use noise='student'"
    return (Note("outliers", message),) if far else ()
