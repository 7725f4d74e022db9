"""The integrals that have a formula, for a term whose variable is the column itself."""

from functools import singledispatch

import numpy as np

from basisfit._types import Floats, Mask
from basisfit.analysis.calculus.line import Line
from basisfit.bases.fourier import FourierTerm
from basisfit.bases.gaussian import GaussianTerm
from basisfit.bases.sigmoid import SigmoidTerm, TanhTerm
from basisfit.bases.term import Term


@singledispatch
def closed_form(term: Term, line: Line, low: Floats, high: Floats) -> tuple[Floats, Mask]:
    """Each function's integral from ``low`` up to ``high``, and the rows for which it holds.

    An antiderivative's difference cancels over a short interval, so those are left out.
    """
    return np.zeros((len(low), term.size)), np.zeros(len(low), dtype=bool)


@closed_form.register
def _(term: FourierTerm, line: Line, low: Floats, high: Floats) -> tuple[Floats, Mask]:
    # φ″ = −ω²φ, so ∫φ = −φ′/ω².
    rates = np.repeat(np.arange(1, term.harmonics + 1), 2) * (2 * np.pi / term.period)
    start, end = (term.derivative(line.at(x), term.variable) for x in (low, high))
    return (start - end) / rates**2, high - low > term.period / 16


@closed_form.register
def _(term: GaussianTerm, line: Line, low: Floats, high: Floats) -> tuple[Floats, Mask]:
    from scipy.special import erf

    axis = [variable.column for variable in term.inputs].index(line.column)
    others = (term.points(line.at(low[:1])) - term.centres) / term.widths
    heights = np.exp(-(np.delete(others, axis, axis=1) ** 2).sum(1) / 2)
    start, end = (erf(term.offsets(x, axis) / np.sqrt(2)) for x in (low, high))
    width = term.widths[axis]
    return heights * width * np.sqrt(np.pi / 2) * (end - start), high - low > width


@closed_form.register
def _(term: SigmoidTerm, line: Line, low: Floats, high: Floats) -> tuple[Floats, Mask]:
    return _steps(term.centres[:, 0], term.widths[0], low, high), high - low > term.widths[0]


@closed_form.register
def _(term: TanhTerm, line: Line, low: Floats, high: Floats) -> tuple[Floats, Mask]:
    # tanh(a) = 2σ(2a) − 1.
    steps = _steps(term.centres[:, 0], term.widths[0] / 2, low, high)
    return 2 * steps - (high - low)[:, None], high - low > term.widths[0]


def _steps(centres: Floats, width: float, low: Floats, high: Floats) -> Floats:
    """∫σ(a) da = max(a, 0) + ln(1 + e^−|a|)."""
    a, b = low[:, None], high[:, None]
    start, end = (np.log1p(np.exp(-np.abs(x - centres) / width)) for x in (a, b))
    return np.maximum(b, centres) - np.maximum(a, centres) + width * (end - start)
