"""Conditions that the user puts on a whole model. A term states its own shape."""

from dataclasses import dataclass, field

import numpy as np

from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.io.batch import Batch, Column, Labels


@storable("fixed-point")
@dataclass(frozen=True)
class FixedPoint:
    """A row that the curve must pass through, on the model's scale and less any offsets."""

    label: str = field(compare=False)
    inputs: dict[str, str | float]
    targets: tuple[float, ...]

    @staticmethod
    def of(label: str, row: Batch, keys: list[str], targets: Floats) -> "FixedPoint":
        """From the columns with these keys in a batch of one row."""
        columns = {key: row[key] for key in keys}
        inputs = {
            key: column.levels[column.codes[0]] if isinstance(column, Labels) else float(column[0])
            for key, column in columns.items()
        }
        return FixedPoint(label, inputs, tuple(targets.tolist()))

    @property
    def batch(self) -> Batch:
        """Its inputs as a row."""
        return Batch(1, {key: _column(value) for key, value in self.inputs.items()})


def _column(value: str | float) -> Column:
    return Labels(np.zeros(1, np.int32), (value,)) if isinstance(value, str) else np.array([value])


@storable("constraints")
@dataclass(frozen=True)
class Constraints:
    """Points to pass through, and the least and greatest value of reported weights, by name."""

    through: tuple[FixedPoint, ...] = ()
    bounds: dict[str, tuple[float, float]] = field(default_factory=dict)
