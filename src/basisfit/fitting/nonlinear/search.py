"""A fit whose terms hold parameters: find them on a sample, then settle them on all the rows."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from basisfit._errors import BasisfitError, listing
from basisfit._types import Floats
from basisfit.bases.design import Design
from basisfit.bases.freezing import Plan, freeze_term
from basisfit.fitting.method import Method
from basisfit.fitting.nonlinear import findings
from basisfit.fitting.nonlinear.background import background_of, stiffnesses
from basisfit.fitting.nonlinear.descent import Linearisation, Optimum
from basisfit.fitting.nonlinear.models import TARGET, EquationModel, FormulaModel, ParametricModel
from basisfit.fitting.nonlinear.optima import Landscape
from basisfit.fitting.nonlinear.settling import Settled, settle
from basisfit.fitting.nonlinear.sketches import binned, outliers_discounted, sample_with_extremes
from basisfit.fitting.request import Request
from basisfit.formula.parameter import as_parameters, parameters_in
from basisfit.formula.variable import Variable
from basisfit.model import statistics
from basisfit.model.state import State
from basisfit.rows.computed import plus_offsets, with_computed
from basisfit.rows.dataset import dataset_for
from basisfit.rows.rows import Chunk, Rows
from basisfit.rows.sample import Sample
from basisfit.rows.source import Source
from basisfit.rows.spool import spooled
from basisfit.rows.survey import Look, survey

OrdinaryFit = Callable[[Request, Source, Method], tuple[State, Sample]]

# The guesses that cover two parameters closely would leave wide gaps among three.
_MOST_SCANNED = 2
# Each costs passes over all the rows, where the sample cannot rank it.
_MOST_CONTENDERS = 2
# In units of σ²: an optimum that is this much worse on the sample is out of the running.
_OUT_OF_CONTENTION = 12
# Functions of a smoothed baseline while the parameters are sought: twice the usual pilot's.
_BASELINE_SIZE = 40


def fit_parameters(
    request: Request, source: Source, method: Method, fit: OrdinaryFit
) -> tuple[State, Sample]:
    """Fit a model with parameters, by calling ``fit`` on linearisations of it."""
    _require_supported(request, method)
    with spooled(source, request.schema.roles.columns) as rows:
        search = _ParameterSearch(request, rows, method, fit)
        with np.errstate(all="ignore"):  # overflow on the way is expected, and looked for
            return search.conclude(search.locate())


def _require_supported(request: Request, method: Method) -> None:
    subject = "a model with parameters inside its terms"
    if len(request.schema.targets) > 1:
        raise BasisfitError(f"{subject} has one output; give a list of formulas, one for each")
    if getattr(method.penalty, "on_weights", False):
        raise BasisfitError(
            f"{subject} cannot take {method.penalty!r}, as its weights change their meaning with "
            "the parameters; use penalty='auto', None or Smooth, or limit them with bounds="
        )
    if not method.noise.has_one_curve:
        raise BasisfitError(
            f"{subject} cannot take noise={method.noise.keyword!r}, whose curves would each need "
            "their own; fit the rows of one branch, or use noise='student' against outliers"
        )


class _ParameterSearch:
    """The rows as far as no parameter touches them, a sketch of them, and the model."""

    def __init__(self, request: Request, source: Source, method: Method, fit: OrdinaryFit) -> None:
        self._request, self._source, self._method, self._fit = request, source, method, fit
        schema = request.schema
        columns = [Variable(name) for name in schema.input_columns]
        fixed = [v for v in schema.inputs if not parameters_in(v.expression)]
        # An equation's own functions include its offset, so the targets must keep it.
        offsets = () if request.equation else tuple(v for v in schema.offsets if v in fixed)
        inputs = tuple(dict.fromkeys(fixed + columns))
        self._roles = replace(schema, inputs=inputs, offsets=offsets).roles
        dataset = dataset_for(source, self._roles)
        self._look = Look(survey(dataset), schema.kinds, dataset)
        self._rows = sample_with_extremes(self._look)
        self._thinning = self._look.survey.count / self._rows.count
        self._model: ParametricModel = (
            EquationModel(request.equation, method.bounds)
            if request.equation
            else FormulaModel(request.plan, self._look, method.bounds)
        )
        self._start = self._checked_start()

    def _checked_start(self) -> Floats:
        fixed = {name: low for name, (low, high) in self._method.bounds.items() if low == high}
        model, given = self._model, {**fixed, **self._method.start}
        start = np.array([given.get(name, np.nan) for name in model.names])
        if len(lacking := [name for name in model.names if name not in given]) > _MOST_SCANNED:
            example = ", ".join(f"{name!r}: ..." for name in lacking)
            raise BasisfitError(
                f"the model is not linear in {listing(lacking, 20)}, and at most two such "
                f"parameters can be found unaided; give rough values as start={{{example}}} or, on "
                f"the command line, --start {lacking[0]}=VALUE"
            )
        for name, value, low, high in zip(model.names, start, *model.box, strict=True):
            if value < low or value > high:
                raise BasisfitError(
                    f"start: {name}={value:g} must lie within its bounds, {low:g} to {high:g}"
                )
        return start

    def locate(self) -> list[Optimum]:
        """The optima of the sample, the one to report first."""
        rows = self._rows
        if self._method.noise.resists_outliers:
            # First about the median, which no outlier can drag; then about the curve so found.
            targets = rows.targets[:, 0]
            trial = outliers_discounted(rows, (targets - np.median(targets)) / 2)
            residuals = self._optima(trial)[0].at.residuals
            residuals = residuals * rows.root_weights / trial.root_weights
            return self._optima(outliers_discounted(rows, residuals))
        optima, schema = self._optima(rows), self._request.schema
        is_clear = optima[0].is_sound and not _contenders(optima)
        is_curve = len(schema.input_columns) == 1 and not self._model.has_waves
        if is_clear or self._look.survey.sample.is_complete or not is_curve:
            return optima
        # What is too faint for a sample may be plain in the whole.
        inputs = (v for v in schema.inputs if not parameters_in(v.expression))
        self._rows, self._thinning = binned(self._look, schema.input_columns[0], inputs), 1.0
        return self._optima(self._rows)

    def _optima(self, rows: Rows) -> list[Optimum]:
        look = replace(self._look, notes=[])
        size = min(_BASELINE_SIZE, max(len(rows) // 3, 5))
        plan = [
            (factors[0].with_default_size(size),) if len(factors) == 1 else factors
            for factors in self._model.background.values()
        ]
        # Hundreds of levels would be slow to project out, and here they can pass for noise.
        terms = tuple(t for t in (freeze_term(factors, look) for factors in plan) if not t.is_wide)
        design = Design(terms, self._request.intercept)
        found = []
        for lam in stiffnesses(design, self._method.penalty is not None):
            landscape = Landscape(self._model, rows, partial(background_of, design, lam))
            if optima := landscape.search(self._start):
                projection, best = landscape.projection, optima[0]
                score = not best.is_sound, best.at.rss * projection.background.inflation
                found.append((score, optima))
        if not found:
            raise self._nowhere_finite()
        return min(found, key=lambda each: each[0])[1]

    def _nowhere_finite(self) -> BasisfitError:
        """Reading the rows names one in which the model fails, if it is for a function's domain."""
        names, point = self._model.names, np.where(np.isnan(self._start), 1, self._start)
        values = as_parameters(dict(zip(names, self._model.box.clipped(point), strict=True)))
        shapes = (Variable(shape.substitute({**values, TARGET: 0})) for shape in self._model.shapes)
        inputs = (*self._roles.inputs, *(shape for shape in shapes if shape.columns))
        problem = "check its columns' units, or give start= nearer the answer"
        try:
            survey(dataset_for(self._source, replace(self._roles, inputs=inputs)))
        except BasisfitError as error:
            problem = f"at {findings.spelt(names, point)}, {error}"
        return BasisfitError(
            f"no value of {listing(names)} was found at which the model is finite in every row; "
            + problem
        )

    def conclude(self, optima: list[Optimum]) -> tuple[State, Sample]:
        """The fit of all the rows, with a note on whatever the search leaves in doubt."""
        best, near = optima[0], _contenders(optima)
        settled = self._settled(best)
        if settled.is_as_sketched:
            variance = settled.state.noise.known_variance or best.at.variance
            rivals = [((at.rss - best.at.rss) / variance, at.point) for at in near]
        else:
            apart = [at for at in near if not findings.is_within_errors(best.at, at.point)]
            fits = [self._settled(Optimum(at, True)) for at in apart[:_MOST_CONTENDERS]]
            fits = [settled, *(fit for fit in fits if fit.converged)]
            if np.isnan(self._start).any():
                settled = min(fits, key=_deviance)
            rivals = [(_deviance(fit) - _deviance(settled), _point(fit)) for fit in fits]
        state = findings.noted(settled.state, settled.converged, rivals, self._method.bounds)
        if state.schema.offsets or not (state.noise.is_white and statistics.fits_constant(state)):
            state = replace(state, r2=self._r_squared(state))
        return state, settled.sample

    def _r_squared(self, state: State) -> float:
        """About the mean of the targets, whatever part of the curve has no weight."""
        offsets, sample = self._roles.offsets, self._rows
        origin = plus_offsets(sample.targets, sample.batch, offsets).mean()

        def sums(chunk: Chunk) -> Floats:
            rows, batch = chunk.rows, with_computed(chunk.rows.batch, state.design.variables)
            targets = plus_offsets(rows.targets, batch, offsets)
            errors = targets - plus_offsets(state.mean(batch), batch, state.schema.offsets)
            columns = [np.ones_like(targets), targets - origin, (targets - origin) ** 2, errors**2]
            return rows.repeats * rows.root_weights**2 @ np.hstack(columns)

        weight, total, squares, rss = np.asarray(self._look.dataset.reduce(sums, operator.add))
        return float(1 - rss / (squares - total**2 / weight or np.nan))

    def _settled(self, optimum: Optimum) -> Settled:
        return settle(self._model, self._rows, self._thinning, optimum, self._linear_fit)

    def _linear_fit(self, plan: Plan, point: Floats) -> tuple[State, Sample]:
        # A parameter's weight is a step, so its bounds are measured from the point.
        origins = dict(zip(self._model.names, point, strict=True))
        bounds = {
            name: (low - origins.get(name, 0), high - origins.get(name, 0))
            for name, (low, high) in self._method.bounds.items()
        }
        method = replace(self._method, bounds=bounds)
        return self._fit(self._request.with_plan(plan), self._source, method)


def _contenders(optima: list[Optimum]) -> list[Linearisation]:
    """Those after the first that might be as good."""
    best, *others = (optimum.at for optimum in optima)
    return [at for at in others if at.rss < best.rss + _OUT_OF_CONTENTION * best.variance]


def _point(fit: Settled) -> Floats:
    return np.array(list(fit.state.design.searched.values()))


def _deviance(fit: Settled) -> float:
    return 2 * (statistics.parameter_count(fit.state) - statistics.log_likelihood(fit.state))
