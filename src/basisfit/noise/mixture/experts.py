"""EM for a mixture of curves whose chances depend on the inputs (a mixture of experts)."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from functools import partial

import numpy as np

from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats
from basisfit.noise.mixture.coordinates import Coordinates, penalised_inverses
from basisfit.noise.mixture.distribution import log_sum_exp
from basisfit.noise.mixture.plateau import Plateau
from basisfit.noise.mixture.shapes import NoiseShape
from basisfit.rows.rows import Rows

# Priors so weak that they matter only where a curve has no rows, or a gate is a clean cut:
# the root mean square of a free direction, in σ of the plain fit and in logits.
_CURVE_REACH, _GATE_REACH = 30.0, 10.0
# In logits: one such step takes a chance from 50% to 95%.
_LONGEST_GATE_STEP = 3.0
# The log of a chance that is nil, but whose products are not slow subnormal numbers.
_NEVER = -150.0
# In σ of the plain fit. A curve through its rows exactly would have an infinite likelihood.
_LEAST_SD = 1e-6
# Minus the log density, in units of its curve's sd, past which a row is a stray: 4.3 sds.
_STRAY_COST = 10.0
# Where edf/N is below this, ignoring the leverage changes a variance by as small a share.
_SLIGHT_LEVERAGE = 0.003

_nothing = partial(np.zeros, 0)


@dataclass(frozen=True)
class MixtureRows:
    """Rows in the coordinates of the curves and of the gates."""

    curves: Floats
    targets: Floats
    gates: Floats
    weights: Floats
    counts: Floats


@dataclass(frozen=True)
class Experts:
    """A mixture's parameters; the first axis is the curve's. Inverses are for unit noise.

    Once there is a ``shape`` it alone moves the widths, and ``variances`` are its units.
    """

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
    shape: NoiseShape | None = None

    @property
    def flatness(self) -> float:
        """The share of each curve's noise variance that is uniform."""
        return self.shape.flatness if self.shape else 0.0

    @property
    def parameters(self) -> float:
        """The degrees of freedom of the curves, their noise and the gates."""
        widths = self.shape.edf if self.shape else len(self.variances)
        return float(self.curve_edf.sum() + widths + (self.flatness > 0) + self.gate_edf)


@dataclass(frozen=True)
class ExpertMoments:
    """What a round needs of the rows. They add up over blocks."""

    log_likelihood: float
    members: Floats
    grams: Floats
    scores: Floats
    squares: Floats
    gate_gradient: Floats
    gate_hessian: Floats
    width_grams: Floats
    width_scores: Floats

    def __add__(self, other: ExpertMoments) -> ExpertMoments:
        return ExpertMoments(
            *(getattr(self, f.name) + getattr(other, f.name) for f in fields(self))
        )


@dataclass(frozen=True)
class MixtureProblem:
    """The coordinates, the plain fit's variance, and the curves' λ if the user gave them."""

    curves: Coordinates
    gates: Coordinates
    variance: float
    lam: Floats | None

    def block(self, rows: Rows) -> MixtureRows:
        """Evaluate both bases."""
        gates = self.gates.matrices(rows)[0]
        return MixtureRows(*self.curves.matrices(rows), gates, rows.root_weights**2, rows.repeats)

    def is_noiseless(self, experts: Experts) -> bool:
        """Whether some curve passes through its rows exactly."""
        return bool(experts.variances.min() <= 2 * _LEAST_SD**2 * self.variance)

    def start(self, block: MixtureRows, membership: Floats) -> Experts:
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

    def improved(self, old: Experts, found: ExpertMoments) -> Experts:
        """The M step: a penalised fit for each curve, and a Newton step for the gates."""
        prior = old.variances[:, None] / self.variance / _CURVE_REACH**2
        penalty = old.curve_lam @ self.curves.diagonals + prior * self.curves.free
        inverses = penalised_inverses(found.grams, penalty)
        step = np.einsum("kij,kj->ki", inverses, found.scores - penalty * old.curves)
        curves, spent = old.curves + step, 1 - penalty * np.einsum("kii->ki", inverses)
        variances, shape = old.variances, old.shape
        if shape is None:
            gain = (step * (2 * found.scores - np.einsum("kij,kj->ki", found.grams, step))).sum(1)
            variances = (found.squares - gain) / np.maximum(found.members - spent.sum(1), 0.5)
            variances = np.clip(variances, _LEAST_SD**2 * self.variance, None)
        else:
            shape = shape.improved(self.gates, found.width_grams, found.width_scores)
        curve_lam = old.curve_lam
        if self.lam is None:
            curve_lam = self.curves.climbed(curve_lam, spent, curves**2 / variances[:, None])

        penalty = (old.gate_lam @ self.gates.diagonals)[0] + self.gates.free / _GATE_REACH**2
        penalties = np.tile(penalty, len(curves))
        inverse = penalised_inverses(found.gate_hessian, penalties)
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
            shape=shape,
        )


def expectation(experts: Experts, block: MixtureRows) -> tuple[Floats, Floats, Floats, Floats]:
    """For each row: its log density, and by curve its residual, prior and posterior chance."""
    residuals = block.targets[:, None] - (experts.curves @ block.curves.T).T
    logits = (experts.gates @ block.gates.T).T
    logits -= log_sum_exp(logits)[:, None]
    joint = logits + Plateau.of(_sds(experts, block), experts.flatness).log_density(residuals)
    density = log_sum_exp(joint)
    chances, posterior = (np.exp(np.maximum(v, _NEVER)) for v in (logits, joint - density[:, None]))
    return density, residuals, chances, posterior


def moments(
    experts: Experts,
    block: MixtureRows,
    membership: Floats | None = None,
    *,
    resistant: bool = False,
) -> ExpertMoments:
    """The E step; ``membership`` overrules the posterior chances.

    With ``resistant``, the cost of a row far from every curve levels off, so its influence fades.
    """
    density, residuals, chances, posterior = expectation(experts, block)
    counts, size = block.counts[:, None], block.gates.shape[1]
    if resistant:
        cost = -density - (posterior * np.log(_sds(experts, block))).sum(1)
        excess = np.maximum(cost / _STRAY_COST - 1, 0)
        density = density + _STRAY_COST * (excess - np.arctan(excess))
        counts = counts / (1 + excess[:, None] ** 2)
    members = counts * (posterior if membership is None else membership)
    precisions = members * block.weights[:, None]
    scores, width_grams, width_scores = precisions * residuals, _nothing(), _nothing()
    if experts.shape is not None:
        sds = _sds(experts, block)
        score, curvature, width_score, width_curvature = experts.shape.newton(residuals / sds)
        scores = members * score * experts.variances / sds
        precisions = members * curvature * experts.variances / sds**2
        width_score = members * width_score
        # As in REML, a row that draws its curve toward it stands for more spread than it shows.
        if (experts.curve_edf > _SLIGHT_LEVERAGE * experts.members).any():
            reach = ((block.curves @ experts.curve_inverses) * block.curves).sum(2).T
            width_score += precisions * reach
        width_scores = width_score.T @ block.gates
        width_grams = _grams(block.gates, members * width_curvature)
    # The softmax's Hessian is Σ (diag π − ππᵀ) ⊗ ψψᵀ.
    spread = (chances.T[:, None] * block.gates.T).reshape(-1, len(counts)).T
    weighted = spread * counts
    hessian, own = -weighted.T @ spread, weighted.T @ block.gates
    for start in range(0, len(hessian), size):
        hessian[start : start + size, start : start + size] += own[start : start + size]
    return ExpertMoments(
        log_likelihood=float(block.counts @ density),
        members=members.sum(0),
        grams=_grams(block.curves, precisions),
        scores=scores.T @ block.curves,
        squares=(precisions * residuals**2).sum(0),
        gate_gradient=(members - counts * chances).T @ block.gates,
        gate_hessian=hessian,
        width_grams=width_grams,
        width_scores=width_scores,
    )


def _grams(directions: Floats, precisions: Floats) -> Floats:
    return np.array([(directions.T * column) @ directions for column in precisions.T])


def _sds(experts: Experts, block: MixtureRows) -> Floats:
    sds = np.sqrt(experts.variances / block.weights[:, None])
    return sds if experts.shape is None else sds * experts.shape.stretch(block.gates)
