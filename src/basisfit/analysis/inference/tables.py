"""The weights with their intervals and tests."""

from collections.abc import Iterable, Sequence

import numpy as np

from basisfit._numerics.threads import blocks
from basisfit._types import Floats, Integers, Mask
from basisfit.analysis.inference.components import VarianceComponents
from basisfit.analysis.inference.significance import has_chosen_degree, why_no_tests
from basisfit.model import statistics
from basisfit.model.predictive import probability
from basisfit.model.state import State
from basisfit.model.table import Table

# Columns as long as the model are formed this many cells, 8 MB, at a time.
_CELLS_AT_ONCE = 1 << 20
# A standard error below this share of its weight is the rounding of one that is fixed exactly.
_FIXED = 1e-14


def coefficients(state: State, level: float = 0.95) -> Table:
    """See `Fit.coefficients`."""
    return stacked(state, coefficients_by_output(state, level, range(len(state.outputs))))


def coefficients_by_output(state: State, level: float, outputs: Iterable[int]) -> list[Table]:
    """A table of `coefficients` for each of these outputs."""
    level, errors = probability("level", level), statistics.standard_errors(state)
    tested, remarks = _tested(state)
    names, tables = np.array(state.design.names, dtype=object), []
    for output in outputs:
        estimate, stderr = state.estimate.coef[:, output], errors[:, output]
        freedom = _freedom(state, output, np.flatnonzero(~_is_penalised(state)))
        is_fixed = bool(state.estimate.binding) & (stderr <= _FIXED * np.abs(estimate).max())
        columns = weight_columns(names, estimate, stderr, freedom, level, tested & ~is_fixed)
        tables.append(Table(columns, remarks))
    return tables


def weight_columns(
    names: np.ndarray,
    estimate: Floats,
    stderr: Floats,
    freedom: Floats,
    level: float,
    tested: Mask | bool = True,
) -> dict[str, np.ndarray]:
    """Those of `coefficients`: Student's test and interval for each weight."""
    from scipy.special import stdtr, stdtrit

    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.where(tested, estimate / stderr, np.nan)
    distinct, places = np.unique(freedom, return_inverse=True)  # as each quantile is a search
    half = stderr * stdtrit(distinct, (1 + level) / 2)[places]
    columns = {"name": names, "estimate": estimate, "stderr": stderr, "statistic": statistic}
    columns |= {"p": 2 * stdtr(freedom, -np.abs(statistic))}
    return columns | {"lower": estimate - half, "upper": estimate + half}


def _by_weight(state: State, by_term: Sequence[bool]) -> Mask:
    """For each reported weight, what is said of its term; False for the intercept."""
    design = state.design
    by_column = np.repeat(np.array(by_term, dtype=bool), [term.size for term in design.terms] or 0)
    return np.r_[np.zeros(int(design.intercept), dtype=bool), by_column[design.layout.reported]]


def _is_penalised(state: State) -> Mask:
    return _by_weight(state, [label in state.estimate.term_edf for label in state.design.labels])


def _tested(state: State) -> tuple[Mask, list[str]]:
    """Which weights have a valid p, and why the others have none."""
    design, constraints = state.design, state.design.constraints
    exact = {point.label for point in constraints.through}
    exact_bounds = tuple(f"{name} = " for name in constraints.bounds)
    reason = why_no_tests(state)
    for label, binds in state.estimate.binding.items():
        if binds and label not in exact and not label.startswith(exact_bounds):
            reason = f"the constraint {label!r} binds, so t does not have its distribution"
    if reason:
        return np.zeros(len(design.names), dtype=bool), [f"No weight has a p: {reason}."]
    shrunk = _is_penalised(state)
    chosen = _by_weight(state, [has_chosen_degree(state, term) for term in design.terms])
    remarks = ["A penalised weight has no p of its own; its term is tested."] * bool(shrunk.any())
    remarks += ["A weight has no p where the rows chose its degree."] * bool(chosen.any())
    return ~shrunk & ~chosen, remarks


def _freedom(state: State, output: int, fixed: Integers) -> Floats:
    """Of each weight's t. Random terms lower it for the ``fixed`` weights that they blur."""
    freedom = np.full(len(state.design.names), state.freedom[output])
    components = VarianceComponents(state, output)
    if components.lam:
        layout, covariance = state.design.layout, state.estimate.given_lam.covariance(output)
        functionals = layout.named(layout.sparse_matrix(state.summary.design_shift))
        for some in blocks(len(fixed), max(_CELLS_AT_ONCE // state.summary.width, 1)):
            contrasts = functionals[fixed[some]].toarray().T
            responses = covariance.times(contrasts)
            freedom[fixed[some]] = components.freedom(
                components.parts(state.design, responses),
                (contrasts * responses).sum(0) * state.noise.inflation,
            )
    return freedom


def stacked(state: State, tables: Sequence[Table]) -> Table:
    """One output's table as it is; or several in turn, after a column that names the output."""
    if len(tables) == 1:
        return tables[0]
    height = len(next(iter(tables[0].values())))
    outputs = np.repeat(np.array(state.outputs, dtype=object), height)
    columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    return Table({"output": outputs, **columns}, [r for table in tables for r in table.remarks])
