"""EM for a mixture of curves whose chances depend on the inputs (a mixture of experts)."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats
from basisfit.noise.mixture.distribution import log_sum_exp
from basisfit.noise.mixture.plateau import Plateau
from basisfit.noise.mixture.shapes import NoiseShape
from basisfit.rows.rows import Rows
from basisfit.solvers.stepping import Iterate, Stepper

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
    """A mixture's parameters; the gates are one fit, of a logit for each curve.

    Once there is a ``shape`` it alone moves the widths, and ``variances`` are its units.
    """

    curves: Iterate
    variances: Floats
    gates: Iterate
    members: Floats
    shape: NoiseShape | None = None

    @property
    def logits(self) -> Floats:
        """The steps of the gates, a row for each curve."""
        return self.gates.steps.reshape(len(self.variances), -1)

    @property
    def flatness(self) -> float:
        """The share of each curve's noise variance that is uniform."""
        return self.shape.flatness if self.shape else 0.0

    @property
    def parameters(self) -> float:
        """The degrees of freedom of the curves, their noise and the gates."""
        widths = self.shape.widths.edf.sum() if self.shape else len(self.variances)
        return float(self.curves.edf.sum() + widths + (self.flatness > 0) + self.gates.edf[0])


@dataclass(frozen=True)
class ExpertMoments:
    """What a round needs of the rows. They add up over blocks."""

    log_likelihood: float
    members: Floats
    grams: Floats
    scores: Floats
    squares: Floats
    gate_scores: Floats
    gate_grams: Floats
    width_grams: Floats
    width_scores: Floats

    def __add__(self, other: ExpertMoments) -> ExpertMoments:
        return ExpertMoments(
            *(getattr(self, f.name) + getattr(other, f.name) for f in fields(self))
        )


@dataclass(frozen=True)
class MixtureProblem:
    """The directions, the plain fit's variance, and the curves' λ if the user gave them."""

    curves: Stepper
    gates: Stepper
    variance: float
    lam: Floats | None

    def block(self, rows: Rows) -> MixtureRows:
        """Evaluate both bases."""
        curves, gates = (
            one.design.evaluate(rows.batch, one.summary.design_shift)
            for one in (self.curves, self.gates)
        )
        targets = (rows.targets - self.curves.summary.target_shift - curves @ self.curves.base)[
            :, 0
        ]
        # By columns, which broadcast faster.
        curves, gates = (self.curves.moves.T @ curves.T).T, (self.gates.moves.T @ gates.T).T
        return MixtureRows(curves, targets, gates, rows.root_weights**2, rows.repeats)

    def is_noiseless(self, experts: Experts) -> bool:
        """Whether some curve passes through its rows exactly."""
        return bool(experts.variances.min() <= 2 * _LEAST_SD**2 * self.variance)

    def start(self, block: MixtureRows, membership: Floats) -> Experts:
        """The mixture fitted to rows that have been dealt among the curves."""
        size = membership.shape[1]
        curves = self.curves.start(self.curves.unit if self.lam is None else self.lam, size)
        gates = self.gates.start(self.gates.unit, 1, size)
        experts = Experts(curves, np.full(size, self.variance), gates, membership.sum(0))
        for _ in range(3):
            experts = self.improved(experts, moments(experts, block, membership))
        return experts

    def improved(self, old: Experts, found: ExpertMoments) -> Experts:
        """The M step: a penalised fit for each curve, and a Newton step for the gates."""
        ridge = old.variances[:, None, None] / self.variance / _CURVE_REACH**2
        curves = self.curves.stepped(old.curves, found.grams, found.scores, ridge)
        variances, shape = old.variances, old.shape
        if shape is None:
            step = curves.steps - old.curves.steps
            gain = (step * (2 * found.scores - np.einsum("kij,kj->ki", found.grams, step))).sum(1)
            variances = (found.squares - gain) / np.maximum(found.members - curves.edf, 0.5)
            variances = np.maximum(variances, _LEAST_SD**2 * self.variance)
        else:
            shape = shape.improved(self.gates, found.width_grams, found.width_scores)
        if self.lam is None:
            curves = self.curves.climbed(curves, variances[:, None])

        gates = self.gates.stepped(old.gates, found.gate_grams, found.gate_scores, _GATE_REACH**-2)
        # Newton's method overshoots once chances near 0 or 1, where the curvature vanishes.
        step = gates.steps - old.gates.steps
        length = np.sqrt(squared_norms(step.reshape(old.logits.shape)[:, self.gates.free].T).max())
        gates = gates._replace(steps=old.gates.steps + step / max(length / _LONGEST_GATE_STEP, 1))
        return Experts(curves, variances, self.gates.climbed(gates), found.members, shape)


def expectation(
    experts: Experts, block: MixtureRows, sds: Floats | None = None
) -> tuple[Floats, Floats, Floats, Floats]:
    """For each row: its log density, and by curve its residual, prior and posterior chance."""
    residuals = block.targets[:, None] - (experts.curves.steps @ block.curves.T).T
    logits = (experts.logits @ block.gates.T).T
    logits -= log_sum_exp(logits)[:, None]
    sds = _sds(experts, block) if sds is None else sds
    joint = logits + Plateau.of(sds, experts.flatness).log_density(residuals)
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
    sds = _sds(experts, block)
    density, residuals, chances, posterior = expectation(experts, block, sds)
    counts, size = block.counts[:, None], block.gates.shape[1]
    if resistant:
        cost = -density - (posterior * np.log(sds)).sum(1)
        excess = np.maximum(cost / _STRAY_COST - 1, 0)
        density = density + _STRAY_COST * (excess - np.arctan(excess))
        counts = counts / (1 + excess[:, None] ** 2)
    members = counts * (posterior if membership is None else membership)
    precisions = members * block.weights[:, None]
    scores, width_grams, width_scores = precisions * residuals, np.zeros(0), np.zeros(0)
    if experts.shape is not None:
        score, curvature, width_score, width_curvature = experts.shape.newton(residuals / sds)
        scores = members * score * experts.variances / sds
        precisions = members * curvature * experts.variances / sds**2
        width_score = members * width_score
        # As in REML, a row that draws its curve toward it stands for more spread than it shows.
        if (experts.curves.edf > _SLIGHT_LEVERAGE * experts.members).any():
            reach = ((block.curves @ experts.curves.inverses) * block.curves).sum(2).T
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
        gate_scores=((members - counts * chances).T @ block.gates).reshape(1, -1),
        gate_grams=hessian[None],
        width_grams=width_grams,
        width_scores=width_scores,
    )


def _grams(directions: Floats, precisions: Floats) -> Floats:
    return np.array([(directions.T * column) @ directions for column in precisions.T])


def _sds(experts: Experts, block: MixtureRows) -> Floats:
    sds = np.sqrt(experts.variances / block.weights[:, None])
    return sds if experts.shape is None else sds * experts.shape.stretch(block.gates)
