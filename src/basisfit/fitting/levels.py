"""A fit for each level of a column, from one reading of the rows.

Each level goes through the pipeline as a source of its own. Where that would come to plain least
squares on the same functions, the levels' summaries are made side by side instead.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace

import numpy as np

from basisfit._errors import BasisfitError, Note, listing
from basisfit._types import Floats
from basisfit.bases.design import Design
from basisfit.bases.freezing import freeze
from basisfit.fitting import updating
from basisfit.fitting.constraining import constrained
from basisfit.fitting.method import Method
from basisfit.fitting.pipeline import fit_request
from basisfit.fitting.request import Request, require_apart
from basisfit.io.batch import Batch
from basisfit.model.levels import LevelStates, StateStack
from basisfit.model.state import State
from basisfit.rows.cleaning import Roles, RowError, clean, log_jacobians
from basisfit.rows.dataset import Dataset, SourceDataset
from basisfit.rows.level_spool import LevelSpool
from basisfit.rows.levels import LevelRows, LevelSource
from basisfit.rows.rows import Chunk, concatenate
from basisfit.rows.sample import Sample
from basisfit.rows.source import Source
from basisfit.rows.spool import Tape
from basisfit.rows.survey import Look, survey
from basisfit.summary.stack import DigestStack, stacked_factors

# Past about this many cells in a level, or columns, the pipeline's few milliseconds cost little.
_MOST_STACKED_CELLS, _MOST_STACKED_FUNCTIONS = 1 << 18, 64
_GROUP = "\0group"  # no column of the user's has this name


@dataclass(frozen=True, eq=False)
class LevelSamples:
    """The rows behind each level's fit, for checks and plots: ``taken``, or else in ``rows``."""

    rows: LevelRows | None
    roles: Roles
    taken: dict[str, Sample]

    def of(self, level: str) -> Sample:
        """One level's."""
        if level in self.taken or self.rows is None:
            return self.taken[level]
        return survey(Dataset(clean(iter([self.rows.of(level)]), self.roles))).sample


def fit_levels(
    request: Request, source: Source, method: Method, by: str
) -> tuple[LevelStates, LevelSamples]:
    """Fit every level that can be fitted, and say why the others cannot."""
    roles = request.schema.roles
    require_apart(by, roles.columns)
    if request.finds_terms:
        raise BasisfitError(
            f"auto() would find other terms for each level of {by!r}; leave out by, so that the "
            "column is one of its inputs, or give by the formula that auto() found"
        )
    may_stack = _may_stack(request, method)
    if not (may_stack or source.in_memory or source.distributed):
        with closing(Tape()) as tape:
            spool = LevelSpool(source, by, roles.columns, tape)
            notes = (*source.notes, *_about_rows_without_level(spool, by, source, roles))
            states, samples = _each_alone(request, method, spool.sources(), LevelStates(by, {}))
        return replace(states, notes=notes), LevelSamples(None, roles, samples)
    rows = LevelRows.read(source, by, roles.columns)
    notes = (*source.notes, *_about_rows_without_level(rows, by, source, roles))
    stack = _stacked(request, source, method, rows) if may_stack and rows.spans else None
    states = LevelStates(by, {}, stack, notes=notes)
    left = (level for level in rows.spans if level not in states.places)
    sources = ((level, LevelSource(source, rows, level)) for level in left)
    states, samples = _each_alone(request, method, sources, states)
    return states, LevelSamples(rows, roles, samples)


def _each_alone(
    request: Request, method: Method, sources: Iterable[tuple[str, Source]], others: LevelStates
) -> tuple[LevelStates, dict[str, Sample]]:
    """These levels through the pipeline, beside the others."""
    by, alone, samples, failed = others.by, {}, {}, {}
    for level, source in sources:
        try:
            state, samples[level] = fit_request(request, source, method)
            alone[level] = _determined(state)
        except BasisfitError as error:
            failed[level] = str(error)
    if not alone and not others.stack:
        if not failed:
            raise BasisfitError(f"no row has a value in column {by!r}, so there is nothing to fit")
        level, reason = next(iter(failed.items()))
        raise BasisfitError(f"no level of {by!r} could be fitted; for {level!r}, {reason}")
    return replace(others, alone=alone, failed=failed), samples


def update_levels(states: LevelStates, rows: Iterable[tuple[str, SourceDataset]]) -> LevelStates:
    """With these rows of each level. One that failed has no summary to add them to."""
    alone, lost = {level: states.state(level) for level in states.levels}, []
    for level, own in rows:
        if level in states.failed:
            lost.append(level)
        else:
            updating.require_mergeable(alone[level])
            alone[level] = updating.update(alone[level], own)
    message = (
        f"the new rows of {states.by} {listing(lost)} were left out, as there is no fit to add "
        "them to; fit all the rows of such a level, and merge"
    )
    notes = (*states.notes, *[Note("level-failed", message)] * bool(lost))
    return replace(states, alone=alone, stack=None, notes=tuple(dict.fromkeys(notes)))


def merge_levels(parts: Sequence[LevelStates]) -> LevelStates:
    """All the levels of these, each merged where several have it."""
    if len(columns := dict.fromkeys(part.by for part in parts)) > 1:
        raise BasisfitError(f"the fits are by different columns, {listing(columns)}; rename one")
    if len(formulas := dict.fromkeys(part.schema.formula for part in parts)) > 1:
        raise BasisfitError(f"the fits have different models, {listing(formulas)}; fit them alike")
    found: dict[str, list[State]] = {}
    for part in parts:
        for level in part.levels:
            found.setdefault(level, []).append(part.state(level))
    failed = {level: reason for part in parts for level, reason in part.failed.items()}
    lost = [
        Note(
            "level-failed", f"for {parts[0].by} {listing(both)}, rows that gave no fit are left out"
        )
        for both in [sorted(failed.keys() & found.keys())]
        if both
    ]
    return LevelStates(
        parts[0].by,
        {level: updating.merge(own) if own[1:] else own[0] for level, own in found.items()},
        failed={level: reason for level, reason in failed.items() if level not in found},
        notes=tuple(dict.fromkeys([*(note for part in parts for note in part.notes), *lost])),
    )


def _about_rows_without_level(
    rows: LevelRows | LevelSpool, by: str, source: Source, roles: Roles
) -> Iterator[Note]:
    count, row = rows.without_level
    if count:
        if roles.missing == "error":
            problem = "the value is missing; fill it in, or use missing='drop' to leave the row out"
            raise RowError(by, row, problem).located(source.locate)
        yield Note("missing", f"{count:,} row(s) with no {by} were left out")


def _determined(state: State) -> State:
    """Among thousands of levels, one of many equal solutions would pass for the only one."""
    if places := state.estimate.undetermined:
        raise BasisfitError(
            f"its {state.summary.count:g} row(s) do not determine "
            f"{listing(state.design.names[place] for place in places)}; it needs more different "
            "rows, or the model fewer functions"
        )
    return state


def _may_stack(request: Request, method: Method) -> bool:
    """Whether one design could serve all the levels, as far as can be told without the rows."""
    families = [family for factors in request.plan for family in factors]
    return not (
        not request.intercept
        or request.searched
        or request.notes
        or request.schema.matrix
        or method.noise.rereads_rows
        or not all(f.follows_rows and not f.chooses_degree and not f.categories for f in families)
    )


def _stacked(
    request: Request, source: Source, method: Method, rows: LevelRows
) -> StateStack | None:
    """The levels that need no more than a summary under the design of all the rows."""
    with suppress(BasisfitError):  # the pipeline will say which levels it is about
        roles, levels = request.schema.roles, list(rows.spans)
        offered, chunks = _cleaned(rows, roles)
        look = Look(survey(Dataset(chunks)), request.schema.kinds, Dataset(chunks))
        design = constrained(freeze(request.plan, look, True), request.schema, method)
        if design.is_constrained or design.layout.redundancy or method.penalty_for(design):
            return None
        if design.size > _MOST_STACKED_FUNCTIONS:
            return None
        if look.survey.length * design.size > _MOST_STACKED_CELLS * len(levels):
            return None
        groups, digests = _digests(design, offered, chunks, roles, tuple(look.survey.ranges))
        is_plain = digests.is_well_conditioned(look.survey.ranges)
        if not len(kept := np.flatnonzero(is_plain & (digests.count >= design.size + 2))):
            return None
        names = tuple(levels[group] for group in groups[kept])
        template = fit_request(request, LevelSource(source, rows, names[0]), method).state
        return None if template.notes else StateStack(names, template, digests.take(kept))
    return None


def _cleaned(rows: LevelRows, roles: Roles) -> tuple[Batch, list[Chunk]]:
    """The rows with their level's number, and the usable ones; less any level with a bad cell."""
    lengths = [span.stop - span.start for span in rows.spans.values()]
    groups = np.repeat(np.arange(float(len(lengths))), lengths)
    batch = replace(rows.batch, loose={**rows.batch.loose, _GROUP: groups})
    with suppress(RowError):
        return batch, list(clean(iter([batch]), roles))
    is_kept = np.ones(batch.length, dtype=bool)
    for span in _faulty(batch, list(rows.spans.values()), roles):
        is_kept[span] = False
    batch = batch.take(np.flatnonzero(is_kept))
    return batch, list(clean(iter([batch]), roles))


def _faulty(batch: Batch, spans: list[slice], roles: Roles) -> Iterator[slice]:
    """Those of these adjacent spans that hold a bad cell, by halving."""
    try:
        list(clean(iter([batch.take(slice(spans[0].start, spans[-1].stop))]), roles))
    except RowError:
        if not (half := len(spans) // 2):
            yield spans[0]
            return
        yield from _faulty(batch, spans[:half], roles)
        yield from _faulty(batch, spans[half:], roles)


def _digests(
    design: Design, offered: Batch, chunks: list[Chunk], roles: Roles, keys: tuple[str, ...]
) -> tuple[np.ndarray, DigestStack]:
    """The numbers of the levels that have usable rows, and their digests."""
    rows = concatenate([chunk.rows for chunk in chunks])
    members = np.asarray(rows.batch[_GROUP]).astype(int)
    starts = np.flatnonzero(np.diff(members, prepend=-1))
    groups = members[starts]

    def totals(values: Floats) -> Floats:
        return np.add.reduceat(values, starts)

    exists = (offered.matrix(roles.multipliers) != 0).all(1)
    existing = np.bincount(np.asarray(offered[_GROUP]).astype(int), exists)[groups]
    columns = (np.asarray(rows.batch[key]) for key in keys)
    ends = np.array(
        [[end.reduceat(c, starts) for end in (np.minimum, np.maximum)] for c in columns]
    )
    return groups, DigestStack(
        design,
        keys,
        *stacked_factors(design, rows, starts),
        count=totals(rows.repeats),
        log_weight=np.zeros(len(starts))
        if rows.weights is None
        else totals(np.log(rows.weights) * rows.repeats),
        ranges=np.moveaxis(ends, -1, 0),
        missing=existing.astype(int) - np.diff(starts, append=len(rows)),
        log_jacobian=totals(np.broadcast_to(log_jacobians(rows, roles), len(rows))),
    )
