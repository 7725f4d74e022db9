"""Rows that share a value of one input share an error too, as replicates made in one batch do.

A batch of total weight m has a mean of variance σ²(1/m + γ). Generalised least squares therefore
needs only the scatter within the batches, and their means with the weights m/(1 + mγ).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from basisfit._errors import BasisfitError
from basisfit._numerics.qr import triangular_factor
from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.bases.design import Design, block_length
from basisfit.bases.families.random import nests
from basisfit.formula.variable import Variable
from basisfit.model.noise import Noise
from basisfit.noise.constant import ConstantNoise
from basisfit.rows.dataset import Dataset
from basisfit.rows.rows import Chunk, Rows
from basisfit.rows.sample import Sample
from basisfit.rows.survey import Survey, Surveyed
from basisfit.summary.digest import Digest
from basisfit.summary.householder import fill_block, typical_values
from basisfit.summary.summary import Summary


@dataclass(frozen=True, eq=False)
class BatchMeans:
    """Each value's total weight and mean of [1 | Φ | T], and the summary of what those leave."""

    values: Floats
    totals: Floats
    means: Floats
    within: Summary

    @staticmethod
    def of(design: Design, dataset: Dataset, variable: Variable, shift: Floats) -> BatchMeans:
        """In one pass over the rows."""
        found = dataset.reduce(partial(_of_chunk, design, variable, shift), BatchMeans.merge)
        assert found is not None
        return found

    def merge(self, other: BatchMeans) -> BatchMeans:
        """Of both sets of rows, in which equal values are one batch."""
        values, totals = np.r_[self.values, other.values], np.r_[self.totals, other.totals]
        factor = np.vstack([self.within.factor, other.within.factor])
        count = self.within.count + other.within.count
        log_weight = self.within.log_weight + other.within.log_weight
        within = replace(self.within, factor=factor, count=count, log_weight=log_weight)
        return _pooled(values, totals, np.vstack([self.means, other.means]), within)

    def summary(self, ratio: float) -> Summary:
        """Of the rows made independent, where a batch's own error has the variance ratio · σ²."""
        roots = np.sqrt(self.totals / (1 + ratio * self.totals))[:, None]
        factor = triangular_factor(np.vstack([self.within.factor, roots * self.means]))
        log_weight = self.within.log_weight - np.log1p(ratio * self.totals).sum()
        return replace(self.within, factor=factor, log_weight=float(log_weight))


def _of_chunk(design: Design, variable: Variable, shift: Floats, chunk: Chunk) -> BatchMeans:
    def of_block(rows: Rows) -> BatchMeans:
        block = np.empty((len(rows), 1 + len(shift)))
        fill_block(design, rows, shift, block)
        none = np.zeros((block.shape[1], block.shape[1]))
        within = Summary(none, shift, rows.targets.shape[1], rows.count, rows.log_weight)
        precisions = rows.repeats * rows.root_weights**2
        return _pooled(np.asarray(rows.batch[variable.key]), precisions, block, within)

    seen = Survey.of(chunk, nests(design.terms))
    if design.covering(seen) is not design:  # which only a stream can bring
        raise BasisfitError(
            "a stream that brings new levels or ranges cannot update a fit to batches; save it to "
            "a file, or pass its pieces as a list"
        )
    pieces = list(chunk.rows.pieces(8 * block_length(len(shift)))) or [chunk.rows]
    return reduce(BatchMeans.merge, map(of_block, pieces))


def _pooled(values: Floats, weights: Floats, rows: Floats, within: Summary) -> BatchMeans:
    values, members = np.unique(values, return_inverse=True)
    totals = np.asarray(np.bincount(members, weights, len(values)), float)
    places = (members, np.arange(len(members)))
    means = csr_array((weights / totals[members], places), (len(values), len(members))) @ rows
    means[:, 0] = 1
    gaps = (np.sqrt(weights)[:, None] * (rows - means[members]))[np.bincount(members)[members] > 1]
    factor = triangular_factor(np.vstack([within.factor, gaps]))
    return BatchMeans(values, totals, means, replace(within, factor=factor))


@storable("batch-noise")
@dataclass(frozen=True)
class BatchNoise(Noise):
    """Each value of ``variable`` has an error of variance ``ratio`` · σ², beside a row's σ²/w."""

    variable: Variable
    ratio: float
    keyword = "batches"
    averages_out = False
    can_update = True
    parameters = 1.0
    likelihood = ConstantNoise.likelihood

    def law(self, sigma: str, weighted: bool) -> str:
        return (
            f"ε is Gaussian, with standard deviation {sigma}, and rows with the same "
            f"{self.variable.label} share {self.ratio / (1 + self.ratio):.0%} of its variance."
        )

    def typical_variance(self, summary: Summary) -> float:
        return 1 + self.ratio

    def description(self, sigma: Floats) -> dict[str, Any]:
        within = float(sigma[0] / np.sqrt(1 + self.ratio))
        between = within * self.ratio**0.5
        return {"column": self.variable.label, "between_sd": between, "within_sd": within}

    def standardised(self, sample: Sample, z: Floats) -> Floats:
        rows = sample.rows
        members = np.unique(np.asarray(rows.batch[self.variable.key]), return_inverse=True)[1]
        roots = rows.root_weights
        totals = np.bincount(members, rows.repeats * roots**2)
        means = np.bincount(members, rows.repeats * roots * z[:, 0]) / totals
        shared = means * (1 - (1 + self.ratio * totals) ** -0.5)
        return z - (roots * shared[members])[:, None]

    def digest(self, design: Design, dataset: Dataset, survey: Survey) -> Digest:
        """As new batches, even at values that were seen before."""
        shift = typical_values(design, survey.sample.rows)
        summary = BatchMeans.of(design, dataset, self.variable, shift).summary(self.ratio)
        seen = (isinstance(dataset, Surveyed) and dataset.survey) or survey
        return Digest(design, summary, seen.ranges, seen.missing, seen.log_jacobian)
