"""An estimate under constraints: the nearest to the free one that meets them.

The objective rises from its free minimum ŵ by (w − ŵ)ᵀC⁻¹(w − ŵ), where C is the covariance. So
the free estimate holds all that is needed, whichever solver found it.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from basisfit._errors import BasisfitError, Note, listing
from basisfit._limits import MOST_FUNCTIONS
from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats, Mask
from basisfit.bases.design import Design
from basisfit.solvers.covariance import DenseCovariance
from basisfit.solvers.directions import QR_ROUNDING
from basisfit.solvers.estimate import Estimate
from basisfit.solvers.inequalities import ShortestStep, shortest_step, truncated_svd, unit_normals
from basisfit.solvers.least_squares import output_scales
from basisfit.solvers.notes import LEAST_FREEDOM
from basisfit.solvers.penalties import Penalty
from basisfit.solvers.prior import graded_qr
from basisfit.summary.summary import Summary

# A direction that the rows leave open counts as this many times less sure than a column alone.
# Moving along it then costs 1e-10 of what the others do, and five digits of the search.
_UNDETERMINED = 1e5
# In Mallows's Cp: a gain below the price of one more weight is not worth a change.
CLEAR_GAIN = 2.0
# λ is lowered by at most this many decades, which cross its whole range,
_MOST_DECADES = 20
# and no further once Cp is this far above its best.
_CLEAR_LOSS = 15.0
# The chance of telling a user whose constraints are true that the rows contradict them.
_FALSE_ALARMS = 1e-3

# A constraint's label, its functionals, their least value, and whether they must equal it.
_Rows = tuple[str, Floats, float | tuple[float, ...], bool]


class ConflictError(BasisfitError):
    """No curve of the model meets these constraints."""


class ConstrainedProblem:
    """A design's constraints, as ``functionals`` · (working weights) ≥ ``least``, or = if exact."""

    def __init__(self, design: Design, summary: Summary, variance: float | None) -> None:
        if design.size > MOST_FUNCTIONS:
            raise BasisfitError(
                f"constraints take a model of at most {MOST_FUNCTIONS:,} basis functions, and this "
                f"has {design.size:,}; use fewer levels or knots, or drop the constraints"
            )
        self.design, self.summary, self.variance = design, summary, variance
        parts = [*self._shapes(), *self._points(), *self._bounds()]
        labels, functionals, least, exact = zip(*parts, strict=True)
        counts = list(map(len, functionals))
        self.labels, self.exact = np.repeat(labels, counts), np.repeat(exact, counts)
        self.functionals = np.vstack(functionals)
        least = np.repeat([np.broadcast_to(one, summary.outputs) for one in least], counts, axis=0)
        self.least = least - np.outer(self.functionals[:, 0], summary.target_shift)
        self._magnitudes = np.abs(least) + np.abs(self.least)

    def estimate(self, penalty: Penalty, solve: Callable[[Penalty], Estimate]) -> Estimate:
        """Impose the constraints on the free estimate, or on one with less smoothing.

        A curve that is smooth enough for the rows may be too stiff to meet a constraint near
        them. So where the constraints cost much, lower λ are tried, and judged by Mallows's Cp.
        """
        if not penalty.solver.is_linear:
            raise BasisfitError(
                f"{penalty!r} cannot be combined with constraints, which need a quadratic "
                "penalty; use penalty='auto', None, Ridge or Smooth"
            )
        free = solve(penalty)
        best, residual_df = self._imposed(free), self.summary.count - free.edf
        if self.variance is None and residual_df.min() < LEAST_FREEDOM:
            return best
        floor = 100 * output_scales(self.design, self.summary)[0]
        variance = (self.variance or free.rss / residual_df) + floor

        def cp(estimate: Estimate) -> float:
            return float((estimate.rss / variance + 2 * estimate.edf).sum())

        is_chosen = not penalty.rule.is_given and (penalty.shared or self.summary.outputs == 1)
        if is_chosen and ((best.rss - free.rss) / variance).sum() > CLEAR_GAIN:
            last, change = cp(best), 0.0
            # The constraints can be met, so a conflict here says that λ is lost in rounding.
            with suppress(ConflictError):
                for trial in self._less_smoothed(best, penalty, solve):
                    best = trial if cp(trial) < cp(best) - CLEAR_GAIN else best
                    # Changes grow as λ comes down from infinity, and fade as it nears zero.
                    before, change, last = change, abs(cp(trial) - last), cp(trial)
                    if last > cp(best) + _CLEAR_LOSS or change < min(before, CLEAR_GAIN):
                        break
        return replace(best, notes=(*best.notes, *self._about_cost(free, best, variance)))

    def _less_smoothed(
        self, start: Estimate, penalty: Penalty, solve: Callable[[Penalty], Estimate]
    ) -> Iterator[Estimate]:
        """Estimates with the λ of the constrained terms a decade lower each time."""
        lowered, lam = self._constrained_keys(start), {k: float(v[0]) for k, v in start.lam.items()}
        infinite = tuple(key for key in start.infinite_lam if key not in lowered)
        for _ in range(_MOST_DECADES if lowered else 0):
            lam |= {key: lam[key] / 10 for key in lowered}
            free = solve(replace(penalty, lam=min(lam.values()) if penalty.on_weights else lam))
            yield replace(self._imposed(free), infinite_lam=infinite)

    def _imposed(self, free: Estimate) -> Estimate:
        design, summary = self.design, self.summary
        weights, binding = free.weights.copy(), np.zeros(self.least.shape, dtype=bool)
        barred = []
        roots = [covariance.dense_root() for covariance in free.given_lam.covariances]
        for k in range(summary.outputs):
            root = np.hstack([roots[k % len(roots)], self._open_directions(free)])
            step, binding[:, k], own = self._step(weights[:, k], k, root)
            if step is None:
                raise self._conflict(binding[:, k])
            weights[:, k] += step
            barred.append(own)
            # Free weights may be vast, and a second step mends what their rounding left unmet.
            if step.any() and (step := self._step(weights[:, k], k, root).step) is not None:
                weights[:, k] += step
        found = {
            str(label): bool(binding[self.labels == label].any())
            for label in dict.fromkeys(self.labels)
        }
        if not binding.any():
            return replace(free, binding=found)

        columns = dict(zip(design.labels, design.slices, strict=True))
        return replace(
            free,
            weights=weights,
            coef=self._reported(weights, binding),
            covariances=tuple(
                DenseCovariance(self._given_equalities(root, free)) for root in roots
            ),
            rss=squared_norms(summary.residual_factor(weights)),
            edf=np.maximum(free.edf - list(map(self._freedom, barred)), 0),
            term_edf={
                label: np.maximum(edf - [self._freedom(own, columns[label]) for own in barred], 0)
                for label, edf in free.term_edf.items()
            },
            binding=found,
        ).widened(free.widenings)

    def _reported(self, weights: Floats, binding: Mask) -> Floats:
        """The reported weights. One that rests on a bound, or is held at zero, is exactly that."""
        design, layout, shift = self.design, self.design.layout, self.summary.design_shift
        coef = layout.convert(weights, shift, self.summary.target_shift)
        coef[np.abs(coef) <= QR_ROUNDING * (np.abs(layout.matrix(shift)) @ np.abs(weights))] = 0
        coef = layout.named(coef)
        for place, name in enumerate(design.names):
            if name in design.constraints.bounds:
                for label, (_, end) in _ends(design, name).items():
                    coef[place, binding[self.labels == label][0]] = end
                coef[place] = np.clip(coef[place], *design.constraints.bounds[name])
        return coef

    def _step(self, weights: Floats, output: int, root: Floats) -> ShortestStep:
        needs = self.least[:, output] - self.functionals @ weights
        summed = np.abs(self.functionals) @ np.abs(weights) + self._magnitudes[:, output]
        return shortest_step(self.functionals, needs, QR_ROUNDING * summed, root, self.exact)

    def _open_directions(self, free: Estimate) -> Floats:
        """Those that the rows do not determine, which the constraints may."""
        if not free.null.size:
            return np.zeros((self.summary.width, 0))
        squares = np.r_[0, self.summary.sums_of_squares(centred=False)[: self.design.size]]
        sizes = np.sqrt(np.where(squares > 0, squares, self.summary.total_weight))[:, None]
        # A function that a term holds at zero is listed too, though the rows do see it.
        seen = squared_norms(self.summary.image(free.null)) / squared_norms(free.null * sizes)
        return _UNDETERMINED * graded_qr(free.null[:, seen < _UNDETERMINED**-2] * sizes)[0] / sizes

    def _freedom(self, steps: Floats, columns: slice | None = None) -> float:
        """The degrees of freedom that lie in these steps of unit cost; or one term's share."""
        if columns is None:
            return float((self.summary.image(steps) ** 2).sum())
        own = np.zeros_like(steps)
        own[1:][columns] = steps[1:][columns]
        own[0] = -self.summary.offsets[: self.design.size] @ own[1:]
        return float((self.summary.image(own) * self.summary.image(steps)).sum())

    def _given_equalities(self, root: Floats, free: Estimate) -> Floats:
        """A covariance's root, conditional on the equalities. Inequalities leave it as it is."""
        whole = np.hstack([root, self._open_directions(free)])
        fixed = truncated_svd(unit_normals(self.functionals[self.exact], whole)[0])[2]
        return root - whole @ fixed.T @ fixed[:, : root.shape[1]]

    def _constrained_keys(self, estimate: Estimate) -> list[str]:
        """Those of ``lam`` whose terms a binding constraint bears on. A variance is left alone."""
        design, binding = self.design, [label for label, binds in estimate.binding.items() if binds]
        used = self.functionals[np.isin(self.labels, binding), 1:] != 0
        return [
            key
            for term, label, columns in zip(design.terms, design.labels, design.slices, strict=True)
            for key in estimate.lam
            if used[:, columns].any() and not term.is_random and f"{key}: ".startswith(f"{label}: ")
        ]

    def _conflict(self, rows: Mask) -> ConflictError:
        labels = list(dict.fromkeys(self.labels[rows].tolist()))
        if len(labels) == 1:
            return ConflictError(
                f"no curve of this model meets the constraint {labels[0]!r}; drop it, or add a term"
            )
        return ConflictError(
            f"the constraints {listing(labels)} conflict: no curve of this model meets them "
            "together; drop or loosen one"
        )

    def _about_cost(self, free: Estimate, found: Estimate, variance: Floats) -> Iterator[Note]:
        """True constraints cost at most a χ² in the freedom that they take."""
        from scipy.special import chdtri

        freedom = np.abs(free.edf - found.edf) + 1
        if ((found.rss - free.rss) / variance > chdtri(freedom, _FALSE_ALARMS)).any():
            yield Note(
                "constraint-contradicted",
                f"the rows speak against {listing(k for k, on in found.binding.items() if on)}: "
                f"the residual sum of squares rises from {free.rss.sum():.4g} to "
                f"{found.rss.sum():.4g}, more than chance explains; check the constraints, or give "
                "the model more freedom",
            )

    def _shapes(self) -> Iterator[_Rows]:
        design = self.design
        for term, label, columns in zip(design.terms, design.labels, design.slices, strict=True):
            others = [t for t in design.terms if t is not term and t.is_shown and not t.is_random]
            for shape, rows, is_level in term.shape_rows():
                shaped = {factor.label for factor in term.factorised() if factor.shaped}
                for other in others:
                    if is_level or shaped & {factor.label for factor in other.factorised()}:
                        raise BasisfitError(
                            f"{label} cannot be held {shape} beside {other.label}, which would "
                            "share that part of the curve; drop one, or join a category with *"
                        )
                functionals = np.zeros((len(rows), 1 + design.size))
                functionals[:, 1:][:, columns] = rows
                if is_level:
                    functionals += np.r_[1, -self.summary.design_shift]
                yield f"{label} {shape}", functionals, 0.0, False

    def _points(self) -> Iterator[_Rows]:
        for point in self.design.constraints.through:
            row = self.design.evaluate(point.batch, self.summary.design_shift)
            yield point.label, row, point.targets, True

    def _bounds(self) -> Iterator[_Rows]:
        design, names = self.design, np.array(self.design.names)
        if bounds := design.constraints.bounds:
            reported = design.layout.named(design.layout.matrix(self.summary.design_shift))
        for name, (low, high) in bounds.items():
            row = reported[names == name].sum(0, keepdims=True)  # a weight that was dropped is 0
            for label, (sign, end) in _ends(design, name).items():
                yield label, sign * row, sign * end, low == high


def _ends(design: Design, name: str) -> dict[str, tuple[int, float]]:
    """Each finite bound on a weight under its label, with the sign that makes it a lower one."""
    low, high = design.constraints.bounds[name]
    origin = design.searched.get(name, 0.0)  # a parameter's weight is a step from its value
    ends = {"=": (1, low)} if low == high else {">=": (1, low), "<=": (-1, high)}
    return {
        f"{name} {relation} {end + origin:g}": (sign, end)
        for relation, (sign, end) in ends.items()
        if np.isfinite(end)
    }
