"""What a diagnosis found, in words for the reader and in parts for whoever seeks its remedy."""

from dataclasses import dataclass

from basisfit.analysis.checks.axes import Axis
from basisfit.analysis.checks.correlation import Chain
from basisfit.analysis.checks.curve import MissedCurve


@dataclass(frozen=True)
class Gap:
    """A curve that the basis lacks along some axes.

    It ``is_plain`` if one straight line, or the product of two, holds it; and ``is_sharp`` if it
    is narrow beside the rest of the curve.
    """

    axes: tuple[Axis, ...]
    period: float | None = None
    is_plain: bool = False
    is_sharp: bool = False


@dataclass(frozen=True)
class Fault:
    """The evidence against one assumption.

    Attributes
    ----------
    gaps
        For missed curves. There are none where it is the constraints that hold the curve back.
    chain
        For correlation.
    group, slope, is_ordered
        For clusters: their column; the input along which each has a slope; and whether their
        means lie on a line in the column's own values.
    """

    evidence: str
    gaps: tuple[Gap, ...] = ()
    chain: Chain | None = None
    group: Axis | None = None
    slope: Axis | None = None
    is_ordered: bool = False

    @property
    def places(self) -> list[tuple[str, ...]]:
        """Where it lies, the clearest first, in words that compare from one fit to another."""
        gaps = [(*(a.label for a in gap.axes), f"{gap.period or 0:.2g}") for gap in self.gaps]
        return gaps or [tuple(axis.label for axis in (self.group, self.slope) if axis)]


def missed_curves(missed: list[MissedCurve], total: float) -> Fault:
    """What the residuals follow, and how much of their ``total`` sum of squares that is."""
    parts, gaps = [], []
    for curve in missed:
        axes, period = curve.shape.axes, curve.shape.period
        names = " and ".join(axis.label for axis in axes)
        if len(axes) > 1:
            what = f"depend on {names} jointly"
        elif period is not None:
            what = f"repeat every {period:.4g}{' days' * axes[0].is_date} in {names}"
        else:
            what = f"follow a curve in {names}"
        parts.append(f"{what} ({min(curve.explained / total, 1):.0%} of their variance)")
        is_sharp = period is None and curve.shape.chances > 1
        gaps.append(Gap(axes, period, curve.probe.size == 1, is_sharp))
    return Fault(f"the residuals {', and '.join(parts)}", tuple(gaps))


def missed_detail(axis: Axis, evidence: str) -> Fault:
    """A curve along one input that is too fine to trace."""
    return Fault(evidence, (Gap((axis,), is_sharp=True),))


def correlated(chain: Chain, rho: float) -> Fault:
    """The correlation of neighbours along a chain."""
    order = chain.axis.label if chain.axis else "the rows"
    among = f", within each {chain.within.label}," if chain.within else ""
    return Fault(
        f"neighbours in the order of {order}{among} have noise with a correlation of about "
        f"{rho:.2g}, so standard errors are too {'small' if rho > 0 else 'large'}",
        chain=chain,
    )
