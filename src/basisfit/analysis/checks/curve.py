"""Curves that the basis has missed: along an input, round a cycle, or between two inputs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats
from basisfit.analysis.checks.axes import Axis, Role, with_role
from basisfit.analysis.checks.probes import Probe, log_p_if_uneven, probe
from basisfit.analysis.checks.span import Remainder

LEAST_SHARE = 0.05  # of the residuals' variance: less would lower σ by under 2.5%
_FEW = 8  # functions that hold most of a real curve, but not of a drift; a judgement
_MOST_PAIRED = 5  # ten pairs get cubics; among more axes, only straight lines are paired
_FEWEST_CYCLES = 3  # by judgement, fewer are just a curve
_NARROWEST_BUMP = 5  # in rows: by judgement, fewer are outliers
# A χ² that the best of many places must pass to have any hope in the full test.
_PROMISING = 12


@dataclass(frozen=True)
class Pattern:
    """A kind of curve to look for.

    Attributes
    ----------
    period
        Set for a cycle.
    chances
        The number of frequencies or places of which this was the best.
    """

    axes: tuple[Axis, ...]
    trials: Floats
    period: float | None = None
    chances: float = 1


@dataclass(frozen=True)
class MissedCurve:
    """A shape that the residuals follow, and the sum of squares that it explains.

    It is ``meandering`` if no few functions hold most of that, as with the drift of slow noise.
    """

    shape: Pattern
    probe: Probe
    explained: float
    meandering: bool


def curves(
    left: Remainder, axes: list[Axis], root_weights: Floats, log_level: float
) -> list[MissedCurve]:
    """Every shape that is both significant and large enough to matter, the clearest first."""
    # Single inputs are the likeliest culprits, so they keep their share however many pairs vie.
    families = [
        (0.6, list(_along(axes, left))),
        (0.1, list(_cycles(axes, left.clipped))),
        (0.1, list(_features(axes, left))),
        (0.2, list(_products(axes))),
    ]
    found = []
    for share, shapes in families:
        for shape in shapes:
            level = log_level + math.log(share / len(shapes) / shape.chances)
            fitted = probe(left.basis, shape.trials * root_weights[:, None], left.clipped, level)
            if fitted is None:
                continue
            columns, total = fitted.columns[:, : fitted.size], left.clipped @ left.clipped
            squares = (left.clipped @ columns) ** 2
            explained = float(squares.sum())
            by_chance = fitted.size * (total - explained) / (left.freedom - fitted.size)
            large = explained - by_chance > LEAST_SHARE * total
            if large and log_p_if_uneven(left.basis, columns, left.clipped) < level:
                meandering = squares[:_FEW].sum() < 0.75 * explained
                found.append(MissedCurve(shape, fitted, explained, meandering))
    return sorted(found, key=lambda curve: curve.probe.log_p + math.log(curve.shape.chances))


def _along(axes: list[Axis], left: Remainder) -> Iterator[Pattern]:
    """A cubic, which takes the slopes at the ends, then cosines finer than the fit's own."""
    numbers = with_role(axes, Role.NUMBER)
    spent = left.basis.shape[1]
    most = min((48 + 2 * spent) // min(max(len(numbers), 1), 3), 160, spent + left.freedom // 3)
    for axis in numbers:
        x = axis.centred
        cubic = np.column_stack([x, 2 * x * x - 1, x * (4 * x * x - 3)])
        yield Pattern((axis,), np.hstack([cubic, axis.waves(most)]))
    for axis in with_role(axes, Role.PHASE):
        yield Pattern((axis,), axis.waves(min(most, 40)))


def _cycles(axes: list[Axis], values: Floats) -> Iterator[Pattern]:
    """The highest peak of each input's periodogram, with two overtones."""
    numbers = with_role(axes, Role.NUMBER)
    for axis in numbers:
        highest = min((axis.distinct - 1) / 2, np.inf if axis.is_date or len(numbers) < 3 else 127)
        if highest < 4 * _FEWEST_CYCLES:
            continue
        cells, place = 4 << int(highest).bit_length(), (axis.centred + 1) / 2
        binned = np.bincount(np.rint(place * cells).astype(int), values)
        # Padding fourfold puts entry j at j/4 cycles over the range.
        power = np.abs(np.fft.rfft(binned, 4 * cells)) + 1e-300
        lowest = 4 * _FEWEST_CYCLES
        peak = lowest + int(power[lowest : int(4 * highest)].argmax())
        before, top, after = power[peak - 1 : peak + 2]
        if top <= max(before, after) or 2 * top**2 < _PROMISING * (values @ values):
            continue
        cycles = (peak + (after - before) / (2 * (2 * top - before - after))) / 4
        waves = np.exp(2j * np.pi * cycles * place)[:, None] ** np.arange(1, 4)
        # A drifting phase absorbs what is left of the error in the frequency.
        trials = np.column_stack([waves, waves[:, 0] * axis.centred]).view(float)
        yield Pattern((axis,), trials, float(np.ptp(axis.values)) / cycles, 4 * highest)


def _features(axes: list[Axis], left: Remainder) -> Iterator[Pattern]:
    """The clearest jump and the clearest bump on each input, which cosines would spread out."""
    count = len(left.clipped)
    for axis in with_role(axes, Role.NUMBER):
        if axis.distinct < 4 * _NARROWEST_BUMP:
            continue
        order, x = axis.order, axis.centred
        sums = np.r_[0, np.cumsum(left.clipped[order])]
        # A jump after row j has score Σe, and variance j less what the basis can imitate.
        imitated = squared_norms(np.cumsum(left.basis[order], axis=0).T)
        scores = sums[1:] ** 2 / np.maximum(np.arange(1, count + 1) - imitated, 1)
        row = _NARROWEST_BUMP + int(scores[_NARROWEST_BUMP:-_NARROWEST_BUMP].argmax())
        after, edge = x > x[order[row]], x - x[order[row]]
        if scores[row] * left.freedom > _PROMISING * (left.clipped @ left.clipped):
            trials = np.column_stack([after, edge, after * edge, edge**2, after * edge**2])
            yield Pattern((axis,), trials, chances=count)
        widths = _NARROWEST_BUMP << np.arange(max(count // (6 * _NARROWEST_BUMP), 1).bit_length())
        boxes = [(sums[width:] - sums[:-width]) ** 2 / width for width in widths]
        width, box = max(zip(widths, boxes, strict=True), key=lambda pair: pair[1].max())
        if box.max() * left.freedom > _PROMISING * (left.clipped @ left.clipped):
            u = (axis.ranks * count - box.argmax() - width / 2) / (width / 2)
            trials = np.exp(-u * u / 2)[:, None] * np.vander(u, 8, increasing=True)
            yield Pattern((axis,), trials, chances=count)


def _products(axes: list[Axis]) -> Iterator[Pattern]:
    paired = with_role(axes, Role.NUMBER, Role.CATEGORY)
    factors = {axis: _factors(axis) for axis in paired}
    for first, second in combinations(paired, 2):
        few = len(paired) <= _MOST_PAIRED
        a, b = (factors[axis] if few else factors[axis][:, :1] for axis in (first, second))
        yield Pattern((first, second), (a[:, :, None] * b[:, None, :]).reshape(len(a), -1))


def _factors(axis: Axis) -> Floats:
    if axis.role is Role.CATEGORY:
        columns = axis.waves(0)[:, :6]
    else:
        x = axis.centred - axis.centred.mean()
        columns = np.column_stack([x, x * x, x * x * x])[:, : axis.distinct - 1]
    return columns - columns.mean(0)
