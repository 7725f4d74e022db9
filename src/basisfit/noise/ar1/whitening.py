"""ρ by restricted likelihood jointly with λ, and the fit to the whitened rows.

To search widely, one pass factors [rowᵢ | rowᵢ₋₁] for each class of like gaps, which gives the
whitened summary for any ρ. Passes that whiten with every gap's own φ then finish the work.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from basisfit._numerics.local_rows import LocalRows
from basisfit._numerics.qr import triangular_factor
from basisfit._types import Floats
from basisfit.bases.design import block_length
from basisfit.model.state import State
from basisfit.noise.ar1.series import Steps, carried
from basisfit.solvers.bordered.estimation import BorderedProblem
from basisfit.solvers.objective import Objective
from basisfit.solvers.penalties import NO_PENALTY
from basisfit.solvers.solve import solve
from basisfit.summary.bordered import BorderedSummary
from basisfit.summary.householder import fill_block
from basisfit.summary.summary import Summary

# In artanh ρ. A wiggly curve in white noise and a stiff one in red are often both local optima.
_GRID = np.r_[-4, -2.5, -1.5, -0.75, 0, 0.4, 0.8, 1.2, 1.6, 2, 2.5, 3, 4, 5.5, 7]
# Gaps within a factor √2 share a class, which is searched as if each had their mean.
_CLASSES_PER_DOUBLING = 2
# From 2⁻³⁰ to 2⁸ steps, which bounds the number of factors that are held.
_CLASS_RANGE = (-60, 16)
# In artanh ρ: central differences this wide err by its square, and a parabola holds this far.
_DIFFERENCE, _LONGEST_STEP = 1e-3, 0.4


@dataclass
class _LikeGaps:
    """The factor of [rowᵢ | rowᵢ₋₁] over gaps of about one length."""

    factor: Floats
    count: float = 0.0
    total_gap: float = 0.0


class Whitener:
    """Summarises and solves for a state's design at any ρ. ``passes`` gives all the steps anew."""

    def __init__(
        self, state: State, passes: Callable[[], Iterable[Steps]], within: str | None
    ) -> None:
        self._state, self._passes, self._whole_steps = state, passes, True
        design, summary, penalty = state.design, state.summary, state.penalty or NO_PENALTY
        # A step stays in one run of the band if the wide terms' groups are the series.
        wide = design.wide if isinstance(summary, BorderedSummary) and penalty.keeps_bands else None
        grouping = wide.forms[0].grouping if wide and wide.bandwidth == wide.length else None
        self._wide = wide if grouping and grouping.variables[0].key == within else None
        if self._wide:
            self._dense, columns = design.border
            self._shift = np.r_[summary.design_shift[columns[1:] - 1], summary.target_shift]
            self._deviance = lambda summary: BorderedProblem(
                design, summary, state.digest.ranges, penalty
            ).deviance()
        else:
            self._dense, self._shift = design, summary.shift
            objective = Objective(design, summary, state.digest.ranges, state.penalty)
            self._deviance = lambda summary: objective.on(summary).deviance()

    def fitted(self, rho: float) -> State:
        """The generalised least-squares fit."""
        state, summary = self._state, self._summary(rho)
        estimate = solve(state.design, summary, state.digest.ranges, state.penalty)
        return replace(state, digest=replace(state.digest, summary=summary), estimate=estimate)

    def searched(self) -> float:
        """The best ρ of all, with each gap taken as its class's mean."""
        from scipy.optimize import minimize_scalar

        deviance = self._exact if self._wide else self._by_classes()
        found = {point: deviance(point) for point in _GRID[_GRID >= 0]}
        found |= {point: deviance(point) for point in _GRID[_GRID < 0] if self._whole_steps}
        grid, scores = zip(*sorted(found.items()), strict=True)
        best = int(np.argmin(scores))
        bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        nearby = minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-3})
        return float(np.tanh(nearby.x if nearby.fun < scores[best] else grid[best]))

    def improved(self, rho: float) -> float:
        """A step of Newton's method, with each gap as it is."""
        point = np.arctanh(rho)
        below, here, above = (self._exact(point + k * _DIFFERENCE) for k in (-1, 0, 1))
        slope, curvature = (above - below) / 2, (below - 2 * here + above) / _DIFFERENCE
        step = -slope / max(curvature, abs(slope) / _LONGEST_STEP, 1e-300)
        return float(np.tanh(np.clip(point + step, _GRID[0] * self._whole_steps, _GRID[-1])))

    def _blocks(self) -> Iterator[tuple[Steps, Floats]]:
        """Some steps, and their [1 | Φ − shift | t − shift] outside the band."""
        width = 1 + len(self._shift)
        length = max(block_length(width), 8 * width, 4 * self._wide.size if self._wide else 0)
        for steps in self._passes():
            # Signs can alternate only from one whole step to the next; from five on they are lost.
            short = steps.gaps[steps.gaps < 4.75]
            self._whole_steps &= bool((np.abs(short - np.maximum(short.round(), 1)) < 0.2).all())
            for piece in steps.pieces(length):
                matrix = np.empty((len(piece), width), order="F")
                fill_block(self._dense, piece, self._shift, matrix)
                yield piece, matrix

    def _summary(self, rho: float) -> Summary:
        design, total = self._state.design, None
        for steps, matrix in self._blocks():
            steps = replace(steps, rho=rho)
            roots = np.sqrt(steps.repeats)[:, None]
            matrix = steps.whitened(matrix) * roots
            factor = np.zeros((matrix.shape[1],) * 2) if self._wide else triangular_factor(matrix)
            part = Summary(factor, self._shift, 1, steps.count, steps.log_weight)
            if self._wide:
                local = self._wide.rows(steps.batch)
                local = LocalRows(local.starts, steps.whitened(local.values) * roots)
                part = BorderedSummary.of(design, local, matrix, part)
            total = part if total is None else total.merge(part)
        assert total is not None
        return total

    def _exact(self, point: float) -> float:
        summary = self._summary(np.tanh(point))
        return self._deviance(summary) - summary.log_weight

    def _by_classes(self) -> Callable[[float], float]:
        classes: dict[float, _LikeGaps] = {}
        for steps, matrix in self._blocks():
            columns = matrix.T * steps.root_weights  # which lie together in memory
            roots = np.sqrt(steps.repeats * steps.discounts)
            keys = np.round(_CLASSES_PER_DOUBLING * np.log2(steps.gaps))
            keys = np.where(np.isinf(keys), keys, np.clip(keys, *_CLASS_RANGE))
            for key in np.unique(keys[steps.repeats > 0]):
                own = np.flatnonzero((keys == key) & (steps.repeats > 0))
                both = np.vstack([columns.take(own, 1), columns.take(own - 1, 1)])
                both *= roots[own]
                like = classes.setdefault(key, _LikeGaps(both.T[:0]))
                like.factor = np.hstack([like.factor.T, both]).T
                if len(like.factor) > len(both):
                    like.factor = triangular_factor(like.factor)
                like.count += steps.repeats[own].sum()
                like.total_gap += float(steps.repeats[own] @ steps.gaps[own])
        width, counts = 1 + len(self._shift), np.array([like.count for like in classes.values()])
        gaps = np.array([like.total_gap for like in classes.values()]) / counts

        def deviance(point: float) -> float:
            correlations, fresh = carried(np.tanh(point), gaps)
            parts = [
                (like.factor[:, :width] - phi * like.factor[:, width:]) / np.sqrt(share)
                for like, phi, share in zip(classes.values(), correlations, fresh, strict=True)
            ]
            summary = Summary(triangular_factor(np.vstack(parts)), self._shift, 1, counts.sum())
            return float(self._deviance(summary) + counts @ np.log(fresh))

        return deviance
