"""Complete, finite rows with their targets and weights: what a basis and a summary are given."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from basisfit._numerics.threads import blocks
from basisfit._types import Floats, Integers
from basisfit.io.batch import Batch
from basisfit.io.labels import join_columns


@dataclass(frozen=True)
class Rows:
    """Usable rows.

    Attributes
    ----------
    batch
        Each input's column under its name, and its transformed values under ``Variable.key``.
    targets
        Shape (rows, outputs), already transformed, and with any offsets taken off.
    weights, counts
        Relative precisions and repeats, all positive; None stands for ones.
    """

    batch: Batch
    targets: Floats
    weights: Floats | None = None
    counts: Floats | None = None

    def __len__(self) -> int:
        return self.batch.length

    @property
    def precisions(self) -> Floats | None:
        """What each row's squared residual is multiplied by."""
        if self.weights is None or self.counts is None:
            return self.counts if self.weights is None else self.weights
        return self.weights * self.counts

    @property
    def root_weights(self) -> Floats:
        """√w, for each row."""
        return np.ones(len(self)) if self.weights is None else np.sqrt(self.weights)

    @property
    def repeats(self) -> Floats:
        """The count of each row."""
        return np.ones(len(self)) if self.counts is None else self.counts

    def reweighted(self, factors: Floats) -> Rows:
        """The rows with their weights multiplied."""
        return replace(self, weights=factors if self.weights is None else self.weights * factors)

    def discounted(self, factors: Floats) -> Rows:
        """With less trust in what each row adds, which for independent rows is `reweighted`."""
        return self.reweighted(factors)

    def whitened(self, values: Floats) -> Floats:
        """A matrix with a row for each, scaled so that their noise is independent and equal."""
        return values if self.weights is None else values * self.root_weights[:, None]

    def pieces(self, length: int) -> Iterator[Rows]:
        """A block at a time."""
        return map(self.take, blocks(len(self), length))

    def sheet_of(self, keys: Sequence[str]) -> Floats | None:
        """The array whose every row is just one of these rows' values of ``keys``, if any is."""
        sheet, places = self.batch.sheet, [*map(self.batch.places.get, keys)]
        is_whole = sheet is not None and places == [*range(sheet.shape[1])]
        return sheet if is_whole and np.asarray(sheet).flags.c_contiguous else None

    @property
    def count(self) -> float:
        """The number of observations, repeats included."""
        return float(len(self) if self.counts is None else self.counts.sum())

    @property
    def log_weight(self) -> float:
        """Σ count · ln(weight), the part of the log-likelihood that the weights add."""
        if self.weights is None:
            return 0.0
        total = 0.0
        for piece in blocks(len(self), 1 << 15):
            logs = np.log(self.weights[piece])
            total += float(logs.sum() if self.counts is None else logs @ self.counts[piece])
        return total

    def take(self, rows: slice | Integers) -> Rows:
        """Select rows; a slice copies nothing."""
        weights = None if self.weights is None else self.weights[rows]
        counts = None if self.counts is None else self.counts[rows]
        return Rows(self.batch.take(rows), self.targets[rows], weights, counts)


@dataclass(frozen=True)
class Chunk:
    """The usable rows of one stretch of a source, and where they stood in it.

    Attributes
    ----------
    offered, kept
        The length of the stretch, and the positions in it of ``rows`` (None: all of them).
    missing
        How many rows were left out as incomplete.
    partition, position
        The source's partition, and the number of usable rows before these in it.
    ranges
        The least and greatest value of each numeric variable, by ``Variable.key``.
    stretch, first_row
        The whole stretch, where that is more than ``rows``; and its position in the partition.
    log_jacobian
        Σ ln|∂target/∂column| over the observations: 0 where no target is transformed.
    """

    rows: Rows
    offered: int
    kept: Integers | None = None
    missing: int = 0
    partition: int = 0
    position: int = 0
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    stretch: Batch | None = None
    first_row: int = 0
    log_jacobian: float = 0.0

    @property
    def start(self) -> int:
        """A position for the first row that no row of another partition shares."""
        return (self.partition << 40) + self.position

    def positions_of(self, rows: Integers) -> Integers | None:
        """Where these usable rows stood in the source; a later partition cannot tell."""
        if self.partition:
            return None
        if self.rows.batch.positions is not None:
            return self.rows.batch.positions[rows]
        return self.first_row + (rows if self.kept is None else self.kept[rows])

    def spread(self, values: np.ndarray, fill: float = np.nan) -> np.ndarray:
        """Put values of the usable rows back in their places, with ``fill`` between."""
        if self.kept is None:
            return values
        full = np.full((self.offered, *values.shape[1:]), fill, dtype=values.dtype)
        full[self.kept] = values
        return full


def concatenate(parts: Sequence[Rows]) -> Rows:
    """Join rows that have the same columns."""
    if len(parts) == 1:
        return parts[0]
    first, batches = parts[0].batch, [part.batch for part in parts]
    length = sum(batch.length for batch in batches)
    sheets = [b.sheet for b in batches if b.sheet is not None and b.places == first.places]
    whole = len(sheets) == len(batches)
    names = first.loose if whole else [*first.loose, *first.places]
    loose = {name: join_columns([batch[name] for batch in batches]) for name in names}
    joined = (
        Batch(length, loose, np.concatenate(sheets), first.places)
        if whole
        else Batch(length, loose)
    )
    if len(known := [b.positions for b in batches if b.positions is not None]) == len(batches):
        joined = replace(joined, positions=np.concatenate(known))
    weights, counts = (
        None if values[0] is None else np.concatenate(values)
        for values in zip(*((part.weights, part.counts) for part in parts), strict=True)
    )
    return Rows(joined, np.concatenate([part.targets for part in parts]), weights, counts)
