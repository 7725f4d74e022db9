"""What a solver returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from basisfit._errors import Note
from basisfit._plain import Record, storable, upgrades
from basisfit._types import Floats
from basisfit.solvers.covariance import Covariance

storable("note")(Note)


@storable("curve")
@dataclass(frozen=True, eq=False)
class ScoreCurve:
    """The score of the rule that chose λ, at descending multiples of that λ."""

    multiples: Floats
    scores: Floats
    errors: Floats | None = None


@storable("estimate")
@dataclass(frozen=True, eq=False)
class Estimate:
    """Weights and their uncertainty.

    ``covariances``, ``curves``, ``edf`` and the values of ``lam`` and ``term_edf`` have one entry
    where all outputs share it, and otherwise one for each output.

    Attributes
    ----------
    weights, coef
        Working weights (1 + functions, outputs), and reported weights (names, outputs).
    covariances
        Of the working weights, over σ². Empty where no interval is valid.
    widenings
        What each of those was `transformed` by, to allow for the uncertainty of λ.
    null, null_tolerance, undetermined
        As in `ReducedProblem`, the last as positions.
    infinite_lam
        The keys of ``lam`` that the rule took to the top of their range: a variance of zero.
    binding
        For each constraint's label, whether it holds the estimate back.
    curves
        Kept only for the rules whose scores cannot be had again from the summary.
    """

    weights: Floats
    coef: Floats
    covariances: tuple[Covariance, ...]
    rss: Floats
    edf: Floats
    null: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    null_tolerance: Floats = field(default_factory=lambda: np.zeros(0))
    undetermined: tuple[int, ...] = ()
    lam: dict[str, Floats] = field(default_factory=dict)
    infinite_lam: tuple[str, ...] = ()
    term_edf: dict[str, Floats] = field(default_factory=dict)
    curves: tuple[ScoreCurve, ...] = ()
    notes: tuple[Note, ...] = ()
    binding: dict[str, bool] = field(default_factory=dict)
    widenings: tuple[Floats, ...] = ()

    def covariance(self, output: int) -> Covariance:
        """That of one output's working weights, over σ²."""
        return self.covariances[output % len(self.covariances)]

    def widened(self, widenings: Sequence[Floats]) -> Estimate:
        """With covariances that allow for the uncertainty of λ."""
        if not any(map(len, widenings)):
            return self
        pairs = zip(self.covariances, widenings, strict=True)
        covariances = tuple(one.transformed(matrix) for one, matrix in pairs)
        return replace(self, covariances=covariances, widenings=tuple(widenings))

    @cached_property
    def given_lam(self) -> Estimate:
        """With λ taken as known, as leverages, tests and constraints need: covariances are H⁻¹."""
        if not self.widenings:
            return self
        inverses = [np.linalg.inv(matrix).astype(float) for matrix in self.widenings]
        return replace(self.widened(inverses), widenings=())


def of_output(values: Floats, output: int) -> float:
    """One output's entry, of values that have only one where all outputs share it."""
    return float(values[output % len(values)])


@upgrades("estimate")
def _from_version_1(record: Record) -> Record:
    roots = record.pop("roots")
    return record | {"covariances": [{"type": "dense-covariance", "root": root} for root in roots]}


@dataclass(frozen=True, eq=False)
class PenalisedSolution:
    """The minimum of a `ReducedProblem`, for one output or for several that share their λ.

    Attributes
    ----------
    u, freedom
        The step, and the degrees of freedom spent, in each penalised direction.
    root, penalty, complexity
        Under a quadratic penalty: a root of u's covariance over σ², uᵀSu, and ln|H| − ln|S|.
    whitened
        Under a quadratic penalty: u and that root, in coordinates where the penalty is ‖v‖².
    edges
        For each λ that was chosen: −1 or 1 at the low or high end of its range, and else 0.
    """

    u: Floats
    lam: Floats
    freedom: Floats
    root: Floats | None = None
    penalty: Floats | float = 0.0
    complexity: float = 0.0
    whitened: tuple[Floats, Floats] | None = None
    curve: ScoreCurve | None = None
    edges: tuple[int, ...] = ()
    converged: bool = True
