"""What the residuals say against the model, each finding with its evidence and its remedy."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from basisfit._errors import listing
from basisfit._types import Floats
from basisfit.analysis.checks.diagnosis import Diagnosis, diagnose
from basisfit.analysis.checks.finding import Finding
from basisfit.analysis.checks.residuals import all_residuals
from basisfit.analysis.checks.trials import Allowance, Trials
from basisfit.analysis.checks.unused import unused_groups
from basisfit.fitting.method import Method
from basisfit.io.batch import Labels
from basisfit.model.schema import Schema
from basisfit.model.state import State
from basisfit.rows.sample import Sample
from basisfit.rows.source import Source

__all__ = ["Finding", "Origin", "check", "check_levels"]

# In the order of reporting, in which a cause comes before its symptoms.
_CODES = (
    "clustered",
    "multimodal",
    "basis-too-small",
    "autocorrelated",
    "uneven-noise",
    "outliers",
)
# After a search of terms, which has weighed finer ones, and to whose many a mixture takes minutes.
_BEYOND_SEARCH = {
    "multimodal": "; the table may lack a column that tells them apart",
    "basis-too-small": "; auto() found nothing finer that earned its place, so look at that plot",
}
_MOST_OUTPUTS = 4  # bounds the time, as each output is diagnosed in full
_MOST_LEVELS_TRIED = 4  # bounds the time, as each remedy is fitted to each
_ROWS_SCREENED = 2048  # as many as the full diagnosis examines
_MOST_CELLS_KEPT = 1 << 23  # 64 MB: a fit keeps no larger table alive for the sake of its checks


@dataclass(frozen=True)
class Origin:
    """How a fit was made, and its data, which may have further columns. A copy has neither.

    ``asked`` is the formula as it was given, if a search then replaced some of its terms.
    """

    method: Method | None = None
    source: Source | None = None
    asked: str = ""

    @staticmethod
    def of(
        method: Method, source: Source, schema: Schema, rows: float, asked: str = ""
    ) -> "Origin":
        """With the source only if it is small, and has columns that the model does not use."""
        width, used = len(source.names), len(schema.roles.columns)
        is_kept = source.in_memory and width > used and width * rows <= _MOST_CELLS_KEPT
        return Origin(method, source if is_kept else None, asked)

    def __reduce__(self) -> tuple[Any, ...]:
        return Origin, ()


def check(state: State, sample: Sample, origin: Origin) -> tuple[Finding, ...]:
    """The faults that the sampled rows show; none that the fit's noise has done all it can for."""
    return check_levels({"": (state, sample)}, origin)


def check_levels(
    fits: Mapping[str, tuple[State, Sample]], origin: Origin, by: str = ""
) -> tuple[Finding, ...]:
    """For fits of one model to the levels of ``by``: each finding has one remedy for them all."""
    states, samples = (list(part) for part in zip(*fits.values(), strict=True))
    # A search has weighed every column that it was not told to leave out.
    source = None if origin.asked else origin.source
    if source and source.repeatable and not source.distributed:
        samples = unused_groups(states[0].schema, samples, source)
    outputs = states[0].outputs
    found: dict[int, dict[str, Diagnosis]] = {}
    for level, state, sample in zip(fits, states, samples, strict=True):
        residuals = all_residuals(state, sample)
        for output in _suspects(state, sample, residuals):
            one = diagnose(state, sample, residuals[:, output], output, len(outputs) * len(fits))
            if one.faults:
                found.setdefault(output, {})[level] = one
    findings, allowance = list[Finding](), Allowance()
    for output, own in sorted(found.items()):
        whose = f"for {outputs[output]}, " * (len(outputs) > 1)
        findings += _findings(own, origin, by, whose, allowance)
    return tuple(findings)


def _findings(
    found: dict[str, Diagnosis], origin: Origin, by: str, whose: str, allowance: Allowance
) -> Iterator[Finding]:
    searches: dict[tuple[str, ...], Trials] = {}
    for code in _CODES:
        if not (levels := [level for level, one in found.items() if code in one.faults]):
            continue
        if (tried := tuple(levels[:_MOST_LEVELS_TRIED])) not in searches:
            searches[tried] = Trials(
                [found[level] for level in tried], origin.method, allowance, origin.asked
            )
        beyond = _BEYOND_SEARCH.get(code, "") * bool(origin.asked)
        remedy, suffices = ({}, True) if beyond else searches[tried].remedy(code)
        where = f"for {by} {listing(levels)}{f'; for {levels[0]!r}' * (len(levels) > 1)}, "
        evidence = where * bool(by) + whose + found[levels[0]].faults[code].evidence + beyond
        if code == "basis-too-small" and found[levels[0]].state.design.parameters:
            evidence += ", so the model lacks something"
        if whose and "noise" in remedy:
            evidence += "; a model of the noise needs that output on its own"
        if not suffices:
            evidence += "; no change that was tried removes " + (
                "all of this" if remedy else "this"
            )
        yield Finding.of(code, evidence, remedy)


def _suspects(state: State, sample: Sample, residuals: Floats) -> list[int]:
    """The outputs to examine: of many, those that quick statistics find the least Gaussian."""
    if residuals.shape[1] <= _MOST_OUTPUTS or len(residuals) < 2 * _MOST_OUTPUTS:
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
