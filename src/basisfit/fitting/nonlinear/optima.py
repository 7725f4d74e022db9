"""The best optimum of a sum of squares, and those that rival it: a scan, then descents."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats
from basisfit.fitting.nonlinear.descent import Box, Optimum, descend
from basisfit.fitting.nonlinear.guesses import Clues
from basisfit.fitting.nonlinear.projection import Projection
from basisfit.formula.expression import Expression
from basisfit.rows.rows import Rows

# Rows to scan on, and guesses for one parameter; for more, four times as many. In simulations of
# decays, peaks, steps and waves, twice as many found nothing more.
_SCAN = (2048, 384)
# The same, for a look round after a start has led to an optimum: it should cost next to nothing.
_GLANCE = (256, 96)
# Descents from each scan. In the same simulations the winner was nearly always among the first 3.
_STARTS = 5
# The share of the sum of squares still to gain at which a descent can be ranked, and is final.
_ROUGH, _FINE = 1e-9, 1e-22
# Standard errors either side of an optimum in which to look for others, as kinks make them.
_NEARBY = np.linspace(-4, 4, 33)
# Each move is to a lower sum of squares; with a kink at every row, two or three are usual.
_MOST_MOVES = 10


class Landscape:
    """The sum of squares of some rows, and the optima found in it so far.

    ``projection_of`` gives the model on any rows. ``shapes`` are as in `Clues`.
    """

    def __init__(
        self,
        rows: Rows,
        projection_of: Callable[[Rows], Projection],
        names: Sequence[str],
        shapes: Sequence[Expression],
        box: Box,
    ) -> None:
        self.projection, self._projection_of = projection_of(rows), projection_of
        self._names, self._shapes, self._box = names, shapes, box
        self.optima: list[Optimum] = []

    def search(self, start: Floats) -> tuple[Optimum, list[Optimum]] | None:
        """The optimum to report, and the others; None if the model is nowhere finite.

        A start that leads to a minimum is respected, even if there is a lower one elsewhere.
        Parameters whose start is NaN are scanned for.
        """
        unknown = np.full(len(start), np.nan)
        self.scan(start, _SCAN) if np.isnan(start).any() else self.descend_from([start], _FINE)
        is_settled = bool(self.optima) and self.optima[0].is_sound
        if not is_settled and not np.isnan(start).all():
            self.scan(unknown, _SCAN)
        if not self.optima:
            return None
        is_led = is_settled and not np.isnan(start).any()
        if not is_led and len(start) > 1:
            # With the rest in place, one parameter may find what was hidden, such as a weak line.
            for place in np.flatnonzero(np.isnan(start) | (not is_settled)):
                self.scan(np.where(np.arange(len(start)) == place, np.nan, self.point), _SCAN)
        self._look_nearby()
        best = self.polished(self.optima[0] if is_led else self._plainest(start))
        if is_led and len(start) <= 2:
            self.scan(unknown, _GLANCE)
        return best, [o for o in self.optima if o.converged and not self._same(o, best)]

    @property
    def point(self) -> Floats:
        """The best so far."""
        return self.optima[0].at.point

    def polished(self, optimum: Optimum) -> Optimum:
        """To the last digit."""
        if not optimum.converged:
            return optimum
        return descend(self.projection.linearise, optimum.at, self._box, _FINE)

    def descend_from(self, points: Iterable[Floats], tolerance: float = _ROUGH) -> None:
        """Add the optimum below each point."""
        for point in points:
            if (start := self.projection.linearise(self._box.clipped(point))) is None:
                continue
            found = descend(self.projection.linearise, start, self._box, tolerance)
            alike = [optimum for optimum in self.optima if self._same(optimum, found)]
            if all(optimum.is_sound < found.is_sound for optimum in alike):
                others = [optimum for optimum in self.optima if optimum not in alike]
                self.optima = sorted([*others, found], key=lambda optimum: optimum.at.rss)

    def scan(self, known: Floats, effort: tuple[int, int]) -> None:
        """Add the optima below the best guesses at the parameters that are NaN in ``known``."""
        rows, residuals = self.projection.rows, self._unexplained(known)
        columns = {n: np.asarray(rows.batch[n]) for s in self._shapes for n in s.names if n not in self._names}
        clues = Clues(self._names, self._shapes, self._box, columns, residuals)
        points = clues.guesses(known, effort[1] * (1 if np.isnan(known).sum() == 1 else 4))
        if len(rows) <= effort[0]:
            self.descend_from(_lowest(points, self.projection.profile(points)))
            return
        few = _thinned(rows, residuals, effort[0])
        sketch = Landscape(few, self._projection_of, self._names, self._shapes, self._box)
        sketch.descend_from(optimum.at.point for optimum in self.optima)
        seen = list(sketch.optima)
        sketch.descend_from(_lowest(points, sketch.projection.profile(points)))
        # On a few rows the sum of squares is known to about √(2/rows); allow five times that.
        most = min((o.at.rss for o in sketch.optima), default=0) * (1 + 5 * np.sqrt(2 / len(few)))
        self.descend_from(o.at.point for o in sketch.optima if o not in seen and o.at.rss <= most)

    def _unexplained(self, known: Floats) -> Floats:
        """The residuals of the best optimum, if the scan builds on it; or else of no curve."""
        projection = self.projection
        targets = projection.rows.targets[:, 0]
        centred = (targets - np.average(targets, weights=projection.roots**2)) * projection.roots
        whole = projection.background.removed(centred)[: len(targets)]
        if not self.optima or np.isnan(known).all():
            return whole
        return self.optima[0].at.residuals

    def _look_nearby(self) -> None:
        for _ in range(_MOST_MOVES):
            best = self.optima[0]
            deviations = best.at.directions * np.sqrt(self.projection.variance(best.at))
            for axis in deviations.T if self.projection.model.has_kinks else ():
                points = self._box.clipped(best.at.point + np.outer(_NEARBY, axis))
                rss = np.r_[-np.inf, self.projection.profile(points), -np.inf]
                self.descend_from(points[(rss[1:-1] < rss[:-2]) & (rss[1:-1] < rss[2:])])
            if self.optima[0] is best:
                return

    def _plainest(self, start: Floats) -> Optimum:
        """Of the ways to write the best curve, that with the fewest minus signs, and ascending."""
        best, scanned = self.optima[0], np.flatnonzero(np.isnan(start))
        forms = [best]
        for order, signs in itertools.product(
            itertools.permutations(scanned), itertools.product([1, -1], repeat=len(scanned))
        ):
            point = best.at.point.copy()
            point[scanned] = point[list(order)] * signs
            there = self.projection.linearise(self._box.clipped(point))
            if there is not None and self._same(form := replace(best, at=there), best):
                forms.append(form)
        return min(forms, key=lambda o: ((o.at.point < 0).sum(), *o.at.point[scanned]))

    def _same(self, first: Optimum, second: Optimum) -> bool:
        """Whether their curves differ by under a hundredth of a standard error."""
        gap = squared_norms(first.at.residuals - second.at.residuals)
        return bool(gap <= 1e-4 * self.projection.variance(first.at))


def _lowest(points: Floats, rss: Floats) -> Floats:
    """The best two points, and the best of those that lie below all their neighbours."""
    order = np.argsort(rss, kind="stable")[: np.isfinite(rss).sum()]
    varying = [np.unique(values, return_inverse=True)[1] for values in points[order].T]
    ranks = np.column_stack([r / r.max() for r in varying if r.any()] or [np.zeros(len(order))])
    chosen = []
    for place in range(len(order)):
        nearest = np.argsort(np.abs(ranks - ranks[place]).max(1))[: 1 + 4 * ranks.shape[1]]
        if place < 2 or nearest.min() >= place:
            chosen.append(order[place])
        if len(chosen) == 1 + _STARTS or place > len(order) / 4:
            break
    return points[chosen]


def _thinned(rows: Rows, residuals: Floats, count: int) -> Rows:
    """About so many rows, more of them where the residuals are large, weighted to stand for all."""
    squares = (residuals / (np.abs(residuals).max() or 1)) ** 2
    chances = squares + (squares.mean() or 1)
    chances = np.minimum(chances * (count / chances.sum()), 1)
    kept = np.flatnonzero(np.random.default_rng(0).random(len(rows)) < chances)
    return rows.take(kept).reweighted(1 / chances[kept])
