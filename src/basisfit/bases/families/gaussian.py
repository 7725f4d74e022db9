"""Gaussian bumps in one or more inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._numerics.bumps import compiled_bumps
from basisfit._numerics.kernel import worth_compiling
from basisfit._plain import storable
from basisfit._types import Floats, Mask
from basisfit.bases.basis import Family
from basisfit.bases.families.centred import CentredFamily, CentredTerm
from basisfit.bases.families.process import process_term
from basisfit.bases.term import Term
from basisfit.formula.variable import Variable
from basisfit.formula.writer import Code, Index, WeightedSum, Writer
from basisfit.io.batch import Batch
from basisfit.rows.survey import Look

# Expanding ‖x − μ‖² costs about ε‖μ‖² (in widths), so centres farther out are subtracted.
_FARTHEST_EXPANDED = 1e3
# Scaling x and μ before they are subtracted costs about ε‖μ‖.
_FARTHEST_SCALED = 1e3
# exp is slow where it underflows, and so is any arithmetic on what it returns there.
_LOWEST_EXPONENT = -300.0
# Under the kernel's penalty more bumps never overfit, and this many take a fraction of a second.
_PROCESS_SIZE = 400


@storable("gaussian")
@dataclass(frozen=True, eq=False)
class GaussianTerm(CentredTerm):
    """exp(−½ Σᵢ ((xᵢ − μⱼᵢ)/sᵢ)²)."""

    keyword = "gaussian"

    @cached_property
    def _origin(self) -> Floats:
        return self.centres.mean(0)

    @cached_property
    def _scaled(self) -> Floats:
        return (self.centres - self._origin) / self.widths

    @cached_property
    def _reach(self) -> float:
        return float(np.abs(self._scaled).max())

    @cached_property
    def _expansion(self) -> Floats | None:
        """Rows (μ, −½‖μ‖², 1), which against (z, 1, −½‖z‖²) give every exponent in one product."""
        norms = (self._scaled**2).sum(1)
        if len(self.inputs) == 1 or norms.max() > _FARTHEST_EXPANDED:
            return None
        return np.column_stack([self._scaled, -norms / 2, np.ones(self.size)])

    def evaluate(self, batch: Batch) -> Floats:
        points = self.points(batch)
        if worth_compiling(batch.total * self.size // 100) and self._reach <= _FARTHEST_SCALED:
            z = (points - self._origin) / self.widths
            return compiled_bumps(z, self._scaled, _LOWEST_EXPONENT)
        if self._expansion is None:
            exponents = self.scaled_gaps(points[:, 0]) ** 2
            for axis in range(1, len(self.inputs)):
                exponents += self.scaled_gaps(points[:, axis], axis) ** 2
            exponents *= -0.5
        else:
            z = (points - self._origin) / self.widths
            lifted = np.column_stack([z, np.ones(len(z)), -np.einsum("ij,ij->i", z, z) / 2])
            exponents = (self._expansion @ lifted.T).T
        if exponents.min(initial=0) < _LOWEST_EXPONENT:
            reached = exponents >= _LOWEST_EXPONENT
            return np.exp(np.maximum(exponents, _LOWEST_EXPONENT)) * reached
        return np.exp(exponents, out=exponents)

    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        axis = self.inputs.index(variable)
        offsets = self.scaled_gaps(self.points(batch)[:, axis], axis)
        return self.evaluate(batch) * offsets / -self.widths[axis]

    def integral(self, variable: Variable, start: Batch, end: Batch) -> tuple[Floats, Mask]:
        from scipy.special import erf

        axis, low, high = self.inputs.index(variable), self.points(start), self.points(end)
        others = np.delete((low[0] - self.centres) / self.widths, axis, axis=1)
        heights, width = np.exp(-(others**2).sum(1) / 2), self.widths[axis]
        a, b = (erf(self.scaled_gaps(x[:, axis], axis) / np.sqrt(2)) for x in (low, high))
        return heights * width * np.sqrt(np.pi / 2) * (b - a), (high - low)[:, axis] > width

    def written(self, out: Writer) -> WeightedSum:
        gaps = out.gaps(self.inputs, self.centres)

        def bump(j: Index) -> Code:
            scaled = zip(gaps(j), self.widths, strict=True)
            return out.call("exp", out.add([out.call("square", g / s) for g, s in scaled]) * -0.5)

        return lambda w: out.total(self.size, lambda j: w(j) * bump(j))


class Gaussian(CentredFamily):
    """Bumps φⱼ(x) = exp(−‖x − μⱼ‖² / 2s²), in all the columns jointly.

    Parameters
    ----------
    *columns : str
        With none, every input.
    size : int, optional
        The number of bumps. By default it is chosen from the data.
    centers : array_like, optional
        The μⱼ, shape (size,) or (size, columns). By default evenly spaced over ``domain``;
        in several columns with no domain, the centres of clusters of rows.
    width : float or str, or one for each column, optional
        s. By default it follows the spacing of the centres, in each column's own units.
    domain : (float, float), or one such pair for each column, optional
    kernel : bool, default False
        Makes the term a Gaussian process on a table's columns as they come. Each bump is a blend
        of Gaussians of all widths, 1/(1 + ‖x − μⱼ‖²/2s²), and the penalty is wᵀKw, for K their
        values at the centres. Gaps and outliers are treated as by `Curve`, a skewed number goes in
        as a shifted logarithm, and text is taken too. ``width`` is in standard deviations, by
        default √(columns).

    Examples
    --------
    >>> import basisfit as bf
    >>> bump = bf.Gaussian(centers=[0], width=1)
    >>> bf.fit(bump, [0, 1, 2], [3, 2, 1], penalty=None).design([0, 1]).round(4)
    array([[1.    , 1.    ],
           [1.    , 0.6065]])
    """

    keyword = "gaussian"
    width_per_spacing = 1.25
    term = GaussianTerm
    defaults = {"kernel": False}  # noqa: RUF012

    def __init__(
        self,
        *columns: str | Variable,
        size: int | None = None,
        centers: Sequence[Any] | Floats | None = None,
        width: float | str | Sequence[float | str] | None = None,
        domain: Sequence[Any] | None = None,
        kernel: bool = False,
    ) -> None:
        super().__init__(*columns, size=size, centers=centers, width=width, domain=domain)
        if not isinstance(kernel, bool):
            raise BasisfitError(f"gaussian: kernel must be True or False, not {kernel!r}")
        if kernel and (centers is not None or domain is not None):
            raise BasisfitError(
                "gaussian: with kernel=True the centres come from the rows; leave out centers "
                "and domain"
            )
        self.kernel = kernel

    @property
    def takes_text(self) -> bool:  # type: ignore[override]
        return self.kernel

    takes_gaps = takes_text

    def freeze(self, look: Look) -> Term:
        if not self.kernel:
            return super().freeze(look)
        widths = [width or np.sqrt(len(self.variables)) for width in self._widths]
        if any(isinstance(width, str) for width in widths):
            raise BasisfitError(f"{self!r}: give each width as a number of standard deviations")
        return process_term(self.variables, widths, self.size or _PROCESS_SIZE, look)

    def ladders(self, look: Look) -> list[list[Family]]:
        return [] if self.kernel else super().ladders(look)
