"""Questions put to a fit, each answered in a table: its weights, terms, residuals and rivals."""

from basisfit.analysis.inference.comparison import compare
from basisfit.analysis.inference.residuals import residuals
from basisfit.analysis.inference.tables import coefficients
from basisfit.analysis.inference.term_table import terms

__all__ = ["coefficients", "compare", "residuals", "terms"]
