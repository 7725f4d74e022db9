"""The user's own functions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._limits import require_few_functions
from basisfit._types import EPSILON, Floats
from basisfit.bases.basis import Family
from basisfit.bases.options import roomy
from basisfit.bases.term import Identity, JointTerm, Term
from basisfit.formula.variable import Variable
from basisfit.io.batch import Batch
from basisfit.rows.survey import Look, Ranges

# Nothing is known of a callable but the range it was fitted on. Into this many pieces, by
# judgement, that range is cut for quadrature, which subdivides further where it must.
_PIECES = 64


class Function(Family):
    """Any functions of the columns: φ(x) = ``function(x)``.

    A model file never holds code, so a fit with such a term cannot be saved or exported.
    Its derivative is a finite difference.

    Parameters
    ----------
    function : callable
        Returns shape (rows,) or (rows, functions), each row's values from that row alone. It
        gets one array for each named column; with none named, all the inputs as one array.
    *columns : str
    name : str, optional
        For the report. By default the callable's own.

    Examples
    --------
    >>> import basisfit as bf
    >>> bf.fit(bf.Function(lambda x: 1 / x), [1, 2, 4], [5, 3, 2]).coef
    array([1., 4.])
    """

    keyword = "function"
    follows_rows = True

    def __init__(
        self, function: Callable[..., Any], *columns: str | Variable, name: str | None = None
    ) -> None:
        if not callable(function):
            raise BasisfitError("Function takes the callable first, then the names of its columns")
        super().__init__(*columns)
        self.function, self.spread_out = function, bool(columns)
        self.name = name or getattr(function, "__name__", "function").strip("<>")

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(variable.formula for variable in self.variables)})"

    @property
    def identity(self) -> str:
        return f"{self!r} at {id(self.function)}"

    def freeze(self, look: Look) -> Term:
        points = look.sample.batch.matrix([variable.key for variable in self.variables])
        size = _call(self.function, self.name, points[:16], self.spread_out).shape[1]
        require_few_functions(size, self.name)
        spans = tuple(float(np.ptp(roomy(*look.span(variable)))) for variable in self.variables)
        return FunctionTerm(self.variables, self.function, self.name, self.spread_out, size, spans)


@dataclass(frozen=True, eq=False)
class FunctionTerm(JointTerm):
    """``count`` functions computed by a callable; ``spans`` set the steps of its derivatives."""

    inputs: tuple[Variable, ...]
    function: Callable[..., Any]
    name: str
    spread_out: bool
    count: int
    spans: tuple[float, ...]

    why_not_storable = (
        "a model with a Function term cannot be saved, because a model file never holds code; "
        "add the function's values to the data as a column and fit that instead"
    )

    @property
    def size(self) -> int:
        return self.count

    @property
    def label(self) -> str:
        return f"{self.name}({self.arguments})"

    @property
    def names(self) -> tuple[str, ...]:
        return (self.label,) if self.count == 1 else super().names

    @property
    def definition(self) -> object:
        return self.function, self.inputs

    @property
    def identities(self) -> list[Identity]:
        own = id(self.function), self.inputs
        return [frozenset({((own, index), 1)}) for index in range(self.count)]

    def _at(self, points: Floats) -> Floats:
        if len(points) == 0:
            return np.empty((0, self.count))
        values = _call(self.function, self.name, points, self.spread_out)
        if values.shape[1] != self.count:
            raise BasisfitError(f"{self.name} must always return {self.count} value(s) for a row")
        return values

    def evaluate(self, batch: Batch) -> Floats:
        return self._at(self.points(batch))

    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        axis = self.inputs.index(variable)
        above, below = self.points(batch).copy(), self.points(batch).copy()
        step = np.maximum(1e-6 * self.spans[axis], 8 * EPSILON * np.abs(above[:, axis]))
        above[:, axis] += step
        below[:, axis] -= step
        return (self._at(above) - self._at(below)) / (above - below)[:, axis, None]

    def breakpoints(self, variable: Variable, ends: Batch) -> Floats:
        low, high = np.asarray(ends[variable.key])
        spans = np.clip((high - low) / self.spans[self.inputs.index(variable)], 1, _PIECES)
        return np.linspace(low, high, int(np.ceil(_PIECES * spans)) + 1)

    def rounding(self, ranges: Ranges) -> Floats:
        return np.zeros(self.size)


def _call(function: Callable[..., Any], name: str, points: Floats, spread_out: bool) -> Floats:
    points = points.copy()  # the callable may write to what it is given
    returned = function(*points.T) if spread_out or points.shape[1] == 1 else function(points)
    values = np.asarray(returned)
    if values.dtype.kind not in "biuf" or values.ndim not in (1, 2) or len(values) != len(points):
        raise BasisfitError(
            f"{name} returned {values.dtype} of shape {values.shape} for {len(points)} rows; "
            "it must return real numbers of shape (rows,) or (rows, functions)"
        )
    values = values.astype(float).reshape(len(points), -1)
    if not (finite := np.isfinite(values).all(1)).all():
        raise BasisfitError(
            f"{name} is not finite at {points[finite.argmin()].tolist()}; "
            "change the function, or leave that row out"
        )
    return values
