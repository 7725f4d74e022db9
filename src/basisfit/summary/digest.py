"""A summary together with the basis that it is of: all that is kept of the rows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from basisfit._errors import BasisfitError, Note, listing
from basisfit._numerics.local_rows import Functionals
from basisfit._plain import storable
from basisfit.bases.design import Design
from basisfit.bases.families.random import nests
from basisfit.rows.dataset import Dataset
from basisfit.rows.survey import Ranges, Survey, Surveyed, merge_ranges
from basisfit.summary.bordered_building import summarise_bordered
from basisfit.summary.building import Solver, Splitter, summarise_groups, whole_chunk
from basisfit.summary.rearranging import rearranged
from basisfit.summary.summary import Summary

_HOW_TO_SHARE = (
    "to share a basis, fit both with the same formula and leave nothing to the data (size= and "
    "domain= for a spline, period= for fourier), or add rows to one fit with update"
)


@storable("digest")
@dataclass(frozen=True, eq=False)
class Digest:
    """A design, the summary of some rows under it, their ranges, and how many were left out.

    ``log_jacobian`` is as in `Chunk`, or NaN where it is not known.
    """

    design: Design
    summary: Summary
    ranges: Ranges
    missing: int = 0
    log_jacobian: float = math.nan

    @cached_property
    def reporting(self) -> Functionals:
        """The reported weights as functionals of the working ones, but for the target's shift."""
        layout = self.design.layout
        return layout.named(layout.quickest_matrix(self.summary.design_shift))

    def under(self, design: Design) -> Digest:
        """The same rows for a design that this one can express."""
        if design is self.design:
            return self
        return self._rearranged(design, range(len(design.terms)))

    def _rearranged(self, design: Design, sources: Sequence[int]) -> Digest:
        summary = rearranged(self.summary, self.design, design, sources)
        return replace(self, design=design, summary=summary)

    def merge(self, other: Digest) -> Digest:
        """The digest of both sets of rows, if their bases span the same functions."""
        other = other._in_order(self.design.labels)
        design = self.design if other.design is self.design else _united(self.design, other.design)
        summary = self.under(design).summary.merge(other.under(design).summary)
        ranges = merge_ranges(self.ranges, other.ranges)
        missing, jacobian = self.missing + other.missing, self.log_jacobian + other.log_jacobian
        return Digest(design, summary, ranges, missing, jacobian)

    def _in_order(self, labels: tuple[str, ...]) -> Digest:
        """The terms rearranged, if they are these in another order."""
        design = self.design
        if labels == design.labels or set(labels) != set(design.labels):
            return self
        return self.select([design.labels.index(label) for label in labels])

    def select(self, places: Sequence[int]) -> Digest:
        """The same rows under the terms at these positions."""
        return self._rearranged(self.design.select(places)[0], places)

    def without(self, place: int) -> Digest:
        """The same rows with one term dropped. A product that holds its functions keeps them."""
        return self.select([other for other in range(len(self.design.terms)) if other != place])

    def notes(self) -> Iterator[Note]:
        """Rows that were left out, and rows that the basis was not laid out for."""
        if self.missing:
            yield Note(
                "missing",
                f"{self.missing:,} {'row was' if self.missing == 1 else 'rows were'} left out for "
                "a missing value; missing='error' refuses such rows instead",
            )
        for place, term in enumerate(self.design.terms):
            for variable, (start, end) in term.domains.items():
                low, high = self.ranges[variable.key]
                if low < start or high > end:
                    label = self.design.labels[place]
                    yield Note(
                        "outside-domain",
                        f"{variable.label!r} runs from {low:g} to {high:g}, but {label} is laid "
                        f"out from {start:g} to {end:g} and cannot bend beyond; fit afresh with a "
                        "domain= that covers every row",
                    )


def _united(first: Design, second: Design) -> Design:
    if first.labels != second.labels or first.intercept != second.intercept:
        first_terms, second_terms = (
            listing(["Intercept"] * design.intercept + list(design.labels))
            for design in (first, second)
        )
        raise BasisfitError(
            f"the fits have different terms, {first_terms} and {second_terms}; {_HOW_TO_SHARE}"
        )
    terms = []
    for label, own, theirs in zip(first.labels, first.terms, second.terms, strict=True):
        united = own.united(theirs)
        if united is None:
            what = "knots, centres, widths, period or axes"
            if own.size != theirs.size:
                what = f"size ({own.size} and {theirs.size})"
            elif own.domains != theirs.domains:
                a, b = (
                    ", ".join(f"{low:g} to {high:g}" for low, high in term.domains.values())
                    for term in (own, theirs)
                )
                what = f"domain ({a}, and {b})"
            raise BasisfitError(f"the fits' {label} terms differ in {what}; {_HOW_TO_SHARE}")
        terms.append(united)
    return first.with_terms(terms)


def digest_groups(
    design: Design,
    dataset: Dataset,
    survey: Survey,
    split: Splitter = whole_chunk,
    penalised: Solver | None = None,
) -> list[Digest]:
    """A digest of each group of rows; the first carries the survey's totals.

    A `Surveyed` dataset has been seen only as far as ``survey`` goes, and surveys the rest itself.
    """
    if dataset.repeatable:
        summaries = _summaries(design, dataset, survey, split, penalised)
    else:
        design, summaries = _of_stream(design, dataset, split)
    if isinstance(dataset, Surveyed) and dataset.survey is not None:
        survey = dataset.survey
    first = Digest(design, summaries[0], survey.ranges, survey.missing, survey.log_jacobian)
    return [first, *(Digest(design, summary, survey.ranges, 0, 0.0) for summary in summaries[1:])]


def _summaries(
    design: Design,
    dataset: Dataset,
    survey: Survey,
    split: Splitter,
    penalised: Solver | None = None,
) -> list[Summary]:
    summarise = summarise_bordered if design.wide else summarise_groups
    return summarise(design, dataset, survey, split, penalised)


def _of_stream(design: Design, dataset: Dataset, split: Splitter) -> tuple[Design, list[Summary]]:
    """Each chunk is checked while it is at hand, and may widen a polynomial or add a level."""
    totals: list[Summary] = []
    for chunk in dataset.chunks():
        if len(chunk.rows):
            seen = Survey.of(chunk, nests(design.terms))
            wider = design.covering(seen)
            if wider is not design:
                totals = [rearranged(t, design, wider, range(len(wider.terms))) for t in totals]
            design = wider
            parts = _summaries(design, Dataset([chunk]), seen, split)
            totals = list(map(Summary.merge, totals, parts)) if totals else parts
    return design, totals
