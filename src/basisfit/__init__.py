"""Fit curves and surfaces as weighted sums of basis functions, and say how sure the fit is.

The public interface is the names in ``__all__`` and the module ``basisfit.sklearn``.

>>> import basisfit as bf
>>> bf.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]}).coef
array([1., 2.])
"""

import importlib
from typing import TYPE_CHECKING, Any

from basisfit._errors import BasisfitError, BasisfitWarning, Note

if TYPE_CHECKING:
    from basisfit.analysis.checks import Finding
    from basisfit.analysis.geometry import Geometry
    from basisfit.analysis.inversion import Solution
    from basisfit.analysis.inversion.limits import Limits
    from basisfit.analysis.lack_of_fit import LackOfFit
    from basisfit.api.backtest import Backtest, backtest
    from basisfit.api.fit import Fit
    from basisfit.api.fits import Fits
    from basisfit.api.fitting import fit, merge
    from basisfit.api.loading import load
    from basisfit.api.online import Online
    from basisfit.api.questions import compare
    from basisfit.bases.basis import Basis
    from basisfit.bases.families.auto import Auto
    from basisfit.bases.families.categorical import Categorical
    from basisfit.bases.families.curve import Curve, Pair
    from basisfit.bases.families.fourier import Fourier
    from basisfit.bases.families.function import Function
    from basisfit.bases.families.gaussian import Gaussian
    from basisfit.bases.families.linear import Constant, Linear
    from basisfit.bases.families.mds import MDS
    from basisfit.bases.families.pca import PCA
    from basisfit.bases.families.polynomial import Polynomial
    from basisfit.bases.families.random import Random
    from basisfit.bases.families.season import Season
    from basisfit.bases.families.sigmoid import Sigmoid, Tanh
    from basisfit.bases.families.spline import Spline
    from basisfit.bases.families.trend import Trend
    from basisfit.bases.term import PenaltyBlock
    from basisfit.fitting.online.rules import LMS, NLMS, RLS
    from basisfit.io.file import File
    from basisfit.model.predictive import Predictive
    from basisfit.model.table import Table
    from basisfit.solvers.path import Path
    from basisfit.solvers.penalties import ElasticNet, Lasso, Lq, Penalty, Ridge, Smooth

__version__ = "0.1.0"
__all__ = [
    "LMS",
    "MDS",
    "NLMS",
    "PCA",
    "RLS",
    "Auto",
    "Backtest",
    "Basis",
    "BasisfitError",
    "BasisfitWarning",
    "Categorical",
    "Constant",
    "Curve",
    "ElasticNet",
    "File",
    "Finding",
    "Fit",
    "Fits",
    "Fourier",
    "Function",
    "Gaussian",
    "Geometry",
    "LackOfFit",
    "Lasso",
    "Limits",
    "Linear",
    "Lq",
    "Note",
    "Online",
    "Pair",
    "Path",
    "Penalty",
    "PenaltyBlock",
    "Polynomial",
    "Predictive",
    "Random",
    "Ridge",
    "Season",
    "Sigmoid",
    "Smooth",
    "Solution",
    "Spline",
    "Table",
    "Tanh",
    "Trend",
    "backtest",
    "compare",
    "fit",
    "load",
    "merge",
]

# Loaded on first use, so that `basisfit --help` does not wait for NumPy.
_HOMES = {
    "analysis.checks": "Finding",
    "analysis.geometry": "Geometry",
    "analysis.inversion": "Solution",
    "analysis.inversion.limits": "Limits",
    "analysis.lack_of_fit": "LackOfFit",
    "api.backtest": "Backtest backtest",
    "api.fit": "Fit",
    "api.fits": "Fits",
    "api.fitting": "fit merge",
    "api.loading": "load",
    "api.online": "Online",
    "api.questions": "compare",
    "bases.families.auto": "Auto",
    "bases.basis": "Basis",
    "bases.families.categorical": "Categorical",
    "bases.families.curve": "Curve Pair",
    "bases.families.fourier": "Fourier",
    "bases.families.function": "Function",
    "bases.families.gaussian": "Gaussian",
    "bases.families.linear": "Constant Linear",
    "bases.families.mds": "MDS",
    "bases.families.pca": "PCA",
    "bases.families.polynomial": "Polynomial",
    "bases.families.random": "Random",
    "bases.families.season": "Season",
    "bases.families.sigmoid": "Sigmoid Tanh",
    "bases.families.spline": "Spline",
    "bases.term": "PenaltyBlock",
    "bases.families.trend": "Trend",
    "fitting.online.rules": "LMS NLMS RLS",
    "io.file": "File",
    "model.predictive": "Predictive",
    "model.table": "Table",
    "solvers.path": "Path",
    "solvers.penalties": "ElasticNet Lasso Lq Penalty Ridge Smooth",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names.split():
                globals()[name] = getattr(importlib.import_module(f"basisfit.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'basisfit' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
