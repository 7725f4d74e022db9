"""The calls that make a `Fit`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from basisfit._errors import BasisfitError
from basisfit._numerics.threads import single_threaded_blas
from basisfit.analysis.checks import Origin
from basisfit.api.fit import Fit, announced
from basisfit.api.fits import Fits
from basisfit.bases.basis import Basis
from basisfit.fitting import updating
from basisfit.fitting.levels import fit_levels, merge_levels
from basisfit.fitting.method import Method
from basisfit.fitting.named_values import checked_bounds, checked_points, checked_start
from basisfit.fitting.pipeline import fit_request
from basisfit.fitting.request import Request, as_formula, open_requests
from basisfit.formula.condition import parse_condition
from basisfit.model.schema import split_arguments
from basisfit.noise import noise_family
from basisfit.rows.source import Source
from basisfit.rows.spool import spooled
from basisfit.rows.subset import Subset
from basisfit.solvers.penalties import Penalty

Model = str | Basis
Sigma = ArrayLike | Mapping[str, ArrayLike] | None


class _Options(TypedDict, total=False):
    """The keywords of `fit`, as a type checker sees them in each of its forms."""

    penalty: Penalty | Literal["auto"] | None
    noise: str | Basis
    intercept: bool
    sigma: Sigma
    weights: ArrayLike | None
    counts: ArrayLike | None
    missing: Literal["drop", "error"]
    where: str | None
    start: Mapping[str, Any] | None
    bounds: Mapping[str, Sequence[Any]] | None
    through: Sequence[Mapping[str, Any]] | None


@overload
def fit(
    model: Model, data: object, y: object = None, *, by: None = None, **options: Unpack[_Options]
) -> Fit: ...
@overload
def fit(
    model: Model, data: object, y: object = None, *, by: ArrayLike, **options: Unpack[_Options]
) -> Fits: ...
@overload
def fit(
    model: list[Any] | tuple[Model, ...],
    data: object,
    y: object = None,
    *,
    by: None = None,
    **options: Unpack[_Options],
) -> tuple[Fit, ...]: ...
@overload
def fit(
    model: list[Any] | tuple[Model, ...],
    data: object,
    y: object = None,
    *,
    by: ArrayLike,
    **options: Unpack[_Options],
) -> tuple[Fits, ...]: ...


def fit(
    model: Model | Sequence[Model],
    data: object,
    y: object = None,
    *,
    penalty: Penalty | Literal["auto"] | None = "auto",
    noise: str | Basis = "constant",
    intercept: bool = True,
    sigma: Sigma = None,
    weights: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    missing: Literal["drop", "error"] = "drop",
    where: str | None = None,
    start: Mapping[str, Any] | None = None,
    bounds: Mapping[str, Sequence[Any]] | None = None,
    through: Sequence[Mapping[str, Any]] | None = None,
    by: ArrayLike | None = None,
) -> Fit | Fits | tuple[Fit, ...] | tuple[Fits, ...]:
    """Fit t = wᵀφ(x) + ε by minimising RSS/2 + (λ/2) · penalty(w).

    Parameters
    ----------
    model : str, basis or list of them
        A formula such as ``"y ~ a + spline(b)"``, an equation such as ``"y = a*exp(-t/tau)"``, or
        a basis. A list reads the data once and gives a tuple of independent fits.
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
        ``"ar1(day, within=g)"`` correlates rows in groups, and ``"student + ar1"`` is both.
        A basis is that of the log precision of varying noise.
    intercept : bool
    sigma : float, array_like, str or dict of them, optional
        The known standard uncertainty of each y, in its own units. Errors are then absolute and
        intervals normal. ``{"y": "uy", "x": "ux"}`` makes an input uncertain too.
    weights, counts : array_like or str, optional
        Relative precisions, and repeats. A row with zero of either does not exist.
    missing : {"drop", "error"}
        What to do with an incomplete row.
    where : str, optional
        Fit only the rows that meet a condition, such as ``"site == 'A' and x > 0"``.
    start : dict, optional
        A first value for each parameter in which the model is not linear. Two may go without.
        In a ``~`` formula, the names here and in ``bounds`` are the parameters.
    bounds : dict, optional
        ``(low, high)`` for named weights and parameters, with None for no limit.
    through : list of dict, optional
        Points that the curve must pass through, each with every input and target by name.
    by : str or array_like, optional
        A column, such as of devices. Each of its levels gets a fit of its own rows.

    Returns
    -------
    Fit, or with ``by`` Fits; for a list of models, a tuple of them

    Examples
    --------
    >>> import basisfit as bf
    >>> fit = bf.fit("y ~ poly(x, 2)", {"x": [0, 1, 2, 3], "y": [1, 2, 5, 10]})
    >>> fit.predict([4]).round(9)
    array([17.])
    """
    method = Method(
        penalty,
        noise_family(noise, sigma),
        checked_start(start),
        checked_bounds(bounds),
        checked_points(through),
    )
    if intercept not in (True, False):
        raise BasisfitError(f"intercept must be True or False, not {intercept!r}")
    several = isinstance(model, list | tuple) and len(model) > 0
    models = list(model) if several and isinstance(model, list | tuple) else [model]
    formulas = [as_formula(one, bool(intercept), method.start, method.bounds) for one in models]
    if where is not None:
        data = Subset(data, parse_condition(where))
    if isinstance(by, list | tuple) and len(set(map(str, by))) < len(by):
        by = np.array(by, dtype=object)  # values, as names of columns would not repeat
    source, requests = open_requests(
        formulas,
        data,
        y,
        weights,
        counts,
        missing,
        sigma=sigma,
        auxiliary=method.noise.columns,
        by=by,
    )
    groups = [] if by is None else [_column_of_levels(by, source)]
    with single_threaded_blas():
        if not several:
            return announced(fit_of(requests[0], source, method, *groups))
        columns = dict.fromkeys(name for r in requests for name in r.schema.roles.columns)
        with spooled(source, [*columns, *groups]) as shared:
            fits: list[Any] = [fit_of(request, shared, method, *groups) for request in requests]
        return tuple(map(announced, fits))


def fit_of(request: Request, source: Source, method: Method, by: str | None = None) -> Fit | Fits:
    """One model fitted to an open source, or to each level of its column ``by``."""
    if by is None:
        state, sample = fit_request(request, source, method)
        asked = request.schema.formula * request.finds_terms
        origin = Origin.of(method, source, state.schema, state.summary.count, asked)
        return Fit(state, sample, origin)
    states, samples = fit_levels(request, source, method, by)
    rows = math.inf if samples.rows is None else samples.rows.offered
    return Fits(states, samples, Origin.of(method, source, request.schema, rows))


def _column_of_levels(by: object, source: Source) -> str:
    first, *others = source.extras.get("by") or split_arguments({"by": by})[1]["by"]
    if others:
        raise BasisfitError("by takes one column; for a fit by several, join their values into one")
    return first


@overload
def merge(*fits: Fit) -> Fit: ...
@overload
def merge(*fits: Fits) -> Fits: ...


def merge(*fits: Any) -> Fit | Fits:
    """One fit of all the rows behind several fits on the same basis, with λ chosen afresh.

    The summaries' triangular factors are stacked and factored again, so no row is needed.
    `Fits` are merged level by level.

    Examples
    --------
    >>> import basisfit as bf
    >>> early = bf.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]})
    >>> late = bf.fit("y ~ x", {"x": [3, 4, 5], "y": [7, 9, 11]})
    >>> bf.merge(early, late).n
    6
    """
    if (kinds := set(map(type, fits))) == {Fit, Fits}:
        raise BasisfitError("only some of the fits were given by; give it to all, or to none")
    if kinds not in ({Fit}, {Fits}):
        raise BasisfitError("merge takes fits, each as an argument of its own: merge(a, b)")
    with single_threaded_blas():
        if kinds == {Fits}:
            return announced(Fits(merge_levels([each._states for each in fits])))
        return announced(Fit(updating.merge([fit._state for fit in fits])))
