"""The fitted model as its user sees it. Each method hands over to the module that does the work."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from basisfit._errors import BasisfitError, BasisfitWarning, Note
from basisfit._numerics.threads import single_threaded_blas
from basisfit._types import Floats
from basisfit.analysis.geometry import Geometry, geometry
from basisfit.fitting import updating
from basisfit.model import file, prediction, statistics
from basisfit.model.predictive import Predictive, on_original_scale
from basisfit.model.soundness import verify
from basisfit.model.state import State
from basisfit.rows.partitioned import is_dask
from basisfit.rows.sample import Sample
from basisfit.rows.survey import survey
from basisfit.solvers.path import Path, trace
from basisfit.solvers.solve import Setup

if TYPE_CHECKING:
    from basisfit.analysis.inversion import Solution

# These notes inform; every other threatens the result, and is issued as a warning too.
_HARMLESS = frozenset({"missing", "reading", "local-minimum", "unlike-scales"})


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The model t = wᵀφ(x) + ε fitted to some rows. `fit`, `merge` and `load` return one.

    It is immutable. With several outputs, values that belong to an output gain a last axis.
    The formulas below are for constant noise; the manual's page on noise gives the others.

    Examples
    --------
    >>> import basisfit as bf
    >>> fit = bf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [0.1, 0.9, 2.1, 2.9]})
    >>> fit.names, fit.coef.round(3), fit.stderr.round(3)
    (('Intercept', 'x'), array([0.06, 0.96]), array([0.106, 0.057]))
    """

    _state: State
    _sample: Sample | None = field(default=None)

    @property
    def formula(self) -> str:
        """The model, written as a formula."""
        return self._state.schema.formula

    @property
    def outputs(self) -> tuple[str, ...]:
        """What is predicted, and so the scale of every result, such as ``("log(price)",)``."""
        return tuple(target.label for target in self._state.schema.targets)

    @property
    def names(self) -> tuple[str, ...]:
        """A name for each weight, the intercept first."""
        return self._state.design.names

    @property
    def coef(self) -> Floats:
        """The weights in the user's units, shape (M,) or (M, outputs)."""
        return self._per_output(self._state.estimate.coef)

    @cached_property
    def stderr(self) -> Floats:
        """Their standard errors; NaN for a weight that the rows do not determine."""
        return self._per_output(statistics.standard_errors(self._state))

    @cached_property
    def covariance(self) -> Floats:
        """σ²(ΦᵀΦ + penalty)⁻¹, shape (M, M) or (M, M, outputs)."""
        return self._per_output(np.moveaxis(statistics.covariances(self._state), 0, -1))

    @property
    def n(self) -> int | float:
        """The number of rows used, repeats included."""
        count = self._state.summary.count
        return int(count) if count.is_integer() else count

    @cached_property
    def rank(self) -> int:
        """The rank of Φ."""
        return statistics.rank(self._state)

    @property
    def edf(self) -> Any:
        """Effective degrees of freedom, the intercept included; by output if they differ."""
        return _shared_or_each(self._state.estimate.edf)

    @property
    def term_edf(self) -> dict[str, Any]:
        """The effective degrees of freedom of each penalised term."""
        return {term: _shared_or_each(edf) for term, edf in self._state.estimate.term_edf.items()}

    @property
    def lam(self) -> dict[str, Any]:
        """The λ of each penalised term; by output if each has its own."""
        return {term: _shared_or_each(lam) for term, lam in self._state.estimate.lam.items()}

    @property
    def rss(self) -> Any:
        """The weighted residual sum of squares."""
        return self._per_output(self._state.estimate.rss)

    @property
    def beta(self) -> Any:
        """The maximum-likelihood precision of the noise, N/RSS."""
        return self._per_output(statistics.precision(self.n, self._state.estimate.rss))

    @property
    def shared_beta(self) -> float:
        """One precision for all K outputs, NK/ΣRSS."""
        return float(statistics.precision(self.n, self._state.estimate.rss.mean(keepdims=True))[0])

    @property
    def sigma(self) -> Any:
        """The standard deviation of the noise, √(RSS/(N − edf))."""
        return self._per_output(self._state.sigma)

    @property
    def noise(self) -> dict[str, Any]:
        """The model of the noise: its ``"kind"``, and what was estimated of it."""
        return statistics.noise_description(self._state)

    @property
    def noise_covariance(self) -> Floats:
        """The maximum-likelihood covariance of the outputs' noise, shape (outputs, outputs)."""
        return self._state.residual_products / self.n

    @cached_property
    def log_likelihood(self) -> float:
        """ln p(t | w, β); with several outputs, jointly under `noise_covariance`."""
        return statistics.log_likelihood(self._state)

    @property
    def aic(self) -> float:
        """−2 ln p + 2 · edf."""
        return -2 * self.log_likelihood + 2 * statistics.parameter_count(self._state)

    @property
    def bic(self) -> float:
        """−2 ln p + ln N · edf."""
        cost = float(np.log(self.n)) * statistics.parameter_count(self._state)
        return -2 * self.log_likelihood + cost

    @property
    def r2(self) -> Any:
        """1 − RSS/TSS. TSS is about zero if the model cannot fit a constant."""
        return self._per_output(statistics.r_squared(self._state))

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        """What the user should know, each with a ``code`` and a ``message``."""
        state = self._state
        return (*state.notes, *state.digest.notes(), *state.estimate.notes)

    def predict(self, new: object, *, original: bool = False) -> Floats:
        """The mean wᵀφ(x) at new rows; NaN where an input is missing.

        With ``original``, a transform of the target is undone. That gives the median on the
        original scale, which for ``log(y)`` is less than the mean.
        """
        if is_dask(new):
            from basisfit.api.lazy import predict_lazily

            return predict_lazily(self._state, new, original)
        mean = prediction.mean(self._state, self._state.schema.open_inputs(new).chunks())
        return on_original_scale(mean, self._state.schema.targets) if original else mean

    def predictive(self, new: object) -> Predictive:
        """The distribution p(t | x) at new rows."""
        return prediction.predictive(self._state, self._state.schema.open_inputs(new).chunks())

    def design(self, data: object) -> Floats:
        """Φ in the user's basis. ``design(data) @ coef`` is `predict`, which is the stable way."""
        return prediction.design_matrix(self._state, self._state.schema.open_inputs(data).chunks())

    def geometry(self, data: object, y: object = None, *, weights: object = None) -> Geometry:
        """The orthogonal projection of these rows' targets on the span of the basis."""
        self._state.schema.require_weights(weights)
        return geometry(self._state, self._state.schema.open_rows(data, y, weights))

    def check(
        self,
        data: object = None,
        y: object = None,
        *,
        weights: object = None,
        counts: object = None,
    ) -> tuple[Note, ...]:
        """What the residuals say against the model, each with its remedy; empty if all is well.

        It looks at a bounded sample: of the fitted rows, or of ``data`` for a loaded fit.
        """
        from basisfit.analysis.checks import check

        if data is not None:
            self._state.schema.require_weights(weights)
        with single_threaded_blas():
            return check(self._state, self._rows_to_look_at(data, y, weights, counts))

    def derivative(
        self, new: object, column: str | None = None, *, term: str | None = None
    ) -> Predictive:
        """The distribution of ∂(wᵀφ)/∂column at new rows, for the whole model or one term."""
        from basisfit.analysis.calculus import derivative

        return derivative(self._state, new, column, term)

    def integral(
        self,
        lower: object,
        upper: object,
        column: str | None = None,
        *,
        at: object = None,
        term: str | None = None,
    ) -> Predictive:
        """The distribution of ∫ wᵀφ along a column; ``at`` holds any other inputs' values."""
        from basisfit.analysis.calculus import integral

        return integral(self._state, lower, upper, column, at, term)

    def contributions(self, new: object) -> dict[str, Predictive]:
        """Each term's part of the prediction, and the intercept's. Their means add up to it."""
        from basisfit.analysis.calculus import contributions

        return contributions(self._state, new)

    def invert(
        self,
        value: float,
        column: str | None = None,
        *,
        at: object = None,
        level: float = 0.95,
        repeats: float = 1,
        original: bool = False,
    ) -> tuple[Solution, ...]:
        """Every x in the fitted range where the curve has this value, ascending, with intervals.

        ``value`` is the mean of ``repeats`` readings, on the model's scale unless ``original``.
        """
        from basisfit.analysis.inversion import invert

        return invert(self._state, value, column, at, level, repeats, original)

    def export(self, language: str) -> str:
        """Source text that predicts without basisfit: "c", "python", "javascript" or "excel"."""
        from basisfit.export import export

        return export(self._state, language)

    def plot(
        self,
        data: object = None,
        y: object = None,
        *,
        kind: str = "fit",
        ax: Any = None,
        weights: object = None,
    ) -> Any:
        """Draw with matplotlib, on ``ax`` if it is given, and return the axes.

        ``kind`` is "fit", "terms", "basis", "residuals", "path" or "projection".
        """
        from basisfit.report.plots import plot

        return plot(self, data, y, kind, ax, weights)

    def path(self, output: int | None = None) -> Path:
        """The weights, edf and score as λ varies; for one output if it is given by position."""
        state = self._state
        if output is not None and output not in range(len(self.outputs)):
            raise BasisfitError(f"output must be from 0 to {len(self.outputs) - 1}, not {output!r}")
        with single_threaded_blas():
            setup = Setup(state.design, state.summary, state.digest.ranges, state.penalty)
            return trace(setup, state.estimate, output)

    def update(
        self, data: object, y: object = None, *, weights: object = None, counts: object = None
    ) -> Fit:
        """A new fit of the earlier rows and these, on the same basis, with λ chosen afresh."""
        updating.require_mergeable(self._state)
        self._state.schema.require_weights(weights)
        with single_threaded_blas():
            rows = self._state.schema.open_rows(data, y, weights, counts)
            return announced(Fit(updating.update(self._state, rows)))

    def save(self, path: file.FilePath) -> None:
        """Write the model as JSON, atomically. `load` reads it."""
        file.write(path, self._state)

    def __repr__(self) -> str:
        from basisfit.report.text import report

        return report(self)

    def _repr_html_(self) -> str:
        from basisfit.report.html import fragment

        return fragment(self)

    def _rows_to_look_at(
        self, data: object, y: object, weights: object = None, counts: object = None
    ) -> Sample:
        if data is not None:
            rows = self._state.schema.open_rows(data, y, weights, counts)
            return survey(rows).sample
        if self._sample is None:
            raise BasisfitError("a loaded, merged or updated fit keeps no rows; pass it the data")
        return self._sample

    def _per_output(self, values: Floats) -> Any:
        shaped = prediction.shaped(self._state, values).view()
        shaped.flags.writeable = False
        return shaped if shaped.ndim else float(shaped)


def _shared_or_each(values: Floats) -> Any:
    return float(values[0]) if len(values) == 1 else values.copy()


def announced(fit: Fit, stacklevel: int = 3) -> Fit:
    """Warn, at the user's call, of each note that threatens the result."""
    for note in fit.notes:
        if note.code not in _HARMLESS:
            warnings.warn(str(note), BasisfitWarning, stacklevel=stacklevel)
    return fit


def merge(*fits: Fit) -> Fit:
    """One fit of all the rows behind several fits on the same basis, with λ chosen afresh.

    The summaries' triangular factors are stacked and factored again, so no row is needed.

    Examples
    --------
    >>> import basisfit as bf
    >>> early = bf.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]})
    >>> late = bf.fit("y ~ x", {"x": [3, 4, 5], "y": [7, 9, 11]})
    >>> bf.merge(early, late).n
    6
    """
    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise BasisfitError("merge takes fits, each as an argument of its own: merge(a, b)")
    with single_threaded_blas():
        return announced(Fit(updating.merge([fit._state for fit in fits])))


def load_fit(path: file.FilePath) -> Fit:
    """Read a file that `Fit.save` wrote."""
    return Fit(file.read(path, State, verify))
