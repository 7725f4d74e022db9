"""The axes that make the curves of the laboratory readable."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import basisfit as bf


def drawn(model, x, y, **options):
    y = y + np.random.default_rng(0).normal(0, 0.02, len(y))
    return bf.fit(model, {"x": x, "y": y}, **options).plot(ax=Figure().subplots())


@pytest.mark.parametrize(("blank", "scale"), [([0], "symlog"), ([], "log")])
def test_doses_in_decades_get_a_logarithmic_axis(blank, scale):
    dose = np.r_[blank, np.geomspace(1e-9, 1e-5, 13)]
    ax = drawn("y = a/(1 + (x/m)^h)", dose, 1 / (1 + dose / 4e-8))
    x, curve = ax.lines[0].get_xydata().T
    assert (ax.get_xscale(), x[0]) == (scale, pytest.approx(dose[0]))
    assert np.abs(np.diff(curve)).max() < 0.02


def test_even_rows_keep_a_straight_axis():
    t = np.linspace(0, 20, 1000)
    assert drawn("y = a*exp(-x/tau)", t, np.exp(-t / 4)).get_xscale() == "linear"


def test_hundreds_of_cycles_are_folded_into_one_with_a_narrow_band():
    t = 2_450_000 + np.random.default_rng(1).uniform(0, 400, 120)
    ax = drawn("y ~ fourier(x, period='auto', harmonics=1)", t, np.sin(2 * np.pi * t / 0.57))
    x, curve = ax.lines[0].get_xydata().T
    rows = np.asarray(ax.collections[-1].get_offsets())
    assert ax.get_xlabel().startswith("x modulo 0.5")
    assert np.abs(np.interp(rows[:, 0], x, curve) - rows[:, 1]).max() < 0.08
    assert np.ptp(ax.dataLim.intervaly) < 2.2


def test_an_equation_is_drawn_finely_enough_for_its_own_cycles():
    t = np.linspace(0, 100, 3000)
    x, curve = drawn("y = a*sin(w*x)", t, np.sin(9 * t)).lines[0].get_xydata().T
    assert np.abs(np.interp(t, x, curve) - np.sin(9 * t)).max() < 0.02
