"""The weights with their intervals, and the terms with their tests."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from basisfit._errors import listing
from basisfit._numerics.qr import squared_norms
from basisfit._numerics.threads import blocks
from basisfit._types import Floats, Integers, Mask
from basisfit.analysis.inference.components import VarianceComponents, of_output
from basisfit.analysis.inference.significance import (
    FTest,
    TermTests,
    has_chosen_degree,
    why_no_tests,
)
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
        layout, covariances = state.design.layout, state.estimate.covariances
        functionals = layout.named(layout.sparse_matrix(state.summary.design_shift))
        for some in blocks(len(fixed), max(_CELLS_AT_ONCE // state.summary.width, 1)):
            contrasts = functionals[fixed[some]].toarray().T
            responses = covariances[output % len(covariances)].times(contrasts)
            freedom[fixed[some]] = components.freedom(
                components.parts(state.design, responses),
                (contrasts * responses).sum(0) * state.noise.inflation,
            )
    return freedom


def terms(state: State) -> Table:
    """See `Fit.terms`."""
    return stacked(state, [terms_of_output(state, k) for k in range(len(state.outputs))])


def terms_of_output(state: State, output: int, skipped: Mapping[int, str] = {}) -> Table:
    """`terms` for one output, without the tests at the places that ``skipped`` has a reason for."""
    design, estimate, tests = state.design, state.estimate, TermTests(state, output)
    places = [place for place, term in enumerate(design.shown) if term.size]
    found = [FTest(reason=skipped[p]) if p in skipped else tests.of([p]) for p in places]
    edf, untested = [], defaultdict(list)
    for place, test in zip(places, found, strict=True):
        label, rank = design.labels[place], design.terms[place].size - design.layout.overlaps(place)
        unpenalised = rank if np.isnan(test.df) else test.df
        edf.append(of_output(estimate.term_edf.get(label, np.array([unpenalised])), output))
        if test.reason:
            untested[test.reason].append(label)
    columns = {
        "term": np.array([design.labels[place] for place in places], dtype=object),
        "edf": np.array(edf),
        "statistic": np.array([test.statistic for test in found]),
        "p": np.array([test.p for test in found]),
        "share": _shares(state, output, places),
    }
    return Table(columns, [f"No p for {listing(own, 4)}: {why}." for why, own in untested.items()])


def _shares(state: State, output: int, places: Sequence[int]) -> Floats:
    """R², divided among the terms by the variance of each one's values over the rows."""
    summary, slices = state.summary, state.design.slices
    weights, spreads = state.estimate.weights[:, output], np.empty(len(places))
    about_mean = summary.sums_of_squares(centred=True)
    for row, columns in enumerate(slices[place] for place in places):
        if columns.stop - columns.start == 1:
            spreads[row] = about_mean[columns.start] * weights[columns.stop] ** 2
        else:
            own = np.zeros((summary.width, 1))
            own[1:][columns, 0] = weights[1:][columns]
            own[0] = -summary.offsets[columns] @ weights[1:][columns]
            spreads[row] = squared_norms(summary.image(own))[0]
    if not state.noise.has_one_curve:
        return np.full(len(places), np.nan)
    return np.maximum(statistics.r_squared(state)[output], 0) * spreads / (spreads.sum() or 1)


def stacked(state: State, tables: Sequence[Table]) -> Table:
    """One output's table as it is; or several in turn, after a column that names the output."""
    if len(tables) == 1:
        return tables[0]
    height = len(next(iter(tables[0].values())))
    outputs = np.repeat(np.array(state.outputs, dtype=object), height)
    columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    return Table({"output": outputs, **columns}, [r for table in tables for r in table.remarks])
