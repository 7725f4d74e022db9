"""Rows passed through a learner, with a failure traced to its row."""

from collections import deque
from collections.abc import Iterable

from basisfit._errors import BasisfitError
from basisfit._types import Floats
from basisfit.fitting.online.arguments import (
    complete_chunks,
    unchecked_chunks,
)
from basisfit.fitting.online.descent import Descent, Diverged
from basisfit.fitting.online.progress import Progress
from basisfit.model import prediction
from basisfit.rows.dataset import SourceDataset
from basisfit.rows.rows import Chunk


def learned(
    progress: Progress, dataset: SourceDataset | None, chunks: Iterable[Chunk] | None
) -> tuple[Progress, Floats]:
    """Learn the chunks, or else the dataset. A lone row has no dataset."""
    unchecked = False
    if chunks is None:
        assert dataset is not None
        plain = isinstance(progress.memory, Descent) and progress.memory.design.is_plain
        unchecked = plain and dataset.in_memory and not dataset.roles.transformed
        chunks = unchecked_chunks(dataset) if unchecked else complete_chunks(dataset)
    parts = []
    for chunk in chunks:
        try:
            progress, predictions = progress.after(chunk)
        except Diverged as error:
            if dataset and unchecked:
                deque(complete_chunks(dataset), maxlen=0)  # raises if the cause is a bad cell
            place, problem = error.args
            where = dataset.source.locate(chunk.position + place) if dataset else "this row"
            raise BasisfitError(f"at {where}, {problem}") from None
        parts.append(predictions)
    return progress, prediction.joined(parts, len(progress.schema.targets))
