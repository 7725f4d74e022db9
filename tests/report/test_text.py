"""Printed weights, typed into a calculator, give the curve."""

import re

import numpy as np
import pytest

import basisfit as bf
from basisfit.report.html import page


def printed(fit):
    cells = [line.split() for line in str(fit).split("\n\n")[1].splitlines()]
    return np.array([float(row[1]) for row in cells if row and row[0] in fit.names])


@pytest.mark.parametrize(
    ("terms", "offset"),
    [
        ("poly(x, 14)", 0),
        ("poly(x, 3)", 2000),
        ("x", 1e9),
        ("poly(x, 9) * g", 0),
        ("0 + x + g", 1e8),
    ],
)
def test_printed_weights_give_the_curve_to_a_tenth_of_sigma(terms, offset):
    x = np.linspace(0, 55, 138)
    y = 25 * x + 4 * np.sin(x / 4) + np.random.default_rng(0).normal(0, 0.002, 138)
    rows = {"x": x + offset, "g": np.tile(["a", "b"], 69), "y": y}
    fit = bf.fit(f"y ~ {terms}", rows)
    assert np.abs(fit.design(rows) @ printed(fit) - fit.predict(rows)).max() < 0.1 * fit.sigma


def test_the_pages_equation_has_the_digits_too():
    x = 1e9 + np.arange(30)
    fit = bf.fit("y ~ x", {"x": x, "y": np.arange(30) / 3 + np.sin(x) / 100})
    minus_intercept, slope = map(
        float, re.findall(r'"summand">\W*([\d.]+)', page(fit._state, (), None))
    )
    assert np.abs(slope * x - minus_intercept - fit.predict(x)).max() < 0.1 * fit.sigma


def test_ordinary_weights_keep_seven_digits():
    assert "0.3333333 " in str(bf.fit("y ~ x", {"x": [0, 3, 6], "y": [1, 2, 3]}))


def test_the_components_of_a_spectrum_fit_on_a_line():
    spectra = np.random.default_rng(0).normal(size=(20, 300))
    report = str(bf.fit(bf.PCA(size=2), spectra, spectra[:, 0]))
    assert "x299)[1]" in report
    assert max(map(len, report.splitlines())) <= 100
