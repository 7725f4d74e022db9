"""What a model of the noise other than the plain one must provide."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from basisfit._types import Floats
from basisfit.io.batch import Batch
from basisfit.model.predictive import Predictive
from basisfit.rows.rows import Rows
from basisfit.rows.sample import Sample

if TYPE_CHECKING:
    from basisfit.model.state import State


@dataclass(frozen=True, eq=False, kw_only=True)
class Noise(ABC):
    """A fitted model of the noise of one output.

    Attributes
    ----------
    log_likelihood, r2
        Of the rows as the user gave them, which a reweighted summary no longer shows.
    parameters
        Degrees of freedom beyond those of the state's curve and one variance.
    """

    keyword: ClassVar[str]
    log_likelihood: float = np.nan
    r2: float = np.nan
    parameters: float = 1.0

    def considers_every_input(self, state: State) -> bool:
        """False where the same kind of noise, along another input, might be what is needed."""
        return True

    @abstractmethod
    def standardised(self, state: State, sample: Sample) -> Floats:
        """Residuals that are independent standard normal if this noise is right.

        The shape is (rows, outputs). NaN marks a row that has none.
        """

    @abstractmethod
    def description(self, state: State) -> dict[str, Any]:
        """What was estimated, as numbers, strings and lists of them."""

    def mean(self, batch: Batch) -> Floats | None:
        """The prediction, where that is not the state's curve."""
        return None

    def at(self, batch: Batch) -> Floats:
        """What `distribution` needs to know of each row, shape (rows, ...)."""
        return np.empty((batch.length, 0))

    def distribution(self, state: State, plain: Predictive, at: Floats) -> Predictive:
        """That of a new observation, given what it would be under constant noise."""
        return plain


def scaled_residuals(state: State, rows: Rows) -> Floats:
    """√w · (t − mean), shape (rows,)."""
    residuals = (rows.targets - state.mean(rows.batch))[:, 0]
    return residuals if rows.weights is None else residuals * np.sqrt(rows.weights)


def normal_scores(below: Floats, above: Floats) -> Floats:
    """Φ⁻¹ of a probability, taken from its smaller tail, which keeps its digits."""
    from scipy.special import ndtri

    return np.sign(above - below) * ndtri(np.maximum(np.minimum(below, above), 1e-300))
