"""Whether the target would be better fitted as its logarithm or its root (Box and Cox)."""

import numpy as np

from basisfit._types import Floats
from basisfit.analysis.checks.residuals import Residuals
from basisfit.analysis.checks.span import beside
from basisfit.formula.variable import Variable
from basisfit.model.state import State

# In −2 ln p for each row, and in all: as if σ fell by 1%, and far beyond chance.
_LEAST_GAIN, _SIGNIFICANT = 0.02, 10.0
_ROOTS_DUE = 0.75  # of its gain: near a tie the logarithm wins, being easier to read
_ANSCOMBE = 3 / 8  # added to counts, it gives their root a slope at 0


def better_scales(state: State, residuals: Residuals, basis: Floats) -> dict[str, float]:
    """The gain of each transform under which these directions fit clearly better, best first."""
    target = state.schema.targets[residuals.output]
    y = residuals.rows.targets[:, residuals.output]
    if target.is_computed or state.design.offsets:
        return {}
    least = state.digest.ranges.get(target.key, (-1.0, 0.0))[0]
    if least < 0:
        return {}
    name, roots = Variable(target.column).formula, residuals.root_weights
    are_counts = bool((y == np.round(y)).all())
    lift = _ANSCOMBE * (1 if are_counts else y[y > 0].min(initial=1)) * (least == 0)

    def deviance(values: Floats, slopes: Floats) -> float:
        left = beside(basis, roots * (values - values.mean()))
        largest = max(float(np.abs(left).max()), 1e-300)
        spread = np.log(largest) + np.log(np.sum((left / largest) ** 2) + 1e-300) / 2
        return float(2 * len(y) * (spread - np.log(slopes).mean()))

    root = f"sqrt({name})"
    deviances = {root: deviance(np.sqrt(y + lift), 0.5 / np.sqrt(y + lift))}
    if least > 0:
        deviances[f"log({name})"] = deviance(np.log(y), 1 / y)
    elif are_counts:
        deviances[f"log({name} + 1)"] = deviance(np.log1p(y), 1 / (1 + y))
    plain = deviance(y, np.ones(1))
    gains = {text: (plain - own) / len(y) for text, own in deviances.items()}
    clear = [text for text in gains if gains[text] > max(_LEAST_GAIN, _SIGNIFICANT / len(y))]
    ranked = sorted(clear, key=lambda text: -gains[text] * (_ROOTS_DUE if text == root else 1))
    return {text: gains[text] for text in ranked}
