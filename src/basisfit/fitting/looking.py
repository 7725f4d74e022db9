"""The first look at the rows, from which a basis is sized and frozen."""

from contextlib import AbstractContextManager, nullcontext
from itertools import chain, islice

from basisfit.fitting.request import Request
from basisfit.rows.dataset import Dataset, StreamDataset, dataset_for
from basisfit.rows.source import Source
from basisfit.rows.survey import Look, Survey, Surveyed, survey


def passes_over(
    request: Request, source: Source, needs_length: bool
) -> AbstractContextManager[None]:
    """The span of a fit's passes, of which the source is warned if there will be several."""
    if source.in_memory or _spares_survey(request, source, needs_length):
        return nullcontext()
    return source.rereading()


def first_look(
    request: Request, source: Source, needs_length: bool = False
) -> tuple[Dataset, Look]:
    """Survey all the rows if they can be read again and the basis needs it, or else the first."""
    dataset, kinds = dataset_for(source, request.schema.roles), request.schema.kinds
    if isinstance(dataset, StreamDataset):
        return Surveyed(dataset), Look(survey(dataset.head), kinds, dataset.head)
    if not dataset.in_memory and _spares_survey(request, source, needs_length):
        chunks = dataset.chunks()
        head = Dataset(islice(chunks, 1))
        seen = head.reduce(Survey.of, Survey.merge)
        if seen is not None and seen.length > 1:
            return Surveyed(dataset, chain(head.chunks(), chunks)), Look(seen, kinds, head)
    return dataset, Look(survey(dataset), kinds, dataset)


def _spares_survey(request: Request, source: Source, needs_length: bool) -> bool:
    """Whether the first rows are enough to freeze the basis on, so that one pass may do."""
    specified = all(len(factors) == 1 and factors[0].is_specified for factors in request.plan)
    return specified and not (source.distributed or needs_length)
