"""Whether a state read from a file hangs together."""

import numpy as np

from basisfit._plain import arrays_in
from basisfit.bases.design import Design
from basisfit.io.batch import Batch, Column, Kind, Labels
from basisfit.model import prediction, statistics
from basisfit.model.state import State
from basisfit.rows.rows import Chunk, Rows


def verify(state: State) -> None:
    """Raise unless the shapes agree and the model can predict and report."""
    design, summary, estimate, schema = state.design, state.summary, state.estimate, state.schema
    width, outputs = 1 + design.size, len(schema.targets)
    columns = {name for variable in schema.inputs + schema.targets for name in variable.columns}
    is_shrunk = state.penalty is not None and state.penalty.on_weights and bool(estimate.lam)
    agreements = [
        summary.outputs == outputs > 0 and summary.count > 0 and summary.total_weight > 0,
        summary.is_sound and summary.width == width,
        state.noise.is_white or outputs == 1,
        summary.shift.shape == (width + outputs - 1,),
        estimate.weights.shape == (width, outputs),
        estimate.coef.shape == (len(design.names), outputs),
        estimate.rss.shape == (outputs,),
        _is_finite(design.terms, estimate.weights, estimate.lam),
        _is_finite(estimate.covariances, estimate.widenings),
        len(estimate.covariances) in (1, outputs) or (not estimate.covariances and is_shrunk),
        len(estimate.widenings) in (0, len(estimate.covariances)),
        all(w.shape == (len(w),) * 2 and w.diagonal().all() for w in estimate.widenings),
        estimate.term_edf.keys() >= estimate.lam.keys() & set(design.labels),
        all(one.score.shape == one.sigma.shape[:1] for one in state.degrees),
        all(
            v.shape in ((1,), (outputs,))
            for v in (estimate.edf, *estimate.lam.values(), *estimate.term_edf.values())
        ),
        set(design.offsets) == set(schema.offsets),
        set(design.variables) <= set(schema.inputs) and columns <= schema.kinds.keys(),
        all(
            v.key in state.digest.ranges or v.kind(schema.kinds) is Kind.TEXT for v in schema.inputs
        ),
    ]
    if not all(agreements):
        raise ValueError("its parts do not agree")
    with np.errstate(all="ignore"):
        batch = typical_row(design, state.digest.ranges)
        prediction.predictive(state, [Chunk(Rows(batch, np.empty((1, 0))), 1)])
        statistics.standard_errors(state)
        statistics.noise_description(state)


def _is_finite(*parts: object) -> bool:
    return all(np.isfinite(array).all() for array in arrays_in(parts))


def typical_row(design: Design, ranges: dict[str, tuple[float, float]]) -> Batch:
    """One row that the design can evaluate: the top of each range, and each first level."""
    columns: dict[str, Column] = {key: np.array([high]) for key, (_, high) in ranges.items()}
    for variable, levels in design.categories.items():
        columns[variable.key] = Labels(np.zeros(1, dtype=np.int32), levels[:1])
    return Batch(1, columns)
