"""A term that is frozen already, as a family that a plan can hold."""

from basisfit.bases.basis import Family
from basisfit.bases.term import Term
from basisfit.formula.variable import Variable
from basisfit.rows.survey import Look


class Frozen(Family):
    """It freezes to the same term on any rows."""

    keyword = "frozen"

    def __init__(self, term: Term) -> None:
        super().__init__(*term.variables)
        self.term = term

    def __repr__(self) -> str:
        return self.term.label

    @property
    def categories(self) -> tuple[Variable, ...]:
        return tuple(self.term.categories)

    @property
    def offsets(self) -> tuple[Variable, ...]:
        return self.term.offsets

    @property
    def is_specified(self) -> bool:
        return True

    def freeze(self, look: Look) -> Term:
        return self.term
