"""What a model of the noise is before it is fitted, and what it is given to fit itself with."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Protocol

import numpy as np

from basisfit._errors import BasisfitError, Note
from basisfit._types import Floats
from basisfit.bases.design import Design
from basisfit.model.noise import Noise
from basisfit.model.state import State
from basisfit.rows.dataset import Dataset
from basisfit.rows.rows import Chunk, Rows
from basisfit.rows.survey import Look, Survey
from basisfit.solvers.least_squares import output_scales
from basisfit.summary.summary import Summary

# With fewer residual degrees of freedom, σ alone is uncertain by more than a third.
_LEAST_FREEDOM = 5


class Refitter(Protocol):
    """The rows, and the steps of the pipeline that a model of the noise may take again."""

    dataset: Dataset
    look: Look

    def refitted(self, state: State, design: Design, dataset: Dataset, survey: Survey) -> State:
        """The fit of a design to some rows under the state's penalty, with λ chosen afresh."""

    def resized(self, plain: State, rows: Rows) -> tuple[Design, State]:
        """A design whose open sizes suit this sample, and the state with its choice of degrees."""

    def with_sizes(self, plain: State, wanted: Mapping[str, float]) -> Design:
        """The design with the least open size that gives each named term so many functions."""


class NoiseFamily(ABC):
    """A kind of noise with the user's option: the text in its brackets, or None without them."""

    keyword: str
    rereads_rows = True
    known_variance: ClassVar[float | None] = None
    # What it reads besides the model's own columns.
    columns: tuple[str, ...] = ()
    has_one_curve = True
    resists_outliers = False
    # False where a spline with a function for each row would take the noise's place.
    allows_detail = True

    def __init__(self, option: str | None = None) -> None:
        if option:
            raise BasisfitError(f"noise={self.keyword!r} takes no option; leave out ({option})")

    @property
    def spelling(self) -> str:
        """How the user asked for it."""
        return f"noise={self.keyword!r}"

    @abstractmethod
    def estimate(self, plain: State, refitter: Refitter) -> State:
        """The fit with this noise, given that with constant noise."""

    def fit(self, plain: State, refitter: Refitter) -> State:
        """`estimate`, once the plain fit is seen to leave noise to describe."""
        if self.rereads_rows and self.known_variance is None:
            _require_residuals(self.spelling, plain)
        with np.errstate(under="ignore"):
            return self.estimate(plain, refitter)


def _require_residuals(name: str, plain: State) -> None:
    if plain.summary.outputs > 1:
        raise BasisfitError(f"{name} describes one output; give a list of formulas, one for each")
    if not plain.estimate.covariances:
        raise BasisfitError(
            f"{name} needs the curve's uncertainty, which {plain.penalty!r} does not give; use "
            "penalty='auto', None, Ridge or Smooth"
        )
    if not plain.freedom[0] >= _LEAST_FREEDOM:
        raise BasisfitError(
            f"{name} needs at least {_LEAST_FREEDOM} residual degrees of freedom; use more rows, "
            "fewer functions or noise='constant'"
        )
    rounding = output_scales(plain.design, plain.summary)[0]
    if plain.estimate.rss[0] <= 100 * rounding[0]:
        raise BasisfitError(
            f"the curve passes through every row, so {name} has no noise to describe; use "
            "noise='constant'"
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoredNoise(Noise):
    """Noise of one output that keeps its scores, which a reweighted summary no longer shows."""

    log_likelihood: float = np.nan
    r2: float = np.nan
    parameters: float = 1.0
    inflation: float = 1.0

    @property
    def proviso(self) -> str:
        """What it adds to the `law` of a later part of a sum."""
        return ""

    def likelihood(self, summary: Summary, products: Floats, freedom: Floats) -> float:
        return self.log_likelihood

    def r_squared(self, of_summary: Floats) -> Floats:
        return np.array([self.r2])

    def attached(
        self,
        state: State,
        plain: State,
        dataset: Dataset,
        notes: Iterable[Note] = (),
        likelihood: Callable[[Rows], float] | None = None,
    ) -> State:
        """The state with this noise, scored in one last pass.

        Without the ``likelihood`` of some rows the noise is Gaussian, and the summary holds that.
        """
        state = replace(state, noise=self, notes=(*plain.notes, *notes))

        def sums(chunk: Chunk) -> Floats:
            rows = chunk.rows
            errors = (rows.targets - state.mean(rows.batch))[:, 0] * rows.root_weights
            return np.array([rows.repeats @ errors**2, likelihood(rows) if likelihood else 0])

        found = dataset.reduce(sums, operator.add)
        assert found is not None
        rss, score = found
        if likelihood is None:
            score = plain.noise.likelihood(state.summary, state.residual_products, state.freedom)
        total = plain.summary.sums_of_squares(plain.design.layout.spans_constant)[-1]
        scored = replace(self, log_likelihood=float(score), r2=float(1 - rss / total))
        return replace(state, noise=scored)


def gaussian_law(sigma: str, weighted: bool) -> str:
    """The `Noise.law` of constant noise, which others qualify."""
    return f"ε is Gaussian, with standard deviation {sigma}{'/√weight' * weighted}."


def unsettled(spelling: str, remedy: str) -> Note:
    """The note for a search that ran out of rounds."""
    message = f"the fit with {spelling} was still moving when its rounds ran out; {remedy}"
    return Note("not-converged", message)


def normal_scores(below: Floats, above: Floats) -> Floats:
    """Φ⁻¹ of a probability, taken from its smaller tail, which keeps its digits."""
    from scipy.special import ndtri

    return np.sign(above - below) * ndtri(np.maximum(np.minimum(below, above), 1e-300))
