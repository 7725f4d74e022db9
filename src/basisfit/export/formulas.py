"""A model's predictions, as the sum of what each of its terms writes."""

import numpy as np

from basisfit.formula.writer import Code, Weights, Writer
from basisfit.model.state import State


def outputs(state: State, out: Writer) -> list[Code]:
    """The prediction of each output."""
    design, weights = state.design, state.estimate.weights
    shift, formulas = state.summary.design_shift.copy(), []
    for term, columns in zip(design.terms, design.slices, strict=True):
        if term.is_column:  # its offset must come off before it is multiplied
            formulas.append(out.affine(term.variables, shift[columns].copy(), np.eye(1)))
            shift[columns] = 0
        else:
            formulas.append(term.written(out))
    constants = weights[0] - shift @ weights[1:] + state.summary.target_shift
    results = []
    for own, constant in zip(weights[1:].T, constants, strict=True):
        pairs = zip(formulas, design.slices, strict=True)
        parts = [write(Weights(out, own[columns])) for write, columns in pairs if own[columns].size]
        results.append(out.add([*parts, out.number(constant)]))
    return results
