"""What the Gaussian, sigmoid and tanh families share: centres and a width."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from basisfit._errors import BasisfitError, Note
from basisfit._limits import require_few_functions
from basisfit._types import Floats
from basisfit.bases import options
from basisfit.bases.families.placement import cluster_centres, fill_box, typical_spacing
from basisfit.bases.searched import is_searched, tree_of
from basisfit.bases.sizes import SizedFamily
from basisfit.bases.term import JointTerm, PenaltyBlock, Term
from basisfit.formula.expression import Expression
from basisfit.formula.variable import Variable
from basisfit.io.batch import Batch
from basisfit.rows.survey import Look

# Distances from a centre, in widths. By 64 a sigmoid is constant to rounding, as e⁻⁶⁴ < ε.
DOUBLINGS = np.r_[-(2.0 ** np.arange(7)), 0, 2.0 ** np.arange(7)]


@dataclass(frozen=True, eq=False)
class CentredTerm(JointTerm):
    """A function at each of ``centres`` (size, inputs), with one of ``widths`` for each input."""

    inputs: tuple[Variable, ...]
    centres: Floats
    widths: Floats
    smoothed: bool = True

    @property
    def size(self) -> int:
        return len(self.centres)

    @property
    def size_option(self) -> str:
        return f"size={self.size}"

    @property
    def domains(self) -> dict[Variable, tuple[float, float]]:
        # One or two functions mark a feature; more are there to cover a range.
        lows, highs = self.centres.min(0) - self.widths, self.centres.max(0) + self.widths
        return (
            {self.inputs[0]: (lows[0], highs[0])} if len(self.inputs) == 1 and self.size > 2 else {}
        )

    def breakpoints(self, variable: Variable, ends: Batch) -> Floats:
        axis = self.inputs.index(variable)
        centres, width = self.centres[:, axis], self.widths[axis]
        # On a lattice, so that overlapping functions share their cuts.
        nearest = np.unique(np.rint((centres - centres[0]) / width))
        return centres[0] + width * np.unique(nearest[:, None] + DOUBLINGS)

    def scaled_gaps(self, values: Floats, axis: int = 0) -> Floats:
        """(x − μⱼ)/s along one input, shape (rows, size)."""
        return ((values - self.centres[:, axis, None]) / self.widths[axis]).T

    def penalty_blocks(self) -> list[PenaltyBlock]:
        # The functions are smooth already, so it is their weights that are kept small.
        return [PenaltyBlock(np.eye(self.size))] if self.smoothed else []


class CentredFamily(SizedFamily):
    """Functions of one shape, shifted to a set of centres."""

    how_to_specify = "domain=(low, high)"
    term: ClassVar[type[CentredTerm]]
    width_per_spacing: ClassVar[float]

    def __init__(
        self,
        *columns: str | Variable,
        size: int | None = None,
        centers: Sequence[Any] | Floats | None = None,
        width: float | str | Sequence[float | str] | None = None,
        domain: Sequence[Any] | None = None,
    ) -> None:
        super().__init__(*columns)
        owner = self.keyword
        self.size = None if size is None else options.whole_number(owner, "size", size, 1)
        self.centers = None if centers is None else _points(owner, centers)
        self.width: Any = None
        if isinstance(width, list | tuple | np.ndarray):
            self.width = tuple(options.length(owner, "width", one) for one in width)
        elif width is not None:
            self.width = options.length(owner, "width", width)
        self.domain: Any = None
        if options.is_list(domain) and domain is not None and any(map(options.is_list, domain)):
            self.domain = tuple(options.interval(owner, pair) for pair in domain)
        elif domain is not None:
            self.domain = options.interval(owner, domain)
        if self.centers is not None and self.size not in (None, len(self.centers)):
            raise BasisfitError(f"{owner}: there are {len(self.centers)} centers; leave size out")

    @property
    def is_scattered(self) -> bool:
        return len(self.variables) > 1 and not self.is_specified

    @property
    def is_specified(self) -> bool:
        given = self.centers is not None and (self.width is not None or len(set(self.centers)) > 1)
        return given or (self.size is not None and self.domain is not None)

    def freeze(self, look: Look) -> Term:
        centres = self._centres(look)
        # A function whose place or width is searched for is a feature, not to be shrunk.
        smoothed = self.centers is None or not is_searched(self.centers, self.width)
        if self.width is not None:
            pairs = zip(self._widths, self.variables, strict=True)
            widths = [options.length_along("width", width, v, look) for width, v in pairs]
            return self.term(self.variables, centres, np.array(widths), smoothed)
        box = self._box(look)
        spacing = typical_spacing(centres, fallback=(box[:, 1] - box[:, 0]) / 2)
        return self.term(self.variables, centres, self.width_per_spacing * spacing, smoothed)

    @property
    def _widths(self) -> tuple[Any, ...]:
        """``width``, for each variable."""
        if not isinstance(self.width, tuple):
            return (self.width,) * len(self.variables)
        if len(self.width) != len(self.variables):
            raise BasisfitError(f"{self.keyword}: give one width, or one for each column")
        return self.width

    @property
    def is_open(self) -> bool:
        return self.size is None and self.centers is None

    @property
    def shapes(self) -> list[Expression]:
        centres = [c if isinstance(c, tuple) else (c,) for c in self.centers or ()]
        inputs = super().shapes
        gaps = [x - tree_of(m) for c in centres for x, m in zip(inputs, c, strict=False)]
        pairs = zip(gaps or inputs, itertools.cycle(self._widths))
        return [(gap / tree_of(width)).apply("tanh") for gap, width in pairs]

    def _box(self, look: Look) -> Floats:
        """The low and high end of each input."""
        if self.domain is None:
            return np.array([options.roomy(*look.span(variable)) for variable in self.variables])
        box = np.array(self.domain, dtype=float).reshape(-1, 2)
        if len(box) not in (1, len(self.variables)):
            raise BasisfitError(f"{self.keyword}: give one domain, or one for each column")
        return np.broadcast_to(box, (len(self.variables), 2))

    def _centres(self, look: Look) -> Floats:
        dimensions = len(self.variables)
        if self.centers is not None:
            centres = np.array(self.centers).reshape(len(self.centers), -1)
            if centres.shape[1] != dimensions:
                raise BasisfitError(
                    f"{self.keyword}: each of the centers needs {dimensions} coordinate(s), one "
                    f"for each column, but has {centres.shape[1]}"
                )
            return centres
        size = self.pilot_size(look)
        if dimensions == 1 or self.domain is not None:
            return fill_box(self._box(look), size)
        points = look.distinct_points(self.variables)
        if len(points) < size and self.size is not None:
            message = (
                f"{self!r} has {len(points)} centres, as there are no more different rows; "
                "lower size to match, or give centers"
            )
            look.notes.append(Note("basis-reduced", message))
        return cluster_centres(points, size)


def _points(owner: str, centers: Any) -> tuple[Any, ...]:
    if not options.is_list(centers) or len(centers) == 0:
        raise BasisfitError(f"{owner}: centers must be a list of positions; for a count use size")
    require_few_functions(len(centers), owner)
    rows = centers.to_numpy() if hasattr(centers, "columns") else centers
    if not any(map(options.is_list, rows)):
        return options.positions(owner, "centers", rows)
    points = tuple(options.positions(owner, "centers", row) for row in rows)
    if len(set(map(len, points))) > 1:
        raise BasisfitError(f"{owner}: the centers differ in their number of coordinates")
    return points
