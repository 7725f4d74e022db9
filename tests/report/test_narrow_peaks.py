"""A drawn curve reaches the top of a peak that is narrower than the spacing of its points."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import basisfit as bf

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("kind", ["fit", "terms"])
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ spline(x, knots=[612.1, 612.2, 612.3, 612.4, 612.5])",
        "y ~ I(exp(-((x - 612.3) / 0.085)**2))",
    ],
)
def test_a_peak_between_the_points_is_drawn(rng, formula, kind, sign):
    x = np.r_[np.linspace(0, 1000, 200), np.linspace(612, 612.6, 100)]
    y = sign * 50 * np.exp(-(((x - 612.3) / 0.085) ** 2)) + rng.normal(0, 0.1, len(x))
    ax = Figure().subplots()
    bf.fit(formula, {"x": x, "y": y}).plot(kind=kind, ax=ax)
    across, up = ax.lines[0].get_data()
    assert across[np.argmax(sign * up)] == pytest.approx(612.3, abs=0.02)
    assert np.ptp(up) == pytest.approx(50, rel=0.05)
    assert len(across) < 450
