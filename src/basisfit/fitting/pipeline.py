"""The batch fit, step by step: rows → frozen terms → Summary → solver → noise."""

from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

from basisfit.bases.design import Design
from basisfit.bases.freezing import freeze
from basisfit.fitting.auto.search import with_found_terms
from basisfit.fitting.constraining import constrained
from basisfit.fitting.estimation import estimate_rows
from basisfit.fitting.looking import first_look, passes_over
from basisfit.fitting.method import Method
from basisfit.fitting.nonlinear.search import fit_parameters
from basisfit.fitting.refinement import refined
from basisfit.fitting.refitting import Refitting
from basisfit.fitting.request import Request, as_saved
from basisfit.fitting.sizing.batches import with_batches
from basisfit.fitting.sizing.ladder import choose_sizes
from basisfit.fitting.sizing.unsampled import plan_for_all_rows
from basisfit.model.state import State
from basisfit.noise.constant import ConstantNoise
from basisfit.rows.dataset import Dataset
from basisfit.rows.sample import Sample
from basisfit.rows.source import Source
from basisfit.rows.spool import spooled
from basisfit.rows.survey import Look, Surveyed, require_ordinary_weights

# A basis frozen on the start of a stream is sized for this many times the rows seen.
_STREAM_ALLOWANCE = 10


class Fitted(NamedTuple):
    """A fitted model, and a bounded sample of its rows for checks and plots."""

    state: State
    sample: Sample


def fit_request(request: Request, source: Source, method: Method) -> Fitted:
    """Fit one model to an open source."""
    if request.finds_terms:
        columns = request.schema.roles.columns
        with nullcontext(source) if source.repeatable else spooled(source, columns) as kept:
            return fit_request(with_found_terms(request, kept, method), kept, method)
    if request.searched:
        return Fitted(*fit_parameters(request, source, method, fit_request))
    if not source.repeatable:
        method.require_one_pass()
    with passes_over(request, source, method.needs_length):
        dataset, look = first_look(request, source, method.needs_length)
        require_ordinary_weights(look.survey, request.schema.inputs + request.schema.targets)
        state, sample = fit_rows(request, dataset, look, method)
    schema = as_saved(state.schema, source, state.design.optional_columns)
    notes = (*source.notes, *request.notes, *state.notes)
    if notes or schema is not state.schema:
        state = replace(state, schema=schema, notes=notes)
    return Fitted(state, sample)


def fit_rows(request: Request, dataset: Dataset, look: Look, method: Method) -> Fitted:
    """Fit rows that have been looked at. An outer search may call this again and again."""
    # Size the terms, freeze them, and put any constraints on them.
    design = frozen_design(request, look, method, not dataset.repeatable)
    design = constrained(design, request.schema, method)
    penalty = method.penalty_for(design)

    # Summarise the rows, and solve. Without a penalty, a further pass wins back the last digits.
    digest, estimate, degrees = estimate_rows(
        design, dataset, look.survey, penalty, request.plan, method.noise.known_variance
    )
    seen = dataset.survey if isinstance(dataset, Surveyed) and dataset.survey else look.survey
    for factor in digest.design.factors:
        factor.require_support(seen)
    if penalty is None:
        estimate = refined(digest, estimate, dataset, seen.length)

    # Describe the noise, which may weight the rows and take those steps again.
    notes = tuple(look.notes)
    plain = State(request.schema, digest, penalty, estimate, notes, degrees, noise=ConstantNoise())
    if dataset.repeatable and (plan := plan_for_all_rows(request.plan, plain, look, method.finest)):
        return fit_rows(replace(request, plan=plan), dataset, look, method)
    state = method.noise.fit(plain, Refitting(request.plan, dataset, look, method.finest))
    return Fitted(with_batches(state, dataset, look), seen.sample)


def frozen_design(request: Request, look: Look, method: Method, streaming: bool = False) -> Design:
    """Choose any open sizes, and freeze the basis."""
    rows = look.survey.length * (_STREAM_ALLOWANCE if streaming else 1)
    if any(family.is_scattered for factors in request.plan for family in factors):
        look = look.resampled_by_value()
    smoothed = method.penalty is not None
    sized = choose_sizes(request.plan, look, request.intercept, smoothed, rows, method.finest)
    return freeze(sized, look, request.intercept)
