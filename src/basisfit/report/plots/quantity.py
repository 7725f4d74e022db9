"""The thing on the vertical axis: an output's whole curve, or one term's part in it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from basisfit._types import Floats, Integers
from basisfit.analysis.calculus.parts import Part, distribution
from basisfit.io.batch import Batch
from basisfit.model.predictive import Predictive
from basisfit.report.plots.marks import plain
from basisfit.report.plots.scene import Scene
from basisfit.rows.computed import plus_offsets

LEVEL = 0.95  # the customary level, and the default of every interval


@dataclass(frozen=True)
class Ribbon:
    """An interval at each position."""

    name: str
    lower: Floats
    upper: Floats
    is_noise: bool


@dataclass(frozen=True, eq=False)
class Quantity:
    """A function of the inputs, with what the rows say of it.

    Attributes
    ----------
    observed
        A value for each row of the sample; None where there are none to show.
    is_term
        A term has no noise of its own, and its rows are partial residuals.
    """

    scene: Scene
    output: int
    name: str
    at: Callable[[Batch], Predictive]
    observed: Floats | None
    is_term: bool = False

    @staticmethod
    def whole(scene: Scene, output: int) -> Quantity:
        """The prediction of one output."""
        observed = None
        if scene.sample is not None:
            rows = scene.sample.rows
            observed = plus_offsets(rows.targets, rows.batch, scene.state.schema.offsets)[:, output]
        return Quantity(scene, output, scene.state.outputs[output], scene.predictive, observed)

    @staticmethod
    def term(scene: Scene, output: int, position: int, only: Integers | None = None) -> Quantity:
        """A term as `Fit.contributions` gives it, or ``only`` some of its functions.

        Each row is that plus the row's residual.
        """
        state, observed = scene.state, None
        part, name = Part.term(state, position), plain(state.design.labels[position], 30)
        kept = (
            np.ones(len(part.places))
            if only is None
            else np.isin(range(len(part.places)), 1 + only)
        )
        if scene.partial_residuals and scene.sample is not None and scene.residuals is not None:
            weights = state.estimate.weights[part.places, output, None] * kept[:, None]
            level = part.moments(part.constant * np.eye(1, len(weights)))[0] + part.offset
            weights[0] = level[0, output]
            own = part.design.combine(scene.sample.rows.batch, weights, part.shift, np.zeros(1))
            observed = (own + part.known(scene.sample.rows.batch))[:, 0] + scene.residuals[
                :, output
            ]

        def at(batch: Batch) -> Predictive:
            functionals = part.evaluate(batch)
            means, leverage, undetermined = part.moments(
                functionals if only is None else functionals * kept
            )
            outside = undetermined | part.outside(batch)
            return distribution(
                state, means + part.offset + part.known(batch), leverage, outside, "{}"
            )

        return Quantity(
            scene, output, f"{name} in {scene.state.outputs[output]}", at, observed, True
        )

    @property
    def rows_name(self) -> str:
        """What the points are."""
        return "partial residuals" if self.is_term else "data"

    @property
    def curve_name(self) -> str:
        """What the line is."""
        name = "term" if self.is_term else "fit"
        return f"{name} (no valid interval)" if self.scene.state.why_no_intervals else name

    def own(self, values: Floats) -> Floats:
        """This output's column."""
        return values if values.ndim == 1 else values[:, self.output]

    def bands(self, found: Predictive) -> list[Ribbon]:
        """The intervals that are valid, the wider first."""
        state = self.scene.state
        if state.why_no_intervals:
            return []
        bands = []
        if not self.is_term:
            name = f"{LEVEL:.0%} of new rows{' of weight 1' * bool(state.schema.weights)}"
            lower, upper = map(self.own, found.interval(LEVEL))
            bands.append(Ribbon(name, lower, upper, True))
        lower, upper = map(self.own, found.mean_interval(LEVEL))
        name = f"{LEVEL:.0%} for the {'term' if self.is_term else 'fit'}"
        return [*bands, Ribbon(name, lower, upper, False)]

    def fitted(self) -> Floats:
        """The function in each row of the sample."""
        assert self.observed is not None
        assert self.scene.residuals is not None
        return np.asarray(self.observed - self.scene.residuals[:, self.output])
