"""A mixture of curves: how many there are, and where EM should start.

Curves are added while BIC improves, on a bounded sample. All the rows then refine the winner.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from basisfit._errors import BasisfitError, Note
from basisfit._numerics.hashing import scramble
from basisfit._numerics.threads import blocks, ordered_map
from basisfit._types import Floats
from basisfit.bases.design import block_length
from basisfit.bases.freezing import PlannedLook
from basisfit.data.dataset import Dataset
from basisfit.data.rows import Chunk, Rows
from basisfit.fitting.estimation import read_rows
from basisfit.fitting.noise import designs, passes
from basisfit.fitting.noise.experts import (
    LEAST_SD,
    Block,
    Coordinates,
    Experts,
    Model,
    Moments,
    expectation,
    moments,
)
from basisfit.model.noise import MixtureNoise
from basisfit.model.state import State
from basisfit.solvers.penalties import Smooth
from basisfit.solvers.solve import Setup

_MOST_CURVES = 8
_SEARCH_ROWS = 2_000
_LARGEST_GATE_SPLINE = 10
_FEWEST_FUNCTIONS = 20
_TRIAL_ROUNDS = 15
_MOST_ROUNDS = 500
_MOST_PASSES = 60
# Gains in log-likelihood for each row: one that ends EM, and those worth a curve beyond its BIC.
_SETTLED = 5e-6
_WORTH_A_SECOND = 0.02
_WORTH_ANOTHER = 0.06
# Each curve must keep this many rows beyond its degrees of freedom.
_FEWEST_SPARE = 3


def fitter(option: str | None) -> passes.Refit:
    """For the number of curves as text, or None to choose it."""
    if option and option not in map(str, range(1, _MOST_CURVES + 1)):
        raise BasisfitError(
            f"noise='mixture(...)' takes a number of curves from 1 to {_MOST_CURVES}, "
            f"not {option!r}"
        )
    return partial(_fit, int(option) if option else None)


def _fit(size: int | None, plain: State, dataset: Dataset, look: PlannedLook) -> State:
    model, rows = _model(plain, dataset, look), look.sample
    if len(rows) > _SEARCH_ROWS:  # scrambled, since a stride could keep to one branch
        order = np.argsort(scramble(np.arange(len(rows)), 0), kind="stable")
        rows = rows.take(np.sort(order[:_SEARCH_ROWS]))
    experts, settled = _search(model, rows, size)
    if len(rows) < look.survey.length:
        whole = Dataset.of(look.sample) if look.survey.sample.is_complete else dataset
        measure = partial(_moments_of_all, model, whole)
        experts, _, settled = _converged(model, experts, measure, _MOST_PASSES)

    notes = [] if settled else [passes.unsettled("mixture", "try fewer curves, as in 'mixture(2)'")]
    if experts.variances.min() <= 2 * LEAST_SD**2 * model.variance:
        message = (
            "a curve of the mixture passes through its rows exactly, so its noise is estimated as "
            "none and the density there is arbitrary; the target may be rounded or a count"
        )
        notes.append(Note("noise-at-edge", message))
    if size is None and len(experts.variances) == _MOST_CURVES:
        message = (
            f"the mixture has its limit of {_MOST_CURVES} curves; add the input that parts them"
        )
        notes.append(Note("noise-at-edge", message))

    def log_density(rows: Rows) -> Floats:
        parts = (expectation(experts, model.block(part))[0] for part in _pieces(model, rows))
        return np.concatenate([[], *parts])

    noise = _noise(model, experts, model.block(rows), float(plain.estimate.edf[0]))
    return passes.finished(plain, plain, noise, dataset, log_density, tuple(notes))


def _model(plain: State, dataset: Dataset, look: PlannedLook) -> Model:
    penalty, ranges = plain.penalty, plain.digest.ranges
    if penalty is not None and penalty.rule not in (None, "evidence"):
        raise BasisfitError(
            f"noise='mixture' cannot choose λ by {penalty.rule!r}; use lam='evidence' or a number"
        )
    design, summary = plain.design, plain.summary
    if penalty is not None and penalty.rule is not None:
        # Branches can show more detail than their mean, but a very fine basis lets a curve hop
        # from one to another.
        spent = plain.estimate.term_edf.items()
        wanted = {term: max(_FEWEST_FUNCTIONS, 1.5 * edf[0]) for term, edf in spent}
        design = designs.with_sizes(plain, look, wanted)
        summary = read_rows(design, dataset, look.survey, penalty)[0].summary
    curves = Coordinates(Setup(design, summary, ranges, penalty))
    if len(curves.free) == 0:
        raise BasisfitError("noise='mixture' needs a curve with a weight to fit; add a term")
    lam = None
    if penalty is not None and penalty.rule is None:
        lam = np.concatenate([[], *plain.estimate.lam.values()])[: len(curves.diagonals)]

    design = designs.default_design(plain, look, _LARGEST_GATE_SPLINE)
    unweighted = dataset.map(lambda rows: replace(rows, weights=None))
    summary = read_rows(design, unweighted, look.survey, Smooth())[0].summary
    gates = Coordinates(Setup(design, summary, ranges, Smooth()))
    return Model(curves, gates, float(plain.sigma[0] ** 2), lam)


def _search(model: Model, rows: Rows, size: int | None) -> tuple[Experts, bool]:
    """The mixture of this size, or of the best size, and whether its EM settled."""
    block = model.block(rows)
    measure = partial(moments, block=block)

    def score(fitted: tuple[Experts, float, bool]) -> float:
        experts, log_likelihood, _ = fitted
        if len(experts.members) > 1 and (experts.members - experts.curve_edf).min() < _FEWEST_SPARE:
            return -np.inf
        cost = experts.parameters * np.log(rows.count) / 2
        return log_likelihood - cost

    single = model.start(block, np.ones((len(rows), 1)))
    best = last = _converged(model, single, measure, _MOST_ROUNDS)
    residuals = expectation(best[0], block)[1][:, 0]
    for count in range(2, (size or _MOST_CURVES) + 1):
        starts = _memberships(rows, block, residuals, last[0])
        trials = [_converged(model, model.start(block, m), measure, _TRIAL_ROUNDS) for m in starts]
        last = _converged(model, max(trials, key=score)[0], measure, _MOST_ROUNDS)
        # Many rows would otherwise buy curves that only trim the shape of the noise.
        worthwhile = _WORTH_A_SECOND if count == 2 else _WORTH_ANOTHER
        if size is not None or score(last) > score(best) + worthwhile * rows.count:
            best = last
        elif count > 2:  # two curves can do no better than one where there are three
            break
    if score(best) == -np.inf:
        raise BasisfitError(
            f"the rows do not support {size} curves, since one of them is left with too few; "
            "ask for fewer, or let noise='mixture' choose"
        )
    return best[0], best[2]


def _memberships(rows: Rows, block: Block, residuals: Floats, last: Experts) -> Iterator[Floats]:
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


def _converged(
    model: Model, experts: Experts, measure: Callable[[Experts], Moments], rounds: int
) -> tuple[Experts, float, bool]:
    """EM: the mixture, its log-likelihood, and whether that had stopped moving."""
    before, calm = -np.inf, 0
    for _ in range(rounds):
        found = measure(experts)
        experts = model.improved(experts, found)
        # A change of λ can cancel a round's gain by chance, but not twice running.
        small = abs(found.log_likelihood - before) < _SETTLED * found.members.sum() + 1e-3
        before, calm = found.log_likelihood, (calm + 1) * small
        if calm == 2:
            return experts, before, True
    return experts, before, False


def _pieces(model: Model, rows: Rows) -> list[Rows]:
    width = len(model.curves.moves) + 4 * len(model.gates.moves)
    return [rows.take(piece) for piece in blocks(len(rows), block_length(width))]


def _moments_of_all(model: Model, dataset: Dataset, experts: Experts) -> Moments:
    def of_chunk(chunk: Chunk) -> list[Moments]:
        pieces = _pieces(model, chunk.rows)
        parts = ordered_map(lambda rows: moments(experts, model.block(rows)), pieces)
        return [reduce(operator.add, parts)] if pieces else []

    def merge(first: list[Moments], second: list[Moments]) -> list[Moments]:
        return [first[0] + second[0]] if first and second else first + second

    (found,) = dataset.reduce(of_chunk, merge) or []
    return found


def _noise(model: Model, experts: Experts, block: Block, plain_edf: float) -> MixtureNoise:
    """The stored form, with the curves in ascending order of their offset."""
    _, residuals, _, posterior = expectation(experts, block)
    members = posterior * block.counts[:, None] + 1e-300
    order = np.argsort(np.average(block.targets[:, None] - residuals, axis=0, weights=members))
    sds = np.sqrt(experts.variances)
    curve_roots = _root(experts.curve_inverses) * sds[:, None, None]
    gate_roots = _root(experts.gate_inverse).reshape(*experts.gates.shape, -1)
    return MixtureNoise(
        curves=model.curves.surface(experts.curves[order], curve_roots[order], with_base=True),
        gates=model.gates.surface(experts.gates[order], gate_roots[order], with_base=False),
        sds=sds[order],
        shares=experts.members[order] / experts.members.sum(),
        parameters=experts.parameters - plain_edf - 1,
    )


def _root(covariances: Floats) -> Floats:
    scales = np.sqrt(np.einsum("...ii->...i", covariances))[..., None]
    values, vectors = np.linalg.eigh(covariances / scales / scales.swapaxes(-1, -2))
    return scales * vectors * np.sqrt(np.maximum(values, 0))[..., None, :]
