"""The batch fit: rows → frozen basis → summary → estimate."""

from collections.abc import Sequence
from itertools import chain, islice
from typing import Any, overload

from basisfit._errors import BasisfitError
from basisfit._numerics.threads import single_threaded_blas
from basisfit.api.fit import Fit, announced
from basisfit.bases.basis import Basis
from basisfit.bases.design import Design
from basisfit.bases.freezing import PlannedLook, freeze
from basisfit.fitting.degree import choose_degrees
from basisfit.fitting.estimation import estimate_from, read_rows
from basisfit.fitting.request import Request, as_formula, as_saved, open_requests
from basisfit.fitting.sizing import choose_sizes
from basisfit.model.state import State
from basisfit.noise import noise_fitter
from basisfit.rows.dataset import Dataset, StreamDataset, dataset_for
from basisfit.rows.source import Source
from basisfit.rows.spool import spooled
from basisfit.rows.survey import Look, Survey, Surveyed, survey
from basisfit.solvers.penalties import Penalty, Smooth

# A basis frozen on the start of a stream is sized for this many times the rows seen.
_STREAM_ALLOWANCE = 10


@overload
def fit(model: str | Basis, data: object, y: object = None, **options: Any) -> Fit: ...
@overload
def fit(
    model: list[Any] | tuple[Any, ...], data: object, y: object = None, **options: Any
) -> tuple[Fit, ...]: ...


def fit(  # type: ignore[misc]
    model: str | Basis | Sequence[str | Basis],
    data: object,
    y: object = None,
    *,
    penalty: Penalty | str | None = "auto",
    noise: object = "constant",
    intercept: bool = True,
    weights: object = None,
    counts: object = None,
    missing: str = "drop",
) -> Fit | tuple[Fit, ...]:
    """Fit t = wᵀφ(x) + ε by minimising RSS/2 + (λ/2) · penalty(w).

    Parameters
    ----------
    model : str, basis or list of them
        A formula such as ``"y ~ a + spline(b)"``, or a basis. A list reads the data once and
        gives a tuple of independent fits.
    data
        An array, a dict of columns, a pandas, polars or Arrow table, a path or glob, a `File`,
        an iterable of batches, or a Dask array or frame.
    y : array_like, str or list of str, optional
        The target's values or column, unless the formula names it.
    penalty : "auto", None, Ridge, Smooth, Lasso, ElasticNet or Lq
        ``"auto"`` smooths each spline, Gaussian, sigmoid and tanh term, with λ chosen by
        evidence, and leaves the rest alone. None is maximum likelihood, w = Φ⁺t.
    noise : {"constant", "varying", "student", "ar1", "mixture"} or basis
        Some take an option, as in ``"varying(spline(x))"``, ``"ar1(date)"`` or ``"mixture(3)"``.
        A basis is that of the log precision of varying noise.
    intercept : bool
    weights, counts : array_like or str, optional
        Relative precisions, and repeats. A row with zero of either does not exist.
    missing : {"drop", "error"}
        What to do with an incomplete row.

    Returns
    -------
    Fit, or tuple of Fit

    Examples
    --------
    >>> import basisfit as bf
    >>> fit = bf.fit("y ~ poly(x, 2)", {"x": [0, 1, 2, 3], "y": [1, 2, 5, 10]})
    >>> fit.predict([4]).round(9)
    array([17.])
    """
    if not (penalty is None or isinstance(penalty, Penalty) or _is_auto(penalty)):
        raise BasisfitError(
            f"penalty must be 'auto', None, or one such as Ridge(0.1) or Lasso(), not {penalty!r}"
        )
    if intercept not in (True, False):
        raise BasisfitError(f"intercept must be True or False, not {intercept!r}")
    several = isinstance(model, list | tuple) and len(model) > 0
    models = list(model) if several and isinstance(model, list | tuple) else [model]
    formulas = [as_formula(one, bool(intercept)) for one in models]
    source, requests = open_requests(formulas, data, y, weights, counts, missing)
    with single_threaded_blas():
        if not several:
            return announced(fit_request(requests[0], source, penalty, noise))
        columns = dict.fromkeys(name for r in requests for name in r.schema.roles.columns)
        with spooled(source, list(columns)) as shared:
            return tuple(map(announced, [fit_request(r, shared, penalty, noise) for r in requests]))


def _is_auto(penalty: object) -> bool:
    return isinstance(penalty, str) and penalty == "auto"


def fit_request(
    request: Request, source: Source, asked: Penalty | str | None, noise: object = "constant"
) -> Fit:
    """Fit one model to an open source."""
    if isinstance(asked, Penalty) and not source.repeatable:
        _require_one_pass(asked)
    refit = noise_fitter(noise, source)
    needs_length = getattr(asked, "contiguous", False) or refit is not None
    dataset, look = first_look(request, source, needs_length)
    design = frozen_design(
        request, look, smoothed=asked is not None, streaming=not dataset.repeatable
    )
    penalty = asked if not isinstance(asked, str) else None
    if _is_auto(asked) and any(term.penalty_blocks() for term in design.terms):
        penalty = Smooth()

    digest, folds = read_rows(design, dataset, look.survey, penalty)
    seen = dataset.survey if isinstance(dataset, Surveyed) and dataset.survey else look.survey
    digest, degrees = choose_degrees(request.plan, digest)
    estimate = estimate_from(digest, folds, dataset, seen.length, penalty)
    notes = (*source.notes, *look.notes)
    state = State(as_saved(request.schema, source), digest, penalty, estimate, notes, degrees)
    if refit is not None:
        state = refit(state, dataset, PlannedLook(**vars(look), plan=request.plan))
    return Fit(state, seen.sample)


def _require_one_pass(penalty: Penalty) -> None:
    if penalty.rule == "loo" or (penalty.contiguous and penalty.rule is not None):
        option = "lam='loo'" if penalty.rule == "loo" else "contiguous=True"
        raise BasisfitError(
            f"{option} needs a second pass over the rows, and this source can be read only once; "
            "save it to a file, or use lam='gcv' or 'cv'"
        )


def first_look(
    request: Request, source: Source, needs_length: bool = False
) -> tuple[Dataset, Look]:
    """Survey all the rows if they can be read again and the basis needs it, or else the first."""
    dataset, kinds = dataset_for(source, request.schema.roles), request.schema.kinds
    if isinstance(dataset, StreamDataset):
        return Surveyed(dataset), Look(survey(dataset.head), kinds, dataset.head)
    specified = all(len(factors) == 1 and factors[0].is_specified for factors in request.plan)
    if specified and not (dataset.in_memory or source.distributed or needs_length):
        chunks = dataset.chunks()
        head = Dataset(islice(chunks, 1))
        seen = head.reduce(Survey.of, Survey.merge)
        if seen is not None and seen.length > 1:
            return Surveyed(dataset, chain(head.chunks(), chunks)), Look(seen, kinds, head)
    return dataset, Look(survey(dataset), kinds, dataset)


def frozen_design(request: Request, look: Look, smoothed: bool, streaming: bool = False) -> Design:
    """Choose any open sizes, and freeze the basis."""
    rows = look.survey.length * (_STREAM_ALLOWANCE if streaming else 1)
    sized = choose_sizes(request.plan, look, request.intercept, smoothed, rows)
    return freeze(sized, look, request.intercept)
