"""The batch fit: rows → frozen basis → summary → estimate."""

from itertools import chain, islice
from typing import NamedTuple

from basisfit._errors import BasisfitError
from basisfit.bases.design import Design
from basisfit.bases.freezing import freeze
from basisfit.fitting.estimation import estimate_rows
from basisfit.fitting.refinement import refined
from basisfit.fitting.refitting import Refitting
from basisfit.fitting.request import Request, as_saved
from basisfit.fitting.sizing import choose_sizes
from basisfit.model.state import State
from basisfit.noise import noise_family
from basisfit.noise.constant import ConstantNoise
from basisfit.rows.dataset import Dataset, StreamDataset, dataset_for
from basisfit.rows.sample import Sample
from basisfit.rows.source import Source
from basisfit.rows.survey import Look, Survey, Surveyed, survey
from basisfit.solvers.penalties import Penalty, Smooth

# A basis frozen on the start of a stream is sized for this many times the rows seen.
_STREAM_ALLOWANCE = 10


class Fitted(NamedTuple):
    """A fitted model, and a bounded sample of its rows for checks and plots."""

    state: State
    sample: Sample


def fit_request(
    request: Request, source: Source, asked: Penalty | str | None, noise: object = "constant"
) -> Fitted:
    """Fit one model to an open source."""
    if isinstance(asked, Penalty) and not source.repeatable:
        _require_one_pass(asked)
    family = noise_family(noise)
    if family.rereads_rows and not source.repeatable:
        raise BasisfitError(
            f"noise={family.keyword!r} needs several passes over the rows, and this source can be "
            "read only once; save it to a file, or pass its batches as a list"
        )
    needs_length = getattr(asked, "contiguous", False) or family.rereads_rows
    dataset, look = first_look(request, source, needs_length)
    design = frozen_design(
        request, look, smoothed=asked is not None, streaming=not dataset.repeatable
    )
    penalty = asked if not isinstance(asked, str) else None
    if asked == "auto" and any(term.is_penalised for term in design.terms):
        penalty = Smooth()

    digest, estimate, degrees = estimate_rows(design, dataset, look.survey, penalty, request.plan)
    seen = dataset.survey if isinstance(dataset, Surveyed) and dataset.survey else look.survey
    if penalty is None:
        estimate = refined(digest, estimate, dataset, seen.length)
    notes = (*source.notes, *look.notes)
    schema = as_saved(request.schema, source)
    plain = State(schema, digest, penalty, estimate, notes, degrees, noise=ConstantNoise())
    return Fitted(family.fit(plain, Refitting(request.plan, dataset, look)), seen.sample)


def _require_one_pass(penalty: Penalty) -> None:
    rereads = penalty.rule.needs_rows and not penalty.rule.needs_folds
    if rereads or (penalty.contiguous and not penalty.rule.is_given):
        option = f"lam={penalty.lam!r}" if rereads else "contiguous=True"
        raise BasisfitError(
            f"{option} needs a second pass over the rows, and this source can be read only once; "
            "save it to a file, or use lam='gcv' or 'cv'"
        )


def first_look(
    request: Request, source: Source, needs_length: bool = False
) -> tuple[Dataset, Look]:
    """Survey all the rows if they can be read again and the basis needs it, or else the first."""
    dataset, kinds = dataset_for(source, request.schema.roles), request.schema.kinds
    if isinstance(dataset, StreamDataset):
        return Surveyed(dataset), Look(survey(dataset.head), kinds, dataset.head)
    specified = all(len(factors) == 1 and factors[0].is_specified for factors in request.plan)
    if specified and not (dataset.in_memory or source.distributed or needs_length):
        chunks = dataset.chunks()
        head = Dataset(islice(chunks, 1))
        seen = head.reduce(Survey.of, Survey.merge)
        if seen is not None and seen.length > 1:
            return Surveyed(dataset, chain(head.chunks(), chunks)), Look(seen, kinds, head)
    return dataset, Look(survey(dataset), kinds, dataset)


def frozen_design(request: Request, look: Look, smoothed: bool, streaming: bool = False) -> Design:
    """Choose any open sizes, and freeze the basis."""
    rows = look.survey.length * (_STREAM_ALLOWANCE if streaming else 1)
    if any(family.is_scattered for factors in request.plan for family in factors):
        look = look.resampled_by_value()
    sized = choose_sizes(request.plan, look, request.intercept, smoothed, rows)
    return freeze(sized, look, request.intercept)
