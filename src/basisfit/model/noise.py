"""What a model of the noise other than the plain one must provide."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

from basisfit._types import Floats
from basisfit.data.sample import Sample

if TYPE_CHECKING:
    from basisfit.model.state import State


class Noise(ABC):
    """A fitted model of the noise."""

    keyword: ClassVar[str]

    @abstractmethod
    def standardised(self, state: State, sample: Sample) -> Floats:
        """Residuals that are independent standard normal if this noise is right.

        The shape is (rows, outputs). NaN marks a row that has none.
        """
