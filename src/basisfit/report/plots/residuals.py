"""The "residuals" plot: their scatter, and their quantiles against the normal's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from basisfit._types import Floats
from basisfit.report.plots import marks
from basisfit.report.plots.canvas import Drawing, Panel, first_outputs
from basisfit.report.plots.marks import CURVE, FAINT
from basisfit.report.plots.scene import Scene
from basisfit.rows.computed import plus_offsets
from basisfit.rows.sample import Sample

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_OUTPUTS = 6  # at two panels each, they fill the most panels


def residuals_drawing(scene: Scene) -> Drawing:
    """Two panels for each output."""
    state, sample = scene.state, scene.require_sample("residuals")
    values, has_scale = state.standardised(sample), state.sigma > 0
    outputs, remark = first_outputs(len(scene.state.outputs), _MOST_OUTPUTS)
    panels: list[Panel] = []
    for output in outputs:
        residuals = _ResidualPanels(
            scene, sample, output, values[:, output], bool(has_scale[output])
        )
        panels += [residuals.scatter, residuals.quantiles]
    return Drawing(panels, remark, columns=2 if len(outputs) < 4 else 4)


@dataclass(frozen=True, eq=False)
class _ResidualPanels:
    """One output's; in its own units where the fit leaves no estimate of the noise."""

    scene: Scene
    sample: Sample
    output: int
    values: Floats
    standardised: bool

    @property
    def name(self) -> str:
        name = "standardised residual" if self.standardised else "residual"
        outputs = self.scene.state.outputs
        return f"{name} of {outputs[self.output]}" if outputs[1:] else name

    def scatter(self, ax: Axes) -> None:
        """Against the input if there is just one, and else against the fitted value."""
        scene, rows = self.scene, self.sample.rows
        if len(scene.inputs) == 1:
            (axis,) = scene.inputs.values()
            marks.dots(ax, marks.coordinates(axis, axis.positions(rows.batch)), self.values)
            marks.scale(ax, axis)
            marks.label(ax, axis.name, self.name)
        else:
            fitted = plus_offsets(
                scene.state.mean(rows.batch), rows.batch, scene.state.schema.offsets
            )
            marks.dots(ax, fitted[:, self.output], self.values)
            marks.label(ax, f"fitted {scene.state.outputs[self.output]}", self.name)
        ax.axhline(0, color=CURVE, linewidth=1.4, zorder=3)
        for bound in (-2, 2) if self.standardised else ():
            ax.axhline(bound, color=FAINT, linewidth=0.8, linestyle=":")
        marks.caption(ax, scene.sampling)

    def quantiles(self, ax: Axes) -> None:
        """The Q-Q plot, with the range that 95% of normal samples keep to at each point."""
        from scipy.special import betaincinv, ndtri

        ordered = np.sort(self.values[np.isfinite(self.values)])
        count = len(ordered)
        expected = ndtri((np.arange(count) + 0.5) / count)
        marks.dots(ax, expected, ordered, crowd=count).set_alpha(0.8)
        marks.label(ax, "normal quantile", self.name)
        marks.caption(ax, self.scene.sampling)
        if not (self.standardised and count):
            return
        (line,) = ax.plot(expected[[0, -1]], expected[[0, -1]], color=CURVE, linewidth=1.4)
        # The k-th smallest of n uniform draws is Beta(k, n + 1 − k).
        picked = np.unique(np.searchsorted(expected, np.linspace(expected[0], expected[-1], 120)))
        lower, upper = (ndtri(betaincinv(picked + 1, count - picked, q)) for q in (0.025, 0.975))
        band = ax.fill_between(expected[picked], lower, upper, color=CURVE, alpha=0.15, linewidth=0)
        marks.legend(ax, [(line, "if the noise is as modelled"), (band, "95% at each point")])
