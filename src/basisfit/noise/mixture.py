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
from basisfit.bases.freezing import PlannedLook
from basisfit.fitting.estimation import read_rows
from basisfit.model.noise import MixtureNoise
from basisfit.model.state import State
from basisfit.noise import designs, passes
from basisfit.noise.coordinates import Coordinates
from basisfit.noise.experts import Block, Experts, Model, Moments, expectation, moments
from basisfit.noise.search import MOST_CURVES, Fitted, converged, search
from basisfit.rows.dataset import Dataset
from basisfit.rows.rows import Chunk, Rows
from basisfit.solvers.penalties import Smooth
from basisfit.solvers.solve import Setup

_SEARCH_ROWS = 2_000
_LARGEST_GATE_SPLINE = 10
_FEWEST_FUNCTIONS = 20
# Refinement may read this many rows in all, within these bounds on its passes.
_ROWS_TO_REFINE = 20_000_000
_PASSES = (60, 500)


def fitter(option: str | None) -> passes.Refit:
    """For the number of curves as text, or None to choose it."""
    if option and option not in map(str, range(1, MOST_CURVES + 1)):
        raise BasisfitError(
            f"noise='mixture(...)' takes a number of curves from 1 to {MOST_CURVES}, not {option!r}"
        )
    return partial(_fit, int(option) if option else None)


def _fit(size: int | None, plain: State, dataset: Dataset, look: PlannedLook) -> State:
    model, rows = _model(plain, dataset, look), look.sample
    if len(rows) > _SEARCH_ROWS:  # scrambled, since a stride could keep to one branch
        order = np.argsort(scramble(np.arange(len(rows)), 0), kind="stable")
        rows = rows.take(np.sort(order[:_SEARCH_ROWS]))
    fitted, unshaped = search(model, rows, size)
    if len(rows) < look.survey.length:
        whole = Dataset.of(look.sample) if look.survey.sample.is_complete else dataset
        rounds = int(np.clip(_ROWS_TO_REFINE // look.survey.length, *_PASSES))
        fitted = _refined(model, fitted.experts, unshaped.experts, whole, rounds)
    experts, _, settled = fitted

    notes = [] if settled else [passes.unsettled("mixture", "try fewer curves, as in 'mixture(2)'")]
    if model.is_noiseless(experts):
        message = (
            "a curve of the mixture passes through its rows exactly, so its noise is estimated as "
            "none and the density there is arbitrary; the target may be rounded or a count"
        )
        notes.append(Note("noise-at-edge", message))
    if size is None and len(experts.variances) == MOST_CURVES:
        message = (
            f"the mixture has its limit of {MOST_CURVES} curves; add the input that parts them"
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


def _refined(
    model: Model, chosen: Experts, unshaped: Experts, dataset: Dataset, rounds: int
) -> Fitted:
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


def _pieces(model: Model, rows: Rows) -> list[Rows]:
    width = len(model.curves.moves) + 4 * len(model.gates.moves)
    return [rows.take(piece) for piece in blocks(len(rows), block_length(width))]


def _moments_of_all(
    model: Model, dataset: Dataset, experts: Experts, resistant: bool = False
) -> Moments:
    def of_chunk(chunk: Chunk) -> list[Moments]:
        pieces = _pieces(model, chunk.rows)
        parts = ordered_map(
            lambda rows: moments(experts, model.block(rows), resistant=resistant), pieces
        )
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
    noise = MixtureNoise(
        curves=model.curves.surface(experts.curves[order], curve_roots[order], with_base=True),
        gates=model.gates.surface(experts.gates[order], gate_roots[order], with_base=False),
        sds=sds[order],
        shares=experts.members[order] / experts.members.sum(),
        parameters=experts.parameters - plain_edf - 1,
    )
    if (shape := experts.shape) is None:
        return noise
    spreads = sds * np.sqrt(np.average(shape.stretch(block.gates) ** 2, axis=0, weights=members))
    if shape.level is not None:
        return replace(noise, sds=spreads[order], flatness=shape.flatness)
    widths = model.gates.surface(shape.widths[order], _root(shape.inverses)[order], with_base=False)
    return replace(noise, widths=widths, spreads=spreads[order], flatness=shape.flatness)


def _root(covariances: Floats) -> Floats:
    scales = np.sqrt(np.einsum("...ii->...i", covariances))[..., None]
    values, vectors = np.linalg.eigh(covariances / scales / scales.swapaxes(-1, -2))
    return scales * vectors * np.sqrt(np.maximum(values, 0))[..., None, :]
