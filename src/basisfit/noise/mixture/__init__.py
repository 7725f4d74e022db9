"""A mixture of curves: searched for on a bounded sample, and then refined on all the rows."""

import operator
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from basisfit._errors import BasisfitError, Note
from basisfit._numerics.hashing import scramble
from basisfit._numerics.threads import blocks, ordered_map
from basisfit._types import Floats
from basisfit.bases.design import block_length
from basisfit.model.state import State
from basisfit.noise.family import NoiseFamily, Refitter, unsettled
from basisfit.noise.mixture.distribution import MixtureNoise
from basisfit.noise.mixture.experts import (
    ExpertMoments,
    Experts,
    MixtureProblem,
    MixtureRows,
    expectation,
    moments,
)
from basisfit.noise.mixture.search import MOST_CURVES, MixtureFit, best_mixture, converged
from basisfit.noise.surface import Surface, default_design
from basisfit.rows.dataset import Dataset
from basisfit.rows.rows import Chunk, Rows
from basisfit.solvers.objective import Objective
from basisfit.solvers.penalties import Smooth
from basisfit.solvers.rules import EVIDENCE, GIVEN
from basisfit.solvers.stepping import Stepper

# A limit on cost, as the search takes thousands of rounds. It leaves 250 rows to each of 8 curves.
_SEARCH_ROWS = 2_000
# Every curve has a gate, and their joint Hessian is inverted in each round, so they stay small.
_LARGEST_GATE_SPLINE = 10
# The mean of several branches may be straight where they are not, so its edf is no guide.
_FEWEST_FUNCTIONS = 20
# A limit on cost: refinement may read this many rows in all, within these bounds on its passes.
_ROWS_TO_REFINE, _PASSES = 20_000_000, (60, 500)


class MixtureFamily(NoiseFamily):
    """The option is the number of curves, which is otherwise chosen."""

    keyword = MixtureNoise.keyword
    allows_detail = False
    has_one_curve = False

    def __init__(self, option: str | None = None) -> None:
        if option and option not in map(str, range(1, MOST_CURVES + 1)):
            raise BasisfitError(
                f"noise='mixture(...)' takes a number of curves from 1 to {MOST_CURVES}, "
                f"not {option!r}"
            )
        self.size = int(option) if option else None

    def estimate(self, plain: State, refitter: Refitter) -> State:
        dataset, look = refitter.dataset, refitter.look
        model, rows = _model(plain, refitter), look.sample
        if len(rows) > _SEARCH_ROWS:  # scrambled, since a stride could keep to one branch
            order = np.argsort(scramble(np.arange(len(rows)), 0), kind="stable")
            rows = rows.take(np.sort(order[:_SEARCH_ROWS]))
        fitted, unshaped = best_mixture(model, rows, self.size)
        if len(rows) < look.survey.length:
            whole = Dataset.of(look.sample) if look.survey.sample.is_complete else dataset
            rounds = int(np.clip(_ROWS_TO_REFINE // look.survey.length, *_PASSES))
            fitted = _refined(model, fitted.experts, unshaped.experts, whole, rounds)
        experts, _, settled = fitted

        notes = (
            [] if settled else [unsettled(self.spelling, "try fewer curves, as in 'mixture(2)'")]
        )
        if model.is_noiseless(experts):
            message = (
                "a curve of the mixture passes through its rows exactly, so its noise is estimated "
                "as none and the density there is arbitrary; the target may be rounded or a count"
            )
            notes.append(Note("noise-at-edge", message))
        if self.size is None and len(experts.variances) == MOST_CURVES:
            message = (
                f"the mixture has its limit of {MOST_CURVES} curves; add the input that parts them"
            )
            notes.append(Note("noise-at-edge", message))

        def likelihood(rows: Rows) -> float:
            parts = (expectation(experts, model.block(part))[0] for part in _pieces(model, rows))
            return float(rows.repeats @ np.concatenate([[], *parts]))

        noise = _noise(model, experts, model.block(rows), float(plain.estimate.edf[0]))
        return noise.attached(plain, plain, dataset, notes, likelihood)


def _model(plain: State, refitter: Refitter) -> MixtureProblem:
    dataset, look = refitter.dataset, refitter.look
    penalty, ranges = plain.penalty, plain.digest.ranges
    if penalty is not None and penalty.rule not in (GIVEN, EVIDENCE):
        raise BasisfitError(
            f"noise='mixture' cannot choose λ by {penalty.lam!r}; use lam='evidence' or a number"
        )
    design, summary = plain.design, plain.summary
    if penalty is not None and not penalty.rule.is_given:
        # Branches can show more detail than their mean, but a very fine basis lets a curve hop
        # from one to another.
        spent = plain.estimate.term_edf.items()
        wanted = {term: max(_FEWEST_FUNCTIONS, 1.5 * edf[0]) for term, edf in spent}
        design = refitter.with_sizes(plain, wanted)
        summary = refitter.refitted(plain, design, dataset, look.survey).summary
    curves = Stepper(Objective(design, summary, ranges, penalty))
    if curves.size == 0:
        raise BasisfitError("noise='mixture' needs a curve with a weight to fit; add a term")
    lam = None
    if penalty is not None and penalty.rule.is_given:
        lam = np.concatenate([[], *plain.estimate.lam.values()])[: len(curves.unit)]

    design = default_design(plain, look, _LARGEST_GATE_SPLINE)
    unweighted = dataset.map(lambda rows: replace(rows, weights=None))
    smooth = replace(plain, penalty=Smooth())
    summary = refitter.refitted(smooth, design, unweighted, look.survey).summary
    gates = Stepper(Objective(design, summary, ranges, Smooth()))
    return MixtureProblem(curves, gates, float(plain.sigma[0] ** 2), lam)


def _refined(
    model: MixtureProblem, chosen: Experts, unshaped: Experts, dataset: Dataset, rounds: int
) -> MixtureFit:
    """EM on all the rows, which may hold outliers that the search never saw.

    A shape would bend far to take one in. So it resists them, and is given up if they refute it.
    """
    measure = partial(_moments_of_all, model, dataset)
    if chosen.shape is None:
        return converged(model, chosen, measure, rounds)
    fitted = converged(model, chosen, partial(measure, resistant=True), rounds)
    if measure(fitted.experts).log_likelihood > measure(unshaped).log_likelihood:
        return fitted
    return converged(model, unshaped, measure, rounds)


def _pieces(model: MixtureProblem, rows: Rows) -> list[Rows]:
    width = len(model.curves.moves) + 4 * len(model.gates.moves)
    return [rows.take(piece) for piece in blocks(len(rows), block_length(width))]


def _moments_of_all(
    model: MixtureProblem, dataset: Dataset, experts: Experts, resistant: bool = False
) -> ExpertMoments:
    def of_chunk(chunk: Chunk) -> list[ExpertMoments]:
        pieces = _pieces(model, chunk.rows)
        parts = ordered_map(
            lambda rows: moments(experts, model.block(rows), resistant=resistant), pieces
        )
        return [reduce(operator.add, parts)] if pieces else []

    def merge(first: list[ExpertMoments], second: list[ExpertMoments]) -> list[ExpertMoments]:
        return [first[0] + second[0]] if first and second else first + second

    (found,) = dataset.reduce(of_chunk, merge) or []
    return found


def _noise(
    model: MixtureProblem, experts: Experts, block: MixtureRows, plain_edf: float
) -> MixtureNoise:
    """The stored form, with the curves in ascending order of their offset."""
    _, residuals, _, posterior = expectation(experts, block)
    members = posterior * block.counts[:, None] + 1e-300
    order = np.argsort(np.average(block.targets[:, None] - residuals, axis=0, weights=members))
    sds = np.sqrt(experts.variances)
    curve_roots = _root(experts.curves.inverses) * sds[:, None, None]
    curves = _surface(model.curves, experts.curves.steps[order], curve_roots[order])
    curves.weights[:] += model.curves.base
    curves.weights[0] += model.curves.summary.target_shift
    gate_roots = _root(experts.gates.inverses).reshape(*experts.logits.shape, -1)
    noise = MixtureNoise(
        curves=curves,
        gates=_surface(model.gates, experts.logits[order], gate_roots[order]),
        sds=sds[order],
        shares=experts.members[order] / experts.members.sum(),
        parameters=experts.parameters - plain_edf - 1,
    )
    if (shape := experts.shape) is None:
        return noise
    spreads = sds * np.sqrt(np.average(shape.stretch(block.gates) ** 2, axis=0, weights=members))
    if shape.level is not None:
        return replace(noise, sds=spreads[order], flatness=shape.flatness)
    widths = _surface(model.gates, shape.widths.steps[order], _root(shape.widths.inverses)[order])
    return replace(noise, widths=widths, spreads=spreads[order], flatness=shape.flatness)


def _surface(stepper: Stepper, steps: Floats, roots: Floats) -> Surface:
    shift, moves = stepper.summary.design_shift, stepper.moves
    return Surface(stepper.design, shift, moves @ steps.T, tuple(moves @ roots))


def _root(covariances: Floats) -> Floats:
    scales = np.sqrt(np.einsum("...ii->...i", covariances))[..., None]
    values, vectors = np.linalg.eigh(covariances / scales / scales.swapaxes(-1, -2))
    return scales * vectors * np.sqrt(np.maximum(values, 0))[..., None, :]
