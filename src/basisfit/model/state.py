"""The value inside a `Fit`, which is also exactly what a model file holds."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from basisfit._errors import Note
from basisfit._numerics.local_rows import Functionals
from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.bases.design import Design
from basisfit.bases.remainder import ProcessRemainder
from basisfit.bases.term import Term
from basisfit.io.batch import Batch
from basisfit.model.chi_square import ChiSquare
from basisfit.model.noise import Noise
from basisfit.model.phases import Phases
from basisfit.model.schema import Schema
from basisfit.rows.rows import Rows
from basisfit.rows.sample import Sample
from basisfit.solvers.covariance import Places
from basisfit.solvers.estimate import Estimate
from basisfit.solvers.notes import LEAST_FREEDOM
from basisfit.solvers.penalties import Penalty
from basisfit.summary.digest import Digest
from basisfit.summary.summary import Summary


@storable("degrees")
@dataclass(frozen=True, eq=False)
class DegreeComparison:
    """How each degree of a polynomial fared, from 0 upward.

    ``score`` is the BIC above the best; or, given a ``tolerance``, the largest error.
    """

    term: str
    sigma: Floats
    score: Floats
    tolerance: float | None = None


@storable("largest-residual")
@dataclass(frozen=True)
class LargestResidual:
    """Observed less fitted, in the ``units`` of a column or a target.

    ``row`` counts the data's rows from 1. ``sampled`` is how many were seen, if that is not all.
    """

    value: float
    units: str
    row: int | None
    sampled: int | None

    def __str__(self) -> str:
        row = f", at row {self.row}" * (self.row is not None)
        sampled = f", among {self.sampled:,} sampled rows" if self.sampled else ""
        return f"largest residual {self.value:.4g} in {self.units}{row}{sampled}"


@storable("state")
@dataclass(frozen=True, eq=False)
class State:
    """A fitted model. Arrays here always have an axis for the outputs.

    Attributes
    ----------
    notes
        From reading the rows and freezing the basis. The digest and estimate have their own.
    r2
        Where the summary cannot give it, as the rows' offsets were themselves estimated.
    largest_residuals
        Found when it was saved, as a file holds no rows.
    """

    schema: Schema
    digest: Digest
    penalty: Penalty | None
    estimate: Estimate
    notes: tuple[Note, ...] = ()
    degrees: tuple[DegreeComparison, ...] = ()
    r2: float | None = None
    largest_residuals: tuple[LargestResidual, ...] = ()
    noise: Noise = field(kw_only=True)

    @property
    def design(self) -> Design:
        """The frozen basis."""
        return self.digest.design

    @property
    def summary(self) -> Summary:
        """The summary of the rows."""
        return self.digest.summary

    @cached_property
    def given_lam(self) -> "State":
        """With λ taken as known, so that the `leverage` of a row is its share in its own fit."""
        return replace(self, estimate=self.estimate.given_lam)

    @property
    def outputs(self) -> tuple[str, ...]:
        """The label of each target."""
        return tuple(target.label for target in self.schema.targets)

    @cached_property
    def all_notes(self) -> tuple[Note, ...]:
        """Those of the reading, of the rows and of the solution."""
        misfit = test.notes() if (test := self.chi_square) else ()
        return (*self.notes, *self.digest.notes(), *misfit, *self.estimate.notes)

    @property
    def is_smoothed(self) -> bool:
        """Whether some terms are penalised by their own blocks, with a λ for each."""
        return self.penalty is not None and not self.penalty.on_weights and bool(self.estimate.lam)

    @cached_property
    def residual_df(self) -> Floats:
        """N − edf for each output; NaN where too little is left to estimate the noise."""
        left = [self.summary.count - edf for edf in self.estimate.edf.tolist()]
        left *= self.summary.outputs if len(left) == 1 else 1
        return np.array([np.nan if own < LEAST_FREEDOM else own for own in left])

    @property
    def freedom(self) -> Floats:
        """The degrees of freedom of σ, and so of each t: infinite where σ is known."""
        is_known = self.noise.known_variance is not None
        return np.full(self.summary.outputs, np.inf) if is_known else self.residual_df

    @cached_property
    def sigma(self) -> Floats:
        """Of a row of weight 1: √(RSS / (N − edf)), unless it is known."""
        if self.noise.known_variance is not None:
            return np.full(self.summary.outputs, np.sqrt(self.noise.known_variance))
        return np.sqrt(self.estimate.rss / self.freedom)

    @cached_property
    def noise_sd(self) -> Floats:
        """Of a new observation: σ, or what is typical of the uncertainties that were stated."""
        return self.sigma * np.sqrt(self.noise.typical_variance(self.summary))

    @property
    def chi_square(self) -> ChiSquare | None:
        """None where σ was estimated, which leaves nothing to test."""
        if (variance := self.noise.known_variance) is None:
            return None
        return ChiSquare(float(self.estimate.rss[0] / variance), float(self.residual_df[0]))

    @cached_property
    def residual_products(self) -> Floats:
        """Σ w · e eᵀ over the rows, where e holds the residual of each output."""
        factor = self.summary.residual_factor(self.estimate.weights)
        products = factor.T @ factor
        np.fill_diagonal(products, self.estimate.rss)
        return products

    @cached_property
    def phases(self) -> Phases:
        """Those of its seasons that the rows have seen."""
        return Phases(self.digest)

    @property
    def why_no_intervals(self) -> str | None:
        """The reason that no interval is valid, if there is one."""
        if not self.estimate.covariances:
            return (
                f"no interval is valid after {self.penalty!r}, which selects and shrinks weights "
                "in a way that is not linear; use Ridge or Smooth where intervals are needed"
            )
        if np.isnan(self.freedom).any():
            return (
                "there is no interval, because the fit leaves no residual degrees of freedom to "
                "estimate the noise from; use fewer functions, a penalty or more rows"
            )
        return None

    def mean(self, batch: Batch) -> Floats:
        """What the weights make of `Rows.targets`: the curve less any offsets, (rows, outputs)."""
        if not self.noise.has_one_curve:
            return self.noise.mean(batch)
        shift, offset = self.summary.design_shift, self.summary.target_shift
        return self.design.combine(batch, self.estimate.weights, shift, offset)

    def residuals(self, rows: Rows) -> Floats:
        """√w · (t − mean), shape (rows, outputs)."""
        return rows.whitened(rows.targets - self.mean(rows.batch))

    def standardised(self, sample: Sample) -> Floats:
        """Residuals that are independent standard normal if the model is right.

        An output that has no σ keeps its own units.
        """
        z = self.residuals(sample.rows) / np.where(self.sigma > 0, self.sigma, 1)
        return self.noise.standardised(sample, z)

    def leverage(self, functionals: Functionals, places: Places = slice(None)) -> Floats:
        """The variance at unit noise of each row times the working weights: (rows, outputs)."""
        count = functionals.shape[0]
        variances = [c.variances(functionals, places) for c in self.estimate.covariances]
        columns, outputs = np.array(variances or [np.full(count, np.nan)]).T, self.summary.outputs
        return columns if len(variances) == outputs else np.broadcast_to(columns, (count, outputs))

    def unseen_leverage(self, batch: Batch, places: Iterable[int] | None = None) -> Floats:
        """What the terms, or those at ``places``, add at levels or times that they do not span."""
        design, lam = self.design, self.estimate.lam
        places = range(len(design.terms)) if places is None else list(places)
        leverage = np.zeros((batch.length, self.summary.outputs))
        for place in places:
            term, label = design.terms[place], design.labels[place]
            if term.is_random and label in lam:
                leverage += term.unseen(batch)[:, None] ** 2 / lam[label]
        terms = [design.terms[place] for place in places]
        return leverage + self.unspanned(terms, lambda remainder: remainder.at(batch))

    def unspanned(
        self, terms: Iterable[Term], variance: Callable[[ProcessRemainder], Floats]
    ) -> Floats | float:
        """The leverage that these terms' remainders add to a quantity, shape (rows, outputs)."""
        design, lam = self.design, self.estimate.lam
        leverage: Floats | float = 0.0
        for term in terms:
            for margin, remainder in term.remainders.items():
                key = f"{design.labels[design.terms.index(term)]}: {margin}"
                leverage = leverage + variance(remainder)[:, None] / lam.get(key, np.inf)
        return leverage
