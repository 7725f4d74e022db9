"""Questions put to a fit, each answered in a table: its weights, terms, residuals and rivals."""

from basisfit.analysis.inference.comparison import compare
from basisfit.analysis.inference.residuals import residuals
from basisfit.analysis.inference.tables import coefficients, terms

__all__ = ["coefficients", "compare", "residuals", "terms"]
