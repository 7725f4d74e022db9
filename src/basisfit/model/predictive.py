"""The distribution of a quantity at each of some rows."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Floats, Mask
from basisfit.formula.variable import Variable
from basisfit.io.batch import Batch
from basisfit.model.original import OriginalScale
from basisfit.model.table import Table, as_array


def probability(name: str, value: Any) -> float:
    """Check a level or a quantile."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise BasisfitError(f"{name} must lie between 0 and 1, as in 0.95, not {value!r}")
    return float(value)


@dataclass(frozen=True, eq=False)
class Region:
    """For each row, the ellipsoid eᵀS⁻¹e ≤ threshold, with e = t − mean and S ``covariance``."""

    mean: Floats
    covariance: Floats
    threshold: Floats

    def contains(self, targets: Any) -> Mask:
        """Whether each row's outputs lie inside."""
        errors = np.asarray(targets, dtype=float) - self.mean
        return (errors * np.linalg.solve(self.covariance, errors.T).T).sum(1) <= self.threshold


@dataclass(frozen=True, eq=False)
class Predictive:
    """Student's t at each row: t ~ mean + sd · T(N − edf). `Fit.predictive` returns it.

    Arrays have shape (rows,), or (rows, outputs). A row with a missing input holds NaN.

    Attributes
    ----------
    mean : ndarray
    sd : ndarray
        σ√(1 + leverage): the uncertainty of the curve, and the noise of a row of weight 1.
        Under ``noise="varying"`` σ is the row's own; under ``"student"`` it is the t's scale.
        After ``sigma=`` the noise is the geometric mean of those stated, and the t is normal.
    mean_sd : ndarray
        The uncertainty of the curve alone.
    extrapolated : ndarray of bool, shape (rows,)
        Whether an input is outside the fitted range, or the rows left the curve open there.

    Examples
    --------
    >>> import basisfit as bf
    >>> p = bf.fit(bf.Linear(), [0, 1, 2, 3], [0.1, 0.9, 2.1, 2.9]).predictive([1.5, 9])
    >>> p.mean.round(2), p.extrapolated
    (array([1.5, 8.7]), array([False,  True]))
    >>> [bound.round(2) for bound in p.interval(0.95)]
    [array([0.89, 6.78]), array([ 2.11, 10.62])]
    """

    mean: Floats
    sd: Floats
    mean_sd: Floats
    extrapolated: Mask
    _freedom: Floats = field(repr=False)
    _targets: tuple[Variable, ...] = field(default=(), repr=False)
    _original: OriginalScale | None = field(default=None, repr=False)
    _why_no_intervals: str | None = field(default=None, repr=False)
    _noise_covariance: Floats | None = field(default=None, repr=False)
    # A new observation's degrees of freedom, where they are not the curve's.
    _tails: Floats | None = field(default=None, repr=False)
    _given: tuple[Batch, ...] = field(default=(), repr=False, kw_only=True)

    @property
    def scale(self) -> str:
        """What the numbers are values of, such as ``"log(price)"``."""
        return ", ".join(target.label for target in self._targets)

    def quantile(self, q: float | Sequence[float] | Floats, *, original: bool = False) -> Floats:
        """The value that a new observation stays below with probability ``q``.

        A list of ``q`` adds a first axis, as in NumPy. ``original`` undoes a target's transform.
        """
        if not isinstance(q, str) and np.iterable(q):
            found = [self.quantile(one, original=original) for one in q]
            return np.reshape(found, (*np.shape(q), *self.mean.shape))
        q = probability("the quantile", q)
        self._require_intervals()
        if not (original and self._original):
            return self._quantile(q)
        return self._original.bound(self._quantile(q), lambda: self._quantile(1 - q), self.mean)

    def interval(self, level: float = 0.95, *, original: bool = False) -> tuple[Floats, Floats]:
        """(lower, upper) for a new observation."""
        tail = (1 - probability("level", level)) / 2
        return self.quantile(tail, original=original), self.quantile(1 - tail, original=original)

    def mean_interval(
        self, level: float = 0.95, *, original: bool = False
    ) -> tuple[Floats, Floats]:
        """(lower, upper) for the curve itself."""
        level = probability("level", level)
        self._require_intervals()
        half = self.mean_sd * self._standard_quantile((1 + level) / 2)
        lower, upper = self.mean - half, self.mean + half
        if not (original and self._original):
            return lower, upper
        bound = self._original.bound
        return bound(lower, lambda: upper, self.mean), bound(upper, lambda: lower, self.mean)

    def table(self, level: float = 0.95, *, original: bool = False) -> Table:
        """The inputs, then ``mean, sd, lower, upper, extrapolated``, as in ``basisfit predict``.

        ``original`` undoes a target's transform, and gives the ``median`` for the mean and sd.
        """
        inputs = {}
        if self._given and self._original:
            schema = self._original.schema
            for name in schema.input_columns:
                if name in schema.optional and name not in self._given[0].loose:
                    continue
                parts = [as_array(batch[name], schema.kinds[name]) for batch in self._given]
                inputs[name] = np.concatenate(parts)
        scales = [target.label for target in self._targets if target.is_computed and not original]
        remarks = [f"on the scale of {label}; table(original=True) undoes that" for label in scales]
        columns = self._beside(inputs, level, original)
        return Table(columns, [self._why_no_intervals or "", *remarks])

    def logpdf(self, t: Any) -> Floats:
        """The log density of observing ``t``; with several outputs, of each on its own."""
        self._require_intervals()
        try:
            values = np.asarray(t, dtype=float)
            shape = np.broadcast_shapes(values.shape, self.mean.shape)
        except (TypeError, ValueError):
            shape = None
        if shape is None or (len(self.mean) > 1 and shape != self.mean.shape):
            raise BasisfitError(f"t must be one number, or numbers of shape {self.mean.shape}")
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._logpdf(values)

    def sample(self, size: int = 1, seed: int | np.random.Generator | None = None) -> Floats:
        """Draws of shape (size, *mean.shape). Rows are independent; outputs are correlated."""
        self._require_intervals()
        if not isinstance(size, numbers.Integral) or size < 0:
            raise BasisfitError(f"size must be a whole number of draws, not {size!r}")
        return self._sample(int(size), np.random.default_rng(seed))

    def region(self, level: float = 0.95) -> Region:
        """Where a new row's outputs lie jointly, by Hotelling's T². Exact without a penalty."""
        from scipy.special import fdtri

        level = probability("level", level)
        self._require_intervals()
        covariance = self._noise_covariance
        if covariance is None:
            raise BasisfitError("a joint region needs several noisy outputs; use interval")
        outputs, freedom = len(covariance), float(self._freedom.min())
        if freedom < outputs or np.linalg.eigvalsh(_correlation(covariance))[0] < 1e-12:
            raise BasisfitError(
                f"the noise of these {outputs} outputs has a singular covariance, so there is no "
                "joint region; use more rows, or leave out outputs that follow from the others"
            )
        denominator = freedom - outputs + 1
        radius = outputs * freedom / denominator * fdtri(outputs, denominator, level)
        inflation = (self.sd**2 / np.diagonal(covariance)).mean(1)
        return Region(self.mean, covariance, radius * inflation)

    @property
    def _degrees(self) -> Floats:
        """At 10¹⁵ a t is normal to rounding, and unlike infinity that suits its formulas."""
        return np.minimum(self._freedom if self._tails is None else self._tails, 1e15)

    def _quantile(self, q: float) -> Floats:
        from scipy.special import stdtrit

        return self.mean + self.sd * stdtrit(self._degrees, q)

    def _logpdf(self, t: Floats) -> Floats:
        from scipy.special import betaln

        freedom, z = self._degrees, (t - self.mean) / self.sd
        constant = betaln(0.5, freedom / 2) + np.log(freedom) / 2
        return -(freedom + 1) / 2 * np.log1p(z**2 / freedom) - np.log(self.sd) - constant

    def _sample(self, size: int, generator: np.random.Generator) -> Floats:
        normal = generator.standard_normal((size, *self.mean.shape))
        if self._noise_covariance is not None:
            values, vectors = np.linalg.eigh(_correlation(self._noise_covariance))
            normal = normal @ (vectors * np.sqrt(np.maximum(values, 0))).T
        freedom = self._degrees.min() if self._tails is None else np.fmin(self._tails, 1e300)
        mixing = generator.chisquare(freedom, normal.shape[:2] + (1,) * (normal.ndim - 2))
        return self.mean + self.sd * normal / np.sqrt(mixing / freedom)

    def _standard_quantile(self, q: float) -> Floats:
        from scipy.special import stdtrit

        return stdtrit(self._freedom, q)

    def _beside(self, inputs: Mapping[str, Any], level: float, original: bool) -> dict[str, Any]:
        """The columns of `table`, after these."""
        level, is_valid = probability("level", level), self._why_no_intervals is None
        original = original and any(target.is_computed for target in self._targets)
        empty = np.full_like(self.mean, np.nan)
        lower, upper = self.interval(level, original=original) if is_valid else (empty, empty)
        results, outputs = {"mean": self.mean, "sd": self.sd}, [t.label for t in self._targets]
        if original and self._original:
            results = {"median": self._undone(self.quantile(0.5) if is_valid else self.mean)}
            outputs = self._original.columns
        named: list[tuple[str, Any]] = [
            (f"{output}_" * bool(outputs[1:]) + name, values if values.ndim == 1 else values[:, k])
            for k, output in enumerate(outputs)
            for name, values in (results | {"lower": lower, "upper": upper}).items()
        ]
        columns = dict(inputs)
        for name, values in [*named, ("extrapolated", self.extrapolated)]:
            while name in columns:
                name = f"predicted_{name}"
            columns[name] = values
        return columns

    def _shifted(self, offset: Floats) -> Self:
        """The distribution of the quantity plus a known number in each row."""
        return replace(self, mean=(self.mean.T + offset).T)

    def _undone(self, values: Floats) -> Floats:
        return self._original.undo(values) if self._original else values

    def _require_intervals(self) -> None:
        if self._why_no_intervals:
            raise BasisfitError(self._why_no_intervals)


def _correlation(covariance: Floats) -> Floats:
    spreads = np.sqrt(np.maximum(np.diagonal(covariance), 1e-300))
    return covariance / spreads / spreads[:, None]
