"""Each family's Σⱼ wⱼφⱼ(x) in its well-conditioned form, written once for every language."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce, singledispatch

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Floats
from basisfit.bases.bspline import SplineTerm
from basisfit.bases.categorical import CategoricalTerm
from basisfit.bases.centred import CentredTerm
from basisfit.bases.fourier import FourierTerm
from basisfit.bases.gaussian import GaussianTerm
from basisfit.bases.linear import ConstantTerm, LinearTerm
from basisfit.bases.mds import MDSTerm
from basisfit.bases.pca import PCATerm
from basisfit.bases.polynomial import PolynomialTerm
from basisfit.bases.product import ProductTerm
from basisfit.bases.sigmoid import SigmoidTerm, TanhTerm
from basisfit.bases.term import JointTerm, Term
from basisfit.export.expression import Expression, Index, Writer
from basisfit.formula.variable import Variable
from basisfit.model.state import State


@dataclass(frozen=True, eq=False)
class Weights:
    """A term's weights, along the first axis of ``table``.

    In a product, each weight is itself a sum over the ``inner`` factors, whose axes come next.
    The last axes are those that the outer factors have ``chosen`` from at run time.
    """

    out: Writer
    table: Floats
    inner: Sequence[Formula] = ()
    chosen: tuple[Expression, ...] = ()

    def mapped(self, change: Callable[[Floats], Floats]) -> Weights:
        """With the first axis replaced by one or more others."""
        return replace(self, table=change(self.table))

    def __call__(self, *indices: Index) -> Expression:
        table, chosen = self.table, self.chosen
        for index in indices:
            if isinstance(index, int):
                table = table[index]
            else:
                table, chosen = np.moveaxis(table, 0, -1), (*chosen, index)
        if self.inner:
            return self.inner[0](Weights(self.out, table, self.inner[1:], chosen))
        return self.out.entry(table, chosen) if chosen else self.out.number(float(table))


Formula = Callable[[Weights], Expression]


def outputs(state: State, out: Writer) -> list[Expression]:
    """The prediction of each output."""
    design, weights = state.design, state.estimate.weights
    shift, formulas = state.summary.design_shift.copy(), []
    for term, columns in zip(design.terms, design.slices, strict=True):
        if isinstance(term, LinearTerm):  # its offset must come off before it is multiplied
            formulas.append(_affine(out, term.variables, shift[columns].copy(), np.eye(1)))
            shift[columns] = 0
        else:
            formulas.append(formula(term, out))
    constants = weights[0] - shift @ weights[1:] + state.summary.target_shift
    results = []
    for own, constant in zip(weights[1:].T, constants, strict=True):
        pairs = zip(formulas, design.slices, strict=True)
        parts = [write(Weights(out, own[columns])) for write, columns in pairs if own[columns].size]
        results.append(out.add([*parts, out.number(constant)]))
    return results


@singledispatch
def formula(term: Term, out: Writer) -> Formula:
    """Write what does not depend on the weights, and return the rest."""
    raise BasisfitError(
        f"{term.label} is a Python function, which an export cannot hold; "
        "add its values to the data as a column and fit that instead"
    )


@formula.register
def _(term: ConstantTerm, out: Writer) -> Formula:
    return lambda w: w(0)


@formula.register
def _(term: LinearTerm, out: Writer) -> Formula:
    return _affine(out, term.variables, np.zeros(1), np.eye(1))


@formula.register
def _(term: PCATerm, out: Writer) -> Formula:
    return _affine(out, term.inputs, term.mean, term.axes)


@formula.register
def _(term: CategoricalTerm, out: Writer) -> Formula:
    level = out.level(term.variable.column, term.levels)

    def with_reference(table: Floats) -> Floats:
        return np.concatenate([np.zeros((len(term.levels) - term.size, *table.shape[1:])), table])

    return lambda w: w.mapped(with_reference)(level)


@formula.register
def _(term: PolynomialTerm, out: Writer) -> Formula:
    axes = zip(_measured(out, term.inputs, term.centres), term.scales, strict=True)
    scaled = [out.let(x * scale) for x, scale in axes]

    def function(w: Weights, j: Index) -> Expression:
        product = w(j)
        for u, powers in zip(scaled, term.powers.T, strict=True):
            if not isinstance(j, int) or powers[j] > 1:
                product *= out.call("chebyshev", u, out.pick(powers.astype(float), j))
            elif powers[j]:
                product *= u
        return product

    return lambda w: out.total(term.size, partial(function, w))


@formula.register
def _(term: FourierTerm, out: Writer) -> Formula:
    phase = out.call("wrap", _variable(out, term.variable), out.exact(term.period))
    angle, orders = out.let(phase * (2 * np.pi / term.period)), np.arange(1.0, term.harmonics + 1)

    def harmonic(w: Weights, j: Index) -> Expression:
        pairs = w.mapped(lambda table: table.reshape(term.harmonics, 2, *table.shape[1:]))
        turn = out.let(angle * out.pick(orders, j))
        return pairs(j, 0) * out.call("cos", turn) + pairs(j, 1) * out.call("sin", turn)

    return lambda w: out.total(term.harmonics, partial(harmonic, w))


@formula.register
def _(term: SplineTerm, out: Writer) -> Formula:
    x, start, span = _variable(out, term.variable), term.breaks[0], np.ptp(term.breaks)
    if term.periodic:
        period = out.exact(span)
        x = out.call("wrap", x, period)
        if phase := np.mod(start, span):
            x = out.call("wrap", x - out.exact(phase), period)
    if term.degree == 0:  # a step must fall on the same side of a knot, so x is not rounded
        rate, t, starts = 1.0, x + start if term.periodic else x, term.origins.copy()
    else:  # in units of the mean interval, even knots are whole numbers
        rate, x = (len(term.breaks) - 1) / span, x if term.periodic else out.measured_from(x, start)
        t, starts = x * rate, (term.origins - start) * rate
    pieces = term.pieces * (term.rates / rate)[:, None, None] ** np.arange(term.degree + 1)[:, None]
    # The line below the domain is measured from one step before it, to have a start of its own.
    starts[0] -= 1
    pieces[0, 0] -= pieces[0, 1:2].sum(0)
    segment, u = out.locate(out.let(t), starts)
    if term.degree:
        u = out.let(u)

    def horner(w: Weights) -> Expression:
        curve = w.mapped(lambda table: np.einsum("spk,sk...->sp...", pieces, table[term.columns]))
        total = curve(segment, term.degree)
        for power in reversed(range(term.degree)):
            total = total * u + curve(segment, power)
        return total

    return horner


@formula.register
def _(term: GaussianTerm, out: Writer) -> Formula:
    gaps = _gaps(out, term, term.centres)

    def bump(j: Index) -> Expression:
        squares = [out.call("square", gap / s) for gap, s in zip(gaps(j), term.widths, strict=True)]
        return out.call("exp", out.add(squares) * -0.5)

    return lambda w: out.total(term.size, lambda j: w(j) * bump(j))


@formula.register
def _(term: TanhTerm, out: Writer) -> Formula:
    step = _step(out, term, term.widths[0])
    return lambda w: out.total(term.size, lambda j: w(j) * step(j))


@formula.register
def _(term: SigmoidTerm, out: Writer) -> Formula:
    step = _step(out, term, 2 * term.widths[0])  # σ(a) = (tanh(a/2) + 1)/2, which cannot overflow
    return lambda w: out.total(term.size, lambda j: w(j) * (step(j) + 1) * 0.5)


@formula.register
def _(term: MDSTerm, out: Writer) -> Formula:
    if term.metric_name == "euclidean":
        # The axes sum to zero over the landmarks, so ‖x‖² drops out and the scores are linear.
        mean = term.landmarks.mean(0)
        centred = term.landmarks - mean
        linear = _affine(out, term.inputs, mean, -2 * centred.T @ term.axes)
        at_mean = ((centred**2).sum(1) - term.mean_squared) @ term.axes
        return lambda w: linear(w) + w.mapped(partial(np.tensordot, at_mean[None], axes=1))(0)
    distance = _distance(out, term)

    def scores(w: Weights) -> Expression:
        pull = w.mapped(partial(np.tensordot, term.axes, axes=1))
        return out.total(
            len(term.landmarks),
            lambda j: pull(j) * (out.call("square", distance(j)) - out.pick(term.mean_squared, j)),
        )

    return scores


@formula.register
def _(term: ProductTerm, out: Writer) -> Formula:
    factors = [_as_factor(factor, out) for factor in term.factors]

    def nested(w: Weights) -> Expression:
        grid = np.r_[np.zeros(term.skipped), w.table].reshape(term.shape)
        return factors[0](Weights(out, grid, factors[1:]))

    return nested


def _as_factor(term: Term, out: Writer) -> Formula:
    """A factor that does not sum to one has the constant before its functions."""
    own = formula(term, out)
    return own if term.sums_to_one else lambda w: w(0) + own(w.mapped(lambda table: table[1:]))


def _variable(out: Writer, variable: Variable) -> Expression:
    return out.variable(variable.column, variable.transforms)


def _measured(out: Writer, inputs: Sequence[Variable], origins: Floats) -> list[Expression]:
    pairs = zip(inputs, origins, strict=True)
    return [out.measured_from(_variable(out, variable), origin) for variable, origin in pairs]


def _affine(out: Writer, inputs: Sequence[Variable], origins: Floats, axes: Floats) -> Formula:
    """Of the functions (x − origins) · axes."""
    measured = _measured(out, inputs, origins)

    def combined(w: Weights) -> Expression:
        slopes = w.mapped(partial(np.tensordot, axes, axes=1))
        return out.add([x * slopes(i) for i, x in enumerate(measured)])

    return combined


def _gaps(out: Writer, term: JointTerm, points: Floats) -> Callable[[Index], list[Expression]]:
    """x − points[j] along each input. Both are taken from the first point, to shed any offset."""
    measured = [out.let(x) for x in _measured(out, term.inputs, points[0])]
    axes = list(zip(measured, (points - points[0]).T, strict=True))
    return lambda j: [x - out.pick(along, j) for x, along in axes]


def _step(out: Writer, term: CentredTerm, width: float) -> Callable[[Index], Expression]:
    gaps = _gaps(out, term, term.centres)
    return lambda j: out.call("tanh", gaps(j)[0] / width)


def _distance(out: Writer, term: MDSTerm) -> Callable[[Index], Expression]:
    if term.metric_name == "cosine":
        point = [_variable(out, variable) for variable in term.inputs]
        norm = out.let(out.call("sqrt", out.add([out.call("square", x) for x in point])))
        units = term.landmarks.T / np.linalg.norm(term.landmarks, axis=1)
        axes = list(zip(point, units, strict=True))
        return lambda j: out.add([x * out.pick(unit, j) for x, unit in axes]) / norm - 1
    gaps = _gaps(out, term, term.landmarks)
    if term.metric_name == "cityblock":
        return lambda j: out.add([out.call("abs", gap) for gap in gaps(j)])
    return lambda j: reduce(partial(out.call, "max"), [out.call("abs", gap) for gap in gaps(j)])
