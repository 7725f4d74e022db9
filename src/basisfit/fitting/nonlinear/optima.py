"""The best optimum of a sum of squares, and those that rival it: a scan, then descents."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats
from basisfit.fitting.nonlinear.descent import Effort, Linearisation, Optimum, descend
from basisfit.fitting.nonlinear.guesses import Clues, importance
from basisfit.fitting.nonlinear.models import TARGET, ParametricModel
from basisfit.fitting.nonlinear.periodogram import aliased_power, is_harmonic_of, strong_frequencies
from basisfit.fitting.nonlinear.projection import Background, Projection
from basisfit.rows.rows import Rows


class _ScanSize(NamedTuple):
    """The rows to scan on, the guesses for one parameter (more get four times), the descents."""

    rows: int
    guesses: int
    descents: int


# Sized by the simulations in benchmarks/equations.py, in which it finds the global optimum.
_THOROUGH = _ScanSize(2048, 256, 6)
# For a look round after a start has led to an optimum, which should cost next to nothing.
_GLANCE = _ScanSize(256, 64, 2)
# Enough to rank optima, where most descents that go on longer are bound for infinity.
_ROUGH = Effort(1e-9, 30)
# To rounding. NIST's problems converge within these steps, or are found by the scan.
_FINE = Effort(1e-22, 400)
# Standard errors either side of an optimum in which to look for others, as kinks make them.
_NEARBY = np.linspace(-4, 4, 33)
# A judgement. Each move is to a lower sum of squares, so this only bounds the time.
_MOST_MOVES = 10
# The periodogram's first suggestions, which are its three strongest lines and their subharmonics,
# and the share of a curve that the coarseness of its grid may miss.
_TRIED, _SLIP = 12, 0.1


class Landscape:
    """The sum of squares of some rows, and the optima found in it so far, the lowest first."""

    def __init__(
        self, model: ParametricModel, rows: Rows, background_of: Callable[[Rows], Background]
    ) -> None:
        self.projection = Projection(model, rows, background_of(rows))
        self._model, self._background_of = model, background_of
        self._optima: list[Optimum] = []

    def search(self, start: Floats) -> list[Optimum]:
        """The optimum to report, and then the others; none if the model is nowhere finite.

        Parameters whose start is NaN are scanned for. A start that leads to a minimum is
        respected, even if there is a lower one elsewhere; one that does not is set aside.
        """
        scanned, unknown = np.isnan(start), np.full(len(start), np.nan)
        if scanned.any():
            self._scan(start, _THOROUGH)
        else:
            self._descend_from([start], _FINE)
        if not scanned.all() and not (self._optima and self._optima[0].is_sound):
            scanned = np.isnan(unknown)
            self._scan(unknown, _THOROUGH)
        if not self._optima:
            return []
        # With the rest in place, one parameter may find what was hidden, such as a weak line.
        for alone in np.eye(len(start), dtype=bool)[scanned] if len(start) > 1 else ():
            self._scan(np.where(alone, np.nan, self._optima[0].at.point), _THOROUGH)
        self._look_nearby()
        self._optima[0] = self._polished(self._optima[0])
        for place, key in self._model.periods.items():
            if scanned[place] and self._optima[0].is_sound:
                self._take_fundamental(place, np.asarray(self.projection.rows.batch[key]))
        best = self._plainest(self._optima[0], start)
        if not scanned.any() and len(start) <= 2:
            self._scan(unknown, _GLANCE)
        return [best, *(o for o in self._optima if o.is_sound and not self._same(o, best))]

    def _polished(self, optimum: Optimum) -> Optimum:
        return self._below(optimum.at.point, _FINE) or optimum

    def _below(self, point: Floats, effort: Effort = _ROUGH) -> Optimum | None:
        linearise, box = self.projection.linearise, self._model.box
        start = linearise(box.clipped(point))
        return descend(linearise, start, box, effort, self._model.has_kinks) if start else None

    def _descend_from(self, points: Iterable[Floats], effort: Effort = _ROUGH) -> None:
        for found in filter(None, (self._below(point, effort) for point in points)):
            alike = [optimum for optimum in self._optima if self._same(optimum, found)]
            if all(optimum.is_sound < found.is_sound for optimum in alike):
                others = [optimum for optimum in self._optima if optimum not in alike]
                self._optima = sorted([*others, found], key=lambda optimum: optimum.at.rss)

    def _scan(self, known: Floats, scan: _ScanSize) -> None:
        """Add the optima below the best guesses at the parameters that are NaN in ``known``."""
        model, rows = self._model, self.projection.rows
        builds_on_best = self._optima and not np.isnan(known).all()
        residuals = self._optima[0].at.residuals if builds_on_best else self._variation()
        names = {name for shape in model.shapes for name in shape.names} - {*model.names, TARGET}
        columns = {TARGET: rows.targets[:, 0]} | {n: np.asarray(rows.batch[n]) for n in names}
        clues = Clues(model.names, model.shapes, model.box, columns, residuals)
        points = clues.guesses(known, scan.guesses * (1 if np.isnan(known).sum() == 1 else 4))
        if len(rows) <= scan.rows:
            self._descend_from(_lowest(points, self.projection.profile(points), scan.descents))
            return
        few = _thinned(rows, residuals, scan.rows)
        sketch = Landscape(model, few, self._background_of)
        sketch._descend_from(optimum.at.point for optimum in self._optima)
        seen = list(sketch._optima)
        sketch._descend_from(_lowest(points, sketch.projection.profile(points), scan.descents))
        # A few rows know their sum of squares to √(2/rows) of itself; allow five times that.
        most = min((o.at.rss for o in sketch._optima), default=0) * (1 + 5 * np.sqrt(2 / len(few)))
        self._descend_from(o.at.point for o in sketch._optima if o not in seen and o.at.rss <= most)

    def _variation(self) -> Floats:
        """The residuals that the background and a constant leave."""
        targets, roots = self.projection.rows.targets[:, 0], self.projection.roots
        centred = (targets - np.average(targets, weights=roots**2)) * roots
        return self.projection.background.removed(centred)[: len(targets)]

    def _look_nearby(self) -> None:
        for _ in range(_MOST_MOVES if self._model.has_kinks else 0):
            best = self._optima[0]
            for axis in best.at.directions.T * np.sqrt(best.at.variance):
                points = self._model.box.clipped(best.at.point + np.outer(_NEARBY, axis))
                rss = np.r_[-np.inf, self.projection.profile(points), -np.inf]
                dips = (rss[1:-1] < rss[:-2]) & (rss[1:-1] < rss[2:]) & (_NEARBY != 0)
                self._descend_from(points[dips | (np.abs(_NEARBY) == 2)])
            if self._optima[0] is best:
                return

    def _take_fundamental(self, place: int, x: Floats) -> None:
        """Prefer the period that the curve's own lines suggest, if it is as good but for noise.

        A multiple of the true period fits as well by its harmonics, and on even rows so does one
        whose harmonic is an alias of it. Neither is an answer, or a rival.
        """
        found, box, roots = self._optima[0], self._model.box, self.projection.roots
        curve = self._variation() - found.at.residuals
        # About the 99.9% point of what idle harmonics would gain by fitting noise.
        noise = (2 * len(found.at.weights) + 6) * found.at.variance
        periods = 1 / strong_frequencies(x, curve, 1 / box.high[place], 1 / box.low[place])[:_TRIED]
        points = np.where(np.arange(len(box.low)) == place, periods[:, None], found.at.point)
        is_near = self.projection.profile(points) < found.at.rss + noise + _SLIP * curve @ curve
        best = found
        for other in filter(None, map(self._below, points[is_near])):
            own = curve + found.at.residuals - other.at.residuals
            aliased = aliased_power(
                x, own, roots, other.at.point[place], len(other.at.weights) // 2
            )
            if other.at.rss < found.at.rss + noise and aliased < noise:
                best = self._polished(other)
                break
        period = best.at.point[place]
        others = (o for o in self._optima if not is_harmonic_of(x, period, o.at.point[place]))
        self._optima = [best, *others]

    def _plainest(self, best: Optimum, start: Floats) -> Optimum:
        """Of the ways to write this curve: with the fewest minus signs, ascending, and near 0."""
        scanned, signs = np.isnan(start), np.where(start < 0, -1, 1)

        def awkwardness(at: Linearisation) -> tuple[float, ...]:
            flipped = (signs * at.point < 0) & ~(self._model.phases & scanned)
            return flipped.sum(), (at.weights < 0).sum(), *np.abs(at.point[scanned])

        for _ in range(len(start)):
            point = best.at.point
            swapped = point.copy()
            swapped[scanned] = point[scanned][::-1]
            points = [swapped, signs * np.abs(point)]
            for one in np.eye(len(start), dtype=bool):
                points += [np.where(one, signs * np.abs(point), point)]
                for turn in (0, np.pi) if (one & self._model.phases & scanned).any() else ():
                    points += [np.where(one, (point + turn + np.pi) % (2 * np.pi) - np.pi, point)]
            others = (
                p for p in points if (p != point).any() and (self._model.box.clipped(p) == p).all()
            )
            forms = (replace(best, at=at) for at in map(self.projection.linearise, others) if at)
            alike = [best, *(form for form in forms if self._same(form, best))]
            if (plainest := min(alike, key=lambda form: awkwardness(form.at))) is best:
                break
            best = self._polished(plainest)
        return best

    def _same(self, first: Optimum, second: Optimum) -> bool:
        """Whether their curves differ by under a hundredth of a standard error."""
        gap = squared_norms(first.at.residuals - second.at.residuals)
        return bool(gap <= 1e-4 * first.at.variance)


def _lowest(points: Floats, rss: Floats, count: int) -> Floats:
    """The best two points, and then the best of those that lie below all their neighbours."""
    order = np.argsort(rss, kind="stable")[: np.isfinite(rss).sum()]
    varying = [np.unique(values, return_inverse=True)[1] for values in points[order].T]
    ranks = np.column_stack([r / r.max() for r in varying if r.any()] or [np.zeros(len(order))])
    chosen = []
    for place in range(-(-len(order) // 4)):
        nearest = np.argsort(np.abs(ranks - ranks[place]).max(1))[: 1 + 4 * ranks.shape[1]]
        if place < 2 or nearest.min() >= place:
            chosen.append(order[place])
        if len(chosen) == count:
            break
    return points[chosen]


def _thinned(rows: Rows, residuals: Floats, count: int) -> Rows:
    """About so many rows, more of them where the residuals are large, weighted to stand for all."""
    chances = np.minimum(count * importance(residuals), 1)
    kept = np.flatnonzero(np.random.default_rng(0).random(len(rows)) < chances)
    return rows.take(kept).reweighted(1 / chances[kept])
