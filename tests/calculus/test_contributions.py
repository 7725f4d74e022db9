"""A model's terms when there is no intercept to centre them by."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import basisfit as bf

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")


def table(offset=0):
    rng = np.random.default_rng(0)
    x, z = rng.uniform(1, 3, (2, 120))
    g = rng.choice(["a", "b"], 120)
    return {"x": x + offset, "z": z, "g": g, "y": 2 * x + x**2 + z + rng.normal(0, 0.1, 120)}


@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize(
    "terms",
    [
        "poly(x, 2)",
        "z + poly(x, 5)",
        "poly(x, 2) + poly(z, 2)",
        "g + poly(x, 4)",
        "spline(z, size=6) + poly(x, 3)",
        "x * z",
        "x + x * z",
        "g * z + poly(x, 2)",
    ],
)
def test_terms_add_up_to_the_model(terms, offset):
    rows = table(offset)
    fit = bf.fit(f"y ~ 0 + {terms}", rows)
    parts = fit.contributions(rows)
    assert_allclose(sum(part.mean for part in parts.values()), fit.predict(rows), rtol=1e-7)
    over = {"lower": offset + 1, "upper": offset + 2, "column": "x", "at": {"z": 2, "g": "b"}}
    areas = [fit.integral(**over, term=label).mean for label in parts]
    assert_allclose(sum(areas), fit.integral(**over).mean, rtol=1e-7)


@pytest.mark.parametrize(("other", "size"), [("poly(z, 2)", 2), ("g", 2), ("z", 1)])
def test_each_term_is_its_functions_times_its_weights(other, size):
    rows = table()
    fit = bf.fit(f"y ~ 0 + {other} + poly(x, 2)", rows)
    design, columns = fit.design(rows), [slice(size), slice(size, None)]
    for part, own in zip(fit.contributions(rows).values(), columns, strict=True):
        functions = design[:, own]
        assert_allclose(part.mean, functions @ fit.coef[own])
        assert_allclose(part.sd**2, np.sum(functions @ fit.covariance[own, own] * functions, 1))


def test_the_terms_plot_draws_the_powers_themselves():
    x = np.linspace(1, 3, 20)
    ax = plt.subplots()[1]
    bf.fit("y ~ 0 + poly(x, 2)", {"x": x, "y": 2 * x + x**2}).plot(kind="terms", ax=ax)
    drawn = [line.get_xydata() for line in ax.lines if len(line.get_xdata()) >= len(x)]
    plt.close("all")
    assert drawn
    for across, up in map(np.transpose, drawn):
        assert_allclose(up, 2 * across + across**2)
