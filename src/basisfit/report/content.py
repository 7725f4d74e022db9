"""What a report says, as tables of plain text that any format can lay out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from basisfit.api.fit import Fit
from basisfit.bases.polynomial import PolynomialTerm
from basisfit.io.batch import Kind
from basisfit.solvers.penalties import Smooth

_MOST_OUTPUTS = 6
_MOST_WEIGHTS = 60
_MOST_SMOOTH_WEIGHTS = 12
_DIGITS = 7


@dataclass(frozen=True)
class Table:
    """The first column holds names, and the others numbers."""

    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]
    title: str = ""


def number(value: float, digits: int = _DIGITS) -> str:
    """A number for reading; a dash where there is none."""
    return "-" if np.isnan(value) else f"{value + 0.0:.{digits}g}"


def overview(fit: Fit) -> str:
    """The rows, the freedom spent and the penalty, in one line."""
    penalty = fit._state.penalty
    method = "maximum likelihood" if penalty is None else repr(penalty)
    if fit.lam and penalty is not None and penalty.rule and not isinstance(penalty, Smooth):
        method += f" chose lambda {_span(next(iter(fit.lam.values())))}"
    return f"{fit.n:,} rows, {len(fit.names)} weights, edf {number(np.mean(fit.edf), 4)}; {method}"


def tables(fit: Fit) -> Iterator[Table]:
    """The weights, the penalised terms, any comparison of degrees, and the noise."""
    yield from _weights(fit)
    if isinstance(fit._state.penalty, Smooth) and fit.lam:
        yield _penalised_terms(fit)
    for degrees in fit._state.degrees:
        rows: list[tuple[str, ...]] = [
            (f"{degree}{' (chosen)' * bool(score == 0)}", number(sigma, 5), f"{score:.1f}")
            for degree, (sigma, score) in enumerate(zip(degrees.sigma, degrees.score, strict=True))
        ]
        yield Table((f"degree of {degrees.term}", "sigma", "BIC above best"), rows)
    columns = [np.atleast_1d(values) for values in (fit.sigma, fit.beta, fit.r2)]
    rows = [(name, *(number(c[k], 6) for c in columns)) for k, name in enumerate(fit.outputs)]
    yield Table(("output", "sigma", "beta", "R2"), _abridged(rows, _MOST_WEIGHTS))


def remarks(fit: Fit) -> Iterator[str]:
    """The likelihood, and what one must know to use the weights."""
    state = fit._state
    yield (
        f"log-likelihood {number(fit.log_likelihood)}, AIC {number(fit.aic)}, BIC {number(fit.bic)}"
    )
    if fit.noise["kind"] != "constant":
        found = [f"{key} {_listed(value)}" for key, value in fit.noise.items() if key != "kind"]
        yield f"noise: {', '.join([fit.noise['kind'], *found])}"
    if fit.noise["kind"] == "mixture":
        yield "The weights and sigma above are the single least-squares curve's, not the mixture's."
    if len(fit.outputs) > _MOST_OUTPUTS:
        yield f"Weights are shown for the first {_MOST_OUTPUTS} outputs; coef and --json have all."
    for name, kind in state.schema.kinds.items():
        if kind is Kind.DATE:
            yield f"{name} counts days since 1970-01-01 UTC, so its weights are per day."
    for target in state.schema.targets:
        if target.transforms:
            yield f"Weights, sigma and predictions are on the scale of {target.label}."
    if fit.outputs[1:] == ():
        yield from _centred_forms(fit)


def _weights(fit: Fit) -> Iterator[Table]:
    design = fit._state.design
    # A long run of smooth weights says less than its term's line in the table below.
    listed, smoothed = np.ones(design.size, dtype=bool), isinstance(fit._state.penalty, Smooth)
    for term, label, columns in zip(design.terms, design.labels, design.slices, strict=True):
        if term.size > _MOST_SMOOTH_WEIGHTS and label in fit.term_edf and smoothed:
            listed[columns] = False
    shown = np.flatnonzero(np.r_[[True] * design.intercept, listed[design.layout.reported]])
    coef, stderr = (values.reshape(len(fit.names), -1) for values in (fit.coef, fit.stderr))
    for k, output in enumerate(fit.outputs[:_MOST_OUTPUTS]):
        rows: list[tuple[str, ...]] = [
            (fit.names[j], number(coef[j, k]), number(stderr[j, k], 4)) for j in shown
        ]
        if rows:
            title = output if len(fit.outputs) > 1 else ""
            yield Table(("term", "weight", "std. error"), _abridged(rows, _MOST_WEIGHTS), title)


def _penalised_terms(fit: Fit) -> Table:
    design, lam = fit._state.design, fit.lam
    sizes = dict(zip(design.labels, (term.size for term in design.terms), strict=True))
    rows: list[tuple[str, ...]] = []
    for label, edf in fit.term_edf.items():
        own = [lam[key] for key in lam if key == label or key.startswith(f"{label}: ")]
        rows.append((label, str(sizes[label]), _span(edf), ", ".join(map(_span, own))))
    return Table(("penalised term", "size", "edf", "lambda"), _abridged(rows, _MOST_WEIGHTS))


def _listed(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_listed, value[:_MOST_SMOOTH_WEIGHTS]))})"
    return number(value, 4) if isinstance(value, float) else str(value)


def _span(values: Any) -> str:
    low, high = number(np.min(values), 4), number(np.max(values), 4)
    return low if low == high else f"{low} to {high}"


def _abridged(rows: list[tuple[str, ...]], most: int) -> list[tuple[str, ...]]:
    if len(rows) <= most:
        return rows
    return [*rows[:most], (f"and {len(rows) - most:,} more", *[""] * (len(rows[0]) - 1))]


def _centred_forms(fit: Fit) -> Iterator[str]:
    """Far from the origin, powers cancel so heavily that their printed weights lose the curve."""
    state = fit._state
    weights, shift = state.estimate.weights[:, 0], state.summary.design_shift
    for term, columns in zip(state.design.terms, state.design.slices, strict=True):
        if not isinstance(term, PolynomialTerm) or term.size == 0:
            continue
        own = weights[1:][columns]
        reach = np.abs(term.centres) * term.scales + 1
        cancellation = np.abs(own) @ np.prod((2 * reach) ** term.powers, axis=1)
        if reach.max() < 3 or cancellation <= 1e4 * np.abs(own).sum():
            continue
        warning = f"The raw coefficients of {term.label} cancel, so rounded they lose the fit."
        if len(term.inputs) > 1:
            yield f"{warning} Use predict or export, or centre the columns."
            continue
        alone = len(state.design.terms) == 1
        constant = weights[0] + state.summary.target_shift[0] - shift @ weights[1:] if alone else 0
        powers = chebyshev.cheb2poly(np.r_[constant, own])
        powers *= term.scales[0] ** np.arange(len(powers))
        terms = [f"{value:.12g} u" + f"^{k}" * (k > 1) for k, value in enumerate(powers)]
        curve = " + ".join([f"{powers[0]:.12g}" if alone else "a constant", *terms[1:]])
        yield (
            f"{warning} Centred, with u = {term.arguments} - {term.centres[0]:.17g}, it is {curve}"
        ).replace("+ -", "- ")
