"""EM for a mixture of curves whose chances depend on the inputs (a mixture of experts).

A search takes thousands of small solves, so they use Gram matrices. That is safe because the
coordinates come from the rows' summary, in which the free directions are orthonormal. Each λ
climbs the evidence by the Fellner–Schall update, one step in each round.
"""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from functools import partial

import numpy as np

from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats
from basisfit.data.rows import Rows
from basisfit.fitting.noise import passes
from basisfit.model.noise.mixture import log_normal, log_sum_exp
from basisfit.model.noise.surface import Surface
from basisfit.solvers.solve import Setup

# Priors so weak that they matter only where a curve has no rows, or a gate is a clean cut:
# the root mean square of a free direction, in σ of the plain fit and in logits.
_CURVE_REACH = 30.0
_GATE_REACH = 10.0
_LONGEST_GATE_STEP = 3.0
_LAMBDA_RANGE = 1e9
# The log of a chance that is nil, but whose products are not slow subnormal numbers.
_NEVER = -150.0
LEAST_SD = 1e-6

_nothing = partial(np.zeros, 0)


class Coordinates:
    """Directions for a design's weights: free ones of unit mean square, then penalised ones."""

    def __init__(self, setup: Setup) -> None:
        problem, self._setup = setup.problem, setup
        self.base = problem.base
        self.moves = np.hstack([problem.root * np.sqrt(setup.summary.count), problem.moves])
        self.free = np.arange(self.moves.shape[1]) < problem.root.shape[1]
        self.diagonals = np.zeros((len(problem.diagonals) * (not self.free.all()), len(self.free)))
        self.diagonals[:, ~self.free] = problem.diagonals[: len(self.diagonals)]
        information = squared_norms(setup.summary.design @ self.moves) / setup.summary.count
        # The λ at which one row weighs as much as the penalty does, in a typical direction.
        ratios = [information[d > 0] / d[d > 0] for d in self.diagonals]
        self.unit = np.array([max(np.median(r), 1e-9 * r.max(), 1e-300) for r in ratios])

    def matrices(self, rows: Rows) -> tuple[Floats, Floats]:
        """Each direction at the rows, and the target less the free part's least-squares fit."""
        summary = self._setup.summary
        matrix = self._setup.design.evaluate(rows.batch, summary.design_shift)
        targets = rows.targets - summary.target_shift - matrix @ self.base
        return (self.moves.T @ matrix.T).T, targets[:, 0]  # by columns, which broadcast faster

    def surface(self, steps: Floats, roots: Floats, with_base: bool) -> Surface:
        """The functions that lie these steps along, one for each row of ``steps``."""
        summary, weights = self._setup.summary, self.moves @ steps.T
        if with_base:
            weights += self.base
            weights[0] += summary.target_shift
        return Surface(self._setup.design, summary.design_shift, weights, tuple(self.moves @ roots))

    def climbed(self, lam: Floats, spent: Floats, squares: Floats) -> Floats:
        """λⱼ times (the freedom that term j spends)/(its penalty), for each row of ``lam``."""
        parts = lam[:, :, None] * self.diagonals
        shares = parts / np.maximum(parts.sum(1, keepdims=True), 1e-300)
        freedom, cost = (shares * spent[:, None]).sum(2), (parts * squares[:, None]).sum(2)
        # A term that has become a straight line is left there, while it can still come back.
        ratio = np.clip(np.maximum(freedom, 0) / np.maximum(cost, 1e-300), 0.01, 100)
        ratio = np.where(freedom < 1e-3, np.minimum(ratio, 1), ratio)
        return np.maximum(lam * ratio, self.unit / _LAMBDA_RANGE)


@dataclass(frozen=True)
class Block:
    """Rows in the coordinates of the curves and of the gates."""

    curves: Floats
    targets: Floats
    gates: Floats
    weights: Floats
    counts: Floats


@dataclass(frozen=True)
class Experts:
    """A mixture's parameters; the first axis is the curve's. Inverses are for unit noise."""

    curves: Floats
    variances: Floats
    gates: Floats
    curve_lam: Floats
    gate_lam: Floats
    curve_inverses: Floats = field(default_factory=_nothing)
    gate_inverse: Floats = field(default_factory=_nothing)
    members: Floats = field(default_factory=_nothing)
    curve_edf: Floats = field(default_factory=_nothing)
    gate_edf: float = 0.0

    @property
    def parameters(self) -> float:
        """The degrees of freedom of the curves, their variances and the gates."""
        return float(self.curve_edf.sum() + len(self.variances) + self.gate_edf)


@dataclass(frozen=True)
class Moments:
    """What a round needs of the rows. They add up over blocks."""

    log_likelihood: float
    members: Floats
    grams: Floats
    pulls: Floats
    squares: Floats
    gate_gradient: Floats
    gate_hessian: Floats

    def __add__(self, other: Moments) -> Moments:
        return Moments(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


@dataclass(frozen=True)
class Model:
    """The coordinates, the plain fit's variance, and the curves' λ if the user gave them."""

    curves: Coordinates
    gates: Coordinates
    variance: float
    lam: Floats | None

    def block(self, rows: Rows) -> Block:
        """Evaluate both bases."""
        gates = self.gates.matrices(rows)[0]
        return Block(*self.curves.matrices(rows), gates, passes.weights(rows), passes.counts(rows))

    def start(self, block: Block, membership: Floats) -> Experts:
        """The mixture fitted to rows that have been dealt among the curves."""
        size = membership.shape[1]
        lam = self.curves.unit if self.lam is None else self.lam
        experts = Experts(
            np.zeros((size, len(self.curves.free))),
            np.full(size, self.variance),
            np.zeros((size, len(self.gates.free))),
            np.tile(lam, (size, 1)),
            self.gates.unit[None],
        )
        for _ in range(3):
            experts = self.improved(experts, moments(experts, block, membership))
        return experts

    def improved(self, old: Experts, found: Moments) -> Experts:
        """The M step: a penalised fit for each curve, and a Newton step for the gates."""
        prior = old.variances[:, None] / self.variance / _CURVE_REACH**2
        penalty = old.curve_lam @ self.curves.diagonals + prior * self.curves.free
        inverses = _inverse(found.grams + penalty[:, :, None] * np.eye(penalty.shape[1]))
        step = np.einsum("kij,kj->ki", inverses, found.pulls - penalty * old.curves)
        curves, spent = old.curves + step, 1 - penalty * np.einsum("kii->ki", inverses)
        gain = (step * (2 * found.pulls - np.einsum("kij,kj->ki", found.grams, step))).sum(1)
        variances = (found.squares - gain) / np.maximum(found.members - spent.sum(1), 0.5)
        variances = np.clip(variances, LEAST_SD**2 * self.variance, None)
        curve_lam = old.curve_lam
        if self.lam is None:
            curve_lam = self.curves.climbed(curve_lam, spent, curves**2 / variances[:, None])

        penalty = (old.gate_lam @ self.gates.diagonals)[0] + self.gates.free / _GATE_REACH**2
        penalties = np.tile(penalty, len(curves))
        inverse = _inverse(found.gate_hessian + np.diag(penalties))
        step = inverse @ (found.gate_gradient - penalty * old.gates).ravel()
        step = step.reshape(old.gates.shape)
        # Newton's method overshoots once chances near 0 or 1, where the curvature vanishes.
        length = np.sqrt(squared_norms(step[:, self.gates.free].T).max())
        gates = old.gates + step / max(length / _LONGEST_GATE_STEP, 1)
        gate_spent = (1 - penalties * np.diagonal(inverse)).reshape(gates.shape).sum(0)
        gate_lam = self.gates.climbed(old.gate_lam, gate_spent[None], squared_norms(gates)[None])
        return Experts(
            *(curves, variances, gates, curve_lam, gate_lam, inverses, inverse, found.members),
            curve_edf=spent.sum(1),
            gate_edf=float(gate_spent.sum()),
        )


def expectation(experts: Experts, block: Block) -> tuple[Floats, Floats, Floats, Floats]:
    """For each row: its log density, and by curve its residual, prior and posterior chance."""
    residuals = block.targets[:, None] - (experts.curves @ block.curves.T).T
    logits = (experts.gates @ block.gates.T).T
    logits -= log_sum_exp(logits)[:, None]
    joint = logits + log_normal(residuals, experts.variances / block.weights[:, None])
    density = log_sum_exp(joint)
    chances, posterior = (np.exp(np.maximum(v, _NEVER)) for v in (logits, joint - density[:, None]))
    return density, residuals, chances, posterior


def moments(experts: Experts, block: Block, membership: Floats | None = None) -> Moments:
    """The E step; ``membership`` overrules the posterior chances."""
    density, residuals, chances, posterior = expectation(experts, block)
    counts, size = block.counts[:, None], block.gates.shape[1]
    members = counts * (posterior if membership is None else membership)
    precisions = members * block.weights[:, None]
    # The softmax's Hessian is Σ (diag π − ππᵀ) ⊗ ψψᵀ.
    spread = (chances.T[:, None] * block.gates.T).reshape(-1, len(counts)).T
    weighted = spread * counts
    hessian, own = -weighted.T @ spread, weighted.T @ block.gates
    for start in range(0, len(hessian), size):
        hessian[start : start + size, start : start + size] += own[start : start + size]
    return Moments(
        log_likelihood=float(block.counts @ density),
        members=members.sum(0),
        grams=np.array([(block.curves.T * column) @ block.curves for column in precisions.T]),
        pulls=(precisions * residuals).T @ block.curves,
        squares=(precisions * residuals**2).sum(0),
        gate_gradient=(members - counts * chances).T @ block.gates,
        gate_hessian=hessian,
    )


def _inverse(matrices: Floats) -> Floats:
    """Of positive definite matrices, scaled to a unit diagonal and kept from being singular."""
    scales = 1 / np.sqrt(np.einsum("...ii->...i", matrices))
    outer = scales[..., None] * scales[..., None, :]
    return np.linalg.inv(matrices * outer + 1e-12 * np.eye(matrices.shape[-1])) * outer
