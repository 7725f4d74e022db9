"""The two kinds of model with parameters, an equation and a formula, as the search sees them."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import EPSILON, Floats, Mask
from basisfit.bases.basis import Family
from basisfit.bases.equation import EquationTerm
from basisfit.bases.freezing import Plan, freeze_term
from basisfit.bases.frozen import Frozen
from basisfit.bases.searched import AUTOMATIC, Searched, searched_in, with_names
from basisfit.bases.tangent import CentralDifference, TangentTerm, functions_of
from basisfit.bases.term import Term
from basisfit.fitting.nonlinear.descent import LEAST_SHARE, Box
from basisfit.fitting.nonlinear.guesses import is_phase
from basisfit.fitting.nonlinear.projection import Separable
from basisfit.formula.equation import Equation
from basisfit.formula.expression import Expression, Name, evaluate_all
from basisfit.formula.parameter import Parameter, parameters_in
from basisfit.io.batch import Batch
from basisfit.io.naming import unused_name
from basisfit.rows.computed import with_computed
from basisfit.rows.dataset import Dataset
from basisfit.rows.rows import Rows
from basisfit.rows.survey import Look

Bounds = Mapping[str, tuple[float, float]]

# What the shapes call the targets, against which a part with no weight has its scale.
TARGET = "\0target"
# A central difference is best where it changes the functions by ε^⅓, and is then good to ε^⅔.
_DIFFERENCE = EPSILON ** (1 / 3)


def box_of(names: Sequence[str], bounds: Bounds) -> Box:
    """The bounds on these names, infinite where there are none."""
    ends = np.array([bounds.get(name, (-np.inf, np.inf)) for name in names]).reshape(-1, 2)
    return Box(*ends.T)


class ParametricModel(Separable):
    """A curve with parameters, and the ordinary plan that stands for it near any of their values.

    Attributes
    ----------
    names, box, shapes
        As in `Clues`.
    background
        The terms that hold no parameter, by their places in the plan.
    periods
        For each parameter that is a term's period, by its position: the key of its input.
    """

    names: tuple[str, ...]
    box: Box
    shapes: Sequence[Expression]
    background: Mapping[int, tuple[Family, ...]]
    periods: Mapping[int, str] = MappingProxyType({})

    @cached_property
    def phases(self) -> Mask:
        """The parameters that a whole turn leaves as they were."""
        return np.array([is_phase(name, self.shapes) for name in self.names])

    @cached_property
    def has_kinks(self) -> bool:
        """Whether the slopes can jump, as they do where a knot passes a row."""
        calls = (call for shape in self.shapes for call in shape.calls())
        moving = (call for call in calls if not set(call.names).isdisjoint(self.names))
        return any(call.function in ("abs", "min", "max") for call in moving)

    @property
    def has_waves(self) -> bool:
        """Whether the curve may turn any number of times between two rows of a sample."""
        families = (family for factors in self.background.values() for family in factors)
        shapes = (*self.shapes, *(shape for family in families for shape in family.shapes))
        return any(call.function in ("sin", "cos") for shape in shapes for call in shape.calls())

    @abstractmethod
    def linearised(self, batch: Batch, point: Floats, weights: Floats) -> Plan:
        """The terms at this point, with the curve's slope in each parameter among them."""

    def _values(self, point: Floats) -> dict[str, float]:
        return dict(zip(self.names, point.tolist(), strict=True))


def _blur(slopes: Floats) -> Floats:
    """With this, the solver calls undetermined just those parameters that the search does."""
    return 2 * LEAST_SHARE * np.sqrt(np.mean(slopes**2, axis=1))


class EquationModel(ParametricModel):
    """``y = ...``, whose derivatives come from its tree."""

    def __init__(self, equation: Equation, bounds: Bounds) -> None:
        self._equation, self.names, self.background = equation, equation.searched, {}
        self.box = box_of(self.names, bounds)
        self.shapes = [*equation.functions[:-1], equation.functions[-1] - Name(TARGET)]
        if not bounds.keys().isdisjoint(equation.weights):
            self.weight_bounds = box_of(equation.weights, bounds)

    def functions(self, batch: Batch, points: Floats) -> Floats:
        values = self._columns(batch) | dict(zip(self.names, points.T[:, :, None], strict=True))
        functions = np.empty((len(points), len(self._equation.functions), batch.length))
        for place, function in enumerate(evaluate_all(self._equation.functions, values)):
            functions[:, place] = function
        return functions

    def slopes(self, batch: Batch, point: Floats, weights: Floats) -> Floats:
        values = self._columns(batch) | self._all_values(point, weights)
        slopes = np.empty((len(point), batch.length))
        for place, slope in enumerate(self._equation.jacobian(values, self.names).values()):
            slopes[place] = slope
        return slopes

    def linearised(self, batch: Batch, point: Floats, weights: Floats) -> Plan:
        blur = self._values(_blur(self.slopes(batch, point, weights)))
        return [(Frozen(EquationTerm(self._equation, self._all_values(point, weights), blur)),)]

    def _columns(self, batch: Batch) -> dict[str, Any]:
        return {name: batch[name] for name in self._equation.columns}

    def _all_values(self, point: Floats, weights: Floats) -> dict[str, float]:
        named = zip(self._equation.weights, weights.tolist(), strict=True)
        return self._values(point) | dict(named)


class FormulaModel(ParametricModel):
    """``y ~ ...``, whose terms are frozen afresh at each point."""

    def __init__(self, plan: Plan, look: Look, bounds: Bounds) -> None:
        self._plan = plan = _with_periods_named(plan)
        self._look = look
        self._held = [{name for f in factors for name in f.parameters} for factors in plan]
        self._places = [place for place, names in enumerate(self._held) if names]
        self.background = {p: factors for p, factors in enumerate(plan) if not self._held[p]}
        families = [family for factors in plan for family in factors if family.parameters]
        self.names = tuple(dict.fromkeys(name for f in families for name in f.parameters))
        self.shapes = [with_names(shape) for family in families for shape in family.shapes]
        self.box, self.periods = box_of(self.names, bounds), {}
        for family, key, option in _bare_options(families):
            place = self.names.index(parameters_in(option.expression)[0])
            if option.is_length:
                self.box.low[place] = max(self.box.low[place], 0)
            if key == "period" and (x := family.variables[0].key) in look.survey.ranges:
                self.periods[place] = x

    def functions(self, batch: Batch, points: Floats) -> Floats:
        found = []
        for point in points:
            try:
                terms = self._terms(self._look_at(batch, point), point, self._places)
                parts = [functions_of(term, batch).T for term in terms]
                found.append(np.vstack([*(p[:-1] for p in parts), sum(p[-1] for p in parts)]))
            except BasisfitError:  # such as two knots at one place
                found.append(np.full((1, batch.length), np.nan))
        # A knot outside the rows adds no function.
        functions = np.zeros((len(points), max(map(len, found)), batch.length))
        for place, own in enumerate(found):
            functions[place, -len(own) :] = own
        return functions

    def slopes(self, batch: Batch, point: Floats, weights: Floats) -> Floats:
        return self._tangent(batch, point, weights).evaluate(batch).T

    def linearised(self, batch: Batch, point: Floats, weights: Floats) -> Plan:
        tangent = self._tangent(batch, point, weights)
        functions = partial(functions_of, batch=batch)
        centred = tuple(replace(d, mean=float(d.of(functions).mean())) for d in tangent.differences)
        tangent = replace(tangent, differences=centred, blur=_blur(tangent.evaluate(batch).T))
        values = self._values(point)
        plan = [tuple(family.at(values) for family in factors) for factors in self._plan]
        return [*plan, (Frozen(tangent),)]

    def _look_at(self, batch: Batch, point: Floats) -> Look:
        """The look at these rows, once the variables that hold parameters are computed there."""
        values, survey = self._values(point), self._look.survey
        families = (family.at(values) for place in self._places for family in self._plan[place])
        variables = [v for f in families for v in f.variables if parameters_in(v.expression)]
        if not variables:
            return self._look
        batch = with_computed(batch, variables)
        computed = {v.key: np.asarray(batch[v.key]) for v in variables}
        ranges = {key: (column.min(), column.max()) for key, column in computed.items()}
        if not np.isfinite(list(ranges.values())).all():
            raise BasisfitError("a variable is not finite")
        rows = Rows(batch, np.zeros((batch.length, 1)))
        sample = replace(survey.sample, rows=rows, thinning=0)
        survey = replace(survey, ranges=survey.ranges | ranges, sample=sample)
        return Look(survey, self._look.kinds, Dataset.of(rows))

    def _terms(self, look: Look, point: Floats, places: Sequence[int]) -> list[Term]:
        values, quiet = self._values(point), replace(look, notes=[])
        plan = (tuple(family.at(values) for family in self._plan[place]) for place in places)
        return [freeze_term(factors, quiet) for factors in plan]

    def _tangent(self, batch: Batch, point: Floats, weights: Floats) -> TangentTerm:
        look = self._look_at(batch, point)
        sizes = [term.size for term in self._terms(look, point, self._places)]
        own = dict(zip(self._places, np.split(weights, np.cumsum(sizes)[:-1]), strict=True))
        differences = []
        for index, name in enumerate(self.names):
            places = [place for place in self._places if name in self._held[place]]
            distance, pairs = self._either_side(batch, look, point, index, places)
            for place, (higher, lower) in zip(places, pairs, strict=False):
                if higher.size == lower.size == len(own[place]):
                    scaled = np.r_[own[place], 1] / distance
                    differences.append(CentralDifference(name, place, higher, lower, scaled))
        return TangentTerm(self._values(point), tuple(differences), np.zeros(len(point)))

    def _either_side(
        self, batch: Batch, look: Look, point: Floats, index: int, places: Sequence[int]
    ) -> tuple[float, list[tuple[Term, Term]]]:
        """The terms a step up and down in one parameter, the step being fitted to their scale."""
        magnitude = abs(point[index])
        step = _DIFFERENCE * (magnitude or 1)
        distance, pairs = 1.0, []
        for _ in range(6):
            step = max(step, 4 * EPSILON * magnitude)
            higher, lower = (point + s * (np.arange(len(point)) == index) for s in (step, -step))
            try:
                sides = self._terms(look, higher, places), self._terms(look, lower, places)
                change = max(map(partial(_change, batch), *sides))
            except BasisfitError:
                change = np.nan
            if not np.isnan(change):
                distance, pairs = higher[index] - lower[index], list(zip(*sides, strict=True))
            if _DIFFERENCE / 100 < change < _DIFFERENCE * 10:
                break
            step *= 1e-3 if np.isnan(change) else _DIFFERENCE / max(change, 1e-3 * _DIFFERENCE)
        return distance, pairs


def _bare_options(families: Sequence[Family]) -> Iterator[tuple[Family, str, Searched]]:
    """Each option that is one parameter as it is, after its family and its name."""
    for family in families:
        for key, value in vars(family).items():
            bare = (o for o in searched_in(value) if not o.expression.arguments)
            yield from ((family, key, option) for option in bare)


def _with_periods_named(plan: Plan) -> Plan:
    """Each ``period="auto"`` is a parameter of its own: period, period_2 and so on."""
    families = [family for factors in plan for family in factors]
    taken = [name for family in families for name in family.parameters]
    named: dict[Family, Family] = {}
    for family in families:
        if AUTOMATIC.name in family.parameters and family not in named:
            taken.append(unused_name("period", taken))
            named[family] = family.at({AUTOMATIC.name: Parameter(1.0, taken[-1])})
    return [tuple(named.get(family, family) for family in factors) for factors in plan]


def _change(batch: Batch, higher: Term, lower: Term) -> float:
    """The largest relative change in a function; NaN where they cannot be compared."""
    if higher.size != lower.size:
        return np.nan
    first, second = functions_of(higher, batch), functions_of(lower, batch)
    sizes = np.maximum(np.abs(first).max(0), np.abs(second).max(0))
    return float((np.abs(first - second).max(0) / np.where(sizes > 0, sizes, 1)).max())
