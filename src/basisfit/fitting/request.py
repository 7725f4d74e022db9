"""From the arguments of `fit` to the columns to read and the terms to build."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from basisfit._errors import BasisfitError, Note, listing
from basisfit._limits import MOST_OUTPUTS, require_few_functions
from basisfit.bases.basis import Basis, Family
from basisfit.bases.equation import EquationTerm
from basisfit.bases.formula import Formula, parse
from basisfit.bases.freezing import Plan, plan
from basisfit.bases.frozen import Frozen
from basisfit.bases.options import how_to_search
from basisfit.bases.searched import AUTOMATIC
from basisfit.formula.arithmetic import PI
from basisfit.formula.equation import Equation
from basisfit.formula.parameter import parameters_in
from basisfit.formula.variable import Variable
from basisfit.io.batch import Kind
from basisfit.model.schema import (
    Schema,
    matched_targets,
    measured_columns,
    one_column,
    require_numbers,
    split_arguments,
)
from basisfit.rows.computed import columns_of
from basisfit.rows.opening import frame_labels, open_source
from basisfit.rows.source import Source
from basisfit.rows.uncertainties import sigma_arguments, uncertainties


@dataclass(frozen=True)
class Request:
    """One model, matched to the columns of its data."""

    schema: Schema
    plan: Plan
    intercept: bool
    notes: tuple[Note, ...] = ()
    equation: Equation | None = None
    searched: tuple[str, ...] = ()

    @cached_property
    def finds_terms(self) -> bool:
        """Whether some of its terms are yet to be chosen from the rows."""
        return any(family.finds_terms for factors in self.plan for family in factors)

    def with_plan(self, planned: Plan) -> "Request":
        """For terms of the same columns, in which nothing is left to search for."""
        families = [family for factors in planned for family in factors]
        inputs = tuple(dict.fromkeys(v for family in families for v in family.variables))
        offsets = tuple(v for family in families for v in family.offsets)
        schema = _with_gaps(replace(self.schema, inputs=inputs, offsets=offsets), planned)
        return replace(self, schema=schema, plan=planned, searched=())


def as_formula(
    model: object, intercept: bool = True, started: Iterable[str] = (), bounded: Iterable[str] = ()
) -> Formula:
    """A formula's text parsed, or a basis taken as a formula with no target."""
    started, bounded = tuple(started), tuple(bounded)
    if isinstance(model, str | Basis):
        formula = (
            Formula((), model, True)
            if isinstance(model, Basis)
            else parse(model, started + bounded)
        )
        if intercept and not (started or bounded):
            return formula
        intercept = formula.intercept and intercept
        return replace(formula, intercept=intercept, started=started, bounded=bounded)
    hint = "; write its curve as an equation, such as 'y = a*exp(-x/tau)'" * callable(model)
    hint = "; add () to make one" if isinstance(model, type) else hint
    raise BasisfitError(
        "the model comes first, as a formula such as 'y ~ spline(x)' or a basis such as "
        f"Spline(), not {type(model).__name__}{hint}"
    )


def open_requests(
    formulas: Sequence[Formula],
    data: object,
    y: object = None,
    weights: object = None,
    counts: object = None,
    missing: str = "drop",
    *,
    sigma: object = None,
    auxiliary: tuple[str, ...] = (),
    by: object = None,
) -> tuple[Source, list[Request]]:
    """Open the data once for all the formulas, and for the ``auxiliary`` columns of the noise."""
    if not isinstance(missing, str) or missing not in ("drop", "error"):
        raise BasisfitError(f"missing must be 'drop' or 'error', not {missing!r}")
    if sigma is not None and weights is not None:
        raise BasisfitError(
            "give sigma for absolute uncertainties or weights for relative, not both"
        )
    given = {"y": y, "weights": weights, "counts": counts, "by": by, **sigma_arguments(sigma)}
    extra, named = split_arguments(given)
    wanted: dict[str, Kind | None] = {name: None for names in named.values() for name in names}
    for formula in formulas if "y" not in extra else ():
        wanted |= dict.fromkeys(columns_of(formula.targets))
    others, categories = False, dict.fromkeys(named.get("by", ()), Kind.TEXT)
    for formula in formulas:
        wanted |= dict.fromkeys(formula.input_columns)
        if formula.equation:
            labels = frame_labels(data)
            wanted |= dict.fromkeys(n for n in formula.equation.right.names if n in labels)
        for name in named.get("by", ()):
            require_apart(name, formula.equation.right.names if formula.equation else ())
            require_apart(name, formula.input_columns)
        others |= formula.takes_all_columns
        # Read as text what is only ever a category. The others are labelled formula by formula.
        for name in formula.category_columns:
            if all(name in f.category_columns or not f.may_use(name) for f in formulas):
                categories[name] = Kind.TEXT
    wanted |= dict.fromkeys(auxiliary) | categories
    try:
        source = open_source(data, wanted, others=others, extra=extra)
    except BasisfitError as error:
        if hint := next(_if_meant_as_parameter(formulas, str(error)), ""):
            raise BasisfitError(f"{str(error).removesuffix('?')}{hint}") from None
        raise
    columns = {"y": (), "weights": (), "counts": (), **named, **source.extras}
    matrix = "y" in extra and _is_two_dimensional(y)
    requests = [_matched(f, source, columns, matrix, missing) for f in formulas]
    if formulas[0].started or formulas[0].bounded:
        _require_parameters(formulas, requests)
    for place, request in enumerate(requests):
        if auxiliary or sigma is not None:
            schema = replace(request.schema, auxiliary=auxiliary)
            schema = schema if sigma is None else _with_sigma(schema, sigma, columns)
            requests[place] = replace(request, schema=_with_gaps(schema, request.plan))
        require_numbers(source, requests[place].schema.roles)
    return source, requests


def require_apart(by: str, columns: Collection[str]) -> None:
    """Refuse a fit for each level of one of the model's own columns."""
    if by in columns:
        raise BasisfitError(
            f"by={by!r} gives each level a fit in which {by!r} never changes; take it out of the "
            "model, or leave out by"
        )


def _matched(
    formula: Formula,
    source: Source,
    columns: dict[str, tuple[str, ...]],
    matrix: bool,
    missing: str,
) -> Request:
    """The formula's last request, if all that it was made from is the same; or else a new one."""
    key = (source.names, tuple(source.extras), tuple(columns.items()), matrix, missing)
    kinds, request = formula.matched.get(key, ({}, None))
    if request is None or any(source.kind(name) is not kind for name, kind in kinds.items()):
        request = _request(formula, source, columns, matrix, missing)
        formula.matched.clear()
        formula.matched[key] = {name: source.kind(name) for name in request.schema.kinds}, request
    return request


def _with_gaps(schema: Schema, planned: Plan) -> Schema:
    """A column may have gaps if all that reads it can take them.

    A row without its group cannot be fitted, but it can be predicted as one of a new group.
    """
    families = [family for factors in planned for family in factors]
    strict = [family for family in families if not family.takes_gaps]
    needed = {*columns_of(schema.targets), *schema.auxiliary, *schema.sigma}
    needed.update(columns_of(v for f in strict for v in f.variables if v not in f.groups))
    predicted = tuple(name for name in columns_of(schema.inputs) if name not in needed)
    groups = columns_of(variable for family in strict for variable in family.groups)
    gaps = tuple(name for name in predicted if name not in groups)
    return replace(schema, gaps=gaps, predicted_gaps=predicted)


def _if_meant_as_parameter(formulas: Sequence[Formula], problem: str) -> Iterator[str]:
    """Ends for a message about an absent column, where it stands as a parameter would."""

    def absent(variables: Iterable[Variable]) -> list[str]:
        return [name for name in columns_of(variables) if f"no column {name!r}" in problem]

    for formula in formulas:
        variables = [v for family in formula.families for v in family.variables]
        inner = [v for v in variables if v.columns[1:] or parameters_in(v.expression)]
        yield from map(how_to_search, absent(v for v in inner if v.columns[1:]))
        if inner and absent(variables) and "did you mean" not in problem:
            yield "; if it is a parameter, write an equation with =, as in 'y = a*exp(-t/tau) + c'"
        if formula.equation and absent(t for t in formula.targets if t.columns[1:]):
            yield "; if it is a parameter, move it to the right side"


def _require_parameters(formulas: Sequence[Formula], requests: Sequence[Request]) -> None:
    """Refuse a start for what no model has as a parameter, and a parameter that is a column."""
    known = [
        name for r in requests for name in (r.equation.parameters if r.equation else r.searched)
    ]
    known += ["period"] * (AUTOMATIC.name in known)
    for name in formulas[0].started + formulas[0].bounded:
        is_started = name in formulas[0].started
        if name in requests[0].schema.columns and (is_started or name in known):
            raise BasisfitError(
                f"{name!r} is a column of the data, so it cannot be a parameter too; give the "
                "parameter another name"
            )
        if is_started and name not in known:
            names = [name for name in known if name != AUTOMATIC.name]
            raise BasisfitError(
                f"start names {name!r}, which is not a parameter of the model; "
                + (f"its parameters are {listing(names)}" if names else "use it in the formula")
            )


def _with_sigma(schema: Schema, sigma: object, columns: dict[str, tuple[str, ...]]) -> Schema:
    if len(schema.targets) > 1:
        raise BasisfitError("sigma describes one output; give a list of formulas, one for each")
    stated = uncertainties(sigma, columns, schema.target_columns, schema.numeric_columns)
    return replace(schema, sigma=stated)


def _is_two_dimensional(values: object) -> bool:
    if isinstance(values, list | tuple):
        return bool(values) and hasattr(values[0], "__len__")
    return len(getattr(values, "shape", ())) == 2


def _targets(formula: Formula, inputs: set[str], given: tuple[str, ...]) -> tuple[Variable, ...]:
    if not formula.targets and not given:
        raise BasisfitError("there is no target; give y, or write the formula as 'y ~ ...'")
    if not formula.targets:
        return tuple(map(Variable, given))
    if not given:
        return formula.targets
    if (count := len(measured_columns(formula.targets, inputs))) != len(given):
        raise BasisfitError(
            f"the formula has {count} target(s) and y has {len(given)}; "
            "leave out y, or the part before ~"
        )
    return matched_targets(formula.targets, inputs, given)


def _request(
    formula: Formula,
    source: Source,
    columns: dict[str, tuple[str, ...]],
    matrix: bool,
    missing: str,
) -> Request:
    equation = None
    if formula.equation:
        equation = formula.equation.on(source.names, formula.started, formula.bounded)
        unknown = dict.fromkeys(equation.parameters, math.nan)
        formula = replace(formula, basis=Frozen(EquationTerm(equation, unknown)))
    families, named = formula.families, set(formula.input_columns)
    named_twice = "y" not in source.extras and formula.targets and columns["y"]
    if named_twice and columns["y"] != measured_columns(formula.targets, named):
        raise BasisfitError(f"the formula names its target, so leave out y={listing(columns['y'])}")
    targets = _targets(formula, named, columns["y"])
    if clash := columns_of(target for target in targets if named.issuperset(target.columns)):
        raise BasisfitError(
            f"column {listing(clash)} is both a target and an input; keep it as one"
        )
    if len(targets) > MOST_OUTPUTS:
        raise BasisfitError(f"there are more than {MOST_OUTPUTS:,} outputs; fit them in groups")
    reserved = {
        *measured_columns(targets, named),
        *(name for key in columns.keys() - {"y"} for name in columns[key]),
    }
    offered = tuple(name for name in source.names if name not in reserved)

    # In a formula the dot means the columns that no other term names.
    only_dots = all(f.takes_the_rest for f in families if f.takes_all_columns)
    rest = [name for name in offered if not (formula.targets and only_dots and name in named)]
    rest = rest if formula.takes_all_columns else []
    unwanted = [name for family in families for name in family.without]
    if absent := [name for name in unwanted if name not in source.names]:
        raise BasisfitError(
            f"the data has no column {listing(absent)} to leave out; it has {listing(source.names)}"
        )
    rest = [name for name in rest if name not in unwanted]
    if only_dots:  # before any of thousands of columns is read
        require_few_functions(len(rest), "the model")
    kinds = {name: source.kind(name) for name in (*rest, *named, *columns_of(targets))}
    for family in families:
        given = family.on(list(map(Variable, rest))) if family.takes_all_columns else family
        for name in (variable.column for variable in given.categories):
            if kinds[name] is not Kind.TEXT and name in formula.numeric_columns:
                raise BasisfitError(
                    f"column {name!r} is used both as a number and, in {family!r}, as a category; "
                    "keep one use, or copy the column under another name"
                )
            if kinds[name] is Kind.DATE:
                raise BasisfitError(f"to take dates as a category, fit cat({name}) on its own")
            kinds[name] = Kind.TEXT
    planned = plan(formula.basis, list(map(Variable, rest)), kinds, formula.intercept)
    inputs = (v for factors in planned for family in factors for v in family.variables)
    text = formula_text(targets, formula.basis, formula.intercept)
    schema = Schema(
        formula=f"{targets[0].formula} = {equation.expression.text()}" if equation else text,
        inputs=tuple(dict.fromkeys(inputs)),
        targets=targets,
        kinds=dict(sorted(kinds.items())),
        offered=offered,
        matrix=matrix or len(targets) > 1,
        weights=one_column("weights", columns["weights"]),
        counts=one_column("counts", columns["counts"]),
        missing=missing,
        columns=source.names,
        offsets=tuple(v for factors in planned for family in factors for v in family.offsets),
    )
    if "pi" in source.names:
        _refuse_constant_pi(schema)
    notes = (*_sums_in_one_call(families), *_named_twice(equation, reserved))
    searched = equation.searched if equation else [n for f in families for n in f.parameters]
    schema = _with_gaps(schema, planned)
    return Request(schema, planned, formula.intercept, notes, equation, tuple(searched))


def formula_text(targets: Sequence[Variable], basis: Basis, intercept: bool) -> str:
    """The model as the parser reads it."""
    terms = ["0"] * (not intercept) + [repr(basis)] * bool(basis.products)
    return f"{' + '.join(t.as_term() for t in targets)} ~ {' + '.join(terms)}"


def _refuse_constant_pi(schema: Schema) -> None:
    for variable in schema.inputs + schema.targets:
        if PI in variable.expression.calls():
            raise BasisfitError(
                f"pi in {variable.label} could be the number or the data's column; write `pi` in "
                "backticks for the column, or 3.141592653589793 for the number"
            )


def _named_twice(equation: Equation | None, reserved: set[str]) -> Iterator[Note]:
    """Widths and frequencies go by the same letters as uncertainties and weights: s and w."""
    if equation and set(equation.columns) - reserved:
        for name in (name for name in equation.columns if name in reserved):
            yield Note(
                "column-or-parameter",
                f"{name!r} in the equation is the data's column, which also weights the rows; if "
                "it was meant as a parameter, give that another name",
            )


def _sums_in_one_call(families: Sequence[Family]) -> Iterator[Note]:
    """Those who know mgcv expect a surface."""
    for family in families:
        if family.is_smooth and family.one_column_at_a_time and family.alone.variables[1:]:
            by = family.variables[len(family.alone.variables) :]
            parts = [repr(family.on([variable, *by])) for variable in family.alone.variables]
            message = f"{family!r} is the sum {' + '.join(parts)}"
            yield Note("sum-of-curves", f"{message}; for a surface write {' * '.join(parts[:2])}")


def as_saved(schema: Schema, source: Source, optional: tuple[str, ...]) -> Schema:
    """Forget weights, sigma and counts that were given as values: later data has no such column."""
    if not (optional or source.extras):
        return schema
    return replace(
        schema,
        optional=optional,
        weighted_apart=bool(source.extras.keys() - {"y", "counts"}),
        weights=None if "weights" in source.extras else schema.weights,
        counts=None if "counts" in source.extras else schema.counts,
    )
