"""The penalties that a user can ask for. Each minimises RSS/2 + (λ/2) · P(w)."""

import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, ClassVar

import numpy as np

from basisfit._errors import BasisfitError, Note, listing
from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.bases.design import Design
from basisfit.bases.term import PenaltyBlock, Term
from basisfit.rows.survey import Ranges
from basisfit.solvers.criteria import Criterion
from basisfit.solvers.directions import Directions, term_directions, weight_directions
from basisfit.solvers.estimate import PenalisedSolution
from basisfit.solvers.least_squares import ReducedProblem
from basisfit.solvers.notes import about_scales
from basisfit.solvers.quadratic import Quadratic
from basisfit.solvers.rules import EVIDENCE, GIVEN, RULES, Rule
from basisfit.solvers.shrinkage import Shrinkage
from basisfit.summary.summary import Summary

# Each fold holds a summary, and past this many the exact "loo" is the better way.
_MOST_FOLDS = 100


@dataclass(frozen=True, repr=False)
class Penalty:
    """The base of all penalties. A subclass overrides `blocks`, to give λP = Σⱼ λⱼ ‖rootⱼ · w‖².

    It then has every rule for λ, intervals, `Fit.path`, updates and noise models. A model file
    holds no code, so only a fit under one of the package's own penalties can be saved.

    Parameters
    ----------
    lam : float, str or mapping
        As for `Smooth`.
    shared, folds, contiguous
        As for `Ridge`.

    Examples
    --------
    >>> import numpy as np, basisfit as bf
    >>> class Flat(bf.Penalty):
    ...     def blocks(self, term):
    ...         return [bf.PenaltyBlock(np.diff(np.eye(term.size), axis=0))]
    >>> bf.fit(bf.Spline(size=5), range(8), range(8), penalty=Flat(1e9)).predict([0, 7]).round(4)
    array([3.5, 3.5])
    """

    lam: float | str | dict[str, float] = field(default="evidence", hash=False)
    _: KW_ONLY
    shared: bool = True
    folds: int = 10
    contiguous: bool = False
    keyword: ClassVar[str]
    on_weights: ClassVar[bool] = False  # one λ for all reported weights, and not one for each block

    def blocks(self, term: Term) -> list[PenaltyBlock]:
        """The blocks on a term's working weights, each with a λ of its own. They may overlap."""
        return []

    @property
    def rule(self) -> Rule:
        """What sets λ."""
        return RULES[self.lam] if isinstance(self.lam, str) else GIVEN

    @property
    def solver(self) -> Quadratic | Shrinkage:
        """What finds the minimum."""
        return Quadratic()

    @property
    def scales_by_rows(self) -> bool:
        """Whether its `directions` must be found again for other rows."""
        return False

    @property
    def keeps_bands(self) -> bool:
        """Whether a bordered summary can be solved under it without being made dense."""
        return self.lam == 0

    def directions(self, design: Design, summary: Summary, ranges: Ranges) -> Directions:
        """Which changes to the weights are charged, and how much."""
        return term_directions(design, summary, ranges, self.blocks)

    def minimise(self, problem: ReducedProblem, criterion: Criterion) -> list[PenalisedSolution]:
        """The solution at the given λ, or at the one that the rule chooses by its criterion."""
        if isinstance(self.lam, str):
            return self.solver.choose(problem, self.rule, criterion)
        return self.solver.solve(problem, self.given(problem.prior.labels))

    def given(self, labels: Sequence[str]) -> Floats:
        """The λ with these names, where no rule is to choose them."""
        lam = self.lam if isinstance(self.lam, dict) else dict.fromkeys(labels, self.lam)
        if lam.keys() != set(labels):
            raise BasisfitError(
                f"{type(self).__name__}: lam has the keys {listing(lam)}, but the smoothed terms "
                f"are {listing(labels)}; give a λ for each of those"
            )
        return np.array([lam[label] for label in labels], dtype=float)

    def notes(
        self, design: Design, summary: Summary, directions: Directions, infinite: bool
    ) -> Iterator[Note]:
        """What the user should know of this penalty here; ``infinite`` says that some λ is."""
        yield from ()

    def __post_init__(self) -> None:
        name = type(self).__name__
        for option in fields(self):
            if option.type is bool and not isinstance(getattr(self, option.name), bool):
                raise BasisfitError(f"{name}: {option.name} must be True or False")
        if not isinstance(self.folds, numbers.Integral) or not 2 <= self.folds <= _MOST_FOLDS:
            raise BasisfitError(
                f"{name}: folds must be from 2 to {_MOST_FOLDS}, not {self.folds!r}"
            )
        if isinstance(self.lam, str):
            rules = [n for n, r in RULES.items() if self.solver.is_linear or not r.needs_linear]
            if self.lam not in rules:
                raise BasisfitError(
                    f"{name}: lam must be a number or one of {listing(rules)}, not {self.lam!r}"
                )
        elif isinstance(self.lam, Mapping) and not self.on_weights:
            if not all(_is_number(value) and value > 0 for value in self.lam.values()):
                raise BasisfitError(f"{name}: each term's lam must be a number above 0")
            object.__setattr__(self, "lam", {str(k): float(v) for k, v in self.lam.items()})
        else:
            self._set_number("lam", 0, math.inf, "0 or more, or the name of a rule")

    def _set_number(self, option: str, least: float, most: float, wanted: str) -> None:
        value = getattr(self, option)
        if not (_is_number(value) and least <= value <= most):
            raise BasisfitError(f"{type(self).__name__}: {option} must be {wanted}, not {value!r}")
        object.__setattr__(self, option, float(value))

    def __repr__(self) -> str:
        shown = [f for f in fields(self) if not f.kw_only]
        shown += [f for f in fields(self) if f.kw_only and getattr(self, f.name) != f.default]
        options = ", ".join(f"{f.name}={getattr(self, f.name)!r}" for f in shown)
        return f"{type(self).__name__}({options})"


@dataclass(frozen=True, repr=False)
class WeightPenalty(Penalty):
    """A penalty on every reported weight but the intercept."""

    lam: float | str = "cv"
    _: KW_ONLY
    standardize: bool = False
    on_weights = True

    @property
    def scales_by_rows(self) -> bool:
        return self.standardize

    def directions(self, design: Design, summary: Summary, ranges: Ranges) -> Directions:
        return weight_directions(design, summary, ranges, self.standardize)

    def notes(
        self, design: Design, summary: Summary, directions: Directions, infinite: bool
    ) -> Iterator[Note]:
        if self.solver.q < 1:
            yield Note("local-minimum", "with q below 1 the minimum found may be only a local one")
        if infinite:
            yield Note(
                "lambda-at-edge",
                "λ is at the top of its range, where nothing is left of the weights: these terms "
                "do not predict the target; try other terms, or standardize=True",
            )
        if not self.standardize:
            yield from about_scales(design, summary, directions)


def _is_number(value: Any) -> bool:
    return (
        isinstance(value, numbers.Real)
        and not isinstance(value, bool)
        and -1e308 < float(value) < 1e308
    )


@storable("ridge")
@dataclass(frozen=True, repr=False)
class Ridge(WeightPenalty):
    """P = Σ wⱼ², so that w = (λI + ΦᵀΦ)⁻¹Φᵀt. The intercept is not penalised.

    Parameters
    ----------
    lam : float or {"evidence", "gcv", "loo", "cv", "cv1se"}
        λ, or the rule that chooses it: restricted marginal likelihood, generalised
        cross-validation, exact leave-one-out, K-fold, or the largest λ whose K-fold error is
        within one standard error of the least.
    standardize : bool, default False
        Penalise each weight times its column's standard deviation, so units do not matter.
    shared : bool, default True
        With several outputs, choose one λ for all, or if False one for each.
    folds : int, default 10
    contiguous : bool, default False
        Make each fold a run of consecutive rows, as a time series needs.

    Examples
    --------
    >>> import basisfit as bf
    >>> bf.fit(bf.Linear(), [-1, 1], [2, 4], penalty=bf.Ridge(2)).coef
    array([3. , 0.5])
    """

    lam: float | str = "evidence"
    keyword = "ridge"


@storable("smooth")
@dataclass(frozen=True, repr=False)
class Smooth(Penalty):
    """Roughness: on uniform knots P = Σ (wⱼ₊₁ − 2wⱼ + wⱼ₋₁)². A straight line costs nothing.

    It applies to spline terms, and as Σ wⱼ² to Gaussian, sigmoid and tanh terms. Other terms
    are left alone. A rule chooses one λ for each term, jointly.

    Parameters
    ----------
    lam : float, str or mapping
        As for `Ridge`, or a λ for each term under the keys of `Fit.lam`.
    shared, folds, contiguous
        As for `Ridge`.

    Examples
    --------
    >>> import basisfit as bf
    >>> fit = bf.fit(bf.Spline(size=6), range(8), [0, 1, 0, 1, 0, 1, 0, 1], penalty=bf.Smooth(1e9))
    >>> round(fit.edf, 4)
    2.0
    """

    keyword = "smooth"

    def blocks(self, term: Term) -> list[PenaltyBlock]:
        return term.penalty_blocks()

    @property
    def keeps_bands(self) -> bool:
        return self.rule is EVIDENCE or self.rule is GIVEN

    def notes(
        self, design: Design, summary: Summary, directions: Directions, infinite: bool
    ) -> Iterator[Note]:
        if not directions.prior.labels:
            yield Note(
                "unpenalised", "Smooth found no spline, Gaussian, sigmoid or tanh term to smooth"
            )


@storable("lasso")
@dataclass(frozen=True, repr=False)
class Lasso(WeightPenalty):
    """P = Σ |wⱼ|, which sets weights to exactly zero. There are no intervals afterwards.

    Parameters
    ----------
    lam : float or {"cv", "cv1se", "gcv"}
    standardize, shared, folds, contiguous
        As for `Ridge`.

    Examples
    --------
    >>> import basisfit as bf
    >>> corners = [[-1, -1], [-1, 1], [1, -1], [1, 1]]
    >>> bf.fit(bf.Linear(), corners, [5, 7, 13, 15], penalty=bf.Lasso(16)).coef
    array([10.,  2.,  0.])
    """

    keyword = "lasso"

    @property
    def solver(self) -> Quadratic | Shrinkage:
        return Shrinkage(1.0)


@storable("elastic-net")
@dataclass(frozen=True, repr=False)
class ElasticNet(WeightPenalty):
    """P = mix · Σ |wⱼ| + (1 − mix) · Σ wⱼ², between the lasso and ridge.

    Parameters
    ----------
    lam : float or {"cv", "cv1se", "gcv"}
    mix : float from 0 to 1, default 0.5
    standardize, shared, folds, contiguous
        As for `Ridge`.

    Examples
    --------
    >>> import basisfit as bf
    >>> bf.fit(bf.Linear(), [-1, 1], [0, 4], penalty=bf.ElasticNet(4, mix=0.5)).coef
    array([2.  , 0.75])
    """

    mix: float = 0.5
    keyword = "elasticnet"

    def __post_init__(self) -> None:
        self._set_number("mix", 0, 1, "from 0 to 1")
        super().__post_init__()

    @property
    def solver(self) -> Quadratic | Shrinkage:
        return Shrinkage(1.0, self.mix) if self.mix else Quadratic()


@dataclass(frozen=True)
class _Exponent:
    """As the last base of `Lq`, this puts q ahead of lam among its arguments."""

    q: float


@storable("lq")
@dataclass(frozen=True, repr=False)
class Lq(WeightPenalty, _Exponent):
    """P = Σ |wⱼ|^q for any q > 0. Below 1 it is not convex, and the minimum found may be local.

    Parameters
    ----------
    q : float
    lam : float or {"cv", "cv1se", "gcv"}
    standardize, shared, folds, contiguous
        As for `Ridge`.

    Examples
    --------
    >>> import basisfit as bf
    >>> bf.fit(bf.Linear(), [-1, 1], [0, 4], penalty=bf.Lq(4, 1)).coef.round(9)
    array([2., 1.])
    """

    keyword = "lq"

    def __post_init__(self) -> None:
        self._set_number("q", math.ulp(0), math.inf, "a number above 0")
        super().__post_init__()

    @property
    def solver(self) -> Quadratic | Shrinkage:
        return Quadratic() if self.q == 2 else Shrinkage(self.q)


NO_PENALTY = Penalty(0)  # it has no blocks, so every direction is free
