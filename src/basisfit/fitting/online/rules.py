"""The rules by which an online learner moves its weights."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._plain import storable
from basisfit._types import Floats

if TYPE_CHECKING:
    Step = float | Callable[[int], float]
else:
    Step = float  # all that a file may hold


@storable("lms")
@dataclass(frozen=True)
class LMS:
    """Least mean squares: w ← w + η (t − wᵀφ) φ, on the basis as you see it.

    Parameters
    ----------
    eta : float or callable, optional
        The step η, or a function that gives it for row n = 1, 2, …. A learner with a function
        cannot be saved. By default 0.5 / max ‖φ‖² over the rows so far, which cannot diverge.
    decay : float, default 0
        Divides the step for row n by 1 + decay · (n − 1).

    Examples
    --------
    >>> import basisfit as bf
    >>> learner = bf.Online(bf.Linear(), bf.LMS(0.1))
    >>> learner.update(2, 5), learner.coef
    (array([0.]), array([0.5, 1. ]))
    """

    eta: Step | None = None
    _: KW_ONLY
    decay: float = 0.0

    def __post_init__(self) -> None:
        if self.eta is not None and not callable(self.eta):
            _settle(self, "eta", lambda eta: eta > 0, "above 0, or a function of the row's number")
        _settle(self, "decay", lambda decay: decay >= 0, "0 or more")


@storable("nlms")
@dataclass(frozen=True)
class NLMS:
    """Normalised LMS: w ← w + η (t − wᵀφ) φ / (eps + ‖φ‖²), which is stable at any scale of φ.

    Parameters
    ----------
    eta : float or callable, default 0.5
        The share of each row's error to correct, between 0 and 2; or a function, as for `LMS`.
    decay : float, default 0
        Divides the step for row n by 1 + decay · (n − 1).
    eps : float, default 0
        Damps rows with φ near 0, which only a model with no intercept can have.

    Examples
    --------
    >>> import basisfit as bf
    >>> learner = bf.Online(bf.Linear(), bf.NLMS(1))
    >>> learner.update([2, 2], [5, 5])
    array([0., 5.])
    """

    eta: Step = 0.5
    _: KW_ONLY
    decay: float = 0.0
    eps: float = 0.0

    def __post_init__(self) -> None:
        if not callable(self.eta):
            _settle(self, "eta", lambda eta: 0 < eta < 2, "between 0 and 2, or it diverges")
        _settle(self, "decay", lambda decay: decay >= 0, "0 or more")
        _settle(self, "eps", lambda eps: eps >= 0, "0 or more")


@storable("rls")
@dataclass(frozen=True)
class RLS:
    """Recursive least squares: after row n, w minimises Σₖ forgetⁿ⁻ᵏ (tₖ − wᵀφₖ)².

    It starts from no information at all, so with ``forget=1`` it is `fit` with
    ``penalty=None``. Forgetting stops short of erasing what recent rows say nothing about.

    Parameters
    ----------
    forget : float, default 1
        Above 0 and at most 1. The learner remembers about 1 / (1 − forget) rows.

    Examples
    --------
    >>> import basisfit as bf
    >>> learner = bf.Online(bf.Linear(), bf.RLS(forget=0.99))
    >>> learner.update([0, 1, 2, 3], [1, 3, 5, 7]).round(9)
    array([0., 1., 5., 7.])
    """

    forget: float = 1.0

    def __post_init__(self) -> None:
        _settle(self, "forget", lambda forget: 0 < forget <= 1, "above 0 and at most 1, as in 0.99")


Rule = LMS | NLMS | RLS


def _settle(rule: Rule, name: str, allows: Callable[[float], bool], expected: str) -> None:
    value = getattr(rule, name)
    is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not (is_number and allows(value)):
        raise BasisfitError(f"{type(rule).__name__}: {name} must be {expected}, not {value!r}")
    object.__setattr__(rule, name, float(value))


def steps(rule: LMS | NLMS, learned: int, count: int) -> Floats:
    """η for each of the next rows, or one η for all; for the default LMS, η · max ‖φ‖²."""
    if callable(rule.eta):
        numbers = range(learned + 1, learned + count + 1)
        etas = np.array([_scheduled(rule.eta, number) for number in numbers])
    else:
        etas = np.array([rule.eta or 0.5])
    return etas / (1 + rule.decay * np.arange(learned, learned + count)) if rule.decay else etas


def _scheduled(schedule: Callable[[int], float], number: int) -> float:
    eta = schedule(number)
    if not (isinstance(eta, Real) and 0 <= eta < math.inf):
        raise BasisfitError(f"eta({number}) gave {eta!r}; it must give a number of 0 or more")
    return float(eta)
