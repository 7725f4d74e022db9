"""Whether a state read from a file hangs together."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._plain import parts_of, tag_of
from basisfit._types import Floats
from basisfit.bases.design import Design
from basisfit.io.batch import Batch, Column, Kind, Labels
from basisfit.model import prediction, statistics
from basisfit.model.state import State
from basisfit.rows.rows import Chunk, Rows

# The axes of stored arrays, by the tag of their record, within which a letter has one length.
# NumPy would broadcast many a wrong shape into a prediction that exported code does not give.
_CENTRED = {"inputs": "i", "centres": "fi", "widths": "i"}
_AXES = {
    **dict.fromkeys(["gaussian", "sigmoid", "tanh"], _CENTRED),
    "block-diagonal": {"values": "fb"},
    "staircase": {"values": "fb"},
    "spline": {"breaks": "k"},
    "pca": {"inputs": "i", "mean": "i", "axes": "if", "spreads": "f"},
    "mds": {"inputs": "i", "landmarks": "li", "mean_squared": "l", "axes": "lf"},
    "number-axis": {"knots": "k", "table": "rf"},
    "curve-term": {"bands": "f"},
    "surface": {"shift": "f", "weights": "wo", "roots": "cwr"},
    "mixture-noise": {"sds": "c", "shares": "c", "spreads": "c"},
    "degrees": {"sigma": "d", "score": "d"},
    "dense-covariance": {"root": "wr"},
    "bordered-summary": {"columns": "c"},
    "digest-stack": {"keys": "k", "factor": "gww", "shift": "gs", "count": "g", "ranges": "gke"},
}
# What else prediction, export and the report each take for granted.
_RULES: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(["gaussian", "sigmoid", "tanh"], lambda term: term.widths.all()),
    "spline": lambda term: _rises(term.breaks),
    "number-axis": lambda a: _rises(a.knots) and len(a.table) == len(a.knots) + 1,
    "digest-stack": lambda stack: stack.design.intercept,
    "block-diagonal": lambda band: band.bandwidth == band.length,
    "staircase": lambda band: band.size % band.length == 0,
    "equation": lambda e: all(e.expression.is_linear_in([weight]) for weight in e.weights),
}
# Fits at the ends of `LARGEST_MAGNITUDE` were seen to store 1e290. Past this, sums overflow.
_LARGEST_STORED = 1e300


def verify_records(content: object) -> None:
    """Raise unless each record in a file agrees with itself."""
    for part in parts_of(content):
        tag = tag_of(part)
        if not _has_axes(part, _AXES.get(tag, {})) or (tag in _RULES and not _RULES[tag](part)):
            raise ValueError(f"the parts of its {tag} do not agree")


def _has_axes(record: object, axes: dict[str, str]) -> bool:
    lengths: dict[str, int] = {}
    for name, letters in axes.items():
        if isinstance(value := getattr(record, name), np.ndarray) or value:  # some are optional
            shape = np.shape(value)
            if shape != tuple(map(lengths.setdefault, letters, shape)) or len(shape) < len(letters):
                return False
    return True


def _rises(knots: Floats) -> bool:
    return bool((np.diff(knots) >= 0).all() and knots[0] < knots[-1])


def verify(state: State) -> None:
    """Raise unless the shapes agree and the model can predict and report."""
    design, summary, estimate, schema = state.design, state.summary, state.estimate, state.schema
    width, outputs = 1 + design.size, len(schema.targets)
    columns = {name for variable in schema.inputs + schema.targets for name in variable.columns}
    is_shrunk = state.penalty is not None and state.penalty.on_weights and bool(estimate.lam)
    of_noise = {v for p in parts_of(state.noise) if isinstance(p, Design) for v in p.variables}
    agreements = [
        summary.outputs == outputs > 0 and summary.total_weight > 0,
        0 < summary.count < _LARGEST_STORED,
        summary.is_sound and summary.width == width,
        state.noise.is_white or outputs == 1,
        summary.shift.shape == (width + outputs - 1,),
        estimate.weights.shape == (width, outputs),
        estimate.coef.shape == (len(design.names), outputs),
        estimate.rss.shape == (outputs,),
        _is_bounded(design.terms, estimate.weights, estimate.lam),
        _is_bounded(estimate.covariances, estimate.widenings, summary.factor),
        len(estimate.covariances) in (1, outputs) or (not estimate.covariances and is_shrunk),
        len(estimate.widenings) in (0, len(estimate.covariances)),
        all(w.shape == (len(w),) * 2 for w in estimate.widenings),
        all((abs(w.diagonal()) > 1 / _LARGEST_STORED).all() for w in estimate.widenings),
        estimate.lam.keys() & set(design.labels) <= estimate.term_edf.keys() <= set(design.labels),
        all(
            v.shape in ((1,), (outputs,))
            for v in (estimate.edf, *estimate.lam.values(), *estimate.term_edf.values())
        ),
        set(design.offsets) == set(schema.offsets),
        set(design.variables) <= set(schema.inputs) and columns <= schema.kinds.keys(),
        all(set(v.columns) <= set(schema.input_columns) for v in of_noise),
        all(
            v.key in state.digest.ranges or v.kind(schema.kinds) is Kind.TEXT for v in schema.inputs
        ),
    ]
    if not all(agreements):
        raise ValueError("its parts do not agree")
    with np.errstate(all="ignore"):
        batch = typical_row(design, state.digest.ranges)
        prediction.predictive(state, [Chunk(Rows(batch, np.empty((1, 0))), 1)])
        # Reported weights may be beyond floating point in a model that predicts well.
        with suppress(BasisfitError):
            statistics.standard_errors(state)
        statistics.noise_description(state)


def _is_bounded(*parts: object) -> bool:
    arrays = (part for part in parts_of(parts) if isinstance(part, np.ndarray))
    return all((np.abs(array) < _LARGEST_STORED).all() for array in arrays)


def typical_row(design: Design, ranges: dict[str, tuple[float, float]]) -> Batch:
    """One row that the design can evaluate: the top of each range, and each first level."""
    columns: dict[str, Column] = {key: np.array([high]) for key, (_, high) in ranges.items()}
    for variable, levels in design.categories.items():
        columns[variable.key] = Labels(np.zeros(1, dtype=np.int32), levels[:1])
    return Batch(1, columns)
