"""How many curves a mixture has, where EM should start, and what shape their noise has.

Gaussians of constant width are added while BIC improves. Only then is their noise set free to
vary and to flatten, since EM from a rough start would use that freedom to straddle two branches.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Floats
from basisfit.noise.mixture.experts import (
    ExpertMoments,
    Experts,
    MixtureProblem,
    MixtureRows,
    expectation,
    moments,
)
from basisfit.noise.mixture.shapes import NoiseShape
from basisfit.rows.rows import Rows

# A limit on cost, which grows as the cube of the number of curves.
MOST_CURVES = 8
# Rounds of EM: a few to rank the starts by, and a limit on cost for the best of them.
_TRIAL_ROUNDS, _MOST_ROUNDS = 15, 500
# A gain in log-likelihood for each row that ends EM: 0.01 in all over the rows of a search.
_SETTLED = 5e-6
# Such gains that a second curve, a further one and a shape must bring on top of their price.
# They are judgements: a density must rise by 2%, 6% and 0.5% at the typical row.
_WORTH_A_SECOND, _WORTH_ANOTHER, _WORTH_A_SHAPE = 0.02, 0.06, 0.005
# A curve with fewer residual degrees of freedom can shrink its noise to nothing.
_LEAST_FREEDOM = 3
# The sd of a flat top's edge, as a share of the whole, in steps of √2 toward a uniform.
_EDGES = (0.5, 0.35, 0.25, 0.18, 0.125, 0.09)
# An edge is no sharper than the rows can place it: this times the parameters for each row.
_SHARPEST = 4.0


class MixtureFit(NamedTuple):
    """A mixture, its log-likelihood, and whether EM had stopped moving."""

    experts: Experts
    log_likelihood: float
    settled: bool

    def score(self, price: float = 1) -> float:
        """The log-likelihood, less this price for each parameter: by default, AIC's."""
        experts = self.experts
        if (
            len(experts.members) > 1
            and (experts.members - experts.curves.edf).min() < _LEAST_FREEDOM
        ):
            return -np.inf
        return self.log_likelihood - price * experts.parameters


def best_mixture(
    model: MixtureProblem, rows: Rows, size: int | None
) -> tuple[MixtureFit, MixtureFit]:
    """The mixture of this size or of the best size, and the best one with no shape."""
    block = model.block(rows)
    measure = partial(moments, block=block)
    score = partial(MixtureFit.score, price=np.log(rows.count) / 2)
    start = model.start(block, np.ones((len(rows), 1)))
    best = last = converged(model, start, measure, _MOST_ROUNDS)
    improvements = [best]
    residuals = expectation(best.experts, block)[1][:, 0]
    for count in range(2, (size or MOST_CURVES) + 1):
        starts = _memberships(rows, block, residuals, last.experts)
        trials = [converged(model, model.start(block, m), measure, _TRIAL_ROUNDS) for m in starts]
        last = converged(model, max(trials, key=score).experts, measure, _MOST_ROUNDS)
        # Many rows would otherwise buy curves that only trim the shape of the noise.
        worthwhile = _WORTH_A_SECOND if count == 2 else _WORTH_ANOTHER
        if size is not None or score(last) > score(best) + worthwhile * rows.count:
            improvements.append(best := last)
        elif count > 2:  # two curves can do no better than one where there are three
            break
    if score(best) == -np.inf:
        raise BasisfitError(
            f"the rows do not support {size} curves, since one of them is left with too few; "
            "ask for fewer, or let noise='mixture' choose"
        )
    if model.is_noiseless(best.experts):
        return best, best
    # Odd noise about one curve can pass for several curves, so fewer are shaped too.
    chosen, *more = (_shaped(model, one, block) for one in ([best] if size else improvements))
    for fitted in more:
        gain = max(fitted.score() - chosen.score(), score(fitted) - score(chosen))  # AIC or BIC
        if gain > _WORTH_A_SECOND * rows.count:
            chosen = fitted
    return chosen, best


def _shaped(model: MixtureProblem, plain: MixtureFit, block: MixtureRows) -> MixtureFit:
    """With varying widths and a flat top, as far as each clearly improves AIC."""
    shape = NoiseShape(model.gates.start(100 * model.gates.unit, len(plain.experts.members)))
    start = replace(plain.experts, shape=shape)
    varying = converged(model, start, partial(moments, block=block), _MOST_ROUNDS)
    best = _clearly_better(plain, varying, block)
    if best is plain:
        level: Any = np.linalg.lstsq(block.gates * model.gates.free, np.ones(len(block.gates)))[0]
        even = plain._replace(experts=replace(start, shape=replace(shape, level=level)))
        best = _clearly_better(plain, _flattened(model, even, block), block)
    return _clearly_better(best, _flattened(model, varying, block), block)


def _flattened(model: MixtureProblem, start: MixtureFit, block: MixtureRows) -> MixtureFit | None:
    """Sharpen the edges for as long as that helps, if it does at all."""
    best = start
    for edge in _EDGES:
        experts = best.experts
        if experts.shape is None or edge < _SHARPEST * experts.parameters / block.counts.sum():
            break
        experts = replace(experts, shape=replace(experts.shape, flatness=1 - edge**2))
        sharper = converged(model, experts, partial(moments, block=block), _MOST_ROUNDS)
        if not (sharper.settled and sharper.score() > best.score()):
            break
        best = sharper
    return None if best is start else best


def _clearly_better(
    simpler: MixtureFit, richer: MixtureFit | None, block: MixtureRows
) -> MixtureFit:
    if richer is None or not richer.settled:
        return simpler
    # A gain that a few wild rows account for has a large standard error.
    gains = expectation(richer.experts, block)[0] - expectation(simpler.experts, block)[0]
    error = np.sqrt(block.counts @ (gains - np.average(gains, weights=block.counts)) ** 2)
    margin = _WORTH_A_SHAPE * block.counts.sum() + 2 * error
    return richer if richer.score() > simpler.score() + margin else simpler


def _memberships(
    rows: Rows, block: MixtureRows, residuals: Floats, last: Experts
) -> Iterator[Floats]:
    """Ways to deal the rows among one more curve than ``last`` has."""
    size = len(last.members) + 1
    yield _bands(residuals, block.counts, size)  # parallel branches
    yield _bands(rows.targets[:, 0], block.counts, size)  # the folds of an inverse function
    _, errors, _, posterior = expectation(last, block)
    for k in np.argsort(-last.members * np.sqrt(last.variances))[:2]:
        own, members = errors[:, k], posterior[:, k] * block.counts
        splits = [own > 0, np.abs(own) * np.sqrt(block.weights) > np.sqrt(last.variances[k])]
        if block.gates.shape[1] > 1:  # curves that cross, about where they are closest
            along = block.gates[:, 1]
            closeness = members / (own**2 + 0.01 * last.variances[k] / block.weights)
            splits.append((own > 0) == (along > closeness @ along / max(closeness.sum(), 1e-300)))
        for split in splits:
            membership = np.column_stack([posterior, posterior[:, k] * split])
            membership[:, k] *= ~split
            yield membership


def _bands(values: Floats, counts: Floats, size: int) -> Floats:
    cuts = np.quantile(values, np.arange(1, size) / size, weights=counts, method="inverted_cdf")
    return np.eye(size)[np.searchsorted(cuts, values)]


def converged(
    model: MixtureProblem,
    experts: Experts,
    measure: Callable[[Experts], ExpertMoments],
    rounds: int,
) -> MixtureFit:
    """EM, for at most this many rounds."""
    before, calm = -np.inf, 0
    for _ in range(rounds):
        found = measure(experts)
        experts = model.improved(experts, found)
        # A change of λ can cancel a round's gain by chance, but not twice running.
        small = abs(found.log_likelihood - before) < _SETTLED * found.members.sum() + 1e-3
        before, calm = found.log_likelihood, (calm + 1) * small
        if calm == 2:
            return MixtureFit(experts, before, True)
    return MixtureFit(experts, before, False)
