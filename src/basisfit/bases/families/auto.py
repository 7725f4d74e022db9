"""The place in a formula for terms that are to be chosen from the rows."""

from collections.abc import Sequence

from basisfit._errors import BasisfitError
from basisfit.bases.basis import Family
from basisfit.bases.term import Term
from basisfit.formula.variable import Variable
from basisfit.rows.survey import Look


class Auto(Family):
    """Terms chosen from the rows, each only where the evidence is for it.

    f(x) = Σ curve(xᵢ) + Σ random(gᵢ) + Σ pair(xᵢ, xⱼ) + gaussian(x, kernel=True), with a trend and
    seasons for a date. ``fit.formula`` is what was found, and fits to the same model again.

    Parameters
    ----------
    *columns : str
        Numbers, dates or text, which may have gaps. With none, every input that no other term
        names.
    without : str or a list of them, optional
        Columns to leave unread, such as one that gives the target away.
    gaussian : bool, default True
        Whether a block of Gaussians may take what is left. It cannot be read term by term.
    pairs : bool, default True
        Whether two columns may act together in a term of their own.

    Examples
    --------
    >>> import numpy as np
    >>> import basisfit as bf
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 500))
    >>> bf.fit("y ~ auto()", {"a": a, "b": b, "y": 2 * a + noise}).formula
    'y ~ curve(a, size=1)'
    """

    keyword = "auto"
    takes_text = takes_the_rest = takes_gaps = finds_terms = True
    defaults = {"without": (), "gaussian": True, "pairs": True}  # noqa: RUF012

    def __init__(
        self,
        *columns: str | Variable,
        without: str | Sequence[str] = (),
        gaussian: bool = True,
        pairs: bool = True,
    ) -> None:
        super().__init__(*columns)
        self.without = tuple(without) if isinstance(without, list | tuple) else (without,)  # type: ignore[assignment]
        if not all(isinstance(name, str) for name in self.without) or (columns and self.without):
            raise BasisfitError(
                "auto: name the columns to use, as in auto(a, b), or else those to leave out, as "
                "in auto(without=(c, d))"
            )
        if not (isinstance(gaussian, bool) and isinstance(pairs, bool)):
            raise BasisfitError("auto: gaussian and pairs must each be True or False")
        self.gaussian, self.pairs = gaussian, pairs
        self._named = self.variables

    def __repr__(self) -> str:
        names = ", ".join(Variable(name).formula for name in self.without)
        written = f"({names})" if self.without[1:] else names
        return super().__repr__().replace(f"without={self.without!r}", f"without={written}")

    def is_named(self, variable: Variable) -> bool:
        """Whether the user asked for this column, rather than for all."""
        return variable in self._named

    def freeze(self, look: Look) -> Term:
        raise BasisfitError(
            "auto() needs the target and all the rows at once, so it works only in a batch fit; "
            "fit it to some rows first, and use the terms of that fit's formula here"
        )
