"""Every way of asking a fit for its curve gives the same one, however awkward the model."""

from inspect import signature

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import basisfit as bf

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")

FACTORS = {
    "x": [
        "x",
        "poly(x, 4)",
        "spline(x, size=12, domain=(-5, 5))",
        "spline(x, size=7, degree=1, domain=(-6, 4))",
        "fourier(x, period=7, harmonics=2)",
        "gaussian(x, size=6, domain=(-5, 5))",
    ],
    "b": ["b", "poly(b, 2)", "spline(b, size=6, domain=(-4, 6))"],
    "g": ["g"],
    "year": ["year", "poly(year, 3)"],
}


@st.composite
def formulas(draw):
    columns = draw(st.lists(st.sampled_from(list(FACTORS)), min_size=1, max_size=3, unique=True))
    first, *others = (draw(st.sampled_from(FACTORS[column])) for column in columns)
    joints = draw(st.permutations([" + ", " * ", " + "]))
    return (
        "y ~ "
        + draw(st.sampled_from(["", "0 + "]))
        + first
        + "".join(map(str.__add__, joints, others))
    )


def sparse_rows(seed, count):
    """Gaussian inputs leave the outer functions few rows or none, and one level is rare."""
    rng = np.random.default_rng(seed)
    rows = {"x": rng.normal(size=count), "b": rng.normal(size=count)}
    rows["g"] = np.r_[["p", "q", "r"], rng.choice(["p", "q", "r"], count - 3, p=[0.7, 0.28, 0.02])]
    rows["year"], rows["w"] = rng.uniform(1990, 2020, count), rng.lognormal(0, 1.5, count)
    return rows | {"y": 3 + np.sin(rows["x"]) + rows["b"] + rng.normal(0, 0.1, count)}


@settings(max_examples=60)
@given(
    formulas(),
    st.integers(0, 999),
    st.sampled_from([25, 60, 150]),
    st.sampled_from([None, "w"]),
    st.sampled_from([None, None, "auto", bf.Ridge(0.1), bf.Lasso(0.5, standardize=True)]),
)
def test_predict_rss_contributions_export_and_file_agree(
    tmp_path_factory, formula, seed, count, weights, penalty
):
    rows = sparse_rows(seed, count)
    fit = bf.fit(formula, rows, weights=weights, penalty=penalty)
    predicted, precisions = fit.predict(rows), rows["w"] if weights else np.ones(count)
    assert_allclose(precisions @ (rows["y"] - predicted) ** 2, fit.rss, rtol=1e-6, atol=1e-9)

    parts = np.array([part.mean for part in fit.contributions(rows).values()])
    assert_allclose(parts.sum(0), predicted, atol=1e-5 + 1e-13 * np.abs(parts).max())

    exported = {}
    exec(fit.export("python"), exported)
    arguments = [rows[name].tolist() for name in signature(exported["predict"]).parameters]
    assert_allclose(list(map(exported["predict"], *arguments)), predicted, atol=1e-5)

    fit.save(path := tmp_path_factory.mktemp("agreement") / "model.json")
    assert_array_equal(bf.load(path).predict(rows), predicted)


@pytest.mark.parametrize("seed", [10, 21, 23, 61])
def test_thinly_supported_functions_leave_the_least_squares_fit(seed):
    rows = sparse_rows(seed, 150)
    fit = bf.fit("y ~ spline(x, size=12, domain=(-5, 5)) * b", rows, penalty=None)
    design = fit.design(rows)
    design = design / np.maximum(np.linalg.norm(design, axis=0), 1e-300)
    assert_allclose(fit.predict(rows), design @ np.linalg.lstsq(design, rows["y"])[0], atol=1e-6)


@pytest.mark.parametrize("carrier", ["g", "spline(u, size=5)", "g * u"])
@pytest.mark.parametrize("penalty", [None, "auto"])
def test_a_term_in_place_of_the_intercept_spans_the_same_functions(carrier, penalty, rng):
    k = np.arange(400)
    rows = {"date": np.datetime64("2020-01-01") + k, "g": np.tile(["a", "b"], 200)}
    rows |= {"u": rng.uniform(size=400), "y": np.sin(k / 50) + np.sin(k**2)}
    free, usual = (
        bf.fit(f"y ~ {start}{carrier} + poly(date, 6)", rows, penalty=penalty)
        for start in ("0 + ", "")
    )
    assert free.rank == usual.rank
    assert free.notes == ()
    assert_allclose(free.predictive(rows).interval(), usual.predictive(rows).interval(), atol=1e-8)
    assert_allclose(free.stderr[-6:], usual.stderr[-6:], rtol=1e-6)


def test_indicators_in_place_of_the_intercept_have_the_textbook_weights_and_errors():
    rows = sparse_rows(0, 60)
    fit = bf.fit("y ~ 0 + g + poly(b, 2)", rows)
    design = np.column_stack([rows["g"][:, None] == ["p", "q", "r"], rows["b"], rows["b"] ** 2])
    assert_allclose(fit.coef, np.linalg.lstsq(design, rows["y"])[0])
    assert_allclose(fit.covariance, fit.sigma**2 * np.linalg.inv(design.T @ design))
