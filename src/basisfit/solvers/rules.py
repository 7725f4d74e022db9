"""The rules that set λ. Users name one by a string, and everything else asks the object."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from basisfit.solvers.criteria import Criterion, Evidence, Fold, GeneralisedCrossValidation, KFold


@dataclass(frozen=True)
class Rule:
    """A criterion, and what it takes to apply it.

    Attributes
    ----------
    criterion
        Makes it, given the folds and the leave-one-out criterion, which reads the rows.
    is_given
        λ is not chosen at all, and the criterion only scores its path.
    needs_rows, needs_folds
        Whether one summary is not enough, and whether one for each fold is.
    needs_linear
        Whether the criterion holds only where the solution is linear in the targets.
    one_error
        Take the largest λ whose score is within a standard error of the least.
    """

    name: str
    criterion: Callable[[Sequence[Fold], Any], Criterion]
    is_given: bool = False
    needs_rows: bool = False
    needs_folds: bool = False
    needs_linear: bool = False
    one_error: bool = False

    def __str__(self) -> str:
        return self.name


EVIDENCE = Rule("evidence", lambda *_: Evidence(), needs_linear=True)
_GCV = Rule("gcv", lambda *_: GeneralisedCrossValidation())
_LOO = Rule("loo", lambda _, leave_one_out: leave_one_out, needs_rows=True, needs_linear=True)
_CV = Rule("cv", lambda folds, _: KFold(folds), needs_rows=True, needs_folds=True)
_CV_1SE = replace(_CV, name="cv1se", one_error=True)
GIVEN = replace(_GCV, name="given", is_given=True)
RULES = {rule.name: rule for rule in (EVIDENCE, _GCV, _LOO, _CV, _CV_1SE)}
