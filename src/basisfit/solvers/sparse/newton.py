"""A safeguarded Newton method for the convex penalties Σ|w|^q, q > 1.

Newton steps deal with collinear columns. Between them, exact steps in one coordinate place the
weights that a quadratic model cannot: those at zero, and those too small to move the objective.
"""

import numpy as np
from scipy.linalg import lapack

from basisfit._types import EPSILON, Floats, Integers, Mask
from basisfit.solvers.sparse.active_set import ActiveSet
from basisfit.solvers.sparse.path import SparsePath, column_norms, correlations
from basisfit.solvers.sparse.power import TINY, Power
from basisfit.solvers.sparse.support import DEPENDENT

RELATIVE_TOLERANCE = 1e-11  # of the weights, whose error φ′ magnifies q − 1 times
MOST_STEPS = 500  # room for a weight to cross 100 decades by doubling
# A weight whose √φ″ exceeds its column's norm by this factor is independent of the others.
STIFF = 1e8
# The share of the weights by which rounding may move them along a null direction of A in a step.
MOST_DRIFT = 1e-3
COARSE_LENGTHS: Floats = np.exp2(np.arange(6.0, -120.0, -2.0))  # a large q needs tiny steps
FINE_LENGTHS: Floats = np.exp2(np.linspace(-2, 2, 33))  # out to the coarse neighbours


def newton_path(design: Floats, target: Floats, lams: Floats, q: float) -> SparsePath:
    """Solve at each λ in turn, starting from the solution before."""
    used = column_norms(design) > 0
    design = np.asfortranarray(design[:, used])
    weights, edf = np.zeros((len(lams), len(used))), np.zeros(len(lams))
    converged = np.zeros(len(lams), dtype=bool)
    current = np.zeros(design.shape[1])
    redundant = _redundant_columns(design)
    for index, lam in enumerate(lams):
        problem = _PowerProblem(design, target, Power(lam, q), redundant)
        current, converged[index] = problem.minimise(current)
        weights[index, used], edf[index] = current, _Linearised(problem, current).edf()
    return SparsePath(weights, edf, converged)


def _pivoted_qr(matrix: Floats) -> tuple[Floats, Floats, Integers]:
    """LAPACK's packed QR of a largest independent set among unit columns, and that set."""
    if not matrix.shape[1]:
        return matrix, np.zeros(0), np.zeros(0, dtype=np.intp)
    packed, order, reflections, _, _ = lapack.dgeqp3(matrix, lwork=64 * (matrix.shape[1] + 1))
    rank = np.count_nonzero(np.abs(packed.diagonal()) > 4 * DEPENDENT)
    return packed[:, :rank], reflections[:rank], order[:rank] - 1


def _redundant_columns(design: Floats) -> Mask:
    redundant = np.ones(design.shape[1], dtype=bool)
    redundant[_pivoted_qr(design / column_norms(design))[2]] = False
    return redundant


class _PowerProblem:
    """‖b − Aw‖²/2 + Σφ(wⱼ) at one λ."""

    def __init__(self, design: Floats, target: Floats, penalty: Power, redundant: Mask) -> None:
        self.design, self.target, self.penalty = design, target, penalty
        self.norms, self.redundant = column_norms(design), redundant

    def minimise(self, start: Floats) -> tuple[Floats, bool]:
        """The weights, and whether they are optimal."""
        weights = start.copy()
        for _ in range(MOST_STEPS):
            self._coordinate_steps(weights)
            residual = self.target - self.design @ weights
            model = _Linearised(self, weights, self._damping(weights, residual))
            step = self._newton_step(model, weights, residual)
            length, negligible = self._line_search(weights, residual, step)
            # A tiny weight that is still multiplying gains little now, and may gain much later.
            escaping = np.abs(weights + length * step) > 2 * np.abs(weights)
            weights += length * step
            # On collinear columns a small gradient proves little, so Newton must be done too.
            if not negligible or (self.penalty.q < 2 and self._release(model, weights, escaping)):
                continue
            if not self._coordinate_steps(weights) or not self._unsettled(weights).any():
                return weights, True
        return weights, False

    def _cancelling(self, weights: Floats) -> float:
        """The size of the terms that cancel in b − Aw."""
        return float(np.linalg.norm(self.target) + np.abs(weights) @ self.norms)

    def _damping(self, weights: Floats, residual: Floats) -> Floats:
        """A ridge on the steps of redundant columns, lest a faint φ let them fit rounding."""
        noise = EPSILON * np.linalg.norm(residual) / self._cancelling(weights)
        return np.sqrt(noise / MOST_DRIFT) * self.norms * self.redundant

    def _release(self, model: "_Linearised", weights: Floats, escaping: Mask) -> bool:
        """Move stiff weights that should be larger. True if any weight is on its way from zero.

        Their gradient can be below the rounding in b − Aw, so the residual comes from QR.
        """
        stiff = np.flatnonzero(model.stiff)
        if len(stiff):
            slopes = self.penalty.slope(weights[model.free])
            residual = model.next_residual(self.target - self.design @ weights, slopes)
            moments = residual @ self.design[:, stiff]
            for column, moment in zip(stiff.tolist(), moments.tolist(), strict=True):
                curvature = self.norms.item(column) ** 2
                weights[column] = self.penalty.proximal(
                    moment + curvature * weights[column], curvature
                )
        loose = self.penalty.root_curvature(weights) < STIFF / 2 * self.norms
        return bool(np.any(loose & (escaping | model.stiff)))

    def _unsettled(self, weights: Floats) -> Mask:
        """Where aⱼ·r = φ′(wⱼ) fails by more than rounding in either side explains."""
        correlation, error = correlations(self.design, self.target, weights)
        margin = RELATIVE_TOLERANCE * np.abs(weights) + 2 * TINY
        lowest, highest = self.penalty.slope(np.array([weights - margin, weights + margin]))
        return ~((lowest - error <= correlation) & (correlation <= highest + error))

    def _coordinate_steps(self, weights: Floats) -> bool:
        """Minimise over each unsettled weight in turn. False if there was none."""
        columns = np.flatnonzero(self._unsettled(weights))
        residual = self.target - self.design @ weights
        for column in columns.tolist():
            values, old = self.design[:, column], weights.item(column)
            curvature = self.norms.item(column) ** 2
            new = self.penalty.proximal(float(values.dot(residual)) + curvature * old, curvature)
            residual -= (new - old) * values
            weights[column] = new
        return len(columns) > 0

    def _newton_step(self, model: "_Linearised", weights: Floats, residual: Floats) -> Floats:
        q = self.penalty.q
        free, slopes = model.free, self.penalty.slope(weights[model.free])
        step = np.zeros(len(weights))
        step[free] = model.step(residual, slopes)
        if q < 2 and np.any(np.sign(weights) * (weights + step) < 0):
            # A parabola misses the sharp turn of φ at zero. The elastic net (2 − q)|φ′||w| + φ″w²/2
            # has the same slope and curvature at the present weight, and does turn there.
            design, start = self.design[:, free], weights[free]
            target, centre = residual + design @ start, start * model.damped_share
            solver = ActiveSet.with_ridge(design, target, model.ridge, start, centre)
            solver.minimise((2 - q) * np.abs(slopes))
            step[free] = solver.weights - start
        return step

    def _line_search(self, weights: Floats, residual: Floats, step: Floats) -> tuple[float, bool]:
        """The length of step to take, and whether its gain is lost in rounding."""
        shift = self.design @ step
        linear, quadratic = residual @ shift, shift @ shift / 2
        penalties = self.penalty.value(weights)

        def gains(lengths: Floats) -> Floats:
            with np.errstate(over="ignore"):
                rise = (self.penalty.value(weights + lengths[:, None] * step) - penalties).sum(1)
            return lengths * (linear - lengths * quadratic) - rise

        blur = EPSILON * self._cancelling(weights)
        terms = (
            np.abs(step) @ self.norms * np.linalg.norm(residual) + self.penalty.q * penalties.sum()
        )
        noise = 8 * (blur * (np.linalg.norm(shift) + blur) + EPSILON * terms)
        half, full, double = gains(np.array([0.5, 1.0, 2.0]))
        if max(abs(half), abs(full)) <= noise:
            return 1.0, True
        if full >= max(double, quadratic / 2):
            return 1.0, False
        lengths = COARSE_LENGTHS[gains(COARSE_LENGTHS).argmax()] * FINE_LENGTHS
        gain = gains(lengths)
        length = float(lengths[gain.argmax()])
        if not gain.max() > 0:
            return 0.0, True
        return length, bool(gain.max() <= noise * min(length, 1.0))


class _Linearised:
    """The ridge problem with the Hessian AᵀA + diag φ″, as a pivoted QR of A beneath √φ″.

    It covers the `free` weights: those not stiff, and not dependent on others to rounding.
    """

    def __init__(
        self, problem: _PowerProblem, weights: Floats, damping: Floats | float = 0.0
    ) -> None:
        ridge = np.hypot(problem.penalty.root_curvature(weights), damping)
        self.stiff = ridge >= STIFF * problem.norms
        loose = np.flatnonzero(~self.stiff)
        self._ridge_rows = len(loose)
        scales = np.hypot(ridge, problem.norms)
        stacked = np.vstack([np.diag(ridge[loose]), problem.design[:, loose]]) / scales[loose]
        self._packed, self._reflections, independent = _pivoted_qr(stacked)
        self.free = loose[independent]
        self.damped_share = (damping / np.maximum(ridge, TINY))[self.free] ** 2
        self.ridge, self._scales = ridge[self.free], scales[self.free]

    def step(self, residual: Floats, slopes: Floats) -> Floats:
        """The Newton step (RᵀR)⁻¹(Aᵀr − φ′), as R⁻¹(Qᵀr − R⁻ᵀφ′)."""
        if not len(slopes):
            return slopes
        rotated, tilt = self._rotate(residual, slopes)
        return lapack.dtrtrs(self._packed, rotated[: len(tilt)] - tilt)[0] / self._scales

    def next_residual(self, residual: Floats, slopes: Floats) -> Floats:
        """The residual after the Newton step."""
        if not len(slopes):
            return residual
        rotated, tilt = self._rotate(residual, slopes)
        rotated[: len(tilt)] = tilt
        stacked = lapack.dormqr("L", "N", self._packed, self._reflections, rotated, 1)[0]
        return stacked[self._ridge_rows :]

    def _rotate(self, residual: Floats, slopes: Floats) -> tuple[Floats, Floats]:
        """Qᵀr and R⁻ᵀφ′."""
        padded = np.concatenate([np.zeros(self._ridge_rows), residual])
        rotated = lapack.dormqr("L", "T", self._packed, self._reflections, padded, 1)[0]
        return rotated, lapack.dtrtrs(self._packed, slopes / self._scales, trans=1)[0]

    def edf(self) -> float:
        """tr A(RᵀR)⁻¹Aᵀ, the squared norm of the rows of Q that belong to A."""
        if not len(self.free):
            return 0.0
        basis = lapack.dorgqr(self._packed, self._reflections, lwork=64 * len(self.free))[0]
        return float(np.sum(basis[self._ridge_rows :] ** 2))
