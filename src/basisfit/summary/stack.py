"""The summaries of many small groups of rows under one design, made and held side by side."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from basisfit._numerics.threads import blocks, run_all
from basisfit._plain import storable
from basisfit._types import EPSILON, Floats, Integers, Mask
from basisfit.bases.design import Design, block_length
from basisfit.rows.rows import Rows
from basisfit.rows.survey import Ranges
from basisfit.summary.digest import Digest
from basisfit.summary.householder import fill_block
from basisfit.summary.summary import Summary

# As for a Gram matrix, a result stands only if rounding leaves it nine digits or more.
_MOST_ROUNDING = 1e-9


@storable("digest-stack")
@dataclass(frozen=True, eq=False)
class DigestStack:
    """What a `Digest` of one output holds, with a first axis for the groups.

    ``ranges`` has a (low, high) for each of ``keys``.
    """

    design: Design
    keys: tuple[str, ...]
    factor: Floats
    shift: Floats
    count: Floats
    log_weight: Floats
    ranges: Floats
    missing: Integers
    log_jacobian: Floats

    def take(self, groups: Integers) -> DigestStack:
        """Some of the groups."""
        arrays = (getattr(self, field.name)[groups] for field in fields(self)[2:])
        return DigestStack(self.design, self.keys, *arrays)

    def digest(self, group: int) -> Digest:
        """One group's."""
        totals = float(self.count[group]), float(self.log_weight[group])
        summary = Summary(self.factor[group], self.shift[group], 1, *totals)
        ranges = dict(zip(self.keys, map(tuple, self.ranges[group].tolist()), strict=True))
        jacobian = float(self.log_jacobian[group])
        return Digest(self.design, summary, ranges, int(self.missing[group]), jacobian)

    @property
    def rss(self) -> Floats:
        """The least sum of squares of each group."""
        return self.factor[:, -1, -1] ** 2

    @cached_property
    def root(self) -> Floats:
        """R⁻¹, a root of the working weights' covariance at σ = 1; not finite where R has none."""
        factor = self.factor[:, :-1, :-1]
        root = np.broadcast_to(np.eye(factor.shape[1]), factor.shape).copy()
        with np.errstate(all="ignore"):
            for j in reversed(range(factor.shape[1])):
                root[:, j] -= np.einsum("gk,gkl->gl", factor[:, j, j + 1 :], root[:, j + 1 :])
                root[:, j] /= factor[:, j, j, None]
        return root

    def is_well_conditioned(self, ranges: Ranges) -> Mask:
        """Whether R⁻¹ is all that a group's solution needs, given the ranges of all the rows."""
        sizes = np.linalg.norm(self.factor[:, :, :-1], axis=1)
        noise = EPSILON * sizes
        grain = self.design.rounding(ranges) + EPSILON * np.abs(self.shift[:, :-1])
        noise[:, 1:] += grain * sizes[:, :1]
        with np.errstate(all="ignore"):
            return np.linalg.norm(noise[:, :, None] * self.root, axis=(1, 2)) < _MOST_ROUNDING

    def least_squares(self) -> tuple[Floats, Floats]:
        """The reported weights of each group, and their standard errors at σ = 1."""
        root = self.root.copy()  # of the weights of [1 | Φ], without the shift
        root[:, 0] -= np.einsum("gk,gkl->gl", self.shift[:, :-1], root[:, 1:])
        root = self.design.layout.matrix(np.zeros(self.design.size)) @ root
        coef = np.einsum("gkl,gl->gk", root, self.factor[:, :-1, -1])
        coef[:, 0] += self.shift[:, -1]
        return coef, np.linalg.norm(root, axis=2)


def stacked_factors(design: Design, rows: Rows, starts: Integers) -> tuple[Floats, Floats]:
    """R and the shift of each group of consecutive rows, by one call of QR for many groups."""
    lengths, width = np.diff(starts, append=len(rows)), design.size + 2
    factor, shift = np.zeros((len(starts), width, width)), np.zeros((len(starts), width - 1))

    def work(groups: Integers) -> None:
        # Shorter groups are padded with their last row, at no weight.
        steps, own = np.arange(max(lengths[groups].max(), width)), lengths[groups, None]
        part = rows.take((starts[groups, None] + np.minimum(steps, own - 1)).ravel())
        weights = (steps < own) * 1.0
        if part.precisions is not None:
            weights *= part.precisions.reshape(weights.shape)
        block = np.empty((width, len(groups), len(steps)))
        fill_block(design, part, np.zeros(width - 1), block.reshape(width, -1).T)
        means = np.einsum("kgn,gn->gk", block[1:], weights) / weights.sum(1, keepdims=True)
        block[1:] -= means.T[:, :, None]
        block *= np.sqrt(weights)
        factor[groups], shift[groups] = np.linalg.qr(block.transpose(1, 2, 0), mode="r"), means

    doublings = np.frexp(lengths)[1]  # so padding at most doubles the work
    alike = {int(d): np.flatnonzero(doublings == d) for d in np.unique(doublings)}
    most = {d: max(block_length(width) >> d, 1) for d in alike}
    run_all(work, [g[task] for d, g in alike.items() for task in blocks(len(g), most[d])])
    return factor, shift
