"""A fit for each level of a column, from one reading of the rows.

Each level goes through the pipeline as a source of its own. Where that would come to plain least
squares on the same functions, the levels' summaries are made side by side instead.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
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
from basisfit.fitting.request import Request
from basisfit.io.batch import Batch
from basisfit.model.levels import LevelStates, StateStack
from basisfit.model.state import State
from basisfit.rows.cleaning import Roles, RowError, clean, log_jacobians
from basisfit.rows.dataset import Dataset
from basisfit.rows.levels import LevelRows, LevelSource
from basisfit.rows.rows import Chunk, concatenate
from basisfit.rows.sample import Sample
from basisfit.rows.source import Source
from basisfit.rows.survey import Look, survey
from basisfit.summary.stack import DigestStack, stacked_factors

# Past about this many cells in a level, or columns, the pipeline's few milliseconds cost little.
_MOST_STACKED_CELLS, _MOST_STACKED_FUNCTIONS = 1 << 18, 64
_GROUP = "\0group"  # no column of the user's has this name


@dataclass(frozen=True, eq=False)
class LevelSamples:
    """The rows behind each level's fit, for checks and plots."""

    rows: LevelRows
    roles: Roles
    taken: dict[str, Sample]

    def of(self, level: str) -> Sample:
        """One level's."""
        if level in self.taken:
            return self.taken[level]
        return survey(Dataset(clean(iter([self.rows.of(level)]), self.roles))).sample


def fit_levels(
    request: Request, source: Source, method: Method, by: str
) -> tuple[LevelStates, LevelSamples]:
    """Fit every level that can be fitted, and say why the others cannot."""
    roles = request.schema.roles
    if by in roles.columns:
        raise BasisfitError(
            f"by={by!r} gives each level a fit in which {by!r} never changes; take it out of the "
            "model, or leave out by"
        )
    rows = LevelRows.read(source, by, roles.columns)
    notes = (*source.notes, *_about_rows_without_level(rows, by, source, roles))
    stack = _stacked(request, source, method, rows)
    stacked, alone, samples, failed = set(stack.levels if stack else ()), {}, {}, {}
    for level in (level for level in rows.spans if level not in stacked):
        try:
            state, samples[level] = fit_request(request, LevelSource(source, rows, level), method)
            alone[level] = _determined(state)
        except BasisfitError as error:
            failed[level] = str(error)
    if not alone and not stacked:
        level, reason = next(iter(failed.items()))
        raise BasisfitError(f"no level of {by!r} could be fitted; for {level!r}, {reason}")
    return LevelStates(by, alone, stack, failed, notes), LevelSamples(rows, roles, samples)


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
    rows: LevelRows, by: str, source: Source, roles: Roles
) -> Iterator[Note]:
    if not rows.spans:
        raise BasisfitError(f"no row has a value in column {by!r}, so there is nothing to fit")
    if count := rows.offered - rows.batch.length:
        if roles.missing == "error":
            row = np.setdiff1d(np.arange(rows.offered), rows.positions)[0]
            problem = "the value is missing; fill it in, or use missing='drop' to leave the row out"
            raise RowError(by, int(row), problem).located(source.locate)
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


def _stacked(
    request: Request, source: Source, method: Method, rows: LevelRows
) -> StateStack | None:
    """The levels that need no more than a summary under the design of all the rows."""
    families = [family for factors in request.plan for family in factors]
    if (
        not request.intercept
        or request.searched
        or request.notes
        or request.schema.matrix
        or method.noise.rereads_rows
        or not all(f.follows_rows and not f.chooses_degree and not f.categories for f in families)
    ):
        return None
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
    while True:
        try:
            return batch, list(clean(iter([batch]), roles))
        except RowError as error:
            groups = np.asarray(batch[_GROUP])
            batch = batch.take(np.flatnonzero(groups != groups[error.args[1]]))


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
    ends = [
        [end.reduceat(rows.batch[key], starts) for end in (np.minimum, np.maximum)] for key in keys
    ]
    return groups, DigestStack(
        design,
        keys,
        *stacked_factors(design, rows, starts),
        count=totals(rows.repeats),
        log_weight=0.0 * starts
        if rows.weights is None
        else totals(np.log(rows.weights) * rows.repeats),
        ranges=np.moveaxis(ends, -1, 0),
        missing=existing.astype(int) - np.diff(starts, append=len(rows)),
        log_jacobian=totals(np.broadcast_to(log_jacobians(rows, roles), len(rows))),
    )
