"""The words for findings whose remedy depends on the model: which term, and which option."""

from basisfit.analysis.checks.axes import Axis, Role, is_harmonic
from basisfit.analysis.checks.curve import Pattern
from basisfit.bases.term import Term
from basisfit.io.batch import Kind
from basisfit.model.state import State


def describe(state: State, shape: Pattern, share: float) -> str:
    """What the residuals follow, how much of their variance that is, and the remedy."""
    axis, size = shape.axes[0], f"({share:.0%} of their variance)"
    if len(shape.axes) > 1:
        names = " and ".join(axis.label for axis in shape.axes)
        return f"the residuals depend on {names} jointly {size}; {_joint_remedy(state, shape)}"
    if shape.period is not None:
        period = f"{shape.period:.4g}"
        length, option = (f"{period} days", f"'{period}d'") if axis.is_date else (period, period)
        return (
            f"the residuals repeat every {length} in {axis.label} {size}; add "
            f"fourier({_written(axis)}, period={option}), or {_remedy(state, axis)}"
        )
    return f"the residuals follow a curve in {axis.label} {size}; {_remedy(state, axis)}"


def describe_detail(state: State, axis: Axis, row: int, ratio: float) -> str:
    """The same, for detail about one row that is too fine to trace."""
    return (
        f"the residuals swing smoothly {axis.near(row)}, {ratio:.0f} times as far as elsewhere; "
        + _remedy(state, axis)
    )


def describe_noiseless(state: State, axis: Axis) -> str:
    """The same, for targets whose whole error is misfit."""
    return f"the residuals are smooth in {axis.label}, with no noise; {_remedy(state, axis)}"


def describe_correlation(state: State, axis: Axis | None, rho: float) -> str:
    """The correlation of neighbours along an axis or in the rows' order, and the option for it."""
    times = state.schema.time_columns
    dates = [name for name in times if state.schema.kinds[name] is Kind.DATE]
    # Unless it is told otherwise, 'ar1' follows the only date or number, or else the rows.
    wanted = axis.variable.columns[0] if axis and axis.variable else ""
    plain = wanted == (times[0] if len(times) == 1 else "") and len(dates) < 2
    spelling = "" if plain else f", written 'ar1({wanted})' for that order"
    effect = "small" if rho > 0 else "large"
    return (
        f"neighbours in the order of {axis.label if axis else 'the rows'} have noise with a "
        f"correlation of about {rho:.2g}, so standard errors are too {effect}; "
        f"use noise='ar1'{spelling}"
    )


def terms_of(state: State, shape: Pattern) -> list[Term]:
    """The terms that take all of the shape's inputs."""
    wanted = {axis.variable for axis in shape.axes}
    return [term for term in state.design.terms if wanted <= set(term.variables)]


def _written(axis: Axis) -> str:
    return axis.variable.formula if axis.variable else axis.label


def _remedy(state: State, axis: Axis) -> str:
    terms = [term for term in state.design.terms if axis.variable in term.variables]
    spline = f"spline({_written(axis)})"
    periodic = [term for term in terms if is_harmonic(term)]
    others = [term for term in terms if not is_harmonic(term)]
    if axis.role is Role.PHASE:
        return f"give {periodic[0].label} more than {periodic[0].size_option}"
    if not others:
        return f"add {spline}, or give {periodic[0].label} more harmonics or another period"
    term = max(others, key=lambda term: (term.is_penalised, bool(term.parameters), term.size))
    if term.parameters:
        return f"the model lacks something along it, which a fit of {spline} will show"
    if term.size_option and not term.is_penalised:
        return f"give {term.label} more than {term.size_option}, or use {spline}"
    if term.offsets:
        return f"add {spline}"
    return _enlarged(state, term) or f"use {spline} in place of {term.label}"


def _joint_remedy(state: State, shape: Pattern) -> str:
    for term in terms_of(state, shape):
        if remedy := _enlarged(state, term):
            return remedy
    product = " * ".join(a.variable.as_term() if a.variable else a.label for a in shape.axes)
    return f"add their product, {product}"


def _enlarged(state: State, term: Term) -> str | None:
    if not (term.size_option or term.is_penalised):
        return None
    larger = f"more than {term.size_option}" if term.size_option else "larger sizes"
    edf = state.estimate.term_edf.get(term.label)
    held_back = term.is_penalised and edf is not None and edf.max() < term.size / 2
    return f"give {term.label} {larger}" + ", or a smaller lam" * bool(held_back)
