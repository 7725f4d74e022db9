"""basisfit as a scikit-learn regressor and transformer. It needs the ``sklearn`` extra."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np

from basisfit._errors import BasisfitError, BasisfitWarning
from basisfit._numerics.threads import single_threaded_blas
from basisfit._types import Floats
from basisfit.api.fit import Fit
from basisfit.api.fitting import fit
from basisfit.bases.basis import Basis, families_of
from basisfit.bases.families.linear import Linear
from basisfit.bases.formula import Formula
from basisfit.bases.freezing import freeze
from basisfit.fitting.default_basis import default_basis
from basisfit.fitting.looking import first_look
from basisfit.fitting.request import Request, as_formula, open_requests
from basisfit.fitting.updating import require_mergeable
from basisfit.model.prediction import joined
from basisfit.noise import noise_family
from basisfit.rows.survey import Look
from basisfit.solvers.penalties import Penalty

try:
    from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin, TransformerMixin
    from sklearn.utils import validation
    from sklearn.utils.metaestimators import available_if
except ImportError as error:
    raise ImportError(
        "basisfit.sklearn needs scikit-learn 1.6 or later: pip install 'basisfit[sklearn]'"
    ) from error

__all__ = ["BasisFeatures", "BasisRegressor"]

# Weights whose mean is below this were surely scaled to a sum, and are not meant as repeats.
_LEAST_MEAN_COUNT = 0.1


class _OnBasis(BaseEstimator):
    """Reads a basis and rows in scikit-learn's conventions."""

    basis: Basis | str | None
    missing: Literal["drop", "error"]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._missing == "drop"
        return tags

    @property
    def _missing(self) -> Literal["drop", "error"]:
        """There is nothing to refuse where the terms keep every row."""
        try:
            families = families_of(self._formula().basis)
        except BasisfitError:  # which fitting will raise
            return self.missing
        keeps_all = bool(families) and all(family.takes_gaps for family in families)
        return "drop" if keeps_all and self.missing == "error" else self.missing

    def _formula(self) -> Formula:
        if not isinstance(self.basis, Basis | str | None):
            raise BasisfitError(
                "basis must be one such as Spline(), or the right side of a formula such as "
                f"'spline(a) + b', not {self.basis!r}"
            )
        formula = as_formula(Linear() if self.basis is None else self.basis)
        if formula.targets:
            raise BasisfitError("basis is only the right side of a formula; leave out 'y ~'")
        return formula

    def _look(self, formula: Formula, table: Any, y: Any, counts: Any) -> tuple[Request, Look]:
        source, (request,) = open_requests([formula], table, y, None, counts, self._missing)
        return request, first_look(request, source)[1]

    def _formula_for(self, table: Any, y: Any, counts: Any, *, to_be_fitted: bool) -> Formula:
        formula = self._formula()
        if self.basis is not None:
            return formula
        request, look = self._look(formula, table, y, counts)
        basis = default_basis(request.schema.inputs, look, to_be_fitted=to_be_fitted)
        return replace(formula, basis=basis)

    def _table(self, X: Any, *, reset: bool) -> Any:
        """A frame with names stays as it is, so that its dates and text keep their meaning."""
        known = hasattr(self, "feature_names_in_")
        if _has_names(X) and (reset or known):
            validation.validate_data(self, X, reset=reset, skip_check_array=True)
            if hasattr(self, "feature_names_in_"):
                return X
        # Text and dates may come in an array only for a model that knows them from a frame.
        dtype = None if known and not reset else "numeric"
        finite = "allow-nan" if self._missing == "drop" else True
        array = validation.validate_data(
            self, X, reset=reset, dtype=dtype, ensure_all_finite=finite
        )
        if reset and array.shape[1] == 1 and not _mentions_x(self._formula()):
            return {"x0": array[:, 0]}
        return array

    def _complete(self, values: Floats) -> Floats:
        if self.missing != "drop" and (absent := np.isnan(values)).any():
            raise BasisfitError(
                f"row {np.argwhere(absent)[0, 0] + 1} of X has a missing value (NaN); impute it, "
                "or use missing='drop' to get NaN for that row"
            )
        return values

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise


class BasisRegressor(MultiOutputMixin, RegressorMixin, _OnBasis):
    """The model t = wᵀφ(x) + ε, fitted by minimising RSS/2 + (λ/2) · penalty(w).

    Parameters
    ----------
    basis : basis or str, optional
        A basis, or the right side of a formula. A frame's columns go by their names, and an
        array's by x0, x1, ... By default the sum of a spline in each column of five or more
        values and the other columns as they are; linear under five rows a spline, or past 100.
    penalty, intercept, noise
        As for `basisfit.fit`.
    missing : {"error", "drop"}
        With ``"drop"``, an incomplete row is left out of the fit and predicted as NaN.
        ``"auto()"`` needs neither: it keeps such rows, and predicts them.

    Attributes
    ----------
    fit_ : Fit
        The fitted model, with its weights, report, intervals and plots.
    n_features_in_, feature_names_in_
        As throughout scikit-learn.

    Examples
    --------
    >>> from basisfit.sklearn import BasisRegressor
    >>> model = BasisRegressor("poly(x0, 2)").fit([[0], [1], [2], [3]], [1, 2, 5, 10])
    >>> model.predict([[4]]).round(9)
    array([17.])
    """

    def __init__(
        self,
        basis: Basis | str | None = None,
        *,
        penalty: Penalty | Literal["auto"] | None = "auto",
        intercept: bool = True,
        noise: str | Basis = "constant",
        missing: Literal["drop", "error"] = "error",
    ) -> None:
        self.basis = basis
        self.penalty = penalty
        self.intercept = intercept
        self.noise = noise
        self.missing = missing

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Freeze the basis on these rows and fit them. ``sample_weight`` counts repeats."""
        with self._all_or_nothing():
            table, y, counts = self._rows(X, y, sample_weight, reset=True)
            formula = self._formula_for(table, y, counts, to_be_fitted=True)
            self.fit_: Fit = fit(
                formula.basis,
                table,
                y,
                penalty=self.penalty,
                noise=self.noise,
                intercept=formula.intercept and self.intercept,
                counts=counts,
                missing=self._missing,
            )
        return self

    @available_if(lambda self: not noise_family(self.noise).rereads_rows)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result equals one fit of all the rows so far, with λ chosen afresh.

        The first call freezes the basis, so give ``size=`` and ``domain=`` unless its rows are
        typical of the rest.
        """
        with self._all_or_nothing():
            if hasattr(self, "fit_"):
                table, y, counts = self._rows(X, y, sample_weight, reset=False)
                self.fit_ = self.fit_.update(table, y, counts=counts)
            else:
                require_mergeable(self.fit(X, y, sample_weight).fit_._state)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """The mean wᵀφ(x); with ``return_std``, also the deviation of a new observation.

        With ``noise="student"`` that is the scale of the t, whose variance may be infinite.
        """
        validation.check_is_fitted(self)
        table = self._table(X, reset=False)
        if not return_std:
            return self._complete(self.fit_.predict(table))
        if reason := self.fit_._state.why_no_intervals:
            raise BasisfitError(f"return_std cannot be used: {reason}")
        predictive = self.fit_.predictive(table)
        return self._complete(np.array(predictive.mean)), np.array(predictive.sd)

    def _rows(self, X: Any, y: Any, weights: Any, *, reset: bool) -> tuple[Any, Any, Any]:
        if y is None:
            raise BasisfitError("BasisRegressor requires y to be passed, but the target y is None")
        table = self._table(X, reset=reset)
        finite = "allow-nan" if self.missing == "drop" else True
        y = validation.check_array(
            y, dtype=np.float64, ensure_2d=False, ensure_all_finite=finite, input_name="y"
        )
        return table, y, _counts(weights, y)

    def __getstate__(self) -> dict[str, Any]:
        # Like a model file, a pickle holds none of the training rows.
        state = dict(super().__getstate__())
        if "fit_" in state:
            state["fit_"] = replace(self.fit_, _sample=None)
        return state


class BasisFeatures(TransformerMixin, _OnBasis):
    """The design matrix Φ, with Φᵢⱼ = φⱼ(xᵢ), for a model that has an intercept of its own.

    Parameters
    ----------
    basis : basis or str, optional
        As for `BasisRegressor`. The target is not looked at, so a size that is left open follows
        from the number of rows alone.
    missing : {"error", "drop"}
        With ``"drop"``, an incomplete row is ignored in fitting and transformed to NaN.

    Examples
    --------
    >>> from basisfit.sklearn import BasisFeatures
    >>> features = BasisFeatures("poly(x0, 2)").fit([[1], [2], [3]])
    >>> features.transform([[4]]), features.get_feature_names_out(["a"]).tolist()
    (array([[ 4., 16.]]), ['a', 'a^2'])
    """

    def __init__(
        self, basis: Basis | str | None = None, *, missing: Literal["drop", "error"] = "error"
    ) -> None:
        self.basis = basis
        self.missing = missing

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take ranges, knots, centres and levels from these rows."""
        with self._all_or_nothing(), single_threaded_blas():
            table = self._table(X, reset=True)
            blank = np.zeros(len(table["x0"] if isinstance(table, dict) else table))
            counts = _counts(sample_weight, blank)
            formula = self._formula_for(table, blank, counts, to_be_fitted=False)
            request, look = self._look(formula, table, blank, counts)
            self._schema = request.schema
            self._design = freeze(request.plan, look, request.intercept)
            for note in look.notes:
                warnings.warn(str(note), BasisfitWarning, stacklevel=2)
        return self

    def transform(self, X: Any) -> Floats:
        """Φ at these rows, without the constant."""
        validation.check_is_fitted(self)
        design, rows = self._design, self._schema.open_inputs(self._table(X, reset=False))
        parts = [chunk.spread(design.evaluate_user(chunk.rows.batch)) for chunk in rows.chunks()]
        return self._complete(joined(parts, len(design.names))[:, int(design.intercept) :])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """A name for each column of `transform`, in terms of ``input_features`` if given."""
        validation.check_is_fitted(self)
        given = validation._check_feature_names_in(self, input_features)
        names = list(self._design.names[int(self._design.intercept) :])
        if not hasattr(self, "feature_names_in_"):
            spelled = dict(zip(self._schema.offered, map(str, given), strict=True))
            names = [re.sub(r"\bx\d*\b", lambda m: spelled.get(m[0], m[0]), n) for n in names]
        return np.array(names, dtype=object)


def _has_names(X: Any) -> bool:
    return hasattr(X, "columns") and not any(isinstance(name, int) for name in X.columns)


def _mentions_x(formula: Formula) -> bool:
    """A lone column is x elsewhere in basisfit and x0 in scikit-learn; either name will do."""
    families = families_of(formula.basis)
    return any("x" in variable.columns for family in families for variable in family.variables)


def _counts(sample_weight: Any, rows: np.ndarray) -> Floats | None:
    if sample_weight is None:
        return None
    counts = validation._check_sample_weight(sample_weight, rows, dtype=np.float64)
    if 0 < counts.sum() < _LEAST_MEAN_COUNT * np.count_nonzero(counts):
        warnings.warn(
            f"sample_weight counts repeats, so these {len(counts):,} rows stand for only "
            f"{counts.sum():.3g} observations in λ and in return_std; divide it by its mean",
            BasisfitWarning,
            stacklevel=4,
        )
    return counts
