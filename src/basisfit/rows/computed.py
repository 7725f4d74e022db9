"""What the reading of rows needs to know of a model's variables."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Protocol

import numpy as np

from basisfit._types import Floats, Mask
from basisfit.io.batch import Batch


class Computable(Protocol):
    """A column as it is, or a number computed in each row from some columns."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads."""

    @property
    def key(self) -> str:
        """Its name in a batch."""

    @property
    def is_computed(self) -> bool:
        """Whether it is anything but a column as it is."""

    def evaluate(self, batch: Batch | dict[str, float]) -> Floats:
        """Its values; not finite in a row that is out of bounds."""

    def derivative(self, batch: Batch, column: str) -> Floats:
        """Its slope along one of its columns."""

    def fault(self, row: dict[str, float]) -> tuple[str, str]:
        """For such a row: the column to blame, and what is needed of it."""


def columns_of(variables: Iterable[Computable]) -> tuple[str, ...]:
    """The columns that they read, each once, in the order of first use."""
    return tuple({name: None for variable in variables for name in variable.columns})


def with_computed(batch: Batch, variables: Iterable[Computable]) -> Batch:
    """The batch, with each variable computed afresh from its columns."""
    computed = {v.key: v.evaluate(batch) for v in variables if v.is_computed}
    return replace(batch, loose={**batch.loose, **computed})


def plus_offsets(
    values: Floats, batch: Batch, offsets: Iterable[Computable], sign: int = 1
) -> Floats:
    """Values of shape (rows, outputs), with the known parts of the curve added or taken off."""
    for variable in offsets:
        values = values + sign * np.asarray(batch[variable.key])[:, None]
    return values


def outside_ranges(
    batch: Batch, variables: Iterable[Computable], ranges: Mapping[str, tuple[float, float]]
) -> Mask:
    """Whether a column of each row, or a combination of several, lies past the fitted rows.

    A function of one column does not say: x² is in range at −x too, and out of it near 0.
    """
    outside = np.zeros(batch.length, dtype=bool)
    for variable in variables:
        is_settled = len(variable.columns) == 1 and variable.columns[0] in ranges
        for key in variable.columns if is_settled else (*variable.columns, variable.key):
            if key in ranges:
                values, (low, high) = np.asarray(batch[key]), ranges[key]
                outside |= (values < low) | (values > high)
    return outside
