"""``spline(x, by=...)``."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

import basisfit as bf


def grouped(rng, levels, each=60):
    x, level = rng.uniform(size=levels * each), np.arange(levels * each) % levels
    truth = level % 3 + np.where(level % 2, np.sin(9 * x), x)
    columns = {
        "x": x,
        "g": [f"g{j:02}" for j in level],
        "code": level,
        "z": rng.normal(size=len(x)),
    }
    return pd.DataFrame({**columns, "truth": truth, "y": truth + rng.normal(0, 0.1, len(x))})


def penalised_fit(design, y, lam):
    bends = np.diff(np.eye(design.shape[1]), 2, axis=0)
    stacked = np.vstack([design, np.sqrt(lam) * bends])
    return design @ np.linalg.lstsq(stacked, np.pad(y, (0, len(bends))))[0]


def b_splines(x):
    return BSpline.design_matrix(x, np.arange(-3, 9) / 5, 3).toarray()


@pytest.mark.parametrize("levels", [2, 40], ids=["dense", "banded"])
def test_each_level_is_its_own_penalised_spline(rng, levels):
    rows = grouped(rng, levels)
    fit = bf.fit("y ~ spline(x, by=g, size=8, domain=(0, 1))", rows)
    assert fit.lam["spline(x, by=g): g00"] > 100 * fit.lam["spline(x, by=g): g01"]
    for level, own in rows.groupby("g"):
        expected = penalised_fit(b_splines(own.x), own.y, fit.lam[f"spline(x, by=g): {level}"])
        assert_allclose(fit.predict(own), expected, atol=1e-7)


def test_a_number_multiplies_the_curve(rng):
    rows = grouped(rng, 1).eval("y = y + z * sin(5 * x)")
    fit = bf.fit("y ~ 0 + spline(x, by=z, size=8, domain=(0, 1))", rows)
    design = b_splines(rows.x) * rows[["z"]].to_numpy()
    assert_allclose(fit.predict(rows), penalised_fit(design, rows.y, fit.lam["spline(x, by=z)"]))


def test_the_size_suits_the_level_with_most_detail(rng):
    rows = grouped(rng, 4, each=400).eval("y = y + (code == 3) * sin(70 * x)")
    assert bf.fit("y ~ spline(x, by=g)", rows).sigma == pytest.approx(0.1, rel=0.1)


def test_groups_may_be_written_as_numbers_or_beside_their_category(rng):
    rows = grouped(rng, 3)
    expected = bf.fit("y ~ spline(x, by=g, size=8)", rows).predict(rows)
    in_python = bf.Spline("x", size=8, by=bf.Categorical("code"))
    for fit in (
        bf.fit(in_python, rows, "y"),
        bf.fit(f"y ~ {in_python!r}", rows),
        bf.fit("y ~ g + spline(x, by=g, size=8)", rows),
    ):
        assert_allclose(fit.predict(rows), expected, atol=1e-4)
        assert not fit.notes
    with pytest.warns(bf.BasisfitWarning, match=r"by-number.*by=cat\(code\)"):
        bf.fit("y ~ spline(x, by=code)", rows)


def test_an_update_with_a_new_level_gives_the_fit_of_all_rows(rng):
    rows, formula = grouped(rng, 3), "y ~ spline(x, by=g, size=8, domain=(0, 1))"
    updated = bf.fit(formula, rows[rows.code > 0]).update(rows[rows.code == 0])
    assert_allclose(updated.predict(rows), bf.fit(formula, rows).predict(rows), atol=1e-4)


def test_the_plot_sets_the_difference_beside_the_curves(rng):
    fit = bf.fit("y ~ spline(x, by=g)", grouped(rng, 2))
    _, ax = fit.plot(ax=Figure().subplots())
    x, drawn = ax.lines[0].get_data()
    a, b = (fit.predict({"x": x, "g": [level] * len(x)}) for level in ("g00", "g01"))
    assert_allclose(drawn, b - a, atol=1e-12)
    assert len(ax.collections) == 1


@pytest.mark.parametrize("shown", [True, False])
def test_partial_residuals_can_be_turned_off(rng, shown):
    fit = bf.fit("y ~ spline(x)", grouped(rng, 1))
    ax = fit.plot(kind="terms", partial_residuals=shown, ax=Figure().subplots())
    assert ("partial residuals" in [text.get_text() for text in ax.get_legend().texts]) == shown


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("spline(by=g)", "name the curve's column"),
        ("spline(x, by=[g, z])", "one for by="),
        ("spline(x, by=absent)", "no column 'absent'"),
        ("spline(x, by=one)", "column 'one' holds only 'a'"),
        ("spline(x, by=cat(z))", "column 'z' has a different level in every row"),
        ("spline(g, by=x)", "holds text"),
        ("spline(x, by=g) * z", "cannot be multiplied"),
        ("spline(x, by=z, shape='increasing')", "cannot keep its shape"),
    ],
)
def test_mistakes_are_named(rng, terms, message):
    with pytest.raises(bf.BasisfitError, match=message):
        bf.fit(f"y ~ {terms}", grouped(rng, 2).assign(one="a"))


@pytest.mark.parametrize("terms", ["spline(x, by=g, size=8)", "g * poly(x, 3) * z", "0 + x * g"])
def test_a_wide_product_sums_as_its_matrix_does(rng, terms):
    fit = bf.fit(f"y ~ {terms}", grouped(rng, 130, 10))
    (term,), batch = fit._state.design.terms, fit._sample.rows.batch
    weights, shift = rng.normal(size=(term.size, 2)), rng.normal(size=term.size)
    assert term.is_wide
    assert_allclose(term.combine(batch, weights, shift), (term.evaluate(batch) - shift) @ weights)
