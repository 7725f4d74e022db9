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

RELATIVE_TOLERANCE = 1e-11
MOST_STEPS = 500
# A weight whose √φ″ exceeds its column's norm by this factor is independent of the others.
STIFF = 1e8
COARSE_LENGTHS = 2.0 ** np.arange(6, -120, -2)
FINE_LENGTHS = 2.0 ** np.linspace(-2, 2, 33)


def newton_path(design: Floats, target: Floats, lams: Floats, q: float) -> SparsePath:
    """Solve at each λ in turn, starting from the solution before."""
    used = column_norms(design) > 0
    design = np.asfortranarray(design[:, used])
    weights, edf = np.zeros((len(lams), len(used))), np.zeros(len(lams))
    converged = np.zeros(len(lams), dtype=bool)
    current = np.zeros(design.shape[1])
    for index, lam in enumerate(lams):
        problem = _Problem(design, target, Power(lam, q))
        current, converged[index] = problem.minimise(current)
        weights[index, used], edf[index] = current, _Linearised(problem, current).edf()
    return SparsePath(weights, edf, converged)


class _Problem:
    """‖b − Aw‖²/2 + Σφ(wⱼ) at one λ."""

    def __init__(self, design: Floats, target: Floats, penalty: Power) -> None:
        self.design, self.target, self.penalty = design, target, penalty
        self.norms = column_norms(design)

    def minimise(self, start: Floats) -> tuple[Floats, bool]:
        weights, stationary = start.copy(), False
        for _ in range(MOST_STEPS):
            unsettled = self._unsettled(weights)
            # On collinear columns a small gradient proves little, so Newton must be done too.
            if stationary and not unsettled.any():
                return weights, True
            self._coordinate_steps(weights, np.flatnonzero(unsettled))
            residual = self.target - self.design @ weights
            step = self._newton_step(weights, residual)
            length, stationary = self._line_search(weights, residual, step)
            weights += length * step
            if stationary:
                self._coordinate_steps(weights, np.flatnonzero(self._unsettled(weights)))
        return weights, False

    def _unsettled(self, weights: Floats) -> Mask:
        """Where aⱼ·r = φ′(wⱼ) fails by more than rounding in either side explains."""
        correlation, error = correlations(self.design, self.target, weights)
        margin = RELATIVE_TOLERANCE * np.abs(weights) + 2 * TINY
        lowest, highest = self.penalty.slope(np.array([weights - margin, weights + margin]))
        return ~((lowest - error <= correlation) & (correlation <= highest + error))

    def _coordinate_steps(self, weights: Floats, columns: Integers) -> None:
        residual = self.target - self.design @ weights
        for column in columns.tolist():
            values, old = self.design[:, column], weights.item(column)
            curvature = self.norms.item(column) ** 2
            new = self.penalty.proximal(float(values.dot(residual)) + curvature * old, curvature)
            residual -= (new - old) * values
            weights[column] = new

    def _newton_step(self, weights: Floats, residual: Floats) -> Floats:
        model, q = _Linearised(self, weights), self.penalty.q
        free, slopes = model.free, self.penalty.slope(weights[model.free])
        step = np.zeros(len(weights))
        step[free] = model.step(residual, slopes)
        if q < 2 and np.any(np.sign(weights) * (weights + step) < 0):
            # A parabola misses the sharp turn of φ at zero. The elastic net (2 − q)|φ′||w| + φ″w²/2
            # has the same slope and curvature at the present weight, and does turn there.
            design, start = self.design[:, free], weights[free]
            solver = ActiveSet.with_ridge(design, residual + design @ start, model.ridge, start)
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

        blur = EPSILON * (np.linalg.norm(self.target) + np.abs(weights) @ self.norms)
        noise = 8 * (blur * (np.linalg.norm(residual) + blur))
        noise += 8 * EPSILON * self.penalty.q * penalties.sum()
        full, double = gains(np.array([1.0, 2.0]))
        if abs(full) <= noise:
            return 1.0, True
        if full >= max(double, quadratic / 2):
            return 1.0, False
        lengths = COARSE_LENGTHS[gains(COARSE_LENGTHS).argmax()] * FINE_LENGTHS
        gain = gains(lengths)
        return float(lengths[gain.argmax()]), bool(gain.max() <= noise)


class _Linearised:
    """The ridge problem with the Hessian AᵀA + diag φ″, as a pivoted QR of A beneath √φ″.

    It covers the `free` weights: those not stiff, and not dependent on others to rounding.
    """

    def __init__(self, problem: _Problem, weights: Floats) -> None:
        ridge = problem.penalty.root_curvature(weights)
        loose = np.flatnonzero(ridge < STIFF * problem.norms)
        self._ridge_rows = len(loose)
        scales = np.hypot(ridge, problem.norms)
        stacked = np.vstack([np.diag(ridge[loose]), problem.design[:, loose]]) / scales[loose]
        self.free, self._packed, self._reflections = loose, stacked, np.zeros(0)
        if len(loose):
            packed, order, reflections, _, _ = lapack.dgeqp3(stacked, lwork=64 * (len(loose) + 1))
            rank = np.count_nonzero(np.abs(packed.diagonal()) > 4 * DEPENDENT)
            self.free = loose[order[:rank] - 1]
            self._packed, self._reflections = packed[:, :rank], reflections[:rank]
        self.ridge, self._scales = ridge[self.free], scales[self.free]

    def step(self, residual: Floats, slopes: Floats) -> Floats:
        """The Newton step (RᵀR)⁻¹(Aᵀr − φ′), as R⁻¹(Qᵀr − R⁻ᵀφ′)."""
        if not len(slopes):
            return slopes
        padded = np.concatenate([np.zeros(self._ridge_rows), residual])
        rotated = lapack.dormqr("L", "T", self._packed, self._reflections, padded, 1)[0]
        tilt = lapack.dtrtrs(self._packed, slopes / self._scales, trans=1)[0]
        return lapack.dtrtrs(self._packed, rotated[: len(slopes)] - tilt)[0] / self._scales

    def edf(self) -> float:
        """tr A(RᵀR)⁻¹Aᵀ, the squared norm of the rows of Q that belong to A."""
        if not len(self.free):
            return 0.0
        basis = lapack.dorgqr(self._packed, self._reflections, lwork=64 * len(self.free))[0]
        return float(np.sum(basis[self._ridge_rows :] ** 2))
