"""``basisfit fit``."""

import dataclasses
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from basisfit._errors import BasisfitError, listing
from basisfit._numerics.threads import single_threaded_blas
from basisfit.api.fit import Fit
from basisfit.api.fitting import fit_of
from basisfit.cli.cluster import on_cluster
from basisfit.cli.console import progress_of, say
from basisfit.cli.named_values import Bounds, Start, stated_bounds, stated_points, stated_start
from basisfit.cli.options import (
    Data,
    Json,
    SavedAs,
    Uncertainty,
    number_or_word,
    reads_data,
    require_distinct,
    stated_sigma,
)
from basisfit.cli.showing import show_fit
from basisfit.fitting.method import Method
from basisfit.fitting.request import as_formula, open_requests
from basisfit.formula.variable import Variable
from basisfit.model.file import write_atomically
from basisfit.noise import noise_family
from basisfit.report.html import page
from basisfit.report.levels import levels_drawing
from basisfit.report.plots import picture, rendered
from basisfit.rows.opening import open_source
from basisfit.rows.source import Source
from basisfit.rows.uncertainties import sigma_arguments
from basisfit.solvers.penalties import ElasticNet, Lasso, Lq, Penalty, Ridge, Smooth

_FINDINGS_STATUS = 3  # 1 is an error, and 2 a misuse of the command line
_MOST_LEVELS_CHECKED = 100  # at some 10 ms each, about a second


@reads_data
def fit(
    data: Data,
    formula: Annotated[
        str | None, Argument(help="Such as 'y ~ spline(x)'. Two columns need none.")
    ] = None,
    penalty: Annotated[
        str, Option(help="auto, none, ridge, smooth, lasso, elasticnet or lq.")
    ] = "auto",
    lam: Annotated[str | None, Option(help="A number, or evidence, gcv, loo, cv or cv1se.")] = None,
    q: Annotated[float | None, Option(help="The exponent of the lq penalty.")] = None,
    mix: Annotated[float | None, Option(help="The lasso's share of elasticnet.")] = None,
    standardize: Annotated[
        bool, Option("--standardize", help="Penalise columns as if of equal spread.")
    ] = False,
    folds: Annotated[int | None, Option(help="For cv and cv1se; 10 by default.")] = None,
    contiguous: Annotated[
        bool, Option("--contiguous", help="Folds of consecutive rows, for a time series.")
    ] = False,
    shared: Annotated[bool, Option(help="One lambda for all outputs, or one each.")] = True,
    noise: Annotated[
        str, Option(help="constant, varying, student, ar1, mixture, 'ar1(day, within=g)' or a sum.")
    ] = "constant",
    sigma: Uncertainty = None,
    weights: Annotated[str | None, Option(help="The column of relative precisions.")] = None,
    counts: Annotated[str | None, Option(help="The column of repeats.")] = None,
    missing: Annotated[str, Option(help="For an incomplete row: drop or error.")] = "drop",
    start: Start = None,
    bounds: Bounds = None,
    through: Annotated[
        list[str] | None, Option(help="A point to pass through, as x=0,y=0; may be repeated.")
    ] = None,
    by: Annotated[
        str | None, Option(help="A column, each level of which gets its own fit.")
    ] = None,
    output: SavedAs = None,
    plot: Annotated[Path | None, Option(help="Draw the fit to a PNG, SVG or PDF file.")] = None,
    report: Annotated[Path | None, Option(help="Write a self-contained HTML report.")] = None,
    partial_residuals: Annotated[
        bool, Option(help="Whether the plot of each term shows the rows.")
    ] = True,
    as_json: Json = False,
    strict: Annotated[
        bool, Option("--strict", help="Exit with status 3 if the checks find anything.")
    ] = False,
    scheduler: Annotated[
        str | None, Option(help="Fit on the Dask cluster at this address.")
    ] = None,
    workers: Annotated[int | None, Option(help="Fit on a local Dask cluster this large.")] = None,
) -> None:
    """Fit a formula to a file, check the residuals, and report."""
    file: Any = data
    require_distinct([output, plot, report], [file.path])
    if by is not None and report is not None:
        raise BasisfitError(f'--report is of one fit; in place of --by, give --where "{by} == ..."')
    options = {"lam": number_or_word(lam), "q": q, "mix": mix, "folds": folds}
    options |= {"standardize": standardize or None, "contiguous": contiguous or None}
    chosen = _penalty(penalty, options | {"shared": None if shared else False})
    stated = stated_sigma(sigma)
    method = Method(
        chosen,
        noise_family(noise, stated),
        stated_start(start),
        stated_bounds(bounds),
        stated_points(through),
    )
    opened: Any = file
    if formula is None:
        opened, formula = _two_columns(
            file,
            [
                weights,
                counts,
                by,
                *map(str, sigma_arguments(stated).values()),
                *method.noise.columns,
            ],
        )
    source, (request,) = open_requests(
        [as_formula(formula, True, method.start, method.bounds)],
        opened,
        None,
        weights,
        counts,
        missing,
        sigma=stated,
        auxiliary=method.noise.columns,
        by=by,
    )
    with ExitStack() as stack:
        if scheduler is not None or workers is not None:
            source = stack.enter_context(on_cluster(source, file, scheduler, workers))
        stack.enter_context(progress_of(source, request.finds_terms))
        stack.enter_context(single_threaded_blas())
        fitted = fit_of(request, source, method, by)

    # Everything is made before anything is written, so that a failure replaces no file.
    files, findings = {}, None
    if isinstance(fitted, Fit):
        state, sample = fitted._state, fitted._sample
        findings = [finding.with_flags() for finding in fitted.check()]
        if plot is not None:
            files[plot] = picture(state, sample, plot.suffix, partial_residuals)
        if report is not None:
            files[report] = page(state, findings, sample, partial_residuals).encode()
    else:
        if strict or len(fitted) <= _MOST_LEVELS_CHECKED:
            findings = [finding.with_flags() for finding in fitted.check()]
        else:
            say("note: the residuals of so many levels are checked only with --strict")
        if plot is not None:
            files[plot] = rendered(levels_drawing(fitted._states, fitted._sample_of), plot.suffix)
    for path, content in files.items():
        write_atomically(path, content)
    if output is not None:
        fitted.save(output)
    show_fit(fitted, as_json, findings)
    if strict and findings:
        raise Exit(_FINDINGS_STATUS)


def _penalty(name: str, options: dict[str, Any]) -> Penalty | str | None:
    given = {option: value for option, value in options.items() if value is not None}
    kinds = {kind.keyword: kind for kind in (Ridge, Smooth, Lasso, ElasticNet, Lq)}
    keyword = name.lower().replace("-", "").replace("_", "")
    if keyword not in ("auto", "none", *kinds):
        raise BasisfitError(f"--penalty must be {listing(['auto', 'none', *kinds])}, not {name!r}")
    if keyword in ("auto", "none") and not given:
        return "auto" if keyword == "auto" else None
    kind = kinds.get(keyword, Smooth)
    accepted = [] if keyword == "none" else [field.name for field in dataclasses.fields(kind)]
    for option in given:
        if option not in accepted:
            takers = [k for k, one in kinds.items() if option in one.__dataclass_fields__]
            raise BasisfitError(
                f"--{option} does not apply to --penalty {name}; it goes with {listing(takers)}"
            )
    if kind is Lq and "q" not in given:
        raise BasisfitError("--penalty lq needs its exponent; add, say, --q 0.5")
    return kind(**given)


def _two_columns(file: object, reserved: list[str | None]) -> tuple[Source, str]:
    source = open_source(file, dict.fromkeys(filter(None, reserved)), others=True)
    names = [Variable(name).formula for name in source.names if name not in reserved]
    if len(names) != 2:
        raise BasisfitError(
            f"give a formula such as 'y ~ spline(x)': the file has {len(names)} columns "
            f"({listing(source.names)}), and only two can be fitted without one"
        )
    formula = f"{names[1]} ~ spline({names[0]})"
    say(f"no formula was given, so fitting {formula}")
    return source, formula
