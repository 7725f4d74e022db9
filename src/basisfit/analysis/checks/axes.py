"""The quantities along which residuals are compared: inputs, phases and the fitted value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from basisfit._types import Floats, Integers
from basisfit.analysis.checks.residuals import Residuals, uniform
from basisfit.bases.term import Term
from basisfit.formula.variable import Variable
from basisfit.io.batch import Kind, Labels
from basisfit.model.state import State

_MOST_AXES = 8  # bounds the time, as pairs of axes are tested too
_MOST_LEVELS = 24  # bounds the indicators that one test has to pay for; a judgement


class Role(Enum):
    """What an axis measures."""

    NUMBER = auto()
    CATEGORY = auto()
    PHASE = auto()
    FITTED = auto()


@dataclass(frozen=True, eq=False)
class Axis:
    """A value for each examined row. A category's values number its ``levels``."""

    role: Role
    label: str
    values: Floats
    variable: Variable | None = None
    levels: tuple[str, ...] = ()
    is_date: bool = False
    period: float = np.nan

    @cached_property
    def order(self) -> Integers:
        """The rows by ascending value. Ties go by lot, for a file may list them by target."""
        shuffled = np.argsort(uniform(len(self.values), 2))
        return shuffled[np.argsort(self.values[shuffled], kind="stable")]

    @cached_property
    def _distinct(self) -> tuple[Integers, Integers]:
        _, places, counts = np.unique(self.values, return_inverse=True, return_counts=True)
        return places, counts

    @property
    def input(self) -> Variable:
        """Its ``variable``, which all but the fitted value have."""
        assert self.variable is not None
        return self.variable

    @property
    def places(self) -> Integers:
        """Each row's value, as its rank among the different ones."""
        return self._distinct[0]

    @property
    def distinct(self) -> int:
        """The number of different values."""
        return len(self._distinct[1])

    @cached_property
    def ranks(self) -> Floats:
        """In (0, 1), and equal for equal values."""
        places, counts = self._distinct
        return ((np.cumsum(counts) - counts / 2) / len(places))[places]

    @cached_property
    def centred(self) -> Floats:
        """The values mapped onto [−1, 1]."""
        low, high = self.values.min(), self.values.max()
        return 2 * ((self.values - low) / (high - low)) - 1

    def waves(self, most: int) -> Floats:
        """Functions of the axis as columns, the smoothest first; a category's indicators."""
        if self.role is Role.CATEGORY:
            places, counts = self._distinct
            commonest = np.argsort(-counts, kind="stable")[1:_MOST_LEVELS]
            return (places[:, None] == commonest).astype(float)
        size = min(most, self.distinct - 1)
        if self.role is Role.PHASE:
            turn = np.exp(2j * np.pi * self.values)
            return _powers(turn, (size + 1) // 2).view(float)[:, :size]
        return np.ascontiguousarray(_powers(np.exp(1j * np.pi * self.ranks), size).real)

    def near(self, row: int) -> str:
        """Where a row lies, in words."""
        value = self.values[row]
        if self.role is Role.CATEGORY:
            level = repr(self.levels[int(value)]) if value >= 0 else "missing"
            return f"where {self.label} is {level}"
        if self.role is Role.PHASE:
            return f"where {self.label} is {value:.2f}"
        if self.is_date:
            return f"near {self.label} = {np.datetime64(round(value), 'D')}"
        share = np.abs(self.values).max() / np.ptp(self.values)
        digits = 3 + max(int(np.log10(share)), 0)
        return f"near {self.label} = {float(f'{value:.{digits}g}'):.15g}"


def _powers(turn: np.ndarray, size: int) -> np.ndarray:
    return np.cumprod(np.broadcast_to(turn[:, None], (len(turn), size)), axis=1)


def axes_of(state: State, residuals: Residuals) -> tuple[list[Axis], float]:
    """The most promising axes, and how many there were for each one kept."""
    batch, axes = residuals.rows.batch, []
    fixed = {v for term in state.design.terms if not term.is_random for v in term.variables}
    read = {variable.columns for variable in fixed}
    for variable in state.design.variables:
        if variable.key in state.design.optional_columns:  # its levels are too small to compare
            continue
        if variable not in fixed and variable.columns in read:  # a random slope's own origin
            continue
        column, label = batch[variable.key], variable.label
        if isinstance(column, Labels):
            codes = column.codes.astype(float)
            axes.append(Axis(Role.CATEGORY, label, codes, variable, column.levels))
        else:
            dated = state.schema.kinds.get(variable.key) is Kind.DATE
            values = _filled(column)
            axes.append(Axis(Role.NUMBER, label, values, variable, is_date=dated))
    axes = [axis for axis in axes if np.ptp(axis.values) > 0]
    offered = len(axes)
    if offered > _MOST_AXES:
        clipped = np.clip(residuals.values, -3, 3)
        both = np.array([clipped - clipped.mean(), np.abs(clipped) - np.abs(clipped).mean()])
        both /= np.maximum(both.std(1, keepdims=True), 1e-12)
        axes = sorted(axes, key=lambda axis: -_promise(axis, both))[:_MOST_AXES]
    for term in filter(is_harmonic, state.design.terms):
        for variable, period in term.periods.items():
            phase = np.round(np.asarray(batch[variable.key]) % period / period, 9) % 1
            axes.append(
                Axis(Role.PHASE, f"the phase of {term.label}", phase, variable, period=period)
            )
    fitted = state.mean(batch)[:, residuals.output]
    if len(state.design.variables) > 1 or (axes and _turns(fitted[axes[0].order])):
        axes.append(Axis(Role.FITTED, "the fitted value", fitted))
    return [axis for axis in axes if np.ptp(axis.values) > 0], max(offered / _MOST_AXES, 1)


def _filled(column: Floats) -> Floats:
    """With the median where a row has no value, as some terms allow."""
    is_known = np.isfinite(column)
    if is_known.all():
        return np.ascontiguousarray(column)
    return np.where(is_known, column, np.median(column[is_known]) if is_known.any() else 0.0)


def _turns(curve: Floats) -> bool:
    """Whether a curve rises and falls so often that its height is an axis in its own right."""
    return bool(np.abs(np.diff(curve)).sum() > 2.5 * np.ptp(curve))


def groups_of(state: State, residuals: Residuals, unused: Sequence[str]) -> list[Axis]:
    """The columns whose levels may group the rows: the model's own, and then those ``unused``."""
    within = state.noise.description(state.noise_sd).get("within")
    names = (
        [v.key for v in state.design.categories] + ([str(within)] if within else []) + list(unused)
    )
    groups = []
    for name in dict.fromkeys(names):
        column = residuals.rows.batch[name]
        if isinstance(column, Labels):
            values, levels = column.codes.astype(float), column.levels
        else:
            values, levels = _filled(column), ()
        groups.append(Axis(Role.CATEGORY, name, values, Variable(name), levels))
    return [group for group in groups if group.distinct > 1]


def is_harmonic(term: Term) -> bool:
    """Whether the term repeats, and has as much detail in a period as the user gave it."""
    return bool(term.periods and term.size_option) and not term.is_penalised


def _promise(axis: Axis, both: Floats) -> float:
    """How much a cubic in the axis explains of the residuals or their sizes, as a χ²."""
    if axis.is_date or axis.role is Role.CATEGORY:
        return np.inf
    x = axis.centred - axis.centred.mean()
    square = x * x
    powers = np.array([x, square - square.mean(), x * (square - square @ square / square.sum())])
    sizes = np.einsum("ij,ij->i", powers, powers) + 1e-9
    return float(((both @ powers.T) ** 2 / sizes).sum(1).max())


def with_role(axes: list[Axis], *roles: Role) -> list[Axis]:
    """Those of the axes that have one of these roles."""
    return [axis for axis in axes if axis.role in roles]
