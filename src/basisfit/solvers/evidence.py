"""Several λ at once, by Newton's method on the evidence: the restricted likelihood (REML).

With H = AᵀA + S and Q = RSS + uᵀSu at the solution, the deviance (−2 ln evidence) is
misfit(Q) + ln|H| − ln|S|. The search sees a problem only through `Equations`, in ρ = ln λ.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from basisfit._types import Floats

# A λ this many times a direction's information leaves it 1e-8 of a degree of freedom: infinity.
STIFF = 1e8
# Below this share of the typical information, λ is lost in the rounding of normal equations.
_LOOSEST = 1e-10
# Starts, as ln λ less its typical value: from a twentieth of each direction's freedom downward.
_STARTS = np.arange(3.0, -60, -3)
# A fast oscillation shows only far down, so the scan goes on for this many starts past its best.
_STARTS_PAST_BEST = 4
# A lower start must gain more than this. Far down, the deviance is too level to show a way back.
_TIE = 1.0
# Newton's method needs about ten, and only a search that has failed comes near this.
_MOST_STEPS = 200
# In ln λ. The deviance is near a parabola over about this range; mgcv allows 5.
_LONGEST_STEP = 4.0
# Thirds of a step to try, which reach 1e-5 of it.
_MOST_SHORTENINGS = 12
# The slope at which to stop. Curvatures are of order 1, so λ then has about six digits.
_FLAT = 1e-6
# A block that spends fewer degrees of freedom than this adds a multiple of λ or 1/λ alone.
_LITTLE_FREEDOM = 0.05
# The relative rounding of a deviance, which sums a logarithm for each direction.
_ROUNDING = 1e-13
# Slopes stay accurate below that rounding, so they are followed for this many steps more.
_STEPS_WITHOUT_GAIN = 3
# Past this many λ, the eigenvectors of their Hessian cost more than the rest of a step.
_MOST_AXES = 50
# Each shrinks the error by the norm of the Hessian's off-diagonal part, which is under 1.
_SWEEPS = 10


@dataclass(frozen=True)
class Likelihood:
    """Gaussian noise of a known ``variance``, or with None of one that is estimated.

    ``residual_df`` is ν, the number of observations less the rank of the unpenalised part.
    """

    residual_df: float
    variance: float | None = None

    def misfit(self, penalised_rss: Floats) -> Floats:
        """Q/σ², or ν ln Q where σ² is at its estimate Q/ν."""
        if self.variance is not None:
            return penalised_rss / self.variance
        return max(self.residual_df, 0) * np.log(penalised_rss)

    def derivatives(self, penalised_rss: Floats) -> tuple[Floats, Floats]:
        """The first derivative of `misfit`, and that of its logarithm."""
        if self.variance is not None:
            return np.full_like(penalised_rss, 1 / self.variance), np.zeros_like(penalised_rss)
        return max(self.residual_df, 0) / penalised_rss, -1 / penalised_rss


class Derivatives(NamedTuple):
    """Of Q, with a last axis for the outputs, and of ln|H| − ln|S|, in each ln λ.

    Without ``complexity_curvatures`` the search takes the average information for its Hessian.
    """

    rss_slopes: Floats
    rss_curvatures: Floats
    complexity_slopes: Floats
    complexity_curvatures: Floats | None


class Posterior(ABC):
    """The solution for some λ: each output's Q, and the ``complexity`` ln|H| − ln|S|."""

    penalised_rss: Floats
    complexity: float

    @abstractmethod
    def derivatives(self) -> Derivatives:
        """How both change with each ln λ."""


class Equations(ABC):
    """A penalised least-squares problem, and the range of each ln λ; see `lam_range`.

    Where a solution is costly, ``starts`` can be fewer, and the search can end at a step in ln λ
    that is under ``resolution``, or that promises to lower the deviance by under ``tolerance``.
    With a tolerance, the scan of the starts also ends at the first that is no better.
    """

    starts, resolution, tolerance = _STARTS, 0.0, 0.0
    likelihood: Likelihood
    lowest: Floats
    middle: Floats
    highest: Floats

    @abstractmethod
    def at(self, log_lam: Floats) -> Posterior | None:
        """None where H is singular to rounding."""

    def deviance(self, posterior: Posterior | None) -> float:
        """−2 ln evidence, per output and up to a constant."""
        if posterior is None:
            return np.inf
        return float(self.likelihood.misfit(posterior.penalised_rss).mean() + posterior.complexity)


def lam_range(information: Floats, diagonals: Floats) -> tuple[Floats, Floats, Floats]:
    """The lowest, a typical and the highest ln λ, from the diagonals of AᵀA and of each Sⱼ."""
    ratios = [information[own > 0] / own[own > 0] for own in diagonals]
    middle = np.log([max(np.median(ratio), 10 * _LOOSEST * ratio.max()) for ratio in ratios])
    return middle + np.log(_LOOSEST), middle, np.log([STIFF * ratio.max() for ratio in ratios])


def maximise_evidence(equations: Equations) -> tuple[Floats, bool]:
    """The best ln λ, and whether the search settled. One at ``highest`` is infinite."""
    log_lam, posterior = _best_start(equations)
    if posterior is None:
        return log_lam, True
    lowest, highest = np.minimum(equations.lowest, log_lam), equations.highest
    deviance, gainless = equations.deviance(posterior), 0
    taken = earlier = np.zeros_like(log_lam)
    for _ in range(_MOST_STEPS):
        derivatives = posterior.derivatives()
        gradient, hessian, freedom = _derivatives(equations.likelihood, posterior, derivatives)
        if derivatives.complexity_curvatures is None:
            hessian, earlier = _with_secants(hessian, taken, gradient - earlier), gradient
        # Toward either end the slope fades with the block's freedom, so it is judged against that.
        moving = np.abs(gradient) > _FLAT * np.clip(freedom, 1e-5, 1)
        moving &= np.where(gradient > 0, log_lam > lowest, log_lam < highest)
        if not moving.any() or gainless > _STEPS_WITHOUT_GAIN:
            return log_lam, True
        step, rounding = np.zeros_like(log_lam), _ROUNDING * abs(deviance)
        step[moving] = _newton_step(gradient[moving], hessian[moving][:, moving], freedom[moving])
        if np.abs(step).max() < equations.resolution or abs(gradient @ step) < equations.tolerance:
            return log_lam, True
        for shortening in range(_MOST_SHORTENINGS):
            trial = np.clip(log_lam + step / 3**shortening, lowest, highest)
            found = equations.at(trial)
            gain = deviance - equations.deviance(found)
            if found is not None and gain > -rounding:
                taken, log_lam, posterior, deviance = trial - log_lam, trial, found, deviance - gain
                gainless += gain < rounding
                break
        else:  # what remains to be gained is below the deviance's own rounding
            return log_lam, True
    return log_lam, False


def _best_start(equations: Equations) -> tuple[Floats, Posterior | None]:
    """The best common multiple of the typical λ, since the evidence can have several maxima."""
    best: tuple[Floats, Posterior | None] = equations.middle, None
    least, since = np.inf, 0
    held = equations.lowest >= equations.highest
    for shift in equations.starts:
        log_lam = np.where(held, equations.highest, equations.middle + shift)
        posterior, since = equations.at(log_lam), since + 1
        if (deviance := equations.deviance(posterior)) < least - _TIE:
            best, least, since = (log_lam, posterior), deviance, 0
        if since == (1 if equations.tolerance else _STARTS_PAST_BEST):
            break
    return best


def _derivatives(
    likelihood: Likelihood, posterior: Posterior, derivatives: Derivatives
) -> tuple[Floats, Floats, Floats]:
    """The deviance's gradient and Hessian, and the degrees of freedom that each λ controls."""
    rss_slopes, rss_curvatures, complexity_slopes, complexity_curvatures = derivatives
    slope, relative_curvature = likelihood.derivatives(posterior.penalised_rss)
    slope = slope / len(slope)
    misfit_slopes, hessian = rss_slopes @ slope, rss_curvatures @ slope
    gradient = misfit_slopes + complexity_slopes
    shared = (rss_slopes * slope) @ (rss_slopes * relative_curvature).T
    if complexity_curvatures is not None:
        return gradient, hessian + complexity_curvatures + shared, -complexity_slopes
    # The two slopes that must balance are nearly powers of λ, so the average information is
    # scaled to give Newton's step on the logarithm of their ratio.
    ratios = np.clip(-complexity_slopes / (misfit_slopes + 1e-300), 1e-12, 1e12)
    scales = np.sqrt(np.divide(ratios - 1, np.log(ratios), out=ratios.copy(), where=ratios != 1))
    information = (hessian + np.diag(misfit_slopes)) / 2 + shared
    return gradient, information * np.outer(scales, scales), -complexity_slopes


def _with_secants(information: Floats, step: Floats, change: Floats) -> Floats:
    """The average information, with each λ's curvature as the gradient's last change showed it.

    For a term of few degrees of freedom the two can differ by half, and the search would creep.
    """
    expected, own = information @ step, np.diagonal(information) * step
    # Only a short step shows the curvature here, and only if the other λ did little to the slope.
    telling = (np.abs(step) < 1) & (np.abs(expected - own) < np.abs(own) / 2)
    scales = np.ones(len(step))
    scales[telling] = np.sqrt(np.clip(change[telling] / expected[telling], 1 / 4, 4))
    return information * np.outer(scales, scales)


def _newton_step(gradient: Floats, hessian: Floats, freedom: Floats) -> Floats:
    """Downhill even where the Hessian is not positive, and of bounded length."""
    curvatures, least = np.abs(np.diagonal(hessian)), np.abs(gradient) / _LONGEST_STEP
    # On a multiple of λ or 1/λ, Newton's method would creep by 1 in ln λ at every step.
    creeping = (freedom < _LITTLE_FREEDOM) & (curvatures < 1.5 * np.abs(gradient))
    scales = np.where(creeping, least, np.maximum(curvatures, least)) ** -0.5
    scaled = hessian * np.outer(scales, scales)
    np.fill_diagonal(scaled, 1)
    if len(scaled) > _MOST_AXES and np.linalg.norm(others := scaled - np.eye(len(scaled))) < 0.9:
        # The λ of many levels hardly touch each other, so no axis is flat and Jacobi's sweeps do.
        step = wanted = -gradient * scales
        for _ in range(_SWEEPS):
            step = wanted - others @ step
        return np.clip(step * scales, -_LONGEST_STEP, _LONGEST_STEP)
    values, axes = np.linalg.eigh(scaled)
    axes *= scales[:, None]
    # Only a flat axis is cut short on its own: two firm ones may have to cancel in one λ.
    longest = np.where(np.abs(values) < 0.1, _LONGEST_STEP / np.abs(axes).max(0), np.inf)
    step = -axes @ np.clip(gradient @ axes / np.maximum(np.abs(values), _FLAT), -longest, longest)
    return step / max(np.abs(step).max() / _LONGEST_STEP, 1)
