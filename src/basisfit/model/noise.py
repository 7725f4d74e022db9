"""What a fitted model of the noise must provide. The models themselves are in `basisfit.noise`."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from basisfit._types import Floats
from basisfit.bases.design import Design
from basisfit.io.batch import Batch
from basisfit.model.predictive import Predictive
from basisfit.model.schema import Schema
from basisfit.rows.dataset import Dataset
from basisfit.rows.rows import Rows
from basisfit.rows.sample import Sample
from basisfit.rows.survey import Survey
from basisfit.summary.digest import Digest, digest_groups
from basisfit.summary.summary import Summary


class CurveSet(NamedTuple):
    """The curves that a plot is to draw, each array of shape (rows, curves)."""

    means: Floats
    shares: Floats
    sds: Floats


class Noise(ABC):
    """How the targets scatter about the curve. The defaults are those of constant noise.

    Attributes
    ----------
    keyword
        Its name in ``noise=``.
    is_white
        Whether √w · ε is Gaussian, of one width, and independent between rows. The summary is
        then of the rows as they were given.
    has_one_curve
        False where the prediction is not wᵀφ(x), but the mean of several `branches`.
    averages_out
        Whether the mean of m readings is Gaussian, with 1/m of the variance of one.
    known_variance
        σ² where the user has stated it; None where it is estimated from the residuals.
    parameters
        Degrees of freedom in addition to those of the curve and of σ.
    inflation
        The factor by which the covariance of the weights was scaled past (ΦᵀWΦ + S)⁻¹.
    remark
        What a reader must know of the report's numbers.
    """

    keyword: str
    is_white: ClassVar[bool] = False
    has_one_curve: ClassVar[bool] = True
    averages_out: ClassVar[bool] = True
    known_variance: ClassVar[float | None] = None
    remark: ClassVar[str] = ""
    parameters: float = 0.0
    inflation: float = 1.0

    @property
    def spelling(self) -> str:
        """How the user asked for it."""
        return f"noise={self.keyword!r}"

    @property
    def can_update(self) -> bool:
        """Whether further rows can be summarised by `digest`, without the earlier ones."""
        return self.is_white

    def digest(self, design: Design, dataset: Dataset, survey: Survey) -> Digest:
        """Further rows, as the fit's own were summarised."""
        return digest_groups(design, dataset, survey)[0]

    @property
    def sd_remark(self) -> str:
        """What a reader must know of a predicted ``sd``."""
        return ""

    @abstractmethod
    def law(self, sigma: str, weighted: bool) -> str:
        """The distribution of ε in a sentence, given σ as it is to be printed."""

    @abstractmethod
    def likelihood(self, summary: Summary, products: Floats, freedom: Floats) -> float:
        """ln p(t) of the user's rows, given Σ w · e eᵀ over the summary's, and N − edf."""

    def r_squared(self, of_summary: Floats) -> Floats:
        """R² of the user's rows, given that of the summary's."""
        return of_summary

    def typical_variance(self, summary: Summary) -> float:
        """That of a new observation, over σ². By default it is a row of weight 1."""
        return 1.0

    def description(self, sigma: Floats) -> dict[str, Any]:
        """What was estimated, as numbers, strings and lists of them."""
        return {}

    def remedies(self, schema: Schema) -> dict[str, bool]:
        """The codes of the checks that it answers, and whether it does so along every input."""
        return {}

    def standardised(self, sample: Sample, z: Floats) -> Floats:
        """From z = √w · e/σ, residuals that are independent standard normal if it is right.

        The shape is (rows, outputs). NaN marks a row that has none.
        """
        return z

    def mean(self, batch: Batch) -> Floats:
        """The prediction, asked for only where there is not one curve."""
        raise NotImplementedError

    def branches(self, found: Predictive) -> CurveSet:
        """The curves in a distribution that `distribution` gave."""
        return CurveSet(found.mean[:, None], np.ones((len(found.mean), 1)), found.sd[:, None])

    def error_bars(self, rows: Rows, column: str) -> tuple[Floats | None, Floats | None]:
        """The stated uncertainty of each row along an input, and in its target."""
        return None, None

    def at(self, batch: Batch) -> Floats:
        """What `distribution` needs to know of each row, shape (rows, ...)."""
        return np.empty((batch.length, 0))

    def distribution(self, plain: Predictive, sigma: Floats, at: Floats) -> Predictive:
        """That of a new observation, given what it would be under constant noise."""
        return plain
