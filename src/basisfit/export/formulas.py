"""A model's predictions, as the sum of what each of its terms writes."""

from functools import partial

import numpy as np

from basisfit._types import EPSILON
from basisfit.formula.expression import Expression
from basisfit.formula.variable import Variable
from basisfit.formula.writer import Code, Weights, Writer
from basisfit.model.original import OriginalScale
from basisfit.model.state import State


def outputs(state: State, out: Writer, original: bool) -> list[Code]:
    """The prediction of each output, with its transform undone if ``original``."""
    design, weights = state.design, state.estimate.weights
    shift, formulas = state.summary.design_shift.copy(), []
    for term, columns in zip(design.terms, design.slices, strict=True):
        if term.is_column:  # its offset must come off before it is multiplied
            formulas.append(out.affine(term.variables, shift[columns].copy(), np.eye(1)))
            shift[columns] = 0
        else:
            formulas.append(term.written(out))
    constants = weights[0] - shift @ weights[1:] + state.summary.target_shift
    summed = abs(weights[0]) + abs(shift) @ abs(weights[1:]) + abs(state.summary.target_shift)
    constants[abs(constants) <= 2 * EPSILON * summed] = 0  # all that is left without an intercept
    results = []
    for own, constant in zip(weights[1:].T, constants, strict=True):
        pairs = zip(formulas, design.slices, strict=True)
        parts = [write(Weights(out, own[columns])) for write, columns in pairs if own[columns].size]
        parts += map(out.variable, design.offsets)
        results.append(out.add([*parts, out.number(constant)] if constant else parts))
    if not original:
        return results
    inverses = OriginalScale(state.schema, state.digest.ranges, {}).inverses
    return list(map(partial(_undone, out), state.schema.targets, inverses, results))


def _undone(out: Writer, target: Variable, inverse: Expression, result: Code) -> Code:
    value = out.let(result)
    return out.arithmetic(inverse, lambda name: value if name == target.key else out.column(name))
