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
from basisfit.fitting.nonlinear.descent import Optimum
from basisfit.fitting.nonlinear.models import EquationModel, FormulaModel, ParametricModel
from basisfit.fitting.nonlinear.optima import Landscape
from basisfit.fitting.nonlinear.settling import Settled, settle
from basisfit.fitting.request import Request
from basisfit.formula.parameter import as_parameters, parameters_in
from basisfit.formula.variable import Variable
from basisfit.io.batch import Kind
from basisfit.model import statistics
from basisfit.model.state import State
from basisfit.rows.computed import plus_offsets, with_computed
from basisfit.rows.dataset import dataset_for
from basisfit.rows.rows import Chunk, Rows, concatenate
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
# The tuning constant of Cauchy's weights for 95% efficiency, 2.385, over the median of |z|, 0.6745.
_CAUCHY_WIDTH = 3.5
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
    def __init__(self, request: Request, source: Source, method: Method, fit: OrdinaryFit) -> None:
        self._request, self._source, self._method, self._fit = request, source, method, fit
        schema = request.schema
        columns = [Variable(name) for name in schema.input_columns]
        fixed = [v for v in schema.inputs if not parameters_in(v.expression)]
        offsets = tuple(v for v in schema.offsets if v in fixed)
        self._roles = replace(
            schema, inputs=tuple(dict.fromkeys(fixed + columns)), offsets=offsets
        ).roles
        dataset = dataset_for(source, self._roles)
        self._look = Look(survey(dataset), schema.kinds, dataset)
        self._rows = _sample_with_extremes(self._look)
        self._model: ParametricModel = (
            EquationModel(request.equation, schema.targets[0], method.bounds)
            if request.equation
            else FormulaModel(request.plan, self._look, method.bounds)
        )
        self._start = self._checked_start()

    def _checked_start(self) -> Floats:
        model, given = self._model, self._method.start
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
            trial = _outliers_discounted(rows, (targets - np.median(targets)) / 2)
            residuals = self._optima(trial)[0].at.residuals
            rows = _outliers_discounted(rows, residuals * rows.root_weights / trial.root_weights)
        return self._optima(rows)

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
        shapes = (Variable(shape.substitute(values)) for shape in self._model.shapes)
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
        best, *others = optima
        near = [
            o.at for o in others if o.at.rss < best.at.rss + _OUT_OF_CONTENTION * best.at.variance
        ]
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
        return settle(self._model, self._rows, optimum, self._linear_fit)

    def _linear_fit(self, plan: Plan, point: Floats) -> tuple[State, Sample]:
        # A parameter's weight is a step, so its bounds are measured from the point.
        origins = dict(zip(self._model.names, point, strict=True))
        bounds = {
            name: (low - origins.get(name, 0), high - origins.get(name, 0))
            for name, (low, high) in self._method.bounds.items()
        }
        method = replace(self._method, bounds=bounds)
        return self._fit(self._request.with_plan(plan), self._source, method)


def _point(fit: Settled) -> Floats:
    return np.array(list(fit.state.design.searched.values()))


def _deviance(fit: Settled) -> float:
    return 2 * (statistics.parameter_count(fit.state) - statistics.log_likelihood(fit.state))


def _outliers_discounted(rows: Rows, residuals: Floats) -> Rows:
    scale = _CAUCHY_WIDTH * np.median(np.abs(residuals[residuals != 0])) if residuals.any() else 1
    return rows.reweighted(1 / (1 + np.minimum(np.abs(residuals) / scale, 1e70) ** 2))


def _sample_with_extremes(look: Look) -> Rows:
    """A function that is finite in the first and last row of each input is so in nearly all."""
    if look.survey.sample.is_complete:
        return look.sample
    names = [name for name, kind in look.kinds.items() if kind is not Kind.TEXT]

    def extremes(*parts: Rows) -> Rows:
        rows = concatenate(parts)
        columns = [np.asarray(rows.batch[name]) for name in names if len(rows)]
        ends = [end for column in columns for end in (column.argmin(), column.argmax())]
        return rows.take(np.unique(np.array(ends, dtype=int)))

    found = look.dataset.reduce(lambda chunk: extremes(chunk.rows), extremes)
    return concatenate([look.sample, found or look.sample])
