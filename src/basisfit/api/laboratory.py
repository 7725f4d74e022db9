"""What a laboratory asks of a fit. Each method hands over to the module that does the work."""

from dataclasses import dataclass

from basisfit._errors import BasisfitError
from basisfit._numerics.threads import single_threaded_blas
from basisfit.analysis.extrema import extrema
from basisfit.analysis.harmonics import harmonics
from basisfit.analysis.inversion.calibration import calibrate
from basisfit.analysis.inversion.limits import Limits, limits
from basisfit.analysis.inversion.readings import read_readings
from basisfit.analysis.inversion.section import Section
from basisfit.analysis.lack_of_fit import LackOfFit, lack_of_fit
from basisfit.api.values import FitValues
from basisfit.model.table import Table
from basisfit.rows.dataset import Dataset


@dataclass(frozen=True, eq=False, repr=False)
class FitLaboratory(FitValues):
    """The methods of `Fit` for calibration, and for the features of a curve."""

    def calibrate(
        self,
        readings: object,
        repeats: float = 1,
        level: float = 0.95,
        at: object = None,
        *,
        column: str | None = None,
        original: bool = False,
    ) -> Table:
        """The x that gives each reading, with sd = √(σ²/repeats + var f(x)) / |f′(x)|.

        The interval is that of `invert`. The curve is followed a little past the standards.

        Parameters
        ----------
        readings
            Values, or a table or file that has the target's column, and any other inputs.
        repeats, level, column, original
            As for `invert`. The target's own column is always taken as ``original``.
        at : mapping, optional
            Other inputs: a value for all the readings, or one for each.

        Returns
        -------
        Table
            ``reading``, ``x``, ``sd``, ``lower``, ``upper``, ``extrapolated`` and the number of
            ``solutions``. Unless that is 1, x is NaN.

        Examples
        --------
        >>> import basisfit as bf
        >>> fit = bf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [0.1, 0.9, 2.1, 2.9]})
        >>> found = fit.calibrate([1.98, 0.0])
        >>> found["x"], found["sd"].round(3), found["extrapolated"]
        (array([ 2.    , -0.0625]), array([0.15 , 0.174]), array([False,  True]))
        """
        found = read_readings(self._state.schema, readings, column, at, original)
        with single_threaded_blas():
            return calibrate(self._state, found, repeats, level)

    def limits(
        self,
        alpha: float = 0.01,
        beta: float = 0.01,
        k: float = 3,
        repeats: float = 1,
        *,
        column: str | None = None,
        at: object = None,
    ) -> Limits:
        """The limits of decision, detection and quantification, by DIN 32645's calibration method.

        With u(x) the ``sd`` of `calibrate`, for a line they are t(1 − α)·u(0), that plus
        t(1 − β)·u(0), and the x that equals k·t(1 − α/2)·u(x).

        Parameters
        ----------
        alpha, beta : float
            The risks of a false positive and of a false negative.
        k : float
            An amount is quantified when it is known to one part in k.
        repeats, column, at
            As for `invert`.

        Examples
        --------
        >>> import basisfit as bf
        >>> fit = bf.fit(bf.Linear(), [1, 2, 3, 4, 5, 6], [2.1, 3.9, 6, 8.1, 9.9, 12])
        >>> round(fit.limits().detection, 2)
        0.5
        """
        return limits(Section.of(self._state, column, at, "find limits"), alpha, beta, k, repeats)

    def lack_of_fit(
        self,
        data: object = None,
        y: object = None,
        *,
        weights: object = None,
        counts: object = None,
        sigma: object = None,
    ) -> LackOfFit:
        """The F test of the curve against the scatter of rows that have the same inputs.

        Parameters
        ----------
        data, y, weights, counts, sigma : optional
            The fitted rows, as for `fit`. A fit that is loaded, updated or large needs them again.

        Examples
        --------
        >>> import basisfit as bf
        >>> test = bf.fit(bf.Linear(), [0, 0, 1, 1, 2, 2], [0, 2, 6, 8, 6, 8]).lack_of_fit()
        >>> round(test.statistic, 6), round(test.p, 3)
        (6.0, 0.092)
        """
        schema, sample = self._state.schema, self._sample
        if data is not None:
            schema.require_weights(weights, sigma)
            return lack_of_fit(self._state, schema.open_rows(data, y, weights, counts, sigma))
        if sample is None or not sample.is_complete:
            raise BasisfitError("this fit does not keep all its rows; pass it the data")
        return lack_of_fit(self._state, Dataset.of(sample.rows))

    def harmonics(self) -> Table:
        """Each wave of the `Fourier` terms, as amplitude · cos(2πx/period − phase).

        Returns
        -------
        Table
            ``term``, and ``period``, ``amplitude`` and ``phase``, each with its ``_sd``.

        Examples
        --------
        >>> import basisfit as bf
        >>> fit = bf.fit(bf.Fourier(period=4, harmonics=1), [0, 1, 2, 3], [8, 9, 2, 1])
        >>> fit.harmonics()["amplitude"]
        array([5.])
        """
        return harmonics(self._state)

    def extrema(self, column: str | None = None, *, at: object = None) -> Table:
        """The maxima and minima inside the fitted range. A place's sd is sd(f′)/|f″| there.

        Parameters
        ----------
        column, at
            As for `invert`.

        Returns
        -------
        Table
            ``place``, ``place_sd``, ``value``, ``value_sd`` and ``kind``.

        Examples
        --------
        >>> import basisfit as bf
        >>> peaks = bf.fit("y ~ poly(x, 2)", {"x": [0, 1, 2, 3], "y": [0, 2, 2, 0]}).extrema()
        >>> peaks["place"], peaks["value"], peaks["kind"].tolist()
        (array([1.5]), array([2.25]), ['maximum'])
        """
        return extrema(Section.of(self._state, column, at, "find extrema"))
