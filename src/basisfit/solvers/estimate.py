"""What a solver returns."""

from dataclasses import dataclass, field

import numpy as np

from basisfit._errors import Note
from basisfit._plain import storable
from basisfit._types import Floats

storable("note")(Note)


@storable("curve")
@dataclass(frozen=True, eq=False)
class Curve:
    """The score of the rule that chose λ, at descending multiples of that λ."""

    multiples: Floats
    scores: Floats
    errors: Floats | None = None


@storable("estimate")
@dataclass(frozen=True, eq=False)
class Estimate:
    """Weights and their uncertainty.

    ``roots``, ``curves``, ``edf`` and the values of ``lam`` and ``term_edf`` have one entry
    where all outputs share it, and otherwise one for each output.

    Attributes
    ----------
    weights, coef
        Working weights (1 + functions, outputs), and reported weights (names, outputs).
    roots
        The covariance of an output's working weights is σ² · root · rootᵀ. Empty where no
        interval is valid.
    null, null_tolerance
        As in `Problem`.
    undetermined
        The positions of the reported weights that the rows do not determine.
    curves
        Kept only for the rules whose scores cannot be had again from the summary.
    """

    weights: Floats
    coef: Floats
    roots: tuple[Floats, ...]
    rss: Floats
    edf: Floats
    null: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    null_tolerance: Floats = field(default_factory=lambda: np.zeros(0))
    undetermined: tuple[int, ...] = ()
    lam: dict[str, Floats] = field(default_factory=dict)
    term_edf: dict[str, Floats] = field(default_factory=dict)
    curves: tuple[Curve, ...] = ()
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True, eq=False)
class Solution:
    """The penalised part of the answer, for one output or for several that share their λ.

    Attributes
    ----------
    u, freedom
        The step, and the degrees of freedom spent, in each penalised direction.
    root
        Of the covariance of ``u`` at unit noise; None where that has no meaning.
    edge
        -1 or 1 where λ stopped at the low or high end of its range, and else 0.
    """

    u: Floats
    lam: Floats
    freedom: Floats
    root: Floats | None
    curve: Curve | None = None
    edge: int = 0
    converged: bool = True
