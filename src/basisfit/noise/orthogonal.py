"""Uncertain inputs as well as targets: orthogonal distance regression, and York's line.

χ² = Σ ((y − f(x̂))/σ_y)² + ((x̂ − x)/σₓ)² is minimised over the weights and each row's true x̂.
About x̂, where f has the slope b, a row is one of target y + b · (x̂ − x) and weight
1/(σ_y² + b²σₓ²). Refitting those rows is a Gauss–Newton step with every x̂ eliminated, so the
covariance of the last refit allows for them all.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.bases.design import block_length
from basisfit.model.state import State
from basisfit.noise.family import NoiseFamily, Refitter, unsettled
from basisfit.noise.known import KnownNoise
from basisfit.noise.surface import Surface
from basisfit.rows.computed import plus_offsets, with_computed
from basisfit.rows.rows import Rows, concatenate
from basisfit.rows.sample import Sample
from basisfit.rows.uncertainties import sigma_key
from basisfit.summary.summary import Summary

# Limits on cost. Both searches gain a steady share in each step, and ten or twenty steps are usual.
_MOST_STEPS, _MOST_ROUNDS = 100, 200
# In standard errors, a step that ends either search; and one that does if rounding stalls it.
_SETTLED, _STALLED = 1e-9, 1e-4


@storable("orthogonal-noise")
@dataclass(frozen=True, eq=False)
class OrthogonalNoise(KnownNoise):
    """Stated noise in ``columns`` too. ``variance`` is the geometric mean of the targets' σ²."""

    curve: Surface
    columns: tuple[str, ...]
    variance: float
    keyword = "orthogonal"
    spelling = "an uncertain input in sigma"
    is_white = False

    def law(self, sigma: str, weighted: bool) -> str:
        inputs = " and ".join(self.columns)
        return f"{super().law(sigma, weighted)} The stated errors of {inputs} are Gaussian too."

    def description(self, sigma: Floats) -> dict[str, Any]:
        return {**super().description(sigma), "inputs": list(self.columns)}

    def typical_variance(self, summary: Summary) -> float:
        return self.variance

    def standardised(self, sample: Sample, z: Floats) -> Floats:
        rows = self.adjusted(sample.rows)
        return rows.whitened(rows.targets - self.curve.values(rows.batch))

    def adjusted(self, rows: Rows) -> Rows:
        """Each row linearised about its nearest point on the curve."""
        pieces = rows.pieces(block_length(self.curve.design.size))
        return concatenate([self._nearest(piece) for piece in pieces] or [rows])

    def _nearest(self, rows: Rows) -> Rows:
        """Gauss–Newton in each row's (x̂ − x)/σₓ, halving any step that adds to its χ²."""
        moves, shares = np.zeros((len(rows), len(self.columns))), np.ones((len(rows), 1))
        _, costs, aims = self._about(rows, moves)
        for _ in range(_MOST_STEPS):
            steps = shares * (aims - moves)
            if not len(active := np.flatnonzero(np.abs(steps).max(1) > _SETTLED)):
                break
            _, cost, aim = self._about(rows.take(active), (moves + steps)[active])
            is_better = cost <= costs[active] * (1 + 1e-13)
            better = active[is_better]
            moves[better] += steps[better]
            costs[better], aims[better] = cost[is_better], aim[is_better]
            shares[active[~is_better]] /= 2
        return self._about(rows, moves)[0]

    def _about(self, rows: Rows, moves: Floats) -> tuple[Rows, Floats, Floats]:
        """The rows linearised about these moves, their χ² there, and the moves to try next."""
        design, old = self.curve.design, rows.batch
        sigmas = {c: np.asarray(old.loose.get(sigma_key(c), 0.0)) for c in self.columns}
        moved = {c: old[c] + sigmas[c] * move for c, move in zip(sigmas, moves.T, strict=True)}
        places = {name: place for name, place in old.places.items() if name not in moved}
        with np.errstate(all="ignore"):
            batch = replace(old, loose={**old.loose, **moved}, places=places)
            batch = with_computed(batch, design.variables)
            computed = batch.matrix([v.key for v in design.variables if v.is_computed])
            inside = np.asarray(np.isfinite(computed).all(1))
            if not inside.all():  # such as the log of a value that has moved below zero
                found, costs, aims = self._about(rows, moves * inside[:, None])
                return found, np.where(inside, costs, np.inf), aims
            slopes = np.zeros_like(moves)
            for slope, (column, sigma) in zip(slopes.T, sigmas.items(), strict=True):
                known = (v.derivative(batch, column) for v in design.offsets if column in v.columns)
                slope += design.derivative(batch, column) @ self.curve.weights[:, 0] + sum(known)
                slope[:] = np.nan_to_num(slope * sigma, posinf=1e100, neginf=-1e100)
        targets = plus_offsets(
            plus_offsets(rows.targets, old, design.offsets), batch, design.offsets, -1
        )
        errors, rises = (targets - self.curve.values(batch))[:, 0], (slopes * moves).sum(1)
        weights = 1 / (rows.root_weights**-2 + (slopes**2).sum(1))
        costs = (rows.root_weights * errors) ** 2 + (moves**2).sum(1)
        aims = slopes * (weights * (errors + rises))[:, None]
        return Rows(batch, targets + rises[:, None], weights, rows.counts), costs, aims


class OrthogonalFamily(NoiseFamily):
    """What ``sigma=`` asks for when it names inputs too."""

    keyword, spelling = OrthogonalNoise.keyword, OrthogonalNoise.spelling
    allows_detail = False
    known_variance = OrthogonalNoise.known_variance

    def estimate(self, plain: State, refitter: Refitter) -> State:
        schema, state = plain.schema, replace(plain, noise=KnownNoise())
        columns = tuple(name for name in schema.sigma if name in schema.input_columns)
        if not columns:  # the uncertain columns are all parts of the target
            return state
        if shared := set(columns).intersection(schema.targets[0].columns):
            raise BasisfitError(
                f"the uncertain input {min(shared)!r} is in the target too, so their errors are "
                "not independent; move it to the right side of the formula"
            )
        noise = OrthogonalNoise(Surface.of(state), columns, state.noise_sd[0] ** 2)
        sample, share, last = refitter.look.sample, 1.0, np.zeros(1)
        for _ in range(_MOST_ROUNDS):
            dataset = refitter.dataset.map(noise.adjusted)
            state = refitter.refitted(state, plain.design, dataset, refitter.look.survey)
            aim = Surface.of(state)
            change = aim.values(sample.batch) - noise.curve.values(sample.batch)
            step = change[:, 0] * np.sqrt(state.summary.total_weight / len(sample))
            size = np.linalg.norm(step)
            if size < _SETTLED or 0 < np.linalg.norm(last) <= size < _STALLED:
                return replace(state, noise=replace(noise, curve=aim))
            # A step that undoes most of the last has overshot.
            turned = (step * last).sum() < -0.5 * (last @ last)
            share, last = share / 2 if turned else min(1.2 * share, 1), step
            noise = replace(noise, curve=noise.curve.toward(aim, share))
        note = unsettled(self.spelling, "the inputs may be too uncertain for so flexible a curve")
        return replace(state, noise=noise, notes=(*state.notes, note))
