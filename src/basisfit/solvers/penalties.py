"""The penalties that a user can ask for. Each minimises RSS/2 + (λ/2) · P(w)."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, ClassVar

from basisfit._errors import BasisfitError, listing
from basisfit._plain import storable

RULES = ("evidence", "gcv", "loo", "cv", "cv1se")
FOLD_RULES = ("cv", "cv1se")
_MOST_FOLDS = 100


@dataclass(frozen=True, kw_only=True, repr=False)
class Penalty:
    """What every penalty has: a λ or a rule for choosing it, and the options of those rules."""

    shared: bool = True
    folds: int = 10
    contiguous: bool = False
    keyword: ClassVar[str]

    @property
    def setting(self) -> Any:
        """``lam``, which each penalty declares in its own place among its arguments."""
        return vars(self)["lam"]

    @property
    def rule(self) -> str | None:
        """The name of the rule that chooses λ, or None if λ is given."""
        return self.setting if isinstance(self.setting, str) else None

    @property
    def exponent_and_mix(self) -> tuple[float, float]:
        """(q, mix) in P = mix · Σ|w|^q + (1 − mix) · Σw²."""
        return 2.0, 1.0

    def __post_init__(self) -> None:
        name = type(self).__name__
        for option in ("shared", "contiguous", "standardize"):
            if not isinstance(getattr(self, option, True), bool):
                raise BasisfitError(f"{name}: {option} must be True or False")
        if not isinstance(self.folds, numbers.Integral) or not 2 <= self.folds <= _MOST_FOLDS:
            raise BasisfitError(
                f"{name}: folds must be from 2 to {_MOST_FOLDS}, not {self.folds!r}"
            )
        rules = RULES if self.exponent_and_mix[0] == 2 else ("gcv", *FOLD_RULES)
        if self.rule is not None and self.rule not in rules:
            raise BasisfitError(
                f"{name}: lam must be a number or one of {listing(rules)}, not {self.setting!r}"
            )
        if self.rule is None and not (isinstance(self, Smooth) and isinstance(self.lam, dict)):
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


def _is_number(value: Any) -> bool:
    return (
        isinstance(value, numbers.Real)
        and not isinstance(value, bool)
        and -1e308 < float(value) < 1e308
    )


@storable("ridge")
@dataclass(frozen=True, repr=False)
class Ridge(Penalty):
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
    _: KW_ONLY
    standardize: bool = False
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

    lam: float | str | dict[str, float] = field(default="evidence", hash=False)
    keyword = "smooth"

    def __post_init__(self) -> None:
        if isinstance(self.lam, Mapping):
            if not all(_is_number(value) and value > 0 for value in self.lam.values()):
                raise BasisfitError("Smooth: each term's lam must be a number above 0")
            object.__setattr__(self, "lam", {str(k): float(v) for k, v in self.lam.items()})
        super().__post_init__()


@storable("lasso")
@dataclass(frozen=True, repr=False)
class Lasso(Penalty):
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

    lam: float | str = "cv"
    _: KW_ONLY
    standardize: bool = False
    keyword = "lasso"

    @property
    def exponent_and_mix(self) -> tuple[float, float]:
        return 1.0, 1.0


@storable("elastic-net")
@dataclass(frozen=True, repr=False)
class ElasticNet(Penalty):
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

    lam: float | str = "cv"
    mix: float = 0.5
    _: KW_ONLY
    standardize: bool = False
    keyword = "elasticnet"

    def __post_init__(self) -> None:
        self._set_number("mix", 0, 1, "from 0 to 1")
        super().__post_init__()

    @property
    def exponent_and_mix(self) -> tuple[float, float]:
        return (1.0, self.mix) if self.mix else (2.0, 1.0)


@storable("lq")
@dataclass(frozen=True, repr=False)
class Lq(Penalty):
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

    q: float
    lam: float | str = "cv"
    _: KW_ONLY
    standardize: bool = False
    keyword = "lq"

    def __post_init__(self) -> None:
        self._set_number("q", math.ulp(0), math.inf, "a number above 0")
        super().__post_init__()

    @property
    def exponent_and_mix(self) -> tuple[float, float]:
        return self.q, 1.0
