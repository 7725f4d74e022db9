"""What a report says, as tables of plain text that any format can lay out."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from basisfit._errors import listing
from basisfit._types import Floats, Integers
from basisfit.analysis.inference.shares import shares
from basisfit.analysis.inference.significance import TermTests, why_no_tests
from basisfit.analysis.inference.tables import coefficients_by_output
from basisfit.analysis.inference.term_table import terms_of_output
from basisfit.analysis.largest_residual import largest_residuals
from basisfit.io.batch import Kind
from basisfit.model import statistics
from basisfit.model.readable import readable
from basisfit.model.state import DegreeComparison, State
from basisfit.model.table import Table
from basisfit.rows.sample import Sample
from basisfit.solvers.estimate import of_output

_MOST_OUTPUTS = 6  # a table each; more is for a program to read
_MOST_WEIGHTS = 60  # a tall terminal of lines
_MOST_SMOOTH_WEIGHTS = 12  # a list that the eye still takes in
_LEVEL = 0.95  # the customary level, and the default of every interval
# Solving for more weights than this, outside a band, would hold a report up for seconds.
_MOST_RESOLVED = 500
_DIGITS = 7  # as R prints
# Rounding the printed weights may move the curve by this share of σ, which no one could notice.
_PRINTING_ERROR = 0.05


@dataclass(frozen=True)
class TextTable:
    """The first column holds names, and the others numbers."""

    header: tuple[str, ...]
    rows: Sequence[Sequence[str]]
    title: str = ""
    remarks: Sequence[str] = ()


def number(value: float, digits: int = _DIGITS) -> str:
    """A number for reading; a dash where there is none."""
    return "-" if np.isnan(value) else f"{value + 0.0:.{digits}g}"


def weight_digits(state: State) -> list[int]:
    """For each output, the significant digits with which the printed weights give the curve."""
    design, summary = state.design, state.summary
    sizes = np.sqrt(summary.sums_of_squares(centred=False) / summary.total_weight)
    for term, columns in zip(design.terms, design.slices, strict=True):
        if term.conversion():
            sizes[columns] = term.magnitudes(state.digest.ranges)
    summands = np.r_[[1] * design.intercept, sizes[design.layout.reported]]
    sigma = state.sigma * np.sqrt(summary.count / summary.total_weight)
    # An exact fit's σ is rounding, so there the targets' own spread sets the scale.
    spread = np.sqrt(summary.sums_of_squares(centred=True)[design.size :] / summary.total_weight)
    sigma = np.where(sigma > 1e-13 * sizes[design.size :], sigma, 1e-3 * spread)
    with np.errstate(all="ignore"):  # rounding to d digits changes a number by at most 5·10⁻ᵈ of it
        needed = np.log10(5 * summands @ np.abs(state.estimate.coef) / (_PRINTING_ERROR * sigma))
    return [int(np.clip(np.ceil(d), _DIGITS, 17)) if np.isfinite(d) else _DIGITS for d in needed]


def overview(state: State) -> str:
    """The rows, the freedom spent and the penalty, in one line."""
    penalty, lam = state.penalty, state.estimate.lam
    method = "maximum likelihood" if penalty is None else repr(penalty)
    if lam and penalty is not None and penalty.on_weights and not penalty.rule.is_given:
        method += f" chose lambda {_span(next(iter(lam.values())))}"
    rows, weights = state.summary.count, len(state.design.names)
    kind = "parameter" if _is_equation(state) else "weight"
    sizes = f"{rows:,.15g} row{'s' * (rows != 1)}, {weights} {kind}{'s' * (weights != 1)}"
    return f"{sizes}, edf {number(state.estimate.edf.mean(), 4)}; {method}"


def _is_equation(state: State) -> bool:
    return state.design.parameters == state.design.names


def tables(state: State, with_shares: bool = True) -> Iterator[TextTable]:
    """The weights, the terms' tests or shares, their penalties, any degrees, and the noise."""
    outputs = range(min(len(state.outputs), _MOST_OUTPUTS))
    for output, weights in enumerate(coefficients_by_output(state, _LEVEL, outputs)):
        found = [_weights(state, output, weights)]
        if not is_ranked(state):
            found.append(_term_tests(state, output, weights))
        elif with_shares:
            found.append(ranking(state, output))
        yield from (table for table in found if table.rows)
    deviations = statistics.group_deviations(state)
    smoothed = state.estimate.term_edf.keys() - deviations.keys()
    if state.is_smoothed and smoothed and not is_ranked(state):
        yield _penalised_terms(state, deviations)
    if deviations and not is_ranked(state):
        yield _random_terms(state, deviations)
    yield from map(_degrees, state.degrees)
    beta = statistics.precision(state.summary.count, state.estimate.rss)
    columns = state.outputs, state.noise_sd, beta, statistics.r_squared(state)
    rows = [
        (name, number(sd, 6), number(own, 6), number(r2, 12 if number(r2, 6) == "1" else 6))
        for name, sd, own, r2 in zip(*columns, strict=True)
    ]
    r2 = "R2" if statistics.fits_constant(state) or state.r2 is not None else "R2 about zero"
    yield TextTable(("output", "sigma", "beta", r2), _abridged(rows))


def is_ranked(state: State) -> bool:
    """Whether the terms are a table's many shrunk ones, which are listed by share and untested."""
    return state.design.is_tabular and state.is_smoothed


def ranking(state: State, output: int) -> TextTable:
    """The terms from the largest share down, and how much of the model cannot be read."""
    design, share = state.design, shares(state, output)
    spent = state.estimate.term_edf | readable(state).estimate.term_edf
    rows = []
    for place in np.argsort(-share, kind="stable"):
        label, size = design.labels[place], design.terms[place].size
        edf = (
            of_output(spent[label], output)
            if label in spent
            else size - design.layout.overlaps(place)
        )
        if size:
            rows.append((label, f"{share[place]:.1%}", f"{edf:.1f}"))
    said = [f"The shares add up to R2, {share.sum():.1%} of the target's variance."]
    said += [
        f"{own:.1%} lies in the block {label}, which cannot be read term by term."
        for term, label, own in zip(design.shown, design.labels, share, strict=False)
        if not term.is_readable
    ]
    if readable(state) is not state:
        said[-1] += " The other terms are ranked and drawn as fitted without it."
    return TextTable(("term", "share", "edf"), _abridged(rows), remarks=said)


def _degrees(degrees: DegreeComparison) -> TextTable:
    title, form, good = "BIC above best", ".1f", 0.0
    if degrees.tolerance is not None:
        title, form, good = "largest error", ".4g", degrees.tolerance
    rows = [
        (f"{degree}{' (chosen)' * bool(score <= good)}", number(sigma, 5), f"{score:{form}}")
        for degree, (sigma, score) in enumerate(zip(degrees.sigma, degrees.score, strict=True))
    ]
    return TextTable((f"degree of {degrees.term}", "sigma", title), rows)


def remarks(state: State, sample: Sample | None) -> Iterator[str]:
    """The largest residual, the likelihood, and what one must know to use the weights."""
    yield from map(str, largest_residuals(state, sample)[:_MOST_OUTPUTS])
    aic, bic = map(number, statistics.information_criteria(state))
    yield f"log-likelihood {number(statistics.log_likelihood(state))}, AIC {aic}, BIC {bic}"
    if state.chi_square:
        yield str(state.chi_square)
    noise = state.noise
    if found := [
        f"{key} {_listed(value)}" for key, value in noise.description(state.noise_sd).items()
    ]:
        yield f"noise: {', '.join([noise.keyword, *found])}"
    if noise.remark:
        yield noise.remark
    for kind, binds in (("binding", True), ("met without binding", False)):
        if labels := [label for label, own in state.estimate.binding.items() if own == binds]:
            yield f"constraints {kind}: {listing(labels)}"
    if len(state.outputs) > _MOST_OUTPUTS:
        yield f"Weights are shown for the first {_MOST_OUTPUTS} outputs; coef and --json have all."
    for name, kind in state.schema.kinds.items():
        if kind is Kind.DATE and _has_rates(state, name):
            also = "; its parameters are in days too" * bool(state.design.searched)
            yield f"{name} counts days since 1970-01-01 UTC, so its weights are per day{also}."
    for target in state.schema.targets:
        if target.is_computed:
            yield f"Weights, sigma and predictions are on the scale of {target.label}."
    known = " + ".join(variable.label for variable in state.schema.offsets)
    if known and state.r2 is None:
        yield f"Predictions include the offset {known}; R2 is of what it leaves."
    if state.outputs[1:] == ():
        yield from filter(None, _remarks_on_terms(state))


def _has_rates(state: State, column: str) -> bool:
    """Whether the column is in any term whose weights are read, unlike a trend's or a curve's."""
    return any(
        column in variable.columns and not (term.needs_prior or term.seasons or term.is_tabular)
        for term in state.design.terms
        for variable in (*term.variables, *term.computed)
    )


def _weights(state: State, output: int, weights: Table) -> TextTable:
    design = state.design
    # Smooth weights say less than their term's line in the table below, unless they are the model.
    listed, smoothed = np.ones(design.size, dtype=bool), state.is_smoothed
    is_long = design.size > _MOST_SMOOTH_WEIGHTS or len(design.factors) > 1
    for term, label, columns in zip(design.terms, design.labels, design.slices, strict=True):
        if (
            (is_long or term.is_random or term.is_tabular)
            and label in state.estimate.term_edf
            and smoothed
        ):
            listed[columns] = False
    has_intercept = listed.any() or not is_ranked(state)  # alone, it would only distract
    shown = np.flatnonzero(
        np.r_[[has_intercept] * design.intercept, listed[design.layout.reported]]
    )
    digits, ends = weight_digits(state)[output], _end_digits(weights)
    rows = [
        (
            design.names[j],
            number(weights["estimate"][j], digits),
            number(weights["stderr"][j], 4),
            *(number(weights[end][j], ends[j]) for end in ("lower", "upper")),
            _p(weights["p"][j]),
        )
        for j in shown
    ]
    header = ("parameter", "value") if _is_equation(state) else ("term", "weight")
    return TextTable(
        (*header, "std. error", f"{_LEVEL:.0%} from", "to", "p"),
        _abridged(rows),
        state.outputs[output] * (len(state.outputs) > 1),
        weights.remarks * bool(np.isnan(weights["p"][shown]).any()),
    )


def _end_digits(weights: Table) -> Integers:
    """For each interval, enough digits to show its width to two."""
    with np.errstate(all="ignore"):
        needed = np.log10(np.abs(weights["estimate"]) / weights["stderr"]) + 3
    return np.clip(np.nan_to_num(needed, posinf=0), 4, 15).astype(int)


def _term_tests(state: State, output: int, weights: Table) -> TextTable:
    design, tests = state.design, TermTests(state, output)
    if _is_equation(state) or why_no_tests(state):  # the weights' table says all that there is
        return TextTable((), [])
    places = range(len(design.shown))
    is_large = design.border[0].size > _MOST_RESOLVED
    slow = [p for p in places if p >= _MOST_WEIGHTS or (is_large and tests.needs_refit([p]))]
    reason = "testing would hold up this report; fit.terms() and --json do it"
    terms = terms_of_output(state, output, weights, dict.fromkeys(slow, reason))
    rows = [
        (term, number(edf, 4), number(statistic, 4), _p(p), f"{share:.1%}")
        for term, edf, statistic, p, share in zip(*terms.values(), strict=True)
    ]
    header = ("test of term", "edf", "F", "p", "share")
    return TextTable(header, _abridged(rows), remarks=terms.remarks)


def _p(value: float) -> str:
    """Far out in a tail, a p says more of the Gaussian's shape than of the rows."""
    return "<1e-16" if value < 1e-16 else number(value, 3)


def _penalised_terms(state: State, apart: Collection[str]) -> TextTable:
    design, lam = state.design, state.estimate.lam
    sizes = dict(zip(design.labels, (term.size for term in design.terms), strict=True))
    rows = []
    for label, edf in state.estimate.term_edf.items():
        own = [lam[key] for key in lam if key == label or key.startswith(f"{label}: ")]
        if label not in apart:
            rows.append((label, str(sizes[label]), _span(edf), ", ".join(map(_span, own))))
    return TextTable(("penalised term", "size", "edf", "lambda"), _abridged(rows))


def _random_terms(state: State, deviations: dict[str, Floats]) -> TextTable:
    sizes = dict(zip(state.design.labels, (term.size for term in state.design.terms), strict=True))
    rows = [
        (label, f"{sizes[label]:,}", _span(state.estimate.term_edf[label]), _span(sd))
        for label, sd in deviations.items()
    ]
    return TextTable(("random term", "levels", "edf", "sd"), _abridged(rows))


def _listed(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_listed, value[:_MOST_SMOOTH_WEIGHTS]))})"
    return number(value, 4) if isinstance(value, float) else str(value)


def _span(values: Any) -> str:
    low, high = number(np.min(values), 4), number(np.max(values), 4)
    return low if low == high else f"{low} to {high}"


def _abridged(rows: Sequence[Sequence[str]]) -> Sequence[Sequence[str]]:
    if len(rows) <= _MOST_WEIGHTS:
        return rows
    more = f"and {len(rows) - _MOST_WEIGHTS:,} more"
    return [*rows[:_MOST_WEIGHTS], (more, *[""] * (len(rows[0]) - 1))]


def _remarks_on_terms(state: State) -> Iterator[str]:
    design, summary, weights = state.design, state.summary, state.estimate.weights[:, 0]
    constant = weights[0] + summary.target_shift[0] - summary.design_shift @ weights[1:]
    for term, columns in zip(design.terms, design.slices, strict=True):
        yield term.remark(weights[1:][columns], None if design.terms[1:] else constant)
