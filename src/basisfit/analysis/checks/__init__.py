"""What the residuals say against the model, each finding with its evidence and its remedy."""

import numpy as np

from basisfit._errors import Note
from basisfit._types import Floats
from basisfit.analysis.checks.diagnosis import diagnose
from basisfit.analysis.checks.residuals import all_residuals, residuals_of
from basisfit.io.batch import Labels
from basisfit.model.state import State
from basisfit.rows.sample import Sample

# Each code, in the order of reporting, with the noise that remedies it.
_REMEDIES = {
    "multimodal": "mixture",
    "basis-too-small": "",
    "autocorrelated": "ar1",
    "uneven-noise": "varying",
    "outliers": "student",
}
_FEWEST_ROWS = 15  # by judgement, no test here has useful power on fewer
_MOST_OUTPUTS = 4  # bounds the time, as each output is diagnosed in full
_ROWS_SCREENED = 2048  # as many as the full diagnosis examines


def check(state: State, sample: Sample) -> tuple[Note, ...]:
    """The faults that the sampled rows show; none that the fit's noise has done all it can for."""
    if len(sample.rows) < _FEWEST_ROWS:
        return ()
    residuals, targets = all_residuals(state, sample), state.schema.targets
    exhausted = state.noise.remedies(state.schema)
    if any(degrees.tolerance for degrees in state.degrees):  # a misfit within it was asked for
        exhausted = exhausted | {"basis-too-small": True, "autocorrelated": True}
    again = "; that is in use, but not along this input: name it, as in '{}(x)'"
    notes = []
    for output in _suspects(state, sample, residuals):
        own = residuals_of(state, sample, residuals[:, output], output)
        found = diagnose(state, own, len(targets)) if own else {}
        whose = f"for {targets[output].label}, " * (len(targets) > 1)
        notes += [
            Note(code, whose + found[code] + again.format(remedy) * (code in exhausted))
            for code, remedy in _REMEDIES.items()
            if code in found and not exhausted.get(code)
        ]
    return tuple(notes)


def _suspects(state: State, sample: Sample, residuals: Floats) -> list[int]:
    """The outputs to examine: of many, those that quick statistics find the least Gaussian."""
    if residuals.shape[1] <= _MOST_OUTPUTS:
        return list(range(residuals.shape[1]))
    values = np.nan_to_num(residuals)
    values = values / np.maximum(np.abs(values).max(0), 1e-300)
    values /= np.maximum(values.std(0), 1e-12)
    squares = values * values
    # Each is about the square of a standard normal, for noise that is as assumed.
    scores = [np.log((squares * squares).mean(0) / 3 + 1e-12) ** 2 * len(values) * 3 / 8]
    columns = [sample.rows.batch[variable.key] for variable in state.design.variables[:8]]
    keys = [column.codes if isinstance(column, Labels) else column for column in columns]
    taken = np.linspace(0, len(values), min(len(values), _ROWS_SCREENED), endpoint=False)
    rows = taken.astype(int)
    for series in (values, np.abs(values)):
        series = (series - series.mean(0)) / np.maximum(series.std(0), 1e-12)
        scores.append(np.einsum("ij,ij->j", series[1:], series[:-1]) ** 2 / len(series))
        for key in keys:
            sums = np.cumsum(series[rows[np.argsort(key[rows], kind="stable")]], axis=0)
            ends = np.linspace(0, len(rows) - 1, 9).astype(int)
            eighths = np.diff(sums[ends], axis=0) ** 2 / (len(rows) / 8)
            scores.append(eighths.sum(0) - 7)
    return sorted(np.argsort(-np.max(scores, axis=0), kind="stable")[:_MOST_OUTPUTS].tolist())
