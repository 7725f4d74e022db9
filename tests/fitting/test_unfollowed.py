"""A fit says when it cannot follow the rows, or has none to hold it."""

import numpy as np
import pytest

import basisfit as bf

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")


def codes(formula, x, y):
    y = y + np.random.default_rng(3).normal(0, 0.1, len(x))
    return {note.code for note in bf.fit(formula, {"x": x, "y": y}).notes}


@pytest.mark.parametrize(
    ("term", "cycles", "is_missed"),
    [("spline", 0, False), ("spline", 5, False), ("spline", 200, False), ("sigmoid", 250, True)],
)
def test_cycles_that_a_curve_misses_are_reported(term, cycles, is_missed):
    x = np.linspace(0, 1, 4000)
    assert ("too-fast" in codes(f"y ~ {term}(x)", x, np.sin(2 * np.pi * cycles * x))) == is_missed


@pytest.mark.parametrize(("hours", "has_gap"), [(range(8, 18), True), (range(0, 24, 2), False)])
def test_phases_without_rows_are_reported(hours, has_gap):
    x = (24.0 * np.arange(20)[:, None] + hours).ravel()
    found = codes("y ~ fourier(x, period=24, harmonics=4)", x, np.sin(2 * np.pi * x / 24))
    assert ("unseen-phase" in found) == has_gap


def test_a_line_through_the_origin_says_what_its_r2_is_about():
    rows = {"x": [1, 2, 3], "y": [2, 4, 7]}
    assert all(words in str(bf.fit("y ~ 0 + x", rows)) for words in ("about zero", "1 weight,"))
    assert "about zero" not in str(bf.fit("y ~ x", rows))
