"""The fitted model as its user sees it. Each method hands over to the module that does the work."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

from basisfit._errors import BasisfitError, BasisfitWarning, Note
from basisfit._numerics.threads import single_threaded_blas
from basisfit._types import Floats
from basisfit.analysis import calculus, checks, inversion
from basisfit.analysis.geometry import Geometry, geometry
from basisfit.analysis.inversion import Solution
from basisfit.analysis.largest_residual import with_largest_residuals
from basisfit.analysis.path import lam_path
from basisfit.api.laboratory import FitLaboratory
from basisfit.api.lazy import predict_lazily
from basisfit.api.questions import FitQuestions
from basisfit.export import ExportOptions, export
from basisfit.fitting import updating
from basisfit.model import file, prediction
from basisfit.model.ahead import Cautions, times_ahead
from basisfit.model.predictive import Predictive
from basisfit.model.table import as_array
from basisfit.report import html, plots, text
from basisfit.report.plots.forecast import forecast_drawing
from basisfit.rows.cluster.partitioned import is_dask
from basisfit.rows.sample import Sample
from basisfit.rows.survey import survey
from basisfit.solvers.path import Path

# These notes inform; every other threatens the result, and is issued as a warning too.
_HARMLESS = frozenset(
    {
        "missing",
        "reading",
        "set-aside",
        "two-values",
        "local-minimum",
        "unlike-scales",
        "zero-variance",
        "where",
        "no-season",
        "sum-of-curves",
        "batches",
    }
)


@dataclass(frozen=True, eq=False, repr=False)
class Fit(FitLaboratory, FitQuestions):
    """The model t = wᵀφ(x) + ε fitted to some rows. `fit`, `merge` and `load` return one.

    It is immutable. With several outputs, values that belong to an output gain a last axis.
    Its formulas are for constant noise; the manual's page on noise gives the others.

    Examples
    --------
    >>> import basisfit as bf
    >>> fit = bf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [0.1, 0.9, 2.1, 2.9]})
    >>> fit.names, fit.coef.round(3), fit.stderr.round(3)
    (('Intercept', 'x'), array([0.06, 0.96]), array([0.106, 0.057]))
    """

    def predict(self, new: object, *, original: bool = False) -> Floats:
        """The mean wᵀφ(x) at new rows; NaN where an input is missing.

        Parameters
        ----------
        new
            The inputs, in any form that `fit` takes. A Dask collection gives another.
        original : bool
            Undo a transform of the target. That gives the median on the original scale, which
            for ``log(y)`` is less than the mean.

        Examples
        --------
        >>> import basisfit as bf
        >>> fit = bf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [0.1, 0.9, 2.1, 2.9]})
        >>> fit.predict({"x": [4, 5]})
        array([3.9 , 4.86])
        """
        if is_dask(new):
            return predict_lazily(self._state, new, original)
        cautions, chunks = Cautions(self._state), self._state.schema.open_inputs(new).chunks()
        mean = prediction.mean(self._state, map(cautions.see, chunks), original)
        announced(cautions)
        return mean

    def predictive(self, new: object) -> Predictive:
        """The distribution p(t | x) at new rows, with variance σ² + φᵀ · covariance · φ.

        Parameters
        ----------
        new
            The inputs, as for `predict`.

        Examples
        --------
        >>> import basisfit as bf
        >>> fit = bf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [0.1, 0.9, 2.1, 2.9]})
        >>> fit.predictive([1.5]).interval(0.95)
        (array([0.891...]), array([2.108...]))
        """
        cautions = Cautions(self._state)
        found = prediction.predictive_at(self._state, new, cautions.see)
        announced(cautions)
        return found

    def forecast(self, ahead: str | float, *, every: str | float | None = None) -> Predictive:
        """`predictive` at the times after the last row. Its ``table()`` lists them.

        Parameters
        ----------
        ahead : str or float
            How far: a duration such as ``"365d"``, or a number in the time's units.
        every : str or float, optional
            The step. By default that of the rows, by the calendar for months and years.

        Examples
        --------
        >>> import basisfit as bf
        >>> fit = bf.fit("y ~ year", {"year": [2020, 2021, 2022, 2023], "y": [0.1, 0.9, 2.1, 2.9]})
        >>> table = fit.forecast(2).table()
        >>> table["year"], table["mean"]
        (array([2024., 2025.]), array([3.9 , 4.86]))
        """
        state, (column, times) = self._state, times_ahead(self._state, ahead, every)
        cautions, rows = Cautions(state, column), as_array(times, state.schema.kinds[column])
        found = prediction.predictive_at(state, {column: rows}, cautions.see)
        announced(cautions)
        return found

    def design(self, data: object) -> Floats:
        """Φ in the user's basis. ``design(data) @ coef`` is `predict`, which is the stable way.

        Parameters
        ----------
        data
            The inputs, as for `predict`.

        Examples
        --------
        >>> import basisfit as bf
        >>> fit = bf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [0.1, 0.9, 2.1, 2.9]})
        >>> fit.design([7])
        array([[1., 7.]])
        """
        return prediction.design_matrix(self._state, self._state.schema.open_inputs(data).chunks())

    def geometry(self, data: object, y: object = None, *, weights: object = None) -> Geometry:
        """The orthogonal projection Φ Φ⁺ t of some rows' targets on the span of the basis.

        Parameters
        ----------
        data, y, weights
            The rows, as for `fit`.

        Examples
        --------
        >>> import basisfit as bf
        >>> fit = bf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [0.1, 0.9, 2.1, 2.9]})
        >>> fit.geometry({"x": [0, 1, 2, 3], "y": [0, 1, 4, 9]}).leverage
        array([0.7, 0.3, 0.3, 0.7])
        """
        self._state.schema.require_weights(weights)
        return geometry(self._state, self._state.schema.open_rows(data, y, weights))

    def check(
        self,
        data: object = None,
        y: object = None,
        *,
        weights: object = None,
        counts: object = None,
        sigma: object = None,
    ) -> tuple[checks.Finding, ...]:
        """What the residuals say against the model, each with its remedy; empty if all is well.

        A remedy is tried on the sample before it is given, so a finding costs a fit or a few.

        Parameters
        ----------
        data, y, weights, counts, sigma : optional
            The rows, as for `fit`, of which a bounded sample is looked at. By default they are
            the fitted rows, which a loaded, merged or updated fit does not keep.

        Examples
        --------
        >>> import basisfit as bf, numpy as np
        >>> x = np.linspace(0, 1, 200)
        >>> y = 9 * x**2 + np.random.default_rng(0).normal(0, 0.1, 200)
        >>> [len(bf.fit(basis, x, y).check()) for basis in (bf.Linear(), bf.Polynomial(degree=2))]
        [1, 0]
        """
        sample, origin = self._sample, self._origin
        with single_threaded_blas():
            if data is not None:
                self._state.schema.require_weights(weights, sigma)
                rows = self._state.schema.open_rows(data, y, weights, counts, sigma)
                sample, origin = survey(rows).sample, replace(origin, source=rows.source)
            if sample is None:
                raise BasisfitError(
                    "a loaded, merged or updated fit keeps no rows; pass it the data"
                )
            return checks.check(self._state, sample, origin)

    def derivative(
        self, new: object, column: str | None = None, *, term: str | None = None
    ) -> Predictive:
        """The distribution of ∂(wᵀφ)/∂column at new rows.

        Parameters
        ----------
        new
            The inputs, as for `predict`.
        column : str, optional
            The input that varies, where there are several.
        term : str, optional
            A key of `contributions`, for that term's slope alone.

        Examples
        --------
        >>> import basisfit as bf
        >>> fit = bf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [0.1, 0.9, 2.1, 2.9]})
        >>> fit.derivative([2]).mean
        array([0.96])
        """
        return calculus.derivative(self._state, new, column, term)

    def integral(
        self,
        lower: object,
        upper: object,
        column: str | None = None,
        *,
        at: object = None,
        term: str | None = None,
    ) -> Predictive:
        """The distribution of ∫ wᵀφ along a column.

        Parameters
        ----------
        lower, upper : float, date or array_like
            The limits. Each pair gives a row.
        column, term : str, optional
            As for `derivative`.
        at : mapping or table, optional
            The values of any other inputs.

        Examples
        --------
        >>> import basisfit as bf
        >>> fit = bf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [0.1, 0.9, 2.1, 2.9]})
        >>> fit.integral(0, 3).mean
        array([4.5])
        """
        return calculus.integral(self._state, lower, upper, column, at, term)

    def contributions(self, new: object) -> dict[str, Predictive]:
        """Each term's part of the prediction, and the intercept's. Their means add up to it.

        Parameters
        ----------
        new
            The inputs, as for `predict`.

        Examples
        --------
        >>> import basisfit as bf
        >>> fit = bf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [0.1, 0.9, 2.1, 2.9]})
        >>> {term: part.mean for term, part in fit.contributions([3]).items()}
        {'Intercept': array([1.5]), 'x': array([1.44])}
        """
        return calculus.contributions(self._state, new)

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
        """Every x in the fitted range where the curve has a value, ascending, with intervals.

        Parameters
        ----------
        value : float
            The reading, on the model's scale unless ``original``.
        column : str, optional
            The input to solve for. By default, the one numeric input that ``at`` leaves free.
        at : mapping, optional
            The values of any other inputs.
        level : float
            The probability that each interval covers.
        repeats : float
            The number of readings that ``value`` is the mean of.
        original : bool
            For ``log(y) ~ ...``, the reading is y and not log(y).

        Examples
        --------
        >>> import basisfit as bf
        >>> fit = bf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [0.1, 0.9, 2.1, 2.9]})
        >>> [round(found.x, 6) for found in fit.invert(1.98)]
        [2.0]
        """
        return inversion.invert(self._state, value, column, at, level, repeats, original)

    def export(
        self,
        language: str,
        *,
        original: bool = False,
        name: str = "predict",
        precision: str = "double",
        arguments: Sequence[str] | None = None,
    ) -> str:
        """Source text that predicts without basisfit.

        Parameters
        ----------
        language : {"c", "python", "javascript", "excel"}
        original : bool
            Undo a transform of the target, as `predict` does.
        name : str
            The function's name.
        precision : {"double", "single"}
            For C. In single precision, the header gives the worst error that was measured.
        arguments : list of str, optional
            The inputs in the order wanted. By default, that of the data.

        Examples
        --------
        >>> import basisfit as bf
        >>> fit = bf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [0.1, 0.9, 2.1, 2.9]})
        >>> "double predict(double x)" in fit.export("c")
        True
        """
        return export(self._state, language, ExportOptions(original, name, precision, arguments))

    def plot(
        self,
        data: object = None,
        y: object = None,
        *,
        kind: str = "fit",
        ahead: str | float | None = None,
        ax: Any = None,
        partial_residuals: bool = True,
        weights: object = None,
        sigma: object = None,
    ) -> Any:
        """Draw with matplotlib, and return the axes, or an array of them where there are panels.

        Parameters
        ----------
        data, y, weights, sigma : optional
            The rows to show, as for `fit`. By default, a sample of the fitted rows.
        kind : {"fit", "terms", "difference", "basis", "residuals", "path", "projection"}
        ahead : str or float, optional
            Draw the `forecast` this far, after the last stretch of the rows.
        ax : matplotlib axes, optional
            Where to draw. By default, on a new figure.
        partial_residuals : bool
            Whether the panel of a term shows the rows, each as the term plus its residual.

        Examples
        --------
        >>> import basisfit as bf
        >>> fit = bf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [0.1, 0.9, 2.1, 2.9]})
        >>> from matplotlib.figure import Figure
        >>> fit.plot(ax=Figure().subplots()).get_xlabel()
        'x'
        """
        if data is None and y is not None:
            raise BasisfitError("y was given without data; pass the inputs too")
        if data is not None and kind in ("residuals", "projection"):
            self._state.schema.require_weights(weights, sigma)
        sample = self._sample_of(data, y, weights, sigma=sigma)
        scene = plots.Scene(self._state, sample, partial_residuals)
        if ahead is None:
            return plots.plot(scene, kind, ax)
        if kind != "fit":
            raise BasisfitError(f"ahead draws a forecast, which has no kind={kind!r}; drop one")
        return forecast_drawing(scene, *times_ahead(self._state, ahead)).on(ax)

    def path(self, output: int | None = None) -> Path:
        """The weights, edf and score as λ varies.

        Parameters
        ----------
        output : int, optional
            An output's position, where each has its own λ.

        Examples
        --------
        >>> import basisfit as bf
        >>> bf.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 4]}, penalty=bf.Ridge(2)).path().chosen
        2.0
        """
        return lam_path(self._state, output)

    def update(
        self,
        data: object,
        y: object = None,
        *,
        weights: object = None,
        counts: object = None,
        sigma: object = None,
    ) -> Fit:
        """A new fit of the earlier rows and these, on the same basis, with λ chosen afresh.

        Parameters
        ----------
        data, y, weights, counts, sigma
            The new rows, as for `fit`.

        Examples
        --------
        >>> import basisfit as bf
        >>> fit = bf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [0.1, 0.9, 2.1, 2.9]})
        >>> fit.update({"x": [4, 5], "y": [4.1, 4.9]}).n
        6
        """
        updating.require_mergeable(self._state)
        self._state.schema.require_weights(weights, sigma)
        with single_threaded_blas():
            rows = self._state.schema.open_rows(data, y, weights, counts, sigma)
            return announced(Fit(updating.update(self._state, rows)))

    def save(self, path: file.FilePath) -> None:
        """Write the model as JSON, atomically. `load` reads it.

        Parameters
        ----------
        path : str or path

        Examples
        --------
        >>> import basisfit as bf, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     bf.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 4]}).save(f"{folder}/line.json")
        ...     bf.load(f"{folder}/line.json").formula
        'y ~ x'
        """
        file.write(path, with_largest_residuals(self._state, self._sample))

    def __repr__(self) -> str:
        return text.report(self._state, (), self._sample)

    def _repr_html_(self) -> str:
        return html.fragment(self._state, self._sample)

    def _sample_of(
        self,
        data: object,
        y: object,
        weights: object = None,
        counts: object = None,
        sigma: object = None,
    ) -> Sample | None:
        if data is None:
            return self._sample
        return survey(self._state.schema.open_rows(data, y, weights, counts, sigma)).sample


class _HasNotes(Protocol):
    @property
    def notes(self) -> tuple[Note, ...]: ...


Noted = TypeVar("Noted", bound=_HasNotes)


def announced(fit: Noted, stacklevel: int = 3) -> Noted:
    """Warn, at the user's call, of each note that threatens the result."""
    for note in fit.notes:
        if note.code not in _HARMLESS:
            warnings.warn(str(note), BasisfitWarning, stacklevel=stacklevel)
    return fit
