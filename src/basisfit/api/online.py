"""The online learner as its user sees it."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError, BasisfitWarning, Note
from basisfit._types import Floats
from basisfit.bases.basis import Basis
from basisfit.bases.formula import Formula
from basisfit.fitting.online.arguments import (
    RowReader,
    as_tables,
)
from basisfit.fitting.online.learning import learned
from basisfit.fitting.online.progress import Progress
from basisfit.fitting.online.rules import RLS, Rule
from basisfit.fitting.online.starting import begin
from basisfit.fitting.request import as_formula, open_requests
from basisfit.model import file, prediction
from basisfit.model.predictive import Predictive
from basisfit.report.plots import learning
from basisfit.rows.dataset import SourceDataset


class Online:
    """The model t = wᵀφ(x) + ε, learned a row at a time in fixed memory.

    Parameters
    ----------
    model : str or basis
        As for `fit`. Linear and polynomial terms and categories follow the rows as they come.
        Other terms are laid out once, on their ``domain=`` or else on the first call's rows.
    rule : RLS, LMS or NLMS, default RLS()
    intercept : bool
    coef : array_like, optional
        The weights that LMS or NLMS starts from, in the order of `names`. By default zeros.

    Examples
    --------
    >>> import basisfit as bf
    >>> learner = bf.Online("y ~ poly(x, 2)")
    >>> for x in range(5):
    ...     before = learner.update({"x": x, "y": 1 + x**2})
    >>> learner.n, before.round(9), learner.predict([10]).round(9)
    (5, array([17.]), array([101.]))
    """

    def __init__(
        self,
        model: str | Basis,
        rule: Rule = RLS(),  # noqa: B008  (it is immutable)
        *,
        intercept: bool = True,
        coef: object = None,
    ) -> None:
        if not isinstance(rule, Rule):
            raise BasisfitError(f"rule must be RLS(), LMS() or NLMS(), not {rule!r}")
        if intercept not in (True, False):
            raise BasisfitError(f"intercept must be True or False, not {intercept!r}")
        self._model: Formula = as_formula(model, bool(intercept))
        self._rule, self._start = rule, _starting_weights(coef, rule)
        self._progress: Progress | None = None
        self._reader: RowReader | None = None

    @classmethod
    def _resumed(cls, progress: Progress) -> Online:
        learner = cls(Basis(()), progress.memory.rule)  # the model is frozen, so none is needed
        learner._progress = progress
        return learner

    @property
    def rule(self) -> Rule:
        """How the weights move."""
        return self._rule

    @property
    def n(self) -> int:
        """The number of rows learned."""
        return self._progress.memory.n if self._progress else 0

    @property
    def names(self) -> tuple[str, ...]:
        """A name for each weight, the intercept first."""
        return self._begun("names").memory.design.names

    @property
    def coef(self) -> Floats:
        """A copy of the weights in the user's units, shape (M,) or (M, outputs)."""
        if self._progress is None and self._start is not None:
            return self._start.copy()
        return self._shaped(self._begun("weights").coef).copy()

    @property
    def notes(self) -> tuple[Note, ...]:
        """What the user should know: rows outside a domain, and weights that RLS leaves open."""
        if (progress := self._progress) is None:
            return ()
        solved = progress.least_squares.estimate.notes if isinstance(self._rule, RLS) else ()
        return (*progress.notes, *(note for _, note in progress.outside_domains()), *solved)

    def update(self, x: object, y: object = None) -> Floats:
        """Learn rows in order: all of them or, if that raises, none.

        Parameters
        ----------
        x
            One row (a number, a dict of values, or a 1-D row of several inputs), or many in
            any form that `fit` takes.
        y : optional
            The target's values or column, unless the formula or an earlier call named it.

        Returns
        -------
        ndarray, shape (rows,) or (rows, outputs)
            Each row's prediction from before it was learned.
        """
        progress, dataset, chunks = self._progress, None, None
        if progress is None:
            source, (request,) = open_requests([self._model], *as_tables(x, y, self._model))
            if request.searched:
                raise BasisfitError(
                    f"{request.schema.formula} has parameters to search for, which takes several "
                    "passes over the rows; find them with fit, and write in their values"
                )
            dataset = SourceDataset(source, request.schema.roles)
            progress, chunks = begin(request, dataset, self._rule, self._start)
            if progress is None:
                return np.empty((0, len(request.schema.targets)) if request.schema.matrix else 0)
        elif self._reader and (row := self._reader.read(x, y)):
            chunks = [row]
        else:
            dataset = progress.schema.open_rows(*as_tables(x, y, progress.schema))
        progress, predictions = learned(progress, dataset, chunks)
        self._warn_of_changes(progress)
        self._progress, self._reader = progress, self._reader or RowReader(progress.schema)
        return self._shaped(predictions)

    def _warn_of_changes(self, progress: Progress) -> None:
        before = self._progress
        if before is None or progress.ranges is not before.ranges:
            known = dict(before.outside_domains()) if before else {}
            new = [note for label, note in progress.outside_domains() if label not in known]
            for note in new if before else [*progress.notes, *new]:
                warnings.warn(str(note), BasisfitWarning, stacklevel=3)

    def predict(self, new: object, *, original: bool = False) -> Floats:
        """The mean wᵀφ(x) at new rows, as for `Fit.predict`."""
        progress = self._begun("predictions")
        schema, chunks = progress.schema, progress.schema.open_inputs(new).chunks()
        return prediction.curve_at(schema, progress.ranges, progress.curve.mean, chunks, original)

    def predictive(self, new: object) -> Predictive:
        """The distribution p(t | x) at new rows. Only RLS has one."""
        if not isinstance(self._rule, RLS):
            raise BasisfitError(
                f"{type(self._rule).__name__} keeps only the weights, and nothing of their "
                "uncertainty; use predict, or rule=RLS() for intervals"
            )
        state = self._begun("predictions").least_squares
        return prediction.predictive_at(state, new)

    def plot(self, ax: Any = None) -> Any:
        """Draw the one-step RMSE against the number of rows, and return the axes."""
        rows, rmse = self._begun("learning curve").history.curve()

        return learning(rows, rmse, ax)

    def save(self, path: file.FilePath) -> None:
        """Write the learner as JSON, atomically. After `load` it goes on as if never stopped."""
        if callable(getattr(self._rule, "eta", None)):
            raise BasisfitError(
                "a learner whose eta is a function cannot be saved, because a model file never "
                "holds code; give eta as a number, with decay= to shrink it"
            )
        file.write(path, self._begun("state to save"))

    def __repr__(self) -> str:
        model = self._progress.schema.formula if self._progress else repr(self._model.basis)
        return f"<Online {model}, by {self._rule!r}, after {self.n:,} row{'s' * (self.n != 1)}>"

    def _begun(self, wanted: str) -> Progress:
        if self._progress is None:
            raise BasisfitError(
                f"the learner has seen no rows, so it has no {wanted} yet; call update first, "
                "which also returns each row's prediction from before it is learned"
            )
        return self._progress

    def _shaped(self, values: Floats) -> Floats:
        return values if self._begun("shape").schema.matrix else values[:, 0]


def _starting_weights(coef: object, rule: Rule) -> Floats | None:
    if coef is None:
        return None
    if isinstance(rule, RLS):
        raise BasisfitError(
            "RLS finds its weights from the rows alone; leave coef out, or use LMS or NLMS"
        )
    try:
        weights = np.array(coef, dtype=float)
    except (TypeError, ValueError):
        weights = np.array(np.nan)
    if weights.ndim not in (1, 2) or not weights.size or not np.isfinite(weights).all():
        raise BasisfitError("coef must hold a finite number for each weight, the intercept first")
    return weights
