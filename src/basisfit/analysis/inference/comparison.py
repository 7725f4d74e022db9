"""Several fits of the same rows, side by side."""

from collections.abc import Sequence

import numpy as np

from basisfit._errors import BasisfitError, listing
from basisfit.analysis.inference.nesting import dropped_places, spans
from basisfit.analysis.inference.significance import (
    FTest,
    Refit,
    TermTests,
    lam_of,
    refit,
    why_no_tests,
)
from basisfit.bases.design import distinct
from basisfit.model import statistics
from basisfit.model.original import OriginalScale
from basisfit.model.state import State
from basisfit.model.table import Table

# A summary from a Gram matrix has nine digits, so sums of the same rows agree to within this.
_SAME = 1e-8
_HOW_TO_SHARE = "fit each to the same rows, having first dropped those that any of them cannot use"


def compare(states: Sequence[State]) -> Table:
    """See `basisfit.compare`."""
    for number, state in enumerate(states[1:], start=2):
        for earlier, other in enumerate(states[: number - 1], start=1):
            if difference := _how_rows_differ(other, state):
                raise BasisfitError(
                    f"fits {earlier} and {number} are of different rows, as {difference}; "
                    + _HOW_TO_SHARE
                )
    criteria, remarks = np.array(list(map(statistics.information_criteria, states))), []
    if len({state.outputs for state in states}) > 1:
        criteria -= 2 * np.array(list(map(_log_jacobian, states)))[:, None]
        remarks.append(
            f"aic and bic are for {listing(states[0].schema.target_columns)} as measured, and so "
            "allow for each transform; rss is on each model's own scale."
        )
    if any(term.is_random for state in states for term in state.design.terms):
        remarks.append(
            "With a random term, aic and bic judge new rows of the same levels. They hardly see a "
            "term that is constant within levels, so go by its p."
        )
    tests = [FTest(), *map(_test, states, states[1:])]
    remarks += [f"No p in row {row}: {t.reason}." for row, t in enumerate(tests, 1) if t.reason]
    columns = {
        "model": np.array(distinct(_names(states)), dtype=object),
        "edf": np.array([state.estimate.edf.mean() for state in states]),
        "rss": np.array([state.estimate.rss.sum() for state in states]),
        "aic": criteria[:, 0],
        "bic": criteria[:, 1],
        "statistic": np.array([test.statistic for test in tests]),
        "p": np.array([test.p for test in tests]),
    }
    return Table(columns, remarks)


def _names(states: Sequence[State]) -> list[str]:
    """The formulas, with whatever else tells the fits apart."""
    names = [state.schema.formula for state in states]
    for row, state in enumerate(states):
        if len({other.noise.keyword for other in states}) > 1:
            names[row] += f", noise={state.noise.keyword}"
        is_shrunk = state.penalty is not None and state.penalty.on_weights
        rivals = [s for s in states if is_shrunk or s.schema.formula == state.schema.formula]
        if len({repr(other.penalty) for other in rivals}) > 1:
            names[row] += f", penalty={state.penalty!r}"
    return names


def _how_rows_differ(first: State, second: State) -> str | None:
    counts = first.summary.count, second.summary.count
    if not np.isclose(*counts, rtol=1e-12):
        left_out = f" ({first.digest.missing:,} and {second.digest.missing:,} were incomplete)"
        is_missing = first.digest.missing != second.digest.missing
        return "they have {:,.15g} and {:,.15g}".format(*counts) + left_out * is_missing
    measured = first.schema.target_columns, second.schema.target_columns
    if len(measured[0]) != len(measured[1]):
        return f"their targets are {listing(measured[0])} and {listing(measured[1])}"
    # An array's columns are named by position, so the same name there need not be the same column.
    shared = [n for n in first.schema.numeric_columns if n in second.schema.numeric_columns]
    pairs = [*zip(*measured, strict=True), *((n, n) for n in shared if n.strip("x0123456789"))]
    for own, theirs in pairs:
        ranges = first.digest.ranges.get(own), second.digest.ranges.get(theirs)
        if ranges[0] and ranges[1] and not np.allclose(ranges[0], ranges[1], rtol=_SAME, atol=0):
            one, other = (f"from {low:g} to {high:g}" for low, high in (ranges[0], ranges[1]))
            return f"{own!r} runs {one} in one, and {theirs!r} {other}"
    same_offsets = first.schema.offsets == second.schema.offsets
    if same_offsets and first.outputs == second.outputs and _weighted_alike(first, second):
        for centred in (True, False):
            sums = [
                state.summary.sums_of_squares(centred)[state.design.size :]
                for state in (first, second)
            ]
            if not np.allclose(sums[0], sums[1], rtol=100 * _SAME, atol=0):
                return f"the mean or the spread of {listing(first.outputs)} differs"
    return None


def _weighted_alike(first: State, second: State) -> bool:
    """Whether both summaries are of the rows as they were given, under the same weights."""
    own, theirs = (
        np.array([np.log(summary.total_weight), summary.log_weight / summary.count])
        for summary in (first.summary, second.summary)
    )
    is_white = first.noise.is_white and first.noise == second.noise
    return is_white and np.allclose(own, theirs, rtol=0, atol=_SAME)


def _log_jacobian(state: State) -> float:
    """What makes a density of the targets one of the columns that they measure."""
    if not any(target.is_computed for target in state.schema.targets):
        return 0.0
    _ = OriginalScale(state.schema, state.digest.ranges, {}).inverses  # or else it has no density
    if not np.isfinite(state.digest.log_jacobian):
        raise BasisfitError(
            f"{state.schema.formula!r} cannot be compared with a fit on another scale: the slope "
            "of its transform is 0 or infinite in some row, or its file is too old to hold it; "
            "shift the column, as in sqrt(y + 1), or fit afresh"
        )
    return state.digest.log_jacobian


def _test(above: State, below: State) -> FTest:
    """That the smaller of two fits is enough."""
    scales = ([target.expression for target in state.schema.targets] for state in (above, below))
    if next(scales) != next(scales):
        return FTest(reason="its target is on another scale than that of the row above")
    if len(below.outputs) > 1:
        return FTest(reason="each output would have its own; compare them one at a time")
    if reason := why_no_tests(above) or why_no_tests(below):
        return FTest(reason=reason)
    is_alike = _weighted_alike(above, below)
    if above.noise.keyword != below.noise.keyword or (above.noise.is_white and not is_alike):
        return FTest(reason="its noise or its weights differ from those of the row above")
    if (
        above.degrees
        or below.degrees
        or any((above.estimate.binding | below.estimate.binding).values())
    ):
        return FTest(reason="a degree was chosen from the rows, or a constraint binds")
    orders = [(above, below), (below, above)]
    for smaller, larger in orders:
        if places := dropped_places(smaller, larger):
            return TermTests(larger, 0).of(places)
    for smaller, larger in sorted(orders, key=lambda pair: pair[0].estimate.edf[0]):
        if is_alike and spans(larger, smaller):
            return _inside(smaller, larger)
    own, theirs = (
        {f.size_option for f in state.design.factors if f.is_penalised} - {""}
        for state in (above, below)
    )
    way_out = "go by aic" + ", or give their curves one size=" * bool(own and theirs - own)
    return FTest(reason=f"neither it nor the row above is seen to lie inside the other; {way_out}")


def _inside(smaller: State, larger: State) -> FTest:
    """The test where the smaller model's terms are others, and lie in the span of the larger's."""
    own, theirs = (
        {label for label, t in zip(s.design.labels, s.design.terms, strict=True) if t.is_random}
        for s in (smaller, larger)
    )
    if own != theirs:
        return FTest(reason="a random term is tested alone, so add it in a step of its own")
    inner = Refit(smaller.digest, smaller.estimate)
    if own:  # both must have the same variances between groups
        lam = lam_of(smaller, 0) | {key: v for key, v in lam_of(larger, 0).items() if key in own}
        inner = refit(smaller, smaller.digest, lam)
    with np.errstate(divide="ignore", invalid="ignore"):
        return TermTests(larger, 0).against(inner)
