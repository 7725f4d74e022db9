"""More rows for a fitted model, from data or from another fit."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

from basisfit._errors import BasisfitError, listing
from basisfit.bases.families.random import nests
from basisfit.fitting.sizing.adapting import adapted
from basisfit.model.schema import Schema
from basisfit.model.state import State
from basisfit.rows.dataset import SourceDataset, StreamDataset, dataset_for
from basisfit.rows.survey import Survey, Surveyed, require_ordinary_magnitudes
from basisfit.solvers.solve import solve
from basisfit.summary.digest import Digest


def require_mergeable(state: State) -> None:
    """Refuse a fit that its summary alone cannot reproduce."""
    if state.design.searched:
        raise BasisfitError(
            f"this fit cannot be updated or merged: its functions depend on "
            f"{listing(state.design.searched)}, which more rows would change, and a summary holds "
            "only for one value; fit all the rows afresh, with start=fit.parameters"
        )
    if not state.noise.can_update:
        raise BasisfitError(
            f"a fit with {state.noise.spelling} cannot be updated or merged, because its "
            "rows were weighted by that fit itself; fit all the rows afresh"
        )
    if state.penalty is not None and state.penalty.rule.needs_rows:
        raise BasisfitError(
            f"this fit cannot be updated or merged: lam={state.penalty.lam!r} needs rows or folds "
            "that are no longer held; fit with a number, 'gcv' or 'evidence' as lam"
        )


def update(state: State, rows: SourceDataset) -> State:
    """The fit of the earlier rows and these, with λ chosen afresh."""
    if state.schema.sigma and not rows.roles.sigma:
        raise BasisfitError("this fit was given sigma, so give these rows sigma and not weights")
    dataset = dataset_for(rows.source, rows.roles)
    streaming = isinstance(dataset, StreamDataset)
    first = dataset.head if isinstance(dataset, StreamDataset) else dataset
    seen = first.reduce(partial(Survey.of, nests=nests(state.design.terms)), Survey.merge)
    if seen is None or (seen.length == 0 and not streaming):
        missing = state.digest.missing + (seen.missing if seen else 0)
        return replace(state, digest=replace(state.digest, missing=missing))
    require_ordinary_magnitudes(seen.ranges)
    design = state.design if streaming else state.design.covering(seen)
    digest = state.noise.digest(design, Surveyed(dataset) if streaming else dataset, seen)
    notes = tuple(dict.fromkeys(state.notes + rows.source.notes))
    return _solved(replace(state, notes=notes), state.digest.merge(digest))


def merge(states: Sequence[State]) -> State:
    """The fit of all the fits' rows, with λ chosen afresh."""
    first = states[0]
    for state in states:
        require_mergeable(state)
        if state.noise != first.noise and not (state.noise.is_white and first.noise.is_white):
            raise BasisfitError(
                "the fits differ in how their batches scatter; add the rows to one with update, or "
                "give each spline a size= to take all rows as independent"
            )
        if state.noise != first.noise:
            raise BasisfitError("some of the fits were given sigma; give it to all, or to none")
        if state.schema.targets != first.schema.targets:
            own, theirs = (listing(t.label for t in s.schema.targets) for s in (first, state))
            raise BasisfitError(f"the fits have different targets, {own} and {theirs}; rename one")
        for name, kind in first.schema.kinds.items():
            if (other := state.schema.kinds.get(name, kind)) != kind:
                raise BasisfitError(
                    f"column {name!r} holds a {kind} in one fit and a {other} in another; "
                    "give it the same form in both"
                )
        labels = [one.estimate.binding.keys() for one in (first, state)]
        if labels[0] != labels[1] or state.design.constraints != first.design.constraints:
            own, theirs = (listing(each) or "none" for each in labels)
            raise BasisfitError(
                f"the fits have different constraints, {own} and {theirs}; fit them with the same"
            )
    digest = reduce(Digest.merge, (state.digest for state in states))
    for state in states:
        if state.penalty != first.penalty:
            raise BasisfitError(
                f"the fits have different penalties, {first.penalty!r} and {state.penalty!r}; "
                "fit them with the same one"
            )
    notes = tuple(dict.fromkeys(note for state in states for note in state.notes))
    return _solved(replace(first, schema=_joint_schema(states), notes=notes), digest)


def _joint_schema(states: Sequence[State]) -> Schema:
    """Further rows are expected to have the weights and counts that any of the fits had."""
    schemas = [state.schema for state in states]
    weights, counts = {s.weights for s in schemas} - {None}, {s.counts for s in schemas} - {None}
    if len(counts) > 1:
        raise BasisfitError(
            f"the fits have different columns of counts, {listing(counts)}; rename one"
        )
    apart = len(weights) > 1 or any(schema.weighted_apart for schema in schemas)
    apart |= any(schema.sigma != schemas[0].sigma for schema in schemas)
    weight = None if apart else next(iter(weights), None)
    return replace(
        schemas[0], weights=weight, counts=next(iter(counts), None), weighted_apart=apart
    )


def _solved(state: State, digest: Digest) -> State:
    digest = adapted(digest, state.penalty, afresh=True)
    estimate = solve(
        digest.design,
        digest.summary,
        digest.ranges,
        state.penalty,
        variance=state.noise.known_variance,
    )
    r2 = None if state.r2 is None else math.nan  # it took the rows, which are gone
    return replace(state, digest=digest, estimate=estimate, degrees=(), r2=r2, largest_residuals=())
