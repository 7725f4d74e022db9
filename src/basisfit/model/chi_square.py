"""The test of a fit against the uncertainties that were stated for its rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from basisfit._errors import Note

# The chance in each tail that earns a note, so that a sound fit gets one once in a hundred times.
_TAIL = 0.005
# Many rows show any misfit, but an uncertainty is seldom stated to better than 5%.
_CLOSE_ENOUGH = 0.05


class ChiSquare(NamedTuple):
    """χ² = Σ (e/σ)², and its degrees of freedom N − edf, which are NaN where there are none."""

    statistic: float
    df: float

    @property
    def p(self) -> float:
        """The chance of a larger χ², if the model and the uncertainties are right."""
        from scipy.special import chdtrc

        return float(chdtrc(self.df, self.statistic))

    def __str__(self) -> str:
        if np.isnan(self.df):
            return f"chi-square {self.statistic:.6g}, with no degrees of freedom to test it on"
        return (
            f"chi-square {self.statistic:.6g} on {self.df:.6g} degrees of freedom, p {self.p:.3g}"
        )

    def notes(self) -> Iterator[Note]:
        """One, if the scatter is clearly more or less than was stated."""
        ratio = np.sqrt(self.statistic / self.df)
        if not (abs(ratio - 1) > _CLOSE_ENOUGH and min(self.p, 1 - self.p) < _TAIL):
            return
        cause = "sigma is too large, or the rows share an error that does not scatter them"
        if self.p < _TAIL:
            cause = (
                "either the model misses something (see check) or sigma is too small, and so are "
                "the errors reported"
            )
        yield Note(
            "chi-square",
            f"the residuals are {ratio:.3g} times as large as the "
            f"stated uncertainties ({self}): {cause}; to take the errors from the scatter, give "
            "1/sigma² as weights instead",
        )
