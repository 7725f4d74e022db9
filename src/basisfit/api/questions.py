"""The questions that an analyst puts to a fit, and to several."""

from basisfit._errors import BasisfitError
from basisfit._numerics.threads import single_threaded_blas
from basisfit.analysis import calculus, inference
from basisfit.api.values import FitValues
from basisfit.model.predictive import Predictive
from basisfit.model.table import Table


class FitQuestions(FitValues):
    """The methods of `Fit` that test it. With several outputs, a table starts with ``output``."""

    def coefficients(self, level: float = 0.95) -> Table:
        """Each weight's ``name, estimate, stderr, statistic, p, lower, upper``.

        The statistic is t = estimate/stderr, on N − edf degrees of freedom, or on Satterthwaite's
        beside a random term. A penalised weight has an interval, but no test of its own.

        Parameters
        ----------
        level : float
            The probability that each interval covers.

        Examples
        --------
        >>> import basisfit as bf
        >>> fit = bf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [0.1, 0.9, 2.1, 2.9]})
        >>> fit.coefficients()
        name       estimate     stderr  statistic           p     lower    upper
        Intercept      0.06    0.10583   0.566947    0.627896  -0.39535  0.51535
        x              0.96  0.0565685    16.9706  0.00345424  0.716605  1.20339
        """
        return inference.coefficients(self._state, level)

    def terms(self) -> Table:
        """Each ``term`` with its ``edf``, ``share``, and ``statistic`` and ``p`` for dropping it.

        An unpenalised term has the exact F test, a smoothed one Wood's, and a random one the F
        test of its variance. The shares divide R² by the variance of each term over the rows.
        Where no p is valid the cell is NaN, and the table's ``remarks`` say why.

        Examples
        --------
        >>> import basisfit as bf
        >>> fit = bf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [0.1, 0.9, 2.1, 2.9]})
        >>> fit.terms()
        term  edf  statistic           p     share
        x       1        288  0.00345424  0.993103
        """
        with single_threaded_blas():
            return inference.terms(self._state)

    def residuals(
        self,
        data: object,
        y: object = None,
        *,
        original: bool = False,
        weights: object = None,
        counts: object = None,
        sigma: object = None,
    ) -> Table:
        """Each complete ``row``, from 1: ``observed, fitted, residual, standardized, leverage``.

        With leverage h, the standardized residual is √w · e/(σ√(1 − h)).

        Parameters
        ----------
        data, y, weights, counts, sigma
            The fitted rows, as for `fit`.
        original : bool
            Undo a transform of the target in ``observed``, ``fitted`` and so ``residual``.

        Examples
        --------
        >>> import basisfit as bf
        >>> rows = {"x": [0, 1, 2, 3], "y": [0.1, 0.9, 2.1, 2.9]}
        >>> bf.fit("y ~ x", rows).residuals(rows)["leverage"]
        array([0.7, 0.3, 0.3, 0.7])
        """
        schema = self._state.schema
        schema.require_weights(weights, sigma)
        rows = schema.open_rows(data, y, weights, counts, sigma)
        return inference.residuals(self._state, rows, original)

    def difference(self, rows_a: object, rows_b: object) -> Predictive:
        """The distribution of wᵀ(φ(a) − φ(b)): the curve at some rows, less that at others.

        Parameters
        ----------
        rows_a, rows_b
            The inputs, as for `predict`: as many rows of each, or a single row of one.

        Examples
        --------
        >>> import basisfit as bf
        >>> fit = bf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [0.1, 0.9, 2.1, 2.9]})
        >>> fit.difference({"x": [2, 3]}, {"x": [1]}).mean
        array([0.96, 1.92])
        """
        return calculus.difference(self._state, rows_a, rows_b)


def compare(*fits: FitValues) -> Table:
    """Fits of the same rows: ``model, edf, rss, aic, bic``, and a test against the row above.

    Where one of the two lies inside the other, ``statistic`` and ``p`` are those of the F test that
    the smaller is enough. Where the targets are transformed differently, as y and log(y) are,
    ``aic`` and ``bic`` take −2 Σ ln|∂target/∂y|, which puts them all on the scale of y.

    Parameters
    ----------
    *fits : Fit

    Examples
    --------
    >>> import basisfit as bf
    >>> rows = {"x": [0, 1, 2, 3], "y": [0.1, 0.9, 2.1, 2.9]}
    >>> bf.compare(bf.fit("y ~ 1", rows), bf.fit("y ~ x", rows))["statistic"].round(6)
    array([ nan, 288.])
    """
    if not fits or not all(isinstance(fit, FitValues) for fit in fits):
        raise BasisfitError("compare takes fits, each as an argument of its own: compare(a, b)")
    with single_threaded_blas():
        return inference.compare([fit._state for fit in fits])
